"""Supervised fine-tuning, by the Mantis authors' recipe: AdamW under a BatchNorm and linear head.

The head only supplies the gradient and is then dropped. The estimator fits its usual probe on the
tuned encoder, so there is one way to predict, tuned or not.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from cauker.data.series import Series, resized
from cauker.errors import InputError
from cauker.models.encoder import Encoder
from cauker.models.optimization import cosine
from cauker.models.precision import fast_dtype

WEIGHT_DECAY = 0.05
WARM_UP = 0.1


def fine_tune(
    encoder: Encoder,
    series: Series,
    codes: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
) -> list[float]:
    """Train `encoder` in place on classes numbered from 0, and return each epoch's mean loss."""
    device = encoder.device
    inputs = resized(series, encoder.length).to(device)  # (n, channels, length)
    targets = torch.as_tensor(codes, dtype=torch.long, device=device)
    shares = np.ones(len(codes)) if weights is None else weights / weights.mean()
    counts = torch.tensor(shares, dtype=torch.float32, device=device)
    # Equal batches, because BatchNorm cannot take a last batch of one.
    batches = min(math.ceil(len(inputs) / batch_size), len(inputs) // 2)
    reduced = fast_dtype(device) == torch.bfloat16

    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        with torch.no_grad():
            width = encoder.eval()(inputs[0]).numel()
        head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, int(codes.max()) + 1))
        model = nn.ModuleList([encoder, head]).to(device).train().requires_grad_()
        optimizer = torch.optim.AdamW(
            model.parameters(), learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: _warm_cosine(step, epochs * batches)
        )
        losses = []
        for epoch in range(epochs):
            total = torch.zeros((), device=device)
            for rows in torch.randperm(len(inputs), device=device).tensor_split(batches):
                with torch.autocast(device.type, torch.bfloat16, reduced):
                    features = encoder(inputs[rows].flatten(0, 1))
                logits = head(features.float().reshape(-1, width))
                errors = F.cross_entropy(logits, targets[rows], reduction="none")
                loss = (errors * counts[rows]).mean()
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                total += loss.detach()
            losses.append(total.item() / batches)
            if not math.isfinite(losses[-1]):
                raise InputError(f"fine-tuning diverged in epoch {epoch + 1}: lower learning_rate")
    encoder.eval()
    return losses


def _warm_cosine(step: int, steps: int) -> float:
    warm = min(1.0, (step + 1) / max(1.0, WARM_UP * steps))
    return warm * cosine(step / steps)
