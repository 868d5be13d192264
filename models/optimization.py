"""Optimisers and learning-rate schedules.

The rate is a function of how much of the run is done, so one schedule serves a length set in
epochs, steps or time, and has no state to restore.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from cauker import checks
from cauker.errors import InputError
from cauker.models.muon import Muon

MIN_MATRIX_SIDE = 32
"""Thinner weights are embeddings, heads or per-channel filters, which AdamW serves better."""


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """The `optimizer` block of configs/train.yaml, which explains each setting."""

    name: str = "adamw"
    lr: float = 1e-3
    weight_decay: float = 0.05
    betas: Sequence[float] = (0.9, 0.999)
    clip_norm: float | None = None
    schedule: str = "cosine"
    warmup: float = 0.1
    warmup_steps: int | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        checks.choice("optimizer.name", self.name, ("adamw", "muon"))
        checks.choice("optimizer.schedule", self.schedule, ("cosine", "cosine_by_epoch"))
        checks.number("optimizer.lr", self.lr, least=0)
        checks.number("optimizer.weight_decay", self.weight_decay, least=0)
        checks.number("optimizer.warmup", self.warmup, least=0, below=1)
        checks.number("optimizer.floor", self.floor, least=0, below=1)
        if len(checks.entries("optimizer.betas", self.betas)) != 2:
            raise InputError(f"optimizer.betas must be two numbers, not {self.betas!r}")
        for beta in self.betas:
            checks.number("optimizer.betas", beta, least=0, below=1)
        if self.clip_norm is not None:
            checks.number("optimizer.clip_norm", self.clip_norm, least=1e-9)
        if (self.schedule == "cosine_by_epoch") != (self.warmup_steps is not None):
            raise InputError(
                "optimizer.warmup_steps and optimizer.schedule=cosine_by_epoch go together; "
                "the plain cosine takes optimizer.warmup, a share of the run"
            )
        if self.warmup_steps is not None:
            checks.number("optimizer.warmup_steps", self.warmup_steps, least=1)

    def rate(self, *, done: float, step: int, steps_per_epoch: int | None) -> float:
        """The learning rate of `step`, halfway through which a share `done` of the run is over."""
        if self.warmup_steps is not None:
            if steps_per_epoch is None:
                raise InputError("optimizer.schedule=cosine_by_epoch needs a corpus with a size")
            epoch_start = step - step % steps_per_epoch
            if epoch_start == 0:
                height = min(1.0, step / self.warmup_steps)
            else:
                height = cosine(done * epoch_start / (step + 0.5))
        elif done < self.warmup:
            height = done / self.warmup
        else:
            height = cosine((done - self.warmup) / (1 - self.warmup))
        return self.lr * (self.floor + (1 - self.floor) * height)

    def optimizers(self, network: nn.Module) -> list[torch.optim.Optimizer]:
        """AdamW, and with `name="muon"` a Muon that takes over the matrices."""
        matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for weight in network.parameters():
            is_matrix = weight.ndim >= 2 and min(weight.shape[:2]) >= MIN_MATRIX_SIDE
            (matrices if is_matrix and self.name == "muon" else others).append(weight)
        betas = (float(self.betas[0]), float(self.betas[1]))
        adamw = torch.optim.AdamW(
            others, lr=self.lr, betas=betas, weight_decay=self.weight_decay, fused=True
        )
        return [adamw, self._muon(matrices)] if matrices else [adamw]

    def _muon(self, weights: list[nn.Parameter]) -> torch.optim.Optimizer:
        # Muon takes two dimensions only, so it updates flat views of convolutions.
        views = [weight.detach().view(len(weight), -1) for weight in weights]

        def share_gradients(*_: Any) -> None:
            for view, weight in zip(views, weights, strict=True):
                view.grad = None if weight.grad is None else weight.grad.reshape(view.shape)

        muon = Muon(views, lr=self.lr, weight_decay=self.weight_decay)
        muon.register_step_pre_hook(share_gradients)
        return muon


def cosine(share: float) -> float:
    """Falls from 1 to 0 as the `share` of the schedule that is done goes from 0 to 1."""
    return (1 + math.cos(math.pi * min(share, 1.0))) / 2
