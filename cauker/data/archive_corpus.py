"""A random share of a labelled archive as a corpus: each channel a series, the labels unused.

Every series draws a key from 0 to 1, and a subset is the series with the lowest keys, so a smaller
subset is the start of a larger one. Files are read one at a time and only the chosen series stay in
memory, at their own lengths. The cost is that every start parses the whole archive.
"""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from cauker.data.corpus import MAX_LENGTH, StoredCorpus, checked_seed, whole_number
from cauker.data.labelled import open_archive, read_labelled
from cauker.data.labelled.series import Series
from cauker.data.order import keyed_rng
from cauker.data.rows import Rows
from cauker.errors import InputError

SPLITS = ("train", "test")


def _channels(series: Series) -> Rows:
    if isinstance(series, np.ndarray):
        return Rows.of_matrix(series.reshape(-1, series.shape[-1]))
    lengths = np.repeat([one.shape[1] for one in series], len(series[0]))
    return Rows.end_to_end(np.concatenate([one.ravel() for one in series]), lengths)


def _below(limit: float, keys: np.ndarray, rows: Rows) -> tuple[np.ndarray, Rows]:
    chosen = keys < limit
    values = rows.values[np.repeat(chosen, rows.lengths)]
    return keys[chosen], Rows.end_to_end(values, rows.lengths[chosen])


class ArchiveCorpus(StoredCorpus):
    """`fraction` of each dataset under `root`, or of UEA without one, brought to `length`.

    `size` keeps exactly that many series of this share.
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
    ) -> None:
        self.length = whole_number("length", length, most=MAX_LENGTH)
        size, seed = None if size is None else whole_number("size", size), checked_seed(seed)
        if not (isinstance(fraction, Real) and 0 < fraction <= 1):
            raise InputError(f"fraction must be above 0 and at most 1, not {fraction!r}")
        splits = [splits] if isinstance(splits, str) else splits
        if not splits or not set(splits) <= set(SPLITS):
            raise InputError(f"splits must be train, test or both, not {splits}")

        archive = open_archive(root, download="UEA", datasets=datasets)
        parts, limit = [], float(fraction)
        for entry in tqdm(archive.entries, desc="reading", unit=" datasets", delay=2):
            for split in filter(splits.__contains__, SPLITS):
                rows = _channels(read_labelled(getattr(entry, split))[0])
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
        self.rows: Rows = Rows.end_to_end(
            np.concatenate([rows.values for _, rows in parts]),
            np.concatenate([rows.lengths for _, rows in parts]),
        ).select(np.argsort(keys, kind="stable"))

    def gather(self, indices: np.ndarray) -> Tensor:
        series = np.empty((len(indices), self.length), np.float32)
        self.rows.select(indices).fit(series)
        return torch.from_numpy(series)
