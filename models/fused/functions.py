"""What several kernels compute on vectors: elementary functions, dropout and a norm's scale."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from cauker.vectors import FLOATS, LANES, WORDS, emit_splat, inlined, load, splat, total, vector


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
def _binary_exponent(typing: Any, x: Any) -> Any:
    """floor(log2(x)), for a normal and positive x."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], WORDS), WORDS(23))
        return builder.sitofp(builder.sub(biased, WORDS(127)), FLOATS)

    return vector(vector), emit


@inlined
def asinh(x: Any) -> Any:
    """Exact to float32 for |x| up to 1e18, however small."""
    excess = abs(x) + x * x / (1.0 + math.sqrt(1.0 + x * x))  # asinh |x| is log(1 + excess)
    exponent = _binary_exponent((1.0 + excess) * 1.414213562)
    power = _power_of_two(exponent + 12582912.0)
    ratio = (excess - (power - 1.0)) / (excess + (power + 1.0))
    square = ratio * ratio
    series = (((square * (2 / 9) + 2 / 7) * square + 2 / 5) * square + 2 / 3) * square + 2.0
    return math.copysign(exponent * 0.693147181 + ratio * series, x)


@inlined
def is_positive(x: Any) -> Any:
    return min(max(x * 1e38, 0.0), 1.0)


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


@inlined
def inverse_deviation(row: Any, mean: float, eps: float) -> float:
    """1 / sqrt(variance + eps). Taking the mean off first keeps a large one from swamping it."""
    squares = splat(0)
    for column in range(0, len(row), LANES):
        deviation = load(row, (column,)) - mean
        squares += deviation * deviation
    return 1 / math.sqrt(total(squares) / len(row) + eps)
