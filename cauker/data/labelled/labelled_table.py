"""A table with one series in each row: which column is the label, and which are values."""

import math
import re
from collections import Counter

import numpy as np

from cauker.data.labelled.cells import any_number
from cauker.data.labelled.records import Records
from cauker.data.labelled.source import Source
from cauker.data.labelled.table import LABEL_NAMES, Table, plain_name, read_table

ROW_NAMES = frozenset({"", "unnamed0", "id", "index", "row", "sampleid", "seriesid"})
SUMMARY_NAMES = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})
NAME_IT = "Give the table a header that calls the column of classes 'label'"
FIRST_OR_LAST = f"the label may be the first column or the last. {NAME_IT}"


def read_labelled_table(source: Source) -> Records:
    table = read_table(source)
    names = [plain_name(name) for name in table.header or []]
    columns = [i for i in range(table.width) if i >= len(names) or not _is_row_name(table, i)]
    if len(columns) < 2:
        raise source.error("each row needs a label and at least one value")
    label = _label_column(table, names, columns)
    columns.remove(label)
    if table.header:
        columns = _value_columns(table, table.header, columns)
    labels = table.column(label)
    values = table.numbers(columns)
    lines = [at for at, _ in table.lines]

    counts = Counter(labels)
    if counts[labels[-1]] == 1 and plain_name(labels[-1]) in SUMMARY_NAMES:
        raise source.error(f"the row {labels[-1]!r} looks like a summary. Remove it", lines[-1])
    rising = (np.diff(values[:2]) > 0).all(axis=1).tolist() == [True, False]
    lone_word = counts[labels[0]] == 1 and any_number(labels[0]) is None
    if not table.header and lone_word and rising and len(columns) > 3:
        raise source.error(f"this may be a header or a series. {NAME_IT}", lines[0])
    return Records(
        series=values[:, None],
        labels=labels,
        lines=lines,
        guessed_label=None if table.header else "first" if label == 0 else "last",
    )


def _is_row_name(table: Table, index: int) -> bool:
    """Whether a column only names the rows, as the index that pandas and R write does."""
    assert table.header is not None
    if plain_name(table.header[index]) not in ROW_NAMES:
        return False
    cells = table.column(index)
    return not any(cells) or (index < 2 and len(set(cells)) == len(cells))


def _label_column(table: Table, names: list[str], columns: list[int]) -> int:
    named = [i for i in columns if i < len(names) and names[i] in LABEL_NAMES]
    if len(named) > 1:
        both = " and ".join(repr(names[i]) for i in named[:2])
        raise table.source.error(f"both {both} could be the label column. Keep one")
    if named:
        return named[0]

    first, last = columns[0], columns[-1]
    if last > first + 1 and not any(table.column(last)):
        last -= 1  # Every line ends in a separator.
    if len(names) > last > first + 1:
        # Among t0, t1, t2 ..., the label is the one name that does not fit.
        stems = [re.sub(r"\d", "", names[i]) for i in (first, first + 1, last - 1, last)]
        if stems[0] == stems[1] == stems[2] != stems[3]:
            return last
        if stems[0] != stems[1] == stems[2] == stems[3]:
            return first

    firsts, lasts = ([any_number(cell) for cell in table.column(i)] for i in (first, last))
    first_is_text, last_is_text = (2 * v.count(None) > len(v) for v in (firsts, lasts))
    if first_is_text != last_is_text:
        return first if first_is_text else last
    if first_is_text:
        raise table.source.error(FIRST_OR_LAST)
    if not _whole(lasts) or not 2 <= len(set(lasts)) <= len(lasts) / 2:
        return first
    if len(set(firsts)) > len(firsts) / 2:
        return last
    if not _whole(firsts) or len(set(firsts)) > 2 * len(set(lasts)):
        raise table.source.error(FIRST_OR_LAST)
    return first


def _value_columns(table: Table, header: list[str], columns: list[int]) -> list[int]:
    """The columns that make up the series, in order of time."""
    first_row = next(table.rows())[1]
    named = [i for i in columns if i < len(header) and header[i]]
    notes = [i for i in named if i < len(first_row) and any_number(first_row[i]) is None]
    notes = [i for i in notes[:20] if not any(map(_is_value, table.column(i)))]
    columns, named = ([i for i in some if i not in notes] for some in (columns, named))
    if not columns:
        raise table.source.error("each row needs a label and at least one value")

    stems = {i: re.sub(r"[\W\d_]", "", header[i]).lower() for i in named}
    counts = Counter(stems.values())
    odd = [i for i in named if counts[stems[i]] == 1]
    if odd and 3 * len(odd) <= len(named) - len(odd):
        cause = f"the column {header[odd[0]]!r} is not named like the other values"
        raise table.source.error(f"{cause}. Remove it, or rename it if it is part of the series")
    steps = [re.fullmatch(r"[^\W\d]+(\d+)", header[i]) for i in named]
    if len(counts) == 1 and all(steps):
        # Sorted by name, t10 comes before t2.
        time = {i: int(step[1]) for i, step in zip(named, steps, strict=True) if step}
        return sorted(columns, key=lambda i: time.get(i, math.inf))
    return columns


def _is_value(cell: str) -> bool:
    value = any_number(cell)
    return value is not None and not math.isnan(value)


def _whole(values: list[float | None]) -> bool:
    return all(value is not None and math.isfinite(value) and value % 1 == 0 for value in values)
