"""Covariance kernels on [0, 1], with scikit-learn's parameters, and the named banks of them."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from cauker.checks import number
from cauker.errors import InputError
from cauker.generator.entry import Entry

PERIODS = (24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 4, 6, 12, 4, 40, 10)


class Stationary(Entry, ABC):
    """A kernel that depends on distance alone. Subclass it to add your own."""

    @abstractmethod
    def lags(self, distance: Tensor) -> Tensor:
        """The covariance at each `distance`: the grid itself, (length,) float64."""


class Periodic(Stationary):
    """`period` is in steps: on the grid it is period / length."""

    def __init__(self, *, period: float, length_scale: float = 1.0) -> None:
        self.period = number("Periodic.period", period, above=0)
        self.length_scale = number("Periodic.length_scale", length_scale, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        sine = torch.sin(math.pi * distance * len(distance) / self.period)
        return torch.exp(-2 * (sine / self.length_scale) ** 2)


class RBF(Stationary):
    def __init__(self, *, length_scale: float) -> None:
        self.length_scale = number("RBF.length_scale", length_scale, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        return torch.exp(-((distance / self.length_scale) ** 2) / 2)


class RationalQuadratic(Stationary):
    def __init__(self, *, alpha: float, length_scale: float = 1.0) -> None:
        self.alpha = number("RationalQuadratic.alpha", alpha, above=0)
        self.length_scale = number("RationalQuadratic.length_scale", length_scale, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        squared = (distance / self.length_scale) ** 2
        return torch.exp(-self.alpha * torch.log1p(squared / (2 * self.alpha)))


class Matern(Stationary):
    def __init__(self, *, nu: float, length_scale: float) -> None:
        if nu not in (0.5, 1.5, 2.5):
            raise InputError(f"Matern.nu must be 0.5, 1.5 or 2.5, not {nu!r}")
        self.nu = float(nu)
        self.length_scale = number("Matern.length_scale", length_scale, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        scaled = math.sqrt(2 * self.nu) * distance / self.length_scale
        polynomial = 1 + (self.nu > 1) * scaled + (self.nu > 2) * scaled**2 / 3
        return polynomial * torch.exp(-scaled)


class White(Stationary):
    def __init__(self, *, variance: float = 1.0) -> None:
        self.variance = number("White.variance", variance, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        return (distance == 0).double() * self.variance


class Constant(Stationary):
    def __init__(self, *, variance: float = 1.0) -> None:
        self.variance = number("Constant.variance", variance, above=0)

    def lags(self, distance: Tensor) -> Tensor:
        return torch.full_like(distance, self.variance)


class Linear(Entry):
    """offset^2 + t t'."""

    def __init__(self, *, offset: float = 0.0) -> None:
        self.offset = number("Linear.offset", offset, least=0)


def named_bank(name: str, length: int = 512) -> list[Stationary | Linear]:
    """The kernels of the authors' first script (`released`) or their second (`v2`)."""
    shared: list[Stationary | Linear] = [
        *(Periodic(period=period) for period in PERIODS),
        *(Linear(offset=offset) for offset in (0, 1, 10)),
        *(RBF(length_scale=scale) for scale in (0.1, 1, 10)),
        *(RationalQuadratic(alpha=alpha) for alpha in (0.1, 1, 10)),
        *(White(variance=variance) for variance in (0.1, 1)),
    ]
    if name == "released":
        return [*shared, Constant()]
    if name == "v2":
        rough = Matern(nu=0.5, length_scale=1 / length), Matern(nu=1.5, length_scale=5 / length)
        return [*shared, *rough]
    raise InputError(f"kernels must be released, v2 or a list of kernels, not {name!r}")
