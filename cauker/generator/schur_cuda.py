"""The Schur algorithm on CUDA: one Triton program per Toeplitz matrix, held in registers.

The recurrence is the one in `schur_cpu`. Each thread owns RUN consecutive positions, as RUN
separate values, so shifting u by one position renames registers and moves one value per thread.
The cost is that finished positions are still computed, as zeros: twice the CPU's arithmetic.

A program composes its own lags, and tries again with more jitter if it fails. So no lags pass
through memory, and the host need not ask which rows failed.
"""

# Triton compiles a subset of Python: it has no starred tuples, and reads annotations as its own.
# ruff: noqa: RUF005
# mypy: ignore-errors

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from cauker.generator import jitter
from cauker.generator.kernel_bank import Parts

WARP = 32
LONGEST_RUN = 16
GROWTH = tl.constexpr(jitter.GROWTH)


@triton.jit
def _lags(shapes, kernels, products, weights, steps, length, thread, RUN: tl.constexpr):
    """As `Parts.lags` for one part, and 0 past the length."""
    lags = ()
    for _ in tl.static_range(RUN):
        lags = lags + (tl.zeros(thread.shape, tl.float64),)
    for step in range(steps):
        shape = shapes + tl.load(kernels + step) * length
        multiplies, weight = tl.load(products + step), tl.load(weights + step)
        folded = ()
        for i in tl.static_range(RUN):
            position = thread * RUN + i
            value = tl.load(shape + position, mask=position < length, other=0.0)
            folded = folded + (tl.where(multiplies, lags[i] * value, lags[i] + weight * value),)
        lags = folded
    return lags


@triton.jit
def _factor_times_noise(u, noise, owners, length, thread, THREADS: tl.constexpr, RUN: tl.constexpr):
    """`u` holds correlations. The first `owners` threads' positions are factorised."""
    zero = tl.zeros(thread.shape, tl.float64)
    v, x = (), ()
    for i in tl.static_range(RUN):
        v, x = v + (tl.where(thread * RUN + i == 0, zero, u[i]),), x + (zero,)

    pivot = zero + 1
    for owner in range(owners):
        for step in tl.static_range(RUN):
            k = owner * RUN + step
            z = tl.load(noise + k, mask=k < length, other=0.0)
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
    return x


@triton.jit(do_not_specialize=["tries", "steps"])
def schur_kernel(
    shapes,
    kernels,
    products,
    weights,
    noise,
    paths,
    first_jitter,
    tries,
    steps,
    length,
    THREADS: tl.constexpr,
    RUN: tl.constexpr,
):
    part = tl.program_id(0).to(tl.int64)
    fold, row = part * steps, part * length
    thread = tl.arange(0, THREADS)
    jitter = tl.load(first_jitter)
    while tries > 0:
        lags = _lags(
            shapes, kernels + fold, products + fold, weights + fold, steps, length, thread, RUN
        )
        variance = tl.gather(lags[0], thread * 0, 0)
        scale = 1 / (variance * (1 + jitter))
        correlations, differs = (), thread < 0
        for i in tl.static_range(RUN):
            position = thread * RUN + i
            differs |= (lags[i] != variance) & (position < length)
            correlations = correlations + (tl.where(position == 0, 1.0, lags[i] * scale),)

        # A constant kernel needs no factor: its path is one value.
        varies = tl.max(differs.to(tl.int32), 0)
        owners = varies * tl.cdiv(length, RUN)
        x = _factor_times_noise(correlations, noise + row, owners, length, thread, THREADS, RUN)
        level = tl.load(noise + row).to(tl.float64)
        for i in tl.static_range(RUN):
            position = thread * RUN + i
            path = tl.where(varies > 0, x[i], level) * tl.sqrt(variance)
            tl.store(paths + row + position, path.to(tl.float32), mask=position < length)

        # A negative pivot has made every position NaN.
        failed = tl.max(((x[0] != x[0]) & (thread == 0)).to(tl.int32), 0)
        tries = failed * (tries - 1)
        jitter *= GROWTH


def layout(length: int) -> tuple[int, int]:
    """Threads per matrix, and positions per thread."""
    padded = max(WARP, triton.next_power_of_2(length))
    run = min(LONGEST_RUN, padded // WARP)
    return padded // run, run


def launch_options(threads: int) -> dict[str, int | bool]:
    return {"num_warps": threads // WARP, "enable_fp_fusion": True}


def draw(parts: Parts, noise: Tensor, jitters: Sequence[float]) -> Tensor:
    """As `toeplitz.draw`, with the first of `jitters` that is enough for each row."""
    (rows, length), steps = noise.shape, parts.kernels.shape[1]
    paths = torch.empty_like(noise)
    tensors = (*(each.contiguous() for each in parts), noise, paths)
    first = parts.shapes.new_full((1,), jitters[0])  # Triton would pass a number as float32
    threads, run = layout(length)
    with torch.cuda.device_of(noise):
        schur_kernel[(rows,)](
            *tensors, first, len(jitters), steps, length, threads, run, **launch_options(threads)
        )
    return paths
