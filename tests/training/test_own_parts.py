"""Users' own networks, losses, corpora and activations, through --config-dir."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from cauker.cli import evaluate, generate, train
from cauker.errors import InputError
from cauker.generator import CauKer
from cauker.models import Mantis, Moment, Pyramid, load
from cauker.models.objectives.contrastive import Contrastive
from cauker.models.objectives.few_shot import FewShot

LAB = Path(__file__).parents[2] / "examples" / "lab"
SHORT = "data.size=128 generator.length=64 batch_size=32 trainer.max_steps=4 progress=false"
SHORT += " score.enabled=false trainer.accelerator=cpu"
MORE_PARTS = """
import torch
from torch import nn
from cauker.data.corpus import Corpus
from cauker.models import Encoder
from cauker.models.pretraining import Pretraining

class Mine(Pretraining):
    def loss(self, series):
        return self.encoder(series).square().mean()

class Sines(Corpus):
    def __init__(self, size, length):
        self.size, self.length = size, length
    def read(self, start, stop):
        return (torch.arange(start, stop)[:, None] * torch.linspace(0, 1, self.length)).sin()

class Subclass(Encoder):
    architecture = "subclass"
    def __init__(self, length=64, gain=1.0):
        super().__init__(length=length, gain=gain)
        self.linear, self.gain = nn.Linear(8, 16), gain
    def block_outputs(self, series):
        return [self.gain * self.linear(series.unflatten(1, (-1, 8)))]

class Forgetful(Subclass):
    def __init__(self, needed):
        super().__init__()

class Tokens(nn.Linear):
    def forward(self, series):
        return super().forward(series[..., None])

class Notes(nn.Linear):
    def get_extra_state(self):
        return {"not": "a tensor"}
