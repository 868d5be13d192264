import json
from pathlib import Path

import gpytorch
import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.gaussian_process import kernels as sk

from cauker.errors import InputError
from cauker.generator import CauKer, GPyTorch, KernelSynth, kernels, keyed
from cauker.generator.host import Host
from cauker.generator.kernel_bank import Compositions, KernelBank, toeplitz_matrices

CPU = torch.device("cpu")
LENGTH = 40
TIMES = np.linspace(0, 1, LENGTH)[:, None]


def keys(count):
    return keyed.group_keys(0, 0, count, CPU)


def folded(bank, indices, products):
    kernel = bank[indices[0]]
    for index, product in zip(indices[1:], products[1:], strict=True):
        if index < len(bank):
            kernel = kernel * bank[index] if product else kernel + bank[index]
    return kernel(TIMES)


def assert_same_matrices(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12 * expected.max())


@pytest.mark.parametrize("name", ["released", "v2"])
def test_composed_covariances_equal_scikit_learns(peers, name):
    reference = peers.scikit_learn_bank(LENGTH)
    if name == "v2":
        reference[-1:] = sk.Matern(1 / LENGTH, nu=0.5), sk.Matern(5 / LENGTH, nu=1.5)
    roots = CauKer(LENGTH, kernels=name).roots
    bank, compositions = roots.bank(CPU), roots.compose(keys(400))
    parts, root, degree = bank.parts(compositions, Host())
    terms = toeplitz_matrices(parts.lags()) * bank.grid.outer(bank.grid) ** degree[:, None, None]
    whole = bank.covariances(compositions)
    assert degree.max() >= 2
    for row, composition in enumerate(zip(*(part.tolist() for part in compositions), strict=True)):
        expected = folded(reference, *composition)
        assert_same_matrices(terms[root == row].sum(0), expected)
        assert_same_matrices(whole[row], expected)


def rbf_times_scale():
    kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
    return GPyTorch(kernel, **{"outputscale": 3.0, "base_kernel.lengthscale": 0.2})


@pytest.mark.parametrize(
    ("ours", "theirs", "needs_matrix"),
    [
        (kernels.Periodic(period=9, length_scale=0.6), sk.ExpSineSquared(0.6, 9 / LENGTH), False),
        (kernels.RationalQuadratic(alpha=3, length_scale=0.2), sk.RationalQuadratic(0.2, 3), False),
        (kernels.Matern(nu=2.5, length_scale=0.3), sk.Matern(0.3, nu=2.5), False),
        (kernels.Constant(variance=2.5), sk.ConstantKernel(2.5), False),
        (rbf_times_scale(), 3.0 * sk.RBF(0.2), False),
        (
            GPyTorch(gpytorch.kernels.MaternKernel(nu=0.5), lengthscale=0.3),
            sk.Matern(0.3, nu=0.5),
            False,
        ),
        (
            GPyTorch(gpytorch.kernels.PeriodicKernel(), lengthscale=0.6**2, period_length=0.3),
            sk.ExpSineSquared(0.6, 0.3),
            False,
        ),
        (
            GPyTorch(gpytorch.kernels.PolynomialKernel(power=3), offset=0.5**2),
            sk.DotProduct(0.5) ** 3,
            True,
        ),
    ],
)
def test_single_kernels_at_values_other_than_one(ours, theirs, needs_matrix):
    bank = KernelBank.of([ours], LENGTH)
    alone = Compositions(torch.tensor([[0]]), torch.tensor([[False]]))
    assert_same_matrices(bank.covariances(alone)[0], theirs(TIMES))
    assert len(bank.matrices) == needs_matrix


def test_a_kernel_that_only_claims_to_be_stationary_takes_the_dense_path():
    class Warped(gpytorch.kernels.RBFKernel):
        def forward(self, x1, x2, **settings):
            return super().forward(x1**2, x2**2, **settings)

    assert Warped().is_stationary
    assert len(KernelBank.of([GPyTorch(Warped())], LENGTH).matrices) == 1


