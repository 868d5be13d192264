"""The two ways in which a run ends early."""

import math
from typing import Any

import torch
from lightning.pytorch import Trainer
from tqdm import tqdm

from cauker.errors import InputError
from cauker.training.monitor import Sync, SyncCallback


class StopOnDivergence(SyncCallback):
    """Comes before every callback that writes, so that nothing infinite or NaN is saved."""

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        first_step = sync.step - len(sync.losses) + 1
        for step, loss in enumerate(sync.losses, start=first_step):
            if not math.isfinite(loss):
                raise _diverged(f"the loss is {loss} at step {step}")
        if sync.saves_weights:
            check_weights(module, sync.step)


class StopOnSignal(SyncCallback):
    """Comes last, when the checkpoint that the signal called for is written."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.monitor.signals.hold()  # only now, to displace the handler that Lightning has just set

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        if sync.stop_signal:
            if trainer.is_global_zero:
                tqdm.write(f"Saved step {sync.step:,}. The same command and out resume it.")
            self.monitor.signals.deliver(sync.stop_signal)


def check_weights(module: torch.nn.Module, step: int) -> None:
    if not torch.stack([weight.isfinite().all() for weight in module.parameters()]).all():
        raise _diverged(f"step {step} left weights that are not finite")


def _diverged(what: str) -> InputError:
    return InputError(
        f"{what}, so training has stopped and saved nothing of it. Try a lower optimizer.lr, an "
        "optimizer.clip_norm or trainer.precision=float32, and look for huge values in the data"
    )
