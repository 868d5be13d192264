"""The weights that a run writes: snapshots to score, the final model, and checkpoints to resume."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from cauker.files import atomic_path, write_json
from cauker.training import checkpoints
from cauker.training.folder import TRAINING_RECORD, RunFolder, by_step, remove
from cauker.training.monitor import Monitor, Sync, SyncCallback
from cauker.training.stopping import check_weights


class Snapshots(SyncCallback):
    def __init__(self, monitor: Monitor, folder: RunFolder) -> None:
        super().__init__(monitor)
        self.folder = folder

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            for step, snapshot in by_step(self.folder.snapshots).items():
                if step > trainer.global_step:  # about to be made again
                    remove(snapshot)
        self.monitor.restart_clock()

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        if sync.wants_snapshot and trainer.is_global_zero:
            path = self.folder.snapshots / f"step-{sync.step}"
            _save_encoder(module.encoder, path, self.monitor.training_record(sync.step))


class FinalModel(SyncCallback):
    """Writes model/: the last weights, or with `keep_best` those of the epoch of lowest loss."""

    STATE = ("epoch_loss", "epoch_steps", "best_loss", "best")

    def __init__(self, monitor: Monitor, folder: RunFolder, *, keep_best: bool) -> None:
        super().__init__(monitor)
        self.folder, self.keep_best = folder, keep_best
        self.epoch_loss, self.epoch_steps = 0.0, 0
        self.best_loss = math.inf
        self.best: dict[str, Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.STATE}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name in self.STATE:
            setattr(self, name, state_dict[name])

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        if self.keep_best:
            for loss in sync.losses:
                self.epoch_loss += loss
                self.epoch_steps += 1
            if sync.ends_epoch or sync.is_last:
                self._close_epoch(module, sync.step)
        if sync.is_last and trainer.is_global_zero:
            self._save(module.encoder, sync.step)

    def _close_epoch(self, module: Any, step: int) -> None:
        mean_loss = self.epoch_loss / self.epoch_steps
        self.epoch_loss, self.epoch_steps = 0.0, 0
        if mean_loss < self.best_loss:
            check_weights(module, step)
            state = module.encoder.state_dict()
            weights = {name: value.to("cpu", copy=True) for name, value in state.items()}
            self.best = {"weights": weights, "training": self.monitor.training_record(step)}
            self.best_loss = mean_loss

    def _save(self, encoder: Any, step: int) -> None:
        training = self.monitor.training_record(step)
        self.folder.update(**training, **self.monitor.totals.speed())
        if self.best is not None:
            encoder, training = encoder.untrained(0), self.best["training"]
            encoder.load_state_dict(self.best["weights"])
        _save_encoder(encoder, self.folder.model, training)


class Checkpoints(SyncCallback):
    """Comes after `FinalModel`, so that a run never resumes from a step with nothing left to do."""

    def __init__(self, monitor: Monitor, folder: RunFolder, *, keep: int | None) -> None:
        super().__init__(monitor)
        self.folder, self.keep = folder, keep

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        if not sync.wants_checkpoint:
            return
        path = checkpoints.checkpoint_path(self.folder.checkpoints, sync.step)
        trainer.save_checkpoint(path, weights_only=False)
        if trainer.is_global_zero:
            checkpoints.prune(self.folder.checkpoints, newest=sync.step, keep=self.keep)
            training = self.monitor.training_record(sync.step)
            self.folder.update(**training, **self.monitor.totals.speed())


def _save_encoder(encoder: Any, path: Path, training: Mapping[str, Any]) -> None:
    with atomic_path(path) as partial:
        encoder.save(partial)
        write_json(partial / TRAINING_RECORD, training)
