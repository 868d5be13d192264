"""Training through the code that CUDA takes, on a CPU, against the CPU's own path."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cauker.cli.train import main
from cauker.generator import Shapes
from cauker.models import Moment, Pyramid
from cauker.models.objectives.few_shot import FewShot
from cauker.models.objectives.masked import Masked
from cauker.models.objectives.tasks import make_tasks
from cauker.models.operations import rectify_and_pool, standardize
from cauker.models.precision import compiled

TESTS = Path(__file__).parent
# Two blocks, because the last one computes only the class token. The paths' dropout masks differ.
MAIN_JOB = [
    "model=mantis",
    "model.length=64",
    "model.width=32",
    "model.depth=2",
    "model.heads=2",
    "model.head_size=16",
    "model.mlp=32",
    "model.dropout=0.0",
    "generator.length=64",
    "data=cauker_1m",
    "data.size=16",
    "batch_size=8",
    "trainer.max_steps=2",
    "trainer.accelerator=cpu",
    "trainer.precision=float32",
    "score.enabled=false",
    "progress=false",
    "objective._target_=recording_objective.Recording",
]


def assert_same_gradients(found, expected, error):
    """Each to within `error` of its own size. One that should vanish holds only rounding."""
    assert found.keys() == expected.keys()
    floor = 1e-3 * max(gradient.norm() for gradient in expected.values())
    for name, gradient in expected.items():
        assert (found[name] - gradient).norm() <= error * max(gradient.norm(), floor), name


def test_the_main_job(tmp_path, monkeypatch):
    pytest.importorskip("triton")

    def job(name):
        return [*MAIN_JOB, f"out={tmp_path / name}", f"+objective.record={tmp_path / name}.pt"]

    # Triton chooses its interpreter on import, so the rehearsal needs a process of its own.
    switches = {"CAUKER_REHEARSE_CUDA": "1", "TRITON_INTERPRET": "1", "PYTHONPATH": str(TESTS)}
    command = [sys.executable, TESTS.parent / "train.py", *job("cuda"), "trainer.compile=true"]
    subprocess.run(command, env=os.environ | switches, check=True)
    monkeypatch.syspath_prepend(TESTS)
    monkeypatch.setattr(sys, "argv", ["cauker-train", *job("cpu")])
    main()

    rehearsed, plain = (torch.load(tmp_path / f"{name}.pt") for name in ("cuda", "cpu"))
    assert rehearsed["ran"] == {"compiled": True, "triton": True}
    assert len(plain["steps"]) == 2
    for found, expected in zip(rehearsed["steps"], plain["steps"], strict=True):
        sizes = expected["series"].abs().amax(1, keepdim=True)
        assert ((found["series"] - expected["series"]).abs() <= 1e-4 * sizes).all()
        torch.testing.assert_close(found["loss"], expected["loss"], atol=0, rtol=1e-4)
        assert_same_gradients(found["gradients"], expected["gradients"], 1e-3)


def loss_and_gradients(module, loss, series):
    module.zero_grad()
    torch.manual_seed(0)
    value = loss(series)
    value.backward()
    return value.detach(), {name: weight.grad for name, weight in module.named_parameters()}


def assert_same_step(found, expected):
    torch.testing.assert_close(found[0], expected[0], atol=0, rtol=1e-5)
    assert_same_gradients(found[1], expected[1], 1e-3)


def test_the_few_shot_objective(monkeypatch):
    experts = ["standard", "raw", "standard"]
    encoder = Pyramid.seeded(0, experts=experts, widths=[16, 32, 32], streams=[16, 32])
    module = FewShot(encoder=encoder, task_size=16, task_length=32)
    torch.manual_seed(0)
    torch.nn.init.uniform_(module.log_sharpness, 1, 2)
    curves = Shapes(length=64)(32, seed=0)
    series, labels = make_tasks(standardize(curves), tasks=6, size=16, length=32)

    one_by_one = zip(series.split(2), labels.split(2), strict=True)
    monkeypatch.setattr(
        "cauker.models.objectives.few_shot.make_tasks", lambda *_, **__: next(one_by_one)
    )
    expected = loss_and_gradients(module, module.loss, curves)

    monkeypatch.setattr("cauker.device.REHEARSING", True)
    monkeypatch.setattr(
        "cauker.models.objectives.few_shot.make_tasks", lambda *_, **__: (series, labels)
    )
    traced = compiled(module.loss, backend="aot_eager", fullgraph=True)
    for loss in (module.loss, traced):
        assert_same_step(loss_and_gradients(module, loss, curves), expected)


def test_the_masked_objective(monkeypatch):
    sizes = dict(length=64, width=32, depth=2, heads=2, head_size=16, mlp=32, dropout=0.0)
    module, series = Masked(encoder=Moment.seeded(0, **sizes)), Shapes(length=64)(8, seed=0)
    expected = loss_and_gradients(module, module.loss, series)
    monkeypatch.setattr("cauker.device.REHEARSING", True)
    traced = compiled(module.loss, backend="aot_eager", fullgraph=True)
    assert_same_step(loss_and_gradients(module, traced, series), expected)


def test_a_compiled_maximum_finds_its_place_again_in_bfloat16():
    # On CUDA, inductor moves a layer's bias into the kernel that pools, as it does this one.
    pooled = compiled(lambda product, bias: rectify_and_pool(product + bias)[1])
    torch.manual_seed(0)
    product = torch.rand(4, 32, 16).bfloat16().requires_grad_()
    pooled(product, torch.rand(16).bfloat16())[:, 1].sum().backward()
    torch.testing.assert_close(product.grad.sum(1), torch.ones(4, 16).bfloat16())
    torch.testing.assert_close((product.grad * product).sum(1), product.amax(1))
