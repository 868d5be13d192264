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
    groups = series_rows(table, ids, times := _telling(table, times))
    for column in [] if times else roles["index"]:
        ranks = time_ranks(table, [column])
        if any((np.diff(ranks[rows]) <= 0).any() for rows in groups):
            cause = f"the index, {describe(table, [column])}, falls or starts again"
            raise table.source.error(f"{cause}. Give time=, id= or ignore={column}")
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


def _telling(table: Table, times: list[int]) -> list[int]:
    """Beside a full stamp, columns such as month only repeat it, and would sort years together."""
    names = {i: plain_name(table.header[i]) if table.header else "" for i in times}
    parts = [i for i in times if names[i] in (*TIME_UNITS[:4], "day")]
    stamps = (table.cell(0, i) for i in times if i not in parts and names[i] not in TIME_UNITS[5:])
    has_full = any(len(stamp) > 2 and not CLOCK.fullmatch(stamp) for stamp in stamps)
    return [i for i in times if not (has_full and i in parts)]