"""
CONFIGS = {
    "model/subclass": "_target_: more_parts.Subclass\ngain: 1.0",
    "model/forgetful": "_target_: more_parts.Forgetful\nneeded: 1",
    "model/tokens": "_target_: more_parts.Tokens\nin_features: 1\nout_features: 4",
    "model/notes": "_target_: more_parts.Notes\nin_features: 64\nout_features: 4",
    "model/with_default": "defaults: [/objective: global_style]\n_target_: mine.Tiny",
    "objective/global_style": "# @package _global_\nobjective: {_target_: more_parts.Mine}\n"
    "optimizer: {lr: 0.25}",
    "experiment/grid": "# @package _global_\n"
    "hydra: {sweeper: {params: {objective: 'contrastive,few_shot', seed: '0,1'}}}",
    "data/sines": "_target_: more_parts.Sines\nsize: 10\nlength: 48",
}


@pytest.fixture
def cauker(tmp_path, monkeypatch):
    """Runs a command in a folder that holds only `lab`, which nothing else makes importable."""
    lab = shutil.copytree(LAB, tmp_path / "lab")
    (lab / "more_parts.py").write_text(MORE_PARTS)
    for name, text in CONFIGS.items():
        (lab / name).parent.mkdir(exist_ok=True)
        (lab / f"{name}.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command, arguments):
        arguments = f"{arguments} {SHORT}" if command is train else arguments
        monkeypatch.setattr(sys, "argv", ["cauker", "--config-dir", "lab", *arguments.split()])
        command.main()

    return run


def config_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def weights_of(run):
    return Path(run, "model", "model.safetensors").read_bytes()


def scored_weights(folder):
    return json.loads(Path(folder, "summary.json").read_text())["encoder"]["weights"]


@pytest.mark.parametrize(
    ("chosen", "name"), [("", "Contrastive"), ("objective=few_shot", "FewShot")]
)
def test_a_plain_module_trains_and_resumes_to_the_same_bits(cauker, chosen, name, capsys):
    arguments = f"model=tiny {chosen} checkpoint_every=2 out=run"
    cauker(train, arguments)
    assert config_of("run")["objective"]["_target_"].endswith(name)
    unbroken = weights_of("run")
    shutil.rmtree("run/model")
    Path("run/checkpoints/step-0000004.ckpt").unlink()
    cauker(train, arguments)
    assert "Resuming from step 2" in capsys.readouterr().out
    assert weights_of("run") == unbroken


@pytest.mark.parametrize(("model", "changed"), [("tiny", "width=8"), ("subclass", "gain=2")])
def test_own_weights_open_with_their_model_and_not_without(cauker, model, changed):
    cauker(train, f"model={model} out=run")
    assert "mine" not in Path("run/model/config.json").read_text()
    scoring = "data.datasets=[GunPoint] jobs=1 probe=ridge"
    cauker(evaluate, f"{scoring} model={model} checkpoint=run out=trained")
    cauker(evaluate, f"{scoring} model={model} checkpoint=run untrained=true out=control")
    cauker(evaluate, f"{scoring} model={model} untrained=true out=fresh")
    assert scored_weights("trained") not in (scored_weights("control"), scored_weights("fresh"))
    cauker(train, f"model={model} weights=run optimizer.lr=0 out=again")
    assert weights_of("again") == weights_of("run")

    with pytest.raises(SystemExit, match="--config-dir and model="):
        cauker(evaluate, f"{scoring} checkpoint=run")
    with pytest.raises(SystemExit, match="--config-dir and model="):
        cauker(train, "weights=run out=refused")
    with pytest.raises(SystemExit, match=r"trained with model\."):
        cauker(evaluate, f"{scoring} model={model} model.{changed} checkpoint=run")


def test_load_takes_a_module_or_a_function_that_builds_it(cauker):
    cauker(train, "model=tiny out=run")
    tiny, series = import_module("mine").Tiny, torch.randn(3, 64)
    copied = load("run", network=tiny())
    built = load("run/checkpoints/step-0000004.ckpt", network=tiny)
    expected = copied.network(series).detach()
    torch.testing.assert_close(built.embed(series, precision="float32"), expected)
    assert not torch.equal(built.untrained()(series), expected)
    with pytest.raises(InputError, match="fresh weights need a new Tiny"):
        copied.untrained()
    with pytest.raises(InputError, match="do not fit"):
        load("run", network=tiny(width=8))
    for encoder, name in ((built, "Tiny"), (Pyramid(), "pyramid")):
        with pytest.raises(InputError, match=f"{name} cannot be exported"):
            encoder.export("exported")


def test_a_sweep_records_what_it_varied(cauker):
    cauker(train, "-m experiment=grid model=tiny seed=3 out=sweep")
    records = [json.loads(path.read_text()) for path in sorted(Path("sweep").glob("*/run.json"))]
    assert [record["swept"] for record in records] == [
        {"objective": "contrastive"},
        {"objective": "few_shot"},
    ]
    assert {record["status"] for record in records} == {"finished"}


@pytest.mark.parametrize(
    ("arguments", "name", "rate"),
    [
        ("model=tiny objective.crop=0.1", "Contrastive", 1e-3),
        ("model=mantis_quick objective._target_=more_parts.Mine", "Mine", 1e-3),
        ("model=with_default data=sines", "Mine", 0.25),
        ("model=with_default objective=arrow_of_time", "ArrowOfTime", 1e-3),
    ],
)
def test_the_choice_of_objective(cauker, arguments, name, rate):
    cauker(train, f"{arguments} out=run")
    assert config_of("run")["objective"]["_target_"].endswith(name)
    assert config_of("run")["optimizer"]["lr"] == rate


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model=tiny objective=masked", "objective=masked needs .* Tiny has none"),
        ("model=tokens", r"to \(batch, features\), and gave \(3, 64, 4\)"),
        ("model=notes", "could not be saved"),
        ("model=forgetful", "could not be saved"),
        ("model=tiny objective.colour=red", "colour"),
        ("model=tiny model._target_=nowhere.Tiny", "nowhere"),
    ],
)
def test_a_mistake_shows_before_the_first_step(cauker, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        cauker(train, f"{arguments} out=run")
    assert not Path("run/metrics.csv").exists()


def test_a_read_out_that_the_model_lacks_shows_before_the_first_step(command, tmp_path):
    with pytest.raises(SystemExit, match=r"could not score this model.*layer 9"):
        command("++probe.readout.layer=9", "trainer.max_steps=1", f"out={tmp_path}")
    assert not (tmp_path / "metrics.csv").exists()


@pytest.mark.parametrize("objective", [Contrastive, FewShot])
@pytest.mark.parametrize("network", [Mantis, Moment, Pyramid])
def test_any_encoder_gives_every_trained_weight_a_gradient(objective, network):
    sizes = {"width": 16, "depth": 1, "heads": 1, "head_size": 16, "mlp": 16}
    if network is Pyramid:
        sizes = {"experts": ["raw"], "widths": [16, 16], "streams": [16]}
    module = objective(encoder=network.seeded(0, length=64, **sizes))
    module.loss(torch.randn(32, 64).cumsum(1)).backward()
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in trained)


def test_a_kernel_and_a_plain_function_in_yaml_give_the_series_that_python_gives(cauker):
    cauker(generate, "generator=waves generator.length=64 size=40 device=cpu out=waves.npy")
    mine = import_module("mine")
    kernel = mine.DampedWave(cycles=12, memory=0.3)
    generator = CauKer(length=64, extra_kernels=[kernel], activations=["relu", mine.soft_sign])
    np.testing.assert_array_equal(np.load("waves.npy"), generator(40, seed=0))
