"""Which numbers of a formula are constants with names, and which are part of its form."""

from collections.abc import Collection, Hashable
from math import isclose, pi

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form, children_of, summands_of
from ..._engine.trees import CLIPPING_NODES, renumbered
from ...expression._formula import Formula
from .linear import decomposed


def constant_names(n: int, features: Collection[str]) -> tuple[str, ...]:
    """``c0``, ``c1``, ..., with underscores after the ``c`` if a feature has such a name."""
    prefix = "c"
    while not {f"{prefix}{i}" for i in range(n)}.isdisjoint(features):
        prefix += "_"
    return tuple(f"{prefix}{i}" for i in range(n))


def compared_nodes(formula: Formula) -> set[int]:
    children = children_of(formula)
    inside = set[int]()
    for node in reversed(range(len(children))):
        if node in inside or formula.codes[node] in (op.LT, op.GT):
            inside.update(children[node])
    return inside


def numbered_form(formula: Formula, fixed: Collection[int] = (), is_given: bool = False) -> Form:
    """Name the numbers as they are printed, but for thresholds and the ``fixed`` nodes.

    Two numbers are one constant only where they have one place in equal subtrees, as in
    ``x**n/(x**n + k)``. Simple ones, and the round ones that a user types, are easily equal by
    chance, so they must be in one term too.
    """
    formula, children = _with_printed_signs(formula), children_of(formula)
    skipped = compared_nodes(formula).union(fixed)
    starts = list(range(len(children)))
    parents = [len(children) - 1] * len(children)
    for node, below in enumerate(children):
        for child in below:
            starts[node] = min(starts[node], starts[child])
            parents[child] = node
    # Clipping wraps the sum, whose terms are still terms.
    n_inner = len(children) - CLIPPING_NODES * _looks_clipped(formula)
    terms = summands_of(formula._replace(codes=formula.codes[:n_inner]))
    term_of = {node: index for index, nodes in enumerate(terms) for node in nodes}
    groups = [-1] * len(children)
    seen = dict[Hashable, int]()
    for node, (code, value) in enumerate(zip(formula.codes, formula.consts, strict=True)):
        if code == op.CONST and node not in skipped:
            is_round = _is_simple(value) or (is_given and float(f"{value:.3g}") == value)
            around = slice(starts[parents[node]], parents[node] + 1)
            key: Hashable = term_of.get(node, -node) if is_round else None, node - around.start
            key = key, *formula.codes[around], *formula.consts[around]
            groups[node] = seen.setdefault(key, len(seen))
    return Form.of(formula, groups, constant_names(len(seen), formula.feature_names), is_given)


def found_form(formula: Formula, X: np.ndarray, weights: np.ndarray, is_clipped: bool) -> Form:
    """The numbers that a search fitted. Roots' exponents and the limits of clipping are not."""
    codes = formula.codes
    last = len(formula.codes) - 1
    fixed = {last - 1, last - 3} if is_clipped and _looks_clipped(formula) else set()
    exponents = (n for n in range(last) if codes[n : n + 2] == [op.CONST, op.POW])
    fixed |= {n for n in exponents if _is_whole(6 * formula.consts[n])}
    return _without_idle(numbered_form(formula, fixed), (), X, weights)


def template_form(
    formula: Formula,
    numbers: np.ndarray,
    names: tuple[str, ...],
    X: np.ndarray,
    weights: np.ndarray,
) -> Form:
    """``numbers`` counts the constants by node: first those with ``names``, then the holes'."""
    numbers = np.append(numbers, np.full(len(formula.codes) - len(numbers), -1))
    numbers[[node for node in compared_nodes(formula) if numbers[node] >= len(names)]] = -1
    groups = renumbered(numbers)
    form = Form.of(formula, groups.tolist(), [""] * (groups.max() + 1))
    return _without_idle(form, names, X, weights)


def _without_idle(form: Form, names: tuple[str, ...], X: np.ndarray, weights: np.ndarray) -> Form:
    """Fix the simple numbers that only set the scale of others, as the 1 in ``2.1*x/(1 + 0.3*x)``.

    The first constants keep ``names``, and the rest are named anew.
    """
    kept = list(range(len(form.symbols)))
    simple = [
        j for j in kept[len(names) :] if _is_simple(form.typical[j]) and j not in form.by_label
    ]
    if simple:
        slopes = form.linearised(X, form.values[None], kept)[1][0].T * np.sqrt(weights)[:, None]
        undetermined = decomposed(slopes).undetermined
    for constant in sorted(reversed(simple), key=lambda j: abs(form.typical[j]) != 1):
        if undetermined[kept.index(constant)] and len(X) > len(kept):
            kept.remove(constant)
            undetermined = decomposed(slopes[:, kept]).undetermined
    new = {symbol: place for place, symbol in enumerate(kept)}
    names += constant_names(len(kept) - len(names), (*form.formula.feature_names, *names))
    by_label = {new[symbol]: own for symbol, own in form.by_label.items()}
    return Form(form.formula, [new.get(j, -1) for j in form.groups], names, by_label=by_label)


def _is_simple(value: float) -> bool:
    multiples = 24 * value, 12 * value / pi, 24 * value * pi
    return 0 < abs(value) <= 16 * pi and any(map(_is_whole, multiples))


def _is_whole(value: float) -> bool:
    return isclose(value, np.rint(value), rel_tol=1e-13)


def _looks_clipped(formula: Formula) -> bool:
    return formula.codes[-CLIPPING_NODES:] == [op.CONST, op.MAX, op.CONST, op.MIN]


def _with_printed_signs(formula: Formula) -> Formula:
    """Turn ``a + (-2)*x`` into ``a - 2*x``, as printing does."""
    codes = list(formula.codes)
    consts = list(formula.consts)
    children = children_of(formula)
    for node, code in enumerate(formula.codes):
        if code in (op.ADD, op.SUB):
            leading = children[node][1]
            while codes[leading] == op.MUL:
                leading = children[leading][0]
            if codes[leading] == op.CONST and consts[leading] < 0:
                codes[node] = op.ADD + op.SUB - code
                consts[leading] = -consts[leading]
    return formula._replace(codes=codes, consts=consts)
