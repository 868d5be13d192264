import copy
import math

import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from cauker.data.resample import resize
from cauker.models import Mantis, Moment
from cauker.models.muon import Muon
from cauker.models.objectives.augment import random_crop, random_visible, resized_windows
from cauker.models.objectives.contrastive import Contrastive
from cauker.models.objectives.masked import Masked, standardize
from cauker.models.optimization import Optimization

SIZES = dict(length=64, width=32, depth=1, heads=1, head_size=16, mlp=32, dropout=0.0)


@pytest.fixture
def series():
    return torch.randn(12, 64, generator=torch.Generator().manual_seed(0)).cumsum(1)


def loss_of(module, series):
    torch.manual_seed(0)
    return module.loss(series)


@pytest.mark.parametrize("length", [16, 64, 200])
def test_windows_equal_slicing_then_interpolating(series, length):
    size = torch.tensor([64, 63, 1, 2, 51, 52, 40, 33, 17, 60, 64, 5])[:, None]
    start = torch.tensor([0, 1, 63, 0, 13, 0, 7, 30, 47, 2, 0, 59])[:, None]
    expected = [
        resize(row[a : a + n], length) for row, a, n in zip(series, start, size, strict=True)
    ]
    got = resized_windows(series, start.float(), size.float(), length)
    torch.testing.assert_close(got, torch.stack(expected), atol=1e-4, rtol=1e-5)


def test_crops_have_the_published_sizes_and_places():
    torch.manual_seed(0)
    ramp = torch.arange(512.0).expand(4000, -1)
    crops = random_crop(ramp, length=512, most=0.2, per_series=True)
    start, size = crops[:, 0], crops[:, -1] - crops[:, 0] + 1
    assert size.min() == 409 and size.max() == 511
    assert size.mean() == pytest.approx(512 * 0.9 - 0.5, abs=2)
    assert (start / (512 - size)).mean() == pytest.approx(0.5, abs=0.02)
    assert start.min() == 0 and crops.max() == 511
    assert len(random_crop(ramp, length=512, most=0.2, per_series=False).unique(dim=0)) == 1


@pytest.mark.parametrize("projector", [True, False])
def test_contrastive_loss_equals_its_definition(series, projector):
    encoder = Mantis.seeded(0, **SIZES)
    torch.manual_seed(0)
    views = [random_crop(series, length=64, most=0.2, per_series=True) for _ in range(2)]
    first, second = map(encoder.project if projector else encoder, views)
    similarity = F.cosine_similarity(first[:, None], second[None], dim=2) / 0.1
    expected = (similarity.logsumexp(1) - similarity.diagonal()).mean()
    module = Contrastive(encoder=encoder, projector=projector)
    torch.testing.assert_close(loss_of(module, series), expected)


def test_masks_hide_19_of_64_patches_evenly():
    assert Masked(encoder=Moment(**SIZES | {"length": 512})).hidden == 19
    torch.manual_seed(0)
    visible = random_visible(4000, 64, hidden=19, device=torch.device("cpu"))
    assert (visible.sum(1) == 45).all()
    assert (visible.float().mean(0) - 45 / 64).abs().max() < 0.03


def test_masked_loss_is_the_error_on_hidden_points(series):
    module = Masked(encoder=Moment.seeded(0, **SIZES))
    torch.manual_seed(0)
    visible = random_visible(12, 8, hidden=2, device=series.device)
    target = (series - series.mean(1, True)) / series.std(1, correction=0, keepdim=True)
    hidden = ~visible.repeat_interleave(8, dim=1)
    expected = F.mse_loss(module.encoder.reconstruct(target, visible)[hidden], target[hidden])
    torch.testing.assert_close(loss_of(module, series), expected)

    means = target[~hidden].view(12, -1).mean(1, True)
    torch.manual_seed(0)
    torch.testing.assert_close(
        module.held_out(series)["held_out_error_of_visible_mean"],
        (target[hidden].view(12, -1) - means).square().mean(),
    )


def test_huge_series_do_not_dominate_the_masked_loss(series):
    module = Masked(encoder=Moment.seeded(0, **SIZES))
    scales = torch.logspace(-25, 30, 12)[:, None]
    torch.testing.assert_close(loss_of(module, series * scales), loss_of(module, series))
    assert not standardize(torch.tensor([[0.0], [7.3], [-1e30]]).expand(3, 64)).any()


