"""The white noise that lets float64 factorise a smooth kernel, as a share of its variance.

A row that fails is repeated with ten times as much. Dropping it instead would bias the corpus
against smooth kernels.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from cauker.errors import InputError

MAX_JITTER = 1e-4
GROWTH = 10
NONE_IS_ENOUGH = "kernels: a composed kernel overflows or is not positive semi-definite"


def jitters(length: int) -> list[float]:
    """The values to try in turn. The first is about the least that this length needs."""
    values = [1e-11 * max(1.0, length / 2048) ** 2]
    while values[-1] * GROWTH <= MAX_JITTER:
        values.append(values[-1] * GROWTH)
    return values


def with_enough_jitter(draw: Callable[[Any, float], Tensor], values: Sequence[float]) -> Tensor:
    """`draw(rows, jitter)` for all rows, and again for those that end in NaN."""
    paths, larger = draw(slice(None), values[0]), iter(values[1:])
    while len(failed := paths[:, -1].isnan().nonzero()[:, 0]):
        if (jitter := next(larger, None)) is None:
            raise InputError(NONE_IS_ENOUGH)
        paths[failed] = draw(failed, jitter)
    return paths
