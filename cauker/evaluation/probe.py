"""A probe: how series reach a frozen encoder, what is read out, and what classifies it."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from omegaconf import OmegaConf
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cauker.checks import choice
from cauker.data.series import Series, lengths
from cauker.encoder import GroupedEncoder, ReadingEncoder, SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.forest import Forest
from cauker.evaluation.preparation import NEW_LENGTHS, Preparation, Units
from cauker.evaluation.ridge import Ridge
from cauker.evaluation.svm import SearchedSVM

PAPER_SEED = 42
CLASSIFIERS = ("paper", "forest", "svm", "logistic", "ridge", "banded")
RELEASED_SETTINGS: dict[str, Any] = {"units": "given", "new_lengths": "keep"}
"""What a probe did that was stored before these were settings."""


@dataclass(frozen=True, kw_only=True)
class Probe:
    name: str = "custom"
    classifier: str = "paper"
    """One of `CLASSIFIERS`. "paper" is the one that the encoder's authors used."""
    ragged: str = "pad"
    """Series of unequal length are padded to the longest ("pad") or left alone ("keep")."""
    units: str = "learned"
    """Each channel loses the training split's level and scale ("learned"), or not ("given")."""
    new_lengths: str = "refuse"
    """One of `NEW_LENGTHS`: how to read series well outside the training lengths."""
    readout: dict[str, Any] = field(default_factory=dict)
    """Keywords for the encoder's `embed`."""

    def __post_init__(self) -> None:
        choice("classifier", self.classifier, CLASSIFIERS)
        choice("ragged", self.ragged, ("pad", "keep"))
        choice("units", self.units, ("learned", "given"))
        choice("new_lengths", self.new_lengths, NEW_LENGTHS)

    @classmethod
    def of(cls, probe: "Probe | str | Mapping[str, Any]") -> "Probe":
        """From the name of a file in configs/probe, or from such a file's settings."""
        if isinstance(probe, Probe):
            return probe
        settings: Any
        if isinstance(probe, str):
            settings = deepcopy(_shipped_settings(probe))
        else:
            settings = OmegaConf.to_container(OmegaConf.create(dict(probe)), resolve=True)
        if unknown := set(settings) - set(asdict(cls())):
            raise InputError(f"a probe has no setting {', '.join(sorted(unknown))}")
        readout = settings.pop("readout", None) or {}
        return cls(**settings, readout={k: v for k, v in readout.items() if v is not None})

    def preparation(self, training: Series, *, seed: int, pad_to: int = 0) -> Preparation:
        """What this probe learns from the training series alone. Padding reaches `pad_to`."""
        known = np.sort(lengths(training)).tolist()
        return Preparation(
            units=Units.of(training) if self.units == "learned" else None,
            shortest=known[0],
            usual=known[len(known) // 2],
            longest=known[-1],
            new_lengths=self.new_lengths,
            padded_length=max(known[-1], pad_to) if self.ragged == "pad" else None,
            seed=seed,
        )

    def classifier_name(self, encoder: SeriesEncoder) -> str:
        return encoder.paper_classifier if self.classifier == "paper" else self.classifier

    def new_classifier(self, encoder: SeriesEncoder, seed: int, channels: int = 1) -> BaseEstimator:
        match self.classifier_name(encoder):
            case "forest":
                return Forest(seed=seed)
            case "svm":
                return SearchedSVM()
            case "logistic":
                return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            case "banded" if isinstance(encoder, ReadingEncoder):
                return Ridge(groups=encoder.reader(**self.readout).groups(channels))
            case "banded" if isinstance(encoder, GroupedEncoder):
                return Ridge(groups=encoder.feature_groups(**self.readout))
            case "ridge" | "banded":
                return Ridge()
            case other:
                raise InputError(f"the encoder's paper_classifier, {other!r}, is not one of ours")

    def embedding(self, encoder: SeriesEncoder) -> Callable[[Series], np.ndarray]:
        """The function from prepared series to their (n, features) float32."""
        reader = encoder.reader(**self.readout) if isinstance(encoder, ReadingEncoder) else None

        def features(series: Series) -> np.ndarray:
            embedded = reader(series) if reader else encoder.embed(series, **self.readout)
            found = torch.as_tensor(embedded).cpu().numpy()
            if not np.isfinite(found).all():
                raise InputError("the encoder gives NaN or inf. Its weights may have diverged")
            return found

        return features


@cache
def _shipped_settings(name: str) -> Any:
    folder = files("cauker.configs") / "probe"
    shipped = {path.name.removesuffix(".yaml"): path for path in folder.iterdir()}
    del shipped["auto"]  # only the commands can resolve it
    choice("probe", name, sorted(shipped))
    config: Any = OmegaConf.create(shipped[name].read_text(encoding="utf-8"))
    inherited = [_shipped_settings(each) for each in config.pop("defaults", []) if each != "_self_"]
    return OmegaConf.to_container(OmegaConf.merge(*inherited, config))


def default_probe(encoder: object) -> str:
    """The name of the probe that scores `encoder` when none is chosen."""
    return getattr(encoder, "default_probe", "paper")
