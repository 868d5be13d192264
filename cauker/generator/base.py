"""What all generators share: series i is a function of the settings, the seed and i.

Series come in groups of siblings, each group from its own key. A call works through its groups in
chunks of bounded memory, and where it cuts them changes no bit of the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cauker.checks import MAX_LENGTH, MAX_SEED, MAX_SERIES, MIN_LENGTH, flag, plain, whole
from cauker.device import takes_cpu_path
from cauker.errors import InputError
from cauker.generator import keyed
from cauker.generator.host import Host

THREAD_CHUNK_VALUES = 2**23
"""Working float32 values per thread: enough to hide Python's overhead, few enough for the cache."""
GPU_CHUNK_VALUES = 2**27
MAX_REDRAWS = 100

# glibc unmaps freed memory until it has seen one large block freed. Faulting those pages in again
# for every chunk would take a sixth of the time. This block is never touched, so it costs nothing.
np.empty(31 * 2**20, np.uint8)


def _chunk_values(device: torch.device) -> int:
    if not takes_cpu_path(device):
        return GPU_CHUNK_VALUES
    return THREAD_CHUNK_VALUES * min(max(2, torch.get_num_threads()), 8)


class SeriesGenerator(nn.Module, ABC):
    """A subclass draws groups from keys, and says what they cost and what its settings are."""

    _anchor: Tensor

    def __init__(self, *, length: int, group_size: int, replace_constant: bool) -> None:
        super().__init__()
        self.length = whole("length", length, MIN_LENGTH, MAX_LENGTH)
        self.group_size = group_size
        """This many consecutive series are siblings."""
        self.replace_constant = flag("replace_constant", replace_constant)
        self.register_buffer("_anchor", torch.empty(0, dtype=torch.uint8), persistent=False)

    @abstractmethod
    def _draw(self, keys: Tensor, host: Host) -> Tensor:
        """One group per key, as (groups, group_size, length) float32."""

    @abstractmethod
    def _working_values(self) -> int:
        """About how many float32 values one group occupies while it is drawn."""

    @abstractmethod
    def _settings(self) -> dict[str, Any]: ...

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def block_size(self) -> int:
        """Series per seeded block. A call computes whole blocks, and nothing beyond them."""
        return self.group_size

    def settings(self) -> dict[str, Any]:
        """Everything that decides the distribution, as plain JSON."""
        shared = {"length": self.length, "replace_constant": self.replace_constant}
        return plain({"name": type(self).__name__, **shared, **self._settings()})

    def extra_repr(self) -> str:
        return f"length={self.length}"

    def forward(self, size: int, *, seed: int, start: int = 0) -> Tensor:
        """Series `start` up to `start + size`, as (size, length) float32 on the module's device."""
        size, start = whole("size", size, 0, MAX_SERIES), whole("start", start, 0, MAX_SERIES)
        series = self._empty(size)
        first, skip = divmod(start, self.group_size)
        done = 0
        for groups, _ in self._chunks(seed, first, -(-(start + size) // self.group_size)):
            rows = groups.flatten(0, 1)[skip : skip + size - done]
            series[done : done + len(rows)] = rows
            done, skip = done + len(rows), 0
        return series

    def _empty(self, size: int) -> Tensor:
        try:
            return torch.empty(size, self.length, dtype=torch.float32, device=self.device)
        except RuntimeError as error:
            raise InputError(
                f"size={size:,} needs {size * self.length / 2**28:,.1f} GiB on {self.device}, "
                "which is more than is free: draw it in several calls, with start="
            ) from error

    @property
    def _working_device(self) -> torch.device:
        return torch.device("cpu") if self._anchor.is_mps else self.device  # MPS has no float64

    def _chunks(self, seed: int, first: int, stop: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Groups `first` up to `stop`, a chunk at a time, with the keys that made them."""
        seed, device = whole("seed", seed, 0, MAX_SEED), self._working_device
        chunk = max(1, _chunk_values(device) // self._working_values())
        for at in range(first, stop, chunk):
            with torch.inference_mode(), torch.autocast(device.type, enabled=False):
                keys = keyed.group_keys(seed, at, min(at + chunk, stop), device)
                groups, keys = self._draw_usable(keys)
            yield groups, keys

    def _draw_usable(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """`_draw`, repeated with a fresh key for every group that cannot be given out."""
        keys, spare = keyed.split(keys, 2).T.contiguous()
        host = Host()
        groups = self._draw(keys, host)
        pending = self._unusable(groups, host)
        for _ in range(MAX_REDRAWS):
            if not len(pending):
                return groups, keys
            keys[pending], spare[pending] = keyed.split(spare[pending], 2).unbind(1)
            groups[pending] = redrawn = self._draw(keys[pending], host)
            pending = pending[self._unusable(redrawn, host)]
        fault = "constant (see replace_constant), " if self.replace_constant else ""
        raise InputError(
            f"these settings gave {fault}NaN or infinite series {MAX_REDRAWS} times in a row: "
            "check kernels, means and activations"
        )

    def _unusable(self, groups: Tensor, host: Host) -> Tensor:
        if not self.replace_constant and host.ask(groups.sum().isfinite().long())()[0]:
            return groups.new_empty(0, dtype=torch.int64)
        highest, lowest = groups.amax(2), groups.amin(2)
        usable = (highest < torch.inf) & (lowest > -torch.inf)
        if self.replace_constant:
            usable &= highest > lowest
        return host.positions(~usable.all(1))[:, 0]
