"""Everything that happens between steps: the clock, checks, metrics, checkpoints and stopping.

It is one callback because all of it hangs on one moment, when the ranks pool their losses, clocks
and signals and so decide alike. On a GPU that moment makes the host wait, so it comes only when
something is due, at least every `log_every` steps. A time limit or a signal is seen that late.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger
from torch import Tensor

from cauker.data.corpus import whole_number
from cauker.errors import InputError
from cauker.files import atomic_path, write_json
from cauker.training import checkpoints
from cauker.training.folder import RunFolder, by_step, remove
from cauker.training.journal import MetricsWriter
from cauker.training.plan import StepLoader, optional_count
from cauker.training.signals import HeldSignals

TRAINING_RECORD = "training.json"
"""Beside saved weights: the steps, series and seconds that made them."""


@dataclass(kw_only=True)
class Totals:
    """What a checkpoint carries over. Seconds leave out the writing of files."""

    seconds: float = 0.0
    steady_seconds: float = 0.0
    """Without the first step of each start, which compiles and fills caches."""
    steady_series: int = 0
    waited_seconds: float = 0.0
    epoch_loss: float = 0.0
    epoch_steps: int = 0
    best_loss: float = math.inf


class Supervisor(Callback):
    def __init__(
        self,
        config: Mapping[str, Any],
        *,
        folder: RunFolder,
        plan: StepLoader,
        held_out: Tensor | None,
        logger: Logger | None,
    ) -> None:
        self.folder, self.plan, self.held_out, self.logger = folder, plan, held_out, logger
        self.progress = config["progress"]
        self.log_every = whole_number("log_every", config["log_every"])
        self.checkpoint_every = whole_number("checkpoint_every", config["checkpoint_every"])
        self.checkpoint_minutes = whole_number("checkpoint_minutes", config["checkpoint_minutes"])
        self.keep_checkpoints = optional_count("keep_checkpoints", config["keep_checkpoints"])
        if config["keep"] not in ("last", "best_epoch"):
            raise InputError(f"keep must be last or best_epoch, not {config['keep']!r}")
        self.keeps_best = config["keep"] == "best_epoch"
        self.signals = HeldSignals()
        self.totals = Totals()
        self.best: dict[str, Any] | None = None
        self.journal: MetricsWriter | None = None
        self.on_device: list[Tensor] = []
        self.unlogged: list[float] = []

    def state_dict(self) -> dict[str, Any]:
        return {"totals": asdict(self.totals), "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.totals, self.best = Totals(**state_dict["totals"]), state_dict["best"]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.signals.hold()  # only now, to displace the handler that Lightning has just set
        if trainer.is_global_zero:
            self.journal = MetricsWriter(
                self.folder.metrics,
                extra_columns=module.held_out_names,
                first_step=trainer.global_step,
                logger=self.logger,
                progress=self.progress,
            )
            for step, snapshot in by_step(self.folder.snapshots).items():
                if step > trainer.global_step:
                    remove(snapshot)
        self._tell_time(module)
        self.at_last_row = Totals(**asdict(self.totals))
        self.saved_at = self.totals.seconds
        self.clock = time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        step, plan = trainer.global_step, self.plan
        self.on_device.append(outputs["loss"])
        is_first = step == plan.first_step + 1
        ends_epoch = plan.steps_per_epoch is not None and step % plan.steps_per_epoch == 0
        wants_snapshot = any(step % interval == 0 for interval in plan.snapshot_intervals)
        wants_checkpoint = step % self.checkpoint_every == 0
        wants_row = step % self.log_every == 0 or is_first or wants_snapshot
        is_last = step == plan.steps
        is_due = wants_row or wants_checkpoint or is_last or (ends_epoch and self.keeps_best)
        if not is_due and module.device.type != "cpu":
            return

        stop_signal = self._pool(trainer, module, is_first)
        self._tell_time(module)
        is_last = is_last or self.totals.steady_seconds >= (plan.seconds or math.inf)
        overdue = self.totals.seconds - self.saved_at >= 60 * self.checkpoint_minutes
        wants_checkpoint = wants_checkpoint or overdue or is_last or bool(stop_signal)
        if self.journal is not None:
            self.journal.show(
                done=1.0 if is_last else module.share_done(step),
                step=step,
                loss=self.unlogged[-1],
                rate=self.totals.steady_series / (self.totals.steady_seconds or math.inf),
                seconds=self.totals.steady_seconds,
            )
        if wants_snapshot or wants_checkpoint:
            _check_weights(module, step)
        if wants_row or wants_checkpoint:
            self._write_row(module, step, measure=wants_snapshot or wants_checkpoint)
        if self.keeps_best and (ends_epoch or is_last):
            self._close_epoch(module, step)
        if trainer.is_global_zero and wants_snapshot:
            self._save_model(module, self.folder.snapshots / f"step-{step}", self._training(step))
        if is_last:
            self._finish(trainer, module, step)
        elif wants_checkpoint:
            self._checkpoint(trainer, step)
        if stop_signal:
            if self.journal is not None:
                self.journal.bar.write(f"Saved step {step:,}. The same command and out resume it.")
            self.signals.deliver(stop_signal)
        self.clock = time.perf_counter()

    def close(self) -> None:
        self.signals.release()
        if self.journal is not None:
            self.journal.close()

    def _pool(self, trainer: Trainer, module: Any, is_first: bool) -> int:
        """Bring the totals up to date from all ranks. Returns the signal that any has received."""
        step, plan, totals = trainer.global_step, self.plan, self.totals
        losses = torch.stack(self.on_device).tolist()
        self.on_device.clear()
        shared = [self.signals.received, time.perf_counter() - self.clock, plan.waited_seconds]
        plan.waited_seconds = 0.0
        if trainer.world_size > 1:
            own = torch.tensor([*shared, *losses], dtype=torch.float64, device=module.device)
            everyone = trainer.strategy.all_gather(own).cpu()
            shared, losses = everyone[:, :3].amax(0).tolist(), everyone[:, 3:].mean(0).tolist()
        stop_signal, seconds, waited = shared

        for at, loss in enumerate(losses, start=step - len(losses) + 1):
            if not math.isfinite(loss):
                raise _diverged(f"the loss is {loss} at step {at}")
            totals.epoch_loss += loss
        totals.epoch_steps += len(losses)
        self.unlogged += losses
        totals.seconds += seconds
        if not is_first:
            before = plan.stream.series_before
            totals.steady_series += before(step) - before(step - len(losses))
            totals.steady_seconds += seconds
            totals.waited_seconds += waited
        return int(stop_signal)

    def _tell_time(self, module: Any) -> None:
        if self.plan.seconds is not None:
            # Never quite 0, where the learning rate would be too.
            module.time_share = max(self.totals.steady_seconds / self.plan.seconds, 1e-6)

    def _training(self, step: int) -> dict[str, Any]:
        series = self.plan.stream.series_before(step)
        return {"steps": step, "series_seen": series, "train_seconds": self.totals.seconds}

    def _speed(self, since: Totals) -> dict[str, float | None]:
        now = self.totals
        seconds = now.steady_seconds - since.steady_seconds
        series, waited = (
            now.steady_series - since.steady_series,
            now.waited_seconds - since.waited_seconds,
        )
        return {
            "series_per_second": series / seconds if seconds else None,
            "data_wait_share": waited / seconds if seconds else None,
        }

    def _write_row(self, module: Any, step: int, *, measure: bool) -> None:
        if self.journal is not None:
            row, per_epoch = self._training(step), self.plan.steps_per_epoch
            row |= {
                "step": row.pop("steps"),
                "epoch": step / per_epoch if per_epoch else None,
                "loss": sum(self.unlogged) / len(self.unlogged),
                "lr": module.learning_rate,
                **self._speed(self.at_last_row),
            }
            if measure and self.held_out is not None:
                row |= module.measure(self.held_out)
            self.journal.write(row)
        self.unlogged.clear()
        self.at_last_row = Totals(**asdict(self.totals))

    def _close_epoch(self, module: Any, step: int) -> None:
        totals = self.totals
        mean = totals.epoch_loss / totals.epoch_steps
        totals.epoch_loss, totals.epoch_steps = 0.0, 0
        if mean < totals.best_loss:
            _check_weights(module, step)
            totals.best_loss = mean
            state = module.encoder.state_dict()
            weights = {name: value.to("cpu", copy=True) for name, value in state.items()}
            self.best = {"weights": weights, "training": self._training(step)}

    def _checkpoint(self, trainer: Trainer, step: int) -> None:
        self.saved_at = self.totals.seconds
        path = checkpoints.checkpoint_path(self.folder.checkpoints, step)
        trainer.save_checkpoint(path, weights_only=False)
        if trainer.is_global_zero:
            checkpoints.prune(self.folder.checkpoints, newest=step, keep=self.keep_checkpoints)
            self.folder.update(**self._training(step), **self._speed(Totals()))

    def _finish(self, trainer: Trainer, module: Any, step: int) -> None:
        # The model comes before the last checkpoint, so that no checkpoint has nothing left to do.
        trainer.should_stop = True
        if trainer.is_global_zero:
            self.folder.update(**self._training(step), **self._speed(Totals()))
            kept = self.best or {"training": self._training(step), "weights": None}
            self._save_model(module, self.folder.model, **kept)
        self._checkpoint(trainer, step)

    def _save_model(
        self, module: Any, path: Path, training: Mapping[str, Any], weights: Any = None
    ) -> None:
        encoder = module.encoder
        if weights is not None:
            encoder = encoder.untrained(0)
            encoder.load_state_dict(weights)
        with atomic_path(path) as partial:
            encoder.save(partial)
            write_json(partial / TRAINING_RECORD, training)


def _check_weights(module: Any, step: int) -> None:
    if not torch.stack([weight.isfinite().all() for weight in module.parameters()]).all():
        raise _diverged(f"step {step} left weights that are not finite")


def _diverged(what: str) -> InputError:
    return InputError(
        f"{what}, so training has stopped and saved nothing of it. Try a lower optimizer.lr, an "
        "optimizer.clip_norm or trainer.precision=float32, and look for huge values in the data"
    )
