"""Bring series to one length."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.device import takes_cpu_path

MAX_FUSED_SHRINK = 64
"""CUDA keeps the filter in shared memory, which holds about 180 in float32 and 90 in float64."""


def resize(series: Tensor, length: int, *, antialias: bool = False) -> Tensor:
    """Interpolate (..., time) linearly to (..., length) with half-pixel centres, as Mantis does.

    With `antialias`, shortening averages the values that it would otherwise skip.
    """
    size = series.shape[-1]
    if size == length:
        return series
    antialias = antialias and length < size
    # On CUDA, the gradient of `interpolate` is not deterministic.
    needs_taps = series.requires_grad or (antialias and size > MAX_FUSED_SHRINK * length)
    # ONNX filters in another way.
    if torch.compiler.is_exporting() or (needs_taps and not takes_cpu_path(series.device)):
        return _by_taps(series, length, antialias)
    rows = series.reshape(1, -1, size)
    if antialias:
        shape = (rows.shape[1], length)
        resized = F.interpolate(rows[None], size=shape, mode="bilinear", antialias=True)
    else:
        resized = F.interpolate(rows, size=length, mode="linear", align_corners=False)
    return resized.reshape(*series.shape[:-1], length)


def _by_taps(series: Tensor, length: int, antialias: bool) -> Tensor:
    """The same triangular filter, as a weighted sum of each output's (length, taps) inputs."""
    size, device = series.shape[-1], series.device
    # Positions are whole numbers when an input step is 2 * length and an output step 2 * size.
    radius = 2 * (size if antialias else length)
    centres = torch.arange(size, 2 * size * length, 2 * size, device=device)[:, None]
    first = (centres + (length - radius)) // (2 * length)
    taps = first + torch.arange(-(-radius // length), device=device)
    inside = taps.clamp(0, size - 1)
    heights = (radius - ((2 * taps + 1) * length - centres).abs()).clamp(min=0) * (taps == inside)
    weights = heights.to(torch.promote_types(series.dtype, torch.float32))
    values = series.index_select(-1, inside.flatten()).unflatten(-1, taps.shape)
    return (values * (weights / weights.sum(1, keepdim=True))).sum(-1).to(series.dtype)
