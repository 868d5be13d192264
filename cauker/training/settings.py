"""A run's settings, checked once before any work starts. Nothing here imports torch.

configs/train.yaml holds the defaults and says what each setting means.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from cauker import checks
from cauker.errors import InputError

MAX_DEVICES = 64
MAX_NODES = 4096
MAX_BATCH_SIZE = 2**20
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True, kw_only=True)
class TrainerSettings:
    """The `trainer` block: how long a run is, and where it runs."""

    max_steps: int | None
    max_epochs: int | None
    max_seconds: float | None
    default_epochs: int | None
    accelerator: str
    devices: int
    num_nodes: int
    accumulate_grad_batches: int
    precision: str
    compile: bool | Literal["auto"]

    @classmethod
    def of(cls, block: Mapping[str, Any]) -> Self:
        compiles = block["compile"]
        if compiles != "auto" and not isinstance(compiles, bool):
            raise InputError(f"trainer.compile must be auto, true or false, not {compiles!r}")
        return cls(
            max_steps=checks.optional_whole("trainer.max_steps", block["max_steps"]),
            max_epochs=checks.optional_whole("trainer.max_epochs", block["max_epochs"]),
            max_seconds=None if block["max_time"] is None else duration(block["max_time"]),
            default_epochs=checks.optional_whole("trainer.default_epochs", block["default_epochs"]),
            accelerator=checks.choice(
                "trainer.accelerator", block["accelerator"], ("auto", "cpu", "cuda", "gpu")
            ),
            devices=checks.whole("trainer.devices", block["devices"], most=MAX_DEVICES),
            num_nodes=checks.whole("trainer.num_nodes", block["num_nodes"], most=MAX_NODES),
            accumulate_grad_batches=checks.whole(
                "trainer.accumulate_grad_batches", block["accumulate_grad_batches"]
            ),
            precision=checks.choice(
                "trainer.precision", block["precision"], ("auto", "float32", "bfloat16")
            ),
            compile=compiles,
        )

    @property
    def world_size(self) -> int:
        return self.devices * self.num_nodes


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    """The `score` block: whether a run scores itself, and when it takes snapshots."""

    enabled: bool
    every_steps: int | None
    every_epochs: int | None

    @classmethod
    def of(cls, block: Mapping[str, Any]) -> Self:
        return cls(
            enabled=bool(block["enabled"]),
            every_steps=checks.optional_whole("score.every_steps", block["every_steps"]),
            every_epochs=checks.optional_whole("score.every_epochs", block["every_epochs"]),
        )


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    seed: int
    batch_size: int
    keep: Literal["last", "best_epoch"]
    checkpoint_every: int
    checkpoint_minutes: int
    keep_checkpoints: int | None
    log_every: int
    progress: bool
    trainer: TrainerSettings
    score: ScoreSettings
    config: Mapping[str, Any]
    """All of it, to be recorded, and for the blocks that `build` turns into objects."""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        seed = checks.seed(config["seed"])
        return cls(
            seed=seed,
            batch_size=checks.whole("batch_size", config["batch_size"], most=MAX_BATCH_SIZE),
            keep=checks.choice("keep", config["keep"], ("last", "best_epoch")),
            checkpoint_every=checks.whole("checkpoint_every", config["checkpoint_every"]),
            checkpoint_minutes=checks.whole("checkpoint_minutes", config["checkpoint_minutes"]),
            keep_checkpoints=checks.optional_whole("keep_checkpoints", config["keep_checkpoints"]),
            log_every=checks.whole("log_every", config["log_every"]),
            progress=bool(config["progress"]),
            trainer=TrainerSettings.of(config["trainer"]),
            score=ScoreSettings.of(config["score"]),
            config={**config, "seed": seed},
        )


def duration(value: Any) -> float:
    """Seconds from 90, "90s", "20m", "2.5h", "1d" or Lightning's "DD:HH:MM:SS"."""
    seconds = 0.0
    if match := re.fullmatch(r"(\d+\.?\d*)([smhd]?)", str(value)):
        seconds = float(match[1]) * UNIT_SECONDS[match[2] or "s"]
    elif match := re.fullmatch(r"(\d+):(\d+):(\d+):(\d+)", str(value)):
        for part, unit in zip(match.groups(), "dhms", strict=True):
            seconds += int(part) * UNIT_SECONDS[unit]
    if not seconds:
        raise InputError(f"trainer.max_time must be like 90s, 20m, 2.5h or 1d, not {value!r}")
    return seconds
