"""A picture of a generator: its kernels, means and graphs, and the series that come out.

The series and graphs are the first of the corpus, not picked for their looks. Each panel has its
own vertical scale.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from cauker.analysis.output import COLOURS, GREY, INK, save_figure, save_table, style
from cauker.generator import Graphs, KernelSynth, SeriesGenerator, keyed
from cauker.generator.causal import GraphGenerator
from cauker.generator.kernel_bank import Compositions, KernelBank
from cauker.generator.roots import Roots

COLUMNS = 6
SERIES_ROWS = 4
MAX_KINDS = 8
COVARIANCE_POINTS = 256
MAX_CHANNELS = 6


@style()
def gallery(generator: SeriesGenerator, out: Path, *, seed: int = 0) -> None:
    """Write the figure `gallery`, and the series of its last block as gallery.csv."""
    roots: Roots | None = getattr(generator, "roots", None)
    # One series of each group, since siblings look alike.
    starts = range(0, COLUMNS * SERIES_ROWS * generator.group_size, generator.group_size)
    series = torch.cat([generator(1, seed=seed, start=start) for start in starts]).cpu().numpy()
    blocks: list[tuple[str, float, Any]] = []
    if roots:
        blocks.append(("Kernels: covariance and draws", 1.2, lambda b: _kernels(b, roots, seed)))
    if roots and roots.means:
        blocks.append(("Means", 1.15, lambda block: _means(block, roots, seed)))
    if isinstance(generator, GraphGenerator):
        title = "Causal graphs: roots are squares, and coloured nodes are observed"
        blocks.append((title, 2.5, lambda block: _graphs(block, generator, seed)))
    blocks.append(("Series", 2.8, lambda block: _series(block, series)))

    heights = [height for _, height, _ in blocks]
    figure = Figure(figsize=(11, sum(heights)), dpi=110, layout="constrained")
    parts = figure.subfigures(len(blocks), squeeze=False, height_ratios=heights, hspace=0.03)
    for part, (title, _, draw) in zip(parts[:, 0], blocks, strict=True):
        part.suptitle(title, x=0.004, ha="left", weight="bold", size=10.5)
        draw(part)
    save_figure(figure, out / "gallery")
    save_table(pd.DataFrame(series, index=starts).reset_index(names="series"), out / "gallery.csv")


def _kernels(block: SubFigure, roots: Roots, seed: int) -> None:
    names = list(dict.fromkeys(map(_kind, roots.kernels)))[:MAX_KINDS]
    kinds = [[kernel for kernel in roots.kernels if _kind(kernel) == name] for name in names]
    panels = block.subplots(1, 2 * len(kinds), width_ratios=[1, 1.15] * len(kinds)).reshape(-1, 2)
    for (matrix, paths), kind in zip(panels, kinds, strict=True):
        # The one whose structure shows best at this size.
        kernel = max(kind, key=lambda one: -abs(getattr(one, "period", 0) - roots.length / 3))
        bank = KernelBank.of([kernel], roots.length)
        alone = Compositions(torch.zeros(1, 1, dtype=torch.int64), torch.zeros(1, 1).bool())
        covariance = bank.covariances(alone)[0].numpy()
        stride = -(-roots.length // COVARIANCE_POINTS)
        least = covariance.min() if np.ptp(covariance) else 0
        matrix.imshow(covariance[::stride, ::stride], cmap="Blues", vmin=least)
        matrix.set_title(_kind(kernel), size=9)
        matrix.set_axis_off()
        matrix.set_anchor("N")
        draws = KernelSynth(roots.length, kernels=[kernel], max_kernels=1)(3, seed=seed)
        _lines(paths, draws.numpy(), COLOURS)


def _means(block: SubFigure, roots: Roots, seed: int) -> None:
    means = roots.means[:MAX_KINDS]
    keys = keyed.group_keys(seed, 0, 3, torch.device("cpu"))
    for axes, mean in zip(block.subplots(1, len(means), squeeze=False)[0], means, strict=True):
        _lines(axes, mean.draw(keys, torch.linspace(0, 1, roots.length)).numpy(), COLOURS)
        axes.set_title(_kind(mean), size=9)


def _graphs(block: SubFigure, generator: GraphGenerator, seed: int) -> None:
    series, graphs = generator.channels(2, seed=seed)
    shown = min(generator.group_size, MAX_CHANNELS)
    grid = block.add_gridspec(shown, 4, width_ratios=[1.35, 1] * 2)
    for index in range(2):
        _graph(block.add_subplot(grid[:, 2 * index]), graphs, index, shown)
        for channel in range(shown):
            axes = block.add_subplot(grid[channel, 2 * index + 1])
            _lines(axes, series[index, channel, None].cpu().numpy(), COLOURS[channel:])


def _graph(axes: Axes, graphs: Graphs, index: int, shown: int) -> None:
    nodes = int(graphs.wiring.exists[index].sum())
    adjacency = graphs.adjacency[index, :nodes, :nodes].cpu().numpy()
    places = layered_places(adjacency)
    observed = graphs.observed[index, :shown].tolist()
    for parent, child in np.argwhere(adjacency):
        arrow = {"arrowstyle": "-|>", "color": "#aab2bc", "linewidth": 0.6, "mutation_scale": 7}
        arrow |= {"shrinkA": 4, "shrinkB": 5, "connectionstyle": "arc3,rad=0.12"}
        axes.annotate("", places[child], places[parent], arrowprops=arrow, zorder=1)
    for node, place in enumerate(places):
        is_root, seen = not adjacency[:, node].any(), node in observed
        colour = COLOURS[observed.index(node)] if seen else "white"
        edge = colour if seen else GREY
        axes.plot(*place, "s" if is_root else "o", ms=9 if seen else 7, mfc=colour, mec=edge)
        if seen and not is_root and not graphs.on_edges:
            name = graphs.activation_names[int(graphs.activation[index, node])]
            offset: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 8}
            axes.annotate(name, place, (0, 7), color=INK, **offset).set_in_layout(False)
    axes.margins(0.08, 0.12)
    axes.set_axis_off()


def layered_places(adjacency: np.ndarray) -> np.ndarray:
    """(nodes, 2) places for a DAG, true at [parent, child], so that every edge points right."""
    depth = np.zeros(len(adjacency))
    for _ in adjacency:
        depth = np.where(adjacency, depth[:, None] + 1, 0).max(axis=0)
    height = np.zeros(len(adjacency))
    for layer in np.unique(depth):
        nodes = np.flatnonzero(depth == layer)
        pull = height @ adjacency[:, nodes] / adjacency[:, nodes].sum(axis=0).clip(1)
        # Layers are staggered, or a chain's edges would lie on top of each other.
        spread = (np.arange(len(nodes)) + 0.5 + 0.3 * np.sin(2.4 * layer)) / len(nodes)
        height[nodes[np.argsort(pull, kind="stable")]] = spread
    return np.stack([depth, height], axis=1)


def _series(block: SubFigure, series: np.ndarray) -> None:
    for index, axes in enumerate(block.subplots(SERIES_ROWS, COLUMNS).flat):
        _lines(axes, series[index, None], COLOURS[index // COLUMNS :])


def _lines(axes: Axes, series: np.ndarray, colours: tuple[str, ...]) -> None:
    for values, colour in zip(series, colours, strict=False):
        axes.plot(values, color=colour, linewidth=0.6)
    axes.set(xticks=[], yticks=[], facecolor="#f4f6f8")
    axes.margins(0.01, 0.12)
    axes.spines[:].set_visible(False)


def _kind(entry: Any) -> str:
    return str(getattr(entry, "kind", type(entry).__name__))
