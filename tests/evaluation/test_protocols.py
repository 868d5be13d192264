import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

from cauker.analysis.report import write_report
from cauker.cli.evaluate import main
from cauker.data.labelled import open_archive
from cauker.errors import InputError
from cauker.evaluation import evaluate, evaluate_reference
from cauker.evaluation.metrics import Prediction, measure
from cauker.evaluation.resampling import Resampling, all_labels
from cauker.models import Mantis

TRAIN, TEST = [-1] * 9 + [2] * 6 + [3] * 2, [-1] * 5 + [0] + [2] * 12 + [3] * 6
"""Class 0 is never seen in training."""


def save(root, name="A", *, lengths=(16,)):
    random = np.random.default_rng(0)
    root.mkdir(parents=True, exist_ok=True)
    for split, labels in ("TRAIN", TRAIN), ("TEST", TEST):
        labels = random.permutation(labels)
        values = random.normal(0.3 * labels[:, None], 1, (len(labels), max(lengths)))
        values[np.arange(max(lengths)) >= random.choice(lengths, (len(labels), 1))] = np.nan
        np.savetxt(root / f"{name}_{split}.tsv", np.c_[labels, values], delimiter="\t")
    return open_archive(root)


@pytest.fixture
def archive(tmp_path):
    return save(tmp_path / "data")


def values(series):
    return series[:, 0]


class Watched:
    """An encoder that keeps every series of the dataset's length that it is given."""

    def __init__(self):
        self.seen = []

    def __call__(self, series):
        self.seen += list(series) if series.shape[-1] == 16 else []
        return values(series)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
def test_the_measures_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = random.choice([0, 1, 3], 30)
    probabilities = random.dirichlet(np.ones(5), 30) * [1, 1, 1, seed % 2, 0]
    probabilities /= probabilities.sum(1, keepdims=True)
    found = probabilities.argmax(1)
    assert measure(truth, Prediction(found, probabilities)) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, found),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, found),
            "f1": metrics.f1_score(truth, found, average="macro"),
            "log_loss": metrics.log_loss(truth, probabilities, labels=range(5)),
        }
    )


def test_resamples_keep_each_classs_counts_and_start_with_the_official_split(archive):
    (data,) = archive
    splits, labels = Resampling(resamples=6).splits(data), all_labels(data)
    assert list(splits[0].train) == list(range(len(TRAIN)))
    assert len({tuple(split.train) for split in splits}) == 6
    for split in splits:
        assert sorted([*split.train, *split.test]) == list(range(len(labels)))
        assert sorted(labels[split.train]) == sorted(data.train_labels)
    assert list(Resampling(resamples=3).splits(data)[2].train) == list(splits[2].train)


def test_shots_come_from_each_resamples_training_split(archive):
    (data,) = archive
    labels = all_labels(data)
    by_shots = [Resampling(resamples=4, shots=shots).splits(data) for shots in (1, 3, None)]
    for one, three, whole in zip(*by_shots, strict=True):
        assert set(one.train) < set(three.train) < set(whole.train)
        assert list(np.bincount(labels[three.train])) == [3, 0, 3, 2]
        assert list(one.test) == list(whole.test)


@pytest.mark.parametrize("protocol", [{}, {"resamples": 3}, {"resamples": 2, "shots": 3}])
def test_every_figure_is_that_of_a_forest_fitted_by_hand(tmp_path, archive, protocol):
    out, (data,) = tmp_path / "out", archive
    summary = evaluate(values, archive=archive, out=out, predictions=True, **protocol)
    series = np.concatenate([data.train, data.test])[:, 0]
    labels = np.array(data.classes).astype(int)[all_labels(data)]
    written, expected = pd.read_csv(out / "predictions/A.csv"), []
    for number, split in enumerate(Resampling(**protocol).splits(data)):
        forest = RandomForestClassifier(100, random_state=42)
        forest.fit(series[split.train], labels[split.train])
        truth, found = labels[split.test], forest.predict(series[split.test])
        rows = written[written["resample"] == number]
        assert list(rows.series + len(TRAIN) * (rows.file == "test")) == list(split.test)
        assert (list(rows.label), list(rows.predicted)) == (list(truth), list(found))
        probabilities = np.insert(forest.predict_proba(series[split.test]), 1, 0, axis=1)
        expected.append(
            {
                "accuracy": metrics.accuracy_score(truth, found),
                "balanced_accuracy": metrics.balanced_accuracy_score(truth, found),
                "f1": metrics.f1_score(truth, found, average="macro"),
                "log_loss": metrics.log_loss(truth, probabilities),
            }
        )
    expected = pd.DataFrame(expected)
    results = pd.read_csv(out / "results.csv", index_col="dataset")
    np.testing.assert_allclose(results[expected.columns], [expected.mean()])
    assert summary["mean_accuracy"] == pytest.approx(expected.accuracy.mean())
    if protocol:
        np.testing.assert_allclose(pd.read_csv(out / "resamples.csv")[expected.columns], expected)


def test_series_are_embedded_once_where_nothing_is_learnt_first(tmp_path, archive):
    evaluate(encoder := Watched(), archive=archive, out=tmp_path, resamples=4, shots=2)
    assert len(encoder.seen) == len(TRAIN) + len(TEST)


