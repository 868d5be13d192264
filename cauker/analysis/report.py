"""Turn a sweep into one page, its plots and a tidy table.

The page embeds its plots and runs no script, so it can be mailed or opened on any machine.
"""

import base64
import math
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from cauker.analysis import paper, plots
from cauker.analysis.curves import Curve, find_curves
from cauker.analysis.labels import CHOICES
from cauker.analysis.output import save_figure, save_table, short_count, style
from cauker.analysis.ranks import critical_difference
from cauker.analysis.runs import read_sweep
from cauker.analysis.table import summarise, tidy_table
from cauker.files import write_text

# More than this cannot be read in one picture. The tables always hold everything.
MAX_ROWS = 40
MAX_RANKED = 16
MAX_CURVES = 10
TITLES = {
    "corpus_size": "Accuracy against data",
    "parameters": "Accuracy against parameters",
    "series_seen": "Accuracy against series seen",
    "train_seconds": "Accuracy against training time",
}
COLUMNS = (
    *("configuration", "run", *CHOICES, "probe", "seed", "stage", "parameters", "corpus_size"),
    *("steps", "series_seen", "train_seconds", "dataset_set", "datasets", "dataset", "accuracy"),
)
_PLOT_FILE = re.compile(rf"set\d+-(comparison|ranks|({'|'.join(TITLES)})(-\d+)?)\.(png|pdf)")


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    note: str
    file: Path
    curves: Sequence[Curve] = field(default_factory=list)

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.file.read_bytes()).decode()


def write_report(sweep: str | Path) -> Path:
    """Write report.html, report.csv and report_plots/ into `sweep`, and return the page's path."""
    sweep = Path(sweep)
    runs = read_sweep(sweep)
    table = tidy_table([score for run in runs for score in run.scores])
    save_table(table[list(COLUMNS)], sweep / "report.csv")
    folder, sections = sweep / "report_plots", []
    with style():
        for number, rows in table.groupby("dataset_set"):
            means = summarise(rows)
            means["paper"] = [
                paper.counterparts(entry) if entry.stage == "final" else []
                for _, entry in means.iterrows()
            ]
            sections.append((means, list(_plots(means, folder, f"set{number}"))))
    page = sweep / "report.html"
    write_text(
        page,
        _template().render(
            name=sweep.resolve().name,
            runs=runs,
            statuses=Counter(run.status for run in runs),
            unscored=[run for run in runs if "final" not in run.stages],
            sections=[(means.to_dict("records"), drawn) for means, drawn in sections],
            published=paper.published().to_dict("records"),
        ),
    )
    current = {plot.file.stem for _, drawn in sections for plot in drawn}
    for file in folder.glob("*"):
        if _PLOT_FILE.fullmatch(file.name) and file.stem not in current:
            file.unlink()
    return page


def _plots(means: pd.DataFrame, folder: Path, prefix: str) -> Iterator[Plot]:
    def saved(figure: Figure, name: str) -> Path:
        save_figure(figure, folder / f"{prefix}-{name}")
        return folder / f"{prefix}-{name}.png"

    finals = means[means.stage == "final"]
    if len(finals):
        shown, note = _best(finals, MAX_ROWS)
        file = saved(plots.comparison(shown), "comparison")
        if len(paper.nearest(shown)):
            note += " On the right is the paper's nearest model and corpus size for each row."
        yield Plot(title="Final accuracy", note=note, file=file)
    for amount, title in TITLES.items():
        curves = find_curves(means, amount)
        for part, start in enumerate(range(0, len(curves), MAX_CURVES), 1):
            some = curves[start : start + MAX_CURVES]
            name = amount if part == 1 else f"{amount}-{part}"
            yield Plot(
                title=title if part == 1 else f"{title}, part {part}",
                note="Bars are one standard deviation over seeds. One seed gives no bar.",
                file=saved(plots.scaling(means, amount, some), name),
                curves=[curve for curve in some if curve.law],
            )
    shown, note = _best(finals, MAX_RANKED)
    controls = means[(means.stage == "untrained") & means.entry.isin(shown.control)]
    ranked = pd.concat([shown, controls])
    if len(ranked) > 1 and means.datasets.iloc[0] > 1:
        yield Plot(
            title="Critical difference",
            note="A thick bar joins entries that these datasets do not tell apart: two-sided "
            "Wilcoxon signed-rank tests on the means over seeds, at 5% with Holm's correction. "
            f"With few datasets, even winning on all falls short. {note}",
            file=saved(critical_difference(ranked), "ranks"),
        )


def _best(entries: pd.DataFrame, most: int) -> tuple[pd.DataFrame, str]:
    """The `most` highest means in their present order, and a sentence if others were left out."""
    note = f"Shown: the {most} highest means of {len(entries)}." if len(entries) > most else ""
    return entries.nlargest(most, "accuracy").sort_index(), note


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": short_count, "fixed": _fixed, "duration": _duration}
    environment.filters["item"] = operator.getitem
    return environment.get_template("report.html")


def _fixed(value: float, form: str = ".2f") -> str:
    return "" if math.isnan(value) else format(value, form)


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return ""
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
