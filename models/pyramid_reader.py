"""How the pyramid reads series: in passes, each of one expert at one length.

With `channels="mix"`, every pass reads a mixture of the channels of its own, so the cost does not
depend on their number. The channels' values, averaged to a few steps, then stand beside the passes.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cauker.data.resample import resize
from cauker.data.series import Series
from cauker.models.fused import pyramid as kernel
from cauker.models.mixing import MAX_PLAIN_CHANNELS, mixing_matrix
from cauker.models.operations import POOLED, has_kernel
from cauker.models.reader import Reader, Run, View, rows_of, runs_of, tensor_run

MIXTURES_PER_PASS = 2
VALUE_STEPS = 32
KERNEL_BATCH = 256
MAX_MIXED_VALUES = 2**22
"""Of all the mixtures in one batch."""


class PyramidReader(Reader):
    """Columns are ordered by view, then expert, then stage, then pooling."""

    CHANNELS = (*Reader.CHANNELS, "mix")

    def differentiable(self, series: Tensor) -> Tensor:
        if not self._mixes(series.shape[1]):
            return super().differentiable(series)
        mixed = torch.from_numpy(self._mixing(series.shape[1])).to(series) @ series
        return self._read_mixed(self.encoder, [tensor_run(mixed)], batched=False)

    def groups(self, channels: int = 1) -> list[int]:
        _, layers, poolings = self._chosen
        stages = [self.encoder.widths[number] * len(poolings) for number in layers]
        passes = sum(len(view.experts) for view in self.views)
        if not self._mixes(channels):
            return stages * passes
        values = min(channels, MAX_PLAIN_CHANNELS) * VALUE_STEPS
        return [*stages * passes * MIXTURES_PER_PASS, values]

    @cached_property
    def _chosen(self) -> tuple[list[int], list[int], list[str]]:
        return self.encoder.chosen(**self.keywords)

    def _planned(self, views: list[View], passes: int | None) -> list[View]:
        """The experts take turns, each at the next view, so that few passes still cover both."""
        experts = self._chosen[0]
        plan = [
            ((place + turn) % len(views), expert)
            for turn in range(len(views))
            for place, expert in enumerate(experts)
        ][:passes]
        readers = [sorted(expert for at, expert in plan if at == n) for n in range(len(views))]
        pairs = zip(views, readers, strict=True)
        return [view._replace(experts=tuple(each)) for view, each in pairs if each]

    def _mixes(self, channels: int) -> bool:
        return self.channels == "mix" and channels > 1

    def _mixing(self, channels: int) -> np.ndarray:
        passes = sum(len(view.experts) for view in self.views)
        return mixing_matrix(channels, passes * MIXTURES_PER_PASS)

    def _embed(self, network: Any, series: Series | Tensor, home: torch.device) -> Tensor:
        if not self._mixes(len(series[0])):
            return super()._embed(network, series, home)
        matrix = torch.from_numpy(self._mixing(len(series[0])))
        sources, longest = len(matrix), max(one.shape[-1] for one in series)
        size = max(1, min(self.batch_size, MAX_MIXED_VALUES // (sources * longest)))
        found = []
        for start in range(0, len(series), size):
            rows = rows_of(_mixed(matrix, series[start : start + size]))
            runs = runs_of(rows, network.device, lambda row, at=start: at + row // sources)
            apart = [Run(*(part.unflatten(0, (-1, sources)) for part in run)) for run in runs]
            found.append(self._read_mixed(network, apart, batched=True).to(home))
        return torch.cat(found) if found[1:] else found[0]

    def _read_mixed(self, network: Any, runs: list[Run], *, batched: bool) -> Tensor:
        """From runs of (series, mixtures + plain channels, length)."""
        found, start = [], 0
        for view in self.views:
            view = view._replace(experts=view.experts * MIXTURES_PER_PASS)
            own = slice(start, start + len(view.experts))
            start = own.stop
            parts = [Run(*(part[:, own].transpose(0, 1) for part in run)) for run in runs]
            found.append(self._features(network, view, parts, batched=batched))
        plain = [
            resize(values[:, start:], VALUE_STEPS, antialias=True) + levels[:, start:]
            for values, levels in runs
        ]
        return torch.cat([*found, torch.cat(plain).flatten(1)], dim=1)

    def _through(self, network: Any, view: View, run: Run) -> Tensor:
        return network.pooled(*run, view.experts, *self._chosen[1:])

    # On a CPU, one kernel takes the place of the network.

    @cached_property
    def _has_kernel(self) -> bool:
        weight = self.encoder.experts[0].first.weight
        width = math.gcd(*self.encoder.widths, *self.encoder.streams)
        return weight.dtype == torch.float32 and has_kernel(weight, width=width)

    @cached_property
    def _weights(self) -> kernel.Weights:
        return kernel.packed(self.encoder.experts)

    @cached_property
    def _columns(self) -> Tensor | slice:
        """The chosen stages and poolings, among all that the kernel gives for one pass."""
        (_, layers, poolings), widths = self._chosen, self.encoder.widths
        if layers == [*range(len(widths))] and poolings == [*POOLED]:
            return slice(None)
        starts = [0, *accumulate(len(POOLED) * width for width in widths)]
        firsts = [(starts[n] + POOLED.index(p) * widths[n], n) for n in layers for p in poolings]
        return torch.cat([first + torch.arange(widths[number]) for first, number in firsts])

    def _usual_batch_size(self) -> int:
        return KERNEL_BATCH if self._has_kernel else super()._usual_batch_size()

    def _inference(self) -> AbstractContextManager[Any]:
        return nullcontext(self.encoder) if self._has_kernel else super()._inference()

    def _features(self, network: Any, view: View, runs: list[Run], *, batched: bool) -> Tensor:
        if not (batched and self._has_kernel):
            return super()._features(network, view, runs, batched=batched)
        runs = [self._shown(run, view) for run in runs]
        lengths = [size for run in runs for size in [run.values.shape[-1]] * run.levels.shape[-2]]
        if max(lengths) > kernel.PIECE:
            with self.encoder.inference("float32"):
                alone = [map(Run, *(part.split(1, -2) for part in run)) for run in runs]
                return torch.cat(
                    [self._through(network, view, one) for ones in alone for one in ones]
                )
        # (sources, steps) and (sources, series)
        values, levels = (
            torch.cat([torch.atleast_2d(part.flatten(-2)) for part in parts], dim=1)
            for parts in zip(*runs, strict=True)
        )
        found = kernel.features(self._weights, view.experts, values, levels, lengths)
        return found[:, :, self._columns].flatten(1)


def _mixed(matrix: Tensor, series: Series | Tensor) -> Any:
    """In float64 on the host, which keeps what a high level would round away."""
    if isinstance(series, Tensor):
        return matrix.to(series) @ series
    if isinstance(series, list):
        return [_mixed(matrix, one) for one in series]
    return (matrix @ torch.from_numpy(series.astype(float))).numpy()
