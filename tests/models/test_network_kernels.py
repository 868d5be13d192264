"""Every CPU kernel against its plain definition in float64, forward and backward."""

import math
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numba import njit

from cauker.models import operations
from cauker.vectors import DOUBLE_LANES, load, store

DTYPES = [torch.float32, torch.bfloat16]
TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 1e-2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_agrees(operation, inputs, dtype=torch.float32, plain=None):
    """No kernel serves float64, so the same call in float64 takes the plain path."""
    ours = [each.clone().requires_grad_() for each in inputs]
    exact = [each.double().requires_grad_() for each in inputs]
    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        outputs = operation(*ours)
    expected = (plain or operation)(*exact)
    if isinstance(outputs, torch.Tensor):
        outputs, expected = [outputs], [expected]
    assert isinstance(outputs[0].grad_fn, torch.autograd.function.BackwardCFunction)
    assert outputs[-1].dtype == dtype
    directions = [torch.randn_like(each) for each in outputs]
    gradients = torch.autograd.grad(outputs, ours, directions)
    wanted = torch.autograd.grad(expected, exact, [each.double() for each in directions])
    for found, right in zip([*outputs, *gradients], [*expected, *wanted], strict=True):
        assert found.shape == right.shape
        assert (found - right).abs().max() <= TOLERANCE[dtype] * right.abs().max() + 1e-6


def use_kernel_mask(monkeypatch):
    """Make the plain path drop what a kernel drops after `torch.manual_seed(1)`."""

    def dropout(values, rate):
        torch.manual_seed(1)
        return values * operations.drop(torch.ones(values.shape), rate) if rate else values

    monkeypatch.setattr(operations.F, "dropout", dropout)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("only", [None, 0, -1])
