"""How long a run is, and what each of its steps reads.

Lightning sees one endless epoch whose batches are whole optimiser steps. The step number alone
then fixes the data, the epoch and the schedule, which is what makes resuming exact.
"""

import time
from collections.abc import Iterator
from itertools import count, pairwise

from torch import Tensor

from cauker.data.corpus import Corpus
from cauker.data.stream import SeriesStream
from cauker.errors import InputError
from cauker.training.settings import RunSettings, ScoreSettings, TrainerSettings


class StepLoader:
    """Iterating gives this rank's parts of each step, from `first_step` on."""

    def __init__(self, corpus: Corpus, settings: RunSettings, *, rank: int) -> None:
        self.parts = settings.trainer.accumulate_grad_batches
        self.stream = SeriesStream(
            corpus,
            batch_size=settings.batch_size * self.parts,
            seed=settings.seed,
            rank=rank,
            world_size=settings.trainer.world_size,
        )
        self.steps_per_epoch = self.stream.batches_per_epoch
        self.max_steps = self._max_steps(settings.trainer)
        self.max_seconds = settings.trainer.max_seconds
        self.snapshot_intervals = self._snapshot_intervals(settings.score)
        self.first_step = 0
        self.waited_seconds = 0.0

    def _max_steps(self, trainer: TrainerSettings) -> int | None:
        """None if only the clock ends the run."""
        limits = [trainer.max_steps, self._steps_in(trainer.max_epochs)]
        if any(limits) or trainer.max_seconds is not None:
            return min(filter(None, limits), default=None)
        if default_steps := self._steps_in(trainer.default_epochs):
            return default_steps
        raise InputError(
            "nothing would end this run: set trainer.max_steps or trainer.max_time, or "
            "trainer.max_epochs on a corpus with a size"
        )

    def _snapshot_intervals(self, score: ScoreSettings) -> list[int]:
        if score.every_epochs is not None and self.steps_per_epoch is None:
            raise InputError("an endless corpus has no epochs: set score.every_steps instead")
        intervals = [score.every_steps, self._steps_in(score.every_epochs)]
        return [interval for interval in intervals if interval]

    def _steps_in(self, epochs: int | None) -> int | None:
        if epochs is None or self.steps_per_epoch is None:
            return None
        return epochs * self.steps_per_epoch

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
            if step == self.max_steps:
                return
            start = time.perf_counter()
            batch = self.batch(step)
            self.waited_seconds += time.perf_counter() - start
            yield batch
