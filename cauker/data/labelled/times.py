"""Putting rows in order of time. Stamps give the order alone: steps count as evenly spaced.

pandas is slow to import, and most labelled files have no stamps, so each function does that late.
"""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cauker.data.labelled.cells import MISSING, any_number
from cauker.data.labelled.roles import TIME_UNITS, plain_name
from cauker.data.labelled.source import Source
from cauker.data.labelled.table import Table

DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[./-](\d\d?)[./-]\d\d")
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)


def series_rows(table: Table, ids: Sequence[int], times: Sequence[int]) -> list[np.ndarray]:
    """The rows of each series, oldest first. Series come in the order of their first rows.

    Rows that agree in the `ids` columns are one series. Without `times`, rows keep their order.
    """
    series = np.zeros(len(table.lines), dtype=np.int64)
    for column in ids:
        codes, names = factorize(table.column(column))
        if "" in names:
            line = table.lines[int(np.argmax(codes == names.index("")))][0]
            raise table.source.error(f"this row has nothing in {table.describe([column])}", line)
        series = factorize(series * len(names) + codes)[0]
    ranks = time_ranks(table, times) if times else np.arange(len(series))
    order = np.argsort(series * len(series) + ranks, kind="stable")
    same = np.diff(series[order]) == 0
    repeats = same & (np.diff(ranks[order]) == 0)
    if repeats.any():
        at = int(repeats.argmax())
        raise table.source.error(
            f"the time stamps in {table.describe(times)} repeat: line "
            f"{table.lines[order[at]][0]} has the same. If the table stacks several series, give "
            "the columns that tell them apart as id=",
            table.lines[order[at + 1]][0],
        )
    if len(times) == 1 and CLOCK.fullmatch(table.cell(0, times[0])):
        steps = np.diff(order)[same]
        if (steps < 0).any() and (steps > 0).any():
            cause = f"the times in {table.describe(times)} are out of order, or pass midnight"
            raise table.source.error(f"{cause}. Add the date, or give time=[] to keep the order")
    return np.split(order, np.flatnonzero(~same) + 1)


def time_ranks(table: Table, columns: Sequence[int]) -> np.ndarray:
    """(rows,) each row's place in time, from 0. Columns such as date and hour count together."""

    def fineness(column: int) -> float:
        name = plain_name(table.name(column))
        return TIME_UNITS.index(name) if name in TIME_UNITS else TIME_UNITS.index("day") + 0.5

    lines = [at for at, _ in table.lines]
    first, *finer = (
        stamp_ranks(table.source, table.column(column), lines)
        for column in sorted(columns, key=fineness)
    )
    for ranks in finer:
        first = _ranks(first * len(lines) + ranks)
    return first


def stamp_ranks(source: Source, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
    """(cells,) each stamp's place in time, from 0. Stamps are all numbers or all dates."""
    codes, stamps = factorize(cells)
    if any_number(stamps[0]) is None:
        readings = [_dates(stamps, dayfirst=dayfirst) for dayfirst in _day_first(stamps)]
    else:
        try:
            readings = [np.array(stamps, dtype=np.float64)]
        except ValueError:
            readings = [np.array([any_number(stamp) for stamp in stamps], dtype=np.float64)]
    unreadable = np.isnan(readings[0])
    if unreadable.any():
        bad = int(unreadable.argmax())
        cause = f"{stamps[bad][:40]!r} is not a time stamp"
        if stamps[bad].lower() in MISSING:
            cause = "this row has no time stamp"
        raise source.error(cause, lines[int(np.argmax(codes == bad))])
    ranks, *others = map(_ranks, readings)
    if others and (differ := np.flatnonzero(ranks != others[0])).size:
        raise source.error(
            f"in dates such as {stamps[differ[0]]!r} the day or the month may come first, and "
            "their order depends on it. Write them as year-month-day",
            lines[int(np.argmax(codes == differ[0]))],
        )
    return ranks[codes]


def factorize(cells: Sequence[str] | np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's index among the distinct ones, and those, in the order that they first occur."""
    import pandas as pd

    codes, distinct = pd.factorize(np.asarray(cells, getattr(cells, "dtype", object)))
    return codes, distinct.tolist()


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _day_first(stamps: list[str]) -> list[bool]:
    """Whether the day comes before the month: both answers, if no date rules one out."""
    if not (first := DAY_AND_MONTH.search(stamps[0])):
        return [False]
    end = first.end() + 2  # Another date may have two more digits.
    pairs = np.array(DAY_AND_MONTH.findall("\n".join({s[:end] for s in stamps})), dtype=int)
    largest_first, largest_second = pairs.max(0)
    if largest_first > 12:
        return [True]
    return [False] if largest_second > 12 else [False, True]


def _dates(stamps: list[str], *, dayfirst: bool) -> np.ndarray:
    """(stamps,) datetime64 in UTC, with NaT for what is no date."""
    import pandas as pd
    from pyarrow.compute import strptime

    with warnings.catch_warnings(action="ignore"):
        layout = pd.tseries.api.guess_datetime_format(stamps[0], dayfirst)
        if layout and DAY_AND_MONTH.search(stamps[0]):
            with suppress(ValueError):  # Arrow parses these several times faster than pandas.
                return strptime(stamps, layout, "s").to_numpy()
        with suppress(ValueError):  # One format throughout, the usual case, is parsed in C.
            return pd.to_datetime(stamps, dayfirst=dayfirst, utc=True).values
        return pd.to_datetime(
            stamps, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True
        ).values
