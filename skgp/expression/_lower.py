"""The one walk behind every printed form, which turns guards into operations of their own.

A guard of the domain wraps the first argument in ``magnitude`` or ``clamp``. A guard against zero
turns ``div`` into ``protected_div``, and a stand-in becomes ``fill``. So a target knows names, and
neither codes nor guard bits.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

from skgp import _operators as op
from skgp.expression._categories import Label, reader_of
from skgp.expression._formula import Formula
from skgp.expression._primitive import Primitive

T = TypeVar("T")


class Target(Protocol[T]):
    def feature(self, column: int) -> T: ...
    def number(self, value: float) -> T: ...
    def membership(self, feature: T, labels: Sequence[Label]) -> T: ...
    def lookup(self, feature: T, table: Mapping[Label, float], typical: T) -> T: ...
    def call(self, name: str, *arguments: T) -> T: ...
    def primitive(self, primitive: Primitive, *arguments: T) -> T: ...


def lower(formula: Formula, target: Target[T]) -> T:
    """Build the formula in a target, with the guards that it marks."""
    labels, tables = formula.labels(), formula.tables()
    listed: list[Label] = []

    def visit(node: int, arguments: list[T]) -> T:
        code, guards = formula.codes[node], formula.guards[node]
        if ~code in formula.stand_ins and reader_of(formula.codes, node) is None:
            return target.call(
                "fill", target.feature(~code), target.number(formula.stand_ins[~code])
            )
        if code == op.LABEL:
            listed.append(labels[node])
            return arguments[0]
        if code == op.IN:
            members, listed[:] = tuple(listed), []
            return target.membership(arguments[0], members)
        if code == op.ENTRY:
            return arguments[0]
        if code == op.LOOKUP:
            return target.lookup(arguments[0], tables[node], arguments[1])
        if code <= op.CONST:
            return target.feature(~code) if code else target.number(formula.consts[node])
        if code >= op.FIRST_PRIMITIVE:
            return target.primitive(formula.primitives[op.primitive_index(code)], *arguments)
        operator = op.OPERATORS[code]
        if guards & op.DOMAIN:
            arguments[0] = target.call(operator.domain, arguments[0])
        return target.call("protected_" * bool(guards & op.ZERO) + operator.name, *arguments)

    return formula.walk(visit)


def within_limits(value: T, formula: Formula, target: Target[T]) -> T:
    """Hold a value within the formula's limits, if it has any."""
    if formula.limits is None:
        return value
    low, high = map(target.number, formula.limits)
    return target.call("min", target.call("max", value, low), high)
