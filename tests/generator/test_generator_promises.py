import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats

from cauker import CauKer
from cauker.errors import InputError
from cauker.generator import (
    FPFN,
    SCM,
    KernelSynth,
    LocalisedCauKer,
    activations,
    base,
    kernels,
    means,
)


@pytest.mark.parametrize("length", [8, 37, 128])
def test_a_series_does_not_depend_on_how_calls_are_cut(preset, preset_name, length, monkeypatch):
    generator = preset(preset_name, length=length)
    whole = generator(700, seed=3)
    assert whole.shape == (700, length) and whole.dtype == torch.float32
    for start, size in [
        (0, 0),
        (3, 0),
        (0, 1),
        *np.random.default_rng(0).integers(350, size=(4, 2)),
    ]:
        assert torch.equal(generator(size, seed=3, start=start), whole[start : start + size])
    monkeypatch.setattr(base, "THREAD_CHUNK_VALUES", 30 * generator._working_values())
    assert torch.equal(generator(699, seed=3, start=1), whole[1:])


def test_seeds_and_far_positions_share_nothing():
    generator = KernelSynth(16)
    draws = [generator(500, seed=seed) for seed in (0, 1, 2**32, 2**64, 2**64 + 1)]
    draws += [generator(500, seed=0, start=start) for start in (2**32, 10**18)]
    assert len(torch.cat(draws).unique(dim=0)) >= 3499  # constant series have only 24 bits


def test_global_state_is_neither_read_nor_changed(preset, preset_name):
    expected = preset(preset_name, length=16)(200, seed=0)
    torch.manual_seed(1)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    torch.set_default_dtype(torch.float64)
    try:
        generator = pickle.loads(pickle.dumps(preset(preset_name, length=16))).half()
        with torch.autocast("cpu", torch.bfloat16):
            series = generator(200, seed=0)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(series, expected) and not series.is_inference()
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert np.array_equal(np.random.get_state()[1], numpy_state)
    assert not generator.state_dict()
    assert json.loads(json.dumps(generator.settings())) == generator.settings()


@pytest.mark.parametrize("name", ["released", "localised", "fpfn", "scm"])
def test_the_longest_length(preset, name):
    series = preset(name, length=16_384)(4, seed=0)
    assert series.shape == (4, 16_384) and series.isfinite().all()


def test_random_settings_give_finite_series():
    rng = np.random.default_rng(0)
    names = [*activations.NAMED, *activations.IN_PLACE]
    for seed in range(40):
        nodes = rng.choice([1, 2, 5, 40])
        generator = CauKer(
            rng.integers(8, 70),
            max_kernels=rng.choice([1, 3, 64]),
            product_share=rng.choice([0, 0.5, 1]),
            means=means.RELEASED[rng.integers(5) :],
            means_per_root=rng.integers(1, 5),
            nodes=nodes,
            max_parents=rng.choice([0, 1, 64]),
            observed=rng.integers(1, nodes + 1),
            activations=rng.choice(names, 5),
            edge_activations=bool(seed % 2),
        )
        series = generator(50, seed=seed)
        assert series.isfinite().all(), generator.settings()
        assert torch.equal(generator(1, seed=seed, start=49), series[49:]), generator.settings()


def test_graphs_that_overflow_are_drawn_again():
    generator = CauKer(16, activations=[torch.exp, torch.sqrt, "relu"])
    series = generator(400, seed=0)
    assert series.isfinite().all()
    assert torch.equal(generator(9, seed=0, start=301), series[301:310])
    with pytest.raises(InputError, match="NaN or infinite"):
        KernelSynth(8, kernels=[kernels.Constant(variance=1e90)], max_kernels=1)(1, seed=0)


def test_constant_series_are_kept_by_default_and_replaced_on_request():
    kept, _ = CauKer(64).channels(2000, seed=0)
    constant = kept.amax(2) == kept.amin(2)
    assert 0.015 < constant.float().mean() < 0.035
    generator = CauKer(64, replace_constant=True)
    replaced, graphs = generator.channels(2000, seed=0)
    assert (replaced.amax(2) > replaced.amin(2)).all()
    assert torch.equal(replaced[~constant.any(1)], kept[~constant.any(1)])
    assert torch.equal(generator(99, seed=0, start=7001), replaced.flatten(0, 1)[7001:7100])
    is_sine = (graphs.activation == graphs.activation_names.index("sine")) & ~graphs.is_root
    assert replaced[is_sine.gather(1, graphs.observed)].abs().max() <= 1
    with pytest.raises(InputError, match="replace_constant"):
        KernelSynth(8, kernels=[kernels.Constant()], replace_constant=True)(1, seed=0)


