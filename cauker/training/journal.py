"""What a run shows of itself: metrics.csv, the progress bar and an optional logger.

Lightning's CSV logger starts its file anew on every start, so the rows are written here.
"""

import csv
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from tqdm import tqdm

from cauker.files import write_text, writing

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


class MetricsWriter:
    def __init__(
        self,
        path: Path,
        *,
        extra_columns: Sequence[str],
        first_step: int,
        logger: Logger | None,
        progress: bool,
    ) -> None:
        self.path, self.logger = path, logger
        self.columns = [*COLUMNS, *extra_columns]
        # Rows past the checkpoint are about to be made again, and a kill may have cut the last.
        lines = path.read_text(encoding="utf-8").split("\n")[1:-1] if path.exists() else []
        steps = (line.partition(",")[0] for line in lines)
        kept = [
            line
            for line, step in zip(lines, steps, strict=True)
            if step.isdigit() and int(step) <= first_step
        ]
        write_text(path, "\n".join([",".join(self.columns), *kept, ""]))
        self.bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
            disable=not progress,
            miniters=0,
            mininterval=0.2 if sys.stderr.isatty() else LOG_FILE_SECONDS,
        )

    def write(self, row: Mapping[str, Any]) -> None:
        figures = {name: value for name, value in row.items() if value is not None}
        with writing(self.path), self.path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self.columns, lineterminator="\n").writerow(figures)
        if self.logger is not None:
            self.logger.log_metrics(figures, step=row["step"])

    def show(self, *, done: float, step: int, loss: float, rate: float, seconds: float) -> None:
        done = min(done, 1.0)
        left = tqdm.format_interval(seconds * (1 - done) / done)
        speed = f", {rate:,.0f} series/s, {left} left" if rate else ""
        self.bar.set_description_str(f"step {step:,}, loss {loss:.4f}{speed}", refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        self.bar.close()
