"""A numba type for 16 float32 lanes, with arithmetic, loads and stores.

numba has no bfloat16 and vectorises only the simplest loops, so kernels spell their vectors out.
This is portable LLVM: a CPU with narrower registers splits each vector. An int16 array holds
bfloat16 bits. Nothing checks bounds, and the last axis of every array must be contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(ir.IntType(32), LANES)
HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)

inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)


class Vector(types.Type):
    pass


vector = Vector("Vector")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def emit_splat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, WORDS.element(0)), empty, WORDS(None)
    )


def emit_load(builder: Any, pointer: Any) -> Any:
    if pointer.type == FLOATS.element.as_pointer():
        return builder.load(builder.bitcast(pointer, FLOATS.as_pointer()), align=4)
    halves = builder.load(builder.bitcast(pointer, HALF_WORDS.as_pointer()), align=2)
    return builder.bitcast(builder.shl(builder.zext(halves, WORDS), WORDS(16)), FLOATS)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    if pointer.type != FLOATS.element.as_pointer():
        # Round to the nearest bfloat16, and ties to even.
        bits = builder.bitcast(value, WORDS)
        odd = builder.and_(builder.lshr(bits, WORDS(16)), WORDS(1))
        rounded = builder.add(bits, builder.add(odd, WORDS(0x7FFF)))
        value = builder.trunc(builder.lshr(rounded, WORDS(16)), HALF_WORDS)
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=2)


def emit_address(builder: Any, array: Any, index: list[Any]) -> Any:
    """A pointer to array[index]. Only the last index assumes contiguity."""
    pointer = array.data
    for position, stride in zip(
        index[:-1], cgutils.unpack_tuple(builder, array.strides), strict=False
    ):
        offset = builder.mul(position, stride)
        bytes_pointer = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
        pointer = builder.bitcast(bytes_pointer, array.data.type)
    return builder.gep(pointer, index[-1:])


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if kind == vector
        else emit_splat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _lane_by_lane(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Let `function` take vectors, or a vector and a number."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            return vector(*kinds) if vector in kinds and len(kinds) == arity else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature.args, values))

    mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for kinds in mixed if arity == 2 else [(Vector,)]:
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *values: getattr(builder, name)(*values, flags=["contract"])


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, values)

    return emit


def _choice(comparison: str) -> Callable[..., Any]:
    # A NaN in the first argument survives.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), b, a)


for _name, _opcode in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _lane_by_lane(getattr(operator, _name), 2, _instruction(_opcode))
    _lane_by_lane(getattr(operator, f"i{_name}"), 2, _instruction(_opcode))
_lane_by_lane(abs, 1, _llvm_function("fabs"))
_lane_by_lane(math.sqrt, 1, _llvm_function("sqrt"))
_lane_by_lane(math.copysign, 2, _llvm_function("copysign"))
_lane_by_lane(max, 2, _choice("<"))
_lane_by_lane(min, 2, _choice(">"))


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vectors(context, builder, signature.args, values)[0]

    return vector(value), emit


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return emit_address(builder, array, cgutils.unpack_tuple(builder, values[1]))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 16 values that start at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, _element(context, builder, signature, values))

    return vector(array, types.UniTuple(types.intp, array.ndim)), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, _element(context, builder, signature, values), values[2])

    return types.none(array, types.UniTuple(types.intp, array.ndim), vector), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for step in (8, 4, 2, 1):
            partners = WORDS([lane ^ step for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, WORDS.element(0))

    return types.float32(vector), emit


@intrinsic
def _power_of_two(typing: Any, shifted: Any) -> Any:
    """2^n from n + 1.5 * 2^23, whose low bits are the integer n."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exponent = builder.add(builder.bitcast(values[0], WORDS), WORDS(127))
        return builder.bitcast(builder.shl(exponent, WORDS(23)), FLOATS)

    return vector(vector), emit


@inlined
def exp(x: Any) -> Any:
    """Exact to float32 for |x| <= 60, and flat beyond, which keeps subnormal numbers away."""
    x = min(max(x, -60.0), 60.0)
    shifted = x * 1.442695041 + 12582912.0
    whole = shifted - 12582912.0
    r = x - whole * 0.693359375 + whole * 2.12194440e-4  # ln 2 in two parts
    series = ((((r * (1 / 720) + 1 / 120) * r + 1 / 24) * r + 1 / 6) * r + 0.5) * r * r + r + 1.0
    return series * _power_of_two(shifted)


@intrinsic
def _dropout_factors(typing: Any, rate: Any, key: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rate, key, position = values

        def words(value: Any) -> Any:
            return emit_splat(builder, builder.trunc(value, WORDS.element))

        bits = builder.add(words(builder.add(key, position)), WORDS(list(range(LANES))))
        high_key = words(builder.lshr(key, key.type(32)))
        for multiplier in (0x21F0AAAD, 0x735A2D97, 0x31848BAB):
            mixed = builder.xor(bits, builder.lshr(bits, WORDS(15)))
            bits = builder.add(builder.mul(mixed, WORDS(multiplier)), high_key)
        threshold = words(builder.fptoui(builder.fmul(rate, rate.type(2**32)), key.type))
        scale = builder.fdiv(rate.type(1), builder.fsub(rate.type(1), rate))
        kept = emit_splat(builder, builder.fptrunc(scale, FLOATS.element))
        return builder.select(builder.icmp_unsigned(">=", bits, threshold), kept, FLOATS(None))

    return vector(types.float64, types.int64, types.int64), emit


@inlined
def drop(values: Any, rate: float, key: int, position: int) -> Any:
    """Dropout. The mask is a hash of `key` and position, so the backward pass need not store it."""
    return values * _dropout_factors(rate, key, position) if rate else values
