"""Writing that either completes or leaves the final name untouched, and never over other work."""

import errno
import json
import os
import re
import shutil
import textwrap
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cauker.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_SHOWN_VALUE = 100


def occupied(out: str | Path, contents: str) -> InputError:
    """The refusal to write where `contents` already are."""
    return InputError(f"{out} holds {contents}: choose another out")


def check_same_settings(
    out: str | Path, what: str, stored: Mapping[str, Any], wanted: Mapping[str, Any]
) -> None:
    """Refuse `out` if the `what` in it, such as "a run", was made with other settings.

    Settings may be nested, and one that either side lacks counts as null.
    """
    before, now = flatten(stored), flatten(wanted)
    changes = [
        f"{name} was {_brief(before.get(name))} and is now {_brief(now.get(name))}"
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise occupied(out, f"{what} with a different config ({'; '.join(changes)})")


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names, as on the command line."""
    flat = {}
    for key, value in settings.items():
        name = f"{prefix}{key}"
        flat.update(flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value})
    return flat


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return textwrap.shorten(str(value), MAX_SHOWN_VALUE)
    return str(value)


def read_record(path: Path, what: str, newest_version: int) -> dict[str, Any]:
    """The JSON that CauKer wrote at `path` about `what`, such as "a run"."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not the record of {what}: choose another out") from error
    check_version(path, version, newest_version)
    return record


def check_version(path: Path, version: int, newest_version: int) -> None:
    if version > newest_version:
        raise InputError(
            f"{path} has format_version {version}, and this CauKer reads up to {newest_version}: "
            "upgrade it"
        )


def as_spreadsheet_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's text as a formula. Numbers pass unchanged."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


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
