import json
import shutil
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from cauker.data import corpus as corpus_module
from cauker.data import order
from cauker.data.file_corpus import FileCorpus
from cauker.data.stream import SeriesStream
from cauker.errors import InputError

SERIES = np.random.default_rng(0).standard_normal((1500, 16), dtype=np.float32)


@pytest.fixture(autouse=True)
def windows_of_256(monkeypatch):
    monkeypatch.setattr(corpus_module, "WINDOW_VALUES", 256 * 16)
    monkeypatch.setattr(order, "KEEP_BYTES", 0)


def table(rows, name="target", kind=None):
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    return pa.table({"id": range(len(rows)), name: pa.array(rows, kind or pa.list_(pa.float32()))})


def write_arrow(path, content, *, rows=None, stream=False, compression=None):
    new = pa.ipc.new_stream if stream else pa.ipc.new_file
    with new(path, content.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as file:
        file.write_table(content, max_chunksize=rows)


def save_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


NESTED = pa.list_(pa.list_(pa.float64()))
LAYOUTS = {
    "npy": lambda p: save_npy(p, SERIES),
    "npy big-endian doubles": lambda p: save_npy(p, SERIES.astype(">f8")),
    "npy column-major": lambda p: save_npy(p, np.asfortranarray(SERIES)),
    "npy channels": lambda p: save_npy(p, SERIES.reshape(500, 3, 16)),
    "parquet": lambda p: pq.write_table(table(SERIES), p, row_group_size=14),
    "parquet one group": lambda p: pq.write_table(table(SERIES), p),
    "parquet of the authors": lambda p: pq.write_table(
        table(SERIES[:, None], "data", NESTED), p, row_group_size=10
    ),
    "arrow": lambda p: write_arrow(p, table(SERIES), rows=13),
    "arrow one batch": lambda p: write_arrow(p, table(SERIES).drop_columns("id")),
    "arrow fixed size": lambda p: write_arrow(p, table(SERIES, "x", pa.list_(pa.float32(), 16))),
    "arrow large list": lambda p: write_arrow(p, table(SERIES, "x", pa.large_list(pa.float64()))),
    "arrow nested": lambda p: write_arrow(p, table(SERIES[:, None], "data", NESTED)),
    "arrow lz4": lambda p: write_arrow(p, table(SERIES), rows=16, compression="lz4"),
    "arrow lz4 one batch": lambda p: write_arrow(p, table(SERIES), compression="lz4"),
    "stream": lambda p: write_arrow(p, table(SERIES), rows=100, stream=True),
    "stream lz4": lambda p: write_arrow(p, table(SERIES), rows=8, stream=True, compression="lz4"),
}
UNPACKED = {"parquet one group", "arrow lz4 one batch", "stream lz4"}


def epoch(corpus):
    stream = SeriesStream(corpus, batch_size=64, seed=0)
    return torch.cat(list(islice(stream, stream.batches_per_epoch))).cpu()


def assert_holds(corpus, expected):
    np.testing.assert_array_equal(corpus.read(0, corpus.size), expected)
    assert sorted(epoch(corpus).tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_series(tmp_path, layout):
    LAYOUTS[layout](tmp_path / "corpus")
    corpus = FileCorpus(path=tmp_path / "corpus", length=16)
    assert_holds(corpus, SERIES)
    scattered = np.unique(np.random.default_rng(1).integers(1500, size=200))
    np.testing.assert_array_equal(corpus.take(scattered), SERIES[scattered])
    assert corpus.read(7, 7).shape == (0, 16)
    assert (corpus._unpacked is not None) == (layout in UNPACKED)
    assert_holds(FileCorpus(path=tmp_path / "corpus", length=16, size=1100), SERIES[:1100])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.99])
def test_a_file_cut_short_is_refused(tmp_path, layout, share):
    path = tmp_path / "corpus"
    LAYOUTS[layout](path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) | bool(share)])
    with pytest.raises(InputError, match=r"corpus is (empty|unreadable, damaged or cut short)"):
        FileCorpus(path=path, length=16)


@pytest.mark.parametrize("row_group_size", [10, 1000])
def test_a_folder_of_mixed_shards_reads_in_order_of_name(tmp_path, row_group_size):
    (tmp_path / "b").mkdir()
    np.save(tmp_path / "a.npy", SERIES[:301])
    pq.write_table(table(SERIES[:0]), tmp_path / "b" / "0.parquet")
    pq.write_table(table(SERIES[301:900]), tmp_path / "b" / "1.PARQUET", row_group_size)
    write_arrow(tmp_path / "c.arrow", table(SERIES[900:]), rows=50)
    np.save(tmp_path / ".hidden.npy", SERIES)
    (tmp_path / "README.md").write_text("notes")
    assert_holds(FileCorpus(path=tmp_path, length=16), SERIES)
    assert_holds(FileCorpus(path=[tmp_path / "a.npy", tmp_path / "b"], length=16), SERIES[:900])


