"""A probe at work on one dataset, for the benchmark and the estimators alike.

Series go through the encoder in pieces sized by memory. Ridge takes the pieces as they come, and
new series are classified piece by piece, so neither needs all the features at once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from cauker.data.series import BadSeries, Series, chosen, longest
from cauker.evaluation.preparation import Preparation
from cauker.evaluation.ridge import Ridge

CPU_PIECE, GPU_PIECE = (256, 2**25), (4096, 2**29)
"""At most so many series, and so many bytes."""
BATCH = 32
BYTES_PER_VALUE = 24
"""A series is copied a few times in float64 on its way in."""
PATIENCE = 5.0
"""Seconds before a fit shows its progress."""


@dataclass(kw_only=True)
class FittedProbe:
    embed: Callable[[Series], np.ndarray]
    """From `Probe.embedding`."""
    preparation: Preparation
    on_cpu: bool
    spread: Callable[..., Iterator[Any]] = map
    """Or the `map` of a thread pool."""
    width: int | None = None
    """Of the features, once some have been seen."""

    def features(self, series: Series, rows: np.ndarray | None = None) -> np.ndarray:
        """(n, features) float32 of all the series, or of the numbered ones."""
        return self.through(lambda features: features, series, rows)

    def fit(
        self,
        classifier: Any,
        series: Series,
        labels: np.ndarray,
        *,
        sample_weight: np.ndarray | None = None,
        progress: bool = False,
    ) -> Any:
        """Fit `classifier` on the features of `series`, and return it."""
        weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        if hasattr(classifier, "steps"):  # a scikit-learn pipeline
            weighted = {f"{classifier.steps[-1][0]}__{key}": each for key, each in weighted.items()}
        with tqdm(
            total=len(series), unit="series", delay=PATIENCE, leave=False, disable=not progress
        ) as bar:

            def counted(features: np.ndarray) -> np.ndarray:
                bar.update(len(features))
                return features

            if isinstance(classifier, Ridge):
                return classifier.fit_from(
                    lambda rows: self.through(counted, series, rows), labels, **weighted
                )
            return classifier.fit(self.through(counted, series), labels, **weighted)

    def through(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        series: Series,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """`function` of each piece's features, such as a classifier's `predict`, in one array."""

        def found(piece: np.ndarray) -> np.ndarray:
            try:
                features = self.preparation.features(self.embed, chosen(series, piece))
            except BadSeries as error:
                raise BadSeries(int(piece[error.index]), error.cause) from None
            self.width = features.shape[1]
            return function(features)

        rows = np.arange(len(series)) if rows is None else rows
        whole, done = None, 0
        while done < len(rows):
            size = self._piece_size(series)
            # The first piece goes alone, to show how wide the features are.
            starts = range(done, len(rows) if self.width else 1, size)
            for result in self.spread(found, [rows[start : start + size] for start in starts]):
                if whole is None:
                    whole = np.empty((len(rows), *result.shape[1:]), result.dtype)
                whole[done : done + len(result)] = result
                done += len(result)
        assert whole is not None
        return whole

    def _piece_size(self, series: Series) -> int:
        most, room = CPU_PIECE if self.on_cpu else GPU_PIECE
        each = BYTES_PER_VALUE * len(series[0]) * longest(series) + 4 * (self.width or 0)
        size = max(1, min(most if self.width else BATCH, room // each))
        return size if size < BATCH else size - size % BATCH
