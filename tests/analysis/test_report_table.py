import numpy as np
import pytest

from cauker.analysis import paper
from cauker.analysis.curves import find_curves
from cauker.analysis.folders import read_folders
from cauker.analysis.table import Score, summarise, tidy_table


def read_sweep(sweep):
    return read_folders([sweep])[0]


def table(sweep):
    return tidy_table([score for run in read_sweep(sweep) for score in run.scores])


def means(sweep, stage="final"):
    return summarise(table(sweep)).query("stage == @stage")


def curves(sweep, amount):
    return find_curves(summarise(table(sweep)), amount)


def positions(sweep, amount):
    return {curve.label: list(curve.points[amount]) for curve in curves(sweep, amount)}


def test_seeds_are_averaged_and_a_repeated_control_counts_once(add_run, tmp_path):
    for data in ("cauker_10k", "cauker_1m"):
        add_run({"untrained": 0.5, "final": [0.6, 0.7, 0.8]}, data=data, seed=0)
        add_run({"untrained": 0.6, "final": [0.8, 0.9, 1.0]}, data=data, seed=1)
    finals = means(tmp_path)
    assert list(finals.configuration) == ["mantis, cauker_10k", "mantis, cauker_1m"]
    for entry in finals.itertuples():
        assert (entry.accuracy, entry.spread, entry.untrained) == pytest.approx((80, 200**0.5, 55))
    assert list(means(tmp_path, "untrained").by_seed) == [pytest.approx([50, 60])]


@pytest.mark.parametrize("seed", range(3))
def test_means_are_those_of_numpy(add_run, tmp_path, seed):
    accuracies = np.random.default_rng(seed).uniform(size=(2, 4, 3))  # (entries, seeds, datasets)
    for repeat, entry in np.ndindex(4, 2):
        data = ("cauker_10k", "cauker_1m")[entry]
        add_run({"final": accuracies[entry, repeat].tolist()}, data=data, seed=repeat)
    finals, percent = means(tmp_path), 100 * accuracies
    assert list(finals.accuracy) == pytest.approx(percent.mean((1, 2)))
    assert list(finals.spread) == pytest.approx(percent.mean(2).std(1, ddof=1))
    assert [list(row.values()) for row in finals.by_dataset] == pytest.approx(percent.mean(1))


def test_a_score_needs_no_run(add_run, tmp_path):
    (ours,) = read_sweep(add_run({"final": 0.6}))[0].scores
    accuracies = dict.fromkeys(ours.accuracies, 0.9)
    theirs = Score(settings={"model": "rocket"}, accuracies=accuracies, coverage=ours.coverage)
    found = summarise(tidy_table([ours, theirs])).set_index("configuration").accuracy
    assert found.to_dict() == pytest.approx({"mantis, cauker_100k, probe=paper": 60, "rocket": 90})


def test_a_swept_corpus_seed_loses_no_run(add_run, tmp_path):
    add_run({"untrained": 0.5, "final": 0.6}, data_seed=0)
    add_run({"untrained": 0.5, "final": 0.8}, data_seed=1)
    assert list(means(tmp_path).accuracy) == pytest.approx([70])
    assert list(means(tmp_path, "untrained").by_seed) == [[50]]


def test_other_datasets_get_another_set(add_run, tmp_path):
    add_run({"final": 0.6}, datasets=["Beef", "Car"])
    add_run({"final": 0.7}, datasets=["Beef", "Wine"], seed=1)
    add_run({"final": [0.1, 0.5]}, datasets=["Car", "Beef"], seed=2)
    found = [list(summarise(rows).by_dataset) for _, rows in table(tmp_path).groupby("dataset_set")]
    assert found == [[{"Beef": 55, "Car": 35}], [{"Beef": 70, "Wine": 70}]]


