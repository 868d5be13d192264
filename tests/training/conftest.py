import sys
from pathlib import Path

import pytest

from cauker.cli.train import main

TINY = [
    "model.length=64",
    "model.width=32",
    "model.heads=1",
    "model.head_size=16",
    "model.mlp=32",
    "generator.length=64",
    "progress=false",
    "trainer.accelerator=cpu",
]
# 100 series in batches of 16: an epoch has 7 steps, the last of 4 series.
SHORT = [
    "model=mantis_0.75m",
    "data.size=100",
    "batch_size=16",
    "score.enabled=false",
    "score.data.datasets=[GunPoint]",
    "objective._target_=scripted_objective.Scripted",
    "log_every=1",
]


def merged(*overrides):
    """Later overrides replace earlier ones, and a bare name removes one."""
    by_name = {text.partition("=")[0]: text for text in map(str, overrides)}
    return [text for text in by_name.values() if "=" in text or text.startswith("-")]


@pytest.fixture
def command(monkeypatch):
    """`cauker-train` with a tiny model, in this process."""
    monkeypatch.syspath_prepend(Path(__file__).parent)

    def run(*overrides):
        monkeypatch.setattr(sys, "argv", ["cauker-train", *merged(*TINY, *overrides)])
        main()

    return run


@pytest.fixture
def train(command):
    def run(out, *overrides):
        command(*SHORT, f"out={out}", *overrides)
        return out

    return run


@pytest.fixture
def command_line(monkeypatch):
    """The arguments that start the same short run in a process of its own."""
    here = Path(__file__).parent
    monkeypatch.setenv("PYTHONPATH", str(here))
    script = here.parents[1] / "train.py"
    return lambda *overrides: [sys.executable, script, *merged(*TINY, *SHORT, *overrides)]
