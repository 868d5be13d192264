"""Compare a corpus by its size and a few rows: all that is known of one with no record of files."""

import numpy as np

from cauker.errors import InputError
from cauker.training.folder import RunFolder
from cauker.training.inputs import ADVICE


def check_fingerprint(folder: RunFolder, size: int | None, fingerprint: list[float]) -> None:
    record = folder.record()
    if record["corpus_size"] != size:
        raise InputError(
            f"{folder.path} was started on {record['corpus_size']} series, "
            f"and the data now has {size}: {ADVICE}"
        )
    before = record["corpus_marks"]
    if len(before) != len(fingerprint) or not np.allclose(before, fingerprint, rtol=1e-4, atol=0):
        raise InputError(f"{folder.path} was started on other series than the data has: {ADVICE}")
