"""What a pickled estimator holds: versioned plain data, which names none of our modules.

Each of our objects is stored as {"cauker": its kind, "fields": ...}, and a network as its settings
and arrays. Users' own networks, functions and classifiers, and scikit-learn's, pickle themselves.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from cauker.errors import InputError
from cauker.evaluation.forest import Forest
from cauker.evaluation.own_encoder import OwnEncoder
from cauker.evaluation.preparation import Preparation, Units
from cauker.evaluation.probe import RELEASED_SETTINGS, Probe
from cauker.evaluation.ridge import Ridge
from cauker.evaluation.svm import SearchedSVM
from cauker.models.custom import CustomEncoder
from cauker.models.encoder import Encoder
from cauker.models.weights import ARCHITECTURES, build

FORMAT_VERSION = 2
KINDS: dict[str, Any] = {
    "probe": Probe,
    "preparation": Preparation,
    "units": Units,
    "ridge": Ridge,
    "forest": Forest,
    "svm": SearchedSVM,
    "own encoder": OwnEncoder,
}
KIND_OF = {kind: name for name, kind in KINDS.items()}


def stored_state(state: dict[str, Any]) -> dict[str, Any]:
    return {name: _stored(each) for name, each in state.items()} | {
        "format_version": FORMAT_VERSION
    }


def current_state(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes from what any version stored, so that it predicts as it did."""
    state = dict(state)
    version = state.pop("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"this estimator has format version {version}, and this CauKer reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    if version == 1:
        return _from_version_1(state)
    return {name: _opened(each) for name, each in state.items()}


def _stored(value: Any) -> Any:
    if type(value) in ARCHITECTURES.values():
        return {"cauker": "network", "fields": _network_fields(value)}
    if isinstance(value, Encoder) and value.device.type != "cpu":
        value = copy.deepcopy(value).cpu()  # so that a host with no GPU can open it
    if type(value) is CustomEncoder:
        fields = {"length": value.length, "arguments": value.settings()["arguments"]}
        return {"cauker": "own network", "fields": fields | {"network": value.network}}
    if type(value) in KIND_OF:
        fields = {name: _stored(each) for name, each in vars(value).items()}
        return {"cauker": KIND_OF[type(value)], "fields": fields}
    return value


def _opened(value: Any) -> Any:
    if not isinstance(value, dict) or value.keys() != {"cauker", "fields"}:
        return value
    kind, fields = value["cauker"], value["fields"]
    if kind == "network":
        return _network(**fields)
    if kind == "own network":
        return CustomEncoder(**fields, rebuild=None).eval()
    opened = object.__new__(KINDS[kind])
    vars(opened).update({name: _opened(each) for name, each in fields.items()})
    return opened


def _network_fields(encoder: Encoder) -> dict[str, Any]:
    weights = {name: each.cpu().float().numpy() for name, each in encoder.state_dict().items()}
    return {"settings": encoder.settings(), "weights": weights, "probe": encoder.default_probe}


def _network(settings: dict[str, Any], weights: dict[str, np.ndarray], probe: str) -> Encoder:
    encoder = build(settings)
    encoder.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
    encoder.default_probe = probe
    return encoder


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It held our objects, took values as given at any length, and averaged the longest down."""
    for name, value in state.items():
        if type(value) in ARCHITECTURES.values():
            state[name] = _network(**_network_fields(value))
    state |= {"new_lengths": None, "time_axis": None}
    if "classifier" in state:
        state["class_weight"] = None
    if "encoder_" in state:
        probe, encoder = state["probe_"], state["encoder_"]
        readout = probe.readout | {"max_length": encoder.longest}
        probe = replace(probe, **RELEASED_SETTINGS, readout=readout)
        preparation = probe.preparation(np.empty((1, 1, state["length_"])), seed=state["seed_"])
        state |= {"probe_": probe, "preparation_": preparation, "channel_names_": None}
        state["time_axis"] = 2
    if isinstance(ridge := state.get("classifier_"), Ridge):
        # Its coefficients were those of the standardised features.
        ridge.coef_ = ridge.coef_.T / ridge.scale_
        ridge.intercept_ = ridge.intercept_ - ridge.coef_ @ ridge.mean_
        del ridge.scale_, ridge.mean_
    return state
