"""The UCR and UEA archives, through aeon. It is slow to import, so each function does that late."""

import os
import sys
import zipfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from cauker.errors import InputError

SHIPPED = ("ACSF1", "ArrowHead", "GunPoint", "ItalyPowerDemand", "OSULeaf", "PickupGestureWiimoteZ")


def shipped_folder() -> Path:
    return Path(str(files("aeon"))) / "datasets" / "data"


def names(archive: str) -> Sequence[str]:
    """The 128 datasets of "UCR", or the 30 of "UEA"."""
    from aeon.datasets.tsc_datasets import multivariate, univariate

    return {"UCR": univariate, "UEA": multivariate}[archive]


def downloaded(archive: str) -> Path:
    """The archive's zip in the cache, fetched on first use."""
    if archive not in ("UCR", "UEA"):
        raise InputError(f"download={archive} is not one of UCR, UEA")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cauker"
    path = cache / f"{archive}.zip"
    if path.exists():
        return path

    from aeon.datasets import download_archive

    print(f"Downloading the {archive} archive to {path}", file=sys.stderr)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        # aeon writes straight to the final name, and would trust a cut-off file the next time.
        with TemporaryDirectory(dir=cache, prefix=".download-") as partial:
            download_archive(archive, extract_path=partial)
            fetched = Path(partial, path.name)
            zipfile.ZipFile(fetched).close()
            fetched.replace(path)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"the {archive} archive could not be downloaded ({error.__context__ or error}). "
            "If you have a copy, give it as data.root=PATH"
        ) from error
    return path
