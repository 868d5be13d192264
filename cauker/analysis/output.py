"""One look for every figure, and one way to write figures and their numbers.

Figures are built without pyplot, so they need no display and leave a notebook's state alone.
"""

import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from cauker.files import as_spreadsheet_text, atomic_path

# Told apart with the common kinds of colour blindness.
COLOURS = ("#0b6fb8", "#d9560b", "#0a9468", "#b0559b", "#c79100", "#49a9dd", "#7a4b2a", "#5b4fc4")
MARKERS = "osD^v"
GREY = "#6b7480"
INK = "#1d2530"
PAPER_TINT = "#f7f4ec"
# Compressing harder would take a tenth of a report's time.
_FORMATS: dict[str, Any] = {"png": {"pil_kwargs": {"compress_level": 3}}, "pdf": {}}
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.dpi": 150,
    "font.size": 9,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "text.color": INK,
    # Labels hold users' names, in which $ is only a character.
    "text.parse_math": False,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]):
        yield


def wrap(label: str, width: int) -> str:
    """Break a user's name into lines, and cut one so long that it would crowd out the plot."""
    return textwrap.fill(label, width, max_lines=4, placeholder=" …")


def pen(index: int) -> dict[str, Any]:
    """A colour and a marker; the first 40 pairs all differ."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `stem`.png to look at and `stem`.pdf to publish."""
    # Left to savefig, the layout would cost an extra drawing for each file.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    for kind, options in _FORMATS.items():
        with atomic_path(stem.with_name(f"{stem.name}.{kind}")) as partial:
            figure.savefig(partial, format=kind, **options)


def save_table(table: pd.DataFrame, path: Path) -> None:
    table = table.copy()
    for name, column in table.select_dtypes(["object", "string"]).items():
        table[name] = column.map({text: as_spreadsheet_text(text) for text in column.unique()})
    with atomic_path(path) as partial:
        table.to_csv(partial, index=False)


def short_count(value: float) -> str:
    """12,700 is 12.7K."""
    if math.isnan(value):
        return ""
    value = float(f"{value:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
