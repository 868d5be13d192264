"""From a user's arrays to embeddings: resizing, views, channels and pooling.

Every batch is padded to the same size. Matrix libraries choose their order of summation by shape,
and bfloat16 turns a last-bit difference into a visible one, so otherwise a series' embedding would
depend on how many came with it. The cost is at most one batch of wasted work per call. Series
read at their own lengths are not padded, which would multiply the work on unequal ones.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.data.resample import resize
from cauker.data.series import BadSeries, as_series, centred
from cauker.device import takes_cpu_path
from cauker.errors import InputError

# Above this, the sum of a series' squares overflows float32.
LARGEST_VALUE = 1e16
MAX_FEATURES = 2**21
NATIVE_VALUES = 384
NATIVE = "native"
"""Among `lengths`: each series at its own rate."""


class Run(NamedTuple):
    """Rows of one length, as (rows, length) deviations from (rows, 1) levels."""

    values: Tensor
    levels: Tensor


def _halves(tokens: Tensor) -> Tensor:
    half = max(1, tokens.shape[1] // 2)
    return tokens[:, :half].mean(1) - tokens[:, -half:].mean(1)


def _spread(tokens: Tensor) -> Tensor:
    # Several times faster than Tensor.std on a CPU.
    return (tokens - tokens.mean(1, keepdim=True)).square().mean(1).sqrt()


POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda tokens: tokens.mean(1),
    "max": lambda tokens: tokens.amax(1),
    "std": _spread,
    "halves": _halves,
}


def pool(tokens: Tensor, name: str, class_token: int | None) -> Tensor:
    """(batch, tokens, width) to (batch, width). Only "class" reads the class token."""
    names(name, "pooling", POOLINGS if class_token is None else ["class", *POOLINGS])
    if class_token is not None:
        if name == "class":
            return tokens[:, class_token]
        tokens = tokens[:, 1:] if class_token == 0 else tokens[:, :-1]
    return POOLINGS[name](tokens)


def as_list(value: Any, name: str) -> list[Any]:
    """A setting that takes one value or several."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InputError(f"{name} is empty")
    words = (NATIVE,) if name == "lengths" else ()
    if name not in ("pooling", "inputs", "experts") and not all(
        isinstance(each, Integral) or each in words for each in values
    ):
        raise InputError(f"{name} must be a whole number or a list of them, not {value!r}")
    return values


def names(value: Any, name: str, known: Iterable[str]) -> list[str]:
    """A setting that takes one or several of the `known` words."""
    values, known = as_list(value, name), list(known)
    for each in values:
        if each not in known:
            raise InputError(
                f"{name} must be among {', '.join(known)} for this model, not {each!r}"
            )
    return values


def layer_numbers(layer: int | Sequence[int], depth: int) -> list[int]:
    layers = as_list(layer, "layer")
    if not all(-depth <= number < depth for number in layers):
        raise InputError(f"layer {layer} does not exist: the blocks are 0 to {depth - 1}")
    return [number % depth for number in layers]


def check_keywords(features: Callable[..., Tensor], keywords: dict[str, Any]) -> None:
    try:
        inspect.signature(features).bind(None, **keywords)
    except TypeError as error:
        raise InputError(f"this model's read-out {error}") from None


