"""Finalists for a hole: the sums that SymbolicRegressor finds for local rates, and their terms.

SymbolicRegressor takes no linear operator over its rows. So it sees each test function's mean rate
at its mean state, and its terms are then weighed in the weak form itself, beside plain products.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement, islice
from typing import Any

import numpy as np
from scipy import sparse

from ... import _operators as op
from ..._engine.trees import Tree
from ..._search.dynamics.equations import ONE, Shape
from ..._search.dynamics.holes import Sum, WeakProblem
from ..._search.dynamics.system import System
from ...expression import Expression
from ..sums.symbolic import SymbolicRegressor

_MAX_PRODUCTS, _MAX_TERMS, _MAX_TERM_SIZE, _BEAM, _N_FINALISTS = 120, 7, 15, 12, 8
_PRICES = op.by_code("price", 0.0)


def finalists(problem: WeakProblem, **settings: Any) -> list[Sum]:
    X, target = problem.X, problem.target
    trees = [ONE, *islice(_products(X.shape[1], "mul" in settings["function_set"]), _MAX_PRODUCTS)]
    trees += [term for found in _front(problem, settings) for term in _terms_of(found)]
    shapes = [Shape(tree) for tree in trees if tree.size <= _MAX_TERM_SIZE]
    # Of each shape, the first two sets of numbers are enough.
    keys = [shape.key for shape in shapes]
    shapes = [s for j, s in enumerate(shapes) if keys[:j].count(s.key) <= (len(s.free) > 0)]
    values = System(tuple(shape.tree for shape in shapes), X.shape[1], ()).rates_at(X.T, ())
    columns = problem.apply(np.column_stack([value + 0 * X[:, 0] for value in values]))
    lengths = np.linalg.norm(columns, axis=0)
    columns = np.nan_to_num(columns / lengths, posinf=0.0, neginf=0.0)
    codes = [shape.tree.codes for shape in shapes]
    prices = np.array(
        [_PRICES[c[c > 0]].sum() + (c < 0).sum() * np.log(X.shape[1] + 1) for c in codes]
    )
    prices += (2 + np.log(len(target)) / 2) * np.array([1 + len(shape.free) for shape in shapes])
    sums = []
    for members in _subsets(columns, target, prices):
        weights = np.linalg.lstsq(columns[:, members], target, rcond=None)[0] / lengths[members]
        sums.append([(float(w), shapes[j].tree) for w, j in zip(weights, members, strict=True)])
    return sums


def _products(n_variables: int, multiplies: bool) -> Iterator[Tree]:
    for degree in (1, 2, 3) if multiplies else (1,):
        for factors in combinations_with_replacement(range(n_variables), degree):
            parts: list[int] = []
            for j in dict.fromkeys(factors):
                power = factors.count(j)
                nodes = [~j, *[op.SQUARE] * (power > 1), *[~j, op.MUL] * (power > 2)]
                parts += nodes + [op.MUL] * bool(parts)
            yield Tree(np.array(parts, np.int32), np.zeros(len(parts)))


def _front(problem: WeakProblem, settings: dict[str, Any]) -> list[Expression]:
    """Likeliest first."""
    integrals = sparse.vstack([part.integrals for part in problem.parts])
    areas, masses = (np.asarray(m.sum(axis=1)).ravel() for m in (integrals, abs(integrals)))
    rows = np.abs(areas) > masses / 2
    if rows.sum() < 5:
        return []
    X = (abs(integrals) @ problem.X / masses[:, None])[rows]
    y = (np.concatenate([part.changes for part in problem.parts]) / areas)[rows]
    search = SymbolicRegressor(**settings).fit(X, y)
    return [search.expression_, *(record.expression for record in search.pareto_front_)]


def _terms_of(expression: Expression) -> list[Tree]:
    """The summands with brackets multiplied out, without their signs and weights."""
    codes, consts = expression._codes, expression._consts

    def visit(node: int, below: list[tuple[Tree, list[Tree]]]) -> tuple[Tree, list[Tree]]:
        code, own = codes[node], Tree.node(codes[node], consts[node])
        whole = Tree.joined(*(tree for tree, _ in below), own)
        if code in (op.ADD, op.SUB, op.NEG):
            terms = [term for _, terms in below for term in terms]
        elif code == op.MUL:
            terms = [_times(a, b) for a in below[0][1] for b in below[1][1]]
        elif code == op.DIV:
            terms = [Tree.joined(term, below[1][0], own) for term in below[0][1]]
        else:
            terms = [ONE if code == op.CONST else whole]
        return whole, terms[: 2 * _MAX_TERMS]

    return expression._formula.walk(visit)[1]


def _times(a: Tree, b: Tree) -> Tree:
    return b if a is ONE else a if b is ONE else Tree.joined(a, b, Tree.node(op.MUL))


def _subsets(columns: np.ndarray, target: np.ndarray, prices: np.ndarray) -> list[list[int]]:
    """The best of each length, and then the best of the rest, by a beam search."""
    n, beam = len(target), [frozenset[int]()]
    scores = {beam[0]: n / 2 * np.log(target @ target + 1e-300)}
    leaders = []
    for _ in range(min(_MAX_TERMS, n // 2)):
        grown: dict[frozenset[int], float] = {}
        for members in beam:
            basis = np.linalg.qr(columns[:, sorted(members)])[0]
            rest, left = (own - basis @ (basis.T @ own) for own in (columns, target))
            squares = (rest**2).sum(axis=0)
            errors = np.maximum(left @ left - (left @ rest) ** 2 / squares, 1e-3 * n)
            own = n / 2 * np.log(errors) + prices + prices[list(members)].sum()
            grown |= {members | {int(j)}: own[j] for j in np.flatnonzero(squares > 1e-12)}
        beam = sorted(grown, key=grown.__getitem__)[:_BEAM]
        scores |= {members: grown[members] for members in beam}
        leaders += beam[:1]
    ranked = sorted(scores, key=scores.__getitem__)
    chosen = dict.fromkeys([*ranked[:3], *sorted(leaders, key=scores.__getitem__)[:4], *ranked])
    return [sorted(members) for members in chosen][:_N_FINALISTS]
