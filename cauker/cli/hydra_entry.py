"""What the Hydra commands share. Nothing here may import torch: `--help` must answer at once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cauker.errors import InputError

CONFIGS = "pkg://cauker.configs"


def make_config_dir_importable() -> None:
    """Let a `_target_` name the modules in `--config-dir`. Processes started later inherit this."""
    for source in HydraConfig.get().runtime.config_sources:
        if source.provider == "command-line" and source.path not in sys.path:
            sys.path.append(source.path)  # last, so that it hides no installed package


def is_shipped_model(name: str) -> bool:
    """Whether `model=name` is ours. Each of our architectures has a config of its own name."""
    return files("cauker.configs").joinpath("model", f"{name}.yaml").is_file()


def resolved(config: DictConfig) -> Any:
    """`config` as plain dicts and lists, with every interpolation filled in."""
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key} has no value: {str(error).splitlines()[0]}") from None


@contextmanager
def one_clear_error() -> Iterator[None]:
    """End the command with the message of an `InputError`, however Hydra has wrapped it."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, InputError):
            cause = cause.__cause__
        if cause is None:
            raise
        sys.exit(f"error: {cause}")
