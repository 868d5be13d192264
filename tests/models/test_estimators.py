import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cauker.data.labelled import open_archive
from cauker.errors import InputError
from cauker.evaluation import evaluate
from cauker.models import CauKerClassifier, CauKerTransformer, Mantis, Moment

SMALL = {"length": 64, "width": 32, "depth": 1, "heads": 2, "head_size": 8, "mlp": 32}
ENCODER = Mantis.seeded(0, **SMALL).eval()


def waves(count=24, length=40, seed=0):
    random = np.random.default_rng(seed)
    fast = np.arange(count) % 2
    phase = np.linspace(0, 6, length) * (1 + 3 * fast[:, None]) + random.random((count, 1))
    return np.sin(phase) + random.normal(0, 0.1, phase.shape), np.array(["slow", "fast"])[fast]


def classifier(**settings):
    return CauKerClassifier(ENCODER, **{"probe": "ridge", "device": "cpu", **settings})


# These checks compare parameters by their pickles, so the encoder is given as a folder.
@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoder") / "model"
    ENCODER.save(path)
    return str(path)


@parametrize_with_checks(
    [CauKerClassifier(probe="ridge"), CauKerTransformer(probe="ridge")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a repeat is not left out with its twin"
    },
)
def test_scikit_learns_checks(estimator, check, folder):
    check(clone(estimator).set_params(encoder=folder))


def test_the_defaults_classify_real_data():
    for data in open_archive(datasets=["GunPoint", "BasicMotions"]):
        model = CauKerClassifier().fit(data.train, data.train_labels)
        assert model.score(data.test, data.test_labels) > 0.9


def test_every_form_of_x_gives_the_encoders_embeddings():
    X, _ = waves()
    expected = ENCODER.embed(X).numpy()
    transformer = CauKerTransformer(ENCODER, probe={"units": "given"}, device="cpu")
    forms = [X, X[:, None], list(X), X.tolist(), torch.tensor(X), list(torch.tensor(X))]
    for form in [*forms, pd.DataFrame(X), pd.Series(list(X)), np.c_[X, X * np.nan]]:
        np.testing.assert_array_equal(transformer.fit_transform(form), expected)
    assert len(transformer.get_feature_names_out()) == expected.shape[1]
    both = transformer.fit_transform(np.stack([X, -X], axis=1))
    np.testing.assert_array_equal(both, np.c_[expected, ENCODER.embed(-X).numpy()])


def test_ragged_series_are_embedded_at_their_own_lengths_if_the_probe_keeps_them():
    X = [row[: 10 + at] for at, row in enumerate(waves()[0])]
    transformer = CauKerTransformer(ENCODER, probe={"ragged": "keep", "units": "given"})
    np.testing.assert_array_equal(transformer.fit_transform(X), ENCODER.embed(X).numpy())


@pytest.mark.parametrize("probe", ["paper", "svm", "logistic", "ridge"])
def test_the_classifier_scores_as_the_benchmark_does(tmp_path, probe):
    archive = open_archive(datasets=["ArrowHead", "BasicMotions", "PickupGestureWiimoteZ"])
    expected = evaluate(ENCODER, archive=archive, probe=probe, out=tmp_path)["accuracy"]
    for data in archive:
        model = classifier(probe=probe).fit(data.train, data.train_labels)
        assert model.score(data.test, data.test_labels) == expected[data.name]
    assert hasattr(model, "predict_proba") == (probe != "svm")


def test_pipelines_grid_searches_and_pickles():
    X, y = waves()
    ragged = [row[: 30 + at % 10] for at, row in enumerate(X)]
    grid = {"classifier": ["ridge", "logistic"], "readout": [{"pooling": "mean"}, None]}
    search = GridSearchCV(classifier(), grid, cv=2, error_score="raise").fit(ragged, y)
    assert search.best_score_ > 0.9
    transformer = CauKerTransformer(ENCODER, probe="ridge")
    pipeline = make_pipeline(transformer, StandardScaler(), LogisticRegression()).fit(X, y)
    assert pipeline.score(*waves(seed=1)) > 0.9
    for model in (search.best_estimator_, pipeline):
        again = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_a_pickle_takes_its_device_where_the_host_has_it(monkeypatch):
    X, y = waves()
    model = classifier().fit(X, y)
    stored = pickle.dumps(model.set_params(device="cuda:99"))
    np.testing.assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))
    monkeypatch.setattr("cauker.models.estimators.choose_device", {"cuda:99": "meta"}.get)
    assert pickle.loads(stored).encoder_.device.type == "meta"


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("kind", "method"), [(CauKerClassifier, "predict_proba"), (CauKerTransformer, "transform")]
)
def test_a_fit_on_cuda_opens_on_a_host_with_no_gpu(kind, method):
    X, y = waves()
    settings = {"probe": "ridge", "readout": {"precision": "float32"}, "device": "cuda"}
    model = kind(Mantis.seeded(0, **SMALL).cuda(), **settings).fit(X, y)
    stored = pickle.dumps((model, X, getattr(model, method)(X)))
    assert model.encoder_.device.type == pickle.loads(stored)[0].encoder_.device.type == "cuda"
    code = "import pickle, sys, numpy; model, X, expected = pickle.load(sys.stdin.buffer);"
    code += f"numpy.testing.assert_allclose(model.{method}(X), expected, atol=1e-2)"
    no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code], input=stored, env=no_gpu, check=True)


