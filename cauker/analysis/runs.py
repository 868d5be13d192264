"""Read the run folders of a sweep, whatever state they are in.

A damaged file costs only the scores it holds and is named in the report, because a report is most
wanted while jobs are still running or have died.
"""

import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cauker.errors import InputError
from cauker.training.folder import BOOKKEEPING, RESULTS, SCORING, check_version, flatten, is_under

CHOICES = ("model", "data", "generator")
# Each summary says how it was scored, and on which files, wherever they lay.
IGNORED = (*BOOKKEEPING, *SCORING, "score.every_steps", "score.every_epochs")


@dataclass(frozen=True, kw_only=True)
class Score:
    stage: str
    """The folder's name: final, untrained, start or step-N."""
    accuracies: dict[str, float]
    coverage: str
    """Such as "6 of the 128 UCR datasets"."""
    protocol: dict[str, str]
    """The probe's settings, and a checksum of the datasets' files."""
    steps: int
    series_seen: int
    train_seconds: float


@dataclass(kw_only=True)
class Run:
    name: str
    status: str = "unreadable"
    seed: int | None = None
    parameters: int | None = None
    corpus_size: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """The flat config without seeds and bookkeeping, and the names of the `CHOICES`."""
    seeds: dict[str, str] = field(default_factory=dict)
    """Every seed in the config, since the corpus's may be swept apart from the model's."""
    overridden: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return not self.problems and any(score.stage == "final" for score in self.scores)


def read_sweep(sweep: Path) -> list[Run]:
    if not sweep.is_dir():
        raise InputError(f"{sweep} is not a folder")
    runs = []
    for folder, children, files in os.walk(sweep):
        name = Path(folder).relative_to(sweep).as_posix()
        if is_run := "run.json" in files:
            runs.append(_read_run(Path(folder), name))
        children[:] = sorted(
            child for child in children if not (child[0] == "." or (is_run and child in RESULTS))
        )
    if not runs:
        raise InputError(f"{sweep} holds no training run: no run.json was found at any depth")
    return runs


def _read_run(folder: Path, name: str) -> Run:
    run = Run(name=name)
    with _noting_damage(run, "run.json"):
        record = _read_versioned(folder / "run.json")
        run.seed, run.status = int(record["seed"]), str(record["status"])
        run.parameters, run.corpus_size = (
            int(record[key]) if record.get(key) else None for key in ("parameters", "corpus_size")
        )
        run.overridden = [item.split("=")[0].lstrip("+~") for item in record.get("overrides", [])]
    if run.problems:
        return run
    with _noting_damage(run, "config.yaml"):
        config = yaml.load((folder / "config.yaml").read_bytes(), yaml.CSafeLoader)
        for key, value in _as_text(flatten(config)).items():
            if not is_under(key, IGNORED):
                (run.seeds if key.split(".")[-1] == "seed" else run.settings)[key] = value
        run.settings |= {key: str(record.get(key) or "") for key in CHOICES}
    if run.settings:
        for scores in sorted((folder / "scores").glob("[!.]*/summary.json")):
            with _noting_damage(run, f"scores/{scores.parent.name}"):
                run.scores.append(_read_score(scores))
    if record.get("error"):
        run.problems.append(str(record["error"]))
    return run


def _read_score(path: Path) -> Score:
    summary = _read_versioned(path)
    accuracies = {name: float(summary["accuracy"][name]) for name in summary["datasets"]}
    if not accuracies or not all(0 <= accuracy <= 1 for accuracy in accuracies.values()):
        raise ValueError("its accuracies are not all between 0 and 1")
    steps, series_seen, train_seconds = (
        float(summary["training"][key]) for key in ("steps", "series_seen", "train_seconds")
    )
    if not all(0 <= amount < math.inf for amount in (steps, series_seen, train_seconds)):
        raise ValueError("its record of the training is negative or not finite")
    checksums = "".join(sorted(row["checksum"] for row in summary["results"]))
    files = {"dataset_files": f"{zlib.crc32(checksums.encode()):08x}"}
    return Score(
        stage=path.parent.name,
        accuracies=accuracies,
        coverage=str(summary["coverage"]),
        protocol=_as_text(flatten({"probe": summary["probe"]})) | files,
        steps=int(steps),
        series_seen=int(series_seen),
        train_seconds=train_seconds,
    )


def _read_versioned(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    check_version(path, content["format_version"])
    return content


@contextmanager
def _noting_damage(run: Run, what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        run.problems.append(f"{what} is left out: it has no {error}")
    except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
        run.problems.append(f"{what} is left out: {error}")


def _as_text(flat: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
    }
