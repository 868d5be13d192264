"""A labelled table: wide, with a series in each row, or long, with a time step in each row.

Settings and the header give the columns their roles. Values only rule a reading out, or show that
there is a second one, and then the table is refused.
"""

import calendar
import re
from collections import Counter
from itertools import pairwise

import numpy as np

from cauker.data.labelled.cells import MISSING, any_number
from cauker.data.labelled.layout import read_table
from cauker.data.labelled.records import Records, Roles
from cauker.data.labelled.roles import NAMES, plain_name, resolve, role_of
from cauker.data.labelled.source import Source
from cauker.data.labelled.table import Table, split
from cauker.data.labelled.times import series_rows

SUMMARY_NAMES = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})
CHANNEL_STEMS = frozenset({"ch", "chan", "channel", "dim", "dimension", "sensor", "lead", "axis"})
# Words that count as digits in a column's name, as in "3rd Jan" and "Mon 9 pm".
COUNTING_WORDS = {"am", "pm", "st", "nd", "rd", "th"} | {
    name.lower()[:end] for name in (*calendar.month_name, *calendar.day_name) for end in (3, None)
}
NO_VALUES = "each row needs a label and at least one value"
WORD = re.compile(r"[^\W\d_]+")


def read_labelled_table(source: Source, roles: Roles) -> Records:
    table = read_table(source, header=roles.header)
    found = _columns_by_role(table, roles)
    free = _free_columns(table, found)
    if not free:
        raise source.error(NO_VALUES)
    stems = {i: _stem(table.name(i)) if table.name(i) else "" for i in free}
    [(stem, count)] = Counter(stems.values()).most_common(1)
    is_numbered = count > 2  # as in t0, t1, t2, or with no header at all
    if _is_long(table, roles, found, len(free), stem if is_numbered else None):
        return _long(table, roles, found, free)
    unlike = {i for i in free if is_numbered and stems[i] != stem}
    unnamed = {i for i in free if table.header and not table.name(i)}
    return _wide(table, roles, found, free, odd=sorted(unlike | unnamed))


def _columns_by_role(table: Table, roles: Roles) -> dict[str, list[int]]:
    found = resolve(table, label=roles.label, ignore=roles.ignore, id=roles.id, time=roles.time)
    names = table.header or []
    has_other_label = len(found["label"]) > 1
    y_is_a_channel = "x" in map(str.lower, names) or (found["time"] and has_other_label)
    if roles.label is None and y_is_a_channel:
        found["label"] = [i for i in found["label"] if plain_name(names[i]) != "y"]
    if len(found["label"]) > 1:
        raise _which_label(table, found["label"])
    # A column without a name is the index only at the left edge.
    first_named = next((i for i, name in enumerate(names) if name), 0)
    found["index"] = [i for i in found["index"] if i < first_named or names[i]]
    return found


def _free_columns(table: Table, found: dict[str, list[int]]) -> list[int]:
    """The columns with no role, less the empty ones that separators at the end of a line leave."""
    taken = {column for columns in found.values() for column in columns}
    free = [i for i in range(table.width) if i not in taken]
    if table.header:
        return [i for i in free if table.name(i) or any(table.column(i))]
    if free and not table.cell(0, free[-1]):
        trimmed = (line.rstrip(f"{table.separator} ") for _, line in table.lines)
        end = max(len(split(line, table.separator)) for line in trimmed)
        return [i for i in free if i < end]
    return free


def _stem(name: str) -> str:
    """What is left of a column's name without its number or date."""
    words = [word for word in WORD.findall(name.lower()) if word not in COUNTING_WORDS]
    return "" if words == ["e"] and any_number(name) is not None else " ".join(words)


