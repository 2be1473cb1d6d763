"""Saturating rates: sparse sums of monomials, and of monomials over ``x**n + K``.

With all the monomials in the model, only ``K`` is not linear, and variable projection finds it.
The terms are selected after that. A search that adds one at a time would rather extend a series.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.optimize import least_squares

from ... import _operators as op
from ..._engine.budget import Clock
from ..._engine.trees import Tree
from ..sums.algebra.building import call, operators_of
from ..sums.constraints.rules import Rules
from ..sums.models import Skeleton
from .equations import ONE, Shape, values_of
from .holes import WeakProblem
from .products import products
from .reactions import Reactions, SubsetSearch, WeakSystem

_MAX_VARIABLES = 5
_MAX_DENOMINATORS = 3
# Where a rate is half saturated, as a share of the variable's largest value.
_HALF_POINTS = np.geomspace(0.003, 3, 10)
# Nats, for a weight and for a node.
_PER_TERM = 6.0
_PER_NODE = 1.0


class _Denominator(NamedTuple):
    variable: int
    power: int


class _Tuned(NamedTuple):
    squares: float
    chosen: list[_Denominator]
    # The logarithms of their half points.
    logs: list[float]


def fractions(
    weak: WeakProblem, rules: Rules, precision: float, rng: np.random.Generator, clock: Clock
) -> list[Skeleton]:
    """The best sum with one denominator, with two, and so on. Rows are good to ``precision``."""
    n = weak.X.shape[1]
    if n > _MAX_VARIABLES or not rules.allow(op.CONST, op.ADD, op.MUL, op.DIV):
        return []
    scan = _Scan(weak, [ONE, *products(range(n), rules.codes, 2, 99)])
    found = []
    # A higher power can pass for two plain denominators, so those get a path to themselves.
    paths = (scan.path(powers, precision, clock) for powers in [(1,), (1, 2, 3, 4)])
    for _, chosen, logs in {tuple(fit.chosen): fit for path in paths for fit in path}.values():
        terms = list(scan.monomials)
        for (variable, power), log in zip(chosen, logs, strict=True):
            raised = products([variable], rules.codes, power, power)[-1]
            below = call(op.ADD, raised, float(np.exp(power * log)))
            terms += [call(op.DIV, above, below) for above in [*scan.monomials, raised]]
        terms = [term for term in terms if rules.allow(*operators_of(term))]
        found += _selected(weak, terms, precision, rng)
    return found


class _Scan:
    def __init__(self, weak: WeakProblem, monomials: list[Tree]) -> None:
        self.weak = weak
        self.monomials = monomials
        self.polynomials = weak.apply(values_of([*map(Shape, monomials)], weak.X))
        self.factors = np.column_stack([weak.X, np.ones(len(weak.X))])

    def path(self, powers: tuple[int, ...], precision: float, clock: Clock) -> Iterator[_Tuned]:
        """Add one denominator after another, and choose the earlier ones anew beside it."""
        n_rows = len(self.weak.target)
        left = self._residuals([], [])
        fit = _Tuned(left @ left, [], [])
        for n_chosen in range(1, _MAX_DENOMINATORS + 1):
            width = len(self.monomials) + n_chosen * self.factors.shape[1]
            if not fit.squares > precision**2 * n_rows or 2 * width > n_rows:
                return
            before = fit.squares
            fit = self._extended(fit.chosen, fit.logs, powers)
            if not np.isfinite(fit.squares):
                return
            for _ in range(2 * (n_chosen - 1)):
                clock()
                fit = min(fit, self._extended(fit.chosen[1:], fit.logs[1:], powers))
            yield fit
            # Noise is not halved by a few more columns.
            if fit.squares > before / 2:
                return

    def _extended(
        self, chosen: list[_Denominator], logs: list[float], powers: tuple[int, ...]
    ) -> _Tuned:
        """By the best further denominator. The likeliest on a grid of half points are tuned."""
        basis = self._basis(chosen, logs)
        left = self._residuals(chosen, logs)
        found = []
        for variable, power in product(range(self.weak.X.shape[1]), powers):
            x = self.weak.X[:, variable]
            halves = _HALF_POINTS * np.abs(x).max()
            gains = {}
            for log in np.log(halves[(x**power).min() + halves**power / 2 > 0]):
                columns = _unit(self._columns(_Denominator(variable, power), log))
                axes, sizes, _ = np.linalg.svd(columns - basis @ (basis.T @ columns), False)
                gains[log] = np.sum((left @ axes[:, sizes > 1e-9]) ** 2)
            if gains:
                log = max(gains, key=gains.__getitem__)
                found.append((gains[log], _Denominator(variable, power), log))
        likeliest = sorted(found, reverse=True)[:3]
        fits = (self._tuned([*chosen, new], [*logs, log]) for _, new, log in likeliest)
        return min(fits, default=_Tuned(np.inf, chosen, logs))

    def _tuned(self, chosen: list[_Denominator], logs: list[float]) -> _Tuned:
        def residuals(moves: np.ndarray) -> np.ndarray:
            return self._residuals(chosen, list(moves + logs))

        fit = least_squares(residuals, np.zeros(len(logs)), bounds=(-3, 3), ftol=1e-4, max_nfev=15)
        return _Tuned(2 * fit.cost, chosen, list(fit.x + logs))

    def _residuals(self, chosen: list[_Denominator], logs: list[float]) -> np.ndarray:
        basis = self._basis(chosen, logs)
        return self.weak.target - basis @ (self.weak.target @ basis)

    def _basis(self, chosen: list[_Denominator], logs: list[float]) -> np.ndarray:
        columns = [self.polynomials, *map(self._columns, chosen, logs)]
        return orth(_unit(np.hstack(columns)), 1e-10)

    def _columns(self, denominator: _Denominator, log: float) -> np.ndarray:
        variable, power = denominator
        below = self.weak.X[:, variable] ** power + np.exp(power * log)
        return self.weak.apply(self.factors / below[:, None])


def _unit(columns: np.ndarray) -> np.ndarray:
    return np.nan_to_num(columns / np.linalg.norm(columns, axis=0), posinf=0.0, neginf=0.0)


def _selected(
    weak: WeakProblem, terms: list[Tree], precision: float, rng: np.random.Generator
) -> list[Skeleton]:
    """The first term is the intercept."""
    design = _unit(weak.apply(values_of([*map(Shape, terms)], weak.X)))
    target = weak.target / precision
    regression = WeakSystem(design.T @ design, target @ design, target @ target, len(target))
    singles = Reactions.of([[]] * len(terms), np.ones((1, len(terms)), bool))
    prices = np.full(len(singles.monomials), _PER_TERM)
    selection = SubsetSearch(
        regression, singles, prices, _PER_NODE * np.array([t.size for t in terms])
    )
    best = singles.monomials[list(selection.search((), np.arange(len(prices)), rng).chosen)]
    return [Skeleton([terms[j] for j in best if j], 0 in best)] if len(best) else []
