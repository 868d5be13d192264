import json
import math
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from cauker.training.folder import cell_name

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*validated against ConfigStore")

CONFIGS = Path(str(files("cauker.configs").joinpath("train.yaml"))).parent
SWEEP = "hydra.mode=MULTIRUN"


def options(group):
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def composed(*overrides):
    with initialize_config_module("cauker.configs", version_base="1.3"):
        return compose("train", list(overrides), return_hydra_config=True)


def records(sweep):
    return [json.loads(path.read_text()) for path in sorted(sweep.glob("*/run.json"))]


def swept(config):
    params = config.hydra.sweeper.params or {}
    texts = [f"{name}={values}" for name, values in params.items()]
    overrides = OverridesParser.create().parse_overrides(texts)
    return {each.key_or_group: list(each.sweep_string_iterator()) for each in overrides}


@pytest.mark.parametrize("group", ["data", "generator", "model", "logger", "probe", "experiment"])
def test_every_shipped_config_composes(group):
    for option in options(group):
        config = composed(f"{group}={option}")
        for name, values in swept(config).items():
            assert "." in name or set(values) <= set(options(name))
        OmegaConf.to_container(
            OmegaConf.masked_copy(config, [key for key in config if key != "hydra"]), resolve=True
        )


@pytest.mark.parametrize("name", [name for name in options("experiment") if name.endswith("small")])
def test_every_experiment_runs_at_its_small_scale(command, tmp_path, name):
    steps = "1,2,3,4" if name.startswith("time") else "2"
    brief = [f"trainer.max_steps={steps}", "score.data.datasets=[GunPoint]", "probe=ridge"]
    # The tiny model's width would otherwise replace the sweep's.
    brief += ["model.width=16,32,48,64"] if name.startswith("model") else []
    command(f"experiment={name}", f"out={tmp_path}", *brief)
    cells = math.prod(map(len, swept(composed(f"experiment={name}")).values()))
    assert [record["status"] for record in records(tmp_path)] == ["finished"] * cells
    for stage in ("final", "untrained"):
        assert len(list(tmp_path.glob(f"*/scores/{stage}/results.csv"))) == cells
    assert len({path.read_bytes() for path in tmp_path.glob("*/model/*.safetensors")}) == cells


@pytest.mark.parametrize(
    ("name", "batch", "epochs", "rate"),
    [("paper_mantis", 1024, 100, 1e-3), ("paper_moment", 2048, 10, 1e-4)],
)
def test_the_published_recipes(command, tmp_path, name, batch, epochs, rate):
    config = composed(f"experiment={name}")
    assert (config.trainer.max_epochs, config.optimizer.lr) == (epochs, rate)
    brief = ["trainer.max_steps=1", "model.depth=1", "score.enabled=false"]
    command(f"experiment={name}", f"out={tmp_path / 'run'}", *brief)
    assert records(tmp_path)[0]["series_seen"] == batch


@pytest.mark.parametrize("mishap", ["nan@2", "SIGKILL@2"])
def test_a_failed_cell_costs_no_other_and_is_all_that_runs_again(
    train, tmp_path, monkeypatch, mishap
):
    settings = [SWEEP, "seed=0,1", "trainer.max_steps=2"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setenv("MISHAP", mishap)
        patch.setenv("MISHAP_SEED", "0")
        train(tmp_path, *settings)
    assert stop.value.code == 1
    assert {each["seed"]: each["status"] for each in records(tmp_path)} == {
        0: "failed",
        1: "finished",
    }

    (finished,) = tmp_path.glob("*/model")
    written = (finished.parent / "run.json").stat().st_mtime_ns
    train(tmp_path, *settings, "seed=2,1,0")
    assert [each["status"] for each in records(tmp_path)] == ["finished"] * 3
    assert (finished.parent / "run.json").stat().st_mtime_ns == written


def test_a_local_sweep_on_two_devices_runs_each_cell_once(train, tmp_path):
    train(tmp_path, SWEEP, "seed=0,1", "trainer.devices=2", "trainer.max_steps=2")
    assert [(each["status"], each["series_seen"]) for each in records(tmp_path)] == [
        ("finished", 64)
    ] * 2
    assert [len(path.read_text().split()) for path in tmp_path.glob("*/metrics.csv")] == [3, 3]


def test_a_sweep_runs_through_submitit(command_line, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setenv("SURROUNDINGS_INTO", str(tmp_path))
    settings = [SWEEP, "hydra/launcher=submitit_local", "seed=0,1", "trainer.max_steps=2"]
    subprocess.run(command_line(*settings, f"out={tmp_path}"), check=True)
    assert [each["status"] for each in records(tmp_path)] == ["finished"] * 2
    assert [json.loads(path.read_text())[0] for path in tmp_path.glob("*.json")] == ["5,7"] * 2


def test_slurm_takes_tasks_and_gpus_from_the_trainer():
    pytest.importorskip("submitit")
    settings = ["hydra/launcher=submitit_slurm", "trainer.devices=4", "trainer.num_nodes=2"]
    launcher = composed(*settings).hydra.launcher
    assert (launcher.nodes, launcher.tasks_per_node, launcher.gpus_per_node) == (2, 4, 4)
    assert composed(*settings, "trainer.accelerator=cpu").hydra.launcher.gpus_per_node is None


def test_offline_wandb_makes_one_run_a_cell_and_goes_on_with_it(train, tmp_path, monkeypatch):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    sweep = tmp_path / "my_sweep"
    settings = [SWEEP, "seed=0,1", "trainer.max_steps=3", "logger=wandb", "logger.offline=true"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setenv("MISHAP", "SIGTERM@2")
        train(sweep, *settings)
    train(sweep, *settings)
    logs = list(sweep.glob("*/wandb/offline-run-*/run-*.wandb"))
    ids = {each["wandb_id"] for each in records(sweep)}
    assert len(ids) == 2 and {path.stem[4:] for path in logs} == ids
    assert all(b"series_seen" in path.read_bytes() for path in logs)
    assert {each["sweep"] for each in records(sweep)} == {"my_sweep"}


def test_cell_names_are_stable_distinct_and_one_level_deep():
    assert cell_name(["seed=1", "out=a/b", "+data=x", "logger=wandb"]) == "data-x+seed-1"
    awkward = ["data.path=../a/b", "data.path=../a_b", "data.path=.._a_b", "x=" + "y" * 999]
    names = {cell_name([text]) for text in awkward}
    assert len(names) == 4 and all("/" not in name and len(name) < 255 for name in names)
