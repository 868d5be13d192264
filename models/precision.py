"""Which number format a device multiplies fastest, and how float32 is kept where it is asked for.

Never float16: Mantis's token generator needs float32's range, and bfloat16 has it.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from cauker.device import takes_cpu_path


def fast_dtype(device: torch.device | str) -> torch.dtype:
    """bfloat16 where the hardware has it, else float32. Emulated bfloat16 is slower than both."""
    device = torch.device(device)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def product_dtype(tensor: Tensor) -> torch.dtype:
    """The format in which `tensor` would enter a matrix product here, given autocast."""
    device = tensor.device.type
    if torch.is_autocast_enabled(device) and tensor.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return tensor.dtype


def compiled(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    """`torch.compile` for a function that runs under autocast, and whose backward pass does not.

    By default torch assumes that both do, and takes the gradients of float32 regions in bfloat16.
    """
    from torch._functorch import config  # slow to import, and embedding does not need it

    traced = torch.compile(function, dynamic=False, **options)
    return config.patch(backward_pass_autocast="off")(traced)


class _WithoutTF32:
    """The setting is the whole process's: the first thread in changes it, the last restores it."""

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, "none"

    def __enter__(self) -> None:
        cudnn: Any = torch.backends.cudnn
        with self._lock:
            if not self._inside:
                self._before, cudnn.conv.fp32_precision = cudnn.conv.fp32_precision, "ieee"
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        cudnn: Any = torch.backends.cudnn
        with self._lock:
            self._inside -= 1
            if not self._inside:
                cudnn.conv.fp32_precision = self._before


_WITHOUT_TF32 = _WithoutTF32()


def exact_convolutions(device: torch.device, *, enabled: bool) -> AbstractContextManager[None]:
    """Keeps cuDNN from rounding float32 to TF32's 10 bits, which it does unless told not to."""
    return _WITHOUT_TF32 if enabled and not takes_cpu_path(device) else nullcontext()
