"""A convolution with 7 taps, by Winograd's algorithm: 10 products give 4 outputs, in place of 28.

Ten inputs and the taps are taken as polynomials, multiplied at 0, at infinity and at four pairs of
points +p and -p, and the outputs are read from those ten products. With these points the error
is about a millionth of the outputs' size. They come in the order +p, -p, ..., 0, infinity.
"""

from typing import Any

import numpy as np
import torch
from numpy.polynomial.polynomial import polyfromroots
from torch import Tensor

from cauker.models.fused.launch import kernel
from cauker.models.fused.matrices import multiply
from cauker.vectors import LANES, inlined, load, splat, store

TAPS, OUTPUTS, PRODUCTS = 7, 4, 10
AT_ZERO, AT_INFINITY = 8, 9
TILES = 24
"""Tiles of 4 outputs go through the products this many at a time, which the cache holds."""

POINTS = np.array([0.375, 0.75, 1.25, 2.5])
# Polynomials in x squared that vanish at every pair, and at every pair but one.
_ALL = polyfromroots(POINTS**2).astype(np.float32)
_OTHERS = np.array([polyfromroots(np.delete(POINTS**2, pair)) for pair in range(4)], np.float32)
_POWERS = np.vander(POINTS, OUTPUTS, increasing=True).astype(np.float32)


def transformed_taps(weight: Tensor) -> Tensor:
    """(..., outputs, inputs, 7) weights as (..., 10, inputs, outputs)."""
    finite = np.append(np.column_stack([POINTS, -POINTS]), 0)
    distances = (finite[:, None] - finite + np.eye(len(finite))).prod(1, keepdims=True)
    rows = np.vstack([np.vander(finite, TAPS, increasing=True) / distances, np.eye(TAPS)[-1]])
    return (weight @ torch.from_numpy(rows.T).to(weight)).transpose(-1, -3)


@inlined
def _transform_inputs(out: Any, tile: int, values: Any, row: int, step: int) -> None:
    for column in range(0, values.shape[2], LANES):
        for pair in range(4):
            odd, even = splat(0), splat(0)
            for power in range(4):
                odd += load(values, (row, step + 2 * power + 1, column)) * _OTHERS[pair, power]
                even += load(values, (row, step + 2 * power + 2, column)) * _OTHERS[pair, power]
            store(out, (2 * pair, tile, column), even + odd * _POWERS[pair, 1])
            store(out, (2 * pair + 1, tile, column), even - odd * _POWERS[pair, 1])
        for shift in range(2):
            whole = splat(0)
            for power in range(5):
                whole += load(values, (row, step + 2 * power + shift, column)) * _ALL[power]
            store(out, (AT_ZERO + shift, tile, column), whole)


@inlined
def _read_outputs(out: Any, row: int, step: int, products: Any, tile: int, bias: Any) -> None:
    for column in range(0, out.shape[2], LANES):
        second = third = load(bias, (column,))
        first = second + load(products, (AT_ZERO, tile, column))
        fourth = second + load(products, (AT_INFINITY, tile, column))
        for pair in range(4):
            plus = load(products, (2 * pair, tile, column))
            minus = load(products, (2 * pair + 1, tile, column))
            first += plus + minus
            second += (plus - minus) * _POWERS[pair, 1]
            third += (plus + minus) * _POWERS[pair, 2]
            fourth += (plus - minus) * _POWERS[pair, 3]
        store(out, (row, step, column), first)
        store(out, (row, step + 1, column), second)
        store(out, (row, step + 2, column), third)
        store(out, (row, step + 3, column), fourth)


@kernel
def convolve(out: Any, values: Any, taps: Any, bias: Any, inputs: Any, products: Any) -> None:
    """(rows, steps + 6, inputs) values to (rows, steps, outputs), for a multiple of 4 steps.

    `inputs` is (10, TILES, inputs) of scratch memory, and `products` (10, TILES, outputs).
    """
    rows, steps, width = out.shape
    row = step = 0
    for first in range(0, rows * steps // OUTPUTS, TILES):
        tiles = min(TILES, rows * steps // OUTPUTS - first)
        start = row, step
        for tile in range(tiles):
            _transform_inputs(inputs, tile, values, row, step)
            row, step = (row, step + OUTPUTS) if step + OUTPUTS < steps else (row + 1, 0)
        for point in range(PRODUCTS):
            multiply(products[point, :tiles, :width], inputs[point], taps[point, : values.shape[2]])
        row, step = start
        for tile in range(tiles):
            _read_outputs(out, row, step, products, tile, bias)
            row, step = (row, step + OUTPUTS) if step + OUTPUTS < steps else (row + 1, 0)
