"""Rewrite a term as a scientist would, using what the rows say about signs.

``Expression.simplify`` may change no value anywhere. This may, away from the rows, so whoever uses
it checks the result on them.
"""

import math
from collections import Counter
from enum import Flag, auto

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ....expression import Primitive
from ....expression._evaluate import evaluate
from .spelling import BRACKET, CALL, FEATURE, Atom, Monomial, Speller, Sum, frozen

_ODD, _EVEN = ([c for c, row in op.OPERATORS.items() if row.symmetry == sign] for sign in (-1, 1))
_NEVER_NEGATIVE = op.EXP, op.LT, op.GT, op.SQRT, op.POW, op.ABS
# A larger constant stays inside an exponential, where it keeps the rest from overflowing.
_LARGEST_EXPONENT = 60.0
_MAX_EXPANDED = 24
_MAX_SIGNS = 4096


class Style(Flag):
    PLAIN = 0
    EXPANDED = auto()  # Products of sums are multiplied out.
    CLEARED = auto()  # A bracket gives up its common factors and its denominators.
    INVERTED = auto()  # A bracket is divided by its first term.
    SIGMOID = auto()  # exp(a*x) + b becomes a multiple of exp(a*(x - c)) + 1.


class Algebra:
    def __init__(
        self, X: np.ndarray, primitives: tuple[Primitive, ...], style: Style = Style.PLAIN
    ) -> None:
        self.X = X
        self.primitives = primitives
        self.style = style
        self._signs: dict[Atom, int] = {}

    def read(self, tree: Tree) -> Sum:
        stack: list[Sum] = []
        for code, value in zip(tree.codes.tolist(), tree.consts.tolist(), strict=True):
            first = len(stack) - op.arity(code)
            if code <= op.CONST:
                stack.append(_single((FEATURE, ~code, ())) if code else _scaled({(): 1.0}, value))
            else:
                stack[first:] = [self._apply(code, stack[first:])]
        return stack[0]

    def as_product(self, total: Sum) -> tuple[float, Monomial]:
        """A coefficient, times factors of which one may be a bracket."""
        if len(total) <= 1:
            return next(((c, monomial) for monomial, c in total.items()), (0.0, ()))
        common = self._common_factor(total)
        total = _sum(*(self._product(c, m, raised(common, -1)) for m, c in total.items()))
        if (sigmoid := self._as_sigmoid(total)) is not None:
            lead, total = sigmoid
        else:
            varying = [c for monomial, c in sorted(total.items()) if monomial] or [1.0]
            shared = Counter(abs(c) for c in total.values())
            lead = max(varying, key=lambda c: shared[abs(c)])
        total = {monomial: c / lead for monomial, c in total.items()}
        if self._sign(bracket(total)) < 0:
            lead = -lead
            total = _scaled(total, -1.0)
        return lead, tuple(sorted([*common, (bracket(total), 1.0)]))

    def _apply(self, code: int, arguments: list[Sum]) -> Sum:
        a = arguments[0]
        b = arguments[-1]
        if code < op.FIRST_PRIMITIVE and not any(map(any, arguments)):
            value = op.OPERATORS[code].function(*(np.float64(x.get((), 0.0)) for x in arguments))
            return _scaled({(): 1.0}, float(value))
        match code:
            case op.ADD | op.SUB:
                return _merged_logs(_sum(a, _scaled(b, 1.0 if code == op.ADD else -1.0)), self)
            case op.NEG:
                return _scaled(a, -1.0)
            case op.MUL:
                return self.times(a, b)
            case op.DIV if b:
                return self.times(a, self.power(b, -1.0))
            case op.SQUARE:
                return self.times(a, a)
            case op.SQRT:
                return self._real_power(a, 0.5)
            case op.POW if not any(b):
                return self._real_power(a, b.get((), 0.0))
            case op.EXP:
                return self._exp(a)
            case op.LOG:
                return self._log(a)
            case op.SIN | op.COS:
                return self._wave(code, a)
        if code in _ODD + _EVEN and a[min(filter(None, a))] < 0:
            return _scaled(_call(code, _scaled(a, -1.0)), -1.0 if code in _ODD else 1.0)
        return _call(code, *arguments)

    def times(self, a: Sum, b: Sum) -> Sum:
        if not any(a) or not any(b):
            return _scaled(b, a.get((), 0.0)) if not any(a) else _scaled(a, b.get((), 0.0))
        if Style.EXPANDED in self.style and len(a) * len(b) <= _MAX_EXPANDED:
            return _sum(*(self._product(p * q, m, n) for m, p in a.items() for n, q in b.items()))
        p, left = self.as_product(a)
        q, right = self.as_product(b)
        return self._product(p * q, left, right)

    def power(self, base: Sum, exponent: float) -> Sum:
        coefficient, monomial = self.as_product(base)
        return self._product(float(np.float64(coefficient) ** exponent), raised(monomial, exponent))

    def _real_power(self, base: Sum, exponent: float) -> Sum:
        """Of the absolute value, so it may go to each factor only where that is never negative."""
        coefficient, monomial = self.as_product(base)
        if (exponent % 2 == 0 and 0 < abs(exponent) <= 8) or all(
            self._sign(atom) > 0 for atom, _ in monomial
        ):
            return self.power({monomial: abs(coefficient)}, exponent)
        inside = {monomial: 1.0}
        whole = _call(op.SQRT, inside) if exponent == 0.5 else _call(op.POW, inside, {(): exponent})
        return _scaled(whole, float(np.float64(abs(coefficient)) ** exponent))

    def _product(self, coefficient: float, *monomials: Monomial) -> Sum:
        """Like factors add their exponents, and exponentials their arguments."""
        powers: dict[Atom, float] = {}
        exponent: Sum = {}
        for atom, power in (factor for monomial in monomials for factor in monomial):
            if atom[:2] == (CALL, op.EXP):
                exponent = _sum(exponent, _scaled(dict(atom[2][0]), power))
            else:
                powers[atom] = powers.get(atom, 0.0) + power
        for atom, power in powers.items():
            if atom[:2] in ((CALL, op.LT), (CALL, op.GT)) and power > 0:  # It is 0 or 1.
                powers[atom] = 1.0
        if any(exponent):
            powers[CALL, op.EXP, (frozen(exponent),)] = 1.0
        else:
            coefficient *= float(np.exp(exponent.get((), 0.0)))
        monomial = tuple(sorted(factor for factor in powers.items() if abs(factor[1]) > 1e-12))
        if len(monomial) == 1 and monomial[0][0][0] == BRACKET and monomial[0][1] == 1:
            return _scaled(dict(monomial[0][0][2][0]), coefficient)
        return _scaled({monomial: 1.0}, coefficient)

    def _exp(self, exponent: Sum) -> Sum:
        factors: list[Sum] = []
        rest: Sum = {}
        for monomial, c in exponent.items():
            if (inside := _argument_of(op.LOG, monomial)) is not None:
                factors.append(self._real_power(inside, c))
            elif not monomial and abs(c) < _LARGEST_EXPONENT:
                factors.append({(): math.exp(c)})
            else:
                rest[monomial] = c
        product: Sum = _call(op.EXP, rest) if rest else {(): 1.0}
        for factor in factors:
            product = self.times(product, factor)
        return product

    def _log(self, argument: Sum) -> Sum:
        coefficient, monomial = self.as_product(argument)
        parts = [_scaled({(): 1.0}, float(np.log(abs(coefficient))))]
        parts += [dict(atom[2][0]) for atom, _ in monomial if atom[:2] == (CALL, op.EXP)]
        rest = tuple(factor for factor in monomial if factor[0][:2] != (CALL, op.EXP))
        if rest:
            power = next((p for _, p in rest if p > 0), rest[0][1])
            power = power if len({abs(p) for _, p in rest}) == 1 else 1.0
            parts.append(_scaled(_call(op.LOG, self._product(1.0, raised(rest, 1 / power))), power))
        return _sum(*parts)

    def _wave(self, code: int, angle: Sum) -> Sum:
        """A sine with a phase within a quarter turn, or a plain cosine."""
        direction = math.copysign(1.0, angle[min(filter(None, angle))])
        angle = _scaled(angle, direction)
        sign = direction if code == op.SIN else 1.0
        phase = angle.pop((), 0.0)
        quarters = phase / (math.pi / 2) + (code == op.COS)
        if not math.isfinite(quarters) or abs(quarters - round(quarters)) < 1e-9:
            half_turns, is_cosine = divmod(round(np.nan_to_num(quarters)), 2)
            wave = _call(op.COS if is_cosine else op.SIN, angle)
        else:
            half_turns = round(quarters / 2)
            wave = _call(op.SIN, angle | {(): (quarters - 2 * half_turns) * math.pi / 2})
        return _scaled(wave, sign * (-1.0) ** (half_turns % 2))

    def _common_factor(self, total: Sum) -> Monomial:
        if Style.INVERTED in self.style:
            return min(filter(None, total))
        powers = [dict(monomial) for monomial in total]
        atoms = {atom for exponents in powers for atom in exponents if atom[:2] != (CALL, op.EXP)}
        lowest = {atom: min(exponents.get(atom, 0.0) for exponents in powers) for atom in atoms}
        clears = Style.CLEARED in self.style
        return tuple(sorted((atom, p) for atom, p in lowest.items() if p > 0 or (p and clears)))

    def _as_sigmoid(self, total: Sum) -> tuple[float, Sum] | None:
        if len(total) != 2 or () not in total:
            return None
        constant = total[()]
        monomial = max(total)
        exponent = _argument_of(op.EXP, monomial)
        ratio = total[monomial] / constant
        if exponent is None or not 0 < ratio < math.inf or ratio == 1:
            return None
        if () not in exponent and Style.SIGMOID not in self.style:
            return None
        shifted = _call(op.EXP, _sum(exponent, {(): math.log(ratio)}))
        return constant, _scaled(shifted | {(): 1.0}, constant)

    def _sign(self, atom: Atom) -> int:
        """1 or -1 if it never has the other sign on the rows, and 0 otherwise."""
        if atom[0] == CALL and atom[1] in _NEVER_NEGATIVE:
            return 1
        if (sign := self._signs.get(atom)) is None:
            if len(self._signs) > _MAX_SIGNS:
                self._signs.clear()
            values = evaluate(*Speller().product(1.0, ((atom, 1.0),)), self.X, self.primitives)
            sign = self._signs[atom] = 1 if values.min() >= 0 else -1 if values.max() <= 0 else 0
        return sign


