"""A corpus is a numbered collection of series of one length, wherever they come from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from torch import Tensor

from cauker import checks
from cauker.data.order import KEEP_BYTES, Shuffled, ShuffledRead

if TYPE_CHECKING:
    from cauker.generator import SeriesGenerator

MAX_LENGTH = 2**20
FINGERPRINT_ROWS = 16
WINDOW_VALUES = 2**25
"""A shuffling window holds about this many values at most: 128 MiB."""


class Corpus(ABC):
    """Subclasses set `size` (None if endless) and `length`, and define `read`."""

    size: int | None
    length: int
    device = torch.device("cpu")
    group_size = 1
    """This many consecutive series are siblings, which the stream keeps apart."""
    block_size = 1
    """Reading costs least in aligned runs of this many series."""
    readings: Mapping[str, str] = MappingProxyType({})
    """For each table that the series come from, how its columns and rows were taken."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Tensor:
        """Series `start` up to `stop`, as (stop - start, length) float32 on the corpus's device."""

    def take(self, indices: np.ndarray) -> Tensor:
        """The series at ascending `indices`, as (len(indices), length)."""
        edges = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist(), len(indices)]
        if len(edges) == 2:
            return self.read(int(indices[0]), int(indices[-1]) + 1)
        series = torch.empty(len(indices), self.length, device=self.device)
        for first, last in pairwise(edges):
            series[first:last] = self.read(int(indices[first]), int(indices[last - 1]) + 1)
        return series

    def expect(self, indices: np.ndarray) -> None:  # noqa: B027
        """A hint that `take(indices)` comes next."""

    def fingerprint(self) -> list[float]:
        """A few numbers that change with the contents, where settings alone do not fix those."""
        return []

    def to(self, device: str | torch.device) -> Self:
        """Deliver series on `device` from now on."""
        self.device = torch.device(device)
        return self

    @property
    def window_size(self) -> int:
        """How many series the stream shuffles together."""
        return max(1, min(65_536, WINDOW_VALUES // self.length))

    @property
    def is_small(self) -> bool:
        """Whether every device keeps the whole corpus once it has been read."""
        return self.size is not None and 4 * self.size * self.length <= KEEP_BYTES

    def shuffled(self, seed: int) -> ShuffledRead:
        """A `read` over epoch after epoch of this corpus, each in a fresh order."""
        return Shuffled(self, seed=seed).read

    def check_range(self, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= (math.inf if self.size is None else self.size):
            raise IndexError(f"series {start} to {stop} are outside a corpus of size {self.size}")


class StoredCorpus(Corpus):
    """Series that lie in files or host memory. The next window is gathered on a thread."""

    size: int
    _ahead: tuple[np.ndarray, Future[Tensor]] | None = None

    @abstractmethod
    def gather(self, indices: np.ndarray) -> Tensor:
        """The series at ascending `indices`, as (len(indices), length) float32 on the CPU."""

    def read(self, start: int, stop: int) -> Tensor:
        self.check_range(start, stop)
        return self.take(np.arange(start, stop))

    def take(self, indices: np.ndarray) -> Tensor:
        ahead, self._ahead = self._ahead, None
        if ahead and np.array_equal(ahead[0], indices):
            return ahead[1].result().to(self.device, non_blocking=True)
        return self.gather(indices).to(self.device, non_blocking=True)

    def fingerprint(self) -> list[float]:
        # Not a hash, because resampling rounds differently from machine to machine.
        rows = np.unique(np.linspace(0, self.size - 1, FINGERPRINT_ROWS).astype(np.int64))
        return self.gather(rows).double().abs().mean(1).tolist()

    def expect(self, indices: np.ndarray) -> None:
        thread = ThreadPoolExecutor(1)
        self._ahead = indices, thread.submit(self.gather, indices)
        thread.shutdown(wait=False)


class GeneratedCorpus(Corpus):
    """The first `size` series that `generator` makes from `seed`. With no size it is endless."""

    def __init__(
        self, *, generator: "SeriesGenerator", size: int | None = None, seed: int = 0
    ) -> None:
        self.generator = generator
        self.size = checks.optional_whole("size", size)
        self.seed = checks.seed(seed, most=checks.MAX_SEED)
        self.length = generator.length
        self.group_size = generator.group_size
        self.to(generator.device)

    def read(self, start: int, stop: int) -> Tensor:
        self.check_range(start, stop)
        if start == stop:
            return torch.empty(0, self.length, device=self.device)
        return self.generator(stop - start, seed=self.seed, start=start)

    def to(self, device: str | torch.device) -> Self:
        self.generator.to(device)
        super().to(device)
        # Graphs are independent, so long runs mix as well as short ones and need fewer calls.
        run = self.window_size // (2 if self.device.type == "cuda" else 8)
        self.block_size = self.generator.block_size * max(1, run // self.generator.block_size)
        return self

    @property
    def window_size(self) -> int:
        if self.device.type == "cuda":  # only large calls fill a GPU
            return super().window_size
        # Only siblings are related. A window just wide enough to part them starts sooner.
        return min(super().window_size, 4096 * max(4, self.group_size))
