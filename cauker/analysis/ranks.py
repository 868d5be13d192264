"""The critical-difference diagram, on SciPy's tests.

aeon draws one too, but for short names and three or more entries. A sweep has long names and may
hold only one encoder and its control, so here each entry has a row of its own.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata, wilcoxon

from cauker.analysis.output import COLOURS, GREY, INK
from cauker.analysis.plots import named_rows

ALPHA = 0.05


def differing(accuracies: np.ndarray) -> np.ndarray:
    """Which pairs of rows of (entries, datasets) differ: two-sided Wilcoxon, Holm's correction."""
    pairs = list(combinations(range(len(accuracies)), 2))
    p_values = [_p_value(accuracies[first] - accuracies[second]) for first, second in pairs]
    differ = np.zeros((len(accuracies),) * 2, dtype=bool)
    for passed, index in enumerate(np.argsort(p_values)):
        if p_values[index] > ALPHA / (len(pairs) - passed):
            break
        differ[pairs[index]] = True
    return differ | differ.T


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
    accuracies = pd.DataFrame(list(entries.by_dataset)).to_numpy()
    ranks = rankdata(-accuracies, axis=0).mean(axis=1)
    order = np.argsort(ranks, kind="stable")
    ranked, ranks = entries.iloc[order], ranks[order]
    bars = cliques(differing(accuracies[order]))

    figure, (axes,) = named_rows(ranked.configuration, extra_rows=len(bars) / 2 + 0.5)
    levels = -1 - np.arange(len(bars)) / 2
    top = -1 - len(bars) / 2
    for row, (stage, rank) in enumerate(zip(ranked.stage, ranks, strict=True)):
        colour = GREY if stage == "untrained" else COLOURS[0]
        axes.plot([0, rank, rank], [row, row, top], color=colour, linewidth=0.8)
        axes.plot(rank, row, "o", color=colour)
        place = "axes fraction", "data"
        axes.annotate(f"{rank:.2f}", (1, row), xycoords=place, ha="right", va="center")
    for level, (first, last) in zip(levels, bars, strict=True):
        axes.plot(ranks[[first, last]], [level] * 2, color=INK, linewidth=3.5)
    margin = 0.03 * len(entries)
    axes.set(xlim=(1 - margin, len(entries) + 3 * margin), ylim=(len(entries) - 0.5, top))
    axes.set_xticks(range(1, len(entries) + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.set_title(f"Mean rank over {accuracies.shape[1]} datasets (1 is best)")
    return figure


def _alike(differ: np.ndarray, first: int, last: int) -> bool:
    return not differ[first : last + 1, first : last + 1].any()


def _p_value(gaps: np.ndarray) -> float:
    gaps = gaps.round(9)
    gaps = gaps[gaps != 0]
    if len(gaps) == 0:
        return 1.0
    return float(wilcoxon(gaps, method="exact" if len(gaps) <= 50 else "approx").pvalue)
