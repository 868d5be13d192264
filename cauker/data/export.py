"""Write a generated corpus to one file, which records the settings that made it.

Files are not compressed: floating-point noise barely shrinks, and trying would cost more time than
generating. One chunk goes to the disk on a thread while the next is generated.
"""

import glob
import json
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from cauker import __version__
from cauker.data.corpus import WINDOW_VALUES, GeneratedCorpus
from cauker.data.shards import FORMAT_VERSION, RECORD_KEY, check_room, open_shard
from cauker.errors import InputError
from cauker.files import atomic_path, check_same_settings, occupied

Append = Callable[[np.ndarray], object]
Record = dict[str, Any]

START = np.datetime64("2000-01-01", "s")
"""GluonTS wants a first time stamp. This is the one in Chronos' and the authors' files."""


@contextmanager
def _npy_writer(path: Path, record: Record) -> Iterator[Append]:
    header = {"descr": "<f4", "fortran_order": False, "shape": (record["size"], record["length"])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda series: file.write(series.data)
        # The header has no room for settings, and NumPy ignores what follows the data.
        file.write(RECORD_KEY + json.dumps(record).encode())


def _schema(record: Record) -> pa.Schema:
    # Parquet writes faster where it need not mark which values are null.
    target = pa.list_(pa.field("item", pa.float32(), nullable=False))
    columns = [pa.field("start", pa.timestamp("s")), pa.field("target", target, nullable=False)]
    return pa.schema(columns, metadata={RECORD_KEY: json.dumps(record)})


def _batch(series: np.ndarray, schema: pa.Schema) -> pa.RecordBatch:
    def wrap(kind: pa.DataType, count: int, data: np.ndarray, *inner: pa.Array) -> pa.Array:
        # pa.array would import pandas, which is slow to load.
        return pa.Array.from_buffers(
            kind, count, [None, pa.py_buffer(data)], children=inner or None
        )

    rows, length = series.shape
    start = wrap(schema.types[0], rows, np.full(rows, START).astype(np.int64))
    offsets = np.arange(rows + 1, dtype=np.int32) * length
    target = wrap(schema.types[1], rows, offsets, wrap(pa.float32(), series.size, series))
    return pa.record_batch([start, target], schema=schema)


@contextmanager
def _arrow_writer(path: Path, record: Record) -> Iterator[Append]:
    schema = _schema(record)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        yield lambda series: writer.write_batch(_batch(series, schema))


@contextmanager
def _parquet_writer(path: Path, record: Record) -> Iterator[Append]:
    schema = _schema(record)
    plain = {"compression": "none", "use_dictionary": ["start"], "write_statistics": False}
    with pq.ParquetWriter(path, schema, write_batch_size=2**16, **plain) as writer:
        yield lambda series: writer.write_batch(_batch(series, schema))


WRITERS: dict[str, Callable[[Path, Record], AbstractContextManager[Append]]] = {
    ".npy": _npy_writer,
    ".parquet": _parquet_writer,
    ".arrow": _arrow_writer,
}


def read_record(path: str | Path) -> Record:
    """The settings that `write_corpus` stored in a file. Empty if something else wrote it."""
    return open_shard(Path(path)).record


def _is_written(path: Path, record: Record) -> bool:
    """Whether `path` holds this very corpus. Anything else under that name is refused."""
    if not path.exists():
        return False
    try:
        stored = read_record(path)
    except InputError:
        stored = {}
    if not stored:
        raise occupied(path, "something else")
    any_release = {"cauker": None}
    check_same_settings(path, "a corpus", stored | any_release, record | any_release)
    return True


def _warn_of_leftovers(path: Path) -> None:
    # A run that was killed outright leaves its hidden file. A live run has one too, so it stays.
    for other in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        warnings.warn(f"{other} is unfinished: delete it unless a job is writing it", stacklevel=1)


def _flush(path: Path) -> None:
    """Sync as we go, so that no long wait comes at the end, and free the cached pages for reuse."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _fill(append: Append, path: Path, corpus: GeneratedCorpus, size: int, progress: tqdm) -> None:
    # 64 pieces to a window, 1024 rows as in GluonTS at lengths up to 512: training mixes them well.
    piece = max(1, min(1024, WINDOW_VALUES // 64 // corpus.length))
    block = corpus.generator.block_size
    chunk = block * -(-8 * piece // block)

    def write(series: np.ndarray) -> None:
        for start in range(0, len(series), piece):
            append(series[start : start + piece])
        _flush(path)
        progress.update(len(series))

    with ThreadPoolExecutor(1) as thread:
        writing: Future[None] | None = None
        for start in range(0, size, chunk):
            series = corpus.read(start, min(start + chunk, size)).contiguous().cpu().numpy()
            if writing:
                writing.result()
            writing = thread.submit(write, series)
        if writing:
            writing.result()


def write_corpus(corpus: GeneratedCorpus, path: str | Path, *, progress: bool = True) -> bool:
    """Write `corpus` in the format that the suffix names. False if `path` held it already."""
    path = Path(path).expanduser()
    writer = WRITERS.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"out must end in one of {', '.join(WRITERS)}, not {path.name!r}")
    if corpus.size is None:
        raise InputError("size is not set, and an endless corpus cannot be written")
    settings = {
        "format_version": FORMAT_VERSION,
        "cauker": __version__,
        "generator": corpus.generator.settings(),
        "seed": corpus.seed,
        "size": corpus.size,
        "length": corpus.length,
        "group_size": corpus.group_size,
        "device": corpus.device.type,
    }
    record = json.loads(json.dumps(settings))  # as it reads back: tuples become lists
    try:
        if _is_written(path, record):
            return False
        with atomic_path(path) as partial:
            _warn_of_leftovers(path)
            check_room(path.parent, 4 * corpus.size * corpus.length)
            bar = tqdm(total=corpus.size, unit=" series", unit_scale=True, disable=not progress)
            with bar, writer(partial, record) as append:
                _fill(append, partial, corpus, corpus.size, bar)
            _is_written(path, record)  # another job may have taken the name meanwhile
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    return True
