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

from cauker.analysis.labels import CHOICES, Settings
from cauker.analysis.table import Score
from cauker.errors import InputError
from cauker.files import check_version, flatten
from cauker.training.folder import BOOKKEEPING, FORMAT_VERSION, RESULTS, SCORING, is_under

# Each summary says how it was scored, and on which files, wherever they lay.
IGNORED = (*BOOKKEEPING, *SCORING, "score.every_steps", "score.every_epochs")
CORPORA = {"GeneratedCorpus": "cauker", "ArchiveCorpus": "uea", "WindowCorpus": "forecasting"}


@dataclass(kw_only=True)
class Run:
    name: str
    status: str = "unreadable"
    seed: int | None = None
    scores: list[Score] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def stages(self) -> list[str]:
        return [score.stage for score in self.scores]

    @property
    def complete(self) -> bool:
        return "final" in self.stages and not self.problems


def read_sweep(sweep: Path) -> list[Run]:
    if not sweep.is_dir():
        raise InputError(f"{sweep} is not a folder")
    runs = []
    for folder, children, files in os.walk(sweep):
        if is_run := "run.json" in files:
            runs.append(_read_run(Path(folder), Path(folder).relative_to(sweep).as_posix()))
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
        overrides = (text.lstrip("+~").partition("=")[::2] for text in record.get("overrides", []))
        of_run: dict[str, Any] = {
            "run": name,
            "seed": run.seed,
            "parameters": int(record.get("parameters") or 0) or None,
            "corpus_size": int(record.get("corpus_size") or 0) or None,
            "overrides": _settings(dict(overrides)),
            "swept": _settings(record.get("swept") or {}),
        }
    if run.problems:
        return run
    with _noting_damage(run, "config.yaml"):
        config = flatten(yaml.load((folder / "config.yaml").read_bytes(), yaml.CSafeLoader))
        of_run["seeds"] = _as_text({key: config[key] for key in config if _is_seed(key)})
        settings = _settings(config) | {key: str(record.get(key) or "") for key in CHOICES}
        for path in sorted((folder / "scores").glob("[!.]*/summary.json")):
            with _noting_damage(run, f"scores/{path.parent.name}"):
                run.scores.append(_read_score(path, settings, **of_run))
    if record.get("error"):
        run.problems.append(str(record["error"]))
    return run


def _read_score(path: Path, settings: Settings, **of_run: Any) -> Score:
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
    protocol = _as_text(flatten({"probe": summary["probe"]}))
    protocol["dataset_files"] = f"{zlib.crc32(checksums.encode()):08x}"
    # Users' own networks and corpora go by their classes.
    own_network = settings.get("model._target_", settings["model"])
    corpus = settings.get("data._target_", settings["data"]).rpartition(".")[-1]
    return Score(
        settings=settings | protocol,
        accuracies=accuracies,
        coverage=str(summary["coverage"]),
        stage=path.parent.name,
        architecture=str((summary.get("encoder") or {}).get("architecture") or own_network),
        corpus=CORPORA.get(corpus, corpus),
        steps=int(steps),
        series_seen=int(series_seen),
        train_seconds=train_seconds,
        **of_run,
    )


def _read_versioned(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    check_version(path, content["format_version"], FORMAT_VERSION)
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


def _settings(flat: Mapping[str, Any]) -> Settings:
    """Leave out what may differ between the repeats of one entry."""
    return _as_text(
        {key: flat[key] for key in flat if not (_is_seed(key) or is_under(key, IGNORED))}
    )


def _is_seed(key: str) -> bool:
    return key.rpartition(".")[-1] == "seed"


def _as_text(flat: Mapping[str, Any]) -> Settings:
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
    }
