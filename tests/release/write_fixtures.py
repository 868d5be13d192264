"""Write fixtures/. Run it with CauKer 0.1.0 installed: `python write_fixtures.py`.

The fixtures are what users of that release have on their disks, beside the results that it gave.
Never write them again to make a test pass: mend the code, or give it a migration. This script
alone may reach into the release's internals, because no other version runs it.
"""

import csv
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import cauker
from cauker.models import CauKerClassifier, CauKerTransformer, Mantis, MantisV2, Moment, Pyramid
from cauker.models import load as load_encoder
from cauker.training.plan import Plan

FIXTURES = Path(__file__).resolve().parent / "fixtures"
FORMATS = ("npy", "parquet", "arrow")
PRESETS = ("released", "paper", "v2", "kernel_synth", "mean_kernel_synth", "fpfn", "scm", "shapes")
STOPPED_AFTER = 3

GENERATE = "device=cpu progress=false"
TRAIN = "trainer.accelerator=cpu trainer.precision=float32 progress=false generator.length=64"
STEPS = f"{TRAIN} score.enabled=false log_every=1"
BLOCKS = "model.length=64 model.width=16 model.heads=2 model.head_size=16 model.mlp=16"
MANTIS = f"model=mantis {BLOCKS} model.depth=1 batch_size=16"
MOMENT = f"model=moment {BLOCKS} model.depth=2 batch_size=16"
# Muon takes only matrices with both sides of 32 or more.
PYRAMID = (
    "model=pyramid model.length=64 model.experts=[standard,raw,standard] model.widths=[32,32] "
    "model.streams=[32] objective.task_length=64 batch_size=64"
)
ON_FILE = f"{STEPS} data=file data.path=corpora/corpus"
EVALUATE = "device=cpu jobs=1 data.root=datasets"

commands: dict[str, list[str]] = {}
"""Command lines by name. The tests repeat them, word for word, in a copy of the fixtures."""
expected: dict[str, np.ndarray] = {}


def run(name: str, line: str) -> None:
    program, *arguments = commands[name] = line.split()
    with patch.object(sys, "argv", [program, *arguments]):
        import_module(program.replace("-", ".cli.")).main()


def losses(folder: str) -> np.ndarray:
    with open(f"{folder}/metrics.csv") as file:
        return np.array([float(row["loss"]) for row in csv.DictReader(file)])


def labelled(count: int, *, seed: int, length: int = 64, channels: int = 1):
    """Noisy waves whose class sets their frequency, level and scale: far from standardised."""
    rng = np.random.default_rng(seed)
    kind = np.arange(count) % 3
    k, shape = kind[:, None, None], (count, channels, 1)
    cycles = rng.normal(2 + k, 0.6, shape) + np.arange(channels)[:, None]
    waves = np.sin(2 * np.pi * (cycles * np.linspace(0, 1, length) + rng.random(shape)))
    waves += rng.normal(0, 0.3, waves.shape)
    series = (rng.normal(5 + 4 * k, 3, shape) + (2 + k) * waves).astype(np.float32)
    return series[:, 0] if channels == 1 else series, np.array(["walk", "run", "jump"])[kind]


def write_corpora() -> None:
    for suffix in FORMATS:
        settings = f"generator.length=64 size=128 seed=5 out=corpora/corpus.{suffix}"
        run(f"corpus/{suffix}", f"cauker-generate {GENERATE} {settings}")
    for preset in PRESETS:
        # A few series at the default length, and enough short ones to meet most of each bank.
        for name, settings in (("default", "size=4"), ("short", "size=64 generator.length=64")):
            key = f"generator/{preset}/{name}"
            run(key, f"cauker-generate {GENERATE} generator={preset} {settings} out=scratch.npy")
            expected[key] = np.load("scratch.npy")
            os.remove("scratch.npy")


