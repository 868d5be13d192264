"""Bring sizes and checks from the device to the host, in as few copies as possible.

Each copy makes the host wait until a GPU has finished all its work. So a value is asked for as
soon as it exists, and travels with the next one that is needed at once.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from cauker.device import takes_cpu_path
from cauker.errors import InputError


def nonzero(mask: Tensor, count: int) -> Tensor:
    """`mask.nonzero()`. Given the `count` of true values, the host need not wait for a GPU."""
    return mask.nonzero() if takes_cpu_path(mask.device) else mask.nonzero_static(size=count)


class Host:
    def __init__(self) -> None:
        self._waiting: list[tuple[Tensor, Callable[[list[int]], None]]] = []

    def ask(self, values: Tensor) -> Callable[[], list[int]]:
        """A function that gives these int64 values, flattened."""
        answers: list[list[int]] = []
        self._waiting.append((values.flatten(), answers.append))

        def answer() -> list[int]:
            if not answers:
                self._copy()
            return answers[0]

        return answer

    def refuse_if(self, faults: Tensor, message: str) -> None:
        """Raise at the next copy if any of `faults` is true."""

        def check(count: list[int]) -> None:
            if count[0]:
                raise InputError(message)

        self._waiting.append((faults.sum()[None], check))

    def positions(self, mask: Tensor) -> Tensor:
        """As `mask.nonzero()`."""
        return nonzero(mask, self.ask(mask.sum())()[0])

    def _copy(self) -> None:
        waiting, self._waiting = self._waiting, []
        copied = torch.cat([values for values, _ in waiting]).tolist()
        for values, receive in waiting:
            receive(copied[: len(values)])
            del copied[: len(values)]
