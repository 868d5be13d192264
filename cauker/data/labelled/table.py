"""Delimited text tables, as people save them.

The separator, title lines and header are worked out from the content, because suffixes lie:
a .csv from a European spreadsheet holds semicolons. The cost is a few rules of thumb. Where
they cannot decide, the reader stops and names the line.
"""

import csv
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from statistics import median_high

import numpy as np

from cauker.data.labelled.cells import any_number, decimal_mark, numbers
from cauker.data.labelled.roles import describe, role_of
from cauker.data.labelled.roles import plain_name as plain_name
from cauker.data.labelled.source import Source

MAX_CELLS = 2**30
SAMPLE_ROWS = 5
SAMPLE_CHARACTERS = 400


@dataclass(frozen=True)
class Table:
    source: Source
    separator: str
    header: list[str] | None
    lines: list[tuple[int, str]]
    """The rows below the header, each with its line number."""

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        return ((at, split(line, self.separator)) for at, line in self.lines)

    @cached_property
    def widths(self) -> list[int]:
        """The number of cells in each row."""
        return [
            len(split(line, self.separator))
            if '"' in line or self.separator == " "
            else line.count(self.separator) + 1
            for _, line in self.lines
        ]

    @cached_property
    def width(self) -> int:
        return max(self.widths)

    def cell(self, row: int, column: int) -> str:
        return "".join(split(self.lines[row][1], self.separator)[column : column + 1]).strip()

    def column(self, index: int) -> list[str]:
        """One column as text. A row that ends before it gives an empty string."""
        separator, lines = self.separator, self.lines
        # One string for each distinct cell, whose accents are composed however they were stored.
        tidy = cache(lambda cell: unicodedata.normalize("NFC", cell.strip()))
        if not self._is_grid or index >= self.width:
            rests = (split(line, separator, index + 1)[index:] for _, line in lines)
            return [tidy(rest[0]) if rest else "" for rest in rests]
        if index == self.width - 1:
            return [tidy(line.rpartition(separator)[2]) for _, line in lines]
        return [tidy(line.split(separator, index + 1)[index]) for _, line in lines]

    @cached_property
    def _is_grid(self) -> bool:
        is_plain = self.separator != " " and not any('"' in line for _, line in self.lines)
        return is_plain and len(set(self.widths)) == 1

    def numeric_columns(self) -> list[int]:
        """The columns that hold more numbers than text: not dates, names or empty columns."""
        balance = np.zeros(self.width, dtype=int)
        for _, line in self.lines[:: max(1, len(self.lines) // 100)]:
            for index, value in enumerate(map(any_number, split(line, self.separator))):
                balance[index] += -1 if value is None else not math.isnan(value)
        return np.flatnonzero(balance > 0).tolist()

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """(rows, columns) float64, with NaN where a value is missing or a row has ended."""
        if len(self.lines) * len(columns) > MAX_CELLS:
            raise self.source.error(f"it has more than the limit of {MAX_CELLS:,} cells")

        def chosen() -> Iterator[tuple[int, list[str]]]:
            for at, cells in self.rows():
                yield at, [cells[index] for index in columns if index < len(cells)]

        def advice(at: int) -> str:
            column = describe(self, columns[at : at + 1])
            return f". If {column} is not part of the series, give it as ignore="

        # Semicolons come from countries where 1.234 can mean a thousand.
        if self.separator != ";":
            with suppress(ValueError):  # Plain numbers, the usual case, are parsed in C.
                return np.loadtxt(
                    [line for _, line in self.lines],
                    delimiter=self.separator.strip(" ") or None,
                    usecols=columns,
                    comments=None,
                    quotechar='"',
                    ndmin=2,
                    max_rows=len(self.lines),
                )
        decimal = decimal_mark(self.source, chosen(), doubt=".," if self.separator == ";" else ",")
        values = np.full((len(self.lines), len(columns)), np.nan)
        for row, (at, cells) in zip(values, chosen(), strict=True):
            row[: len(cells)] = numbers(self.source, at, cells, decimal, advice)
        return values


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


def split(line: str, separator: str, at_least: int = -1) -> list[str]:
    """The cells of a line. Only the first `at_least` are sure to be split, if that is given."""
    if '"' in line:
        line = line.strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator.strip(" ") or None, at_least)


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
    def order(self) -> int:
        """2 if the numbers are evenly spaced, 1 if they only rise or only fall, and else 0."""
        with np.errstate(all="ignore"):
            steps = np.diff(self.values)
            usual = np.sort(steps)[len(steps) // 2] if len(steps) else 0
            even = np.count_nonzero(abs(steps - usual) < abs(usual) / 100)
        if even >= max(3, 0.6 * len(steps)):
            return 2
        inner = steps[1:-1] if len(steps) > 8 else steps  # Either end may be a label.
        return int((inner > 0).all() or (inner < 0).all())


def _header(
    source: Source,
    lines: list[tuple[int, str]],
    separator: str,
    sample: list[str],
    header: bool | None,
) -> tuple[list[str] | None, int]:
    """The header's cells, if there is one, and the index in `lines` of the first row of data."""
    body = [_Row.of(line, separator) for line in sample[-3:]]
    filled = median_high(row.filled for row in body)
    texts = median_high(row.texts for row in body)
    whole_numbers = not any(re.search("[.,]", cell) for row in body for cell in row.cells)
    # Unquoted decimal commas would tear each value into two whole numbers.
    maybe_torn = separator == "," and whole_numbers
    narrowest_header = max(filled / 2 if maybe_torn else filled - 1, min(filled, 2))
    for index, (at, line) in enumerate(lines):
        row = _Row.of(line, separator)
        if header is not False and row.filled + (not row.cells[0]) >= narrowest_header:
            below = Table(source, separator, None, lines[index + 1 :])
            if header or _holds_names(row, at, below, body, texts, whole_numbers):
                return row.cells, index + 1
        few_values = len(row.values) < min(2, max(1, filled - texts))
        is_sentence = row.texts > texts + 1 and row.filled < filled / 2
        if row.texts and (few_values or is_sentence):
            continue  # A title.
        if index and maybe_torn and (filled, texts) == (2, 0):
            raise source.error("these commas may separate cells or decimals", at)
        return None, index
    return None, len(lines)


def _holds_names(
    row: _Row, at: int, below: Table, body: list[_Row], texts: int, whole_numbers: bool
) -> bool:
    """Whether a first row names the columns. Times and wavelengths are names too, and in order."""
    # One word too many may be a slip in a row of data, unless the numbers are an even axis.
    if row.order and row.texts > texts + (len(row.values) > 0 and row.order < 2):
        return True
    counting = [str(i) for i in range(len(row.cells))]
    if counting[2:] and (
        row.cells == ["", *counting[:-1]] or (row.cells == counting and not whole_numbers)
    ):
        return True  # pandas' default names
    places = [i for i, cell in enumerate(row.cells) if cell[:1].isalpha() and row.texts]
    words = [row.cells[i] for i in places[:3] if any_number(row.cells[i]) is None]
    # A word that comes again further down is a label, even if it is "target".
    lone = [word for word in words if word not in below.column(row.cells.index(word))]
    if words and not lone:
        return False
    named = any(map(role_of, lone))
    if named and row.order:
        return True
    telling = row.order == 2 or len(row.values) > (3 if lone else 8)
    if named or (telling and row.order and row.order > median_high(r.order for r in body)):
        cause = "this may be a header or a row of data. Say which with header=true or header=false"
        raise below.source.error(cause, at)
    return False


def _check_widths(table: Table) -> None:
    *others, last = table.widths
    full = {len(table.header)} if table.header and not others else set(others)
    if len(full) == 1 and last < min(full) and (table.header or len(others) > 1):
        raise table.source.error(
            f"the last row has {last} cells and the others have {min(full)}. If the file is not "
            "cut off, remove this line, or fill it with NaN",
            table.lines[-1][0],
        )
    if table.header and table.width > len(table.header) + (len(set(table.widths)) == 1):
        for at, cells in table.rows():
            if any(cell.strip() for cell in cells[len(table.header) :]):
                cause = f"this row has {len(cells)} cells and the header has {len(table.header)}"
                raise table.source.error(cause, at)