def test_units_come_from_the_chosen_training_series_alone(tmp_path, archive):
    (data,), protocol = archive, {"resamples": 3, "shots": 2}
    evaluate(encoder := Watched(), archive=archive, out=tmp_path, probe="best", jobs=1, **protocol)
    expected = []
    for part in (split.of(data) for split in Resampling(**protocol).splits(data)):
        expected += list((np.r_[part.train, part.test] - part.train.mean()) / part.train.std())
    np.testing.assert_allclose(encoder.seen, expected, atol=1e-5)


@pytest.mark.parametrize("probe", ["paper", "best", "svm", "logistic"])
def test_one_shot_of_ragged_series_is_enough_and_resample_0_is_the_plain_score(tmp_path, probe):
    archive = save(tmp_path / "data", lengths=(16, 16, 16, 32))
    encoder = Mantis.seeded(0, length=64, width=16, depth=1, heads=2, head_size=8, mlp=16)
    plain, resampled, one_shot = (
        evaluate(encoder, archive=archive, probe=probe, out=tmp_path / str(n), **each)["results"][0]
        for n, each in enumerate([{}, {"resamples": 2}, {"resamples": 6, "shots": 1}])
    )
    assert resampled["by_resample"][0]["accuracy"] == plain["accuracy"]
    assert [each["train_size"] for each in one_shot["by_resample"]] == [3] * 6
    assert one_shot["log_loss"] is None if probe == "svm" else one_shot["log_loss"] > 0


def test_minirocket_gets_the_same_splits_whatever_the_seed(tmp_path, archive):
    from aeon.classification.convolution_based import MiniRocketClassifier

    same = {"archive": archive, "resamples": 2, "shots": 3, "predictions": True, "jobs": 1}
    evaluate(values, out=tmp_path / "a", seed=1, **same)
    evaluate_reference("minirocket", out=tmp_path / "b", **same)
    ours, theirs = (pd.read_csv(tmp_path / name / "predictions/A.csv") for name in "ab")
    assert ours.drop(columns="predicted").equals(theirs.drop(columns="predicted"))
    assert pd.read_csv(tmp_path / "b/results.csv").log_loss.isna().all()
    (data,) = archive
    part = Resampling(resamples=2, shots=3).splits(data)[1].of(data)
    found = MiniRocketClassifier(random_state=42).fit(part.train, part.train_labels)
    expected = np.array(data.classes).astype(int)[found.predict(part.test)]
    assert list(theirs.predicted[theirs["resample"] == 1]) == list(expected)


def test_a_stopped_evaluation_goes_on_and_other_splits_are_refused(tmp_path):
    save(tmp_path / "data", "A")
    archive = save(tmp_path / "data", "B")
    same = {"archive": archive, "resamples": 2, "predictions": True, "out": tmp_path / "out"}
    evaluate(values, **same | {"out": tmp_path / "whole"})
    (tmp_path / "data/B_TEST.tsv").write_text("")
    with pytest.raises(InputError, match="other 1 scores are kept"):
        evaluate(values, **same)
    for change, message in ({"resamples": 3}, "resamples was 2"), ({"shots": 1}, "shots was None"):
        with pytest.raises(InputError, match=message):
            evaluate(values, **same | change)
    save(tmp_path / "data", "B")
    evaluate(values, **same)
    for name in ("results.csv", "resamples.csv", "predictions/A.csv", "predictions/B.csv"):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_predictions_stay_text_and_in_their_folder(tmp_path):
    for split in ("TRAIN", "TEST"):
        (tmp_path / f"A_{split}.tsv").write_text("=cmd\t1\t2\t3\nplain\t3\t2\t1\n" * 3)
    archive = open_archive(tmp_path)
    archive.entries[0] = replace(archive.entries[0], name="../A")
    evaluate(values, archive=archive, out=tmp_path / "out", predictions=True)
    (path,) = (tmp_path / "out/predictions").iterdir()
    assert set(pd.read_csv(path).predicted) == {"'=cmd", "plain"}
    (tmp_path / "theirs/predictions").mkdir(parents=True)
    with pytest.raises(InputError, match="predictions from elsewhere"):
        evaluate(values, archive=archive, out=tmp_path / "theirs")


@pytest.mark.parametrize("wrong", [{"resamples": 0}, {"shots": 0}, {"shots": 1.5}])
def test_wrong_counts_are_refused_by_name(tmp_path, archive, wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))} must be a whole number"):
        evaluate(values, archive=archive, out=tmp_path / "out", **wrong)


def test_a_sweep_names_its_folders_by_what_is_swept_and_is_reported(tmp_path, archive, monkeypatch):
    Mantis.seeded(0, length=64, width=16, depth=1, heads=2, head_size=8, mlp=16).save(
        tmp_path / "m"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAUKER_SWEPT", "[]")
    line = "-m checkpoint=m data.root=data shots=0,1,2 resamples=2 references=[raw] out=out"
    monkeypatch.setattr(sys, "argv", ["cauker-evaluate", *line.split()])
    with pytest.raises(SystemExit):  # shots=0 fails, and costs the other cells nothing
        main()
    for shots in (1, 2):
        for path in (f"out/shots-{shots}", f"out/shots-{shots}/references/raw"):
            assert json.loads((tmp_path / path / "summary.json").read_text())["shots"] == shots
            assert (tmp_path / path / "predictions/A.csv").exists()
    page = write_report("out").read_text(encoding="utf-8")
    assert "1 shot, 2 resamples" in page and "2 shots, 2 resamples" in page
