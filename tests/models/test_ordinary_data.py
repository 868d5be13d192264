"""Units, offsets, lengths and few labels, through the default classifier."""

import pickle

import numpy as np
import pytest
import torch

from cauker.data.labelled import open_archive
from cauker.errors import InputError
from cauker.evaluation import evaluate
from cauker.models import CauKerClassifier, CauKerTransformer, Mantis, Moment, load, pyramid

EXACT = {"precision": "float32"}
SMALL = {"length": 64, "width": 32, "depth": 1, "heads": 2, "head_size": 8, "mlp": 32}


def tones(count=20, length=64, seed=0, periods=(8, 16)):
    random, y = np.random.default_rng(seed), np.arange(count) % len(periods)
    phase = np.arange(length) / np.take(periods, y)[:, None] + random.random((count, 1))
    return np.sin(2 * np.pi * phase) + random.normal(0, 0.3, phase.shape), y


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("probe", ["best", "logistic"])
def test_each_channels_units_change_no_probability(seed, probe):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(24, 2, 40)).cumsum(2), np.arange(24) % 2
    X = [one[:, : random.integers(36, 41)] for one in X] if seed % 2 else list(X)
    scale = 10 ** random.uniform(-30, 30, (2, 1))
    offset = scale * random.choice([-1, 1], (2, 1)) * 10 ** random.uniform(0, 8, (2, 1))

    def probabilities(X):
        return (
            CauKerClassifier(probe=probe, readout=EXACT).fit(X[:16], y[:16]).predict_proba(X[16:])
        )

    converted = [one * scale + offset for one in X]
    np.testing.assert_allclose(probabilities(converted), probabilities(X), atol=0.01)


def test_level_and_size_can_still_carry_the_class():
    noise, y = np.random.default_rng(0).normal(size=(60, 100)), np.arange(60) % 2
    for X in noise + 300 + y[:, None], 1e-3 * noise * (1 + y[:, None]):
        assert CauKerClassifier().fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.95


def test_each_series_may_have_a_huge_level_of_its_own():
    X, y = tones(40)
    X += np.random.default_rng(1).uniform(1e9, 2e9, (40, 1))
    assert CauKerClassifier().fit(X[:20], y[:20]).score(X[20:], y[20:]) == 1


def test_the_paper_probe_takes_values_as_they_are():
    encoder, X = Mantis.seeded(0, **SMALL), tones()[0] + 300
    found = CauKerTransformer(encoder, probe="paper").fit_transform(X)
    np.testing.assert_array_equal(found, encoder.embed(X))


@pytest.mark.parametrize("network", ["pretrained", Mantis, Moment])
def test_a_flat_series_stays_flat_through_resizing(network):
    encoder = load(network) if network == "pretrained" else network.seeded(0, **SMALL)
    resized, native = (encoder.embed(np.full((1, n), 301.7), lengths=128) for n in (251, 128))
    assert torch.equal(resized, native)


def test_a_long_series_is_read_at_its_own_rate():
    X, y = tones(12, 40_000, periods=(2.5, 3))
    model = CauKerClassifier().fit(X[:6], y[:6])
    assert model.score(X[6:], y[6:]) == 1


def test_pieces_give_nearly_what_the_whole_series_does(monkeypatch):
    encoder, X = load("pretrained"), tones(2, 4096)[0].cumsum(1)
    whole = encoder.embed(X, lengths="native", **EXACT)
    monkeypatch.setattr(pyramid, "PIECE", 2048)
    monkeypatch.setattr("cauker.models.fused.pyramid.PIECE", 2048)
    assert 0 < (encoder.embed(X, lengths="native", **EXACT) - whole).norm() < 0.05 * whole.norm()
    transformer = Moment.seeded(0, **SMALL)
    transformer.longest = 2048
    halves = transformer.embed(X.reshape(2, 2, -1), lengths="native", channels="mean", **EXACT)
    pieces = transformer.embed(X, lengths="native", **EXACT)
    torch.testing.assert_close(pieces, halves, atol=1e-4, rtol=0)


@pytest.mark.parametrize("factor", [0.5, 2, 3.3])
def test_new_lengths_are_refused_until_a_setting_says_what_they_mean(factor):
    model, length = CauKerClassifier().fit(*tones(periods=(6, 12, 24))), int(64 * factor)
    same_rate, y = tones(length=length, seed=1, periods=(6, 12, 24))
    resampled, _ = tones(length=length, seed=1, periods=factor * np.array([6, 12, 24]))
    with pytest.raises(InputError, match=f"series 1 has length {length}.*new_lengths"):
        model.predict([np.ones(64), *same_rate])
    for reading, X in ("same_rate", same_rate), ("resampled", resampled):
        assert model.set_params(new_lengths=reading).score(X, y) >= 0.9
    with pytest.raises(InputError, match="new_lengths must be"):
        model.set_params(new_lengths="longer").predict(resampled)


@pytest.mark.parametrize("value", [np.inf, 1e30])
def test_an_error_numbers_a_series_as_the_user_does(value, monkeypatch):
    monkeypatch.setattr("cauker.evaluation.fitted.CPU_PIECE", (8, 2**25))
    X, y = tones()
    model = CauKerClassifier(new_lengths="same_rate").fit(X, y)
    X[13, 5] = value
    for given in X, np.tile(X, 2):
        with pytest.raises(InputError, match="series 13 "):
            model.predict(given)


@pytest.mark.parametrize("shots", [1, 2])
def test_probabilities_from_very_few_labels_mean_something(shots):
    X, y = tones(63 + 3 * shots, periods=(5, 11, 23))
    model = CauKerClassifier().fit(X[63:], y[63:])
    assert model.score(X[:63], y[:63]) > 0.9
    assert 0.55 < model.predict_proba(X[:63]).max(1).mean() < 0.99


def test_readout_adds_to_the_probes_settings():
    X = np.stack([tones()[0]] * 2, axis=1)
    found = CauKerTransformer(readout={"channels": "mean"}).fit_transform(X)
    np.testing.assert_allclose(found, CauKerTransformer().fit_transform(X[:, 0]), atol=0.05)


def test_the_shipped_encoder_is_scored_as_the_classifier_scores(tmp_path):
    archive = open_archive(datasets=["ArrowHead"])
    summary, (data,) = evaluate(load("pretrained"), archive=archive, out=tmp_path), archive
    score = CauKerClassifier().fit(data.train, data.train_labels).score(data.test, data.test_labels)
    assert (summary["probe"]["name"], summary["mean_accuracy"]) == ("best", score)


def test_a_pickle_from_a_later_version_is_refused(monkeypatch):
    monkeypatch.setattr("cauker.models.pickles.FORMAT_VERSION", 99)
    stored = pickle.dumps(CauKerClassifier())
    monkeypatch.undo()
    with pytest.raises(InputError, match="format version 99"):
        pickle.loads(stored)