@pytest.mark.parametrize(
    "difference",
    [{"probe": "best"}, {"files": "1"}, {"generator": "scm"}, {"optimizer": {"lr": 1}}],
)
def test_any_difference_splits_an_entry_and_shows_in_its_name(add_run, tmp_path, difference):
    add_run({"final": 0.6})
    add_run({"final": 0.8}, seed=1, **difference)
    add_run({"final": 0.9}, data="cauker_1m", **difference)
    assert sorted(means(tmp_path).accuracy) == pytest.approx([60, 80, 90])
    assert means(tmp_path).configuration.is_unique
    (curve,) = curves(tmp_path, "corpus_size")
    assert list(curve.points.accuracy) == pytest.approx([80, 90])


def test_a_control_under_another_probe_is_no_control(add_run, tmp_path):
    add_run({"untrained": 0.5}, probe="best")
    add_run({"final": 0.6})
    assert list(means(tmp_path).untrained.isna()) == [True]


def test_bookkeeping_and_the_place_of_the_archive_split_nothing(add_run, tmp_path):
    add_run({"final": 0.6}, progress=True, score={"jobs": 1, "data": {"root": "/a"}})
    add_run({"final": 0.8}, progress=False, score={"jobs": 8, "data": {"root": "/b"}}, seed=1)
    assert len(means(tmp_path)) == 1


@pytest.mark.parametrize("recorded", [False, True])
def test_curves_keep_architectures_and_kinds_of_corpus_apart(add_run, tmp_path, recorded):
    for model in ("mantis", "mantis_0.75m", "moment"):
        for data in ("cauker_1m", "cauker_10k", "uea_1pct", "uea_10pct", "cauker_endless"):
            swept = {"model": model, "data": data} if recorded else None
            add_run({"final": 0.7}, model=model, data=data, swept=swept)
    by_data = positions(tmp_path, "corpus_size")
    assert len(by_data) == 6
    assert by_data["moment, cauker"] == [1e4, 1e6]
    assert by_data["mantis, uea"] == [126_700, 1_267_000]
    assert list(positions(tmp_path, "parameters").values()) == [[753_664, 8_103_936]] * 5


@pytest.mark.parametrize("recorded", [False, True])
def test_a_setting_crossed_with_the_size_gives_a_curve_for_each_value(add_run, tmp_path, recorded):
    for model in ("mantis", "mantis_0.75m"):
        for rate in (0, 1):
            swept = {"model": model, "model.dropout": rate} if recorded else None
            add_run({"final": 0.7}, model=model, layers={"dropout": rate}, swept=swept)
    assert positions(tmp_path, "parameters") == {
        f"model.dropout={rate}": [753_664, 8_103_936] for rate in (0, 1)
    }


@pytest.mark.parametrize(("second_command", "count"), [([], 1), (["batch_size=2"], 0)])
def test_what_follows_from_a_swept_setting_moves_along_its_curve(
    add_run, tmp_path, second_command, count
):
    add_run({"final": 0.6}, batch_size=1, swept={"data": "cauker_100k"})
    cell = {"data": "cauker_1m"}
    add_run({"final": 0.7}, batch_size=2, swept=cell, overrides=second_command, **cell)
    assert len(curves(tmp_path, "corpus_size")) == count


def test_a_sweep_names_its_entries_by_what_was_swept(add_run, tmp_path):
    for name in ("contrastive", "few_shot"):
        for seed in (0, 1):
            swept = {"objective": name, "seed": seed}
            add_run({"final": 0.6}, seed=seed, objective={"_target_": f"a.{name}"}, swept=swept)
    assert list(means(tmp_path).configuration) == [
        "mantis, cauker_100k, objective=contrastive",
        "mantis, cauker_100k, objective=few_shot",
    ]


def test_an_overridden_setting_names_a_separately_started_run(add_run, tmp_path):
    for lr in (1, 2):
        add_run({"final": 0.6}, optimizer={"lr": lr}, derived=lr, overrides=[f"optimizer.lr={lr}"])
    assert means(tmp_path).configuration[0] == "mantis, cauker_100k, optimizer.lr=1"


