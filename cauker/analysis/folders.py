"""Find the runs and evaluations under the folders that a report is given."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cauker.analysis.evaluations import read_evaluations
from cauker.analysis.records import Folder
from cauker.analysis.runs import read_run
from cauker.errors import InputError
from cauker.training.folder import RESULTS


def read_folders(roots: Sequence[Path]) -> tuple[list[Folder], list[Folder]]:
    """The runs and the evaluations, each named by its path from where the roots part."""
    found: dict[Path, bool] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder")
        if not (within := dict(_walk(root.resolve()))):
            raise InputError(
                f"{root} holds no training run and no evaluation: "
                "no run.json or summary.json was found at any depth"
            )
        found |= within
    top = os.path.commonpath([root.resolve() for root in roots])
    names = {folder: folder.relative_to(top).as_posix() for folder in found}
    return (
        [read_run(folder, name) for folder, name in names.items() if found[folder]],
        read_evaluations({folder: name for folder, name in names.items() if not found[folder]}),
    )


def _walk(root: Path) -> Iterator[tuple[Path, bool]]:
    """Each folder of either kind, and whether it is a run."""
    for folder, children, files in os.walk(root):
        is_run = "run.json" in files
        if is_run or "summary.json" in files or "progress.json" in files:
            yield Path(folder), is_run
        children[:] = sorted(
            child for child in children if not (child[0] == "." or (is_run and child in RESULTS))
        )
