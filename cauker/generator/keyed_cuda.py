"""The draws of `keyed` in one Triton launch each, where plain torch takes from 14 to 32."""

# Triton compiles a subset of Python, and reads annotations as its own.
# mypy: ignore-errors

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from cauker.generator import keyed_cpu

BLOCK = 1024
INCREMENT = tl.constexpr(keyed_cpu.INCREMENT % 2**64)
FIRST_MULTIPLIER, SECOND_MULTIPLIER = (tl.constexpr(each % 2**64) for each in keyed_cpu.MULTIPLIERS)
ANGLE_STEP = tl.constexpr(2 * math.pi / 2**24)
OUTPUTS = {"split": torch.int64, "uniform": torch.float32, "normal": torch.float32}


# Sizes change with every call, and must not each compile a variant.
@triton.jit(do_not_specialize=["keys", "rows", "stride", "count"])
def draw_kernel(keys, out, rows, stride, count, KIND: tl.constexpr, BLOCK: tl.constexpr):
    hashes = (count + 1) // 2 if KIND == "normal" else count
    item = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row, position = item // hashes, item % hashes
    wanted, at = row < rows, out + row * count + position

    bits = tl.load(keys + row * stride, mask=wanted, other=0).to(tl.uint64, bitcast=True)
    bits += (position + 1).to(tl.uint64) * INCREMENT
    bits = (bits ^ (bits >> 30)) * FIRST_MULTIPLIER
    bits = (bits ^ (bits >> 27)) * SECOND_MULTIPLIER
    bits ^= bits >> 31

    if KIND == "split":
        tl.store(at, bits.to(tl.int64, bitcast=True), mask=wanted)
    elif KIND == "uniform":
        tl.store(at, (bits >> 40).to(tl.int32).to(tl.float32) * 2.0**-24, mask=wanted)
    else:
        share = ((bits >> 33).to(tl.int32).to(tl.float32) + 0.5) * 2.0**-31
        radius = tl.sqrt_rn(-2 * tl.log(share))
        angle = (bits & 0xFFFFFF).to(tl.int32).to(tl.float32) * ANGLE_STEP
        tl.store(at, radius * tl.cos(angle), mask=wanted)
        tl.store(at + hashes, radius * tl.sin(angle), mask=wanted & (hashes + position < count))


def draw(kind: str, keys: Tensor, count: int) -> Tensor:
    """As the function of `keyed` that `kind` names."""
    out = keys.new_empty((*keys.shape, count), dtype=OUTPUTS[kind])
    if out.numel():
        flat = keys.reshape(-1)
        hashes = len(flat) * ((count + 1) // 2 if kind == "normal" else count)
        with torch.cuda.device_of(keys):
            draw_kernel[(triton.cdiv(hashes, BLOCK),)](
                flat, out, len(flat), flat.stride(0), count, kind, BLOCK
            )
    return out
