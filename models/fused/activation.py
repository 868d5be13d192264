"""The MLP's non-linearity, its gate and its dropout, in one pass."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cauker.models.fused.functions import drop, exp
from cauker.models.fused.launch import dropout_key, kernel, launch
from cauker.vectors import LANES, inlined, load, splat, store

KINDS = ("identity", "gelu", "gated_gelu", "gated_silu")
IDENTITY, GELU, GATED_GELU, GATED_SILU = range(len(KINDS))


@inlined
def _value_and_slope(x: Any, kind: int) -> tuple[Any, Any]:
    if kind == IDENTITY:
        return x, splat(1)
    if kind == GELU:
        # The normal distribution's tail to within 1e-7: Abramowitz and Stegun, formula 26.2.17.
        density = exp(x * x * -0.5) * 0.3989422804
        t = 1.0 / (abs(x) * 0.2316419 + 1.0)
        ratio = (((t * 1.330274429 - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t
        share = math.copysign(0.5 - (ratio + 0.319381530) * t * density, x) + 0.5
        return x * share, share + x * density
    # SiLU, and GELU in its tanh form, are both x * sigmoid(linear * x + cubic * x^3).
    linear, cubic = (1.0, 0.0) if kind == GATED_SILU else (1.595769122, 0.0713548163)
    share = 1.0 / (exp((x * x * -cubic - linear) * x) + 1.0)
    return x * share, share + x * share * (1.0 - share) * (x * x * (3 * cubic) + linear)


@kernel
def activation_forward(
    thread: int, first: int, last: int, hidden: Any, out: Any, kind: int, rate: float, key: int
) -> None:
    width = out.shape[1]
    for row in range(first, last):
        for column in range(0, width, LANES):
            value = _value_and_slope(load(hidden, (row, column)), kind)[0]
            if kind >= GATED_GELU:
                value *= load(hidden, (row, width + column))
            store(out, (row, column), drop(value, rate, key, row * width + column))


@kernel
def activation_backward(
    thread: int,
    first: int,
    last: int,
    d_out: Any,
    hidden: Any,
    d_hidden: Any,
    kind: int,
    rate: float,
    key: int,
) -> None:
    width = d_out.shape[1]
    for row in range(first, last):
        for column in range(0, width, LANES):
            value, slope = _value_and_slope(load(hidden, (row, column)), kind)
            gradient = drop(load(d_out, (row, column)), rate, key, row * width + column)
            if kind >= GATED_GELU:
                store(d_hidden, (row, width + column), gradient * value)
                gradient *= load(hidden, (row, width + column))
            store(d_hidden, (row, column), gradient * slope)


class Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, activation: str, rate: float) -> Tensor:
        hidden = hidden.contiguous()
        ctx.save_for_backward(hidden)
        ctx.settings = (KINDS.index(activation), float(rate), dropout_key(rate))
        width = hidden.shape[-1] // (2 if activation.startswith("gated") else 1)
        out = hidden.new_empty(*hidden.shape[:-1], width)
        rows = [each.flatten(0, -2) for each in (hidden, out)]
        launch(activation_forward, len(rows[0]), *rows, *ctx.settings)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        (hidden,) = ctx.saved_tensors
        d_hidden = torch.empty_like(hidden)
        rows = [each.flatten(0, -2) for each in (d_out.contiguous(), hidden, d_hidden)]
        launch(activation_backward, len(rows[0]), *rows, *ctx.settings)
        return d_hidden, None, None
