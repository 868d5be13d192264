"""Attention over a few dozen tokens, one head at a time, in float32 inside the cache.

Scores are held as (keys, queries), so the softmax runs down whole vectors and never across lanes.
Queries, keys and values are (batch, tokens, heads, size), with any strides but the last.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from cauker.models.fused.functions import drop, exp
from cauker.models.fused.launch import dropout_key, kernel, launch, per_thread
from cauker.models.fused.matrices import copy, multiply, padded, transpose
from cauker.vectors import LANES, load, splat, store


@kernel
def attention_forward(
    thread: int,
    first: int,
    last: int,
    queries: Any,
    keys: Any,
    values: Any,
    bias: Any,
    out: Any,
    saved: Any,
    rows: Any,
    columns: Any,
    squares: Any,
    scale: float,
    rate: float,
    key: int,
) -> None:
    heads, count = queries.shape[2], queries.shape[1]
    by_key, by_query, scores = rows[thread], columns[thread], squares[thread]
    tokens, lanes = scores.shape
    for item in range(first, last):
        series, head = divmod(item, heads)
        copy(by_key, keys[series, :, head])
        transpose(by_query, queries[series, :, head])
        multiply(scores, by_key, by_query)
        copy(by_key, values[series, :, head])
        for query in range(0, lanes, LANES):
            peak, sums = splat(-3e38), splat(0)
            for token in range(tokens):
                score = load(scores, (token, query)) * scale
                if len(bias):
                    score += load(bias, (head, token, query))
                store(scores, (token, query), score)
                peak = max(score, peak)
            for token in range(tokens):
                weight = exp(load(scores, (token, query)) - peak)
                store(scores, (token, query), weight)
                sums += weight
            share = 1.0 / sums
            for token in range(tokens):
                weight = load(scores, (token, query)) * share
                if len(saved):
                    store(saved, (item, token, query), weight)
                position = (item * tokens + token) * lanes + query
                store(scores, (token, query), drop(weight, rate, key, position))
        multiply(out[series, :, head], scores.T[:count], by_key)


@kernel
def attention_backward(
    thread: int,
    first: int,
    last: int,
    queries: Any,
    keys: Any,
    values: Any,
    saved: Any,
    d_out: Any,
    d_queries: Any,
    d_keys: Any,
    d_values: Any,
    d_bias: Any,
    rows: Any,
    query_rows: Any,
    columns: Any,
    squares: Any,
    scale: float,
    rate: float,
    key: int,
) -> None:
    heads, count = queries.shape[2], queries.shape[1]
    by_key, of_query, by_query = rows[thread], query_rows[thread], columns[thread]
    d_scores, dropped = squares[thread, 0], squares[thread, 1]
    tokens, lanes = d_scores.shape
    for item in range(first, last):
        series, head = divmod(item, heads)
        copy(by_key, values[series, :, head])
        copy(of_query, d_out[series, :, head])
        transpose(by_query, of_query)
        multiply(d_scores, by_key, by_query)
        for query in range(0, lanes, LANES):
            expected = splat(0)
            for token in range(tokens):
                factor = drop(splat(1), rate, key, (item * tokens + token) * lanes + query)
                weight = load(saved, (item, token, query))
                gradient = load(d_scores, (token, query)) * factor
                store(dropped, (token, query), weight * factor)
                store(d_scores, (token, query), gradient)
                expected += weight * gradient
            for token in range(tokens):
                weight = load(saved, (item, token, query))
                gradient = (load(d_scores, (token, query)) - expected) * weight
                if d_bias.shape[1]:
                    at = (thread, head, token, query)
                    store(d_bias, at, load(d_bias, at) + gradient)
                store(d_scores, (token, query), gradient * scale)
        multiply(d_values[series, :, head], dropped, of_query)
        copy(by_key, keys[series, :, head])
        multiply(d_queries[series, :, head], d_scores.T[:count], by_key)
        copy(of_query, queries[series, :, head])
        multiply(d_keys[series, :, head], d_scores, of_query)


def _forward(
    ctx: Any, qkv: Sequence[Tensor], bias: Tensor | None, scale: float, rate: float
) -> tuple[Tensor, Tensor]:
    """The output, and the attention weights if a backward pass may need them."""
    batch, count, heads, size = qkv[0].shape
    tokens, lanes = qkv[1].shape[1], padded(count)
    ctx.settings = (float(scale), float(rate), dropout_key(rate))
    bias = torch.empty(0, 0, 0) if bias is None else F.pad(bias.mT, (0, lanes - count))
    out = qkv[0].new_empty(qkv[0].shape)
    saved = torch.empty(
        batch * heads if any(ctx.needs_input_grad) else 0, tokens, lanes, dtype=torch.float32
    )
    scratch = (per_thread(tokens, size), per_thread(size, lanes), per_thread(tokens, lanes))
    arrays = (*qkv, bias.float().contiguous(), out, saved, *scratch)
    launch(attention_forward, batch * heads, *arrays, *ctx.settings)
    return out, saved


def _backward(
    ctx: Any,
    qkv: Sequence[Tensor],
    saved: Tensor,
    d_out: Tensor,
    d_qkv: Sequence[Tensor],
    biased: bool,
) -> Tensor:
    """Fill `d_qkv`, and return the gradient of the score bias."""
    _, count, heads, size = qkv[0].shape
    items, tokens, lanes = saved.shape
    d_bias = per_thread(heads if biased else 0, tokens, lanes)
    shapes = ((tokens, size), (count, size), (size, lanes), (2, tokens, lanes))
    arrays = (*qkv, saved, d_out.contiguous(), *d_qkv, d_bias, *(per_thread(*s) for s in shapes))
    launch(attention_backward, items, *arrays, *ctx.settings)
    return d_bias.sum(0)[..., :count].mT


class Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bias: Tensor | None, scale: float, rate: float) -> Tensor:
        qkv = qkv.contiguous()
        out, saved = _forward(ctx, qkv.unbind(2), bias, scale, rate)
        ctx.save_for_backward(qkv, saved)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        qkv, saved = ctx.saved_tensors
        d_qkv, biased = torch.empty_like(qkv), ctx.needs_input_grad[1]
        d_bias = _backward(ctx, qkv.unbind(2), saved, d_out, d_qkv.unbind(2), biased)
        return d_qkv, d_bias if biased else None, None, None


class AttendUnprojected(torch.autograd.Function):
    """The same kernel with one head: the real heads are its queries."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, tokens: Tensor, scale: float, rate: float) -> Tensor:
        queries, tokens = queries.contiguous()[:, :, None], tokens.contiguous()[:, :, None]
        out, saved = _forward(ctx, (queries, tokens, tokens), None, scale, rate)
        ctx.save_for_backward(queries, tokens, saved)
        return out[:, :, 0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        queries, tokens, saved = ctx.saved_tensors
        qkv = (queries, tokens, tokens)
        d_queries, d_keys, d_values = d_qkv = [torch.empty_like(each) for each in qkv]
        _backward(ctx, qkv, saved, d_out[:, :, None], d_qkv, False)
        return d_queries[:, :, 0], d_keys.add_(d_values)[:, :, 0], None, None


@kernel
def rotation_forward(thread: int, first: int, last: int, qkv: Any, factors: Any, out: Any) -> None:
    tokens, _, heads, size = qkv.shape[1:]
    for item in range(first * tokens, last * tokens):
        series, token = divmod(item, tokens)
        for part in range(3):
            for column in range(0, size, LANES):
                own = load(factors, (0, token, part, 0, column))
                other = load(factors, (1, token, part, 0, column))
                partner = (column + size // 2) % size
                for head in range(heads):
                    at = (series, token, part, head, column)
                    turned = load(qkv, (series, token, part, head, partner)) * other
                    store(out, at, load(qkv, at) * own + turned)


class Rotate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, factors: Tensor) -> Tensor:
        ctx.save_for_backward(factors)
        out = qkv.new_empty(qkv.shape)
        launch(rotation_forward, len(qkv), qkv.contiguous(), factors.contiguous(), out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None]:
        own, other = ctx.saved_tensors[0]
        transposed = torch.stack([own, other.roll(other.shape[-1] // 2, -1)])
        return Rotate.apply(d_out, transposed), None
