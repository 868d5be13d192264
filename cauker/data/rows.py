"""Real series as they come, of any length and with gaps, and the way to one clean length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from cauker.data.resample import resize
from cauker.data.series import clean
from cauker.errors import InputError

MIN_LENGTH = 8
"""An axis shorter than this is not taken for time."""
CACHED_VALUES = 2**18
"""Steps over this many values stay in the CPU's cache."""
LARGEST_VALUE = 1e18
"""Past this, the sum of a series' squares overflows float32. Fill values start at 1e20."""
MIN_LEVELS = 2**12
"""A series keeps its level while float32 has about this many values within its range."""


class FillValue(InputError):
    def __init__(self, row: int, value: float) -> None:
        super().__init__(
            f"holds {value:.3g}, and values must lie within {LARGEST_VALUE:g} of 0. "
            "If it is a fill value, replace it with NaN"
        )
        self.row = row


def in_runs(numbers: np.ndarray, run: int) -> Iterator[np.ndarray]:
    return (numbers[start : start + run] for start in range(0, len(numbers), run))


def without_gaps(series: np.ndarray) -> np.ndarray:
    """Cut the padding of (length,) and fill its gaps, as evaluation does. Infinities are gaps."""
    known = np.isfinite(series)
    if known.all():
        return series
    return clean([np.where(known, series, np.nan)[None]])[0][0] if known.any() else series[:0]


def check_sizes(series: np.ndarray) -> None:
    """Refuse the first row of (rows, length) that holds a finite value too large to train on."""
    sizes = np.abs(series, dtype=np.float64)
    for row, step in np.argwhere((sizes > LARGEST_VALUE) & (sizes < np.inf))[:1]:
        raise FillValue(int(row), series[row, step])


def as_float32(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Narrow (rows, length), and flag the rows with gaps, which are left for the caller to fill.

    A row whose variation would be rounded away, such as a counter's, first loses its mean.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = series.astype(np.float32, copy=False)
        low, high = narrow.min(axis=1), narrow.max(axis=1)
        size = np.maximum(-low, high)
        if not (size <= LARGEST_VALUE).all():
            check_sizes(series)
        has_gaps = ~np.isfinite(size)
        rows = np.flatnonzero((size * 2.0**-24 > (high - low) / MIN_LEVELS) & ~has_gaps)
    if narrow is not series and len(rows):
        wide = series[rows].astype(np.float64)
        spread = np.ptp(wide, axis=1)
        is_lost = (spread > 0) & (np.abs(wide - narrow[rows]).max(axis=1) > spread / MIN_LEVELS)
        narrow[rows[is_lost]] = (wide - wide.mean(axis=1, keepdims=True))[is_lost]
    return narrow, has_gaps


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
            try:
                narrow, has_gaps = as_float32(raw)
            except FillValue as error:
                error.row = int(rows[error.row])
                raise
            out[rows] = resize(torch.from_numpy(narrow), out.shape[1]).numpy()
            for row in np.flatnonzero(has_gaps):
                filled = without_gaps(raw[row])
                if len(filled):
                    filled = as_float32(filled[None])[0][0]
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
