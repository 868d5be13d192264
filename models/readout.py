"""From a user's arrays to embeddings: resizing, views, channels and pooling.

Every batch is padded to the same size. Matrix libraries choose their order of summation by shape,
and bfloat16 turns a last-bit difference into a visible one, so otherwise a series' embedding would
depend on how many came with it. The cost is at most one batch of wasted work per call. Series
read at their own lengths are not padded, which would multiply the work on unequal ones.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from numbers import Integral
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cauker.data.resample import resize
from cauker.device import takes_cpu_path
from cauker.errors import InputError

# Above this, the sum of a series' squares overflows float32.
LARGEST_VALUE = 1e16
MOST_FEATURES = 2**21
NATIVE_VALUES = 384
NATIVE = "native"
"""Among `lengths`: each series' own length, or the nearest that the model takes."""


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
    features: Callable[[Tensor], Tensor],
    series: Any,
    *,
    device: torch.device,
    lengths: Sequence[int | str],
    nearest_length: Callable[[int], int],
    antialias: bool,
    differences: bool,
    channels: str,
    batch_size: int | None,
) -> Tensor:
    """Apply `features` to every view of every channel.

    Columns are ordered by channel, then series before difference, then length.
    """
    if channels not in ("concatenate", "mean"):
        raise InputError(f"channels must be 'concatenate' or 'mean', not {channels!r}")
    if batch_size is None:
        batch_size = 32 if takes_cpu_path(device) else 512
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise InputError(f"batch_size must be a positive whole number, not {batch_size!r}")

    def at_length(runs: list[Tensor], length: int | str) -> Tensor:
        if isinstance(length, str):
            fitted = (
                resize(run, nearest_length(run.shape[1]), antialias=antialias) for run in runs
            )
            # Long series go a few at a time, so that the activations stay in the cache.
            parts = (
                run.split(max(1, batch_size * NATIVE_VALUES // run.shape[1])) for run in fitted
            )
            return torch.cat([features(part) for part in chain.from_iterable(parts)])
        batch = torch.cat([resize(run, length, antialias=antialias) for run in runs])
        return features(F.pad(batch, (0, 0, 0, batch_size - len(batch))))[: len(batch)]

    rows, count = _rows(series)
    averaged = len(rows) // count if channels == "mean" else 1
    result = None
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        runs = [run.to(device, torch.float32) for run in _equal_length_runs(batch)]
        views = [runs, [_difference(run) for run in runs]] if differences else [runs]
        found = torch.cat([at_length(view, length) for view in views for length in lengths], dim=1)
        if result is None:
            result = _room(count, len(rows) // averaged // count, found.shape[1], rows[0].device)
        if averaged == 1:
            result[start : start + len(batch)] = found
        else:
            owners = torch.arange(start, start + len(batch), device=result.device) // averaged
            result.index_put_((owners,), found.to(result) / averaged, accumulate=True)
    assert result is not None
    return result.view(count, -1)


def _room(count: int, channels: int, width: int, device: torch.device) -> Tensor:
    if channels > 1 and channels * width > MOST_FEATURES:
        raise InputError(
            f"{channels} channels side by side give {channels * width:,} features; the limit is "
            f"{MOST_FEATURES:,}: set the read-out's channels to 'mean', or keep fewer channels"
        )
    return torch.zeros(count * channels, width, dtype=torch.float32, device=device)


def _equal_length_runs(rows: Tensor | list[Tensor]) -> list[Tensor]:
    if isinstance(rows, Tensor):
        return [rows]
    return [torch.stack(list(run)) for _, run in groupby(rows, key=len)]


def _difference(rows: Tensor) -> Tensor:
    return rows.diff(dim=1) if rows.shape[1] > 1 else torch.zeros_like(rows)


def _rows(series: Any) -> tuple[Tensor | list[Tensor], int]:
    """One row per channel of each series, and the number of series."""
    if isinstance(series, list | tuple) or getattr(series, "dtype", None) == np.dtype(object):
        cases = [_tensor(case) for case in series]
        if not cases:
            raise InputError("there are no series")
        if any(case.ndim not in (1, 2) for case in cases):
            raise InputError("a list of series must hold (length,) or (channels, length) arrays")
        cases = [torch.atleast_2d(case) for case in cases]
        for number, case in enumerate(cases):
            if len(case) != len(cases[0]):
                raise InputError(
                    f"series {number} has {len(case)} channels, but series 0 has {len(cases[0])}"
                )
            _check_values(case[None], first=number)
        return [row for case in cases for row in case], len(cases)
    array = _tensor(series)
    if array.ndim not in (2, 3):
        raise InputError(
            f"series must be (n, length) or (n, channels, length), not {tuple(array.shape)}"
        )
    _check_values(array, first=0)
    return array.flatten(0, -2), len(array)


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor) and not values.is_complex():
        return values.detach().float()
    try:
        if not np.iscomplexobj(values):
            with np.errstate(over="ignore"):
                filled = np.ma.asarray(values, np.float32).filled(np.nan)
            return torch.from_numpy(np.require(filled, requirements=["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"series must hold numbers: {error}") from None
    raise InputError("series must hold real numbers, not complex ones")


def _check_values(cases: Tensor, *, first: int) -> None:
    if not cases.numel():
        raise InputError(f"series {first} is empty" if len(cases) else "there are no series")
    low, high = cases.flatten(1).amin(1), cases.flatten(1).amax(1)
    usable = (low >= -LARGEST_VALUE) & (high <= LARGEST_VALUE)
    if not usable.all():
        index = int((~usable).nonzero()[0])
        cause = (
            "has missing values (NaN): fill the gaps, or drop the padding and pass a list"
            if high[index].isnan()
            else f"has values beyond {LARGEST_VALUE:g} in size: rescale it"
        )
        raise InputError(f"series {first + index} {cause}")
