"""Writing corpus files beside generating in memory, and feeding training from each source.

Files go to the temporary folder, one at a time: a full run needs 2.1 GB there.
"""

import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from cauker import CauKer
from cauker.data.corpus import Corpus, GeneratedCorpus
from cauker.data.export import WRITERS, write_corpus
from cauker.data.file_corpus import FileCorpus
from cauker.data.stream import SeriesStream
from cauker.data.windows import WindowCorpus
from scripts.benchmark.rows import Row, seconds

BATCH = 256


def _stream_rate(corpus: Corpus, device: torch.device, series: int) -> float:
    batches = series // BATCH

    def consume() -> None:
        deque(islice(SeriesStream(corpus.to(device), batch_size=BATCH, seed=0), batches), maxlen=0)

    return batches * BATCH / seconds(consume, warm_up=True)


def _gluonts_rate(path: Path, series: int) -> float | None:
    if path.suffix == ".npy" or find_spec("gluonts") is None:
        return None
    from gluonts.dataset.common import FileDataset

    def consume() -> None:
        deque(islice(FileDataset(path, freq="h"), series), maxlen=0)

    return series / seconds(consume, warm_up=True)


def _command(path: Path, size: int, device: torch.device) -> None:
    settings = [f"size={size}", f"out='{path}'", f"device={device}", "progress=false"]
    command = [sys.executable, "-m", "cauker.cli.generate", *settings]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _forecasting_row(folder: Path, device: torch.device, steps: int) -> Row:
    values = np.random.default_rng(0).normal(size=(steps, 20)).round(3)
    frame = pd.DataFrame(values, pd.date_range("2000", periods=steps, freq="h", name="date"))
    frame.add_prefix("sensor").to_csv(folder / "table.csv")

    def first_batch() -> None:
        corpus = WindowCorpus(path=folder / "table.csv", size=5_000).to(device)
        SeriesStream(corpus, batch_size=BATCH, seed=0).batch(0)

    return Row(
        work=f"first batch from a forecasting CSV of {steps:,} x 20",
        ours=values.size / seconds(first_batch),
        unit="cells/s",
    )


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    size, streamed = (2**15, 2**15) if quick else (1_000_000, 2**18)
    generator = CauKer().to(device)
    generator(2**12, seed=1)
    in_memory = size / seconds(lambda: generator(size, seed=0))
    yield Row(
        work="stream of cauker_10m, shuffled",
        ours=_stream_rate(GeneratedCorpus(generator=generator, size=10**7), device, streamed),
        peer="generating in memory",
        theirs=in_memory,
    )
    corpus = GeneratedCorpus(generator=generator, size=size)
    with TemporaryDirectory() as folder:
        for suffix in WRITERS:
            path = Path(folder, f"corpus{suffix}")
            if quick:  # starting Python would outlast so small a job
                taken = seconds(partial(write_corpus, corpus, path, progress=False))
            else:
                taken = seconds(partial(_command, path, size, device))
            yield Row(
                work=f"{'write_corpus' if quick else 'cauker-generate'}, {size:,} to {suffix}",
                ours=size / taken,
                peer="generating in memory",
                theirs=in_memory,
            )
            ours = _stream_rate(FileCorpus(path=path), device, streamed)
            theirs = _gluonts_rate(path, streamed // 4)
            yield Row(
                work=f"stream from {suffix}, shuffled",
                ours=ours,
                peer="GluonTS FileDataset, in order" if theirs else None,
                theirs=theirs,
            )
            path.unlink()
        for steps in (1_000, 10_000) if quick else (1_000, 200_000):
            yield _forecasting_row(Path(folder), device, steps)
