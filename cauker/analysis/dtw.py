"""Pairwise DTW distances, ordered by hierarchical clustering.

The warping is unconstrained, so the time grows with the squares of both count and length.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from aeon.distances import dtw_pairwise_distance
from matplotlib.colors import FuncNorm
from matplotlib.figure import Figure
from numba import NumbaTypeSafetyWarning
from scipy.cluster.hierarchy import dendrogram, fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform
from tqdm import tqdm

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
    series, squared = np.ascontiguousarray(series, dtype=np.float64), np.zeros((count, count))
    # Given the whole triangle, aeon would leave its first thread most of the work.
    progress = tqdm(total=count * (count - 1) // 2, unit="pair", leave=False, disable=None)
    with progress, warnings.catch_warnings(action="ignore", category=NumbaTypeSafetyWarning):
        for row in range(1, count):
            squared[:row, row, None] = dtw_pairwise_distance(
                series[:row], series[row, None], n_jobs=torch.get_num_threads()
            )
            progress.update(row)
    return np.sqrt(squared + squared.T)


@style()
def clustered_dtw(
    series: np.ndarray, out: Path, *, clusters: int = 8, standardise: bool = False
) -> None:
    """Write the figure `dtw`, and its matrix as dtw.csv, for (n, length) series."""
    series = series.astype(np.float64)
    if standardise:
        spread = series.std(axis=1, keepdims=True)
        series = (series - series.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)
    distances = dtw_distances(series)
    pairs = squareform(distances, checks=False)
    # Distances span orders of magnitude. Unscaled, each outlier would be a cluster of its own.
    tree = linkage(np.log1p(pairs), method="ward", optimal_ordering=True)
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
    low, high = np.quantile(pairs, [0.02, 0.98])
    norm = FuncNorm((np.log1p, np.expm1), vmin=low, vmax=max(high, low + 1e-6))
    image = axes.imshow(ordered, cmap="magma", norm=norm, aspect="auto", interpolation="nearest")
    for cluster in np.unique(membership):
        first, last = np.flatnonzero(membership == cluster)[[0, -1]] + [-0.5, 0.5]
        corners = [first, first, last, last, first, first]
        axes.plot(corners[1:], corners[:-1], "w", linewidth=1)
    axes.set(xlabel="Series", ylabel="Series")
    ticks = [float(f"{tick - 1:.2g}") for tick in np.geomspace(low + 1, high + 1, 8)[1:-1]]
    figure.colorbar(image, ax=axes, label="DTW distance", extend="both", ticks=ticks, format="%g")
    save_figure(figure, out / "dtw")
    index = pd.MultiIndex.from_arrays([order, membership], names=["series", "cluster"])
    save_table(pd.DataFrame(ordered, index, order).reset_index(), out / "dtw.csv")
