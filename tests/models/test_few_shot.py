from importlib.resources import files

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from sklearn.kernel_ridge import KernelRidge

from cauker.errors import InputError
from cauker.evaluation.ridge import SCALE_FLOOR
from cauker.generator import Shapes
from cauker.models import Pyramid
from cauker.models.few_shot import FewShot, left_out_scores
from cauker.models.operations import standardize
from cauker.models.task_family import Family
from cauker.models.tasks import make_tasks

CONFIG = OmegaConf.create((files("cauker.configs") / "objective" / "few_shot.yaml").read_text())
FAMILIES = OmegaConf.to_container(CONFIG.objective.families)


def walks(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).cumsum(-1)


def objective(families):
    experts = (["standard", "raw"] * len(families))[: len(families)]
    encoder = Pyramid.seeded(0, length=64, experts=experts, widths=[16, 32, 32], streams=[16, 16])
    return FewShot(encoder=encoder, families=families)


def tasks(**settings):
    torch.manual_seed(0)
    return make_tasks(Shapes(length=256)(128, seed=0), Family(**settings), tasks=96, size=32)


def nearest_neighbour_accuracy(values, labels):
    distances = torch.cdist(values, values) + 1e9 * torch.eye(values.shape[1])
    return (labels.gather(1, distances.argmin(2)) == labels).float().mean()


def shapes(series):
    return standardize(series.flatten(0, 1)).view_as(series)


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
    series, labels = tasks(length=64)
    assert {int(each.max()) + 1 for each in labels} == {2, 4, 8}
    assert 0.4 < nearest_neighbour_accuracy(shapes(series), labels) < 0.85  # guessing gets 0.23


@pytest.mark.parametrize("name", FAMILIES)
def test_each_shipped_family_gives_finite_series_that_vary(name):
    series, _ = tasks(**FAMILIES[name])
    assert series.shape == (96, 32, FAMILIES[name].get("length", 128))
    assert series.isfinite().all()
    assert (series.std(2) > 0).float().mean() > 0.99


def test_processes_differ_in_their_spectra_and_not_in_their_values():
    series, labels = tasks(process=1, noisy=0, clutter=0, modes=0, length=256)
    spectra = torch.fft.rfft(shapes(series)).abs()[..., 1:].unflatten(2, (-1, 4)).mean(3).log()
    by_values = nearest_neighbour_accuracy(shapes(series), labels)
    assert nearest_neighbour_accuracy(spectra, labels) > by_values + 0.05


def test_level_and_scale_can_carry_the_class():
    series, labels = tasks(contrast=0, motif=0)
    summary = torch.stack([series.mean(2), series.std(2)], dim=2)
    shuffled = labels[:, torch.randperm(32)]
    by_chance = nearest_neighbour_accuracy(summary, shuffled)
    assert nearest_neighbour_accuracy(summary, labels) > by_chance + 0.05


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"wrap": 1}, "takes some of"),
        ({"motif": 2}, "at most 1"),
        ({"contrast": -1}, "contrast"),
        ({"contrast": "high"}, "contrast"),
        ({"length": 4}, "length"),
        ({"warp": 0.1}, "two numbers"),
        ({"noise": [0.2, 0.1]}, "noise"),
        ({"noise": [0, 0.1]}, "noise"),
    ],
)
def test_senseless_families_are_refused(settings, named):
    with pytest.raises(InputError, match=f"families.mine.*{named}|families.mine {named}"):
        objective({"mine": settings})


def test_each_expert_needs_a_family():
    with pytest.raises(InputError, match="each of 8 experts"):
        FewShot(encoder=Pyramid(), families={"only": {}})


def test_an_expert_learns_from_its_own_family_alone():
    gradients = []
    for contrast in (1, 3):
        module = objective({"first": {"length": 64}, "second": {"contrast": contrast}})
        torch.manual_seed(0)
        module.loss(walks(64, 128)).backward()
        gradients.append([expert.first.weight.grad for expert in module.encoder.experts])
    assert [torch.equal(*pair) for pair in zip(*gradients, strict=True)] == [True, False]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_loss_falls_on_tasks_that_it_never_saw(device):
    module = objective({"mixed": {"length": 64, "process": 0.2, "distorted": 0.2}}).to(device)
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
    everything = dict.fromkeys(["process", "ripple", "baseline", "distorted"], 0.5)
    module = objective({"standard": everything, "raw": {"noisy": 0}})
    torch.compile(module.loss, backend="eager", fullgraph=True)(torch.ones(32, 128)).backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())
