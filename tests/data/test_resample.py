import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cauker.data.resample import resize

SIZES = [(1, 7), (7, 1), (2, 3), (512, 64), (100_003, 128), (40_000, 1)]
SIZES += np.random.default_rng(0).integers(1, 700, (20, 2)).tolist()


def interpolated(series, length, antialias):
    if antialias and length < series.shape[-1]:
        shape = (series.shape[1], length)
        return F.interpolate(series[None], shape, mode="bilinear", antialias=True)[0]
    return F.interpolate(series, length, mode="linear")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    """Either takes the code of CUDA."""
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    torch.use_deterministic_algorithms(True)
    yield request.param
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("antialias", [False, True])
def test_values_and_gradients_are_those_of_interpolate(device, antialias, monkeypatch):
    random = torch.Generator().manual_seed(0)
    for size, length in SIZES:
        series = torch.randn(2, 3, size, generator=random).requires_grad_()
        upstream = torch.randn(2, 3, length, generator=random)
        expected = interpolated(series.double(), length, antialias).float()
        with monkeypatch.context() as patch:
            patch.delattr(F, "interpolate")
            found = resize(series.to(device), length, antialias=antialias).cpu()
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-5)
        gradients = (torch.autograd.grad(each, series, upstream)[0] for each in (found, expected))
        torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shrink", [64, 65, 200, 5000])
def test_long_series_do_not_reach_the_kernel_that_cannot_hold_them(
    device, dtype, shrink, monkeypatch
):
    series = torch.randn(1, 4, 32 * shrink, generator=torch.Generator().manual_seed(0), dtype=dtype)
    expected = interpolated(series.double(), 32, True).to(dtype)
    if shrink > 90:
        monkeypatch.delattr(F, "interpolate")
    torch.testing.assert_close(resize(series.to(device), 32, antialias=True).cpu(), expected)
