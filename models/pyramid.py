"""Small convolutional experts side by side, whose embedding is every stage, pooled over time.

Each expert is trained alone, on tasks of its own, and the probe weighs their stages for the dataset
at hand. None has a fixed length: one set of weights reads a series at any resolution. Each stage
halves the length, which makes a deep stage as cheap as a shallow one. Experts share no weights,
and run together as one grouped convolution.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker import checks
from cauker.errors import InputError
from cauker.models import readout
from cauker.models.encoder import Encoder, check_settings
from cauker.models.fused.pyramid import CHANNELS, FIRST_KERNEL, PIECE, WAVES
from cauker.models.fused.winograd import TAPS
from cauker.models.operations import POOLED, median, rectify_and_pool, standardize
from cauker.models.precision import product_dtype
from cauker.models.pyramid_reader import PyramidReader
from cauker.models.reader import MAX_PASSES

MAX_STAGES, MAX_EXPERTS = 10, 64
INPUTS: dict[str, Callable[[Tensor, Tensor | float], Tensor]] = {
    "standard": lambda deviations, levels: standardize(deviations),
    "raw": lambda deviations, levels: (deviations + levels).asinh(),
}
"""What an expert may be shown. The raw series keeps its level and scale, gently squashed."""
PASS_LENGTHS = (readout.NATIVE, 128, "middle", "double")


class Stage(nn.Module):
    """Narrows the last stage's output, adds it and the time to the stream, and convolves that."""

    def __init__(self, *, previous: int, stream: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv1d(previous, stream, 1)
        self.time = nn.Linear(WAVES, stream, bias=False)
        self.convolution = nn.Conv1d(stream, width, TAPS)


class Expert(nn.Module):
    def __init__(self, shown: str, widths: Sequence[int], streams: Sequence[int]) -> None:
        super().__init__()
        self.shown = shown
        self.first = nn.Linear(CHANNELS * FIRST_KERNEL, widths[0])
        self.stages = nn.ModuleList(
            Stage(previous=previous, stream=stream, width=width)
            for (previous, width), stream in zip(pairwise(widths), streams, strict=True)
        )


class Pyramid(Encoder):
    """There is one expert for each entry of `experts`, which says what it is shown.

    `widths` are the channels of an expert's stages, and `streams` those of the links between them.
    With `passes`, the rich read-out takes that many at four lengths, and mixes channels.
    """

    architecture = "pyramid"
    antialias = True
    rich_readout: ClassVar[dict[str, Any]] = {"lengths": (128, readout.NATIVE)}
    reader_class = PyramidReader

    def __init__(
        self,
        *,
        length: int = 256,
        experts: Sequence[str] = ("standard",) * 6 + ("raw",) * 2,
        widths: Sequence[int] = (32, 64, 64, 64, 64),
        streams: Sequence[int] = (32, 32, 32, 32),
        passes: int | None = None,
    ) -> None:
        experts = readout.names(experts, "experts", INPUTS)
        widths, streams = readout.as_list(widths, "widths"), readout.as_list(streams, "streams")
        super().__init__(length=length, experts=experts, widths=widths, streams=streams)
        if passes is not None:
            self._settings["passes"] = checks.whole("passes", passes, 1, MAX_PASSES)
        if len(experts) > MAX_EXPERTS:
            raise InputError(f"give up to {MAX_EXPERTS} experts, not {len(experts)}")
        if len(streams) != len(widths) - 1 or len(widths) > MAX_STAGES:
            raise InputError(f"give up to {MAX_STAGES} widths, and one fewer of streams")
        if any(earlier > later for earlier, later in pairwise(streams)):
            raise InputError(f"streams must not shrink, as {streams} do")
        for size in (min, max):
            check_settings(dropout=0, length=length, widths=size(widths), streams=size(streams))
        self.widths, self.streams, self.shortest = widths, streams, 2 ** len(widths)
        self.check_length(length)
        self.experts = nn.ModuleList(Expert(shown, widths, streams) for shown in experts)

    def features(
        self,
        series: Tensor,
        *,
        layer: int | Sequence[int] | None = None,
        pooling: str | Sequence[str] | None = None,
        inputs: str | Sequence[str] | None = None,
    ) -> Tensor:
        """By default every pooling of every stage of every expert."""
        self.check_batch(series)
        return self.pooled(series, 0.0, *self.chosen(layer, pooling, inputs))

    def pooled(
        self,
        deviations: Tensor,
        levels: Tensor | float,
        experts: Sequence[int],
        layers: Sequence[int],
        poolings: Sequence[str],
    ) -> Tensor:
        """(batch, features) of the numbered experts, for series as `pooled_stages` takes them."""
        stages = pooled_stages([self.experts[number] for number in experts], deviations, levels)
        columns = [stages[number][name] for number in layers for name in poolings]
        return torch.cat(columns, dim=2).flatten(1)

    def block_outputs(self, series: Tensor) -> list[Tensor]:
        return [after for _, after in self.activation_pairs(series)]

    def activation_pairs(self, series: Tensor) -> list[tuple[Tensor, Tensor]]:
        self.check_batch(series)
        experts = list(self.experts)
        stages = _run(experts, *_inputs(experts, series, 0.0))
        return [(hidden, hidden.relu()) for hidden, _ in stages]

    def nearest_length(self, length: int) -> int:
        return max(length, self.shortest)

    def _rich_readout(self) -> dict[str, Any]:
        if "passes" not in self._settings:
            return self.rich_readout
        return {"lengths": PASS_LENGTHS, "passes": self._settings["passes"], "channels": "mix"}

    def chosen(
        self, layer: Any = None, pooling: Any = None, inputs: Any = None
    ) -> tuple[list[int], list[int], list[str]]:
        """The numbers of the experts and stages, and the poolings, that `features` is asked for."""
        depth, known = len(self.widths), dict.fromkeys(self._settings["experts"])
        shown = readout.names(known if inputs is None else inputs, "inputs", known)
        return (
            [number for number, expert in enumerate(self.experts) if expert.shown in shown],
            readout.layer_numbers(range(depth) if layer is None else layer, depth),
            readout.names(POOLED if pooling is None else pooling, "pooling", POOLED),
        )


def pooled_stages(
    experts: Sequence[Any], series: Tensor, levels: Tensor | float = 0.0
) -> list[dict[str, Tensor]]:
    """Each stage's (batch, experts, width) poolings by name.

    `series` is (batch, length), or (experts, batch, length) to give each expert its own.
    """
    channels, places = _inputs(experts, series, levels)
    pieces = channels.tensor_split(-(-channels.shape[1] // PIECE), dim=1)
    found = [
        [pooled for _, pooled in _run(experts, piece, places, number, len(pieces))]
        for number, piece in enumerate(pieces)
    ]
    stages = (
        dict(zip(POOLED, _joined(each).unflatten(2, (len(experts), -1)).unbind(1), strict=True))
        for each in zip(*found, strict=True)
    )
    # A rarely active channel has a long-tailed mean, which suits a linear probe badly.
    return [stage | {"mean": (stage["mean"] + 1e-3).sqrt()} for stage in stages]


def _joined(pieces: Sequence[Tensor]) -> Tensor:
    """The (batch, 3, width) poolings of a whole series, from those of its equal pieces."""
    if len(pieces) == 1:
        return pieces[0]
    mean, highest, active = torch.stack(list(pieces)).unbind(2)
    return torch.stack([mean.mean(0), highest.amax(0), active.mean(0)], 1)


def _run(
    experts: Sequence[Any], channels: Tensor, places: list[int], piece: int = 0, pieces: int = 1
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each stage's (batch, steps, experts x width) values before the ReLU, and their poolings."""
    hidden, stream = _first_stage(experts, channels, places), None
    for stages in (*zip(*(expert.stages for expert in experts), strict=True), None):
        pairs, pooled = rectify_and_pool(hidden)
        yield hidden, pooled
        if stages is not None:
            steps = pairs.shape[1]
            time = (torch.arange(steps, device=pairs.device) + (0.5 + piece * steps)) / (
                pieces * steps
            )
            hidden, stream = _next_stage(stages, pairs, stream, time)


def _first_stage(experts: Sequence[Any], channels: Tensor, places: list[int]) -> Tensor:
    """One dense product, in which an expert has zeros for the inputs that it is not shown."""
    count, weights = channels.shape[2], []
    for expert, place in zip(experts, places, strict=True):
        before = CHANNELS * place
        weight = expert.first.weight.unflatten(1, (FIRST_KERNEL, CHANNELS))
        weights.append(F.pad(weight, (before, count - before - CHANNELS)).flatten(1))
    margins = (0, 0, FIRST_KERNEL // 2, FIRST_KERNEL // 2 - 1)
    padded = F.pad(channels.to(product_dtype(channels)), margins).flatten(1)
    windows = padded.unfold(1, count * FIRST_KERNEL, count).contiguous()
    return F.linear(windows, torch.cat(weights), torch.cat([each.first.bias for each in experts]))


def _inputs(
    experts: Sequence[Any], series: Tensor, levels: Tensor | float
) -> tuple[Tensor, list[int]]:
    """The (batch, length, inputs x 3) channels that the experts are shown, and which are whose."""
    names = [expert.shown for expert in experts]
    shown = {name: INPUTS[name](series, levels) for name in dict.fromkeys(names)}
    if series.ndim == 2:
        inputs, places = list(shown.values()), [list(shown).index(name) for name in names]
    else:
        inputs, places = [shown[name][at] for at, name in enumerate(names)], [*range(len(names))]
    channels = [each.permute(1, 2, 0) for each in _channels(torch.stack(inputs))]
    return torch.stack(channels, 3).flatten(2), places


def _channels(series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The series, its steps, and those on a log scale, where a few jumps do not hide the rest."""
    steps = series.diff(prepend=series[..., :1])
    steps = F.rms_norm(steps, steps.shape[-1:], eps=1e-14)
    sizes = steps.detach().abs()
    usual = median(sizes) + 1e-3 * sizes.mean(-1, keepdim=True) + 1e-9
    return series, steps, 0.7 * (steps / usual).asinh()


def _next_stage(
    stages: Sequence[Stage], pairs: Tensor, stream: Tensor | None, time: Tensor
) -> tuple[Tensor, Tensor]:
    """The values before the ReLU, and the new (batch, steps, experts, channels) stream."""
    update = _convolve([stage.narrow for stage in stages], pairs)
    waves = 0.3 * (math.pi * time[:, None] * torch.arange(1, WAVES + 1, device=time.device)).cos()
    weight = torch.cat([stage.time.weight for stage in stages])
    offset, apart = F.linear(waves.to(weight), weight), (len(stages), -1)
    summed = update.unflatten(2, apart) + offset.unflatten(1, apart)
    if stream is not None:
        even, odd = stream[:, : 2 * summed.shape[1]].unflatten(1, (-1, 2)).unbind(2)
        missing = summed.shape[3] - stream.shape[3]
        summed = summed.add(F.pad(even + odd, (0, missing)) if missing else even + odd, alpha=0.5)
    normed = F.layer_norm(summed, summed.shape[3:])
    return _convolve([stage.convolution for stage in stages], normed.flatten(2)), summed


def _convolve(layers: Sequence[Any], values: Tensor) -> Tensor:
    """Each layer on its own share of the channels of (batch, steps, channels)."""
    weight = torch.cat([layer.weight for layer in layers]).unsqueeze(2)
    bias = torch.cat([layer.bias for layer in layers])
    # As a two-dimensional image with channels last, the convolution needs no transposes.
    image = values.unsqueeze(1).permute(0, 3, 1, 2)
    result = F.conv2d(image, weight, bias, padding=(0, weight.shape[3] // 2), groups=len(layers))
    return result.permute(0, 2, 3, 1).squeeze(1)
