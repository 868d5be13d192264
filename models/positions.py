"""How the transformers tell positions apart: what both they and their published layouts need."""

import torch
from torch import Tensor

BUCKETS = 32
"""T5 sorts the distances between tokens into this many buckets."""


def sinusoids(positions: int, width: int) -> Tensor:
    """The (positions, width) table with sines in even columns and cosines in odd ones."""
    frequencies = 10_000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(positions)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width].float()


def rotary_order(head_size: int) -> Tensor:
    """The published channel at each of ours. They rotate neighbours; we keep pairs half apart."""
    return torch.arange(head_size).view(-1, 2).T.flatten()
