import csv
import json
import math
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import pytest
import torch
import yaml
from filelock import FileLock

from cauker.models import Mantis, load
from cauker.training import folder
from cauker.training.settings import duration

MOMENT = ["model=moment", "model.depth=1", "objective._target_"]


def rows(out):
    with (out / "metrics.csv").open() as file:
        return list(csv.DictReader(file))


def record(out):
    return json.loads((out / "run.json").read_text())


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)


def test_a_run_writes_its_folder_and_scores_itself(train, tmp_path, capsys):
    out = train(tmp_path, "trainer.max_epochs=2", "score.enabled=true", "score.every_epochs=1")
    expected = {"status": "finished", "steps": 14, "series_seen": 200, "corpus_size": 100}
    assert expected.items() <= record(out).items()
    assert record(out)["series_per_second"] > 0
    assert yaml.safe_load((out / "config.yaml").read_text())["data"]["generator"]["length"] == 64
    assert same_weights(load(out / "model"), load(out / "checkpoints" / "step-0000014.ckpt"))
    steps = {
        path.parent.name: json.loads(path.read_text())["training"]["steps"]
        for path in out.glob("scores/*/summary.json")
    }
    assert steps == {"untrained": 0, "step-7": 7, "step-14": 14, "final": 14}
    assert "GunPoint" in capsys.readouterr().out


def test_the_control_is_the_weights_that_training_started_from(train, tmp_path):
    encoder = load(train(tmp_path, "trainer.max_steps=1", "optimizer.lr=0", "seed=3"))
    assert same_weights(encoder, encoder.untrained(3))
    assert not same_weights(encoder, encoder.untrained(4))


@pytest.mark.parametrize(
    "limits",
    [
        ["trainer.max_steps=21"],
        ["trainer.max_epochs=3", "trainer.max_steps=500"],
        ["trainer.default_epochs=3"],
        ["trainer.default_epochs=1", "trainer.max_steps=21", "trainer.max_time=1h"],
    ],
)
def test_the_schedule_follows_the_real_length(train, tmp_path, limits):
    rates = [float(row["lr"]) for row in rows(train(tmp_path, *limits))]
    done = [(step + 0.5) / 21 for step in range(21)]
    heights = [d / 0.1 if d < 0.1 else math.cos(math.pi * (d - 0.1) / 1.8) ** 2 for d in done]
    assert rates == pytest.approx([1e-3 * height for height in heights])


def test_a_time_limit_ends_an_endless_run_and_its_schedule(train, tmp_path, monkeypatch):
    clock = SimpleNamespace(perf_counter=count().__next__)
    monkeypatch.setattr("cauker.training.monitor.time", clock)
    out = train(tmp_path, "data.size=null", "trainer.max_time=20s")
    rates = [float(row["lr"]) for row in rows(out)]
    assert len(rates) == 21  # a second each, and the first is not counted
    assert max(rates) == pytest.approx(1e-3)
    assert 0 < rates[0] < 1e-5 and 0 < rates[-1] < 1e-5
    assert (out / "model").exists()


def test_durations():
    texts = (90, "90s", "20m", "2.5h", "1d", "00:01:30:00")
    assert [duration(text) for text in texts] == [90, 90, 1200, 9000, 86400, 5400]


def test_best_epoch_keeps_the_epoch_of_lowest_loss(train, tmp_path):
    # With next to no learning, the lowest epoch is a matter of chance.
    settings = ["keep=best_epoch", "score.every_epochs=1", "optimizer.lr=1e-6"]
    out = train(tmp_path, "trainer.max_epochs=8", *settings)
    losses = torch.tensor([float(row["loss"]) for row in rows(out)]).view(8, 7).mean(1)
    step = 7 * (int(losses.argmin()) + 1)
    assert json.loads((out / "model" / "training.json").read_text())["steps"] == step
    assert same_weights(load(out / "model"), load(out / "snapshots" / f"step-{step}"))


@pytest.mark.parametrize(
    ("mishap", "message"),
    [("nan@4", "the loss is nan at step 4"), ("nan_gradient@4", "step 4 left weights")],
)
def test_divergence_stops_the_run_and_is_never_saved(train, tmp_path, monkeypatch, mishap, message):
    monkeypatch.setenv("MISHAP", mishap)
    with pytest.raises(SystemExit, match=message):
        train(tmp_path, "trainer.max_steps=6", "checkpoint_every=2")
    assert record(tmp_path)["status"] == "failed"
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["step-0000002.ckpt"]
    assert not (tmp_path / "model").exists()


