"""The order in which a corpus is visited: a function of the seed and the position alone.

Each epoch deals the corpus's blocks at random into windows, and shuffles every window. Only the
current window is in memory, and nothing is stored per series or per block. The cost is that series
of one block always share a window.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

ShuffledRead = Callable[[int, int], Tensor]

KEEP_BYTES = 256 * 2**20
KEEP_SHARE_OF_GPU = 1 / 16


def keyed_rng(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    """Random numbers shared with no other use of `seed`, the generator's included."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(*purpose.encode(), *counters))
    )


def permute(indices: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Look `indices` up in a random permutation of range(count), without building it.

    A Feistel network permutes the next power of four; results past `count` go through again.
    """
    keys = rng.integers(2**64, size=6, dtype=np.uint64)
    half_bits = max(3, ((count - 1).bit_length() + 1) // 2)
    half, mask = np.uint64(half_bits), np.uint64(2**half_bits - 1)
    values = indices.astype(np.uint64)
    pending = np.arange(len(values))
    while len(pending):
        left, right = values[pending] >> half, values[pending] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        values[pending] = (left << half) | right
        pending = pending[values[pending] >= count]
    return values.astype(np.int64)


def siblings_apart(count: int, group_size: int, rng: np.random.Generator) -> np.ndarray:
    """A random order of range(count) with about half the groups between any two siblings.

    Each of `group_size` passes takes one member of every group, first from one fixed half of the
    groups and then from the other.
    """
    groups = -(-count // group_size)
    passes = rng.permuted(np.tile(np.arange(group_size), (groups, 1)), axis=1)
    halves = rng.permutation(groups)[:, None] % 2
    return np.argsort((2 * passes + halves).ravel()[:count] + rng.random(count), kind="stable")


def keep_budget(device: torch.device) -> int:
    """A corpus of at most this many bytes stays on `device` once it has been read."""
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
        return max(KEEP_BYTES, int(memory * KEEP_SHARE_OF_GPU))
    return KEEP_BYTES


class Shuffleable(Protocol):
    """What `Shuffled` uses of a `Corpus`, where each member is described."""

    size: int | None
    length: int
    device: torch.device
    group_size: int
    block_size: int

    @property
    def window_size(self) -> int: ...

    def take(self, indices: np.ndarray) -> Tensor: ...

    def expect(self, indices: np.ndarray) -> None: ...


class Shuffled:
    """The epochs of a corpus laid end to end. An endless corpus has one epoch."""

    def __init__(self, corpus: Shuffleable, *, seed: int) -> None:
        self.corpus, self.seed = corpus, seed
        self.block = math.lcm(corpus.block_size, corpus.group_size)
        self.window_blocks = max(2, corpus.window_size // self.block)
        self.kept: Tensor | None = None
        if corpus.size and 4 * corpus.size * corpus.length <= keep_budget(corpus.device):
            self.kept = torch.empty(corpus.size, corpus.length, device=corpus.device)
            self.is_kept = np.zeros(corpus.size, dtype=bool)
        self.positions = range(0)
        self.rows = self.order = torch.empty(0)

    def read(self, start: int, stop: int) -> Tensor:
        """The series at positions `start` up to `stop`, as a new (stop - start, length) tensor."""
        if start == stop:
            return torch.empty(0, self.corpus.length, device=self.corpus.device)
        parts = []
        while start < stop:
            if start not in self.positions:
                self._load_window(start)
            first, end = self.positions.start, min(stop, self.positions.stop)
            parts.append(self.rows.index_select(0, self.order[start - first : end - first]))
            start = end
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _load_window(self, position: int) -> None:
        self.positions, self.rows = range(0), torch.empty(0)  # never hold two windows
        first, indices = self._window_at(position)
        rng = keyed_rng(self.seed, "window", first)
        order = siblings_apart(len(indices), self.corpus.group_size, rng)
        if self.kept is None:
            self.rows = self.corpus.take(indices)
            self.corpus.expect(self._window_at(first + len(indices))[1])
        else:
            missing = indices[~self.is_kept[indices]]
            if len(missing):
                self.kept.index_copy_(0, self._on_device(missing), self.corpus.take(missing))
                self.is_kept[missing] = True
            self.rows, order = self.kept, indices[order]
        self.order = self._on_device(order)
        self.positions = range(first, first + len(indices))

    def _on_device(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.corpus.device, non_blocking=True)

    def _window_at(self, position: int) -> tuple[int, np.ndarray]:
        """The first position of the window that holds `position`, and its ascending indices."""
        size, block = self.corpus.size, self.block
        if size is None:
            window_size = self.window_blocks * block
            first = position - position % window_size
            return first, np.arange(first, first + window_size)

        # Windows share the whole blocks evenly, as a small last one could not part its siblings.
        epoch, offset = divmod(position, size)
        blocks = size // block
        windows = -(-blocks // self.window_blocks)
        if windows <= 1:
            return epoch * size, np.arange(size)
        window = min(((offset // block + 1) * windows - 1) // blocks, windows - 1)
        slots = np.arange(window * blocks // windows, (window + 1) * blocks // windows)
        chosen = np.sort(permute(slots, blocks, keyed_rng(self.seed, "epoch", epoch)))
        indices = (chosen[:, None] * block + np.arange(block)).ravel()
        if window == windows - 1:
            indices = np.concatenate([indices, np.arange(blocks * block, size)])
        return epoch * size + int(slots[0]) * block, indices
