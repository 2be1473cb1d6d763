"""Sums of products, and how to write them as trees with the operators that a user allows."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree

# An atom is its kind, the number of its feature or the code of its operator, and its arguments.
FEATURE, BRACKET, CALL = range(3)
Atom = tuple[int, int, tuple[Any, ...]]
# Atoms with their exponents, in order. The constant has none.
Monomial = tuple[tuple[Atom, float], ...]
Sum = dict[Monomial, float]
Nodes = list[tuple[int, float]]

_LARGEST_WHOLE_POWER = 8


class Unspellable(Exception):
    """The function set lacks an operator that the formula needs."""


def frozen(total: Sum) -> tuple[tuple[Monomial, float], ...]:
    return tuple(sorted(total.items()))


class Speller:
    """``codes`` are the operators to use; all, if None. Whoever may subtract may negate."""

    def __init__(self, codes: Collection[int] | None = None) -> None:
        self._codes = None if codes is None else {*codes, *[op.NEG] * (op.SUB in codes)}

    def product(self, coefficient: float, monomial: Monomial) -> Tree:
        return _tree(self._product(coefficient, monomial))

    def total(self, total: Sum) -> Tree:
        return _tree(self._total(total))

    def _has(self, code: int) -> bool:
        return self._codes is None or code in self._codes

    def _apply(self, code: int, *arguments: Nodes) -> Nodes:
        if not self._has(code):
            raise Unspellable
        return [*(node for argument in arguments for node in argument), (code, 0.0)]

    def _number(self, value: float) -> Nodes:
        if not (self._has(op.CONST) and math.isfinite(value)):
            raise Unspellable
        return [(op.CONST, _cleaned(value))]

    def ordered(self, total: Sum) -> list[tuple[Monomial, float]]:
        """By falling degree, but a sum starts with a positive term if it has one."""
        items = sorted(total.items(), key=lambda item: (not item[0], -_degree(item[0]), item[0]))
        first = next((i for i, (monomial, c) in enumerate(items) if c > 0), 0)
        return items[first : first + 1] + items[:first] + items[first + 1 :] or [((), 0.0)]

    def _total(self, total: Sum) -> Nodes:
        items = self.ordered(total)
        nodes = self._product(items[0][1], items[0][0])
        for monomial, c in items[1:]:
            if c < 0 and self._has(op.SUB):
                nodes = self._apply(op.SUB, nodes, self._product(-c, monomial))
            else:
                nodes = self._apply(op.ADD, nodes, self._product(c, monomial))
        return nodes

    def _argument(self, total: Sum, code: int) -> Nodes:
        """A shared coefficient is taken out, and a rate: ``a*(x - b)``, unless b is a phase."""
        varying = [c for monomial, c in total.items() if monomial]
        is_shared = len({abs(c) for c in varying}) == 1 and len(total) > 1
        if not is_shared or abs(varying[0]) == 1 or (code in (op.SIN, op.COS) and () in total):
            return self._total(total)
        inside = {monomial: c / varying[0] for monomial, c in total.items()}
        return self._apply(op.MUL, self._number(varying[0]), self._total(inside))

    def _product(self, coefficient: float, monomial: Monomial) -> Nodes:
        divides = self._has(op.DIV)
        coefficient = _cleaned(coefficient)
        groups = _grouped(monomial, divides)
        above = [self._power(base, p) for base, p in groups if p > 0 or not divides]
        below = [self._power(base, -p) for base, p in groups if p < 0 and divides]
        divisor = _cleaned(1 / coefficient) if coefficient else 0.0
        is_fraction = (
            divisor.is_integer() and 2 < divisor < 1000 and round(coefficient, 4) != coefficient
        )
        if not above:
            above = [self._number(coefficient)]
        elif coefficient == -1 and self._has(op.NEG):
            above[0] = self._apply(op.NEG, above[0])
        elif is_fraction and divides:
            below.insert(0, self._number(divisor))
        elif coefficient != 1:
            above.insert(0, self._number(coefficient))
        numerator = self._chain(above)
        return self._apply(op.DIV, numerator, self._chain(below)) if below else numerator

    def _chain(self, factors: list[Nodes]) -> Nodes:
        nodes = factors[0]
        for factor in factors[1:]:
            nodes = self._apply(op.MUL, nodes, factor)
        return nodes

    def _power(self, base: Monomial, exponent: float) -> Nodes:
        nodes = self._atom(base[0][0]) if len(base) == 1 else self._product(1.0, base)
        if exponent == 0.5 and self._has(op.SQRT):
            return self._apply(op.SQRT, nodes)
        if exponent % 1 or not 0 < exponent <= _LARGEST_WHOLE_POWER:
            if exponent % 1 == 0.5 and exponent > 1 and not self._has(op.POW):
                return self._chain([self._power(base, exponent - 0.5), self._power(base, 0.5)])
            return self._apply(op.POW, nodes, self._number(exponent))
        if not self._has(op.SQUARE):
            return self._chain([nodes] * int(exponent))
        power = nodes
        for digit in bin(int(exponent))[3:]:
            power = self._apply(op.SQUARE, power)
            power = self._apply(op.MUL, power, nodes) if digit == "1" else power
        return power

    def _atom(self, atom: Atom) -> Nodes:
        kind, code, arguments = atom
        if kind == FEATURE:
            return [(~code, 0.0)]
        if kind == BRACKET:
            return self._total(dict(arguments[0]))
        return self._apply(code, *(self._argument(dict(argument), code) for argument in arguments))


def _grouped(monomial: Monomial, divides: bool) -> list[tuple[Monomial, float]]:
    """Factors that share a root go under one."""
    groups: dict[Any, list[tuple[Atom, float]]] = {}
    for atom, power in monomial:
        power = _cleaned(power)
        if not (power and math.isfinite(power)):
            raise Unspellable
        # Without a division, only factors with one exponent can stand under it.
        key = abs(power) if divides else power
        groups.setdefault(key if power % 1 else atom, []).append((atom, power))
    powers = ((group, max(power for _, power in group)) for group in groups.values())
    return [(tuple((atom, p / power) for atom, p in group), power) for group, power in powers]


def _degree(monomial: Monomial) -> float:
    return sum(power for _, power in monomial)


def _cleaned(value: float) -> float:
    """Without the dust that rewriting leaves in the last digits of a short number."""
    short = float(f"{value:.12g}")
    return short if abs(short - value) <= 1e-14 * abs(value) else float(value)


def _tree(nodes: Nodes) -> Tree:
    codes, consts = zip(*nodes, strict=True)
    return Tree(np.array(codes, np.int32), np.array(consts))
