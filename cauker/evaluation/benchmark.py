"""The zero-shot benchmark: every dataset of an archive, scored in parallel and kept as it ends."""

import hashlib
import json
import platform
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import joblib
import numpy as np
import torch
from tqdm import tqdm

import cauker
from cauker import checks
from cauker.data.labelled import Archive, Entry, open_archive
from cauker.data.series import longest
from cauker.device import device_of
from cauker.encoder import SeriesEncoder
from cauker.errors import InputError
from cauker.evaluation.metrics import METRICS, measure
from cauker.evaluation.own_encoder import OwnEncoder, suited
from cauker.evaluation.parallel import Predictor, probing
from cauker.evaluation.probe import PAPER_SEED, Probe, default_probe
from cauker.evaluation.references import REFERENCES, RawSeries, minirocket
from cauker.evaluation.resampling import Resampling, Split, all_labels
from cauker.evaluation.results import ResultStore, Row, Summary, continued, readings

LIBRARIES = ("torch", "numpy", "scikit-learn", "aeon")
MAX_JOBS = 1024


def evaluate(
    encoder: SeriesEncoder | Callable[[np.ndarray], Any],
    *,
    out: str | Path,
    archive: Archive | None = None,
    probe: Probe | str | Mapping[str, Any] | None = None,
    resamples: int = 1,
    shots: int | None = None,
    predictions: bool = False,
    seed: int = PAPER_SEED,
    jobs: int | None = None,
    extra: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Summary:
    """Score a frozen encoder, write results.csv and summary.json into `out`, and return the latter.

    `encoder` may be any function from (n, channels, length) to (n, features), or have such an
    `embed`. `probe` is by default "best" for the shipped encoder, and else "paper". `seed` is that
    of the forest and the padding. `jobs` is the number of cores to use, by default all. `extra` is
    added to the summary. The same call again skips the datasets that are done.

    Each dataset's score is a mean over `resamples` stratified splits, of which the first is the
    official one. `shots` keeps that many training series of each class. The splits are the same for
    every encoder and seed. `predictions` also writes what each test series was taken for.
    """
    probe, cores = Probe.of(default_probe(encoder) if probe is None else probe), _cores(jobs)
    frozen, probe = suited(encoder, continued(probe, Path(out).expanduser()))
    details = {"classifier": probe.classifier_name(frozen), "device": str(device_of(frozen))}
    return _run(
        lambda datasets: probing(frozen, probe, seed=seed, jobs=cores, datasets=datasets),
        encoder=_describe(encoder),
        archive=archive,
        probe=probe,
        resampling=Resampling(resamples=resamples, shots=shots),
        predictions=predictions,
        out=out,
        seed=seed,
        at_once=cores,
        details={**details, "jobs": cores, **(extra or {})},
        progress=progress,
    )


def evaluate_reference(
    name: str,
    *,
    out: str | Path,
    archive: Archive | None = None,
    probe: Probe | str | Mapping[str, Any] = "paper",
    resamples: int = 1,
    shots: int | None = None,
    predictions: bool = False,
    seed: int = PAPER_SEED,
    jobs: int | None = None,
    progress: bool = True,
) -> Summary:
    """As `evaluate`, for the "raw" series under the probe's classifier, or for "minirocket"."""
    checks.choice("references", name, REFERENCES)
    probe, cores = replace(Probe.of(probe), readout={}), _cores(jobs)
    probe = continued(probe, Path(out).expanduser())
    run: dict[str, Any] = {"archive": archive, "out": out, "seed": seed, "progress": progress}
    run["predictions"] = predictions
    if name == "raw":
        return evaluate(
            RawSeries(), probe=probe, resamples=resamples, shots=shots, jobs=cores, **run
        )
    # MiniRocket spreads each dataset over the cores itself.
    return _run(
        lambda datasets: nullcontext(partial(minirocket, probe=probe, seed=seed, jobs=cores)),
        encoder={"architecture": "MiniRocket"},
        probe=replace(probe, classifier="ridge"),
        resampling=Resampling(resamples=resamples, shots=shots),
        at_once=1,
        details={"classifier": "aeon's MiniRocketClassifier", "device": "cpu", "jobs": cores},
        **run,
    )


def _run(
    predictor: Callable[[int], AbstractContextManager[Predictor]],
    *,
    encoder: dict[str, Any],
    archive: Archive | None,
    probe: Probe,
    resampling: Resampling,
    predictions: bool,
    out: str | Path,
    seed: int,
    at_once: int,
    details: Mapping[str, Any],
    progress: bool,
) -> Summary:
    seed, predictions = checks.seed(seed), checks.flag("predictions", predictions)
    clock = time.perf_counter()
    archive = open_archive() if archive is None else archive
    entries = [(e.adjusted if probe.ragged == "pad" else None) or e for e in archive.entries]
    checksums = {e.name: f"{e.train.checksum():08x}{e.test.checksum():08x}" for e in entries}
    identity = {"encoder": encoder, "probe": asdict(probe), "seed": seed}
    identity |= {"roles": archive.roles, **asdict(resampling)}
    ledger = ResultStore(Path(out).expanduser(), identity, checksums)
    pending = [entry for entry in entries if entry.name not in ledger.rows]
    if progress and ledger.rows:
        print(f"{len(ledger.rows)} of {len(entries)} datasets are already scored", file=sys.stderr)
    if ledger.finished:
        return ledger.finished

    # The largest go first, so that the run does not end on one long fit.
    pending.sort(key=lambda entry: -entry.train.size())
    failures = []
    pool = ThreadPoolExecutor(at_once)
    try:
        with warnings.catch_warnings(), predictor(max(1, len(pending))) as predict:
            # With one shot every series has a class of its own, and each tree would say so.
            warnings.filterwarnings("ignore", "The number of unique classes is greater than")
            futures = [pool.submit(_score, entry, predict, resampling) for entry in pending]
            for future in tqdm(
                as_completed(futures),
                initial=len(ledger.rows),
                total=len(entries),
                unit="dataset",
                leave=False,
                disable=None if progress else True,
            ):
                try:
                    row, predicted = future.result()
                except InputError as error:
                    failures.append(str(error))
                    continue
                before, clock = clock, time.perf_counter()
                ledger.add(row, clock - before, predicted if predictions else None)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if progress:
        print(readings(ledger.rows.values()), end="", file=sys.stderr)
    if failures:
        kept = f"\nThe other {len(ledger.rows)} scores are kept. To go on, use out={ledger.out}"
        raise InputError("\n".join(sorted(failures)) + (kept if ledger.rows else ""))

    versions = {"cauker": cauker.__version__, "python": platform.python_version()}
    versions |= {library: version(library) for library in LIBRARIES}
    return ledger.finish({**details, "archive": str(archive.root), "versions": versions})


def _score(entry: Entry, predict: Predictor, resampling: Resampling) -> tuple[Row, Iterator[Row]]:
    """The dataset's row of results, and a row for each prediction."""
    dataset = entry.read()
    splits, labels = resampling.splits(dataset), all_labels(dataset)
    scores: list[Row] = []
    predicted = []
    try:
        for split, prediction in zip(splits, predict(dataset, splits), strict=True):
            sizes = {"train_size": len(split.train), "test_size": len(split.test)}
            scores.append(
                {"resample": len(scores)} | sizes | measure(labels[split.test], prediction)
            )
            predicted.append(prediction.labels)
    except ValueError as error:
        where = f" on resample {len(scores)}" if scores else ""
        raise InputError(f"{entry.name} cannot be scored{where}: {error}") from error
    by_metric = {name: [score[name] for score in scores] for name in METRICS}
    row: Row = {
        "dataset": entry.name,
        **{name: None if None in values else fmean(values) for name, values in by_metric.items()},
        "train_size": len(dataset.train),
        "test_size": len(dataset.test),
        "classes": len(dataset.classes),
        "channels": len(dataset.train[0]),
        "length": max(longest(dataset.train), longest(dataset.test)),
        "files": [str(entry.train), str(entry.test)],
        "reading": dataset.reading,
    }
    if resampling != Resampling():
        row["by_resample"] = scores
    return row, _predictions(splits, predicted, labels, dataset.classes, len(dataset.train))


def _predictions(
    splits: list[Split],
    predicted: list[np.ndarray],
    labels: np.ndarray,
    classes: list[str],
    train_size: int,
) -> Iterator[Row]:
    """A resample's test series come from both files. Each is counted from 0 within its own."""
    for number, (split, found) in enumerate(zip(splits, predicted, strict=True)):
        for index, label in zip(split.test.tolist(), found.tolist(), strict=True):
            yield {
                "resample": number,
                "file": "train" if index < train_size else "test",
                "series": index if index < train_size else index - train_size,
                "label": classes[labels[index]],
                "predicted": classes[label],
            }


def _cores(jobs: int | None) -> int:
    return torch.get_num_threads() if jobs is None else checks.whole("jobs", jobs, 1, MAX_JOBS)


def _describe(encoder: Any) -> dict[str, Any]:
    """Enough to tell this encoder from any other."""
    if not hasattr(encoder, "embed") and not isinstance(encoder, torch.nn.Module):
        name = getattr(encoder, "__name__", type(encoder).__name__)
        return {"architecture": name, "weights": OwnEncoder(encoder).answer()}
    settings = getattr(encoder, "settings", lambda: {"architecture": type(encoder).__name__})()
    if not isinstance(encoder, torch.nn.Module):
        return {**settings, "weights": joblib.hash(encoder)}
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    parameters = sum(parameter.numel() for parameter in encoder.parameters())
    return {**settings, "parameters": parameters, "weights": digest.hexdigest()[:32]}
