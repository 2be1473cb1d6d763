"""Short searches of a derived problem, whose findings are lifted back.

A law needs few rows, but often a single large term that no gradual path leads to. In the right view
of the target it is a short sum, which a fresh search finds at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..models import Models, Skeleton, SumModel, as_written
from ..points import ONE
from ..problem import Problem
from ..reweighing import MANY_ROWS
from ..schedule import Proposer, Turn
from .mutation import FOR_LAWS, Mutation
from .pieces import Pieces
from .shapes import Shapes
from .starts import monomials
from .stepwise import stepwise
from .views import UNDO, View

_ROWS = 96
_STEPS = 25
_PATIENCE = 7
_LEAST_ROWS_OF_A_SIDE = 8


def climbed(
    archive: Archive,
    turn: Turn,
    proposers: Sequence[Proposer],
    n_steps: int,
    patience: int = _PATIENCE,
) -> Archive:
    """The proposers take turns until the best has stopped gaining, or is exact and short."""
    last_gain = 0
    for step in range(n_steps):
        before = archive.results.score.min()
        proposer = proposers[step % len(proposers)]
        if step - last_gain >= patience or turn.budget.spent:
            break
        if proposer.suits(archive):
            # What it finds is no model of the whole problem, so only its work is passed on.
            side_turn = Turn(turn.breeder, turn.budget, number=step // len(proposers))
            archive.offer(proposer.propose(archive, side_turn), turn.budget.check_time)
            turn.count(side_turn.work)
        last_gain = step if archive.results.score.min() < before - 1 else last_gain
    return archive


def _scouted(problem: Problem, turn: Turn) -> Archive:
    """By mutation if there are many columns, and also by shapes if there are few."""
    proposers: list[Proposer] = [Mutation(problem, FOR_LAWS)] * _STEPS
    if turn.rng().random() < len(problem.rules.features) ** -2.0:
        proposers[1] = Shapes()
    return climbed(Archive.of(problem), turn, proposers, _STEPS)


@dataclass
class Detour(Proposer):
    """Searches a view of some rows afresh."""

    problem: Problem
    tidier: Tidier

    def has_views(self) -> bool:
        return True

    def view(self, problem: Problem, rng: np.random.Generator) -> View:
        raise NotImplementedError

    def suits(self, archive: Archive) -> bool:
        # Classes have no exact law for a view to show.
        objective = archive.problem.likelihood.objective
        has_law = objective.loss.ideal(objective.rows.y) is not None
        return has_law and self.has_views() and not archive.is_solved

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        view = self.view(whole, rng)
        if (problem := view.of(whole, rng.permutation(len(whole.rows))[:_ROWS])) is None:
            return whole.packed([])
        return view.lifted(_scouted(problem, turn), whole, self.tidier, turn)


@dataclass
class Scouts(Detour):
    """The target, or its reciprocal, square or logarithm; perhaps over a product of powers."""

    shares = (0.1, 0.1)
    hope = 2.0
    outlay = _STEPS / 2

    def view(self, problem: Problem, rng: np.random.Generator) -> View:
        rules = problem.rules
        rows = problem.likelihood.objective.rows
        power = rng.choice([1, *UNDO])
        scales = [ONE]
        if rng.random() < 0.4 and len(rules.features) < len(rows) / 4:
            scales = monomials(
                rows.take(rng.permutation(len(rows))[: 4 * _ROWS]), rules.features, rules
            )[-1:]
        return View(int(power), (scales or [ONE])[0], is_relative=power != 1 or rng.random() < 0.5)


@dataclass
class Logarithms(Detour):
    """Unless the noise is even, the exponential of a long sum. It goes on from the best such."""

    shares = 0.15, 0.03

    def has_views(self) -> bool:
        low, high = self.problem.likelihood.objective.rows.limits
        return (low > 0 or high < 0) and self.problem.rules.link is None

    def suits(self, archive: Archive) -> bool:
        likelihood = archive.problem.likelihood
        # Only least squares has a model of the noise to go by, and only on few rows.
        is_even = likelihood.objective.loss.is_squares and not likelihood.noise.variance.power
        is_even &= len(likelihood.near) < MANY_ROWS
        return not is_even and super().suits(archive)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        view = View(0, is_relative=True)
        if (problem := view.of(whole, np.arange(len(whole.rows)), is_short=False)) is None:
            return whole.packed([])
        models = map(archive.model, np.argsort(archive.results.score, kind="stable"))
        products = [m.terms[0] for m in models if len(m.terms) == 1 and m.ridge_place is None][:4]
        logs = [SumModel([Tree.joined(t, Tree.node(op.LOG))], np.ones(1), None) for t in products]
        starts = [self.tidier.split(log)[:1] or [as_written(log.sum)] for log in logs]
        # A log-linear model, whose effects may each be too small to be found alone.
        starts += [[Skeleton([Tree.node(~j) for j in problem.rules.features], True)]]
        starts += [[skeleton] for skeleton in stepwise(problem)]
        found = Archive.of(problem, [start._replace(has_intercept=True) for (start,) in starts])
        found = climbed(found, turn, [Mutation(problem), Pieces(problem)], _STEPS // 2)
        return view.lifted(found, whole, self.tidier, turn)


@dataclass
class Switches(Detour):
    """Where the best model has a threshold, a law on each side: ``f*(x < c) + g*(x > c)``.

    Mutation seldom finds two regimes, since neither law fits until the other does.
    """

    shares = (0.02, 0.15)
    outlay = _STEPS / 2

    def suits(self, archive: Archive) -> bool:
        return (
            super().suits(archive)
            and archive.rules.allow(op.LT, op.GT, op.MUL)
            and bool(_thresholds(archive))
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        terms = []
        cuts = _thresholds(archive)
        compared = cuts[rng.integers(len(cuts))]
        is_below = whole.rows.X[:, ~compared.codes[0]] < compared.consts[1]
        for code, side in ((op.LT, is_below), (op.GT, ~is_below)):
            rows = rng.permutation(np.flatnonzero(side))
            test = Tree.joined(compared, Tree.node(code))
            problem = View().of(whole, rows[:_ROWS]) if len(rows) >= _LEAST_ROWS_OF_A_SIDE else None
            if problem is None:
                return whole.packed([])
            found = _scouted(problem, turn)
            tidy = self.tidier.tidied(found.models[found.best])
            terms += [Tree.joined(term, test, Tree.node(op.MUL)) for term in tidy.terms]
            terms += [test] * tidy.has_intercept
        return whole.with_tuned([Skeleton(terms, False)], 5)


def _thresholds(archive: Archive) -> list[Tree]:
    """Each as a feature and a number."""
    codes, consts = archive.model(archive.best).sum
    is_test = (
        ((codes[2:] == op.LT) | (codes[2:] == op.GT)) & (codes[1:-1] == op.CONST) & (codes[:-2] < 0)
    )
    return [Tree(codes[at : at + 2], consts[at : at + 2]) for at in np.flatnonzero(is_test)]
