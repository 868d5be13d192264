"""How long a run is, and what each of its steps reads.

Lightning sees one endless epoch whose batches are whole optimiser steps. The step number alone
then fixes the data, the epoch and the schedule, which is what makes resuming exact.
"""

import re
import time
from collections.abc import Iterator, Mapping
from itertools import count, pairwise
from typing import Any

from torch import Tensor

from cauker.data.corpus import Corpus, whole_number
from cauker.data.stream import SeriesStream
from cauker.errors import InputError

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def duration(value: Any) -> float:
    """Seconds from 90, "90s", "20m", "2.5h", "1d" or Lightning's "DD:HH:MM:SS"."""
    seconds = 0.0
    if match := re.fullmatch(r"(\d+\.?\d*)([smhd]?)", str(value)):
        seconds = float(match[1]) * UNIT_SECONDS[match[2] or "s"]
    elif match := re.fullmatch(r"(\d+):(\d+):(\d+):(\d+)", str(value)):
        seconds = sum(
            int(part) * UNIT_SECONDS[unit]
            for part, unit in zip(match.groups(), "dhms", strict=True)
        )
    if not seconds:
        raise InputError(f"trainer.max_time must be like 90s, 20m, 2.5h or 1d, not {value!r}")
    return seconds


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else whole_number(name, value)


class StepLoader:
    """Iterating gives this rank's parts of each step, from `first_step` on."""

    def __init__(self, corpus: Corpus, config: Mapping[str, Any], *, rank: int, ranks: int) -> None:
        trainer, score = config["trainer"], config["score"]
        self.parts = whole_number(
            "trainer.accumulate_grad_batches", trainer["accumulate_grad_batches"]
        )
        self.batch_size = whole_number("batch_size", config["batch_size"], most=2**20)
        self.stream = SeriesStream(
            corpus,
            batch_size=self.batch_size * self.parts,
            seed=config["seed"],
            rank=rank,
            world_size=ranks,
        )
        self.steps_per_epoch = self.stream.batches_per_epoch
        self.first_step = 0
        self.waited_seconds = 0.0

        self.seconds = None if trainer["max_time"] is None else duration(trainer["max_time"])
        limits = [
            optional_count("trainer.max_steps", trainer["max_steps"]),
            self._steps_in("trainer.max_epochs", trainer["max_epochs"]),
        ]
        if not any(limits) and self.seconds is None:
            limits = [self._steps_in("trainer.default_epochs", trainer["default_epochs"])]
        self.steps = min(filter(None, limits), default=None)
        if self.steps is None and self.seconds is None:
            raise InputError(
                "nothing would end this run: set trainer.max_steps or trainer.max_time, or "
                "trainer.max_epochs on a corpus with a size"
            )

        if score["every_epochs"] is not None and self.steps_per_epoch is None:
            raise InputError("an endless corpus has no epochs: set score.every_steps instead")
        intervals = [
            optional_count("score.every_steps", score["every_steps"]),
            self._steps_in("score.every_epochs", score["every_epochs"]),
        ]
        self.snapshot_intervals = [interval for interval in intervals if interval]

    def _steps_in(self, name: str, epochs: Any) -> int | None:
        epochs = optional_count(name, epochs)
        return epochs and self.steps_per_epoch and epochs * self.steps_per_epoch

    def batch(self, step: int) -> list[Tensor]:
        series = self.stream.batch(step)
        # An epoch's last step may be too short for every part to have two series. All ranks must
        # agree on the count, so it comes from the total.
        total = self.stream.series_before(step + 1) - self.stream.series_before(step)
        parts = max(1, min(self.parts, total // self.stream.world_size // 2))
        edges = [len(series) * part // parts for part in range(parts + 1)]
        return [series[start:stop] for start, stop in pairwise(edges)]

    def __iter__(self) -> Iterator[list[Tensor]]:
        for step in count(self.first_step):
            if step == self.steps:
                return
            start = time.perf_counter()
            batch = self.batch(step)
            self.waited_seconds += time.perf_counter() - start
            yield batch
