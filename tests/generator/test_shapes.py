import numpy as np
import pytest
from scipy.stats import kurtosis

from cauker.errors import InputError
from cauker.generator import Shapes


def draw(kind):
    return Shapes(kinds=[kind])(200, seed=0).numpy()


def test_steps_are_flat_between_a_few_jumps():
    jumps = (np.abs(np.diff(draw("steps"))) > 1e-6).sum(1)
    assert jumps.min() >= 1
    assert 5 < np.median(jumps) < 14  # the geometric mean of 2 and 40 is 9


def test_smooth_curves_are_slower_than_rough_ones():
    assert np.median(np.diff(draw("smooth")).std(1)) < 0.7 * np.median(
        np.diff(draw("rough")).std(1)
    )


@pytest.mark.parametrize("kind", ["events", "mixed_events", "bursts"])
def test_local_kinds_have_heavier_tails_than_a_gaussian_process(kind):
    assert np.median(kurtosis(draw(kind), axis=1)) > 1 > np.median(kurtosis(draw("rough"), axis=1))


def test_beats_repeat():
    def best_echo(curves):
        power = np.abs(np.fft.rfft(np.diff(curves))) ** 2
        echoes = np.fft.irfft(power)
        return np.median(echoes[:, 10:256].max(1) / echoes[:, 0])

    assert best_echo(draw("beats")) > 1.3 * best_echo(draw("mixed_events"))


def test_unknown_kinds_are_refused():
    with pytest.raises(InputError, match="kinds"):
        Shapes(kinds=["waves"])
