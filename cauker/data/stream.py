"""Cut a corpus's order into batches for the ranks.

A batch is a function of its index, so resuming needs that index and no other state. Batches are
made on the training device in the calling process: a DataLoader gets `batch_size=None`, no workers.

Ranks cut up the same batches of a small corpus, which each keeps whole. Of a larger one each rank
walks its own stretch of the epoch, so that adding ranks adds no reading. The cost is that its
batches then depend on the number of ranks.
"""

from collections.abc import Iterator
from itertools import count

from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from cauker import checks
from cauker.data.corpus import Corpus
from cauker.errors import InputError

ENDLESS_STRETCH = 4096
"""With no epoch to divide, ranks take this many batches each in turn."""


class SeriesStream(IterableDataset[Tensor]):
    """Epoch after epoch of (batch, length) tensors. Move the corpus to its device first.

    `batch_size` is per rank. Every rank passes the same `seed`.
    """

    def __init__(
        self,
        corpus: Corpus,
        *,
        batch_size: int,
        seed: int,
        rank: int = 0,
        world_size: int = 1,
        start_batch: int = 0,
    ) -> None:
        self.corpus = corpus
        self.batch_size = checks.whole("batch_size", batch_size)
        self.world_size = checks.whole("world_size", world_size)
        self.rank = checks.whole("rank", rank, least=0, most=self.world_size - 1)
        self.start_batch = checks.whole("start_batch", start_batch, least=0)
        self.batches_per_epoch: int | None = None
        if corpus.size is not None:
            self._full_batches, self._tail_starts = self._plan_epoch(corpus.size)
            self.batches_per_epoch = self._full_batches + len(self._tail_starts)
        self._read = corpus.shuffled(checks.seed(seed, most=checks.MAX_SEED))

    def _plan_epoch(self, size: int) -> tuple[int, list[int]]:
        """How many full batches an epoch has, and where each of its other batches starts."""
        if size < self.world_size:
            raise InputError(f"a corpus of {size} series cannot feed {self.world_size} devices")
        step = self.batch_size * self.world_size
        full, left = divmod(size, step)
        two_each = 2 * self.world_size  # a contrastive loss needs a second series
        if left == 0:
            return full, []
        if left >= two_each or full == 0:
            return full, [full * step]
        # Too few are left: they share with the batch before, or join it if that is tiny too.
        start, shared = (full - 1) * step, step + left
        return full - 1, [start, start + shared // 2] if shared >= 2 * two_each else [start]

    def series_before(self, index: int) -> int:
        """How many series all ranks together consume before batch `index`."""
        step = self.batch_size * self.world_size
        if self.corpus.size is None or self.batches_per_epoch is None:
            return index * step
        epoch, batch = divmod(index, self.batches_per_epoch)
        past_full = batch - self._full_batches
        offset = batch * step if past_full < 0 else self._tail_starts[past_full]
        return epoch * self.corpus.size + offset

    def batch(self, index: int) -> Tensor:
        """This rank's part of batch `index`, counted from the start of the first epoch."""
        if index < 0:
            raise IndexError(f"there is no batch {index}")
        first, last = self._cut(index, self.rank), self._cut(index, self.rank + 1)
        if self.corpus.is_small:
            start = self.series_before(index) + first
        else:
            start = self._start_in_stretch(index)
        return self._read(start, start + last - first)

    def _cut(self, index: int, rank: int) -> int:
        """How many series of batch `index` go to the ranks below `rank`."""
        total = self.series_before(index + 1) - self.series_before(index)
        return total * rank // self.world_size

    def _start_in_stretch(self, index: int) -> int:
        rank = self.rank
        if self.batches_per_epoch is None:
            turn, batch = divmod(index, ENDLESS_STRETCH)
            return ((turn * self.world_size + rank) * ENDLESS_STRETCH + batch) * self.batch_size
        batch = index % self.batches_per_epoch
        tails = range(self._full_batches, self.batches_per_epoch)
        lower_ranks = self._full_batches * self.batch_size * rank
        lower_ranks += sum(self._cut(tail, rank) for tail in tails)
        consumed = min(batch, self._full_batches) * self.batch_size
        consumed += sum(self._cut(t, rank + 1) - self._cut(t, rank) for t in tails if t < batch)
        return self.series_before(index - batch) + lower_ranks + consumed

    def __iter__(self) -> Iterator[Tensor]:
        if get_worker_info() is not None:
            raise InputError("SeriesStream needs num_workers=0: each worker would repeat it")
        return map(self.batch, count(self.start_batch))