def test_another_length_is_taken_as_a_list_and_refused_as_a_table():
    model = classifier(probe={"classifier": "ridge", "ragged": "keep"}).fit(*waves())
    X, y = waves(length=43, seed=1)
    assert model.score(list(X), y) > 0.9
    with pytest.raises(InputError, match="pass a list"):
        model.predict(X)
    with pytest.raises(InputError, match="43 channels"):
        model.predict(X[:, :, None])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("network", [Mantis, Moment])
def test_fine_tuning_learns_on_a_copy(network, device):
    encoder = network.seeded(0, **SMALL)
    before = {name: tensor.clone() for name, tensor in encoder.state_dict().items()}
    X, y = waves(25)
    X = np.stack([X, X[::-1]], axis=1)
    settings = {"fine_tune_epochs": 6, "learning_rate": 3e-3, "batch_size": 8, "device": device}
    state = torch.get_rng_state()
    model = CauKerClassifier(encoder, probe="ridge", **settings).fit(X, y)
    assert torch.equal(torch.get_rng_state(), state)
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2
    assert model.score(X, y) == 1
    tuned = model.encoder_.state_dict()
    assert all(torch.equal(tensor, before[name]) for name, tensor in encoder.state_dict().items())
    assert any(not torch.equal(tuned[name].cpu(), before[name]) for name in before)
    if device == "cpu":
        assert clone(model).fit(X, y).loss_curve_ == model.loss_curve_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classifier": "knn"}, "knn"),
        ({"probe": "bets"}, "bets"),
        ({"readout": {"layer": 5}}, "layer"),
        ({"fine_tune_epochs": -1}, "fine_tune_epochs"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"fine_tune_epochs": 3, "learning_rate": 1e30}, "diverged"),
    ],
)
def test_wrong_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        classifier(**settings).fit(*waves())


def test_a_series_of_no_weight_is_left_out():
    (X, y), new = waves(), waves(seed=1)[0]
    spoiled, labels = np.r_[X, 1e6 * X[:3]], np.r_[y, ["other"] * 3]
    model = classifier().fit(spoiled, labels, sample_weight=[1] * 24 + [0] * 3)
    np.testing.assert_array_equal(
        model.predict_proba(new), classifier().fit(X, y).predict_proba(new)
    )


@pytest.mark.parametrize("name", ["ridge", "logistic", "forest"])
def test_class_weights_are_sample_weights(name):
    X, y = waves()
    y[:10] = "slow"
    by_series = len(y) / 2 / np.where(y == "slow", (y == "slow").sum(), (y == "fast").sum())
    expected = classifier(classifier=name).fit(X, y, sample_weight=by_series).predict_proba(X)
    for weights in "balanced", dict(zip(y, by_series, strict=True)):
        found = classifier(classifier=name, class_weight=weights).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not np.allclose(classifier(classifier=name).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({}, [-1] + [1] * 23, "sample_weight must be"),
        ({}, [1] * 5, "shape"),
        ({"class_weight": {"quick": 2}}, None, "class_weight does not suit"),
        ({"class_weight": "even"}, None, "class_weight does not suit"),
        ({"class_weight": "balanced", "classifier": "svm"}, None, "takes no class_weight"),
    ],
)
def test_wrong_weights_are_refused_by_name(settings, weights, message):
    with pytest.raises(InputError, match=message):
        classifier(**settings).fit(*waves(), sample_weight=weights)


@pytest.mark.parametrize("name", ["ridge", "logistic", "svm"])
def test_the_decision_function_is_positive_for_the_second_class(name):
    model, X = classifier(classifier=name).fit(*waves()), waves(seed=1)[0]
    assert (model.classes_[(model.decision_function(X) > 0) * 1] == model.predict(X)).all()
    assert not hasattr(classifier(classifier="forest"), "decision_function")


def test_a_long_fit_shows_its_progress(monkeypatch, capsys):
    classifier().fit(*waves())
    assert not capsys.readouterr().err
    monkeypatch.setattr("cauker.evaluation.fitted.PATIENCE", 0)
    classifier().fit(*waves())
    assert "/24" in capsys.readouterr().err
