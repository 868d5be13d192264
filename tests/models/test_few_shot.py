import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from cauker.errors import InputError
from cauker.evaluation.ridge import SCALE_FLOOR
from cauker.generator import Shapes
from cauker.models import Pyramid
from cauker.models.objectives.few_shot import FewShot, left_out_scores
from cauker.models.objectives.tasks import TaskSampler, make_tasks
from cauker.models.operations import standardize


def walks(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).cumsum(-1)


def objective(experts=("standard", "raw"), **settings):
    encoder = Pyramid.seeded(0, length=64, experts=experts, widths=[16, 32, 32], streams=[16, 16])
    return FewShot(encoder=encoder, **{"task_length": 64, **settings})


def curves():
    torch.manual_seed(0)
    return Shapes(length=256)(128, seed=0)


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
    found = left_out_scores([features], targets, penalty=0.3)[0, 0]
    for row in range(12):
        rest = np.arange(12) != row
        model = KernelRidge(alpha=0.3, kernel="precomputed").fit(
            gram[rest][:, rest], targets[0, rest]
        )
        np.testing.assert_allclose(found[row], model.predict(gram[[row]][:, rest])[0], atol=1e-6)


def test_tasks_are_learnable_but_not_trivial():
    series, labels = make_tasks(curves(), tasks=96, size=32, length=64)
    assert series.isfinite().all()
    assert {int(each.max()) + 1 for each in labels} == {2, 4, 8}
    assert 0.4 < nearest_neighbour_accuracy(shapes(series), labels) < 0.85  # guessing gets 0.23


def test_processes_differ_in_their_spectra_and_not_in_their_values():
    maker = TaskSampler(curves(), tasks=96, size=32, length=256)
    series, labels = maker.process(), maker.labels
    spectra = torch.fft.rfft(shapes(series)).abs()[..., 1:].unflatten(2, (-1, 4)).mean(3).log()
    by_values = nearest_neighbour_accuracy(shapes(series), labels)
    assert nearest_neighbour_accuracy(spectra, labels) > by_values + 0.05


def test_level_and_scale_can_carry_the_class():
    maker = TaskSampler(curves(), tasks=96, size=32, length=128)
    series, labels = maker.in_units(torch.randn(96, 32, 128)), maker.labels
    summary = torch.stack([series.mean(2), series.std(2)], dim=2)
    shuffled = labels[:, torch.randperm(32)]
    by_chance = nearest_neighbour_accuracy(summary, shuffled)
    assert nearest_neighbour_accuracy(summary, labels) > by_chance + 0.05


@pytest.mark.parametrize("setting", ["task_size", "task_length", "penalty", "stage_weight"])
def test_senseless_settings_are_refused(setting):
    with pytest.raises(InputError, match=setting):
        objective(**{setting: -1})


@pytest.mark.parametrize("all_at_once", [False, True])
def test_an_expert_learns_alone(all_at_once, monkeypatch):
    monkeypatch.setattr("cauker.device.REHEARSING", all_at_once)
    gradients = []
    for second in ("standard", "raw"):
        module = objective(["standard", second])
        module.loss(curves()).backward()
        gradients.append([expert.first.weight.grad for expert in module.encoder.experts])
    assert [torch.equal(*pair) for pair in zip(*gradients, strict=True)] == [True, False]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_loss_falls_on_tasks_that_it_never_saw(device):
    module = objective(["standard"]).to(device)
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


def test_constant_curves_give_finite_gradients_in_one_traced_graph(monkeypatch):
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    module = objective()
    torch.compile(module.loss, backend="eager", fullgraph=True)(torch.ones(32, 128)).backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())
