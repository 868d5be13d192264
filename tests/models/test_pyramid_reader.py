"""Passes, mixed channels, and the kernel that serves both."""

import numpy as np
import pytest
import torch

from cauker.errors import InputError
from cauker.models import Mantis, Pyramid, load
from cauker.models.mixing import mixing_matrix
from cauker.models.pyramid_reader import MIXTURES_PER_PASS, VALUE_STEPS
from cauker.models.readout import OWN_LENGTHS

SMALL = {
    "length": 64,
    "experts": ["standard", "raw", "standard"],
    "widths": [16, 48, 32],
    "streams": [16, 32],
}
WIDTH = 3 * sum(SMALL["widths"])
ENCODER = Pyramid.seeded(0, **SMALL, passes=7).eval()


def walks(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).cumsum(-1)


def assert_same(found, expected):
    """A value near 0 can change sides, which moves the share of active steps by one step."""
    assert found.shape == expected.shape
    assert (~torch.isclose(found.double(), expected.double(), 1e-4, 1e-4)).double().mean() < 1e-3


@pytest.mark.parametrize("length", [8, 9, 31, 64, 75, 1025])
def test_the_kernel_equals_the_plain_network_in_float64(length):
    series = torch.tensor(walks(21, length)).float()
    found = ENCODER.embed(series, lengths="native")
    assert_same(found, Pyramid.seeded(0, **SMALL).double().features(series.double()))


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1, 1e15])
def test_the_kernel_takes_flat_and_stepped_series_of_any_size(scale):
    series = scale * torch.tensor(walks(4, 64) / 8).round().float()
    series[0], series[1, :40] = 0, 0
    exact = Pyramid.seeded(0, **SMALL).double().features(series.double())
    found = ENCODER.embed(series)
    # float32 cannot tell the raw expert's steps apart at a level of 1e15.
    assert_same(found[:, : WIDTH if scale > 1 else None], exact[:, : WIDTH if scale > 1 else None])
    assert found.isfinite().all()


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize(
    "readout", [{}, {"layer": [2, 0], "pooling": ["active", "mean"]}, {"differences": True}]
)
def test_every_way_through_gives_the_same_features(channels, readout, monkeypatch):
    series, reader = walks(6, channels, 300) + 3, ENCODER.reader(rich=True, **readout)
    found = reader(series)
    assert found.shape[1] == sum(reader.groups(channels))
    assert_same(found, reader.differentiable(torch.tensor(series)))
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    for given in series, list(series), torch.tensor(series).float():
        plain = ENCODER.embed(given, rich=True, batch_size=4, precision="float32", **readout)
        assert_same(found, plain)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_series_gives_the_same_bits_whatever_stands_beside_it(channels, threads):
    series = [walks(channels, length, seed=at) for at, length in enumerate([40] * 9 + [2, 700, 41])]
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        together = ENCODER.embed(series, rich=True, channels="concatenate")
    finally:
        torch.set_num_threads(before)
    alone = [ENCODER.embed([one], rich=True, channels="concatenate") for one in series]
    assert torch.equal(together, torch.cat(alone))


def test_fewer_passes_are_some_of_all_and_use_every_expert_and_length():
    series = walks(2, 500)
    every = ENCODER.embed(series, rich=True, passes=99)[0].view(-1, WIDTH)
    few = ENCODER.embed(series, rich=True, passes=6)[0].view(-1, WIDTH)
    places = [(every == one).all(1).nonzero().item() for one in few]
    assert len(every) == 12
    assert {at // 3 for at in places} == {0, 1, 2, 3}
    assert {at % 3 for at in places} == {0, 1, 2}


@pytest.mark.parametrize("word", OWN_LENGTHS)
def test_series_of_nearly_equal_length_are_read_at_nearly_equal_lengths(word):
    read = np.array([OWN_LENGTHS[word](length) for length in range(32, 5000)])
    assert set(np.diff(read)) <= {0, 1, 2}


def test_passes_limit_any_encoders_views():
    encoder, series = Mantis.seeded(0, width=32, depth=1, heads=1, mlp=32), walks(2, 70)
    every = encoder.embed(series, rich=True)
    assert torch.equal(encoder.embed(series, rich=True, passes=2), every[:, : every.shape[1] // 4])
    with pytest.raises(InputError, match="passes must be"):
        encoder.embed(series, passes=0)


def test_each_pass_reads_a_mixture_of_its_own_and_the_values_follow():
    series, readout = walks(3, 4, 64), {"lengths": 64, "inputs": "raw"}
    passes, values = ENCODER.embed(series, channels="mix", **readout).split(
        [MIXTURES_PER_PASS * WIDTH, 4 * VALUE_STEPS], dim=1
    )
    mixtures = mixing_matrix(4, MIXTURES_PER_PASS)[:MIXTURES_PER_PASS] @ series
    assert_same(passes, ENCODER.embed(mixtures, **readout))
    assert np.corrcoef(values.flatten(), series[..., ::2].flatten())[0, 1] > 0.98


def test_the_width_stops_growing_with_the_channels():
    widths = [ENCODER.embed(walks(2, count, 20), rich=True).shape[1] for count in (300, 1345)]
    assert widths[0] == widths[1]


def test_mixtures_never_change_and_leave_no_channel_out():
    pinned = [[0.0, 0.0, 1.0], [0.844292, -0.535884, 0.0]]
    np.testing.assert_allclose(mixing_matrix(3, 2)[:2], pinned, atol=1e-6)
    for channels in (2, 9, 100):
        mixtures = mixing_matrix(channels, 48)[:48]
        assert mixtures.any(axis=0).all()
        assert set(np.count_nonzero(mixtures, axis=1)) == set(range(1, min(channels, 8) + 1))


def test_an_error_numbers_a_mixed_series_as_the_user_does():
    series = walks(9, 3, 40)
    series[7, 1, 5] = 1e30
    with pytest.raises(InputError, match="series 7 has values beyond"):
        ENCODER.embed(series, rich=True, batch_size=2)


def test_passes_are_saved_with_the_model(tmp_path):
    ENCODER.save(tmp_path / "model")
    for encoder in load(tmp_path / "model"), ENCODER.untrained():
        assert encoder.embed(walks(2, 90), rich=True).shape[1] == 7 * WIDTH
