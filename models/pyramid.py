"""A convolutional pyramid whose embedding is every stage, pooled over time.

It has no positions and no fixed length, so one set of weights reads a series at any resolution.
Each stage halves the length, which makes a deep stage as cheap as a shallow one. The cost is that
where something happens is known only from its distance to an end, in the deep stages.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.errors import InputError
from cauker.models import readout
from cauker.models.encoder import Encoder, check_settings
from cauker.models.operations import POOLED, rectify_and_pool, standardize
from cauker.models.precision import product_dtype

FIRST_KERNEL, KERNEL = 8, 5
MOST_STAGES = 10
INPUTS: dict[str, Callable[[Tensor], Tensor]] = {"standard": standardize, "raw": torch.asinh}
"""What the network may be shown. The raw series keeps its level and scale, gently squashed."""


class Stage(nn.Module):
    """Narrows the last stage's output, adds it to the stream, and convolves that."""

    def __init__(self, *, previous: int, stream: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(previous, stream)
        self.convolution = nn.Conv1d(stream, width, KERNEL)

    def forward(self, pairs: Tensor, stream: Tensor | None) -> tuple[Tensor, Tensor]:
        """The (batch, steps, width) values before the ReLU, and the new stream."""
        update = self.narrow(pairs)
        if stream is not None:
            halved = stream[:, : 2 * update.shape[1]].unflatten(1, (-1, 2)).mean(2)
            update = update + F.pad(halved, (0, update.shape[2] - stream.shape[2]))
        # As a two-dimensional image with channels last, the convolution needs no transposes.
        image = F.layer_norm(update, update.shape[2:]).unsqueeze(1).permute(0, 3, 1, 2)
        weight, bias = self.convolution.weight.unsqueeze(2), self.convolution.bias
        hidden = F.conv2d(image, weight, bias, padding=(0, KERNEL // 2))
        return hidden.permute(0, 2, 3, 1).squeeze(1), update


class Pyramid(Encoder):
    """`widths` are the stages' channels, and `streams` those of the links between them."""

    architecture = "pyramid"
    antialias = True
    rich_readout: ClassVar[dict[str, Any]] = {"lengths": (128, readout.NATIVE)}

    def __init__(
        self,
        *,
        length: int = 256,
        widths: Sequence[int] = (128, 256, 384, 384, 384),
        streams: Sequence[int] = (48, 64, 96, 96),
    ) -> None:
        widths, streams = readout.as_list(widths, "widths"), readout.as_list(streams, "streams")
        super().__init__(length=length, widths=widths, streams=streams)
        if len(streams) != len(widths) - 1 or len(widths) > MOST_STAGES:
            raise InputError(f"give up to {MOST_STAGES} widths, and one fewer of streams")
        if any(earlier > later for earlier, later in pairwise(streams)):
            raise InputError(f"streams must not shrink, as {streams} do")
        for size in (min, max):
            check_settings(dropout=0, length=length, widths=size(widths), streams=size(streams))
        self.shortest = 2 ** len(widths)
        self.check_length(length)
        self.first = nn.Linear(2 * FIRST_KERNEL, widths[0])
        self.stages = nn.ModuleList(
            Stage(previous=previous, stream=stream, width=width)
            for (previous, width), stream in zip(pairwise(widths), streams, strict=True)
        )

    def features(
        self,
        series: Tensor,
        *,
        layer: int | Sequence[int] | None = None,
        pooling: str | Sequence[str] | None = None,
        inputs: str | Sequence[str] = tuple(INPUTS),
    ) -> Tensor:
        """By default every pooling of every stage, for both inputs."""
        depth = len(self.stages) + 1
        layers = range(depth) if layer is None else readout.layer_numbers(layer, depth)
        poolings = readout.names(POOLED if pooling is None else pooling, "pooling", POOLED)
        shown = [INPUTS[name](series) for name in readout.names(inputs, "inputs", INPUTS)]
        stages = self.pooled_stages(torch.cat(shown))
        columns = torch.cat([stages[number][name] for number in layers for name in poolings], 1)
        return columns.unflatten(0, (len(shown), -1)).transpose(0, 1).flatten(1)

    def pooled_stages(self, series: Tensor) -> list[dict[str, Tensor]]:
        """Each stage's (batch, width) poolings by name, for series that are ready to be shown."""
        stages = [dict(zip(POOLED, each.unbind(1), strict=True)) for _, each in self._run(series)]
        # A rarely active channel has a long-tailed mean, which suits a linear probe badly.
        return [stage | {"mean": (stage["mean"] + 1e-3).sqrt()} for stage in stages]

    def block_outputs(self, series: Tensor) -> list[Tensor]:
        return [after for _, after in self.activation_pairs(series)]

    def activation_pairs(self, series: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [(hidden, hidden.relu()) for hidden, _ in self._run(standardize(series))]

    def _run(self, series: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each stage's values before the ReLU, and their (batch, poolings, width) summary."""
        steps = series.diff(dim=1, prepend=series[:, :1])
        both = torch.stack([series, F.rms_norm(steps, steps.shape[1:], eps=1e-14)], dim=2)
        margins = (0, 0, FIRST_KERNEL // 2, FIRST_KERNEL // 2 - 1)
        padded = F.pad(both.to(product_dtype(both)), margins).flatten(1)
        hidden, stream = self.first(padded.unfold(1, 2 * FIRST_KERNEL, 2).contiguous()), None
        for stage in (*self.stages, None):
            pairs, pooled = rectify_and_pool(hidden)
            yield hidden, pooled
            if stage is not None:
                hidden, stream = stage(pairs, stream)
