"""Laws that are a product of powers, times some function of one other such product.

In logarithms such a law curves in one direction only, and that direction has the exponents of the
inner product. So one quadratic regression finds it, however many features it takes.
"""

from dataclasses import dataclass

import numpy as np

from ...._engine.rows import Rows
from ...._engine.trees import Tree
from ..constraints.rules import Rules
from ..points import ONE
from ..problem import Problem
from .scouts import Detour
from .starts import logarithms, products_of_powers
from .views import View

_MAX_ROWS = 600
_ROWS_PER_NUMBER = 3
_DEGREE = 5
# The function must explain this share of what plain powers leave, and leave this share of all.
_OF_THE_REST = 0.5
_LEFT = 0.02
_N_COFACTORS = 4


@dataclass
class SingleIndex(Detour):
    shares = (0.2, 0.2)
    hope = 1.0

    def __post_init__(self) -> None:
        rows = self.problem.likelihood.objective.rows
        rows = rows.take(np.arange(min(len(rows), _MAX_ROWS)))
        self._inner, self._outer = find_single_index(rows, self.problem.rules)

    def has_views(self) -> bool:
        return bool(self._inner)

    def view(self, problem: Problem, rng: np.random.Generator) -> View:
        inner, outer = (
            options[rng.integers(len(options))] for options in (self._inner, self._outer)
        )
        return View(1, outer, [inner], is_relative=True)


def find_single_index(rows: Rows, rules: Rules) -> tuple[list[Tree], list[Tree]]:
    """The inner product and its reciprocal, and the likeliest outer ones."""
    features, logs, target = logarithms(rows, rules.features)
    p = len(features)
    if p < 2 or len(logs) < _ROWS_PER_NUMBER * (p + 1) * (p + 2) / 2:
        return [], []
    # Noise swamps the logarithm of a small target.
    roots = np.minimum(np.exp(target - np.quantile(target, 0.7)), 1) ** (1 / max(1, target.std()))

    def regress(*columns: np.ndarray) -> tuple[np.ndarray, float]:
        design = np.column_stack([*columns, np.ones(len(target))]) * roots[:, None]
        weights = np.linalg.lstsq(design, target * roots, rcond=None)[0]
        return weights, float(np.mean((design @ weights - target * roots) ** 2))

    upper = np.triu_indices(p)
    curvature = np.zeros((p, p))
    curvature[upper] = regress(logs, logs[:, upper[0]] * logs[:, upper[1]])[0][p:-1]
    levels, axes = np.linalg.eigh(curvature + curvature.T)
    direction = axes[:, np.abs(levels).argmax()]
    direction = direction / np.abs(direction).max()
    tries = [np.rint(direction * most) for most in (1, 2, 3, 4)]
    fits = [regress(logs, (logs @ inner)[:, None] ** np.arange(2, _DEGREE + 1)) for inner in tries]
    best = int(np.argmin([error * (1 + 0.05 * i) for i, (_, error) in enumerate(fits)]))
    inner = tries[best]
    weights, error = fits[best]
    if not error < min((1 - _OF_THE_REST) * regress(logs)[1], _LEFT * regress()[1]):
        return [], []

    # A power of the inner product can go into the function, which leaves the outer one open.
    used = np.flatnonzero(inner)
    nearest = [np.rint(2 * (weights[:p] - inner * weights[j] / inner[j])) / 2 for j in used]
    outers = np.unique([outer + inner * step for outer in nearest for step in (-1, 0, 1)], axis=0)
    outers = outers[np.argsort(np.abs(outers).sum(axis=1), kind="stable")[:_N_COFACTORS]]
    cofactors = products_of_powers(features, outers, rules)
    return products_of_powers(features, [inner, -inner], rules), cofactors or [ONE]
