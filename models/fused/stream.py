"""The link between two of the pyramid's stages, in one pass. It has no backward pass."""

from typing import Any

import torch
from torch import Tensor

from cauker.models.fused.functions import inverse_deviation
from cauker.models.fused.launch import kernel, launch
from cauker.vectors import LANES, load, splat, store, total


@kernel
def stream_forward(
    thread: int,
    first: int,
    last: int,
    stream: Any,
    update: Any,
    offset: Any,
    summed: Any,
    normed: Any,
    eps: float,
) -> None:
    _, steps, experts, width = update.shape
    for row in range(first, last):
        for step in range(steps):
            for expert in range(experts):
                sums = splat(0)
                for column in range(0, width, LANES):
                    at = (row, step, expert, column)
                    value = load(update, at) + load(offset, (step, expert, column))
                    if column < stream.shape[3]:
                        even = load(stream, (row, 2 * step, expert, column))
                        value += 0.5 * (even + load(stream, (row, 2 * step + 1, expert, column)))
                    store(summed, at, value)
                    sums += value
                mean = total(sums) / width
                scale = inverse_deviation(summed[row, step, expert], mean, eps)
                for column in range(0, width, LANES):
                    at = (row, step, expert, column)
                    store(normed, at, (load(summed, at) - mean) * scale)


def merge(
    stream: Tensor | None, update: Tensor, offset: Tensor, *, eps: float
) -> tuple[Tensor, Tensor]:
    update = update.contiguous()
    stream = update.new_empty(0, 0, 0, 0) if stream is None else stream.contiguous()
    summed, normed = torch.empty_like(update), torch.empty_like(update)
    offset = offset.to(update.dtype).contiguous()
    launch(stream_forward, len(update), stream, update, offset, summed, normed, eps)
    return summed, normed
