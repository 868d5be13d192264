"""Dropout, residual addition, normalisation and the cast to bfloat16, in one pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cauker.models.fused.functions import drop, inverse_deviation
from cauker.models.fused.launch import dropout_key, kernel, launch, per_thread
from cauker.vectors import LANES, load, splat, store, total

# Stands for an absent (batch, tokens, width) tensor without compiling another variant.
ABSENT = torch.empty(0, 0, 0, dtype=torch.float32, device="cpu")


@kernel
def norm_forward(
    thread: int,
    first: int,
    last: int,
    stream: Any,
    update: Any,
    weight: Any,
    bias: Any,
    summed: Any,
    normed: Any,
    moments: Any,
    centred: bool,
    eps: float,
    rate: float,
    key: int,
) -> None:
    tokens, width = update.shape[1:]
    for series in range(first, last):
        for token in range(tokens):
            position = (series * tokens + token) * width
            sums = splat(0)
            for column in range(0, width, LANES):
                at = (series, token, column)
                value = drop(load(update, at), rate, key, position + column)
                if len(stream):
                    value += load(stream, at)
                store(summed, at, value)
                sums += value
            mean = total(sums) / width if centred else 0.0
            scale = inverse_deviation(summed[series, token], mean, eps)
            moments[series, token, 0], moments[series, token, 1] = mean, scale
            row = min(token, len(weight) - 1)
            for column in range(0, width, LANES):
                at = (series, token, column)
                value = (load(summed, at) - mean) * scale
                store(normed, at, value * load(weight, (row, column)) + load(bias, (row, column)))


@kernel
def norm_backward(
    thread: int,
    first: int,
    last: int,
    d_summed: Any,
    d_normed: Any,
    summed: Any,
    weight: Any,
    moments: Any,
    d_stream: Any,
    d_update: Any,
    d_affine: Any,
    kept_from: int,
    centred: bool,
    rate: float,
    key: int,
) -> None:
    tokens, width = summed.shape[1:]
    for series in range(first, last):
        for token in range(tokens):
            mean, scale = moments[series, token, 0], moments[series, token, 1]
            row = min(token, len(weight) - 1)
            sums, products = splat(0), splat(0)
            for column in range(0, width, LANES):
                at = (series, token, column)
                gradient, unit = load(d_normed, at), (load(summed, at) - mean) * scale
                of_weight, of_bias = (thread, 0, row, column), (thread, 1, row, column)
                store(d_affine, of_weight, load(d_affine, of_weight) + gradient * unit)
                store(d_affine, of_bias, load(d_affine, of_bias) + gradient)
                gradient *= load(weight, (row, column))
                sums += gradient
                products += gradient * unit
            shift = total(sums) / width if centred else 0.0
            slope = total(products) / width * scale
            position = (series * tokens + token) * width
            for column in range(0, width, LANES):
                at = (series, token, column)
                gradient = load(d_normed, at) * load(weight, (row, column))
                gradient = (gradient - shift - (load(summed, at) - mean) * slope) * scale
                if 0 <= token - kept_from < d_summed.shape[1]:
                    gradient += load(d_summed, (series, token - kept_from, column))
                if len(d_stream):
                    store(d_stream, at, gradient)
                store(d_update, at, drop(gradient, rate, key, position + column))


class AddNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        stream: Tensor | None,
        update: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        eps: float,
        rate: float,
        only: int | None,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.update_dtype, ctx.has_stream, ctx.affine_shape = (
            update.dtype,
            stream is not None,
            weight.shape,
        )
        ctx.centred, ctx.dropout = bias is not None, (float(rate), dropout_key(rate))
        ctx.kept_from = 0 if only is None else only % update.shape[1]
        weight = torch.atleast_2d(weight).contiguous()
        bias = torch.zeros_like(weight) if bias is None else bias.view_as(weight).contiguous()
        summed = weight.new_empty(update.shape)
        normed = update.new_empty(update.shape, dtype=dtype)
        moments = weight.new_empty(*update.shape[:2], 2)
        inputs = (
            ABSENT if stream is None else stream.contiguous(),
            update.contiguous(),
            weight,
            bias,
        )
        launch(
            norm_forward,
            len(update),
            *inputs,
            summed,
            normed,
            moments,
            ctx.centred,
            eps,
            *ctx.dropout,
        )
        ctx.save_for_backward(summed, weight, moments)
        return summed if only is None else summed[:, only, None].clone(), normed

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, d_summed: Tensor | None, d_normed: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        summed, weight, moments = ctx.saved_tensors
        d_summed = ABSENT if d_summed is None else d_summed.contiguous()
        d_normed = torch.zeros_like(summed) if d_normed is None else d_normed.contiguous()
        d_stream = torch.empty_like(summed) if ctx.has_stream else ABSENT
        d_update = torch.empty_like(summed, dtype=ctx.update_dtype)
        d_affine = per_thread(2, *weight.shape)
        arrays = (d_summed, d_normed, summed, weight, moments, d_stream, d_update, d_affine)
        launch(norm_backward, len(summed), *arrays, ctx.kept_from, ctx.centred, *ctx.dropout)
        d_weight, d_bias = d_affine.sum(0).view(2, *ctx.affine_shape)
        gradients = (
            d_stream if ctx.has_stream else None,
            d_update,
            d_weight,
            d_bias if ctx.centred else None,
        )
        return *gradients, None, None, None, None
