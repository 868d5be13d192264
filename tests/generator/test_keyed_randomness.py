import numpy as np
import pytest
import torch
from scipy import stats

from cauker.generator import keyed

KEYS = keyed.group_keys(0, 0, 2000, torch.device("cpu"))


def test_split_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert keyed.split(torch.tensor([1234567]), 3).numpy().view(np.uint64).tolist() == [published]


@pytest.mark.parametrize("count", [0, 1, 7, 64, 257])
def test_cpu_kernels_equal_plain_torch(count):
    keys = KEYS.view(50, 40)[:, ::2]
    assert torch.equal(keyed.split(keys, count), keyed.plain_split(keys, count))
    assert torch.equal(keyed.uniform(keys, count), keyed.plain_uniform(keys, count))
    torch.testing.assert_close(
        keyed.normal(keys, count), keyed.plain_normal(keys, count), atol=4e-6, rtol=0
    )


@pytest.mark.parametrize(("draw", "law"), [(keyed.uniform, "uniform"), (keyed.normal, "norm")])
def test_draws_follow_their_law_and_are_unrelated(draw, law):
    values = draw(KEYS, 64).double().numpy()
    assert stats.kstest(values.ravel(), law).pvalue > 1e-3
    for columns in values, values**2, np.hstack([values[1:], values[:-1]]):
        correlation = np.corrcoef(columns.T)
        assert np.abs(correlation - np.eye(len(correlation))).max() < 0.11


@pytest.mark.parametrize("shape", [0.01, 0.1, 1.0, 2.0, 30.0])
def test_gamma(shape):
    logs = keyed.log_gamma(keyed.split(KEYS, 10).flatten(), torch.full((20_000,), shape))
    assert stats.kstest(logs.numpy(), stats.loggamma(shape).cdf).pvalue > 1e-3


def test_the_largest_draw_stays_below_the_count():
    counts = torch.arange(1, 16_385)
    assert torch.equal(keyed.below(torch.full((1,), 1 - 2.0**-24), counts), counts - 1)


@pytest.mark.cuda
@pytest.mark.parametrize("count", [0, 1, 7, 64, 257])
def test_triton_kernels_equal_the_cpus_on_a_gpu(count):
    keys = KEYS.view(50, 40)[:, ::2]
    for draw, tolerance in (keyed.split, 0), (keyed.uniform, 0), (keyed.normal, 4e-6):
        drawn = draw(keys.cuda(), count).cpu()
        torch.testing.assert_close(drawn, draw(keys, count), atol=tolerance, rtol=0)
