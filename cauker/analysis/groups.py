"""Decide which scores may be averaged, and which averages may be joined into a curve.

Every setting counts, known to this module or not. A harmless difference therefore splits a group,
visibly; an unknown one can never blur a mean.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from cauker.analysis.fits import PowerLaw, fit_power_law
from cauker.analysis.labels import Settings, labels, shared_settings, varying_keys
from cauker.analysis.runs import Run, Score

Item = TypeVar("Item")
# All that an untrained encoder's score depends on, besides the datasets.
CONTROL_SETTINGS = ("model", "probe", "dataset_files", "seed")


@dataclass(kw_only=True)
class Group:
    """Scores at one stage of runs that differ in their seed alone, on one set of datasets."""

    settings: Settings
    members: list[tuple[Run, Score]]
    label: str = ""

    @property
    def stage(self) -> str:
        return self.members[0][1].stage

    @property
    def probe(self) -> str:
        return self.settings.get("probe.name", "")

    @cached_property
    def accuracies(self) -> np.ndarray:
        """(seeds, datasets) in percent, the datasets in alphabetical order."""
        rows = [[s.accuracies[name] for name in sorted(s.accuracies)] for _, s in self.members]
        return 100 * np.array(rows)

    @property
    def mean(self) -> float:
        return float(self.accuracies.mean())

    @property
    def spread(self) -> float:
        """The sample standard deviation over seeds of the mean over datasets; NaN for one seed."""
        means = self.accuracies.mean(axis=1)
        return float(means.std(ddof=1)) if len(means) > 1 else np.nan

    def amount(self, name: str) -> float:
        """The mean over seeds of a number that a run or its score records; 0 if there is none."""
        values = [getattr(run if hasattr(run, name) else s, name) for run, s in self.members]
        return float(np.mean([value or 0 for value in values]))


@dataclass(frozen=True, kw_only=True)
class Curve:
    label: str
    amount: str
    groups: list[Group]
    fitted: bool = True

    @property
    def points(self) -> tuple[np.ndarray, np.ndarray]:
        x, accuracy = np.array([(group.amount(self.amount), group.mean) for group in self.groups]).T
        return x, accuracy

    @cached_property
    def law(self) -> PowerLaw | None:
        return fit_power_law(*self.points) if self.fitted else None


@dataclass(frozen=True, kw_only=True)
class Section:
    """All the scores that cover exactly these datasets."""

    datasets: tuple[str, ...]
    coverage: str
    finals: list[Group]
    controls: list[Group]
    interim: list[Group]
    overridden: set[str]

    def control(self, group: Group) -> Group | None:
        wanted = _control_settings(group.settings)
        return next((control for control in self.controls if control.settings == wanted), None)

    def by_dataset(self, groups: Sequence[Group]) -> list[tuple[str, list[float]]]:
        """Each dataset with the mean over seeds of each group."""
        means = np.array([group.accuracies.mean(axis=0) for group in groups]).round(9)
        return list(zip(self.datasets, means.T.tolist(), strict=True))

    def curves(self, amount: str) -> list[Curve]:
        """Join groups whose settings agree, apart from those that set `amount`."""
        in_time = amount in ("series_seen", "train_seconds")
        groups = self.finals + self.interim if in_time else self.finals
        groups = [group for group in groups if group.amount(amount) > 0]
        lines = _time_lines(groups) if in_time else _size_lines(groups, amount)
        lines = [sorted(line, key=lambda group: group.amount(amount)) for line in lines]
        lines = [line for line in lines if line[0].amount(amount) < line[-1].amount(amount)]
        fitted = bool(lines)
        if amount == "train_seconds" and not lines:
            # No run was made longer for its own sake, so show what each one cost, with no fit.
            finals = [group for group in self.finals if group.amount(amount) > 0]
            lines = _size_lines(finals, "corpus_size")
        names = labels(
            [shared_settings([group.settings for group in line]) for line in lines], self.overridden
        )
        return [
            Curve(label=name, amount=amount, groups=line, fitted=fitted)
            for name, line in zip(names, lines, strict=True)
        ]


def sections(runs: Sequence[Run]) -> list[Section]:
    """One section for each set of datasets, the largest set first."""
    scored = [(run, score) for run in runs for score in run.scores]
    overridden = {key for run in runs for key in run.overridden}
    found = []
    for members in partition(scored, lambda member: frozenset(member[1].accuracies)):
        groups = sorted(_groups(members), key=_reading_order)
        trained = [group for group in groups if group.stage != "untrained"]
        found.append(
            Section(
                datasets=tuple(sorted(members[0][1].accuracies)),
                coverage=members[0][1].coverage,
                finals=[group for group in trained if group.stage == "final"],
                interim=[group for group in trained if group.stage != "final"],
                controls=[group for group in groups if group.stage == "untrained"],
                overridden=overridden,
            )
        )
    # Names are given across the sections, so that one name means one thing on the whole page.
    _name([group for s in found for group in s.finals + s.interim], overridden, "")
    _name([group for s in found for group in s.controls], overridden, "untrained ")
    return sorted(found, key=lambda section: -len(section.datasets))


def settings_of(run: Run, score: Score) -> Settings:
    settings = run.settings | score.protocol
    return _control_settings(settings) if score.stage == "untrained" else settings


def _groups(members: list[tuple[Run, Score]]) -> list[Group]:
    def identity(member: tuple[Run, Score]) -> Hashable:
        return member[1].stage, frozenset(settings_of(*member).items())

    last = {run.name: score.steps for run, score in members if score.stage == "final"}
    members = [
        (run, score)
        for run, score in members
        if not (score.stage.startswith("step") and score.steps == last.get(run.name))
    ]
    return [
        # Every cell scores its own control, but a seed that is repeated is still one seed.
        Group(
            settings=settings_of(*alike[0]),
            members=[copies[-1] for copies in partition(alike, _seeds)],
        )
        for alike in partition(members, identity)
    ]


def _reading_order(group: Group) -> tuple[str, float, str, float, float, float]:
    return (
        group.settings["model"].split("_")[0],
        group.amount("parameters"),
        group.settings.get("data", "").split("_")[0],
        group.amount("corpus_size") or np.inf,
        group.amount("series_seen"),
        group.mean,
    )


def _seeds(member: tuple[Run, Score]) -> Hashable:
    run, score = member
    return frozenset(
        (_control_settings(run.seeds) if score.stage == "untrained" else run.seeds).items()
    )


def _name(groups: list[Group], overridden: set[str], prefix: str) -> None:
    alike = partition(groups, lambda group: frozenset(group.settings.items()))
    names = labels([stages[0].settings for stages in alike], overridden)
    for stages, name in zip(alike, names, strict=True):
        for group in stages:
            group.label = prefix + name


_SETS_SIZE: dict[str, Callable[[str], bool]] = {
    "corpus_size": lambda key: (
        key == "data" or (key.startswith("data.") and key.endswith((".size", ".fraction")))
    ),
    "parameters": lambda key: key.split(".")[0] == "model" and key != "model._target_",
}
_SETS_DURATION = {"trainer.max_steps", "trainer.max_epochs", "trainer.max_time"}


def _size_lines(groups: list[Group], amount: str) -> list[list[Group]]:
    free = {key for group in groups for key in group.settings if _SETS_SIZE[amount](key)}
    lines = []
    for family in _agreeing(groups, free):
        # What varies at one size, such as a swept dropout, is not part of the size.
        sizes = partition(family, lambda group: group.amount(amount))
        swept = set().union(*(varying_keys([group.settings for group in size]) for size in sizes))
        lines += _agreeing(family, free - swept)
    return lines


def _time_lines(groups: list[Group]) -> list[list[Group]]:
    """A run scored as it trained is a line. Runs scored only at the end form one together."""
    histories = _agreeing(groups, set())
    ends = [history[0] for history in histories if len(history) == 1]
    finished = [group for group in ends if group.stage == "final"]
    return [line for line in histories if len(line) > 1] + _agreeing(finished, _SETS_DURATION)


def _agreeing(groups: list[Group], free: set[str]) -> list[list[Group]]:
    return partition(
        groups, lambda group: frozenset(kv for kv in group.settings.items() if kv[0] not in free)
    )


def _control_settings(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key.split(".")[0] in CONTROL_SETTINGS}


def partition(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return list(parts.values())
