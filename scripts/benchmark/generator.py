"""The generators beside one-at-a-time loops, which run in one process per core."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gpytorch
import numpy as np
import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from numba import njit

from cauker.generator import CauKer, KernelSynth, SeriesGenerator, keyed, toeplitz
from cauker.generator.host import Host
from cauker.generator.jitter import jitters
from cauker.vectors import DOUBLE_LANES, load, store
from cauker.vectors import multiply_add as fma
from scripts.benchmark.rows import Row, matmul_limit, seconds

LOOP = "one-at-a-time loop on every core"
PRESETS = ("paper", "v2", "kernel_synth", "mean_kernel_synth", "fpfn", "scm")


def loop_rate(method: str, length: int, duration: float) -> float:
    """Series per second of all cores together, without the time that Python takes to start."""
    script = str(Path(__file__).with_name("generator_peers.py"))
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    loops = [
        subprocess.Popen(
            [sys.executable, script, method, str(length), str(duration), str(seed)],
            env=os.environ | one_thread,
            stdout=subprocess.PIPE,
        )
        for seed in range(torch.get_num_threads())
    ]
    return sum(float(loop.communicate()[0]) for loop in loops)


def rate(generator: SeriesGenerator, size: int, repeats: int) -> float:
    generator(min(size, 512), seed=1)
    return size / seconds(partial(generator, size, seed=0), repeats=repeats)


@njit
def multiply_adds(rounds: int, space: np.ndarray) -> None:
    """Ten independent chains that never leave the registers."""
    k, a, b = load(space, (0, 0)), load(space, (1, 0)), load(space, (2, 0))
    c, d, e, f = load(space, (3, 0)), load(space, (4, 0)), load(space, (5, 0)), load(space, (6, 0))
    g, h, i, j = load(space, (7, 0)), load(space, (8, 0)), load(space, (9, 0)), load(space, (10, 0))
    for _ in range(rounds):
        a, b, c, d, e = fma(a, k, k), fma(b, k, k), fma(c, k, k), fma(d, k, k), fma(e, k, k)
        f, g, h, i, j = fma(f, k, k), fma(g, k, k), fma(h, k, k), fma(i, k, k), fma(j, k, k)
    store(space, (0, 0), a + b + c + d + e + f + g + h + i + j)


def float64_limit(device: torch.device) -> float:
    """A CPU's is timed directly: on AMD the Schur kernel outruns torch's matrix product."""
    if device.type != "cpu":
        return matmul_limit(device, torch.float64)
    rounds = 20_000_000
    taken = seconds(
        partial(multiply_adds, rounds, np.zeros((11, DOUBLE_LANES))), repeats=3, warm_up=True
    )
    return torch.get_num_threads() * rounds * 10 * 2 * DOUBLE_LANES / taken


def schur_row(device: torch.device, count: int) -> Row:
    """The fused kernel alone, on the default bank's parts that need a factorisation."""
    roots = CauKer().roots
    keys = keyed.group_keys(0, 0, count, device)
    parts, _, _ = roots.bank(device).parts(roots.compose(keys), Host())
    lags = parts.lags()
    parts = parts.select((lags[:, 1:] != lags[:, 1:2]).any(1).nonzero()[:, 0])
    noise, ladder = torch.randn(len(parts.kernels), 512, device=device), jitters(512)
    fused = partial(toeplitz.draw, parts, noise, ladder, Host())
    ours = len(noise) / seconds(fused, repeats=3, warm_up=True)
    few = slice(64)
    whole = partial(toeplitz.plain_draw, parts.select(few), noise[few], ladder[0])
    return Row(
        work="Toeplitz Cholesky draw, length 512",
        ours=ours,
        unit="draws/s",
        peer="batched dense Cholesky",
        theirs=64 / seconds(whole, warm_up=True),
        share_of_limit=ours * 3 * 512**2 / float64_limit(device),
    )


def gpytorch_rows(device: torch.device, size: int) -> Iterator[Row]:
    kinds = gpytorch.kernels
    stationary = CauKer(extra_kernels=[kinds.MaternKernel(nu=1.5)]).to(device)
    yield Row(work="CauKer with a stationary gpytorch kernel", ours=rate(stationary, size, 2))
    kernel = kinds.PolynomialKernel(power=2)
    mixed = CauKer(extra_kernels=[kernel]).to(device)
    yield Row(work="CauKer with a non-stationary gpytorch kernel", ours=rate(mixed, size // 20, 1))

    ours = rate(KernelSynth(kernels=[kernel], max_kernels=1).to(device), size // 200, 1)
    kernel, grid = kernel.to(device, torch.float64), torch.linspace(0, 1, 512).double().to(device)

    @torch.no_grad()
    def one_by_one() -> None:
        for _ in range(20):
            covariance = kernel(grid).add_jitter(1e-10).to_dense()
            gpytorch.distributions.MultivariateNormal(0 * grid, covariance).sample()

    yield Row(
        work="dense path alone, length 512",
        ours=ours,
        peer="gpytorch, one draw at a time",
        theirs=20 / seconds(one_by_one, warm_up=True),
    )


def rows(device: torch.device, quick: bool) -> Iterator[Row]:
    size = (10_000 if quick else 50_000) * (10 if device.type == "cuda" else 1)
    duration, repeats = (1.5, 1) if quick else (10.0, 3)
    default = CauKer().to(device)

    ours, loop = rate(default, size, repeats), loop_rate("cauker", 512, duration)
    yield Row(work="CauKer, length 512", ours=ours, peer=LOOP, theirs=loop)

    starts = range(0, 256 * 40, 256)
    taken = seconds(lambda: [default(256, seed=0, start=at) for at in starts], repeats=repeats)
    work = "CauKer, length 512, calls of 256"
    yield Row(work=work, ours=256 * len(starts) / taken, peer=LOOP, theirs=loop)

    others = [("cauker", 128, 0.5), ("kernel_synth", 1024, 1), ("cauker", 2048, 2)]
    for method, length, patience in others[: 2 if quick else 3]:
        generator = (CauKer if method == "cauker" else KernelSynth)(length).to(device)
        yield Row(
            work=f"{type(generator).__name__}, length {length}",
            ours=rate(generator, size * 512 // max(512, length), repeats),
            peer=LOOP,
            theirs=loop_rate(method, length, duration * patience),
        )

    for name in PRESETS:
        with initialize_config_module("cauker.configs", version_base="1.3"):
            config = compose("generate", [f"generator={name}"]).generator
        preset = rate(instantiate(config).to(device), size, repeats)
        yield Row(work=f"generator={name}", ours=preset, peer="CauKer", theirs=ours)

    yield Row(
        work=f"CauKer, {4 * size:,} series",
        ours=rate(default, 4 * size, repeats),
        peer="a tenth as many",
        theirs=rate(default, 4 * size // 10, repeats),
    )
    yield schur_row(device, min(size // 5, 25_000))
    yield from gpytorch_rows(device, size)
