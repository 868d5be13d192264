"""A training file and a test file as one dataset, with the labels encoded once for both."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

import numpy as np

from cauker.data.labelled.labelled_table import FIRST_OR_LAST, NAME_IT, read_labelled_table
from cauker.data.labelled.records import Records
from cauker.data.labelled.series import BadSeries, Series, clean
from cauker.data.labelled.source import Source
from cauker.data.labelled.tagged import read_arff, read_ts

# In order of preference, where a dataset comes in several formats.
READERS: dict[str, Callable[[Source], Records]] = {
    ".tsv": read_labelled_table,
    ".ts": read_ts,
    ".arff": read_arff,
    ".csv": read_labelled_table,
    ".txt": read_labelled_table,
    "": read_labelled_table,
}
NUMERIC_LABEL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
NO_LABEL = frozenset({"", "?", "nan", "n/a", "#n/a"})


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    train: Series
    train_labels: np.ndarray
    """Indices into `classes`; so are `test_labels`."""
    test: Series
    test_labels: np.ndarray
    classes: list[str]


def read_labelled(path: str | Path | Source) -> tuple[Series, list[str]]:
    """The series of one file, without padding or gaps, and their labels."""
    source = path if isinstance(path, Source) else Source(Path(path).expanduser())
    return _checked(source, _records(source))


def read_dataset(name: str, train_file: Source, test_file: Source) -> Dataset:
    train_records = _records(train_file)
    train, train_labels = _checked(train_file, train_records)
    test_records = _records(test_file)
    test, test_labels = _checked(test_file, test_records)
    if {train_records.guessed_label, test_records.guessed_label} == {"first", "last"}:
        raise train_file.error(FIRST_OR_LAST)
    if len(train[0]) != len(test[0]):
        raise test_file.error(f"it has {len(test[0])} channels, and training has {len(train[0])}")

    known = set(train_labels)
    spelling = {_look(label): label for label in sorted(known)}
    test_labels = [x if x in known else spelling.get(_look(x), x) for x in test_labels]
    classes = sorted(known.union(test_labels), key=_order)
    if len(known) < 2:
        raise train_file.error(f"every series has the same label, {train_labels[0]!r}")
    if len(known) > 5 and len(classes) >= max(
        len(train), len(test), 0.45 * (len(train) + len(test))
    ):
        cause = f"nearly every series has a label of its own, such as {train_labels[0]!r}"
        raise train_file.error(f"{cause}. {NAME_IT}")
    if known.isdisjoint(test_labels):
        cause = f"none of its labels, such as {test_labels[0]!r}, occurs in the training file"
        raise test_file.error(cause)
    code = {label: index for index, label in enumerate(classes)}
    return Dataset(
        name=name,
        train=train,
        train_labels=np.array([code[label] for label in train_labels]),
        test=test,
        test_labels=np.array([code[label] for label in test_labels]),
        classes=classes,
    )


def _records(source: Source) -> Records:
    return READERS.get(Path(str(source)).suffix.lower(), read_labelled_table)(source)


def _checked(source: Source, records: Records) -> tuple[Series, list[str]]:
    labels = [_canonical(label) for label in records.labels]
    declared = [_canonical(label) for label in records.declared or []]
    spelling = {_look(label): label for label in declared}
    for index, (line, label) in enumerate(zip(records.lines, labels, strict=True)):
        if label in declared:
            continue
        if label.lower() in NO_LABEL:
            raise source.error("this series has no label", line)
        if declared and _look(label) not in spelling:
            written = records.labels[index][:40]
            cause = f"the label {written!r} is not among those in the header. Is it cut off?"
            raise source.error(cause, line)
        labels[index] = spelling.setdefault(_look(label), label)
        if not declared and labels[index] != label:
            cause = f"{label!r} and {labels[index]!r} may be one class or two. Respell one of them"
            raise source.error(cause, line)
    try:
        return clean(records.series), labels
    except BadSeries as error:
        raise source.error(f"this series {error.cause}", records.lines[error.index]) from error


@lru_cache(4096)
def _canonical(label: str) -> str:
    """One spelling for 1, 1.0 and 1.0e+00."""
    label = " ".join(unicodedata.normalize("NFC", label).split()).replace("\u2212", "-")
    if NUMERIC_LABEL.fullmatch(label):
        return f"{Decimal(label.replace(',', '.')).normalize() + 0:f}"
    return label


def _look(label: str) -> str:
    """The same for labels that differ only as slips of typing do."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".\0")


def _order(label: str) -> tuple[float, str, str]:
    return float(label) if NUMERIC_LABEL.fullmatch(label) else np.inf, label.casefold(), label
