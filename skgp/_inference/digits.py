"""Numbers as a paper gives them: an error to two digits, and its value to the same place."""

from collections.abc import Iterable
from math import floor, isfinite, log10


def value_text(value: float, error: float) -> str:
    return _to_digits(value, _digits(value, error))


def error_text(error: float) -> str:
    return _to_digits(error, 2 if error else -2) if isfinite(error) else "not determined"


def interval_text(ends: Iterable[float], error: float) -> str:
    return " to ".join(_to_digits(end, _digits(end, error, 4)) for end in ends)


def _digits(value: float, error: float, otherwise: int = 6) -> int:
    """Down to the second digit of the error. A negative count asks for no trailing zeros."""
    if not (isfinite(error) and isfinite(value)):
        return -otherwise
    digits = floor(log10(abs(value))) - floor(log10(error)) + 2 if error and value else 13
    return -12 if digits > 12 else max(digits, 2)


def _to_digits(value: float, digits: int) -> str:
    if digits < 0:
        return f"{value:.{-digits}g}"
    rounded = float(f"{value:.{digits}g}")
    if 10 ** (digits - 1) <= abs(rounded) < 1e6:
        return f"{rounded:.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").rstrip(".")
