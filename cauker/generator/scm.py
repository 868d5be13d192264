"""A TabPFN-style structural causal model, with each column of its table read as a series.

Rows of the table are independent, so these series have no structure in time. No code or ranges
are published for this baseline: the defaults are our choice.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cauker.checks import Interval, interval, number, whole, whole_interval
from cauker.generator import keyed
from cauker.generator.causal import MAX_NODES, VALUES_PER_SLOT, GraphGenerator
from cauker.generator.graph import Graphs, grown_wiring, parent_counts
from cauker.generator.host import Host
from cauker.generator.propagate import propagate

ACTIVATIONS = (
    *("identity", "log", "sigmoid", "abs", "sine", "tanh"),
    *("rank", "square", "power", "softplus", "step", "modulo"),
)


class SCM(GraphGenerator):
    """Roots are white noise. Other nodes are activation(mix of standardised parents) + noise.

    Args:
        nodes: the range of a graph's log-uniform node count.
        redirection_shape, redirection_rate: of the Gamma law of a graph's redirection chance.
        noise_std: the range of a node's log-uniform noise.
    """

    def __init__(
        self,
        length: int = 512,
        *,
        nodes: tuple[int, int] = (8, 64),
        observed: int = 4,
        redirection_shape: float = 2.0,
        redirection_rate: float = 5.0,
        noise_std: Interval = (1e-4, 0.3),
        activations: Sequence[Any] = ACTIVATIONS,
        replace_constant: bool = False,
    ) -> None:
        nodes = whole_interval("nodes", nodes, 1, MAX_NODES)
        super().__init__(
            length=length,
            observed=whole("observed", observed, 1, nodes[0]),
            activations=activations,
            replace_constant=replace_constant,
        )
        self.nodes = nodes
        self.redirection_shape = number("redirection_shape", redirection_shape, above=0)
        self.redirection_rate = number("redirection_rate", redirection_rate, above=0)
        self.noise_std = interval("noise_std", noise_std, above=0)

    def _graphs(self, keys: Tensor) -> Graphs:
        for_sizes, for_redirection, for_wiring, for_mechanisms = keyed.split(keys, 4).unbind(1)
        shape = torch.full_like(keys, self.redirection_shape, dtype=torch.float64)
        wiring = grown_wiring(
            for_wiring,
            sizes=keyed.log_between(keyed.uniform(for_sizes, 1), self.nodes).round(),
            nodes=self.nodes[1],
            redirection=keyed.log_gamma(for_redirection, shape).exp()[:, None]
            / self.redirection_rate,
            channels=self.group_size,
        )
        xavier = (2 / (parent_counts(wiring).float() + 1)).sqrt().gather(1, wiring.target)
        return self._with_mechanisms(
            wiring, for_mechanisms, weight_std=xavier, bias_std=1.0, on_edges=False
        )

    def _draw_roots(self, keys: Tensor) -> Tensor:
        """Normal or uniform values of variance 1, with equal chance."""
        for_kind, for_values = keyed.split(keys, 2).unbind(1)
        roots = keyed.normal(for_values, self.length)
        flat = (keyed.uniform(for_kind, 1) < 0.5).nonzero()[:, 0]
        ends = (-math.sqrt(3), math.sqrt(3))
        roots[flat] = keyed.between(keyed.uniform(for_values[flat], self.length), ends)
        return roots

    def _draw_noise(self, keys: Tensor) -> Tensor:
        for_scale, for_values = keyed.split(keys, 2).unbind(1)
        scale = keyed.log_between(keyed.uniform(for_scale, 1), self.noise_std)
        return keyed.normal(for_values, self.length).mul_(scale)

    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        return propagate(
            self._graphs(keys),
            self.activations,
            self._draw_roots,
            draw_noise=self._draw_noise,
            standardise=True,
        )

    def _working_values(self) -> int:
        # A node of a growing network has about log(nodes) ancestors, itself included.
        needed = min(self.nodes[1], self.group_size * (1 + math.log(self.nodes[1])))
        return int(3 * needed) * self.length + 2 * self.nodes[1] * VALUES_PER_SLOT

    def _settings(self) -> dict[str, Any]:
        return {
            "nodes": self.nodes,
            "observed": self.group_size,
            "redirection_shape": self.redirection_shape,
            "redirection_rate": self.redirection_rate,
            "noise_std": self.noise_std,
            "activations": self.activations,
        }
