"""Which objective a run gets.

The first of these decides: `objective=`, a `model=` that names one in its defaults, the
architecture of `weights=`, and last the contrastive objective. Hydra alone cannot do this. It would
merge a model's objective with the chosen one, and it does not know what the weights hold. So its
config is a draft, which is composed again where needed.
"""

import inspect
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from cauker.cli.hydra_entry import is_shipped_model, resolved
from cauker.training.build import locate
from cauker.training.folder import MOVED

MODELS_OBJECTIVE = "objective@model.objective"
"""Hydra's name for the `/objective: NAME` in a model's defaults."""


def accept_any_objective_setting() -> None:
    """Let `objective.NAME=` through the draft. The final objective refuses what it lacks."""
    draft = OmegaConf.create({"objective": {}})
    OmegaConf.set_struct(draft.objective, False)
    ConfigStore.instance().store(group="hydra/draft", name="objective", node=draft)


def with_objective(draft: DictConfig, weights_architecture: str | None) -> dict[str, Any]:
    """The final config, plain and resolved."""
    launch = HydraConfig.get()
    overrides, choices = list(launch.overrides.task), launch.runtime.choices
    given = {text.lstrip("+").partition("=")[0] for text in overrides}
    follows_weights = (
        weights_architecture is not None
        and is_shipped_model(weights_architecture)
        and is_shipped_model(choices["model"])
        and not given & {"model", "objective._target_"}
    )
    added = []
    if choices["objective"] is not None:
        if choices.get(MODELS_OBJECTIVE) is not None:
            added = [f"~{MODELS_OBJECTIVE}"]
    elif follows_weights:
        added = [f"model={weights_architecture}"]
    elif "_target_" not in draft.objective:
        added = ["objective=contrastive"]

    config = resolved(hydra.compose(launch.job.config_name, overrides + added) if added else draft)
    if (target := config["objective"].get("_target_")) in MOVED:  # a file written for 0.1.0
        config["objective"]["_target_"] = MOVED[target]
    if "objective._target_" in given:
        config["objective"] = _without_leftovers(config["objective"], given)
    return config


def _without_leftovers(objective: dict[str, Any], given: set[str]) -> dict[str, Any]:
    """Drop the settings of the objective that `_target_` replaced, unless the class takes them."""
    parameters = inspect.signature(locate(objective["_target_"])).parameters
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return objective
    return {
        name: value
        for name, value in objective.items()
        if name in parameters or f"objective.{name}" in given
    }
