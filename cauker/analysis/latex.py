"""A comparison's table as LaTeX."""

import math

from cauker.analysis.comparison import Comparison

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # A row that began with one of these would be read as an option of the line break before it.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
SMALLEST_P = 0.001


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def short_p(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"< {SMALLEST_P}" if value < SMALLEST_P else f"{value:.3f}"


def latex_table(comparison: Comparison) -> str:
    """It needs the booktabs package."""
    rows = []
    for entry in comparison.entries.itertuples():
        name = escaped(entry.label) + r"$^\dagger$" * (entry.source == "published")
        spread = "" if math.isnan(entry.spread) else rf" $\pm$ {entry.spread:.2f}"
        figures = [f"{entry.accuracy:.2f}{spread}", f"{entry.mean_rank:.2f}"]
        if entry.Index == comparison.ours.name:
            cells = [rf"\textbf{{{name}}}", *figures, "", ""]
        else:
            record = f"{entry.wins} / {entry.ties} / {entry.losses}"
            cells = [name, *figures, record, f"${short_p(entry.p_holm)}$"]
        rows.append(rf"    {' & '.join(cells)} \\")
    caption = (
        f"Mean accuracy and rank on {escaped(comparison.title)}. Wins, ties and losses are those "
        f"of {escaped(comparison.ours.label)} against each row, and $p$ is from a two-sided "
        "Wilcoxon signed-rank test with Holm's correction over all pairs."
    )
    if comparison.credit:
        caption += rf" $^\dagger$Published. {escaped(comparison.credit)}"
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{caption}}}",
        r"  \begin{tabular}{lrrcr}",
        r"    \toprule",
        rf"    & & & \multicolumn{{2}}{{c}}{{{escaped(comparison.ours.label)} against it}} \\",
        r"    Method & Accuracy (\%) & Rank & W / T / L & $p$ \\",
        r"    \midrule",
        *rows,
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
