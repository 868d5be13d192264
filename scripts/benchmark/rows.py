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
    """The machine's floating-point operations per second, at its best size of product."""

    def rate(rows: int, side: int) -> float:
        left, right = (torch.randn(n, side, device=device, dtype=dtype) for n in (rows, side))
        out = torch.empty_like(left)
        taken = seconds(lambda: torch.mm(left, right.T, out=out), repeats=5, warm_up=True)
        return 2 * rows * side**2 / taken

    sides = (4096, 8192) if device.type == "cuda" else (256, 512, 1024, 2048)
    return max(rate(8192, side) for side in sides)
