"""Real series as they come, of any length and with gaps, and the way to one clean length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from cauker.data.labelled.series import clean
from cauker.data.resample import resize

LEAST_LENGTH = 8
"""An axis shorter than this is not taken for time."""
CACHED_VALUES = 2**18
"""Steps over this many values stay in the CPU's cache."""


def in_runs(numbers: np.ndarray, run: int) -> Iterator[np.ndarray]:
    return (numbers[start : start + run] for start in range(0, len(numbers), run))


def without_gaps(series: np.ndarray) -> np.ndarray:
    """Cut the padding of (length,) and fill its gaps, as evaluation does. Infinities are gaps."""
    known = np.isfinite(series)
    return clean([np.where(known, series, np.nan)[None]])[0][0] if known.any() else series[:0]


@dataclass(frozen=True)
class Rows:
    """Row i is `values[starts[i] : starts[i] + lengths[i]]`. Rows may overlap."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def end_to_end(cls, values: np.ndarray, lengths: np.ndarray) -> Self:
        return cls(values, np.cumsum(lengths) - lengths, lengths)

    @classmethod
    def of_matrix(cls, values: np.ndarray) -> Self:
        return cls.end_to_end(values.ravel(), np.full(len(values), values.shape[1]))

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, indices: np.ndarray) -> "Rows":
        return Rows(self.values, self.starts[indices], self.lengths[indices])

    def fit(self, out: np.ndarray) -> np.ndarray:
        """Fill `out`, (rows, length). Rows with no finite value become zeros, and are flagged."""
        empty = self.lengths == 0
        for rows in self._alike():
            raw = sliding_window_view(self.values, self.lengths[rows[0]])[self.starts[rows]]
            with np.errstate(over="ignore"):  # what float32 cannot hold counts as a gap
                raw = raw.astype(np.float32, copy=False)
            out[rows] = resize(torch.from_numpy(raw), out.shape[1]).numpy()
            for row in np.flatnonzero(~np.isfinite(raw).all(axis=1)):
                filled = without_gaps(raw[row])
                if len(filled):
                    out[rows[row]] = resize(torch.from_numpy(filled), out.shape[1]).numpy()
                else:
                    empty[rows[row]] = True
        out[empty] = 0
        return empty

    def _alike(self) -> Iterator[np.ndarray]:
        """The numbers of the rows that are not empty, a few of one length at a time."""
        order = np.argsort(self.lengths, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(self.lengths[order])) + 1):
            if len(alike) and (length := self.lengths[alike[0]]):
                yield from in_runs(alike, max(1, CACHED_VALUES // max(length, 256)))
