"""A fitted classifier outside the estimator: as a torch module, as ONNX, and as a pickle."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier

from cauker.errors import InputError
from cauker.models import CauKerClassifier, CauKerTransformer, Mantis, Pyramid
from cauker.models.custom import as_encoder

PYRAMID = Pyramid.seeded(0, experts=["standard", "raw"], widths=[16, 16], streams=[16], passes=3)
MANTIS = Mantis.seeded(0, length=64, width=32, depth=1, heads=2, head_size=8, mlp=32)


def bumps(count=30, channels=1, *, classes=3, seed=0):
    """In kelvin. A bump at steps 200 to 215 of the first channel has the class's height."""
    labels = np.arange(count) % classes
    series = 0.2 * np.random.default_rng(seed).normal(size=(count, channels, 300))
    series[:, 0, 200:215] += labels[:, None] * np.hanning(15)
    return (series + 290).astype(np.float32), np.array(["low", "mid", "high"])[labels]


@pytest.mark.parametrize(
    ("encoder", "probe", "channels", "classes"),
    [
        (PYRAMID, "best", 1, 3),
        (PYRAMID, "fast", 4, 2),
        (MANTIS, "logistic", 2, 2),
        (MANTIS, "logistic", 1, 3),
    ],
)
def test_the_module_gives_the_estimators_probabilities(encoder, probe, channels, classes):
    model = CauKerClassifier(encoder, probe=probe, readout={"precision": "float32"})
    model.fit(*bumps(channels=channels, classes=classes))
    X, _ = bumps(7, channels, seed=1)
    np.testing.assert_allclose(model.to_torch()(torch.tensor(X)), model.predict_proba(X), atol=2e-3)


def test_the_gradient_points_at_what_tells_the_classes_apart():
    model = CauKerClassifier(probe="fast").fit(*bumps(60, classes=2))
    series = torch.tensor(bumps(20, classes=2, seed=1)[0][1::2, 0], requires_grad=True)
    model.to_torch().logits(series)[:, 1].sum().backward()
    assert 190 <= series.grad.abs().mean(0).argmax() < 225


@pytest.mark.parametrize("channels", [1, 3])
def test_onnxruntime_predicts_the_same_at_any_batch_size(channels, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = CauKerClassifier(PYRAMID).fit(*bumps(channels=channels))
    model.to_onnx(tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
    for count in (1, 9):
        X, _ = bumps(count, channels, seed=count)
        (found,) = session.run(None, {"series": X})
        np.testing.assert_allclose(found, model.predict_proba(X), atol=2e-3)
        np.testing.assert_array_equal(classes[found.argmax(1)], model.predict(X))


def test_what_is_not_linear_is_refused_by_name():
    with pytest.raises(InputError, match="banded, ridge and logistic"):
        CauKerClassifier(PYRAMID, classifier="forest").fit(*bumps()).to_torch()


class Watching(pickle.Unpickler):
    def find_class(self, module, name):
        self.named.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize(
    "model",
    [
        *(CauKerClassifier(PYRAMID, classifier=name) for name in ("banded", "forest", "svm")),
        CauKerClassifier(as_encoder(torch.nn.Linear(64, 5), length=64), probe="logistic"),
        CauKerClassifier(np.sort, classifier=KNeighborsClassifier()),
        CauKerTransformer(MANTIS),
    ],
)
def test_a_pickle_names_nothing_of_ours_but_the_estimator(model):
    X, y = bumps()
    reading = Watching(io.BytesIO(pickle.dumps(model.fit(X, y))))
    reading.named = set()
    again = reading.load()
    ours = {name for name in reading.named if name.startswith("cauker")}
    assert ours == {f"cauker.models.estimators.{type(model).__name__}"}
    method = "transform" if hasattr(model, "transform") else "predict"
    np.testing.assert_array_equal(getattr(again, method)(X), getattr(model, method)(X))
