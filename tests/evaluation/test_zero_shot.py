import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hydra import compose, initialize_config_module
from sklearn.ensemble import RandomForestClassifier

from cauker.cli.evaluate import run
from cauker.data.labelled import open_archive
from cauker.data.labelled.archive import ADJUSTED_FOLDER
from cauker.data.labelled.download import shipped_folder
from cauker.errors import InputError
from cauker.evaluation import benchmark, evaluate, evaluate_reference
from cauker.evaluation.references import RawSeries
from cauker.evaluation.results import coverage, table
from cauker.models import Mantis, Moment

SMALL = {"length": 64, "width": 32, "depth": 1, "heads": 2, "head_size": 8, "mlp": 32}
SCRIPT = Path(__file__).parents[2] / "evaluate.py"


@pytest.fixture(scope="module")
def encoder():
    return Mantis.seeded(0, **SMALL).eval()


def save(root, name, *, seed=0, ragged=False):
    random = np.random.default_rng(seed)
    root.mkdir(parents=True, exist_ok=True)
    for split in ("TRAIN", "TEST"):
        labels = np.arange(20) % 2
        values = np.sin(np.arange(24) * (0.3 + labels[:, None])) + random.normal(0, 0.1, (20, 24))
        if ragged:
            values[::3, 16:] = np.nan
        np.savetxt(root / f"{name}_{split}.tsv", np.c_[labels, values], delimiter="\t")
    return root


def command(*overrides):
    with initialize_config_module("cauker.configs", version_base="1.3"):
        run(compose("evaluate", list(overrides)))


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_papers_protocol_step_by_step(tmp_path, encoder, jobs):
    from aeon.datasets import load_classification

    names = ["GunPoint", "ItalyPowerDemand"]
    threads = torch.get_num_threads()
    summary = evaluate(encoder, archive=open_archive(datasets=names), out=tmp_path, jobs=jobs)
    assert torch.get_num_threads() == threads

    def embedded(name, split):
        series, labels = load_classification(name, split)
        series = F.interpolate(torch.tensor(series).float(), 64, mode="linear")
        return encoder.embed(series).numpy(), labels

    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [row["dataset"] for row in rows] == names
    for row in rows:
        forest = RandomForestClassifier(100, random_state=42).fit(
            *embedded(row["dataset"], "train")
        )
        assert float(row["accuracy"]) == forest.score(*embedded(row["dataset"], "test"))
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    assert summary["mean_accuracy"] == pytest.approx(np.mean([float(r["accuracy"]) for r in rows]))
    assert summary["coverage"] == "2 of the 128 UCR datasets"
    assert (summary["seed"], summary["classifier"]) == (42, "forest")
    assert summary["versions"]["torch"].startswith(torch.__version__.split("+")[0])


def test_an_encoder_in_training_mode_is_scored_without_dropout_and_left_so(tmp_path, encoder):
    archive = open_archive(datasets=["ArrowHead", "GunPoint", "ItalyPowerDemand"])
    training = Mantis.seeded(0, **SMALL).train()
    found = evaluate(training, archive=archive, out=tmp_path / "a", probe="ridge", jobs=3)
    expected = evaluate(encoder, archive=archive, out=tmp_path / "b", probe="ridge", jobs=1)
    assert found["accuracy"] == expected["accuracy"]
    assert all(module.training for module in training.modules())


@pytest.mark.parametrize("probe", ["forest", "svm", "logistic", "ridge"])
def test_every_probe_scores_multivariate_and_ragged_series(tmp_path, encoder, probe):
    archive = open_archive(datasets=["BasicMotions", "JapaneseVowels"])
    probe = {"classifier": probe, "ragged": "keep"}
    summary = evaluate(encoder, archive=archive, probe=probe, out=tmp_path)
    assert min(summary["accuracy"].values()) > 0.7
    assert [row["channels"] for row in summary["results"]] == [6, 12]


def test_moment_brings_its_svm(tmp_path):
    archive = open_archive(save(tmp_path / "data", "A"))
    summary = evaluate(Moment.seeded(0, **SMALL), archive=archive, out=tmp_path / "out")
    assert summary["classifier"] == "svm"
    assert summary["mean_accuracy"] > 0.8


