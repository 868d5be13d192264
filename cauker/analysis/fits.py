"""Fit a power law to the error along a curve.

The law has three parameters. It would pass through nearly any three points, and a perfect fit
would say nothing, so it takes four.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

FEWEST_POINTS = 4


@dataclass(frozen=True, kw_only=True)
class PowerLaw:
    """accuracy = ceiling - gap * (x / start) ** -exponent, in percent."""

    ceiling: float
    gap: float
    start: float
    exponent: float
    r_squared: float
    """NaN when the accuracy does not vary."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.ceiling - self.gap * (x / self.start) ** -self.exponent


def fit_power_law(x: np.ndarray, accuracy: np.ndarray) -> PowerLaw | None:
    """Least squares over positive `x`, or None if it has too few distinct values."""
    if len(np.unique(x)) < FEWEST_POINTS:
        return None
    scaled, error = x / x.min(), 100 - accuracy

    def residuals(law: np.ndarray) -> np.ndarray:
        return law[0] * scaled ** -law[1] + law[2:].sum() - error

    best = least_squares(residuals, [error.mean(), 0.0], bounds=([0, -4], [np.inf, 4]))
    if best.x[1] > 0:
        guess = [np.ptp(error), 0.5, error.min()]
        floored = least_squares(residuals, guess, bounds=(0, [np.inf, 4, 100]))
        best = min(best, floored, key=lambda fit: fit.cost)
    variation = np.square(error - error.mean()).sum()
    return PowerLaw(
        ceiling=float(100 - best.x[2:].sum()),
        gap=float(best.x[0]),
        start=float(x.min()),
        exponent=float(best.x[1]),
        r_squared=1 - 2 * best.cost / variation if variation > 1e-12 else np.nan,
    )
