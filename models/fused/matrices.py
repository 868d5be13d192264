"""Products and transposes of matrices that fit the cache, for use inside a kernel.

A library call on 33 tokens spends longer on setting up than on multiplying.
"""

from typing import Any

import torch
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from cauker.vectors import (
    FLOATS,
    LANES,
    WORDS,
    emit_address,
    emit_load,
    emit_splat,
    emit_store,
    inlined,
    load,
    store,
)

TILE_ROWS = 4
# A tile's sums must all stay in registers.
TILE_VECTORS = 4 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 1
# A narrow tile takes more rows, so that no sum waits for its last addition.
TALL_ROWS, TALL_VECTORS = (8, 2) if TILE_VECTORS == 4 else (6, 1)


def _arrays(context: Any, builder: Any, signature: Any, values: Any, count: int) -> list[Any]:
    pairs = list(zip(signature.args, values, strict=True))[:count]
    return [context.make_array(kind)(context, builder, value) for kind, value in pairs]


def _rows(builder: Any, array: Any, first: Any, count: int) -> list[Any]:
    """`count` row numbers from `first`. Past the end the last repeats, so tiles need no tail."""
    last = builder.sub(builder.extract_value(array.shape, 0), first.type(1))
    rows = [builder.add(first, first.type(step)) for step in range(count)]
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]


@intrinsic(prefer_literal=True)
def _tile(
    typing: Any, out: Any, a: Any, b: Any, row: Any, column: Any, height: Any, vectors: Any
) -> Any:
    width = min(vectors.literal_value, TILE_VECTORS)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a, b = _arrays(context, builder, signature, values, 3)
        rows = _rows(builder, out, values[3], height.literal_value)
        columns = [builder.add(values[4], values[4].type(LANES * step)) for step in range(width)]
        sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(b.shape, 0)) as loop:
            right = [emit_load(builder, emit_address(builder, b, [loop.index, j])) for j in columns]
            for i, row_sums in zip(rows, sums, strict=True):
                # The third index makes both real ones strided: `a` may be transposed.
                pointer = emit_address(builder, a, [i, loop.index, i.type(0)])
                left = emit_splat(builder, builder.load(pointer))
                for value, cell in zip(right, row_sums, strict=True):
                    term = builder.fmul(left, value, flags=["contract"])
                    builder.store(builder.fadd(builder.load(cell), term, flags=["contract"]), cell)
        for i, row_sums in zip(rows, sums, strict=True):
            for j, cell in zip(columns, row_sums, strict=True):
                emit_store(builder, emit_address(builder, out, [i, j]), builder.load(cell))

    return types.none(out, a, b, types.intp, types.intp, height, vectors), emit


@njit(no_cpython_wrapper=True, error_model="numpy", _nrt=False)
def multiply(out: Any, a: Any, b: Any) -> None:
    """out = a @ b, for float32 `a` with any strides. The columns are a multiple of 16."""
    for column in range(0, out.shape[1], TILE_VECTORS * LANES):
        vectors = (out.shape[1] - column) // LANES
        done = 0
        if min(vectors, TILE_VECTORS) == TALL_VECTORS:
            done = out.shape[0] - out.shape[0] % TALL_ROWS
            for row in range(0, done, TALL_ROWS):
                _tile(out, a, b, row, column, TALL_ROWS, TALL_VECTORS)
        for row in range(done, out.shape[0], TILE_ROWS):
            if vectors >= 4:
                _tile(out, a, b, row, column, TILE_ROWS, 4)
            elif vectors == 3:
                _tile(out, a, b, row, column, TILE_ROWS, 3)
            elif vectors == 2:
                _tile(out, a, b, row, column, TILE_ROWS, 2)
            else:
                _tile(out, a, b, row, column, TILE_ROWS, 1)


@intrinsic
def _transpose_square(typing: Any, out: Any, source: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, source = _arrays(context, builder, signature, values, 2)
        row, column = values[2:]
        lines = [
            emit_load(builder, emit_address(builder, source, [i, column]))
            for i in _rows(builder, source, row, LANES)
        ]
        half = LANES // 2
        interleaved = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
        masks = [WORDS([lane + start for lane in interleaved]) for start in (0, half)]
        for _ in range(4):  # four perfect shuffles transpose 16 x 16
            lines = [
                builder.shuffle_vector(lines[i], lines[i + half], mask)
                for i in range(half)
                for mask in masks
            ]
        for step, line in enumerate(lines):
            j = builder.add(column, column.type(step))
            emit_store(builder, emit_address(builder, out, [j, row]), line)

    return types.none(out, source, types.intp, types.intp), emit


@njit(no_cpython_wrapper=True, error_model="numpy", _nrt=False)
def transpose(out: Any, source: Any) -> None:
    """out = source.T, with its last column repeated up to a multiple of 16.

    `source` has at least 16 columns.
    """
    for row in range(0, source.shape[0], LANES):
        for column in range(0, source.shape[1], LANES):
            _transpose_square(out, source, row, min(column, source.shape[1] - LANES))


@intrinsic
def view(typing: Any, array: Any, shape: Any, gap: Any) -> Any:
    """The float32 memory at `array`, in this shape. Rows are `gap` values apart, or packed if None.

    numba's own reshaping needs reference counts.
    """
    result = types.Array(types.float32, len(shape), "C" if gap == types.none else "A")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (source,) = _arrays(context, builder, signature, values, 1)
        item = context.get_constant(types.intp, 4)
        sizes, strides = cgutils.unpack_tuple(builder, values[1]), [item]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(size, strides[0]))
        if gap != types.none:
            strides[0] = builder.mul(values[2], item)
        made = context.make_array(result)(context, builder)
        populate_array(made, source.data, sizes, strides, item, meminfo=None)
        return made._getvalue()

    return result(array, types.UniTuple(types.intp, len(shape)), gap), emit


@inlined
def copy(out: Any, source: Any) -> None:
    for row in range(source.shape[0]):
        for column in range(0, source.shape[1], LANES):
            store(out, (row, column), load(source, (row, column)))


def padded(count: int) -> int:
    return -(-count // LANES) * LANES
