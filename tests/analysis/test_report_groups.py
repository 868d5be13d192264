import json

import pytest

from cauker.analysis import paper
from cauker.analysis.groups import sections
from cauker.analysis.runs import read_sweep


def only_section(sweep):
    (section,) = sections(read_sweep(sweep))
    return section


def test_seeds_are_averaged_and_a_repeated_control_counts_once(add_run, tmp_path):
    for data in ("cauker_10k", "cauker_1m"):
        add_run({"untrained": 0.5, "final": [0.6, 0.7, 0.8]}, data=data, seed=0)
        add_run({"untrained": 0.6, "final": [0.8, 0.9, 1.0]}, data=data, seed=1)
    section = only_section(tmp_path)
    assert [group.label for group in section.finals] == ["mantis, cauker_10k", "mantis, cauker_1m"]
    for group in section.finals:
        assert (group.mean, group.spread) == pytest.approx((80, 200**0.5))
        control = section.control(group)
        assert (control.mean, len(control.members)) == (pytest.approx(55), 2)


def test_a_swept_corpus_seed_loses_no_run(add_run, tmp_path):
    add_run({"untrained": 0.5, "final": 0.6}, data_seed=0)
    add_run({"untrained": 0.5, "final": 0.8}, data_seed=1)
    section = only_section(tmp_path)
    assert [group.mean for group in section.finals] == pytest.approx([70])
    assert len(section.controls[0].members) == 1


def test_other_datasets_get_another_section(add_run, tmp_path):
    add_run({"final": 0.6}, datasets=["Beef", "Car"])
    add_run({"final": 0.7}, datasets=["Beef", "Wine"], seed=1)
    add_run({"final": [0.1, 0.5]}, datasets=["Car", "Beef"], seed=2)
    found = {section.datasets: section for section in sections(read_sweep(tmp_path))}
    assert [group.mean for group in found["Beef", "Wine"].finals] == pytest.approx([70])
    section = found["Beef", "Car"]
    assert section.by_dataset(section.finals) == [("Beef", [55]), ("Car", [35])]


@pytest.mark.parametrize(
    "difference",
    [{"probe": "best"}, {"files": "1"}, {"generator": "scm"}, {"optimizer": {"lr": 1}}],
)
def test_any_difference_splits_a_group_and_shows_in_its_name(add_run, tmp_path, difference):
    add_run({"final": 0.6})
    add_run({"final": 0.8}, seed=1, **difference)
    add_run({"final": 0.9}, data="cauker_1m", **difference)
    section = only_section(tmp_path)
    assert sorted(group.mean for group in section.finals) == pytest.approx([60, 80, 90])
    assert len({group.label for group in section.finals}) == 3
    (curve,) = section.curves("corpus_size")
    assert curve.points[1] == pytest.approx([80, 90])


def test_a_control_under_another_probe_is_no_control(add_run, tmp_path):
    add_run({"untrained": 0.5}, probe="best")
    add_run({"final": 0.6})
    section = only_section(tmp_path)
    assert section.control(section.finals[0]) is None


def test_bookkeeping_and_the_place_of_the_archive_split_nothing(add_run, tmp_path):
    add_run({"final": 0.6}, progress=True, score={"jobs": 1, "data": {"root": "/a"}})
    add_run({"final": 0.8}, progress=False, score={"jobs": 8, "data": {"root": "/b"}}, seed=1)
    assert len(only_section(tmp_path).finals) == 1


def test_curves_keep_families_and_kinds_of_corpus_apart(add_run, tmp_path):
    for model in ("mantis", "mantis_0.75m", "moment"):
        for data in ("cauker_1m", "cauker_10k", "uea_1pct", "uea_10pct", "cauker_endless"):
            add_run({"final": 0.7}, model=model, data=data)
    section = only_section(tmp_path)
    by_data = {curve.label: list(curve.points[0]) for curve in section.curves("corpus_size")}
    assert len(by_data) == 6
    assert by_data["moment, cauker"] == [1e4, 1e6]
    assert by_data["mantis, uea"] == [126_700, 1_267_000]
    by_model = [list(curve.points[0]) for curve in section.curves("parameters")]
    assert by_model == [[753_664, 8_103_936]] * 5


def test_snapshots_form_a_curve_in_time_that_ends_once(add_run, tmp_path):
    add_run({"step-9": 0.6, "step-50": 0.7, "step-100": 0.8, "final": 0.8})
    (curve,) = only_section(tmp_path).curves("train_seconds")
    assert list(curve.points[0]) == [4.5, 25, 50]
    assert curve.law.exponent > 0


def test_runs_of_different_lengths_form_a_curve_and_unrelated_ones_get_no_fit(add_run, tmp_path):
    add_run({"final": 0.6}, steps=10)
    add_run({"final": 0.7}, steps=10, generator="scm", seconds_per_step=1)
    assert [curve.law for curve in only_section(tmp_path).curves("train_seconds")] == [None] * 2
    add_run({"final": 0.8}, steps=40)
    (curve,) = only_section(tmp_path).curves("series_seen")
    assert list(curve.points[0]) == [2560, 10240]


@pytest.mark.parametrize("file", ["run.json", "config.yaml", "scores/final/summary.json"])
@pytest.mark.parametrize("content", [b"", b'{"format_version": 1', b"[]", b"\xff\xfe\x00"])
def test_a_damaged_file_costs_only_its_own_run(add_run, tmp_path, file, content):
    add_run({"final": 0.6})
    (add_run({"final": 0.8}, seed=1) / file).write_bytes(content)
    good, bad = read_sweep(tmp_path)
    assert good.complete and not bad.complete
    assert "is left out" in bad.problems[0]
    assert [group.mean for group in only_section(tmp_path).finals] == pytest.approx([60])


@pytest.mark.parametrize("accuracy", [float("nan"), 71.0])
def test_an_impossible_accuracy_is_left_out(add_run, tmp_path, accuracy):
    add_run({"final": accuracy})
    assert read_sweep(tmp_path)[0].scores == []


def test_the_paper_is_cited_only_for_its_own_cells(add_run, tmp_path):
    add_run({"final": 0.6}, model="mantis_0.75m", data="cauker_10k")
    add_run({"final": 0.6}, model="mantis_0.75m")
    add_run({"final": 0.6})
    add_run({"final": 0.6}, data="uea_10pct")
    cited = list(map(paper.counterparts, only_section(tmp_path).finals))
    assert cited == [[], [75.10], [78.06, 78.31, 78.55], [75.39, 75.44]]


def test_a_comparison_of_generators_stands_beside_table_1(add_run, tmp_path):
    names = ["scm", "fpfn", "kernel_synth", "mean_kernel_synth", "released"]
    for rank, name in enumerate(names):
        add_run({"final": 0.5 + rank / 10}, model="mantis_0.75m", data="cauker_10k", generator=name)
    cited = [row.accuracy for row in paper.nearest(only_section(tmp_path).finals)]
    assert cited == [73.49, 77.52, 77.70, 78.20, 78.31]


def test_an_overridden_setting_names_the_group(add_run, tmp_path):
    for rate in (1, 2):
        record = add_run({"final": 0.6}, optimizer={"lr": rate}, derived=rate) / "run.json"
        overrides = {"overrides": [f"optimizer.lr={rate}"]}
        record.write_text(json.dumps(json.loads(record.read_text()) | overrides))
    assert only_section(tmp_path).finals[0].label == "mantis, cauker_100k, optimizer.lr=1"
