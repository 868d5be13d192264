"""From a user's arrays to embeddings: views of each series, in batches, channel by channel.

Every batch is padded to the same size. Matrix libraries choose their order of summation by shape,
and bfloat16 turns a last-bit difference into a visible one, so otherwise a series' embedding would
depend on how many came with it. The cost is at most one batch of wasted work per call. Series
read at their own lengths are not padded, which would multiply the work on unequal ones.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import groupby
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cauker import checks
from cauker.data.resample import resize
from cauker.data.series import BadSeries, Series, as_series, centred
from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.models import readout

# Above this, the sum of a series' squares overflows float32.
LARGEST_VALUE = 1e16
MAX_FEATURES = 2**21
MAX_PASSES = 1024
NATIVE_VALUES = 384


class Run(NamedTuple):
    """Rows of one length, as (..., rows, length) deviations from (..., rows, 1) levels."""

    values: Tensor
    levels: Tensor


class View(NamedTuple):
    """One way to show a series to the network."""

    length: int | str
    differenced: bool
    experts: tuple[int, ...] = ()
    """Which of the network's parts see it, if it has any."""


class Reader:
    """An encoder's `embed` with its keywords checked and fixed. See `Encoder.embed` for them.

    Columns are ordered by channel, then series before difference, then length.
    """

    CHANNELS: ClassVar[tuple[str, ...]] = ("concatenate", "mean")

    def __init__(
        self,
        encoder: Any,
        *,
        lengths: Any = None,
        differences: bool = False,
        passes: int | None = None,
        channels: str | None = None,
        batch_size: int | None = None,
        precision: str = "fast",
        max_length: int | None = None,
        **keywords: Any,
    ) -> None:
        lengths = readout.as_list(encoder.length if lengths is None else lengths, "lengths")
        for length in {*lengths, max_length} - {*readout.OWN_LENGTHS, None}:
            encoder.check_length(length)
        readout.check_keywords(encoder.features, keywords)
        if batch_size is not None and (not isinstance(batch_size, Integral) or batch_size < 1):
            raise InputError(f"batch_size must be a positive whole number, not {batch_size!r}")
        self.encoder, self.keywords, self.max_length = encoder, keywords, max_length
        self.precision = checks.choice("precision", precision, ("fast", "float32"))
        channels = encoder.default_channels if channels is None else channels
        self.channels = checks.choice("channels", channels, self.CHANNELS)
        self.batch_size = batch_size or self._usual_batch_size()
        views = [View(length, bool(step)) for step in range(1 + differences) for length in lengths]
        self.views = self._planned(views, checks.optional_whole("passes", passes, 1, MAX_PASSES))

    def __call__(self, given: Any) -> Tensor:
        """(n, features) float32, with no gradient, on the device of `given`."""
        series = as_series(given) if not _is_ready_on_gpu(given) else given.detach()
        series = series[:, None] if isinstance(series, Tensor) and series.ndim == 2 else series
        with self._inference() as network:
            return self._embed(network, series, _home(given))

    def differentiable(self, series: Tensor) -> Tensor:
        """The same features of (n, channels, length), in plain torch and in one batch."""
        run = tensor_run(series.flatten(0, 1))
        found = self._read(self.encoder, [run], batched=False).unflatten(0, series.shape[:2])
        return found.mean(1) if self.channels == "mean" else found.flatten(1)

    def groups(self, channels: int = 1) -> list[int]:
        """The sizes of the runs of columns that belong together. They may repeat by channel."""
        with self._inference() as network:
            zeros = torch.zeros(1, network.length, device=network.device)
            return [network.features(zeros, **self.keywords).shape[1]] * len(self.views)

    def _usual_batch_size(self) -> int:
        return 32 if takes_cpu_path(self.encoder.device) else 512

    def _planned(self, views: list[View], passes: int | None) -> list[View]:
        return views[:passes]

    def _inference(self) -> AbstractContextManager[Any]:
        return self.encoder.inference(self.precision)

    def _embed(self, network: Any, series: Series | Tensor, home: torch.device) -> Tensor:
        rows, channels = rows_of(series), len(series[0])
        averaged = channels if self.channels == "mean" else 1
        result = None
        for start in range(0, len(rows), self.batch_size):
            batch = rows[start : start + self.batch_size]
            runs = runs_of(batch, network.device, lambda row, at=start: (at + row) // channels)
            found = self._read(network, list(runs), batched=True)
            if result is None:
                _check_width(channels // averaged, found.shape[1])
                if averaged == 1 and len(batch) == len(rows):
                    return found.to(home, torch.float32).view(len(series), -1)
                shape = len(rows) // averaged, found.shape[1]
                result = torch.zeros(shape, dtype=torch.float32, device=home)
            if averaged == 1:
                result[start : start + len(batch)] = found
            else:
                owners = torch.arange(start, start + len(batch), device=home) // averaged
                result.index_put_((owners,), found.to(result) / averaged, accumulate=True)
        assert result is not None
        return result.view(len(series), -1)

    def _read(self, network: Any, runs: list[Run], *, batched: bool) -> Tensor:
        """(rows, features) of every view."""
        found = [self._features(network, view, runs, batched=batched) for view in self.views]
        return torch.cat(found, dim=1)

    def _features(self, network: Any, view: View, runs: list[Run], *, batched: bool) -> Tensor:
        runs = [self._shown(run, view) for run in runs]
        if not batched:
            return self._through(network, view, runs[0])
        if isinstance(view.length, str):
            found = []
            for run in runs:
                # Long series go a few at a time, so that the activations stay in the cache.
                size = max(1, self.batch_size * NATIVE_VALUES // run.values.shape[-1])
                parts = map(Run, run.values.split(size, -2), run.levels.split(size, -2))
                found += [self._through(network, view, part) for part in parts]
            return torch.cat(found)
        values, levels = (torch.cat(parts, -2) for parts in zip(*runs, strict=True))
        rows = values.shape[-2]
        spare = (0, 0, 0, self.batch_size - rows)
        return self._through(network, view, Run(F.pad(values, spare), F.pad(levels, spare)))[:rows]

    def _through(self, network: Any, view: View, run: Run) -> Tensor:
        return network.features_about(*run, **self.keywords)

    def _shown(self, run: Run, view: View) -> Run:
        values, levels = run
        if view.differenced:
            values = values.diff() if values.shape[-1] > 1 else torch.zeros_like(values)
            levels = torch.zeros_like(levels)
        length = view.length
        if isinstance(length, str):
            own = readout.OWN_LENGTHS[length](values.shape[-1])
            length = self.encoder.nearest_length(min(own, self.max_length or own))
        return Run(resize(values, length, antialias=self.encoder.antialias), levels)


def rows_of(series: Series | Tensor) -> Any:
    """One row per channel of each series."""
    if isinstance(series, list):
        return [row for one in series for row in one]
    return series.reshape(-1, series.shape[-1])


def runs_of(rows: Any, device: torch.device, owner: Callable[..., int]) -> Iterator[Run]:
    """Consecutive rows of one length. `owner` gives the number of a row's series."""
    if isinstance(rows, Tensor):
        yield Run(*(part.to(device) for part in tensor_run(rows)))
        return
    is_array, done = isinstance(rows, np.ndarray), 0
    for run in [rows] if is_array else (np.stack(list(same)) for _, same in groupby(rows, len)):
        for row in np.flatnonzero(np.abs(run).max(axis=1) > LARGEST_VALUE)[:1]:
            cause = f"has values beyond {LARGEST_VALUE:g} in size. Make a fill value NaN"
            raise BadSeries(owner(done + int(row)), cause)
        yield Run(*(torch.from_numpy(part).to(device) for part in centred(run)))
        done += len(run)


def tensor_run(rows: Tensor) -> Run:
    """`centred`, for a tensor."""
    levels = rows.amin(-1, keepdim=True).clamp(min=0) + rows.amax(-1, keepdim=True).clamp(max=0)
    return Run((rows - levels).float(), levels.float())


def _check_width(channels: int, width: int) -> None:
    if channels > 1 and channels * width > MAX_FEATURES:
        raise InputError(
            f"{channels} channels side by side give {channels * width:,} features; the limit is "
            f"{MAX_FEATURES:,}: set the read-out's channels to 'mean', or keep fewer channels"
        )


def _is_ready_on_gpu(given: Any) -> bool:
    """Whether `as_series` would have nothing to do but copy this tensor to the host."""
    if not isinstance(given, Tensor) or takes_cpu_path(given.device):
        return False
    is_plain = given.dtype == torch.float32 and given.ndim in (2, 3) and given.shape[-1] > 1
    return is_plain and given.numel() > 0 and bool(given.abs().max() <= LARGEST_VALUE)


def _home(given: Any) -> torch.device:
    first = given[0] if isinstance(given, list | tuple) else given
    return first.device if isinstance(first, Tensor) else torch.device("cpu")
