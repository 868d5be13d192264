"""CauKer with roots that are localised in time: events, beats, steps and bursts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cauker.checks import number
from cauker.generator import keyed
from cauker.generator.causal import CauKer
from cauker.generator.host import Host
from cauker.generator.shapes import KINDS, checked_kinds, draw_shapes


class LocalisedCauKer(CauKer):
    """A root is one of `shapes` with chance `shape_share`, and else a composed Gaussian process.

    The other settings are `CauKer`'s.
    """

    def __init__(
        self,
        length: int = 512,
        *,
        shapes: Sequence[str] = tuple(KINDS),
        shape_share: float = 0.85,
        **settings: Any,
    ) -> None:
        super().__init__(length, **settings)
        self.shapes = checked_kinds("shapes", shapes)
        self.shape_share = number("shape_share", shape_share, least=0, most=1)

    def _draw_roots(self, keys: Tensor, host: Host) -> Tensor:
        for_choice, for_curve = keyed.split(keys, 2).unbind(1)
        is_shape = keyed.uniform(for_choice, 1)[:, 0] < self.shape_share
        roots = torch.empty(len(keys), self.length, dtype=torch.float32, device=keys.device)
        if len(rows := host.positions(is_shape)[:, 0]):
            roots[rows] = draw_shapes(self.shapes, for_curve[rows], self.length, host)
        if len(rows := host.positions(~is_shape)[:, 0]):
            roots[rows] = super()._draw_roots(for_curve[rows], host)
        return roots

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"shapes": self.shapes, "shape_share": self.shape_share}
