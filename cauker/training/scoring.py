"""A run scores its own weights, its untrained control and its snapshots.

Snapshots are scored after training, not when they are taken: the other ranks would stand idle,
and a failure to score would cost the training.
"""

import json
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger

from cauker.evaluation import evaluate
from cauker.evaluation.probe import Probe
from cauker.evaluation.results import table
from cauker.training.build import build
from cauker.training.fit import choose_device
from cauker.training.folder import RunFolder, by_step
from cauker.training.plan import optional_count
from cauker.training.processes import Place
from cauker.training.supervisor import TRAINING_RECORD


def prepare(config: Mapping[str, Any]) -> Any:
    """Open the archive and check the settings, so that a mistake shows before the training."""
    Probe.of(config["probe"])
    optional_count("score.jobs", config["score"]["jobs"])
    return build(config["score"]["data"])


def score(
    config: Mapping[str, Any], folder: RunFolder, archive: Any, logger: Logger | None
) -> None:
    device = choose_device(config["trainer"], Place())
    snapshots = {path.name: path for path in by_step(folder.snapshots).values()}
    summaries = {}
    for stage, path in {"untrained": folder.model, **snapshots, "final": folder.model}.items():
        encoder = build(config["loader"], path).to(device)
        training = json.loads((path / TRAINING_RECORD).read_bytes())
        if stage == "untrained":
            encoder, training = encoder.untrained(config["seed"]), dict.fromkeys(training, 0)
        summaries[stage] = evaluate(
            encoder,
            archive=archive,
            probe=config["probe"],
            out=folder.scores / stage,
            jobs=config["score"]["jobs"],
            extra={"training": training},
            progress=config["progress"],
        )
        if logger is not None:
            accuracy = {"accuracy": summaries[stage]["mean_accuracy"]}
            logger.log_metrics(accuracy, step=training["steps"])
    print(table({"trained": summaries["final"], "untrained": summaries["untrained"]}), flush=True)
