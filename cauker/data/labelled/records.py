"""What every reader takes and returns."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cauker import checks
from cauker.data.labelled.roles import Column, Columns, listed
from cauker.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The user's settings for a table's columns. None leaves that matter to the header."""

    label: Column | None = None
    ignore: Columns = None
    id: Columns = None
    time: Columns = None
    header: bool | None = None

    def __post_init__(self) -> None:
        for name in ("label", "ignore", "id", "time"):
            if (given := getattr(self, name)) is not None:
                columns = listed(name, given)
                if name == "label" and len(columns) != 1:
                    raise InputError(f"label takes one column, not {given!r}")
                object.__setattr__(self, name, columns[0] if name == "label" else columns)
        if self.header is not None:
            checks.flag("header", self.header)

    def given(self) -> dict[str, Any]:
        """The settings that were made, as plain JSON."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Records:
    series: np.ndarray | list[np.ndarray]
    """(n, channels, length), or a list of (channels, length), with NaN as in the file."""
    labels: list[str]
    lines: list[int]
    """Where each series stands in the file."""
    declared: list[str] | None = None
    """The classes that the file's header lists."""
    reading: str | None = None
    """Which of a table's columns were taken for what."""
    channels: list[str] | None = None
    """Their names in a long table."""
    guessed_label: str | None = None
    """The "first" or "last" column, when nothing names the label's place."""
