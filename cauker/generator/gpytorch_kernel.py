"""Any gpytorch kernel as an entry of the bank.

Whether it is stationary is read from its values, since gpytorch says so of every kernel that has
a length scale. That costs one evaluation of the whole matrix when the generator is built.
"""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cauker.errors import InputError
from cauker.generator.entry import Entry

BAND_VALUES = 2**20


class GPyTorch(Entry):
    """A float64 copy of `kernel`, with `parameters` such as lengthscale=0.1 set on it.

    gpytorch's constructors ignore such values, so this is the way to give them in YAML.
    """

    def __init__(self, kernel: Any, **parameters: Any) -> None:
        import gpytorch  # takes a second, which only its users pay

        if not isinstance(kernel, gpytorch.kernels.Kernel):
            raise InputError(
                f"kernels: {kernel!r} is neither from cauker.generator.kernels nor from gpytorch"
            )
        self._kernel = copy.deepcopy(kernel).to("cpu", torch.float64)
        self.kind = type(kernel).__name__
        try:
            for name, value in parameters.items():
                exact = torch.tensor(value, dtype=torch.float64, device="cpu")
                self._kernel.initialize(**{name: exact})
            points = torch.tensor([0.0, 0.013, 0.37, 1.0], dtype=torch.float64, device="cpu")
            values = self._between(points, points)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"kernels: {self.kind} cannot be used: {error}") from error
        # These covariances tell two kernels of one kind apart in the settings.
        self.fingerprint = " ".join(f"{value:.6g}" for value in values.flatten().tolist())

    @torch.no_grad()
    def _between(self, rows: Tensor, columns: Tensor) -> Tensor:
        values = self._kernel(rows[:, None], columns[:, None]).to_dense()
        if values.shape != (len(rows), len(columns)):
            raise ValueError(f"it must give one value per pair of times, not {tuple(values.shape)}")
        return values

    def _bands(self, grid: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.arange(len(grid), device="cpu").split(BAND_VALUES // len(grid)):
            yield rows, self._between(grid[rows], grid)

    def lags(self, grid: Tensor) -> Tensor | None:
        """The first row of the covariance, or None if the other rows are not shifts of it."""
        lags = self._between(grid[:1], grid)[0]
        # gpytorch takes distances from their squares, which loses half the digits near 0.
        tolerance = 1e-6 * (lags.max() - lags.min()) + 1e-12 * lags[0]
        columns = torch.arange(len(grid), device="cpu")
        for rows, band in self._bands(grid):
            if not (band - lags[(rows[:, None] - columns).abs()]).abs().max() <= tolerance:
                return None
        return lags

    def matrix(self, grid: Tensor) -> Tensor:
        matrix = grid.new_empty(len(grid), len(grid))
        for rows, band in self._bands(grid):
            matrix[rows] = band
        return matrix
