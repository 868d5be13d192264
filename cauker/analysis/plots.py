"""The report's plots: this sweep on the left, and the paper on a tinted panel of its own."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from cauker.analysis import paper
from cauker.analysis.groups import Curve, Group, Section, partition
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


def scaling(section: Section, amount: str, curves: Sequence[Curve]) -> Figure:
    theirs = paper.curves(amount, [group for curve in curves for group in curve.groups])
    figure = Figure(layout="constrained")
    panels, keys = figure.subplots(2, 1 + bool(theirs), squeeze=False)
    entries = [(_draw_curve(panels[0], curve, i), curve.label) for i, curve in enumerate(curves)]
    entries += _draw_controls(panels[0], section, amount, curves)
    if any(curve.law for curve in curves):
        entries.append((Line2D([], [], color=GREY), "fitted power law"))
    panels[0].set_title(_sweep_title(section))
    names = [wrap(name, 65 if theirs else 130) for _, name in entries]
    legend = keys[0].legend([line for line, _ in entries], names, loc="upper left", borderaxespad=0)
    legend.set_in_layout(False)
    if theirs:
        lines = _draw_published(panels[1], theirs, curves)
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


def comparison(section: Section, groups: Sequence[Group]) -> Figure:
    """A row for each group, with its seeds, its control and the paper's figure for that row."""
    theirs = paper.nearest(groups)
    figure, panels = named_rows([g.label for g in groups], extra_rows=2, panels=1 + any(theirs))
    axes, keys = panels[0], {}
    for row, group in enumerate(groups):
        seeds = group.accuracies.mean(axis=1)
        (keys["one seed"],) = axes.plot(seeds, [row] * len(seeds), "|", color=COLOURS[0], ms=9)
        axes.errorbar(group.mean, row, xerr=np.nan_to_num(group.spread), color=COLOURS[0])
        (keys["mean and standard deviation"],) = axes.plot(group.mean, row, "o", color=COLOURS[0])
        if control := section.control(group):
            (keys["untrained control"],) = axes.plot(control.mean, row, "o", c=GREY, mfc="white")
    axes.set_title(_sweep_title(section))
    figure.legend(keys.values(), keys.keys(), loc="outside lower center", ncols=3)
    if any(theirs):
        _draw_nearest(panels[1], theirs)
    for axes in panels:
        axes.set_xlabel(ACCURACY)
        axes.grid()
    return figure


def named_rows(
    names: Sequence[str], *, extra_rows: float, panels: int = 1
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


def _draw_nearest(axes: Axes, theirs: Sequence[paper.Published | None]) -> None:
    for row, found in enumerate(theirs):
        if found:
            axes.plot(found.accuracy, row, "o", color=COLOURS[1])
            note = f"{found.accuracy:.2f} ({found.model}, {short_count(found.corpus_size)})"
            axes.annotate(
                note, (found.accuracy, row), (6, 0), textcoords="offset points", va="center", size=8
            )
    low, high = axes.get_xlim()
    axes.set(title=PAPER_TITLE, facecolor=PAPER_TINT, xlim=(low, high + 1.1 * (high - low)))


def _draw_curve(axes: Axes, curve: Curve, index: int) -> Line2D:
    x, accuracy = curve.points
    colour = pen(index)["color"]
    spread = np.array([group.spread for group in curve.groups])
    several = ~np.isnan(spread)
    if several.any():
        axes.errorbar(x[several], accuracy[several], spread[several], fmt="none", color=colour)
    if curve.law:
        dense = np.geomspace(x[0], x[-1], 50)
        axes.plot(dense, curve.law(dense), color=colour, linewidth=1.2)
    return axes.plot(x, accuracy, linestyle=":", linewidth=0.7, **pen(index))[0]


def _draw_controls(
    axes: Axes, section: Section, amount: str, curves: Sequence[Curve]
) -> list[tuple[Line2D, str]]:
    """A control takes the colour of its first curve, or grey if it is the only one."""
    controls = [list(filter(None, map(section.control, curve.groups))) for curve in curves]
    having = [index for index, found in enumerate(controls) if found]
    sharing = partition(having, lambda index: frozenset(map(id, controls[index])))
    entries = []
    for first, *_ in sharing:
        found = controls[first]
        colour = GREY if len(sharing) == 1 else pen(first)["color"]
        if amount == "parameters":
            x = [control.amount(amount) for control in found]
            (line,) = axes.plot(x, [control.mean for control in found], "--.", c=colour, lw=1)
            entries.append((line, "untrained controls"))
        else:
            line = axes.axhline(found[0].mean, color=colour, linestyle="--", linewidth=1)
            entries.append((line, found[0].label))
    return entries


def _draw_published(
    axes: Axes, lines: list[list[paper.Published]], curves: Sequence[Curve]
) -> list[Line2D]:
    """A line takes the pen of the curve that it mirrors, or else one that no curve has."""
    amount, drawn = curves[0].amount, {}
    for spare, line in enumerate(lines, len(curves)):
        first = line[0]
        name = f"{first.model}, {first.corpus}"
        if amount == "parameters":
            name = f"{paper.family(first.model)}, {first.corpus} {short_count(first.corpus_size)}"
        index = next((i for i, curve in enumerate(curves) if paper.mirrors(line, curve)), spare)
        x, y = [getattr(row, amount) for row in line], [row.accuracy for row in line]
        (drawn[index],) = axes.plot(x, y, ":", label=name, lw=0.9, mfc="white", **pen(index))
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


def _sweep_title(section: Section) -> str:
    count = len(section.datasets)
    return f"This sweep: {count} dataset{'s' * (count != 1)}"
