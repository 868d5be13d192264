"""What a probe learns from the training series before any reaches the encoder: units, lengths."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cauker.data.series import BadSeries, Series, lengths, pad, resized

NEW_LENGTHS = ("refuse", "resampled", "same_rate", "keep")
LENGTH_SLACK = 1.1
"""New series may be this many times shorter or longer than training's, and more if those vary."""
ANY_LENGTH_SPREAD = 4
"""Training lengths that vary this many times over have taught the model to expect any."""
BLOCK_VALUES = 2**20


@dataclass(frozen=True, kw_only=True)
class Units:
    """Each channel's (channels, 1) mean and deviation.

    The mean is `origin + mean`. The origin is one of the values, so subtracting it is exact.
    """

    origin: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, series: Series) -> Self:
        origin = np.sort(series[0], axis=1)[:, [series[0].shape[1] // 2]]
        origin = origin.astype(np.promote_types(origin.dtype, np.float64))
        step = max(1, BLOCK_VALUES // series[0].size)
        blocks = [series[start : start + step] for start in range(0, len(series), step)]

        def total(measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            deviations = ((np.hstack(list(block)) - origin).astype(float) for block in blocks)
            return np.hstack([measure(each)[:, None] for each in deviations])

        # Dividing by the peak keeps the squares within range, whatever the units.
        peak = total(lambda values: np.abs(values).max(1)).max(1, keepdims=True)
        peak[peak == 0], count = 1, lengths(series).sum()
        mean = total(lambda values: (values / peak).sum(1)).sum(1, keepdims=True) / count
        squares = total(lambda values: np.square(values / peak - mean).sum(1))
        scale = np.sqrt(squares.sum(1, keepdims=True) / count)
        return cls(origin=origin, mean=mean * peak, scale=np.where(scale, scale, 1) * peak)

    def removed(self, series: Series) -> Series:
        if not isinstance(series, np.ndarray):
            return [self._removed(one) for one in series]
        return self._removed(series)

    def _removed(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.origin - self.mean) / self.scale).astype(float, copy=False)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    units: Units | None
    """None leaves the values as they are given."""
    shortest: int
    usual: int
    longest: int
    new_lengths: str
    padded_length: int | None
    seed: int

    def features(self, embed: Callable[[Series], np.ndarray], series: Series) -> np.ndarray:
        """(n, features): `embed` of each prepared series, or its mean over the series' windows."""
        windows, counts = self._windows(self.units.removed(series) if self.units else series)
        if counts is None:
            return embed(self._padded(windows))
        ends = counts.cumsum()
        try:
            features = embed(self._padded(windows))
        except BadSeries as error:
            raise BadSeries(int(ends.searchsorted(error.index, "right")), error.cause) from None
        return np.add.reduceat(features, ends - counts) / counts[:, None].astype(np.float32)

    def prepared(self, series: Series) -> Series:
        """As the encoder gets series of the training lengths."""
        return self._padded(self.units.removed(series) if self.units else series)

    def _padded(self, series: Series) -> Series:
        if self.padded_length is None:
            return series
        return pad(series, self.padded_length, seed=None if self.units else self.seed)

    def _windows(self, series: Series) -> tuple[Series, np.ndarray | None]:
        """The series at lengths that the model knows, and how many windows each became."""
        spread, found = self.longest / self.shortest, lengths(series)
        slack = LENGTH_SLACK * math.sqrt(spread)
        is_new = (found * slack < self.shortest) | (found > self.longest * slack)
        if self.new_lengths == "keep" or spread >= ANY_LENGTH_SPREAD or not is_new.any():
            return series, None
        if self.new_lengths == "refuse":
            trained = f"{self.shortest} to " * (spread > 1) + str(self.longest)
            raise BadSeries(
                int(is_new.argmax()),
                f"has length {found[is_new][0]}, and the training series had {trained}. Set "
                "new_lengths to 'resampled' if it covers the same time at another rate, or to "
                "'same_rate' if it was recorded for longer or shorter",
            )
        convert = self._resampled if self.new_lengths == "resampled" else self._at_same_rate
        parts = [convert(one) if new else [one] for one, new in zip(series, is_new, strict=True)]
        return [window for each in parts for window in each], np.array(list(map(len, parts)))

    def _resampled(self, one: np.ndarray) -> list[np.ndarray]:
        level = one.min(axis=1, keepdims=True)
        return [resized((one - level)[None], self.usual, antialias=True)[0].numpy() + level]

    def _at_same_rate(self, one: np.ndarray) -> list[np.ndarray]:
        """Windows of the usual length that cover it, or the series mirrored up to that length."""
        spare = one.shape[1] - self.usual
        if spare < 0:
            return [np.pad(one, ((0, 0), (0, -spare)), mode="symmetric")]
        starts = np.linspace(0, spare, math.ceil(one.shape[1] / self.usual)).round().astype(int)
        return [one[:, start : start + self.usual] for start in starts]
