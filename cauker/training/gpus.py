"""Share this machine's GPUs among the cells that `submitit_local` starts all at once.

submitit gives every cell the same CUDA_VISIBLE_DEVICES, whatever the user had set. So the command
notes the user's value, and each cell restores it, then waits for GPUs that no other cell holds.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cauker import checks

VISIBLE = "CUDA_VISIBLE_DEVICES"
NOTED = "CAUKER_VISIBLE_DEVICES"
POLL_SECONDS = 1.0


def note_visible() -> None:
    os.environ[NOTED] = json.dumps(os.environ.get(VISIBLE))


@contextmanager
def own_gpus(trainer: Mapping[str, Any], locks: Path) -> Iterator[None]:
    """See only `trainer.devices` of the user's GPUs, and hold them. Enter before CUDA starts."""
    listed = json.loads(os.environ[NOTED])
    os.environ.pop(VISIBLE, None)
    if listed is not None:
        os.environ[VISIBLE] = listed
    devices = checks.whole("trainer.devices", trainer["devices"])
    found = 0 if trainer["accelerator"] == "cpu" else _count()
    if devices > found:
        yield  # the run takes the CPU, or says what is wrong
        return
    names = listed.split(",") if listed else [str(number) for number in range(found)]
    with _free_slot(found // devices, locks) as slot:
        os.environ[VISIBLE] = ",".join(names[slot * devices : (slot + 1) * devices])
        yield


def _count() -> int:
    # Counting may start CUDA, after which a process cannot change what it sees.
    code = "import torch; print(torch.cuda.device_count())"
    return int(subprocess.check_output([sys.executable, "-c", code]).split()[-1])


@contextmanager
def _free_slot(slots: int, locks: Path) -> Iterator[int]:
    """The system frees a lock when its holder dies, so a crashed cell costs no GPU."""
    from filelock import FileLock, Timeout

    while True:
        for slot in range(slots):
            try:
                held = FileLock(locks / f"{slot}.lock").acquire(blocking=False)
            except Timeout:
                continue
            with held:
                yield slot
            return
        time.sleep(POLL_SECONDS)
