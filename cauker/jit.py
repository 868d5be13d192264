"""The one way in which numba kernels are compiled and kept."""

from typing import Any

import numba

from cauker import caches


def cached_njit(*signature: Any, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk unless no folder at all can be written."""
    return numba.njit(*signature, cache=caches.make_writable(), nogil=True, **options)