def test_files_written_by_gluonts_and_datasets(tmp_path):
    gluonts, datasets = map(pytest.importorskip, ["gluonts.dataset.arrow", "datasets"])
    entries = [{"start": np.datetime64("2000-01-01 00:00", "s"), "target": row} for row in SERIES]
    gluonts.ArrowWriter(compression="lz4").write_to_file(entries, path=tmp_path / "authors.arrow")
    features = datasets.Features({"data": datasets.Array2D((1, 16), "float64")})
    dataset = datasets.Dataset.from_dict({"data": SERIES[:, None].astype(float)}, features)
    dataset.to_parquet(tmp_path / "authors.parquet")
    dataset.save_to_disk(tmp_path / "saved", num_shards=2)
    for name in ["authors.arrow", "authors.parquet", "saved"]:
        assert_holds(FileCorpus(path=tmp_path / name, length=16), SERIES)


def test_padding_is_dropped_gaps_are_filled_and_lengths_resized(tmp_path):
    nan = float("nan")
    rows = [[0, 1, 2, 3], [0, None, 2, 3, nan, nan], [0, np.inf, 2, 3], [0, 4], [5], None, [nan]]
    pq.write_table(table(rows, kind=pa.list_(pa.float64())), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="row 5 .* has no finite value"):
        series = FileCorpus(path=tmp_path, length=4).read(0, 7)
    assert series.tolist() == [*[[0, 1, 2, 3]] * 3, [0, 1, 3, 4], [5] * 4, [0] * 4, [0] * 4]


@pytest.mark.parametrize("fill", [1e20, 9.97e36, -1e300])
@pytest.mark.parametrize("row_group_size", [10, 1500])
def test_a_fill_value_is_refused_in_the_rows_that_are_used(tmp_path, fill, row_group_size):
    rows = SERIES.astype(float)
    rows[1234, 3:5] = np.nan, fill
    content = table(rows, kind=pa.list_(pa.float64()))
    pq.write_table(content, tmp_path / "a.parquet", row_group_size)
    assert_holds(FileCorpus(path=tmp_path, length=16, size=1234), SERIES[:1234])
    with pytest.raises(InputError, match=r"a\.parquet: row 1234 .*fill value"):
        epoch(FileCorpus(path=tmp_path, length=16))


def test_the_authors_siblings_stay_out_of_one_batch(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(1500)[:, None].repeat(16, axis=1))
    stream = SeriesStream(FileCorpus(path=tmp_path, length=16), batch_size=10, seed=0)
    assert all(len((batch[:, 0] // 4).unique()) == 10 for batch in islice(stream, 150))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda p: p.write_text("1,2,3\n"), "not a .npy, Parquet or Arrow file"),
        (lambda p: save_npy(p, SERIES[0]), r"shape \(16,\)"),
        (lambda p: save_npy(p, SERIES[:, :, None]), r"shape \(1500, 16, 1\)"),
        (lambda p: save_npy(p, SERIES[:0]), "holds no series"),
        (lambda p: save_npy(p, np.array([[1], [2, 3]], dtype=object)), "Python objects"),
        (lambda p: pq.write_table(pa.table({"t0": [1.0]}), p), "one list of numbers per row"),
        (lambda p: pq.write_table(pa.table({"a": [[1.0]], "b": [[2.0]]}), p), "here: a, b"),
        (lambda p: pq.write_table(table([[[1], [2]]], kind=NESTED), p), "one channel per row"),
        (
            lambda p: pq.write_table(
                table(SERIES).replace_schema_metadata(
                    {"cauker": json.dumps({"format_version": 2})}
                ),
                p,
            ),
            "format version 2",
        ),
        (lambda p: None, "does not exist"),
        (lambda p: p.mkdir(), "holds no file ending in"),
    ],
)
def test_what_is_no_corpus_is_refused_with_file_and_cause(tmp_path, write, cause):
    write(tmp_path / "bad")
    with pytest.raises(InputError, match=f"bad.*{cause}"):
        FileCorpus(path=tmp_path / "bad", length=16)


def test_a_column_can_be_named_and_a_size_cannot_pass_the_end(tmp_path):
    pq.write_table(pa.table({"a": [[1.0]], "b": [[2.0]]}), tmp_path / "a.parquet")
    assert FileCorpus(path=tmp_path, length=2, column="b").read(0, 1).tolist() == [[2, 2]]
    with pytest.raises(InputError, match=r"size .* from 1 to 1, not 2"):
        FileCorpus(path=tmp_path, column="b", size=2)


def test_no_room_to_unpack_names_the_way_out(tmp_path, monkeypatch):
    LAYOUTS["parquet one group"](tmp_path / "a.parquet")
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    with pytest.raises(InputError, match="TMPDIR"):
        FileCorpus(path=tmp_path, length=16)


@pytest.mark.cuda
def test_a_file_reaches_the_card(tmp_path):
    np.save(tmp_path / "a.npy", SERIES)
    corpus = FileCorpus(path=tmp_path, length=16).to("cuda")
    assert corpus.read(0, 1).is_cuda
    assert sorted(epoch(corpus).tolist()) == sorted(SERIES.tolist())