@pytest.mark.parametrize("first", ["linear", "gpytorch"])
def test_draws_have_the_composed_covariance(first):
    polynomial = GPyTorch(gpytorch.kernels.PolynomialKernel(power=1), offset=0.25)
    line = kernels.Linear(offset=0.5) if first == "linear" else polynomial
    bank = [line, kernels.RBF(length_scale=0.3), kernels.Linear(offset=1), kernels.White()]
    reference = [sk.DotProduct(0.5), sk.RBF(0.3), sk.DotProduct(1), sk.WhiteKernel(1)]
    indices, products = [0, 1, 1, 2, 3], [False, True, False, True, False]
    repeated = Compositions(*(torch.tensor(row).expand(6000, -1) for row in (indices, products)))
    paths = (
        KernelSynth(LENGTH, kernels=bank).roots.paths(repeated, keys(6000), Host()).double().numpy()
    )
    white = np.linalg.solve(np.linalg.cholesky(folded(reference, indices, products)), paths.T)
    assert np.abs(white @ white.T / 6000 - np.eye(LENGTH)).max() < 0.07
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "most", "distinct"), [("released", 7, False), ("paper", 7, True), ("fpfn", 5, False)]
)
def test_how_kernels_are_chosen(preset, name, most, distinct):
    chosen, products = preset(name).roots.compose(keys(20_000))
    used = chosen < 33
    assert stats.chisquare(used.sum(1).bincount(minlength=most + 1)[1:]).pvalue > 1e-3
    assert used.sum(1).max() == most
    assert stats.chisquare(chosen[used].bincount(minlength=33)).pvalue > 1e-3
    assert products[:, 1:][used[:, 1:]].float().mean() == pytest.approx(0.5, abs=0.01)
    ordered = chosen.sort().values
    assert ((ordered.diff() == 0) & (ordered[:, 1:] < 33)).any() != distinct


def test_gpytorch_kernels_from_python_and_from_the_yaml_in_the_docs(preset):
    from omegaconf import OmegaConf

    page = (Path(__file__).parents[2] / "docs/generator.md").read_text()
    extra = OmegaConf.create(page.split("```yaml")[1].split("```")[0]).extra_kernels
    from_yaml = preset("released", length=LENGTH, extra_kernels=extra)
    own = gpytorch.kernels.PolynomialKernel(power=2)
    matern = GPyTorch(gpytorch.kernels.MaternKernel(nu=1.5), lengthscale=0.1)
    from_python = CauKer(LENGTH, extra_kernels=[matern, own, kernels.Periodic(period=100)])
    series = from_python(400, seed=0)
    assert series.isfinite().all() and not series.requires_grad
    assert torch.equal(from_yaml(400, seed=0), series)
    assert torch.equal(from_python(7, seed=0, start=201), series[201:208])
    assert json.loads(json.dumps(from_yaml.settings())) == from_python.settings()
    assert own.raw_offset.dtype == torch.float32


@pytest.mark.parametrize("length", [9, 101, 200, 363])
def test_a_dense_series_does_not_depend_on_how_calls_are_cut(length):
    bank = [gpytorch.kernels.PolynomialKernel(power=2), *kernels.named_bank("released")[20:26]]
    generator = KernelSynth(length, kernels=bank)
    whole = generator(40, seed=0)
    for start in 1, 6, 35:
        assert torch.equal(generator(5, seed=0, start=start), whole[start : start + 5])


def test_settings_tell_gpytorch_kernels_apart():
    short, long = (GPyTorch(gpytorch.kernels.RBFKernel(), lengthscale=s) for s in (0.1, 0.2))
    assert CauKer(8, kernels=[short]).settings() != CauKer(8, kernels=[long]).settings()


def test_unusable_kernels_are_refused():
    class Box(kernels.Stationary):
        def lags(self, distance):
            return (distance < 0.3).double()

    with pytest.raises(InputError, match="not positive semi-definite"):
        KernelSynth(LENGTH, kernels=[Box()])(10, seed=0)
    with pytest.raises(InputError, match="length_scale"):
        GPyTorch(gpytorch.kernels.RBFKernel(), length_scale=0.1)
    with pytest.raises(InputError, match="one value per pair"):
        CauKer(kernels=[gpytorch.kernels.RBFKernelGrad()])
