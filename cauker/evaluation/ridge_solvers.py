"""Two ways to solve weighted ridge regression with an intercept, on standardised features.

Both give each row's leave-one-out residual. `solve_exactly` holds all rows and tries every penalty.
`StreamingSolver` takes rows a piece at a time, so its time is linear and its memory fixed.
Large products are in float32, and sums and factorisations in float64.
"""

from typing import NamedTuple

import torch
from torch import Tensor

BLOCK = 512
BLOCK_VALUES = 2**17
MAX_STREAMED_WIDTH = 8192


class Solution(NamedTuple):
    coefficients: Tensor  # (features, classes)
    intercept: Tensor  # (classes,)
    alpha: float
    residuals: Tensor  # (rows, classes), of the fit
    left_out: Tensor  # (rows, classes), of the fit to the other rows


def product(features: Tensor, matrix: Tensor) -> Tensor:
    """features @ matrix in float64, with no whole copy of the features in that format."""
    blocks = features.split(max(1, BLOCK_VALUES // features.shape[1]))
    return torch.cat([(matrix.T @ block.double().T).T for block in blocks])


def gram_of(rows: Tensor) -> Tensor:
    """rows @ rows.T in float64."""
    gram = rows.new_zeros(len(rows), len(rows), dtype=torch.float64)
    _add_lower_gram(gram, rows)
    return gram.tril_() + gram.tril(-1).T


def _add_lower_gram(gram: Tensor, rows: Tensor) -> None:
    """Blocks above the diagonal are left out, which halves the work."""
    size = min(BLOCK, max(128, len(rows) // 4))
    for start in range(0, len(rows), size):
        end = start + size
        gram[start:end, :end] += rows[start:end] @ rows[:end].T


def solve_exactly(
    features: Tensor,
    targets: Tensor,
    weights: Tensor,
    *,
    penalties: Tensor,
    telling: Tensor,
    gram: Tensor | None,
) -> Solution:
    """At the penalty that gives the `telling` rows the least leave-one-out error.

    `penalties` are relative to the features' total variance. `gram` is theirs, if it is at hand.
    """
    shares, roots = weights / weights.sum(), weights.sqrt()[:, None]
    values, basis = _spectrum(features, shares, roots, gram)
    centred = roots * (targets - shares @ targets)
    alphas = penalties * (float(values.sum() / weights.sum()) or 1)
    unexplained = alphas[:, None] / (values + alphas[:, None])  # (penalties, rank)
    projected, squares = basis.T @ centred, basis.square()
    # Whatever lies outside the features' span stays unexplained at any penalty.
    outside, slack = centred - basis @ projected, 1 - shares - squares.sum(1)
    residuals = torch.stack([outside + basis @ (each[:, None] * projected) for each in unexplained])
    free = (slack + unexplained @ squares.T).clamp(min=torch.finfo(torch.float64).eps)
    left_out = residuals / free[:, :, None]  # (penalties, rows, classes)
    errors = left_out[:, telling].square().sum((1, 2))
    best = int(errors.argmin()) if telling.any() else len(errors) // 2

    dual = roots * (basis @ (projected / (values + alphas[best])[:, None]))
    both = product(features.T, torch.column_stack([dual, shares]))
    coefficients, mean = both[:, :-1], both[:, -1]
    intercept = shares @ targets - mean @ coefficients
    found = residuals[best] / roots, left_out[best] / roots
    return Solution(coefficients, intercept, float(alphas[best]), *found)


def _spectrum(
    features: Tensor, shares: Tensor, roots: Tensor, gram: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Squared singular values (rank,) and left vectors (rows, rank), once centred and weighted."""
    is_wide = features.shape[1] >= len(features)
    if is_wide:
        gram = gram_of(features) if gram is None else gram.double()
        means = gram @ shares
        gram = roots * (gram - means - means[:, None] + shares @ means) * roots.T
    else:
        features = roots * (features - shares @ features.double())
        gram = features.T @ features
    values, vectors = torch.linalg.eigh(gram)
    rank = values > 1e-11 * values[-1].clamp(min=0)
    values, vectors = values[rank], vectors[:, rank]
    return values, vectors if is_wide else features @ (vectors / values.sqrt())


class StreamingSolver:
    """Sums the features' covariance over pieces of rows.

    Wider features than `MAX_STREAMED_WIDTH` are folded: given random signs, and added up in that
    many columns. This keeps the products between rows nearly as they were, and the model linear.
    """

    def __init__(self, width: int, classes: int) -> None:
        self.folded = min(width, MAX_STREAMED_WIDTH)
        self.signs = 1.0 - 2 * torch.randint(
            2, (width,), generator=torch.Generator().manual_seed(0)
        )
        # Of the features, a column of ones, and the targets.
        self.moments = torch.zeros((self.folded + 1 + classes,) * 2, dtype=torch.float64)

    def add(self, features: Tensor, targets: Tensor, weights: Tensor) -> None:
        rows = torch.column_stack([self._fold(features), targets.to(features)])
        _add_lower_gram(self.moments, rows.mul_(weights.sqrt().to(rows)[:, None]).T)

    def solve(self, alpha: float, features: Tensor, targets: Tensor, weights: Tensor) -> Solution:
        """With the residuals of these rows, which must be among those added."""
        size = self.folded + 1
        self.moments.diagonal()[: self.folded] += alpha
        factor = torch.linalg.cholesky(self.moments[:size, :size])
        solved = torch.cholesky_solve(self.moments[size:, :size].T, factor)
        rows = self._fold(features).double()
        whitened = torch.linalg.solve_triangular(factor, rows.T, upper=False)
        free = (1 - weights * whitened.square().sum(0)).clamp(min=1e-9)
        residuals, columns = targets - rows @ solved, torch.arange(len(self.signs)) % self.folded
        coefficients = self.signs[:, None] * solved[columns]
        return Solution(coefficients, solved[-1], alpha, residuals, residuals / free[:, None])

    def _fold(self, features: Tensor) -> Tensor:
        """(rows, folded + 1), where the last column is ones."""
        folded = features.new_zeros(len(features), self.folded + 1)
        folded[:, -1] = 1
        for part, signs in zip(
            features.split(self.folded, dim=1), self.signs.split(self.folded), strict=True
        ):
            folded[:, : len(signs)].addcmul_(part, signs)
        return folded
