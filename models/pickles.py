"""Bring the state of a pickled estimator up to date, so that it predicts as it did."""

from dataclasses import replace
from typing import Any

import numpy as np

from cauker.errors import InputError
from cauker.evaluation.probe import RELEASED_SETTINGS

FORMAT_VERSION = 2


def current_state(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    version = state.pop("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"this estimator has format version {version}, and this CauKer reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    return _from_version_1(state) if version == 1 else state


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It took values as given and series of any length, and averaged the longest down."""
    state |= {"new_lengths": None, "time_axis": None}
    if "encoder_" in state:
        probe, encoder = state["probe_"], state["encoder_"]
        readout = probe.readout | {"max_length": encoder.longest}
        probe = replace(probe, **RELEASED_SETTINGS, readout=readout)
        preparation = probe.preparation(np.empty((1, 1, state["length_"])), seed=state["seed_"])
        state |= {"probe_": probe, "preparation_": preparation, "channel_names_": None}
        state["time_axis"] = 2
    return state
