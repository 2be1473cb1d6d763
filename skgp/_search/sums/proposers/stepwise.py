"""Forward selection among the columns and their logarithms, as a start for a search."""

import numpy as np

from .... import _operators as op
from ...._engine.budget import untimed
from ...._engine.trees import Tree, Trees
from ...._kernels.pricing import AS_APPROXIMATION
from ..models import Skeleton
from ..problem import Problem

# A column adds nothing if those that were chosen explain all but this share of it.
_REDUNDANT = 1e-9


def stepwise(problem: Problem) -> list[Skeleton]:
    """The sum after each step, for as long as a term gains its price and finds room."""
    rules = problem.rules
    rows = problem.rows
    terms = [Tree.node(~j) for j in rules.features.tolist()]
    positive = rules.numbers[rules.box[rules.numbers, 0] > 0].tolist() * rules.allow(op.LOG)
    terms += [Tree.joined(Tree.node(~j), Tree.node(op.LOG)) for j in positive]
    trees = Trees.pack(terms)
    prices = 2 * problem.score.priced(trees).costs[:, AS_APPROXIMATION]
    roots = np.sqrt(rows.weights)
    columns = problem.points.outputs(trees, untimed)[:, : len(rows)]
    columns = columns / np.abs(columns).max(axis=1, keepdims=True)
    columns = (columns - (columns @ rows.weights)[:, None]) * roots
    columns = np.nan_to_num(columns / np.linalg.norm(columns, axis=1, keepdims=True))
    residuals = rows.centred * roots
    # Of each column, the squared length that the chosen ones leave.
    lengths = np.ones(len(terms))
    basis = np.empty((0, len(rows)))
    found = [Skeleton([], True)]
    while len(basis) < min(rules.max_terms, len(rows) // 3):
        shares = (columns @ residuals) ** 2 / lengths / (residuals @ residuals)
        gains = -len(rows) * np.log(np.maximum(1 - shares, 1e-300)) - prices
        best = int(np.where(lengths > _REDUNDANT, np.nan_to_num(gains), 0.0).argmax())
        longer = Skeleton([*found[-1].terms, terms[best]], True)
        is_new = lengths[best] > _REDUNDANT and gains[best] > 0
        if not (is_new and problem.admit(problem.packed([longer]))[0]):
            break
        found.append(longer)
        direction = columns[best] - basis @ columns[best] @ basis
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        residuals = residuals - (direction @ residuals) * direction
        lengths -= (columns @ direction) ** 2
    return found[1:]
