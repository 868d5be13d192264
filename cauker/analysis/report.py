"""Turn runs and evaluations into one page, its plots and a tidy table.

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

from cauker import checks
from cauker.analysis import paper, plots
from cauker.analysis.comparison import Comparison, compare
from cauker.analysis.curves import Curve, find_curves
from cauker.analysis.folders import read_folders
from cauker.analysis.labels import CHOICES
from cauker.analysis.latex import latex_table, short_p
from cauker.analysis.output import save_figure, save_table, short_count, style
from cauker.analysis.ranks import critical_difference
from cauker.analysis.table import Score, summarise, tidy_table
from cauker.files import occupied, write_text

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
    *("resamples", "shots"),
)
COMPARISON_COLUMNS = (
    *("label", "source", "probe", "datasets", "accuracy", "mean_rank"),
    *("wins", "ties", "losses", "p_value", "p_holm"),
)
_OUR_FILE = re.compile(
    rf"set\d+-(comparison|ranks|({'|'.join(TITLES)})(-\d+)?)\.(png|pdf)"
    r"|versus-[\w-]+-((ranks|scatter)\.(png|pdf)|table\.(csv|tex)|datasets\.csv)"
)
_BARS = (
    "A thick bar joins entries that these datasets do not tell apart: two-sided Wilcoxon "
    "signed-rank tests on the means over seeds, at 5% with Holm's correction. With few datasets, "
    "even winning on all falls short."
)


@dataclass(frozen=True, kw_only=True)
class Plot:
    title: str
    note: str
    file: Path
    curves: Sequence[Curve] = field(default_factory=list)

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.file.read_bytes()).decode()


def write_report(
    *folders: str | Path,
    out: str | Path | None = None,
    ours: str | None = None,
    peer: str | None = None,
) -> Path:
    """Report on the runs and evaluations under `folders`, and return the page's path.

    report.html, report.csv and report_plots/ go into `out`, by default the first folder. Wins and
    p-values are those of the entry labelled `ours`, and the scatter plot sets it against `peer`.
    """
    roots = [Path(folder).expanduser() for folder in checks.entries("folders", folders)]
    out = roots[0] if out is None else Path(out).expanduser()
    _check_is_ours(out)
    runs, evaluations = read_folders(roots)
    trained = [score for run in runs for score in run.scores]
    evaluated = [score for evaluation in evaluations for score in evaluation.scores]
    comparisons = compare(trained + evaluated, ours=ours, peer=peer)
    table = tidy_table(trained)
    save_table(_with_evaluations(table, evaluated), out / "report.csv")
    folder, sections = out / "report_plots", []
    with style():
        compared = [(each, list(_comparison_plots(each, folder))) for each in comparisons]
        for number, rows in table.groupby("dataset_set"):
            means = summarise(rows)
            means["paper"] = [
                paper.counterparts(entry) if entry.stage == "final" else []
                for _, entry in means.iterrows()
            ]
            sections.append((means, list(_plots(means, folder, f"set{number}"))))
    tables = [path for each in comparisons for path in _save_tables(each, folder)]
    page = out / "report.html"
    write_text(
        page,
        _template().render(
            name=", ".join(root.resolve().name for root in roots),
            runs=runs,
            statuses=Counter(run.status for run in runs),
            unscored=[run for run in runs if "final" not in run.stages],
            evaluations=evaluations,
            comparisons=compared,
            sections=[(means.to_dict("records"), drawn) for means, drawn in sections],
            published=paper.published().to_dict("records"),
        ),
    )
    current = {plot.file.stem for _, drawn in [*sections, *compared] for plot in drawn}
    current |= {path.stem for path in tables}
    for file in folder.glob("*"):
        if _OUR_FILE.fullmatch(file.name) and file.stem not in current:
            file.unlink()
    return page


def _check_is_ours(out: Path) -> None:
    for name, opening in ("report.csv", b"configuration,run,"), ("report.html", b": CauKer "):
        if (out / name).is_file() and opening not in (out / name).read_bytes():
            raise occupied(out, f"a {name} from elsewhere")


def _with_evaluations(table: pd.DataFrame, scores: list[Score]) -> pd.DataFrame:
    """The rows of report.csv. Evaluations' sets are numbered after those of the runs."""
    more = tidy_table(scores)
    more["dataset_set"] += table.dataset_set.nunique()
    return pd.concat([rows for rows in (table, more) if len(rows)] or [table])[list(COLUMNS)]


def _comparison_plots(comparison: Comparison, folder: Path) -> Iterator[Plot]:
    ours, peer, stem = comparison.ours, comparison.peer, f"versus-{comparison.name}"
    if peer is None:
        return
    if ours.datasets > 1:
        yield Plot(
            title="Critical difference",
            note=f"{_BARS} Blue is yours, grey a control or a reference, and orange published.",
            file=_saved(critical_difference(comparison.entries), folder / f"{stem}-ranks"),
        )
    yield Plot(
        title=f"Against {peer.label}",
        note=f"Each point is a dataset. Above the line, {ours.label} is the more accurate.",
        file=_saved(plots.scatter(ours, peer), folder / f"{stem}-scatter"),
    )


def _save_tables(comparison: Comparison, folder: Path) -> list[Path]:
    summary = folder / f"versus-{comparison.name}-table.csv"
    by_dataset = folder / f"versus-{comparison.name}-datasets.csv"
    entries = comparison.entries.assign(accuracy=comparison.entries.accuracy / 100)
    save_table(entries[list(COMPARISON_COLUMNS)], summary)
    write_text(summary.with_suffix(".tex"), latex_table(comparison))
    rows = [
        (entry.label, entry.source, dataset, round(percent / 100, 9))
        for entry in entries.itertuples()
        for dataset, percent in entry.by_dataset.items()
    ]
    save_table(pd.DataFrame(rows, columns=["label", "source", "dataset", "accuracy"]), by_dataset)
    return [summary, by_dataset]


def _saved(figure: Figure, stem: Path) -> Path:
    save_figure(figure, stem)
    return stem.with_name(f"{stem.name}.png")


def _plots(means: pd.DataFrame, folder: Path, prefix: str) -> Iterator[Plot]:
    def saved(figure: Figure, name: str) -> Path:
        return _saved(figure, folder / f"{prefix}-{name}")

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
            note=f"{_BARS} {note}",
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
    environment.filters |= {"item": operator.getitem, "latex": latex_table, "p": short_p}
    return environment.get_template("report.html")


def _fixed(value: float, form: str = ".2f") -> str:
    return "" if math.isnan(value) else format(value, form)


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return ""
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
