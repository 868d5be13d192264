import pickle
from pathlib import Path

import numpy as np
import pytest

from cauker.models import load

READOUTS = {"default": {}, "rich": {"rich": True}}
CLASSIFIERS = ["banded", "multichannel", "forest", "svm", "logistic"]
LENGTHS = ["same", "shorter", "longer"]


def assert_same_features(features, pinned):
    features = np.asarray(features)
    assert (features.shape, features.dtype) == (pinned.shape, pinned.dtype)
    # A value near 0 can change sides, which moves a pyramid's share of active steps by one step.
    assert np.mean(~np.isclose(features, pinned, rtol=1e-4, atol=1e-4)) <= 1e-3
    np.testing.assert_allclose(features, pinned, atol=0.07)


@pytest.fixture
def unpickled(expected):
    """An estimator, new series for it, and the release's results for them by method."""

    def open_case(name, length):
        prefix = f"estimator/{name}/{length}/"
        pinned = {key.removeprefix(prefix): expected[key] for key in expected if prefix in key}
        series = pinned.pop("series")
        estimator = pickle.loads(Path(f"estimators/{name}.pkl").read_bytes())
        # A pickle holds its own encoder.
        Path("models").rename("gone")
        return estimator, series if length == "same" else list(series), pinned

    return open_case


@pytest.mark.parametrize("readout", READOUTS)
@pytest.mark.parametrize("architecture", ["mantis", "mantis_v2", "moment", "pyramid"])
def test_a_model_folder_gives_the_same_embeddings(architecture, readout, expected):
    encoder = load(f"models/{architecture}")
    features = encoder.embed(expected["series"], precision="float32", **READOUTS[readout])
    assert_same_features(features, expected[f"model/{architecture}/{readout}"])


@pytest.mark.parametrize("run", ["mantis", "pyramid"])
def test_a_checkpoint_gives_the_same_embeddings(run, expected):
    encoder = load(f"runs/{run}/checkpoints/step-0000003.ckpt")
    features = encoder.embed(expected["series"], precision="float32")
    assert_same_features(features, expected[f"run/{run}/checkpoint"])


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_pickled_classifier_predicts_the_same(name, length, unpickled):
    classifier, series, pinned = unpickled(name, length)
    np.testing.assert_array_equal(classifier.predict(series), pinned["predict"])
    if name == "svm":
        assert not hasattr(classifier, "predict_proba")
    else:
        probabilities = classifier.predict_proba(series)
        np.testing.assert_allclose(probabilities, pinned["predict_proba"], atol=1e-3)


@pytest.mark.parametrize("length", LENGTHS)
def test_a_pickled_classifier_with_default_settings_predicts_the_same(length, unpickled):
    classifier, series, pinned = unpickled("default", length)
    np.testing.assert_array_equal(classifier.predict(series), pinned["predict"])
    # It embeds in bfloat16 or float32, as the CPU allows.
    probabilities = classifier.predict_proba(series)
    if not np.allclose(probabilities, pinned["predict_proba_in_float32"], atol=1e-3):
        np.testing.assert_allclose(probabilities, pinned["predict_proba"], atol=0.03)


@pytest.mark.parametrize("length", LENGTHS)
def test_a_pickled_transformer_gives_the_same_features(length, unpickled):
    transformer, series, pinned = unpickled("transformer", length)
    assert_same_features(transformer.transform(series), pinned["transform"])
