"""Read evaluation folders, and name each after its encoder."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cauker.analysis.checkpoints import short_names
from cauker.analysis.records import Folder, read_versioned, score_of
from cauker.analysis.table import Score

REFERENCES = {"RawSeries": "raw", "MiniRocket": "minirocket"}


def read_evaluations(names: Mapping[Path, str]) -> list[Folder]:
    """A resampled evaluation has two scores: its means, and then resample 0 alone."""
    folders = []
    for path, name in names.items():
        folders.append(folder := Folder(name=path.name if name == "." else name))
        if not (path / "summary.json").exists():
            folder.status = "unfinished"
            continue
        with folder.noting_damage("summary.json"):
            summary = read_versioned(path / "summary.json")
            folder.seed = int(summary["seed"])
            folder.scores = _scores(summary, run=folder.name, seed=folder.seed)
            folder.status = "finished"
    titles = _titles([score for folder in folders for score in folder.scores])
    for folder in folders:
        folder.scores = [_titled(score, titles) for score in folder.scores]
    return folders


def _scores(summary: Mapping[str, Any], *, run: str, seed: int) -> list[Score]:
    encoder = dict(summary["encoder"])
    architecture, untrained = str(encoder["architecture"]), bool(summary.get("untrained"))
    if untrained:
        del encoder["weights"]  # They follow the seed, and seeds are averaged.
    # The command records a checkpoint, which is null for the shipped encoder. Python records none.
    has_checkpoint = "checkpoint" in summary and not untrained
    checkpoint = str(summary["checkpoint"] or "pretrained") if has_checkpoint else ""
    source = "control" if untrained else "reference" if architecture in REFERENCES else "evaluation"
    score = score_of(
        summary,
        {"encoder": json.dumps(encoder, sort_keys=True), "checkpoint": checkpoint},
        resamples=int(summary.get("resamples", 1)),
        shots=summary.get("shots") and int(summary["shots"]),
        source=source,
        run=run,
        seed=seed,
        seeds={"seed": str(seed)},
        architecture=architecture,
        parameters=int(encoder.get("parameters") or 0) or None,
    )
    if score.resamples == 1 or score.shots:
        return [score]
    official = {
        row["dataset"]: float(row["by_resample"][0]["accuracy"]) for row in summary["results"]
    }
    return [score, replace(score, accuracies=official, resamples=1)]


def _titles(scores: list[Score]) -> dict[str, str]:
    """Each encoder goes by its checkpoint or architecture, and by its folder if that is shared."""
    firsts = {score.settings["encoder"]: score for score in reversed(scores)}
    paths = sorted({score.settings["checkpoint"] for score in firsts.values()} - {""})
    short = dict(zip(paths, short_names(paths), strict=True)) if paths else {}

    def title(score: Score) -> str:
        name = short.get(score.settings["checkpoint"]) or score.architecture
        if score.source == "reference":
            return REFERENCES[score.architecture]
        return f"untrained {name}" if score.source == "control" else name

    uses = Counter(map(title, firsts.values()))
    return {
        encoder: title(score) + f" ({score.run})" * (uses[title(score)] > 1)
        for encoder, score in firsts.items()
    }


def _titled(score: Score, titles: Mapping[str, str]) -> Score:
    settings = dict(score.settings)
    del settings["checkpoint"]
    settings["model"] = titles[settings.pop("encoder")]
    return replace(score, settings=settings)
