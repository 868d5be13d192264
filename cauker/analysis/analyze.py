"""Run the analyses that a config asks for, into one folder that records how they were made."""

import importlib.util
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cauker.analysis.checkpoints import find_sources, named_encoders
from cauker.checks import flag, whole
from cauker.device import choose_device
from cauker.errors import InputError
from cauker.files import write_json
from cauker.training.build import build
from cauker.training.folder import check_version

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
    seed = whole("seed", config["seed"], 0, 2**32 - 1)
    control_seed = seed if flag("untrained", config["untrained"]) else None
    sizes = {
        name: {key: whole(f"{name}.{key}", config[name][key], *ends) for key, ends in keys.items()}
        for name, keys in LIMITS.items()
    }
    standardise = flag("dtw.standardise", config["dtw"]["standardise"])
    generator = build(config["generator"]).to(device)

    def encoders() -> Iterator[tuple[str, Any]]:
        def load(source: str) -> Any:
            return build(config["loader"], source).to(device).eval()

        return named_encoders(sources, load, control_seed=control_seed)

    records = {name: {"seed": seed, **config.get(name, {})} for name in chosen}
    for name, record in records.items():
        if name != "umap":
            record["generator"] = generator.settings()
        if name in OF_ENCODERS:
            record |= {"checkpoints": sources, "untrained": config["untrained"]}
        _check_free(out, name, record)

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
        write_json(out / f"{name}.json", {"format_version": FORMAT_VERSION, **record})
        yield out / f"{name}.png"


def _names(value: Any) -> list[str]:
    return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))


def _chosen(asked: list[str], sources: list[str]) -> list[str]:
    known = OF_GENERATOR + OF_ENCODERS
    chosen = asked or list(OF_ENCODERS if sources else OF_GENERATOR)
    for name in chosen:
        if name not in known:
            raise InputError(f"analyses must be among {', '.join(known)}, not {name!r}")
        if name in OF_ENCODERS and not sources:
            raise InputError(f"{name} needs an encoder: give checkpoint=PATH")
    if "umap" in chosen and not importlib.util.find_spec("umap"):
        raise InputError("umap needs `pip install umap-learn`; analyses=layers runs without it")
    return chosen


def _check_free(out: Path, name: str, record: Mapping[str, Any]) -> None:
    """Refuse to write over what other settings made."""
    path = out / f"{name}.json"
    if not path.exists():
        return
    try:
        before = json.loads(path.read_bytes())
        version = int(before["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not the record of an analysis: choose another out") from error
    check_version(path, version)
    if changed := [key for key, value in record.items() if before.get(key) != value]:
        raise InputError(
            f"{out} holds a {name} analysis with another {' and '.join(changed)}: "
            "choose another out"
        )
