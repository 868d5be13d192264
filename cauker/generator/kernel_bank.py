"""A bank of kernels as tensors, and their sums and products.

Every built-in kernel is stationary except the linear one, so a composed kernel is exactly

    K(t, t') = sum over d of (t t')^d S_d(t - t')

with stationary parts S_d. Composing then works on lag vectors instead of matrices. Kernels with no
such form keep their whole matrix, and cost length^2 memory each.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from cauker.errors import InputError
from cauker.generator.gpytorch_kernel import GPyTorch
from cauker.generator.host import Host
from cauker.generator.kernels import Linear, Stationary

Kernel = Stationary | Linear | GPyTorch


class Compositions(NamedTuple):
    """Kernels folded from left to right, starting at 0. Both are (roots, steps)."""

    kernels: Tensor
    """Positions in the bank. The one past its end is the constant 1, which pads as a factor."""
    products: Tensor
    """Whether the step multiplies. If not, it adds."""

    def select(self, rows: Tensor) -> "Compositions":
        return Compositions(self.kernels[rows], self.products[rows])


class Parts(NamedTuple):
    """Stationary kernels, each a fold whose steps multiply by a shape or add weight * shape."""

    shapes: Tensor
    """(bank + 1, length) lag vectors. The other fields are (parts, steps)."""
    kernels: Tensor
    products: Tensor
    weights: Tensor

    def select(self, rows: Tensor | slice) -> "Parts":
        return Parts(self.shapes, self.kernels[rows], self.products[rows], self.weights[rows])

    def lags(self) -> Tensor:
        """(parts, length) float64."""
        lags = self.shapes.new_zeros(len(self.kernels), self.shapes.shape[1])
        for step in range(self.kernels.shape[1]):
            shape = self.shapes[self.kernels[:, step]]
            shape *= torch.where(self.products[:, step, None], lags, self.weights[:, step, None])
            lags.masked_fill_(self.products[:, step, None], 0).add_(shape)
        return lags


class KernelBank(NamedTuple):
    """Kernel i is shapes[i] * (levels[i] + slopes[i] t t'), or else matrices[slots[i]]."""

    grid: Tensor
    shapes: Tensor
    levels: Tensor
    slopes: Tensor
    slots: Tensor
    """-1 for a kernel that needs no matrix."""
    matrices: Tensor

    @classmethod
    def of(cls, kernels: Sequence[Kernel], length: int) -> Self:
        grid = torch.linspace(0, 1, length, dtype=torch.float64, device="cpu")
        shapes = grid.new_ones(len(kernels) + 1, length)
        levels, slopes = grid.new_ones(len(shapes)), grid.new_zeros(len(shapes))
        slots = torch.full_like(levels, -1, dtype=torch.int64)
        matrices: list[Tensor] = []
        for index, kernel in enumerate(kernels):
            if isinstance(kernel, Linear):
                levels[index], slopes[index] = kernel.offset * kernel.offset, 1
                values = variances = levels[index]
            elif (lags := kernel.lags(grid.clone())) is not None:
                shapes[index] = lags
                values, variances = lags, lags[0]
            else:
                assert isinstance(kernel, GPyTorch)
                slots[index] = len(matrices)
                matrices.append(kernel.matrix(grid))
                values, variances = matrices[-1], matrices[-1].diagonal()
            if not (values.sum().isfinite() and variances.min() >= 0):
                raise InputError(f"kernels: {kernel} gives a negative, NaN or infinite variance")
        stacked = torch.stack(matrices) if matrices else grid.new_empty(0, length, length)
        return cls(grid, shapes, levels, slopes, slots, stacked)

    def to(self, device: torch.device) -> "KernelBank":
        return KernelBank(*(tensor.to(device) for tensor in self))

    def parts(self, compositions: Compositions, host: Host) -> tuple[Parts, Tensor, Tensor]:
        """The non-zero parts S_d, root after root, with the root and the degree d of each."""
        kernels, products = compositions
        roots, steps = kernels.shape
        levels, slopes = self.levels[kernels.T], self.slopes[kernels.T]
        # An added kernel is scaled by every later factor, so collect those from the right, as a
        # polynomial in t t'. Roots lie along the last axis, where torch vectorises.
        weights = levels.new_empty(steps, steps + 1, roots)
        later = levels.new_zeros(steps + 1, roots)
        later[0] = 1
        for step in reversed(range(steps)):
            torch.mul(later, levels[step], out=weights[step])
            weights[step, 1:] += later[:-1] * slopes[step]
            later = torch.where(products[:, step], weights[step], later)
        weights *= ~products.T.contiguous()[:, None]
        root, degree = host.positions(weights.sum(0).T != 0).unbind(1)
        parts = Parts(self.shapes, kernels[root], products[root], weights[:, degree, root].T)
        return parts, root, degree

    def covariances(self, compositions: Compositions) -> Tensor:
        """The whole matrices, (roots, length, length) float64."""
        length = len(self.grid)
        total = self.grid.new_zeros(len(compositions.kernels), length, length)
        for kernels, products in zip(*(part.T for part in compositions), strict=True):
            if (kernels == len(self.shapes) - 1).all():
                break
            term = self._matrices_of(kernels)
            if products.all():
                total *= term
            elif not products.any():
                total += term
            else:
                total = torch.where(products[:, None, None], total * term, total + term)
        return total

    def _matrices_of(self, kernels: Tensor) -> Tensor:
        slots, slopes = self.slots[kernels], self.slopes[kernels]
        whole = (slots >= 0).nonzero()[:, 0]
        kept = self.matrices.index_select(0, slots[whole])
        if len(whole) == len(kernels):
            return kept
        matrices = toeplitz_matrices(self.shapes[kernels] * self.levels[kernels, None])
        if slopes.any():
            matrices += slopes[:, None, None] * self.grid[:, None] * self.grid
        return matrices.index_copy_(0, whole, kept)


def toeplitz_matrices(lags: Tensor) -> Tensor:
    """(n, length) first rows as (n, length, length) symmetric matrices."""
    mirrored = torch.cat([lags.flip(1), lags[:, 1:]], 1)
    return mirrored.unfold(1, lags.shape[1], 1).contiguous().flip(1)
