"""The `device` setting of commands and estimators."""

import torch

from cauker.errors import InputError


def choose_device(name: str | torch.device) -> torch.device:
    """The named device, or for "auto" CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device={name} cannot be used: {error}") from error
