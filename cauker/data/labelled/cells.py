"""Numbers as people and spreadsheets spell them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cauker.data.labelled.source import Source

MISSING = frozenset({"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{marks}\s'\u2019]\d{{3}})+([{decimal}]\d*)?")
    for decimal, marks in ((".", ","), (",", "."))
}


def number(cell: str, decimal: str) -> float | None:
    """The value of `cell`: NaN if it is marked as missing, and None if it is text."""
    cell = cell.strip().replace("\u2212", "-")
    if cell.lower() in MISSING:
        return math.nan
    if GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^\d{decimal}-]", "", cell)
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return None


def any_number(cell: str) -> float | None:
    """`number` under whichever decimal mark fits, for telling text from numbers."""
    value = number(cell, ".")
    return number(cell, ",") if value is None else value


def decimal_mark(source: Source, rows: Iterable[tuple[int, Sequence[str]]], *, doubt: str) -> str:
    """The mark that the first telling cell shows. 1,234 tells nothing: it has two readings.

    If no cell tells, a mark listed in `doubt` is refused, and otherwise the point is assumed.
    """
    doubtful = None
    for line, cells in rows:
        for cell in cells:
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            if marks and doubtful is None and any(mark in cell for mark in doubt):
                doubtful = line, cell.strip()
    if doubtful:
        raise source.error(
            f"the mark in {doubtful[1]!r} may separate decimals or thousands. "
            "Save the file with commas between cells, decimal points and no thousands separator",
            doubtful[0],
        )
    return "."


def numbers(
    source: Source,
    line: int,
    cells: Sequence[str],
    decimal: str = ".",
    advice: Callable[[int], str] = lambda _: "",
) -> np.ndarray:
    """One line's cells as (cells,) float64, with NaN for missing values."""
    if decimal == ".":
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
    values = [number(cell, decimal) for cell in cells]
    if None in values:
        bad = values.index(None)
        raise source.error(f"{cells[bad].strip()[:40]!r} is not a number{advice(bad)}", line)
    return np.array(values, dtype=np.float64)
