"""A training file and a test file as one dataset, with the labels encoded once for both."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

import numpy as np

from cauker.data.labelled.labelled_table import read_labelled_table
from cauker.data.labelled.records import Records, Roles
from cauker.data.labelled.roles import Column, Columns, plain_name
from cauker.data.labelled.source import Source
from cauker.data.labelled.tagged import read_arff, read_ts
from cauker.data.series import BadSeries, Series, clean

# In order of preference, where a dataset comes in several formats.
READERS: dict[str, Callable[[Source, Roles], Records]] = {
    ".tsv": read_labelled_table,
    ".ts": read_ts,
    ".arff": read_arff,
    ".csv": read_labelled_table,
    ".txt": read_labelled_table,
    "": read_labelled_table,
}
NUMERIC_LABEL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
NO_LABEL = frozenset({"", "?", "nan", "n/a", "#n/a"})
GIVE_LABEL = "Give the column of classes as label="
ONE_OR_TWO = "may be one class or two. Respell one of them"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    train: Series
    train_labels: np.ndarray
    """Indices into `classes`; so are `test_labels`."""
    test: Series
    test_labels: np.ndarray
    classes: list[str]
    reading: str | None = None
    """Which columns were taken for what. None for .ts and .arff, which say so themselves."""


def read_labelled(
    path: str | Path | Source,
    *,
    label: Column | None = None,
    ignore: Columns = None,
    id: Columns = None,
    time: Columns = None,
    header: bool | None = None,
) -> tuple[Series, list[str]]:
    """The series of one file, without padding or gaps, and their labels.

    The settings are for a table whose header does not say enough. `label` is the column of classes
    and `ignore` those to leave out, by name or by position from 0. With `id` and `time`, each row
    is one step of a series. `header` says whether the first row holds names.
    """
    source = path if isinstance(path, Source) else Source(Path(path).expanduser())
    roles = Roles(label=label, ignore=ignore, id=id, time=time, header=header)
    return read_file(source, roles)[:2]


def read_file(source: Source, roles: Roles) -> tuple[Series, list[str], str | None]:
    """The series, their labels, and how the file was read if it is a table."""
    records = _records(source, roles)
    return *_checked(source, records), records.reading


def read_dataset(name: str, train_file: Source, test_file: Source, roles: Roles) -> Dataset:
    train_records = _records(train_file, roles)
    train, train_labels = _checked(train_file, train_records)
    test_records = _records(test_file, roles)
    test, test_labels = _checked(test_file, test_records)
    if {train_records.guessed_label, test_records.guessed_label} == {"first", "last"}:
        raise train_file.error(f"the label may be the first column or the last. {GIVE_LABEL}")
    if len(train[0]) != len(test[0]):
        raise test_file.error(f"it has {len(test[0])} channels, and training has {len(train[0])}")
    for ours, theirs in zip(
        train_records.channels or [], test_records.channels or [], strict=False
    ):
        if plain_name(ours) != plain_name(theirs):
            raise test_file.error(f"it has the channel {theirs!r} where training has {ours!r}")
    reading = train_records.reading
    if test_records.reading not in (None, reading):
        reading = f"{reading or 'as declared'}; in the test file, {test_records.reading}"

    known = set(train_labels)
    spelling = {_look(label): label for label in sorted(known)}
    respelled = {x: spelling.get(_look(x), x) for x in sorted(set(test_labels) - known)}
    for label, other in respelled.items():
        if label != other and NUMERIC_LABEL.fullmatch(label):
            raise test_file.error(f"{label!r} and the training file's {other!r} {ONE_OR_TWO}")
    test_labels = [respelled.get(label, label) for label in test_labels]
    classes = sorted(known.union(test_labels), key=_order)
    if len(known) < 2:
        raise train_file.error(f"every series has the same label, {train_labels[0]!r}")
    most = max(6, len(train), len(test), 0.45 * (len(train) + len(test)))
    if roles.label is None and len(known) > 5 and len(classes) >= most:
        cause = f"nearly every series has a label of its own, such as {train_labels[0]!r}"
        raise train_file.error(f"{cause}. {GIVE_LABEL}")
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
        reading=reading,
    )


def _records(source: Source, roles: Roles) -> Records:
    return READERS.get(Path(str(source)).suffix.lower(), read_labelled_table)(source, roles)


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
            raise source.error(f"{label!r} and {labels[index]!r} {ONE_OR_TWO}", line)
    try:
        return clean(records.series), labels
    except BadSeries as error:
        raise source.error(f"this series {error.cause}", records.lines[error.index]) from error


@lru_cache(4096)
def _canonical(label: str) -> str:
    """One spelling for 1, 1.0 and 1.0e+00. The zero of 1.10 stays, as it may be a version's."""
    label = " ".join(unicodedata.normalize("NFC", label).split()).replace("\u2212", "-")
    if NUMERIC_LABEL.fullmatch(label):
        value = Decimal(label.replace(",", "."))
        if value == value.to_integral_value() or "e" in label.lower():
            value = value.normalize() + 0
        return f"{value:f}"
    return label


@lru_cache(4096)
def _look(label: str) -> str:
    """The same for labels that differ only as slips of typing do, or in zeros at the end."""
    if NUMERIC_LABEL.fullmatch(label) and "." in label:
        label = label.rstrip("0")
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".\0")


def _order(label: str) -> tuple[float, str, str]:
    return float(label) if NUMERIC_LABEL.fullmatch(label) else np.inf, label.casefold(), label
