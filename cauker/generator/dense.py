"""Draws through whole covariance matrices: O(length^3) time and length^2 memory.

This serves the kernels that have no Toeplitz structure and the devices that have no fused kernel,
and is what the fused kernels are tested against.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from cauker.generator.kernel_bank import Compositions, KernelBank, toeplitz_matrices

CPU_CHUNK_VALUES = 2**18
CARD_CHUNK_VALUES = 2**24


def _factor_times_noise(matrices: Callable[[Tensor], Tensor], noise: Tensor) -> Tensor:
    """Each row of `noise` times the Cholesky factor of `matrices(row)`, or NaN if it has none."""
    count, length = noise.shape
    chunk = max(1, (CPU_CHUNK_VALUES if noise.is_cpu else CARD_CHUNK_VALUES) // length**2)
    paths = torch.empty_like(noise)
    for first in range(0, count, chunk):
        # A card picks its algorithm by batch size, so the last chunk is padded to the same size.
        stop = min(first + chunk, count) if noise.is_cpu else first + chunk
        rows = torch.arange(first, stop, device=noise.device).clamp_(max=count - 1)
        # The transpose is the same matrix in LAPACK's order, which saves a slow copy.
        factor, failed = torch.linalg.cholesky_ex(matrices(rows).mT)
        drawn = factor.mul_(noise[rows, None].double()).sum(2)
        paths[first:stop] = drawn.masked_fill_(failed[:, None] != 0, torch.nan)[: count - first]
    return paths


def toeplitz_factor_times_noise(correlations: Tensor, noise: Tensor) -> Tensor:
    """Draws for the Toeplitz matrices with these first rows. All three are (n, length)."""
    return _factor_times_noise(lambda rows: toeplitz_matrices(correlations[rows]), noise)


def draw(bank: KernelBank, compositions: Compositions, noise: Tensor, jitter: float) -> Tensor:
    """One zero-mean draw of each composed kernel, as (roots, length). A failed row is NaN."""

    def matrices(rows: Tensor) -> Tensor:
        covariances = bank.covariances(compositions.select(rows))
        variances = covariances.diagonal(dim1=1, dim2=2)
        variances += jitter * variances.amax(1, keepdim=True) + 1e-100  # a kernel may be all 0
        return covariances

    return _factor_times_noise(matrices, noise)
