"""Networks, pretraining objectives, weights and scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cauker.models.encoder import Encoder
    from cauker.models.estimators import CauKerClassifier, CauKerTransformer
    from cauker.models.mantis import Mantis, MantisV2
    from cauker.models.moment import Moment
    from cauker.models.pyramid import Pyramid
    from cauker.models.weights import load

__all__ = [
    "CauKerClassifier",
    "CauKerTransformer",
    "Encoder",
    "Mantis",
    "MantisV2",
    "Moment",
    "Pyramid",
    "load",
]

_MODULES = {
    "CauKerClassifier": "estimators",
    "CauKerTransformer": "estimators",
    "Encoder": "encoder",
    "Mantis": "mantis",
    "MantisV2": "mantis",
    "Moment": "moment",
    "Pyramid": "pyramid",
    "load": "weights",
}


def __getattr__(name: str) -> Any:
    # Loading a network must not pay for importing scikit-learn.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
