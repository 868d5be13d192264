"""Ridge with weights, in float32, and on rows that pass through in pieces."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as TheirRidge

from cauker.evaluation import ridge, ridge_solvers
from cauker.evaluation.ridge import Ridge


def blobs(rows, width, *, shares=(0.5, 0.3, 0.2), signal=1.0, seed=0):
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows + 2000, p=shares)
    factors = signal * random.normal(size=(len(shares), 8))[labels]
    factors += random.normal(size=factors.shape)
    features = factors @ random.normal(size=(8, width)) + random.normal(size=(len(labels), width))
    features = (features + 50).astype(np.float32)
    return features[:rows], labels[:rows], features[rows:], labels[rows:]


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_EXACT_ROWS", 200)
    monkeypatch.setattr(ridge, "SAMPLE_ROWS", 150)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("width", [5, 60])
def test_a_solver_equals_scikit_learn_refitted_without_each_row(width, is_streamed):
    random = np.random.default_rng(0)
    given = random.normal(size=(20, width)), random.normal(size=(20, 2)), random.random(20) + 0.1
    tensors = [torch.tensor(each) for each in given]
    if is_streamed:
        solver = ridge_solvers.StreamingSolver(width, 2)
        for rows in torch.arange(20).split(7):
            solver.add(*(each[rows] for each in tensors))
        ours = solver.solve(3.0, *tensors)
    else:
        settings = {"penalties": torch.tensor([0.3]), "telling": torch.ones(20) > 0, "gram": None}
        ours = ridge_solvers.solve_exactly(*tensors, **settings)
    theirs = TheirRidge(ours.alpha).fit(*given)
    np.testing.assert_allclose(ours.coefficients, theirs.coef_.T, atol=1e-9)
    np.testing.assert_allclose(ours.intercept, theirs.intercept_, atol=1e-9)
    for row in range(20):
        theirs.fit(*(np.delete(each, row, axis=0) for each in given))
        residual = given[1][row] - theirs.predict(given[0][[row]])[0]
        np.testing.assert_allclose(ours.left_out[row], residual, atol=1e-7)


def test_float32_gives_the_scores_of_float64(monkeypatch):
    train, labels, test, _ = blobs(150, 3000)
    narrow = Ridge(groups=[1000, 2000]).fit(train, labels).scores(test)
    monkeypatch.setattr(ridge, "MAX_FLOAT64_VALUES", 10**9)
    exact = Ridge(groups=[1000, 2000]).fit(train, labels).scores(test)
    np.testing.assert_allclose(narrow, exact, atol=1e-3)


@pytest.mark.parametrize("width", [50, 700])
def test_pieces_are_as_accurate_as_the_whole(width, request, monkeypatch):
    train, labels, test, truth = blobs(1000, width, signal=0.6)
    whole = Ridge(groups=[20, width - 20]).fit(train, labels)
    request.getfixturevalue("streaming")
    monkeypatch.setattr(ridge_solvers, "MAX_STREAMED_WIDTH", 256)
    asked = []

    def features_of(rows):
        asked.append(rows)
        return train[rows]

    pieces = Ridge(groups=[20, width - 20]).fit_from(features_of, labels)
    assert sorted(np.concatenate(asked)) == list(range(1000))
    assert max(map(len, asked)) <= 150
    assert pieces.score(test, truth) > whole.score(test, truth) - 0.02
    confidence = pieces.predict_proba(test).max(1).mean()
    assert confidence == pytest.approx(pieces.score(test, truth), abs=0.07)


@pytest.mark.parametrize(("rows", "width"), [(190, 2000), (900, 100)])
def test_balanced_weights_find_the_rare_class(rows, width, streaming):
    train, labels, test, truth = blobs(rows, width, shares=(0.96, 0.04), signal=0.7, seed=1)
    weights = 1 / np.bincount(labels)[labels]
    plain, balanced = (Ridge().fit(train, labels, each).predict(test) for each in (None, weights))
    assert balanced[truth == 1].mean() > plain[truth == 1].mean() + 0.2
    assert balanced[truth == 0].mean() < 0.25


def test_equal_weights_change_nothing():
    train, labels, test, _ = blobs(40, 100)
    plain, weighted = (Ridge().fit(train, labels, each) for each in (None, np.full(40, 7.0)))
    np.testing.assert_allclose(weighted.predict_proba(test), plain.predict_proba(test))
