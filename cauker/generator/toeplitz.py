"""Draws from stationary kernels: the Cholesky factor times noise, by the device's fastest kernel.

The Schur algorithm yields the factor of a Toeplitz matrix one column at a time, in O(length^2),
and never stores it. It runs in float64, because the jitter that float32 needs is noise that an
encoder can see.
"""

from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor

from cauker.generator import dense, schur_cpu
from cauker.generator.kernel_bank import Parts

CHUNK_VALUES = 2**24


def draw(parts: Parts, noise: Tensor, jitter: float) -> Tensor:
    """One draw of each part for float32 `noise`, both (parts, length). A failed row ends in NaN.

    `jitter` is the share of the variance that is white noise. A constant kernel gets none.
    """
    if noise.is_cpu:
        return schur_cpu.draw(parts, noise, jitter)
    if noise.is_cuda and find_spec("triton"):
        from cauker.generator import schur_cuda

        return draw_with(schur_cuda.factor_times_noise, parts, noise, jitter)
    return draw_with(dense.toeplitz_factor_times_noise, parts, noise, jitter)


def draw_with(
    factor_times_noise: Callable[[Tensor, Tensor], Tensor],
    parts: Parts,
    noise: Tensor,
    jitter: float,
) -> Tensor:
    paths = torch.empty_like(noise)
    chunk = CHUNK_VALUES // noise.shape[1]
    for first in range(0, len(noise), chunk):
        rows = slice(first, first + chunk)
        lags = parts.select(rows).lags()
        variance = lags[:, :1].clone()
        constant = (lags == variance).all(1, keepdim=True)
        correlations = lags.mul_(1 / (variance * (1 + jitter))).masked_fill_(constant, 0)
        correlations[:, 0] = 1
        drawn = factor_times_noise(correlations, noise[rows])
        paths[rows] = torch.where(constant, noise[rows, :1], drawn).mul_(variance.sqrt())
    return paths
