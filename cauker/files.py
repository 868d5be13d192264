"""Writing that either completes or leaves the final name untouched."""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cauker.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a full disk into one error that names `path`, whatever a library has made of it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not (isinstance(cause, OSError) and cause.errno in NO_ROOM):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        final = re.sub(r"\.+([^/\\]+?)(\.[0-9a-f]{8}\.partial)+", r"\1", str(path))
        raise InputError(
            f"cannot write {final}: {cause.strerror}. What was saved before is whole: "
            "make room, and give the same command and out again"
        ) from error


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to fill as a file or a folder, then rename it to `path`.

    A file replaces an existing file. A folder never replaces a folder that has contents.
    """
    path = Path(path)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with writing(path):
            yield partial
            for written in partial.rglob("*") if partial.is_dir() else [partial]:
                if written.is_file():
                    with written.open("rb+") as file:
                        os.fsync(file.fileno())
            partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: str | Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
