"""What every reader returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Records:
    series: np.ndarray | list[np.ndarray]
    """(n, channels, length), or a list of (channels, length), with NaN as in the file."""
    labels: list[str]
    lines: list[int]
    """Where each series stands in the file."""
    declared: list[str] | None = None
    """The classes that the file's header lists."""
    guessed_label: str | None = None
    """The "first" or "last" column, when nothing in the file names the label's place."""
