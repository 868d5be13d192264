"""Real Fourier transforms of (rows, length) that give a row the same result in any batch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from cauker.device import takes_cpu_path

BLOCK_VALUES = 2**20


def rfft(curves: Tensor) -> Tensor:
    return _in_blocks(torch.fft.rfft, curves)


def irfft(real: Tensor, imaginary: Tensor, length: int) -> Tensor:
    spectrum = torch.complex(real, imaginary)
    # A real curve has no imaginary part at these frequencies. A CPU ignores one, and cuFFT may not.
    spectrum.imag[:, 0] = 0
    if length % 2 == 0:
        spectrum.imag[:, -1] = 0
    return _in_blocks(lambda block: torch.fft.irfft(block, length), spectrum)


def _in_blocks(transform: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """cuFFT plans anew for each number of rows, and its rounding follows the plan."""
    if takes_cpu_path(rows.device):
        return transform(rows)
    block = max(1, BLOCK_VALUES // rows.shape[1])
    blocks = pad(rows, (0, 0, 0, -len(rows) % block)).split(block)
    return torch.cat([transform(each) for each in blocks])[: len(rows)]
