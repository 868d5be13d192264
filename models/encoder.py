"""What every network offers to training, evaluation and analysis."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from cauker import checks
from cauker.errors import InputError
from cauker.models import readout, storage
from cauker.models.precision import exact_convolutions, fast_dtype
from cauker.models.reader import Reader

MAX_PARAMETERS = 4 * 10**9


class Encoder(nn.Module):
    """A network from (batch, length) series to (batch, features).

    A subclass names its `architecture`, passes all its settings to `__init__`, and defines
    `block_outputs`, or `features` if it is read out in its own way.
    """

    architecture: ClassVar[str]
    paper_classifier: str = "forest"
    default_probe: str = "paper"
    default_pooling: ClassVar[str] = "mean"
    default_channels: ClassVar[str] = "concatenate"
    class_token: int | None = None
    """The class token's position among the tokens, if there is one."""
    length_multiple: int = 1
    shortest: int = 1
    longest: int = 16_384
    antialias: ClassVar[bool] = False
    """Whether shortening a series averages its values. The published models only sample them."""
    rich_readout: ClassVar[dict[str, Any]] = {
        "pooling": tuple(readout.POOLINGS),
        "lengths": (128, 256, 512, 1024),
        "differences": True,
    }
    """The keywords of `embed` that give a linear probe the most to work with."""
    reader_class: ClassVar[type[Reader]] = Reader

    def __init__(self, *, length: int, **settings: Any) -> None:
        super().__init__()
        self.length = length
        self._settings = {"length": length, **settings}

    def forward(self, series: Tensor) -> Tensor:
        """(batch, length) to (batch, features), by the model's published read-out."""
        return self.features(series)

    def features(
        self,
        series: Tensor,
        *,
        layer: int | Sequence[int] = -1,
        pooling: str | Sequence[str] | None = None,
    ) -> Tensor:
        """The step of `embed` that takes (batch, length), at one length, to (batch, features)."""
        outputs = self.block_outputs(series)
        layers = readout.layer_numbers(layer, len(outputs))
        return self.pool([outputs[number] for number in layers], pooling)

    def features_about(self, deviations: Tensor, levels: Tensor, **keywords: Any) -> Tensor:
        """`features` of (batch, length) deviations from (batch, 1) levels, at any native length.

        A series longer than the network takes is read in equal pieces, and they are averaged.
        """
        pieces = deviations.tensor_split(-(-deviations.shape[1] // self.longest), dim=1)
        found = [self.features(piece + levels, **keywords) for piece in pieces]
        return torch.stack(found).mean(0) if found[1:] else found[0]

    def pool(self, outputs: list[Tensor], pooling: str | Sequence[str] | None) -> Tensor:
        names = readout.as_list(self.default_pooling if pooling is None else pooling, "pooling")
        pooled = [readout.pool(each, name, self.class_token) for each in outputs for name in names]
        return torch.cat(pooled, dim=1)

    def block_outputs(self, series: Tensor) -> list[Tensor]:
        """Each block's (batch, tokens, width) output for (batch, length) series."""
        raise InputError(
            f"{self.display_name} does not define block_outputs, so it has no layers to read"
        )

    def activation_pairs(self, series: Tensor) -> list[tuple[Tensor, Tensor]]:
        """(batch, tokens, hidden) values before and after each block's non-linearity."""
        raise InputError(
            f"{self.display_name} does not define activation_pairs, so it has none to read"
        )

    def pretraining_heads(self) -> dict[str, nn.Module]:
        """The "projector" or "reconstruction" head among the weights, which only a loss uses."""
        return {}

    def feature_count(self) -> int:
        """The number of features that `forward` gives."""
        with self.inference("float32") as encoder:
            return encoder(torch.zeros(2, self.length, device=self.device)).shape[1]

    def embed(self, series: Any, **readout: Any) -> Tensor:
        """Map series, in any form that `as_series` takes, to (n, features) float32.

        Each series is resized to each of `lengths`, where "native" is its own, up to `max_length`;
        with `differences`, so is its first difference. `passes` limits how many times it goes
        through the network. `channels` is "concatenate" or "mean", and `precision` "fast" or
        "float32". Other keywords, such as `layer` and `pooling`, go to `features`. With `rich`,
        what is not given comes from `rich_readout`. The result has no gradient and lies on the
        device of `series`.
        """
        return self.reader(**readout)(series)

    def reader(self, *, rich: bool = False, **readout: Any) -> Reader:
        """`embed` with these keywords, for many calls. Make a new one if the weights change."""
        given = {name: value for name, value in readout.items() if value is not None}
        return self.reader_class(self, **(self._rich_readout() if rich else {}) | given)

    def _rich_readout(self) -> dict[str, Any]:
        return self.rich_readout

    def feature_groups(self, **readout: Any) -> list[int]:
        """The sizes of the runs of columns that `embed`, given these keywords, gives one channel.

        A run comes from one view of the series and, if the network says so, from one of its parts.
        """
        return self.reader(**readout).groups()

    def check_batch(self, series: Tensor) -> None:
        if series.ndim != 2:
            raise InputError(
                f"the network takes (batch, length), not {tuple(series.shape)}: see embed"
            )

    def check_length(self, length: int) -> None:
        if not self.shortest <= length <= self.longest or length % self.length_multiple:
            raise InputError(
                f"length {length} does not suit {self.display_name}: it takes multiples of "
                f"{self.length_multiple} from {self.shortest} to {self.longest}"
            )

    def nearest_length(self, length: int) -> int:
        """The nearest length that falls into equal pieces which the network takes."""
        multiple = -(-length // self.longest) * self.length_multiple
        return max(-(-length // multiple) * multiple, self.shortest)

    @property
    def display_name(self) -> str:
        """What messages call this network."""
        return self.architecture

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def settings(self) -> dict[str, Any]:
        """The architecture's name and its constructor's arguments, as plain JSON."""
        return {"architecture": self.architecture, **self._settings}

    @classmethod
    def seeded(cls, seed: int, **settings: Any) -> Self:
        """Build with weights drawn from `seed`, leaving the global generator as it was."""
        with seeded_generator(seed):
            return cls(**settings)

    def untrained(self, seed: int = 0) -> Self:
        """The same architecture with fresh weights: the control for any score."""
        control = self.seeded(seed, **self._settings).to(self.device).eval()
        control.default_probe = self.default_probe
        return control

    def save(self, folder: str | Path) -> None:
        """Write config.json and model.safetensors into a new folder, which `load` opens."""
        settings = self.settings()
        config = {
            "format_version": storage.FORMAT_VERSION,
            "architecture": settings.pop("architecture"),
            "settings": settings,
        }
        storage.write_folder(folder, config, self.state_dict())

    def export(self, folder: str | Path) -> None:
        """Write a new folder that `from_pretrained` opens in mantis-tsfm or momentfm."""
        raise InputError(
            f"{self.display_name} cannot be exported: mantis-tsfm and momentfm open only Mantis "
            "and MOMENT. Use save"
        )

    @contextmanager
    def inference(self, precision: str) -> Iterator[Self]:
        """This network in evaluation mode, with no gradient, at "fast" or "float32" precision."""
        reduced = precision == "fast" and fast_dtype(self.device) == torch.bfloat16
        try:
            with (
                torch.no_grad(),
                torch.autocast(self.device.type, torch.bfloat16, reduced),
                exact_convolutions(self.device, enabled=precision == "float32"),
            ):
                yield self._in_evaluation_mode()
        finally:
            # Weights cast without a gradient must not be reused by a surrounding training step.
            torch.clear_autocast_cache()

    def _in_evaluation_mode(self) -> Self:
        # A copy that shares the weights, because other threads may be using this one.
        if not any(module.training for module in self.modules()):
            return self
        shared = {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())}
        return copy.deepcopy(self, shared).eval()


@contextmanager
def seeded_generator(seed: int) -> Iterator[None]:
    """Draw from `seed` on the CPU, and then leave the global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def check_settings(*, dropout: float, **sizes: int) -> None:
    """Refuse, by name, a size or a dropout rate from which no network can be built."""
    for name, size in sizes.items():
        largest = 128 if name in ("depth", "heads") else 16_384
        checks.whole(name, size, 1, largest)
        if isinstance(size, float):  # torch takes no 256.0 for a size
            raise InputError(f"{name} must be a whole number without a point, not {size!r}")
    if "depth" in sizes:
        per_block = 4 * sizes["heads"] * sizes["head_size"] + 3 * sizes["mlp"]
        if sizes["depth"] * sizes["width"] * per_block > MAX_PARAMETERS:
            raise InputError(f"{sizes} is too large: the limit is {MAX_PARAMETERS:,} parameters")
    checks.number("dropout", dropout, least=0, below=1)