@pytest.mark.parametrize("kind", [CauKer, LocalisedCauKer, SCM])
def test_channels_are_the_series_of_a_plain_call(kind):
    generator = kind(16, observed=3)
    series, graphs = generator.channels(10, seed=0, start=5)
    assert torch.equal(series.flatten(0, 1), generator(30, seed=0, start=15))
    assert graphs.observed.shape == (10, 3)
    assert generator.channels(0, seed=0)[0].shape == (0, 3, 16)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((CauKer, "length", value) for value in (7, 16_385, 64.5, "512", None, True)),
        *((CauKer, "kernels", value) for value in ("best", [], ["rbf"], 3, [kernels.RBF])),
        *((CauKer, "activations", value) for value in ([], "relu", ["gelu"], [torch.sum])),
        (CauKer, "means", ["cubic"]),
        (CauKer, "max_kernels", 0),
        (CauKer, "max_parents", -1),
        (CauKer, "nodes", 10**9),
        (CauKer, "observed", 19),
        (CauKer, "product_share", 1.5),
        (CauKer, "weight_std", float("nan")),
        (CauKer, "replace_constant", "no"),
        *((LocalisedCauKer, "shapes", value) for value in ([], ["waves"])),
        (LocalisedCauKer, "shape_share", 1.5),
        (FPFN, "channels", 1),
        (FPFN, "concentration", (2, 1)),
        (SCM, "nodes", 8),
        (SCM, "observed", 9),
        (SCM, "noise_std", (0, 1)),
        (kernels.RBF, "length_scale", 0),
        (means.Spikes, "count", (1.5, 2)),
        (activations.Modulo, "divisor", (-1, 1)),
    ],
)
def test_settings_that_make_no_sense_are_refused_by_name(kind, name, value):
    with pytest.raises(InputError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("size", -1), ("size", 10**15), ("seed", -1), ("seed", 0.5), ("start", -4)]
)
def test_calls_that_make_no_sense_are_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        CauKer()(**{"size": 4, "seed": 0, name: value})


FRESH_PROCESS = """
import sys, torch
from cauker import CauKer
from cauker.generator import keyed_cpu, schur_cpu

generator = CauKer(100)
torch.set_num_threads(1)
expected = generator(2000, seed=0)
torch.set_num_threads(3)
assert torch.equal(generator(2000, seed=0), expected) and torch.get_num_threads() == 3
assert not {"lightning", "hydra", "wandb", "sklearn", "aeon", "gpytorch"} & set(sys.modules)
compiled = [item for module in (keyed_cpu, schur_cpu) for item in vars(module).values()]
print(sum(len(item.stats.cache_misses) for item in compiled if hasattr(item, "py_func")))
"""


def test_threads_change_nothing_and_a_second_start_compiles_nothing():
    def compilations():
        environment = os.environ | {"NUMBA_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
        return int(subprocess.check_output([sys.executable, "-c", FRESH_PROCESS], env=environment))

    assert compilations() == 0 or compilations() == 0


@pytest.mark.cuda
def test_a_gpu_keeps_the_promises_and_draws_the_same_law(preset, preset_name):
    generator = preset(preset_name)
    on_cpu = generator(8000, seed=0)
    series = generator.to("cuda")(8000, seed=0)
    assert series.is_cuda and series.isfinite().all()
    assert torch.equal(generator(333, seed=0, start=4001), series[4001:4334])
    for statistic in torch.mean, torch.std:
        pair = [statistic(x.cpu(), 1).round(decimals=3) for x in (on_cpu, series)]
        assert stats.ks_2samp(*pair).statistic < 0.01


@pytest.mark.cuda
def test_the_longest_length_and_the_dense_path_on_a_gpu():
    import gpytorch

    assert CauKer(16_384).to("cuda")(16, seed=0).isfinite().all()
    generator = CauKer(extra_kernels=[gpytorch.kernels.PolynomialKernel(power=2)]).to("cuda")
    series = generator(2000, seed=0)
    assert series.isfinite().all()
    assert torch.equal(generator(100, seed=0, start=1000), series[1000:1100])


def test_every_kind_of_bank_entry_can_come_from_yaml(preset):
    generator = preset(
        "released",
        length=16,
        kernels=[{"_target_": "cauker.generator.kernels.Linear", "offset": 2}],
        means=["zero", {"_target_": "cauker.generator.means.Spikes", "count": [2, 3]}],
        activations=[{"_target_": "cauker.generator.activations.Modulo", "divisor": [2, 3]}],
    )
    expected = CauKer(
        16,
        kernels=[kernels.Linear(offset=2)],
        means=["zero", means.Spikes(count=(2, 3))],
        activations=[activations.Modulo(divisor=(2, 3))],
    )
    assert generator.settings() == expected.settings() != CauKer(16).settings()
    assert torch.equal(generator(40, seed=0), expected(40, seed=0))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_deterministic_algorithms_change_nothing(preset, preset_name, device):
    generator = preset(preset_name, length=32).to(device)
    expected = generator(200, seed=0)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(generator(200, seed=0), expected)
    finally:
        torch.use_deterministic_algorithms(False)