def test_one_dataset_scores_the_same_in_every_format(tmp_path, encoder):
    [dataset] = open_archive(datasets="PickupGestureWiimoteZ")
    root = tmp_path / "data"
    root.mkdir()
    for split in ("train", "test"):
        name = f"PickupGestureWiimoteZ_{split.upper()}.ts"
        shutil.copy(shipped_folder() / dataset.name / name, root)
        pairs = zip(getattr(dataset, f"{split}_labels"), getattr(dataset, split), strict=True)
        rows = [[dataset.classes[code], *map(repr, one[0].tolist())] for code, one in pairs]
        padded = ("\t".join(row + ["NaN"] * (400 - len(row))) for row in rows)
        (root / f"padded_{split}.tsv").write_text("\n".join(padded))
        european = (";".join(row).replace(".", ",") for row in rows)
        (root / f"european_{split}.csv").write_text("\n".join(european))
    accuracy = evaluate(encoder, archive=open_archive(root), out=tmp_path / "out")["accuracy"]
    assert len(accuracy) == 3 and len(set(accuracy.values())) == 1


@pytest.mark.parametrize(("ragged", "adjusted"), [("pad", True), ("keep", False)])
def test_only_padding_uses_the_archives_adjusted_copy(tmp_path, encoder, ragged, adjusted):
    root = save(tmp_path / "data", "A", ragged=True)
    save(root / ADJUSTED_FOLDER / "A", "A")
    summary = evaluate(encoder, archive=open_archive(root), probe={"ragged": ragged}, out=tmp_path)
    [row] = summary["results"]
    assert (ADJUSTED_FOLDER in row["files"][0]) == adjusted


@pytest.mark.parametrize("stop", [KeyboardInterrupt, InputError])
def test_finished_datasets_survive(tmp_path, encoder, monkeypatch, stop):
    root = tmp_path / "data"
    for seed, name in enumerate("ABC"):
        save(root, name, seed=seed)
    settings = {"archive": open_archive(root), "out": tmp_path / "out", "jobs": 1}
    score, seen = benchmark._score, []

    def counted(entry, *rest):
        seen.append(entry.name)
        if len(seen) == 3:
            deadline = time.monotonic() + 30
            while not (settings["out"] / "progress.json").exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            raise stop("stopped")
        return score(entry, *rest)

    monkeypatch.setattr(benchmark, "_score", counted)
    with pytest.raises(stop):
        evaluate(encoder, **settings)
    assert [path.name for path in settings["out"].iterdir()] == ["progress.json"]
    kept = json.loads((settings["out"] / "progress.json").read_text())["results"]
    summary = evaluate(encoder, **settings)
    assert kept and not {row["dataset"] for row in kept} & set(seen[3:])
    assert summary["datasets"] == list("ABC")
    count = len(seen)
    assert evaluate(encoder, **settings) == summary and len(seen) == count


def test_an_unreadable_dataset_is_an_error_and_costs_no_other(tmp_path, encoder):
    root = save(save(tmp_path / "data", "A"), "B")
    (root / "B_TEST.tsv").write_text("")
    with pytest.raises(InputError, match=r"B_TEST.tsv: the file is empty\nThe other 1 scores"):
        evaluate(encoder, archive=open_archive(root), out=tmp_path / "out")
    assert not (tmp_path / "out" / "results.csv").exists()
    summary = evaluate(encoder, archive=open_archive(save(root, "B")), out=tmp_path / "out")
    assert summary["coverage"] == "0 of the 128 UCR datasets, 2 other datasets"


