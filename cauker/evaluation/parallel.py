"""Embed and classify several datasets at once.

Every thread is given one core. Small matrix products run better that way than spread over all
cores, and reading and fitting overlap with embedding at no cost. Threads start at once and share
the encoder, where processes would each import torch. The cost is that an encoder's `embed` must
be safe to call from several threads.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from threading import Lock

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from cauker.data.labelled import Dataset
from cauker.data.series import Series, longest
from cauker.device import device_of
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.fitted import FittedProbe
from cauker.evaluation.own_encoder import OwnEncoder
from cauker.evaluation.probe import Probe

Predictor = Callable[[Dataset], np.ndarray]
"""Fits on a dataset's training split, and returns the labels that it gives the test split."""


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

    def predict(dataset: Dataset) -> np.ndarray:
        preparation = probe.preparation(dataset.train, seed=seed, pad_to=longest(dataset.test))
        fitted = FittedProbe(
            embed=features, preparation=preparation, on_cpu=on_cpu, spread=pool.map
        )
        classifier = probe.new_classifier(encoder, seed, len(dataset.train[0]))
        with _in_split("train"):
            fitted.fit(classifier, dataset.train, dataset.train_labels)
        with _in_split("test"):
            return fitted.through(classifier.predict, dataset.test)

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


@contextmanager
def _in_split(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in its {name} split, {error}") from None
