"""Stop the C library from returning a training step's memory to the system.

glibc maps every large tensor afresh and unmaps it when it is freed, so each step page-faults on all
its activations again: about a third of a CPU step. The cost of the cure is that the process stays
at its peak size, which a training run returns to at every step anyway.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """Call once before training on a CPU. It applies to the whole process, and only with glibc."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
