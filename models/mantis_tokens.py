"""Mantis's token generator, without its (length, width) activations.

As published, each of two branches convolves the series to `width` channels, normalises every time
step and averages each patch, and two scalar encoders mix nine normalised affine maps of the patch's
mean and deviation. Each of these norms divides a linear map by the root of a small quadratic form.
So a patch comes down to 90 numbers (138 in V2), and all the weights fold into one matrix. The
function and the parameters are the same; the cost is a module that no longer looks like the paper.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.models import operations

PATCHES = 32
SCALES = tuple(10.0**power for power in range(-4, 5))
SCALAR_WIDTH = 32
CONVOLUTION_EPS = 1e-5
TOKEN_EPS = 1e-15


class ConvolutionBranches(nn.Module):
    """Branch 0 reads the first difference, and branch 1 the series."""

    def __init__(self, *, width: int, kernel: int) -> None:
        super().__init__()
        bound = kernel**-0.5
        self.weight = nn.Parameter(torch.empty(2, width, kernel).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(2, width).uniform_(-bound, bound))
        self.norm_weight = nn.Parameter(torch.ones(2, width))
        self.norm_bias = nn.Parameter(torch.zeros(2, width))

    def forward(self, series: Tensor) -> tuple[Tensor, Tensor]:
        """A (batch, 2, kernel + 1, patches) summary, and its (2, width, kernel + 1) map."""
        kernel, patch = self.weight.shape[-1], series.shape[1] // PATCHES
        branches = torch.stack([F.pad(series.diff(dim=1), (0, 1)), series], dim=1)
        centred, deviation = centre(branches, dim=2)
        padded = F.pad(centred / (deviation + 1e-5), (kernel // 2, kernel // 2))
        spans = padded.unfold(2, patch + kernel - 1, patch)
        affine = torch.cat([self.weight, self.bias[..., None]], dim=2)
        affine = affine - affine.mean(1, keepdim=True)
        gram = affine.mT @ affine / affine.shape[1]
        summary = operations.mean_normalised_window(spans, gram, CONVOLUTION_EPS)
        return summary, self.norm_weight[..., None] * affine


class ScalarBranches(nn.Module):
    """Branch 0 reads each patch's mean, and branch 1 its standard deviation."""

    scales: Tensor

    def __init__(self) -> None:
        super().__init__()
        shape = (2, len(SCALES), SCALAR_WIDTH)
        self.weight = nn.Parameter(torch.rand(shape))
        self.bias = nn.Parameter(torch.rand(shape))
        self.norm_weight = nn.Parameter(torch.ones(shape))
        self.norm_bias = nn.Parameter(torch.zeros(shape))
        self.register_buffer("scales", torch.tensor(SCALES)[:, None], persistent=False)

    def forward(self, series: Tensor) -> tuple[Tensor, Tensor]:
        """A (batch, 2, 3 * scales, patches) summary, and its (2, 32, 3 * scales) map."""
        patches = series.reshape(-1, series.shape[1] // PATCHES).T.contiguous()
        values = torch.stack([patches.mean(0, keepdim=True), centre(patches, dim=0)[1]])
        shares = (values.abs() / self.scales + 1.1).log().reciprocal()
        shares = shares / shares.sum(1, keepdim=True)
        slope = self.weight - self.weight.mean(2, keepdim=True)
        offset = (self.bias - self.bias.mean(2, keepdim=True)) * self.scales
        square, cross, constant = (
            product.mean(2, keepdim=True) for product in (slope**2, 2 * slope * offset, offset**2)
        )
        variance = (square * values + cross) * values + constant
        scaled = shares * (variance.clamp(min=0) + TOKEN_EPS).rsqrt()
        summary = torch.cat([scaled * values, scaled, shares], dim=1)
        maps = [self.norm_weight * slope, self.norm_weight * offset, self.norm_bias]
        return summary.unflatten(2, (-1, PATCHES)).movedim(2, 0), torch.cat(maps, dim=1).mT


class TokenGenerator(nn.Module):
    def __init__(self, *, width: int, kernel: int) -> None:
        super().__init__()
        self.convolutions = ConvolutionBranches(width=width, kernel=kernel)
        self.scalars = ScalarBranches()
        self.linear = nn.Linear(2 * (width + SCALAR_WIDTH), width)
        self.norm = nn.LayerNorm(width, eps=TOKEN_EPS)

    def forward(
        self, series: Tensor, *, class_token: int, class_vector: Tensor, positions: Tensor | float
    ) -> Tensor:
        """(batch, length) to (batch, patches + 1, width), in the weights' precision.

        `class_vector` goes first or last, as `class_token` is 0 or -1, and `positions` are added.
        """
        with torch.autocast(series.device.type, enabled=False):
            series = series.to(self.linear.weight.dtype)
            windows, window_maps = self.convolutions(series)
            scalars, scalar_maps = self.scalars(series)
            ones = series.new_ones(len(series), 1, PATCHES)
            summary = torch.cat([windows.flatten(1, 2), scalars.flatten(1, 2), ones], dim=1)
            maps = [*window_maps, *scalar_maps]
            parts = self.linear.weight.split([len(each) for each in maps], dim=1)
            rows = [each.T @ part.T for part, each in zip(parts, maps, strict=True)]
            norm_bias = F.pad(self.convolutions.norm_bias.flatten(), (0, 2 * SCALAR_WIDTH))
            folded = torch.cat([*rows, self.linear(norm_bias)[None]])
            tokens = operations.project_patches(summary, folded, class_token)

            # The class vector and the positions ride on the norm's weight and bias, token by token.
            def by_token(for_class: Tensor, for_patches: Tensor) -> Tensor:
                both = [for_class[None], for_patches.expand(PATCHES, -1)]
                return torch.cat(both if class_token == 0 else both[::-1])

            weight = by_token(torch.zeros_like(class_vector), self.norm.weight)
            bias = by_token(class_vector, self.norm.bias) + positions
            return operations.add_norm(None, tokens, weight, bias, eps=self.norm.eps)[1]


def centre(values: Tensor, *, dim: int) -> tuple[Tensor, Tensor]:
    """Values less their mean, and their sample standard deviation, whose gradient at 0 is 0."""
    centred = values - values.mean(dim, keepdim=True)
    variance = centred.square().sum(dim, keepdim=True) / (values.shape[dim] - 1)
    return centred, variance.clamp(min=torch.finfo(values.dtype).tiny).sqrt()
