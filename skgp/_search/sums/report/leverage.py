"""The rows that a model meets only because they have set its numbers.

The search's leave-one-out errors allow for the weights alone. An inner constant can put a pole or
a steep rise at one row, which then seems foreseen.
"""

import numpy as np

from ...._engine.budget import untimed
from ...._engine.polish import linearised
from ..archive import Archive

# The other rows have next to no say in the prediction of a row of this leverage.
_ALONE = 0.99


def sets_its_own_prediction(archive: Archive, index: int) -> np.ndarray:
    """For each row, by the hat matrix of the Jacobian in all the member's fitted numbers."""
    problem = archive.problem
    formula = archive.model(index).sum
    numbers = problem.score.numbered(formula)
    if numbers.max() < 0:
        return np.zeros(len(problem.rows), bool)
    weighted = problem.likelihood.weighted
    differences = linearised(formula, numbers, problem.engine.unguarded, weighted, untimed)[1]
    columns = differences / np.abs(differences).max(axis=1, keepdims=True)
    columns = np.nan_to_num(columns * np.sqrt(problem.rows.weights))
    axes, sizes, _ = np.linalg.svd(columns.T, full_matrices=False)
    return (axes[:, sizes > 1e-7 * sizes[0]] ** 2).sum(axis=1) > _ALONE
