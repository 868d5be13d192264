"""A table with one time step in each row. Its header or a setting says what each column is for."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cauker.data.labelled.cells import any_number
from cauker.data.labelled.layout import read_table
from cauker.data.labelled.roles import Columns, plain_name, resolve
from cauker.data.labelled.table import Table
from cauker.data.labelled.times import CLOCK, TIME_UNITS, series_rows, time_ranks
from cauker.data.rows import FillValue, check_sizes

PARTS_OF_A_DATE = ("year", "quarter", "month", "week", "day")
SAY_WHICH = "Give it as time=, id= or ignore=, or name the series with columns="


def read_time_table(
    path: Path, *, header: bool | None = None, **settings: Columns
) -> tuple[list[np.ndarray], str]:
    """The series, each (steps,) float64, oldest first, with NaN for gaps; and how they were read.

    `time`, `id` and `ignore` give columns those roles. `columns` gives the series, by default
    all the others. `header` is that of `read_table`.
    """
    table = read_table(path, header=header)
    roles, numeric = resolve(table, **settings), table.numeric_columns()
    times, names = roles["time"], table.header or [""]
    taken = {column for role, found in roles.items() if role != "label" for column in found}
    is_unnamed = not names[0] and (0 not in taken or 0 in roles["index"])
    if is_unnamed and not times and settings.get("time") is None and 0 not in numeric:
        times, roles["index"] = [0], roles["index"][1:]  # as pandas writes an index of dates
    if settings.get("time") is None and any(names[column] == "T" for column in times):
        raise table.source.error(f"'T' may be a time or a temperature. {SAY_WHICH}")
    has_totals = _has_time(table, 0, times) and not _has_time(table, -1, times)
    if has_totals:
        table = replace(table, lines=table.lines[:-1])

    chosen = roles.get("columns") or [
        column
        for column in range(table.width)
        if column not in taken.union(times) and (column in numeric or _is_series(table, column))
    ]
    if not chosen:
        raise table.source.error("it has no column of numbers besides time stamps and row numbers")
    if not times and not roles.get("columns") and len(chosen) > len(table.lines):
        raise table.source.error(
            "it has more columns than rows, and no time column. Each row must be a time step: "
            "transpose it, or name the series with columns="
        )
    # An id that never repeats numbers the rows: there is no series of one step.
    ids = [column for column in roles["id"] if len(set(table.column(column))) < len(table.lines)]
    times, groups = _in_order(table, ids, times, roles["index"])
    values = table.numbers(chosen)
    try:
        check_sizes(values)
    except FillValue as error:
        raise table.source.error(f"this row {error}", table.lines[error.row][0]) from None

    others = sorted(set(range(table.width)).difference(chosen, times, ids))
    told = table.reading({"time": times, "id": ids, "series": chosen, "left out": others})
    if any((np.diff(rows) < 0).any() for rows in groups):
        told += "; rows sorted by time"
    if has_totals:
        told += "; the last row has no time and is left out"
    return [series for rows in groups for series in values[rows].T.copy()], told


def _has_time(table: Table, row: int, times: list[int]) -> bool:
    return any(re.search(r"\d", table.cell(row, column)) for column in times)


def _is_whole_stamp(table: Table, column: int) -> bool:
    """Whether a time column places a row by itself, unlike a month or a time of day."""
    name, stamp = plain_name(table.name(column)), table.cell(0, column)
    is_day_of_month = name == "date" and len(stamp) <= 2
    is_one_unit = name != "date" and name in TIME_UNITS
    return not (is_day_of_month or is_one_unit or CLOCK.fullmatch(stamp))


def _is_series(table: Table, column: int) -> bool:
    """For a column with few numbers or none. Text that varies may tell series apart."""
    cells = dict.fromkeys(table.column(column))
    text = next((cell for cell in cells if any_number(cell) is None), None)
    if text is not None and (len(cells) > 1 or re.match(r"\W*\d", text)):
        cause = f"{table.describe([column])} holds {text[:40]!r}, which is not a number"
        raise table.source.error(f"{cause}. {SAY_WHICH}")
    return text is None and any(cells)


def _in_order(
    table: Table, ids: list[int], times: list[int], index: list[int]
) -> tuple[list[int], list[np.ndarray]]:
    """The time columns that give the order, and the rows of each series in that order."""
    names = {i: plain_name(table.name(i)) for i in times}
    whole_stamps = [i for i in times if _is_whole_stamp(table, i)]
    if whole_stamps:  # Columns such as month then only repeat them, and would sort years together.
        times = [i for i in times if names[i] not in PARTS_OF_A_DATE]
    groups = series_rows(table, ids, times)

    must_not_fall = []
    if len(whole_stamps) > 1:  # One of them may be a measurement.
        must_not_fall = whole_stamps
    elif not times:  # An index that starts again may be another series.
        must_not_fall = index
    for column in must_not_fall:
        ranks = time_ranks(table, [column])
        if any((np.diff(ranks[rows]) < 0).any() for rows in groups):
            cause = f"{table.describe([column])} falls or starts again in the order of the rows"
            raise table.source.error(f"{cause}. Say what it is with time=, id= or ignore={column}")
    may_wrap = not whole_stamps and "year" not in names.values()
    if times and may_wrap and any(len(set(np.sign(np.diff(rows)))) > 1 for rows in groups):
        cause = f"the times in {table.describe(times)} are out of order, or start again"
        raise table.source.error(f"{cause}. Add the year or date, or give time=[] and ignore=")
    return times, groups
