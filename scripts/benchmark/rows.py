"""One line of the benchmark's table, and the clock behind it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch


@dataclass(frozen=True, kw_only=True)
class Row:
    work: str
    ours: float
    """A rate, in `unit`; so is `theirs`."""
    unit: str = "series/s"
    peer: str | None = None
    theirs: float | None = None
    goal: float | None = None
    """The ratio ours / theirs to reach."""
    share_of_limit: float | None = None
    """Our floating-point rate over the machine's, as measured in the same run."""


def seconds(work: Callable[[], object], *, repeats: int = 1, warm_up: bool = False) -> float:
    """The shortest wall time of `work`, waiting for the GPU if there is one."""

    def once() -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    if warm_up:
        once()
    return min(once() for _ in range(repeats))


@cache
def matmul_limit(device: torch.device, dtype: torch.dtype) -> float:
    """The machine's floating-point operations per second on a large matrix product."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    return 2 * side**3 / seconds(lambda: matrix @ matrix, repeats=3, warm_up=True)
