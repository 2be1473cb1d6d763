"""Fold constants, and collect like terms and like factors, without SymPy.

Each subtree is carried in two forms. The *exact* one has only had rewrites that change no value.
The *collected* one is a sum of products, equal up to rounding. A guard that tests for exactly zero
gets the exact form, and nothing cancels across a division whose guard may act.
"""

import math
import sys
from typing import NamedTuple

from skgp import _operators as op
from skgp.expression._evaluate import fold
from skgp.expression._formula import Formula

Factors = tuple[tuple[int, int], ...]  # node and whole exponent, sorted; empty for the constant
Sum = dict[Factors, float]  # coefficients, none of them zero

# Sums and products longer than this are not taken apart again, which keeps the work linear.
_MAX_REWORKED = 64
_INDICATORS = (op.LT, op.GT, op.IN, op.IS_MISSING)
# Rounding could tip a comparison, and the others take nothing but leaves.
_KEPT_EXACT = (*_INDICATORS, op.LABEL, op.FILL, op.ENTRY, op.LOOKUP)
_SYMMETRY = {code: row.symmetry for code, row in op.OPERATORS.items() if row.symmetry}


class _Node(NamedTuple):
    code: int
    children: tuple[int, ...]
    value: float = 0.0
    sign: float = 1.0  # tells -0.0 from 0.0
    guards: int = 0


class _Value(NamedTuple):
    exact: int
    terms: Sum


def simplify(formula: Formula, may_fire: list[int]) -> Formula:
    """Return a tree that is no larger. ``may_fire`` has the guards that must be respected."""
    candidates = (_Simplifier(expand).run(formula, may_fire) for expand in (False, True))
    return min(candidates, key=lambda candidate: candidate.size)


def _is_normal(value: float) -> bool:
    return sys.float_info.min <= abs(value) < math.inf


