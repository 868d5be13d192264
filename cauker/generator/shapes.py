"""Curves with what sensors record and CauKer's kernels lack: events, beats, steps and bursts.

Everything is built from Gaussian processes drawn in the frequency domain, so a curve is periodic
over its length. Frequencies are in cycles per curve, and widths are shares of it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from cauker import checks
from cauker.generator import keyed
from cauker.generator.base import SeriesGenerator
from cauker.generator.fourier import irfft, rfft
from cauker.generator.host import Host
from cauker.generator.ragged import sort_by_label

WORKING_CURVES = 32
FIXED_POINT = 2.0**48


class CurveSampler:
    """Draws one (curves, length) part, or one (curves, 1) setting, per key at each call."""

    def __init__(self, keys: Tensor, length: int) -> None:
        self.keys, self.length = keys, length
        self.time = torch.arange(length, device=keys.device).float() / length

    def fresh(self) -> Tensor:
        self.keys, used = keyed.split(self.keys, 2).T.contiguous()
        return used

    def uniform(self, low: float, high: float, count: int = 1) -> Tensor:
        return keyed.between(keyed.uniform(self.fresh(), count), (low, high))

    def scale(self, low: float, high: float) -> Tensor:
        return keyed.log_between(self.uniform(0, 1), (low, high))

    def normal(self, count: int = 1) -> Tensor:
        return keyed.normal(self.fresh(), count)

    def process(self, lowest_corner: float, highest_corner: float) -> Tensor:
        """A Matérn-like spectrum, sometimes with a resonance."""
        frequency = torch.arange(self.length // 2 + 1, device=self.keys.device).float() + 1e-3
        corner = self.scale(lowest_corner, highest_corner)
        spectrum = ((frequency / corner).square().log1p() * -self.uniform(0.5, 3)).exp()
        bump = _bell((frequency / self.scale(2, 80)).log().square() / self.scale(0.003, 0.3))
        spectrum *= 1 + (self.uniform(0, 1) < 0.3) * self.scale(2, 30) * bump
        return self.invert(*(spectrum * self.normal(len(frequency)) for _ in range(2)))

    def impulses(self) -> Tensor:
        """Ones at 2 to 40 random times, and never at none."""
        draws = self.uniform(0, 1, self.length)
        return (draws <= (self.scale(2, 40) / self.length).maximum(draws.amin(1, True))).float()

    def respond(self, impulses: Tensor) -> Tensor:
        """Replace each impulse with one short, lopsided shape."""
        lag, width = self.time - 0.5, self.scale(0.003, 0.08)
        distance = (lag / torch.where(lag < 0, width * self.scale(0.1, 2), width)).abs()
        window = _bell((distance.log() * self.uniform(1, 4)).exp())
        shape = (self.process(4, 80) + self.normal()) * window
        # Written out, because torch's complex product rounds differently at a tensor's end.
        a, b = rfft(impulses), rfft(shape)
        return self.invert(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)

    def invert(self, real: Tensor, imaginary: Tensor) -> Tensor:
        return _standard(irfft(real, imaginary, self.length))


def _beats(parts: CurveSampler) -> Tensor:
    wander = parts.process(1, 5) * parts.scale(0.005, 0.2)
    beat = (parts.time * parts.scale(2, 43) + parts.uniform(0, 1) + wander).floor()
    return parts.respond((beat.diff(dim=1, prepend=beat[:, :1]) != 0).float())


def _events(parts: CurveSampler) -> Tensor:
    heights = 1 + parts.normal(parts.length) * parts.uniform(0, 1)
    return parts.respond(parts.impulses() * heights)


def _mixed_events(parts: CurveSampler) -> Tensor:
    trains = (parts.respond(parts.impulses() * parts.normal(parts.length)) for _ in range(3))
    first, second, third = (train * parts.uniform(0, 1) for train in trains)
    return first + second + third


def _steps(parts: CurveSampler) -> Tensor:
    jumps = parts.impulses() * parts.normal(parts.length)
    # Whole numbers add exactly. A GPU's float sums depend on how many rows there are.
    return (jumps * FIXED_POINT).long().cumsum(1).float() / FIXED_POINT


def _switches(parts: CurveSampler) -> Tensor:
    is_on = ((parts.process(1, 20) - parts.uniform(-0.5, 1.5)) * parts.scale(3, 100)).clamp(-30, 30)
    return (1 + parts.process(3, 100) * parts.scale(0.02, 0.5)) / (1 + (-is_on).exp())


KINDS: dict[str, Callable[[CurveSampler], Tensor]] = {
    "rough": lambda parts: parts.process(1, 60),
    "smooth": lambda parts: parts.process(1, 10),
    "events": _events,
    "beats": _beats,
    "mixed_events": _mixed_events,
    "steps": _steps,
    "switches": _switches,
    "bursts": lambda p: p.process(10, 120) * (p.process(1, 20) * p.uniform(0.5, 2)).exp(),
    "cusps": lambda parts: (parts.process(1, 15) + 0.5 * parts.normal()).abs(),
}


def checked_kinds(name: str, kinds: Any) -> list[str]:
    listed = checks.entries(name, [kinds] if isinstance(kinds, str) else kinds)
    return [checks.choice(f"each of {name}", kind, KINDS) for kind in listed]


def draw_shapes(kinds: Sequence[str], keys: Tensor, length: int, host: Host) -> Tensor:
    """One standardised curve per key, as (n, length), each of one of `kinds`."""
    for_kind, for_curve = keyed.split(keys, 2).T.contiguous()
    chosen = keyed.below(keyed.uniform(for_kind, 1)[:, 0], len(kinds))
    curves = torch.empty(len(keys), length, dtype=torch.float32, device=keys.device)
    order, _, edges = sort_by_label(chosen, len(kinds))
    for kind, rows in zip(kinds, order.tensor_split(host.ask(edges)()[1:-1]), strict=True):
        if len(rows):
            curves[rows] = _standard(KINDS[kind](CurveSampler(for_curve[rows], length)))
    return curves


class Shapes(SeriesGenerator):
    """Independent standardised curves, each of one of `kinds`, chosen evenly."""

    def __init__(self, length: int = 512, *, kinds: Sequence[str] = tuple(KINDS)) -> None:
        super().__init__(length=length, group_size=1, replace_constant=True)
        self.kinds = checked_kinds("kinds", kinds)

    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        return draw_shapes(self.kinds, keys, self.length, host)[:, None]

    def _working_values(self) -> int:
        return max(1, WORKING_CURVES // len(self.kinds)) * self.length

    def _settings(self) -> dict[str, Any]:
        return {"kinds": self.kinds}


def _standard(curves: Tensor) -> Tensor:
    return layer_norm(curves, curves.shape[1:], eps=1e-12)


def _bell(distance: Tensor) -> Tensor:
    return (-distance.clamp(max=30)).exp()  # further out it would be subnormal, which is slow
