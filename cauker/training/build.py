"""Turn the blocks of a config into objects. This is the only way training reaches a model."""

from collections.abc import Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from cauker.errors import InputError


def build(block: Mapping[str, Any], /, *arguments: Any, **objects: Any) -> Any:
    """Call the block's `_target_`. A refusal keeps its own words instead of Hydra's."""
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
