"""The names of a formula's parameters, and the form that has none to spare."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from .. import _operators as op
from .._engine.forms import Form, children_of
from ..expression._formula import Formula
from .jacobian import OVERLAP, Jacobian, jacobian_of, norms, span_of


def constant_names(n: int, taken: Collection[str]) -> tuple[str, ...]:
    """``c0``, ``c1``, ..., with underscores after the ``c`` if such a name is taken."""
    prefix = "c"
    while not {f"{prefix}{i}" for i in range(n)}.isdisjoint(taken):
        prefix += "_"
    return tuple(f"{prefix}{i}" for i in range(n))


def compared_nodes(formula: Formula) -> set[int]:
    """Those inside a comparison, where a number has no derivative."""
    children = children_of(formula)
    inside = set[int]()
    for node in reversed(range(len(children))):
        if node in inside or formula.codes[node] in (op.LT, op.GT):
            inside.update(children[node])
    return inside


def with_printed_signs(formula: Formula, untouched: Collection[int] = ()) -> Formula:
    """Turn ``a + (-2)*x`` into ``a - 2*x``, as printing does, but for the ``untouched`` nodes."""
    codes = list(formula.codes)
    consts = list(formula.consts)
    children = children_of(formula)
    for node, code in enumerate(formula.codes):
        if code in (op.ADD, op.SUB):
            leading = children[node][1]
            while codes[leading] == op.MUL:
                leading = children[leading][0]
            if codes[leading] == op.CONST and consts[leading] < 0 and leading not in untouched:
                codes[node] = op.ADD + op.SUB - code
                consts[leading] = -consts[leading]
    return formula._replace(codes=codes, consts=consts)


def named_form(
    formula: Formula, keys: Sequence[int], given: Sequence[str] = (), is_strict: bool = False
) -> Form:
    """Name the parameters in the order and with the signs that they are printed with.

    Nodes of one key hold one parameter, and -1 is for the others. The first keys have the ``given``
    names. Any other threshold gets no name, since it has no standard error.
    """
    formula = with_printed_signs(
        formula, {n for n, key in enumerate(keys) if 0 <= key < len(given)}
    )
    compared = compared_nodes(formula)
    groups = [-1] * len(formula.codes)
    seen: dict[tuple[int, float], int] = {}
    for node, key in enumerate(keys):
        if 0 <= key < len(given):
            groups[node] = key
        elif key >= 0 and node not in compared:
            groups[node] = seen.setdefault((key, formula.consts[node]), len(given) + len(seen))
    names = (*given, *constant_names(len(seen), (*formula.feature_names, *given)))
    return Form.of(formula, groups, names, is_strict)


def without_redundant(form: Form, n_given: int, X: np.ndarray) -> tuple[Form, np.ndarray]:
    """Hold each number that only trades against others, as a factor beside ``a[subject]`` does.

    Returns the form, and which of its flat values it keeps. Numbers that only these rows leave open
    stay, as for collinear features: so the features are also crossed at random.
    """
    crossed = np.vstack([X, np.random.default_rng(0).permuted(X, axis=0)])
    jacobian = jacobian_of(form, crossed, form.values)[1].of_fitted(form)
    lengths = norms(jacobian.values.T)
    scaled = jacobian.values / np.where(lengths, lengths, 1.0)
    even = Jacobian(scaled, jacobian.places).weighted(1 / np.maximum(norms(scaled), 1e-300))
    null_space = span_of(even, form).null_space
    places = {
        symbol: form.spans[symbol].start
        for symbol in range(n_given, len(form.symbols))
        if symbol not in form.by_label and lengths[symbol]
    }
    held = []
    while spare := [s for s, place in places.items() if norms(null_space[place]) > OVERLAP]:
        # The roundest, and of those the last.
        held.append(min(reversed(spare), key=lambda s: len(f"{abs(form.typical[s]):.15g}")))
        # Only the directions that leave it as it is stay open.
        moved = null_space[places.pop(held[-1])]
        null_space = null_space - np.outer(null_space @ moved, moved) / (moved @ moved)
    is_kept = ~np.isin(form.symbol_of, held)
    for symbol in sorted(held, reverse=True):
        form = _without_symbol(form, symbol, n_given)
    return form, is_kept


def _without_symbol(form: Form, held: int, n_given: int) -> Form:
    given = form.symbols[:n_given]
    taken = *form.formula.feature_names, *given
    return replace(
        form,
        groups=[-1 if group == held else group - (group > held) for group in form.groups],
        symbols=(*given, *constant_names(len(form.symbols) - n_given - 1, taken)),
        by_label={symbol - (symbol > held): by for symbol, by in form.by_label.items()},
    )
