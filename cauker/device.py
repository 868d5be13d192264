"""The `device` setting of commands and estimators, and which code a device takes."""

import os
from importlib.util import find_spec

import torch

from cauker.errors import InputError

REHEARSING = os.environ.get("CAUKER_REHEARSE_CUDA") == "1"
"""Send CPU tensors through the code that CUDA takes, so that it can be tested with no GPU."""
HAS_TRITON = find_spec("triton") is not None


def device_name(name: str | torch.device) -> str | torch.device:
    """`name` in torch's words: "auto" is CUDA where there is one, and "gpu" is CUDA."""
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return "cuda" if name == "gpu" else name


def choose_device(name: str | torch.device) -> torch.device:
    """The device that a setting names, if it can be used."""
    name = device_name(name)
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device={name} cannot be used: {error}") from error


def device_of(encoder: object) -> torch.device:
    return torch.device(getattr(encoder, "device", "cpu"))


def takes_cpu_path(device: torch.device) -> bool:
    """Whether work on `device` is arranged for a CPU: numba kernels and pieces that fit a cache."""
    return device.type == "cpu" and not REHEARSING


def takes_triton(device: torch.device) -> bool:
    """Whether Triton kernels serve `device`. A rehearsal needs Triton's interpreter for them."""
    rehearses = REHEARSING and os.environ.get("TRITON_INTERPRET") == "1"
    return HAS_TRITON and (device.type == "cuda" or rehearses)
