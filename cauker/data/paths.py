"""The files that a corpus's `path` names. Nothing here imports torch."""

from collections.abc import Sequence
from pathlib import Path

from cauker.errors import InputError

Paths = str | Path | Sequence[str | Path]

CORPUS_SUFFIXES = (".npy", ".parquet", ".arrow", ".feather")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def find_files(paths: Paths, suffixes: tuple[str, ...]) -> list[Path]:
    """The files named, and those with one of `suffixes` at any depth of the folders named."""
    if not paths:
        raise InputError("path is not set: give a file, a folder or a list of them")
    files = []
    for given in paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]:
        path = Path(str(given)).expanduser().absolute()
        if not path.exists():
            raise InputError(f"{path} does not exist")
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in suffixes
            and not file.is_dir()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no file ending in {', '.join(suffixes)}")
        files += inside or [path]
    return files
