"""Random numbers as a function of 64-bit keys: SplitMix64, read at any position.

Every graph, node and noise vector has its own key, so a series does not depend on what is drawn
beside it, and what is never observed is never drawn. The cost is discipline: a key is used once,
either to `split` or to draw. Each function adds a last axis of `count` to the shape of `keys`.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cauker.checks import Interval
from cauker.device import takes_cpu_path, takes_triton
from cauker.generator import keyed_cpu
from cauker.generator.keyed_cpu import INCREMENT, MULTIPLIERS


def _top(bits: Tensor, count: int) -> Tensor:
    """The highest `count` bits. torch shifts the sign in, so it is masked off."""
    return (bits >> (64 - count)) & (2**count - 1)


def group_keys(seed: int, first: int, stop: int, device: torch.device) -> Tensor:
    """The keys of groups `first` up to `stop`. No two groups of one seed share a key."""
    inner, outer = np.random.SeedSequence(seed).generate_state(2, np.uint64).view(np.int64).tolist()
    # Two rounds of the hash. `split` adds one increment before it, which is taken off here.
    counters = torch.arange(first - 1, stop - 1, device=device) * INCREMENT + inner
    return split((split(counters, 1)[:, 0] ^ outer) - INCREMENT, 1)[:, 0]


def plain_split(keys: Tensor, count: int) -> Tensor:
    bits = keys[..., None] + torch.arange(1, count + 1, device=keys.device) * INCREMENT
    bits = (bits ^ _top(bits, 34)) * MULTIPLIERS[0]
    bits = (bits ^ _top(bits, 37)) * MULTIPLIERS[1]
    return bits ^ _top(bits, 33)


def plain_uniform(keys: Tensor, count: int) -> Tensor:
    return _top(plain_split(keys, count), 24).float() * 2.0**-24


def plain_normal(keys: Tensor, count: int) -> Tensor:
    """Box and Muller's transform: each 64 bits give a radius and an angle, so two values."""
    bits = plain_split(keys, (count + 1) // 2)
    radius = ((_top(bits, 31).float() + 0.5) * 2.0**-31).log_().mul_(-2).sqrt_()
    angle = (bits & (2**24 - 1)).float() * (2 * math.pi / 2**24)
    return torch.cat([radius * angle.cos(), (radius * angle.sin())[..., : count // 2]], -1)


def _draw(kind: str, plain: Callable[[Tensor, int], Tensor], keys: Tensor, count: int) -> Tensor:
    if takes_cpu_path(keys.device):
        return getattr(keyed_cpu, kind)(keys, count)
    if takes_triton(keys.device):
        from cauker.generator import keyed_cuda

        return keyed_cuda.draw(kind, keys, count)
    return plain(keys, count)


def split(keys: Tensor, count: int) -> Tensor:
    """New independent keys."""
    return _draw("split", plain_split, keys, count)


def uniform(keys: Tensor, count: int) -> Tensor:
    """float32 values on [0, 1)."""
    return _draw("uniform", plain_uniform, keys, count)


def normal(keys: Tensor, count: int) -> Tensor:
    """Standard normal float32 values."""
    return _draw("normal", plain_normal, keys, count)


def between(draws: Tensor, ends: Interval) -> Tensor:
    """Uniform `draws` moved to an interval."""
    return (draws * (ends[1] - ends[0])).add_(ends[0])


def log_between(draws: Tensor, ends: Interval) -> Tensor:
    return between(draws, (math.log(ends[0]), math.log(ends[1]))).exp_()


def below(draws: Tensor, count: int | Tensor) -> Tensor:
    """Uniform `draws` as whole numbers from 0 to count - 1."""
    return (draws * count).long()


def distinct(keys: Tensor, count: int, *, among: int, allowed: Tensor | None = None) -> Tensor:
    """Different numbers below `among`, in random order, and only where `allowed` (..., among)."""
    priority = split(keys, among)
    if allowed is not None:
        priority.masked_fill_(~allowed, -(2**63))
    return priority.topk(count).indices


def log_gamma(keys: Tensor, shape: Tensor) -> Tensor:
    """The logarithm of one Gamma(shape, 1) value for each key, both (n,), in float64.

    Marsaglia and Tsang's rejection method. Small shapes underflow unless kept as logarithms.
    """
    logs = torch.empty_like(keys, dtype=torch.float64)
    pending = torch.arange(len(keys), device=keys.device)
    while len(pending):
        for_normal, for_uniform, keys = split(keys, 3).unbind(-1)
        z = normal(for_normal, 1)[:, 0].double()
        test, boost = (1 - uniform(for_uniform, 2).double()).log_().unbind(-1)
        mode = shape.double() + 2 / 3
        root = 1 + z / (9 * mode).sqrt()
        log_cube = 3 * root.clamp(min=1e-100).log()
        logs[pending] = mode.log() + log_cube + boost / shape
        rejected = (test >= z * z / 2 + mode * (1 - root * root * root + log_cube)).nonzero()[:, 0]
        pending, keys, shape = pending[rejected], keys[rejected], shape[rejected]
    return logs
