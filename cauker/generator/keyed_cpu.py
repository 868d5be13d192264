"""The draws of `keyed` in one pass over memory, for the CPU.

Logarithm, sine and cosine are short series, exact to float32: a call into libm would keep the
loop from being vectorised.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cauker.jit import cached_njit

# SplitMix64's constants, as the signed numbers that torch accepts.
INCREMENT = 0x9E3779B97F4A7C15 - 2**64
MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)

_ARTANH = tuple(np.float32(1 / n) for n in (9, 7, 5, 3, 1))
_SINE = tuple(np.float32((-1) ** (n // 2) / math.factorial(n)) for n in (11, 9, 7, 5, 3, 1))
_COSINE = tuple(np.float32((-1) ** (n // 2) / math.factorial(n)) for n in range(12, -1, -2))
_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))

_compiled = cached_njit(error_model="numpy")


@_compiled
def _bits(key: int, position: int) -> np.uint64:
    bits = np.uint64(key) + np.uint64(position + 1) * np.uint64(INCREMENT)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(MULTIPLIERS[0])
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(MULTIPLIERS[1])
    return bits ^ (bits >> np.uint64(31))


@_compiled
def _polynomial(x: np.float32, coefficients: tuple[np.float32, ...]) -> np.float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@_compiled
def _log(x: np.float32) -> np.float32:
    bits = np.float32(x).view(np.int32)
    exponent = np.int32((bits - _ROOT_HALF) >> 23)
    near_one = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio = (near_one - np.float32(1)) / (near_one + np.float32(1))
    rest = (ratio + ratio) * _polynomial(ratio * ratio, _ARTANH)
    return np.float32(exponent) * np.float32(math.log(2)) + rest


@_compiled
def _fill_split(keys: np.ndarray, out: np.ndarray) -> None:
    for row, key in enumerate(keys):
        for position in range(out.shape[1]):
            out[row, position] = _bits(key, position)


@_compiled
def _fill_uniform(keys: np.ndarray, out: np.ndarray) -> None:
    for row, key in enumerate(keys):
        for position in range(out.shape[1]):
            top = np.int32(_bits(key, position) >> np.uint64(40))
            out[row, position] = np.float32(top) * np.float32(2.0**-24)


@_compiled
def _fill_normal(keys: np.ndarray, out: np.ndarray) -> None:
    pairs = (out.shape[1] + 1) // 2
    tops, angles = np.empty(pairs, np.int32), np.empty(pairs, np.int32)
    cosines, sines = np.empty(pairs, np.float32), np.empty(pairs, np.float32)
    for row, key in enumerate(keys):
        for pair in range(pairs):
            bits = _bits(key, pair)
            tops[pair], angles[pair] = bits >> np.uint64(33), bits & np.uint64(2**24 - 1)
        for pair in range(pairs):
            share = (np.float32(tops[pair]) + np.float32(0.5)) * np.float32(2.0**-31)
            radius = np.sqrt(np.float32(-2) * _log(share))
            # Each half turn flips both signs, and what is left is within a quarter turn of 0.
            half_turns = np.int32((angles[pair] + 2**22) >> 23)
            left = np.int32(angles[pair] - (half_turns << 23))
            angle = np.float32(left) * np.float32(2 * math.pi / 2**24)
            radius = -radius if half_turns == 1 else radius
            cosines[pair] = radius * _polynomial(angle * angle, _COSINE)
            sines[pair] = radius * angle * _polynomial(angle * angle, _SINE)
        first, second = out[row, :pairs], out[row, pairs:]
        for pair in range(len(first)):
            first[pair] = cosines[pair]
        for pair in range(len(second)):
            second[pair] = sines[pair]


def _drawn_by(fill: Callable[..., None], dtype: torch.dtype) -> Callable[[Tensor, int], Tensor]:
    def draw(keys: Tensor, count: int) -> Tensor:
        out = keys.new_empty((*keys.shape, count), dtype=dtype)
        fill(keys.numpy().ravel(), out.numpy().reshape(keys.numel(), count))
        return out

    return draw


split = _drawn_by(_fill_split, torch.int64)
uniform = _drawn_by(_fill_uniform, torch.float32)
normal = _drawn_by(_fill_normal, torch.float32)
