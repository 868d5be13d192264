"""Ridge classification, with the penalty chosen by leave-one-out error.

Up to `MAX_EXACT_ROWS` everything is learnt from all rows at once. Beyond that, the scales and
penalties come from a sample, and the rows pass through once, a piece at a time.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import Tensor

from cauker.evaluation import banded_ridge
from cauker.evaluation.calibration import calibrated, expected_sharpness
from cauker.evaluation.ridge_solvers import BLOCK_VALUES, StreamingSolver, product, solve_exactly

PENALTIES = tuple(np.logspace(-4, 1, 11).tolist())
SCALE_FLOOR = 0.1
MIN_CLASS_SIZE = 3
"""Leaving out one of a class's only few series says little of how that class will fare."""
MAX_EXACT_ROWS, SAMPLE_ROWS = 2500, 1500
MAX_FLOAT64_VALUES = 2**17
"""Fewer features than this cost nothing to keep in float64."""


class Ridge(ClassifierMixin, BaseEstimator):
    """Each feature is divided by its standard deviation plus `floor` times the mean of those.

    The floor keeps a feature that barely moves in training from dominating at test time.
    `penalties` are relative to the standardised features' total variance, so one grid suits any
    width. Probabilities are a softmax of the scores, scaled to fit the leave-one-out scores.

    `groups` are the sizes of runs of columns that each get a penalty of their own, which is known
    as banded ridge. The pattern repeats over wider features, so a series' channels share them.

    Once fitted, the scores are `features @ coef_.T + intercept_`.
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

    def fit(
        self, features: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        return self.fit_from(lambda rows: features[rows], labels, sample_weight)

    def fit_from(
        self,
        features_of: Callable[[np.ndarray], np.ndarray],
        labels: np.ndarray,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """`features_of(row numbers)` gives a new array. It is asked for each row once.

        `sample_weight` must be positive.
        """
        self.classes_, codes = np.unique(labels, return_inverse=True)
        count, classes = len(codes), len(self.classes_)
        weights = torch.tensor(np.ones(count) if sample_weight is None else sample_weight).double()
        weights /= weights.mean()

        def labelled(rows: np.ndarray) -> tuple[Tensor, Tensor]:
            is_class = torch.from_numpy(codes[rows, None] == np.arange(classes))
            return 2 * is_class.double() - 1, weights[rows]

        sample = banded_ridge.spread_rows(codes, count if count <= MAX_EXACT_ROWS else SAMPLE_ROWS)
        features = torch.from_numpy(features_of(sample))
        features = features.double() if features.numel() < MAX_FLOAT64_VALUES else features.float()
        mean, factor = self._standardize(features)
        gram = self._weigh_groups(features, codes[sample], factor) if classes > 1 else None
        telling = np.bincount(codes[sample])[codes[sample]] >= MIN_CLASS_SIZE
        solution = solve_exactly(
            features,
            *labelled(sample),
            penalties=torch.tensor(self.penalties, dtype=torch.float64),
            telling=torch.from_numpy(telling),
            gram=gram,
        )
        if len(sample) < count:
            solver = StreamingSolver(features.shape[1], classes)
            solver.add(features, *labelled(sample))
            others = np.delete(np.arange(count), sample)
            for rows in np.array_split(others, -(-len(others) // SAMPLE_ROWS)):
                piece = torch.from_numpy(features_of(rows)).to(features)
                solver.add(piece.sub_(mean).mul_(factor), *labelled(rows))
            solution = solver.solve(solution.alpha, features, *labelled(sample))

        targets, sampled = labelled(sample)
        self.sharpness_, offsets = calibrated(
            (targets - solution.left_out).numpy()[telling],
            codes[sample][telling],
            expected_sharpness((targets - solution.residuals).numpy(), codes[sample]),
            sampled.numpy()[telling] if weights.min() < weights.max() else None,
        )
        coefficients = factor[:, None] * solution.coefficients
        self.alpha_, self.coef_ = solution.alpha, coefficients.T.contiguous().numpy()
        self.intercept_ = (solution.intercept - mean.double() @ coefficients).numpy() + offsets
        return self

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(n, classes), fitted to +1 for a series' class and -1 for the others."""
        # Read-only arrays, as from a memory map, are copied: torch warns of them.
        given, coefficients = (
            np.require(each, requirements="W") for each in (features, self.coef_)
        )
        found = product(torch.from_numpy(given), torch.from_numpy(coefficients).T)
        return found.numpy() + self.intercept_

    def decision_function(self, features: np.ndarray) -> np.ndarray:
        """The scores, or for two classes the (n,) lead of the second."""
        scores = self.scores(features)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness_ * self.scores(features), axis=1)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.classes_[self.scores(features).argmax(axis=1)]

    def _standardize(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """In place. Returns the mean that was taken off, and the factor that followed."""
        blocks = features.split(max(1, BLOCK_VALUES // len(features)), dim=1)
        means, spreads = [], []
        for block in blocks:
            values = block.to(torch.float64, copy=True)
            means.append(values.mean(0))
            spreads.append(values.sub_(means[-1]).square_().mean(0).sqrt())
        mean, spread = torch.cat(means).to(features), torch.cat(spreads)
        scale = spread + self.floor * spread.mean()
        factor = torch.where(scale > 1e-30, 1 / scale, 1).to(features)
        features.sub_(mean).mul_(factor)
        return mean, factor

    def _weigh_groups(self, features: Tensor, codes: np.ndarray, factor: Tensor) -> Tensor | None:
        """Scale `features` and `factor` in place. Returns the new Gram matrix, if it came free."""
        if len(self.groups) < 2:
            return None
        judges = banded_ridge.spread_rows(codes, banded_ridge.MAX_ROWS)
        judged = features
        if len(judges) < len(features):
            judged = features[judges]
            judged -= judged.mean(0)
        grams = banded_ridge.group_grams(judged, self.groups)
        weights = banded_ridge.group_weights(grams, codes[judges])
        self.group_weights_ = weights.numpy()
        roots = weights.sqrt().repeat_interleave(torch.tensor(self.groups))
        for scaled in (features, factor):
            scaled *= roots.repeat(len(factor) // len(roots))
        return torch.tensordot(weights, grams, 1) if judged is features else None
