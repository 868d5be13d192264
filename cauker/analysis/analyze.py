"""Run the analyses that a config asks for, into one folder that records how they were made."""

import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cauker import checks
from cauker.analysis.checkpoints import find_sources, named_encoders
from cauker.device import choose_device
from cauker.encoder import NetworkEncoder
from cauker.errors import InputError
from cauker.files import check_same_settings, read_record, write_json
from cauker.training.build import build

FORMAT_VERSION = 1
OF_GENERATOR, OF_ENCODERS = ("gallery", "dtw"), ("layers", "umap")
LIMITS = {
    "dtw": {"size": (2, 2000), "clusters": (1, 2000)},
    "layers": {"size": (2, 16_384)},
    "umap": {"levels": (2, 100), "repeats": (3, 50)},
}


def analyze(config: Mapping[str, Any]) -> Iterator[Path]:
    """Yield the figure of each analysis as it is finished. `config` is configs/analyze.yaml."""
    sources = find_sources(_names(config["checkpoint"]))
    chosen = _chosen(_names(config["analyses"]), sources)
    out, device = Path(str(config["out"])).expanduser(), choose_device(config["device"])
    seed = checks.seed(config["seed"])
    control_seed = seed if checks.flag("untrained", config["untrained"]) else None
    sizes = {
        name: {
            key: checks.whole(f"{name}.{key}", config[name][key], *ends)
            for key, ends in keys.items()
        }
        for name, keys in LIMITS.items()
    }
    standardise = checks.flag("dtw.standardise", config["dtw"]["standardise"])
    generator = build(config["generator"]).to(device)

    def encoders() -> Iterator[tuple[str, NetworkEncoder]]:
        def load(source: str) -> NetworkEncoder:
            return build(config["loader"], source).to(device).eval()

        return named_encoders(sources, load, control_seed=control_seed)

    records = {name: {"seed": seed, **config.get(name, {})} for name in chosen}
    for name, record in records.items():
        if name != "umap":
            record["generator"] = generator.settings()
        if name in OF_ENCODERS:
            record |= {"checkpoints": sources, "untrained": config["untrained"]}
        record["format_version"] = FORMAT_VERSION
        if (out / f"{name}.json").exists():
            stored = read_record(out / f"{name}.json", "an analysis", FORMAT_VERSION)
            check_same_settings(out, f"a {name} analysis", stored, record)

    # Each analysis imports its own libraries, which take seconds.
    for name, record in records.items():
        if name == "gallery":
            from cauker.analysis.gallery import gallery

            gallery(generator, out, seed=seed)
        elif name == "dtw":
            from cauker.analysis.dtw import clustered_dtw

            series = generator(sizes[name]["size"], seed=seed).cpu().numpy()
            clustered_dtw(series, out, clusters=sizes[name]["clusters"], standardise=standardise)
        elif name == "layers":
            from cauker.analysis.layers import compare_layers

            compare_layers(encoders(), generator(sizes[name]["size"], seed=seed), out)
        else:
            from cauker.analysis.factors import factor_maps

            factor_maps(encoders(), out, seed=seed, **sizes[name])
        write_json(out / f"{name}.json", record)
        yield out / f"{name}.png"


def _names(value: Any) -> list[str]:
    return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))


def _chosen(asked: list[str], sources: list[str]) -> list[str]:
    chosen = asked or list(OF_ENCODERS if sources else OF_GENERATOR)
    for name in chosen:
        checks.choice("analyses", name, OF_GENERATOR + OF_ENCODERS)
        if name in OF_ENCODERS and not sources:
            raise InputError(f"{name} needs an encoder: give checkpoint=PATH")
    if "umap" in chosen and not importlib.util.find_spec("umap"):
        raise InputError("umap needs `pip install umap-learn`; analyses=layers runs without it")
    return chosen
