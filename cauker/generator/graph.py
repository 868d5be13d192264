"""A batch of causal graphs as padded tensors, and the two ways of wiring them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cauker.generator import keyed


class Wiring(NamedTuple):
    """Edges are (graphs, slots): slot s joins `source` to `target` where `present`."""

    source: Tensor
    target: Tensor
    present: Tensor
    observed: Tensor
    """(graphs, channels) nodes that are output, in order."""
    height: Tensor
    """(graphs, nodes) edges on the longest path to an observed node; negative with no such path."""
    exists: Tensor
    """(graphs, nodes), false for the padding of graphs that have fewer nodes."""


@dataclass(frozen=True, kw_only=True)
class Graphs:
    wiring: Wiring
    weight: Tensor
    """(graphs, slots)."""
    bias: Tensor
    """(graphs, nodes)."""
    activation: Tensor
    """Positions in `activation_names`: (graphs, slots) if `on_edges`, else (graphs, nodes)."""
    activation_draws: Tensor
    """Two uniform values for each activation, which place it within its ranges."""
    activation_names: tuple[str, ...]
    on_edges: bool
    keys: Tensor
    """(graphs, nodes) keys of the root series, and of any noise on the other nodes."""

    @property
    def observed(self) -> Tensor:
        """(graphs, channels): the node behind each channel."""
        return self.wiring.observed

    @property
    def is_root(self) -> Tensor:
        """(graphs, nodes) bool."""
        return (parent_counts(self.wiring) == 0) & self.wiring.exists

    @property
    def adjacency(self) -> Tensor:
        """(graphs, nodes, nodes) bool, true at [graph, parent, child]."""
        return self.as_matrix(self.wiring.present)

    def as_matrix(self, values: Tensor) -> Tensor:
        """Values of the slots, such as `weight`, at [graph, parent, child], and 0 elsewhere."""
        count, nodes = self.bias.shape
        edges = self.wiring.present.nonzero(as_tuple=True)
        matrix = values.new_zeros(count, nodes, nodes)
        matrix[edges[0], self.wiring.source[edges], self.wiring.target[edges]] = values[edges]
        return matrix


def parent_counts(wiring: Wiring) -> Tensor:
    return torch.zeros_like(wiring.height).scatter_add_(1, wiring.target, wiring.present.long())


def _heights_of_observed(observed: Tensor, nodes: int) -> Tensor:
    """Heights before any edge is followed. No path is long enough to lift -nodes to 0."""
    return observed.new_full((len(observed), nodes), -nodes).scatter_(1, observed, 0)


def ordered_wiring(keys: Tensor, *, nodes: int, max_parents: int, channels: int) -> Wiring:
    """Node i takes a uniform 0..min(i, max_parents) distinct earlier nodes as parents."""
    for_counts, for_parents, for_observed = keyed.split(keys, 3).unbind(1)
    slots = min(max_parents, nodes - 1)
    node = torch.arange(nodes, device=keys.device)
    counts = keyed.below(keyed.uniform(for_counts, nodes), node.clamp(max=slots) + 1)
    draws = keyed.uniform(for_parents, slots * nodes).view(len(keys), slots, nodes)

    # Floyd's sampling: each slot reaches one node further, and takes that node on a repeat.
    slot = torch.arange(slots, device=keys.device)
    furthest = (node + slot[:, None, None] - counts).clamp_(max=nodes - 1)
    parents = keyed.below(draws.transpose(0, 1), furthest + 1).contiguous()
    for at in range(1, slots):
        pick = parents[at]
        torch.where((parents[:at] == pick).any(0), furthest[at], pick, out=pick)
    source = parents.permute(1, 2, 0).contiguous()
    present = slot < counts[..., None]

    observed = keyed.distinct(for_observed, channels, among=nodes)
    height = _heights_of_observed(observed, nodes)
    lift = torch.where(present, 1, -2 * nodes)
    for child in range(nodes - 1, 0, -1):
        height.scatter_reduce_(1, source[:, child], height[:, child, None] + lift[:, child], "amax")
    target = node.repeat_interleave(slots).expand(len(keys), -1)
    exists = torch.ones_like(height, dtype=torch.bool)
    return Wiring(source.flatten(1), target, present.flatten(1), observed, height, exists)


def grown_wiring(
    keys: Tensor, *, sizes: Tensor, nodes: int, redirection: Tensor, channels: int
) -> Wiring:
    """A growing network: node i feeds an earlier node or, by `redirection`, what that one feeds.

    `sizes` (at most `nodes`) and the probability `redirection` are (graphs, 1).
    """
    for_picks, for_redirection, for_observed = keyed.split(keys, 3).unbind(1)
    node = torch.arange(nodes, device=keys.device)
    exists = node < sizes
    target = keyed.below(keyed.uniform(for_picks, nodes), node)
    redirected = keyed.uniform(for_redirection, nodes) < redirection
    observed = keyed.distinct(for_observed, channels, among=nodes, allowed=exists)
    height = _heights_of_observed(observed, nodes)
    for parent in range(1, nodes):
        child, own = target[:, parent, None], height[:, parent, None]
        # Node 0 is its own target, so a redirection there stays put.
        torch.where(redirected[:, parent, None], target.gather(1, child), child, out=child)
        own.clamp_(min=height.gather(1, child) + 1)
    height.masked_fill_(~exists, -1)
    return Wiring(node.expand_as(target), target, exists & (node > 0), observed, height, exists)
