"""The generators that ours are timed and tested against: one series at a time, as published.

Each root builds its covariance with scikit-learn and takes one eigendecomposition, and every node
of a graph is computed. Nothing here imports the package.

    python scripts/benchmark/generator_peers.py cauker|kernel_synth LENGTH SECONDS SEED
"""

import operator
import sys
import time
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.gaussian_process import kernels

PERIODS = (24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 4, 6, 12, 4, 40, 10)


def scikit_learn_bank(length: int) -> list[kernels.Kernel]:
    return [
        *(kernels.ExpSineSquared(periodicity=period / length) for period in PERIODS),
        *(kernels.DotProduct(sigma_0=offset) for offset in (0.0, 1.0, 10.0)),
        *(kernels.RBF(length_scale=scale) for scale in (0.1, 1.0, 10.0)),
        *(kernels.RationalQuadratic(alpha=alpha) for alpha in (0.1, 1.0, 10.0)),
        *(kernels.WhiteKernel(noise_level=level) for level in (0.1, 1.0)),
        kernels.ConstantKernel(),
    ]


class Loop:
    def __init__(self, length: int, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.times = np.linspace(0, 1, length)
        self.bank = scikit_learn_bank(length)

    def pick(self, choices: list[Any]) -> Any:
        return choices[self.rng.integers(len(choices))]

    def join(self, left: Any, right: Any) -> Any:
        return self.pick([operator.add, operator.mul])(left, right)

    def process(self, max_kernels: int) -> np.ndarray:
        chosen = [self.pick(self.bank) for _ in range(1 + self.rng.integers(max_kernels))]
        values, vectors = np.linalg.eigh(reduce(self.join, chosen)(self.times[:, None]))
        return vectors @ self.rng.normal(scale=np.sqrt(np.abs(values)))

    def spikes(self) -> np.ndarray:
        curve = np.zeros_like(self.times)
        for _ in range(1 + self.rng.integers(5)):
            curve[self.rng.integers(len(curve))] += self.rng.uniform(-5, 5)
        return curve

    def mean(self) -> np.ndarray:
        between, times = self.rng.uniform, self.times
        means: list[Callable[[], np.ndarray]] = [
            lambda: 0 * times,
            lambda: between(-1, 1) * times + between(-1, 1),
            lambda: between(0.5, 1.5) * np.exp(between(0.5, 1.5) * times),
            self.spikes,
        ]
        return self.pick(means)()

    def activation(self) -> Callable[[np.ndarray], np.ndarray]:
        between = self.rng.uniform
        return self.pick(
            [
                lambda x: between(0.5, 2) * x + between(-1, 1),
                lambda x: np.maximum(x, 0),
                expit,
                np.sin,
                lambda x: np.mod(x, between(1, 5)),
                lambda x: np.where(x > 0, x, between(0.01, 0.3) * x),
            ]
        )

    def cauker(self) -> np.ndarray:
        """The 4 observed series of one graph of 18 nodes."""
        values: list[np.ndarray] = []
        for earlier in range(18):
            if count := self.rng.integers(1 + min(earlier, 6)):
                parents = self.rng.choice(earlier, count, replace=False)
                total: Any = sum(self.rng.normal() * values[parent] for parent in parents)
                values.append(self.activation()(total + self.rng.normal()))
            else:
                values.append(self.process(7) + self.join(self.mean(), self.mean()))
        return self.rng.choice(np.array(values, np.float32), 4, replace=False)

    def kernel_synth(self) -> np.ndarray:
        return self.process(5)[None]


def series_per_second(method: str, length: int, duration: float, seed: int) -> float:
    draw = getattr(Loop(length, seed), method)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < duration or not count:
        count += len(draw())
    return count / elapsed


if __name__ == "__main__":
    print(series_per_second(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])))
