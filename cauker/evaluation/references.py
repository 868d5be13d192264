"""What an encoder has to beat: the series themselves, and MiniRocket."""

import numpy as np
from torch import Tensor

from cauker.data.labelled import Dataset
from cauker.data.series import Series, longest, resized
from cauker.evaluation.probe import Probe

REFERENCES = ("raw", "minirocket")
RAW_LENGTH = 512
MINIROCKET_SHORTEST = 9


class RawSeries:
    """An encoder that only resizes."""

    paper_classifier = "forest"

    def embed(self, series: Series, **readout: object) -> Tensor:
        return resized(series, RAW_LENGTH).flatten(1)


def minirocket(dataset: Dataset, *, probe: Probe, seed: int, jobs: int) -> np.ndarray:
    """aeon's classifier with its defaults. Unequal series are stretched to the longest."""
    from aeon.classification.convolution_based import MiniRocketClassifier
    from numba import config

    preparation = probe.preparation(dataset.train, seed=seed, pad_to=longest(dataset.test))
    splits = [preparation.prepared(split) for split in (dataset.train, dataset.test)]
    length = max(longest(splits[0]), MINIROCKET_SHORTEST)
    train, test = (resized(split, length).numpy() for split in splits)
    threads = min(jobs, getattr(config, "NUMBA_NUM_THREADS", 1))
    classifier = MiniRocketClassifier(random_state=seed, n_jobs=threads)
    return classifier.fit(train, dataset.train_labels).predict(test)
