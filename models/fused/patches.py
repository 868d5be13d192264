"""The two costly steps of Mantis's token generator, in float32. A lane is a patch."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cauker.models.fused.launch import kernel, launch, per_thread
from cauker.models.fused.matrices import copy, multiply, transpose
from cauker.vectors import LANES, load, splat, store


@kernel
def windows_forward(
    thread: int,
    first: int,
    last: int,
    spans: Any,
    gram: Any,
    out: Any,
    scales: Any,
    span: Any,
    buffers: Any,
    eps: float,
) -> None:
    branches, size, patches = out.shape[1:]
    steps = scales.shape[2]
    windows, products = buffers[thread, 0], buffers[thread, 1]
    for item in range(first, last):
        series, branch = divmod(item, branches)
        transpose(span[thread], spans[series, branch])
        for step in range(steps):
            copy(windows, span[thread, step : step + size - 1])  # the last row stays 1
            multiply(products, gram[branch], windows)
            for patch in range(0, patches, LANES):
                variance = splat(0)
                for row in range(size):
                    variance += load(windows, (row, patch)) * load(products, (row, patch))
                scale = 1.0 / math.sqrt(max(variance, 0.0) + eps)
                store(scales, (series, branch, step, patch), scale)
        for patch in range(0, patches, LANES):
            for row in range(size):
                sums = splat(0)
                for step in range(steps):
                    value = load(span, (thread, row + step, patch)) if row < size - 1 else splat(1)
                    sums += value * load(scales, (series, branch, step, patch))
                store(out, (series, branch, row, patch), sums * (1 / steps))


@kernel
def windows_backward(
    thread: int,
    first: int,
    last: int,
    spans: Any,
    scales: Any,
    d_out: Any,
    d_gram: Any,
    span: Any,
    buffers: Any,
) -> None:
    branches, size, patches = d_out.shape[1:]
    steps = scales.shape[2]
    points, d_variance, weighted = span[thread], buffers[thread, 0], buffers[thread, 1]
    ones = len(points) - steps  # where the rows of ones begin
    for item in range(first, last):
        series, branch = divmod(item, branches)
        transpose(points, spans[series, branch])
        for step in range(steps):
            for patch in range(0, patches, LANES):
                d_scale = load(d_out, (series, branch, size - 1, patch))
                for row in range(size - 1):
                    gradient = load(d_out, (series, branch, row, patch))
                    d_scale += gradient * load(points, (row + step, patch))
                scale = load(scales, (series, branch, step, patch))
                store(d_variance, (step, patch), d_scale * scale * scale * scale * (-0.5 / steps))
        for row in range(size):
            start = row if row < size - 1 else ones
            for step in range(steps):
                for patch in range(0, patches, LANES):
                    value = load(points, (start + step, patch)) * load(d_variance, (step, patch))
                    store(weighted, (step, patch), value)
            for other in range(row + 1):
                start = other if other < size - 1 else ones
                at = (thread, branch, row, other, 0)
                left, right = load(d_gram, at), splat(0)
                for step in range(steps):
                    left += load(weighted, (step, 0)) * load(points, (start + step, 0))
                    right += load(weighted, (step, LANES)) * load(points, (start + step, LANES))
                store(d_gram, at, left + right)


class MeanNormalisedWindow(torch.autograd.Function):
    """For 32 patches. There is no gradient for the series."""

    @staticmethod
    def forward(ctx: Any, spans: Tensor, gram: Tensor, eps: float) -> Tensor:
        batch, branches, patches, points = spans.shape
        size = gram.shape[1]
        out = spans.new_empty(batch, branches, size, patches)
        scales = spans.new_empty(batch, branches, points - size + 2, patches)
        scratch = (per_thread(points, patches), per_thread(2, size, patches) + 1)
        launch(windows_forward, batch * branches, spans, gram, out, scales, *scratch, eps)
        ctx.save_for_backward(spans, scales)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor, None]:
        spans, scales = ctx.saved_tensors
        batch, branches, size, patches = d_out.shape
        steps = scales.shape[2]
        d_gram = per_thread(branches, size, size, LANES)
        scratch = (per_thread(spans.shape[3] + steps, patches) + 1, per_thread(2, steps, patches))
        launch(
            windows_backward, batch * branches, spans, scales, d_out.contiguous(), d_gram, *scratch
        )
        lower = d_gram.sum((0, 4))
        return None, lower + lower.tril(-1).mT, None


@kernel
def projection_forward(
    thread: int, first: int, last: int, summary: Any, weight: Any, out: Any
) -> None:
    for series in range(first, last):
        multiply(out[series], summary[series].T, weight)


@kernel
def projection_backward(
    thread: int,
    first: int,
    last: int,
    summary: Any,
    weight: Any,
    d_out: Any,
    d_summary: Any,
    d_weight: Any,
    columns: Any,
    term: Any,
) -> None:
    for series in range(first, last):
        transpose(columns[thread], d_out[series])
        multiply(d_summary[series], weight, columns[thread])
        multiply(term[thread], summary[series], d_out[series])
        for row in range(weight.shape[0]):
            for column in range(0, weight.shape[1], LANES):
                at = (thread, row, column)
                store(d_weight, at, load(d_weight, at) + load(term, at))


class ProjectPatches(torch.autograd.Function):
    """A plain product, but MKL takes twice as long for it on AMD processors."""

    @staticmethod
    def forward(ctx: Any, summary: Tensor, weight: Tensor, gap: int) -> Tensor:
        summary, weight = summary.contiguous(), weight.contiguous()
        ctx.save_for_backward(summary, weight)
        ctx.patches = slice(1, None) if gap == 0 else slice(-1)
        out = summary.new_empty(len(summary), summary.shape[2] + 1, weight.shape[1])
        out[:, gap] = 0
        launch(projection_forward, len(summary), summary, weight, out[:, ctx.patches])
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, None]:
        summary, weight = ctx.saved_tensors
        d_summary, d_weight = torch.empty_like(summary), per_thread(*weight.shape)
        scratch = (per_thread(weight.shape[1], summary.shape[2]), per_thread(*weight.shape))
        arrays = (
            summary,
            weight,
            d_out.contiguous()[:, ctx.patches],
            d_summary,
            d_weight,
            *scratch,
        )
        launch(projection_backward, len(summary), *arrays)
        return d_summary, d_weight.sum(0), None
