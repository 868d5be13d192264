"""Bring series to one length."""

import torch.nn.functional as F
from torch import Tensor


def resize(series: Tensor, length: int) -> Tensor:
    """Interpolate (..., time) linearly to (..., length) with half-pixel centres, as Mantis does."""
    if series.shape[-1] == length:
        return series
    rows = series.reshape(1, -1, series.shape[-1])
    resized = F.interpolate(rows, size=length, mode="linear", align_corners=False)
    return resized.reshape(*series.shape[:-1], length)
