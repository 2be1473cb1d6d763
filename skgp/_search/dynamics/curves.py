"""Rates that are a sparse polynomial plus a few curves, each times a monomial.

With a whole polynomial in the model, only the curves' inner constants are not linear, and variable
projection finds them. The terms are selected after that. A search that adds one term at a time
would rather extend a series.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from ... import _operators as op
from ..._engine.budget import untimed
from ..._engine.objective import Objective
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._kernels.pricing import AS_LAW
from ..sums.algebra.building import call
from ..sums.algebra.rewriting import Style
from ..sums.algebra.tidying import Tidier
from ..sums.archive import Archive, occurrences
from ..sums.models import Models, Skeleton, arguments_of
from ..sums.points import Points
from ..sums.problem import Problem
from ..sums.proposers.halving import halved
from ..sums.schedule import Proposer, Turn
from .equations import ONE, Shape
from .factors import complements, factors
from .holes import LEAST_ERROR, WeakProblem
from .products import MAX_PRODUCTS, products
from .reactions import Reactions, SubsetSearch, WeakSystem

_MAX_CURVES = 3
# Successive halving: the curves that each round tunes, and its steps. Then those that go on.
_ROUNDS = (64, 3), (16, 8)
_N_KEPT = 3
# Nats, for a weight.
_PER_TERM = 6.0


class _Library(NamedTuple):
    """Each factor times each cofactor, by cofactor and then by factor."""

    factors: Trees
    cofactors: list[Tree]
    columns: np.ndarray  # as the rows see them, of length 1
    forms: np.ndarray  # equal for those that differ only in their numbers
    prices: np.ndarray


class _Extension(NamedTuple):
    # The mean square that the first leaves.
    error: float
    # Lists of curves, the likeliest first.
    options: list[list[Tree]]


@dataclass
class Curves(Proposer):
    """Orthogonal least squares over a library. A curve is a factor times a monomial, its cofactor.

    The first turns start from whole polynomials, and each also from the best model.
    """

    weak: WeakProblem
    problem: Problem
    tidier: Tidier
    rng: np.random.Generator
    # The lists of curves whose terms have been selected, with their numbers to one digit.
    _tried: set[object] = field(default_factory=set)

    shares = 0.3, 0.3

    def suits(self, archive: Archive) -> bool:
        return not archive.is_solved and archive.rules.allow(op.CONST, op.ADD, op.MUL)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        turn.count(4)
        n = self.weak.X.shape[1]
        degrees = [d for d in (2, 1, 3) if 3 * comb(n + d, d) <= len(self.weak.target)] or [0]
        degree = degrees[turn.number % len(degrees)]
        found = list[list[Tree]]()
        # A flexible curve can pass for two plain ones, so each kind gets a path to itself.
        for kind in self._libraries if turn.number < len(degrees) else ():
            found += self._path(self._monomials(degree), kind, turn)
        terms, has_intercept = archive.models[archive.best]
        plain = [ONE] * has_intercept + [term for term in terms if Shape(term).is_monomial]
        curves = [call(op.MUL, term, ONE) for term in terms if not Shape(term).is_monomial]
        left_out = self.rng.integers(len(curves) or 1)
        kept = curves[:left_out] + curves[left_out + 1 :]
        for kind in self._libraries:
            found += self._extended(plain, kept, kind, turn).options
        plain += self._monomials(max(degree, degrees[0]))
        skeletons = []
        for curves in found:
            numbers = (f"{x:.0e}" for curve in curves for x in curve.consts if x)
            if (key := (Skeleton(curves, False).form, *sorted(numbers))) not in self._tried:
                self._tried.add(key)
                skeletons.append(self._selected(plain, curves))
        return self.problem.with_tuned([each for each in skeletons if each.terms], 15)

    def _path(self, plain: list[Tree], kind: _Library, turn: Turn) -> Iterator[list[Tree]]:
        """Add one curve after another, and choose the earlier ones anew beside it."""
        curves: list[Tree] = []
        before = np.mean(_apart(self.weak.target, self._basis(plain)) ** 2)
        for n_chosen in range(_MAX_CURVES):
            best = self._extended(plain, curves, kind, turn)
            for _ in range(n_chosen * bool(best.options)):
                again = self._extended(plain, best.options[0][1:], kind, turn)
                best = again if again.error < best.error else best
            yield from best.options
            # Noise is not halved by a few more columns.
            if not LEAST_ERROR**2 < best.error < before / 2:
                return
            before = best.error
            curves = best.options[0]

    def _extended(
        self, plain: list[Tree], curves: list[Tree], kind: _Library, turn: Turn
    ) -> _Extension:
        """The curves with one more. All the library is screened, and the likeliest are tuned."""
        # The inner constants will move too, so their derivatives count as columns.
        nudged = [tree for curve in curves for tree in _nudged(Shape(curve))]
        basis = self._basis([*plain, *curves, *nudged])
        if 2 * (basis.shape[1] + 2) > len(basis):
            return _Extension(np.inf, [])
        if not (screened := self._screened(basis, kind)):
            return _Extension(np.inf, [])
        turn.count(1 + len(screened) / 64, len(basis))
        alone = self._beside(basis)
        models = alone.packed([Skeleton([curve], False) for curve in screened])
        if not len(models := halved(alone, models, _ROUNDS, turn.budget)):
            return _Extension(np.inf, [])
        kept = np.argsort(alone.screen(models, untimed)[0], kind="stable")[:_N_KEPT]
        together = self._beside(self._basis(plain))
        models = together.packed([Skeleton([*curves, *models[j].terms], False) for j in kept])
        models = together.tuned(models, 12)
        scores, errors = together.screen(models, untimed)
        order = np.argsort(scores, kind="stable")[: np.isfinite(scores).sum()]
        error = errors[order[0]] ** 2 if len(order) else np.inf
        return _Extension(error, [list(models[j].terms) for j in order])

    def _screened(self, basis: np.ndarray, kind: _Library) -> list[Tree]:
        """The likeliest forms beside those columns, each at its best start."""
        factors, cofactors, columns, forms, prices = kind
        left = _apart(self.weak.target, basis)
        squares = 1 - np.sum((basis.T @ columns) ** 2, axis=0)
        gains = np.where(squares > 1e-12, (left @ columns) ** 2 / squares, 0.0)
        lengths = len(left) / 2 * np.log(np.maximum(left @ left - gains, 1e-300))
        order = np.argsort(lengths + prices, kind="stable")
        order = order[occurrences(forms[order]) == 0][: _ROUNDS[0][0]]
        pairs = (divmod(place, len(factors)) for place in order.tolist())
        return [call(op.MUL, factors[j], cofactors[i]) for i, j in pairs]

    def _selected(self, plain: list[Tree], curves: list[Tree]) -> Skeleton:
        """The best subset of the monomials, and of each curve's factor times any cofactor."""
        factors = [arguments_of(curve)[0] for curve in curves]
        factors += [other for factor in factors for other in complements(factor)]
        wider = [call(op.MUL, factor, x) for factor in factors for x in self._cofactors]
        terms = list({Shape(term).identity: term for term in [ONE, *plain, *wider]}.values())
        design = self._columns(terms)
        target = self.weak.target / LEAST_ERROR
        regression = WeakSystem(design.T @ design, target @ design, target @ target, len(target))
        singles = Reactions.of([[]] * len(terms), np.ones((1, len(terms)), bool))
        prices = np.full(len(singles.monomials), _PER_TERM)
        selection = SubsetSearch(regression, singles, prices, self._prices(Trees.pack(terms)))
        chosen = selection.search((), np.arange(len(prices)), self.rng).chosen
        best = singles.monomials[list(chosen)]
        return Skeleton(self.tidier.terms([terms[j] for j in best if j], Style.CLEARED), 0 in best)

    @cached_property
    def _cofactors(self) -> list[Tree]:
        return self._monomials(2 if self.weak.X.shape[1] <= 2 else 1)

    @cached_property
    def _libraries(self) -> list[_Library]:
        """The forms of two variables are many, and need fewer cofactors.

        A brief search has only the plainest kind.
        """
        fewer = self._monomials(1 if self.weak.X.shape[1] <= 3 else 0)
        cofactors = [self._cofactors, self._cofactors, fewer][: 3 if self.weak.effort == 1 else 1]
        kinds = zip(cofactors, factors(self.problem, self.rng), strict=False)
        return [self._library(trees, cofactors) for cofactors, trees in kinds if len(trees)]

    def _library(self, trees: Trees, cofactors: list[Tree]) -> _Library:
        values = self._at_nodes(trees)
        sums, distinct = np.unique(values.sum(axis=1), return_index=True)
        distinct = np.sort(distinct[np.isfinite(sums)])
        trees = trees.take(distinct)
        values = values[distinct].T
        scaled = (self._mixing * x for x in self._at_nodes(Trees.pack(cofactors)))
        columns = np.hstack([_unit(mixing @ values) for mixing in scaled])
        forms = np.unique([tree.codes.tobytes() for tree in trees], return_inverse=True)[1]
        forms = (forms + len(forms) * np.arange(len(cofactors))[:, None]).ravel()
        prices = np.tile(self._prices(trees), len(cofactors))
        return _Library(trees, cofactors, columns, forms, prices)

    @property
    def _mixing(self) -> np.ndarray:
        assert self.problem.points.mixing is not None
        return self.problem.points.mixing

    def _monomials(self, degree: int) -> list[Tree]:
        variables = range(self.weak.X.shape[1])
        return [ONE, *products(variables, self.problem.rules.codes, degree, MAX_PRODUCTS)]

    def _prices(self, terms: Trees) -> np.ndarray:
        return self.problem.score.priced(terms).costs[:, AS_LAW]

    def _at_nodes(self, terms: Trees) -> np.ndarray:
        """A row for each, which is NaN if the term fails the interval guard."""
        return self._points.outputs(terms, untimed)[:, : len(self.weak.X)]

    @cached_property
    def _points(self) -> Points:
        return replace(self.problem.points, mixing=None)

    def _columns(self, terms: list[Tree]) -> np.ndarray:
        return _unit(self._mixing @ self._at_nodes(Trees.pack(terms)).T)

    def _basis(self, terms: list[Tree]) -> np.ndarray:
        return orth(self._columns(terms), 1e-10) if terms else self._mixing[:, :0]

    def _beside(self, basis: np.ndarray) -> Problem:
        """The problem with those columns projected out."""
        target = _apart(self.weak.target, basis)
        rows = Rows(self.problem.rows.X, target, sigma=np.full(len(target), LEAST_ERROR))
        points = replace(self.problem.points, mixing=_apart(self._mixing, basis))
        return replace(self.problem.with_objective(Objective(rows)), points=points)


def _apart(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


def _nudged(shape: Shape) -> list[Tree]:
    numbers = shape.tree.consts[shape.free]
    return [shape.holding(numbers * (1 + 1e-5 * row)).tree for row in np.eye(len(numbers))]


def _unit(columns: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("rc,rc->c", columns, columns))
    return np.where((lengths > 0) & (lengths < np.inf), columns / lengths, 0.0)
