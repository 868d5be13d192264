"""The tidy table behind a report: a row for each entry, seed, stage and dataset.

An entry is one set of settings, and only its seeds are ever averaged. Every setting counts, known
here or not, so a harmless difference splits an entry visibly and none can blur a mean.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from cauker.analysis.labels import CHOICES, Label, Settings, labels

PROTOCOL = ("probe", "dataset_files")
# All that an untrained encoder's score depends on, besides the datasets.
OF_CONTROL = ("model", "seed", *PROTOCOL)
COUNTS = ("seed", "parameters", "corpus_size", "steps", "series_seen", "resamples", "shots")
AMOUNTS = ("corpus_size", "parameters", "series_seen", "train_seconds")


@dataclass(frozen=True, kw_only=True)
class Score:
    """One encoder's accuracies. Only the first three fields are needed: it need not be a run's."""

    settings: Settings
    accuracies: dict[str, float]
    coverage: str
    """Such as "6 of the 128 UCR datasets"."""
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each dataset's numbers of training and test series."""
    checksums: dict[str, str] = field(default_factory=dict)
    resamples: int = 1
    shots: int | None = None
    source: str = "run"
    """Or evaluation; control (an evaluation of untrained weights); reference; published."""
    stage: str = "final"
    """Or untrained, start (the weights that a run began from) or step-N."""
    run: str = ""
    seed: int | None = None
    seeds: Settings = field(default_factory=dict)
    """Every seed in the config, since the corpus's may be swept apart from the model's."""
    overrides: Settings = field(default_factory=dict)
    swept: Settings = field(default_factory=dict)
    architecture: str = ""
    corpus: str = ""
    """The kind of corpus, whatever its size."""
    parameters: int | None = None
    corpus_size: int | None = None
    steps: int | None = None
    series_seen: int | None = None
    train_seconds: float | None = None


def with_files(score: Score, datasets: Iterable[str]) -> Score:
    """`score` on these datasets alone, with a setting that tells their files from any others."""
    accuracies = {name: score.accuracies[name] for name in datasets}
    checksums = "".join(sorted(score.checksums.get(name, "") for name in accuracies))
    files = {"dataset_files": f"{zlib.crc32(checksums.encode()):08x}"}
    return replace(score, accuracies=accuracies, settings=score.settings | files)


