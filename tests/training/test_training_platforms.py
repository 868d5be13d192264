import json
import multiprocessing
import os
import socket
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch import LightningModule

from cauker.errors import InputError
from cauker.training import ddp, fit, gpus

SWEEP = "hydra.mode=MULTIRUN"
VISIBLE = "CUDA_VISIBLE_DEVICES"


def record(out):
    return json.loads((out / "run.json").read_text())


@pytest.fixture
def surroundings(tmp_path, monkeypatch):
    """Each rank's visible GPUs and deterministic mode, as its loss saw them."""
    monkeypatch.setenv("SURROUNDINGS_INTO", str(tmp_path))
    return lambda: [json.loads(path.read_text()) for path in tmp_path.glob("*-*.json")]


@pytest.mark.parametrize(
    ("listed", "found", "devices", "shares"),
    [
        (None, 3, 1, ["0", "1", "2"]),
        ("5,7", 2, 1, ["5", "7"]),
        ("GPU-a,GPU-b,GPU-c,GPU-d,GPU-e", 5, 2, ["GPU-a,GPU-b", "GPU-c,GPU-d"]),
        ("1,9", 1, 1, ["1"]),
    ],
)
def test_cells_share_out_the_users_gpus_and_the_rest_wait(
    tmp_path, monkeypatch, listed, found, devices, shares
):
    monkeypatch.setattr(os, "environ", {} if listed is None else {VISIBLE: listed})
    monkeypatch.setattr(gpus, "_count", lambda: found)
    gpus.note_visible()

    def start(cell):
        os.environ[VISIBLE] = ""  # as submitit leaves it
        cell.enter_context(gpus.own_gpus({"accelerator": "auto", "devices": devices}, tmp_path))
        return os.environ[VISIBLE]

    with ExitStack() as everyone:
        cells = [everyone.enter_context(ExitStack()) for _ in shares]
        assert [start(cell) for cell in cells] == shares
        ending = iter([lambda: None, cells[-1].close])
        monkeypatch.setattr(gpus, "time", SimpleNamespace(sleep=lambda _: next(ending)()))
        assert start(everyone) == shares[-1] and not list(ending)


def test_gpus_are_counted_as_torch_counts_them():
    assert gpus._count() == torch.cuda.device_count()


@pytest.mark.cuda
def test_submitit_gives_each_cell_one_of_the_users_gpus(command_line, tmp_path, surroundings):
    pytest.importorskip("submitit")
    mine = os.environ.get(VISIBLE) or ",".join(map(str, range(torch.cuda.device_count())))
    settings = [SWEEP, "hydra/launcher=submitit_local", "seed=0,1", "trainer.max_steps=2"]
    settings += ["trainer.accelerator=cuda", f"out={tmp_path / 'sweep'}"]
    subprocess.run(command_line(*settings), check=True)
    assert [visible in mine.split(",") for visible, _ in surroundings()] == [True, True]


def srun(rank, layout="2"):
    """Two tasks on one node, from `srun -n 2` inside a job of three nodes."""
    step = {"STEP_NUM_TASKS": 2, "NTASKS": 2, "STEP_TASKS_PER_NODE": layout, "NNODES": 3}
    nodes = {"STEP_NODELIST": "127.0.0.1", "NODELIST": "127.0.0.1", "NODEID": 0}
    task = {"JOB_ID": 1, "JOB_NAME": "train", "PROCID": rank, "LOCALID": rank}
    return {f"SLURM_{name}": str(value) for name, value in (step | nodes | task).items()}


def test_srun_needs_no_ntasks_per_node(command_line, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        env = {**os.environ, "MASTER_PORT": str(probe.getsockname()[1])}
    env.pop("MASTER_ADDR", None)
    line = command_line("trainer.devices=2", "trainer.max_steps=2", f"out={tmp_path}")
    tasks = [subprocess.Popen(line, env=env | srun(rank)) for rank in range(2)]
    try:
        assert [task.wait(200) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
    assert (record(tmp_path)["status"], record(tmp_path)["series_seen"]) == ("finished", 64)


@pytest.mark.parametrize(("layout", "named"), [("1(x2)", "1"), ("2(x3),1", "1 or 2")])
def test_tasks_that_do_not_match_the_devices_are_refused(
    train, tmp_path, monkeypatch, layout, named
):
    for name, value in srun(1, layout).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=f"srun started {named}: .*--ntasks-per-node"):
        train(tmp_path, "trainer.devices=2")


def test_ddp_is_built_on_the_stream_that_trains(monkeypatch):
    strategy = ddp.SameStreamDDP(parallel_devices=[torch.device("cuda", 1)])
    strategy.cluster_environment = SimpleNamespace(local_rank=lambda: 0)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: pytest.fail("took a side stream"))
    monkeypatch.setattr(ddp, "DistributedDataParallel", lambda model, device_ids: device_ids)
    strategy.model = LightningModule()
    monkeypatch.setattr(strategy, "_register_ddp_hooks", lambda: None)
    strategy.configure_ddp()
    assert strategy.model == [1]


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_with_no_warning_about_streams(command_line, tmp_path):
    settings = ["trainer.accelerator=cuda", "trainer.devices=2", "trainer.max_steps=3"]
    line = command_line(*settings, f"out={tmp_path}")
    assert b"AccumulateGrad" not in subprocess.run(line, check=True, capture_output=True).stderr


@pytest.mark.parametrize(("devices", "mode"), [(1, 2), (1, 1), (2, 2)])
def test_deterministic_algorithms_stay_on(train, tmp_path, surroundings, devices, mode):
    torch.use_deterministic_algorithms(True, warn_only=mode == 1)
    try:
        train(tmp_path / "run", "trainer.max_steps=1", f"trainer.devices={devices}")
        assert torch.get_deterministic_debug_mode() == mode
    finally:
        torch.use_deterministic_algorithms(False)
    assert [seen for _, seen in surroundings()] == [mode] * devices


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    monkeypatch.delattr("cauker.training.processes.signal")


def test_on_windows_a_sweep_runs_in_the_commands_process(windows, train, tmp_path):
    train(tmp_path, SWEEP, "seed=0,1", "trainer.max_steps=1")
    assert [record(path.parent)["status"] for path in tmp_path.glob("*/model")] == ["finished"] * 2


@pytest.mark.parametrize(
    "setting", ["trainer.devices=2", "trainer.num_nodes=2", "hydra/launcher=submitit_local"]
)
def test_on_windows_the_rest_is_refused_by_name(windows, train, tmp_path, setting):
    with pytest.raises(SystemExit, match=r"^error: .*not supported on Windows"):
        train(tmp_path, setting)


def test_cuda_without_triton_does_not_compile(monkeypatch):
    cuda, long_run = torch.device("cuda"), SimpleNamespace(max_steps=10**6, max_seconds=None)
    monkeypatch.setattr(fit, "HAS_TRITON", True)
    assert fit._compiles("auto", cuda, long_run)
    monkeypatch.setattr(fit, "HAS_TRITON", False)
    assert not fit._compiles("auto", cuda, long_run)
    with pytest.raises(InputError, match="needs Triton"):
        fit._compiles(True, cuda, long_run)
