"""`CauKerClassifier` beside aeon's MiniRocket, both on every core and with their defaults.

CAUKER_UCR and CAUKER_UEA name the archives. Without them, aeon's few datasets stand in.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from aeon.classification.convolution_based import MiniRocketClassifier

from cauker.data.labelled import Dataset, open_archive
from cauker.data.labelled.download import shipped_folder
from cauker.data.series import longest, resized
from cauker.evaluation.references import MINIROCKET_SHORTEST
from cauker.models import CauKerClassifier
from scripts.benchmark.rows import Row, seconds

PEER = "aeon's MiniRocket"
PROBES = ("best", "fast")
PATIENCE = 60
"""Seconds. MiniRocket's ridge takes many minutes on 10,000 series."""


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    makers: dict[str, Callable[[], Any]] = {
        probe: partial(CauKerClassifier, probe=probe, device=str(device)) for probe in PROBES
    }
    makers[PEER] = partial(MiniRocketClassifier, n_jobs=-1, random_state=0)
    for name, stand_in in (("UCR", "GunPoint"), ("UEA", "BasicMotions")):
        root = None if quick else os.environ.get(f"CAUKER_{name}")
        archive = open_archive(root or shipped_folder(), datasets=None if root else stand_in)
        yield from _archive_rows(name, list(archive), makers)
    yield from _one_series_rows(makers)
    yield from _size_rows(makers, 500 if quick else 10_000)


def _compared(work: str, count: int, taken: dict[str, float]) -> Iterator[Row]:
    for probe in PROBES:
        ours, theirs = count / taken[probe], count / taken[PEER]
        yield Row(work=f"{work}, probe={probe}", ours=ours, peer=PEER, theirs=theirs)


def _archive_rows(name: str, datasets: list[Dataset], makers: dict[str, Any]) -> Iterator[Row]:
    def fit_and_predict(side: str, data: Dataset) -> None:
        makers[side]().fit(data.train, data.train_labels).predict(data.test)

    taken = dict.fromkeys(makers, 0.0)
    for data in datasets:
        for side in makers:
            given = _of_one_length(data) if side == PEER else data
            work = partial(fit_and_predict, side, given)
            taken[side] += seconds(work, warm_up=data is datasets[0])
    count = sum(len(data.train) + len(data.test) for data in datasets)
    yield from _compared(f"fit and predict {len(datasets)} {name} datasets", count, taken)


def _of_one_length(data: Dataset) -> Dataset:
    """As MiniRocket needs it. The time that this takes is not counted against it."""
    length = max(longest(data.train), MINIROCKET_SHORTEST)
    train, test = (resized(split, length).numpy() for split in (data.train, data.test))
    return replace(data, train=train, test=test)


def _one_series_rows(makers: dict[str, Any]) -> Iterator[Row]:
    series, labels = _walks(100, 256)
    taken = {}
    for side, make in makers.items():
        predict = make().fit(series, labels).predict
        taken[side] = seconds(partial(predict, series[:1]), repeats=200, warm_up=True)
    yield from _compared("predict one series of length 256", 1, taken)


def _size_rows(makers: dict[str, Any], count: int) -> Iterator[Row]:
    data = _walks(count, 128)
    taken = {probe: seconds(partial(makers[probe]().fit, *data)) for probe in PROBES}
    fit, peer = makers[PEER]().fit, PEER
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(seconds, [partial(fit, *_walks(50, 128))])
        try:
            taken[PEER] = pool.apply_async(seconds, [partial(fit, *data)]).get(PATIENCE)
        except multiprocessing.TimeoutError:
            taken[PEER], peer = PATIENCE, f"{PEER}, stopped unfinished at {PATIENCE} s"
    for row in _compared(f"fit {count:,} series of length 128", count, taken):
        yield replace(row, peer=peer)
    yield Row(
        work=f"fit {10 * count:,} series of length 128, probe=best",
        ours=10 * count / seconds(partial(makers["best"]().fit, *_walks(10 * count, 128))),
        peer="a tenth as many",
        theirs=count / taken["best"],
    )


def _walks(count: int, length: int, classes: int = 5) -> tuple[np.ndarray, np.ndarray]:
    """Random walks, each with a faint copy of its class's own."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=count)
    steps = random.normal(size=(count, 1, length))
    steps += 0.2 * random.normal(size=(classes, 1, length))[labels]
    return steps.cumsum(2).astype(np.float32), labels
