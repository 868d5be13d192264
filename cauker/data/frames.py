"""pandas frames as plain arrays, for `series.as_series`.

| frame | rows | columns |
|---|---|---|
| wide | series | time steps |
| long, with a (case, time) index | time steps | channels |
| a list of frames, one for each series | time steps | channels |
| nested, as in sktime | series | channels, with a whole series in each cell |

Series are in order of first appearance. As in files, only its name gives a column another role.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_integer_dtype, is_numeric_dtype

from cauker.data.labelled.roles import role_of
from cauker.errors import InputError

MIN_WIDE_COLUMNS = 8


def unpacked(given: Any, channels: Sequence[Any] | None) -> np.ndarray | list[Any]:
    """An (n, length) array, or a list of (channels, length)."""
    names = channel_names(given)
    if names is None:
        return _numbers(given, _value_columns(given.columns, may_have_time=False))
    if channels is not None:
        _check_names(names, channels, "X has", "training had")
        names = list(channels)
    if isinstance(given, list | tuple):
        return [_one_series(frame, names, index) for index, frame in enumerate(given)]
    frame = pd.DataFrame(given)
    if _is_nested(frame):
        return [_side_by_side(cells) for cells in frame[names].to_numpy()]
    cases = frame.index.droplevel(_time_level(frame)).factorize()[0]
    if (cases < 0).any():
        raise InputError("the frame's index lacks a case in some rows")
    order = _time_order(frame.index.get_level_values(_time_level(frame)), cases, first=0)
    ends = np.bincount(cases).cumsum()[:-1]
    return [rows.T for rows in np.split(_numbers(frame, names)[order], ends)]


def channel_names(given: Any) -> list[Any] | None:
    """None for a wide frame, whose columns are not channels."""
    if isinstance(given, list | tuple):
        return _value_columns(given[0].columns, may_have_time=True)
    frame = pd.DataFrame(given)
    if _is_nested(frame) or _time_level(frame) is not None:
        return _value_columns(frame.columns, may_have_time=True)
    return None


def _role(name: Any) -> str | None:
    return role_of(name) if isinstance(name, str) else None


def _value_columns(columns: pd.Index, *, may_have_time: bool) -> list[Any]:
    """Among channels, a time column is set aside. Any other role would leak into the series."""
    values = []
    for name in columns:
        # Beside x and z, y is an axis.
        role = None if may_have_time and name in ("y", "Y") else _role(name)
        if role is None:
            values.append(name)
        elif not (may_have_time and role == "time"):
            raise InputError(
                f"the frame's column {name!r} is named as a row's {role}, not as values. Drop it, "
                "or rename it. For one row a time step, set the index to the id and time columns"
            )
    if may_have_time and (not values or len(set(values)) < len(values)):
        raise InputError(f"a frame needs channels with different names, not {list(columns)}")
    return values


def _is_nested(frame: pd.DataFrame) -> bool:
    return bool(frame.size) and any(np.ndim(cell) > 0 for cell in frame.iloc[0, :8])


def _time_level(frame: pd.DataFrame) -> int | None:
    """The level of the index that is time, or None if rows are whole series."""
    index = frame.index
    if index.nlevels == 1:
        return None
    named = [level for level, name in enumerate(index.names) if _role(name) == "time"]
    stems = {re.sub(r"[\d.]", "", str(name)) for name in frame.columns}
    is_numbered = len(stems) == 1 and frame.shape[1] >= MIN_WIDE_COLUMNS
    if not is_numbered or any("time" in str(index.names[level]).lower() for level in named):
        return named[-1] if named else index.nlevels - 1
    if not named and all(index.names):
        return None
    raise InputError(
        "a row of this frame may be a whole series or one time step. If it is a series, pass "
        "X.reset_index(drop=True). If it is a step, name that level of the index 'time'"
    )


def _one_series(frame: Any, names: list[Any], index: int) -> np.ndarray:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"series {index} is not a frame, and the first is")
    _check_names(channel_names([frame]) or [], names, f"series {index} has", "the first has")
    if list(frame.columns) == list(range(frame.shape[1])) and frame.shape[1] > len(frame):
        raise InputError(
            f"series {index} would be {frame.shape[1]} channels of length {len(frame)}: a frame "
            "has a column for each channel. Transpose it, or pass arrays of (channels, length)"
        )
    clocks = [name for name in frame.columns if name not in names]
    if len(clocks) > 1:
        raise InputError(f"series {index} has several time columns, {clocks}: keep one")
    values, times = _numbers(frame, names), pd.Index(frame[clocks[0]]) if clocks else frame.index
    is_clock = clocks or _role(times.name) == "time" or times.dtype.kind in "mM"
    return (values[_time_order(times, np.zeros(len(frame), int), index)] if is_clock else values).T


def _time_order(times: pd.Index, cases: np.ndarray, first: int) -> np.ndarray:
    """The rows in order of case and then of time. `first` is the number of case 0."""
    if times.hasnans or infer_dtype(times) in ("string", "mixed", "mixed-integer", "categorical"):
        raise InputError("times must be numbers or dates, with none missing: see pd.to_datetime")
    ranks = times.factorize(sort=True)[0]
    order = np.lexsort((ranks, cases))
    for row in order[1:][(np.diff(ranks[order]) == 0) & (np.diff(cases[order]) == 0)][:1]:
        raise InputError(f"series {first + cases[row]} has the time {times[row]} twice")
    return order


def _side_by_side(cells: Sequence[Any]) -> np.ndarray:
    """A shorter channel is filled with NaN."""
    columns = {at: pd.Series(cell).reset_index(drop=True) for at, cell in enumerate(cells)}
    return _numbers(pd.DataFrame(columns), list(columns)).T


def _check_names(found: Sequence[Any], wanted: Sequence[Any], has: str, had: str) -> None:
    if set(found) != set(wanted):
        raise InputError(f"{has} the channels {list(found)}, and {had} {list(wanted)}")


def _numbers(frame: pd.DataFrame, names: list[Any]) -> np.ndarray:
    frame = frame if names == list(frame.columns) else frame[names]
    if all(isinstance(dtype, np.dtype) and is_numeric_dtype(dtype) for dtype in set(frame.dtypes)):
        has_counter = any(map(is_integer_dtype, set(frame.dtypes)))
        is_huge = has_counter and frame.size and frame.abs().max().max() > 2**53
        return frame.to_numpy(np.longdouble if is_huge else None)
    columns = []
    for name, column in frame.items():
        try:
            if column.dtype.kind in "mM":
                raise TypeError("it holds dates or durations")
            columns.append(column.to_numpy(float, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(f"the frame's column {name!r} must hold numbers: {error}") from None
    return np.stack(columns, axis=1)
