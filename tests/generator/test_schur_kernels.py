import numpy as np
import pytest
import torch

from cauker.generator import CauKer, dense, keyed, schur_cpu, toeplitz
from cauker.generator.host import Host
from cauker.generator.jitter import jitters

CPU = torch.device("cpu")


def parts_and_noise(length, roots, device=CPU):
    prior = CauKer(length).roots
    keys = keyed.group_keys(length, 0, roots, device)
    parts, root, _ = prior.bank(device).parts(prior.compose(keys), Host())
    return parts, keyed.normal(keyed.group_keys(1, 0, len(root), device), length)


def assert_agrees_with_dense(paths, parts, noise, jitter, tolerance):
    expected = toeplitz.plain_draw(parts, noise, jitter)
    assert ((paths - expected).abs() / parts.lags()[:, :1].sqrt()).max() < tolerance


@pytest.mark.parametrize("length", [8, 9, 10, 17, 100, 512])
@pytest.mark.parametrize(("jitter", "tolerance"), [(1e-6, 2e-6), (1e-10, 1e-4)])
def test_numba_agrees_with_dense_for_the_same_noise(length, jitter, tolerance):
    parts, noise = parts_and_noise(length, 45)
    assert_agrees_with_dense(schur_cpu.draw(parts, noise, jitter), parts, noise, jitter, tolerance)


@pytest.mark.parametrize("length", [8, 64, 65, 200])
def test_the_dense_draw_is_numpys_cholesky_times_the_noise(length):
    rng = np.random.default_rng(0)
    halves, noise = rng.normal(size=(3, length, 2 * length)), rng.normal(size=(3, length))
    matrices = halves @ halves.transpose(0, 2, 1)
    expected = np.einsum("nij,nj->ni", np.linalg.cholesky(matrices), noise)
    matrices[1, 3, 3] = -1
    expected[1] = np.nan
    paths = dense.cholesky_times_noise(torch.tensor(matrices), torch.tensor(noise))
    np.testing.assert_allclose(paths, expected, atol=1e-10)


def test_failed_rows_get_more_jitter_and_the_others_keep_theirs():
    parts, noise = parts_and_noise(256, 200)
    failed = schur_cpu.draw(parts, noise, 1e-15)[:, -1].isnan()
    assert 0 < failed.sum() < len(failed)
    paths = toeplitz.draw(parts, noise, [jitter * 1e-4 for jitter in jitters(256)], Host())
    assert paths.isfinite().all()
    assert torch.equal(paths[~failed], schur_cpu.draw(parts, noise, 1e-11 * 1e-4)[~failed])


@pytest.mark.parametrize(("length", "roots"), [(512, 3000), (2048, 300)])
def test_the_first_jitter_is_nearly_always_enough(length, roots):
    paths = schur_cpu.draw(*parts_and_noise(length, roots), jitters(length)[0])
    assert paths[:, -1].isnan().float().mean() < 0.005


@pytest.mark.cuda
@pytest.mark.parametrize("length", [8, 100, 512, 2048])
def test_triton_agrees_with_dense_on_a_gpu(length):
    parts, noise = parts_and_noise(length, 45, torch.device("cuda"))
    assert_agrees_with_dense(toeplitz.draw(parts, noise, [1e-8], Host()), parts, noise, 1e-8, 1e-4)
