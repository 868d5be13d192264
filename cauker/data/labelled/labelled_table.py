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
from cauker.data.labelled.records import Records, Roles
from cauker.data.labelled.roles import NAMES, describe, plain_name, reading, resolve, role_of
from cauker.data.labelled.source import Source
from cauker.data.labelled.table import Table, read_table, split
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
    found = resolve(table, label=roles.label, ignore=roles.ignore, id=roles.id, time=roles.time)
    names = [*(table.header or []), *[""] * table.width]
    is_axis = "x" in map(str.lower, names) or (found["time"] and found["label"][1:])
    if roles.label is None and is_axis:
        found["label"] = [i for i in found["label"] if plain_name(names[i]) != "y"]
    if found["label"][1:]:
        raise _which_label(table, found["label"])
    # A column without a name is the index only at the left edge.
    edge = next((i for i, name in enumerate(names) if name), 0)
    found["index"] = [i for i in found["index"] if i < edge or names[i]]
    taken = {column for columns in found.values() for column in columns}
    free = [i for i in range(table.width) if i not in taken]
    if table.header:
        free = [i for i in free if names[i] or any(table.column(i))]
    elif free and not table.cell(0, free[-1]):  # Lines may end in separators.
        end = max(
            len(split(line.rstrip(f"{table.separator} "), table.separator))
            for _, line in table.lines
        )
        free = [i for i in free if i < end]
    if not free:
        raise source.error(NO_VALUES)

    stems = {i: names[i] and _stem(names[i]) for i in free}
    [(stem, count)] = Counter(stems.values()).most_common(1)
    numbered = count > 2  # as in t0, t1, t2, or with no header at all
    odd = [i for i in free if (numbered and stems[i] != stem) or (table.header and not names[i])]
    if _is_long(table, roles, found, len(free), stem if numbered else None):
        return _long(table, roles, found, free)
    return _wide(table, roles, found, free, odd)


def _stem(name: str) -> str:
    """What is left of a column's name without its number or date."""
    words = [word for word in WORD.findall(name.lower()) if word not in COUNTING_WORDS]
    return "" if words == ["e"] and any_number(name) is not None else " ".join(words)


def _is_long(
    table: Table, roles: Roles, found: dict[str, list[int]], width: int, stem: str | None
) -> bool:
    ids, times = found["id"], found["time"]
    if ids and roles.time is not None:
        return True
    steps = max(Counter(zip(*map(table.column, ids), strict=True)).values(), default=1)
    across = stem is not None and stem not in CHANNEL_STEMS
    if steps > 1 and times:
        if roles.id or not across or (stem and role_of(stem) != "time" and steps > width):
            return True
    elif across or not (times or (steps > 1 and (found["label"] or roles.id))):
        return False
    raise table.source.error(
        "each row may be a whole series, or one step of a series. If it is a series, give "
        f"{describe(table, ids + times)} as ignore=. If it is a step, give the columns that name "
        "the series as id=, and those of time as time= (time=[] keeps the order of the rows)"
    )


def _long(table: Table, roles: Roles, found: dict[str, list[int]], channels: list[int]) -> Records:
    if not found["label"]:
        raise _which_label(table, channels)
    named = sorted(plain_name(table.header[i]) for i in found["time"]) if table.header else []
    if roles.time is None and named[1:] and named != ["date", "time"]:
        cause = f"each of {describe(table, found['time'])} may be the time or a channel"
        raise table.source.error(f"{cause}. Give those of time as time=")
    groups = series_rows(table, found["id"], found["time"])
    labels = np.array(table.column(found["label"][0]), dtype=object)
    for rows in groups:
        if (other := rows[labels[rows] != labels[rows[0]]]).size:
            raise table.source.error(
                f"the label changes from {labels[rows[0]]!r} to {labels[other[0]]!r} within one "
                f"{describe(table, found['id'])}. Give the column of classes as label=, and all "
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
        reading=reading(table, parts | {"channels": channels, "ignored": ignored}),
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
                f"{describe(table, [column])} is not named like the other values. Give it as "
                "ignore=, or rename it if it is part of the series"
            )
    columns = _in_order(table, sorted(set(free).difference(odd, [label])))
    if not columns:
        raise table.source.error(NO_VALUES)
    # Neither the header nor the user has said that all the rest are values.
    unsure = roles.ignore is None and not (table.header and (found["label"] or label not in free))
    for column in (columns[0], columns[-1]) if unsure else ():
        if any_number(table.cell(0, column)) is None:
            raise _which_label(table, sorted([label, column]))
    values = table.numbers(columns)
    for end in (1, -1) if unsure and (not table.header or label in (free[0], free[-1])) else ():
        if _stands_out(values[:, ::end]):
            raise _which_label(table, sorted([label, columns[::end][0]]))

    labels = table.column(label)
    lines = [at for at, _ in table.lines]
    if plain_name(labels[-1]) in SUMMARY_NAMES and labels.count(labels[-1]) == 1:
        cause = f"the row {labels[-1]!r} looks like a summary. Remove it"
        raise table.source.error(cause, lines[-1])
    aside = {*odd, *found["ignore"], *found["index"], *found["id"], *found["time"]} - {label}
    return Records(
        series=values[:, None],
        labels=labels,
        lines=lines,
        reading=reading(table, {"label": [label], "values": columns, "ignored": sorted(aside)}),
        guessed_label=None if found["label"] else "last" if label == free[-1] else "first",
    )


def _unnamed_label(
    table: Table, roles: Roles, found: dict[str, list[int]], free: list[int], odd: list[int]
) -> int:
    """The one column that is not named like the values; else the first, or else the last."""
    possible = (i for i in odd or (free[0], free[-1]) if _may_be_classes(table.column(i)))
    candidates = list(possible) if odd else [next(possible, -1)]
    # Classes also go by names such as activity_id, and pandas writes them as the index.
    for column in found["index"] + ([] if roles.id else found["id"]):
        name, cells = plain_name((table.header or [])[column]), table.column(column)
        if not NAMES["id"].fullmatch(name) and 1 < len(set(cells)) < len(cells):
            candidates.append(column)
    candidates = sorted(set(candidates) - {-1})
    if len(candidates) != 1:
        raise _which_label(table, candidates or odd or [free[0], free[-1]])
    return candidates[0]


def _which_label(table: Table, columns: list[int]) -> Exception:
    return table.source.error(
        f"it is not clear which of {describe(table, columns)} is the label. Give the column of "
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
    usual = sorted(len(set(column[column == column].tolist())) for column in beside.T)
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
