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


def read_labelled_table(source: Source) -> Records:
    table = read_table(source)
    names = [plain_name(name) for name in table.header or []]
    columns = [i for i in range(table.width) if i >= len(names) or not _is_row_name(table, i)]
    if len(columns) < 2:
        raise source.error("each row needs a label and at least one value")
    label = _label_column(table, names, columns)
    columns.remove(label)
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
    for column, values in ((first, firsts), (last, lasts)):
        if 2 * values.count(None) > len(values):
            return column
    if not _whole(lasts) or not 2 <= len(set(lasts)) <= len(lasts) / 2:
        return first
    if len(set(firsts)) > len(firsts) / 2:
        return last
    if not _whole(firsts) or len(set(firsts)) > 2 * len(set(lasts)):
        raise table.source.error(f"the label may be the first column or the last. {NAME_IT}")
    return first


def _whole(values: list[float | None]) -> bool:
    return all(value is not None and math.isfinite(value) and value % 1 == 0 for value in values)
