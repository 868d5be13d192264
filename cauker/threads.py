"""numba has one thread pool for the process, so all parallel kernels take turns on one lock."""

import threading

# Without OpenMP, numba aborts the process if two threads use its pool at once.
NUMBA_POOL = threading.Lock()
