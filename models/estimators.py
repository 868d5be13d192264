"""scikit-learn estimators over any encoder that `load` opens.

They use the benchmark's probes, so a score measured there is the score that a user gets. Each fit
takes its own copy of the encoder: one that the user passed in is never moved or tuned.
"""

import copy
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from cauker.data.labelled.series import Series, clean, longest, pad
from cauker.device import choose_device
from cauker.errors import InputError
from cauker.evaluation.probe import PAPER_SEED, Probe
from cauker.models.encoder import Encoder
from cauker.models.fine_tuning import fine_tune
from cauker.models.weights import load

DEFAULT_ENCODER = "pretrained"
DEFAULT_PROBE = "best"
PREDICT_CHUNK = 1024
LEAST_THREADED_ROWS = 1000
"""Smaller fits, and all predictions, give BLAS one thread: its idle ones spin against torch's."""

EncoderSource = str | Path | Encoder
Seed = int | np.random.RandomState | None


class _Embedding(BaseEstimator):
    """What both estimators do between a user's X and its features."""

    def __init__(
        self,
        encoder: EncoderSource = DEFAULT_ENCODER,
        *,
        probe: str | dict[str, Any] = DEFAULT_PROBE,
        readout: dict[str, Any] | None = None,
        device: str = "auto",
        random_state: Seed = PAPER_SEED,
    ) -> None:
        self.encoder = encoder
        self.probe = probe
        self.readout = readout
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Weights are stored from the CPU, so that a host with no GPU can open them."""
        state = dict(super().__getstate__())
        for name, value in state.items():
            if isinstance(value, Encoder) and value.device.type != "cpu":
                state[name] = copy.deepcopy(value).cpu()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "encoder_"):
            with suppress(InputError):  # this host lacks the device, so the CPU serves
                self.encoder_.to(choose_device(self.device))

    def _start(self, X: Any) -> Series:
        """Open the encoder and the probe, and return the training series."""
        series = self._series(X, reset=True)
        self.channels_, self.length_ = len(series[0]), longest(series)
        self.probe_ = Probe.of(self.probe)
        if self.readout is not None:
            self.probe_ = replace(self.probe_, readout=dict(self.readout))
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        self.seed_ = int(self.random_state if isinstance(self.random_state, Integral) else drawn)
        if not isinstance(self.encoder, EncoderSource):
            raise InputError(f"encoder must be a path, a name or an Encoder, not {self.encoder!r}")
        given = self.encoder
        encoder = copy.deepcopy(given) if isinstance(given, Encoder) else load(given)
        self.encoder_ = encoder.to(choose_device(self.device)).eval()
        return self._padded(series)

    def _new_series(self, X: Any) -> Series:
        check_is_fitted(self)
        series = self._series(X, reset=False)
        if len(series[0]) != self.channels_:
            raise InputError(
                f"X has {len(series[0])} channels, and the training series had {self.channels_}. "
                "The order of axes is (n, channels, length)"
            )
        return self._padded(series)

    def _padded(self, series: Series) -> Series:
        return pad(series, self.length_, seed=self.seed_) if self.probe_.ragged == "pad" else series

    def _series(self, X: Any, *, reset: bool) -> Series:
        if reset:
            for learned in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(learned, None)
        X = _on_host(X)
        is_list = isinstance(X, list | tuple) and len(X) > 0
        holds_arrays = getattr(X, "ndim", 0) == 1 and X.dtype == object
        if is_list or holds_arrays:
            X = [np.asarray(_on_host(one)) for one in X]
            if all(one.ndim in (1, 2) for one in X):
                cases = [_numbers(np.atleast_2d(one), ensure_min_features=0) for one in X]
                series = clean(cases)
                if reset and isinstance(series, np.ndarray) and X[0].ndim == 1:
                    self.n_features_in_ = series.shape[-1]
                return series
        array = _numbers(X, allow_nd=True)
        if array.ndim > 3:
            raise InputError(f"X must be (n, length) or (n, channels, length), not {array.shape}")
        series = clean(array if array.ndim == 3 else array[:, None])
        # A full table of another width is usually transposed, or still holds its labels.
        full_table = array.ndim == 2 and not np.isnan(array[:, -1]).any()
        if full_table and (reset or hasattr(self, "n_features_in_")):
            try:
                validate_data(self, X, reset=reset, skip_check_array=True)
            except ValueError as error:
                raise InputError(f"{error} For series of another length, pass a list.") from error
        return series


class CauKerTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Embedding):
    """Series in, embeddings out: (n, features) float32.

    X is (n, length), (n, channels, length), or a list of (length,) or (channels, length) arrays.
    NaN at the end of a series is padding, and elsewhere a gap that is filled linearly.

    Parameters
    ----------
    encoder : anything that `load` opens, or an `Encoder`
    probe : a probe's name or settings: the read-out, and how unequal lengths are handled
    readout : keywords for `Encoder.embed`, in place of the probe's
    device : "auto", "cpu", "cuda", ...
    random_state : seeds the padding of unequal series
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        series = self._start(X)
        self._n_features_out = self.probe_.features(self.encoder_, series[:1]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        series = self._new_series(X)
        return self.probe_.features(self.encoder_, series)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class CauKerClassifier(ClassifierMixin, _Embedding):
    """A classifier on an encoder's embeddings. X and most settings are as in `CauKerTransformer`.

    Parameters
    ----------
    classifier : "banded", "ridge", "logistic", "forest" or "svm", in place of the probe's
    fine_tune_epochs : above 0, a copy of the encoder is first trained on the labels
    learning_rate, batch_size : of fine-tuning
    random_state : seeds the forest, the padding and fine-tuning
    """

    def __init__(
        self,
        encoder: EncoderSource = DEFAULT_ENCODER,
        *,
        probe: str | dict[str, Any] = DEFAULT_PROBE,
        readout: dict[str, Any] | None = None,
        classifier: str | None = None,
        fine_tune_epochs: int = 0,
        learning_rate: float = 2e-4,
        batch_size: int = 256,
        device: str = "auto",
        random_state: Seed = PAPER_SEED,
    ) -> None:
        super().__init__(
            encoder, probe=probe, readout=readout, device=device, random_state=random_state
        )
        self.classifier = classifier
        self.fine_tune_epochs = fine_tune_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any) -> Self:
        self._check_fine_tuning()
        self.__dict__.pop("classifier_", None)
        series = self._start(X)
        if self.classifier is not None:
            self.probe_ = replace(self.probe_, classifier=self.classifier)
        y = column_or_1d(_on_host(y), warn=True)
        if len(y) != len(series):
            raise InputError(f"X has {len(series)} series, and y has {len(y)} labels")
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {y[0]}")

        self.loss_curve_: list[float] = []
        if self.fine_tune_epochs:
            self.loss_curve_ = fine_tune(
                self.encoder_,
                series,
                codes,
                epochs=self.fine_tune_epochs,
                learning_rate=self.learning_rate,
                batch_size=self.batch_size,
                seed=self.seed_,
            )
        classifier = self.probe_.new_classifier(self.encoder_, self.seed_)
        features = self.probe_.features(self.encoder_, series)
        with threadpool_limits(1 if len(series) < LEAST_THREADED_ROWS else None, "blas"):
            self.classifier_ = classifier.fit(features, codes)
        return self

    def predict(self, X: Any) -> np.ndarray:
        codes = self._classify("predict", X)
        return self.classes_[codes]

    def _has_probabilities(self) -> bool:
        if hasattr(self, "classifier_"):
            return hasattr(self.classifier_, "predict_proba")
        return (self.classifier or self.probe) != "svm"

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the order of `classes_`. The SVM has none."""
        return self._classify("predict_proba", X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def _classify(self, method: str, X: Any) -> np.ndarray:
        series = self._new_series(X)
        parts = []
        for start in range(0, len(series), PREDICT_CHUNK):
            features = self.probe_.features(self.encoder_, series[start : start + PREDICT_CHUNK])
            with threadpool_limits(1, "blas"):
                parts.append(getattr(self.classifier_, method)(features))
        return np.concatenate(parts)

    def _check_fine_tuning(self) -> None:
        for name, least in (("fine_tune_epochs", 0), ("batch_size", 2)):
            value: Any = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
        if not isinstance(self.learning_rate, Real) or not self.learning_rate > 0:
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate!r}")


def _on_host(values: Any) -> Any:
    if not isinstance(values, torch.Tensor):
        return values
    return (values.float() if values.is_floating_point() else values).detach().cpu().numpy()


def _numbers(values: Any, **checks: Any) -> np.ndarray:
    return check_array(values, dtype=(np.float32, np.float64), ensure_all_finite=False, **checks)
