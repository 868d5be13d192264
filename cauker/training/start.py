"""The encoders that a config names: a fresh one, or one with saved weights.

torch is imported late, so that a finished run answers at once.
"""

import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cauker import caches
from cauker.errors import NeedsNetwork
from cauker.training.build import build

if TYPE_CHECKING:
    from cauker.encoder import NetworkEncoder

CREATE = {"_target_": "cauker.models.weights.create"}
"""Makes an encoder of whatever module the `model` block builds."""


def initial_encoder(config: Mapping[str, Any]) -> "NetworkEncoder":
    """The `weights` if there are any, else the `model` with weights drawn from the seed."""
    import torch

    # This also fixes any weights that the objective draws next, such as a projector's.
    torch.default_generator.manual_seed(config["seed"])
    if config["weights"] is not None:
        return saved_encoder(config, str(config["weights"]))
    corpus_length = config["data"].get("length") or config["generator"]["length"]
    return fresh_encoder(config["model"], default_length=corpus_length)


def fresh_encoder(model: Mapping[str, Any], *, default_length: int) -> "NetworkEncoder":
    """A plain module reads series at its `length` argument, or else at `default_length`."""
    length = model.get("length", default_length)
    return build(CREATE, partial(build, model), length=length, arguments=_arguments(model))


def saved_encoder(config: Mapping[str, Any], source: str | Path) -> "NetworkEncoder":
    """Open `source`. Weights of the user's own network go into the config's `model`."""
    try:
        return build(config["loader"], source)
    except NeedsNetwork:
        if config.get("model") is None:
            raise
    model = config["model"]
    network = partial(build, model)
    return build(config["loader"], source, network=network, arguments=_arguments(model))


def _arguments(value: Any) -> Any:
    """A block without its `_target_`s, since a model folder names no code."""
    if isinstance(value, Mapping):
        return {name: _arguments(each) for name, each in value.items() if name != "_target_"}
    if isinstance(value, list):
        return [_arguments(each) for each in value]
    return value


def describe_start(config: Mapping[str, Any]) -> dict[str, Any]:
    """The `weights`' architecture and a checksum of their values, whatever file they come in."""
    caches.make_inductor_private()
    import torch

    encoder = saved_encoder(config, str(config["weights"]))
    checksum = 0
    for _, tensor in sorted(encoder.state_dict().items()):
        checksum = zlib.crc32(tensor.contiguous().flatten().view(torch.uint8).numpy(), checksum)
    return {"architecture": encoder.architecture, "crc32": checksum}
