"""What an encoder has to beat: the series themselves, and MiniRocket."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from cauker.data.labelled import Dataset
from cauker.data.series import Series, longest, resized
from cauker.evaluation.metrics import Prediction
from cauker.evaluation.probe import Probe
from cauker.evaluation.resampling import Split

REFERENCES = ("raw", "minirocket")
RAW_LENGTH = 512
MINIROCKET_SHORTEST = 9


class RawSeries:
    """An encoder that only resizes."""

    paper_classifier = "forest"

    def embed(self, series: Series, **readout: object) -> Tensor:
        return resized(series, RAW_LENGTH).flatten(1)


def minirocket(
    dataset: Dataset, splits: Sequence[Split], *, probe: Probe, seed: int, jobs: int
) -> Iterator[Prediction]:
    """aeon's classifier with its defaults. Unequal series are stretched to training's longest.

    It draws its biases from the training series, so each split is transformed afresh.
    """
    from aeon.classification.convolution_based import MiniRocketClassifier
    from numba import config

    threads = min(jobs, getattr(config, "NUMBA_NUM_THREADS", 1))
    pad_to = max(longest(dataset.train), longest(dataset.test))
    for data in (split.of(dataset) for split in splits):
        preparation = probe.preparation(data.train, seed=seed, pad_to=pad_to)
        parts = [preparation.prepared(series) for series in (data.train, data.test)]
        length = max(longest(parts[0]), MINIROCKET_SHORTEST)
        train, test = (resized(series, length).numpy() for series in parts)
        classifier = MiniRocketClassifier(random_state=seed, n_jobs=threads)
        yield Prediction(classifier.fit(train, data.train_labels).predict(test))
