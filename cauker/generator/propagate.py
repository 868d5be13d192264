"""Push root series through a batch of graphs.

Only ancestors of observed nodes are computed. They are sorted into layers across all graphs, and
by activation within a layer, so a layer is one weighted gather and each activation runs on one
slice, in float32. The cost is that the host reads the slices' sizes, once per batch.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from cauker.generator.activations import Activation
from cauker.generator.graph import Graphs, parent_counts
from cauker.generator.host import nonzero
from cauker.generator.ragged import group_edges, sort_by_label, weighted_sums

Draw = Callable[[Tensor], Tensor]


def _activate(x: Tensor, bank: Sequence[Activation], draws: list[Tensor], edges: list[int]) -> None:
    """`x` holds items edges[0] up to edges[-1], of which activation i takes edges[i:i + 2]."""
    for activation, own, first, stop in zip(bank, draws, edges, edges[1:], strict=False):
        if first < stop:
            activation.apply(x[first - edges[0] : stop - edges[0]], own[first:stop])


def _totals(labels: Tensor, amounts: Tensor, count: int) -> Tensor:
    """The sum of `amounts` for each of `count` labels."""
    return labels.new_zeros(count).scatter_add_(0, labels.flatten(), amounts.flatten().long())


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
    is_link = wiring.present & needed.gather(1, wiring.target)
    parent_count = parent_counts(wiring._replace(present=is_link))

    # One row per needed node: roots are layer 0, and the others follow by falling height.
    label = (nodes - wiring.height).mul_(parent_count > 0).mul_(kinds)
    labels = (nodes + 1) * kinds
    if graphs.on_edges:
        link_label = label.gather(1, wiring.target) + graphs.activation
        link_counts = _totals(link_label, is_link, labels)
    else:
        label += graphs.activation
        link_counts = _totals(label, parent_count, labels)
    counts = torch.stack([_totals(label, needed, labels), link_counts]).tolist()
    row_starts, link_starts = ([0, *accumulate(each)] for each in counts)

    node = nonzero(needed.flatten(), row_starts[-1])[:, 0]
    node = node[label.take(node).int().argsort(stable=True)]
    row_of = torch.zeros_like(label)
    row_of.view(-1)[node] = torch.arange(len(node), device=node.device)
    bias, keys = graphs.bias.take(node)[:, None], graphs.keys.take(node)

    # The links into those rows, in the same order.
    link = nonzero(is_link.flatten(), link_starts[-1])[:, 0]
    targets, order = row_of.gather(1, wiring.target).take(link).int().sort(stable=True)
    link, links_of = link[order], group_edges(targets, len(node))
    picks, weight = row_of.gather(1, wiring.source).take(link), graphs.weight.take(link)

    activated = node
    if graphs.on_edges:
        order, places, _ = sort_by_label(link_label.take(link), labels)
        sources, picks, activated = picks[order], places, link[order]
    uniform = graphs.activation_draws.flatten(0, 1).index_select(0, activated)
    draws = [activation.in_ranges(uniform) for activation in bank]

    roots = draw_roots(keys[: row_starts[kinds]])
    values = roots.new_empty(len(node), roots.shape[1])
    seen = torch.empty_like(values) if standardise else values
    values[: len(roots)] = roots
    if standardise:
        seen[: len(roots)] = _standardised(roots)
    del roots

    for at in range(kinds, labels, kinds):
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
