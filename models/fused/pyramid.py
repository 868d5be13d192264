"""The pyramid's experts from series to features, in one kernel. It has no backward pass.

A few series go through a whole expert at a time, so their activations never leave the cache.
Series may differ in length, and what one gives does not depend on the others.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cauker.models.fused import winograd
from cauker.models.fused.launch import kernel, launch, threads
from cauker.models.fused.matrices import multiply, padded, view
from cauker.models.fused.pooling import MEAN, pooling_forward
from cauker.models.fused.pyramid_inputs import fill_channels
from cauker.vectors import LANES, load, splat, store, total

PIECE = 2**16
"""Longer series go through the plain network in pieces, so that memory stops growing."""
BLOCK = 1024
"""Series of one length are taken together, up to this many steps in all."""
CHANNELS, FIRST_KERNEL, WAVES = 3, 8, 6
MARGIN = 16
"""Room after each series for the convolutions' padding."""
SERIES, TIMES, HIDDEN, PAIRS, STREAM, NORMED, OFFSET, INPUTS, PRODUCTS = range(9)
"""The parts of a thread's scratch memory."""


class Weights(NamedTuple):
    """Every expert's weights as the kernel reads them. Narrower stages are padded."""

    is_raw: Tensor  # (experts,)
    sizes: Tensor  # (2, stages): widths, and streams after a 0
    first: Tensor  # (experts, 24, width)
    narrow: Tensor  # (experts, links, width, stream)
    time: Tensor  # (experts, links, 7, stream), with the narrowing's bias last
    taps: Tensor  # (experts, links, 10, stream, width)
    bias: Tensor  # (experts, stages, width)


@torch.no_grad()
def packed(experts: Sequence[Any]) -> Weights:
    links = list(zip(*(expert.stages for expert in experts), strict=True))
    widths = [experts[0].first.out_features, *(link[0].convolution.out_channels for link in links)]
    streams = [0, *(link[0].narrow.out_channels for link in links)]
    shape, width, stream = (len(experts), len(links)), max(widths), max(streams)
    narrow, time = torch.zeros(*shape, width, stream), torch.zeros(*shape, WAVES + 1, stream)
    taps = torch.zeros(*shape, winograd.PRODUCTS, stream, width)
    bias = torch.zeros(len(experts), len(widths), width)
    bias[:, 0, : widths[0]] = torch.stack([expert.first.bias for expert in experts])
    for at, link in enumerate(links):
        before, stream, width = widths[at], streams[at + 1], widths[at + 1]
        narrow[:, at, :before, :stream] = torch.stack([s.narrow.weight[..., 0].T for s in link])
        time[:, at, :WAVES, :stream] = torch.stack([s.time.weight.T for s in link])
        time[:, at, WAVES, :stream] = torch.stack([s.narrow.bias for s in link])
        weight = torch.stack([s.convolution.weight for s in link])
        taps[:, at, :, :stream, :width] = winograd.transformed_taps(weight.double())
        bias[:, at + 1, :width] = torch.stack([s.convolution.bias for s in link])
    is_raw = torch.tensor([expert.shown == "raw" for expert in experts])
    first = torch.stack([expert.first.weight.T for expert in experts])
    return Weights(is_raw, torch.tensor([widths, streams]), first, narrow, time, taps, bias)