def embed(
    features: Callable[[Tensor, Tensor], Tensor],
    given: Any,
    *,
    device: torch.device,
    lengths: Sequence[int | str],
    native_length: Callable[[int], int],
    antialias: bool,
    differences: bool,
    channels: str,
    batch_size: int | None,
) -> Tensor:
    """Apply `features(deviations, levels)` to every view of every channel.

    Columns are ordered by channel, then series before difference, then length.
    """
    if channels not in ("concatenate", "mean"):
        raise InputError(f"channels must be 'concatenate' or 'mean', not {channels!r}")
    if batch_size is None:
        batch_size = 32 if takes_cpu_path(device) else 512
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise InputError(f"batch_size must be a positive whole number, not {batch_size!r}")

    def at_length(runs: list[Run], length: int | str) -> Tensor:
        if isinstance(length, str):
            found = []
            for values, levels in runs:
                values = resize(values, native_length(values.shape[1]), antialias=antialias)
                # Long series go a few at a time, so that the activations stay in the cache.
                size = max(1, batch_size * NATIVE_VALUES // values.shape[1])
                found += map(features, values.split(size), levels.split(size))
            return torch.cat(found)
        values = torch.cat([resize(run.values, length, antialias=antialias) for run in runs])
        levels, spare = torch.cat([run.levels for run in runs]), (0, 0, 0, batch_size - len(values))
        return features(F.pad(values, spare), F.pad(levels, spare))[: len(values)]

    rows, count = _rows(given)
    per_series = len(rows) // count
    averaged = per_series if channels == "mean" else 1
    result = None
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        runs = list(_runs(batch, device, lambda row, at=start: (at + row) // per_series))
        views = [runs, [_difference(run) for run in runs]] if differences else [runs]
        found = torch.cat([at_length(view, length) for view in views for length in lengths], dim=1)
        if result is None:
            result = _room(count, per_series // averaged, found.shape[1], _home(given))
        if averaged == 1:
            result[start : start + len(batch)] = found
        else:
            owners = torch.arange(start, start + len(batch), device=result.device) // averaged
            result.index_put_((owners,), found.to(result) / averaged, accumulate=True)
    assert result is not None
    return result.view(count, -1)


def _room(count: int, channels: int, width: int, device: torch.device) -> Tensor:
    if channels > 1 and channels * width > MAX_FEATURES:
        raise InputError(
            f"{channels} channels side by side give {channels * width:,} features; the limit is "
            f"{MAX_FEATURES:,}: set the read-out's channels to 'mean', or keep fewer channels"
        )
    return torch.zeros(count * channels, width, dtype=torch.float32, device=device)


def _rows(given: Any) -> tuple[Tensor | np.ndarray | list[np.ndarray], int]:
    """One row per channel of each series, and the number of series."""
    if _is_ready_on_gpu(given):
        return given.detach().flatten(0, -2), len(given)
    series = as_series(given)
    if isinstance(series, np.ndarray):
        return series.reshape(-1, series.shape[-1]), len(series)
    return [row for one in series for row in one], len(series)


def _is_ready_on_gpu(given: Any) -> bool:
    """Whether `as_series` would have nothing to do but copy this tensor to the host."""
    if not isinstance(given, Tensor) or takes_cpu_path(given.device):
        return False
    is_plain = given.dtype == torch.float32 and given.ndim in (2, 3) and given.shape[-1] > 1
    return is_plain and given.numel() > 0 and bool(given.abs().max() <= LARGEST_VALUE)


def _home(given: Any) -> torch.device:
    first = given[0] if isinstance(given, list | tuple) else given
    return first.device if isinstance(first, Tensor) else torch.device("cpu")


def _runs(rows: Any, device: torch.device, owner: Callable[..., int]) -> Iterator[Run]:
    """Consecutive rows of one length. `owner` gives the number of a row's series."""
    if isinstance(rows, Tensor):
        levels = rows.new_zeros(1).clamp(*rows.aminmax(dim=1, keepdim=True))
        yield Run((rows - levels).to(device), levels.to(device))
        return
    is_array, done = isinstance(rows, np.ndarray), 0
    for run in [rows] if is_array else (np.stack(list(same)) for _, same in groupby(rows, len)):
        for row in np.flatnonzero(np.abs(run).max(axis=1) > LARGEST_VALUE)[:1]:
            cause = f"has values beyond {LARGEST_VALUE:g} in size. Make a fill value NaN"
            raise BadSeries(owner(done + int(row)), cause)
        yield Run(*(torch.from_numpy(part).to(device) for part in centred(run)))
        done += len(run)


def _difference(run: Run) -> Run:
    steps = run.values.diff(dim=1) if run.values.shape[1] > 1 else torch.zeros_like(run.values)
    return Run(steps, torch.zeros_like(run.levels))
