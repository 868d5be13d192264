"""A run's folder: what it holds, and whether a config may use it. Nothing here imports torch."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from cauker.errors import InputError
from cauker.files import (
    check_same_settings,
    flatten,
    occupied,
    read_record,
    write_json,
    write_text,
    writing,
)

FORMAT_VERSION = 1
BOOKKEEPING = (
    "out",
    "logger",
    "progress",
    "log_every",
    "checkpoint_every",
    "checkpoint_minutes",
    "keep_checkpoints",
    "score.enabled",
    "score.jobs",
)
"""Settings that change nothing a run learns or scores, and so may differ when it resumes."""
SCORING = ("score.data", "probe")
IMPLIED = {"probe.units": "given", "probe.new_lengths": "keep"}
"""What a config means if it is older than these settings. Any other that it lacks means null."""
MOVED = {
    f"cauker.models.{name}": f"cauker.models.objectives.{name}"
    for name in ("contrastive.Contrastive", "masked.Masked", "few_shot.FewShot")
}
TRAINING_RECORD = "training.json"
"""Beside saved weights: the steps, series and seconds that made them."""
RESULTS = ("metrics.csv", "checkpoints", "snapshots", "model", "scores")
LONGEST_NAME = 150
LOCK_WAIT_SECONDS = 3
"""Time for a process that was just killed to let go."""


def is_under(name: str, prefixes: Sequence[str]) -> bool:
    return any(name == prefix or name.startswith(f"{prefix}.") for prefix in prefixes)


def _without(settings: Mapping[str, Any], prefixes: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not is_under(name, prefixes)}


def cell_name(overrides: Sequence[str]) -> str:
    """The folder of a sweep's cell. Unlike Hydra's job number, it stays when the sweep grows."""
    pairs = [text.lstrip("+").partition("=")[::2] for text in overrides]
    pairs = sorted(pair for pair in pairs if not is_under(pair[0], BOOKKEEPING))
    # No "=" or ",": the path must pass through Hydra again, as in checkpoint=PATH.
    exact = [f"{setting}-{value}" for setting, value in pairs]
    name = "+".join(re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII) for text in exact)
    name = name[:LONGEST_NAME]
    if pairs and name.split("+") != exact:
        name += "+" + hashlib.sha256(repr(pairs).encode()).hexdigest()[:8]
    return name or "run"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.yaml"
        self.metrics, self.checkpoints, self.snapshots, self.model, self.scores = (
            self.path / name for name in RESULTS
        )
        self._record = self.path / "run.json"

    def record(self) -> dict[str, Any]:
        """The contents of run.json, or nothing before the first start."""
        if not self._record.exists():
            return {}
        return read_record(self._record, "a run", FORMAT_VERSION)

    def update(self, **fields: Any) -> None:
        write_json(self._record, {"format_version": FORMAT_VERSION, **self.record(), **fields})

    def check(self, config: Mapping[str, Any]) -> None:
        """Refuse to mix `config` with results that something else made. Writes nothing."""
        results = [name for name in RESULTS if (self.path / name).exists()]
        others = [*results, self.config.name] if self.config.exists() else results
        if others and not self.record():
            found = f"{', '.join(others)} but no run.json"
            raise occupied(self.path, f"{found}, so a run would write over something else")
        if not results:
            return
        try:
            before = IMPLIED | flatten(yaml.safe_load(self.config.read_bytes()))
        except (OSError, AttributeError, yaml.YAMLError) as error:
            raise InputError(f"{self.config} cannot be read: {error}") from error
        target = before.get("objective._target_")
        before["objective._target_"] = MOVED.get(str(target), target)
        now = IMPLIED | flatten(config)
        may_differ = BOOKKEEPING if self.is_scored() else BOOKKEEPING + SCORING
        check_same_settings(
            self.path, "a run", _without(before, may_differ), _without(now, may_differ)
        )

    def continued(self, config: Mapping[str, Any]) -> Mapping[str, Any]:
        """A run that was scored before probes learnt units and lengths goes on as it began."""
        with suppress(OSError, KeyError, TypeError, yaml.YAMLError):  # `check` names such faults
            stored = yaml.safe_load(self.config.read_bytes())["probe"]
            if "units" not in stored and self.is_scored():
                implied = {name.removeprefix("probe."): value for name, value in IMPLIED.items()}
                return {**config, "probe": config["probe"] | implied}
        return config

    def is_scored(self) -> bool:
        """Whether any dataset has been scored, after which the scoring settings are fixed."""
        return any(self.scores.glob("*/*"))

    def has_learned(self) -> bool:
        """Whether a start would go on from earlier steps."""
        return self.model.exists() or bool(by_step(self.checkpoints, ".ckpt"))

    def is_complete(self, *, with_scores: bool) -> bool:
        last = self.scores / "final" / "summary.json" if with_scores else self.model
        return self.record().get("status") == "finished" and last.exists()

    @contextmanager
    def claim(self, config: Mapping[str, Any], origin: Mapping[str, Any]) -> Iterator[None]:
        """Be the folder's only writer, and record how the work in it ends."""
        with writing(self.path), self._lock():
            self.check(config)
            self.update(**origin, status="running", error=None)
            write_text(self.config, yaml.safe_dump(dict(config), sort_keys=False))
            for parent in (self.path, self.checkpoints, self.snapshots, self.scores):
                for left_by_a_kill in parent.glob(".*.????????.partial"):
                    remove(left_by_a_kill)
            try:
                with writing(self.path):
                    yield
            except Exception as error:
                with suppress(InputError):  # the disk may be full, and the first error says more
                    self.update(status="failed", error=str(error) or repr(error))
                raise
            except BaseException:
                self.update(status="interrupted")
                raise
            self.update(status="finished")

    def note_failure(self, error: Exception) -> None:
        """Record a failure that the writer did not live to record."""
        with suppress(InputError, OSError), self._lock():
            if self.record().get("status") in ("running", "trained"):
                self.update(status="failed", error=str(error))

    def _lock(self) -> AbstractContextManager[Any]:
        from filelock import FileLock, Timeout

        try:
            return FileLock(self.path / ".lock").acquire(timeout=LOCK_WAIT_SECONDS)
        except Timeout:
            raise InputError(f"another process is running in {self.path}") from None


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, and this CauKer reads up to {FORMAT_VERSION}: "
            "upgrade it"
        )


def by_step(folder: Path, suffix: str = "") -> dict[int, Path]:
    """The entries named step-N, in ascending order of N."""
    names = (re.fullmatch(rf"step-(\d+){suffix}", path.name) for path in folder.glob("step-*"))
    return dict(sorted((int(name[1]), folder / name[0]) for name in names if name))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
