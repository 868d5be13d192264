"""Count what a GPU would launch, and how often the host would wait for it, with no GPU.

The work takes CUDA's code on CPU tensors. Views and allocations launch nothing, and are left out.
Each Triton kernel counts once, and its CPU twin computes the values: the interpreter is too slow.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from cauker import device
from cauker.generator import CauKer, base, jitter, keyed_cpu, schur_cpu
from cauker.generator.kernel_bank import Parts

ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}
WAITS = {"nonzero", "_local_scalar_dense", "masked_select", "_unique2", "equal", "bincount"}
"""Operations whose result, or its size, the host must read."""


@dataclass
class Counts:
    operations: int = 0
    synchronisations: int = 0


class _Counter(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        with self:  # in inference mode, composite operations arrive whole
            if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if op.namespace == "aten" and not op.is_view and name not in ALLOCATIONS:
            self.counts.operations += 1
        by_mask = name.startswith("index") and any(
            isinstance(each, list) and any(getattr(x, "dtype", None) == torch.bool for x in each)
            for each in args
        )
        repeats = op is torch.ops.aten.repeat_interleave.Tensor and not kwargs.get("output_size")
        self.counts.synchronisations += name in WAITS or by_mask or repeats
        return op(*args, **kwargs)


class _Twin:
    """Stands in for a Triton kernel, which is called as `kernel[grid](...)`."""

    def __init__(self, compute: Callable[..., None], counts: Counts) -> None:
        self.compute, self.counts = compute, counts

    def __getitem__(self, grid: Any) -> "_Twin":
        return self

    def __call__(self, *arguments: Any, **options: Any) -> None:
        self.counts.operations += 1
        with _disable_current_modes():
            self.compute(*arguments)


def _keyed(keys: Tensor, out: Tensor, rows: int, _: int, count: int, kind: str, __: int) -> None:
    out.view(rows, count).copy_(getattr(keyed_cpu, kind)(keys, count))


def _schur(*arguments: Any) -> None:
    parts, (noise, paths) = Parts(*arguments[:4]), arguments[4:6]
    paths[:] = jitter.with_enough_jitter(
        lambda rows, value: schur_cpu.draw(parts.select(rows), noise[rows], value),
        jitter.jitters(noise.shape[1]),
    )


@contextmanager
def counting() -> Iterator[Counts]:
    counts, to_list = Counts(), Tensor.tolist

    def read(tensor: Tensor) -> Any:
        counts.synchronisations += 1
        return to_list(tensor)

    replaced = {
        "cauker.generator.keyed_cuda.draw_kernel": _Twin(_keyed, counts),
        "cauker.generator.schur_cuda.schur_kernel": _Twin(_schur, counts),
        "cauker.device.REHEARSING": True,
        # A GPU multiplies bfloat16 as it is, where this CPU might convert it first.
        "cauker.models.muon.fast_dtype": lambda _: torch.bfloat16,
        "torch.Tensor.tolist": read,
    }
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(mock.patch(name, value))
        stack.enter_context(mock.patch.dict("os.environ", TRITON_INTERPRET="1"))
        stack.enter_context(_Counter(counts))
        yield counts


def _config(override: str) -> Any:
    with initialize_config_module("cauker.configs", version_base=None):
        return compose("train", [override])


def generator_counts(size: int | None = None, preset: str = "released") -> tuple[int, Counts]:
    """Of one call, by default for as many series as make one chunk on a GPU."""
    generator = instantiate(_config(f"generator={preset}").generator, _convert_="all")
    size = size or base.GPU_CHUNK_VALUES // generator._working_values() * generator.group_size
    with counting() as counts:
        generator(size, seed=0)
    return size, counts


def step_counts(override: str, batch_size: int) -> Counts:
    """Of one uncompiled step in bfloat16, on series that are already drawn."""
    config, build = _config(override), partial(instantiate, _convert_="all", _partial_=True)
    encoder, optimization = build(config.model)(), build(config.optimizer)()
    module = build(config.objective)(encoder=encoder, optimization=optimization).train()
    series = CauKer()(batch_size, seed=0)
    with mock.patch.object(device, "REHEARSING", True):
        optimizers = module.configure_optimizers()
    for _ in range(2):  # the first step also makes the optimisers' state
        with counting() as counts:
            with torch.autocast("cpu", torch.bfloat16):
                loss = module.loss(series)
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
            module.zero_grad()
    return counts


def table() -> Iterator[tuple[str, ...]]:
    yield "work on CUDA's path", "operations", "synchronisations"
    chunk, whole = generator_counts()
    localised_chunk, localised = generator_counts(preset="localised")
    found = {
        f"CauKer, one chunk of {chunk:,} series": whole,
        "CauKer, 256 series": generator_counts(256)[1],
        f"generator=localised, one chunk of {localised_chunk:,} series": localised,
        "a step of experiment=best": step_counts("experiment=best", 128),
        "a step of Mantis-8M": step_counts("model=mantis", 4),
        "a step of MOMENT small": step_counts("model=moment", 4),
    }
    for work, counts in found.items():
        yield work, f"{counts.operations:,}", str(counts.synchronisations)