def write_models() -> None:
    torch.manual_seed(0)
    blocks = {"length": 64, "width": 16, "depth": 2, "heads": 2, "head_size": 16, "mlp": 16}
    experts = {"experts": ["standard", "raw", "standard"], "widths": [16, 8, 8], "streams": [8, 8]}
    series = expected["series"] = labelled(4, seed=0, length=100)[0]
    for name, encoder in {
        "mantis": Mantis(**blocks),
        "mantis_v2": MantisV2(**blocks, kernel=9),
        "moment": Moment(**blocks),
        "pyramid": Pyramid(length=64, **experts),
    }.items():
        # Fresh norms and biases are all alike, and would hide one that is lost or misplaced.
        for weight in encoder.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
        encoder.save(f"models/{name}")
        for readout, rich in (("default", False), ("rich", True)):
            features = encoder.embed(series, rich=rich, precision="float32")
            expected[f"model/{name}/{readout}"] = np.asarray(features)


def write_losses() -> None:
    for name, model in {"contrastive": MANTIS, "masked": MOMENT, "few_shot": PYRAMID}.items():
        key = f"objective/{name}"
        run(key, f"cauker-train {model} {ON_FILE}.npy trainer.max_steps=4 out=scratch")
        expected[key] = losses("scratch")
        shutil.rmtree("scratch")
    for suffix in FORMATS:
        key = f"epoch/{suffix}"
        run(key, f"cauker-train {MANTIS} {ON_FILE}.{suffix} trainer.max_epochs=1 out=scratch")
        expected[key] = losses("scratch")
        shutil.rmtree("scratch")


def write_stopped_runs() -> None:
    batch = Plan.batch

    def interrupting(plan: Plan, step: int):
        if step == STOPPED_AFTER:  # Lightning fetches one batch ahead
            signal.raise_signal(signal.SIGINT)
        return batch(plan, step)

    for name, settings in {
        "mantis": f"{MANTIS} {STEPS} data.size=72 seed=3",
        "pyramid": f"{PYRAMID} {ON_FILE}.parquet seed=4",
    }.items():
        key, out = f"run/{name}", f"runs/{name}"
        line = f"cauker-train {settings} trainer.max_steps=8 out={out}"
        run(key, line)
        expected[f"{key}/losses"] = losses(out)
        shutil.copytree(f"{out}/model", f"final/{name}")
        shutil.rmtree(out)
        with patch.object(Plan, "batch", interrupting):
            try:
                run(key, line)
            except (KeyboardInterrupt, SystemExit):
                (checkpoint,) = Path(out, "checkpoints").iterdir()
        assert checkpoint.name == f"step-{STOPPED_AFTER:07d}.ckpt"
        features = load_encoder(checkpoint).embed(expected["series"], precision="float32")
        expected[f"{key}/checkpoint"] = np.asarray(features)


def write_evaluations() -> None:
    Path("datasets").mkdir()
    for number, (name, length) in enumerate({"Long": 48, "Short": 32}.items()):
        for seed, split in enumerate(("TRAIN", "TEST"), start=10 + 2 * number):
            series, labels = labelled(18, seed=seed, length=length)
            with open(f"datasets/{name}_{split}.tsv", "w") as file:
                for label, row in zip(labels, series, strict=True):
                    print(label, *(f"{value:.2f}" for value in row), sep="\t", file=file)
    run(
        "evaluation/finished",
        f"cauker-evaluate {EVALUATE} checkpoint=models/mantis references=[raw] "
        "out=evaluations/finished",
    )

    line = (
        f"cauker-evaluate {EVALUATE} checkpoint=models/pyramid probe=best "
        "probe.readout.precision=float32 out=evaluations/stopped"
    )
    run("evaluation/stopped", line)
    shutil.move("evaluations/stopped/results.csv", "final/results.csv")
    shutil.rmtree("evaluations/stopped")
    # A dataset that cannot be read stops the run with the other one scored.
    broken = Path("datasets/Short_TEST.tsv")
    sound = broken.read_bytes()
    broken.write_bytes(b"")
    try:
        run("evaluation/stopped", line)
    except SystemExit:
        broken.write_bytes(sound)
    assert Path("evaluations/stopped/progress.json").exists()


