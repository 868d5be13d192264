"""Root series: a draw from a randomly composed kernel, plus a randomly composed mean."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cauker.checks import entries, flag, number, plain, whole
from cauker.generator import dense, keyed, toeplitz
from cauker.generator.gpytorch_kernel import GPyTorch
from cauker.generator.host import Host
from cauker.generator.jitter import jitters, with_enough_jitter
from cauker.generator.kernel_bank import Compositions, Kernel, KernelBank
from cauker.generator.kernels import Linear, named_bank
from cauker.generator.means import ChosenMeans, Mean, mean_bank
from cauker.generator.ragged import group_edges, weighted_sums

MAX_BANK = 1024
MAX_STEPS = 64


class Roots:
    """The Gaussian-process prior. `CauKer` documents the settings."""

    def __init__(
        self,
        *,
        length: int,
        kernels: str | Sequence[Any],
        extra_kernels: Sequence[Any],
        max_kernels: int,
        distinct_kernels: bool = False,
        product_share: float = 0.5,
        means: Sequence[str | Mean] = (),
        means_per_root: int = 2,
    ) -> None:
        listed = named_bank(kernels, length) if isinstance(kernels, str) else kernels
        listed = [
            *entries("kernels", listed, may_be_empty=True),
            *entries("extra_kernels", extra_kernels, may_be_empty=True),
        ]
        whole("the number of kernels", len(listed), 1, MAX_BANK)
        self.length = length
        self.kernels = [item if isinstance(item, Kernel) else GPyTorch(item) for item in listed]
        self.distinct_kernels = flag("distinct_kernels", distinct_kernels)
        most = min(MAX_STEPS, len(listed)) if distinct_kernels else MAX_STEPS
        self.max_kernels = whole("max_kernels", max_kernels, 1, most)
        self.product_share = number("product_share", product_share, least=0, most=1)
        self.means = mean_bank(means)
        self.means_per_root = whole("means_per_root", means_per_root, 1, MAX_STEPS)
        # Not buffers: a model's .half() or .float() must not reach these float64 tables.
        self._banks = {torch.device("cpu"): KernelBank.of(self.kernels, length)}

    def settings(self) -> dict[str, Any]:
        return plain(vars(self))

    @property
    def working_values(self) -> int:
        """About how many float32 values one root occupies while it is drawn."""
        linear_share = sum(isinstance(item, Linear) for item in self.kernels) / len(self.kernels)
        rows = max(3 * (1 + linear_share * self.max_kernels), 2 * self.means_per_root + 1)
        return int(rows * self.length) + 8 * self.max_kernels**2 + 2 * len(self.kernels)

    def bank(self, device: torch.device) -> KernelBank:
        if device not in self._banks:
            self._banks[device] = self._banks[torch.device("cpu")].to(device)
        return self._banks[device]

    def compose(self, keys: Tensor) -> Compositions:
        steps, size = self.max_kernels, len(self.kernels)
        for_kernels, for_joins = keyed.split(keys, 2).unbind(1)
        if self.distinct_kernels:
            kernels = keyed.distinct(for_kernels, steps, among=size)
        else:
            kernels = keyed.below(keyed.uniform(for_kernels, steps), size)
        # The first step always adds, so its draw is free to decide how many steps there are.
        joins = keyed.uniform(for_joins, steps)
        unused = torch.arange(steps, device=keys.device) > keyed.below(joins[:, :1], steps)
        products = (joins < self.product_share) | unused
        products[:, 0] = False
        return Compositions(kernels.masked_fill_(unused, size), products)

    def draw(self, keys: Tensor, host: Host) -> Tensor:
        """One root per key, as (n, length) float32."""
        for_kernels, for_noise, for_means = keyed.split(keys, 3).unbind(1)
        # The means are chosen first, so that their counts reach the host with the kernels'.
        means = self.means and ChosenMeans(self.means, for_means, self.means_per_root, host)
        roots = self.paths(self.compose(for_kernels), for_noise, host)
        if means:
            roots += means.draw(self.bank(keys.device).grid.float(), self.product_share)
        return roots

    def paths(self, compositions: Compositions, keys: Tensor, host: Host) -> Tensor:
        """One zero-mean draw of each composed kernel."""
        bank = self.bank(keys.device)
        if not len(bank.matrices):
            return self._structured_paths(bank, compositions, keys, host)
        paths = keys.new_empty((len(keys), self.length), dtype=torch.float32)
        needs_matrix = (bank.slots[compositions.kernels] >= 0).any(1)
        if len(rows := host.positions(needs_matrix)[:, 0]):
            paths[rows] = self._dense_paths(bank, compositions.select(rows), keys[rows])
        if len(rows := host.positions(~needs_matrix)[:, 0]):
            paths[rows] = self._structured_paths(bank, compositions.select(rows), keys[rows], host)
        return paths

    def _dense_paths(self, bank: KernelBank, compositions: Compositions, keys: Tensor) -> Tensor:
        noise = keyed.normal(keys, self.length)
        return with_enough_jitter(
            lambda rows, jitter: dense.draw(bank, compositions.select(rows), noise[rows], jitter),
            jitters(self.length),
        )

    def _structured_paths(
        self, bank: KernelBank, compositions: Compositions, keys: Tensor, host: Host
    ) -> Tensor:
        """The sum over d of t^d g_d(t), with an independent draw g_d of each stationary part."""
        parts, root, degree = bank.parts(compositions, host)
        degrees = compositions.kernels.shape[1] + 1
        noise = keyed.normal(keyed.split(keys, degrees)[root, degree], self.length)
        paths = toeplitz.draw(parts, noise, jitters(self.length), host)
        powers = bank.grid ** torch.arange(degrees, device=keys.device)[:, None]
        paths *= torch.index_select(powers.float(), 0, degree, out=noise)
        picks = torch.arange(len(paths), device=keys.device)
        return weighted_sums(paths, picks, group_edges(root, len(keys)), None)
