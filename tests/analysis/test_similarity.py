import numpy as np
import pytest
from scipy.stats import ortho_group

from cauker.analysis.similarity import affinity, linear_cka
from cauker.errors import InputError

X = np.random.default_rng(0).standard_normal((500, 5))


@pytest.mark.parametrize(
    ("after", "expected"), [(2 * X + 1, 1.0), (np.tanh(X), 0.8152), (np.maximum(X, 0), 0.6203)]
)
def test_affinity_has_the_reference_values(after, expected):
    assert affinity(X, after) == pytest.approx(expected, abs=5e-5)


def test_affinity_compares_clouds_and_not_pairs():
    shuffled = np.random.default_rng(1).permutation(np.tanh(X))
    assert affinity(X, shuffled) == pytest.approx(affinity(X, np.tanh(X)))


def test_affinity_in_one_dimension_is_the_gap_between_sorted_values():
    x, y = X[:, 0], np.exp(X[:, 0])
    moved = (x - x.mean()) * y.std() / x.std() + y.mean()
    gap = np.mean((np.sort(moved) - np.sort(y)) ** 2)
    expected = 1 - np.sqrt(gap / (2 * y.var(ddof=1)))
    assert affinity(x[:, None], y[:, None]) == pytest.approx(expected, abs=1e-5)


def test_affinity_survives_dead_and_badly_scaled_dimensions():
    x = X * [1e3, 1, 1e-3, 0, 1]
    assert affinity(x, 3 * x) == pytest.approx(1, abs=1e-4)
    assert affinity(X, np.ones_like(X)) == 1


def test_cka_is_the_alignment_of_centred_gram_matrices():
    y = np.tanh(X @ np.random.default_rng(2).standard_normal((5, 9))) + 3
    centring = np.eye(len(X)) - 1 / len(X)
    k, m = (centring @ z @ z.T @ centring for z in (X, y))
    assert linear_cka(X, y) == pytest.approx(np.sum(k * m) / np.sqrt(np.sum(k**2) * np.sum(m**2)))
    assert linear_cka(X, 7 * X @ ortho_group.rvs(5, random_state=0) + 2) == pytest.approx(1)
    assert np.isnan(linear_cka(X, np.zeros_like(X)))


@pytest.mark.parametrize("after", [X[:9], X[:, :2], X[0], X * np.nan])
def test_affinity_refuses_what_it_cannot_compare(after):
    with pytest.raises(InputError):
        affinity(X, after)