def _single(atom: Atom) -> Sum:
    return {((atom, 1.0),): 1.0}


def _call(code: int, *arguments: Sum) -> Sum:
    return _single((CALL, code, tuple(map(frozen, arguments))))


def bracket(total: Sum) -> Atom:
    return BRACKET, op.ADD, (frozen(total),)


def _argument_of(code: int, monomial: Monomial) -> Sum | None:
    if len(monomial) == 1 and monomial[0][0][:2] == (CALL, code) and monomial[0][1] == 1:
        return dict(monomial[0][0][2][0])
    return None


def raised(monomial: Monomial, exponent: float) -> Monomial:
    return tuple((atom, power * exponent) for atom, power in monomial)


def _scaled(total: Sum, factor: float) -> Sum:
    return {monomial: factor * c for monomial, c in total.items() if factor}


def _sum(*parts: Sum) -> Sum:
    total: Sum = {}
    for monomial, c in (item for part in parts for item in part.items()):
        before = total.pop(monomial, 0.0)
        if not abs(before + c) <= 1e-13 * abs(c):
            total[monomial] = before + c
    return total


def _merged_logs(total: Sum, algebra: Algebra) -> Sum:
    """``log(a) - log(b)`` becomes ``log(a/b)``."""
    logs = [(m, inside) for m in total if (inside := _argument_of(op.LOG, m)) is not None]
    if len(logs) != 2 or abs(total[logs[0][0]]) != abs(total[logs[1][0]]):
        return total
    (first, a), (second, b) = logs
    rest = dict(total)
    p = rest.pop(first)
    q = rest.pop(second)
    return _sum(rest, _scaled(_call(op.LOG, algebra.times(a, algebra.power(b, q / p))), p))
