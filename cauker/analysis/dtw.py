"""Pairwise DTW distances, ordered by hierarchical clustering.

The warping is unconstrained, so the time grows with the squares of both count and length.
"""

from pathlib import Path

import numpy as np
import torch
from aeon.distances import dtw_pairwise_distance
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram, fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform

from cauker.analysis.output import GREY, save_figure, save_table, style
from cauker.errors import InputError

MAX_SERIES = 2000
MAX_CELLS = 10**12


def dtw_distances(series: np.ndarray) -> np.ndarray:
    """(n, n) root of the least summed squared difference between rows of (n, length)."""
    count, length = series.shape
    if not 2 <= count <= MAX_SERIES or count * (count - 1) // 2 * length**2 > MAX_CELLS:
        raise InputError(
            f"DTW takes 2 to {MAX_SERIES} series and at most {MAX_CELLS:.0e} pairs of points, not "
            f"{count} series of length {length}: lower dtw.size or generator.length"
        )
    return np.sqrt(dtw_pairwise_distance(series.astype(np.float64), n_jobs=torch.get_num_threads()))


@style()
def clustered_dtw(
    series: np.ndarray, out: Path, *, clusters: int = 8, standardise: bool = True
) -> None:
    """Write the figure `dtw`, and its matrix as dtw.csv, for (n, length) series."""
    series = series.astype(np.float64)
    if standardise:
        spread = series.std(axis=1, keepdims=True)
        series = (series - series.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)
    distances = dtw_distances(series)
    pairs = squareform(distances, checks=False)
    tree = linkage(pairs, method="average", optimal_ordering=True)
    order = leaves_list(tree)
    membership = fcluster(tree, clusters, criterion="maxclust")[order]
    ordered = distances[np.ix_(order, order)]

    figure = Figure(figsize=(6.6, 6.4), layout="constrained")
    above, axes = figure.subplots(2, height_ratios=[1, 6])
    dendrogram(tree, ax=above, no_labels=True, color_threshold=0, above_threshold_color=GREY)
    above.collections[0].set_linewidth(0.7)
    above.set_axis_off()
    kind = "standardised series" if standardise else "series"
    above.set_title(f"DTW between {len(series)} {kind}, in the order of their clusters")
    # A few outliers would otherwise take the whole colour range.
    norm = Normalize(0, np.quantile(pairs, 0.95))
    image = axes.imshow(ordered, cmap="magma", norm=norm, aspect="auto", interpolation="nearest")
    for cluster in np.unique(membership):
        low, high = np.flatnonzero(membership == cluster)[[0, -1]] + [-0.5, 0.5]
        axes.plot([low, high, high, low, low], [low, low, high, high, low], "w", linewidth=1)
    axes.set(xlabel="Series", ylabel="Series")
    figure.colorbar(image, ax=axes, label="DTW distance", extend="max")
    save_figure(figure, out / "dtw")
    rows = ([*row[:2], *row[2]] for row in zip(order, membership, ordered.tolist(), strict=True))
    save_table(rows, ["series", "cluster", *map(str, order)], out / "dtw.csv")
