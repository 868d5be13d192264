"""numba types for SIMD vectors of float32 and float64, with arithmetic, loads and stores.

numba has no bfloat16, and LLVM vectorises only the simplest loops, so kernels spell their vectors
out. This is portable LLVM: a CPU with narrower registers splits each vector. An int16 array holds
bfloat16 bits, and loads as float32. Nothing checks bounds, and the last axis of every array must be
contiguous.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 16
DOUBLE_LANES = 8 if "+avx512f" in get_host_cpu_features() else 4
"""One register's worth, because the Schur kernel keeps dozens of vectors at hand."""

FLOATS = ir.VectorType(ir.FloatType(), LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), DOUBLE_LANES)
WORDS = ir.VectorType(ir.IntType(32), LANES)
HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)

inlined = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)


class Vector(types.Type):
    def __init__(self, scalar: Any, llvm: Any) -> None:
        super().__init__(f"Vector({scalar} x {llvm.count})")
        self.scalar, self.llvm = scalar, llvm


vector = Vector(types.float32, FLOATS)
double_vector = Vector(types.float64, DOUBLES)
_VECTOR_OF = {types.int16: vector, types.float32: vector, types.float64: double_vector}


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def emit_splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(empty, value, WORDS.element(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(WORDS.element, lanes)(None))


def emit_load(builder: Any, pointer: Any) -> Any:
    for kind in (FLOATS, DOUBLES):
        if pointer.type == kind.element.as_pointer():
            return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=4)
    halves = builder.load(builder.bitcast(pointer, HALF_WORDS.as_pointer()), align=2)
    return builder.bitcast(builder.shl(builder.zext(halves, WORDS), WORDS(16)), FLOATS)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    if pointer.type != value.type.element.as_pointer():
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


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each number repeated to fill a vector like the result."""
    result = signature.return_type
    return [
        value
        if kind == result
        else emit_splat(
            builder, context.cast(builder, value, kind, result.scalar), result.llvm.count
        )
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _lane_by_lane(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Let `function` take vectors of one type, or a vector and a number."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            found = {kind for kind in kinds if isinstance(kind, Vector)}
            return found.pop()(*kinds) if len(found) == 1 and len(kinds) == arity else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature, values))

    mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for kinds in mixed if arity == 2 else [(Vector,)]:
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        # float64 rounds exactly as written, so that no compiler changes a generated series.
        return getattr(builder, name)(a, b, flags=["contract"] if a.type == FLOATS else [])

    return emit


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        declared = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, declared, full_name)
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
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _llvm_function("fmuladd")(builder, *values)

    return left(left, left, left), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A float32 vector with `value` in every lane."""
    return vector(value), lambda *call: _as_vectors(*call)[0]


@intrinsic
def splat_double(typing: Any, value: Any) -> Any:
    return double_vector(value), lambda *call: _as_vectors(*call)[0]


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return emit_address(builder, array, cgutils.unpack_tuple(builder, values[1]))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_load(builder, _element(context, builder, signature, values))

    return _VECTOR_OF[array.dtype](array, types.UniTuple(types.intp, array.ndim)), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, _element(context, builder, signature, values), values[2])

    return types.none(array, types.UniTuple(types.intp, array.ndim), _VECTOR_OF[array.dtype]), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of a float32 vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for step in (8, 4, 2, 1):
            partners = WORDS([lane ^ step for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, WORDS.element(0))

    return types.float32(vector), emit
