"""What a table's columns are for. A setting says so, or else the header; values never do."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal

from cauker.data.labelled.table import Table
from cauker.errors import InputError

Column = str | int
"""A name in the header, or a position: 0 is the first column and -1 the last."""
Columns = Column | Sequence[Column] | None
Role = Literal["label", "id", "time", "index"]

# From coarse to fine, which is how several time columns are sorted.
TIME_UNITS = ("year", "quarter", "month", "week", "date", "day", "hour", "minute", "second")
NAMES: dict[Role, re.Pattern[str]] = {
    "label": re.compile(r"labels?|class|classlabel|target|category|y"),
    "id": re.compile(r"(unique|item|series|sample|case|patient|subject|user)?id|seriesname"),
    "time": re.compile(
        r"(date|datetime|time|timestamp)(utc|s|ms|sec|seconds)?"
        r"|t|ds|epoch|unixtime|timeidx|timestep|timepoints?|step|" + "|".join(TIME_UNITS)
    ),
    "index": re.compile(r"|unnamed0\d?|index|level0|row"),
}
# Not any name that ends in these letters: "humid" and "LIPID" are values.
ID_ENDING = re.compile(r".+([\W_](id|Id|ID)|[a-z](Id|ID))")


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def role_of(name: str) -> Role | None:
    """The role that a name in the header gives. No name at all is pandas' or R's index."""
    if name[-1:].isdigit() and not name.lower().startswith(("unnamed", "level")):
        return None  # t0, t1 and so on, of which there may be thousands
    plain = plain_name(name)
    named = (role for role, pattern in NAMES.items() if pattern.fullmatch(plain))
    return next(named, "id" if ID_ENDING.fullmatch(name) else None)


def listed(setting: str, given: Columns) -> list[Column]:
    """A setting that takes one column or several, as a plain list."""
    if given is None:
        return []
    columns: list[Any] = [given]
    if isinstance(given, Iterable) and not isinstance(given, str):
        columns = list(given)
    for column in columns:
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise InputError(f"{setting} takes a column's name or position, not {column!r}")
    return [column if isinstance(column, str) else int(column) for column in columns]


def find(table: Table, setting: str, given: Columns) -> list[int]:
    """The positions of the columns that a setting gives."""
    return [_find(table, setting, column) for column in listed(setting, given)]


def resolve(table: Table, **settings: Columns) -> dict[str, list[int]]:
    """The columns of each role, and of each setting.

    A setting that is not None replaces the header's word on that role, and on those columns.
    """
    found = {name: find(table, name, given) for name, given in settings.items()}
    taken: dict[int, str] = {}
    for name, columns in found.items():
        for column in columns:
            earlier = taken.setdefault(column, name)
            # The label may help to tell series apart, as in one for each subject and activity.
            if earlier != name and {earlier, name} != {"label", "id"}:
                both = f"{earlier}= and {name}="
                raise table.source.error(f"both {both} give {table.describe([column])}")
    for role in NAMES:
        found.setdefault(role, [])
    for column, name in enumerate(table.header or []):
        if column not in taken and (named := role_of(name)) and settings.get(named) is None:
            found[named].append(column)
    return found


def _find(table: Table, setting: str, column: Column) -> int:
    header, width, name = table.header or [], table.width, str(column).strip()
    found = [i for i, other in enumerate(header) if other == name]
    if not found and not re.fullmatch(r"-?\d+", name):
        found = [i for i, other in enumerate(header) if plain_name(other) == plain_name(name)]
    elif (isinstance(column, int) or not found) and -width <= int(name) < width:
        found = sorted({*found, int(name) % width})
    if len(found) > 1:
        positions = " or ".join(str(i - width) for i in found[:3])
        cause = f"{setting}={column} fits more than one column"
        raise table.source.error(f"{cause}. Give its position from the end: {positions}")
    if not found or found[0] >= width:
        has = ", ".join(header[:12]) if header else f"no header, and columns 0 to {width - 1}"
        more = ", ..." if header[12:] else ""
        raise table.source.error(f"it has no column {column!r} for {setting}=. It has {has}{more}")
    return found[0]