def test_snapshots_form_a_curve_in_time_that_ends_once(add_run, tmp_path):
    add_run({"start": 0.5, "step-9": 0.6, "step-50": 0.7, "step-100": 0.8, "final": 0.8})
    (curve,) = curves(tmp_path, "train_seconds")
    assert list(curve.points.train_seconds) == [4.5, 25, 50]
    assert curve.law is None


def test_four_snapshots_are_enough_for_a_law(add_run, tmp_path):
    add_run({"step-9": 0.6, "step-20": 0.65, "step-50": 0.7, "final": 0.8})
    assert curves(tmp_path, "train_seconds")[0].law.exponent > 0


def test_labels_drop_what_all_share_but_never_everything(add_run, tmp_path):
    add_run({"final": 0.6}, data="cauker_10k")
    assert list(means(tmp_path).label) == ["mantis, cauker_10k"]
    add_run({"final": 0.7}, data="cauker_10k", dropout=1)
    assert list(means(tmp_path).label) == ["mantis", "mantis, dropout=1"]
    add_run({"final": 0.6}, data="cauker_1m")
    assert list(means(tmp_path).label) == ["cauker_10k", "cauker_10k, dropout=1", "cauker_1m"]
    assert set(means(tmp_path).shared) == {"mantis"}


def test_runs_of_different_lengths_form_a_curve_and_unrelated_ones_get_no_fit(add_run, tmp_path):
    add_run({"final": 0.6}, steps=10)
    add_run({"final": 0.7}, steps=10, generator="scm", seconds_per_step=1)
    assert [curve.law for curve in curves(tmp_path, "train_seconds")] == [None] * 2
    add_run({"final": 0.8}, steps=40)
    assert list(positions(tmp_path, "series_seen").values()) == [[2560, 10240]]


@pytest.mark.parametrize("file", ["run.json", "config.yaml", "scores/final/summary.json"])
@pytest.mark.parametrize("content", [b"", b'{"format_version": 1', b"[]", b"\xff\xfe\x00"])
def test_a_damaged_file_costs_only_its_own_run(add_run, tmp_path, file, content):
    add_run({"final": 0.6})
    (add_run({"final": 0.8}, seed=1) / file).write_bytes(content)
    good, bad = read_sweep(tmp_path)
    assert good.complete and not bad.complete
    assert "is left out" in bad.problems[0]
    assert list(means(tmp_path).accuracy) == pytest.approx([60])


@pytest.mark.parametrize("accuracy", [float("nan"), 71.0])
def test_an_impossible_accuracy_is_left_out(add_run, tmp_path, accuracy):
    add_run({"final": accuracy})
    assert read_sweep(tmp_path)[0].scores == []


def test_the_paper_is_cited_only_for_its_own_cells(add_run, tmp_path):
    add_run({"final": 0.6}, model="mantis_0.75m", data="cauker_10k")
    add_run({"final": 0.6}, model="mantis_0.75m")
    add_run({"final": 0.6})
    add_run({"final": 0.6}, data="uea_10pct")
    cited = [paper.counterparts(entry) for _, entry in means(tmp_path).iterrows()]
    assert cited == [[], [75.10], [78.06, 78.31, 78.55], [75.39, 75.44]]


def test_an_own_network_is_not_taken_for_the_papers_by_its_name(add_run, tmp_path):
    add_run({"final": 0.6}, model="mantis_like", layers={"_target_": "mine.Tiny"})
    assert paper.nearest(means(tmp_path)).empty


def test_a_comparison_of_generators_stands_beside_table_1(add_run, tmp_path):
    names = ["scm", "fpfn", "kernel_synth", "mean_kernel_synth", "released"]
    for rank, name in enumerate(names):
        add_run({"final": 0.5 + rank / 10}, model="mantis_0.75m", data="cauker_10k", generator=name)
    assert list(paper.nearest(means(tmp_path)).accuracy) == [73.49, 77.52, 77.70, 78.20, 78.31]
