"""The rows and columns of a delimited text table, whose layout `read_table` has found."""

import csv
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cauker.data.labelled.cells import any_number, decimal_mark, numbers
from cauker.data.labelled.source import Source

MAX_CELLS = 2**30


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
                if value is None:
                    balance[index] -= 1
                elif not math.isnan(value):
                    balance[index] += 1
        return np.flatnonzero(balance > 0).tolist()

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """(rows, columns) float64, with NaN where a value is missing or a row has ended."""
        if len(self.lines) * len(columns) > MAX_CELLS:
            raise self.source.error(f"it has more than the limit of {MAX_CELLS:,} cells")

        def chosen() -> Iterator[tuple[int, list[str]]]:
            for at, cells in self.rows():
                yield at, [cells[index] for index in columns if index < len(cells)]

        def advice(at: int) -> str:
            column = self.describe(columns[at : at + 1])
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

    def name(self, column: int) -> str:
        """What the header calls a column, or an empty string."""
        return self.header[column] if self.header and column < len(self.header) else ""

    def describe(self, columns: Sequence[int]) -> str:
        """Columns as a user knows them: by name, or else by position."""

        def told(column: int) -> str:
            return repr(self.name(column)[:40]) if self.name(column) else f"column {column}"

        if len(columns) <= 6:
            return ", ".join(map(told, columns))
        return f"{told(columns[0])} to {told(columns[-1])} ({len(columns):,} columns)"

    def reading(self, parts: Mapping[str, Sequence[int]]) -> str:
        """How the table was read, as in "label: 'kind'; values: 'x', 'y'; ignored: 'notes'"."""
        told = [f"{part}: {self.describe(columns)}" for part, columns in parts.items() if columns]
        return "; ".join(told if self.header else ["no header", *told])


def split(line: str, separator: str, at_least: int = -1) -> list[str]:
    """The cells of a line. Only the first `at_least` are sure to be split, if that is given."""
    if '"' in line:
        line = line.strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator.strip(" ") or None, at_least)
