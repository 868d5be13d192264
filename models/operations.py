"""The steps between the large matrix products.

Each is defined here in plain torch, which is what CUDA runs and torch.compile fuses. On a CPU it
hands over to its kernel, for the sizes and number formats that the kernel serves.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.device import takes_cpu_path
from cauker.models.fused import activation as activation_kernels
from cauker.models.fused import attention, norm, patches, pooling
from cauker.models.precision import product_dtype
from cauker.vectors import LANES

ACTIVATIONS = {
    "gelu": F.gelu,
    "gated_gelu": lambda values: F.gelu(values, approximate="tanh"),
    "gated_silu": F.silu,
}
POOLED = ("mean", "max", "active")
"""What `rectify_and_pool` gives. "active" is the share of steps at which a channel is positive."""


def standardize(series: Tensor) -> Tensor:
    """Zero mean and unit variance for each row of (..., length). A constant row becomes 0."""
    # Scaling first keeps the squares within float32, and makes eps relative to the row's size.
    scaled = series / series.abs().amax(dim=-1, keepdim=True).clamp(min=1e-30)
    return F.layer_norm(scaled, scaled.shape[-1:], eps=1e-12)


def median(values: Tensor) -> Tensor:
    """The (..., 1) middle value of each row of (..., length), or the lower of the two."""
    if takes_cpu_path(values.device) and not torch.compiler.is_exporting():
        return values.median(-1, keepdim=True).values
    # CUDA's median also finds an index, so deterministic algorithms refuse it. ONNX has none.
    return values.sort(-1).values[..., (values.shape[-1] - 1) // 2, None]


def has_kernel(tensor: Tensor, *, width: int) -> bool:
    """Whether a kernel serves this tensor, with rows of `width` values."""
    return (
        takes_cpu_path(tensor.device)
        and not torch.compiler.is_compiling()
        and {tensor.dtype, product_dtype(tensor)} <= {torch.float32, torch.bfloat16}
        and width % LANES == 0
    )


def add_norm(
    stream: Tensor | None,
    update: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    eps: float,
    dropout: float = 0.0,
    only: int | None = None,
) -> tuple[Tensor, Tensor]:
    """stream + dropout(update), and its LayerNorm; with no `bias`, its RMSNorm.

    All are (batch, tokens, width), but the sum keeps `only` one token if that is given. `weight`
    and `bias` are (width,) or (tokens, width). The norm comes ready for a matrix product.
    """
    dtype = product_dtype(weight)
    if has_kernel(update, width=update.shape[-1]) and weight.dtype == torch.float32:
        return norm.AddNorm.apply(stream, update, weight, bias, eps, dropout, only, dtype)
    update = F.dropout(update, dropout).to(weight.dtype)
    stream = update if stream is None else stream + update
    if bias is None:
        normed = F.rms_norm(stream, stream.shape[-1:], eps=eps) * weight
    else:
        normed = torch.addcmul(bias, F.layer_norm(stream, stream.shape[-1:], eps=eps), weight)
    return stream if only is None else stream[:, only, None], normed.to(dtype)


def activate(hidden: Tensor, activation: str, dropout: float) -> Tensor:
    """The MLP's non-linearity. A gated one takes the gate first and the values second."""
    gated = activation.startswith("gated")
    if has_kernel(hidden, width=hidden.shape[-1] // (2 if gated else 1)):
        return activation_kernels.Activate.apply(hidden, activation, dropout)
    if gated:
        gate, values = hidden.chunk(2, dim=-1)
        return F.dropout(ACTIVATIONS[activation](gate) * values, dropout)
    return F.dropout(ACTIVATIONS[activation](hidden), dropout)


def drop(values: Tensor, rate: float) -> Tensor:
    # The kernel gains little here, but torch's own masks would change every seeded or resumed run.
    if rate and has_kernel(values, width=values.shape[-1]):
        return activation_kernels.Activate.apply(values, "identity", rate)
    return F.dropout(values, rate)


def rotate(qkv: Tensor, factors: Tensor) -> Tensor:
    """Mix each channel with the one half a head away, by (2, tokens, 3, 1, size) factors."""
    half = qkv.shape[-1] // 2
    if has_kernel(qkv, width=half):
        return attention.Rotate.apply(qkv, factors.float())
    return (qkv * factors[0] + qkv.roll(half, -1) * factors[1]).to(qkv.dtype)


def attend(qkv: Tensor, score_bias: Tensor | None, scale: float, dropout: float) -> Tensor:
    """Self-attention from (batch, tokens, 3, heads, size) to (batch, tokens, heads, size)."""
    if has_kernel(qkv, width=qkv.shape[-1]):
        return attention.Attend.apply(qkv, score_bias, scale, dropout)
    queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
    mask = None if score_bias is None else score_bias[None].to(qkv.dtype)
    mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scale)
    return mixed.transpose(1, 2)