def features(
    weights: Weights, chosen: Sequence[int], deviations: Tensor, levels: Tensor, lengths: list[int]
) -> Tensor:
    """(series, chosen experts, features), ordered by stage, then pooling, then channel.

    `deviations` is (sources, steps), with series of `lengths` end to end, and `levels` is
    (sources, series). There is one source for all the experts, or one for each.
    """
    widths, streams = weights.sizes.tolist()
    steps, rows = max(min(BLOCK, sum(lengths)), *lengths), min(len(lengths), BLOCK // min(lengths))
    room = (steps + MARGIN * max(1, rows)) * max(*widths, *streams)
    room = max(room, winograd.PRODUCTS * winograd.TILES * max(*widths, *streams))
    # An odd number of cache lines, so that the parts do not compete for the same sets.
    scratch = torch.empty(threads(), PRODUCTS + 1, padded(room) | 5 * LANES, dtype=torch.float32)
    out = torch.empty(len(lengths), len(chosen), 3 * sum(widths), dtype=torch.float32)
    edges = torch.tensor([0, *lengths]).cumsum(0)
    given = torch.tensor(chosen), deviations.contiguous(), levels, edges
    launch(experts_forward, out.shape[0] * out.shape[1], out, scratch, *given, *weights)
    return out


@kernel
def experts_forward(
    thread: int,
    first: int,
    last: int,
    out: Any,
    scratch: Any,
    chosen: Any,
    deviations: Any,
    levels: Any,
    edges: Any,
    is_raw: Any,
    sizes: Any,
    first_weight: Any,
    narrow: Any,
    time: Any,
    taps: Any,
    bias: Any,
) -> None:
    """An item is one expert on one series, so that threads can share even a single series."""
    memory, experts, item, timed = scratch[thread], len(chosen), first, 0
    while item < last:
        row, start = divmod(item, experts)
        stop, length, rows = min(experts, last - row * experts), edges[row + 1] - edges[row], 1
        while start == 0 and (row + rows + 1) * experts <= last and (rows + 1) * length <= BLOCK:
            if edges[row + rows + 1] - edges[row + rows] != length:
                break
            rows += 1
        item += rows * (stop - start)
        times = view(memory[TIMES], (length, WAVES + 1), None)
        if length != timed:
            _fill_times(times, sizes.shape[1])
            timed = length
        channels = view(memory[SERIES], (rows, length + FIRST_KERNEL - 1, CHANNELS), None)
        for place in range(start, stop):
            expert, source = chosen[place], place % len(deviations)
            if place == start or source or is_raw[expert] != is_raw[chosen[place - 1]]:
                channels[:, : FIRST_KERNEL // 2] = channels[:, FIRST_KERNEL // 2 + length :] = 0
                for at in range(row, row + rows):
                    fill_channels(
                        channels[at - row, FIRST_KERNEL // 2 :],
                        deviations[source, edges[at] : edges[at + 1]],
                        levels[source, at],
                        is_raw[expert],
                        view(memory[HIDDEN], (3, -(-length // LANES) * LANES), None),
                    )
            weights = first_weight[expert], narrow[expert], time[expert], taps[expert], bias[expert]
            _expert(out[row : row + rows, place], channels, times, memory, sizes, weights)


@kernel
def _fill_times(times: Any, stages: int) -> None:
    """Each later stage's (steps, 7) cosines of the time and a 1, one stage after another."""
    start = 0
    for stage in range(1, stages):
        steps = len(times) >> stage
        for step in range(steps):
            cosine = math.cos(math.pi * (step + 0.5) / steps)
            earlier, wave = 1.0, cosine
            for order in range(WAVES):
                times[start + step, order] = 0.3 * wave
                earlier, wave = wave, 2 * cosine * wave - earlier
            times[start + step, WAVES] = 1
        start += steps


@kernel
def _expert(out: Any, channels: Any, times: Any, memory: Any, sizes: Any, weights: Any) -> None:
    first_weight, narrow, time, taps, bias = weights
    rows, steps, width = len(channels), len(times), sizes[0, 0]
    hidden = view(memory[HIDDEN], (rows, steps, width), None)
    for row in range(rows):
        windows = view(channels[row], (steps, CHANNELS * FIRST_KERNEL), CHANNELS)
        multiply(hidden[row], windows, first_weight)
        for step in range(steps):
            for column in range(0, width, LANES):
                at = row, step, column
                store(hidden, at, load(hidden, at) + load(bias, (0, column)))
    # Each step of the stream is overwritten only after both steps that it comes from were read.
    stream = view(memory[STREAM], (rows, steps // 2, sizes[1, -1]), None)
    done = 0
    for link in range(sizes.shape[1]):
        pairs = view(memory[PAIRS], (rows, steps // 2, width), None)
        pooled = view(out[0, done:], (rows, 3, width), out.strides[0] // 4)
        pooling_forward(0, 0, rows, hidden[:, :steps], pairs, pooled)
        for row in range(rows):
            for column in range(0, width, LANES):
                at = row, MEAN, column
                store(pooled, at, math.sqrt(load(pooled, at) + 1e-3))
        if link == len(narrow):
            break
        done, steps, size = done + 3 * width, steps // 2, sizes[1, link + 1]
        update = view(memory[HIDDEN], (rows * steps, size), None)
        multiply(update, view(memory[PAIRS], (rows * steps, width), None), narrow[link, :width])
        offset = view(memory[OFFSET], (steps, size), None)
        multiply(offset, times, time[link])
        whole = -(-steps // winograd.OUTPUTS) * winograd.OUTPUTS
        normed = view(memory[NORMED], (rows, whole + winograd.TAPS - 1, size), None)
        _merge(normed, stream, sizes[1, link], update, offset)
        times, width = times[steps:], sizes[0, link + 1]
        hidden = view(memory[HIDDEN], (rows, whole, width), None)
        inputs = view(memory[INPUTS], (winograd.PRODUCTS, winograd.TILES, size), None)
        products = view(memory[PRODUCTS], (winograd.PRODUCTS, winograd.TILES, width), None)
        winograd.convolve(hidden, normed, taps[link], bias[link + 1], inputs, products)


@kernel
def _merge(normed: Any, stream: Any, earlier_size: int, update: Any, offset: Any) -> None:
    """Halve the stream, add to it, and write its norm between the convolution's zeros."""
    (steps, size), margin = offset.shape, winograd.TAPS // 2
    share = np.float32(1 / size)
    for row in range(len(stream)):
        # Three short loops, so that no step waits for its own sums. They keep those in `update`.
        for step in range(steps):
            sums = splat(0)
            for column in range(0, size, LANES):
                value = load(update, (row * steps + step, column)) + load(offset, (step, column))
                if column < earlier_size:
                    even = load(stream, (row, 2 * step, column))
                    value += 0.5 * (even + load(stream, (row, 2 * step + 1, column)))
                store(stream, (row, step, column), value)
                sums += value
            update[row * steps + step, 0] = total(sums) * share
        for step in range(steps):
            mean, squares = update[row * steps + step, 0], splat(0)
            for column in range(0, size, LANES):
                deviation = load(stream, (row, step, column)) - mean
                squares += deviation * deviation
            update[row * steps + step, 1] = total(squares) * share + np.float32(1e-5)
        for step in range(steps):
            mean, variance = update[row * steps + step, 0], update[row * steps + step, 1]
            scale = np.float32(1) / math.sqrt(variance)
            for column in range(0, size, LANES):
                value = (load(stream, (row, step, column)) - mean) * scale
                store(normed, (row, margin + step, column), value)
        for column in range(0, size, LANES):
            for step in range(margin):
                store(normed, (row, step, column), splat(0))
            for step in range(margin + steps, normed.shape[1]):
                store(normed, (row, step, column), splat(0))
