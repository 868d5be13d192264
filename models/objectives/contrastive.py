"""Mantis's objective: two crops of a series must find each other among the batch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker import checks
from cauker.errors import InputError
from cauker.models.objectives.augment import random_crop
from cauker.models.operations import standardize
from cauker.models.pretraining import Pretraining

MAX_PROJECTED_FEATURES = 256
MAX_JOINED_PART = 4
"""The stream joins an epoch's last few series to a tiny batch, which can grow to this size."""


class Contrastive(Pretraining):
    """configs/objective/contrastive.yaml and contrastive_shape.yaml explain the settings."""

    def __init__(
        self,
        *,
        temperature: float = 0.1,
        crop: float = 0.2,
        crop_per_series: bool = True,
        projector: bool = True,
        gather_negatives: bool = False,
        standardize: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.temperature = checks.number("objective.temperature", temperature, least=1e-6)
        self.crop = checks.number("objective.crop", crop, least=0, below=1)
        self.crop_per_series = checks.flag("objective.crop_per_series", crop_per_series)
        self.uses_projector = checks.flag("objective.projector", projector)
        self.gather_negatives = checks.flag("objective.gather_negatives", gather_negatives)
        self.standardizes = checks.flag("objective.standardize", standardize)
        if self.batch_size == 1:
            raise InputError("batch_size must be at least 2: a contrastive loss needs negatives")
        self.freeze_heads(but="projector" if projector else None)
        # Mantis's projector is among its published weights. Any other encoder is lent one.
        self.projector: nn.Module | None = None
        if projector and "projector" not in self.encoder.pretraining_heads():
            width = self.encoder.feature_count()
            self.projector = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, min(width, MAX_PROJECTED_FEATURES))
            )

    def loss(self, series: Tensor) -> Tensor:
        length = self.encoder.length
        views = [
            random_crop(series, length=length, most=self.crop, per_series=self.crop_per_series)
            for _ in range(2)
        ]
        both = torch.cat(views)
        outputs = self._project(self.encoder(standardize(both) if self.standardizes else both))
        # bfloat16 cannot tell apart the similarities near 1 that decide this loss.
        with torch.autocast(series.device.type, enabled=False):
            queries, keys = F.normalize(outputs.float(), dim=1).chunk(2)
            targets = torch.arange(len(series), device=series.device)
            if self.gather_negatives and self.trainer.world_size > 1:
                keys, is_padding, first = self._gather(keys)
                scores = (queries @ keys.T / self.temperature).masked_fill(is_padding, -torch.inf)
                return F.cross_entropy(scores, targets + first)
            return F.cross_entropy(queries @ keys.T / self.temperature, targets)

    def _project(self, features: Tensor) -> Tensor:
        if not self.uses_projector:
            return features
        if self.projector is not None:
            return self.projector(features)
        return self.encoder.pretraining_heads()["projector"](features)

    @torch.compiler.disable
    def _gather(self, keys: Tensor) -> tuple[Tensor, Tensor, int]:
        """The keys of all ranks, which rows are padding, and where this rank's rows start.

        Ranks differ in size at an epoch's end. Padding spares the wait that asking would cost.
        """
        rows = max(self.batch_size or len(keys), MAX_JOINED_PART)
        marked = F.pad(F.pad(keys, (0, 1), value=1), (0, 0, 0, rows - len(keys)))
        everyone = self.trainer.strategy.all_gather(marked, sync_grads=True).flatten(0, 1)
        return everyone[:, :-1], everyone[:, -1] == 0, self.global_rank * rows
