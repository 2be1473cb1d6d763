"""Make a finished formula read as a person would write it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from math import pi

import numpy as np

from ..._kernels import opcodes as op
from ...expression import Expression, Primitive
from ...expression._simplify import multiply_out, simplify
from ..evaluation import Evaluator
from ..polish import polish
from ..trees import Tree, Trees

# Only a fit this close can tell a round number from its neighbours.
_CLOSE_FIT = 2e-3


def simplified(
    tree: Tree, X: np.ndarray, primitives: tuple[Primitive, ...], rewrite: Callable = simplify
) -> Tree:
    names = tuple(map(str, range(X.shape[1])))
    expression = Expression._from_postfix(*tree, names, primitives=primitives, X=X)
    return Tree(*expression._rewritten(rewrite)._postfix(names, primitives))


def readable(formula: Tree, evaluator: Evaluator, max_size: int) -> Tree:
    """Round the constants, and multiply out the brackets if that reads no longer."""
    expanded = tidied(formula, evaluator, multiply_out)
    forms = (
        [formula]
        if len(expanded.codes) > max_size or expanded.equals(formula)
        else [formula, expanded]
    )
    compact, *others = (tidied(snapped(form, evaluator), evaluator) for form in forms)
    # One node to spare prefers 3*x**2 - 2*x + 1 to x*(3*x - 2) + 1.
    return next((form for form in others if _length(form) <= _length(compact) + 1), compact)


def _length(formula: Tree) -> int:
    """Nodes, and the significant digits that the constants print with."""
    mantissas = (
        f"{abs(c):.5e}".partition("e")[0] for c in formula.consts[formula.codes == op.CONST]
    )
    return len(formula.codes) + sum(len(m.replace(".", "").rstrip("0")) for m in mantissas)


def tidied(formula: Tree, evaluator: Evaluator, rewrite: Callable = simplify) -> Tree:
    """Simplify, unless rounding or the interval guard would make the formula worse."""
    simple = simplified(formula, evaluator.rows.X, evaluator.primitives, rewrite)
    before, after = replace(evaluator, scaling=False).score(Trees.pack([formula, simple])).fitness
    return simple if after <= before + 1e-9 * abs(before) + _rounding(evaluator) else formula


def snapped(formula: Tree, evaluator: Evaluator) -> Tree:
    """Round constants to 0, simple fractions or multiples of pi, one by one, where the fit allows.

    The others are refitted each time. A constant may cost what the BIC charges for it.
    """
    squares = replace(evaluator, scaling=False, loss="rmse", neighbourhood=None, weighted=False)
    rows = evaluator.rows

    def error(tree: Tree) -> float:
        return squares.score(Trees.pack([tree])).loss[0]

    if not error(formula) ** 2 <= _CLOSE_FIT * rows.spread**2:
        return formula
    free = list(np.flatnonzero(formula.codes == op.CONST))
    for place, value in sorted(
        _suggestions(formula), key=lambda s: abs(s[1] - formula.consts[s[0]])
    ):
        if place not in free or evaluator.budget.out_of_time:
            continue
        others, trial = [i for i in free if i != place], Tree(formula.codes, formula.consts.copy())
        trial.consts[place] = value
        allowed = error(formula) * len(rows) ** (0.5 / len(rows)) + _rounding(evaluator)
        if error(trial) > allowed:
            trial = polish(trial, squares, np.array(others, np.int64))
        if error(trial) <= allowed:
            formula, free = trial, others
    return formula


def _suggestions(formula: Tree) -> Iterator[tuple[int, float]]:
    for place in np.flatnonzero(formula.codes == op.CONST).tolist():
        value = formula.consts[place]
        yield place, 0.0
        for unit, denominator, tolerance in (
            (1, 1, 0.05),
            (1, 8, 0.01),
            (pi, 4, 3e-3),
            (1 / pi, 8, 3e-3),
        ):
            if abs(value) < 1e4:
                fraction = Fraction(value / unit).limit_denominator(denominator)
                simple = denominator == 1 or abs(fraction.numerator) <= 16
                if simple and fraction and abs(float(fraction) * unit / value - 1) < tolerance:
                    yield place, float(fraction) * unit
                    break


def _rounding(evaluator: Evaluator) -> float:
    if evaluator.loss == "canberra":
        return 1e-12
    return 1e-12 * evaluator.rows.spread + 1e-15 * abs(evaluator.rows.mean)
