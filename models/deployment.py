"""A fitted classifier as one plain torch module, from raw series to probabilities, and as ONNX."""

import copy
import json
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from cauker.errors import InputError
from cauker.evaluation.preparation import Preparation
from cauker.evaluation.ridge import Ridge
from cauker.files import atomic_path
from cauker.models.encoder import Encoder


class SeriesClassifier(nn.Module):
    """From (batch, length) or (batch, channels, length) to (batch, classes) probabilities.

    Series are in the training series' units, with no gaps, and of lengths like theirs. The units
    and the linear model are in float64, as in the estimator.
    """

    level: Tensor
    scale: Tensor

    def __init__(
        self,
        encoder: Any,
        readout: dict[str, Any],
        preparation: Preparation,
        classifier: Any,
        channels: int,
    ) -> None:
        super().__init__()
        if not isinstance(encoder, Encoder):
            raise InputError("only an encoder that `load` opens can become part of a torch module")
        self.encoder, self.channels = copy.deepcopy(encoder).cpu(), channels
        self.reader = self.encoder.reader(**readout)
        self.padded_length = preparation.padded_length
        units = preparation.units
        level, scale = (units.origin + units.mean, units.scale) if units else (0.0, 1.0)
        self.register_buffer("level", torch.tensor(np.asarray(level, float)))
        self.register_buffer("scale", torch.tensor(np.asarray(scale, float)))
        weight, bias = _logits_of(classifier)
        self.head = nn.utils.skip_init(nn.Linear, *weight.shape[::-1], dtype=torch.float64)
        self.head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        self.eval().requires_grad_(False)

    def logits(self, series: Tensor) -> Tensor:
        """(batch, classes), before the softmax, which flattens a confident answer's gradient."""
        series = series[:, None] if series.ndim == 2 else series
        if series.ndim != 3 or series.shape[1] != self.channels:
            raise InputError(
                f"series must be (batch, {self.channels}, length), not {tuple(series.shape)}"
            )
        series = (series.double() - self.level) / self.scale
        if self.padded_length is not None and self.padded_length > series.shape[2]:
            series = F.pad(series, (0, self.padded_length - series.shape[2]))
        return self.head(self.reader.differentiable(series).double())

    def forward(self, series: Tensor) -> Tensor:
        return self.logits(series).softmax(1).float()


def _logits_of(classifier: Any) -> tuple[np.ndarray, np.ndarray]:
    """The (classes, features) weights and (classes,) bias that come before its softmax."""
    if isinstance(classifier, Ridge):
        return (
            classifier.sharpness_ * classifier.coef_,
            classifier.sharpness_ * classifier.intercept_,
        )
    match [step for _, step in classifier.steps] if isinstance(classifier, Pipeline) else None:
        case [
            StandardScaler(with_mean=True, with_std=True) as scaler,
            LogisticRegression() as model,
        ]:
            weight = model.coef_.astype(float) / scaler.scale_
            bias = model.intercept_ - weight @ scaler.mean_
            # With two classes, scikit-learn leaves out the first, whose logit is 0.
            first = len(model.classes_) - len(bias)
            return np.pad(weight, ((first, 0), (0, 0))), np.pad(bias, (first, 0))
    raise InputError("only the banded, ridge and logistic classifiers can become a torch module")


def write_onnx(
    module: SeriesClassifier, path: str | Path, *, length: int, classes: np.ndarray
) -> None:
    """For (batch, channels, `length`) float32 at any batch size. The file lists the `classes`."""
    if find_spec("onnxscript") is None:
        raise InputError("writing ONNX needs the onnx extra: pip install '.[onnx]' in a clone")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's, about itself
        program: Any = torch.onnx.export(
            module,
            (torch.zeros(2, module.channels, length),),
            input_names=["series"],
            output_names=["probabilities"],
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            dynamo=True,
            verbose=False,
        )
    program.model.metadata_props["classes"] = json.dumps(classes.tolist(), default=str)
    with atomic_path(Path(path).expanduser()) as partial:
        program.save(partial, external_data=False)
