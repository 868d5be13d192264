"""A classifier's labels, and the weight that each training series gets."""

from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from cauker.errors import InputError


def checked_labels(y: Any, count: int) -> np.ndarray:
    y = column_or_1d(y.cpu() if isinstance(y, torch.Tensor) else y, warn=True)
    if len(y) != count:
        raise InputError(f"X has {count} series, and y has {len(y)} labels")
    check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    return y


def series_weights(y: np.ndarray, class_weight: Any, sample_weight: Any) -> np.ndarray | None:
    """The product of both kinds of weight. "balanced" gives every class the same sum of them."""
    if class_weight is None and sample_weight is None:
        return None
    weights = np.ones(len(y))
    if sample_weight is not None:
        weights = check_array(sample_weight, ensure_2d=False, dtype=float, copy=True)
        if weights.shape != y.shape:
            raise InputError(f"sample_weight has shape {weights.shape}, and y has {len(y)} labels")
        _check("sample_weight", weights)
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, str) and class_weight == "balanced":
        sums = np.bincount(codes, weights)
        weights *= sums[sums > 0].mean() / np.where(sums > 0, sums, 1)[codes]
    elif class_weight is not None:
        try:
            weights *= compute_class_weight(class_weight, classes=classes, y=y)[codes]
        except ValueError as error:
            raise InputError(f"class_weight does not suit the labels: {error}") from None
        _check("class_weight", weights)
    return weights


def _check(name: str, weights: np.ndarray) -> None:
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"{name} must be finite and not negative, and not all weights zero")
