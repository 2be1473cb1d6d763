"""An archive of the best few sums of each size, and the step that improves it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._kernels import opcodes as op
from ..._kernels.regression import EXCESS, LEFT_OUT, TRAINING
from ..._kernels.terms import MAX_GROWTH, Grammar, Pen, propose
from ..evaluation import Evaluator
from ..population import FITNESS
from ..trees import Tree, Trees
from ..variation import Breeder
from .fitting import Fitter
from .models import TERM_NODES, Models, weighted_sum

P = dict(size=0.25, leaf=1.0, const=2.0, wave=4.0, excess=0.1, cap=1.0, greedy=0.5, add=0.35, nest=0.1, steps=3, borrow=0.05)


@dataclass(frozen=True)
class Effort:
    """How an archive spends a step."""

    n_parents: int
    n_variants: int
    n_tuned: int
    per_size: int
    max_terms: int
    max_size: int
    p_nest: float


@dataclass(frozen=True)
class Ranked:
    """Models with their fits. ``score`` is what ranks them: lower is better."""

    models: Models
    sizes: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    fitness: np.ndarray
    score: np.ndarray


@dataclass(kw_only=True)
class Archive:
    fitter: Fitter
    evaluator: Evaluator
    breeder: Breeder
    grammar: Grammar
    effort: Effort
    # Whether the run's own fitness ranks the models, in place of the squared error.
    judged: bool = False

    def begin(self, models: Models) -> None:
        self.ranked = self._kept(self._rank(models, timed=False), None)

    def offer(self, models: Models) -> None:
        if len(models):
            self.ranked = self._kept(self._rank(models), self.ranked)

    @property
    def best(self) -> int:
        return int(self.ranked.score.argmin())

    @cached_property
    def floor(self) -> float:
        """The error at which only rounding is left."""
        rows = self.fitter.rows
        return 1e-25 * rows.variance + 1e-30 * (rows.mean / rows.unit) ** 2 + 1e-300

    @property
    def unexplained(self) -> float:
        return self.ranked.errors[self.best, TRAINING] / (self.fitter.rows.variance or 1.0)

    @property
    def exact(self) -> bool:
        return bool(self.ranked.errors[self.best, LEFT_OUT] <= self.floor)

    def formula(self, index: int) -> Tree:
        weights, intercept = self.fitter.coefficients(self.ranked.weights[index])
        return weighted_sum(self.ranked.models[index], weights, intercept)

    def step(self, allowance: int) -> np.ndarray:
        """Try at most ``allowance`` variants of some members. Returns their training errors."""
        variants = self._variants(self._parents())
        fitting = np.flatnonzero(self._sizes(variants) <= self.effort.max_size)[:allowance]
        variants = Models(variants.terms, variants.members[fitting])
        errors = self.fitter.fit(variants).errors
        score = self._score(variants, errors[:, LEFT_OUT], errors)
        # How far each is from the best model that is no larger; below 0 it is a new best.
        sizes = self._sizes(variants)
        lag = score - self._to_beat(self._score(self.ranked.models, self.ranked.errors[:, LEFT_OUT], self.ranked.errors))[sizes]
        order = np.argsort(lag, kind="stable")
        order = order[np.isfinite(lag[order])]
        order = order[np.diff(lag[order], prepend=-np.inf) > 1e-6]
        constants = variants.total(_per_term(variants.terms, variants.terms.codes == op.CONST))
        tunable = order[constants[order] > 0]
        # The best of each parent, so that one family cannot take every place.
        family = fitting[tunable] // (self.effort.n_variants + 1)
        by_family = np.argsort(family, kind="stable")
        place = np.empty(len(family), np.int64)
        place[by_family] = np.arange(len(family)) - family[by_family].searchsorted(family[by_family])
        tunable = tunable[np.argsort(place, kind="stable")[: self.effort.n_tuned]]
        tuned = self.fitter.tuned(variants.take(tunable), P["steps"])
        self.offer(Models.concatenate([variants.take(order[: 2 * self.effort.n_parents]), tuned]))
        return errors[:, TRAINING]

    def _parents(self) -> Models:
        ranked, n = self.ranked, self.effort.n_parents
        draws = self.breeder.uniform(5 * n).reshape(5, n)
        rivals = (draws[:3] * len(ranked.sizes)).astype(np.int64)
        # Some parents lead among the small, and some lead outright.
        lag = ranked.score - self._to_beat(ranked.score)[ranked.sizes]
        keys = np.where(draws[3] < P["greedy"], ranked.score[rivals], lag[rivals])
        chosen = rivals[keys.argmin(axis=0), np.arange(n)]
        chosen[0] = self.best
        nested = draws[4] < self.effort.p_nest
        parents = ranked.models.take(chosen[~nested])
        if not nested.any():
            return parents
        width = parents.members.shape[1]
        return Models.concatenate([parents, Models.of([self._nested(i) for i in chosen[nested]], width)])

    def _nested(self, index: int) -> list[Tree]:
        """The model as a single term, which a mutation can then multiply or wrap whole."""
        terms = self.ranked.models[index]
        needed = 1 << op.CONST | 1 << op.ADD | 1 << op.MUL
        if len(terms) < 2 or self.grammar.allowed & needed != needed:
            return terms
        weights, _ = self.fitter.coefficients(self.ranked.weights[index])
        return [weighted_sum(terms, weights / weights[0], None)]

    def _variants(self, parents: Models) -> Models:
        """Of each parent: itself less a term, and that with each of some new terms."""
        effort, (n, width) = self.effort, parents.members.shape
        members, counts = parents.members, (parents.members >= 0).sum(axis=1)
        each, draws = np.arange(n), self.breeder.uniform(n * 4).reshape(4, n)
        crowded = (counts >= effort.max_terms) | (self._sizes(parents) + 5 > effort.max_size)
        adding = (draws[0] < P["add"]) & ~crowded
        focus = (draws[1] * counts).astype(np.int64)
        rest = members.copy()
        rest[each[~adding], focus[~adding]] = -1
        second = draws[2] < np.where(crowded, 0.3, 0.1)
        rest[each[second], (draws[3] * counts).astype(np.int64)[second]] = -1

        draws = self.breeder.uniform(4 * n * effort.n_variants).reshape(4, n, -1)
        own = members[each[:, None], (draws[:2] * counts[:, None]).astype(np.int64)]
        anyone = np.floor(draws[:2] * len(parents.terms)).astype(np.int64) - (not len(parents.terms))
        sources = np.where(adding[:, None] | (draws[2] > 0.9), own[0], members[each, focus, None])
        sources = np.where(draws[2] < np.where(adding, 0.5, 0.15)[:, None], -1, sources)
        donors = np.where(draws[3] < 0.6, own[1], anyone[1])
        new = self._propose(parents.terms, sources.ravel(), donors.ravel())
        added = len(parents.terms) + np.arange(len(new)).reshape(n, -1)
        added = np.where(draws[3] > 1 - P["borrow"], anyone[0], added)

        variants = np.repeat(rest[:, None], effort.n_variants + 1, axis=1)
        variants[:, 1:, -1] = added
        return Models(Trees.concatenate([parents.terms, new]), variants.reshape(-1, width))

    def _propose(self, terms: Trees, sources: np.ndarray, donors: np.ndarray) -> Trees:
        longest = terms.sizes.max(initial=0) + MAX_GROWTH
        room, offsets = longest * len(sources), np.empty(len(sources) + 1, np.int64)
        pen = Pen(np.empty(room, np.int32), np.empty(room), self.breeder.state, np.empty(longest))
        propose(self.grammar, pen, *terms.to_arrays().values(), sources, donors, offsets)
        return Trees(pen.codes, pen.consts, offsets).between(0, len(sources))

    def _sizes(self, models: Models) -> np.ndarray:
        sizes = models.total(models.terms.sizes + TERM_NODES)
        return sizes + 1 if self.fitter.intercept else np.maximum(sizes - 1, 1)

    @cached_property
    def _n_rows(self) -> float:
        return 1 / (self.fitter.rows.weights**2).sum()

    @cached_property
    def _node_costs(self) -> np.ndarray:
        """By code, with primitives second to last and features last."""
        costs = np.full(op.FIRST_PRIMITIVE + 2, P["size"] * np.log(max(self._n_rows, 3)))
        costs[-1] += P["leaf"] * np.log(len(self.grammar.features))
        costs[op.CONST] += P["const"]
        costs[[op.SIN, op.COS]] += P["wave"]
        return costs

    def _score(self, models: Models, error: np.ndarray, errors: np.ndarray) -> np.ndarray:
        costs, terms = self._node_costs, models.terms
        nodes = costs[np.clip(terms.codes, -1, op.FIRST_PRIMITIVE)]
        cost = models.total(_per_term(terms, nodes) + TERM_NODES * costs[op.ADD])
        excess = P["excess"] * errors[:, EXCESS] / (self.fitter.rows.variance or 1.0)
        risk = np.fmin(excess / np.sqrt(self._n_rows), P["cap"])
        error = np.where(error > self.floor, error * (1 + risk), np.maximum(error, self.floor))
        return np.nan_to_num(self._n_rows * np.log(error) + cost, nan=np.inf, posinf=np.inf)

    def _to_beat(self, score: np.ndarray) -> np.ndarray:
        """By size: the best score of a member that is no larger."""
        best = np.full(max(self.effort.max_size, self.ranked.sizes.max()) + 1, np.inf)
        np.minimum.at(best, self.ranked.sizes, score)
        return np.minimum.accumulate(best)

    def _rank(self, models: Models, timed: bool = True) -> Ranked:
        fits, unit = self.fitter.fit(models, timed, left_out=self.judged), self.fitter.rows.unit
        error = fits.errors[:, LEFT_OUT]
        fitness = np.sqrt(error) * unit
        if self.judged:
            fitness = self.evaluator.judge(self.fitter.left_out_predictions(fits))[:, FITNESS]
            fitness[~np.isfinite(error)] = np.inf
            error = (fitness / unit) ** 2
        score = self._score(models, error, fits.errors)
        return Ranked(models, self._sizes(models), fits.errors, fits.weights, fitness, score)

    def _kept(self, new: Ranked, old: Ranked | None) -> Ranked:
        parts = [new] if old is None else [old, new]
        sizes, errors, weights, fitness, score = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("sizes", "errors", "weights", "fitness", "score")
        )
        # Of models that fit alike, which are one model written differently, the best stays.
        alike = np.round(np.log(np.maximum(errors[:, TRAINING], self.floor)) * P.get("alike", 1e4))
        order = np.lexsort((score, alike))
        order = order[np.diff(alike[order], prepend=-np.inf) != 0]
        order = order[np.isfinite(score[order]) & (sizes[order] <= self.effort.max_size)]
        order = order[np.lexsort((score[order], sizes[order]))]
        place = np.arange(len(order)) - sizes[order].searchsorted(sizes[order])
        kept = order[place < self.effort.per_size]
        models = Models.concatenate([part.models for part in parts])
        present = models.members[kept] >= 0
        packed = np.zeros((len(kept), weights.shape[1]))
        packed[:, 0], models = weights[kept, 0], models.take(kept)
        packed[:, 1:][models.members >= 0] = weights[kept, 1:][present]
        return Ranked(models, sizes[kept], errors[kept], packed, fitness[kept], score[kept])


def _per_term(terms: Trees, per_node: np.ndarray) -> np.ndarray:
    return np.add.reduceat(per_node, terms.offsets[:-1], dtype=float)
