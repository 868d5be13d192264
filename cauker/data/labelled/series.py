"""From series as users hold them to series that an encoder takes.

NaN after a series' last value is padding, and is cut off. NaN anywhere else is a gap, and is
filled linearly, so that the values around it keep their place in time.
"""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cauker.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Series = np.ndarray | list[np.ndarray]
"""Finite float32: (n, channels, length), or a list of (channels, length) if lengths differ."""

PADDING_NOISE = 1e-3


class BadSeries(InputError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(f"series {index} {cause}")
        self.index, self.cause = index, cause


def clean(series: np.ndarray | Sequence[np.ndarray]) -> Series:
    """Cut the padding and fill the gaps. Each series is (channels, length)."""
    with np.errstate(over="ignore"):
        if isinstance(series, np.ndarray) and series.size:
            series = np.ascontiguousarray(series, dtype=np.float32)
            if np.isfinite(series).all():
                return series
        cleaned = [_clean_one(np.asarray(one, np.float32), at) for at, one in enumerate(series)]
    for index, one in enumerate(cleaned):
        if len(one) != len(cleaned[0]):
            raise BadSeries(index, f"has {len(one)} channels, and the first has {len(cleaned[0])}")
    return _stacked(cleaned)


def longest(series: Series) -> int:
    return max(one.shape[-1] for one in series)


def pad(series: Series, length: int, *, seed: int) -> Series:
    """Pad on the right to `length` as the archives do: UCR with faint noise, UEA with zeros."""
    if isinstance(series, np.ndarray) and series.shape[-1] >= length:
        return series
    padded = []
    for one in series:
        tail = np.zeros((len(one), max(0, length - one.shape[-1])), np.float32)
        if len(one) == 1:
            # Keyed on the values, so a series is padded alike whatever stands beside it.
            noise = np.random.default_rng([seed, zlib.crc32(one.tobytes())])
            tail += PADDING_NOISE * noise.random(tail.shape, np.float32)
        padded.append(np.concatenate([one, tail], axis=1))
    return _stacked(padded)


def resized(series: Series, length: int) -> "Tensor":
    """(n, channels, length), with each series stretched from its own length."""
    import torch  # Reading files must not pay for this.

    from cauker.data.resample import resize

    if isinstance(series, np.ndarray):
        return resize(torch.tensor(series), length)
    return torch.stack([resize(torch.tensor(one), length) for one in series])


def _stacked(series: list[np.ndarray]) -> Series:
    return np.stack(series) if len({one.shape for one in series}) == 1 else series


def _clean_one(series: np.ndarray, index: int) -> np.ndarray:
    if np.isinf(series).any():
        raise BadSeries(index, "holds inf, or a value too large for float32")
    known = ~np.isnan(series)
    if not known.any():
        raise BadSeries(index, "has no values")
    length = np.flatnonzero(known.any(axis=0))[-1] + 1
    series, known = series[:, :length].copy(), known[:, :length]
    for channel in np.flatnonzero(~known.all(axis=1)):
        times = np.flatnonzero(known[channel])
        values = series[channel, times]
        series[channel] = np.interp(np.arange(length), times, values) if len(times) else 0
    return series
