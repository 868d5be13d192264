"""The splits on which a dataset is scored: the official one, resamples of it, and a few shots.

A split follows from the dataset's labels and the resample's number alone. So any two evaluations
share their splits, whatever their encoders, probes and seeds, and can be compared pair by pair.
"""

from dataclasses import dataclass, replace

import numpy as np

from cauker import checks
from cauker.data.labelled import Dataset
from cauker.data.series import Series

MAX_RESAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class Split:
    """Rising indices into a dataset's training series followed by its test series."""

    train: np.ndarray
    test: np.ndarray

    def is_official(self, dataset: Dataset) -> bool:
        return np.array_equal(self.train, np.arange(len(dataset.train)))

    def of(self, dataset: Dataset) -> Dataset:
        if self.is_official(dataset):
            return dataset
        labels = all_labels(dataset)
        return replace(
            dataset,
            train=_taken(dataset, self.train),
            train_labels=labels[self.train],
            test=_taken(dataset, self.test),
            test_labels=labels[self.test],
        )


@dataclass(kw_only=True)
class Resampling:
    resamples: int = 1
    """Resample 0 is the official split. Each other keeps its count of every class on each side."""
    shots: int | None = None
    """The most training series that a class keeps. Fewer shots are always among more."""

    def __post_init__(self) -> None:
        self.resamples = checks.whole("resamples", self.resamples, 1, MAX_RESAMPLES)
        self.shots = checks.optional_whole("shots", self.shots)

    def splits(self, dataset: Dataset) -> list[Split]:
        return [self._split(dataset, number) for number in range(self.resamples)]

    def _split(self, dataset: Dataset, number: int) -> Split:
        labels, train, test = all_labels(dataset), [], []
        # Unlike a Generator, RandomState gives the same draws in every version of NumPy.
        random = np.random.RandomState(number)
        for label, count in enumerate(
            np.bincount(dataset.train_labels, minlength=labels.max() + 1)
        ):
            members = np.flatnonzero(labels == label)
            random.shuffle(members if number else members[:count])
            train.append(members[:count][: self.shots])
            test.append(members[count:])
        return Split(train=np.sort(np.concatenate(train)), test=np.sort(np.concatenate(test)))


def all_labels(dataset: Dataset) -> np.ndarray:
    return np.concatenate([dataset.train_labels, dataset.test_labels])


def _taken(dataset: Dataset, indices: np.ndarray) -> Series:
    size = len(dataset.train)
    series = [dataset.train[i] if i < size else dataset.test[i - size] for i in indices]
    return np.stack(series) if len({one.shape for one in series}) == 1 else series
