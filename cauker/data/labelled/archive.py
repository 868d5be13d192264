"""Find the datasets in a folder or zip: every pair of NAME_TRAIN and NAME_TEST files."""

import os
import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from cauker.data.labelled.dataset import READERS, Dataset, read_dataset
from cauker.data.labelled.download import SHIPPED, downloaded, names, shipped_folder
from cauker.data.labelled.records import Roles
from cauker.data.labelled.roles import Column, Columns
from cauker.data.labelled.source import Source
from cauker.errors import InputError

ADJUSTED_FOLDER = "Missing_value_and_variable_length_datasets_adjusted"
SPLIT_FILE = re.compile(r"(?:(.+)[_\-. ])?(train|test)((?:\.\w+)*)", re.IGNORECASE)
# aeon and UEA keep these beside a dataset: equal-length, imputed and single-channel copies.
COPY = re.compile(r"(.+?)(?:_eq|_nmv|_eq_nmv|Dimension\d+)")
MAX_FILES = 200_000

Files = dict[tuple[str, str], Source]
"""The files of one dataset, by suffix and split."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A dataset that has been found, and not yet read."""

    name: str
    train: Source
    test: Source
    adjusted: "Entry | None" = None
    """The UCR archive's own padded and gap-filled copy."""
    roles: dict[str, Any] = field(default_factory=dict, hash=False)
    """The settings for its columns that were made, as plain JSON: keywords of `read_labelled`."""

    def read(self) -> Dataset:
        return read_dataset(self.name, self.train, self.test, Roles(**self.roles))


@dataclass(frozen=True)
class Archive:
    root: Path
    entries: list[Entry]
    roles: dict[str, Any] = field(default_factory=dict)
    """As in each entry."""

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    def __iter__(self) -> Iterator[Dataset]:
        return (entry.read() for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)


def open_archive(
    root: str | Path | None = None,
    *,
    download: str | None = None,
    datasets: Sequence[str] | str | None = None,
    label: Column | None = None,
    ignore: Columns = None,
    id: Columns = None,
    time: Columns = None,
    header: bool | None = None,
) -> Archive:
    """List the datasets under `root`: a folder, a zip, or either file of one dataset.

    Without a root, `download` ("UCR" or "UEA") fetches that archive once. With neither, the
    archive is the six UCR datasets that aeon ships. `datasets` keeps only those named. The other
    settings are those of `read_labelled`, and hold for every file.
    """
    roles = Roles(label=label, ignore=ignore, id=id, time=time, header=header).given()
    wanted = [datasets] if isinstance(datasets, str) else datasets
    if root is not None:
        path = Path(str(root)).expanduser()
    elif download is not None:
        path = downloaded(download)
        wanted = names(download) if wanted is None else wanted
    else:
        path = shipped_folder()
        wanted = SHIPPED if wanted is None else wanted

    found = _find(path)
    adjusted = {name: found.pop((f, name)) for f, name in list(found) if ADJUSTED_FOLDER in f.parts}
    originals = {name for _, name in found}
    found |= {(PurePosixPath(), n): files for n, files in adjusted.items() if n not in originals}
    repeats = Counter(name for _, name in found)
    by_name = {_unique_name(*key) if repeats[key[1]] > 1 else key[1]: found[key] for key in found}
    if not by_name:
        raise InputError(
            f"{path} holds no dataset. A dataset is two files, NAME_TRAIN and NAME_TEST, "
            f"that end in {', '.join(filter(None, READERS))}"
        )

    entries = []
    for name in sorted(by_name if wanted is None else _select(path, list(by_name), wanted)):
        entry = replace(_entry(name, by_name[name]), roles=roles)
        if name in adjusted:
            entry = replace(entry, adjusted=replace(_entry(name, adjusted[name]), roles=roles))
        entries.append(entry)
    return Archive(path, entries, roles)


def _find(root: Path) -> dict[tuple[PurePosixPath, str], Files]:
    """The files of each dataset, by its folder and name."""
    found: dict[tuple[PurePosixPath, str], Files] = defaultdict(dict)
    for count, (path, source) in enumerate(_files(root)):
        if count == MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files. Give the datasets' folder")
        match = SPLIT_FILE.fullmatch(path.name)
        if match and not any(part.startswith((".", "__MACOSX", "~$")) for part in path.parts):
            name = match[1] or Path(str(source)).absolute().parent.name.removesuffix(".zip")
            files, key = found[path.parent, name], (match[3].lower(), match[2].lower())
            if key in files:
                raise source.error(f"{files[key]} has the same name. Keep one of them")
            files[key] = source

    def is_dataset(folder: PurePosixPath, name: str) -> bool:
        copy, files = COPY.fullmatch(name), found[folder, name]
        if copy and (folder, copy[1]) in found:
            return False
        # A lone model_test.py is no dataset, but a pair of spreadsheets deserves a message.
        return any(suffix in READERS for suffix, _ in files) or len({s for _, s in files}) == 2

    return {key: files for key, files in found.items() if is_dataset(*key)}


def _files(root: Path) -> Iterator[tuple[PurePosixPath, Source]]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read ({error.strerror})") from error

    if root.is_dir():
        seen = set()
        for folder, subfolders, filenames in os.walk(root, onerror=refuse, followlinks=True):
            repeated = os.path.realpath(folder) in seen
            seen.add(os.path.realpath(folder))
            subfolders[:] = [] if repeated else sorted(s for s in subfolders if s[0] != ".")
            for name in [] if repeated else filenames:
                path = Path(folder, name)
                yield PurePosixPath(path.relative_to(root).as_posix()), Source(path)
    elif not root.exists():
        raise InputError(f"{root} does not exist")
    elif root.suffix.lower() != ".zip" and (own := SPLIT_FILE.fullmatch(root.name)):
        for path in root.parent.iterdir():
            other = SPLIT_FILE.fullmatch(path.name)
            if other and (other[1], other[3].lower()) == (own[1], own[3].lower()):
                yield PurePosixPath(path.name), Source(path)
    elif root.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(root) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"{root} is damaged or cut off ({error})") from error
        yield from ((PurePosixPath(m.filename), Source(root, m)) for m in members)


def _unique_name(folder: PurePosixPath, name: str) -> str:
    return str(folder if folder.name == name else folder / name)


def _select(root: Path, names: list[str], wanted: Sequence[str]) -> set[str]:
    if not wanted:
        raise InputError("datasets is empty: name at least one, or leave it out")
    spelling = {name.casefold(): name for name in names}
    chosen = {n if n in names else spelling.get(n.casefold(), n) for n in map(str, wanted)}
    if absent := sorted(chosen.difference(names)):
        some = ", ".join(sorted(names)[:8]) + (", ..." if len(names) > 8 else "")
        raise InputError(f"{root} has no dataset {', '.join(absent)}. It has {some}")
    return chosen


def _entry(name: str, files: Files) -> Entry:
    for suffix in READERS:
        if (suffix, "train") in files and (suffix, "test") in files:
            return Entry(name=name, train=files[suffix, "train"], test=files[suffix, "test"])
    by_split = {split: source for (suffix, split), source in files.items() if suffix in READERS}
    if len(by_split) == 2:
        return Entry(name=name, train=by_split["train"], test=by_split["test"])
    for (suffix, _), source in files.items():
        if suffix not in READERS:
            formats = ", ".join(filter(None, READERS))
            raise source.error(f"{suffix} files are not read. Save it as one of {formats}")
    [(split, source)] = by_split.items()
    raise source.error(f"there is no {'TEST' if split == 'train' else 'TRAIN'} file beside it")
