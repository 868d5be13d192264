"""What the first rank shows of a run: metrics.csv, an optional logger and the progress bar."""

import csv
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from torch import Tensor
from tqdm import tqdm

from cauker.files import write_text, writing
from cauker.training.monitor import Monitor, Sync, SyncCallback

COLUMNS = (
    "step",
    "epoch",
    "series_seen",
    "train_seconds",
    "loss",
    "lr",
    "series_per_second",
    "data_wait_share",
)
LOG_FILE_SECONDS = 30
"""How often the bar is drawn when nobody watches a terminal."""


class MetricsWriter(SyncCallback):
    """Whenever weights are saved, the row also has the objective's figures on `held_out` series."""

    def __init__(
        self, monitor: Monitor, path: Path, *, held_out: Tensor | None, logger: Logger | None
    ) -> None:
        super().__init__(monitor)
        self.path, self.held_out, self.logger = path, held_out, logger
        self.losses: list[float] = []

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.columns = [*COLUMNS, *module.held_out_names]
        self.at_last_row = replace(self.monitor.totals)
        # Rows past the checkpoint are about to be made again.
        kept = self._rows_up_to(trainer.global_step)
        write_text(self.path, "\n".join([",".join(self.columns), *kept, ""]))

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        self.losses += sync.losses
        if not sync.wants_row:
            return
        totals, loader = self.monitor.totals, self.monitor.loader
        row = {
            "step": sync.step,
            "epoch": sync.step / loader.steps_per_epoch if loader.steps_per_epoch else None,
            "series_seen": loader.stream.series_before(sync.step),
            "train_seconds": totals.seconds,
            "loss": sum(self.losses) / len(self.losses),
            "lr": module.learning_rate,
            **totals.speed(since=self.at_last_row),
        }
        if sync.saves_weights and self.held_out is not None:
            row |= module.measure(self.held_out)
        self._append({name: value for name, value in row.items() if value is not None})
        self.losses.clear()
        self.at_last_row = replace(totals)

    def _rows_up_to(self, last_step: int) -> list[str]:
        if not self.path.exists():
            return []
        # What follows the last newline is nothing, or a row that a kill has cut.
        lines = self.path.read_text(encoding="utf-8").split("\n")[1:-1]
        kept = []
        for line in lines:
            step = line.partition(",")[0]
            if step.isdigit() and int(step) <= last_step:
                kept.append(line)
        return kept

    def _append(self, row: dict[str, Any]) -> None:
        with writing(self.path), self.path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self.columns, lineterminator="\n").writerow(row)
        if self.logger is not None:
            self.logger.log_metrics(row, step=row["step"])


class ProgressBar(SyncCallback):
    """Shows the share of the run that is over, whether steps or seconds limit it."""

    bar: tqdm | None = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
            miniters=0,
            mininterval=0.2 if sys.stderr.isatty() else LOG_FILE_SECONDS,
        )

    def on_sync(self, trainer: Trainer, module: Any, sync: Sync) -> None:
        assert self.bar is not None
        totals = self.monitor.totals
        done = 1.0 if sync.is_last else min(module.share_done(sync.step), 1.0)
        text = f"step {sync.step:,}, loss {sync.losses[-1]:.4f}"
        if rate := totals.speed()["series_per_second"]:
            left = tqdm.format_interval(totals.steady_seconds * (1 - done) / done)
            text += f", {rate:,.0f} series/s, {left} left"
        self.bar.set_description_str(text, refresh=False)
        self.bar.update(done - self.bar.n)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, module)