def attend_unprojected(queries: Tensor, tokens: Tensor, scale: float, dropout: float) -> Tensor:
    """(batch, heads, width) queries over (batch, tokens, width), which are keys and values."""
    if has_kernel(tokens, width=tokens.shape[-1]):
        return attention.AttendUnprojected.apply(queries, tokens, scale, dropout)
    weights = (queries @ tokens.mT * scale).softmax(-1)
    return F.dropout(weights, dropout) @ tokens


def mean_normalised_window(spans: Tensor, gram: Tensor, eps: float) -> Tensor:
    """The mean of u / sqrt(u' gram u + eps) over the windows u of a span, each with 1 appended.

    `spans` is (batch, branches, patches, points), `gram` (branches, kernel + 1, kernel + 1), and
    the result (batch, branches, kernel + 1, patches).
    """
    fits = spans.shape[2] == 2 * LANES and spans.shape[3] >= LANES and not spans.requires_grad
    if has_kernel(spans, width=LANES) and fits and spans.dtype == torch.float32:
        return patches.MeanNormalisedWindow.apply(spans, gram, eps)
    windows = F.pad(spans.transpose(0, 1).unfold(3, gram.shape[1] - 1, 1), (0, 1), value=1.0)
    variance = ((windows.flatten(1, 3) @ gram).view_as(windows) * windows).sum(4, keepdim=True)
    return (windows * (variance.clamp(min=0) + eps).rsqrt()).mean(3).permute(1, 0, 3, 2)


def project_patches(summary: Tensor, weight: Tensor, gap: int) -> Tensor:
    """(batch, features, patches) times (features, width), with a token of zeros at `gap`, 0 or -1.

    The result is (batch, patches + 1, width).
    """
    fits = summary.shape[2] % LANES == 0 and summary.dtype == torch.float32
    if has_kernel(summary, width=weight.shape[1]) and fits:
        return patches.ProjectPatches.apply(summary, weight, gap)
    return F.pad(summary.mT, (0, 0, 1, 0) if gap == 0 else (0, 0, 0, 1)) @ weight


def rectify_and_pool(hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The ReLU of (batch, steps, width), summed in pairs of steps, and pooled over all of them.

    Returns (batch, steps // 2, width), and (batch, 3, width) in the order of `POOLED`.
    """
    if has_kernel(hidden, width=hidden.shape[-1]):
        return pooling.RectifyAndPool.apply(hidden)
    values = hidden.relu()
    dtype = torch.promote_types(hidden.dtype, torch.float32)
    # amax's gradient looks for the maximum by value. Compiled code rounds only one of the two that
    # it compares, finds none and gives NaN, so there the maximum's place is kept instead.
    highest = values.max(1).values if torch.compiler.is_compiling() else values.amax(1)
    active = (values > 0).to(dtype) if torch.compiler.is_exporting() else values > 0  # for ONNX
    pooled = [values.mean(1, dtype=dtype), highest, active.mean(1, dtype=dtype)]
    return values[:, :-1:2] + values[:, 1::2], torch.stack(pooled, dim=1)
