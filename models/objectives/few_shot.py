"""Our objective: be a good basis for a ridge classifier on tasks that the encoder has never seen.

Each batch of curves becomes a few small labelled tasks, drawn anew for each expert. Ridge's
leave-one-out predictions have a closed form, so their cross-entropy trains the expert directly for
the probe that will read it. Every stage is also scored alone: otherwise the early ones only learn
to feed the late ones. Any encoder but the pyramid counts as one expert with no stages.

A CPU takes the experts one at a time, which fits its cache. A GPU takes them all at once, because
its time goes on launching operations. So the two draw different tasks, from one distribution.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cauker import checks
from cauker.data.resample import resize
from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.evaluation.ridge import SCALE_FLOOR
from cauker.models.objectives.tasks import MAX_CLASSES, make_tasks
from cauker.models.operations import standardize
from cauker.models.pretraining import Pretraining
from cauker.models.pyramid import Pyramid, pooled_stages

MAX_TASK_SIZE = 4095
MIN_TASK_LENGTH, MAX_TASK_LENGTH = 16, 4095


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
        task_units: str = "given",
        penalty: float = 1.0,
        stage_weight: float = 2.0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.has_experts = self.encoder.architecture == Pyramid.architecture
        if self.has_experts:
            pyramid: Any = self.encoder
            experts, stages, shortest = len(pyramid.experts), len(pyramid.widths), pyramid.shortest
        else:
            experts, stages, shortest = 1, 0, MIN_TASK_LENGTH
        self.task_size = checks.whole(
            "objective.task_size", task_size, 2 * MAX_CLASSES, MAX_TASK_SIZE
        )
        self.task_length = checks.whole(
            "objective.task_length", task_length, shortest, MAX_TASK_LENGTH
        )
        self.task_units = checks.choice("objective.task_units", task_units, ("given", "learned"))
        self.penalty = checks.number("objective.penalty", penalty, least=1e-4)
        self.stage_weight = checks.number("objective.stage_weight", stage_weight, least=0)
        if self.batch_size is not None and self.batch_size % task_size:
            raise InputError(f"batch_size must be a multiple of objective.task_size, {task_size}")
        self.freeze_heads()
        # For each expert, one for its whole embedding and one for each stage.
        self.log_sharpness = nn.Parameter(torch.full((experts, 1 + stages), 1.8))

    def loss(self, series: Tensor) -> Tensor:
        curves, sharpness = standardize(series), self.log_sharpness.exp()
        if not self.has_experts:
            return self._whole_loss(curves, sharpness)
        pyramid: Any = self.encoder
        experts = list(pyramid.experts)
        together = 1 if takes_cpu_path(series.device) else len(experts)
        losses = [
            self._expert_losses(curves, experts[number * together :][:together], own_sharpness)
            for number, own_sharpness in enumerate(sharpness.split(together))
        ]
        return torch.cat(losses).mean()

    def _whole_loss(self, curves: Tensor, sharpness: Tensor) -> Tensor:
        """The loss of the encoder's own output, on tasks resized to its length."""
        series, labels = self._tasks(curves, experts=1)
        series = resize(series[0], self.encoder.length, antialias=self.encoder.antialias)
        features = self.encoder(series).float().unflatten(0, labels.shape)
        with torch.autocast(self.device.type, enabled=False):
            return self._errors([features], labels, sharpness).mean()

    def _expert_losses(
        self, curves: Tensor, experts: Sequence[nn.Module], sharpness: Tensor
    ) -> Tensor:
        """The loss of each of `experts`, on tasks of its own."""
        series, labels = self._tasks(curves, experts=len(experts))
        alone = []
        for stage in pooled_stages(experts, series):
            # The share of active steps has no gradient, so it is left out.
            features = torch.cat([stage["mean"], stage["max"]], 2)
            alone.append(features.transpose(0, 1).unflatten(1, labels.shape[1:]))
        with torch.autocast(self.device.type, enabled=False):
            errors = self._errors([torch.cat(alone, 3), *alone], labels, sharpness.T)
        return errors[0] + self.stage_weight * errors[1:].mean(0)

    def _tasks(self, curves: Tensor, *, experts: int) -> tuple[Tensor, Tensor]:
        """(experts, tasks x size, length) series, and their (experts, tasks, size) labels."""
        tasks, size = max(1, len(curves) // self.task_size), self.task_size
        with torch.autocast(self.device.type, enabled=False):
            series, labels = make_tasks(
                curves,
                tasks=experts * tasks,
                size=size,
                length=self.task_length,
                units=self.task_units,
            )
        return series.reshape(experts, tasks * size, -1), labels.view(experts, tasks, size)

    def _errors(self, feature_sets: list[Tensor], labels: Tensor, sharpness: Tensor) -> Tensor:
        """The (sets, experts) cross-entropies, for (experts, tasks, size) labels."""
        is_class = (labels[..., None] == torch.arange(MAX_CLASSES, device=self.device)).float()
        shares = is_class.mean(2, keepdim=True)
        scores = left_out_scores(feature_sets, is_class - shares, penalty=self.penalty)
        logits = (sharpness[..., None, None, None] * scores).masked_fill(shares == 0, -torch.inf)
        repeated = labels.expand(logits.shape[:-1]).flatten()
        errors = F.cross_entropy(logits.flatten(0, -2), repeated, reduction="none")
        return errors.view(*sharpness.shape, -1).mean(2)
