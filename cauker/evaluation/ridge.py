"""Ridge classification with the penalty chosen by exact leave-one-out error.

One eigendecomposition, of the smaller of the two Gram matrices, serves every penalty. Features
stay in float32 and are standardised a block at a time, so wide embeddings are never copied whole.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from cauker.errors import InputError
from cauker.evaluation.banded_ridge import group_weights, judging_rows

PENALTIES = tuple(np.logspace(-4, 1, 11).tolist())
SCALE_FLOOR = 0.1
BLOCK = 2048
MIN_CLASS_SIZE = 3
PRIOR_ODDS = 3.0
"""The log odds that a new series would have if it scored as the training series do."""
MAX_SIDE = 30_000


class Ridge(ClassifierMixin, BaseEstimator):
    """Each feature is divided by its standard deviation plus `floor` times the mean of those.

    The floor keeps a feature that barely moves in training from dominating at test time.
    `penalties` are relative to the standardised features' total variance, so one grid suits any
    width. Probabilities are a softmax of the scores, scaled to fit the leave-one-out scores.

    `groups` are the sizes of runs of columns that each get a penalty of their own, which is known
    as banded ridge. The pattern repeats over wider features, so a series' channels share them.
    """

    def __init__(
        self,
        *,
        floor: float = SCALE_FLOOR,
        penalties: Sequence[float] = PENALTIES,
        groups: Sequence[int] = (),
    ) -> None:
        self.floor = floor
        self.penalties = penalties
        self.groups = groups

    def fit(self, features: np.ndarray, labels: np.ndarray) -> Self:
        rows, width = features.shape
        if min(rows, width) > MAX_SIDE:
            raise InputError(
                f"ridge takes at most {MAX_SIDE:,} series or features, not {rows:,} by {width:,}"
            )
        self.classes_, codes = np.unique(labels, return_inverse=True)
        targets = np.where(codes[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        self.intercept_ = targets.mean(axis=0)
        targets -= self.intercept_
        self.mean_ = features.mean(axis=0, dtype=np.float64)
        spread = np.concatenate([features[:, b].std(0, dtype=np.float64) for b in _blocks(width)])
        self.scale_ = spread + self.floor * spread.mean()
        self.scale_[self.scale_ == 0] = 1
        if len(self.groups) > 1 and len(self.classes_) > 1:
            judges = judging_rows(codes)
            self.group_weights_ = group_weights(self._group_grams(features, judges), codes[judges])
            weights = np.repeat(self.group_weights_, self.groups)
            self.scale_ /= np.sqrt(np.resize(weights, width))

        values, basis = self._spectrum(features)
        alphas = np.asarray(self.penalties) * (values.sum() / rows or 1)
        unexplained = alphas[:, None] / (values + alphas[:, None])  # (penalties, rank)
        projected = basis.T @ targets
        # Whatever lies outside the features' span stays unexplained at any penalty.
        squares = basis**2
        outside, slack = targets - basis @ projected, 1 - 1 / rows - squares.sum(axis=1)
        residuals = [outside + basis @ (share[:, None] * projected) for share in unexplained]
        free = np.maximum(slack + unexplained @ squares.T, np.finfo(float).eps)
        left_out = np.stack(residuals) / free[:, :, None]  # (penalties, rows, classes)
        # Leaving out one of a class's only few series says little of how that class will fare.
        telling = np.bincount(codes)[codes] >= MIN_CLASS_SIZE
        errors = np.square(left_out[:, telling]).sum(axis=(1, 2))
        best = errors.argmin() if telling.any() else len(errors) // 2

        self.alpha_ = float(alphas[best])
        dual = basis @ (projected / (values + self.alpha_)[:, None])
        self.coef_ = np.concatenate([self._standard(features, b).T @ dual for b in _blocks(width)])
        labelled = targets + self.intercept_
        expected = _expected_sharpness(labelled - residuals[best], codes)
        self.sharpness_ = _sharpness((labelled - left_out[best])[telling], codes[telling], expected)
        return self

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), fitted to +1 for a series' class and -1 for the others."""
        parts = (self._standard(features, b) @ self.coef_[b] for b in _blocks(len(self.coef_)))
        return sum(parts, self.intercept_)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness_ * self.scores(features), axis=1)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.scores(features).argmax(axis=1)]

    def _standard(self, features: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        block = features[:, columns] - self.mean_[columns]
        block /= self.scale_[columns]
        return block

    def _group_grams(self, features: np.ndarray, rows: np.ndarray) -> np.ndarray:
        period = sum(self.groups)
        if features.shape[1] % period:
            raise InputError(f"groups of {period} columns do not fill {features.shape[1]} features")
        grams = np.zeros((len(self.groups), len(rows), len(rows)), dtype=np.float32)
        sizes = np.tile(self.groups, features.shape[1] // period)
        for number, (size, end) in enumerate(zip(sizes, sizes.cumsum(), strict=True)):
            part = features[rows, end - size : end] / self.scale_[end - size : end]
            part = (part - part.mean(axis=0)).astype(np.float32)
            grams[number % len(grams)] += part @ part.T
        return grams

    def _spectrum(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared singular values (rank,) and left vectors (rows, rank), once standardised."""
        rows, width = features.shape
        wide = width >= rows
        gram = np.zeros((min(rows, width),) * 2)
        for block in _blocks(max(rows, width)):
            part = self._standard(features, block) if wide else self._standard(features[block]).T
            gram += part @ part.T
        values, vectors = eigh(gram.T, driver="evd", overwrite_a=True, check_finite=False)
        rank = slice(int(np.searchsorted(values, 1e-11 * max(values[-1], 0), side="right")), None)
        values, vectors = values[rank], vectors[:, rank]
        if wide:
            return values, vectors
        vectors /= np.sqrt(values)
        return values, np.concatenate(
            [self._standard(features[b]) @ vectors for b in _blocks(rows)]
        )


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))


def _expected_sharpness(fitted: np.ndarray, codes: np.ndarray) -> float:
    """A first guess, from the lead of the true class in the (rows, classes) training scores."""
    own = fitted[np.arange(len(codes)), codes]
    lead = (own - fitted.mean(axis=1)).mean() * fitted.shape[1] / max(1, fitted.shape[1] - 1)
    return (PRIOR_ODDS + np.log(fitted.shape[1])) / max(lead, 0.1)


def _sharpness(scores: np.ndarray, codes: np.ndarray, expected: float) -> float:
    """The likeliest factor on (rows, classes) scores, under a log-normal prior about `expected`."""
    # As in Platt scaling, one imagined mistake stops a perfect fit from claiming certainty.
    doubt = 1 / (len(codes) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * scores, axis=1)
        fit = (1 - doubt) * logs[np.arange(len(codes)), codes] + doubt * logs.mean(axis=1)
        return (log_factor - np.log(expected)) ** 2 / 2 - fit.sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 5), method="bounded").x))
