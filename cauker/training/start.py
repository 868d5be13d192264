"""The encoder that a run starts from: a fresh one, or the weights that it goes on from."""

import zlib
from collections.abc import Mapping
from typing import Any

from cauker import caches
from cauker.training.build import build


def initial_encoder(config: Mapping[str, Any]) -> Any:
    """The `weights` if there are any, else the `model` with weights drawn from the seed."""
    import torch

    if config["weights"] is not None:
        return build(config["loader"], str(config["weights"]))
    torch.default_generator.manual_seed(config["seed"])
    return build(config["model"])


def describe_start(config: Mapping[str, Any]) -> dict[str, Any]:
    """Their architecture and a checksum of their values, whatever file they come in."""
    caches.make_inductor_private()
    import torch

    encoder = build(config["loader"], str(config["weights"]))
    checksum = 0
    for _, tensor in sorted(encoder.state_dict().items()):
        checksum = zlib.crc32(tensor.contiguous().flatten().view(torch.uint8).numpy(), checksum)
    return {"architecture": getattr(encoder, "architecture", None), "crc32": checksum}
