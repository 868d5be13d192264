"""MOMENT: a T5 encoder over patches of 8 points, pretrained to fill in hidden patches.

T5's word table is never used, so it is left out, and the parameter counts are those in use.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.errors import InputError
from cauker.models import operations
from cauker.models.encoder import check_settings
from cauker.models.positions import BUCKETS, sinusoids
from cauker.models.transformer import AddNorm, Block, Style, TransformerEncoder

PATCH = 8
# A distance's bucket is the number of these that it reaches: exact below 8, then logarithmic.
BUCKET_STARTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)
T5 = Style(
    rms_norm=True,
    norm_eps=1e-6,
    activation="gated_gelu",
    qkv_bias=False,
    other_biases=False,
    scaled_scores=False,
    inner_dropout=True,
)


class Moment(TransformerEncoder):
    """The defaults are MOMENT small."""

    architecture = "moment"
    paper_classifier = "svm"
    default_channels = "mean"
    patch = length_multiple = shortest = PATCH
    longest = 4096
    position_table: Tensor
    bucket_table: Tensor

    def __init__(
        self,
        *,
        length: int = 512,
        width: int = 512,
        depth: int = 8,
        heads: int = 6,
        head_size: int = 64,
        mlp: int = 1024,
        dropout: float = 0.1,
    ) -> None:
        sizes = dict(width=width, depth=depth, heads=heads, head_size=head_size, mlp=mlp)
        check_settings(length=length, dropout=dropout, **sizes)
        super().__init__(T5, length=length, dropout=dropout, **sizes)
        self.check_length(length)
        self.patch_embedding = nn.Linear(PATCH, width, bias=False)
        self.hidden_vector = nn.Parameter(torch.zeros(width))
        self.score_bias = nn.Parameter(torch.randn(BUCKETS, heads) * width**-0.5)
        self.final_norm = AddNorm(width, eps=T5.norm_eps, rms=True)
        self.head = nn.Linear(width, PATCH)
        most = self.longest // PATCH
        self.register_buffer("position_table", sinusoids(most, width), persistent=False)
        self.register_buffer("bucket_table", _buckets(most), persistent=False)

        nn.init.orthogonal_(self.patch_embedding.weight, gain=1.41)
        nn.init.orthogonal_(self.head.weight, gain=1.41)
        nn.init.zeros_(self.head.bias)
        for block in self.blocks:
            assert isinstance(block, Block)
            for linear in (block.qkv, block.attention_out, block.mlp_in, block.mlp_out):
                nn.init.normal_(linear.weight, std=linear.in_features**-0.5)
            # T5 does not scale its scores; small queries stand in for that.
            block.qkv.weight.data[: heads * head_size] /= math.sqrt(head_size)

    def features_about(self, deviations: Tensor, levels: Tensor, **keywords: Any) -> Tensor:
        """MOMENT takes out the level itself, so it is never added."""
        return super().features_about(deviations, torch.zeros_like(levels), **keywords)

    def pretraining_heads(self) -> dict[str, nn.Module]:
        return {"reconstruction": self.head}

    def reconstruct(self, series: Tensor, visible: Tensor) -> Tensor:
        """Predict all of (batch, length) from the patches where `visible` is true.

        `visible` is (batch, length // 8). The result is float32, in the scale of `series`.
        """
        self.check_batch(series)
        if visible.shape != (len(series), series.shape[1] // PATCH):
            raise InputError(
                f"visible must have one entry per patch of {PATCH} points: "
                f"{tuple(visible.shape)} does not fit series of shape {tuple(series.shape)}"
            )
        tokens, mean, deviation = self._embed_patches(series, visible.bool())
        (output,) = self.run_blocks(tokens, [len(self.blocks) - 1])
        output = operations.drop(output, self.dropout if self.training else 0.0)
        return (self.head(output) * deviation + mean).flatten(1)

    def tokens(self, series: Tensor) -> Tensor:
        self.check_batch(series)
        visible = series.new_ones(len(series), series.shape[1] // PATCH, dtype=torch.bool)
        return self._embed_patches(series, visible)[0]

    def _embed_patches(self, series: Tensor, visible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(series.device.type, enabled=False):
            patches = series.to(self.hidden_vector.dtype).unflatten(1, (-1, PATCH))
            visible = visible[..., None]
            with torch.no_grad():
                count = (visible.sum(1, keepdim=True) * PATCH).clamp(min=1)
                mean = patches.where(visible, 0).sum((1, 2), keepdim=True) / count
            centred = (patches - mean).where(visible, 0)
            deviation = (centred.detach().square().sum((1, 2), keepdim=True) / count).sqrt() + 1e-5
            # Hidden patches are all zeros by now, so one more input column adds their vector.
            inputs = torch.cat([centred / deviation, (~visible).to(centred.dtype)], dim=2)
            weight = torch.cat([self.patch_embedding.weight, self.hidden_vector[:, None]], dim=1)
            return (
                F.linear(inputs, weight) + self.position_table[: inputs.shape[1]],
                mean,
                deviation,
            )

    def input_dropout(self, dropout: float) -> float:
        # The patch embedding and T5 each apply dropout; one draw at this rate is the same.
        return 1 - (1 - dropout) ** 2

    def positions(self, tokens: Tensor) -> dict[str, Tensor]:
        buckets = self.bucket_table[: tokens.shape[1], : tokens.shape[1]]
        return {"score_bias": F.embedding(buckets, self.score_bias).permute(2, 0, 1).contiguous()}

    def block_output(self, number: int, stream: Tensor, update: Tensor, dropout: float) -> Tensor:
        if number < len(self.blocks) - 1:
            return super().block_output(number, stream, update, dropout)
        with torch.autocast(stream.device.type, enabled=False):
            return operations.drop(self.final_norm(stream, update, dropout)[1], dropout)


def _buckets(tokens: int) -> Tensor:
    """The (query, key) table of T5's relative-position buckets."""
    offset = torch.arange(tokens) - torch.arange(tokens)[:, None]
    distance = torch.bucketize(offset.abs(), torch.tensor(BUCKET_STARTS), right=True)
    return distance + BUCKETS // 2 * (offset > 0)
