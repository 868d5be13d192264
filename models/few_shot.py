"""Our objective: be a good basis for a ridge classifier on tasks that the encoder has never seen.

Each batch of curves becomes a few small labelled tasks, drawn anew for each expert. Ridge's
leave-one-out predictions have a closed form, so their cross-entropy trains the expert directly for
the probe that will read it. Every stage is also scored alone: otherwise the early ones only learn
to feed the late ones.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.errors import InputError
from cauker.evaluation.ridge import SCALE_FLOOR
from cauker.models.operations import standardize
from cauker.models.optimization import check_number
from cauker.models.pretraining import Pretraining
from cauker.models.pyramid import Pyramid, pooled_stages
from cauker.models.tasks import MOST_CLASSES, make_tasks


def left_out_scores(features: Tensor, targets: Tensor, *, penalty: float) -> Tensor:
    """Ridge's (tasks, size, classes) prediction of each row of `targets` from the other rows.

    `features` is (tasks, size, width), and `penalty` is relative to their total variance.
    """
    centred = features - features.mean(1, keepdim=True)
    spread = (centred.square().mean(1, keepdim=True) + 1e-8).sqrt()
    standard = centred / (spread + SCALE_FLOOR * spread.mean(2, keepdim=True))
    gram = standard @ standard.mT
    gram = gram / gram.diagonal(dim1=1, dim2=2).mean(1)[:, None, None].clamp(min=1e-8)
    # Adding 1 to the Gram matrix gives the model an intercept.
    identity = torch.eye(gram.shape[1], device=gram.device)
    inverse = torch.linalg.inv_ex(gram + 1 + penalty * identity).inverse
    return targets - inverse @ targets / inverse.diagonal(dim1=1, dim2=2)[..., None]


class FewShot(Pretraining):
    """configs/objective/few_shot.yaml explains the settings."""

    def __init__(
        self,
        *,
        task_size: int = 32,
        task_length: int = 128,
        penalty: float = 1.0,
        stage_weight: float = 2.0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if not isinstance(self.encoder, Pyramid):
            raise InputError(
                f"the few-shot objective needs model=pyramid, not {self.encoder.architecture}"
            )
        check_number("objective.task_size", task_size, 2 * MOST_CLASSES, 4096)
        check_number("objective.task_length", task_length, self.encoder.shortest, 4096)
        check_number("objective.penalty", penalty, 1e-4)
        check_number("objective.stage_weight", stage_weight, 0)
        if self.batch_size is not None and self.batch_size % task_size:
            raise InputError(f"batch_size must be a multiple of objective.task_size, {task_size}")
        self.task_size, self.task_length = int(task_size), int(task_length)
        self.penalty, self.stage_weight = penalty, stage_weight
        losses = (len(self.encoder.experts), len(self.encoder.widths) + 1)
        self.log_sharpness = nn.Parameter(torch.full(losses, 1.8))

    def loss(self, series: Tensor) -> Tensor:
        encoder: Any = self.encoder
        curves = standardize(series)
        experts = zip(encoder.experts, self.log_sharpness.exp(), strict=True)
        return torch.stack([self._expert_loss(curves, *each) for each in experts]).mean()

    def _expert_loss(self, curves: Tensor, expert: nn.Module, sharpness: Tensor) -> Tensor:
        tasks = max(1, len(curves) // self.task_size)
        with torch.autocast(self.device.type, enabled=False):
            series, labels = make_tasks(
                curves, tasks=tasks, size=self.task_size, length=self.task_length
            )
        # The share of active steps has no gradient, so it is left out.
        alone = [
            torch.cat([stage["mean"], stage["max"]], 2).view(*labels.shape, -1)
            for stage in pooled_stages([expert], series.flatten(0, 1))
        ]
        with torch.autocast(self.device.type, enabled=False):
            together, *apart = (
                self._error(features, labels, factor)
                for features, factor in zip([torch.cat(alone, 2), *alone], sharpness, strict=True)
            )
        return together + self.stage_weight * torch.stack(apart).mean()

    def _error(self, features: Tensor, labels: Tensor, sharpness: Tensor) -> Tensor:
        is_class = (labels[..., None] == torch.arange(MOST_CLASSES, device=self.device)).float()
        shares = is_class.mean(1, keepdim=True)
        scores = left_out_scores(features, is_class - shares, penalty=self.penalty)
        logits = (sharpness * scores).masked_fill(shares == 0, -torch.inf)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())
