"""MOMENT's classifier: an RBF support vector machine, with C from a five-fold search.

Each fold's kernel is one matrix product that the whole grid shares, where libsvm would work it
out again for every C, pair by pair. The cost is memory: up to 0.8 GB at the cap of 10,000 rows.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.svm import SVC

GRID = tuple(10.0**power for power in range(-4, 5))
UNSEARCHED_C = 1e5
FOLDS = 5
PREDICT_ROWS = 2048


class SearchedSVM(ClassifierMixin, BaseEstimator):
    def __init__(self, *, max_rows: int = 10_000) -> None:
        self.max_rows = max_rows

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Self:
        self.classes_, counts = np.unique(labels, return_counts=True)
        search = len(labels) >= 50 and len(labels) // len(counts) >= FOLDS
        if search and len(labels) > self.max_rows:
            features, _, labels, _ = train_test_split(
                features,
                labels,
                train_size=self.max_rows,
                random_state=0,
                stratify=labels if counts.min() > 1 else None,
            )
        rows = np.asarray(features, dtype=np.float64)
        self.c_ = UNSEARCHED_C
        if search:
            folds = StratifiedKFold(FOLDS).split(rows, labels)
            scores = [_grid_scores(rows, labels, *fold) for fold in folds]
            self.c_ = GRID[np.mean(scores, axis=0).argmax()]
        order = _by_class(np.arange(len(rows)), labels)
        self.rows_, self.gamma_ = rows[order], _gamma(rows)
        self.machine_ = _fit(rbf_kernel(self.rows_, gamma=self.gamma_), labels[order], self.c_)
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.concatenate([self.machine_.predict(each) for each in self._kernels(features)])

    def decision_function(self, features: np.ndarray) -> np.ndarray:
        return np.concatenate([*map(self.machine_.decision_function, self._kernels(features))])

    def _kernels(self, features: np.ndarray) -> Iterator[np.ndarray]:
        parts = np.split(features, range(PREDICT_ROWS, len(features), PREDICT_ROWS))
        return (rbf_kernel(part, self.rows_, gamma=self.gamma_) for part in parts)


def _by_class(indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    # libsvm works class by class. In this order it reads the kernel's rows in sequence.
    return indices[np.argsort(labels[indices], kind="stable")]


def _gamma(rows: np.ndarray) -> float:
    return 1 / (rows.shape[1] * rows.var() or 1)


def _fit(kernel: np.ndarray, labels: np.ndarray, c: float) -> SVC:
    # The seed is unused, but without one scikit-learn draws from the global generator.
    machine = SVC(C=c, kernel="precomputed", max_iter=10_000_000, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return machine.fit(kernel, labels)


def _grid_scores(
    rows: np.ndarray, labels: np.ndarray, train: np.ndarray, held_out: np.ndarray
) -> list[float]:
    if len(set(labels[train])) == 1:
        return [0.0] * len(GRID)  # This fold holds out all of a rare class, and favours no C.
    train = _by_class(train, labels)
    gamma = _gamma(rows[train])
    kernel = rbf_kernel(rows[train], gamma=gamma)
    across = rbf_kernel(rows[held_out], rows[train], gamma=gamma)
    scores = []
    for c in GRID:
        machine = _fit(kernel, labels[train], c)
        scores.append(float(np.mean(machine.predict(across) == labels[held_out])))
        if np.abs(machine.dual_coef_).max() < c:
            break  # No coefficient touches its bound, so a larger C has the same solution.
    return scores + scores[-1:] * (len(GRID) - len(scores))
