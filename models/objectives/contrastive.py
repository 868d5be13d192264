"""Mantis's objective: two crops of a series must find each other among the batch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.errors import InputError
from cauker.models.objectives.augment import random_crop
from cauker.models.optimization import check_choice, check_number
from cauker.models.pretraining import Pretraining

LARGEST_JOINED_PART = 4
"""The stream joins an epoch's last few series to a tiny batch, which can grow to this size."""


class Contrastive(Pretraining):
    """configs/objective/contrastive.yaml explains the settings."""

    def __init__(
        self,
        *,
        temperature: float = 0.1,
        crop: float = 0.2,
        crop_per_series: bool = True,
        projector: bool = True,
        gather_negatives: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        check_number("objective.temperature", temperature, 1e-6)
        check_number("objective.crop", crop, 0, 1)
        check_choice("objective.crop_per_series", crop_per_series, (True, False))
        check_choice("objective.projector", projector, (True, False))
        check_choice("objective.gather_negatives", gather_negatives, (True, False))
        if self.batch_size == 1:
            raise InputError("batch_size must be at least 2: a contrastive loss needs negatives")
        if projector and not hasattr(self.encoder, "project"):
            raise InputError(
                f"the contrastive objective needs a projector, and {self.encoder.architecture} "
                f"has none: model={self.encoder.architecture} brings its own objective"
            )
        if not projector and hasattr(self.encoder, "projector"):
            self.encoder.get_submodule("projector").requires_grad_(False)
        self.temperature, self.crop, self.crop_per_series = temperature, crop, crop_per_series
        self.uses_projector, self.gather_negatives = projector, gather_negatives

    def loss(self, series: Tensor) -> Tensor:
        encoder: Any = self.encoder
        views = [
            random_crop(
                series, length=encoder.length, most=self.crop, per_series=self.crop_per_series
            )
            for _ in range(2)
        ]
        outputs = (encoder.project if self.uses_projector else encoder)(torch.cat(views))
        # bfloat16 cannot tell apart the similarities near 1 that decide this loss.
        with torch.autocast(series.device.type, enabled=False):
            queries, keys = F.normalize(outputs.float(), dim=1).chunk(2)
            targets = torch.arange(len(series), device=series.device)
            if self.gather_negatives and self.trainer.world_size > 1:
                keys, is_padding, first = self._gather(keys)
                scores = (queries @ keys.T / self.temperature).masked_fill(is_padding, -torch.inf)
                return F.cross_entropy(scores, targets + first)
            return F.cross_entropy(queries @ keys.T / self.temperature, targets)

    @torch.compiler.disable
    def _gather(self, keys: Tensor) -> tuple[Tensor, Tensor, int]:
        """The keys of all ranks, which rows are padding, and where this rank's rows start.

        Ranks differ in size at an epoch's end. Padding spares the wait that asking would cost.
        """
        rows = max(self.batch_size or len(keys), LARGEST_JOINED_PART)
        marked = F.pad(F.pad(keys, (0, 1), value=1), (0, 0, 0, rows - len(keys)))
        everyone = self.trainer.strategy.all_gather(marked, sync_grads=True).flatten(0, 1)
        return everyone[:, :-1], everyone[:, -1] == 0, self.global_rank * rows
