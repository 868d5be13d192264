"""Draws from stationary kernels: the Cholesky factor times noise, by the device's fastest kernel.

The Schur algorithm yields the factor of a Toeplitz matrix one column at a time, in O(length^2),
and never stores it. It runs in float64, because the jitter that float32 needs is noise that an
encoder can see.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from cauker.device import takes_cpu_path, takes_triton
from cauker.generator import dense, schur_cpu
from cauker.generator.host import Host
from cauker.generator.jitter import NONE_IS_ENOUGH, with_enough_jitter
from cauker.generator.kernel_bank import Parts

CHUNK_VALUES = 2**24


def draw(parts: Parts, noise: Tensor, jitters: Sequence[float], host: Host) -> Tensor:
    """One draw of each part for float32 `noise`, both (parts, length).

    Each row takes the first of `jitters` that is enough. A constant kernel gets none.
    """
    if takes_triton(noise.device):
        from cauker.generator import schur_cuda

        paths = schur_cuda.draw(parts, noise, jitters)
        host.refuse_if(paths[:, -1].isnan(), NONE_IS_ENOUGH)
        return paths
    attempt = schur_cpu.draw if takes_cpu_path(noise.device) else plain_draw
    return with_enough_jitter(
        lambda rows, jitter: attempt(parts.select(rows), noise[rows], jitter), jitters
    )


def plain_draw(parts: Parts, noise: Tensor, jitter: float) -> Tensor:
    """One attempt, through whole matrices. A failed row ends in NaN."""
    paths = torch.empty_like(noise)
    chunk = CHUNK_VALUES // noise.shape[1]
    for first in range(0, len(noise), chunk):
        rows = slice(first, first + chunk)
        lags = parts.select(rows).lags()
        variance = lags[:, :1].clone()
        constant = (lags == variance).all(1, keepdim=True)
        correlations = lags.mul_(1 / (variance * (1 + jitter))).masked_fill_(constant, 0)
        correlations[:, 0] = 1
        drawn = dense.toeplitz_factor_times_noise(correlations, noise[rows])
        paths[rows] = torch.where(constant, noise[rows, :1], drawn).mul_(variance.sqrt())
    return paths
