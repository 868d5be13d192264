"""An evaluation's folder: progress.json while it runs, then results.csv and summary.json.

results.csv appears only when every dataset has been scored, so nobody averages part of a run.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from cauker.data.labelled import download
from cauker.data.labelled.dataset import NUMERIC_LABEL
from cauker.errors import InputError
from cauker.evaluation.metrics import METRICS
from cauker.evaluation.probe import RELEASED_SETTINGS, Probe
from cauker.files import (
    as_spreadsheet_text,
    check_same_settings,
    occupied,
    read_record,
    write_json,
    write_text,
)

FORMAT_VERSION = 1
COLUMNS = (
    *("dataset", "accuracy", "train_size", "test_size", "classes", "channels", "length"),
    *METRICS[1:],
)
RESAMPLE_COLUMNS = ("dataset", "resample", "train_size", "test_size", *METRICS)
PREDICTION_COLUMNS = ("resample", "file", "series", "label", "predicted")
OUTPUTS = ("results.csv", "resamples.csv", "predictions")
IMPLIED = {"roles": {}, "resamples": 1, "shots": None}
"""What an evaluation means that was stored before these were settings."""
UCR_READING = "no header; label: column 0;"

Summary = dict[str, Any]
Row = dict[str, Any]


class ResultStore:
    """The scores in `out` so far. `identity` holds what must not change between starts."""

    def __init__(self, out: Path, identity: dict[str, Any], checksums: dict[str, str]) -> None:
        self.out = out
        self.identity = json.loads(json.dumps(identity))
        self.checksums = checksums
        self.rows: dict[str, Row] = {}
        self.seconds = 0.0
        self.finished = self._read("summary.json")
        if self.finished and not all(map(self._is_current, self.finished["results"])):
            raise occupied(self.out, "a finished evaluation of other datasets or files")
        if earlier := self._read("progress.json") or self.finished:
            self.rows = {row["dataset"]: row for row in earlier["results"] if self._is_current(row)}
            self.seconds = earlier["seconds"]
        elif strangers := [name for name in OUTPUTS if (out / name).exists()]:
            raise occupied(self.out, f"a {strangers[0]} from elsewhere")
        if self.finished and len(self.finished["results"]) < len(checksums):
            self.finished = None

    def add(self, row: Row, seconds: float, predictions: Iterable[Row] | None = None) -> None:
        if predictions is not None:
            if not self.rows:
                self._save_progress()  # Or a stop just now would leave predictions of no one's.
            name = quote(row["dataset"], safe=" ")
            self._save_table(f"predictions/{name}.csv", PREDICTION_COLUMNS, predictions)
        self.rows[row["dataset"]] = row | {"checksum": self.checksums[row["dataset"]]}
        self.seconds += seconds
        self._save_progress()

    def finish(self, details: Mapping[str, Any]) -> Summary:
        rows = [self.rows[name] for name in self.checksums]
        summary = {
            "format_version": FORMAT_VERSION,
            "mean_accuracy": fmean(row["accuracy"] for row in rows),
            "coverage": coverage(list(self.checksums)),
            "seconds": self.seconds,
            **self.identity,
            "datasets": list(self.checksums),
            "accuracy": {row["dataset"]: row["accuracy"] for row in rows},
            "results": rows,
        }
        summary |= {key: value for key, value in details.items() if key not in summary}
        self._save_table("results.csv", COLUMNS, rows)
        if by_resample := [row | each for row in rows for each in row.get("by_resample", ())]:
            self._save_table("resamples.csv", RESAMPLE_COLUMNS, by_resample)
        with self._usable():
            write_json(self.out / "summary.json", summary)
        (self.out / "progress.json").unlink(missing_ok=True)
        return summary

    def _save_progress(self) -> None:
        progress = {"format_version": FORMAT_VERSION, **self.identity, "seconds": self.seconds}
        with self._usable():
            write_json(self.out / "progress.json", progress | {"results": [*self.rows.values()]})

    def _save_table(self, name: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
        with self._usable():
            write_text(self.out / name, text.getvalue())

    def _is_current(self, row: Row) -> bool:
        return self.checksums.get(row["dataset"]) == row["checksum"]

    def _read(self, name: str) -> Summary | None:
        with self._usable():
            try:
                content = read_record(self.out / name, "an evaluation", FORMAT_VERSION)
            except FileNotFoundError:
                return None
        content = IMPLIED | content | {"probe": RELEASED_SETTINGS | content.get("probe", {})}
        stored = {key: content.get(key) for key in self.identity}
        check_same_settings(self.out, "an evaluation", stored, self.identity)
        return content

    @contextmanager
    def _usable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"out={self.out} cannot be used ({error.strerror})") from error


def _cell(value: Any) -> Any:
    """A class such as -1 is a number, and no formula."""
    is_number = isinstance(value, str) and NUMERIC_LABEL.fullmatch(value)
    return value if is_number else as_spreadsheet_text(value)


def continued(probe: Probe, out: Path) -> Probe:
    """An evaluation from before probes learnt units and lengths goes on as it began."""
    for name in ("progress.json", "summary.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # `ResultStore` names such faults
            if "units" not in json.loads((out / name).read_bytes())["probe"]:
                return replace(probe, **RELEASED_SETTINGS)
    return probe


def coverage(names: list[str]) -> str:
    """Which datasets a mean covers, such as "72 of the 128 UCR datasets"."""
    ucr, uea = (len(set(names) & set(download.names(archive))) for archive in ("UCR", "UEA"))
    other = len(names) - ucr - uea
    parts = [f"{ucr} of the {len(download.names('UCR'))} UCR datasets"]
    parts += [f"{uea} of the {len(download.names('UEA'))} UEA datasets"] if uea else []
    parts += [f"{other} other dataset{'s' * (other > 1)}"] if other else []
    return ", ".join(parts)


def readings(rows: Iterable[Row]) -> str:
    """How the tables were read. Those laid out as UCR's take one line together."""
    lines, plain = [], 0
    for row in sorted(rows, key=lambda row: row["dataset"]):
        if (row.get("reading") or "").startswith(UCR_READING):
            plain += 1
        elif row.get("reading"):
            lines.append(f"{row['dataset']} was read with {row['reading']}\n")
    if plain:
        lines.append(f"{plain} of the datasets were read with {UCR_READING} values: the rest\n")
    return "".join(lines)


def table(summaries: Mapping[str, Summary]) -> str:
    """Accuracy in percent for each dataset, with a column for each named evaluation."""
    first, *others = summaries.values()
    if any(other["datasets"] != first["datasets"] for other in others):
        raise InputError(
            "these evaluations cover different datasets, so their means do not compare"
        )
    columns = list(summaries.values())
    rows = [["dataset", *summaries]]
    rows += [[n, *(f"{100 * s['accuracy'][n]:.2f}" for s in columns)] for n in first["datasets"]]
    rows.append(["mean", *(f"{100 * s['mean_accuracy']:.2f}" for s in columns)])
    rows.append(["seconds", *(f"{s['seconds']:.1f}" for s in columns)])
    left, *right = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(left), *map(str.rjust, row[1:], right)]) for row in rows]
    lines.insert(-2, "-" * len(lines[0]))
    protocol = f"probe={first['probe']['name']}"
    for name in ("resamples", "shots"):
        protocol += f" {name}={first[name]}" if first.get(name) not in (None, IMPLIED[name]) else ""
    note = f"Accuracy in % with {protocol}. The mean covers {first['coverage']}."
    return "\n".join([*lines, note])
