"""Embed and classify several datasets at once.

Every thread is given one core. Small matrix products run better that way than spread over all
cores, and reading and fitting overlap with embedding at no cost. Threads start at once and share
the encoder, where processes would each import torch. The cost is that an encoder's `embed` must
be safe to call from several threads.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from threading import Lock

import numpy as np
import torch
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from cauker.data.labelled import Dataset
from cauker.data.series import Series, lengths, longest
from cauker.device import device_of
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.fitted import FittedProbe
from cauker.evaluation.metrics import Prediction
from cauker.evaluation.own_encoder import OwnEncoder
from cauker.evaluation.probe import Probe
from cauker.evaluation.resampling import Split

Predictor = Callable[[Dataset, Sequence[Split]], Iterator[Prediction]]
"""For each split in turn, fits on its training series and classifies its test series."""
AS_GIVEN = Probe(units="given", ragged="keep", new_lengths="keep")


@contextmanager
def probing(
    encoder: SeriesEncoder, probe: Probe, *, seed: int, jobs: int, datasets: int
) -> Iterator[Predictor]:
    """A predictor that up to `jobs` threads may call at once."""
    on_cpu = device_of(encoder).type == "cpu"
    turn = nullcontext() if on_cpu else Lock()
    # All datasets share this pool, so the last and the largest still use every core.
    pool = ThreadPoolExecutor(jobs)

    embed = probe.embedding(encoder)

    def features(series: Series) -> np.ndarray:
        with turn:
            return embed(series)

    def predict(dataset: Dataset, splits: Sequence[Split]) -> Iterator[Prediction]:
        channels, reading, embedding = len(dataset.train[0]), probe, features
        pad_to = max(longest(dataset.train), longest(dataset.test))

        def fitted_on(training: Series) -> FittedProbe:
            preparation = reading.preparation(training, seed=seed, pad_to=pad_to)
            return FittedProbe(
                embed=embedding, preparation=preparation, on_cpu=on_cpu, spread=pool.map
            )

        if len(splits) > 1 and _reads_alike_in_every_split(probe, dataset):
            # From here on the features stand for the series, and embedding only hands them over.
            dataset = _embedded(dataset, fitted_on(dataset.train))
            reading, embedding = AS_GIVEN, _only_channel
        for split in splits:
            if reading.new_lengths == "refuse" and not split.is_official(dataset):
                # A draw that misses the longest series is no mistake of the user's.
                reading = replace(reading, new_lengths="keep")
            part, classifier = split.of(dataset), probe.new_classifier(encoder, seed, channels)
            yield _classified(part, fitted_on(part.train), classifier)

    with ExitStack() as restore:
        network = encoder.given if isinstance(encoder, OwnEncoder) else encoder
        if isinstance(network, torch.nn.Module):
            for module in network.modules():
                restore.callback(setattr, module, "training", module.training)
            network.eval()
        if not isinstance(encoder, OwnEncoder):
            # A read-out that the encoder lacks fails here, once, instead of for every dataset.
            features(np.arange(32, dtype=np.float32).reshape(1, 1, -1))
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        restore.enter_context(threadpool_limits(max(1, jobs // datasets), user_api="blas"))
        torch.set_num_threads(1)
        restore.callback(pool.shutdown, cancel_futures=True)
        yield predict


def _reads_alike_in_every_split(probe: Probe, dataset: Dataset) -> bool:
    """Whether a series reaches the encoder in one form, whichever series are for training."""
    has_one_length = len({*lengths(dataset.train), *lengths(dataset.test)}) == 1
    return probe.units == "given" and (probe.new_lengths in ("keep", "refuse") or has_one_length)


def _embedded(dataset: Dataset, fitted: FittedProbe) -> Dataset:
    """With (n, 1, features) in place of the series."""
    with _in_split("train"):
        train = fitted.features(dataset.train)
    with _in_split("test"):
        test = fitted.features(dataset.test)
    return replace(dataset, train=train[:, None], test=test[:, None])


def _only_channel(series: Series) -> np.ndarray:
    return np.asarray(series)[:, 0]


def _classified(dataset: Dataset, fitted: FittedProbe, classifier: BaseEstimator) -> Prediction:
    with _in_split("train"):
        fitted.fit(classifier, dataset.train, dataset.train_labels)
    with _in_split("test"):
        if not hasattr(classifier, "predict_proba"):
            return Prediction(fitted.through(classifier.predict, dataset.test))
        found = fitted.through(classifier.predict_proba, dataset.test)
    probabilities = np.zeros((len(found), len(dataset.classes)))
    probabilities[:, classifier.classes_] = found
    return Prediction(probabilities.argmax(axis=1), probabilities)


@contextmanager
def _in_split(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in its {name} split, {error}") from None
