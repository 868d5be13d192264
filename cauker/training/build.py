"""Turn the blocks of a config into objects. This is the only way training reaches a model."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from cauker.errors import InputError


def build(block: Mapping[str, Any], /, *arguments: Any, **objects: Any) -> Any:
    """Call the block's `_target_`. A refusal keeps its own words instead of Hydra's."""
    block = _with_functions(block)
    try:
        # `objects` go in afterwards, since Hydra would copy them and take dataclasses apart.
        return instantiate(block, _convert_="all", _partial_=True)(*arguments, **objects)
    except InstantiationException as error:
        cause = error.__cause__
        raise (cause if isinstance(cause, InputError) else InputError(str(error))) from None
    except TypeError as error:
        if "keyword" not in str(error):
            raise
        raise InputError(f"{block['_target_']} cannot take these settings: {error}") from None


def _with_functions(block: Mapping[str, Any]) -> dict[str, Any]:
    """`block`, in which each plain function among any `activations` stands for itself."""
    result = {}
    for name, value in block.items():
        if isinstance(value, Mapping):
            value = _with_functions(value)
        elif name == "activations" and isinstance(value, list):
            value = [_activation(entry) for entry in value]
        result[name] = value
    return result


def _activation(entry: Any) -> Any:
    """Hydra would call a `_target_` at once, but a function of the series is for later."""
    if not isinstance(entry, Mapping) or "_target_" not in entry or "_partial_" in entry:
        return entry
    target = locate(entry["_target_"])
    keywords = {name: value for name, value in entry.items() if name != "_target_"}
    if isinstance(target, type) or _can_be_called_with(target, keywords):
        return entry
    return partial(target, **keywords) if keywords else target


def _can_be_called_with(function: Any, keywords: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(**keywords)
    except (TypeError, ValueError):  # torch's own functions have no signature
        return False
    return True


def locate(target: str) -> Any:
    """The class or function that a `_target_` names."""
    try:
        return get_object(target)
    except (ImportError, ValueError) as error:
        raise InputError(f"_target_: {target} cannot be imported: {error}") from None
