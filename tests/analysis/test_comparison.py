import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata, wilcoxon

from cauker.analysis.comparison import compare
from cauker.analysis.folders import read_folders
from cauker.analysis.latex import latex_table
from cauker.analysis.published import CREDITS, as_count, read_published
from cauker.cli.report import main
from cauker.errors import InputError

UCR = read_published("UCR")
PEERS = {score.settings["model"]: score.accuracies for score in UCR.scores}
OWN_SIZES = (10, 10)


def write(folder, accuracies, *, name="mine", sizes=None, official=None, **summary):
    """A stand-in evaluation. Archive datasets have the archive's sizes."""
    sizes, rows = UCR.sizes | (sizes or {}), []
    for dataset in accuracies:
        train, test = sizes.get(dataset, OWN_SIZES)
        rows.append({"dataset": dataset, "train_size": train, "test_size": test, "checksum": "0"})
        rows[-1]["by_resample"] = [{"accuracy": official}]
    summary = {
        "format_version": 1,
        "encoder": {"architecture": name, "weights": summary.pop("weights", name)},
        "probe": {"name": "paper"},
        "seed": 42,
        "coverage": "some datasets",
        "datasets": list(accuracies),
        "accuracy": accuracies,
        "results": rows,
        **summary,
    }
    folder.mkdir(parents=True)
    (folder / "summary.json").write_text(json.dumps(summary))


def compared(root, **choices):
    runs, evaluations = read_folders([root])
    scores = [score for folder in runs + evaluations for score in folder.scores]
    return {each.name: each for each in compare(scores, **choices)}


def rows(comparison):
    return comparison.entries.set_index("label")


@pytest.mark.parametrize("archive", CREDITS)
def test_every_published_figure_is_a_count_of_its_test_series(archive):
    published = read_published(archive)
    for score in published.scores:
        counts = [as_count(value, score.sizes[name][1]) for name, value in score.accuracies.items()]
        assert counts == pytest.approx(list(score.accuracies.values()), abs=5.001e-5)


def test_the_statistics_are_those_of_whole_counts_under_scipy(tmp_path):
    names = list(UCR.sizes)[:30]
    sizes = np.array([UCR.sizes[name][1] for name in names])
    counts = {peer: np.rint([PEERS[peer][name] for name in names] * sizes) for peer in PEERS}
    changes = np.random.default_rng(0).integers(-3, 2, len(names))
    counts["mine"] = np.minimum(counts["HIVE-COTE 2"] + changes, sizes)
    write(tmp_path / "a", dict(zip(names, counts["mine"] / sizes, strict=True)))
    (comparison,) = compared(tmp_path).values()
    assert (comparison.ours.label, comparison.peer.label) == ("mine", "HIVE-COTE 2")

    found = rows(comparison).loc[list(counts)]
    matrix = np.array(list(counts.values()))
    assert list(found.accuracy) == pytest.approx(100 * (matrix / sizes).mean(1))
    assert list(found.mean_rank) == pytest.approx(rankdata(-matrix, axis=0).mean(1))
    for peer in PEERS:
        gaps, row = (counts["mine"] - counts[peer]) / sizes, found.loc[peer]
        assert (row.wins, row.ties, row.losses) == (sum(gaps > 0), sum(gaps == 0), sum(gaps < 0))
        assert row.p_value == pytest.approx(wilcoxon(gaps[gaps != 0]).pvalue)
        assert row.p_value <= row.p_holm <= min(1, 120 * row.p_value)
    assert found.ties["HIVE-COTE 2"] > 3


def test_counts_that_round_alike_tie(tmp_path):
    size, figure = UCR.sizes["Crop"][1], PEERS["ROCKET"]["Crop"]
    alike = [count for count in range(size) if round(count / size, 4) == figure]
    assert {as_count(count / size, size) for count in alike} == {as_count(figure, size)}


def test_only_the_official_split_meets_published_figures(tmp_path):
    write(tmp_path / "a", {"Beef": 0.9}, resamples=10, official=0.5)
    write(tmp_path / "b", {"Beef": 0.3}, name="few", shots=1)
    write(tmp_path / "c", {"Beef": 0.4}, name="few", shots=5, resamples=10)
    found = {name: rows(each).accuracy.to_dict() for name, each in compared(tmp_path).items()}
    assert found["ucr"]["mine"] == 50 and set(found.pop("ucr")) == {"mine", *PEERS}
    assert found == {
        "10-resamples": {"mine": 90},
        "1-shots": {"few": 30},
        "5-shots-10-resamples": {"few": 40},
    }


