import numpy as np
import pytest

from cauker.analysis.fits import fit_power_law
from cauker.analysis.ranks import cliques, differing


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_recovers_a_saturating_law(seed):
    ceiling, gap, exponent = np.random.default_rng(seed).uniform([70, 1, 0.2], [90, 9, 1])
    x = np.geomspace(1e4, 1e7, 6)
    law = fit_power_law(x, ceiling - gap * (x / 1e4) ** -exponent)
    assert (law.ceiling, law.gap, law.exponent) == pytest.approx((ceiling, gap, exponent), rel=1e-3)
    assert law.r_squared == pytest.approx(1)


def test_few_points_fit_no_ceiling_and_two_claim_no_goodness():
    x = np.array([10.0, 100, 1000])
    assert fit_power_law(x, np.array([70.0, 75, 76])).ceiling == 100
    law = fit_power_law(x[:2], np.array([75.0, 70]))
    assert law(x[:2]) == pytest.approx([75, 70])
    assert law.exponent < 0 and np.isnan(law.r_squared)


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
