import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from cauker.generator import CauKer, dense, keyed, toeplitz
from cauker.generator.roots import first_jitter, with_enough_jitter

CPU = torch.device("cpu")


def parts_and_noise(length, roots, device=CPU):
    prior = CauKer(length).roots
    keys = keyed.group_keys(length, 0, roots, device)
    parts, root, _ = prior.bank(device).parts(prior.compose(keys))
    return parts, keyed.normal(keyed.group_keys(1, 0, len(root), device), length)


def assert_agrees_with_dense(paths, parts, noise, jitter, tolerance):
    expected = toeplitz.draw_with(dense.toeplitz_factor_times_noise, parts, noise, jitter)
    assert ((paths - expected).abs() / parts.lags()[:, :1].sqrt()).max() < tolerance


@pytest.mark.parametrize("length", [8, 9, 10, 17, 100, 512])
@pytest.mark.parametrize(("jitter", "tolerance"), [(1e-6, 2e-6), (1e-10, 1e-4)])
def test_numba_agrees_with_dense_for_the_same_noise(length, jitter, tolerance):
    parts, noise = parts_and_noise(length, 45)
    assert_agrees_with_dense(toeplitz.draw(parts, noise, jitter), parts, noise, jitter, tolerance)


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
    failed = toeplitz.draw(parts, noise, 1e-15)[:, -1].isnan()
    assert 0 < failed.sum() < len(failed)
    paths = with_enough_jitter(
        lambda rows, jitter: toeplitz.draw(parts.select(rows), noise[rows], jitter * 1e-4), 256
    )
    assert paths.isfinite().all()
    assert torch.equal(paths[~failed], toeplitz.draw(parts, noise, 1e-11 * 1e-4)[~failed])


@pytest.mark.parametrize(("length", "roots"), [(512, 3000), (2048, 300)])
def test_the_first_jitter_is_nearly_always_enough(length, roots):
    paths = toeplitz.draw(*parts_and_noise(length, roots), first_jitter(length))
    assert paths[:, -1].isnan().float().mean() < 0.005


def check_triton_in_its_interpreter():
    from cauker.generator import schur_cuda

    for length, roots in (8, 8), (37, 3), (100, 2):
        parts, noise = parts_and_noise(length, roots)
        paths = toeplitz.draw_with(schur_cuda.factor_times_noise, parts, noise, 1e-10)
        assert_agrees_with_dense(paths, parts, noise, 1e-10, 1e-4)
    schur_cuda.LONGEST_RUN = 2  # two warps, as at lengths above 512
    paths = toeplitz.draw_with(schur_cuda.factor_times_noise, parts, noise, 1e-10)
    assert_agrees_with_dense(paths, parts, noise, 1e-10, 1e-4)
    impossible = torch.tensor([[1.0, 0.9, -0.9, 0, 0, 0, 0, 0]], dtype=torch.float64)
    assert schur_cuda.factor_times_noise(impossible, torch.ones(1, 8))[0, -1].isnan()


def test_triton_agrees_with_dense_in_its_interpreter():
    pytest.importorskip("triton")
    # Triton reads the switch when it is imported, so this needs a process of its own.
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@pytest.mark.parametrize(("capability", "length"), [(80, 512), (90, 512), (80, 16_384)])
def test_triton_compiles(capability, length, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from cauker.generator import schur_cuda

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    threads, run = schur_cuda.layout(length)
    signature = {"correlations": "*fp64", "noise": "*fp32", "paths": "*fp32", "length": "i32"}
    constants = {"THREADS": threads, "RUN": run}
    source = triton.compiler.ASTSource(
        schur_cuda.schur_kernel, signature | dict.fromkeys(constants, "constexpr"), constants
    )
    compiled = triton.compile(
        source, target=GPUTarget("cuda", capability, 32), options=schur_cuda.launch_options(threads)
    )
    assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
    assert "fma.rn.f64" in compiled.asm["ptx"] and "approx" not in compiled.asm["ptx"]
    assert compiled.metadata.shared <= 48 * 1024


@pytest.mark.cuda
@pytest.mark.parametrize("length", [8, 100, 512, 2048])
def test_triton_agrees_with_dense_on_a_card(length):
    parts, noise = parts_and_noise(length, 45, torch.device("cuda"))
    assert_agrees_with_dense(toeplitz.draw(parts, noise, 1e-8), parts, noise, 1e-8, 1e-4)


if __name__ == "__main__":
    check_triton_in_its_interpreter()
