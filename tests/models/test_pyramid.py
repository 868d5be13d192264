import math

import pytest
import torch
import torch.nn.functional as F

from cauker.errors import InputError
from cauker.models import Mantis, Pyramid, load
from cauker.models.operations import rectify_and_pool
from cauker.models.pyramid import pooled_stages

SMALL = {
    "length": 64,
    "experts": ["standard", "raw", "standard"],
    "widths": [16, 32, 32],
    "streams": [16, 32],
}


def walks(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).cumsum(-1)


@pytest.mark.parametrize("steps", [2, 7, 32])
def test_pooling_kernel_equals_the_plain_definition(steps):
    # Rounding makes ties for the maximum, which share its gradient.
    values = walks(3, 32, steps).mT.round().contiguous()
    results = []
    for dtype in (torch.float32, torch.float64):
        hidden = values.to(dtype, copy=True).requires_grad_()
        pairs, pooled = rectify_and_pool(hidden)
        ((pairs * walks(*pairs.shape)).sum() + (pooled * walks(*pooled.shape)).sum()).backward()
        results.append([each.detach().float() for each in (pairs, pooled, hidden.grad)])
    torch.testing.assert_close(*results)


def plain_maxima(expert, series):
    """One expert alone, from ordinary layers on (batch, channels, steps)."""
    x = series.asinh()
    if expert.shown == "standard":
        x = (series - series.mean(1, keepdim=True)) / series.std(1, correction=0, keepdim=True)
    steps = F.pad(x.diff(dim=1), (1, 0))
    steps = steps / steps.square().mean(1, keepdim=True).sqrt()
    usual = steps.abs().quantile(0.5, 1, True) + 1e-3 * steps.abs().mean(1, True)
    channels = torch.stack([x, steps, 0.7 * (steps / usual).asinh()], dim=1)
    weight = expert.first.weight.unflatten(1, (8, 3)).mT
    maps, stream = [F.conv1d(F.pad(channels, (4, 3)), weight, expert.first.bias).relu()], None
    for stage in expert.stages:
        update = stage.narrow(2 * F.avg_pool1d(maps[-1], 2))
        count = update.shape[2]
        waves = [
            [math.cos(math.pi * k * (t + 0.5) / count) for k in range(1, 7)] for t in range(count)
        ]
        update = update + stage.time(0.3 * torch.tensor(waves)).T
        if stream is not None:
            update[:, : stream.shape[1]] += F.avg_pool1d(stream, 2)
        stream = update
        normed = F.layer_norm(stream.mT, [stream.shape[1]]).mT
        maps.append(stage.convolution(F.pad(normed, (3, 3))).relu())
    return torch.cat([each.amax(2) for each in maps], dim=1)


