"""Bring series to one length."""

import torch.nn.functional as F
from torch import Tensor


def resize(series: Tensor, length: int, *, antialias: bool = False) -> Tensor:
    """Interpolate (..., time) linearly to (..., length) with half-pixel centres, as Mantis does.

    With `antialias`, shortening averages the values that it would otherwise skip.
    """
    if series.shape[-1] == length:
        return series
    rows = series.reshape(1, -1, series.shape[-1])
    if antialias and length < series.shape[-1]:
        size = (rows.shape[1], length)
        resized = F.interpolate(rows[None], size=size, mode="bilinear", antialias=True)
    else:
        resized = F.interpolate(rows, size=length, mode="linear", align_corners=False)
    return resized.reshape(*series.shape[:-1], length)
