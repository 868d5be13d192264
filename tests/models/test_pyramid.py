import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.kernel_ridge import KernelRidge

from cauker.errors import InputError
from cauker.generator import Shapes
from cauker.models import Mantis, Pyramid, load
from cauker.models.few_shot import SCALE_FLOOR, FewShot, left_out_scores
from cauker.models.operations import rectify_and_pool
from cauker.models.tasks import make_tasks

SMALL = {"length": 64, "widths": [16, 32, 32], "streams": [16, 16]}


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


def test_network_equals_one_built_from_ordinary_convolutions():
    encoder, series = Pyramid.seeded(0, **SMALL), walks(4, 75)
    x = (series - series.mean(1, keepdim=True)) / series.std(1, correction=0, keepdim=True)
    steps = F.pad(x.diff(dim=1), (1, 0))
    both = torch.stack([x, steps / steps.square().mean(1, keepdim=True).sqrt()], dim=1)
    weight = encoder.first.weight.unflatten(1, (8, 2)).mT
    maps, stream = [F.conv1d(F.pad(both, (4, 3)), weight, encoder.first.bias).relu()], None
    for stage in encoder.stages:
        update = stage.narrow(2 * F.avg_pool1d(maps[-1], 2).mT).mT
        stream = update if stream is None else update + F.avg_pool1d(stream, 2)
        normed = F.layer_norm(stream.mT, [16]).mT
        maps.append(stage.convolution(F.pad(normed, (2, 2))).relu())
    expected = torch.cat([each.amax(2) for each in maps], dim=1)
    found = encoder.features(series, pooling="max", inputs="standard")
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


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
    ],
)
def test_senseless_pyramids_are_refused(settings, named):
    with pytest.raises(InputError, match=named):
        Pyramid(**settings)


def test_left_out_scores_equal_refitting_without_each_row():
    features, targets = walks(1, 12, 20).double(), walks(1, 12, 3, seed=1).double()
    spread = features[0].std(0, correction=0)
    standard = (
        (features[0] - features[0].mean(0)) / (spread + SCALE_FLOOR * spread.mean())
    ).numpy()
    gram = standard @ standard.T / np.square(standard).sum(1).mean() + 1
    found = left_out_scores(features, targets, penalty=0.3)[0]
    for row in range(12):
        rest = np.arange(12) != row
        model = KernelRidge(alpha=0.3, kernel="precomputed").fit(
            gram[rest][:, rest], targets[0, rest]
        )
        np.testing.assert_allclose(found[row], model.predict(gram[[row]][:, rest])[0], atol=1e-6)


def test_tasks_are_learnable_but_not_trivial():
    torch.manual_seed(0)
    curves = Shapes(length=256)(128, seed=0)
    series, labels = make_tasks(curves, tasks=64, size=32, length=64)
    assert series.isfinite().all()
    assert {int(each.max()) + 1 for each in labels} == {2, 4, 8}
    distances = torch.cdist(series, series) + 1e9 * torch.eye(32)
    nearest_is_right = labels.gather(1, distances.argmin(2)) == labels
    assert 0.4 < nearest_is_right.float().mean() < 0.85  # guessing gets about 0.23


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_few_shot_loss_falls_on_tasks_that_it_never_saw(device):
    module = FewShot(encoder=Pyramid.seeded(0, **SMALL), task_length=64).to(device)
    generator = Shapes(length=128).to(device)
    optimizer = torch.optim.Adam(module.encoder.parameters(), 3e-3)

    def held_out():
        torch.manual_seed(0)
        with torch.no_grad():
            return module.loss(generator(1024, seed=1))

    before = held_out()
    for curves in generator(100 * 128, seed=0).split(128):
        optimizer.zero_grad()
        module.loss(curves).backward()
        optimizer.step()
    assert held_out() < 0.99 * before


def test_constant_curves_give_finite_gradients_in_one_traced_graph():
    module = FewShot(encoder=Pyramid.seeded(0, **SMALL), task_length=64)
    torch.compile(module.loss, backend="eager", fullgraph=True)(torch.ones(32, 128)).backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())


def test_many_channels_are_refused_side_by_side_and_can_be_averaged(monkeypatch):
    monkeypatch.setattr("cauker.models.readout.MOST_FEATURES", 10_000)
    encoder, series = Pyramid.seeded(0, **SMALL), walks(3, 45, 64)
    with pytest.raises(InputError, match="45 channels"):
        encoder.embed(series)
    each = encoder.embed(series.flatten(0, 1)).unflatten(0, (3, 45))
    torch.testing.assert_close(encoder.embed(series, channels="mean"), each.mean(1))
