"""A weighted mix of corpora.

Sources take turns in fixed proportion, so every batch has the stated shares. Each source runs
through its own epochs at its own pace: a small one repeats, and an endless one never does.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Self

import torch
from torch import Tensor

from cauker import checks
from cauker.data.corpus import Corpus
from cauker.data.order import ShuffledRead, keyed_rng
from cauker.errors import InputError


class MixedCorpus(Corpus):
    """`sources` in the proportions of `weights`, both by name. A weight of 0 leaves a source out.

    `size` is the length of an epoch. By default it is just enough to visit all of every source, and
    the mix is endless if a source is.
    """

    def __init__(
        self,
        *,
        sources: Mapping[str, Corpus],
        weights: Mapping[str, float],
        size: int | None = None,
    ) -> None:
        if not isinstance(weights, Mapping) or set(sources) != set(weights):
            raise InputError(f"weights {weights} must name the sources {list(sources)}")
        for name, weight in weights.items():
            checks.number(f"weights.{name}", weight, least=0)
        names = [name for name in sources if weights[name] > 0]
        if not names:
            raise InputError("weights are all 0")
        lengths = {name: sources[name].length for name in names}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the sources of a mix need one length, and have {lengths}")

        self.sources = [sources[name] for name in names]
        self.weights = [Fraction(str(float(weights[name]))) for name in names]
        self.length = self.sources[0].length
        self.readings = dict(item for source in self.sources for item in source.readings.items())
        self.size = self._covering_size() if size is None else checks.whole("size", size)
        self.to(self.sources[0].device)

    def _covering_size(self) -> int | None:
        size = 0
        for source, weight in zip(self.sources, self.weights, strict=True):
            if source.size is None:
                return None
            size = max(size, math.ceil(source.size * sum(self.weights) / weight))
        return size

    def to(self, device: str | torch.device) -> Self:
        self.sources = [source.to(device) for source in self.sources]
        return super().to(device)

    def fingerprint(self) -> list[float]:
        return [value for source in self.sources for value in source.fingerprint()]

    @property
    def is_small(self) -> bool:
        return all(source.is_small for source in self.sources)

    def _counts(self, position: int) -> list[int]:
        """How many of the first `position` series come from each source."""
        counts = []
        for index, weight in enumerate(self.weights):
            counts.append(math.floor(position * weight / sum(self.weights[index:])))
            position -= counts[-1]
        return counts

    def _interleave(self, reads: Sequence[ShuffledRead], start: int, stop: int) -> Tensor:
        before, after = self._counts(start), self._counts(stop)
        series = torch.cat([read(a, b) for read, a, b in zip(reads, before, after, strict=True)])
        turns = torch.tensor(self._turns(start, stop), dtype=torch.long)
        return series.index_select(0, turns.to(self.device, non_blocking=True))

    def _turns(self, start: int, stop: int) -> list[int]:
        """Where each position's series lies when the sources' parts are laid end to end."""
        waiting, taken = list(range(stop - start)), []
        for index, weight in enumerate(self.weights):
            top, bottom = (weight / sum(self.weights[index:])).as_integer_ratio()
            turns = [(p + 1) * top // bottom > p * top // bottom for p in range(start, stop)]
            taken += [place for place, turn in zip(waiting, turns, strict=True) if turn]
            waiting = [place for place, turn in zip(waiting, turns, strict=True) if not turn]
            start, stop = start - start * top // bottom, stop - stop * top // bottom
        return sorted(range(len(taken)), key=taken.__getitem__)

    def shuffled(self, seed: int) -> ShuffledRead:
        seeds = keyed_rng(seed, "mix").integers(2**63, size=len(self.sources)).tolist()
        reads = [source.shuffled(own) for source, own in zip(self.sources, seeds, strict=True)]
        return lambda start, stop: self._interleave(reads, start, stop)

    def read(self, start: int, stop: int) -> Tensor:
        """A mix has no order but a shuffled one: this is that of seed 0."""
        self.check_range(start, stop)
        return self.shuffled(0)(start, stop)
