"""What a sweep varies. A cell sees only its own values, so the sweep leaves it the names."""

import json
import os
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

VARIABLE = "CAUKER_SWEPT"
"""The environment reaches the cells under every launcher."""


def note_swept_names(config: DictConfig) -> None:
    """Call when a sweep starts. The command line wins over the config's `sweeper.params`."""
    params = config.hydra.sweeper.get("params") or {}
    texts = [f"{name}={values}" for name, values in params.items()]
    overrides = _by_name([*texts, *config.hydra.overrides.task])
    names = [name for name, override in overrides.items() if override.is_sweep_override()]
    os.environ[VARIABLE] = json.dumps(names)


def swept_values(cell_overrides: Sequence[str]) -> dict[str, Any]:
    """Each swept name, with its value in this cell."""
    names = json.loads(os.environ.get(VARIABLE, "[]"))
    overrides = _by_name(cell_overrides)
    return {name: overrides[name].value() for name in names if name in overrides}


def _by_name(texts: Sequence[str]) -> dict[str, Override]:
    overrides = OverridesParser.create().parse_overrides(list(texts))
    return {override.get_key_element().lstrip("+~"): override for override in overrides}
