import numpy as np
import pytest
import torch
from scipy.stats import kurtosis

from cauker import device
from cauker.errors import InputError
from cauker.generator import LocalisedCauKer, Shapes, fourier, kernels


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


@pytest.mark.parametrize("share", [0, 0.7, 1])
def test_a_localised_root_is_a_shape_or_a_gaussian_process(share):
    one_process = {"kernels": [kernels.RBF(length_scale=0.1)], "max_kernels": 1, "means": []}
    only_a_root = {"nodes": 1, "observed": 1, "replace_constant": True}
    generator = LocalisedCauKer(
        128, shapes=["steps"], shape_share=share, **only_a_root, **one_process
    )
    roots = generator(4000, seed=0).numpy()
    is_steps = np.median(np.abs(np.diff(roots)), axis=1) == 0
    assert is_steps.mean() == pytest.approx(share, abs=0.03 if 0 < share < 1 else 0)
    np.testing.assert_allclose(roots[is_steps].std(1), 1, atol=1e-4)
    if share < 1:
        time, processes = np.linspace(0, 1, 128), roots[~is_steps]
        covariance = np.exp(-0.5 * ((time[:, None] - time) / 0.1) ** 2)
        np.testing.assert_allclose(processes.T @ processes / len(processes), covariance, atol=0.15)


def test_unknown_kinds_are_refused():
    with pytest.raises(InputError, match="kinds"):
        Shapes(kinds=["waves"])


@pytest.mark.parametrize("length", [64, 65])
def test_every_spectrum_is_that_of_a_real_curve(length, monkeypatch):
    """cuFFT's inverse is undefined for any other."""
    inverse, errors = torch.fft.irfft, []

    def checked(spectrum, size):
        curves = inverse(spectrum, size)
        error = (torch.fft.rfft(curves) - spectrum).abs().amax(1) / spectrum.abs().amax(1)
        errors.append(error.max())
        return curves

    monkeypatch.setattr(torch.fft, "irfft", checked)
    Shapes(length)(100, seed=0)
    assert max(errors) < 1e-5


def test_a_transform_that_rounds_by_batch_size_does_not_show_in_the_series(monkeypatch):
    on_cpu = Shapes(64, kinds=["rough", "events", "steps"])(90, seed=0)
    for name in "rfft", "irfft":
        exact = getattr(torch.fft, name)
        monkeypatch.setattr(
            torch.fft, name, lambda x, *size, f=exact: f(x, *size) * (1 + 1e-7 * len(x))
        )
    monkeypatch.setattr(device, "REHEARSING", True)
    monkeypatch.setattr(fourier, "BLOCK_VALUES", 512)
    generator = Shapes(64, kinds=["rough", "events", "steps"])
    whole = generator(90, seed=0)
    assert torch.equal(generator(20, seed=0, start=33), whole[33:53])
    torch.testing.assert_close(whole, on_cpu, atol=1e-4, rtol=0)
