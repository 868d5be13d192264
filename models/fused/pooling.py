"""A ReLU and every pooling of its output, in one pass that never stores the output."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cauker.models.fused.functions import is_positive
from cauker.models.fused.launch import kernel, launch
from cauker.vectors import LANES, load, splat, store

MEAN, MAX, SHARE = range(3)


@kernel
def pooling_forward(
    thread: int, first: int, last: int, hidden: Any, pairs: Any, pooled: Any
) -> None:
    _, steps, width = hidden.shape
    for row in range(first, last):
        for column in range(0, width, LANES):
            total, highest, positive, previous = splat(0), splat(0), splat(0), splat(0)
            for step in range(steps):
                value = max(load(hidden, (row, step, column)), 0.0)
                total += value
                highest = max(value, highest)
                positive += is_positive(value)
                if step % 2:
                    store(pairs, (row, step // 2, column), previous + value)
                previous = value
            store(pooled, (row, MEAN, column), total / steps)
            store(pooled, (row, MAX, column), highest)
            store(pooled, (row, SHARE, column), positive / steps)


@kernel
def pooling_backward(
    thread: int,
    first: int,
    last: int,
    hidden: Any,
    pooled: Any,
    d_pairs: Any,
    d_pooled: Any,
    d_hidden: Any,
) -> None:
    _, steps, width = hidden.shape
    for row in range(first, last):
        for column in range(0, width, LANES):
            highest, ties = load(pooled, (row, MAX, column)), splat(steps)
            for step in range(steps):
                ties -= is_positive(highest - load(hidden, (row, step, column)))
            d_highest = load(d_pooled, (row, MAX, column)) / max(ties, 1.0)
            d_each = load(d_pooled, (row, MEAN, column)) / steps
            for step in range(steps):
                value = load(hidden, (row, step, column))
                gradient = d_each + d_highest * (1.0 - is_positive(highest - value))
                if step // 2 < steps // 2:
                    gradient += load(d_pairs, (row, step // 2, column))
                store(d_hidden, (row, step, column), gradient * is_positive(value))


class RectifyAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor) -> tuple[Tensor, Tensor]:
        hidden = hidden.contiguous()
        batch, steps, width = hidden.shape
        pairs = hidden.new_empty(batch, steps // 2, width)
        pooled = hidden.new_empty(batch, 3, width, dtype=torch.float32)
        launch(pooling_forward, batch, hidden, pairs, pooled)
        ctx.save_for_backward(hidden, pooled)
        return pairs, pooled

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_pairs: Tensor, d_pooled: Tensor) -> Tensor:
        hidden, pooled = ctx.saved_tensors
        d_hidden = torch.empty_like(hidden)
        gradients = (d_pairs.contiguous(), d_pooled.contiguous(), d_hidden)
        launch(pooling_backward, len(hidden), hidden, pooled, *gradients)
        return d_hidden
