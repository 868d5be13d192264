"""`cauker-train`: pretrain one encoder, or a sweep of them with -m."""

import sys
import tempfile
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from cauker.cli.hydra_entry import (
    CONFIGS,
    is_shipped_model,
    make_config_dir_importable,
    one_clear_error,
    resolved,
)
from cauker.cli.objective import accept_any_objective_setting, with_objective
from cauker.cli.swept import note_swept_names, swept_values
from cauker.errors import InputError
from cauker.files import writing
from cauker.training import gpus
from cauker.training.folder import RunFolder, cell_name
from cauker.training.processes import can_start_ranks
from cauker.training.run import run
from cauker.training.start import describe_start

CHOICES = ("model", "data", "generator", "experiment")


def aeon_data() -> str:
    from cauker.data.labelled.download import shipped_folder

    return str(shipped_folder())


def gpu_count(accelerator: str, devices: int) -> int | None:
    return None if accelerator == "cpu" else devices


for resolver in (aeon_data, cell_name, gpu_count):
    OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
accept_any_objective_setting()
# configs/hydra/launcher/ takes the plugin's names on purpose, to give them better defaults.
warnings.filterwarnings("ignore", r"\s*'hydra/launcher/\w+' is validated against ConfigStore")


class MakeOut(Callback):
    """Meet a full disk before Hydra does, which would show a traceback."""

    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        with one_clear_error(), writing(out := Path(str(config.hydra.run.dir))):
            out.mkdir(parents=True, exist_ok=True)

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        with one_clear_error(), writing(out := Path(str(config.hydra.sweep.dir))):
            out.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile("w", encoding="utf-8", dir=out) as file:
                OmegaConf.save(config, file)


class NoteSwept(Callback):
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        note_swept_names(config)


def starting_weights(config: dict[str, Any], out: Path) -> dict[str, Any] | None:
    """What `weights=` holds. Once the run is trained they may be gone, and its record says."""
    if config["weights"] is None:
        return None
    try:
        return describe_start(config)
    except InputError:
        if not RunFolder(out).model.exists():
            raise
        return RunFolder(out).record().get("start")


def train(draft: DictConfig) -> None:
    make_config_dir_importable()
    launch = HydraConfig.get()
    out, overrides = Path(launch.runtime.output_dir), list(launch.overrides.task)
    start = starting_weights(resolved(draft), out)
    architecture = start["architecture"] if start else None
    plain = with_objective(draft, architecture)

    origin: dict[str, Any] = {name: launch.runtime.choices.get(name) for name in CHOICES}
    origin |= {"seed": plain["seed"], "overrides": overrides, "swept": {}}
    if plain["weights"] is not None:
        origin["start"] = start
        # Only the weights of a user's own network need `model`.
        if architecture is None or is_shipped_model(architecture):
            if changed := [text for text in overrides if text.lstrip("+").startswith("model.")]:
                raise InputError(
                    f"weights bring their own architecture, so drop {' '.join(changed)}"
                )
            plain["model"], origin["model"] = None, str(plain["weights"])
    plain["out"] = str(out)
    del plain["real"]  # `data` now holds whichever of these paths the run uses
    is_sweep = launch.mode == RunMode.MULTIRUN
    if is_sweep:
        origin["sweep"] = Path(launch.sweep.dir).resolve().name
        origin["swept"] = swept_values(overrides)
    launcher = launch.runtime.choices["hydra/launcher"] if is_sweep else None
    locks = Path(launch.sweep.dir, ".submitit", "gpus") if launcher == "submitit_local" else None
    with gpus.own_gpus(plain["trainer"], locks) if locks else nullcontext():
        run(plain, out, origin=origin, isolate=launcher == "basic")


@hydra.main(config_path=CONFIGS, config_name="train", version_base="1.3")
def command(config: DictConfig) -> None:
    if HydraConfig.get().mode != RunMode.MULTIRUN:
        with one_clear_error():
            return train(config)
    # An exit would end the sweep. Hydra holds an exception until the other cells have run.
    try:
        train(config)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        raise CompactHydraException(f"error: {error}") from None
    except Exception as error:
        print(f"error: {error}", file=sys.stderr)
        raise


def main() -> None:
    if not can_start_ranks() and any("launcher=submitit" in text for text in sys.argv):
        sys.exit("error: submitit is not supported on Windows: use WSL, or the default launcher")
    gpus.note_visible()
    command()


if __name__ == "__main__":
    main()
