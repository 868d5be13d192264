"""Generators whose series are nodes of a random causal graph, CauKer among them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cauker.checks import MAX_SERIES, flag, number, whole
from cauker.generator import keyed
from cauker.generator.activations import DRAWS, activation_bank
from cauker.generator.activations import RELEASED as RELEASED_ACTIVATIONS
from cauker.generator.base import SeriesGenerator
from cauker.generator.graph import Graphs, Wiring, ordered_wiring
from cauker.generator.host import Host
from cauker.generator.means import RELEASED as RELEASED_MEANS
from cauker.generator.means import Mean
from cauker.generator.propagate import propagate
from cauker.generator.roots import Roots

MAX_NODES = 512
MAX_PARENTS = 64
VALUES_PER_SLOT = 24
"""The indices, weight and draws of one possible edge, in float32 values."""


class GraphGenerator(SeriesGenerator):
    def __init__(
        self, *, length: int, observed: int, activations: Sequence[Any], replace_constant: bool
    ) -> None:
        super().__init__(length=length, group_size=observed, replace_constant=replace_constant)
        self.activations = activation_bank(activations)

    @abstractmethod
    def _graphs(self, keys: Tensor) -> Graphs: ...

    def channels(self, count: int, *, seed: int, start: int = 0) -> tuple[Tensor, Graphs]:
        """Graphs `start` up to `start + count`: their (count, channels, length) series, and them.

        These are the series of a plain call, with each graph's observed nodes kept together.
        """
        count, start = whole("count", count, 0, MAX_SERIES), whole("start", start, 0, MAX_SERIES)
        series = self._empty(count * self.group_size).view(count, self.group_size, self.length)
        all_keys = torch.empty(count, dtype=torch.int64, device=self._working_device)
        done = 0
        for groups, keys in self._chunks(seed, start, start + count):
            series[done : done + len(keys)], all_keys[done : done + len(keys)] = groups, keys
            done += len(keys)
        return series, self._graphs(all_keys)

    def _with_mechanisms(
        self,
        wiring: Wiring,
        keys: Tensor,
        *,
        weight_std: float | Tensor,
        bias_std: float,
        on_edges: bool,
    ) -> Graphs:
        slots, nodes = wiring.source.shape[1], wiring.height.shape[1]
        sites = slots if on_edges else nodes
        for_weights, for_biases, for_kinds, for_draws, for_nodes = keyed.split(keys, 5).unbind(1)
        return Graphs(
            wiring=wiring,
            weight=keyed.normal(for_weights, slots).mul_(weight_std),
            bias=keyed.normal(for_biases, nodes).mul_(bias_std),
            activation=keyed.below(keyed.uniform(for_kinds, sites), len(self.activations)),
            activation_draws=keyed.uniform(for_draws, sites * DRAWS).view(len(keys), sites, DRAWS),
            activation_names=tuple(activation.name for activation in self.activations),
            on_edges=on_edges,
            keys=keyed.split(for_nodes, nodes),
        )


class CauKer(GraphGenerator):
    """Gaussian-process roots pushed through random causal graphs. Defaults: the released script.

    Args:
        length: points per series, on a grid from 0 to 1.
        kernels: a named bank, or a list of `cauker.generator.kernels` and gpytorch kernels.
        extra_kernels: more kernels, added to that bank.
        max_kernels: a root composes from 1 to this many kernels.
        distinct_kernels: draw a root's kernels without replacement.
        product_share: the chance that two kernels, or two means, multiply instead of adding.
        means: names or `Mean` objects. An empty list gives zero-mean roots.
        means_per_root: how many means a root composes.
        nodes: nodes per graph.
        max_parents: node i has from 0 to min(i, max_parents) parents.
        observed: distinct nodes of each graph that become consecutive series.
        activations: names, `Activation` objects or functions of a tensor.
        edge_activations: activate each parent before the weighted sum, instead of the sum.
        weight_std, bias_std: of the normal weights and biases.
        replace_constant: draw a graph again if one of its series is constant.
    """

    def __init__(
        self,
        length: int = 512,
        *,
        kernels: str | Sequence[Any] = "released",
        extra_kernels: Sequence[Any] = (),
        max_kernels: int = 7,
        distinct_kernels: bool = False,
        product_share: float = 0.5,
        means: Sequence[str | Mean] = RELEASED_MEANS,
        means_per_root: int = 2,
        nodes: int = 18,
        max_parents: int = 6,
        observed: int = 4,
        activations: Sequence[Any] = RELEASED_ACTIVATIONS,
        edge_activations: bool = False,
        weight_std: float = 1.0,
        bias_std: float = 1.0,
        replace_constant: bool = False,
    ) -> None:
        nodes = whole("nodes", nodes, 1, MAX_NODES)
        super().__init__(
            length=length,
            observed=whole("observed", observed, 1, nodes),
            activations=activations,
            replace_constant=replace_constant,
        )
        self.nodes = nodes
        self.max_parents = whole("max_parents", max_parents, 0, MAX_PARENTS)
        self.edge_activations = flag("edge_activations", edge_activations)
        self.weight_std = number("weight_std", weight_std, above=0)
        self.bias_std = number("bias_std", bias_std, least=0)
        self.roots = Roots(
            length=self.length,
            kernels=kernels,
            extra_kernels=extra_kernels,
            max_kernels=max_kernels,
            distinct_kernels=distinct_kernels,
            product_share=product_share,
            means=means,
            means_per_root=means_per_root,
        )

    def _graphs(self, keys: Tensor) -> Graphs:
        for_wiring, for_mechanisms = keyed.split(keys, 2).unbind(1)
        wiring = ordered_wiring(
            for_wiring, nodes=self.nodes, max_parents=self.max_parents, channels=self.group_size
        )
        return self._with_mechanisms(
            wiring,
            for_mechanisms,
            weight_std=self.weight_std,
            bias_std=self.bias_std,
            on_edges=self.edge_activations,
        )

    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        return propagate(self._graphs(keys), self.activations, partial(self._draw_roots, host=host))

    def _draw_roots(self, keys: Tensor, host: Host) -> Tensor:
        return self.roots.draw(keys, host)

    def _working_values(self) -> int:
        roots = sum(1 / (1 + min(node, self.max_parents)) for node in range(self.nodes))
        rows = self.nodes + 2 * self.group_size + 2 * self.max_parents * self.edge_activations
        slots = self.nodes * (self.max_parents + 1)
        return int(roots * self.roots.working_values) + rows * self.length + slots * VALUES_PER_SLOT

    def _settings(self) -> dict[str, Any]:
        return self.roots.settings() | {
            "nodes": self.nodes,
            "max_parents": self.max_parents,
            "observed": self.group_size,
            "activations": self.activations,
            "edge_activations": self.edge_activations,
            "weight_std": self.weight_std,
            "bias_std": self.bias_std,
        }
