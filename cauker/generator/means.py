"""Mean functions of the Gaussian processes. Every range is a uniform distribution."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cauker.checks import (
    MAX_LENGTH,
    MAX_SEED,
    MAX_SERIES,
    MIN_LENGTH,
    Interval,
    entries,
    interval,
    whole,
    whole_interval,
)
from cauker.errors import InputError
from cauker.generator import keyed
from cauker.generator.entry import Entry
from cauker.generator.host import Host
from cauker.generator.ragged import sort_by_label


class Mean(Entry, ABC):
    """Subclass it to add your own."""

    @abstractmethod
    def draw(self, keys: Tensor, grid: Tensor) -> Tensor:
        """One curve per key on the (length,) `grid`, as (n, length) float32."""

    def sample(self, size: int, *, seed: int, length: int = 512) -> Tensor:
        """Curves of this mean alone, as (size, length) float32 on the CPU."""
        size, seed = whole("size", size, 0, MAX_SERIES), whole("seed", seed, 0, MAX_SEED)
        length, cpu = whole("length", length, MIN_LENGTH, MAX_LENGTH), torch.device("cpu")
        grid = torch.linspace(0, 1, length, dtype=torch.float32, device=cpu)
        return self.draw(keyed.group_keys(seed, 0, size, cpu), grid).contiguous()


class Zero(Mean):
    def draw(self, keys: Tensor, grid: Tensor) -> Tensor:
        return grid.new_zeros(len(grid)).expand(len(keys), -1)


class Linear(Mean):
    """slope * t + intercept."""

    def __init__(self, *, slope: Interval = (-1, 1), intercept: Interval = (-1, 1)) -> None:
        self.slope = interval("Linear.slope", slope)
        self.intercept = interval("Linear.intercept", intercept)

    def draw(self, keys: Tensor, grid: Tensor) -> Tensor:
        slope, intercept = keyed.uniform(keys, 2).split(1, 1)
        line = keyed.between(slope, self.slope) * grid
        return line.add_(keyed.between(intercept, self.intercept))


class Exponential(Mean):
    """scale * exp(rate * t)."""

    def __init__(self, *, scale: Interval = (0.5, 1.5), rate: Interval = (0.5, 1.5)) -> None:
        self.scale = interval("Exponential.scale", scale)
        self.rate = interval("Exponential.rate", rate)

    def draw(self, keys: Tensor, grid: Tensor) -> Tensor:
        scale, rate = keyed.uniform(keys, 2).split(1, 1)
        growth = (keyed.between(rate, self.rate) * grid).exp_()
        return growth.mul_(keyed.between(scale, self.scale))


class Spikes(Mean):
    """Zero except at `count` uniform positions, each of which adds a `height`."""

    def __init__(self, *, count: tuple[int, int] = (1, 5), height: Interval = (-5, 5)) -> None:
        self.count = whole_interval("Spikes.count", count, 0, 256)
        self.height = interval("Spikes.height", height)

    def draw(self, keys: Tensor, grid: Tensor) -> Tensor:
        fewest, most = self.count
        count, positions, heights = keyed.uniform(keys, 1 + 2 * most).split([1, most, most], 1)
        count = fewest + keyed.below(count, most - fewest + 1)
        positions = keyed.below(positions, len(grid))
        heights = keyed.between(heights, self.height)
        heights *= torch.arange(most, device=grid.device) < count
        curves = grid.new_zeros(len(keys), len(grid))
        for spike in range(most):  # one at a time, so that a GPU adds them in a fixed order
            curves.scatter_add_(1, positions[:, spike, None], heights[:, spike, None])
        return curves


NAMED = {"zero": Zero, "linear": Linear, "exponential": Exponential, "spikes": Spikes}
RELEASED = tuple(NAMED)


def mean_bank(means: Any) -> list[Mean]:
    bank = []
    for mean in entries("means", means, may_be_empty=True):
        if isinstance(mean, str) and mean in NAMED:
            mean = NAMED[mean]()
        if not isinstance(mean, Mean):
            raise InputError(f"means: {mean!r} is neither a Mean nor one of {', '.join(NAMED)}")
        bank.append(mean)
    return bank


class ChosenMeans:
    """For each key, `count` means of the bank."""

    def __init__(self, bank: Sequence[Mean], keys: Tensor, count: int, host: Host) -> None:
        self.bank, self.count = bank, count
        for_kinds, self.for_joins, for_curves = keyed.split(keys, 3).unbind(1)
        kinds = keyed.below(keyed.uniform(for_kinds, count), len(bank))
        order, places, edges = sort_by_label(kinds.flatten(), len(bank))
        self.places, self.edges = places.view(-1, count), host.ask(edges)
        self.keys = keyed.split(for_curves, count).flatten()[order]

    def draw(self, grid: Tensor, product_share: float) -> Tensor:
        """Each key's means joined by sums and products, as (n, length)."""
        keys, places = self.keys.tensor_split(self.edges()[1:-1]), self.places
        drawn = [mean.draw(own, grid) for mean, own in zip(self.bank, keys, strict=True)]
        curves = torch.cat([*drawn, torch.zeros_like(grid)[None], torch.ones_like(grid)[None]])
        del drawn

        products = keyed.uniform(self.for_joins, self.count) < product_share
        total = curves.index_select(0, places[:, 0])
        for step in range(1, self.count):
            # Each step multiplies and adds: by the curve and 0, or by 1 and the curve.
            factor = torch.where(products[:, step], places[:, step], len(curves) - 1)
            term = torch.where(products[:, step], len(curves) - 2, places[:, step])
            total *= curves.index_select(0, factor)
            total += curves.index_select(0, term)
        return total
