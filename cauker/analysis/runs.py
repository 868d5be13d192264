"""Read the run folders of a sweep."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from cauker.analysis.labels import CHOICES, Settings
from cauker.analysis.records import Folder, as_text, read_versioned, score_of
from cauker.analysis.table import Score
from cauker.files import flatten
from cauker.training.folder import BOOKKEEPING, SCORING, is_under

# Each summary says how it was scored, and on which files, wherever they lay.
IGNORED = (*BOOKKEEPING, *SCORING, "score.every_steps", "score.every_epochs")
CORPORA = {"GeneratedCorpus": "cauker", "ArchiveCorpus": "uea", "WindowCorpus": "forecasting"}


def read_run(folder: Path, name: str) -> Folder:
    run = Folder(name=name)
    with run.noting_damage("run.json"):
        record = read_versioned(folder / "run.json")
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
    with run.noting_damage("config.yaml"):
        config = flatten(yaml.load((folder / "config.yaml").read_bytes(), yaml.CSafeLoader))
        of_run["seeds"] = as_text({key: config[key] for key in config if _is_seed(key)})
        settings = _settings(config) | {key: str(record.get(key) or "") for key in CHOICES}
        for path in sorted((folder / "scores").glob("[!.]*/summary.json")):
            with run.noting_damage(f"scores/{path.parent.name}"):
                run.scores.append(_read_score(path, settings, **of_run))
    if record.get("error"):
        run.problems.append(str(record["error"]))
    return run


def _read_score(path: Path, settings: Settings, **of_run: Any) -> Score:
    summary = read_versioned(path)
    steps, series_seen, train_seconds = (
        float(summary["training"][key]) for key in ("steps", "series_seen", "train_seconds")
    )
    if not all(0 <= amount < math.inf for amount in (steps, series_seen, train_seconds)):
        raise ValueError("its record of the training is negative or not finite")
    # Users' own networks and corpora go by their classes.
    own_network = settings.get("model._target_", settings["model"])
    corpus = settings.get("data._target_", settings["data"]).rpartition(".")[-1]
    return score_of(
        summary,
        settings,
        stage=path.parent.name,
        architecture=str((summary.get("encoder") or {}).get("architecture") or own_network),
        corpus=CORPORA.get(corpus, corpus),
        steps=int(steps),
        series_seen=int(series_seen),
        train_seconds=train_seconds,
        **of_run,
    )


def _settings(flat: Mapping[str, Any]) -> Settings:
    """Leave out what may differ between the repeats of one entry."""
    return as_text(
        {key: flat[key] for key in flat if not (_is_seed(key) or is_under(key, IGNORED))}
    )


def _is_seed(key: str) -> bool:
    return key.rpartition(".")[-1] == "seed"
