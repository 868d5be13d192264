"""A run scores its own weights, its untrained control, any that it started from and its snapshots.

Snapshots are scored after training, not when they are taken: the other ranks would stand idle,
and a failure to score would cost the training.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
from lightning.pytorch.loggers import Logger

from cauker.checks import optional_whole
from cauker.errors import InputError
from cauker.evaluation import evaluate
from cauker.evaluation.probe import Probe
from cauker.evaluation.results import table
from cauker.training.build import build
from cauker.training.fit import rank_device
from cauker.training.folder import TRAINING_RECORD, RunFolder, by_step
from cauker.training.processes import RankInfo
from cauker.training.settings import TrainerSettings
from cauker.training.start import describe_start, initial_encoder, saved_encoder


def prepare(config: Mapping[str, Any]) -> Any:
    """Open the archive and check the settings, so that a mistake shows before the training."""
    probe = Probe.of(config["probe"])
    optional_whole("score.jobs", config["score"]["jobs"])
    archive = build(config["score"]["data"])
    if not RunFolder(config["out"]).model.exists():
        _try_readout(config, probe)
    return archive


def _try_readout(config: Mapping[str, Any], probe: Probe) -> None:
    """Embed two series as the probe will, which a layer that the model lacks would stop."""
    device = rank_device(TrainerSettings.of(config["trainer"]), RankInfo())
    encoder = initial_encoder(config).to(device)
    series = torch.linspace(-1, 1, 2 * encoder.length).view(2, -1)
    try:
        encoder.embed(series, **{**probe.readout, "batch_size": 2})
    except (InputError, RuntimeError) as error:
        raise InputError(f"probe={probe.name} could not score this model: {error}") from error


def _start_is_unchanged(config: Mapping[str, Any], folder: RunFolder) -> bool:
    """They may be a checkpoint that another run has pruned meanwhile."""
    with suppress(InputError):
        if describe_start(config) == folder.record().get("start"):
            return True
    print(f"{config['weights']} is gone or has changed, so the start is not scored", flush=True)
    return False


def score(
    config: Mapping[str, Any], folder: RunFolder, archive: Any, logger: Logger | None
) -> None:
    device = rank_device(TrainerSettings.of(config["trainer"]), RankInfo())
    snapshots = {path.name: path for path in by_step(folder.snapshots).values()}
    controls: dict[str, Any] = {"untrained": folder.model}
    if config["weights"] is not None and _start_is_unchanged(config, folder):
        controls = {"start": str(config["weights"]), **controls}
    no_training = dict.fromkeys(json.loads((folder.model / TRAINING_RECORD).read_bytes()), 0)
    summaries = {}
    for stage, path in {**controls, **snapshots, "final": folder.model}.items():
        encoder = saved_encoder(config, path).to(device)
        training = no_training
        if stage not in controls:
            training = json.loads((path / TRAINING_RECORD).read_bytes())
        if stage == "untrained":
            encoder = encoder.untrained(config["seed"])
        summaries[stage] = evaluate(
            encoder,
            archive=archive,
            probe=config["probe"],
            out=folder.scores / stage,
            jobs=config["score"]["jobs"],
            extra={"training": training},
            progress=config["progress"],
        )
        # Step 0 of the curve is where this run began.
        if logger is not None and not (stage == "untrained" and "start" in controls):
            accuracy = {"accuracy": summaries[stage]["mean_accuracy"]}
            logger.log_metrics(accuracy, step=training["steps"])
    columns = {"trained": summaries["final"], **{stage: summaries[stage] for stage in controls}}
    print(table(columns), flush=True)
