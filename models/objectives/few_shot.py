"""Our objective: be a good basis for a ridge classifier on tasks that the encoder has never seen.

Each batch of curves becomes a few small labelled tasks, drawn anew for each expert. Ridge's
leave-one-out predictions have a closed form, so their cross-entropy trains the expert directly for
the probe that will read it. Every stage is also scored alone: otherwise the early ones only learn
to feed the late ones.

A CPU takes the experts one at a time, which fits its cache. A GPU takes them all at once, because
its time goes on launching operations. So the two draw different tasks, from one distribution.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.evaluation.ridge import SCALE_FLOOR
from cauker.models.objectives.tasks import MAX_CLASSES, make_tasks
from cauker.models.operations import standardize
from cauker.models.optimization import check_number
from cauker.models.pretraining import Pretraining
from cauker.models.pyramid import Pyramid, pooled_stages


def left_out_scores(feature_sets: Sequence[Tensor], targets: Tensor, *, penalty: float) -> Tensor:
    """Ridge's (sets, ..., size, classes) prediction of each row of `targets` from the other rows.

    Each set of features is (..., size, width), and `penalty` is relative to its total variance.
    """
    gram = torch.stack([_gram(features) for features in feature_sets])
    gram = gram / _diagonal(gram).mean(-2, keepdim=True).clamp(min=1e-8)
    # Adding 1 to the Gram matrix gives the model an intercept.
    identity = torch.eye(gram.shape[-1], device=gram.device)
    inverse = torch.linalg.inv_ex(gram + 1 + penalty * identity).inverse
    return targets - inverse @ targets / _diagonal(inverse)


def _gram(features: Tensor) -> Tensor:
    centred = features - features.mean(-2, keepdim=True)
    spread = (centred.square().mean(-2, keepdim=True) + 1e-8).sqrt()
    standard = centred / (spread + SCALE_FLOOR * spread.mean(-1, keepdim=True))
    return standard @ standard.mT


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)[..., None]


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
        check_number("objective.task_size", task_size, 2 * MAX_CLASSES, 4096)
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
        curves, experts = standardize(series), list(encoder.experts)
        together = 1 if takes_cpu_path(series.device) else len(experts)
        losses = [
            self._losses(curves, experts[number * together :][:together], sharpness)
            for number, sharpness in enumerate(self.log_sharpness.exp().split(together))
        ]
        return torch.cat(losses).mean()

    def _losses(self, curves: Tensor, experts: Sequence[nn.Module], sharpness: Tensor) -> Tensor:
        """The loss of each of `experts`, on tasks of its own."""
        tasks, size = max(1, len(curves) // self.task_size), self.task_size
        with torch.autocast(self.device.type, enabled=False):
            series, labels = make_tasks(
                curves, tasks=len(experts) * tasks, size=size, length=self.task_length
            )
        labels = labels.view(len(experts), tasks, size)
        # The share of active steps has no gradient, so it is left out.
        alone = [
            torch.cat([stage["mean"], stage["max"]], 2).transpose(0, 1).unflatten(1, (tasks, size))
            for stage in pooled_stages(experts, series.reshape(len(experts), tasks * size, -1))
        ]
        with torch.autocast(self.device.type, enabled=False):
            errors = self._errors([torch.cat(alone, 3), *alone], labels, sharpness.T)
        return errors[0] + self.stage_weight * errors[1:].mean(0)

    def _errors(self, feature_sets: list[Tensor], labels: Tensor, sharpness: Tensor) -> Tensor:
        """The (sets, experts) cross-entropies, for (experts, tasks, size) labels."""
        is_class = (labels[..., None] == torch.arange(MAX_CLASSES, device=self.device)).float()
        shares = is_class.mean(2, keepdim=True)
        scores = left_out_scores(feature_sets, is_class - shares, penalty=self.penalty)
        logits = (sharpness[..., None, None, None] * scores).masked_fill(shares == 0, -torch.inf)
        repeated = labels.expand(logits.shape[:-1]).flatten()
        errors = F.cross_entropy(logits.flatten(0, -2), repeated, reduction="none")
        return errors.view(*sharpness.shape, -1).mean(2)
