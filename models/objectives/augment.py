"""Random views of a batch, drawn from the default generator of its device."""

import torch
from torch import Tensor


def resized_windows(series: Tensor, start: Tensor, size: Tensor, length: int) -> Tensor:
    """Cut windows from (batch, time) and resize each to `length`, as `resample.resize` would.

    `start` and `size` hold whole numbers as floats: (batch, 1), or (1, 1) for one shared window.
    """
    centres = torch.arange(length, device=series.device) + 0.5
    position = (centres * (size / length) - 0.5).clamp(min=0)
    below = position.floor()
    left, right = (
        series.gather(1, (start + torch.minimum(index, size - 1)).long().expand(len(series), -1))
        for index in (below, below + 1)
    )
    return torch.lerp(left, right, position - below)


def random_crop(series: Tensor, *, length: int, most: float, per_series: bool) -> Tensor:
    """Drop a share of up to `most` from the ends of (batch, time), and resize to `length`."""
    time = series.shape[1]
    share, place = torch.rand(2, len(series) if per_series else 1, 1, device=series.device)
    size = (time * (1 - most * share)).floor().clamp(min=1)
    start = (place * (time - size + 1)).floor()
    return resized_windows(series, start, size, length)


def random_visible(batch: int, patches: int, *, hidden: int, device: torch.device) -> Tensor:
    """(batch, patches) booleans, of which exactly `hidden` in each row are False."""
    return torch.rand(batch, patches, device=device).argsort(dim=1) >= hidden
