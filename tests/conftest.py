import os

import pytest

# Tests run in parallel processes; spinning thread pools would make them crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def starting_thread_count():
    """aeon's numba code resets OpenMP's thread count, on which a run's last bits depend."""
    import torch

    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
