"""A network, a loss, a kernel and an activation of your own. The YAML files beside it name them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.generator.kernels import Stationary
from cauker.models.pretraining import Pretraining


class Tiny(nn.Module):
    """From (batch, length) to (batch, width)."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(1, width, 7, stride=2), nn.GELU(), nn.Conv1d(width, width, 7, stride=2)
        )

    def forward(self, series: Tensor) -> Tensor:
        standardized = F.layer_norm(series, series.shape[1:])
        return self.layers(standardized[:, None]).relu().mean(dim=2)


class ArrowOfTime(Pretraining):
    """Tell a series from its mirror image."""

    def __init__(self, *, label_smoothing: float = 0.0, **settings) -> None:
        super().__init__(**settings)
        self.label_smoothing = label_smoothing
        self.head = nn.Linear(self.encoder.feature_count(), 2)

    def loss(self, series: Tensor) -> Tensor:
        both = torch.cat([series, series.flip(1)])
        is_mirrored = torch.arange(len(both), device=series.device) // len(series)
        scores = self.head(self.encoder(both))
        return F.cross_entropy(scores, is_mirrored, label_smoothing=self.label_smoothing)


class DampedWave(Stationary):
    """An oscillation that forgets its phase."""

    def __init__(self, *, cycles: float, memory: float) -> None:
        self.cycles, self.memory = cycles, memory

    def lags(self, distance: Tensor) -> Tensor:
        return torch.exp(-distance / self.memory) * torch.cos(2 * torch.pi * self.cycles * distance)


def soft_sign(x: Tensor) -> Tensor:
    return x / (1 + x.abs())
