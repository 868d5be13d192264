"""Windows cut from the long series of forecasting tables.

A window may start at any step. They are numbered in a random order, so neighbours, which are near
copies, lie far apart, and a smaller corpus is the start of a larger one. Only the tables' values
are in memory: a window is cut when it is read.
"""

import zlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cauker import checks
from cauker.data.corpus import MAX_LENGTH, StoredCorpus
from cauker.data.labelled.roles import Columns
from cauker.data.order import keyed_rng, permute
from cauker.data.paths import TABLE_SUFFIXES, Paths, find_files
from cauker.data.rows import MIN_LENGTH, Rows, without_gaps
from cauker.data.time_table import read_time_table
from cauker.errors import InputError

LONGEST_GAP = 1 / 8
"""A gap of up to this share of a window is filled. No window crosses a longer one."""


def _stretches(series: np.ndarray, window: int) -> Iterator[np.ndarray]:
    known = np.flatnonzero(np.isfinite(series))
    for times in np.split(known, np.flatnonzero(np.diff(known) > 1 + window * LONGEST_GAP) + 1):
        if len(times) >= min(window, MIN_LENGTH):
            yield series[times[0] : times[-1] + 1]


def _key(stretch: np.ndarray) -> int:
    """Orders stretches whatever the order of the columns. Runs resume by it, so no bit may move."""
    known = np.flatnonzero(np.isfinite(stretch))
    if len(known) < len(stretch):
        stretch = np.interp(np.arange(len(stretch)), known, stretch[known].astype(np.float32))
    return zlib.crc32(stretch.astype(np.float32).data)


class WindowCorpus(StoredCorpus):
    """`size` distinct windows, or all, of `window` steps each, brought to `length`.

    A series shorter than a window is one window. `columns`, `time`, `id`, `ignore` and `header`
    are those of `read_time_table`, and `group_by` is another name for `id`.
    """

    def __init__(
        self,
        *,
        path: Paths,
        length: int = 512,
        window: int | None = None,
        size: int | None = None,
        columns: Columns = None,
        time: Columns = None,
        id: Columns = None,
        ignore: Columns = None,
        group_by: Columns = None,
        header: bool | None = None,
        seed: int = 0,
    ) -> None:
        self.length = checks.whole("length", length, most=MAX_LENGTH)
        self.window = self.length if window is None else checks.whole("window", window, least=2)
        self.seed = checks.seed(seed, most=checks.MAX_SEED)
        if id is not None and group_by is not None:
            raise InputError("group_by is another name for id: give one of them")
        id = group_by if id is None else id
        stretches, readings = [], {}
        for file in find_files(path, TABLE_SUFFIXES):
            table, told = read_time_table(
                file, columns=columns, time=time, id=id, ignore=ignore, header=header
            )
            parts = [list(_stretches(series, self.window)) for series in table]
            found = [part for of_one in parts for part in of_one]
            if not found:
                raise InputError(f"{file} holds no series of {MIN_LENGTH} or more values ({told})")
            stretches += found
            if short := sum(not of_one for of_one in parts):
                told += f"; {short:,} of {len(parts):,} series are too short and are left out"
            readings[str(file)] = told
        self.readings = readings
        stretches = list(map(without_gaps, sorted(stretches, key=_key)))
        lengths = np.array([len(stretch) for stretch in stretches])
        self.stretches = Rows.end_to_end(np.concatenate(stretches), lengths)
        self.edges = np.cumsum([0, *np.maximum(1, lengths - self.window + 1)])
        self.total = int(self.edges[-1])
        self.size = self.total if size is None else checks.whole("size", size)
        if self.size > self.total:
            raise InputError(f"{path} has {self.total:,} windows, fewer than size={self.size}")

    def gather(self, indices: np.ndarray) -> Tensor:
        windows = permute(indices, self.total, keyed_rng(self.seed, "windows"))
        numbers = np.searchsorted(self.edges, windows, side="right") - 1
        homes = self.stretches.select(numbers)
        starts = homes.starts + windows - self.edges[numbers]
        series = np.empty((len(indices), self.length), np.float32)
        Rows(homes.values, starts, np.minimum(homes.lengths, self.window)).fit(series)
        return torch.from_numpy(series)
