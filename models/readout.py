"""The words of a read-out: its poolings and lengths, and the checks of its settings."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

from torch import Tensor

from cauker.errors import InputError

NATIVE = "native"
OWN_LENGTHS: dict[str, Callable[[int], int]] = {
    NATIVE: lambda length: length,
    "middle": lambda length: round(math.sqrt(128 * length)),
    "double": lambda length: min(2 * length, 512),
}
"""Words among `lengths`, which give each series a length that depends on its own.

None may jump, or series of nearly equal length would get unlike features.
"""


def _halves(tokens: Tensor) -> Tensor:
    half = max(1, tokens.shape[1] // 2)
    return tokens[:, :half].mean(1) - tokens[:, -half:].mean(1)


def _spread(tokens: Tensor) -> Tensor:
    # Several times faster than Tensor.std on a CPU.
    return (tokens - tokens.mean(1, keepdim=True)).square().mean(1).sqrt()


POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda tokens: tokens.mean(1),
    "max": lambda tokens: tokens.amax(1),
    "std": _spread,
    "halves": _halves,
}


def pool(tokens: Tensor, name: str, class_token: int | None) -> Tensor:
    """(batch, tokens, width) to (batch, width). Only "class" reads the class token."""
    names(name, "pooling", POOLINGS if class_token is None else ["class", *POOLINGS])
    if class_token is not None:
        if name == "class":
            return tokens[:, class_token]
        tokens = tokens[:, 1:] if class_token == 0 else tokens[:, :-1]
    return POOLINGS[name](tokens)


def as_list(value: Any, name: str) -> list[Any]:
    """A setting that takes one value or several."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InputError(f"{name} is empty")
    words = [*OWN_LENGTHS] if name == "lengths" else ()
    if name not in ("pooling", "inputs", "experts") and not all(
        isinstance(each, Integral) or each in words for each in values
    ):
        raise InputError(f"{name} must be a whole number or a list of them, not {value!r}")
    return values


def names(value: Any, name: str, known: Iterable[str]) -> list[str]:
    """A setting that takes one or several of the `known` words."""
    values, known = as_list(value, name), list(known)
    for each in values:
        if each not in known:
            raise InputError(
                f"{name} must be among {', '.join(known)} for this model, not {each!r}"
            )
    return values


def layer_numbers(layer: int | Sequence[int], depth: int) -> list[int]:
    layers = as_list(layer, "layer")
    if not all(-depth <= number < depth for number in layers):
        raise InputError(f"layer {layer} does not exist: the blocks are 0 to {depth - 1}")
    return [number % depth for number in layers]


def check_keywords(features: Callable[..., Tensor], keywords: dict[str, Any]) -> None:
    try:
        inspect.signature(features).bind(None, **keywords)
    except TypeError as error:
        raise InputError(f"this model's read-out {error}") from None