def test_only_shared_datasets_count_and_a_namesake_is_not_one(tmp_path):
    scores = dict.fromkeys(["Beef", "Car", "Wine", "own"], 0.5)
    write(tmp_path / "a", scores | {"Meat": 0.1}, sizes={"Car": OWN_SIZES, "Wine": OWN_SIZES})
    write(tmp_path / "b", scores, name="other", sizes={"Car": OWN_SIZES})
    write(tmp_path / "c", {"Epilepsy": 0.5}, sizes={"Epilepsy": (137, 138)})
    found = compared(tmp_path)
    assert {name: list(each.ours.by_dataset) for name, each in found.items()} == {
        "ucr": ["Beef"],
        "uea": ["Epilepsy"],
        "official": ["Beef", "Car", "own"],
    }
    assert "Car, Wine" in found["ucr"].notes[-1]


def test_encoders_are_named_and_only_seeds_are_averaged(tmp_path):
    write(tmp_path / "a", {"own": 0.5}, checkpoint="runs/small/model", weights="1")
    write(tmp_path / "b", {"own": 0.7}, checkpoint="/elsewhere/small", weights="1", seed=1)
    write(tmp_path / "c", {"own": 0.4}, checkpoint="runs/large/model", weights="2")
    write(tmp_path / "d", {"own": 0.1}, name="f", weights="3")
    write(tmp_path / "e", {"own": 0.2}, name="f", weights="4")
    for seed in (0, 1):
        write(tmp_path / f"u{seed}", {"own": 0.8}, untrained=True, weights=seed, seed=seed)
        write(tmp_path / f"u{seed}/references/raw", {"own": 0.9}, name="RawSeries")
    comparison = compared(tmp_path)["official"]
    assert rows(comparison).by_seed.to_dict() == {
        "raw": [90],
        "untrained mine": [80, 80],
        "small": [50, 70],
        "large": [40],
        "f (e)": [20],
        "f (d)": [10],
    }
    assert (comparison.ours.label, comparison.peer.label) == ("small", "raw")


def test_both_sides_can_be_chosen(tmp_path):
    write(tmp_path / "a", {"Beef": 0.5})
    write(tmp_path / "b", {"Beef": 0.6}, name="MiniRocket")
    chosen = compared(tmp_path, ours="minirocket", peer="MiniROCKET")["ucr"]
    assert (chosen.ours.source, chosen.peer.source) == ("reference", "published")
    assert compared(tmp_path, peer="quant")["ucr"].peer.label == "QUANT"
    with pytest.raises(InputError, match=r"--peer HC3 is in no comparison.*HIVE-COTE 2"):
        compared(tmp_path, peer="HC3")


def test_names_stay_text_in_latex(tmp_path):
    write(tmp_path / "a", {"own": 0.5}, name="[a_b] & \\input{x} 5%\n\n$")
    text = latex_table(compared(tmp_path)["official"])
    assert r"{[}a\_b{]} \& \textbackslash{}input\{x\} 5\% \$" in text and r"\input" not in text


def test_the_command_reports_runs_and_evaluations_from_several_folders(add_run, tmp_path):
    path = add_run({"final": 0.5}, datasets=["Beef", "Car"]) / "scores/final/summary.json"
    summary = json.loads(path.read_text())
    for row, size in zip(summary["results"], (30, 60), strict=True):
        row |= {"train_size": size, "test_size": size}
    path.write_text(json.dumps(summary))
    write(tmp_path / "scores/a", {"Beef": 25 / 30, "Car": 0.95}, name="=<script>")
    for name in ("progress.json", "summary.json"):
        (tmp_path / "scores" / name[0]).mkdir()
        (tmp_path / "scores" / name[0] / name).write_text("{")
    folders, out = [str(tmp_path / "run0"), str(tmp_path / "scores")], tmp_path / "out"
    main([*folders, "--out", str(out)])

    page = (out / "report.html").read_text(encoding="utf-8")
    for text in ("Against HIVE-COTE 2", "tsml-eval", "unfinished", "summary.json is left out"):
        assert text in page
    assert "<script>" not in page
    table = pd.read_csv(out / "report_plots/versus-ucr-table.csv", index_col="label")
    assert table.accuracy["mantis, cauker_100k"] == 0.5 and np.isnan(table.wins["'=<script>"])
    assert list(table.loc["HIVE-COTE 2", ["wins", "ties", "losses"]]) == [1, 1, 0]
    files = {file.name.removeprefix("versus-ucr-") for file in out.glob("report_plots/*")}
    assert files >= {"ranks.pdf", "scatter.pdf", "table.tex", "datasets.csv"}
    assert set(pd.read_csv(out / "report.csv").run) == {"run0", "scores/a"}

    (out / "report.csv").write_text("my,own")
    with pytest.raises(SystemExit, match=r"report\.csv from elsewhere"):
        main([*folders, "--out", str(out)])
