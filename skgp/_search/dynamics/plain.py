"""Sparse polynomial systems, such as linear and mass-action networks, with all rates at once.

They are selected first on the weak form. Then they are selected on the sensitivities of the best
trajectories so far, which are as precise as the data allows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ..._engine.budget import Budget
from .equations import ONE, Filling, RateTerm, Shape, values_of
from .fitting import SystemFit
from .judging import PRICE_OF_A_TERM, Judge, Judged
from .products import products
from .reactions import Reactions, Subset, SubsetSearch, WeakSystem, cost_of
from .variational import linearised

# The normal equations are dense, with a column for each rate and monomial.
_MAX_COLUMNS = 3_000
# By degree, the most variables that get all its monomials.
_MAX_VARIABLES = {2: 14, 3: 5, 4: 2, 5: 1}
_MAX_ROUNDS = 6
# The rivals that a round integrates, and the nats that they may seem to be behind.
_N_RIVALS = 3
_CLOSE = 8.0
_FAR = 3.0


@dataclass
class PlainSearch:
    judge: Judge
    rng: np.random.Generator
    # Other terms than monomials, with their numbers held.
    curves: Sequence[Shape] = ()
    # The reactions that the last selection chose.
    _last: tuple[int, ...] = ()

    @property
    def is_feasible(self) -> bool:
        n_columns = len(self.judge.equations.holes) * len(self._shapes)
        return self.judge.is_direct and n_columns <= _MAX_COLUMNS

    def found(self, first: Judged, budget: Budget) -> Judged:
        """The weak form's choice is fitted even if no time is left."""
        best = first
        for terms in self._selected(self._weak_regression(), first.fit):
            if best is first or not (best.fit.is_exact or budget.out_of_time):
                best = self.judge.better(terms, best)
        return self.refined(best, budget)

    def refined(self, best: Judged, budget: Budget) -> Judged:
        for _ in range(_MAX_ROUNDS):
            if budget.out_of_time:
                break
            before = best
            regression = linearised(best.fit, self.judge.equations.sought, self._shapes)
            for terms in self._selected(regression, best.fit):
                if not budget.out_of_time:
                    best = self.judge.better(terms, best)
            if best.score > before.score - 1:
                break
        return best

    def is_recoverable(self, best: Judged) -> bool:
        """Whether the runs tell enough for a search to find the sparsest polynomial that fits.

        For k terms of p, that takes n > 2 k log(p / n) measurements (Donoho and Tanner, Counting
        Faces of Randomly Projected Polytopes). Here n counts the directions in which the weakest
        term shows above the noise. The p are the quadratic terms, or those of its degree.
        """
        terms = best.filled.terms
        places = {shape.key: j for j, shape in enumerate(self._shapes)}
        if not (terms and self.is_feasible and all(term.shape.key in places for term in terms)):
            return True
        own = np.array([places[term.shape.key] for term in terms])
        width = np.count_nonzero(self._degrees <= max(2, self._degrees[own].max()))
        gram = linearised(best.fit, self.judge.equations.sought, self._shapes[:width]).gram
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        columns = own + width * np.array([term.hole for term in terms])
        strength = np.min(lengths[columns] * [abs(term.weight) for term in terms])
        correlations = np.nan_to_num(gram / lengths / lengths[:, None])
        n = max(1, int(np.sum(np.linalg.eigvalsh(correlations) * strength**2 > 1)))
        return bool(n > 2 * len(terms) * np.log(len(gram) / n))

    @cached_property
    def _shapes(self) -> list[Shape]:
        """The monomials by degree, and then the curves."""
        holes = self.judge.equations.holes
        variables = np.unique(np.concatenate([np.empty(0, int), *holes]))
        n = len(variables)
        degree = max([1] + [d for d, most in _MAX_VARIABLES.items() if n <= most])
        monomials = [ONE, *products(variables, self.judge.codes, degree, _MAX_COLUMNS)]
        return [*map(Shape, monomials), *self.curves]

    @cached_property
    def _degrees(self) -> np.ndarray:
        """By shape. A curve counts as linear."""
        at_two = values_of(self._shapes, np.full((1, self.judge.equations.outer.n_variables), 2.0))
        is_monomial = np.array([shape.is_monomial for shape in self._shapes])
        return np.where(is_monomial, np.log2(at_two[0]), 1)

    @cached_property
    def _reactions(self) -> Reactions:
        equations = self.judge.equations
        reactants = [
            [hole for hole, state in enumerate(equations.sought) if state in shape.columns]
            for shape in self._shapes
        ]
        is_allowed = [[s.columns <= {*hole} for s in self._shapes] for hole in equations.holes]
        return Reactions.of(reactants, np.array(is_allowed), len(self.curves))

    @cached_property
    def _pools(self) -> list[np.ndarray]:
        """From the plainest kind of system to the most general. Flows conserve the data's totals.

        If it shows none, they conserve the sum of all the states.
        """
        reactions = self._reactions
        degrees = self._degrees[reactions.monomials]
        is_linear = degrees <= 1
        found = self.judge.weak.totals[:, self.judge.equations.sought]
        totals = found if len(found) else np.ones((1, found.shape[1]))
        is_flow = ~(totals[:, reactions.rates] * reactions.signs).sum(axis=2).any(axis=0)
        is_single = reactions.signs[:, 1] == 0
        is_quadratic = degrees <= 2
        kinds = [is_linear & is_flow, is_linear, is_flow & (len(found) > 0)]
        kinds += [is_quadratic & reactions.is_kinetic]
        kinds += [is_quadratic & is_single, is_single, degrees >= 0]
        pools = [np.flatnonzero(kind) for kind in kinds]
        return [*{tuple(pool): pool for pool in pools if len(pool)}.values()]

    def _selected(self, regression: WeakSystem, fit: SystemFit) -> list[Filling]:
        """The best, the best of each kind, and then the close rivals of the best.

        The regression is only approximate, and the more general kinds can fit its errors.
        """
        if not (regression.n_rows and np.isfinite(regression.gram.sum() + regression.total)):
            return []
        judge = self.judge
        n_terms = np.count_nonzero(self._reactions.signs, axis=1)
        prices = judge.price_of_constant(fit) + PRICE_OF_A_TERM * n_terms
        of_shapes = np.array([judge.price_of_shape(shape) for shape in self._shapes])
        selection = SubsetSearch(regression, self._reactions, prices, of_shapes)
        selection.fitted(self._last)
        # Each kind goes on from the one before, and the most general from the best of all.
        start: tuple[int, ...] = ()
        winners = []
        for pool in self._pools:
            if pool is self._pools[-1]:
                start = min(selection.met.values(), key=cost_of).chosen
            winners.append(selection.search(start, pool, self.rng))
            start = winners[-1].chosen
        best, *close = selection.leaders(_CLOSE)
        self._last = best.chosen
        # A kind that the data lacks leaves far more than those errors.
        winners = [winner for winner in winners if winner.cost < _FAR * best.cost]
        tried = {subset.chosen: subset for subset in [best, *winners, *close[:_N_RIVALS]]}
        return [self._terms(subset) for subset in tried.values()]

    def _terms(self, subset: Subset) -> Filling:
        monomials, rates, signs, _ = self._reactions
        return tuple(
            RateTerm(hole, sign * weight, self._shapes[monomials[j]], tie if signs[j, 1] else None)
            for tie, (j, weight) in enumerate(zip(subset.chosen, subset.weights, strict=True))
            for hole, sign in zip(rates[j].tolist(), signs[j].tolist(), strict=True)
            if sign
        )

    def _weak_regression(self) -> WeakSystem:
        weak = self.judge.weak
        parts = [weak.rows[state] for state in self.judge.equations.sought]
        monomials = values_of(self._shapes, weak.variables)
        designs = [part.apply(monomials) for part in parts]
        return WeakSystem(
            block_diag(*(design.T @ design for design in designs)),
            np.concatenate([p.target @ design for p, design in zip(parts, designs, strict=True)]),
            sum(part.target @ part.target for part in parts),
            sum(len(part.changes) for part in parts),
        )
