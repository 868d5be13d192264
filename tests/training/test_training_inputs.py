import errno
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from cauker.errors import InputError
from cauker.models import Moment, Pyramid
from cauker.training import inputs
from cauker.training.folder import RunFolder

ROWS = np.random.default_rng(0).normal(size=(96, 64)).round(3)
NO_MODEL = ["model", *(f"model.{x}" for x in ("length", "width", "heads", "head_size", "mlp"))]
NO_MODEL += ["objective._target_", "trainer.max_steps=1"]


def record(out):
    return json.loads((out / "run.json").read_text())


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


def save(kind, home, rows):
    """Write `rows` anew as a corpus of this kind, and return the settings that read it."""
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    if kind == "forecasting":
        pd.DataFrame({"t": range(rows.size), "y": rows.ravel()}).to_csv(home / "a.csv", index=False)
        return ["data=forecasting", f"data.path={home}"]
    if kind in ("archive", "zip"):
        text = pd.DataFrame(rows, np.arange(96) % 2).to_csv(sep="\t", header=False)
        with zipfile.ZipFile(home / "a.zip", "w") as archive:
            for name in ("a_TRAIN.tsv", "a_TEST.tsv"):
                archive.writestr(name, text)
                (home / name).write_text(text)
        return ["data=uea_100k", f"data.root={home / 'a.zip' if kind == 'zip' else home}"]
    np.save(home / "a.npy", rows)
    if kind == "mix":
        return ["data=mix", f"data.sources.real.path={home}"]
    return ["data=file", f"data.path={home}", "data.size=null"]


def with_one_value_changed():
    rows = ROWS.copy()
    rows[1, [5, 6]] = rows[1, [6, 5]]  # the same size and mean, in a row that no mark reads
    return rows


@pytest.fixture
def stop(train, monkeypatch):
    def run(out, *settings):
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
            patch.setenv("MISHAP", "SIGTERM@2")
            train(out, *settings)

    return run


@pytest.mark.parametrize("kind", ["file", "forecasting", "archive", "zip", "mix"])
def test_one_changed_value_is_noticed_and_a_copy_is_the_same(train, stop, tmp_path, capsys, kind):
    home, out = tmp_path / "data", tmp_path / "run"
    settings = [*save(kind, home, ROWS), "trainer.max_steps=4"]
    stop(out, *settings)
    for then in ("Resuming from step 2", "already finished"):
        before = contents(out)
        save(kind, home, with_one_value_changed())
        with pytest.raises(SystemExit, match=r"other series.*a[._].* has changed"):
            train(out, *settings)
        assert contents(out) == before
        save(kind, home, ROWS)
        train(out, *settings)
        assert then in capsys.readouterr().out


def test_files_are_read_again_only_when_touched(train, tmp_path, monkeypatch, capsys):
    home, out = tmp_path / "data", tmp_path / "run"
    settings = [*save("file", home, ROWS), "trainer.max_steps=1"]
    train(out, *settings)
    read, checksum = [], inputs._checksum
    monkeypatch.setattr(inputs, "_checksum", lambda file: read.append(file) or checksum(file))
    train(out, *settings)
    assert not read
    os.utime(home / "a.npy", (1, 1))
    train(out, *settings)
    train(out, *settings)
    assert len(read) == 1

    np.save(home / "b.npy", ROWS)
    with pytest.raises(SystemExit, match=r"now 2 \(see b.npy\)"):
        train(out, *settings)
    shutil.rmtree(home)
    capsys.readouterr()
    train(out, *settings)
    assert "not compared" in capsys.readouterr().out


def test_a_run_with_no_record_of_files_is_checked_by_its_fingerprint(train, stop, tmp_path):
    home, out = tmp_path / "data", tmp_path / "run"
    settings = [*save("file", home, ROWS), "trainer.max_steps=4"]
    stop(out, *settings)
    for _ in ("stopped", "finished"):
        (out / inputs.RECORD).unlink()
        for rows, cause in [(2 * ROWS, "other series"), (ROWS[:80], "now has 80")]:
            save("file", home, rows)
            with pytest.raises(SystemExit, match=cause):
                train(out, *settings)
        save("file", home, ROWS)
        assert record(train(out, *settings))["status"] == "finished"


def test_how_a_table_was_read_is_printed_and_recorded(train, tmp_path, capsys):
    out = train(tmp_path / "run", *save("forecasting", tmp_path / "d", ROWS), "trainer.max_steps=1")
    assert record(out)["tables"] == {str(tmp_path / "d" / "a.csv"): "time: 't'; series: 'y'"}
    assert "a.csv: time: 't'; series: 'y'" in capsys.readouterr().out


