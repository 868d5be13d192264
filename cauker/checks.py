"""Refuse, by name, the settings that make no sense."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from cauker.errors import InputError

MIN_LENGTH, MAX_LENGTH = 8, 16_384
MAX_SERIES = 10**18
MAX_COUNT = 10**15
MAX_SEED = 2**128 - 1
MAX_RUN_SEED = 2**32 - 1
"""Runs, probes and analyses hand their seed to scikit-learn and torch, which take 32 bits."""

Interval = tuple[float, float]


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and abs(value) < math.inf


def whole(name: str, value: Any, least: int = 1, most: int = MAX_COUNT) -> int:
    """1e6 is accepted, since that is how people type a million."""
    if not (_is_number(value) and least <= value <= most and value == int(value)):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def optional_whole(name: str, value: Any, least: int = 1, most: int = MAX_COUNT) -> int | None:
    return None if value is None else whole(name, value, least, most)


def seed(value: Any, most: int = MAX_RUN_SEED) -> int:
    """What only draws series may take a wider seed, up to `MAX_SEED`."""
    return whole("seed", value, 0, most)


def number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> float:
    if not (_is_number(value) and above < value < below and least <= value <= most):
        bounds = {"above": above, "of at least": least, "below": below, "of at most": most}
        told = " and".join(f" {words} {end:g}" for words, end in bounds.items() if _is_number(end))
        raise InputError(f"{name} must be a finite number{told}, not {value!r}")
    return float(value)


def choice(name: str, value: Any, choices: Iterable[Any]) -> Any:
    if value not in (choices := list(choices)):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def entries(name: str, value: Any, *, may_be_empty: bool = False) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list, not {value!r}")
    found = list(value)
    if not (found or may_be_empty):
        raise InputError(f"{name} is empty: it needs at least one entry")
    return found


def interval(name: str, value: Any, *, above: float = -math.inf) -> Interval:
    ends = [number(name, end, above=above) for end in entries(name, value)]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{name} must be [low, high] with low <= high, not {value!r}")
    return ends[0], ends[1]


def whole_interval(name: str, value: Any, least: int, most: int) -> tuple[int, int]:
    low, high = interval(name, value)
    return whole(name, low, least, most), whole(name, high, least, most)


def plain(value: Any) -> Any:
    """`value` as JSON. An entry of a bank becomes its class name and public attributes."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items() if not name.startswith("_")}
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    name = getattr(value, "__name__", type(value).__name__)
    return {"name": name, **plain(getattr(value, "__dict__", {}))}
