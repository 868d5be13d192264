"""Run a kernel on tensors, over torch's number of threads, compiled once per machine.

A kernel is `kernel(thread, first, last, *arguments)` and handles items first to last - 1.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from cauker import vectors
from cauker.jit import cached_njit
from cauker.threads import NUMBA_POOL

# No reference counts: threads would fight over those of the arrays that they slice.
kernel = register_jitable(error_model="numpy", _nrt=False)


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def per_thread(*shape: int) -> Tensor:
    """Zeroed float32 memory for each thread: scratch space, or its share of a sum."""
    return torch.zeros(threads(), *shape, dtype=torch.float32)


def dropout_key(rate: float) -> int:
    """One draw from torch's global generator decides a whole mask."""
    return int(torch.randint(2**62, ())) if rate else 0


def launch(function: Callable[..., None], items: int, *arguments: Tensor | float) -> None:
    values = tuple(_array(each) if isinstance(each, Tensor) else each for each in arguments)
    kinds: tuple[tuple[Any, int], ...] = tuple(
        (each.dtype, each.ndim) if isinstance(each, np.ndarray) else (type(each), 0)
        for each in values
    )
    count = threads()
    compiled = _compiled(function, kinds, count > 1)
    if count == 1:
        compiled(count, items, values)
        return
    with NUMBA_POOL:
        numba.set_num_threads(count)
        compiled(count, items, values)


def _array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@cache
def _compiled(
    function: Callable[..., None], kinds: tuple[tuple[Any, int], ...], parallel: bool
) -> Callable[..., None]:
    def run(threads: int, items: int, values: Any) -> None:
        for thread in numba.prange(threads):
            share = np.int64(thread)
            function(share, items * share // threads, items * (share + 1) // threads, *values)

    # numba names a cache file after the function, and watches only that function's own source.
    # A name per variant and per version of the sources keeps it fresh and free of races.
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(vectors.__file__)]
    sources = [file.read_bytes() for file in files]
    digest = hashlib.sha256(repr((kinds, parallel, sources)).encode()).hexdigest()[:12]
    run.__qualname__ = f"{function.__name__}_{digest}"
    scalars = [(numba.from_dtype(np.dtype(kind)), rank) for kind, rank in kinds]
    types = [numba.types.Array(scalar, rank, "A") if rank else scalar for scalar, rank in scalars]
    signature = numba.void(numba.int64, numba.int64, numba.types.Tuple(types))
    count = torch.get_num_threads()
    compiled = cached_njit(signature, parallel=parallel)(run)
    if torch.get_num_threads() != count:  # numba resets OpenMP's count when it starts its threads
        torch.set_num_threads(count)
    return compiled