def write_sweep() -> None:
    line = (
        f"cauker-train -m {MANTIS} {TRAIN} data.size=32,64 trainer.max_epochs=1 "
        "score.data.root=datasets score.jobs=1 out=sweep"
    )
    _, *arguments = commands["sweep"] = line.split()
    subprocess.run([sys.executable, "-m", "cauker.cli.train", *arguments], check=True)
    for checkpoints in Path("sweep").glob("*/checkpoints"):
        shutil.rmtree(checkpoints)  # a finished run does not need them, and they are large
    shutil.copytree("sweep", "scratch")
    import_module("cauker.cli.report").main(["scratch"])
    shutil.move("scratch/report.csv", "final/report.csv")
    shutil.rmtree("scratch")


def write_estimators() -> None:
    Path("estimators").mkdir()
    plain = {"device": "cpu", "probe": "paper", "readout": {"precision": "float32"}}
    rich = {"device": "cpu", "readout": {"rich": True, "precision": "float32"}}
    estimators = {
        "default": CauKerClassifier("models/pyramid", device="cpu"),
        "banded": CauKerClassifier("models/pyramid", **rich),
        "multichannel": CauKerClassifier("models/pyramid", **rich),
        "transformer": CauKerTransformer("models/pyramid", **rich),
    }
    for name in ("forest", "svm", "logistic"):
        estimators[name] = CauKerClassifier("models/mantis", classifier=name, **plain)
    for name, estimator in estimators.items():
        channels = 2 if name == "multichannel" else 1
        estimator.fit(*labelled(18, seed=1, channels=channels))
        Path(f"estimators/{name}.pkl").write_bytes(pickle.dumps(estimator))
        for case, length in {"same": 64, "shorter": 40, "longer": 150}.items():
            key = f"estimator/{name}/{case}"
            series = labelled(6, seed=length, length=length, channels=channels)[0]
            expected[f"{key}/series"] = series
            given = series if case == "same" else list(series)
            for method in ("predict", "predict_proba", "transform"):
                if hasattr(estimator, method):
                    expected[f"{key}/{method}"] = getattr(estimator, method)(given)
            if name == "default":
                # The fixtures were written on a CPU with bfloat16. This is what the others give.
                with patch.object(torch.cpu, "_is_avx512_bf16_supported", return_value=False):
                    expected[f"{key}/predict_proba_in_float32"] = estimator.predict_proba(given)


def forget_this_machine() -> None:
    for path in [*Path().rglob(".lock"), Path("sweep/multirun.yaml")]:
        path.unlink()
    for path in [*Path().rglob("*.json"), *Path().rglob("config.yaml")]:
        path.write_text(path.read_text().replace(f"{FIXTURES}/", ""))
    for path in filter(Path.is_file, Path().rglob("*")):
        for place in (FIXTURES, Path(cauker.__file__).parent, sys.prefix):
            assert str(place).encode() not in path.read_bytes(), f"{path} names {place}"


def main() -> None:
    if cauker.__version__ != "0.1.0":
        sys.exit(f"This needs CauKer 0.1.0, not {cauker.__version__}")
    FIXTURES.mkdir()
    os.chdir(FIXTURES)
    torch.set_num_threads(1)
    write_corpora()
    write_models()
    write_losses()
    write_stopped_runs()
    write_evaluations()
    write_sweep()
    write_estimators()
    np.savez_compressed("expected.npz", **expected)
    lines = {name: " ".join(words) for name, words in commands.items()}
    Path("commands.json").write_text(json.dumps(lines, indent=2) + "\n")
    forget_this_machine()


if __name__ == "__main__":
    main()
