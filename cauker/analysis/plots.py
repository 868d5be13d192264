"""The report's plots: this sweep on the left, and the paper on a tinted panel of its own."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cauker.analysis import paper
from cauker.analysis.curves import Curve
from cauker.analysis.output import COLOURS, GREY, PAPER_TINT, pen, short_count, wrap

WIDTH = 10
AMOUNTS = {
    "corpus_size": "Series in the corpus",
    "parameters": "Parameters",
    "series_seen": "Series seen in training",
    "train_seconds": "Training time (s)",
}
PAPER_TITLE = "The paper: 128 datasets"
ACCURACY = "Mean accuracy (%)"


def scaling(means: pd.DataFrame, amount: str, curves: Sequence[Curve]) -> Figure:
    theirs = paper.curves(amount, pd.concat(curve.points for curve in curves))
    figure = Figure(layout="constrained")
    panels, keys = figure.subplots(2, 1 + bool(theirs), squeeze=False)
    entries = [_draw_curve(panels[0], amount, curve, i) for i, curve in enumerate(curves)]
    entries += _draw_controls(panels[0], means, amount, curves)
    if any(curve.law for curve in curves):
        entries.append((Line2D([], [], color=GREY), "fitted power law"))
    panels[0].set_title(_sweep_title(means))
    names = [wrap(name, 65 if theirs else 130) for _, name in entries]
    legend = keys[0].legend([line for line, _ in entries], names, loc="upper left", borderaxespad=0)
    legend.set_in_layout(False)
    if theirs:
        lines = _draw_published(panels[1], amount, theirs, curves)
        panels[1].set(title=PAPER_TITLE, facecolor=PAPER_TINT)
        keys[1].legend(handles=lines, loc="upper left", borderaxespad=0).set_in_layout(False)
    legend_height = 0.19 * max(sum(name.count("\n") + 1 for name in names), len(theirs))
    figure.set_size_inches(WIDTH, 3.7 + legend_height)
    keys[0].get_gridspec().set_height_ratios([3, legend_height])
    for axes, key in zip(panels, keys, strict=True):
        _log_axis(axes)
        axes.set(xlabel=AMOUNTS[amount], ylabel=ACCURACY)
        axes.grid()
        key.set_axis_off()
    return figure


def comparison(entries: pd.DataFrame) -> Figure:
    """A row for each entry, with its seeds, its controls and the paper's figure for that row."""
    entries = entries.reset_index(drop=True)
    theirs, rows = paper.nearest(entries), entries.index
    figure, panels = named_rows(entries.label, extra_rows=2, panels=1 + (len(theirs) > 0))
    axes, seeds = panels[0], entries.by_seed.explode()
    axes.plot(seeds, seeds.index, "|", color=COLOURS[0], ms=9, label="one seed")
    axes.errorbar(entries.accuracy, rows, xerr=entries.spread.fillna(0), fmt="none", c=COLOURS[0])
    axes.plot(entries.accuracy, rows, "o", color=COLOURS[0], label="mean and standard deviation")
    for column, marker, name in ("untrained", "o", "untrained control"), ("start", "s", "start"):
        if entries[column].notna().any():
            axes.plot(entries[column], rows, marker, color=GREY, mfc="white", label=name)
    axes.set_title(_sweep_title(entries))
    figure.legend(loc="outside lower center", ncols=4)
    if len(theirs):
        _draw_nearest(panels[1], theirs)
    for axes in panels:
        axes.set_xlabel(ACCURACY)
        axes.grid()
    return figure


def scatter(ours: pd.Series, peer: pd.Series) -> Figure:
    """A point for each dataset, from two rows of `summarise`. The widest gaps are named."""
    y, x = pd.Series(ours.by_dataset), pd.Series(peer.by_dataset)
    gaps = y - x
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    low = max(0, min(x.min(), y.min(), 95) - 3)
    axes.axline((100, 100), slope=1, color=GREY, linewidth=0.8)
    for name, among, look in (
        ("wins", gaps > 0, pen(0)),
        ("ties", gaps == 0, pen(2) | {"color": GREY}),
        ("losses", gaps < 0, pen(1)),
    ):
        axes.plot(x[among], y[among], linestyle="", label=f"{name}: {among.sum()}", **look)
    for side, widest in (1, gaps[gaps > 0].nlargest(1)), (-1, gaps[gaps < 0].nsmallest(1)):
        for name in widest.index:
            # A name runs away from the diagonal, unless the edge is near.
            runs_left = (x[name] - low) / (100 - low) > 0.5 - 0.2 * side
            axes.annotate(
                wrap(name, 30),
                (x[name], y[name]),
                (0, 6 * side),
                textcoords="offset points",
                ha="right" if runs_left else "left",
                va="bottom" if side > 0 else "top",
                size=8,
            )
    axes.set(xlim=(low, 101.5), ylim=(low, 101.5), aspect="equal")
    axes.set(xlabel=wrap(f"{peer.label} (%)", 80), ylabel=wrap(f"{ours.label} (%)", 80))
    axes.set_title(f"Accuracy on {len(gaps)} dataset{'s' * (len(gaps) != 1)}")
    axes.legend(loc="upper left")
    axes.grid()
    return figure


