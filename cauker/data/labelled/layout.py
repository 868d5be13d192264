"""Find the separator, title lines and header of a delimited text table, as people save them.

They are worked out from the content, because suffixes lie: a .csv from a European spreadsheet
holds semicolons. Where the content allows two readings, the reader stops and names the line.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from statistics import median_high

import numpy as np

from cauker.data.labelled.cells import any_number
from cauker.data.labelled.roles import role_of
from cauker.data.labelled.source import Source
from cauker.data.labelled.table import Table, split

SAMPLE_ROWS = 5
SAMPLE_CHARACTERS = 400


def read_table(path: str | Path | Source, *, header: bool | None = None) -> Table:
    """Find the separator, header and rows of a table. Title lines and empty rows are dropped.

    `header` says whether the first row holds names, for a table in which that is not plain.
    """
    source = path if isinstance(path, Source) else Source(Path(path).expanduser())
    lines = source.lines()
    for at, line in lines:
        if '"' in line and line.count('"') % 2:
            raise source.error("a quoted cell is cut off, or runs over several lines", at)
    sample = [line for _, line in lines[len(lines) // 2 :][-SAMPLE_ROWS:]]
    separator = _separator([line[:SAMPLE_CHARACTERS] for line in sample])
    names, start = _header(source, lines, separator, sample, header)
    if start == len(lines):
        raise source.error("it has no rows of numbers")
    table = Table(source, separator, names, lines[start:])
    _check_widths(table)
    if names and set(table.widths) == {len(names) + 1} and any(table.column(len(names))):
        names.insert(0, "")  # R writes no name above its row names.
    return table


def _separator(sample: list[str]) -> str:
    def text_share(separator: str) -> float:
        cells = [cell for line in sample for cell in split(line, separator)]
        return sum(any_number(cell) is None for cell in cells) / len(cells)

    def splits(separator: str) -> bool:
        return 2 * sum(len(split(line, separator)) > 1 for line in sample) >= len(sample)

    # Commas and spaces also occur inside cells, so the other three come first.
    for separator in "\t;|":
        if splits(separator) and text_share(separator) < 1:
            return separator
    return min(filter(splits, ", "), key=text_share, default="\t")


class _Order(IntEnum):
    """How much a row's numbers look like an axis, such as times or wavelengths."""

    NONE = 0
    MONOTONIC = 1
    EVENLY_SPACED = 2


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    values: np.ndarray
    texts: int

    @classmethod
    def of(cls, line: str, separator: str) -> "_Row":
        cells = [cell.strip() for cell in split(line, separator)]
        with suppress(ValueError):  # Plain numbers after the first cell are parsed in C.
            rest, first = np.array(cells[1:], dtype=float), any_number(cells[0])
            if cells[0]:
                return cls(cells, rest if first is None else np.append(first, rest), first is None)
        parsed = [any_number(cell) for cell in cells if cell]
        values = np.array([value for value in parsed if value is not None])
        return cls(cells, values, parsed.count(None))

    @property
    def filled(self) -> int:
        return len(self.values) + self.texts

    @cached_property
    def order(self) -> _Order:
        with np.errstate(all="ignore"):
            steps = np.diff(self.values)
            usual = np.sort(steps)[len(steps) // 2] if len(steps) else 0
            even = np.count_nonzero(abs(steps - usual) < abs(usual) / 100)
        if even >= max(3, 0.6 * len(steps)):
            return _Order.EVENLY_SPACED
        inner = steps[1:-1] if len(steps) > 8 else steps  # Either end may be a label.
        return _Order.MONOTONIC if (inner > 0).all() or (inner < 0).all() else _Order.NONE


class _Body:
    """What a usual row of data is like. The first rows of the file are set against it."""

    def __init__(self, sample: list[str], separator: str) -> None:
        self.rows = [_Row.of(line, separator) for line in sample[-3:]]
        self.filled = median_high(row.filled for row in self.rows)
        self.texts = median_high(row.texts for row in self.rows)
        cells = (cell for row in self.rows for cell in row.cells)
        self.has_whole_numbers = not any(re.search("[.,]", cell) for cell in cells)
        # Unquoted decimal commas would tear each value into two whole numbers.
        self.may_be_torn = separator == "," and self.has_whole_numbers

    @property
    def order(self) -> _Order:
        return median_high(row.order for row in self.rows)


def _header(
    source: Source,
    lines: list[tuple[int, str]],
    separator: str,
    sample: list[str],
    header: bool | None,
) -> tuple[list[str] | None, int]:
    """The header's cells, if there is one, and the index in `lines` of the first row of data."""
    body = _Body(sample, separator)
    for index, (at, line) in enumerate(lines):
        row = _Row.of(line, separator)
        if header is not False and _spans_the_columns(row, body):
            below = Table(source, separator, None, lines[index + 1 :])
            if header or _holds_names(row, at, below, body):
                return row.cells, index + 1
        if _is_title(row, body):
            continue
        is_two_numbers = body.filled == 2 and body.texts == 0
        if index > 0 and is_two_numbers and body.may_be_torn:
            raise source.error("these commas may separate cells or decimals", at)
        return None, index
    return None, len(lines)


def _spans_the_columns(row: _Row, body: _Body) -> bool:
    names = row.filled if row.cells[0] else row.filled + 1  # An index has no name.
    needed = body.filled / 2 if body.may_be_torn else body.filled - 1
    return names >= needed and names >= min(body.filled, 2)


def _is_title(row: _Row, body: _Body) -> bool:
    needed_values = 2 if body.filled - body.texts >= 2 else 1
    has_few_values = len(row.values) < needed_values
    is_sentence = row.texts > body.texts + 1 and row.filled < body.filled / 2
    return row.texts > 0 and (has_few_values or is_sentence)


def _holds_names(row: _Row, at: int, below: Table, body: _Body) -> bool:
    """Whether a first row names the columns. Times and wavelengths are names too, and in order."""
    is_ordered = row.order > _Order.NONE  # as is a row with no numbers
    is_even = row.order == _Order.EVENLY_SPACED
    # One word too many may be a slip in a row of data, unless the numbers are an even axis.
    slips = 1 if len(row.values) and not is_even else 0
    if is_ordered and row.texts > body.texts + slips:
        return True
    if _has_pandas_default_names(row, body):
        return True

    # A word that comes again further down is a label, even if it is "target".
    words = _first_words(row)
    unique_words = [word for word in words if word not in below.column(row.cells.index(word))]
    if words and not unique_words:
        return False
    names_a_role = any(map(role_of, unique_words))
    if names_a_role and is_ordered:
        return True

    # A few values may rise by chance.
    is_beyond_chance = is_even or len(row.values) > (3 if unique_words else 8)
    if names_a_role or (is_ordered and is_beyond_chance and row.order > body.order):
        cause = "this may be a header or a row of data. Say which with header=true or header=false"
        raise below.source.error(cause, at)
    return False


def _has_pandas_default_names(row: _Row, body: _Body) -> bool:
    """0, 1, 2 and so on, with or without an index before them."""
    if len(row.cells) < 3:
        return False
    counting = [str(i) for i in range(len(row.cells))]
    follows_an_index = row.cells == ["", *counting[:-1]]
    return follows_an_index or (row.cells == counting and not body.has_whole_numbers)


def _first_words(row: _Row) -> list[str]:
    if not row.texts:
        return []
    lettered = [cell for cell in row.cells if cell[:1].isalpha()]
    return [cell for cell in lettered[:3] if any_number(cell) is None]


def _check_widths(table: Table) -> None:
    *others, last = table.widths
    full = {len(table.header)} if table.header and not others else set(others)
    width_is_known = len(full) == 1 and (table.header or len(others) > 1)
    if width_is_known and last < min(full):
        raise table.source.error(
            f"the last row has {last} cells and the others have {min(full)}. If the file is not "
            "cut off, remove this line, or fill it with NaN",
            table.lines[-1][0],
        )
    row_names = 1 if len(set(table.widths)) == 1 else 0  # as R writes them, under no name
    if table.header and table.width > len(table.header) + row_names:
        for at, cells in table.rows():
            if any(cell.strip() for cell in cells[len(table.header) :]):
                cause = f"this row has {len(cells)} cells and the header has {len(table.header)}"
                raise table.source.error(cause, at)
