"""What the Hydra commands share. Nothing here may import torch: `--help` must answer at once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cauker.errors import InputError

CONFIGS = "pkg://cauker.configs"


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
