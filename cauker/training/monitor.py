"""The moments at which the ranks pool their losses, clocks and signals, and so decide alike.

On a GPU such a sync makes the host wait, so it comes only when something is due, and at least
every `log_every` steps. A time limit or a signal is seen that late. On a CPU every step has one.

The callbacks in stopping.py, metrics.py and saving.py act at these moments.
Lightning's own do not keep a run's promises. `Timer` counts compiling and saving as training.
`ModelCheckpoint` cannot save on a signal, and like `Timer` it makes the ranks agree on the time at
every step, for which the host must wait. `EarlyStopping` looks for a NaN only after an epoch, and
the progress bar counts epochs, while a run is one endless epoch that a clock may end. `CSVLogger`
starts its file anew when a run resumes.
"""

import math
import time
from dataclasses import asdict, dataclass
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from cauker.training.settings import RunSettings
from cauker.training.signals import HeldSignals
from cauker.training.step_loader import StepLoader


@dataclass(frozen=True, kw_only=True)
class Sync:
    """What every rank knows after `step`."""

    step: int
    losses: list[float]
    """The mean over the ranks, for each step since the sync before."""
    stop_signal: int
    """A signal that any rank has received, or 0."""
    is_last: bool
    ends_epoch: bool
    wants_row: bool
    wants_snapshot: bool
    wants_checkpoint: bool

    @property
    def saves_weights(self) -> bool:
        return self.wants_snapshot or self.wants_checkpoint


@dataclass(kw_only=True)
class Totals:
    """Sums over all starts of a run. Seconds leave out the writing of files."""

    seconds: float = 0.0
    steady_seconds: float = 0.0
    """Without the first step of each start, which compiles and fills caches."""
    steady_series: int = 0
    waited_seconds: float = 0.0

    def speed(self, since: "Totals | None" = None) -> dict[str, float | None]:
        since = since or Totals()
        seconds = self.steady_seconds - since.steady_seconds
        series = self.steady_series - since.steady_series
        waited = self.waited_seconds - since.waited_seconds
        return {
            "series_per_second": series / seconds if seconds else None,
            "data_wait_share": waited / seconds if seconds else None,
        }


class Monitor(Callback):
    """Keeps the clock, and makes the `Sync` that the other callbacks act on. It comes first."""

    def __init__(self, settings: RunSettings, loader: StepLoader, signals: HeldSignals) -> None:
        self.settings, self.loader, self.signals = settings, loader, signals
        self.totals = Totals()
        self.sync: Sync | None = None
        """None after a step at which nothing was due."""
        self._losses: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return asdict(self.totals)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.totals = Totals(**state_dict)

    def training_record(self, step: int) -> dict[str, Any]:
        series = self.loader.stream.series_before(step)
        return {"steps": step, "series_seen": series, "train_seconds": self.totals.seconds}

    def restart_clock(self) -> None:
        self._clock = time.perf_counter()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._tell_time(module)
        self._checkpointed_at = self.totals.seconds
        self.restart_clock()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self._losses.append(outputs["loss"])
        self.sync = None
        step, settings, loader = trainer.global_step, self.settings, self.loader

        # The step number alone says what is due, so the ranks agree without a word.
        is_first = step == loader.first_step + 1
        is_last = step == loader.max_steps
        ends_epoch = loader.steps_per_epoch is not None and step % loader.steps_per_epoch == 0
        wants_row = is_first or step % settings.log_every == 0
        wants_snapshot = any(step % interval == 0 for interval in loader.snapshot_intervals)
        wants_checkpoint = step % settings.checkpoint_every == 0
        compares_epochs = ends_epoch and settings.keep == "best_epoch"
        is_due = wants_row or wants_snapshot or wants_checkpoint or is_last or compares_epochs
        if not is_due and module.device.type != "cpu":
            return

        # Clocks and signals differ between ranks, so they count only once they are pooled.
        losses, stop_signal = self._pool(trainer, module, is_first)
        self._tell_time(module)
        if self.totals.steady_seconds >= (loader.max_seconds or math.inf):
            is_last = True
        unsaved_minutes = (self.totals.seconds - self._checkpointed_at) / 60
        if is_last or stop_signal or unsaved_minutes >= settings.checkpoint_minutes:
            wants_checkpoint = True
        if wants_checkpoint:
            self._checkpointed_at = self.totals.seconds
        if is_last:
            trainer.should_stop = True
        self.sync = Sync(
            step=step,
            losses=losses,
            stop_signal=stop_signal,
            is_last=is_last,
            ends_epoch=ends_epoch,
            wants_row=wants_row or wants_snapshot or wants_checkpoint,
            wants_snapshot=wants_snapshot,
            wants_checkpoint=wants_checkpoint,
        )

    def _pool(self, trainer: Trainer, module: Any, is_first: bool) -> tuple[list[float], int]:
        """Bring the totals up to date from all ranks. Returns their losses and any signal."""
        losses = torch.stack(self._losses).tolist()
        self._losses.clear()
        stop_signal: float = self.signals.received
        seconds = time.perf_counter() - self._clock
        waited, self.loader.waited_seconds = self.loader.waited_seconds, 0.0
        if trainer.world_size > 1:
            figures = [stop_signal, seconds, waited, *losses]
            own = torch.tensor(figures, dtype=torch.float64, device=module.device)
            everyone = trainer.strategy.all_gather(own).cpu()
            stop_signal, seconds, waited = everyone[:, :3].amax(0).tolist()
            losses = everyone[:, 3:].mean(0).tolist()

        self.totals.seconds += seconds
        if not is_first:
            step, series_before = trainer.global_step, self.loader.stream.series_before
            self.totals.steady_series += series_before(step) - series_before(step - len(losses))
            self.totals.steady_seconds += seconds
            self.totals.waited_seconds += waited
        return losses, int(stop_signal)

    def _tell_time(self, module: Any) -> None:
        if self.loader.max_seconds is not None:
            # Never quite 0, where the learning rate would be too.
            module.time_share = max(self.totals.steady_seconds / self.loader.max_seconds, 1e-6)


class SyncCallback(Callback):
    """Acts at each `Sync`, on every rank. The time that it takes does not count as training."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        raise NotImplementedError

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if self.monitor.sync is not None:
            self.on_sync(trainer, module, self.monitor.sync)
            self.monitor.restart_clock()
