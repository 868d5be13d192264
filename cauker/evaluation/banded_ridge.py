"""How much each group of features should count in a ridge model, judged on the training labels.

Ridge is a Gaussian process whose covariance is the sum of the groups' Gram matrices. Each gets a
weight, which MacKay's fixed-point rule moves towards the labels' greatest marginal likelihood.
A few steps and a pull towards equal weights keep a small training set from being overfitted.
"""

import numpy as np
from scipy.linalg import inv

STEPS = 8
NOISE = 0.2
"""The labels' noise, relative to the features' total variance. Accuracy barely depends on it."""
PULL = 0.05
MAX_ROWS = 600


def judging_rows(codes: np.ndarray) -> np.ndarray:
    """Up to `MAX_ROWS` rows, spread over the classes. They bound the weights' time and memory."""
    places = np.linspace(0, len(codes) - 1, min(len(codes), MAX_ROWS))
    return np.argsort(codes, kind="stable")[places.round().astype(int)]


def group_weights(grams: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(groups,) weights with a mean of 1, from (groups, rows, rows) Grams of centred features."""
    groups, rows, _ = grams.shape
    targets = (codes[:, None] == np.unique(codes)).astype(grams.dtype)
    targets -= targets.mean(axis=0)
    outputs = targets.shape[1] - 1
    noise = NOISE * (np.einsum("gii", grams).sum() / rows or 1) * np.eye(rows, dtype=grams.dtype)
    flat, weights = grams.reshape(groups, -1), np.ones(groups, dtype=grams.dtype)
    for _ in range(STEPS):
        precision = inv((weights @ flat).reshape(rows, rows) + noise, check_finite=False)
        dual = precision @ targets
        variance = (targets * dual).sum() / ((rows - 1) * outputs)
        explained = weights * (flat @ (dual @ dual.T).ravel()).clip(min=0) / variance
        spent = weights * (flat @ precision.ravel()).clip(min=0) * outputs
        weights *= (explained + PULL) / (spent + PULL * weights)
        weights /= weights.mean()
    return weights
