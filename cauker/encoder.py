"""What training, evaluation and analysis use of a model, so that `cauker` never imports one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn


class SeriesEncoder(Protocol):
    paper_classifier: str
    """The classifier of this model's published protocol: "forest" or "svm"."""

    def embed(self, series: Any, **readout: Any) -> Tensor:
        """Map (n, length), (n, channels, length) or a ragged list to (n, features) float32."""


@runtime_checkable
class GroupedEncoder(Protocol):
    """An encoder that can also say which of its features belong together."""

    def feature_groups(self, **readout: Any) -> list[int]:
        """The sizes of the runs of columns that `embed` gives one channel, in order."""


class SeriesReader(Protocol):
    """An encoder's `embed`, with its keywords fixed."""

    def __call__(self, given: Any) -> Tensor: ...

    def groups(self, channels: int = 1) -> list[int]:
        """As `feature_groups`, for series of so many channels."""


@runtime_checkable
class ReadingEncoder(Protocol):
    """An encoder that can prepare a read-out once, for many calls."""

    def reader(self, **readout: Any) -> SeriesReader: ...


class NetworkEncoder(SeriesEncoder, GroupedEncoder, Protocol):
    """A network with weights, as training and analysis use it. `models.Encoder` explains each."""

    length: int
    default_probe: str

    @property
    def architecture(self) -> str: ...

    @property
    def device(self) -> torch.device: ...

    def settings(self) -> dict[str, Any]: ...

    def untrained(self, seed: int = 0) -> Self: ...

    def save(self, folder: str | Path) -> None: ...

    def block_outputs(self, series: Tensor) -> list[Tensor]: ...

    def activation_pairs(self, series: Tensor) -> list[tuple[Tensor, Tensor]]: ...

    def pool(self, outputs: list[Tensor], pooling: str | Sequence[str] | None) -> Tensor: ...

    # The rest is torch's.
    def to(self, device: torch.device) -> Self: ...

    def eval(self) -> Self: ...

    def parameters(self) -> Iterator[nn.Parameter]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> Any: ...
