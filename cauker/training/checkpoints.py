"""Checkpoints that appear whole or not at all, and the choice of one to resume from."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from cauker.files import atomic_path, check_version
from cauker.training.folder import FORMAT_VERSION, by_step


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic_path(path) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        checkpoint = super().load_checkpoint(*arguments, **options)
        if "Supervisor" in checkpoint["callbacks"]:
            checkpoint["callbacks"] = _split_supervisor(checkpoint["callbacks"]["Supervisor"])
        return checkpoint


def _split_supervisor(state: dict[str, Any]) -> dict[str, Any]:
    """In checkpoints of 0.1.0, one callback holds what `Monitor` and `FinalModel` now hold."""
    totals = dict(state["totals"])
    epoch = {name: totals.pop(name) for name in ("epoch_loss", "epoch_steps", "best_loss")}
    return {"Monitor": totals, "FinalModel": {**epoch, "best": state["best"]}}


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step-{step:07d}.ckpt"


def newest_sound(folder: Path) -> tuple[int, Path | None, list[Path]]:
    """The step and path of the newest checkpoint that is intact, and the damaged ones after it."""
    damaged = []
    for step, path in reversed(by_step(folder, ".ckpt").items()):
        try:
            # torch.load reads no checksums, so it would accept changed bytes.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:
                    raise zipfile.BadZipFile
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            version = content["format_version"]
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, KeyError):
            damaged.append(path)
            continue
        check_version(path, version, FORMAT_VERSION)
        return step, path, damaged
    return 0, None, damaged


def prune(folder: Path, *, newest: int, keep: int | None) -> None:
    """Keep `keep` checkpoints up to step `newest`. Any past it are damaged, and do not count."""
    if keep is not None:
        sound = [path for step, path in by_step(folder, ".ckpt").items() if step <= newest]
        for path in sound[:-keep]:
            path.unlink()
