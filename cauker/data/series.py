"""The one way from what users hold to series that an encoder takes.

NaN after a series' last value is padding, and is cut off. NaN anywhere else is a gap, and is
filled linearly, so that the values around it keep their place in time. A masked value is NaN.
Values keep their precision: only `centred` narrows them, once their level is out.
"""

import sys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cauker.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Series = np.ndarray | list[np.ndarray]
"""Finite floats: (n, channels, length), or a list of (channels, length) if lengths differ."""

PADDING_NOISE = 1e-3
MIN_PLAIN_LENGTH = 16
"""A shorter last axis beside a much longer middle one may well hold the channels."""


class BadSeries(InputError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(f"series {index} {cause}")
        self.index, self.cause = index, cause


class NotNumbers(InputError, TypeError):
    """scikit-learn expects a TypeError here."""


def as_series(
    given: Any, *, time_axis: int | None = 2, channels: Sequence[Any] | None = None
) -> Series:
    """From an array, a tensor, a list of series of any lengths, or frames (see `frames`).

    `time_axis` is 2 for (n, channels, length) and 1 for (n, length, channels). None is 2, unless
    the shape suggests 1. `channels` are the names that frames must have, in the order wanted.
    """
    if time_axis not in (None, 1, 2):
        raise InputError(f"time_axis must be 1 or 2, not {time_axis!r}")
    if _has_frames(given):
        from cauker.data import frames  # Arrays must not pay for importing pandas.

        given = frames.unpacked(given, channels)
        time_axis = 2
    if isinstance(given, list | tuple) or _holds_arrays(given):
        cases = [_case(one, index) for index, one in enumerate(given)]
        has_channels = any(one.ndim == 2 for one in cases)
        series = _stacked([np.atleast_2d(one.T if time_axis == 1 else one) for one in cases])
    else:
        array = _array(given)
        has_channels = array.ndim == 3
        series = array[:, None] if array.ndim == 2 else array.mT if time_axis == 1 else array
    if not len(series):
        raise InputError("there are no series")
    if has_channels:
        _check_axes(series, is_told=time_axis is not None)
    return clean(series)


def channel_names(given: Any) -> list[Any] | None:
    """The names of the channels, if `given` has any."""
    if not _has_frames(given):
        return None
    from cauker.data import frames

    return frames.channel_names(given)


def clean(series: np.ndarray | Sequence[np.ndarray]) -> Series:
    """Cut the padding and fill the gaps. Each series is (channels, length)."""
    if isinstance(series, np.ndarray) and series.size:
        series = np.ascontiguousarray(_floats(series))
        if np.isfinite(series).all():
            return series
    cleaned = [_clean_one(_floats(one), index) for index, one in enumerate(series)]
    for index, one in enumerate(cleaned):
        if len(one) != len(cleaned[0]):
            raise BadSeries(index, f"has {len(one)} channels, and the first has {len(cleaned[0])}")
    return _stacked(cleaned)


def centred(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(..., length) as float32 deviations from a (..., 1) level, which float32 would round away.

    The level is the value in a row's range that is nearest to 0. So a flat row becomes exactly 0,
    and stays flat through any resizing.
    """
    level = np.clip(0, rows.min(-1, keepdims=True), rows.max(-1, keepdims=True))
    with np.errstate(over="ignore"):
        return (rows - level).astype(np.float32, copy=False), level.astype(np.float32)


def lengths(series: Series) -> np.ndarray:
    if isinstance(series, np.ndarray):
        return np.full(len(series), series.shape[-1])
    return np.array([one.shape[-1] for one in series])


def chosen(series: Series, rows: np.ndarray) -> Series:
    return series[rows] if isinstance(series, np.ndarray) else [series[row] for row in rows]


def longest(series: Series) -> int:
    return int(lengths(series).max())


def pad(series: Series, length: int, *, seed: int | None) -> Series:
    """Pad on the right to `length` with zeros.

    With a `seed`, a single channel gets faint noise instead, as in the UCR archive.
    """
    if isinstance(series, np.ndarray) and series.shape[-1] >= length:
        return series
    padded = []
    for one in series:
        tail = np.zeros((len(one), max(0, length - one.shape[-1])), np.float32)
        if len(one) == 1 and seed is not None:
            # Keyed on the values, so a series is padded alike whatever stands beside it.
            noise = np.random.default_rng([seed, zlib.crc32(one.astype(np.float32).tobytes())])
            tail += PADDING_NOISE * noise.random(tail.shape, np.float32)
        padded.append(np.concatenate([one, tail], axis=1))
    return _stacked(padded)


def resized(series: Series, length: int, *, antialias: bool = False) -> "Tensor":
    """(n, channels, length) float32, with each series stretched from its own length."""
    import torch  # Reading files must not pay for this.

    from cauker.data.resample import resize

    def stretched(values: np.ndarray) -> "Tensor":
        deviations, level = map(torch.from_numpy, centred(values))
        return resize(deviations, length, antialias=antialias) + level

    if isinstance(series, np.ndarray):
        return stretched(series)
    return torch.stack([stretched(one) for one in series])


def _has_frames(given: Any) -> bool:
    first = next(iter(given), None) if isinstance(given, list | tuple) else given
    is_indexed = getattr(getattr(given, "index", None), "nlevels", 1) > 1
    pandas = sys.modules.get("pandas")
    return pandas is not None and (isinstance(first, pandas.DataFrame) or is_indexed)


def _holds_arrays(given: Any) -> bool:
    return getattr(given, "ndim", 0) == 1 and given.dtype == np.dtype(object)


def _array(given: Any) -> np.ndarray:
    array = _floats(given)
    if array.ndim not in (2, 3):
        hint = ". Reshape your data to (1, length) if it is one series" * (array.ndim == 1)
        shapes = "(n, length) or (n, channels, length)"
        raise InputError(f"series must be {shapes}, not {array.shape}{hint}")
    if len(array) and not array.size:
        # scikit-learn's checks look for these words.
        found = f"0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        raise InputError(f"the series are empty: {found}")
    return array


def _case(given: Any, index: int) -> np.ndarray:
    try:
        case = _floats(given)
    except NotNumbers as error:
        raise NotNumbers(f"series {index}: {error}") from None
    if case.ndim not in (1, 2):
        cause = f"has shape {case.shape}, and must be (length,) or (channels, length)"
        raise BadSeries(index, cause + ". Put a single series in a list" * (case.ndim == 0))
    return case


def _floats(values: Any) -> np.ndarray:
    """In a format that holds them exactly, with NaN for what is masked."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        values = (tensor.float() if is_narrow else tensor).numpy()
    if hasattr(values, "toarray"):
        raise NotNumbers("series cannot be sparse: call toarray()")
    try:
        if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
            values = np.ma.stack(values)
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("Complex data not supported")
        if array.dtype.kind in "mM":
            raise TypeError("these are dates or durations")
        dtype: Any = np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
        is_huge = array.dtype.kind in "iu" and array.size and np.abs(array).max() > 2**53
        array = array.astype(np.longdouble if is_huge or array.dtype == "g" else dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise NotNumbers(f"series must hold real numbers: {error}") from None
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def _check_axes(series: Series, *, is_told: bool) -> None:
    channels, length = max(len(one) for one in series), longest(series)
    is_doubtful = not is_told and length < MIN_PLAIN_LENGTH and channels > 2 * length
    if is_doubtful or length == 1 < channels:
        raise InputError(
            f"these would be {channels} channels of length {length}: the order of axes is "
            "(n, channels, length). Swap the last two, or give an estimator time_axis=1"
            + ". If the order is right, give it time_axis=2"
            * (length > 1)
        )


def _stacked(series: list[np.ndarray]) -> Series:
    return np.stack(series) if len({one.shape for one in series}) == 1 else series


def _clean_one(series: np.ndarray, index: int) -> np.ndarray:
    if series.size and np.isfinite(series).all():
        return series
    if np.isinf(series).any():
        raise BadSeries(index, "holds inf")
    known = ~np.isnan(series)
    if not known.any():
        raise BadSeries(index, "has no values")
    length = np.flatnonzero(known.any(axis=0))[-1] + 1
    series, known = series[:, :length].copy(), known[:, :length]
    for channel in np.flatnonzero(~known.all(axis=1)):
        times, gaps = np.flatnonzero(known[channel]), np.flatnonzero(~known[channel])
        values = series[channel, times] if len(times) else np.zeros(1)
        filled = np.interp(gaps, times if len(times) else [0], (values - values[0]).astype(float))
        series[channel, gaps] = values[0] + filled
    return series
