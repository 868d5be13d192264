"""Push root series through a batch of graphs.

Only ancestors of observed nodes are computed. They are sorted into layers across all graphs, and
by activation within a layer, so a layer is one weighted gather and each activation runs on one
slice, in float32. The cost is that the host reads the slices' sizes, once per batch.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from cauker.generator.activations import Activation
from cauker.generator.graph import Graphs, parent_counts
from cauker.generator.ragged import sort_by_label, weighted_sums

Draw = Callable[[Tensor], Tensor]


def _activate(x: Tensor, bank: Sequence[Activation], draws: Tensor, edges: list[int]) -> None:
    """`x` holds items edges[0] up to edges[-1], of which activation i takes edges[i:i + 2]."""
    for activation, first, stop in zip(bank, edges, edges[1:], strict=False):
        if first < stop:
            activation.apply(x[first - edges[0] : stop - edges[0]], draws[first:stop])


def _standardised(x: Tensor) -> Tensor:
    return layer_norm(x, x.shape[1:], eps=1e-20)


def propagate(
    graphs: Graphs,
    bank: Sequence[Activation],
    draw_roots: Draw,
    *,
    draw_noise: Draw | None = None,
    standardise: bool = False,
) -> Tensor:
    """The observed nodes, as (graphs, channels, length).

    `draw_roots` and `draw_noise` turn (n,) keys into (n, length). Noise is added after a node's
    activation. With `standardise`, children see their parents at mean 0 and variance 1.
    """
    wiring, kinds = graphs.wiring, len(bank)
    count, nodes = wiring.height.shape
    needed = wiring.height >= 0

    # One row per needed node: roots are layer 0, and the others follow by falling height.
    layer = (nodes - wiring.height).mul_(parent_counts(wiring) > 0)
    label = layer * kinds if graphs.on_edges else layer * kinds + graphs.activation
    node = needed.flatten().nonzero()[:, 0]
    order, places, row_edges = sort_by_label(label.take(node), (nodes + 1) * kinds)
    row_of = torch.zeros_like(layer).put_(node, places)
    node = node[order]
    bias, keys = graphs.bias.take(node)[:, None], graphs.keys.take(node)

    # The links into those rows, in the same order.
    link = (wiring.present & needed.gather(1, wiring.target)).flatten().nonzero()[:, 0]
    order, _, links_of = sort_by_label(row_of.gather(1, wiring.target).take(link), len(node))
    link = link[order]
    picks, weight = row_of.gather(1, wiring.source).take(link), graphs.weight.take(link)

    if graphs.on_edges:
        label = layer.gather(1, wiring.target) * kinds + graphs.activation
        order, places, link_edges = sort_by_label(label.take(link), (nodes + 1) * kinds)
        sources, picks, activated = picks[order], places, link[order]
    else:
        link_edges, activated = links_of[row_edges], node
    draws = graphs.activation_draws.flatten(0, 1).index_select(0, activated)
    row_starts, link_starts = torch.stack([row_edges, link_edges]).tolist()

    roots = draw_roots(keys[: row_starts[kinds]])
    values = roots.new_empty(len(node), roots.shape[1])
    seen = torch.empty_like(values) if standardise else values
    values[: len(roots)] = roots
    if standardise:
        seen[: len(roots)] = _standardised(roots)
    del roots

    for at in range(kinds, (nodes + 1) * kinds, kinds):
        rows, links = row_starts[at : at + kinds + 1], link_starts[at : at + kinds + 1]
        if rows[0] == rows[-1]:
            continue
        here, into = slice(rows[0], rows[-1]), slice(links[0], links[-1])
        parents, chosen = seen, picks[into]
        if graphs.on_edges:
            parents, chosen = seen.index_select(0, sources[into]), chosen - into.start
            _activate(parents, bank, draws, links)
        bags = links_of[here.start : here.stop + 1] - into.start
        x = values[here]
        torch.add(weighted_sums(parents, chosen, bags, weight[into]), bias[here], out=x)
        if not graphs.on_edges:
            _activate(x, bank, draws, rows)
        if draw_noise is not None:
            x += draw_noise(keys[here])
        if standardise:
            seen[here] = _standardised(x)
    output = row_of.gather(1, wiring.observed)
    return values.index_select(0, output.flatten()).view(count, output.shape[1], -1)
