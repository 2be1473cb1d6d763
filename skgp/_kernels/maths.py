"""Branch-free elementary functions on vectors: range reduction, then a Taylor polynomial."""

from math import factorial, inf, pi

from .jit import inlined
from .simd import (
    Vector,
    absolute,
    copy_sign,
    fma,
    keep_bits,
    polynomial,
    set_bits,
    shift_left,
    shift_right,
    where,
)

# Beyond this the reduction of sin and cos loses digits, and callers turn to libm.
TRIGONOMETRIC_LIMIT = 2.0**40

# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_LN2 = 0.6931471805599453
_LN2_REST = 2.3190468138462996e-17
_PI_REST = 1.2246467991473532e-16
_PI_LAST = -2.9947698097183397e-33
_EXP_SERIES = tuple(1 / factorial(n) for n in range(2, 14))
_SIN_SERIES = tuple((-1) ** n / factorial(2 * n + 1) for n in range(1, 11))
_LOG_SERIES = tuple(2 / (2 * n + 1) for n in range(1, 11))
_MANTISSA = (1 << 52) - 1
_BITS_OF_ONE = 1023 << 52
_BITS_OF_2_TO_52 = 1075 << 52


@inlined
def clamp(x: Vector, low: float, high: float) -> Vector:
    """NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inlined
def _power_of_two(whole: Vector) -> Vector:
    return shift_left(whole + (_ROUNDER + 1023.0), 52)


@inlined
def _expm1_of_remainder(x: Vector, whole: Vector) -> Vector:
    r = fma(whole, -_LN2_REST, fma(whole, -_LN2, x))
    return fma(r * r, polynomial(r, _EXP_SERIES), r)


@inlined
def exp(x: Vector) -> Vector:
    x = clamp(x, -746.0, 710.0)
    whole = fma(x, 1 / _LN2, _ROUNDER) - _ROUNDER
    # Two factors, so that overflow and subnormal results come about by themselves.
    half = fma(whole, 0.5, _ROUNDER) - _ROUNDER
    return (_expm1_of_remainder(x, whole) + 1.0) * _power_of_two(half) * _power_of_two(whole - half)


@inlined
def tanh(x: Vector) -> Vector:
    twice = clamp(absolute(x) * 2.0, 0.0, 40.0)
    whole = fma(twice, 1 / _LN2, _ROUNDER) - _ROUNDER
    scale = _power_of_two(whole)
    expm1 = fma(_expm1_of_remainder(twice, whole), scale, scale - 1.0)
    return copy_sign(expm1 / (expm1 + 2.0), x)


@inlined
def log(x: Vector) -> Vector:
    """The protected logarithm: of the absolute value, and 0 at 0."""
    x = absolute(x)
    subnormal = x < 2.0**-1022
    normal = x * where(subnormal, 2.0**54, 1.0)
    exponent = set_bits(shift_right(normal, 52), _BITS_OF_2_TO_52) - (2.0**52 + 1023.0)
    mantissa = set_bits(keep_bits(normal, _MANTISSA), _BITS_OF_ONE)
    large = mantissa > 2.0**0.5
    exponent = exponent + where(large, 1.0, 0.0) - where(subnormal, 54.0, 0.0)
    f = where(large, mantissa * 0.5, mantissa) - 1.0
    s = f / (f + 2.0)
    squared = s * s
    small = fma(s, squared * polynomial(squared, _LOG_SERIES) - f, f)
    value = fma(exponent, _LN2, fma(exponent, _LN2_REST, small))
    return where(x == 0.0, 0.0, where(x < inf, value, x))


@inlined
def shifted_sin(x: Vector, half_turns: float) -> Vector:
    """``sin(x + half_turns * pi)``: the sine at 0 and the cosine at 0.5."""
    rounded = fma(x, 1 / pi, half_turns) + _ROUNDER
    turns = (rounded - _ROUNDER) - half_turns
    r = fma(turns, -_PI_LAST, fma(turns, -_PI_REST, fma(turns, -pi, x)))
    squared = r * r
    sign = copy_sign(1.0, shift_left(rounded, 63))
    return fma(r * squared, polynomial(squared, _SIN_SERIES), r) * sign
