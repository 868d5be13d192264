"""Ranks over datasets, tests between entries, and the critical-difference diagram.

aeon draws one too, but for short names and three or more entries. A sweep has long names and may
hold only one encoder and its control, so here each entry has a row of its own.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata, wilcoxon

from cauker.analysis.output import COLOURS, GREY, INK
from cauker.analysis.plots import named_rows

ALPHA = 0.05
GAP_DECIMALS = 6
"""Gaps that agree this far are equal, and share a rank."""
MOST_ENUMERATED = 13


def p_value(gaps: np.ndarray) -> float:
    """The two-sided Wilcoxon signed-rank test, without the datasets on which there is no gap."""
    gaps = gaps.round(GAP_DECIMALS)
    gaps = gaps[gaps != 0]
    if len(gaps) > MOST_ENUMERATED:
        return float(wilcoxon(gaps).pvalue)
    # SciPy tries every pattern of signs too when ranks tie, but one at a time, for seconds.
    ranks = rankdata(np.abs(gaps))
    signs = 1 - 2 * (np.arange(2 ** len(gaps))[:, None] >> np.arange(len(gaps)) & 1)
    return float(np.mean(np.abs(signs @ ranks) >= abs(np.sign(gaps) @ ranks)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Each p-value, corrected for having made all these tests."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]


def pairwise(accuracies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The p-value of each pair of rows of (entries, datasets), before and after `holm`."""
    firsts, seconds = np.triu_indices(len(accuracies), 1)
    p_values = np.array([p_value(gaps) for gaps in accuracies[firsts] - accuracies[seconds]])
    matrices = np.ones((2, len(accuracies), len(accuracies)))
    matrices[:, firsts, seconds] = matrices[:, seconds, firsts] = p_values, holm(p_values)
    return matrices[0], matrices[1]


def differing(accuracies: np.ndarray) -> np.ndarray:
    return pairwise(accuracies)[1] <= ALPHA


def mean_ranks(accuracies: np.ndarray) -> np.ndarray:
    """1 is best, and entries that tie on a dataset share their ranks."""
    return rankdata(-accuracies, axis=0).mean(axis=1)


def accuracy_matrix(entries: pd.DataFrame) -> np.ndarray:
    """(entries, datasets), from rows of `table.summarise`."""
    return pd.DataFrame(list(entries.by_dataset)).to_numpy()


def cliques(differ: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each longest run of entries of which no two differ."""
    found, reached = [], 0
    for first in range(len(differ)):
        last = max(k for k in range(first, len(differ)) if _alike(differ, first, k))
        if last > max(first, reached):
            found.append((first, last))
            reached = last
    return found


def critical_difference(entries: pd.DataFrame) -> Figure:
    """Rank rows of `table.summarise` on each dataset."""
    accuracies = accuracy_matrix(entries)
    ranks = mean_ranks(accuracies)
    order = np.argsort(ranks, kind="stable")
    ranked, ranks = entries.iloc[order], ranks[order]
    bars = cliques(differing(accuracies[order]))

    figure, (axes,) = named_rows(ranked.label, extra_rows=len(bars) / 2 + 0.5)
    levels = -1 - np.arange(len(bars)) / 2
    top = -1 - len(bars) / 2
    for row, (entry, rank) in enumerate(zip(ranked.itertuples(), ranks, strict=True)):
        colour = COLOURS[1] if entry.source == "published" else COLOURS[0]
        if entry.stage == "untrained" or entry.source in ("control", "reference"):
            colour = GREY
        axes.plot([0, rank, rank], [row, row, top], color=colour, linewidth=0.8)
        axes.plot(rank, row, "o", color=colour)
        place = "axes fraction", "data"
        axes.annotate(f"{rank:.2f}", (1, row), xycoords=place, ha="right", va="center")
    for level, (first, last) in zip(levels, bars, strict=True):
        axes.plot(ranks[[first, last]], [level] * 2, color=INK, linewidth=3.5)
    margin = 0.03 * len(entries)
    axes.set(xlim=(1 - margin, len(entries) + 3 * margin), ylim=(len(entries) - 0.5, top))
    axes.set_xticks(range(1, len(entries) + 1, 1 + len(entries) // 25))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.set_title(f"Mean rank over {accuracies.shape[1]} datasets (1 is best)")
    return figure


def _alike(differ: np.ndarray, first: int, last: int) -> bool:
    return not differ[first : last + 1, first : last + 1].any()