class _Simplifier:
    def __init__(self, expand: bool) -> None:
        self.expand = expand  # whether to multiply out a constant even where that adds nodes
        self.numbers: dict[_Node, int] = {}  # equal subtrees share one number
        self.nodes: list[_Node] = []
        self.sizes: list[int] = []

    def run(self, formula: Formula, may_fire: list[int]) -> Formula:
        # Factors are sorted by number, so this writes x0*x1 and not x1*x0.
        for feature in sorted({code for code in formula.codes if code < 0}, reverse=True):
            self.make(feature)

        def visit(position: int, arguments: list[_Value]) -> _Value:
            code, guards = formula.codes[position], formula.guards[position]
            if code == op.CONST:
                exact = self.constant(formula.consts[position])
            elif code in (op.LABEL, op.ENTRY):
                exact = self.intern(_Node(code, (arguments[0].exact,), formula.consts[position]))
            else:
                exact = self.rewrite(code, [argument.exact for argument in arguments], guards)
            terms = None
            if self.nodes[exact].code > op.CONST and code not in _KEPT_EXACT:
                terms = self.collect(code, arguments, guards, may_fire[position])
            return _Value(exact, self.as_sum(exact) if terms is None else terms)

        return self.flatten(self.smallest(formula.walk(visit)), formula)

    def flatten(self, root: int, original: Formula) -> Formula:
        backwards, pending = [], [root]
        while pending:
            backwards.append(self.nodes[pending.pop()])
            pending += backwards[-1].children
        nodes = backwards[::-1]
        return original._replace(
            codes=[node.code for node in nodes],
            consts=[node.value for node in nodes],
            guards=[node.guards for node in nodes],
        )

    # Nodes

    def intern(self, node: _Node) -> int:
        number = self.numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
            below = sum(self.sizes[child] for child in node.children)
            self.sizes.append(below + (node.code != op.ENTRY))
        return number

    def make(self, code: int, *children: int, guards: int = 0) -> int:
        return self.intern(_Node(code, children, guards=guards))

    def constant(self, value: float) -> int:
        return self.intern(_Node(op.CONST, (), value, math.copysign(1, value)))

    def value_of(self, node: int) -> float | None:
        return self.nodes[node].value if self.nodes[node].code == op.CONST else None

    def rewrite(self, code: int, children: list[int], guards: int) -> int:
        """Make a node, with the rewrites that change no value."""
        if code < 0 or code >= op.FIRST_PRIMITIVE:
            return self.make(code, *children)
        values = [value for value in map(self.value_of, children) if value is not None]
        if len(values) == len(children) and math.isfinite(folded := fold(code, values)):
            return self.constant(folded)
        a, b = children[0], children[-1]
        left, right, inner = self.value_of(a), self.value_of(b), self.nodes[a]
        if (code, right) in ((op.ADD, 0), (op.SUB, 0), (op.MUL, 1), (op.DIV, 1)):
            return a
        if (code, left) in ((op.ADD, 0), (op.MUL, 1)):
            return b
        if (code, right) in ((op.DIV, 0), (op.POW, 0)) or (code == op.DIV and a == b):
            return self.constant(1.0)
        if code in (op.MIN, op.MAX) and a == b:
            return a
        if inner.code in _INDICATORS and code in (op.MUL, op.SQUARE, op.ABS, op.SQRT) and a == b:
            return a
        if code in (op.LT, op.GT) and a == b:
            return self.constant(0.0)
        if (code == op.MUL and a == b) or (code, right) == (op.POW, 2):
            return self.make(op.SQUARE, a)
        if (code, right) == (op.POW, 1):
            return self.make(op.ABS, a)
        if code == op.ABS and inner.code in (op.ABS, op.SQUARE, op.SQRT, op.EXP, op.LOGISTIC):
            return a
        if code == op.NEG and inner.code == op.NEG:
            return inner.children[0]
        if code in (op.ABS, op.SQUARE, op.COS, op.COSH) and inner.code in (op.NEG, op.ABS):
            return self.make(code, *inner.children)
        return self.make(code, *children, guards=guards)

    # From nodes to sums. These methods may change the sums that they are given.

    def as_sum(self, node: int) -> Sum:
        value = self.value_of(node)
        if value is None or not math.isfinite(value):
            return {((node, 1),): 1.0}
        return {(): value} if value else {}

    def collect(self, code: int, arguments: list[_Value], guards: int, may_fire: int) -> Sum | None:
        """Return the collected form of a node, or None to take the exact one."""
        a, b = arguments[0], arguments[-1]
        if code in (op.ADD, op.SUB):
            return self.add(a.terms, self.scale(b, 1.0 if code == op.ADD else -1.0))
        if code == op.NEG:
            return self.scale(a, -1.0)
        if code == op.MUL:
            return self.multiply(a, b, 1)
        if code == op.SQUARE:
            return self.square(a)
        if code == op.DIV and (not may_fire or self.value_of(b.exact)):
            return self.multiply(a, b, -1)
        if code in _SYMMETRY and a.terms and all(-1 != c < 0 for c in a.terms.values()):
            flipped = self.total({factors: -c for factors, c in a.terms.items()})
            if self.sizes[flipped] <= self.sizes[a.exact]:
                node = self.rewrite(code, [flipped], guards)
                return self.scale(_Value(node, self.as_sum(node)), _SYMMETRY[code])
        children = [self.smallest(argument) for argument in arguments]
        if may_fire & op.ZERO or (code in op.LOGARITHMS and not b.terms):
            children[-1] = b.exact
        inner = self.nodes[children[0]]
        if (code, inner.code) == (op.LOG, op.EXP) and not may_fire & op.ZERO:
            return self.as_sum(inner.children[0])
        if (code, inner.code) == (op.SQRT, op.SQUARE):
            return self.as_sum(self.rewrite(op.ABS, [*inner.children], 0))
        return self.as_sum(self.rewrite(code, children, guards))

    def add(self, total: Sum, terms: Sum | None) -> Sum | None:
        if terms is None:
            return None
        for factors, coefficient in terms.items():
            total[factors] = total.get(factors, 0.0) + coefficient
            if not math.isfinite(total[factors]):
                return None
            if not total[factors]:
                del total[factors]
        return total

    def scale(self, value: _Value, by: float) -> Sum | None:
        terms = value.terms
        if by == 0:
            return {}
        keep_whole = len(terms) > _MAX_REWORKED
        if not (keep_whole or self.expand or abs(by) == 1):
            gains_coefficient = [f for f, c in terms.items() if f and abs(c) == 1]
            keep_whole = len(gains_coefficient) > 1
        if keep_whole:
            terms = {((self.smallest(value), 1),): 1.0}
        scaled = {factors: by * coefficient for factors, coefficient in terms.items()}
        return scaled if all(map(_is_normal, scaled.values())) else None

    def as_term(self, value: _Value) -> tuple[Factors, float]:
        if len(value.terms) == 1:
            ((factors, coefficient),) = value.terms.items()
            if sum(abs(exponent) for _, exponent in factors) <= _MAX_REWORKED:
                return factors, coefficient
        return ((self.smallest(value), 1),), 1.0

    def multiply(self, a: _Value, b: _Value, exponent: int) -> Sum | None:
        """Return ``a * b**exponent``, for an exponent of 1 or -1."""
        if not b.terms:
            return {} if exponent > 0 else None
        if len(b.terms) == 1 and () in b.terms:
            return self.scale(a, b.terms[()] if exponent > 0 else 1 / b.terms[()])
        if not a.terms:
            return {}
        if len(a.terms) == 1 and () in a.terms and exponent > 0:
            return self.scale(b, a.terms[()])
        (left, p), (right, q) = self.as_term(a), self.as_term(b)
        powers = dict(left)
        for node, power in right:
            powers[node] = powers.get(node, 0) + exponent * power
        factors = tuple(sorted((node, power) for node, power in powers.items() if power))
        return self.term(factors, p * q if exponent > 0 else p / q)

    def square(self, value: _Value) -> Sum | None:
        if not value.terms:
            return {}
        factors, coefficient = self.as_term(value)
        if len(factors) > 1:  # (a*b)**2 is shorter than a**2*b**2
            factors = ((self.product(factors, 1.0), 1),)
        doubled = tuple((node, 2 * power) for node, power in factors)
        return self.term(doubled, coefficient * coefficient)

    def term(self, factors: Factors, coefficient: float) -> Sum | None:
        if not _is_normal(coefficient):
            return None
        if len(factors) == 1 and factors[0][1] == 2:
            node = self.nodes[factors[0][0]]
            if node.code == op.SQRT:  # its guard may be unknown, so keep the absolute value
                return {((self.rewrite(op.ABS, [*node.children], 0), 1),): coefficient}
        return {factors: coefficient}

    # From sums to nodes

    def smallest(self, value: _Value) -> int:
        return min(self.total(value.terms), value.exact, key=self.sizes.__getitem__)

    def total(self, terms: Sum) -> int:
        ordered = sorted(terms.items(), key=lambda term: not term[0])  # the constant goes last
        if not ordered:
            return self.constant(0.0)
        if ordered[0][1] < 0:  # b - a, not -a + b
            lead = next((index for index, term in enumerate(ordered) if term[1] > 0), None)
            if lead is None:  # the minus sign costs no node on a number
                lead = next((i for i, (f, c) in enumerate(ordered) if c != -1 or not f), 0)
            ordered.insert(0, ordered.pop(lead))
        node = self.product(*ordered[0])
        for factors, coefficient in ordered[1:]:
            code = op.ADD if coefficient > 0 else op.SUB
            node = self.make(code, node, self.product(factors, abs(coefficient)))
        return node

    def product(self, factors: Factors, coefficient: float) -> int:
        above = [self.power(node, power) for node, power in factors if power > 0]
        below = [self.power(node, -power) for node, power in factors if power < 0]
        divisor = 1 / coefficient
        if not above:
            above = [self.constant(coefficient)]
        elif coefficient == -1:
            above[0] = self.make(op.NEG, above[0])
        elif divisor.is_integer() and 2 < divisor < 1000 and round(coefficient, 4) != coefficient:
            below.insert(0, self.constant(divisor))  # x/3, not 0.333333*x
        elif coefficient != 1:
            above.insert(0, self.constant(coefficient))
        numerator = self.chain(above)
        return self.make(op.DIV, numerator, self.chain(below)) if below else numerator

    def chain(self, factors: list[int]) -> int:
        node = factors[0]
        for factor in factors[1:]:
            node = self.make(op.MUL, node, factor)
        return node

    def power(self, base: int, exponent: int) -> int:
        node = base
        for step in bin(exponent)[3:]:
            node = self.make(op.SQUARE, node)
            if step == "1":
                node = self.make(op.MUL, node, base)
        return node
