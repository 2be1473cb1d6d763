"""The derivative of a formula, by the chain rule over the table of operators."""

import math
from functools import cache
from typing import NamedTuple

from skgp import _operators as op
from skgp.expression._formula import MAX_NODES, Formula
from skgp.expression._names import brief
from skgp.expression._parse import parse
from skgp.expression._simplify import simplify

# With these, an argument can be exactly 0 over a whole region, and not just at a point.
_PIECEWISE = (op.MIN, op.MAX, op.LT, op.GT, op.IN, op.IS_MISSING, op.LOOKUP)


class _SharedTree(NamedTuple):
    """A tree whose subtrees may be shared, so that its size is known before it is written out."""

    code: int
    value: float
    guards: int
    may_fire: int
    children: tuple["_SharedTree", ...]
    size: int
    is_piecewise: bool


def _node(
    code: int, *children: _SharedTree, value: float = 0.0, guards: int = 0, may_fire: int = 0
) -> _SharedTree:
    is_piecewise = (
        code in _PIECEWISE or guards & op.ZERO > 0 or any(c.is_piecewise for c in children)
    )
    size = 1 + sum(child.size for child in children)
    return _SharedTree(code, value, guards, may_fire, children, size, is_piecewise)


@cache
def _rule(text: str) -> Formula:
    return parse(text, ("a", "b"), {})


def _applied(text: str, *arguments: _SharedTree, meets_zero: bool = False) -> _SharedTree:
    """Fill in a rule. If it ``meets_zero``, no other factor may be moved into its quotients."""
    rule = _rule(text)

    def visit(node: int, children: list[_SharedTree]) -> _SharedTree:
        code = rule.codes[node]
        if code < 0:
            return arguments[~code]
        may_fire = op.ZERO * (meets_zero and code == op.DIV)
        return _node(code, *children, value=rule.consts[node], may_fire=may_fire)

    return rule.walk(visit)


def diff(formula: Formula, feature: str) -> Formula:
    """Return the simplified partial derivative."""
    if not isinstance(feature, str) or feature not in formula.feature_names:
        raise ValueError(
            f"`feature` must be one of {brief(formula.feature_names)}, not {brief(feature)}."
        )
    column = formula.feature_names.index(feature)
    if column in formula.categories:
        raise ValueError(f"{feature!r} is a category, so there is no derivative by it.")
    may_fire = formula.with_guards("auto").guards

    def visit(
        node: int, below: list[tuple[_SharedTree, _SharedTree | None]]
    ) -> tuple[_SharedTree, _SharedTree | None]:
        """Return a subtree and its derivative, which is None where it is 0."""
        code, guards = formula.codes[node], formula.guards[node]
        arguments = [argument for argument, _ in below]
        tree = _node(
            code, *arguments, value=formula.consts[node], guards=guards, may_fire=may_fire[node]
        )
        if all(inner is None for _, inner in below):
            return tree, _node(op.CONST, value=1.0) if code == ~column else None
        if code >= op.FIRST_PRIMITIVE:
            name = formula.primitives[op.primitive_index(code)].name
            raise ValueError(f"The derivative of the primitive {name!r} is not known.")
        is_held = bool(
            guards & op.ZERO or (may_fire[node] & op.ZERO and arguments[-1].is_piecewise)
        )
        meets_zero = is_held or not op.OPERATORS[code].guards & op.ZERO
        total = None
        for text, (_, inner) in zip(op.OPERATORS[code].derivatives, below, strict=True):
            if inner is not None and text != "0":
                term = _node(op.MUL, _applied(text, *arguments, meets_zero=meets_zero), inner)
                total = term if total is None else _node(op.ADD, total, term)
        if (
            total is not None and is_held
        ):  # Where the guard against zero acts, the value is constant.
            total = _applied("(abs(a) > 0)*b", arguments[-1], total)
        return tree, total

    whole, root = formula.walk(visit)
    if root is None:
        root = _node(op.CONST)
    elif formula.limits:  # Beyond a limit, the prediction is constant.
        low, high = (_node(op.CONST, value=limit) for limit in formula.limits)
        is_beyond = _node(op.ADD, _node(op.LT, whole, low), _node(op.GT, whole, high))
        root = _applied("(1 - a)*b", is_beyond, root)
    if root.size > MAX_NODES:
        raise ValueError(f"The derivative would pass the limit of {MAX_NODES:,} nodes.")
    nodes, pending = [], [root]
    while pending:
        nodes.append(pending.pop())
        pending += nodes[-1].children
    nodes.reverse()
    result = formula._replace(
        codes=[node.code for node in nodes],
        consts=[node.value for node in nodes],
        guards=[node.guards for node in nodes],
        fallback=math.nan,  # the training mean is no value for a slope
        guards_known=False,
        limits=None,
    )
    return simplify(result, [node.may_fire for node in nodes])
