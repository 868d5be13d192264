"""Chronos' KernelSynth: CauKer's roots with no graph."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from cauker.generator.base import SeriesGenerator
from cauker.generator.host import Host
from cauker.generator.means import Mean
from cauker.generator.roots import Roots


class KernelSynth(SeriesGenerator):
    """Independent Gaussian-process draws, with zero mean by default. Settings are `CauKer`'s."""

    def __init__(
        self,
        length: int = 512,
        *,
        kernels: str | Sequence[Any] = "released",
        extra_kernels: Sequence[Any] = (),
        max_kernels: int = 5,
        distinct_kernels: bool = False,
        product_share: float = 0.5,
        means: Sequence[str | Mean] = (),
        means_per_root: int = 2,
        replace_constant: bool = False,
    ) -> None:
        super().__init__(length=length, group_size=1, replace_constant=replace_constant)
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

    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        return self.roots.draw(keys, host)[:, None]

    def _working_values(self) -> int:
        return self.roots.working_values + 4 * self.length

    def _settings(self) -> dict[str, Any]:
        return self.roots.settings()
