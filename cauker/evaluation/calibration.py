"""Turn a classifier's leave-one-out scores into log odds: one factor, and offsets for weights."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

PRIOR_ODDS = 3.0
"""The log odds that a new series would have if it scored as the training series do."""
OFFSET_DEVIATION = 3.0


def expected_sharpness(fitted: np.ndarray, codes: np.ndarray) -> float:
    """A first guess, from the lead of the true class in the (rows, classes) training scores."""
    own = fitted[np.arange(len(codes)), codes]
    lead = (own - fitted.mean(axis=1)).mean() * fitted.shape[1] / max(1, fitted.shape[1] - 1)
    return (PRIOR_ODDS + np.log(fitted.shape[1])) / max(lead, 0.1)


def calibrated(
    scores: np.ndarray, codes: np.ndarray, expected: float, weights: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The likeliest factor on (rows, classes) scores, and offsets to add to them before it.

    The factor has a log-normal prior about `expected`. The offsets are 0 without `weights`. With
    them they do most of the weighting, because a wide ridge model fits every row at any weight.
    """
    # As in Platt scaling, one imagined mistake stops a perfect fit from claiming certainty.
    doubt, classes = 1 / (len(codes) + 2), scores.shape[1]
    truth = (1 - doubt) * np.eye(classes)[codes] + doubt / classes
    truth *= 1 if weights is None else weights[:, None]
    is_seen = np.isin(np.arange(classes), codes)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        stretched, offsets = np.exp(values[0]) * scores, values[1:]
        logs = log_softmax(stretched + offsets, axis=1)
        errors = np.exp(logs) * truth.sum(axis=1, keepdims=True) - truth
        surprise, pull = values[0] - np.log(expected), offsets / OFFSET_DEVIATION**2
        slope = np.append(surprise + (errors * stretched).sum(), (pull + errors.sum(0)) * is_seen)
        return (surprise**2 + pull @ offsets) / 2 - (truth * logs).sum(), slope

    values = np.zeros(1 + classes)
    alone = minimize_scalar(lambda x: loss(np.append(x, values[1:]))[0], bounds=(-4, 5))
    values[0] = alone.x
    if weights is not None:
        bounds = [(-4, 5)] + [(None, None)] * classes
        values = minimize(loss, values, jac=True, bounds=bounds).x
    return float(np.exp(values[0])), values[1:] / np.exp(values[0])