@pytest.mark.parametrize("inputs", [["standard", "raw"], ["standard"], ["raw"]])
def test_experts_together_equal_each_built_from_ordinary_convolutions(inputs):
    encoder, series = Pyramid.seeded(0, **SMALL), walks(4, 75)
    experts = [expert for expert in encoder.experts if expert.shown in inputs]
    expected = torch.cat([plain_maxima(expert, series) for expert in experts], dim=1)
    found = encoder.features(series, pooling="max", inputs=inputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_experts_can_each_read_series_of_their_own():
    experts, series = Pyramid.seeded(0, **SMALL).experts, walks(3, 4, 75)
    found = torch.cat([stage["max"] for stage in pooled_stages(experts, series)], dim=2)
    expected = torch.stack(list(map(plain_maxima, experts, series)), dim=1)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_channels_are_not_taken_for_the_experts_own_series():
    with pytest.raises(InputError, match="batch, length"):
        Pyramid.seeded(0, **SMALL)(walks(3, 4, 64))


def test_a_group_is_one_stage_of_one_expert_at_one_length():
    encoder, series = Pyramid.seeded(0, **SMALL), walks(4, 90)
    groups = encoder.feature_groups(rich=True)
    before = encoder.embed(series, rich=True)
    with torch.no_grad():
        encoder.experts[1].stages[-1].convolution.bias += 1
    changes = (encoder.embed(series, rich=True) != before).split(groups, dim=1)
    assert [number for number, each in enumerate(changes) if each.any()] == [5, 14]


@pytest.mark.parametrize(
    ("encoder", "readout", "count"),
    [
        (Pyramid.seeded(0, **SMALL), {"layer": -1, "pooling": "max", "inputs": "standard"}, 2),
        (Pyramid.seeded(0, **SMALL), {"rich": True, "differences": True, "channels": "mean"}, 36),
        (Mantis.seeded(0, width=32, depth=1, heads=1, mlp=32), {"rich": True}, 8),
        (Mantis.seeded(0, width=32, depth=1, heads=1, mlp=32), {"precision": "float32"}, 1),
    ],
)
def test_groups_cover_the_embedding(encoder, readout, count):
    groups = encoder.feature_groups(**readout)
    assert len(groups) == count
    assert sum(groups) == encoder.embed(walks(2, 70), **readout).shape[1]


def test_an_input_that_no_expert_is_shown_is_refused():
    with pytest.raises(InputError, match="inputs must be among standard for this model"):
        Pyramid(experts=["standard"]).embed(walks(2, 64), inputs="raw")


def test_only_the_raw_input_sees_level_and_scale():
    encoder, series = Pyramid.seeded(0, **SMALL), walks(4, 64)

    def change(inputs):
        before, after = (
            encoder.embed(x, inputs=inputs, pooling="max", precision="float32")
            for x in (series, 50 * series + 9)
        )
        return (before - after).abs().max()

    assert change("standard") < 1e-4
    assert change("raw") > 0.1


@pytest.mark.parametrize(
    "encoder", [Pyramid.seeded(0, **SMALL), Mantis.seeded(0, width=32, depth=1, heads=1, mlp=32)]
)
def test_unequal_series_embed_as_each_would_alone(encoder):
    series = [walks(length, seed=length) for length in (1, 2, 37, 37, 128, 1001)] + [torch.ones(50)]
    settings = {"rich": True, "lengths": [64, "native"], "pooling": "mean", "precision": "float32"}
    together = encoder.embed(series, **settings)
    alone = torch.cat([encoder.embed(each[None], **settings) for each in series])
    assert together.isfinite().all()
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_shortening_does_not_turn_a_fast_wave_into_a_slow_one():
    encoder, slow = Pyramid.seeded(0, **SMALL), torch.linspace(0, 9, 1024).sin()[None]
    fast = 0.3 * (torch.arange(1024) * 2 * torch.pi / 7.9).sin()
    plain, rippled = (encoder.embed(x, pooling="mean") for x in (slow, slow + fast))
    assert (plain - rippled).abs().mean() < 0.005


def test_pyramid_survives_saving(tmp_path):
    encoder = Pyramid.seeded(3, **SMALL)
    encoder.save(tmp_path / "model")
    assert torch.equal(load(tmp_path / "model").embed(walks(2, 90)), encoder.embed(walks(2, 90)))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"widths": [16, 16]}, "streams"),
        ({"widths": [16, 16, 16], "streams": [32, 16]}, "shrink"),
        ({"widths": [0, 16], "streams": [16]}, "widths"),
        ({"length": 8}, "length"),
        ({"experts": ["log"]}, "experts"),
        ({"experts": 8}, "experts"),
        ({"experts": ["raw"] * 65}, "experts"),
    ],
)
def test_senseless_pyramids_are_refused(settings, named):
    with pytest.raises(InputError, match=named):
        Pyramid(**settings)


def test_many_channels_are_refused_side_by_side_and_can_be_averaged(monkeypatch):
    monkeypatch.setattr("cauker.models.reader.MAX_FEATURES", 10_000)
    encoder, series = Pyramid.seeded(0, **SMALL), walks(3, 45, 64)
    with pytest.raises(InputError, match="45 channels"):
        encoder.embed(series)
    each = encoder.embed(series.flatten(0, 1)).unflatten(0, (3, 45))
    torch.testing.assert_close(encoder.embed(series, channels="mean"), each.mean(1))