def test_moment_learns_to_beat_the_visible_mean(train, tmp_path):
    settings = ["data.size=10000", "batch_size=64", "optimizer.lr=1e-2", "log_every=100"]
    last = rows(train(tmp_path, *MOMENT, *settings, "trainer.max_steps=400"))[-1]
    assert float(last["held_out_error"]) < 0.95 * float(last["held_out_error_of_visible_mean"])


def test_training_goes_on_from_given_weights(train, tmp_path):
    start = Mantis.seeded(5, length=64, width=16, depth=2, heads=1, head_size=16, mlp=16)
    start.save(tmp_path / "start")
    sizes = [f"model.{name}" for name in ("length", "width", "heads", "head_size", "mlp")]
    settings = [f"weights={tmp_path / 'start'}", "trainer.max_steps=2"]
    assert same_weights(start, load(train(tmp_path / "a", *sizes, *settings, "optimizer.lr=0")))
    assert not same_weights(start, load(train(tmp_path / "b", *sizes, *settings)))
    with pytest.raises(SystemExit, match=r"drop model\.length"):
        train(tmp_path / "c", *settings)
    with pytest.raises(SystemExit, match=r"objective=masked needs .* mantis has none"):
        train(tmp_path / "d", *sizes, *settings, "model=moment", "objective._target_")


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("seed=-1", "seed"),
        ("batch_size=1", "batch_size"),
        ("batch_size=big", "batch_size"),
        ("trainer.max_steps=0", "trainer.max_steps"),
        ("trainer.max_time=soon", "trainer.max_time"),
        ("trainer.devices=auto", "trainer.devices"),
        ("trainer.num_nodes=2", "use srun"),
        ("trainer.precision=16-mixed", "trainer.precision"),
        ("optimizer.lr=-1", "optimizer.lr"),
        ("optimizer.warmup=10", "optimizer.warmup"),
        ("objective.crop=1", "objective.crop"),
        ("+objective.colour=red", "colour"),
        ("data.size=null", "nothing would end this run"),
        ("generator.length=2", "length"),
        ("keep=first", "keep"),
    ],
)
def test_a_bad_setting_is_refused_by_name(train, tmp_path, setting, named):
    with pytest.raises(SystemExit, match=f"^error: .*{named}"):
        train(tmp_path, setting)
    assert not (tmp_path / "metrics.csv").exists()


@pytest.mark.parametrize("setting", ["score.data.root=nowhere", "probe.classifier=nowhere"])
def test_bad_scoring_shows_before_training_and_leaves_out_usable(train, tmp_path, setting):
    with pytest.raises(SystemExit, match="nowhere"):
        train(tmp_path, "trainer.max_steps=1", "score.enabled=true", setting)
    assert not (tmp_path / "metrics.csv").exists()
    assert record(train(tmp_path, "trainer.max_steps=2"))["status"] == "finished"


def test_a_different_config_is_refused_and_nothing_is_touched(train, tmp_path, capsys):
    train(tmp_path, "trainer.max_steps=2")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(SystemExit, match=r"optimizer\.lr was 0\.001 and is now 0\.01"):
        train(tmp_path, "trainer.max_steps=2", "optimizer.lr=0.01")
    train(tmp_path, "trainer.max_steps=2", "checkpoint_every=5")
    assert "already finished" in capsys.readouterr().out
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_scoring_can_be_added_to_a_finished_run(train, tmp_path):
    before = rows(train(tmp_path, "trainer.max_steps=2"))
    train(tmp_path, "trainer.max_steps=2", "score.enabled=true", "probe=ridge")
    assert (tmp_path / "scores" / "final" / "results.csv").exists()
    assert rows(tmp_path) == before


def test_other_peoples_files_and_running_runs_are_safe(train, tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="write over something else"):
        train(tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"

    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 0)
    with FileLock(tmp_path / "busy" / ".lock"), pytest.raises(SystemExit, match="another process"):
        train(tmp_path / "busy")


def test_help_does_not_import_torch():
    code = "import sys, atexit; from cauker.cli.train import main; sys.argv = ['x', '--help'];"
    code += "atexit.register(lambda: print('torch' in sys.modules)); main()"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "quickstart" in shown and shown.endswith("False\n")


@pytest.mark.cuda
@pytest.mark.parametrize("model", [[], MOMENT])
@pytest.mark.parametrize("compiled", ["false", "true"])
def test_training_on_cuda(train, tmp_path, model, compiled):
    settings = ["trainer.accelerator=cuda", f"trainer.compile={compiled}", "log_every=20"]
    settings += ["objective._target_", "score.enabled=true", "optimizer.lr=5e-3"]
    logged = rows(train(tmp_path, *model, *settings, "trainer.max_steps=100"))
    assert float(logged[-1]["loss"]) < float(logged[0]["loss"])
