"""The Schur algorithm on CUDA: one Triton program per Toeplitz matrix, held in registers.

The recurrence is the one in `schur_cpu`. Each thread owns RUN consecutive positions, as RUN
separate values, so shifting u by one position renames registers and moves one value per thread.
The cost is that finished positions are still computed, as zeros: twice the CPU's arithmetic.
"""

# Triton compiles a subset of Python: it has no starred tuples, and reads annotations as its own.
# ruff: noqa: RUF005
# mypy: ignore-errors

import torch
import triton
import triton.language as tl
from torch import Tensor

WARP = 32
LONGEST_RUN = 16


@triton.jit
def schur_kernel(correlations, noise, paths, length, THREADS: tl.constexpr, RUN: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * length
    thread = tl.arange(0, THREADS)
    zero = tl.full((THREADS,), 0, tl.float64)
    u, v, x = (), (), ()
    for i in tl.static_range(RUN):
        position = thread * RUN + i
        lag = tl.load(correlations + row + position, mask=position < length, other=0.0)
        u, v, x = u + (lag,), v + (tl.where(position == 0, zero, lag),), x + (zero,)

    pivot = zero + 1
    for owner in range(0, tl.cdiv(length, RUN)):
        for step in tl.static_range(RUN):
            k = owner * RUN + step
            z = tl.load(noise + row + k, mask=k < length, other=0.0)
            w = tl.sqrt(pivot) * z.to(tl.float64)

            next_owner = tl.minimum((k + 1) // RUN, THREADS - 1)
            a = -tl.gather(v[(step + 1) % RUN], thread * 0 + next_owner, 0)
            a = tl.where(k + 1 < length, a, zero)
            shrunk = (pivot - a) * (pivot + a)
            b = a / shrunk
            pivot = shrunk / pivot

            earlier = tl.gather(u[RUN - 1], tl.maximum(thread - 1, 0), 0)
            earlier = tl.where(thread == 0, zero, earlier)
            next_u, next_v, next_x = (), (), ()
            for i in tl.static_range(RUN):
                next_x = next_x + (tl.fma(w, u[i], x[i]),)
                next_v = next_v + (tl.fma(a, earlier, v[i]),)
                next_u = next_u + (tl.fma(b, next_v[i], earlier),)
                earlier = u[i]
            u, v, x = next_u, next_v, next_x

    for i in tl.static_range(RUN):
        position = thread * RUN + i
        tl.store(paths + row + position, x[i].to(tl.float32), mask=position < length)


def layout(length: int) -> tuple[int, int]:
    """Threads per matrix, and positions per thread."""
    padded = max(WARP, triton.next_power_of_2(length))
    run = min(LONGEST_RUN, padded // WARP)
    return padded // run, run


def launch_options(threads: int) -> dict[str, int | bool]:
    return {"num_warps": threads // WARP, "enable_fp_fusion": True}


def factor_times_noise(correlations: Tensor, noise: Tensor) -> Tensor:
    """As `dense.toeplitz_factor_times_noise`."""
    rows, length = noise.shape
    paths = torch.empty_like(noise)
    threads, run = layout(length)
    with torch.cuda.device_of(noise):
        schur_kernel[(rows,)](
            correlations, noise, paths, length, threads, run, **launch_options(threads)
        )
    return paths
