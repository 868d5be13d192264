"""A user's own `nn.Module`, made into an `Encoder` that trains, saves and scores like ours."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from cauker import checks
from cauker.errors import InputError
from cauker.models.encoder import Encoder, seeded_generator

DEFAULT_LENGTH = 512

Network = nn.Module | Callable[[], nn.Module]
"""A module, or a function that builds one with fresh weights."""


class CustomEncoder(Encoder):
    """Wraps a module from (batch, length) to (batch, features), and shows it one length only.

    `arguments` are those that the module was built with. They are saved only to be compared.
    """

    architecture = "custom"
    rich_readout: ClassVar[dict[str, Any]] = {"differences": True}

    def __init__(
        self,
        network: nn.Module,
        *,
        rebuild: Callable[[], nn.Module] | None,
        length: int,
        arguments: dict[str, Any],
    ) -> None:
        length = checks.whole("length", length, 1, self.longest)
        super().__init__(length=length, name=type(network).__name__, arguments=arguments)
        self.network, self.rebuild = network, rebuild
        if next(network.parameters(), None) is None:
            raise InputError(f"{self.display_name} has no parameters to train or save")
        self._try_a_batch()

    @property
    def display_name(self) -> str:
        return type(self.network).__name__

    def features(self, series: Tensor) -> Tensor:  # type: ignore[override]
        return self.network(series)

    def untrained(self, seed: int = 0) -> Self:
        if self.rebuild is None:
            raise InputError(
                f"fresh weights need a new {self.display_name}: give network= its class, or a "
                "function that builds it"
            )
        with seeded_generator(seed):
            control = type(self)(
                self.rebuild(),
                rebuild=self.rebuild,
                length=self.length,
                arguments=self._settings["arguments"],
            )
        return control.to(self.device).eval()

    def _try_a_batch(self) -> None:
        """Refuse a module of another shape. Lazy layers also get their weights here."""
        series = torch.linspace(-1, 1, 3 * self.length, device=self.device).view(3, -1)
        wanted = f"{self.display_name} must map (batch, {self.length}) to (batch, features)"
        was_training = self.network.training
        try:
            with torch.no_grad():
                features = self.network.eval()(series)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            raise InputError(f"{wanted}, and failed: {error}") from error
        self.network.train(was_training)
        if not isinstance(features, Tensor):
            raise InputError(f"{wanted}, and gave a {type(features).__name__}")
        if features.ndim != 2 or len(features) != len(series):
            raise InputError(f"{wanted}, and gave {tuple(features.shape)} for a batch of 3")


def as_encoder(
    network: Network, *, length: int = DEFAULT_LENGTH, arguments: dict[str, Any] | None = None
) -> Encoder:
    """Build `network`, or copy it if it is built, and wrap it unless it is an `Encoder`."""
    if isinstance(network, nn.Module):
        module, rebuild = copy.deepcopy(network), None
    else:
        module, rebuild = network(), network
    if isinstance(module, Encoder):
        return module
    if not isinstance(module, nn.Module):
        raise InputError(f"a model must be an nn.Module, not a {type(module).__name__}")
    return CustomEncoder(module, rebuild=rebuild, length=length, arguments=arguments or {})
