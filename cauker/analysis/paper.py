"""The accuracies that the CauKer paper reports, each a mean over all 128 UCR datasets.

They get panels and a column of their own, never a place on our axes: a mean over other datasets is
on another scale.
"""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cauker.analysis.groups import Curve, Group, partition

ENDLESS = 1e15


@dataclass(frozen=True, kw_only=True)
class Published:
    study: str
    """generators, data, models or corpora."""
    model: str
    parameters: int
    corpus: str
    corpus_size: int
    accuracy: float


@cache
def published() -> tuple[Published, ...]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return tuple(
            Published(
                study=row["study"],
                model=row["model"],
                parameters=int(row["parameters"]),
                corpus=row["corpus"],
                corpus_size=int(row["corpus_size"]),
                accuracy=float(row["accuracy_percent"]),
            )
            for row in csv.DictReader(file)
        )


def of_families(study: str, groups: Sequence[Group]) -> list[Published]:
    """One study's figures for Mantis, MOMENT or both, whichever `groups` hold."""
    families = {family(group.settings["model"]) for group in groups}
    return [row for row in published() if row.study == study and family(row.model) in families]


def counterparts(group: Group) -> list[float]:
    """The paper's figures for this model, corpus and size. It gives up to three for one cell."""
    return sorted(
        {
            row.accuracy
            for row in published()
            if _same_model(row, group) and row.corpus == corpus(group) and _same_size(row, group)
        }
    )


def nearest(groups: Sequence[Group]) -> list[Published | None]:
    """For each, the paper's figure for its family of model and kind of corpus, nearest in size.

    A comparison of corpora takes all its figures from the one table that made it. Otherwise a
    change of model between the rows would pass for an effect of the corpus.
    """
    corpora = set(map(corpus, groups))
    if corpora & ({row.corpus for row in published() if row.study == "generators"} - {"cauker"}):
        studies = ["generators"]
    elif "forecasting" in corpora or any(g.settings["data"] == "uea_100k" for g in groups):
        studies = ["corpora"]
    else:
        studies = ["data", "models"]
    rows = [row for row in published() if row.study in studies]

    def find(group: Group) -> Published | None:
        def distance(row: Published) -> list[float]:
            return [
                abs(math.log(getattr(row, name) / (group.amount(name) or ENDLESS)))
                for name in ("parameters", "corpus_size")
            ]

        kind = family(group.settings["model"]), corpus(group)
        alike = [row for row in rows if (family(row.model), row.corpus) == kind]
        return min(alike, key=distance, default=None)

    return list(map(find, groups))


def mirrors(line: Sequence[Published], curve: Curve) -> bool:
    """Whether the paper's `line` holds fixed what `curve` holds fixed."""
    row, group = line[0], curve.groups[0]
    if (family(row.model), row.corpus) != (family(group.settings["model"]), corpus(group)):
        return False
    return _same_size(row, group) if curve.amount == "parameters" else _same_model(row, group)


def curves(amount: str, groups: Sequence[Group]) -> list[list[Published]]:
    """The paper's curves against `amount` that are nearest to those of `groups`."""
    if amount == "corpus_size":
        rows = of_families("data", groups)
        covered = {row.model for row in rows}
        rows += [row for row in of_families("models", groups) if row.model not in covered]
        wanted = {row.model for row in rows if any(_same_model(row, group) for group in groups)}
        rows = [row for row in rows if row.model in (wanted or covered)]
        lines = partition(rows, lambda row: (row.model, row.corpus))
    elif amount == "parameters":
        rows = of_families("models", groups)
        lines = partition(rows, lambda row: (family(row.model), row.corpus, row.corpus_size))
    else:
        return []
    corpora = {corpus(group) for group in groups}
    return [line for line in lines if line[0].corpus in corpora] or lines


def family(model: str) -> str:
    return model.split("_")[0]


def corpus(group: Group) -> str:
    """The paper's name for the kind of data that a group was trained on."""
    kind, generator = group.settings["data"].split("_")[0], group.settings["generator"]
    return generator if kind == "cauker" and generator not in ("", "released", "paper") else kind


def _same_model(row: Published, group: Group) -> bool:
    return family(row.model) == family(group.settings["model"]) and math.isclose(
        row.parameters, group.amount("parameters"), rel_tol=0.01
    )


def _same_size(row: Published, group: Group) -> bool:
    return math.isclose(row.corpus_size, group.amount("corpus_size"), rel_tol=0.02)
