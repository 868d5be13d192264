import csv
import json
import signal
import subprocess
import time

import pytest
import torch

from cauker.models import load

LENGTH = ["trainer.max_steps=12", "checkpoint_every=3"]


def outcome(out):
    with (out / "metrics.csv").open() as file:
        losses = [(row["step"], row["loss"], row["lr"]) for row in csv.DictReader(file)]
    return (out / "model" / "model.safetensors").read_bytes(), losses


def status(out):
    return json.loads((out / "run.json").read_text())["status"]


def steps_saved(out):
    return sorted(int(path.stem[5:]) for path in out.glob("checkpoints/*.ckpt"))


@pytest.mark.parametrize(
    ("killed_at", "settings"),
    [
        pytest.param(5, [], id="mid-epoch"),
        pytest.param(9, ["keep=best_epoch"], id="across an epoch's end"),
        pytest.param(9, ["checkpoint_every=7", "optimizer.name=muon"], id="at an epoch's end"),
        pytest.param(8, ["trainer.accumulate_grad_batches=3"], id="accumulation"),
        pytest.param(8, ["trainer.devices=2", "objective.gather_negatives=true"], id="two ranks"),
        pytest.param(8, ["trainer.devices=3", "batch_size=8"], id="three ranks"),
    ],
)
def test_a_killed_run_ends_bit_identical(train, tmp_path, monkeypatch, killed_at, settings):
    whole = train(tmp_path / "whole", *LENGTH, *settings)
    with monkeypatch.context() as patch:
        patch.setenv("MISHAP", f"SIGKILL@{killed_at}")
        with pytest.raises(SystemExit):  # as a sweep's cell, the run has a process of its own
            train(tmp_path / "sweep", *LENGTH, *settings, "hydra.mode=MULTIRUN")
    (cut,) = tmp_path.glob("sweep/*/")
    assert status(cut) == "failed" and not (cut / "model").exists()
    assert 0 < steps_saved(cut)[-1] < killed_at

    (tmp_path / "seen").mkdir()
    monkeypatch.setenv("RECORD_INTO", str(tmp_path / "seen"))
    resumed_at = steps_saved(cut)[-1]
    assert outcome(train(cut, *LENGTH, *settings)) == outcome(whole)
    assert min(int(path.stem.split("-")[0]) for path in tmp_path.glob("seen/*")) == resumed_at + 1


@pytest.mark.parametrize(
    ("name", "devices"), [("SIGINT", 1), ("SIGTERM", 1), ("SIGUSR2", 1), ("SIGTERM", 2)]
)
def test_a_signal_saves_the_step_it_met(train, tmp_path, monkeypatch, name, devices):
    settings = ["trainer.max_steps=8", f"trainer.devices={devices}"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setenv("MISHAP", f"{name}@5")
        train(tmp_path / "cut", *settings)
    assert stop.value.code == 128 + signal.Signals[name]
    assert status(tmp_path / "cut") == "interrupted" and steps_saved(tmp_path / "cut") == [5]
    assert outcome(train(tmp_path / "cut", *settings)) == outcome(train(tmp_path / "b", *settings))


def test_an_earlier_listener_hears_the_signal_after_the_checkpoint(train, tmp_path, monkeypatch):
    heard = []
    earlier = signal.signal(signal.SIGUSR2, lambda *_: heard.append(steps_saved(tmp_path)))
    monkeypatch.setenv("MISHAP", "SIGUSR2@2")
    try:
        train(tmp_path, "trainer.max_steps=4")
    finally:
        signal.signal(signal.SIGUSR2, earlier)
    assert heard == [[2]] and status(tmp_path) == "finished"


@pytest.fixture
def interrupted(train, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setenv("MISHAP", "SIGTERM@9")
        train(tmp_path / "cut", *LENGTH)
    assert steps_saved(tmp_path / "cut") == [6, 9]
    return tmp_path / "cut"


@pytest.mark.parametrize("damage", ["empty", "cut off", "changed"])
def test_a_damaged_checkpoint_never_hides_the_one_before(train, interrupted, capsys, damage):
    newest = interrupted / "checkpoints" / "step-0000009.ckpt"
    content = newest.read_bytes()
    half = len(content) // 2
    changed = content[:half] + b"\xff" * 512 + content[half + 512 :]
    newest.write_bytes({"empty": b"", "cut off": content[:half], "changed": changed}[damage])
    partial = newest.with_name(".step-0000012.ckpt.0123abcd.partial")
    partial.write_bytes(content[:half])
    with (interrupted / "metrics.csv").open("a") as file:
        file.write("1")

    train(interrupted, *LENGTH)
    assert "Resuming from step 6" in capsys.readouterr().out
    assert not partial.exists()
    assert outcome(interrupted) == outcome(train(interrupted.with_name("whole"), *LENGTH))


def test_a_newer_checkpoint_format_is_refused(train, interrupted):
    newest = interrupted / "checkpoints" / "step-0000009.ckpt"
    torch.save({**torch.load(newest), "format_version": 2}, newest)
    with pytest.raises(SystemExit, match="format_version 2"):
        train(interrupted, *LENGTH)


def test_killing_the_real_command_takes_its_ranks_along(train, command_line, tmp_path):
    settings = ["trainer.max_steps=50", "checkpoint_every=5", "trainer.devices=2"]
    cut = tmp_path / "cut"
    with subprocess.Popen(command_line(f"out={cut}", *settings)) as process:
        while not steps_saved(cut):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    whole = train(tmp_path / "whole", *settings)
    assert not (cut / "model").exists()
    assert outcome(train(cut, *settings)) == outcome(whole)


@pytest.mark.parametrize("size", [96, 101, 97])
def test_two_ranks_see_each_series_of_an_epoch_once(train, tmp_path, monkeypatch, size):
    from cauker import CauKer

    monkeypatch.setenv("RECORD_INTO", str(tmp_path))
    settings = ["trainer.devices=2", "trainer.max_epochs=1", "objective.gather_negatives=true"]
    train(tmp_path / "run", f"data.size={size}", *settings)
    seen = [[torch.load(path) for path in tmp_path.glob(f"*-{rank}.pt")] for rank in (0, 1)]
    assert len(seen[0]) == len(seen[1])
    corpus = CauKer(length=64)(size, seed=0)
    assert sorted(torch.cat(seen[0] + seen[1]).tolist()) == sorted(corpus.tolist())


def test_accumulating_on_one_device_takes_the_steps_of_several(train, tmp_path):
    settings = ["trainer.max_steps=5", "trainer.precision=float32", "batch_size=8"]
    settings += ["objective.projector=false", "data.size=77"]
    one = train(tmp_path / "one", *settings, "trainer.accumulate_grad_batches=4")
    two = train(
        tmp_path / "two", *settings, "trainer.accumulate_grad_batches=2", "trainer.devices=2"
    )
    losses = [[float(loss) for _, loss, _ in outcome(out)[1]] for out in (one, two)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    torch.testing.assert_close(load(one).state_dict(), load(two).state_dict(), atol=1e-4, rtol=0)


def test_gathered_negatives_make_two_ranks_one_batch(train, tmp_path):
    settings = ["trainer.max_steps=5", "trainer.precision=float32", "data.size=70"]
    settings += ["model.dropout=0", "objective.crop=0"]
    one = train(tmp_path / "one", *settings, "batch_size=32")
    two = train(tmp_path / "two", *settings, "trainer.devices=2", "objective.gather_negatives=true")
    losses = [[float(loss) for _, loss, _ in outcome(out)[1]] for out in (one, two)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
