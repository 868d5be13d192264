"""Small labelled datasets, made up from unlabelled curves.

A task decides at random what tells its classes apart (a whole shape, a local one, timing, a motif
that can be anywhere, a random process's settings, level) and how much its series vary within a
class (warps, shifts, gain, drift, clutter, noise). No single invariance suits every task, so an
encoder has to keep them all apart. The ranges were set by accuracy on half of 72 UCR datasets.

Shapes: a task's setting is (tasks, 1, 1), a series' (tasks, size, 1), values (tasks, size, length).
"""

import math

import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import layer_norm

MAX_CLASSES = 8
MODES = 3
SHORTEST_SPAN = 0.25
"""A curve is shown whole, or zoomed in on as little as this share of it."""


def make_tasks(
    curves: Tensor, *, tasks: int, size: int, length: int, units: str = "given"
) -> tuple[Tensor, Tensor]:
    """(tasks, size, length) series and their (tasks, size) labels, from standardised curves.

    With `units` "learned", each task as a whole is standardised, as a probe does to a dataset.
    """
    sampler = TaskSampler(curves, tasks=tasks, size=size, length=length)
    series = sampler.in_units(sampler.measured(sampler.signal()))
    return _standard(series, axes=2) if units == "learned" else series, sampler.labels


class TaskSampler:
    def __init__(self, curves: Tensor, *, tasks: int, size: int, length: int) -> None:
        self.curves, self.tasks, self.size, self.device = curves, tasks, size, curves.device
        self.length, self.time = length, torch.linspace(0, 1, length, device=self.device)
        # A quarter of the tasks have 2 classes, a quarter have 4, and half have MAX_CLASSES.
        quarter = torch.randint(4, (tasks, 1), device=self.device)
        classes = torch.where(quarter == 0, 2, torch.where(quarter == 1, 4, MAX_CLASSES))
        self.labels = torch.arange(size, device=self.device) % classes

    def signal(self) -> Tensor:
        time, unaligned = self.warped_time(), self.chance(0.4)
        lag = self.normal() * self.scale(0.001, 0.04)
        second = self.component(time + lag, unaligned) * self.chance(0.5) * self.scale(0.1, 1)
        series = self.component(time, unaligned) + second + self.motif() * self.chance(0.25)
        trend = self.read(self.pick(1), self.zoom(time)) * self.chance(0.4) * self.scale(0.5, 8)
        series = series.lerp(self.process() + trend, self.chance(0.1))
        series = series + self.modes() * self.scale(0.008, 0.16)
        series = series + self.clutter() * self.scale(0.012, 0.32)
        series = series * (self.smooth(self.size) * self.scale(0.008, 0.12)).exp()
        return series + self.smooth(self.size) * self.scale(0.008, 0.32)

    def measured(self, series: Tensor) -> Tensor:
        """What a sensor adds: an uneven response, noise, spikes and rounding."""
        noise = torch.randn_like(series) * self.chance(0.6) * self.scale(0.004, 0.16)
        stretched = (_standard(series) * self.scale(0.3, 2) * self.sign(1)).clamp(max=8).exp()
        series = series.lerp(_standard(stretched) * self.sign(1), self.chance(0.1))
        spikes = (torch.rand_like(series) < 0.005) * torch.randn_like(series) * self.scale(1, 10)
        series = series + noise + spikes * self.chance(0.04)
        step = self.scale(0.03, 0.5)
        return series.lerp((series / step).round() * step, self.chance(0.06))

    def in_units(self, series: Tensor) -> Tensor:
        """A level and a scale, which may tell classes apart. Some tasks come standardised."""
        gain = (self.cue() * self.scale(0.01, 0.2)).exp()
        level = 2 * self.normal(1) * self.chance(0.6) + self.cue() * self.scale(0.02, 0.5)
        measured = (_standard(series, axes=2) * gain + level) * self.scale(0.3, 20)
        return torch.where(self.chance(0.25) > 0, _standard(series), measured)

    def warped_time(self) -> Tensor:
        time = self.time + self.smooth(self.size) * 0.75 * self.scale(0.004, 0.06)
        time = time + self.normal() * self.scale(0.002, 0.06)
        return time + (self.time - 0.5) * self.normal() * self.scale(0.004, 0.09)

    def component(self, time: Tensor, unaligned: Tensor) -> Tensor:
        """A curve that the whole task shares, plus one for each class."""
        timing = self.by_class(self.smooth(MAX_CLASSES, waves=6))
        time = time + timing * self.chance(0.25) * self.scale(0.004, 0.024)
        time = time + unaligned * self.uniform(self.size) * self.scale(0.2, 4)
        shared = self.read(self.pick(1), self.zoom(time)) * self.sign(1)
        own = self.read(self.by_class(self.pick(MAX_CLASSES)), self.zoom(time))
        own = own * self.by_class(self.sign(MAX_CLASSES))

        place = self.uniform(1).lerp(self.by_class(self.uniform(MAX_CLASSES)), self.chance(0.5))
        window = 2 * (-((time - 0.1 - 0.8 * place) / self.scale(0.03, 0.2)).square()).exp()
        own = own.lerp(own * window, self.chance(0.4) * (1 - unaligned))
        contrast = self.scale(0.06, 1.2) * 1.3
        gain = 1 + self.normal() * self.scale(0.03, 0.3)
        return (shared + contrast * own) * gain * (1 + contrast.square()).rsqrt()

    def motif(self) -> Tensor:
        """A short shape for each class, at a place of each series' own."""
        width = self.scale(0.04, 0.2) * (0.1 * self.normal()).exp()
        time = (self.time - 0.1 - 0.8 * self.uniform(self.size)) / width
        curve = self.by_class(self.pick(MAX_CLASSES))
        shape = self.read(curve, 0.5 + time * self.scale(0.04, 0.25))
        return shape * (-time.square().square()).clamp(min=-30).exp() * self.scale(0.7, 3)

    def process(self) -> Tensor:
        """Noise, events or beats, drawn anew for each series, through its class's filter."""
        noise, draws, heights = (
            draw(self.tasks, self.size, self.length, device=self.device)
            for draw in (torch.randn, torch.rand, torch.randn)
        )
        events = (draws < self.setting(0.02, 0.2, 0.5)) * (1 + noise * self.setting(0.1, 2, 0.4))
        pace = (1 + noise * self.setting(0.05, 1, 0.4)) / self.setting(4, self.length / 3, 0.15)
        beat = (_running_sum(pace) + self.uniform(self.size)).floor()
        beats = (beat.diff(prepend=beat[..., :1]) > 0) * (1 + heights * self.scale(0.03, 0.5))
        kind = self.uniform(1)
        source = torch.where(kind < 0.3, noise, torch.where(kind < 0.65, events, beats))

        lag = (self.time - 0.5) * (self.length - 1) / self.setting(1, self.length / 8, 0.25)
        time = 0.5 + lag * self.scale(0.01, 0.1)
        response = self.read(self.pick(1), time) + self.normal(1)
        response += self.read(self.by_class(self.pick(MAX_CLASSES)), time) * self.scale(0.1, 1)
        response += self.read(self.pick(self.size), time) * self.scale(0.05, 0.5)
        response *= (-lag.square()).clamp(min=-30).exp()
        series = _standard(irfft(rfft(source) * rfft(response), self.length) + 1e-4 * heights)

        is_on = ((series - 1.5 * self.uniform(1)) * self.setting(3, 30, 0.3)).clamp(-30, 30)
        switched = is_on.sigmoid() * (1 + heights * self.setting(0.01, 0.2, 0.5))
        return series.lerp(_standard(switched), self.chance(0.25))

    def setting(self, low: float, high: float, spread: float) -> Tensor:
        """A task's value, moved a little for each series and perhaps for each class."""
        of_class = self.by_class(self.normal(MAX_CLASSES)) * self.chance(0.5) * self.uniform(1)
        of_series = 0.7 * self.normal() * self.uniform(1)
        return self.scale(low, high) * (spread * (of_class + of_series)).exp()

    def cue(self) -> Tensor:
        """A normal draw for each series, shifted by its class in half of the tasks."""
        return self.normal() + 1.5 * self.by_class(self.normal(MAX_CLASSES)) * self.chance(0.5)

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

    def normal(self, count: int | None = None) -> Tensor:
        return torch.randn(self.tasks, count or self.size, 1, device=self.device)

    def sign(self, count: int) -> Tensor:
        return torch.where(self.uniform(count) < 0.5, -1.0, 1.0)

    def chance(self, probability: float) -> Tensor:
        return (self.uniform(1) < probability).float()

    def scale(self, low: float, high: float, count: int = 1) -> Tensor:
        """Log-uniform between the two."""
        return low * (high / low) ** self.uniform(count)


def _running_sum(values: Tensor) -> Tensor:
    """In fixed point, for sums below 2**23: deterministic algorithms refuse CUDA's float cumsum."""
    return (values * 2.0**40).long().cumsum(-1) / 2.0**40


def _standard(values: Tensor, axes: int = 1) -> Tensor:
    """Over the last `axes`. These values are moderate, so need none of `standardize`'s scaling."""
    return layer_norm(values, values.shape[-axes:], eps=1e-12)
