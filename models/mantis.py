"""Mantis and Mantis V2: 32 patch tokens and a class token, pretrained by contrast."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cauker.errors import InputError
from cauker.models.encoder import check_settings
from cauker.models.mantis_tokens import PATCHES, TokenGenerator
from cauker.models.positions import rotary_order, sinusoids
from cauker.models.readout import POOLINGS
from cauker.models.transformer import Style, TransformerEncoder

V1 = Style(
    rms_norm=False,
    norm_eps=1e-5,
    activation="gelu",
    qkv_bias=False,
    other_biases=True,
    scaled_scores=True,
    inner_dropout=True,
)
V2 = Style(
    rms_norm=True,
    norm_eps=1e-8,
    activation="gated_silu",
    qkv_bias=True,
    other_biases=True,
    scaled_scores=True,
    inner_dropout=False,
)


class MantisFamily(TransformerEncoder):
    """What both versions share: the token generator, a class token and the projector."""

    default_pooling = "class"
    rich_readout: ClassVar[dict[str, Any]] = {
        **TransformerEncoder.rich_readout,
        "pooling": ("class", *POOLINGS),
    }
    length_multiple = PATCHES
    shortest = 2 * PATCHES
    position_table: Tensor | float

    def __init__(self, style: Style, *, kernel: int, **settings: Any) -> None:
        check_settings(kernel=kernel, **settings)
        if kernel % 2 == 0:
            raise InputError(f"kernel must be odd, not {kernel}")
        super().__init__(style, **settings)
        self.check_length(self.length)
        width = settings["width"]
        self.token_generator = TokenGenerator(width=width, kernel=kernel)
        self.class_vector = nn.Parameter(torch.randn(width))
        self.projector = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))

    def tokens(self, series: Tensor) -> Tensor:
        self.check_batch(series)
        return self.token_generator(
            series,
            class_token=self.class_token,
            class_vector=self.class_vector,
            positions=self.position_table,
        )

    def pretraining_heads(self) -> dict[str, nn.Module]:
        return {"projector": self.projector}

    def project(self, series: Tensor) -> Tensor:
        """(batch, length) to the (batch, width) output of the contrastive head."""
        return self.projector(self(series))


class Mantis(MantisFamily):
    """The first version. The defaults are Mantis-8M."""

    architecture = "mantis"
    class_token = 0

    def __init__(
        self,
        *,
        length: int = 512,
        width: int = 256,
        depth: int = 6,
        heads: int = 8,
        head_size: int = 128,
        mlp: int = 512,
        dropout: float = 0.1,
    ) -> None:
        sizes = dict(width=width, depth=depth, heads=heads, head_size=head_size, mlp=mlp)
        check_settings(length=length, dropout=dropout)
        # The kernel is the training patch's length, made odd.
        super().__init__(V1, length=length, kernel=length // PATCHES | 1, dropout=dropout, **sizes)
        self.register_buffer("position_table", sinusoids(PATCHES + 1, width), persistent=False)


class MantisV2(MantisFamily):
    """The second version: a wider kernel, rotary positions, RMSNorm and a gated MLP."""

    architecture = "mantis_v2"
    class_token = -1
    rotation: Tensor

    def __init__(
        self,
        *,
        length: int = 512,
        kernel: int = 41,
        width: int = 256,
        depth: int = 6,
        heads: int = 8,
        head_size: int = 32,
        mlp: int = 512,
        dropout: float = 0.1,
    ) -> None:
        sizes = dict(width=width, depth=depth, heads=heads, head_size=head_size, mlp=mlp)
        super().__init__(V2, length=length, kernel=kernel, dropout=dropout, **sizes)
        if head_size % 2:
            raise InputError(f"head_size must be even for rotary positions, not {head_size}")
        self._settings["kernel"] = kernel
        self.position_table = 0.0
        self.register_buffer("rotation", _rotation(PATCHES + 1, head_size), persistent=False)

    def input_dropout(self, dropout: float) -> float:
        return 0.0

    def positions(self, tokens: Tensor) -> dict[str, Tensor]:
        return {"rotation": self.rotation}


def _rotation(tokens: int, size: int) -> Tensor:
    """(2, tokens, 3, 1, size) factors of each channel of q, k and v, and of its partner."""
    channel, position = rotary_order(size).double(), torch.arange(tokens)[:, None].double()
    angle = position * 10_000 ** -(channel // 2 * 2 / size)
    # Unlike textbook xPos, the two channels of a pair decay differently. The weights expect it.
    base = (2 * (channel % (size // 2)) + 0.4 * size) / (1.4 * size)
    decay = base ** ((position - tokens // 2) / 512)
    turn = torch.stack([angle.cos(), angle.sin() * (2 * (channel % 2) - 1)])
    unchanged = torch.stack([torch.ones_like(angle), torch.zeros_like(angle)])
    return torch.stack([turn * decay, turn / decay, unchanged], dim=2)[:, :, :, None].float()
