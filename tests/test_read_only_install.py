"""Permissions do not stop root, so here a plain file stands wherever a cache folder would go."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cauker import caches

ROOT = Path(__file__).parents[1]
VARIABLES = ("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs user ids")

PROGRAM = """
import numba  # reads its settings before CauKer can
import cauker
from cauker.models import CauKerClassifier

assert cauker.__file__.startswith({install!r})
X = cauker.CauKer(length=64)(12, seed=0)
y = [0, 1] * 6
assert X.isfinite().all() and CauKerClassifier().fit(X, y).predict(X).shape == (12,)

import library
assert library.double(2) == 4
"""


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """The temporary folder of a user whose home cannot be written."""
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    unset = (*VARIABLES, "XDG_CACHE_HOME", "TRITON_HOME")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    env |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path / "tmp")}
    monkeypatch.setattr(os, "environ", env)
    monkeypatch.setattr(tempfile, "tempdir", env["TMPDIR"])
    monkeypatch.delitem(sys.modules, "numba.core.config", raising=False)
    caches._private_folder.cache_clear()
    yield tmp_path / "tmp"
    caches._private_folder.cache_clear()


def folders():
    assert caches.make_writable()
    caches.make_inductor_private()
    return {Path(os.environ[name]).parent for name in VARIABLES}


def test_the_generator_the_classifier_and_other_libraries_kernels_run(homeless, tmp_path):
    install = tmp_path / "install"
    for name in ("cauker", "cauker/models", "cauker/configs"):
        source = ROOT / Path(name).name
        shutil.copytree(source, install / name, ignore=shutil.ignore_patterns("__pycache__"))
    library = "import numba\n@numba.njit(cache=True)\ndef double(x): return 2 * x\n"
    (install / "library.py").write_text(library)
    for folder in {path.parent for path in install.rglob("*.py")}:
        (folder / "__pycache__").touch()
    program = PROGRAM.format(install=str(install))
    subprocess.run([sys.executable, "-c", program], cwd=install, env=os.environ, check=True)
    (private,) = homeless.glob("cauker-*")
    assert private.stat().st_mode & 0o777 == 0o700
    assert {"library", "schur_cpu"} <= {p.name.split(".")[0] for p in private.rglob("*.nbi")}


def test_later_runs_find_the_same_folder(homeless):
    first = folders()
    caches._private_folder.cache_clear()
    assert first == folders() == {homeless / f"cauker-cache-{os.getuid()}"}


@pytest.mark.parametrize("flaw", ["open to all", "a link", "another's"])
def test_a_folder_that_someone_else_could_fill_is_not_used(homeless, monkeypatch, flaw):
    if flaw == "another's":
        monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    taken = homeless / f"cauker-cache-{os.getuid()}"
    taken.mkdir(mode=0o700)
    if flaw == "open to all":
        taken.chmod(0o777)
    if flaw == "a link":
        taken.symlink_to(taken.rename(homeless / "elsewhere"))
    os.environ["NUMBA_CACHE_DIR"] = str(taken / "numba")  # as a job inherits it
    (used,) = folders()
    assert used.resolve() != taken.resolve() and used.stat().st_mode & 0o777 == 0o700


def test_a_writable_home_and_the_users_own_choices_stay(homeless, tmp_path):
    os.environ |= {"HOME": str(tmp_path), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "mine")}
    before = dict(os.environ)
    assert caches.make_writable()
    caches.make_inductor_private()
    assert os.environ == before and not list(homeless.iterdir())


def test_with_nowhere_to_write_kernels_are_not_cached(homeless):
    from cauker.jit import cached_njit

    homeless.rmdir()
    double = cached_njit()(lambda x: 2 * x)
    assert double.stats.cache_path is None