def tidy_table(scores: Sequence[Score]) -> pd.DataFrame:
    """The fields of `Score` with a row for each `dataset` and its `accuracy`, and these columns.

    entry, control:  numbers for the settings, and for those of their untrained encoder
    configuration:   the entry's full name
    label, shared:   that name in two parts: what tells it apart, and what all entries share
    varied:          the settings in which entries may differ
    dataset_set:     a number for each set of datasets and splits, from 1 for the largest
    score:           a number for each `Score`
    """
    scores = _without_repeats(scores)
    table = pd.DataFrame(map(vars, scores), columns=[each.name for each in fields(Score)])
    table = table.astype(dict.fromkeys(COUNTS, "Int64") | {"train_seconds": float})
    for column, key in {**{name: name for name in CHOICES}, "probe": "probe.name"}.items():
        table[column] = [score.settings.get(key, "") for score in scores]

    numbers: dict[frozenset[tuple[str, str]], int] = {}

    def number(settings: Settings) -> int:
        return numbers.setdefault(frozenset(settings.items()), len(numbers))

    table["entry"] = [number(score.settings) for score in scores]
    table["control"] = [number(_under(score.settings, OF_CONTROL)) for score in scores]
    table["varied"] = _varied(scores)
    table[["configuration", "label", "shared"]] = _labels(table)

    names = [tuple(sorted(score.accuracies)) for score in scores]
    splits = [(datasets, s.resamples, s.shots) for datasets, s in zip(names, scores, strict=True)]
    sets = sorted(dict.fromkeys(splits), key=lambda split: -len(split[0]))
    table["dataset_set"] = [sets.index(split) + 1 for split in splits]
    table["datasets"] = [len(datasets) for datasets in names]
    table["dataset"] = names
    table["accuracy"] = [[s.accuracies[name] for name in sorted(s.accuracies)] for s in scores]

    table = _in_reading_order(table).reset_index(names="score")
    table = table.drop(columns=["accuracies", "sizes", "checksums"])
    table.loc[table.stage == "untrained", "corpus_size"] = pd.NA
    return table.explode(["dataset", "accuracy"], ignore_index=True).astype({"accuracy": float})


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each entry and stage of a table of one dataset set. Accuracy is in percent.

    by_seed:           each seed's mean over the datasets
    accuracy, spread:  their mean and sample standard deviation
    by_dataset:        each dataset's mean over the seeds
    untrained, start:  the accuracy of the entry's control, and of the weights that it began from
    """
    percent = 100 * table.accuracy
    seeds = table.drop_duplicates("score").astype(dict.fromkeys(AMOUNTS, float))
    seeds["accuracy"] = seeds.score.map(percent.groupby(table.score).mean())
    stages = seeds.groupby(["entry", "stage"], sort=False)
    means = stages.head(1).set_index(["entry", "stage"])
    means[[*AMOUNTS, "accuracy"]] = stages[[*AMOUNTS, "accuracy"]].mean()
    means["spread"] = stages.accuracy.std()
    means["by_seed"] = stages.accuracy.agg(list)
    # Means that are equal but for rounding must tie.
    by_dataset = percent.groupby([table.entry, table.stage, table.dataset]).mean().round(9)
    means["by_dataset"] = by_dataset.unstack().reindex(means.index).to_dict("records")
    means = means.reset_index()
    for stage, entry in ("untrained", means.control), ("start", means.entry):
        means[stage] = entry.map(means[means.stage == stage].set_index("entry").accuracy)
    return means


def _without_repeats(scores: Sequence[Score]) -> list[Score]:
    """Cells that share a seed share their control, and a last snapshot is the final weights."""
    last_steps = {score.run: score.steps for score in scores if score.stage == "final"}
    kept = {}
    for score in scores:
        if score.stage == "untrained":
            settings, seeds = _under(score.settings, OF_CONTROL), _under(score.seeds, OF_CONTROL)
            score = replace(score, settings=settings, seeds=seeds, corpus="")
        if not (score.stage.startswith("step") and score.steps == last_steps.get(score.run)):
            identity = score.settings.items(), score.seeds.items(), score.accuracies
            kept[score.stage, score.resamples, score.shots, *map(frozenset, identity)] = score
    return list(kept.values())


def _varied(scores: Sequence[Score]) -> list[Settings]:
    """The cells of one sweep say what was swept. Other runs may differ in any setting."""
    trained = [score for score in scores if score.stage != "untrained"]

    def command(score: Score) -> frozenset[tuple[str, str]]:
        return frozenset((score.overrides | dict.fromkeys(score.swept, "swept")).items())

    def recorded(score: Score) -> Settings:
        names = {key: score.settings[key] for key in CHOICES if key in score.settings}
        return score.swept | names | _under(score.settings, PROTOCOL)

    entries = {frozenset(score.settings.items()) for score in trained}
    cells = {frozenset(recorded(score).items()) for score in trained}
    is_one_sweep = (
        all(score.swept for score in trained)
        and len(set(map(command, trained))) == 1
        and len(cells) == len(entries)
    )
    return [recorded(s) if is_one_sweep and s.stage != "untrained" else s.settings for s in scores]


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """Entries are named across the dataset sets, so that a name means one thing on a page."""
    overridden = set().union(*table.overrides, *table.swept)
    names = {}
    for is_control, entries in table.drop_duplicates("entry").groupby(table.stage == "untrained"):
        for entry, name in zip(
            entries.entry, labels(list(entries.varied), overridden), strict=True
        ):
            control = Label(f"untrained {name.full}", f"untrained {name.short}", "")
            names[entry] = control if is_control else name
    return pd.DataFrame([names[entry] for entry in table.entry], columns=Label._fields)


def _in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """Final scores, then interim ones, then controls: each from the smallest model and corpus."""
    stage = table.groupby(["dataset_set", "entry", "stage"], sort=False).ngroup()
    keys = table[["parameters", "corpus_size", "series_seen"]].astype(float)
    keys["accuracy"] = [np.mean(accuracies) for accuracies in table.accuracy]
    keys = keys.groupby(stage).transform("mean").assign(stage=stage)
    keys["part"] = table.stage.map({"final": 0, "untrained": 2}).fillna(1)
    keys = keys.join(table[["dataset_set", "architecture", "corpus"]])
    order = ["dataset_set", "part", "architecture", "parameters", "corpus", "corpus_size"]
    return table.loc[keys.sort_values([*order, "series_seen", "accuracy", "stage"]).index]


def _under(settings: Settings, prefixes: Sequence[str]) -> Settings:
    return {key: value for key, value in settings.items() if key.partition(".")[0] in prefixes}
