"""TimePFN's LMC-Synth: channels that are convex mixes of a few KernelSynth series.

Its authors give no values for the Weibull and Dirichlet settings. The defaults are our choice.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from cauker.checks import Interval, interval, number, whole
from cauker.generator import keyed
from cauker.generator.base import SeriesGenerator
from cauker.generator.host import Host
from cauker.generator.ragged import weighted_sums
from cauker.generator.roots import Roots

MAX_CHANNELS = 1024
VALUES_PER_WEIGHT = 48
"""The keys and float64 temporaries of one Dirichlet weight, in float32 values."""


class FPFN(SeriesGenerator):
    """Each draw gives `channels` consecutive series.

    Args:
        latent_shape, latent_scale: a draw has round(1 + Weibull) latent series, at least
            max(2, channels // 20) and at most `channels`.
        concentration: the range of a draw's Dirichlet parameter.
    """

    def __init__(
        self,
        length: int = 512,
        *,
        kernels: str | Sequence[Any] = "released",
        extra_kernels: Sequence[Any] = (),
        max_kernels: int = 5,
        channels: int = 160,
        latent_shape: float = 2.0,
        latent_scale: float = 10.0,
        concentration: Interval = (0.1, 2.0),
        replace_constant: bool = False,
    ) -> None:
        channels = whole("channels", channels, 2, MAX_CHANNELS)
        super().__init__(length=length, group_size=channels, replace_constant=replace_constant)
        self.latent_shape = number("latent_shape", latent_shape, least=0.01)
        self.latent_scale = number("latent_scale", latent_scale, above=0)
        self.concentration = interval("concentration", concentration, above=1e-30)
        self.fewest_latents = max(2, channels // 20)
        self.roots = Roots(
            length=self.length,
            kernels=kernels,
            extra_kernels=extra_kernels,
            max_kernels=max_kernels,
        )

    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        for_sizes, for_latents, for_weights = keyed.split(keys, 3).unbind(1)
        for_count, for_concentration = keyed.uniform(for_sizes, 2).double().unbind(1)
        weibull = ((-(1 - for_count).log()).log() / self.latent_shape).exp() * self.latent_scale
        counts = (weibull + 1).round().clamp(self.fewest_latents, self.group_size).long()
        most = int(counts.max())
        used = torch.arange(most, device=keys.device) < counts[:, None]
        latents = self.roots.draw(keyed.split(for_latents, most)[used], host)

        # One weight for every channel and latent of a draw: Gamma values over their sum.
        draw, channel, latent = used[:, None].expand(-1, self.group_size, -1).nonzero().unbind(1)
        weight_keys = keyed.split(keyed.split(for_weights, self.group_size), most)
        concentration = keyed.between(for_concentration, self.concentration)
        logs = keyed.log_gamma(weight_keys[draw, channel, latent], concentration[draw])
        row = draw * self.group_size + channel
        largest = logs.new_full((len(keys) * self.group_size,), -math.inf)
        weights = (logs - largest.scatter_reduce_(0, row, logs, "amax")[row]).exp_().float()

        picks = (counts.cumsum(0) - counts)[draw] + latent
        edges = pad(counts.repeat_interleave(self.group_size).cumsum(0), (1, 0))
        weights /= weighted_sums(latents.new_ones(len(latents), 1), picks, edges, weights)[row, 0]
        return weighted_sums(latents, picks, edges, weights).view(len(keys), self.group_size, -1)

    def _working_values(self) -> int:
        mean = 1 + self.latent_scale * math.gamma(1 + 1 / self.latent_shape)
        latents = int(min(self.fewest_latents + mean, self.group_size))
        per_latent = self.roots.working_values + self.group_size * VALUES_PER_WEIGHT
        return latents * per_latent + self.group_size * self.length

    def _settings(self) -> dict[str, Any]:
        return self.roots.settings() | {
            "channels": self.group_size,
            "latent_shape": self.latent_shape,
            "latent_scale": self.latent_scale,
            "concentration": self.concentration,
        }