def named_rows(
    names: Iterable[str], *, extra_rows: float, panels: int = 1
) -> tuple[Figure, list[Axes]]:
    """Panels side by side with a row for each name, the first on top."""
    names = [wrap(name, 55) for name in names]
    row_height = 0.12 + 0.15 * max(name.count("\n") + 1 for name in names)
    height = 0.8 + row_height * len(names) + 0.27 * extra_rows
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    row = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    row[0].set_yticks(range(len(names)), names)
    row[0].set_ylim(len(names) - 0.5, -0.5)
    for axes in row:
        axes.tick_params(axis="y", length=0)
    return figure, row


def _draw_nearest(axes: Axes, theirs: pd.DataFrame) -> None:
    axes.plot(theirs.accuracy, theirs.index, "o", color=COLOURS[1])
    for row, found in theirs.iterrows():
        note = f"{found.accuracy:.2f} ({found.model}, {short_count(found.corpus_size)})"
        axes.annotate(
            note, (found.accuracy, row), (6, 0), textcoords="offset points", va="center", size=8
        )
    low, high = axes.get_xlim()
    axes.set(title=PAPER_TITLE, facecolor=PAPER_TINT, xlim=(low, high + 1.1 * (high - low)))


def _draw_curve(axes: Axes, amount: str, curve: Curve, index: int) -> tuple[Line2D, str]:
    points, colour = curve.points, pen(index)["color"]
    if len(repeated := points.dropna(subset="spread")):
        axes.errorbar(repeated[amount], repeated.accuracy, repeated.spread, fmt="none", c=colour)
    if curve.law:
        dense = np.geomspace(points[amount].min(), points[amount].max(), 50)
        axes.plot(dense, curve.law(dense), color=colour, linewidth=1.2)
    (line,) = axes.plot(points[amount], points.accuracy, ":", linewidth=0.7, **pen(index))
    return line, curve.label


def _draw_controls(
    axes: Axes, means: pd.DataFrame, amount: str, curves: Sequence[Curve]
) -> list[tuple[Line2D, str]]:
    """A control takes the colour of its first curve, or grey if it is the only one."""
    controls = means[means.stage == "untrained"].set_index("entry")
    first_curve: dict[tuple[int, ...], int] = {}
    for index, curve in enumerate(curves):
        if found := tuple(curve.points.dropna(subset="untrained").control.unique()):
            first_curve.setdefault(found, index)
    entries = []
    for found, index in first_curve.items():
        points = controls.loc[list(found)]
        colour = GREY if len(first_curve) == 1 else pen(index)["color"]
        if amount == "parameters":
            (line,) = axes.plot(points.parameters, points.accuracy, "--.", c=colour, lw=1)
            entries.append((line, "untrained controls"))
        else:
            line = axes.axhline(points.accuracy.iloc[0], color=colour, linestyle="--", linewidth=1)
            entries.append((line, points.label.iloc[0]))
    return entries


def _draw_published(
    axes: Axes, amount: str, lines: list[pd.DataFrame], curves: Sequence[Curve]
) -> list[Line2D]:
    """A line takes the pen of the curve that it mirrors, or else one that no curve has."""
    ours, drawn = [curve.points.iloc[0] for curve in curves], {}
    for spare, line in enumerate(lines, len(curves)):
        first = line.iloc[0]
        name = f"{first.model}, {first.corpus}"
        if amount == "parameters":
            name = f"{first.architecture}, {first.corpus} {short_count(first.corpus_size)}"
        mirrored = (
            i for i, our in enumerate(ours) if len(paper.matches(line, our, paper.HELD[amount]))
        )
        index = next(mirrored, spare)
        look = {"label": name, "lw": 0.9, "mfc": "white", **pen(index)}
        (drawn[index],) = axes.plot(line[amount], line.accuracy, ":", **look)
    return [drawn[index] for index in sorted(drawn)]


def _log_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high / low < 4:
        axes.set_xscale("linear")
    else:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    exact = high / low < 1.2
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:,.10g}" if exact else short_count(value))
    )


def _sweep_title(means: pd.DataFrame) -> str:
    count = int(means.datasets.iloc[0])
    return f"This sweep: {count} dataset{'s' * (count != 1)}"
