"""Users' functions, objects and modules as frozen encoders, and their estimators as classifiers."""

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from cauker.data.labelled import open_archive
from cauker.errors import InputError
from cauker.evaluation import evaluate
from cauker.models import CauKerClassifier

ARCHIVE = open_archive(datasets=["GunPoint", "BasicMotions", "PickupGestureWiimoteZ"])
(GUNS,) = open_archive(datasets=["GunPoint"])


def values(series):
    return series[..., ::4].reshape(len(series), -1)


class Holder:
    def embed(self, series):
        return values(series)


class Network(torch.nn.Module):
    def forward(self, series):
        batch, length = series.shape
        return torch.nn.functional.dropout(series.view(batch, length)[:, ::4], 0.9, self.training)


@pytest.mark.parametrize("probe", ["paper", "best", "forest", "svm", "logistic", "ridge"])
def test_a_function_scores_under_every_probe_as_in_the_classifier(probe, tmp_path):
    scores = evaluate(values, archive=ARCHIVE, probe=probe, out=tmp_path)["accuracy"]
    for data in ARCHIVE:
        model = CauKerClassifier(values, probe=probe).fit(data.train, data.train_labels)
        assert model.score(data.test, data.test_labels) == scores[data.name] > 0.4


def test_an_object_and_a_network_score_as_the_function_does(tmp_path):
    first, *others = (
        evaluate(encoder, archive=ARCHIVE, probe="best", out=tmp_path / str(number))["accuracy"]
        for number, encoder in enumerate([values, Holder(), Network()])
    )
    assert others == [first, first]


def test_a_changed_function_does_not_inherit_scores(tmp_path):
    step = 4

    def encoder(series):
        return series[:, 0, ::step]

    scores = evaluate(encoder, archive=ARCHIVE, probe="ridge", out=tmp_path)
    assert evaluate(encoder, archive=ARCHIVE, probe="ridge", out=tmp_path) == scores
    step = 2
    with pytest.raises(InputError, match=r"encoder\.weights"):
        evaluate(encoder, archive=ARCHIVE, probe="ridge", out=tmp_path)


def test_any_estimator_can_be_the_classifier():
    given = KNeighborsClassifier(1)
    model = CauKerClassifier(values, classifier=given).fit(GUNS.train, GUNS.train_labels)
    assert not hasattr(given, "classes_")
    expected = given.fit(values(GUNS.train), GUNS.train_labels).predict(values(GUNS.test))
    np.testing.assert_array_equal(model.predict(GUNS.test), expected)
    assert not hasattr(CauKerClassifier(classifier=LinearSVC()), "predict_proba")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": 3}, "must be a function"),
        ({"encoder": np.mean}, "must give"),
        ({"encoder": values, "readout": {"layer": 1}}, "no read-out setting 'layer'"),
        ({"encoder": values, "fine_tune_epochs": 1}, "fine_tune_epochs"),
    ],
)
def test_what_cannot_work_is_refused_by_cause(settings, message):
    with pytest.raises(InputError, match=message):
        CauKerClassifier(**settings).fit(GUNS.train, GUNS.train_labels)
