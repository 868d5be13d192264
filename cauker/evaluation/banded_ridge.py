"""How much each group of features should count in a ridge model, judged on the training labels.

Ridge is a Gaussian process whose covariance is the sum of the groups' Gram matrices. Each gets a
weight, which MacKay's fixed-point rule moves towards the labels' greatest marginal likelihood.
A few steps and a pull towards equal weights keep a small training set from being overfitted.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cauker.errors import InputError

STEPS = 8
NOISE = 0.2
"""The labels' noise, relative to the features' total variance. Accuracy barely depends on it."""
PULL = 0.05
MAX_ROWS = 600
"""Bounds the weights' time and memory."""


def spread_rows(codes: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows in rising order, spread over the classes."""
    places = np.linspace(0, len(codes) - 1, min(len(codes), most))
    return np.sort(np.argsort(codes, kind="stable")[places.round().astype(int)])


def group_grams(centred: Tensor, groups: Sequence[int]) -> Tensor:
    """(groups, rows, rows). The pattern of `groups` repeats over wider features."""
    rows, width = centred.shape
    if width % sum(groups):
        raise InputError(f"groups of {sum(groups)} columns do not fill {width} features")
    grams = centred.new_empty(len(groups), rows, rows)
    for number, part in enumerate(centred.split([*groups] * (width // sum(groups)), dim=1)):
        grams[number % len(groups)].addmm_(part, part.T, beta=number >= len(groups))
    return grams


def group_weights(grams: Tensor, codes: np.ndarray) -> Tensor:
    """(groups,) weights with a mean of 1, from (groups, rows, rows) Grams of centred features."""
    groups, rows, _ = grams.shape
    targets = torch.from_numpy(codes[:, None] == np.unique(codes)).to(grams)
    targets -= targets.mean(0)
    outputs = targets.shape[1] - 1
    noise = NOISE * (float(grams.diagonal(dim1=1, dim2=2).sum()) / rows or 1)
    flat, weights = grams.flatten(1), grams.new_ones(groups)
    for _ in range(STEPS):
        covariance = (weights @ flat).view(rows, rows)
        covariance.diagonal().add_(noise)
        precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
        dual = precision @ targets
        variance = (targets * dual).sum() / ((rows - 1) * outputs)
        # Both in one reading of the Grams, which takes most of the time.
        both = torch.stack([dual @ dual.T / variance, precision * outputs]).flatten(1)
        explained, spent = weights * (both @ flat.T).clamp(min=0)
        weights *= (explained + PULL) / (spent + PULL * weights)
        weights /= weights.mean()
    return weights
