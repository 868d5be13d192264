"""A numba value that is one SIMD register of float64, with arithmetic, loads and stores.

LLVM vectorises loops, but not one that carries registers from pass to pass, as the Schur kernel
does. The operations here are LLVM's portable ones, so they compile for any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8 if "+avx512f" in get_host_cpu_features() else 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{LANES}")


_LANES_TYPE = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(
        lambda _: lambda left, right: left if left == right == _LANES_TYPE else None
    )
    lower_builtin(operation, _LANES_TYPE, _LANES_TYPE)(
        lambda _, builder, __, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _call_llvm(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, values)

    return emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [values[1]])


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    return _LANES_TYPE(left, right, addend), _call_llvm("fmuladd")


@intrinsic
def square_root(typing: Any, value: Any) -> Any:
    return _LANES_TYPE(value), _call_llvm("sqrt")


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _LANES_TYPE(types.float64), emit


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous (rows, LANES) float64 array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES_TYPE(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), emit