def test_moments_published_schedule():
    settings = Optimization(lr=1e-4, floor=0.1, schedule="cosine_by_epoch", warmup_steps=1000)
    for step in (0, 500, 1000, 1999, 2000, 3999, 4000, 19_999):
        epoch = step // 2000
        height = (1 + math.cos(math.pi * epoch / 10)) / 2 if epoch else min(1, step / 1000)
        rate = settings.rate(done=(step + 0.5) / 20_000, step=step, steps_per_epoch=2000)
        assert rate == pytest.approx(1e-5 + 9e-5 * height)


def test_muon_takes_matrices_and_convolutions_and_leaves_the_rest(monkeypatch):
    monkeypatch.setattr("cauker.models.muon.fast_dtype", lambda _: torch.bfloat16)  # as torch's
    network = torch.nn.Sequential(torch.nn.Conv1d(1, 32, 3), torch.nn.Conv1d(32, 32, 3))
    adamw, muon = Optimization(name="muon").optimizers(network)
    assert len(adamw.param_groups[0]["params"]) == 3
    network(torch.randn(4, 1, 16)).square().sum().backward()
    flat = network[1].weight.detach().flatten(1).clone()
    flat.grad = network[1].weight.grad.flatten(1).clone()
    torch.optim.Muon([flat], lr=1e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw").step()
    muon.step()
    assert torch.equal(network[1].weight.flatten(1), flat)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("products", [torch.bfloat16, torch.float32])
def test_batched_muon_takes_torchs_steps_and_goes_on_from_its_state(device, products, monkeypatch):
    monkeypatch.setattr("cauker.models.muon.fast_dtype", lambda _: products)
    torch.manual_seed(0)
    shapes = [(32, 96), (64, 32), (32, 96), (48, 48), (64, 32), (32, 96), (32, 96)]
    ours, theirs = ([torch.ones(shape, device=device) for shape in shapes] for _ in range(2))
    settings = {"lr": 0.1, "weight_decay": 0.05}
    reference = torch.optim.Muon(theirs, adjust_lr_fn="match_rms_adamw", **settings)
    muon = Muon(ours, **settings)
    for step in range(4):
        if step == 2:
            muon = Muon(ours, **settings)
            muon.load_state_dict(copy.deepcopy(reference.state_dict()))
        # Gradients of very different sizes, one of zeros, and a matrix with none.
        for mine, other, size in zip(ours, theirs, [1, 1e-4, 1e3, 1, 1, 0], strict=False):
            mine.grad = other.grad = size * torch.randn_like(mine)
        muon.step()
        reference.step()
        # An entry moves by about 0.02 a step. Products summed in another order round differently.
        same_products = device == "cpu" and products == torch.bfloat16
        torch.testing.assert_close(ours, theirs, atol=1e-6 if same_products else 5e-3, rtol=0)
    assert muon.state_dict()["param_groups"] == reference.state_dict()["param_groups"]
    torch.testing.assert_close(muon.state_dict()["state"], reference.state_dict()["state"])


@pytest.mark.parametrize("standardize", [False, True])
def test_standardised_views_leave_only_the_shape_to_go_by(standardize):
    module = Contrastive(
        encoder=Mantis.seeded(0, **SIZES), standardize=standardize, temperature=1e-3
    )
    walks = torch.randn(16, 64, generator=torch.Generator().manual_seed(0)).cumsum(1)
    sizes = torch.arange(1.0, 17)[:, None]
    moved = loss_of(module, walks * sizes + sizes**2)
    assert torch.isclose(moved, loss_of(module, walks), rtol=1e-3) == standardize


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_the_module_learns_under_a_plain_trainer(series, optimizer):
    optimization = Optimization(name=optimizer, lr=5e-3)
    module = Contrastive(encoder=Mantis.seeded(0, **SIZES), optimization=optimization)
    before = loss_of(module, series)
    trainer = Trainer(max_epochs=10, accelerator="cpu", barebones=True)
    trainer.fit(module, DataLoader([series] * 3, batch_size=None))
    assert trainer.global_step == 30 and module.learning_rate < 1e-4
    assert loss_of(module, series) < before / 2


@pytest.mark.cuda
@pytest.mark.parametrize(("objective", "network"), [(Contrastive, Mantis), (Masked, Moment)])
def test_a_loss_never_makes_the_host_wait(series, objective, network):
    module, series = objective(encoder=network(**SIZES)).cuda(), series.cuda()
    module.loss(series).backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = module.loss(series)
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
