"""Activations of the causal graph. Every range is a uniform distribution, drawn per node or edge.

Sigmoid, softplus and their kin are spelled out in exp and log. On a CPU, torch's own round
differently at the end of a buffer, which would make a series depend on its place in the batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cauker.checks import Interval, entries, interval
from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.generator.entry import Entry
from cauker.generator.keyed import between

DRAWS = 2


class Activation(Entry, ABC):
    """Subclass it to add your own."""

    @property
    def name(self) -> str:
        return next((key for key, kind in NAMED.items() if kind is type(self)), type(self).__name__)

    def in_ranges(self, draws: Tensor) -> Tensor:
        """What `apply` gets for (n, 2) uniform `draws`. It runs once for all layers of a graph."""
        return draws

    @abstractmethod
    def apply(self, x: Tensor, draws: Tensor) -> None:
        """Change `x`, (n, length), in place. By default `draws` is (n, 2), uniform on [0, 1)."""


class Linear(Activation):
    def __init__(self, *, slope: Interval = (0.5, 2), intercept: Interval = (-1, 1)) -> None:
        self.slope = interval("Linear.slope", slope)
        self.intercept = interval("Linear.intercept", intercept)

    def in_ranges(self, draws: Tensor) -> Tensor:
        slope, intercept = draws.unbind(1)
        return torch.stack([between(slope, self.slope), between(intercept, self.intercept)], 1)

    def apply(self, x: Tensor, draws: Tensor) -> None:
        x.mul_(draws[:, :1]).add_(draws[:, 1:])


class LeakyRelu(Activation):
    def __init__(self, *, slope: Interval = (0.01, 0.3)) -> None:
        self.slope = interval("LeakyRelu.slope", slope)

    def in_ranges(self, draws: Tensor) -> Tensor:
        return between(draws[:, 0], self.slope)

    def apply(self, x: Tensor, draws: Tensor) -> None:
        x.copy_(torch.prelu(x[None], draws)[0])


class Modulo(Activation):
    def __init__(self, *, divisor: Interval = (1, 5)) -> None:
        self.divisor = interval("Modulo.divisor", divisor, above=0)

    def in_ranges(self, draws: Tensor) -> Tensor:
        return between(draws[:, :1], self.divisor)

    def apply(self, x: Tensor, draws: Tensor) -> None:
        x.div_(draws)
        x.sub_(x.floor()).mul_(draws)


class Power(Activation):
    """sign(x) |x|^exponent."""

    def __init__(self, *, exponent: Interval = (0.5, 3)) -> None:
        self.exponent = interval("Power.exponent", exponent, above=0)

    def in_ranges(self, draws: Tensor) -> Tensor:
        return between(draws[:, :1], self.exponent)

    def apply(self, x: Tensor, draws: Tensor) -> None:
        size = x.abs().log_().mul_(draws).exp_()
        torch.copysign(size, x, out=x)


class Function(Activation):
    """Any function from (n, length) to (n, length) that treats each row alone."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function
        self.kind = getattr(function, "__name__", type(function).__name__)
        points = torch.linspace(-3, 4, 8, dtype=torch.float32, device="cpu")[None]
        values = function(points)
        if not isinstance(values, Tensor) or values.shape != points.shape:
            raise InputError(f"activations: {self.kind} must return a tensor of its input's shape")
        # These values tell two functions of one name apart in the settings.
        self.fingerprint = " ".join(f"{value:.4g}" for value in values[0].tolist())

    @property
    def name(self) -> str:
        return self.kind

    def apply(self, x: Tensor, draws: Tensor) -> None:
        x.copy_(self._function(x))


def _sigmoid(x: Tensor) -> Tensor:
    return x.neg_().exp_().add_(1).reciprocal_() if takes_cpu_path(x.device) else x.sigmoid_()


def _softplus(x: Tensor) -> Tensor:
    bump = x.abs().neg_().exp_().add_(1).log_()
    return x.relu_().add_(bump)


def _rank(x: Tensor) -> Tensor:
    shares = torch.arange(1, x.shape[1] + 1, dtype=x.dtype, device=x.device) / x.shape[1]
    return x.scatter_(1, x.argsort(dim=1, stable=True), shares.expand_as(x))


IN_PLACE: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "sigmoid": _sigmoid,
    "sine": torch.sin_,
    "tanh": torch.tanh_,
    "softplus": _softplus,
    "swish": lambda x: x.mul_(_sigmoid(x.clone())),
    "gaussian": lambda x: x.mul_(x).neg_().exp_(),
    "identity": lambda x: x,
    "log": lambda x: x.abs_().add_(1e-6).log_(),
    "abs": torch.abs_,
    "rank": _rank,
    "square": lambda x: x.mul_(x),
    "step": lambda x: x.gt_(0),
}


class Fixed(Activation):
    """One of the named activations that have no range."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    @property
    def name(self) -> str:
        return self.kind

    def apply(self, x: Tensor, draws: Tensor) -> None:
        IN_PLACE[self.kind](x)


NAMED = {"linear": Linear, "leaky_relu": LeakyRelu, "modulo": Modulo, "power": Power}
RELEASED = ("linear", "relu", "sigmoid", "sine", "modulo", "leaky_relu")


def activation_bank(activations: Any) -> list[Activation]:
    return [_activation(entry) for entry in entries("activations", activations)]


def _activation(entry: Any) -> Activation:
    if isinstance(entry, Activation):
        return entry
    if isinstance(entry, str) and entry in NAMED:
        return NAMED[entry]()
    if isinstance(entry, str) and entry in IN_PLACE:
        return Fixed(entry)
    if callable(entry) and not isinstance(entry, type):
        return Function(entry)
    names = ", ".join(sorted([*NAMED, *IN_PLACE]))
    raise InputError(f"activations: {entry!r} is not an Activation, a function or one of {names}")
