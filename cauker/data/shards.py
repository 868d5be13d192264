"""Reach any row of one corpus file without loading the file.

.npy and Arrow files are mapped, and the pages let go after each short read, as they would count
against a job's memory. Parquet and compressed Arrow are decoded a row group or record batch
("piece") at a time.
"""

import errno
import json
import math
import mmap
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cauker.data.rows import MIN_LENGTH, Rows, in_runs
from cauker.errors import InputError

FORMAT_VERSION = 1
RECORD_KEY = b"cauker"
"""Names the record of settings: a schema key in Arrow and Parquet, a prefix after .npy data."""
SERIES_COLUMNS = ("target", "data")
RUN_ROWS = 1024
"""Rows are read this many at a time."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's failure to read `path` into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} is unreadable, damaged or cut short: {error}") from error


def check_room(folder: str | Path, needed: int) -> None:
    """Fail now as a full disk would later."""
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(
            errno.ENOSPC, f"it needs {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} are free"
        )


class Shard(ABC):
    """One file of `count` rows, of which reading one decodes up to `piece_rows`."""

    path: Path
    count: int
    piece_rows = 1
    record: dict[str, Any]
    """The settings that `cauker-generate` stored. Empty for other files."""

    @abstractmethod
    def fetch(self, rows: np.ndarray) -> Iterator[Rows]:
        """The rows with these ascending numbers, a few at a time."""

    def scan(self) -> Iterator[Rows]:
        """Every row in order, a few at a time."""
        return self.fetch(np.arange(self.count))

    def _parse_record(self, text: bytes | None) -> None:
        self.record = json.loads(text) if text else {}
        if self.record.get("format_version", 1) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {self.record['format_version']}, and this "
                f"release reads up to {FORMAT_VERSION}: upgrade cauker"
            )


class NpyShard(Shard):
    """An array of (series, length), or of (cases, channels, length) with each channel a series."""

    def __init__(self, path: Path) -> None:
        self.path = path
        array = np.lib.format.open_memmap(path, mode="r")
        is_series = array.ndim in (2, 3) and array.shape[-1] >= MIN_LENGTH
        if not is_series or array.dtype.kind not in "fiu":
            raise InputError(
                f"{path} holds {array.dtype} of shape {array.shape}; a corpus is numbers of shape "
                f"(series, length) or (cases, channels, length), with length {MIN_LENGTH} "
                "or more"
            )
        self.count = math.prod(array.shape[:-1])
        with path.open("rb") as file:
            file.seek(array.offset + array.nbytes)
            has_record = file.read(len(RECORD_KEY)) == RECORD_KEY
            self._parse_record(file.read() if has_record else None)

    def fetch(self, rows: np.ndarray) -> Iterator[Rows]:
        for run in in_runs(rows, RUN_ROWS):
            array = np.lib.format.open_memmap(self.path, mode="r")
            yield Rows.of_matrix(array[np.unravel_index(run, array.shape[:-1])])


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _holds_series(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if not _is_list(kind):
        return False
    inner = kind.value_type
    return pa.types.is_floating(inner) or pa.types.is_integer(inner) or _holds_series(inner)


class ColumnShard(Shard):
    """A table with one series per row, stored in pieces."""

    def _inspect(self, schema: pa.Schema, column: str | None) -> None:
        self._parse_record((schema.metadata or {}).get(RECORD_KEY))
        usable = [field.name for field in schema if _holds_series(field.type)]
        choices = [column] if column else [n for n in SERIES_COLUMNS if n in usable][:1] or usable
        if len(choices) != 1 or choices[0] not in usable:
            raise InputError(
                f"{self.path}: set column= to a column with one list of numbers per row. "
                f"Such columns here: {', '.join(usable) or 'none'} (of {len(schema)} in all)"
            )
        self.column = choices[0]
        if f"{self.column}._np_shape" in schema.names:
            raise self._several_channels()

    def _several_channels(self) -> InputError:
        return InputError(
            f"{self.path}: rows of {self.column!r} are not single series; store one channel per row"
        )

    def _set_pieces(self, sizes: list[int]) -> None:
        self.edges = np.cumsum([0, *sizes])
        self.count, self.piece_rows = sum(sizes), max(sizes, default=1)

    def _by_piece(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """For each piece that holds some of `rows`, their places in it."""
        cuts = np.searchsorted(rows, self.edges)
        return {
            number: rows[cuts[number] : cuts[number + 1]] - self.edges[number]
            for number in np.flatnonzero(np.diff(cuts)).tolist()
        }

    def _select(self, piece: pa.Array, places: np.ndarray) -> Iterator[Rows]:
        for run in in_runs(places, RUN_ROWS):
            yield self._rows(piece[run[0] : run[-1] + 1]).select(run - run[0])

    def _rows(self, array: pa.Array) -> Rows:
        array = getattr(array, "storage", array)
        array.validate(full=True)  # damaged offsets would point outside the file
        lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        values = array.flatten()
        while _is_list(values.type):  # rows of shape (1, length), as in the authors' Parquet
            if lengths.max(initial=0) > 1:
                raise self._several_channels()
            lengths[lengths == 1] = pc.list_value_length(values).fill_null(0).to_numpy()
            values = values.flatten()
        return Rows.end_to_end(values.to_numpy(zero_copy_only=False), lengths)


class ParquetShard(ColumnShard):
    def __init__(self, path: Path, column: str | None) -> None:
        self.path = path
        with pq.ParquetFile(path) as file:
            self.metadata = file.metadata
            self._inspect(file.schema_arrow, column)
        groups = range(self.metadata.num_row_groups)
        self._set_pieces([self.metadata.row_group(group).num_rows for group in groups])

    def fetch(self, rows: np.ndarray) -> Iterator[Rows]:
        with pq.ParquetFile(self.path, metadata=self.metadata) as file:
            for number, places in self._by_piece(rows).items():
                piece = file.read_row_group(number, [self.column], use_threads=False)[self.column]
                yield from self._select(piece.combine_chunks(), places)

    def scan(self) -> Iterator[Rows]:
        with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(RUN_ROWS, columns=[self.column], use_threads=False):
                yield self._rows(batch[self.column])


class ArrowShard(ColumnShard):
    """Arrow's file format, as GluonTS writes, or its stream format, as `save_to_disk` does."""

    def __init__(self, path: Path, column: str | None, *, is_stream: bool) -> None:
        self.path, self.is_stream = path, is_stream
        mapping = self._map()
        schema = self._open(mapping).schema
        self._inspect(schema, column)
        if self._is_compressed(mapping):
            # Counting rows through another column, such as `start`, skips decoding the series.
            other = [field for field, name in enumerate(schema.names) if name != self.column][:1]
            self._set_pieces([len(batch) for batch in self._batches(mapping, fields=other)])
            if is_stream:  # a stream cannot seek, so every piece before a row is decoded too
                self.piece_rows = self.count
        else:
            self._set_pieces([len(batch) for batch in self._batches(mapping)])
            self.piece_rows = 1

    def _map(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _open(self, mapping: mmap.mmap, fields: list[int] | None = None) -> Any:
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        open_reader = pa.ipc.open_stream if self.is_stream else pa.ipc.open_file
        return open_reader(pa.py_buffer(mapping), options=options)

    def _batches(
        self,
        mapping: mmap.mmap,
        numbers: Collection[int] | None = None,
        fields: list[int] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """The record batches with these ascending numbers, or all. Picking `fields` copies them."""
        reader = self._open(mapping, fields)
        if self.is_stream:
            batches: Iterator[tuple[int, pa.RecordBatch]] = enumerate(reader)
        else:
            wanted = range(reader.num_record_batches) if numbers is None else numbers
            batches = ((number, reader.get_batch(number)) for number in wanted)
        for number, batch in batches:
            if numbers is None or number in numbers:
                yield batch
            _release(mapping)

    def _is_compressed(self, mapping: mmap.mmap) -> bool:
        """Arrow does not say, but only values that it had to decode lie outside the map."""
        for batch in self._batches(mapping):
            if values := batch[self.column].buffers()[-1]:
                return not 0 <= values.address - pa.py_buffer(mapping).address < len(mapping)
        return False

    def fetch(self, rows: np.ndarray) -> Iterator[Rows]:
        mapping, wanted = self._map(), self._by_piece(rows)
        batches = self._batches(mapping, wanted)
        for places, batch in zip(wanted.values(), batches, strict=False):
            for part in self._select(batch[self.column], places):
                yield part
                _release(mapping)


def _release(mapping: mmap.mmap) -> None:
    if hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)


def open_shard(path: Path, *, column: str | None = None) -> Shard:
    """Open a file by its first bytes, as GluonTS does: it gives .arrow to three formats."""
    with reading(path):
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY":
            return NpyShard(path)
        if magic.startswith(b"PAR1"):
            return ParquetShard(path, column)
        if magic == b"ARROW1":
            return ArrowShard(path, column, is_stream=False)
        if magic.startswith(b"\xff\xff\xff\xff"):
            return ArrowShard(path, column, is_stream=True)
    raise InputError(f"{path} is {'not a .npy, Parquet or Arrow file' if magic else 'empty'}")
