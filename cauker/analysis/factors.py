"""A UMAP of the embeddings of series that differ in one known factor: frequency, slope or bias."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from cauker.analysis.output import COLOURS, save_figure, save_table, style, wrap
from cauker.encoder import SeriesEncoder
from cauker.generator import KernelSynth
from cauker.generator.kernels import RBF, Periodic

LENGTH = 512
RANGES = {"frequency": (50, 500), "slope": (0.1, 10), "bias": (-5, 5)}
UNITS = {"frequency": "Period (steps)", "slope": "Slope", "bias": "Bias"}
COMBINED = "combined"
NEIGHBOURS = 15


def factor_series(*, levels: int, repeats: int, seed: int) -> dict[str, tuple[Tensor, np.ndarray]]:
    """For each factor, (levels * repeats, 512) series and the factor's value in each."""
    size = levels * repeats
    values = {name: np.linspace(*ends, levels).repeat(repeats) for name, ends in RANGES.items()}

    def draw(kernel: Periodic | RBF, count: int, start: int) -> Tensor:
        return KernelSynth(LENGTH, kernels=[kernel], max_kernels=1)(count, seed=seed, start=start)

    periodic = [
        draw(Periodic(period=float(values["frequency"][start])), repeats, start)
        for start in range(0, size, repeats)
    ]
    # The paper does not say what varies at one slope or bias. Here it is a smooth wiggle.
    wiggles = 0.1 * draw(RBF(length_scale=0.1), 2 * size, size)
    slope, bias = (torch.from_numpy(values[name]).float()[:, None] for name in ("slope", "bias"))
    series = {
        "frequency": torch.cat(periodic),
        "slope": wiggles[:size] + slope * torch.linspace(0, 1, LENGTH),
        "bias": wiggles[size:] + bias,
    }
    return {name: (series[name], values[name]) for name in RANGES}


def project(embeddings: Tensor, seed: int) -> np.ndarray:
    """(n, features) to (n, 2), by UMAP at its default settings."""
    import umap

    neighbours = min(NEIGHBOURS, len(embeddings) - 1)
    reducer = umap.UMAP(n_neighbors=neighbours, metric="precomputed", random_state=seed, n_jobs=1)
    # Given features, UMAP would call its distance function from Python for every pair.
    distances = torch.cdist(embeddings.double(), embeddings.double()).fill_diagonal_(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "using precomputed metric")
        warnings.filterwarnings("ignore", "compatibility_layout was not set")
        return reducer.fit_transform(distances.numpy())


@style()
def factor_maps(
    encoders: Iterable[tuple[str, SeriesEncoder]],
    out: Path,
    *,
    levels: int = 20,
    repeats: int = 30,
    seed: int = 0,
) -> None:
    """Write the figure `umap`, with a row for each named encoder, and umap.csv."""
    factors = factor_series(levels=levels, repeats=repeats, seed=seed)
    maps = {}
    for name, encoder in encoders:
        views = {factor: encoder.embed(series) for factor, (series, _) in factors.items()}
        views[COMBINED] = torch.cat(list(views.values()))
        maps[name] = {view: project(embeddings, seed) for view, embeddings in views.items()}

    figure = Figure(figsize=(11, 3.5 * len(maps)), layout="constrained")
    rows = []
    blocks = figure.subfigures(len(maps), squeeze=False)[:, 0]
    for block, (name, points) in zip(blocks, maps.items(), strict=True):
        block.suptitle(wrap(name, 130), x=0.004, ha="left", weight="bold", size=10)
        *panels, last = block.subplots(1, len(points), subplot_kw={"xticks": [], "yticks": []})
        together = np.split(points[COMBINED], len(factors))
        for index, (factor, (_, values)) in enumerate(factors.items()):
            dots = panels[index].scatter(*points[factor].T, c=values, s=7, linewidths=0)
            panels[index].set_title(factor.capitalize())
            block.colorbar(dots, ax=panels[index], label=UNITS[factor], location="bottom")
            last.scatter(*together[index].T, c=COLOURS[index], s=7, linewidths=0, label=factor)
            for view, places in (factor, points[factor]), (COMBINED, together[index]):
                rows += [(name, view, factor, *row) for row in zip(values, *places.T, strict=True)]
        last.set_title("All three")
        last.legend(loc="upper left", bbox_to_anchor=(0, 0), markerscale=2).set_in_layout(False)
    columns = ["checkpoint", "view", "factor", "value", "x", "y"]
    save_table(pd.DataFrame(rows, columns=columns), out / "umap.csv")
    save_figure(figure, out / "umap")
