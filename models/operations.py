"""The steps between matrix products, in plain torch. These definitions are the reference."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.models.precision import product_dtype

ACTIVATIONS = {
    "gelu": F.gelu,
    "gated_gelu": lambda values: F.gelu(values, approximate="tanh"),
    "gated_silu": F.silu,
}


def add_norm(
    stream: Tensor | None,
    update: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    eps: float,
    dropout: float,
) -> tuple[Tensor, Tensor]:
    """stream + dropout(update), and its LayerNorm; with no `bias`, its RMSNorm."""
    update = F.dropout(update, dropout).to(weight.dtype)
    stream = update if stream is None else stream + update
    if bias is None:
        normed = F.rms_norm(stream, weight.shape, weight, eps)
    else:
        normed = F.layer_norm(stream, weight.shape, weight, bias, eps)
    return stream, normed.to(product_dtype(normed))


def activate(hidden: Tensor, activation: str, dropout: float) -> Tensor:
    """The MLP's non-linearity. A gated one takes the gate first and the values second."""
    if activation.startswith("gated"):
        gate, values = hidden.chunk(2, dim=-1)
        return F.dropout(ACTIVATIONS[activation](gate) * values, dropout)
    return F.dropout(ACTIVATIONS[activation](hidden), dropout)


def attend(qkv: Tensor, score_bias: Tensor | None, scale: float, dropout: float) -> Tensor:
    """Self-attention from (batch, tokens, 3, heads, size) to (batch, tokens, heads, size)."""
    queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
    mask = None if score_bias is None else score_bias[None].to(qkv.dtype)
    mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scale)
    return mixed.transpose(1, 2)


def attend_unprojected(queries: Tensor, tokens: Tensor, scale: float, dropout: float) -> Tensor:
    """(batch, heads, width) queries over (batch, tokens, width), which are keys and values."""
    weights = (queries @ tokens.mT * scale).softmax(-1)
    return F.dropout(weights, dropout) @ tokens


def mean_normalised_window(spans: Tensor, gram: Tensor, eps: float) -> Tensor:
    """The mean of u / sqrt(u' gram u + eps) over the windows u of a span, each with 1 appended.

    `spans` is (branches, patch + kernel - 1, patches), `gram` (branches, kernel + 1, kernel + 1),
    and the result (branches, kernel + 1, patches).
    """
    windows = spans.unfold(1, gram.shape[1] - 1, 1).permute(0, 3, 1, 2)
    windows = torch.cat([windows, torch.ones_like(windows[:, :1])], dim=1)
    variance = ((gram @ windows.flatten(2)).view_as(windows) * windows).sum(1, keepdim=True)
    return (windows * (variance.clamp(min=0) + eps).rsqrt()).mean(2)
