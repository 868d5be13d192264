"""The accuracies that the CauKer paper reports, each a mean over all 128 UCR datasets.

They get panels and a column of their own, never a place on our axes: a mean over other datasets is
on another scale. Functions take rows of `table.summarise`.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

ENDLESS = 1e15
CAUKER_GENERATORS = ("", "released", "paper")
TOLERANCES = {"parameters": 0.01, "corpus_size": 0.02}
"""The paper rounds its sizes."""
HELD = {"corpus_size": "parameters", "parameters": "corpus_size"}
"""What stays the same along the paper's curves against each amount."""


@cache
def published() -> pd.DataFrame:
    """A row for each figure. Its `study` is generators, data, models or corpora."""
    figures = pd.read_csv(Path(__file__).with_suffix(".csv"))
    return figures.rename(columns={"accuracy_percent": "accuracy"})


def matches(figures: pd.DataFrame, entry: pd.Series, *sizes: str) -> pd.DataFrame:
    """The figures for the entry's architecture and kind of corpus, at the same `sizes`."""
    same = (figures.architecture == entry.architecture) & (figures.corpus == _corpus(entry))
    for size in sizes:
        same &= np.isclose(entry[size], figures[size], rtol=TOLERANCES[size])
    return figures[same]


def counterparts(entry: pd.Series) -> list[float]:
    """The paper's figures for this model, corpus and size. It gives up to three for one cell."""
    return sorted(set(matches(published(), entry, *TOLERANCES).accuracy))


def nearest(entries: pd.DataFrame) -> pd.DataFrame:
    """The figure nearest in size for each entry that has one, under the entry's index.

    A comparison of corpora takes all its figures from the one table that made it. Otherwise a
    change of model between the rows would pass for an effect of the corpus.
    """
    figures, corpora = published(), entries.apply(_corpus, axis=1)
    baselines = set(figures.corpus[figures.study == "generators"]) - {"cauker"}
    if corpora.isin(baselines).any():
        studies = ["generators"]
    elif ((corpora == "forecasting") | (corpora == "uea") & (entries.corpus_size == 1e5)).any():
        studies = ["corpora"]
    else:
        studies = ["data", "models"]
    figures, found = figures[figures.study.isin(studies)], {}
    for index, entry in entries.iterrows():
        sizes = entry[list(TOLERANCES)].astype(float).fillna(ENDLESS)
        distances = np.abs(np.log(matches(figures, entry)[sizes.index] / sizes))
        if len(distances):
            found[index] = distances.sort_values(list(TOLERANCES)).index[0]
    return figures.loc[list(found.values())].set_axis(list(found))


def curves(amount: str, entries: pd.DataFrame) -> list[pd.DataFrame]:
    """The paper's curves against `amount` that are nearest to those through `entries`."""
    if amount not in HELD:
        return []
    figures = published()[published().architecture.isin(entries.architecture)]
    rows = figures[figures.study == "models"]
    if amount == "corpus_size":
        # The study of data has the longer curves, but only one size of each architecture.
        data = figures[figures.study == "data"]
        rows = pd.concat([data, rows[~rows.model.isin(data.model)]])
        ours, theirs = entries.parameters.to_numpy(), rows[["parameters"]].to_numpy()
        same_size = np.isclose(ours, theirs, rtol=TOLERANCES["parameters"]).any(axis=1)
        rows = rows[same_size] if same_size.any() else data
    same_corpus = rows.corpus.isin(entries.apply(_corpus, axis=1))
    rows = rows[same_corpus] if same_corpus.any() else rows
    return [line for _, line in rows.groupby(["architecture", "corpus", HELD[amount]], sort=False)]


def _corpus(entry: pd.Series) -> str:
    """The paper names a baseline's corpus after its generator."""
    is_baseline = entry.corpus == "cauker" and entry.generator not in CAUKER_GENERATORS
    return entry.generator if is_baseline else entry.corpus
