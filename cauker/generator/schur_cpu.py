"""The Schur algorithm on the CPU: one Toeplitz matrix per SIMD lane, eight steps per pass.

With u scaled to keep its pivot at 1, step k is three multiply-adds at each later position j:

    v[j] += a u[j-1]      u[j] = u[j-1] + b v[j]      x[j] += w u[j]

A step needs only the u that entered it one position earlier, so eight steps chain in registers
and the arithmetic units, not memory, set the pace. Lanes never mix: a row's result does not
depend on its neighbours. The cost is that fewer rows than lanes take as long as a full set.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from cauker.generator.kernel_bank import Parts
from cauker.jit import cached_njit
from cauker.threads import NUMBA_POOL
from cauker.vectors import DOUBLE_LANES as LANES
from cauker.vectors import load, multiply_add, splat_double, store

STEPS = 8
NEGLIGIBLE = 1e-60
"""Adding and subtracting this rounds tiny values to 0, before they decay into slow denormals."""

_compiled = cached_njit(error_model="numpy")


@_compiled
def _advance(step: Any, point: Any) -> Any:
    a, b, w, earlier = step
    u, v, x = point
    v = multiply_add(a, earlier, v)
    column = multiply_add(b, v, earlier)
    return (a, b, w, u), (column, v, multiply_add(w, column, x))


@_compiled
def _load_point(state: np.ndarray, j: int) -> Any:
    return load(state, (3 * j, 0)), load(state, (3 * j + 1, 0)), load(state, (3 * j + 2, 0))


@_compiled
def _load_step(steps: np.ndarray, k: int) -> Any:
    return (
        load(steps, (4 * k, 0)),
        load(steps, (4 * k + 1, 0)),
        load(steps, (4 * k + 2, 0)),
        load(steps, (4 * k + 3, 0)),
    )


@_compiled
def _store(array: np.ndarray, index: int, values: Any) -> None:
    for offset in range(len(values)):
        store(array, (len(values) * index + offset, 0), values[offset])


@_compiled
def _sweep(state: np.ndarray, steps: np.ndarray, first: int, stop: int) -> None:
    s0, s1 = _load_step(steps, 0), _load_step(steps, 1)
    s2, s3 = _load_step(steps, 2), _load_step(steps, 3)
    s4, s5 = _load_step(steps, 4), _load_step(steps, 5)
    s6, s7 = _load_step(steps, 6), _load_step(steps, 7)
    for j in range(first, stop):
        s0, point = _advance(s0, _load_point(state, j))
        s1, point = _advance(s1, point)
        s2, point = _advance(s2, point)
        s3, point = _advance(s3, point)
        s4, point = _advance(s4, point)
        s5, point = _advance(s5, point)
        s6, point = _advance(s6, point)
        s7, point = _advance(s7, point)
        _store(state, j, point)


@_compiled
def _factorise(state: np.ndarray, noise: np.ndarray, steps: np.ndarray, jitter: float) -> None:
    """Turn lags, held as u, into factor @ noise, held as x. A failed lane ends in NaN."""
    length, tiny, pivot = len(noise), NEGLIGIBLE, splat_double(1)
    variance = load(state, (0, 0))
    scale = pivot / (variance * (1 + jitter))
    w = math.sqrt(variance) * load(noise, (0, 0))
    store(state, (2, 0), w)
    for j in range(1, length):
        u = (load(state, (3 * j, 0)) * scale + tiny) - tiny
        _store(state, j, (u, u, u * w))
    for first in range(1, length, STEPS):
        # Each of the next positions passes through the steps known so far, and yields one more.
        for j in range(first, min(first + STEPS, length)):
            point = _load_point(state, j)
            for k in range(j - first):
                step, point = _advance(_load_step(steps, k), point)
                store(steps, (4 * k + 3, 0), step[3])
            u, v, x = point
            a = tiny - (v + tiny)
            shrunk = (pivot - a) * (pivot + a)
            pivot = shrunk / pivot
            w = math.sqrt(pivot * variance) * load(noise, (j, 0))
            _store(steps, j - first, (a, a / shrunk, w, u))
            store(state, (3 * j + 2, 0), x + w)
        _sweep(state, steps, first + STEPS, length)


@_compiled
def _compose(parts: Any, row: int, lags: np.ndarray) -> None:
    table, kernels, products, weights = parts
    lags[:] = 0.0
    for step in range(kernels.shape[1]):
        shape, weight = table[kernels[row, step]], weights[row, step]
        if products[row, step] and kernels[row, step] != len(table) - 1:
            for j in range(len(lags)):
                lags[j] *= shape[j]
        elif weight:
            for j in range(len(lags)):
                lags[j] += weight * shape[j]


@_compiled
def _all_equal(values: np.ndarray, value: float) -> bool:
    matched = 0
    while matched < len(values) and values[matched] == value:
        matched += 1
    return matched == len(values)


@_compiled
def _aligned(rows: int) -> np.ndarray:
    space = np.zeros((rows + 1) * LANES)
    skip = -(np.int64(space.ctypes.data) // 8) % LANES
    return space[skip : skip + rows * LANES].reshape(rows, LANES)


@_compiled
def _draw_rows(
    parts: Any, noise: np.ndarray, jitter: float, paths: np.ndarray, first: int, stop: int
) -> None:
    length = noise.shape[1]
    state, lane_noise, steps = _aligned(3 * length), _aligned(length), _aligned(4 * STEPS)
    waiting, rows, filled = np.empty((LANES, length)), np.empty(LANES, np.int64), 0
    for row in range(first, stop):
        lags = waiting[filled]
        _compose(parts, row, lags)
        deviation = np.sqrt(lags[0])
        if _all_equal(lags[1:], lags[0]):
            paths[row] = deviation * noise[row, 0]
        elif _all_equal(lags[1:], 0.0):
            for j in range(length):
                paths[row, j] = deviation * noise[row, j]
        else:
            rows[filled] = row
            filled += 1
        if filled == LANES or (filled and row == stop - 1):
            for spare in range(filled, LANES):  # idle lanes repeat the first
                rows[spare] = rows[0]
                _compose(parts, rows[0], waiting[spare])
            for j in range(length):
                for lane in range(LANES):
                    state[3 * j, lane] = waiting[lane, j]
                    lane_noise[j, lane] = noise[rows[lane], j]
            _factorise(state, lane_noise, steps, jitter)
            for j in range(length):
                for lane in range(LANES):
                    paths[rows[lane], j] = state[3 * j + 2, lane]
            filled = 0


@cached_njit(parallel=True)
def _draw_shares(
    table: np.ndarray,
    kernels: np.ndarray,
    products: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
    jitter: float,
    paths: np.ndarray,
    edges: np.ndarray,
) -> None:
    for share in prange(len(edges) - 1):
        parts = table, kernels, products, weights
        _draw_rows(parts, noise, jitter, paths, edges[share], edges[share + 1])


def draw(parts: Parts, noise: Tensor, jitter: float) -> Tensor:
    """As `toeplitz.plain_draw`, on as many threads as torch uses."""
    paths = torch.empty_like(noise)
    arrays = tuple(tensor.contiguous().numpy() for tensor in parts)
    torch_threads = torch.get_num_threads()
    threads = min(torch_threads, numba.config.NUMBA_NUM_THREADS, len(noise) // LANES)
    if threads <= 1:  # also in a forked DataLoader worker, where a thread pool would hang
        _draw_rows(arrays, noise.numpy(), jitter, paths.numpy(), 0, len(noise))
        return paths
    edges = np.arange(threads + 1) * len(noise) // threads
    with NUMBA_POOL:
        numba_threads = numba.get_num_threads()
        numba.set_num_threads(threads)
        try:
            _draw_shares(*arrays, noise.numpy(), jitter, paths.numpy(), edges)
        finally:
            numba.set_num_threads(numba_threads)
    if torch.get_num_threads() != torch_threads:  # starting numba's pool resets OpenMP's count
        torch.set_num_threads(torch_threads)
    return paths