def test_another_run_is_never_overwritten(tmp_path, encoder):
    root = save(save(tmp_path / "data", "A"), "B")
    same = {"encoder": encoder, "archive": open_archive(root), "out": tmp_path / "out"}
    evaluate(**same)
    before = (tmp_path / "out" / "summary.json").read_text()
    for change, message in [
        ({"encoder": encoder.untrained(1)}, r"encoder\.weights was"),
        ({"probe": "ridge"}, "probe.name was paper"),
        ({"seed": 1}, "seed was 42"),
        ({"archive": open_archive(root, datasets="A")}, "other datasets"),
        ({"archive": open_archive(save(save(tmp_path / "new", "A", seed=1), "B"))}, "or files"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(**same | change)
    assert (tmp_path / "out" / "summary.json").read_text() == before
    (tmp_path / "out" / "summary.json").write_text(before.replace('version": 1', 'version": 2'))
    with pytest.raises(InputError, match="format_version 2"):
        evaluate(**same)
    (tmp_path / "out" / "summary.json").unlink()
    with pytest.raises(InputError, match=r"results\.csv from elsewhere"):
        evaluate(**same)
    with pytest.raises(InputError, match="cannot be used"):
        evaluate(**same | {"out": tmp_path / "out" / "results.csv"})


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    evaluate(RawSeries(), archive=open_archive(save(tmp_path / "data", "=1+1")), out=tmp_path)
    assert (tmp_path / "results.csv").read_text().splitlines()[1].startswith("'=1+1,1.0")


def test_diverged_weights_are_an_error(tmp_path):
    broken = Mantis.seeded(0, **SMALL)
    for parameter in broken.parameters():
        parameter.data.fill_(torch.nan)
    with pytest.raises(InputError, match="NaN"):
        evaluate(broken, out=tmp_path)


def test_means_over_different_datasets_are_not_set_side_by_side():
    assert coverage(["Crop", "Epilepsy", "mine"]) == (
        "1 of the 128 UCR datasets, 1 of the 30 UEA datasets, 1 other dataset"
    )
    with pytest.raises(InputError, match="different datasets"):
        table({"a": {"datasets": ["Crop"]}, "b": {"datasets": ["Beef"]}})


def test_the_minirocket_reference_is_aeons(tmp_path):
    from aeon.classification.convolution_based import MiniRocketClassifier

    archive = open_archive(datasets="ArrowHead")
    [data] = archive
    summary = evaluate_reference("minirocket", archive=archive, out=tmp_path, jobs=1)
    theirs = MiniRocketClassifier(random_state=42).fit(data.train, data.train_labels)
    assert summary["mean_accuracy"] == theirs.score(data.test, data.test_labels)
    assert summary["seconds"] > 0


def test_untrained_is_the_same_control_from_a_checkpoint_or_a_model(tmp_path, encoder, capsys):
    encoder.save(tmp_path / "model")
    sources = {
        "trained": [f"checkpoint={tmp_path / 'model'}", "references=[raw]"],
        "checkpoint": [f"checkpoint={tmp_path / 'model'}", "untrained=true"],
        "config": ["model=mantis", "untrained=true", *(f"model.{k}={v}" for k, v in SMALL.items())],
    }
    weights = {}
    for name, overrides in sources.items():
        command(*overrides, "data.datasets=[GunPoint]", f"out={tmp_path / name}")
        weights[name] = json.loads((tmp_path / name / "summary.json").read_text())["encoder"]
    assert weights["checkpoint"] == weights["config"] != weights["trained"]
    assert (tmp_path / "trained" / "references" / "raw" / "results.csv").exists()
    assert "1 of the 128 UCR datasets" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=mantis", "no weights"),
        ("model=mantis checkpoint=pretrained", "not both"),
        ("data=cauker_10k", "training corpus"),
        ("references=[rocket]", "rocket"),
        ("seed=-1", "seed"),
        ("model=mantis_0.75m untrained=true jobs=0", "jobs"),
        ("model=mantis_0.75m untrained=true device=quantum", "device=quantum"),
        ("model=mantis_0.75m untrained=true probe.readout.layer=9", "^layer 9 does not exist"),
    ],
)
def test_wrong_settings_are_refused_by_name(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        command(*overrides.split(), f"out={tmp_path / 'out'}")
    assert not (tmp_path / "out").exists()


def test_the_real_command_writes_only_to_out_and_ends_errors_with_one_line(tmp_path, encoder):
    encoder.save(tmp_path / "model")
    save(tmp_path / "data", "A")
    start = [sys.executable, SCRIPT, "checkpoint=model", "data.root=data", "out=scores"]
    subprocess.run(start, cwd=tmp_path, check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"model", "data", "scores"}
    assert {path.name for path in (tmp_path / "scores").iterdir()} == {
        "predictions",
        "results.csv",
        "summary.json",
    }
    (tmp_path / "model" / "model.safetensors").write_bytes(b"damaged")
    failed = subprocess.run(start, cwd=tmp_path, capture_output=True, text=True)
    assert failed.returncode == 1
    assert failed.stderr.startswith("error: cannot load model") and "Traceback" not in failed.stderr


def test_help_imports_nothing_heavy():
    start = [sys.executable, "-X", "importtime", SCRIPT, "--help"]
    done = subprocess.run(start, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "untrained" in done.stdout and not imported & {"torch", "sklearn", "aeon"}


@pytest.mark.cuda
def test_a_gpu_scores_as_the_cpu_does(tmp_path):
    settings = {"archive": open_archive(datasets=["GunPoint", "BasicMotions"]), "jobs": 2}
    settings["probe"] = {"classifier": "ridge", "readout": {"precision": "float32"}}
    cpu, card = (
        evaluate(Mantis.seeded(0, **SMALL).to(device), out=tmp_path / device, **settings)
        for device in ("cpu", "cuda")
    )
    assert card["mean_accuracy"] == pytest.approx(cpu["mean_accuracy"], abs=0.02)
