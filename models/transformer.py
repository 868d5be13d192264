"""One pre-norm transformer for Mantis, Mantis V2 and MOMENT, which differ only in `Style`.

A block hands on its last update without adding it to the residual stream, so that the next norm
can do dropout, addition and normalisation in one pass. The stream stays in float32 under autocast.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.models import operations, readout, storage, upstream
from cauker.models.encoder import Encoder


@dataclass(frozen=True, kw_only=True)
class Style:
    rms_norm: bool
    norm_eps: float
    activation: str
    qkv_bias: bool
    other_biases: bool
    scaled_scores: bool
    inner_dropout: bool
    """Whether dropout also follows attention's output and the MLP's non-linearity."""


class AddNorm(nn.Module):
    def __init__(self, width: int, *, eps: float, rms: bool = False) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = None if rms else nn.Parameter(torch.zeros(width))

    def forward(
        self, stream: Tensor | None, update: Tensor, dropout: float = 0.0, only: int | None = None
    ) -> tuple[Tensor, Tensor]:
        return operations.add_norm(
            stream, update, self.weight, self.bias, eps=self.eps, dropout=dropout, only=only
        )


class Block(nn.Module):
    def __init__(self, style: Style, *, width: int, heads: int, head_size: int, mlp: int) -> None:
        super().__init__()
        self.style = style
        self.heads = heads
        self.scale = head_size**-0.5 if style.scaled_scores else 1.0
        hidden = 2 * mlp if style.activation.startswith("gated") else mlp
        self.attention_norm = AddNorm(width, eps=style.norm_eps, rms=style.rms_norm)
        self.qkv = nn.Linear(width, 3 * heads * head_size, bias=style.qkv_bias)
        self.attention_out = nn.Linear(heads * head_size, width, bias=style.other_biases)
        self.mlp_norm = AddNorm(width, eps=style.norm_eps, rms=style.rms_norm)
        self.mlp_in = nn.Linear(width, hidden, bias=style.other_biases)
        self.mlp_out = nn.Linear(mlp, width, bias=style.other_biases)

    def forward(
        self,
        stream: Tensor | None,
        update: Tensor,
        *,
        update_dropout: float,
        dropout: float,
        only: int | None,
        score_bias: Tensor | None = None,
        rotation: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The stream and the update still to be added, for all tokens or `only` that one."""
        inner_dropout = dropout if self.style.inner_dropout else 0.0
        stream, normed = self.attention_norm(stream, update, update_dropout, only)
        if only is not None and score_bias is None and rotation is None:
            mixed = self._attend_from_one(stream, normed, dropout)
        else:
            qkv = self.qkv(normed).unflatten(-1, (3, self.heads, -1))
            if rotation is not None:
                qkv = operations.rotate(qkv, rotation)
            mixed = operations.attend(qkv, score_bias, self.scale, dropout)
            mixed = mixed if only is None else mixed[:, only, None]
        stream, normed = self.mlp_norm(stream, self.attention_out(mixed.flatten(2)), inner_dropout)
        hidden = operations.activate(self.mlp_in(normed), self.style.activation, inner_dropout)
        return stream, self.mlp_out(hidden)

    def _attend_from_one(self, token: Tensor, normed: Tensor, dropout: float) -> Tensor:
        # The query goes through the key weights, and the value weights come after the average,
        # so the other tokens are never projected.
        weights = self.qkv.weight.to(normed.dtype).view(3, self.heads, -1, normed.shape[-1])
        to_query, to_key, to_value = weights
        # Slicing `normed` instead would cost a full-size gradient of zeros.
        own = self.attention_norm(None, token)[1][:, 0]
        query = F.linear(own, to_query.flatten(0, 1)).unflatten(1, (self.heads, -1))
        query = torch.einsum("bhs,hsw->bhw", query, to_key)
        average = operations.attend_unprojected(query, normed, self.scale, dropout)
        return torch.einsum("bhw,hsw->bhs", average, to_value)[:, None]


class TransformerEncoder(Encoder):
    """An encoder that turns a series into tokens and passes them through blocks."""

    def __init__(self, style: Style, *, depth: int, dropout: float, **settings: Any) -> None:
        super().__init__(depth=depth, dropout=dropout, **settings)
        self.style = style
        self.dropout = dropout
        sizes = {name: settings[name] for name in ("width", "heads", "head_size", "mlp")}
        self.blocks = nn.ModuleList(Block(style, **sizes) for _ in range(depth))

    def tokens(self, series: Tensor) -> Tensor:
        """(batch, length) to (batch, tokens, width) float32."""
        raise NotImplementedError

    def check_batch(self, series: Tensor) -> None:
        super().check_batch(series)
        self.check_length(series.shape[1])

    def input_dropout(self, dropout: float) -> float:
        return dropout

    def positions(self, tokens: Tensor) -> dict[str, Tensor]:
        """What attention knows of position: a `score_bias` or a `rotation`."""
        return {}

    def block_output(self, number: int, stream: Tensor, update: Tensor, dropout: float) -> Tensor:
        return stream + operations.drop(update, dropout)

    def run_blocks(
        self, tokens: Tensor, layers: Sequence[int], *, only: int | None = None
    ) -> list[Tensor]:
        """The outputs of `layers`. No later block runs, and the last computes `only` that token."""
        dropout = self.dropout if self.training else 0.0
        positions = self.positions(tokens)
        stream, update, last, outputs = None, tokens, max(layers), {}
        for number in range(last + 1):
            stream, update = self.blocks[number](
                stream,
                update,
                update_dropout=dropout if number else self.input_dropout(dropout),
                dropout=dropout,
                only=only if number == last else None,
                **positions,
            )
            if number in layers:
                outputs[number] = self.block_output(number, stream, update, dropout)
        return [outputs[number] for number in layers]

    def features(
        self,
        series: Tensor,
        *,
        layer: int | Sequence[int] = -1,
        pooling: str | Sequence[str] | None = None,
    ) -> Tensor:
        layers = readout.layer_numbers(layer, len(self.blocks))
        names = readout.as_list(self.default_pooling if pooling is None else pooling, "pooling")
        only = self.class_token if names == ["class"] else None
        return self.pool(self.run_blocks(self.tokens(series), layers, only=only), names)

    def block_outputs(self, series: Tensor) -> list[Tensor]:
        return self.run_blocks(self.tokens(series), range(len(self.blocks)))

    def activation_pairs(self, series: Tensor) -> list[tuple[Tensor, Tensor]]:
        inputs: list[Tensor] = []
        hooks = [
            block.get_submodule("mlp_in").register_forward_hook(
                lambda *call: inputs.append(call[2])
            )
            for block in self.blocks
        ]
        try:
            self.block_outputs(series)
        finally:
            for hook in hooks:
                hook.remove()
        # The gate of a gated MLP is the first `mlp` columns.
        inputs = [hidden[..., : self._settings["mlp"]] for hidden in inputs]
        return [(each, operations.ACTIVATIONS[self.style.activation](each)) for each in inputs]

    def export(self, folder: str | Path) -> None:
        storage.write_folder(folder, upstream.config(self), upstream.exported(self))
