"""A corpus read from .npy, Parquet or Arrow files, a window at a time.

Files that can only be decoded in pieces too large to shuffle, such as Parquet with one row group,
are first unpacked into a temporary file. That costs one pass over them, and room on disk.
"""

import tempfile
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cauker import checks
from cauker.data.corpus import MAX_LENGTH, StoredCorpus
from cauker.data.paths import CORPUS_SUFFIXES, Paths, find_files
from cauker.data.rows import FillValue, Rows, in_runs
from cauker.data.shards import RUN_ROWS, check_room, open_shard, reading
from cauker.errors import InputError

BLOCKS_PER_WINDOW = 256
MIN_PIECES_PER_WINDOW = 16
AUTHORS_GROUP_SIZE = 4


class FileCorpus(StoredCorpus):
    """The rows of a file, a folder of shards or a list of either, brought to `length`.

    `size` keeps only the first rows. `column` names the series' column where it is in doubt.
    `group_size` defaults to what the file records, or else to the 4 siblings of the authors' files.
    """

    def __init__(
        self,
        *,
        path: Paths,
        length: int = 512,
        size: int | None = None,
        column: str | None = None,
        group_size: int | None = None,
    ) -> None:
        self.length = checks.whole("length", length, most=MAX_LENGTH)
        shards = [open_shard(file, column=column) for file in find_files(path, CORPUS_SUFFIXES)]
        total = sum(shard.count for shard in shards)
        if total == 0:
            raise InputError(f"{path} holds no series")
        self.size = total if size is None else checks.whole(f"size of {path}", size, most=total)
        if group_size is None:
            group_size = shards[0].record.get("group_size", AUTHORS_GROUP_SIZE)
        self.group_size = checks.whole("group_size", group_size, most=65_536)

        self.edges = np.cumsum([0, *(shard.count for shard in shards)])
        self.shards = shards[: np.searchsorted(self.edges, self.size)]
        self._warned: set[Path] = set()
        self._unpacked: IO[bytes] | None = None
        piece_rows = max(shard.piece_rows for shard in self.shards)
        fits_a_window = self.edges[len(self.shards)] <= self.window_size
        if piece_rows * MIN_PIECES_PER_WINDOW > self.window_size and not fits_a_window:
            self._unpacked, piece_rows = self._unpack(), 1
        block_rows = max(piece_rows, self.window_size // BLOCKS_PER_WINDOW)
        self.block_size = max(1, block_rows // self.group_size) * self.group_size
        self.gather(np.arange(1))  # a layout that cannot be used shows now, not at the first step

    def _unpack(self) -> IO[bytes]:
        folder, needed = tempfile.gettempdir(), 4 * self.size * self.length
        try:
            check_room(folder, needed)
            file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
            with tqdm(desc="unpacking", total=self.size, unit=" series", delay=2) as progress:
                for series in self._scan():
                    file.write(series.data)
                    progress.update(len(series))
            file.flush()
        except OSError as error:
            raise InputError(
                f"cannot unpack {self.shards[0].path} into {folder}: {error.strerror}. "
                "Set TMPDIR to a folder with more room"
            ) from error
        return file

    def _scan(self) -> Iterator[np.ndarray]:
        done = 0
        for shard, edge in zip(self.shards, self.edges, strict=False):
            with reading(shard.path):
                for rows in shard.scan():
                    wanted = np.arange(min(len(rows), self.size - done))
                    series = np.empty((len(wanted), self.length), np.float32)
                    self._fit(rows.select(wanted), series, shard.path, done - edge + wanted)
                    yield series
                    done += len(rows)
                    if done >= self.size:
                        return

    def _fit(self, rows: Rows, out: np.ndarray, path: Path, numbers: np.ndarray) -> None:
        try:
            empty = rows.fit(out)
        except FillValue as error:
            raise InputError(f"{path}: row {numbers[error.row]} (counted from 0) {error}") from None
        # Rows are met as training goes, and one empty row must not end a long run.
        if empty.any() and path not in self._warned:
            self._warned.add(path)
            warnings.warn(
                f"{path}: row {numbers[empty][0]} (counted from 0) has no finite value. "
                "It and any others like it are read as zeros",
                stacklevel=1,
            )

    def gather(self, indices: np.ndarray) -> Tensor:
        series = np.empty((len(indices), self.length), np.float32)
        if self._unpacked:
            for run in in_runs(np.arange(len(indices)), RUN_ROWS):
                stored = np.memmap(self._unpacked, np.float32, "r", shape=(self.size, self.length))
                series[run] = stored[indices[run]]
            return torch.from_numpy(series)
        cuts = np.searchsorted(indices, self.edges)
        for number in np.flatnonzero(np.diff(cuts)):
            shard, done = self.shards[number], cuts[number]
            numbers = indices[done : cuts[number + 1]] - self.edges[number]
            with reading(shard.path):
                for rows in shard.fetch(numbers):
                    self._fit(
                        rows, series[done : done + len(rows)], shard.path, numbers[: len(rows)]
                    )
                    done, numbers = done + len(rows), numbers[len(rows) :]
        return torch.from_numpy(series)
