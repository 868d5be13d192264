"""Join entries into curves of accuracy against an amount: data, parameters or training."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from cauker.analysis.fits import PowerLaw, fit_power_law
from cauker.analysis.labels import Settings, differing_keys, labels

DURATION = r"trainer\.max_(steps|epochs|time)"
SET_BY = {
    "corpus_size": r"data(\.(.+\.)?(size|fraction))?",
    "parameters": r"model(\.(?!_target_).+)?",
    "series_seen": DURATION,
    "train_seconds": DURATION,
}
"""The settings that may change along a curve against each amount. All others must agree."""


@dataclass(frozen=True, kw_only=True)
class Curve:
    label: str
    points: pd.DataFrame
    """Rows of `summarise`, from the least amount to the most."""
    law: PowerLaw | None


def find_curves(means: pd.DataFrame, amount: str) -> list[Curve]:
    """The curves against `amount` through the rows of `summarise`."""
    points = means[(means.stage != "untrained") & (means[amount] > 0)]
    finals = points[points.stage == "final"]
    if SET_BY[amount] == DURATION:
        # A run scored as it trained is a line. Runs scored only at the end form one together.
        has_history = points.duplicated("entry", keep=False)
        lines = [line for _, line in points[has_history].groupby("entry", sort=False)]
        lines += _lines(points[~has_history & (points.stage == "final")], amount)
    else:
        lines = list(_lines(finals, amount))
    lines = [line for line in lines if line[amount].nunique() > 1]
    is_fitted = bool(lines)
    if amount == "train_seconds" and not lines:
        # No run was made longer for its own sake, so show what each one cost, with no fit.
        lines = list(_lines(finals, "corpus_size"))

    lines = [line.sort_values(amount) for line in lines]
    names = labels(list(map(_held, lines)), set().union(*means.overrides, *means.swept))
    return [
        Curve(
            label=name.short,
            points=line,
            law=fit_power_law(*line[[amount, "accuracy"]].to_numpy().T) if is_fitted else None,
        )
        for name, line in zip(names, lines, strict=True)
    ]


def _lines(points: pd.DataFrame, amount: str) -> Iterator[pd.DataFrame]:
    keys = set().union(*points.varied)
    free = {key for key in keys if re.fullmatch(SET_BY[amount], key)}
    for family in _agreeing(points, keys - free):
        # What differs at one size, such as a swept dropout, does not set the size.
        sizes = family.groupby(amount, dropna=False).varied
        crossed = set().union(*(differing_keys(list(varied)) for _, varied in sizes))
        yield from _agreeing(family, crossed) if crossed else [family]


def _agreeing(points: pd.DataFrame, keys: set[str]) -> list[pd.DataFrame]:
    values = points.varied.map(lambda varied: tuple(map(varied.get, keys)))
    return [part for _, part in points.groupby([values, "architecture", "corpus"], sort=False)]


def _held(line: pd.DataFrame) -> Settings:
    """The settings that hold along a line. A model or corpus that grows goes by its kind."""
    first, moving = line.iloc[0], differing_keys(list(line.varied))
    if line.corpus_size.nunique() > 1:
        moving = {*moving, "data"}  # its config's name may hold a size that was overridden
    kinds = {"model": first.architecture, "data": first.corpus}
    return kinds | {key: value for key, value in first.varied.items() if key not in moving}
