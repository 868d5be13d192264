"""scikit-learn estimators over any encoder that `load` opens.

They use the benchmark's probes, so a score measured there is the score that a user gets. Each fit
takes its own copy of the encoder: one that the user passed in is never moved or tuned.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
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
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from cauker import checks
from cauker.data.series import Series, as_series, channel_names, chosen, longest
from cauker.device import choose_device, device_of
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.fitted import FittedProbe
from cauker.evaluation.own_encoder import suited
from cauker.evaluation.probe import PAPER_SEED, Probe
from cauker.models.deployment import SeriesClassifier, write_onnx
from cauker.models.encoder import Encoder
from cauker.models.fine_tuning import fine_tune
from cauker.models.labels import checked_labels, series_weights
from cauker.models.pickles import current_state, stored_state
from cauker.models.weights import load

DEFAULT_ENCODER = "pretrained"
DEFAULT_PROBE = "best"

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
        state = dict(super().__getstate__())
        state.pop("_fitted", None)
        return stored_state(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(current_state(state))
        if isinstance(encoder := getattr(self, "encoder_", None), Encoder):
            with suppress(InputError):  # this host lacks the device, so the CPU serves
                encoder.to(choose_device(self.device))

    def _start(self, X: Any) -> Series:
        """Open the encoder and the probe, and return the series."""
        self.__dict__.pop("_fitted", None)
        self.channel_names_ = channel_names(X)
        series = self._series(X, reset=True)
        self.channels_, self.length_ = len(series[0]), longest(series)
        probe = Probe.of(self.probe)
        readout = {**probe.readout, **(self.readout or {})}
        self.probe_ = replace(probe, readout={k: v for k, v in readout.items() if v is not None})
        drawn = check_random_state(self.random_state).randint(2**31 - 1)
        self.seed_ = int(self.random_state if isinstance(self.random_state, Integral) else drawn)
        self.encoder_, self.probe_ = suited(self._opened_encoder(), self.probe_)
        return series

    def _opened_encoder(self) -> Any:
        given = load(self.encoder) if isinstance(self.encoder, str | Path) else self.encoder
        if not isinstance(given, torch.nn.Module):
            return given
        own: Any = copy.deepcopy(given) if given is self.encoder else given
        return own.to(choose_device(self.device)).eval()

    @cached_property
    def _fitted(self) -> FittedProbe:
        return FittedProbe(
            embed=self.probe_.embedding(self.encoder_),
            preparation=self.preparation_,
            on_cpu=device_of(self.encoder_).type == "cpu",
        )

    def _through(self, function: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        series = self._new_series(X)
        # `new_lengths` describes the series at hand, so it may be set after fitting.
        probe = replace(self.probe_, new_lengths=self.new_lengths or self.probe_.new_lengths)
        preparation = replace(self.preparation_, new_lengths=probe.new_lengths)
        return replace(self._fitted, preparation=preparation).through(function, series)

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
        self.preparation_ = self.probe_.preparation(series, seed=self.seed_)
        self._n_features_out = self._fitted.features(series[:1]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._through(lambda features: features, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _offers(method: str, *, lacking: str) -> Callable[[Any], bool]:
    """Whether an estimator's classifier has `method`, which of ours only `lacking` has not."""

    def check(model: Any) -> bool:
        classifier = getattr(model, "classifier_", model.classifier)
        if isinstance(classifier, str | None):
            return (classifier or model.probe) != lacking
        return hasattr(classifier, method)

    return check


class CauKerClassifier(ClassifierMixin, _Embedding):
    """A classifier on an encoder's embeddings. X and most settings are as in `CauKerTransformer`.

    Parameters
    ----------
    classifier : "banded", "ridge", "logistic", "forest", "svm" or an estimator, for the probe's
    class_weight : "balanced", or a weight for each label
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
        class_weight: str | dict[Any, float] | None = None,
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
        self.class_weight = class_weight
        self.fine_tune_epochs = fine_tune_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A series of weight 0 is left out altogether."""
        self._check_fine_tuning()
        self.__dict__.pop("classifier_", None)
        series = self._start(X)
        if isinstance(self.classifier, str):
            self.probe_ = replace(self.probe_, classifier=self.classifier)
        y = checked_labels(y, len(series))
        weights = series_weights(y, self.class_weight, sample_weight)
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            series, y, weights = chosen(series, kept), y[kept], weights[kept]
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {y[0]}")
        classifier = self._new_classifier(is_weighted=weights is not None)
        self.preparation_ = self.probe_.preparation(series, seed=self.seed_)
        self.loss_curve_ = self._fine_tune(series, codes, weights) if self.fine_tune_epochs else []
        self.classifier_ = self._fitted.fit(
            classifier, series, codes, sample_weight=weights, progress=True
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        codes = self._classify("predict", X)
        return self.classes_[codes]

    @available_if(_offers("predict_proba", lacking="svm"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the order of `classes_`. The SVM has none."""
        return self._classify("predict_proba", X)

    @available_if(_offers("decision_function", lacking="forest"))
    def decision_function(self, X: Any) -> np.ndarray:
        """(n, classes) scores, or for two classes (n,), positive for the second."""
        return self._classify("decision_function", X)

    def to_torch(self) -> SeriesClassifier:
        """A plain torch module of its own, on the CPU, from raw series to probabilities."""
        check_is_fitted(self)
        parts = self.encoder_, self.probe_.readout, self.preparation_, self.classifier_
        return SeriesClassifier(*parts, channels=self.channels_)

    def to_onnx(self, path: str | Path, *, length: int | None = None) -> None:
        """Write that module for any batch size, at `length` or else the longest in training."""
        module = self.to_torch()
        length = checks.whole("length", self.length_ if length is None else length)
        write_onnx(module, path, length=length, classes=self.classes_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def _classify(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._through(getattr(self.classifier_, method), X)

    def _new_classifier(self, *, is_weighted: bool) -> Any:
        if isinstance(self.classifier, str | None):
            classifier = self.probe_.new_classifier(self.encoder_, self.seed_, self.channels_)
        else:
            classifier = clone(self.classifier)
        last = classifier[-1] if isinstance(classifier, Pipeline) else classifier
        if is_weighted and not has_fit_parameter(last, "sample_weight"):
            raise InputError(f"{type(last).__name__} takes no class_weight or sample_weight")
        return classifier

    def _fine_tune(self, series: Series, codes: np.ndarray, weights: Any) -> list[float]:
        if not isinstance(self.encoder_, Encoder):
            raise InputError("fine_tune_epochs needs an encoder that `load` opens")
        return fine_tune(
            self.encoder_,
            self.preparation_.prepared(series),
            codes,
            weights=weights,
            epochs=self.fine_tune_epochs,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            seed=self.seed_,
        )

    def _check_fine_tuning(self) -> None:
        checks.whole("fine_tune_epochs", self.fine_tune_epochs, 0)
        checks.whole("batch_size", self.batch_size, 2)
        checks.number("learning_rate", self.learning_rate, above=0)
