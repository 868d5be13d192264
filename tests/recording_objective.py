"""The contrastive objective, which also saves what each step saw and found, and what ran it."""

import sys

import torch
from torch._inductor import config, metrics

from cauker.models.objectives.contrastive import Contrastive


class Recording(Contrastive):
    def __init__(self, *, record, **settings):
        super().__init__(**settings)
        self.record, self.steps = record, []

    def training_step(self, batch):
        self.steps.append({"series": torch.cat(list(batch)).clone()})
        # Compiled code then draws the crops that eager code draws.
        with config.patch(fallback_random=True):
            self.steps[-1]["loss"] = super().training_step(batch)
        return self.steps[-1]["loss"]

    def on_before_optimizer_step(self, optimizer):
        gradients = {name: weight.grad.clone() for name, weight in self.named_parameters()}
        self.steps[-1]["gradients"] = gradients

    def on_train_end(self):
        ran = {
            "compiled": metrics.generated_kernel_count > 0,
            "triton": "triton.runtime.interpreter" in sys.modules,
        }
        torch.save({"steps": self.steps, "ran": ran}, self.record)
