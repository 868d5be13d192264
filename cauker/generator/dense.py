"""Draws through whole covariance matrices: O(length^3) time and length^2 memory.

This serves the kernels that have no Toeplitz structure and the devices that have no fused kernel,
and is what the fused kernels are tested against.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from cauker.generator.kernel_bank import Compositions, KernelBank, toeplitz_matrices

CPU_CHUNK_VALUES = 2**18
GPU_CHUNK_VALUES = 2**24
BLOCK = 64


def cholesky_times_noise(matrices: Tensor, noise: Tensor) -> Tensor:
    """Each row of `noise` times its matrix's Cholesky factor, or NaN. `matrices` is overwritten.

    Going block by block puts the work in matrix products and needs no second matrix. On an AMD
    CPU that is twice as fast as one call of torch's Cholesky.
    """
    paths = torch.zeros_like(noise)
    for first in range(0, noise.shape[1], BLOCK):
        block = slice(first, first + BLOCK)
        rows = matrices[:, block, first:]  # they become rows of the transposed factor
        rows -= matrices[:, :first, block].mT @ matrices[:, :first, first:]
        corner, failed = torch.linalg.cholesky_ex(rows[..., :BLOCK].mT)
        rest = rows[..., BLOCK:].mT
        rest.copy_(torch.linalg.solve_triangular(corner.mT, rest, upper=True, left=False))
        rows[..., :BLOCK] = corner.mT
        paths[:, first:] += (rows * noise[:, block, None]).sum(1)
        paths.masked_fill_(failed[:, None] != 0, torch.nan)
    return paths


def _in_chunks(matrices: Callable[[Tensor], Tensor], noise: Tensor) -> Tensor:
    count, length = noise.shape
    chunk = max(1, (CPU_CHUNK_VALUES if noise.is_cpu else GPU_CHUNK_VALUES) // length**2)
    paths = torch.empty_like(noise)
    for first in range(0, count, chunk):
        # Libraries pick their algorithm by batch size, so the last chunk is padded to the same.
        rows = torch.arange(first, first + chunk, device=noise.device).clamp_(max=count - 1)
        drawn = cholesky_times_noise(matrices(rows), noise[rows].double())
        paths[first : first + chunk] = drawn[: count - first]
    return paths


def toeplitz_factor_times_noise(correlations: Tensor, noise: Tensor) -> Tensor:
    """Draws for the Toeplitz matrices with these first rows. All three are (n, length)."""
    return _in_chunks(lambda rows: toeplitz_matrices(correlations[rows]), noise)


def draw(bank: KernelBank, compositions: Compositions, noise: Tensor, jitter: float) -> Tensor:
    """One zero-mean draw of each composed kernel, as (roots, length). A failed row is NaN."""

    def matrices(rows: Tensor) -> Tensor:
        covariances = bank.covariances(compositions.select(rows))
        variances = covariances.diagonal(dim1=1, dim2=2)
        variances += jitter * variances.amax(1, keepdim=True) + 1e-100  # a kernel may be all 0
        return covariances

    return _in_chunks(matrices, noise)
