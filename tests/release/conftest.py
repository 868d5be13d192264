"""What CauKer 0.1.0 wrote must keep opening, with the results that it gave.

These tests use only that release's documented commands and names, so they need no change when
code moves. write_fixtures.py made the files. Tolerances allow for another CPU's rounding.
"""

import gc
import json
import shutil
import signal
import sys
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """The stored files name each other by relative paths, and commands write beside them."""
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "fixtures"))


@pytest.fixture(scope="session")
def expected():
    with np.load(FIXTURES / "expected.npz") as arrays:
        return dict(arrays)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs an installed command in this process, and returns what it printed."""

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [program, *arguments])
        capsys.readouterr()
        entry_points(group="console_scripts")[program].load()()
        return "".join(capsys.readouterr())

    # cauker-generate takes the process for its own.
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
    gc.unfreeze()


@pytest.fixture
def repeat(command):
    """Runs one of the command lines that the release ran."""
    lines = json.loads((FIXTURES / "commands.json").read_bytes())
    return lambda name, *more: command(*lines[name].split(), *more)


@pytest.fixture
def contents():
    """The bytes of each file under a folder."""
    return lambda folder: {
        path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()
    }
