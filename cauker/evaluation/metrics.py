"""What a classifier made of a test split, and how good that is.

The measures are scikit-learn's, without its checks and warnings, which on a small dataset take
longer than the classifier.
"""

from dataclasses import dataclass

import numpy as np

METRICS = ("accuracy", "balanced_accuracy", "f1", "log_loss")
LEAST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Prediction:
    labels: np.ndarray
    """Indices into the dataset's classes."""
    probabilities: np.ndarray | None = None
    """(n, classes), with a column for every class of the dataset, seen in training or not."""


def measure(truth: np.ndarray, prediction: Prediction) -> dict[str, float | None]:
    """Each of `METRICS`. F1 is the plain mean over the classes that are true or predicted."""
    found, classes = prediction.labels, max(truth.max(), prediction.labels.max()) + 1
    actual, claimed, right = (
        np.bincount(labels, minlength=classes) for labels in (truth, found, truth[truth == found])
    )
    either, log_loss = actual + claimed, None
    if prediction.probabilities is not None:
        of_truth = prediction.probabilities[np.arange(len(truth)), truth].astype(np.float64)
        log_loss = float(-np.log(of_truth.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)).mean())
    return {
        "accuracy": float(np.mean(found == truth)),
        "balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
        "f1": float(np.mean(2 * right[either > 0] / either[either > 0])),
        "log_loss": log_loss,
    }
