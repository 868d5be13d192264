"""Where compiled code is kept when the home folder cannot be written, as in cluster containers.

Whoever can write to a cache can run code as its reader, so the stand-in is this user's alone. It
is named through the environment, which also reaches the kernels of aeon and umap.
"""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

PREFIX = "cauker-cache-"


def make_writable() -> bool:
    """Move numba's and Triton's caches if they cannot be written. False if numba has no place."""
    env, home = os.environ, os.path.expanduser("~")
    _move_if_stuck("TRITON_CACHE_DIR", Path(env.get("TRITON_HOME", home), ".triton", "cache"))
    usual = Path(env.get("XDG_CACHE_HOME", Path(home, ".cache")), "numba")
    return _move_if_stuck("NUMBA_CACHE_DIR", usual)


def make_inductor_private() -> None:
    """torch.compile's own choice is a name in /tmp that anyone may have taken first."""
    _move_if_stuck("TORCHINDUCTOR_CACHE_DIR", None)


def _move_if_stuck(variable: str, usual: Path | None) -> bool:
    given = os.environ.get(variable)
    folder = Path(given).absolute() if given else usual
    # A stand-in named by a parent process may be someone else's on this machine.
    if folder and not folder.parent.name.startswith(PREFIX) and _can_write(folder):
        return True
    try:
        os.environ[variable] = str(_private_folder() / variable.partition("_")[0].lower())
    except OSError:
        return False
    if config := sys.modules.get("numba.core.config"):
        config.reload_config()
    return True


def _can_write(folder: Path) -> bool:
    if not folder.is_absolute():  # a user with no home keeps the "~"
        return False
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)), folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


@cache
def _private_folder() -> Path:
    """One that later runs find again, or if its name is taken, one for this process."""
    if sys.platform == "win32":  # where each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), f"{PREFIX}user")
    folder = Path(tempfile.gettempdir(), f"{PREFIX}{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return folder
    folder = Path(tempfile.mkdtemp(prefix=PREFIX))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
