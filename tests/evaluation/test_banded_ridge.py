import numpy as np
import pytest
import torch
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeClassifier

from cauker.errors import InputError
from cauker.evaluation import Probe, banded_ridge
from cauker.evaluation.ridge import Ridge
from cauker.models import Pyramid

GROUPS = [30, 200, 100]


def one_useful_group(rows, *, classes=3, channels=1, seed=0):
    """Only the first 30 features of each channel tell the classes apart."""
    random = np.random.default_rng(seed)
    labels = np.arange(rows + 600) % classes
    features = random.normal(size=(len(labels), channels, sum(GROUPS)))
    features[..., :30] += 0.4 * random.normal(size=(classes, channels, 30))[labels]
    features = features.reshape(len(labels), -1).astype(np.float32)
    return features[:rows], labels[:rows], features[rows:], labels[rows:]


def test_at_the_right_noise_weights_converge_to_the_greatest_likelihood(monkeypatch):
    monkeypatch.setattr(banded_ridge, "STEPS", 300)
    monkeypatch.setattr(banded_ridge, "PULL", 1e-9)
    random = np.random.default_rng(0)
    codes = np.arange(60) % 3
    parts = [
        size * random.normal(size=(3, 20))[codes] + random.normal(size=(60, 20))
        for size in (0.3, 0.5)
    ]
    grams = np.stack([(part - part.mean(0)) @ (part - part.mean(0)).T for part in parts])
    contrasts = null_space(np.ones((1, 60)))
    targets = contrasts.T @ np.eye(3)[codes]
    unit = np.trace(grams.sum(0)) / 60 * np.eye(60)

    def loss(first, log_noise, log_variance):
        shape = first * grams[0] + (2 - first) * grams[1] + np.exp(log_noise) * unit
        covariance = np.exp(log_variance) * contrasts.T @ shape @ contrasts
        return -multivariate_normal(cov=covariance).logpdf(targets.T).sum()

    bounds = [(0.01, 1.99), (-5, 5), (-12, 3)]
    best, log_noise, _ = minimize(lambda x: loss(*x), [1, 0, -4], bounds=bounds).x
    monkeypatch.setattr(banded_ridge, "NOISE", np.exp(log_noise))
    assert 0.05 < best < 0.9
    np.testing.assert_allclose(
        banded_ridge.group_weights(torch.tensor(grams), codes), [best, 2 - best], atol=0.01
    )


@pytest.mark.parametrize("channels", [1, 2])
def test_useless_groups_are_turned_down(channels):
    train, labels, test, truth = one_useful_group(45, channels=channels)
    banded, plain = Ridge(groups=GROUPS).fit(train, labels), Ridge().fit(train, labels)
    assert banded.group_weights_[0] > 5 * banded.group_weights_[1:].max()
    assert banded.score(test, truth) > plain.score(test, truth) + 0.03


def test_it_is_one_linear_model_on_rescaled_features():
    train, labels, test, _ = one_useful_group(45)
    ours = Ridge(groups=GROUPS).fit(train, labels)
    spread = train.std(0)
    factor = np.repeat(ours.group_weights_, GROUPS) ** 0.5 / (spread + 0.1 * spread.mean())
    theirs = RidgeClassifier(ours.alpha_).fit(train.astype(float) * factor, labels)
    np.testing.assert_allclose(
        ours.scores(test), theirs.decision_function(test * factor), atol=1e-3
    )


def test_many_rows_are_judged_on_a_sample_that_has_two_classes(monkeypatch):
    monkeypatch.setattr(banded_ridge, "MAX_ROWS", 40)
    codes = np.zeros(1000, int)
    codes[123] = 1
    rows = banded_ridge.spread_rows(codes, 40)
    assert len(set(rows)) == 40
    assert 123 in rows
    train, labels, _, _ = one_useful_group(300)
    assert Ridge(groups=GROUPS).fit(train, labels).group_weights_.argmax() == 0


@pytest.mark.parametrize("constant", [slice(0, 30), slice(None)])
@pytest.mark.parametrize("rows", [2, 9])
def test_constant_groups_and_tiny_sets_give_probabilities(constant, rows):
    train, labels, test, _ = one_useful_group(rows, classes=2)
    train[:, constant] = 7
    probabilities = Ridge(groups=GROUPS).fit(train, labels).predict_proba(test)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_groups_that_do_not_fit_are_refused():
    train, labels, _, _ = one_useful_group(9)
    with pytest.raises(InputError, match="do not fill 330"):
        Ridge(groups=[100, 100]).fit(train, labels)


def test_the_best_probe_takes_its_groups_from_the_encoder():
    class Plain:
        paper_classifier = "forest"

        def embed(self, series, **readout):
            return torch.as_tensor(series).flatten(1)

    probe = Probe.of("best")
    assert probe.new_classifier(Pyramid(), 0).groups == [96, 192, 192, 192, 192] * 16
    assert not probe.new_classifier(Plain(), 0).groups
