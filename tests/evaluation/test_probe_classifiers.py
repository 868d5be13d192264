import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from cauker.errors import InputError
from cauker.evaluation import Probe, ridge_solvers
from cauker.evaluation.forest import Forest
from cauker.evaluation.ridge import PENALTIES, Ridge
from cauker.evaluation.svm import GRID, SearchedSVM


def blobs(rows, width, classes, *, signal=2.0, seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(rows + 300) % classes)
    centres = signal * random.normal(size=(classes, width)) / width**0.4
    features = (centres[labels] + random.normal(size=(len(labels), width))).astype(np.float32)
    return features[:rows], labels[:rows] + 5, features[rows:], labels[rows:] + 5


@pytest.mark.parametrize(("rows", "classes", "seed"), [(20, 2, 42), (150, 7, 0)])
def test_the_forest_is_scikit_learns(rows, classes, seed):
    train, labels, test, _ = blobs(rows, 30, classes)
    ours = Forest(seed=seed).fit(train, labels)
    theirs = RandomForestClassifier(100, random_state=seed).fit(train, labels)
    np.testing.assert_array_equal(ours.predict_proba(test), theirs.predict_proba(test))
    np.testing.assert_array_equal(ours.predict(test), theirs.predict(test))


@pytest.mark.parametrize(
    ("rows", "width", "classes"), [(40, 300, 3), (200, 30, 4), (60, 60, 2), (61, 60, 5)]
)
def test_ridge_is_scikit_learns(monkeypatch, rows, width, classes):
    monkeypatch.setattr(ridge_solvers, "BLOCK", 32)
    monkeypatch.setattr(ridge_solvers, "BLOCK_VALUES", 999)
    train, labels, test, _ = blobs(rows, width, classes)
    train[:, 0], train[:, 1], train[3] = 7, train[:, 2], train[4]  # A constant, and two repeats.
    ours = Ridge().fit(train, labels)

    mean, spread = train.mean(0, dtype=float), train.std(0, dtype=float)
    standard, held_out = ((x - mean) / (spread + 0.1 * spread.mean()) for x in (train, test))
    alphas = np.array(PENALTIES) * standard.var(0).sum()
    theirs = RidgeClassifierCV(alphas).fit(standard, labels)
    assert ours.alpha_ == pytest.approx(theirs.alpha_)
    scores = ours.scores(test)[:, 1] if classes == 2 else ours.scores(test)
    np.testing.assert_allclose(scores, theirs.decision_function(held_out), atol=1e-6)
    np.testing.assert_array_equal(ours.predict(test), theirs.predict(held_out))


def test_ridge_probabilities_are_as_confident_as_they_are_right():
    train, labels, test, truth = blobs(300, 500, 4, signal=1.2)
    model = Ridge().fit(train, labels)
    probabilities = model.predict_proba(test)
    assert probabilities.max(1).mean() == pytest.approx(model.score(test, truth), abs=0.07)
    assert log_loss(truth, probabilities) < 0.8 * np.log(4)


def test_ridge_on_constant_features_gives_the_commonest_class():
    model = Ridge().fit(np.ones((5, 9), np.float32), np.array([0, 1, 1, 1, 0]))
    assert model.predict(np.ones((2, 9), np.float32)).tolist() == [1, 1]


@pytest.mark.parametrize(("rows", "classes", "signal"), [(60, 2, 1), (200, 5, 1), (120, 3, 0.3)])
def test_the_svm_is_a_grid_search_over_c(rows, classes, signal):
    train, labels, test, _ = blobs(rows, 8, classes, signal=signal)
    ours = SearchedSVM().fit(train, labels)
    theirs = GridSearchCV(SVC(), {"C": GRID}, cv=5).fit(train, labels)
    assert ours.c_ == theirs.best_params_["C"]
    np.testing.assert_array_equal(ours.predict(test), theirs.predict(test))


@pytest.mark.parametrize(("rows", "classes"), [(49, 2), (60, 13)])
def test_the_svm_does_not_search_on_few_rows(rows, classes):
    train, labels, test, _ = blobs(rows, 8, classes)
    expected = SVC(C=1e5).fit(train, labels).predict(test)
    np.testing.assert_array_equal(SearchedSVM().fit(train, labels).predict(test), expected)


def test_the_svm_takes_a_stratified_sample_of_many_rows():
    train, labels, test, _ = blobs(200, 8, 3)
    sample, _, chosen, _ = train_test_split(
        train, labels, train_size=90, random_state=0, stratify=labels
    )
    expected = GridSearchCV(SVC(), {"C": GRID}).fit(sample, chosen).predict(test)
    ours = SearchedSVM(max_rows=90).fit(train, labels)
    np.testing.assert_array_equal(ours.predict(test), expected)


@pytest.mark.parametrize(
    "probe", ["papers", {"classifier": "knn"}, {"ragged": "cut"}, {"layer": 2}]
)
def test_a_wrong_probe_is_refused_by_name(probe):
    with pytest.raises(InputError, match=r"papers|knn|cut|layer"):
        Probe.of(probe)
