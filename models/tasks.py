"""Small labelled datasets, made up from unlabelled curves.

A task decides at random what tells its classes apart (a whole shape, a local one, timing, a motif
that can be anywhere) and how much its series vary within a class (warps, shifts, gain, drift,
clutter, noise). No single invariance suits every task, so an encoder has to keep them all apart
instead of discarding any. The ranges were set by accuracy on half of 72 UCR datasets.

Shapes: a task's setting is (tasks, 1, 1), a series' (tasks, size, 1), values (tasks, size, length).
"""

import math

import torch
from torch import Tensor

MOST_CLASSES = 8
MODES = 3
SHORTEST_SPAN = 0.25
"""A curve is shown whole, or zoomed in on as little as this share of it."""


def make_tasks(curves: Tensor, *, tasks: int, size: int, length: int) -> tuple[Tensor, Tensor]:
    """(tasks, size, length) series and their (tasks, size) labels, from standardised curves."""
    maker = _Maker(curves, tasks=tasks, size=size, length=length)
    return maker.series(), maker.labels


class _Maker:
    def __init__(self, curves: Tensor, *, tasks: int, size: int, length: int) -> None:
        self.curves, self.tasks, self.size, self.device = curves, tasks, size, curves.device
        self.time = torch.linspace(0, 1, length, device=self.device)
        classes = (2 << torch.randint(4, (tasks, 1), device=self.device)).clamp(max=MOST_CLASSES)
        self.labels = torch.arange(size, device=self.device) % classes

    def series(self) -> Tensor:
        time = self.time + self.smooth(self.size) * self.scale(0.002, 0.03)
        time = time + self.normal() * self.scale(0.001, 0.04)
        time = time + (self.time - 0.5) * self.normal() * self.scale(0.002, 0.06)
        unaligned = self.chance(0.3)
        lag = self.normal() * self.scale(0.001, 0.04)
        second = self.component(time + lag, unaligned) * self.chance(0.5) * self.scale(0.1, 1)
        series = self.component(time, unaligned) + second + self.motif() * self.chance(0.25)
        series = series + self.modes() * self.scale(0.008, 0.16)
        series = series + self.clutter() * self.scale(0.012, 0.32)
        series = series * (self.smooth(self.size) * self.scale(0.008, 0.12)).exp()
        series = series + self.smooth(self.size) * self.scale(0.008, 0.32)
        return series + torch.randn_like(series) * self.chance(0.6) * self.scale(0.004, 0.16)

    def component(self, time: Tensor, unaligned: Tensor) -> Tensor:
        """A curve that the whole task shares, plus one for each class."""
        timing = self.by_class(self.smooth(MOST_CLASSES, waves=6))
        time = time + timing * self.chance(0.25) * self.scale(0.004, 0.024)
        time = time + unaligned * self.uniform(self.size) * self.scale(0.2, 4)
        shared = self.read(self.pick(1), self.zoom(time)) * self.sign(1)
        own = self.read(self.by_class(self.pick(MOST_CLASSES)), self.zoom(time))
        own = own * self.by_class(self.sign(MOST_CLASSES))

        place = self.uniform(1).lerp(self.by_class(self.uniform(MOST_CLASSES)), self.chance(0.5))
        window = 2 * (-((time - 0.1 - 0.8 * place) / self.scale(0.03, 0.2)).square()).exp()
        own = own.lerp(own * window, self.chance(0.4) * (1 - unaligned))
        contrast = self.scale(0.06, 1.2)
        gain = 1 + self.normal() * self.scale(0.03, 0.3)
        return (shared + contrast * own) * gain * (1 + contrast.square()).rsqrt()

    def motif(self) -> Tensor:
        """A short shape for each class, at a place of each series' own."""
        width = self.scale(0.04, 0.2) * (0.1 * self.normal()).exp()
        time = (self.time - 0.1 - 0.8 * self.uniform(self.size)) / width
        curve = self.by_class(self.pick(MOST_CLASSES))
        shape = self.read(curve, 0.5 + time * self.scale(0.04, 0.25))
        return shape * (-time.square().square()).clamp(min=-30).exp() * self.scale(0.7, 3)

    def modes(self) -> Tensor:
        """A few directions along which all of a task's series vary, whatever their class."""
        directions = self.read(self.pick(MODES), self.time * self.scale(SHORTEST_SPAN, 1, MODES))
        return torch.randn(self.tasks, self.size, MODES, device=self.device) @ directions

    def clutter(self) -> Tensor:
        """For each series, a stretch of the task's background curve, or of a curve of its own."""
        curve = torch.where(self.chance(0.5) > 0, self.pick(1), self.pick(self.size))
        time = 2 * self.uniform(self.size) + self.time * self.scale(SHORTEST_SPAN, 1)
        return self.read(curve, time) * self.sign(self.size)

    def read(self, curve: Tensor, time: Tensor) -> Tensor:
        """The numbered curves at `time`, where 0 to 1 is a whole curve, mirrored beyond."""
        last = self.curves.shape[1] - 1
        position = last * (1 - (time % 2 - 1).abs())
        before = position.long().clamp(max=last - 1)
        values, index = self.curves.flatten(), before + curve * (last + 1)
        return values.take(index).lerp(values.take(index + 1), position - before)

    def zoom(self, time: Tensor) -> Tensor:
        span = self.scale(SHORTEST_SPAN, 1)
        return self.uniform(1) * (1 - span) + span * time

    def pick(self, count: int) -> Tensor:
        """The numbers of `count` different curves for each task."""
        first = torch.randint(len(self.curves), (self.tasks, 1, 1), device=self.device)
        return (first + torch.arange(count, device=self.device)[:, None]) % len(self.curves)

    def by_class(self, values: Tensor) -> Tensor:
        return values.take_along_dim(self.labels[..., None], dim=1)

    def smooth(self, count: int, waves: int = 4) -> Tensor:
        """Slow random functions that are zero at both ends."""
        order = torch.arange(1, waves + 1, device=self.device)
        weights = torch.randn(self.tasks, count, waves, device=self.device) / order
        return weights @ (math.pi * order[:, None] * self.time).sin()

    def uniform(self, count: int) -> Tensor:
        return torch.rand(self.tasks, count, 1, device=self.device)

    def normal(self) -> Tensor:
        return torch.randn(self.tasks, self.size, 1, device=self.device)

    def sign(self, count: int) -> Tensor:
        return torch.where(self.uniform(count) < 0.5, -1.0, 1.0)

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(1) < probability).float()

    def scale(self, low: float, high: float, count: int = 1) -> Tensor:
        """Log-uniform between the two."""
        return low * (high / low) ** self.uniform(count)
