from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cauker import CauKer
from cauker.data.export import read_record

FORMATS = ["npy", "parquet", "arrow"]
PRESETS = ["released", "paper", "v2", "kernel_synth", "mean_kernel_synth", "fpfn", "scm", "shapes"]


def assert_same_series(series, pinned):
    assert (series.shape, series.dtype) == (pinned.shape, pinned.dtype)
    error = np.abs(series - pinned) / (np.abs(pinned).max(1, keepdims=True) + 1e-6)
    # Rounding can carry a rare value over the edge of a modulo, a step or a rank.
    assert np.mean(~(error < 1e-4)) <= 1e-3


def rows(path):
    if path.suffix == ".npy":
        return np.load(path)
    if path.suffix == ".parquet":
        table = pq.read_table(path)
    else:
        table = pa.ipc.open_file(path.read_bytes()).read_all()
    assert table.column_names == ["start", "target"]
    return np.stack(table["target"].to_numpy())


@pytest.mark.parametrize("length", ["default", "short"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_draws_the_same_first_series(preset, length, repeat, expected):
    repeat(f"generator/{preset}/{length}")
    assert_same_series(np.load("scratch.npy"), expected[f"generator/{preset}/{length}"])


def test_the_default_generator_draws_the_same_first_series(expected):
    assert_same_series(CauKer()(4, seed=0).numpy(), expected["generator/released/default"])


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_corpus_file_is_recognised_and_left_alone(suffix, repeat, contents):
    before = contents("corpora")
    record = read_record(f"corpora/corpus.{suffix}")
    assert (record["seed"], record["size"], record["device"]) == (5, 128, "cpu")
    assert "already holds this corpus" in repeat(f"corpus/{suffix}")
    assert contents("corpora") == before


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_same_command_writes_the_same_corpus(suffix, repeat):
    path = Path(f"corpora/corpus.{suffix}")
    pinned = rows(path)
    path.unlink()
    repeat(f"corpus/{suffix}")
    assert_same_series(rows(path), pinned)