def _is_long(
    table: Table, roles: Roles, found: dict[str, list[int]], width: int, stem: str | None
) -> bool:
    """`stem` is what the `width` free columns are numbered after, or None if they are not."""
    ids, times = found["id"], found["time"]
    if ids and roles.time is not None:
        return True
    rows_per_id = max(Counter(zip(*map(table.column, ids), strict=True)).values(), default=1)
    ids_repeat = rows_per_id > 1
    columns_may_be_steps = stem is not None and stem not in CHANNEL_STEMS
    if ids_repeat and times:
        # v1, v2, v3 over many rows are channels. t1, t2, t3 never are.
        are_few_channels = bool(stem) and role_of(stem or "") != "time" and rows_per_id > width
        if roles.id or not columns_may_be_steps or are_few_channels:
            return True
    else:
        rows_may_be_steps = times or (ids_repeat and (found["label"] or roles.id))
        if columns_may_be_steps or not rows_may_be_steps:
            return False
    raise table.source.error(
        "each row may be a whole series, or one step of a series. If it is a series, give "
        f"{table.describe(ids + times)} as ignore=. If it is a step, give the columns that name "
        "the series as id=, and those of time as time= (time=[] keeps the order of the rows)"
    )


def _long(table: Table, roles: Roles, found: dict[str, list[int]], channels: list[int]) -> Records:
    if not found["label"]:
        raise _which_label(table, channels)
    named = sorted(plain_name(table.name(i)) for i in found["time"])
    if roles.time is None and len(named) > 1 and named != ["date", "time"]:
        cause = f"each of {table.describe(found['time'])} may be the time or a channel"
        raise table.source.error(f"{cause}. Give those of time as time=")
    groups = series_rows(table, found["id"], found["time"])
    labels = np.array(table.column(found["label"][0]), dtype=object)
    for rows in groups:
        if (other := rows[labels[rows] != labels[rows[0]]]).size:
            raise table.source.error(
                f"the label changes from {labels[rows[0]]!r} to {labels[other[0]]!r} within one "
                f"{table.describe(found['id'])}. Give the column of classes as label=, and all "
                "the columns that tell series apart as id=",
                table.lines[other[0]][0],
            )
    values = table.numbers(channels)
    parts = {role: found[role] for role in ("label", "id", "time")}
    ignored = sorted(found["ignore"] + found["index"])
    return Records(
        series=[values[rows].T for rows in groups],
        labels=[labels[rows[0]] for rows in groups],
        lines=[table.lines[rows.min()][0] for rows in groups],
        reading=table.reading(parts | {"channels": channels, "ignored": ignored}),
        channels=[table.header[i] for i in channels] if table.header else None,
    )


def _wide(
    table: Table, roles: Roles, found: dict[str, list[int]], free: list[int], odd: list[int]
) -> Records:
    """`odd` are those of the `free` columns that are not named like the others."""
    [label] = found["label"] or [_unnamed_label(table, roles, found, free, odd)]
    odd = [i for i in odd if i != label]
    # Text cannot be part of a series, but numbers under another name may be.
    for column in odd:
        if any(_is_value(cell) for cell in set(table.column(column))):
            raise table.source.error(
                f"{table.describe([column])} is not named like the other values. Give it as "
                "ignore=, or rename it if it is part of the series"
            )
    columns = _in_order(table, sorted(set(free).difference(odd, [label])))
    if not columns:
        raise table.source.error(NO_VALUES)
    header_gives_label = table.header and (found["label"] or label not in free)
    unsure = roles.ignore is None and not header_gives_label  # that all the rest are values
    if unsure:
        for column in (columns[0], columns[-1]):
            if any_number(table.cell(0, column)) is None:
                raise _which_label(table, sorted([label, column]))
    values = table.numbers(columns)
    label_is_at_an_end = label in (free[0], free[-1])
    if unsure and (label_is_at_an_end or not table.header):
        if _stands_out(values):
            raise _which_label(table, sorted([label, columns[0]]))
        if _stands_out(values[:, ::-1]):
            raise _which_label(table, sorted([label, columns[-1]]))

    labels = table.column(label)
    lines = [at for at, _ in table.lines]
    if plain_name(labels[-1]) in SUMMARY_NAMES and labels.count(labels[-1]) == 1:
        cause = f"the row {labels[-1]!r} looks like a summary. Remove it"
        raise table.source.error(cause, lines[-1])
    aside = {*odd, *found["ignore"], *found["index"], *found["id"], *found["time"]} - {label}
    end = "last" if label == free[-1] else "first"
    return Records(
        series=values[:, None],
        labels=labels,
        lines=lines,
        reading=table.reading({"label": [label], "values": columns, "ignored": sorted(aside)}),
        guessed_label=None if found["label"] else end,
    )


