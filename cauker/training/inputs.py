"""Whether the files that a run reads still hold what they held. Nothing here imports torch.

Each file's length and CRC-32 are recorded beside a stamp of its times and inode. A file is read
again only if its stamp has moved, so a large corpus that was left alone costs nothing to check.
The first reading happens on a thread while training goes on.
"""

import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cauker.data.labelled import open_archive
from cauker.data.labelled.source import Source
from cauker.data.paths import CORPUS_SUFFIXES, TABLE_SUFFIXES, find_files
from cauker.errors import InputError
from cauker.files import read_record, write_json
from cauker.training.folder import FORMAT_VERSION

RECORD = "data_files.json"
ADVICE = "restore the data, or choose another out"
CHUNK_BYTES = 2**22


def sources(block: Mapping[str, Any]) -> list[Source]:
    """The user's files that a `data` block reads, in order, found without reading them."""
    match block["_target_"].rpartition(".")[2]:
        case "FileCorpus":
            return list(map(Source, find_files(block["path"], CORPUS_SUFFIXES)))
        case "WindowCorpus":
            return list(map(Source, find_files(block["path"], TABLE_SUFFIXES)))
        case "ArchiveCorpus" | "open_archive" if block.get("root") is not None:
            entries = open_archive(block["root"], datasets=block.get("datasets")).entries
            wanted = block.get("splits") or ["train", "test"]
            splits = [split for split in ("train", "test") if split in wanted]
            return [getattr(entry, split) for entry in entries for split in splits]
        case "MixedCorpus" if isinstance(weights := block["weights"], Mapping):
            used = (source for name, source in block["sources"].items() if weights.get(name))
            return [file for source in used for file in sources(source)]
    return []


def check(folder: Path, files: list[Source], *, restamp: bool) -> None:
    """Refuse `files` unless they hold what `folder` has recorded, if it has recorded any."""
    if (before := _recorded(folder)) is None:
        return
    now = [_describe(file) for file in files]
    if len(before) != len(now):
        odd = {Path(one["path"]).name for one in before} ^ {Path(one["path"]).name for one in now}
        cause = f"there were {len(before)} files and are now {len(now)}"
        raise _other(folder, cause + (f" (see {min(odd)})" if odd else ""))
    for file, old, new in zip(files, before, now, strict=True):
        if new["stamp"] == old["stamp"] and not file.member:
            new["crc32"] = old["crc32"]
        elif new["bytes"] == old["bytes"] and old["crc32"] is None:
            raise _other(folder, f"{file} was written to before the run had read all of it")
        elif new["bytes"] != old["bytes"] or _checksum(file) != old["crc32"]:
            raise _other(folder, f"{file} has changed")
        else:
            new["crc32"] = old["crc32"]
    if restamp and now != before:
        with suppress(InputError, OSError):  # it only spares the next start a reading
            _record(folder, now)


@contextmanager
def recording(folder: Path, files: list[Source]) -> Iterator[None]:
    """Record `files` in `folder` at once, and their checksums by the end."""
    if not files:
        yield
        return
    known = {(one["path"], one["stamp"]): one["crc32"] for one in _recorded(folder) or []}
    now = [_describe(file) for file in files]
    for one in now:
        one["crc32"] = known.get((one["path"], one["stamp"]))
    _record(folder, now)
    abandoned = threading.Event()

    def read_all() -> None:
        # A checksum that is left out is made good at the next start.
        with suppress(InputError, OSError):
            for file, one in zip(files, now, strict=True):
                if one["crc32"] is None:
                    checksum = _checksum(file, abandoned)
                    one["crc32"] = checksum if _describe(file) == one else None
            _record(folder, now)

    thread = threading.Thread(target=read_all, daemon=True)
    thread.start()
    try:
        yield
    except Exception:
        abandoned.set()  # an error must show at once
        raise
    finally:
        thread.join()


def _describe(file: Source) -> dict[str, Any]:
    size, status = file.size(), file.path.stat()
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return {"path": str(file), "bytes": size, "stamp": stamp, "crc32": None}


def _checksum(file: Source, abandoned: threading.Event | None = None) -> int | None:
    if file.member:
        return file.member.CRC
    checksum = 0
    try:
        with file.path.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                if checksum and abandoned and abandoned.is_set():
                    return None
                checksum = zlib.crc32(chunk, checksum)
    except OSError as error:
        raise file.error(f"cannot be read ({error.strerror})") from error
    return checksum


def _recorded(folder: Path) -> list[dict[str, Any]] | None:
    if not (path := folder / RECORD).exists():
        return None
    return read_record(path, "a run's files", FORMAT_VERSION).get("files", [])


def _record(folder: Path, files: list[dict[str, Any]]) -> None:
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, "files": files})


def _other(folder: Path, cause: str) -> InputError:
    return InputError(f"{folder} was made from other series than the data has: {cause}; {ADVICE}")
