"""From a model of the search to the formula that is reported."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .... import _operators as op
from ...._engine.budget import Budget, OutOfTime, untimed
from ...._engine.objective import Objective
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ...._inference.noise.model import NoiseModel, irls
from ...._inference.noise.variance import VarianceFunction
from ...._kernels.pricing import FITTED, PARAMETERS
from ...._kernels.prior import PRIOR
from ..algebra.rewriting import Style
from ..algebra.tidying import Tidier
from ..models import SumModel, as_written, linked, summands_of
from ..problem import Problem, Results
from .finding import Finding
from .rounding import rounded
from .scaling import with_tame_weights
from .weighing import refitted

# The score that a better-reading form of the same function may cost.
_FOR_READING = 10.0


@dataclass(frozen=True)
class Finisher:
    """It tidies a model, fits it for the last time, writes it out, and rounds its numbers."""

    problem: Problem
    tidier: Tidier
    # The problem's rows are a sample of these if they are many.
    training: Rows
    budget: Budget
    # The parameter ``noise``.
    noise_kind: str

    def finish(
        self, model: SumModel, thoroughly: bool = False, faithfully: bool = False
    ) -> Finding:
        """``faithfully`` gives up no training loss for round numbers."""
        problem = self.problem
        results = problem.assess(problem.packed([model.skeleton]), untimed)
        if not model.terms:
            return self._constant(model, results)
        is_concise = bool(results.is_law[0])
        is_close = results.unexplained[0] < PRIOR.near_a_law
        for style in (Style.PLAIN, Style.EXPANDED)[: int(thoroughly) * (1 + int(is_close))]:
            model, results = self._multiplied_out(model, results, style)
        n_parameters = self.n_parameters(model) + len(model.spelt_out.terms) - len(model.terms)
        if not faithfully:
            problem, model = self._last_fit(model, thoroughly and not results.is_exact[0])
        # A ridge term always comes with an intercept, even one that is mere rounding.
        if results.is_exact[0] and abs(model.intercept or 0.0) <= 10 * problem.rows.rounding:
            model = replace(model, intercept=None)
        unrounded = tree = linked(
            self.written(model.spelt_out.sum, is_close, is_concise), model.link
        )
        if not faithfully:
            with suppress(OutOfTime):
                tree = self._rounded(tree, problem, results, thoroughly, is_close)
        return Finding(
            tree,
            model.score,
            problem.noise,
            (tree, problem.score.parameters(tree)),
            n_parameters,
            unrounded.consts if np.array_equal(tree.codes, unrounded.codes) else None,
            is_exact=bool(results.is_exact[0]),
            is_concise=is_concise or bool(results.is_exact[0]),
        )

    def n_parameters(self, model: Any) -> int:
        return int(self.problem.costs(self.problem.packed([model.skeleton]))[0, PARAMETERS])

    def converged(self, formula: Tree, numbers: np.ndarray) -> tuple[Problem, Tree]:
        """At the optimum on the problem's rows. Under heteroscedastic noise that takes IRLS."""
        problem = self.problem
        rows = problem.likelihood.objective.rows
        clock = self.budget.check_time
        if not problem.noise.variance.power:
            return problem, problem.fitter.converged(formula, numbers, clock)

        def estimate(fit: tuple[Problem, Tree]) -> list[NoiseModel]:
            noise = fit[0].noise
            if not np.isfinite(means := problem.values(fit[1])).all():
                return [noise]
            residuals = (rows.y - means) / rows.unit * np.sqrt(rows.weights)
            shown = noise.reestimated(self.noise_kind, rows.y, means, residuals, is_final=True)
            # That the noise is heteroscedastic has been judged already.
            return [shown if shown.variance.power else noise]

        def refit(fit: tuple[Problem, Tree], noises: Sequence[NoiseModel]) -> tuple[Problem, Tree]:
            means = problem.values(fit[1])
            near = means if np.isfinite(means).all() else problem.likelihood.near
            weighted = problem.under(near=near, noise=noises[0])
            return weighted, weighted.fitter.converged(fit[1], numbers, clock)

        first = refit((problem, formula), [problem.noise])
        return deque(irls(first, estimate, refit), 1)[0][0]

    def weighted_rows(self, formula: Tree, noise: NoiseModel) -> Rows:
        """All of them, for the noise about this formula."""
        rows = self.training
        if not noise.variance.power:
            return rows
        (means,) = self.problem.engine.unguarded.outputs(Trees.pack([formula]), rows)
        return Rows(rows.X, rows.y, noise.for_last_fit().weights(rows.weights, means))

    def agree(self, tree: Tree, original: Tree) -> bool:
        """On the rows, and in passing the interval guard."""
        rows = self.problem.likelihood.objective.rows
        new, old = self.problem.points.outputs(Trees.pack([tree, original]), untimed)[
            :, : len(rows)
        ]
        return bool((np.abs(new - old) <= 1e-9 * np.abs(old) + 1e3 * rows.rounding).all())

    def _constant(self, model: SumModel, results: Results) -> Finding:
        loss = self.problem.likelihood.objective.loss
        value = loss.best_constant(self.training.y, self.training.weights)
        tree = Tree.node(op.CONST, model.tree.consts[0] if model.intercept is None else value)
        return Finding(
            tree,
            model.score,
            replace(self.problem.noise, variance=VarianceFunction()),
            (tree, np.zeros(1, np.int64)),
            is_exact=bool(results.is_exact[0]),
            is_concise=True,
        )

    def _last_fit(self, model: SumModel, tunes: bool) -> tuple[Problem, SumModel]:
        """The inner constants if it ``tunes``, and the weights on all the rows."""
        problem = self.problem
        if tunes:
            whole = linked(model.sum, model.link)
            problem, whole = self.converged(whole, problem.score.numbered(whole))
            model = self._if_kept(model.with_constants(whole), model)
        if len(problem.rows) < len(self.training):
            rows = self.weighted_rows(model.tree, problem.noise)
            on_all = Objective(rows, problem.likelihood.objective.loss)
            model = self._if_kept(refitted(model.spelt_out, on_all, problem.engine), model)
        return problem, model

    def _rounded(
        self, whole: Tree, problem: Problem, results: Results, snaps: bool, is_close: bool
    ) -> Tree:
        link = problem.rules.link
        numbers = problem.score.numbered(whole)
        n_rows = len(self.training)
        short = rounded(whole, numbers, problem, n_rows, self.budget.check_time, results, snaps)
        # A number that has become simple may not have to be written.
        if (problem.score.numbered(short) >= 0).sum() < (numbers >= 0).sum():
            total = short.between(0, short.size - (link is not None))
            short = linked(self.written(total, is_close, results.is_law[0]), link)
        return short if problem.rules.keeps(short) else whole

    def _if_kept(self, changed: SumModel, model: SumModel) -> SumModel:
        return changed if self.problem.rules.keeps(changed.tree) else model

    def _multiplied_out(
        self, model: SumModel, before: Results, style: Style
    ) -> tuple[SumModel, Results]:
        """A sum reads best without brackets. Only a close fit can show that two weights are one."""
        problem = self.problem
        skeletons = self.tidier.split(model, style)
        if not skeletons or len(skeletons[0].terms) > problem.rules.max_terms:
            return model, before
        both = problem.packed([model.skeleton, *skeletons])
        results = problem.assess(other := both.take(np.ones(1, int)), untimed)
        numbers = problem.score.costs(both)[:, FITTED]
        growth = results.sizes[0] - before.sizes[0]
        is_loose = before.unexplained[0] > PRIOR.near_a_law
        is_as_good = results.score[0] < before.score[0] + _FOR_READING and numbers[1] <= numbers[0]
        is_short = growth <= 4 if is_as_good else growth <= 2 * results.is_exact[0]
        is_split = is_loose and len(skeletons[0].terms) > len(model.terms)
        # Algebra knows nothing of guards or of rounding, so it may have changed the function.
        fits = is_as_good or results.unexplained[0] <= before.unexplained[0] * (1 + 1e-6)
        is_allowed = np.isfinite(results.score[0]) and problem.admit(other)[0]
        if (is_short or is_split) and fits and is_allowed:
            return problem.model(other[0], results.weights[0], model.score), results
        return model, before

    def _n_faults(self, total: Tree) -> int:
        """Such as the square of a test, which the formula could not be read back with."""
        terms = Trees.pack(as_written(total).terms)
        return int(self.problem.rules.faults(terms).sum())

    def written(self, total: Tree, is_close: bool = False, is_concise: bool = False) -> Tree:
        """As a person would write the sum, unless that changes its values or breaks a rule."""
        rules = self.problem.rules
        units = self.problem.rules.units
        marked = units.marked(total) if units else total
        for style in (Style.SIGMOID, Style.PLAIN)[not (is_close or is_concise) :]:
            if (tree := self.tidier.spelt(summands_of(marked), style)[1]) is not None:
                tree = units.unmarked(tree) if units else tree
                # A lookup will take in its weight.
                tree = tree if is_concise else with_tame_weights(tree, rules.has_lookups)
                new, old = rules.tree_sizes(Trees.pack([tree, total]))
                fits = new <= max(old, rules.max_size - (rules.link is not None))
                fits &= self._n_faults(tree) <= self._n_faults(total)
                if fits and self.agree(tree, total) and rules.keeps(linked(tree, rules.link)):
                    return tree
        return total