def _unnamed_label(
    table: Table, roles: Roles, found: dict[str, list[int]], free: list[int], odd: list[int]
) -> int:
    """The one column that is not named like the values; else the first, or else the last."""
    if odd:
        candidates = [i for i in odd if _may_be_classes(table.column(i))]
    elif _may_be_classes(table.column(free[0])):
        candidates = [free[0]]
    else:
        candidates = [free[-1]] if _may_be_classes(table.column(free[-1])) else []
    # Classes also go by names such as activity_id, and pandas writes them as the index.
    for column in found["index"] + ([] if roles.id else found["id"]):
        name, cells = plain_name(table.name(column)), table.column(column)
        if not NAMES["id"].fullmatch(name) and 1 < len(set(cells)) < len(cells):
            candidates.append(column)
    candidates = sorted(set(candidates))
    if len(candidates) != 1:
        raise _which_label(table, candidates or odd or [free[0], free[-1]])
    return candidates[0]


def _which_label(table: Table, columns: list[int]) -> Exception:
    return table.source.error(
        f"it is not clear which of {table.describe(columns)} is the label. Give the column of "
        "classes as label=, and any that are not part of the series as ignore= (or ignore=[])"
    )


def _is_value(cell: str) -> bool:
    return cell.lower() not in MISSING and any_number(cell) is not None


def _may_be_classes(cells: list[str]) -> bool:
    """Words, whole numbers, or any numbers that repeat."""
    distinct = set(cells) - {""}
    if 2 * len(distinct) <= len(cells):
        return bool(distinct)
    return not any((any_number(cell) or 0) % 1 > 0 for cell in distinct)


def _stands_out(values: np.ndarray) -> bool:
    """Whether the first of (rows, columns) holds codes, unlike the columns beside it."""
    first, beside = values[:, 0], values[:200, 1:6]
    known = first[np.isfinite(first)]
    if not beside.size or 2 * len(known) <= len(first) or (known != known.round()).any():
        return False
    distinct = len(set(known.tolist()))
    usual = sorted(len(set(column[~np.isnan(column)].tolist())) for column in beside.T)
    fractional = bool((beside > np.floor(beside)).mean() > 0.25)
    return distinct > 1 and (fractional or 3 * distinct <= usual[len(usual) // 2])


def _in_order(table: Table, columns: list[int]) -> list[int]:
    """Columns such as t0, t1 and t2 in order of time: sorted by name, t10 comes before t2."""
    names = [table.header[i] for i in columns] if table.header else [""]
    if all(steps := [re.fullmatch(r"([^\W\d]+)(\d+)", name) for name in names]):
        if len({step[1] for step in steps if step}) == 1:
            time = {i: int(step[2]) for i, step in zip(columns, steps, strict=True) if step}
            return sorted(columns, key=time.__getitem__)
    elif None not in (axis := [any_number(name) for name in names]):
        signs = np.sign(np.diff(np.array(axis)))
        for at, (before, after) in enumerate(pairwise(signs), 2):
            if before * after <= 0:
                raise table.source.error(
                    f"the numbers in the header are out of order at {names[at]!r}. Put the columns "
                    "in order, or give those that are not part of the series as ignore="
                )
    return columns
