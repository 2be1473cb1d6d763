"""From a model of the search to the formula that is reported."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .... import _operators as op
from ...._engine.budget import Budget, OutOfTime, untimed
from ...._engine.objective import Objective
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ...._kernels.pricing import FITTED
from ...._kernels.prior import PRIOR
from ...noise import Scatter
from ..algebra.rewriting import Style
from ..algebra.tidying import Tidier
from ..models import SumModel, linked, summands_of
from ..problem import Problem, Results
from .rounding import rounded
from .weighing import refitted

# The score that a better-reading form of the same function may cost.
_FOR_READING = 10.0


@dataclass(frozen=True)
class Finding:
    """A finished model."""

    tree: Tree
    score: float
    scatter: Scatter
    # The best verdict that its fit and its length allow.
    standing: str
    # Of a structure: what is in its holes; and its formula, with each node's number or -1.
    parts: tuple[Tree, ...] = ()
    numbered: tuple[Tree, np.ndarray] | None = None
    # Whether the user gave its form.
    is_given: bool = False


@dataclass(frozen=True)
class Finisher:
    problem: Problem
    tidier: Tidier
    # The problem's rows are a sample of these if they are many.
    training: Rows
    budget: Budget

    def finish(
        self, model: SumModel, thoroughly: bool = False, faithfully: bool = False
    ) -> Finding:
        """``faithfully`` gives up no training loss for round numbers."""
        problem = self.problem
        rules = self.problem.rules
        score = model.score
        loss = problem.likelihood.objective.loss
        n_rows = len(self.training)
        results = problem.assess(problem.packed([model.skeleton]), untimed)
        facts = (
            score,
            problem.likelihood.scatter,
            self.standing(model, results),
        )
        if not model.terms:
            value = loss.best_constant(self.training.y, self.training.weights)
            value = value if model.intercept is not None else model.tree.consts[0]
            return Finding(Tree.node(op.CONST, value), score, Scatter(), facts[2])
        is_close = results.unexplained[0] < PRIOR.near_a_law
        for style in (Style.PLAIN, Style.EXPANDED)[: int(thoroughly) * (1 + int(is_close))]:
            model, results = self._multiplied_out(model, results, style)
        if thoroughly and not (faithfully or results.is_exact[0]):
            whole = linked(model.sum, model.link)
            problem, whole = self.converged(whole, problem.score.numbered(whole))
            model = self._if_kept(model.with_constants(whole), model)
        if len(problem.rows) < n_rows and not faithfully:
            on_all = Objective(self.weighted_rows(model.tree), loss)
            model = self._if_kept(refitted(model.spelt_out, on_all, problem.engine), model)
        # A linear part always comes with an intercept, even one that is mere rounding.
        if results.is_exact[0] and abs(model.intercept or 0.0) <= 10 * problem.rows.rounding:
            model = replace(model, intercept=None)
        tree = self._written(model.spelt_out.sum, is_close)
        with suppress(OutOfTime):
            if not faithfully:
                whole = linked(tree, model.link)
                clock = self.budget.check_time
                short = rounded(
                    whole,
                    problem.score.numbered(whole),
                    problem,
                    n_rows,
                    clock,
                    results,
                    thoroughly,
                )
                short = Tree(tree.codes, short.consts[: tree.size])
                # A number that has become simple may not have to be written.
                if (problem.score.numbered(short) >= 0).sum() < (
                    problem.score.numbered(tree) >= 0
                ).sum():
                    short = self._written(short, is_close)
                tree = short if rules.keeps(linked(short, model.link)) else tree
        return Finding(linked(tree, model.link), *facts)

    def standing(self, model: Any, results: Results) -> str:
        """A formula with as many numbers as there are cells has passed no test."""
        problem = self.problem
        n_numbers = problem.costs(problem.packed([model.skeleton]))[0, FITTED]
        if results.is_exact[0] or not results.is_law[0]:
            return "exact" if results.is_exact[0] else "approximation"
        return "law" if problem.likelihood.facts.n_cells > n_numbers else "undecided"

    def converged(self, formula: Tree, numbers: np.ndarray) -> tuple[Problem, Tree]:
        """Where the noise follows the prediction, it is that of the formula itself."""
        problem = self.problem
        for _ in range(2 if problem.likelihood.scatter.power else 1):
            if (
                problem.likelihood.scatter.power
                and np.isfinite(near := problem.values(formula)).all()
            ):
                problem = problem.under(near=near)
            formula = problem.fitter.converged(formula, numbers, self.budget.check_time)
        return problem, formula

    def weighted_rows(self, formula: Tree) -> Rows:
        """All of them, for the noise about this formula."""
        rows = self.training
        scatter = self.problem.likelihood.scatter
        if not scatter.power:
            return rows
        sizes = scatter.sizes(self.problem.engine.unguarded.outputs(Trees.pack([formula]), rows)[0])
        return Rows(rows.X, rows.y, rows.weights * (sizes.min() / sizes) ** 2)

    def agree(self, tree: Tree, original: Tree) -> bool:
        """On the rows, and in passing the interval guard."""
        rows = self.problem.likelihood.objective.rows
        new, old = self.problem.points.outputs(Trees.pack([tree, original]), untimed)[
            :, : len(rows)
        ]
        return bool((np.abs(new - old) <= 1e-9 * np.abs(old) + 1e3 * rows.rounding).all())

    def _if_kept(self, changed: SumModel, model: SumModel) -> SumModel:
        return changed if self.problem.rules.keeps(changed.tree) else model

    def _multiplied_out(
        self, model: SumModel, own: Results, style: Style
    ) -> tuple[SumModel, Results]:
        """A sum reads best without brackets. Only a close fit can show that two weights are one."""
        problem = self.problem
        skeletons = self.tidier.split(model, style)
        if not skeletons or len(skeletons[0].terms) > problem.rules.max_terms:
            return model, own
        both = problem.packed([model.skeleton, *skeletons])
        results = problem.assess(other := both.take(np.ones(1, int)), untimed)
        numbers = problem.score.costs(both)[:, FITTED]
        growth = results.sizes[0] - own.sizes[0]
        is_loose = own.unexplained[0] > PRIOR.near_a_law
        is_as_good = results.score[0] < own.score[0] + _FOR_READING and numbers[1] <= numbers[0]
        is_short = growth <= 4 if is_as_good else growth <= 2 * results.is_exact[0]
        is_split = is_loose and len(skeletons[0].terms) > len(model.terms)
        # Algebra knows nothing of guards or of rounding, so it may have changed the function.
        fits = is_as_good or results.unexplained[0] <= own.unexplained[0] * (1 + 1e-6)
        is_allowed = np.isfinite(results.score[0]) and problem.admit(other)[0]
        if (is_short or is_split) and fits and is_allowed:
            return problem.model(other[0], results.weights[0], model.score), results
        return model, own

    def _written(self, total: Tree, is_close: bool) -> Tree:
        """As a person would write the sum, unless that changes its values or breaks a rule."""
        rules = self.problem.rules
        units = self.problem.rules.units
        marked = units.marked(total) if units else total
        for style in (Style.SIGMOID, Style.PLAIN)[not is_close :]:
            if (tree := self.tidier.spelt(summands_of(marked), style)[1]) is not None:
                tree = units.unmarked(tree) if units else tree
                new, old = rules.tree_sizes(Trees.pack([tree, total]))
                fits = new <= max(old, rules.max_size - (rules.link is not None))
                if fits and self.agree(tree, total) and rules.keeps(linked(tree, rules.link)):
                    return tree
        return total
