"""A table with one time step in each row: which columns are series, and in what order rows come.

Rows count as evenly spaced. Time stamps serve only to tell which way time runs, and whether the
table stacks several series, so one that cannot be parsed does no harm.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cauker.data.labelled.cells import any_number
from cauker.data.labelled.labelled_table import ROW_NAMES
from cauker.data.labelled.table import Table, plain_name, read_table

TIME_NAME = re.compile(
    r"(date|datetime|time|timestamp)(utc|s|ms|sec|seconds)?"
    r"|ds|unixtime|timeidx|year|quarter|month|week|day|hour|minute|second"
)
ID_NAMES = frozenset({"id", "uniqueid", "itemid", "seriesid", "seriesname"})
SAMPLE_ROWS = 200


def read_time_table(
    path: Path,
    *,
    columns: Sequence[str | int] | str | int | None = None,
    group_by: str | int | None = None,
) -> list[np.ndarray]:
    """The table's series, each (steps,) float32, oldest first, with NaN for missing values.

    `columns` defaults to all numbers but time stamps and row numbers. `group_by` is the column
    that tells stacked series apart. Without a header, a column's name is its place, from 0.
    """
    table = read_table(path)
    names = [plain_name(name) for name in table.header or map(str, range(table.width))]
    numeric = table.numeric_columns()
    key = _id_column(table, names) if group_by is None else _find(table, names, group_by)
    stamps = [i for i in range(len(names)) if i != key and _is_time(table, names, numeric, i)]
    if columns is not None:
        wanted = [columns] if isinstance(columns, str | int) else columns
        chosen = [_find(table, names, name) for name in wanted]
    else:
        numbering = [i for i, name in enumerate(names[:2]) if name in ROW_NAMES]
        chosen = [i for i in numeric if i not in (key, *stamps, *numbering)]
        if not stamps and len(chosen) > len(table.lines):
            raise table.source.error(
                "it has more columns than rows, and no time column. Each row must be a time step: "
                "transpose it, or name the series with columns="
            )
    if not chosen:
        raise table.source.error("it has no column of numbers besides time stamps and row numbers")

    with np.errstate(over="ignore"):
        values = table.numbers(chosen).astype(np.float32)
    rows = np.arange(len(values))
    times = np.array([table.column(i) for i in stamps], dtype=object)
    if stamps and not re.search(r"\d", "".join(times[:, -1])):
        rows = rows[:-1]  # a row of totals
    groups = [rows]
    if key is not None:
        ids = pd.factorize(np.array(table.column(key), dtype=object)[rows])[0]
        groups = np.split(np.argsort(ids, kind="stable"), np.cumsum(np.bincount(ids))[:-1])
    step = _direction(table, times[:, max(groups, key=len)]) if stamps else 1
    return [series for group in groups for series in values[group[::step]].T.copy()]


def _find(table: Table, names: list[str], name: str | int) -> int:
    if table.header and str(name) in table.header:
        return table.header.index(str(name))
    if names.count(plain_name(str(name))) != 1:
        raise table.source.error(f"it has no column {name!r}. It has {', '.join(names[:12])}")
    return names.index(plain_name(str(name)))


def _id_column(table: Table, names: list[str]) -> int | None:
    named = (i for i, name in enumerate(names) if name in ID_NAMES)
    return next((i for i in named if 2 * len(set(table.column(i))) <= len(table.lines)), None)


def _is_time(table: Table, names: list[str], numeric: list[int], index: int) -> bool:
    if TIME_NAME.fullmatch(names[index]):
        return any(table.column(index))
    if index not in numeric:
        dates = _dates(replace(table, lines=table.lines[:10]).column(index), dayfirst=False)
        return 2 * np.isfinite(dates).sum() > len(dates)
    if index > 0 or len(numeric) == 1 or names[0] in ROW_NAMES:
        return False
    steps = np.diff(table.numbers([0])[:, 0])
    return len(steps) > 8 and bool((steps > 0).all() or (steps < 0).all())


def _dates(cells: Sequence[str], *, dayfirst: bool) -> np.ndarray:
    """Seconds since 1970, or NaN."""
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(cells, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).total_seconds())


def _direction(table: Table, times: np.ndarray) -> int:
    """1 if the stamps, (time columns, steps), start with the oldest, and -1 if with the newest."""
    if 2 * len(set(zip(*times, strict=True))) <= times.shape[1]:
        raise table.source.error(
            "its time stamps repeat. If it stacks several series, give the column that tells them "
            "apart as group_by=; if not, remove the time column"
        )
    # Among columns such as day, month and year, the one that changes least often never wraps.
    changes = (times[:, 1:] != times[:, :-1]).sum(axis=1)
    full = max(times, key=lambda cells: len(set(cells)))
    if 2 * len(set(full)) <= len(full):
        full = times[np.where(changes > 0, changes, len(full)).argmin()]
    cells = full[:: max(1, len(full) // SAMPLE_ROWS)].tolist()
    readings = [np.array([any_number(cell) for cell in cells], dtype=float)]
    if 2 * np.isfinite(readings[0]).sum() <= len(cells):
        readings = [_dates(cells, dayfirst=dayfirst) for dayfirst in (False, True)]
    counts = [((steps < 0).sum(), (steps > 0).sum()) for steps in map(np.diff, readings)]
    back, forward = min(counts, key=min)
    if min(back, forward) > len(cells) / 4:
        raise table.source.error("its rows are not in order of time. Sort them")
    return -1 if back > forward else 1
