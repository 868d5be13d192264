"""A random share of a labelled archive as a corpus: each channel a series, the labels unused.

Every series draws a key from 0 to 1, and a subset is the series with the lowest keys, so a smaller
subset is the start of a larger one. Files are read one at a time and only the chosen series stay in
memory, at their own lengths. The cost is that every start parses the whole archive.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cauker import checks
from cauker.data.corpus import MAX_LENGTH, StoredCorpus
from cauker.data.labelled import open_archive
from cauker.data.labelled.dataset import read_file
from cauker.data.labelled.records import Roles
from cauker.data.labelled.source import Source
from cauker.data.order import keyed_rng
from cauker.data.rows import FillValue, Rows, as_float32
from cauker.errors import InputError

SPLITS = ("train", "test")


def _channels(file: Source, roles: Roles) -> tuple[Rows, str | None]:
    """The file's channels in float32, and how it was read if it is a table."""
    series, _, reading = read_file(file, roles)
    channels, done, parts = len(series[0]), 0, []
    is_even = isinstance(series, np.ndarray)
    for rows in [np.reshape(series, (len(series) * channels, -1))] if is_even else series:
        try:
            parts.append(as_float32(rows)[0])
        except FillValue as error:
            number = (done + error.row) // channels
            raise file.error(f"series {number} (counted from 0) {error}") from None
        done += len(rows)
    lengths = np.concatenate([np.full(len(rows), rows.shape[1]) for rows in parts])
    values = np.concatenate([rows.ravel() for rows in parts])
    return Rows.end_to_end(values, lengths), reading


def _below(limit: float, keys: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
    chosen = keys < limit
    values = rows.values[np.repeat(chosen, rows.lengths)]
    return keys[chosen], Rows.end_to_end(values, rows.lengths[chosen])


class ArchiveCorpus(StoredCorpus):
    """`fraction` of each dataset under `root`, or of UEA without one, brought to `length`.

    `size` keeps exactly that many series of this share. `roles` go to `read_labelled`.
    """

    def __init__(
        self,
        *,
        root: str | Path | None = None,
        datasets: Sequence[str] | str | None = None,
        splits: Sequence[str] | str = "train",
        fraction: float = 1.0,
        size: int | None = None,
        length: int = 512,
        seed: int = 0,
        **roles: Any,
    ) -> None:
        self.length = checks.whole("length", length, most=MAX_LENGTH)
        size = checks.optional_whole("size", size)
        seed = checks.seed(seed, most=checks.MAX_SEED)
        checks.number("fraction", fraction, above=0, most=1)
        splits = [splits] if isinstance(splits, str) else checks.entries("splits", splits)
        for split in splits:
            checks.choice("splits", split, SPLITS)

        archive = open_archive(root, download="UEA", datasets=datasets, **roles)
        parts, limit, readings = [], float(fraction), {}
        for entry in tqdm(archive.entries, desc="reading", unit=" datasets", delay=2):
            for split in filter(splits.__contains__, SPLITS):
                rows, told = _channels(file := getattr(entry, split), Roles(**entry.roles))
                readings[str(file)] = told
                rng = keyed_rng(seed, f"subset of {entry.name} {split}")
                # Evenly spread keys give every file its exact share.
                keys = (rng.permutation(len(rows)) + rng.random(len(rows))) / len(rows)
                parts.append(_below(limit, keys, rows))
                if size and sum(len(keys) for keys, _ in parts) > size:
                    limit = np.partition(np.concatenate([keys for keys, _ in parts]), size)[size]
                    parts = [_below(limit, *part) for part in parts]

        keys = np.concatenate([keys for keys, _ in parts])
        if len(keys) < (size or 1):
            raise InputError(
                f"fraction={fraction} of {archive.root} is {len(keys):,} series"
                + (f", fewer than size={size}" if size else "")
            )
        self.size = len(keys)
        self.readings = {file: told for file, told in readings.items() if told}
        self.rows: Rows = Rows.end_to_end(
            np.concatenate([rows.values for _, rows in parts]),
            np.concatenate([rows.lengths for _, rows in parts]),
        ).select(np.argsort(keys, kind="stable"))

    def gather(self, indices: np.ndarray) -> Tensor:
        series = np.empty((len(indices), self.length), np.float32)
        self.rows.select(indices).fit(series)
        return torch.from_numpy(series)
