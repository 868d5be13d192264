import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_module

from cauker import CauKer
from cauker.cli.generate import generate
from cauker.data.corpus import GeneratedCorpus
from cauker.data.export import read_record, write_corpus
from cauker.data.file_corpus import FileCorpus
from cauker.errors import InputError

COMMAND = [sys.executable, "-m", "cauker.cli.generate"]
every_format = pytest.mark.parametrize("name", ["c.npy", "c.parquet", "c.arrow"])


def corpus(size=2501, seed=0, length=16):
    return GeneratedCorpus(generator=CauKer(length=length), size=size, seed=seed)


def run(*overrides):
    with initialize_config_module("cauker.configs", version_base="1.3"):
        generate(compose("generate", ["generator.length=16", "progress=false", *overrides]))


@every_format
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_file_holds_the_generators_series_and_its_settings(tmp_path, name, device):
    run("size=20001", "seed=3", f"device={device}", f"out={tmp_path / 'new' / name}")
    generator = CauKer(length=16).to(device)
    stored = FileCorpus(path=tmp_path / "new" / name, length=16)
    assert torch.equal(stored.read(0, stored.size), generator(20_001, seed=3).cpu())
    record = read_record(tmp_path / "new" / name)
    assert record["generator"] == json.loads(json.dumps(generator.settings()))
    assert (record["format_version"], record["seed"], record["size"]) == (1, 3, 20_001)
    assert os.listdir(tmp_path / "new") == [name]


def test_numpy_reads_the_npy(tmp_path):
    write_corpus(corpus(), tmp_path / "c.npy")
    for mode in [None, "r"]:
        np.testing.assert_array_equal(np.load(tmp_path / "c.npy", mode), corpus().read(0, 2501))


@pytest.mark.parametrize("name", ["c.parquet", "c.arrow"])
def test_gluonts_and_datasets_read_the_tables(tmp_path, monkeypatch, name):
    gluonts, datasets = map(pytest.importorskip, ["gluonts.dataset.common", "datasets"])
    path, expected = tmp_path / name, corpus().read(0, 2501).numpy()
    write_corpus(corpus(), path)

    entries = list(gluonts.FileDataset(path, freq="h"))
    np.testing.assert_array_equal([entry["target"] for entry in entries], expected)
    assert str(entries[0]["start"]) == "2000-01-01 00:00"
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(path.suffix[1:], data_files=str(path), cache_dir=tmp_path / "hf")
    np.testing.assert_array_equal(loaded["train"][:]["target"], expected)


@every_format
def test_the_same_corpus_is_left_alone_and_a_different_file_is_refused(tmp_path, name):
    path = tmp_path / name
    assert write_corpus(corpus(), path)
    before = path.stat().st_mtime_ns
    assert not write_corpus(corpus(), path)
    for other, named in [
        ({"seed": 1}, "seed"),
        ({"size": 9}, "size"),
        ({"length": 8}, "generator"),
    ]:
        with pytest.raises(InputError, match=rf"different config \({named}\S* was "):
            write_corpus(corpus(**other), path)
    assert path.stat().st_mtime_ns == before
    path.write_text("my notes")
    with pytest.raises(InputError, match="something else"):
        write_corpus(corpus(), path)
    assert path.read_text() == "my notes"


def test_a_file_that_appears_during_writing_is_kept(tmp_path):
    slow, path = corpus(), tmp_path / "c.npy"
    slow.read = lambda start, stop: (path.write_text("theirs"), torch.zeros(stop - start, 16))[1]
    with pytest.raises(InputError, match="something else"):
        write_corpus(slow, path)
    assert path.read_text() == "theirs" and os.listdir(tmp_path) == ["c.npy"]


@every_format
def test_a_write_that_fails_part_way_leaves_nothing(tmp_path, name):
    resource = pytest.importorskip("resource")
    large, limits = corpus(size=40_000), resource.getrlimit(resource.RLIMIT_FSIZE)
    large.read(0, 1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(InputError, match=f"cannot write .*{os.strerror(errno.EFBIG)}"):
            write_corpus(large, tmp_path / name, progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == []


def test_a_corpus_that_cannot_fit_is_refused_before_it_is_generated(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match="needs 64,000 MB, and 1,000 are free"):
        write_corpus(corpus(size=10**9), tmp_path / "c.arrow")
    assert os.listdir(tmp_path) == []


@every_format
def test_writing_holds_only_a_small_part_in_memory(tmp_path, name):
    def peak(size):
        zeros = corpus(size=size)
        zeros.read = lambda start, stop: torch.from_numpy(np.zeros((stop - start, 16), "float32"))
        tracemalloc.start()
        try:
            write_corpus(zeros, tmp_path / f"{size}{name}", progress=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1_000_000) < 6_400_000  # the size of 100,000 series


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_command_leaves_no_corpus(tmp_path, stop):
    arguments = ["generator.length=16", "size=1e7", "device=cpu", "out=c.arrow"]
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path) as process:
        try:
            while not any(file.stat().st_size > 10**5 for file in tmp_path.iterdir()):
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.send_signal(stop)
    if stop == signal.SIGTERM:
        assert os.listdir(tmp_path) == []
        return
    with pytest.raises(InputError, match="holds no file"):
        FileCorpus(path=tmp_path)
    with pytest.warns(UserWarning, match="is unfinished"):
        assert write_corpus(corpus(), tmp_path / "c.arrow")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([], "out is not set"),
        (["out=c.csv"], "out must end in"),
        (["out=c.npy", "size=0"], "size must be"),
        (["out=c.npy", "size=null"], "size is not set"),
        (["out=c.npy", "seed=-1"], "seed must be"),
        (["out=c.npy", "device=abacus"], "device=abacus"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, monkeypatch, overrides, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        run(*overrides)
    assert os.listdir(tmp_path) == []


def test_help_does_not_import_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "out=corpus.arrow" in done.stdout and "torch" not in done.stderr