def test_a_config_that_is_older_than_a_setting_means_what_it_meant(tmp_path):
    folder = RunFolder(tmp_path)
    old = {"probe": {"name": "best"}, "data": {}, "score": {"data": {"root": "a"}}}
    folder.update()
    folder.config.write_text(yaml.safe_dump(old))
    (folder.scores / "final" / "summary.json").mkdir(parents=True)
    roles = dict.fromkeys(["label", "ignore", "id", "time", "header"])
    probe = {"name": "best", "units": "given", "new_lengths": "keep"}
    new = {"probe": probe, "data": roles, "score": {"data": {"root": "a", **roles}}}
    folder.check(new)
    with pytest.raises(InputError, match=r"probe\.units was given and is now learned"):
        folder.check(new | {"probe": probe | {"units": "learned"}})


def tiny(network, seed=1):
    if network is Moment:
        return Moment.seeded(seed, length=64, width=16, depth=1, heads=1, head_size=16, mlp=16)
    return Pyramid.seeded(seed, length=64, experts=["raw"], widths=[32, 32], streams=[32])


@pytest.mark.parametrize(
    ("network", "chosen", "objective", "rate"),
    [
        (Moment, [], "Masked", 3e-4),
        (Moment, ["optimizer.lr=0.5", "objective.mask_ratio=0.5"], "Masked", 0.5),
        (Moment, ["objective=contrastive", "objective.projector=false"], "Contrastive", 1e-3),
        (
            Moment,
            ["objective=few_shot", "objective.task_size=16"],
            "FewShot",
            3e-3,
        ),
        (Pyramid, ["objective.task_size=16", "objective.task_length=64"], "FewShot", 3e-3),
    ],
)
def test_weights_bring_their_objective(train, tmp_path, network, chosen, objective, rate):
    tiny(network).save(tmp_path / "start")
    out = train(tmp_path / "run", *NO_MODEL, f"weights={tmp_path / 'start'}", *chosen)
    config = yaml.safe_load((out / "config.yaml").read_text())
    assert config["objective"]["_target_"].endswith(objective)
    assert config["optimizer"]["lr"] == rate


def test_the_start_is_scored_and_must_stay_the_same(train, tmp_path, capsys):
    start, out = tmp_path / "start", tmp_path / "run"
    tiny(Moment).save(start)
    save("archive", tmp_path / "data", ROWS)
    settings = [*NO_MODEL, f"weights={start}", "optimizer.lr=0", "score.enabled=true"]
    settings += ["probe=ridge", "score.data.datasets", f"score.data.root={tmp_path / 'data'}"]
    train(out, *settings)
    assert "dataset trained start untrained" in " ".join(capsys.readouterr().out.split())
    scored = {
        path.parent.name: json.loads(path.read_text())["encoder"]["weights"]
        for path in out.glob("scores/*/summary.json")
    }
    assert scored["start"] == scored["final"] != scored["untrained"]

    shutil.rmtree(start)
    train(out, *settings)
    assert "already finished" in capsys.readouterr().out
    tiny(Moment, 2).save(start)
    with pytest.raises(SystemExit, match="other weights"):
        train(out, *settings)
    shutil.rmtree(start)
    tiny(Moment).save(start)
    save("archive", tmp_path / "data", 2 * ROWS)
    with pytest.raises(SystemExit, match=r"a_TRAIN\.tsv has changed"):
        train(out, *settings)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        (".step-0000004.ckpt", "checkpoints/step-0000004.ckpt"),
        ("model.safetensors", "snapshots/step-3"),
        (".model", "model"),
        ("metrics.csv", "metrics.csv"),
        (".config.yaml", "config.yaml"),
    ],
)
def test_a_full_disk_is_one_error_and_loses_nothing(train, tmp_path, monkeypatch, name, named):
    settings = ["trainer.max_steps=5", "checkpoint_every=2", "score.every_steps=3"]
    out, real_open, is_full = tmp_path / "run", Path.open, []

    def filling_open(path, mode="r", *arguments, **keywords):
        is_meant = path.name.startswith(name) or path.parent.name.startswith(f".{name}")
        if mode[0] in "wa" and (is_full or is_meant):
            is_full.append(True)
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr(Path, "open", filling_open)
        train(out, *settings)
    assert str(stopped.value).startswith(f"error: cannot write {out / named}: No space left")
    assert not list(out.rglob("*.partial"))
    ends = [train(path, *settings) / "model/model.safetensors" for path in (out, tmp_path / "b")]
    assert ends[0].read_bytes() == ends[1].read_bytes()


def test_a_checkpoint_that_is_cut_off_halfway_is_one_error(train, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    train(tmp_path / "warm", "trainer.max_steps=1")
    half = next(tmp_path.glob("warm/checkpoints/*")).stat().st_size // 2
    resource.setrlimit(resource.RLIMIT_FSIZE, (half, limits[1]))
    try:
        with pytest.raises(SystemExit, match=r"^error: cannot write .*step-0000001\.ckpt"):
            train(tmp_path / "run", "trainer.max_steps=2", "checkpoint_every=1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("mode", ["RUN", "MULTIRUN"])
def test_a_disk_that_is_full_from_the_start_is_one_error(train, tmp_path, monkeypatch, mode):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "mkdir", full)
    with pytest.raises(SystemExit, match=r"^error: cannot write .*run: No space"):
        train(tmp_path / "run", f"hydra.mode={mode}")
