"""How non-linear each block of an encoder is, and how alike its blocks' outputs are.

Activations are averaged down batch by batch, so memory holds one batch and one encoder at a time.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from cauker.analysis.checkpoints import UNTRAINED
from cauker.analysis.output import GREY, MARKERS, save_figure, save_table, style, wrap
from cauker.analysis.similarity import affinity, linear_cka
from cauker.data.resample import resize
from cauker.encoder import NetworkEncoder

CPU_BATCH, GPU_BATCH = 32, 256
MATRICES_IN_A_ROW = 4


@dataclass(frozen=True, kw_only=True)
class LayerScores:
    affinity: list[float]
    """For each block, between the input and the output of its activation function."""
    cka: list[float]
    """For the same pairs."""
    between: np.ndarray
    """(blocks, blocks) CKA between the blocks' outputs, each averaged over tokens."""


def layer_scores(encoder: NetworkEncoder, series: Tensor) -> LayerScores:
    """Score an encoder in eval mode that has `activation_pairs`, on (n, length) series."""
    pairs, means = [], []
    size = CPU_BATCH if encoder.device.type == "cpu" else GPU_BATCH
    for batch in resize(series, encoder.length).to(encoder.device).split(size):
        with torch.no_grad():
            found = encoder.activation_pairs(batch)
            pairs.append([torch.stack([side.mean(-1) for side in pair]) for pair in found])
            means.append([encoder.pool([each], "mean") for each in encoder.block_outputs(batch)])
    activations = [torch.cat(block, 1).double().cpu().numpy() for block in zip(*pairs, strict=True)]
    pooled = [torch.cat(block).double().cpu().numpy() for block in zip(*means, strict=True)]
    between = np.empty((len(pooled), len(pooled)))
    for i, j in combinations_with_replacement(range(len(pooled)), 2):
        between[i, j] = between[j, i] = linear_cka(pooled[i], pooled[j])
    return LayerScores(
        affinity=[affinity(*pair) for pair in activations],
        cka=[linear_cka(*pair) for pair in activations],
        between=between,
    )


@style()
def compare_layers(
    encoders: Iterable[tuple[str, NetworkEncoder]], series: Tensor, out: Path
) -> None:
    """Write the figures `layers` and `layers_cka` with their tables, for named encoders."""
    scores = {name: layer_scores(encoder, series) for name, encoder in encoders}
    by_block = (
        (name, block, *values)
        for name, one in scores.items()
        for block, values in enumerate(zip(one.affinity, one.cka, strict=True))
    )
    columns = ["checkpoint", "block", "affinity", "cka"]
    save_table(pd.DataFrame(by_block, columns=columns), out / "layers.csv")
    by_pair = (
        (name, *blocks, value)
        for name, one in scores.items()
        for blocks, value in np.ndenumerate(one.between)
    )
    columns = ["checkpoint", "block", "other_block", "cka"]
    save_table(pd.DataFrame(by_pair, columns=columns), out / "layers_cka.csv")
    save_figure(_by_block(scores), out / "layers")
    save_figure(_between_blocks(scores), out / "layers_cka")


def _by_block(scores: dict[str, LayerScores]) -> Figure:
    figure = Figure(figsize=(10, 3.6 + 0.2 * len(scores)), layout="constrained")
    panels = figure.subplots(1, 2)
    # Checkpoints usually have an order, which a colour scale shows.
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(scores)))
    for index, (name, one) in enumerate(scores.items()):
        look = {"color": colours[index], "marker": MARKERS[index % len(MARKERS)]}
        if name.startswith(UNTRAINED):
            look |= {"color": GREY, "linestyle": "--", "mfc": "white"}
        panels[0].plot(one.affinity, **look)
        panels[1].plot(one.cka, **look)
    for axes, measure in zip(panels, ("Affinity score", "Linear CKA"), strict=True):
        axes.set(title=f"{measure} across the activation (1 is linear)", xlabel="Block")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid()
    figure.legend(panels[0].lines, [wrap(name, 140) for name in scores], loc="outside lower left")
    return figure


def _between_blocks(scores: dict[str, LayerScores]) -> Figure:
    columns = min(len(scores), MATRICES_IN_A_ROW)
    rows = -(-len(scores) // columns)
    figure = Figure(figsize=(2.6 * columns + 1, 2.9 * rows), layout="constrained")
    least = min(0.99, *(np.nan_to_num(one.between, nan=1).min() for one in scores.values()))
    for index, (name, one) in enumerate(scores.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        image = axes.imshow(one.between, cmap="magma", vmin=least, vmax=1)
        axes.set_title(wrap(name, 34), size=8)
        axes.set(xlabel="Block", ylabel="Block")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.colorbar(image, ax=figure.axes, label="Linear CKA of the outputs", shrink=0.8 / rows)
    return figure