@pytest.mark.parametrize("affine_shape", [(48,), (5, 48)])
def test_add_norm(dtype, rate, only, affine_shape, monkeypatch):
    use_kernel_mask(monkeypatch)
    stream, update = torch.randn(3, 5, 48) + 2, torch.randn(3, 5, 48).to(dtype)
    weight, bias = torch.randn(2, *affine_shape)

    def add_norm(stream, update, weight, bias=None):
        return operations.add_norm(stream, update, weight, bias, eps=0.1, dropout=rate, only=only)

    assert_agrees(add_norm, [stream, update, weight, bias], dtype)
    assert_agrees(add_norm, [stream, update, weight], dtype)
    assert_agrees(lambda *rest: add_norm(None, *rest), [update, weight, bias], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize("activation", operations.ACTIVATIONS)
def test_activate(dtype, rate, activation, monkeypatch):
    use_kernel_mask(monkeypatch)
    hidden = (2 * torch.randn(3, 7, 96)).to(dtype)
    assert_agrees(lambda values: operations.activate(values, activation, rate), [hidden], dtype)


@pytest.mark.parametrize("activation", operations.ACTIVATIONS)
def test_activations_hold_at_every_magnitude_and_pass_nan_on(activation):
    sizes = torch.logspace(-20, 10, 800)
    gate = torch.cat([sizes, -sizes, torch.full((16,), torch.nan)])[None]
    hidden = gate if activation == "gelu" else torch.cat([gate, torch.ones_like(gate)], dim=1)
    found = operations.activate(hidden, activation, 0.0)
    expected = operations.ACTIVATIONS[activation](gate.double()).float()
    torch.testing.assert_close(found, expected, atol=5e-7, rtol=1e-6, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("tokens", "size"), [(1, 16), (3, 48), (33, 128), (64, 64), (70, 80)])
def test_attend(dtype, tokens, size):
    qkv, bias = torch.randn(2, tokens, 3, 3, size).to(dtype), torch.randn(3, tokens, tokens)
    assert_agrees(lambda qkv: operations.attend(qkv, None, 0.2, 0.0), [qkv], dtype)
    assert_agrees(lambda qkv, bias: operations.attend(qkv, bias, 0.2, 0.0), [qkv, bias], dtype)


def test_attend_with_dropout():
    # With equal scores and one-hot values, the output is the mask.
    probe = torch.zeros(8, 32, 3, 4, 32)
    probe[:, :, 2] = torch.eye(32)[:, None]
    torch.manual_seed(1)
    mask = 32 * operations.attend(probe, None, 1.0, 0.25).transpose(1, 2)
    assert abs((mask == 0).float().mean() - 0.25) < 0.01
    assert len((mask == 0).flatten(0, 2).unique(dim=0)) > 1000

    def plain(qkv):
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
        return (((queries @ keys.mT * 0.2).softmax(-1) * mask) @ values).transpose(1, 2)

    qkv = torch.randn(probe.shape)
    assert_agrees(lambda qkv: operations.attend(qkv, None, 0.2, 0.25), [qkv], plain=plain)


def test_huge_scores_do_not_overflow():
    qkv = torch.randn(1, 33, 3, 1, 16)
    expected = operations.attend(qkv.double(), None, 1e6, 0.0).float()
    torch.testing.assert_close(operations.attend(qkv, None, 1e6, 0.0), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("heads", [2, 17])
def test_attend_unprojected(dtype, heads):
    inputs = [torch.randn(3, heads, 64).to(dtype), torch.randn(3, 33, 64).to(dtype)]
    assert_agrees(lambda *both: operations.attend_unprojected(*both, 0.2, 0.0), inputs, dtype)


@pytest.mark.parametrize("size", [32, 96])
def test_rotate(size):
    factors = torch.randn(2, 5, 3, 1, size)
    assert_agrees(lambda qkv: operations.rotate(qkv, factors), [torch.randn(2, 5, 3, 4, size)])


@pytest.mark.parametrize(("kernel", "patch"), [(17, 16), (41, 2), (9, 8), (17, 37)])
def test_mean_normalised_window(kernel, patch):
    spans = torch.randn(3, 2, 32 * patch + kernel - 1).unfold(2, patch + kernel - 1, patch)

    def windows(affine):
        gram = affine.mT @ affine / 64
        return operations.mean_normalised_window(spans.to(affine.dtype), gram, 0.1)

    assert_agrees(windows, [torch.randn(2, 64, kernel + 1)])


@pytest.mark.parametrize("gap", [0, -1])
def test_project_patches(gap):
    inputs = [torch.randn(3, 91, 32), torch.randn(91, 80)]
    assert_agrees(lambda *both: operations.project_patches(*both, gap), inputs)


def test_bfloat16_rounds_as_torch_does():
    values = torch.randn(64, 1024).bfloat16()
    dropped = operations.drop(values, 0.1)
    expected = (values.float() * (1 / 0.9)).bfloat16()
    assert torch.equal(dropped, expected * (dropped != 0))


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_dropout_masks_are_independent_draws_at_the_rate(rate):
    masks = [(operations.drop(torch.ones(1024, 1024), rate) == 0).double() for _ in range(2)]
    first, second = ((mask.flatten() - rate) / (rate * (1 - rate)) ** 0.5 for mask in masks)
    # A mean of 2^20 standardised terms has a deviation of 2^-10.
    assert abs(first.mean()) < 5 / 1024
    for other in (first, second):
        spectrum = torch.fft.rfft(first) * torch.fft.rfft(other).conj()
        by_lag = torch.fft.irfft(spectrum) / len(first)
        assert by_lag[1 if other is first else 0 :].abs().max() < 7 / 1024


def test_dropout_follows_the_global_seed():
    def draw(seed):
        torch.manual_seed(seed)
        return operations.drop(torch.ones(8, 64), 0.5)

    assert torch.equal(draw(3), draw(3))
    assert not torch.equal(draw(3), draw(4))


def test_the_plain_path_serves_other_widths():
    hidden = torch.randn(2, 3, 10)
    assert torch.equal(operations.activate(hidden, "gelu", 0.0), F.gelu(hidden))


def test_float64_vectors_round_each_operation_as_numpy_does():
    @njit
    def compute(rows):
        a, b = load(rows, (0, 0)), load(rows, (1, 0))
        store(rows, (2, 0), (a * b - 0.1 * a) / math.sqrt(b * b + 0.3))

    for rows in np.random.default_rng(0).normal(size=(50, 3, DOUBLE_LANES)):
        compute(rows)
        a, b, found = rows
        assert np.array_equal(found, (a * b - 0.1 * a) / np.sqrt(b * b + 0.3))


def test_the_benchmark_switches_off_only_the_named_kernel():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmark/kernels.py"))
    hidden = torch.randn(2, 3, 32, requires_grad=True)
    with benchmark["switched_off"]({"activate"}) as reached:
        plain, fused = operations.activate(hidden, "gelu", 0.0), operations.drop(hidden, 0.5)
    assert reached == {"activate", "drop"}
    assert plain.grad_fn.name() == "GeluBackward0"
    assert isinstance(fused.grad_fn, torch.autograd.function.BackwardCFunction)


THREADS = """
import torch
from cauker.models import operations

def run(threads):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(7, 5, 32), (32,), (32,)]]
    normed = operations.add_norm(None, *inputs, eps=1e-5, dropout=0.5)[1]
    gradients = torch.autograd.grad(normed.square().sum(), inputs)
    assert torch.get_num_threads() == threads
    return normed, *gradients

several, one = run(2), run(1)
assert torch.equal(several[0], one[0])
torch.testing.assert_close(several, one)
"""


def test_threads_share_the_work_and_leave_torch_its_count():
    environment = os.environ | {"OMP_NUM_THREADS": "3", "NUMBA_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", THREADS], env=environment, check=True)
