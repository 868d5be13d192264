"""The contrastive objective, with mishaps and records ordered through the environment."""

import json
import os
import signal
from pathlib import Path

import torch

from cauker.models.objectives.contrastive import Contrastive


class Scripted(Contrastive):
    def __init__(self, *, seed, **settings):
        super().__init__(seed=seed, **settings)
        self.seed = str(seed)

    def loss(self, series):
        step, rank = self.global_step + 1, self.global_rank
        if folder := os.environ.get("RECORD_INTO"):
            torch.save(series.clone(), Path(folder, f"{step}-{rank}.pt"))
        if folder := os.environ.get("SURROUNDINGS_INTO"):
            seen = [os.environ.get("CUDA_VISIBLE_DEVICES"), torch.get_deterministic_debug_mode()]
            Path(folder, f"{self.seed}-{rank}.json").write_text(json.dumps(seen))
        loss = super().loss(series)
        mishap, _, at = os.environ.get("MISHAP", "").partition("@")
        if at != str(step) or rank != self.trainer.world_size - 1:
            return loss
        if os.environ.get("MISHAP_SEED", self.seed) != self.seed:
            return loss
        if mishap == "nan":
            return loss * torch.nan
        if mishap == "nan_gradient":
            loss.register_hook(lambda gradient: gradient * torch.nan)
        else:
            os.kill(os.getpid(), signal.Signals[mishap])
        return loss
