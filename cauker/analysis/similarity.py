"""How far one cloud of points is from a linear image of another.

The affinity score solves its transport problem exactly, so its time grows with the cube of the
number of points at worst, and its memory with the square.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from cauker.errors import InputError

MAX_POINTS = 16_384
RIDGE = 1e-6


def affinity(before: ArrayLike, after: ArrayLike) -> float:
    """The affinity score of Bouniot et al. between two (points, dimensions) clouds.

    It is 1 if `after` is a symmetric positive affine image of `before`, and lower the less linear
    the map between them is.
    """
    x, y = _centred(before, after)
    if x.shape != y.shape or len(x) > MAX_POINTS:
        raise InputError(
            f"affinity needs two arrays of one shape with at most {MAX_POINTS:,} rows, "
            f"not {x.shape} and {y.shape}"
        )
    source, target = (z.T @ z / (len(z) - 1) + RIDGE * np.eye(z.shape[1]) for z in (x, y))
    if np.trace(target) <= 2 * RIDGE * len(target):
        moved = np.zeros_like(x)
    else:
        root = _root(target)
        # The SVD of this factor stands in for the eigenvectors of root @ source @ root, whose
        # condition number is the factor's squared and can pass what float64 resolves.
        vectors, values, _ = np.linalg.svd(root @ _root(source))
        moved = x @ (root @ (vectors / values) @ vectors.T @ root)
    cost = moved @ (-2 * y.T)
    cost += np.square(moved).sum(axis=1)[:, None]
    cost += np.square(y).sum(axis=1)
    _, partners = linear_sum_assignment(cost)
    transport = np.square(moved - y[partners]).sum(axis=1).mean()
    return float(1 - np.sqrt(transport / (2 * np.trace(target))))


def linear_cka(first: ArrayLike, second: ArrayLike) -> float:
    """Linear centred kernel alignment of two (points, features) arrays; NaN if one is constant."""
    x, y = _centred(first, second)
    scale = np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y)
    return float(np.square(y.T @ x).sum() / scale) if scale else np.nan


def _centred(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(first, dtype=np.float64), np.asarray(second, dtype=np.float64)
    if not (x.ndim == y.ndim == 2 and len(x) == len(y) >= 2):
        raise InputError(
            f"expected two (points, features) arrays with the same 2 or more points, "
            f"not {x.shape} and {y.shape}"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("the points to compare hold NaN or infinity")
    return x - x.mean(axis=0), y - y.mean(axis=0)


def _root(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, RIDGE))) @ vectors.T
