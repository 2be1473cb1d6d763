"""How near to the ends of the range of floats each term of a formula can come."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from skgp.expression._render import Term


class ExponentRange(NamedTuple):
    """The decimal exponents between which a term's magnitude lies, unless it is 0 or infinite."""

    low: float
    high: float


_FEATURE = ExponentRange(-30, 30)
_LOGARITHM = ExponentRange(-20, 4)
_SAFE = ExponentRange(-307, 308)
_ANY = ExponentRange(-324, 309)
_CANCELLED_DIGITS = 17
_INDICATORS = ("lt", "gt", "is_in", "is_missing")
_EITHER_ARGUMENT = ("min", "max", "fill", "neg", "abs", "magnitude")
_LOGARITHMS = ("protected_log", "protected_log10", "protected_log2")
_LEVELLING_OFF = ("sin", "tanh", "atan", "asin", "erf", "clamp")
_BOUNDED = (*_INDICATORS, *_LEVELLING_OFF, "cos", "acos", "logistic")


def _hull(*spans: ExponentRange) -> ExponentRange:
    return ExponentRange(min(span.low for span in spans), max(span.high for span in spans))


def _of_number(value: float) -> ExponentRange:
    if not math.isfinite(value):
        return _ANY
    exponent = math.log10(abs(value) or 1.0)
    return ExponentRange(exponent, exponent)


class Magnitudes:
    """Holds for rows in which each feature is 0, or between 1e-30 and 1e30 in magnitude."""

    def __init__(self) -> None:
        self._spans: dict[Term, ExponentRange] = {}
        self._maybe_infinite: set[Term] = set()

    def note(self, term: Term) -> None:
        low, high = self._of_result(term.name, *term.arguments)
        self._spans[term] = ExponentRange(
            *(min(max(end, _ANY.low), _ANY.high) for end in (low, high))
        )
        inherits = term.name not in _BOUNDED and any(map(self._may_be_infinite, term.arguments))
        if inherits or high > _SAFE.high:
            self._maybe_infinite.add(term)

    def note_numbers(self, term: Term, values: Iterable[float]) -> None:
        self._spans[term] = _hull(*map(_of_number, values))

    def may_leave_range(self, name: str, *arguments: Term) -> bool:
        """Tell whether an operation may overflow or underflow, or a wave be given infinity."""
        if name in ("sin", "cos", "tan"):
            return self._may_be_infinite(arguments[0])
        if name == "pow":  # of the product of the exponent and a logarithm
            low, high = self._of(arguments[1])
            return low + _LOGARITHM.low < _SAFE.low or high + _LOGARITHM.high > _SAFE.high
        if name in ("add", "sub"):  # The smaller side must reach the last digit of the larger.
            smaller, larger = sorted(self._of(argument).high for argument in arguments)
            return larger > _SAFE.high - 1 and smaller > _SAFE.high - _CANCELLED_DIGITS
        low, high = self._of_result(name, *arguments)
        return low < _SAFE.low or high > _SAFE.high

    def _may_be_infinite(self, term: Term) -> bool:
        return term in self._maybe_infinite or self._of(term).high > _SAFE.high

    def _of(self, term: Term) -> ExponentRange:
        return _of_number(term.value) if term.name == "number" else self._spans.get(term, _FEATURE)

    def _of_result(self, name: str, *arguments: Term) -> ExponentRange:
        a, b = self._of(arguments[0]), self._of(arguments[-1])
        if name in _INDICATORS:
            return ExponentRange(0, 0)
        if name in _EITHER_ARGUMENT:
            return _hull(a, b)
        if name in _LOGARITHMS or name in ("cos", "acos"):
            return _LOGARITHM
        if name in _LEVELLING_OFF:
            return ExponentRange(min(a.low, -19) - 1, 1)
        if name == "logistic":
            return ExponentRange(-309, 0)
        if name in ("add", "sub"):
            # A sum is at least half its larger side, or else a multiple of a side's last digit.
            low = max(a.low, b.low) - _CANCELLED_DIGITS
            return ExponentRange(min(a.low, b.low, low), max(a.high, b.high) + math.log10(2))
        if name in ("mul", "square"):
            return ExponentRange(a.low + b.low, a.high + b.high)
        if name == "protected_div":
            return _hull(ExponentRange(a.low - b.high, a.high - b.low), ExponentRange(0, 0))
        if name == "sqrt":
            return ExponentRange(a.low / 2, a.high / 2)
        if name == "pow" and arguments[1].name == "number" and 0 < arguments[1].value < math.inf:
            return ExponentRange(a.low * arguments[1].value, a.high * arguments[1].value)
        return _ANY
