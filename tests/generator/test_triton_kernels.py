"""The generator's CUDA path with no GPU: interpreted, compiled, and counted."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cauker import device
from cauker.errors import InputError
from cauker.generator import SCM, CauKer, KernelSynth, kernels, keyed, toeplitz
from cauker.generator.host import Host
from cauker.generator.kernel_bank import Parts

triton = pytest.importorskip("triton")
ROOT, CPU = Path(__file__).parents[2], torch.device("cpu")


def interpret_keyed_draws():
    keys = keyed.plain_split(torch.tensor([3]), 600).view(20, 30)
    for some in keys, keys[:, ::2], keys[:, 1], keys[:0]:
        for count in 0, 1, 7, 64:
            assert torch.equal(keyed.split(some, count), keyed.plain_split(some, count))
            assert torch.equal(keyed.uniform(some, count), keyed.plain_uniform(some, count))
            torch.testing.assert_close(
                keyed.normal(some, count), keyed.plain_normal(some, count), atol=4e-6, rtol=0
            )


def interpret_schur():
    from cauker.generator import schur_cuda

    # The last case has two warps, as lengths above 512 do.
    for length, roots, schur_cuda.LONGEST_RUN in (8, 12, 16), (37, 3, 16), (100, 2, 2):
        prior = CauKer(length).roots
        compositions = prior.compose(keyed.group_keys(length, 0, roots, CPU))
        parts, root, _ = prior.bank(CPU).parts(compositions, Host())
        noise = keyed.normal(keyed.group_keys(1, 0, len(root), CPU), length)
        error = schur_cuda.draw(parts, noise, [1e-10]) - toeplitz.plain_draw(parts, noise, 1e-10)
        assert (error.abs() / parts.lags()[:, :1].sqrt()).max() < 1e-4


def interpret_more_jitter():
    from cauker.generator import schur_cuda

    lags = torch.zeros(4, 8, dtype=torch.float64)
    lags[:, :3] = torch.tensor([[1, 0.3, 0], [1, 0.56, 0], [1, 0.9, -0.9], [0, 0, 0]])
    first = torch.ones(4, 1, dtype=torch.float64)
    parts, noise = Parts(lags, torch.arange(4)[:, None], first < 0, first), torch.ones(4, 8)
    paths = schur_cuda.draw(parts, noise, [1e-3, 1e-2, 1e-1])
    for row, jitter in enumerate([1e-3, 1e-1, 1e-1, 1e-3]):
        expected = toeplitz.plain_draw(parts, noise, jitter)[row]
        torch.testing.assert_close(paths[row, -1], expected[-1], equal_nan=True)
    assert paths[:, -1].isnan().tolist() == [False, False, True, False]

    class Impossible(kernels.Stationary):
        def lags(self, grid):
            return lags[2]

    # A step would turn the failed roots' NaN into zeros.
    with pytest.raises(InputError, match="positive semi-definite"):
        CauKer(8, kernels=[Impossible()], max_kernels=1, activations=["step"])(1, seed=0)


def interpret_generators():
    for generator in CauKer(16), CauKer(9, edge_activations=True), KernelSynth(16), SCM(16):
        device.REHEARSING = False
        expected = generator(12, seed=0)
        device.REHEARSING = True
        torch.testing.assert_close(generator(12, seed=0), expected, atol=1e-3, rtol=1e-3)


def test_kernels_agree_with_plain_torch_in_the_interpreter():
    # Triton reads the switch when it is imported, so this needs a process of its own.
    switches = {"TRITON_INTERPRET": "1", "CAUKER_REHEARSE_CUDA": "1"}
    subprocess.run([sys.executable, __file__], env=os.environ | switches, check=True)


def compiled_ptx(kernel, types, constants, capability, options=None):
    from triton.backends.compiler import GPUTarget

    types = [*types.split(), *["constexpr"] * len(constants)]
    signature = dict(zip(kernel.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)
    assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
    assert compiled.metadata.shared <= 48 * 1024
    return compiled.asm["ptx"]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(("capability", "length"), [(80, 512), (90, 512), (90, 8), (80, 16_384)])
def test_schur_compiles(capability, length, empty_cache):
    from cauker.generator.schur_cuda import launch_options, layout, schur_kernel

    threads, run = layout(length)
    types = "*fp64 *i64 *u1 *fp64 *fp32 *fp32 *fp64 i32 i32 i32"
    constants = {"THREADS": threads, "RUN": run}
    ptx = compiled_ptx(schur_kernel, types, constants, capability, launch_options(threads))
    assert "fma.rn.f64" in ptx and "approx" not in ptx


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("kind", ["split", "uniform", "normal"])
def test_keyed_draws_compile(kind, capability, empty_cache):
    from cauker.generator.keyed_cuda import BLOCK, draw_kernel

    types = f"*i64 {'*i64' if kind == 'split' else '*fp32'} i32 i32 i32"
    ptx = compiled_ptx(draw_kernel, types, {"KIND": kind, "BLOCK": BLOCK}, capability)
    assert not any(f"{name}.approx" in ptx for name in ("sin", "cos", "lg2", "sqrt"))


def test_a_chunk_takes_few_launches_and_waits_three_times():
    launches = runpy.run_path(str(ROOT / "scripts/benchmark/launches.py"))
    with launches["counting"]() as counts:
        values = torch.arange(4)
        values[values > 1].view(-1).tolist()
    assert (counts.operations, counts.synchronisations) == (3, 2)
    _, counts = launches["generator_counts"]()
    assert counts.operations <= 500 and counts.synchronisations <= 3


if __name__ == "__main__":
    interpret_keyed_draws(), interpret_schur(), interpret_more_jitter(), interpret_generators()
