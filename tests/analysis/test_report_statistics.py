import numpy as np
import pytest
from scipy.stats import wilcoxon

from cauker.analysis.fits import fit_power_law
from cauker.analysis.ranks import cliques, differing, holm, p_value


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_recovers_a_saturating_law(seed):
    ceiling, gap, exponent = np.random.default_rng(seed).uniform([70, 1, 0.2], [90, 9, 1])
    x = np.geomspace(1e4, 1e7, 6)
    law = fit_power_law(x, ceiling - gap * (x / 1e4) ** -exponent)
    assert (law.ceiling, law.gap, law.exponent) == pytest.approx((ceiling, gap, exponent), rel=1e-3)
    assert law.r_squared == pytest.approx(1)


def test_no_law_is_fitted_through_fewer_than_four_sizes():
    assert fit_power_law(np.array([10.0, 100, 100, 1000]), np.array([70.0, 75, 74, 76])) is None


@pytest.mark.parametrize("accuracy", [0.0, 60.0, 100.0])
def test_a_flat_curve_fits_flat(accuracy):
    x = np.arange(1.0, 6)
    assert fit_power_law(x, np.full(5, accuracy))(x) == pytest.approx(accuracy, abs=1e-2)


@pytest.mark.parametrize(
    ("entries", "datasets", "differ"), [(2, 5, False), (2, 6, True), (3, 6, False), (3, 7, True)]
)
def test_winning_everywhere_counts_only_on_enough_datasets(entries, datasets, differ):
    # The exact two-sided p is 2 / 2^datasets, and Holm divides 5% by the number of pairs.
    accuracies = np.outer(np.arange(entries), np.arange(1, datasets + 1))
    assert (differing(accuracies) == (differ & ~np.eye(entries, dtype=bool))).all()


def test_equal_entries_do_not_differ():
    assert not differing(np.ones((3, 80))).any()


def test_a_bar_never_spans_two_entries_that_differ():
    differ = np.zeros((5, 5), dtype=bool)
    differ[0, 2] = differ[:4, 4] = True
    assert cliques(differ | differ.T) == [(0, 1), (1, 3)]


@pytest.mark.parametrize("datasets", [2, 8, 14, 40, 112])
@pytest.mark.parametrize("tied", [False, True])
def test_p_values_are_scipys(datasets, tied):
    random = np.random.default_rng(datasets)
    gaps = random.choice([-2, -1, 1, 2, 3], datasets) if tied else random.normal(0.3, 1, datasets)
    # Equal gaps between thirtieths differ in their last bits, and must still share a rank.
    base = random.integers(5, 25, datasets)
    percent = np.append(100 * (base + gaps) / 30 - 100 * base / 30, [0, 1e-13])
    assert p_value(percent) == pytest.approx(wilcoxon(gaps).pvalue)


def test_holm_on_a_worked_example():
    found = holm(np.array([0.04, 0.005, 0.6, 0.03, 0.7]))
    assert found == pytest.approx([0.12, 0.025, 1, 0.12, 1])
