"""The three channels that one of the pyramid's experts is shown, for one series, in a kernel."""

import math
from typing import Any

from cauker.models.fused.functions import asinh, is_positive
from cauker.models.fused.launch import kernel
from cauker.vectors import LANES, inlined, load, splat, store, total

HALVINGS = 30


@kernel
def fill_channels(out: Any, deviations: Any, level: float, is_raw: bool, lines: Any) -> None:
    """Write (length, 3) channels. `lines` is scratch memory: three rows, to a multiple of 16."""
    length = len(deviations)
    series, steps, sizes = lines[0], lines[1], lines[2]
    lines[:, length:] = 0
    if is_raw:
        for step in range(length):
            series[step] = deviations[step] + level
        _squash(series, series, 1.0)
    else:
        _standardize(series, deviations)
    squares = absolute = steps[0] = sizes[0] = 0.0
    for step in range(1, length):
        steps[step] = series[step] - series[step - 1]
        sizes[step] = abs(steps[step])
        squares += steps[step] * steps[step]
        absolute += sizes[step]
    scale, mean = 1 / math.sqrt(squares / length + 1e-14), absolute / length
    usual = scale * (_median(sizes, length, mean) + 1e-3 * mean) + 1e-9
    _squash(sizes, steps, scale / usual)
    for step in range(length):
        out[step, 0] = series[step]
        out[step, 1] = scale * steps[step]
        out[step, 2] = 0.7 * sizes[step]


@inlined
def _standardize(out: Any, values: Any) -> None:
    peak = mean = squares = 0.0
    for value in values:
        peak, mean = max(peak, abs(value)), mean + value
    mean /= len(values)
    for value in values:
        squares += (value - mean) * (value - mean)
    scale = 1 / math.sqrt(squares / len(values) + 1e-12 * max(peak, 1e-30) ** 2)
    for step in range(len(values)):
        out[step] = (values[step] - mean) * scale


@inlined
def _squash(out: Any, values: Any, factor: float) -> None:
    for step in range(0, len(values), LANES):
        store(out, (step,), asinh(load(values, (step,)) * factor))


@inlined
def _median(sizes: Any, length: int, mean: float) -> float:
    """The lower median of `length` sizes before zeros, by bisection: a sort would mispredict."""
    low, high = 0.0, 2 * mean
    for _ in range(HALVINGS):
        middle, above = (low + high) / 2, splat(0)
        for step in range(0, len(sizes), LANES):
            above += is_positive(load(sizes, (step,)) - middle)
        low, high = (middle, high) if total(above) > length // 2 else (low, middle)
    return high
