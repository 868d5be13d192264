"""A user's own frozen encoder, which knows nothing of read-outs or ragged lists."""

import inspect
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cauker.data.series import Series
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.probe import Probe


def suited(given: Any, probe: Probe) -> tuple[SeriesEncoder, Probe]:
    """`given` as an encoder, and the probe as far as that encoder can follow it."""
    embed = getattr(given, "embed", given)
    if not callable(embed) or isinstance(given, type):
        raise InputError(
            "an encoder must be a function from (n, channels, length) to (n, features), or an "
            f"object with such an embed, not {given!r}"
        )
    if hasattr(given, "paper_classifier") and _takes(embed, "rich"):
        return given, probe
    readout = {
        name: value for name, value in probe.readout.items() if name not in ("rich", "passes")
    }
    for name in readout:
        if not _takes(embed, name):
            raise InputError(f"this encoder takes no read-out setting {name!r}")
    return OwnEncoder(given), replace(probe, readout=readout, ragged="pad")


class OwnEncoder:
    """A function, a torch module, or an object with `embed`.

    It is given (n, channels, length) float32: a tensor if it is a module, and else an array.
    """

    def __init__(self, given: Any) -> None:
        self.given = given
        self.paper_classifier = getattr(given, "paper_classifier", "forest")

    @property
    def device(self) -> torch.device:
        weights = self.given.parameters() if isinstance(self.given, nn.Module) else ()
        return next((weight.device for weight in weights), torch.device("cpu"))

    def embed(self, series: Series, **readout: Any) -> Tensor:
        if not isinstance(series, np.ndarray):  # some are longer than any in training
            return torch.cat([self.embed(one[None], **readout) for one in series])
        values = series.astype(np.float32)
        with torch.no_grad():
            if hasattr(self.given, "embed"):
                found = self.given.embed(values, **readout)
            elif isinstance(self.given, nn.Module):
                found = _through(self.given, torch.from_numpy(values).to(self.device))
            else:
                found = self.given(values, **readout)
        features = found.detach() if isinstance(found, Tensor) else torch.tensor(np.array(found))
        if features.ndim == 0 or len(features) != len(series):
            raise InputError(
                f"the encoder must give (n, features) for {series.shape}, "
                f"and gave {tuple(features.shape)}"
            )
        return features.reshape(len(series), -1).float()

    def answer(self) -> str:
        """Tells a function from another, and from itself after a change to anything it uses."""
        series = np.random.default_rng(0).normal(size=(2, 1, 128)).cumsum(2)
        try:
            features = self.embed(series).cpu().numpy()
        except Exception:  # It takes other shapes only, so no earlier score can be trusted.
            return uuid.uuid4().hex
        weights = np.random.default_rng(1).normal(size=features.shape)
        return f"{(features * weights).sum():.5g}"


def _through(module: nn.Module, series: Tensor) -> Tensor:
    """A network for (batch, length) refuses a third axis, and then reads each channel alone."""
    try:
        return module(series)
    except (RuntimeError, ValueError):
        return module(series.flatten(0, 1)).reshape(len(series), -1)


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except (TypeError, ValueError):
        return False
    return True
