"""Sparse sums of plain terms, by orthogonal least squares over a library.

Smooth terms are so alike that a greedy choice soon takes a wrong one. So a few choices are kept,
pairs are tried too, and a whole polynomial may stand in the sum until the other terms are known.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import comb
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.budget import untimed
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ...._kernels.evidence import SPARE_ROWS
from ...._kernels.prior import PRIOR
from ...._kernels.regression import TRAINING
from ..algebra.building import call
from ..algebra.factoring import Factoring
from ..algebra.relations import EXACT, HOPELESS, INDEPENDENT, PRICE, triangle_of
from ..algebra.rewriting import Style
from ..algebra.spelling import Unspellable
from ..algebra.tidying import Tidier
from ..archive import Archive, is_first_of_run
from ..models import Models, Skeleton
from ..points import ONE
from ..problem import Problem
from ..schedule import Proposer, Turn
from .library import factors, monomials_up_to
from .sample import Sample, has_law
from .waves import waves

_ROWS = 128
_MAX_FEATURES = 6
_MAX_TERMS = 32
_FEW_TERMS = 4
_VERY_CLOSE = 1e-8
_ROUNDS = 6
# The sums that go on from a round, and the single terms and the pairs that each tries.
_BEAM = 3
_SINGLES = 6
_PAIRS = 4
# Pairs are sought among so many of the best terms, and the functions as they are.
_PAIRED = 150
_STEPS = 8
# A law's terms lower the error to this share at least. Mutation finds those that do less.
_PROGRESS = 0.7


@dataclass
class SparseSums(Proposer):
    """Its turns start from a polynomial, from nothing, and from the terms of a good model."""

    tidier: Tidier

    shares = 0.01, 0.2
    hope = 1.0
    outlay = 20.0

    def suits(self, archive: Archive) -> bool:
        rules = archive.rules
        return (
            has_law(archive, _MAX_FEATURES)
            and rules.allow(op.CONST, op.ADD, op.MUL)
            and rules.max_terms > 1
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        sample = Sample.of(archive, _ROWS, _MAX_FEATURES, rng)
        pursuit = _Pursuit(whole, sample, turn)
        found = []
        if turn.number % 3 == 0:
            p = len(sample.features)
            degree = max((d for d in range(4) if 5 * comb(p + d, d) <= len(sample.y)), default=0)
            degree -= turn.number % 2
            found += pursuit.search(monomials_up_to(degree, sample.features, whole.rules), [])
        start = found[0].terms if found else []
        if turn.number % 3 == 2:
            start = list(archive.models[rng.choice(archive.leaders[-4:])].terms)
        if not found or EXACT <= found[0].error < PRIOR.loose_fit:
            found += pursuit.search([], start)
        # Many terms may only imitate a few.
        if found and len(start) > _FEW_TERMS and min(each.error for each in found) < _VERY_CLOSE:
            found += pursuit.search([], [])
        found.sort(key=pursuit.length)
        close = [each for each in found[:4] if each.error < PRIOR.loose_fit]
        models = whole.tuned(whole.packed([each.skeleton for each in close]), 20)
        turn.count(len(close), len(whole.rows))
        if not close:
            return models
        respelt = whole.with_tuned(list(self._respelt(whole, models.take(np.arange(1)))), 12)
        turn.found.append(models := Models.concatenate([models, respelt]))
        return models

    def _respelt(self, problem: Problem, models: Models) -> Iterator[Skeleton]:
        """With like terms collected, and common factors taken out."""
        results = problem.assess(models, untimed)
        model = problem.model(models[0], results.weights[0], 0.0)
        speller = self.tidier.speller
        yield self.tidier.tidied(model.skeleton)
        # Its numbers may be too large or too small to multiply.
        with suppress(Unspellable, ArithmeticError):
            total = self.tidier.algebra(Style.EXPANDED).read(model.sum)
            total = Factoring(speller, 1e-7).shortest(total)
            yield Skeleton([speller.product(1.0, m) for m in total if m], () in total)


class _SparseSum(NamedTuple):
    terms: list[Tree]
    has_intercept: bool
    # As a share of the variance.
    error: float

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.terms, self.has_intercept)


class _Pursuit:
    def __init__(self, whole: Problem, sample: Sample, turn: Turn) -> None:
        self.turn = turn
        weights = sample.relative_weights if turn.number % 2 else sample.weights
        rows = Rows(whole.rows.X[sample.rows], sample.y, weights)
        rules = replace(whole.rules, max_size=4 * _MAX_TERMS, directions=None)
        self.problem = whole.derived(rows, rules)
        self.roots = np.sqrt(rows.weights)
        self.target = self.roots * rows.centred / (rows.variance**0.5 or 1.0)
        self.features = [Tree.node(~j) for j in sample.features]
        pairs = zip(sample.features.tolist(), sample.X.T, strict=True)
        self.factors, self.factor_values = self._sound(
            [tree for j, x in pairs for tree in factors(j, x, rules)]
        )
        degree = 2 if len(self.features) <= 3 else 1
        self.cofactors = [ONE, *monomials_up_to(degree, sample.features, rules)]

    def length(self, total: _SparseSum) -> float:
        nodes = sum(term.size for term in total.terms)
        n_terms = len(total.terms) + total.has_intercept / 2
        return float(len(self.target) * np.log(max(total.error, EXACT)) + PRICE * n_terms + nodes)

    def search(self, fixed: list[Tree], start: list[Tree]) -> list[_SparseSum]:
        """The likeliest sums, the best first. The fixed terms can be dropped only at the end."""
        beam = [start]
        found = list[_SparseSum]()
        least = 1.0
        for _ in range(_ROUNDS):
            children = [[*terms, *new] for terms in beam for new in self._additions(fixed + terms)]
            ranked = self._tuned(fixed, children, _STEPS)
            pruned = [self._pruned(fixed + terms, len(fixed)) for terms in ranked[: 2 * _BEAM]]
            pruned.sort(key=self.length)
            if not pruned:
                break
            lengths = np.array([self.length(total) for total in pruned])
            kept = [pruned[i] for i in np.flatnonzero(is_first_of_run(lengths, 1e-3))[:_BEAM]]
            beam = [total.terms[len(fixed) :] for total in kept]
            found += kept
            error = kept[0].error
            if not EXACT <= error < _PROGRESS * least or (fixed and error > HOPELESS):
                break
            least = error
        found = sorted(found, key=self.length)[:_BEAM]
        if not (found and found[0].error < PRIOR.loose_fit):
            return found
        ranked = self._tuned(fixed, [total.terms[len(fixed) :] for total in found], 25)
        found = sorted((self._pruned(fixed + terms, 0) for terms in ranked), key=self.length)
        # A term may only make up for another's inner constant, which no linear fit shows.
        while found and len(terms := found[0].terms) > 1:
            fewer = [terms[:j] + terms[j + 1 :] for j in range(len(terms))]
            shorter = [self._pruned(rest, 0) for rest in self._tuned([], fewer, 15)[:1]]
            if not (shorter and self.length(shorter[0]) < self.length(found[0])):
                break
            found = shorter + found
        return found

    def _values(self, trees: list[Tree]) -> np.ndarray:
        """A row for each, of at most 1 in size."""
        values = self.problem.points.outputs(Trees.pack(trees), untimed)[:, : len(self.roots)]
        return values / np.abs(values).max(axis=1, keepdims=True)

    def _sound(self, trees: list[Tree]) -> tuple[list[Tree], np.ndarray]:
        values = self._values(trees)
        kept = np.flatnonzero(np.isfinite(values).all(axis=1))
        return [trees[i] for i in kept], values[kept]

    def _additions(self, terms: list[Tree]) -> list[list[Tree]]:
        """The likeliest new terms and pairs of them. A term is a factor times a base."""
        if len(terms) + 2 > _MAX_TERMS:
            return []
        # The inner constants will move too, so their derivatives count as columns.
        columns = self._sound([ONE, *terms, *self._nudged(terms)])[1] * self.roots
        axes, sizes, _ = np.linalg.svd(columns.T / np.linalg.norm(columns, axis=1), False)
        basis = axes[:, sizes > 1e-11].T
        residuals = self.target - basis @ self.target @ basis
        bases, base_values = self._sound([*self.cofactors, *_without_monomials(terms)])
        base_values *= self.roots
        against = np.vstack([basis, residuals])
        products = (against[None] * base_values[:, None]) @ self.factor_values.T
        squares = base_values**2 @ self.factor_values.T**2
        apart = squares - np.einsum("bkf,bkf->bf", products[:, :-1], products[:, :-1])
        gains = np.where(apart > INDEPENDENT * squares, products[:, -1] ** 2 / apart, 0.0)
        self.turn.count(1 + products.size * len(residuals) / 1e7)

        def term(place: int) -> Tree:
            base, factor = divmod(place, len(self.factors))
            return call(op.MUL, bases[base], self.factors[factor]) if base else self.factors[factor]

        order = np.argsort(-gains.ravel(), kind="stable")[:_PAIRED]
        order = order[is_first_of_run(-gains.ravel()[order], 1e-12 * gains.max())]
        singles = [[term(place)] for place in order[:_SINGLES] if gains.flat[place] > 0]
        places = np.union1d(order, np.flatnonzero(gains[0])[:_PAIRED])
        rows, factors = np.divmod(places, len(self.factors))
        candidates = base_values[rows] * self.factor_values[factors]
        pairs = _best_pairs(candidates - candidates @ basis.T @ basis, residuals)
        return [
            *singles,
            *([term(places[i]) for i in pair] for pair in pairs),
            *self._waves(basis, residuals),
        ]

    def _waves(self, basis: np.ndarray, residuals: np.ndarray) -> list[list[Tree]]:
        """The strongest of each feature, alone and times each other feature."""
        if not self.problem.rules.allow(op.SIN):
            return []
        X = self.problem.rows.X
        found = []
        for x in self.features[:3] if len(self.features) <= 3 else self.features:
            for base in [ONE, *self.features][: 1 + 3 * (len(self.features) <= 3)]:
                pulls = residuals * self.roots * (1.0 if base is ONE else X[:, ~base.codes[0]])
                for wave in list(waves(x, X[:, ~x.codes[0]], pulls))[:1]:
                    found.append(wave if base is ONE else call(op.MUL, base, wave))
        if not found:
            return []
        found, values = self._sound(found)
        values *= self.roots
        values -= values @ basis.T @ basis
        gains = (values @ residuals) ** 2 / np.einsum("wr,wr->w", values, values)
        return [[found[i]] for i in np.argsort(-gains, kind="stable")[:1]]

    def _nudged(self, terms: list[Tree]) -> Iterator[Tree]:
        for term in terms:
            for node in np.flatnonzero(np.rint(2 * term.consts) != 2 * term.consts):
                yield Tree(term.codes, term.consts * (1 + 1e-5 * (np.arange(term.size) == node)))

    def _tuned(self, fixed: list[Tree], sums: list[list[Tree]], n_steps: int) -> list[list[Tree]]:
        """Those that keep the rules and that the rows can test, the best first."""
        problem = self.problem
        models = problem.packed([Skeleton(fixed + terms, True) for terms in sums])
        is_sound = models.total(problem.rules.faults(models.terms)) == 0
        is_sound &= models.n_terms + 1 + SPARE_ROWS <= len(self.target)
        models = models.take(np.flatnonzero(is_sound))
        if not len(models):
            return []
        models = problem.tuned(models, n_steps)
        errors = problem.fitter.fit(models, self.turn.budget.check_time).errors[:, TRAINING]
        self.turn.count(0.5 + len(models) * n_steps / 200)
        lengths = len(self.target) * np.log(np.maximum(errors, EXACT * problem.rows.variance))
        lengths += PRICE * models.n_terms + problem.sizes(models)
        order = np.argsort(lengths, kind="stable")[: 2 * _BEAM]
        return [list(models[i].terms[len(fixed) :]) for i in order if np.isfinite(lengths[i])]

    def _pruned(self, terms: list[Tree], n_fixed: int) -> _SparseSum:
        """By backward elimination. The intercept goes only where no term is fixed."""
        rows = self.problem.rows
        columns = np.nan_to_num(self._values([ONE, *terms]) * self.roots).T
        columns /= np.linalg.norm(columns, axis=0) + 1e-300
        target = self.roots * rows.y / (rows.spread or 1.0)
        triangle = triangle_of(np.column_stack([columns, target]))
        kept = np.arange(len(terms) + 1)
        while True:
            error = triangle[-1, -1] ** 2
            inverse = np.linalg.inv(triangle[:-1, :-1] + 1e-15 * np.eye(len(kept)))
            losses = (inverse @ triangle[:-1, -1]) ** 2 / np.einsum("jk,jk->j", inverse, inverse)
            losses[: n_fixed + bool(n_fixed)] = np.inf
            worst = losses.argmin()
            if len(kept) == 1 or not losses[worst] < max(
                error * np.expm1(PRICE / len(rows)), EXACT
            ):
                return _SparseSum([terms[i - 1] for i in kept if i], kept[0] == 0, error)
            kept = np.delete(kept, worst)
            triangle = triangle_of(np.delete(triangle, worst, axis=1))


def _without_monomials(terms: list[Tree]) -> list[Tree]:
    return [t for t in terms if not np.isin(t.codes[t.codes >= 0], (op.MUL, op.SQUARE)).all()]


def _best_pairs(columns: np.ndarray, residuals: np.ndarray) -> list[tuple[int, int]]:
    """Of the rows of ``columns``, the pairs that leave the least of the residuals."""
    columns = columns / np.linalg.norm(columns, axis=1, keepdims=True)
    cosines = columns @ columns.T
    pulls = columns @ residuals
    squared_sines = 1 - cosines**2
    gains = pulls[:, None] ** 2 + (pulls - cosines * pulls[:, None]) ** 2 / squared_sines
    gains = np.where(squared_sines > 1e-9, gains, 0.0)
    partners = gains.argmax(axis=1)
    best = gains[np.arange(len(gains)), partners]
    order = np.argsort(-best, kind="stable")
    order = order[is_first_of_run(-best[order], 1e-9 * best.max()) & (best[order] > 0)]
    return [(first, partners[first]) for first in order[:_PAIRS]]
