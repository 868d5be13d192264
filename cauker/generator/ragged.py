"""Batched work on rows that fall into groups of unequal size.

Both functions give a row the same bits whatever else is in the batch, on a GPU too: there are no
atomic additions.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def sort_by_label(labels: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The stable order of `labels`, each item's place in it, and the (count + 1,) group edges."""
    ordered, order = labels.int().sort(stable=True)
    places = torch.empty_like(order)
    places[order] = torch.arange(len(order), device=order.device)
    return order, places, group_edges(ordered, count)


def group_edges(ordered: Tensor, count: int) -> Tensor:
    """Where each of the labels 0 to `count` starts in `ordered`."""
    labels = torch.arange(count + 1, dtype=ordered.dtype, device=ordered.device)
    return torch.searchsorted(ordered.contiguous(), labels)


def weighted_sums(rows: Tensor, picks: Tensor, edges: Tensor, weights: Tensor | None) -> Tensor:
    """Row i is the sum of weights[j] * rows[picks[j]], for j from edges[i] up to edges[i + 1]."""
    return embedding_bag(picks, rows, edges[:-1], mode="sum", per_sample_weights=weights)
