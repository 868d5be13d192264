"""`evaluate.py` beside mantis-tsfm, and the readers and classifiers beside their peers.

The whole-process row uses the archive that CAUKER_UCR names, or else aeon's six datasets. On six,
starting Python is much of the time.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

from cauker.data.labelled import open_archive, read_labelled
from cauker.data.labelled.download import shipped_folder
from cauker.data.series import longest, pad, resized
from scripts.benchmark.rows import Row, seconds

PROJECT = Path(__file__).parents[2]


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    yield _whole_process(device, None if quick else os.environ.get("CAUKER_UCR"), quick)
    yield from _readers()
    yield from _classifiers(quick)


def _whole_process(device: torch.device, root: str | None, quick: bool) -> Row:
    from cauker.models import Mantis

    archive = open_archive(root and Path(root).resolve(), datasets="GunPoint" if quick else None)

    def python(*arguments: str) -> None:
        subprocess.run([sys.executable, *arguments], cwd=PROJECT, check=True, capture_output=True)

    with TemporaryDirectory() as folder:
        encoder = Mantis.seeded(0).to(device)
        encoder.save(Path(folder, "model"))
        with torch.no_grad():  # Kernels are compiled once on a machine, not once in a run.
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            encoder.embed(torch.randn(1, 512))
            torch.set_num_threads(threads)
        settings = [f"checkpoint='{folder}/model'", f"out='{folder}/out'", f"device={device}"]
        settings += [f"data.root='{archive.root}'", f"data.datasets={archive.names}"]
        ours = seconds(partial(python, "evaluate.py", *settings))
    peer = ["-m", "scripts.benchmark.evaluation", str(device), str(archive.root), *archive.names]
    installed = find_spec("mantis") is not None
    return Row(
        work=f"evaluate.py, Mantis-8M, {len(archive)} datasets, whole process",
        unit="datasets/min",
        ours=60 * len(archive) / ours,
        peer="mantis-tsfm, then one forest after another" if installed else None,
        theirs=60 * len(archive) / seconds(partial(python, *peer)) if installed else None,
    )


def _peer_evaluation(device: str, root: str, *names: str) -> None:
    """The authors' way. It borrows our readers, so reading costs both sides the same."""
    from mantis.architecture import MantisV1
    from mantis.trainer import MantisTrainer

    trainer = MantisTrainer(device=device, network=MantisV1(device=device))
    for data in open_archive(root, datasets=names):
        length = max(longest(data.train), longest(data.test))
        train, test = (
            trainer.transform(resized(pad(split, length, seed=42), 512).numpy())
            for split in (data.train, data.test)
        )
        forest = RandomForestClassifier(100, random_state=42).fit(train, data.train_labels)
        print(data.name, forest.score(test, data.test_labels))


def _readers() -> Iterator[Row]:
    from aeon import datasets

    for name in ("ACSF1_TRAIN.ts", "ArrowHead_TRAIN.tsv", "ArrowHead_TRAIN.arff"):
        path = shipped_folder() / name.partition("_")[0] / name
        theirs = getattr(datasets, f"load_from_{path.suffix[1:]}_file")
        megabytes = path.stat().st_size / 1e6
        yield Row(
            work=f"read a {path.suffix} file",
            unit="MB/s",
            ours=megabytes / seconds(partial(read_labelled, path), repeats=5),
            peer="aeon",
            theirs=megabytes / seconds(partial(theirs, str(path)), repeats=5),
        )


def _embeddings(count: int, width: int, classes: int = 7) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping classes in correlated features, as real embeddings have."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=count)
    factors = 0.5 * random.normal(size=(classes, 32))[labels] + random.normal(size=(count, 32))
    features = factors.astype(np.float32) @ random.standard_normal((32, width), np.float32)
    return features + 3 * random.standard_normal((count, width), np.float32), labels


def _classifiers(quick: bool) -> Iterator[Row]:
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    from cauker.evaluation.forest import Forest
    from cauker.evaluation.ridge import Ridge
    from cauker.evaluation.svm import GRID, SearchedSVM

    their_ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 11)))
    # The peers that would take minutes are left out.
    cases: list[tuple[str, int, int, Any, Any]] = [
        ("forest", 50, 256, Forest(seed=42), RandomForestClassifier(100)),
        ("ridge", 300 if quick else 2000, 16_000, Ridge(), their_ridge),
        ("SVM", 200 if quick else 1000, 512, SearchedSVM(), GridSearchCV(SVC(), {"C": GRID})),
    ]
    if not quick:
        cases.append(("forest", 1000, 256, Forest(seed=42), RandomForestClassifier(100)))
        cases.append(("SVM", 10_000, 512, SearchedSVM(), None))
    for name, count, width, ours, theirs in cases:
        data = _embeddings(count, width)
        yield Row(
            work=f"fit the {name}, {count:,} x {width:,}",
            ours=count / seconds(partial(ours.fit, *data)),
            peer=None if theirs is None else "scikit-learn",
            theirs=None if theirs is None else count / seconds(partial(theirs.fit, *data)),
        )


if __name__ == "__main__":
    _peer_evaluation(*sys.argv[1:])
