"""A table with one time step in each row. Its header or a setting says what each column is for."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cauker.data.labelled.cells import any_number
from cauker.data.labelled.roles import Columns, describe, plain_name, reading, resolve
from cauker.data.labelled.table import Table, read_table
from cauker.data.labelled.times import CLOCK, TIME_UNITS, series_rows, time_ranks
from cauker.data.rows import FillValue, check_sizes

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
    ends = ["".join(table.cell(row, column) for column in times) for row in (0, -1)]
    if has_totals := bool(re.search(r"\d", ends[0]) and not re.search(r"\d", ends[1])):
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
    told = reading(table, {"time": times, "id": ids, "series": chosen, "left out": others})
    told += "; rows sorted by time" * any((np.diff(rows) < 0).any() for rows in groups)
    told += "; the last row has no time and is left out" * has_totals
    return [series for rows in groups for series in values[rows].T.copy()], told


def _is_series(table: Table, column: int) -> bool:
    """For a column with few numbers or none. Text that varies may tell series apart."""
    cells = dict.fromkeys(table.column(column))
    text = next((cell for cell in cells if any_number(cell) is None), None)
    if text is not None and (len(cells) > 1 or re.match(r"\W*\d", text)):
        cause = f"{describe(table, [column])} holds {text[:40]!r}, which is not a number"
        raise table.source.error(f"{cause}. {SAY_WHICH}")
    return text is None and any(cells)


def _in_order(
    table: Table, ids: list[int], times: list[int], index: list[int]
) -> tuple[list[int], list[np.ndarray]]:
    """The time columns that give the order, and the rows of each series in that order."""
    names = {i: plain_name(table.header[i]) if table.header else "" for i in times}
    stamps = {
        i: table.cell(0, i) for i in times if names[i] == "date" or names[i] not in TIME_UNITS
    }
    full = [i for i, stamp in stamps.items() if not CLOCK.fullmatch(stamp)]
    full = [i for i in full if names[i] != "date" or len(stamps[i]) > 2]  # not a day of the month
    if full:  # Columns such as month then only repeat it, and would sort years together.
        times = [i for i in times if names[i] not in (*TIME_UNITS[:4], "day")]
    groups = series_rows(table, ids, times)

    # One of several may be a measurement, and an index that starts again may be another series.
    for column in full if len(full) > 1 else [] if times else index:
        ranks = time_ranks(table, [column])
        if any((np.diff(ranks[rows]) < 0).any() for rows in groups):
            cause = f"{describe(table, [column])} falls or starts again in the order of the rows"
            raise table.source.error(f"{cause}. Say what it is with time=, id= or ignore={column}")
    wraps = not full and "year" not in names.values()
    if times and wraps and any(len(set(np.sign(np.diff(rows)))) > 1 for rows in groups):
        cause = f"the times in {describe(table, times)} are out of order, or start again"
        raise table.source.error(f"{cause}. Add the year or date, or give time=[] and ignore=")
    return times, groups
