"""MOMENT's objective: fill in hidden patches.

The error is measured on standardised series. In the input's scale, as published, the few series
that are thousands of times larger than the rest would be the whole loss.
"""

import math
from typing import Any

from torch import Tensor

from cauker import checks
from cauker.data.resample import resize
from cauker.errors import InputError
from cauker.models.objectives.augment import random_visible
from cauker.models.operations import standardize
from cauker.models.pretraining import Pretraining


class Masked(Pretraining):
    held_out_names = ("held_out_error", "held_out_error_of_visible_mean")

    def __init__(self, *, mask_ratio: float = 0.3, **settings: Any) -> None:
        super().__init__(**settings)
        if "reconstruction" not in self.encoder.pretraining_heads():
            raise InputError(
                f"objective=masked needs a reconstruction head, and {self.encoder.display_name} "
                "has none: choose objective=contrastive or objective=few_shot"
            )
        self.freeze_heads(but="reconstruction")
        checks.number("objective.mask_ratio", mask_ratio, least=0, below=1)
        encoder: Any = self.encoder
        self.patch: int = encoder.patch
        self.patches = self.encoder.length // self.patch
        self.hidden = self.patches - math.ceil((1 - mask_ratio) * self.patches - 1e-9)
        if not self.hidden:
            raise InputError(
                f"objective.mask_ratio={mask_ratio} hides none of the {self.patches} patches"
            )

    def loss(self, series: Tensor) -> Tensor:
        return self._error(*self._predict(series))

    def held_out(self, series: Tensor) -> dict[str, Tensor]:
        prediction, target, visible = self._predict(series)
        visible_mean = (target.mean(2) * visible).sum(1) / (self.patches - self.hidden)
        guesses = (prediction, visible_mean[:, None, None])
        errors = (self._error(guess, target, visible) for guess in guesses)
        return dict(zip(self.held_out_names, errors, strict=True))

    def _predict(self, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Prediction and target as (batch, patches, patch), and which patches were visible."""
        encoder: Any = self.encoder
        target = standardize(resize(series, encoder.length))
        visible = random_visible(len(series), self.patches, hidden=self.hidden, device=self.device)
        shape = (len(series), self.patches, self.patch)
        return encoder.reconstruct(target, visible).reshape(shape), target.reshape(shape), visible

    def _error(self, prediction: Tensor, target: Tensor, visible: Tensor) -> Tensor:
        by_patch = (prediction - target).square().mean(2)
        return (by_patch * ~visible).sum() / (len(target) * self.hidden)
