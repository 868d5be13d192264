"""scikit-learn estimators over any encoder that `load` opens.

They use the benchmark's probes, so a score measured there is the score that a user gets. Each fit
takes its own copy of the encoder: one that the user passed in is never moved or tuned.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from cauker import checks
from cauker.data.series import Series, as_series, channel_names, longest, numbered_from
from cauker.device import choose_device
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.own_encoder import suited
from cauker.evaluation.probe import PAPER_SEED, Probe
from cauker.models.encoder import Encoder
from cauker.models.fine_tuning import fine_tune
from cauker.models.pickles import FORMAT_VERSION, current_state
from cauker.models.weights import load

DEFAULT_ENCODER = "pretrained"
DEFAULT_PROBE = "best"
CHUNK = 1024
MIN_THREADED_ROWS = 1000
"""Smaller fits, and all predictions, give BLAS one thread: its idle ones spin against torch's."""

EncoderSource = str | Path | SeriesEncoder | Callable[[np.ndarray], Any]
Seed = int | np.random.RandomState | None


class _Embedding(BaseEstimator):
    """What both estimators do between a user's X and its features."""

    def __init__(
        self,
        encoder: EncoderSource = DEFAULT_ENCODER,
        *,
        probe: str | dict[str, Any] = DEFAULT_PROBE,
        readout: dict[str, Any] | None = None,
        new_lengths: str | None = None,
        time_axis: int | None = None,
        device: str = "auto",
        random_state: Seed = PAPER_SEED,
    ) -> None:
        self.encoder = encoder
        self.probe = probe
        self.readout = readout
        self.new_lengths = new_lengths
        self.time_axis = time_axis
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
        return state | {"format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(current_state(state))
        if isinstance(encoder := getattr(self, "encoder_", None), Encoder):
            with suppress(InputError):  # this host lacks the device, so the CPU serves
                encoder.to(choose_device(self.device))

    def _start(self, X: Any) -> Series:
        """Open the encoder and the probe, learn the units and lengths, and return the series."""
        self.channel_names_ = channel_names(X)
        series = self._series(X, reset=True)
        self.channels_, self.length_ = len(series[0]), longest(series)
        probe = Probe.of(self.probe)
        readout = {**probe.readout, **(self.readout or {})}
        self.probe_ = replace(probe, readout={k: v for k, v in readout.items() if v is not None})
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        self.seed_ = int(self.random_state if isinstance(self.random_state, Integral) else drawn)
        self.encoder_, self.probe_ = suited(self._opened_encoder(), self.probe_)
        self.preparation_ = self.probe_.preparation(series, seed=self.seed_)
        return series

    def _opened_encoder(self) -> Any:
        given = load(self.encoder) if isinstance(self.encoder, str | Path) else self.encoder
        if not isinstance(given, torch.nn.Module):
            return given
        own = copy.deepcopy(given) if given is self.encoder else given
        return own.to(choose_device(self.device)).eval()

    def _features(self, series: Series) -> Iterator[np.ndarray]:
        """(n, features), a chunk at a time."""
        # `new_lengths` describes the series at hand, so it may be set after fitting.
        probe = replace(self.probe_, new_lengths=self.new_lengths or self.probe_.new_lengths)
        preparation = replace(self.preparation_, new_lengths=probe.new_lengths)
        for start in range(0, len(series), CHUNK):
            with numbered_from(start):
                part = series[start : start + CHUNK]
                features = preparation.features(partial(probe.features, self.encoder_), part)
            yield features

    def _new_series(self, X: Any) -> Series:
        check_is_fitted(self)
        series = self._series(X, reset=False)
        if len(series[0]) != self.channels_:
            raise InputError(
                f"X has {len(series[0])} channels, and the training series had {self.channels_}. "
                "The order of axes is (n, channels, length)"
            )
        return series

    def _series(self, X: Any, *, reset: bool) -> Series:
        series = as_series(X, time_axis=self.time_axis, channels=self.channel_names_)
        if reset:
            for learned in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(learned, None)
        if not isinstance(series, np.ndarray) or channel_names(X) is not None:
            return series
        # scikit-learn's own check, for a plain table. One of another width is usually transposed,
        # or still holds its labels.
        is_table = getattr(X, "shape", None) == (len(series), series.shape[2])
        if is_table and (reset or (hasattr(self, "n_features_in_") and not self.new_lengths)):
            try:
                validate_data(self, X, reset=reset, skip_check_array=True)
            except ValueError as error:
                raise InputError(
                    f"{error} For series of another length, pass a list, or set new_lengths."
                ) from error
        elif reset and series.shape[1] == 1 and getattr(X, "ndim", 1) < 3:
            self.n_features_in_ = series.shape[2]
        return series


class CauKerTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Embedding):
    """Series in, embeddings out: (n, features) float32.

    X is (n, length), (n, channels, length), a list of (length,) or (channels, length) arrays, or
    frames with a column for each channel. NaN at the end of a series is padding, and elsewhere a
    gap that is filled linearly. Fitting learns each channel's level and scale.

    Parameters
    ----------
    encoder : anything that `load` opens, an `Encoder`, or a function to (n, features)
    probe : a probe's name or settings: the read-out, and how units and unequal lengths are handled
    readout : keywords for `Encoder.embed`, added to the probe's
    new_lengths : "resampled" or "same_rate", for series well outside the training lengths
    time_axis : 1 for (n, length, channels), or 2 to confirm (n, channels, length)
    device : "auto", "cpu", "cuda", ...
    random_state : seeds the padding of unequal series
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        series = self._start(X)
        self._n_features_out = next(self._features(series[:1])).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        return _gathered(self._new_series(X), self._features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class CauKerClassifier(ClassifierMixin, _Embedding):
    """A classifier on an encoder's embeddings. X and most settings are as in `CauKerTransformer`.

    Parameters
    ----------
    classifier : "banded", "ridge", "logistic", "forest", "svm" or an estimator, for the probe's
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
        new_lengths: str | None = None,
        time_axis: int | None = None,
        classifier: str | BaseEstimator | None = None,
        fine_tune_epochs: int = 0,
        learning_rate: float = 2e-4,
        batch_size: int = 256,
        device: str = "auto",
        random_state: Seed = PAPER_SEED,
    ) -> None:
        super().__init__(
            encoder,
            probe=probe,
            readout=readout,
            new_lengths=new_lengths,
            time_axis=time_axis,
            device=device,
            random_state=random_state,
        )
        self.classifier = classifier
        self.fine_tune_epochs = fine_tune_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any) -> Self:
        self._check_fine_tuning()
        self.__dict__.pop("classifier_", None)
        series = self._start(X)
        if isinstance(self.classifier, str):
            self.probe_ = replace(self.probe_, classifier=self.classifier)
        y = column_or_1d(y.cpu() if isinstance(y, torch.Tensor) else y, warn=True)
        if len(y) != len(series):
            raise InputError(f"X has {len(series)} series, and y has {len(y)} labels")
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {y[0]}")

        self.loss_curve_: list[float] = []
        if self.fine_tune_epochs:
            if not isinstance(self.encoder_, Encoder):
                raise InputError("fine_tune_epochs needs an encoder that `load` opens")
            self.loss_curve_ = fine_tune(
                self.encoder_,
                self.preparation_.prepared(series),
                codes,
                epochs=self.fine_tune_epochs,
                learning_rate=self.learning_rate,
                batch_size=self.batch_size,
                seed=self.seed_,
            )
        if isinstance(self.classifier, str | None):
            classifier = self.probe_.new_classifier(self.encoder_, self.seed_)
        else:
            classifier = clone(self.classifier)
        features = _gathered(series, self._features)
        with threadpool_limits(1 if len(series) < MIN_THREADED_ROWS else None, "blas"):
            self.classifier_ = classifier.fit(features, codes)
        return self

    def predict(self, X: Any) -> np.ndarray:
        codes = self._classify("predict", X)
        return self.classes_[codes]

    def _has_probabilities(self) -> bool:
        if hasattr(self, "classifier_"):
            return hasattr(self.classifier_, "predict_proba")
        if isinstance(self.classifier, str | None):
            return (self.classifier or self.probe) != "svm"
        return hasattr(self.classifier, "predict_proba")

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the order of `classes_`. The SVM has none."""
        return self._classify("predict_proba", X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def _classify(self, method: str, X: Any) -> np.ndarray:
        parts = []
        for features in self._features(self._new_series(X)):
            with threadpool_limits(1, "blas"):
                parts.append(getattr(self.classifier_, method)(features))
        return np.concatenate(parts)

    def _check_fine_tuning(self) -> None:
        checks.whole("fine_tune_epochs", self.fine_tune_epochs, 0)
        checks.whole("batch_size", self.batch_size, 2)
        checks.number("learning_rate", self.learning_rate, above=0)


def _gathered(series: Series, chunks: Callable[[Series], Iterator[np.ndarray]]) -> np.ndarray:
    whole = None
    for start, features in zip(range(0, len(series), CHUNK), chunks(series), strict=True):
        if whole is None:
            whole = np.empty((len(series), features.shape[1]), features.dtype)
        whole[start : start + CHUNK] = features
    assert whole is not None
    return whole
