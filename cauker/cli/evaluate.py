"""`cauker-evaluate`: score a frozen encoder on labelled datasets."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from cauker import checks
from cauker.cli.hydra_entry import (
    CONFIGS,
    is_shipped_model,
    make_config_dir_importable,
    one_clear_error,
    resolved,
)
from cauker.cli.swept import note_swept_names, swept_values
from cauker.errors import InputError
from cauker.training.folder import cell_name
from cauker.training.start import fresh_encoder, saved_encoder

UNTRAINED_LENGTH = 512
"""Where a plain module with no `length` argument and no checkpoint reads series."""


def swept_name(overrides: Sequence[str]) -> str:
    """A cell's folder, such as probe-ridge+shots-5, from the settings that are swept."""
    swept = swept_values(overrides)
    return cell_name([text for text in overrides if text.lstrip("+").partition("=")[0] in swept])


OmegaConf.register_new_resolver("swept_name", swept_name, replace=True)


class NoteSwept(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        note_swept_names(config)


def run(config: DictConfig, cell: str = "") -> None:
    """`cell` is the folder within `out` that one cell of a sweep writes to."""
    if not str(config.data.get("_target_")).endswith("open_archive"):
        raise InputError("this data= is a training corpus. Use ucr_sample, ucr, uea or data.root=")
    checks.flag("untrained", config.untrained)
    if "model" in config and config.checkpoint is None and not config.untrained:
        raise InputError("model= has no weights: add untrained=true, or give checkpoint=")

    from cauker.device import choose_device
    from cauker.evaluation import Probe, evaluate, evaluate_reference
    from cauker.evaluation.probe import default_probe
    from cauker.evaluation.references import REFERENCES
    from cauker.evaluation.results import table

    references = config.references or []
    references = [references] if isinstance(references, str) else list(references)
    for name in references:
        checks.choice("references", name, REFERENCES)
    checks.seed(config.seed)
    encoder = _encoder(config).to(choose_device(config.device))
    probe = Probe.of(_probe(config, default_probe(encoder)))
    archive = hydra.utils.instantiate(config.data, _convert_="all")
    top = Path(str(config.out)).expanduser()
    out = top / cell

    shared = {"archive": archive, "probe": probe, "seed": config.seed, "jobs": config.jobs}
    shared |= {name: config[name] for name in ("resamples", "shots", "predictions")}
    extra = {"checkpoint": config.checkpoint, "untrained": config.untrained}
    try:
        summary = evaluate(encoder, out=out, extra=extra, **shared)
        summaries = {"untrained" if config.untrained else "encoder": summary}
        for name in references:
            summaries[name] = evaluate_reference(name, out=out / "references" / name, **shared)
    except KeyboardInterrupt:
        print(f"Interrupted. To go on, run the same command with out={top}", file=sys.stderr)
        sys.exit(130)
    print(table(summaries))
    print(f"Results are in {out}")


def _probe(config: DictConfig, default: str) -> Any:
    """`probe=auto` holds the paper's settings. For another default, the overrides apply to that."""
    if default == "paper" or (launch := HydraConfig.get()).runtime.choices["probe"] != "auto":
        return config.probe
    overrides = [text for text in launch.overrides.task if text != "probe=auto"]
    return hydra.compose(launch.job.config_name, [*overrides, f"probe={default}"]).probe


def _encoder(config: DictConfig) -> Any:
    model = resolved(config.model) if "model" in config else None
    if model is not None and config.checkpoint is None:
        encoder = fresh_encoder(model, default_length=UNTRAINED_LENGTH)
    else:
        source = "pretrained" if config.checkpoint is None else str(config.checkpoint)
        encoder = saved_encoder({"loader": {"_target_": config.loader}, "model": model}, source)
        if model is not None and is_shipped_model(encoder.architecture):
            raise InputError(
                f"give checkpoint= or model=, not both: {source} brings its architecture, "
                f"{encoder.architecture}"
            )
    return encoder.untrained(config.seed) if config.untrained else encoder


@hydra.main(config_path=CONFIGS, config_name="evaluate", version_base="1.3")
def main(config: DictConfig) -> None:
    make_config_dir_importable()
    launch = HydraConfig.get()
    if launch.mode != RunMode.MULTIRUN:
        with one_clear_error():
            return run(config)
    # An exit would end the sweep. Hydra holds an exception until the other cells have run.
    try:
        run(config, Path(launch.runtime.output_dir).name)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise CompactHydraException(f"error: {error}") from None


if __name__ == "__main__":
    main()
