"""What each hand-written CPU kernel gains in a whole step, over its plain torch definition.

One kernel is switched off at a time. Its gain is how much longer the step then takes, in CPU time
on one thread, as the best of several interleaved rounds. A kernel should gain 5% somewhere.
"""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from torch import Tensor

from cauker import CauKer
from cauker.generator import keyed
from cauker.models import operations, pyramid_reader
from cauker.models.memory import keep_freed_memory
from cauker.models.precision import fast_dtype

Work = Callable[[], object]

BATCH_SIZES = {
    "mantis_quick": 64,
    "mantis_0.75m": 256,
    "mantis": 64,
    "mantis_v2": 64,
    "moment": 16,
    "pyramid": 128,
}
GENERATOR_KERNEL, PYRAMID_KERNEL = "keyed_cpu", "experts_forward"
MIN_ROUNDS, MIN_SECONDS = 5, 1.0


@contextmanager
def switched_off(names: Collection[str]) -> Iterator[set[str]]:
    """Give these kernels' work to plain torch. Yields the names of the kernels that are reached."""
    reached: set[str] = set()
    has_kernel = operations.has_kernel

    def runs(name: str) -> bool:
        reached.add(name)
        return name not in names

    def has_running_kernel(tensor: Tensor, *, width: int) -> bool:
        operation = sys._getframe(1).f_code.co_name
        return has_kernel(tensor, width=width) and runs(operation)

    with (
        patch.object(operations, "has_kernel", has_running_kernel),
        patch.object(pyramid_reader, "has_kernel", lambda *_, **__: runs(PYRAMID_KERNEL)),
        patch.object(keyed, "takes_cpu_path", lambda _: runs(GENERATOR_KERNEL)),
    ):
        yield reached


def gains(work: Work, quick: bool) -> dict[str, float]:
    """How much longer `work` takes without each kernel that it uses, as a share."""
    with switched_off(()) as used:
        work()
    taken: dict[str, list[float]] = {name: [] for name in ("", *sorted(used))}
    rounds, seconds = (1, 0) if quick else (MIN_ROUNDS, MIN_SECONDS)
    while len(taken[""]) < rounds or sum(taken[""]) < seconds:
        for name, times in taken.items():
            with switched_off({name}):
                start = time.process_time()
                work()
                times.append(time.process_time() - start)
    with_all = min(taken.pop(""))
    return {name: min(times) / with_all - 1 for name, times in taken.items()}


def training_step(objective: Any, series: Tensor) -> Work:
    optimizers = objective.configure_optimizers()
    reduced = fast_dtype("cpu") == torch.bfloat16

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
            loss = objective.loss(series)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        objective.zero_grad()

    return step


def steps(model: str, batch_size: int) -> tuple[Work, Work]:
    """A training step of `model` under its own objective, and a call of its `embed`."""
    with initialize_config_module("cauker.configs", version_base=None):
        config = compose("train", [f"model={model}"])
    build = partial(instantiate, _convert_="all", _partial_=True)
    encoder = build(config.model)()
    objective = build(config.objective)(encoder=encoder, optimization=build(config.optimizer)())
    series = CauKer()(batch_size, seed=0)
    return training_step(objective, series), partial(deepcopy(encoder).eval().embed, series)


def table(quick: bool) -> Iterator[tuple[str, ...]]:
    """A row for each kernel. A model's cell is the gain in a training step / in `embed`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    keep_freed_memory()  # as training does
    columns = {"CauKer()": [gains(partial(CauKer(), 10_000, seed=0), quick)]}
    for model, batch_size in list(BATCH_SIZES.items())[: 1 if quick else None]:
        columns[model] = [gains(work, quick) for work in steps(model, batch_size)]
    torch.set_num_threads(threads)
    yield "gain in a training step / in embed", *columns
    for name in sorted({name for column in columns.values() for found in column for name in found}):
        yield f"`{name}`", *(_cell(name, column) for column in columns.values())


def _cell(name: str, column: list[dict[str, float]]) -> str:
    if not any(name in found for found in column):
        return ""
    return " / ".join(f"{found[name]:z.0%}" if name in found else "-" for found in column)
