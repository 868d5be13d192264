"""Which number format a device multiplies fastest.

Never float16: Mantis's token generator needs float32's range, and bfloat16 has it.
"""

import torch
from torch import Tensor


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
