"""Before a verdict: the plain ratios, the leaders' neighbours, and a second search from scratch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.budget import OutOfTime, untimed
from ..._kernels.prior import PRIOR
from .algebra.tidying import Tidier
from .archive import Archive
from .models import Models
from .problem import Problem
from .proposers.neighbours import Neighbours
from .proposers.ratios import LISTED_TURNS, Ratios
from .reweighing import reweighed
from .schedule import Proposer, Schedule, Turn

_RESTARTS = 3
# Up to this size the neighbours and the small forms leave little to chance, so none is needed.
_SHORT = 8
# A restart ends after so many generations without a gain. Scores this close are a tie.
_PATIENCE = 4
_TIE = 2.0
_RETUNING_STEPS = 6
_CONVERGING_STEPS = 30


class Confirmation(NamedTuple):
    archive: Archive
    # False if the last restart still overturned the best formula.
    is_confirmed: bool


def after_ratios(archive: Archive, tidier: Tidier, noise: str, turn: Turn) -> Archive:
    """With any close law that linear algebra finds without the guard. ``noise`` is the parameter.

    Among approximations the ratios get few turns. And no guarded formula comes close to a law
    whose rows lie on both sides of a pole, so no edit of one leads there.
    """
    problem = archive.problem
    objective = problem.likelihood.objective
    ratios = Ratios(tidier)
    if not (objective.loss.is_squares and ratios.suits(archive)):
        return archive
    if _fits_most_rows(archive, PRIOR.near_a_law):
        return archive
    wider = Archive(_unguarded(problem), archive.models.take(np.unique([0, archive.best])))
    found = []
    with suppress(OutOfTime):
        for number in range(LISTED_TURNS):
            models = ratios.propose(wider, Turn(turn.breeder, turn.budget, number=number))
            found += [models] * bool(len(models))
            wider.offer(models, turn.budget.check_time)
            if wider.is_exact:
                break
    if not found:
        return archive
    # The noise that was believed may be mostly the law that was missed.
    anchored = reweighed(wider, noise, found)[1].problem
    found += [anchored.tuned(models, _RETUNING_STEPS) for models in found]
    if not _fits_most_rows(Archive(anchored, Models.concatenate(found)), PRIOR.loose_fit):
        return archive
    wider = Archive(anchored, Models.concatenate([archive.models, *found]))
    guarded = Archive(replace(anchored, points=problem.points), wider.models)
    best = wider if _has_earned_a_pole(wider, guarded) else guarded
    return best if _fits_most_rows(best, PRIOR.loose_fit) else archive


def confirmed(
    archive: Archive, tidier: Tidier, team: Callable[[Problem], list[Proposer]], turn: Turn
) -> Confirmation:
    """Iterated local search with restarts, until one of them finds nothing better.

    It runs without the interval guard, which also forbids poles that no row comes near.
    """
    if not archive.is_among_laws:
        return Confirmation(archive, True)
    problem = archive.problem
    wider = Archive(_unguarded(problem), archive.models)
    neighbours = Neighbours(tidier)
    is_confirmed = True
    with suppress(OutOfTime):
        _exhaust(neighbours, wider, turn)
        for _ in range(_RESTARTS):
            if wider.is_solved or wider.is_weak or wider.results.sizes[wider.best] <= _SHORT:
                is_confirmed = True
                break
            before = wider.results.score.min()
            second = _restarted(wider.problem, team(wider.problem), turn, before)
            wider.offer(second.models, turn.budget.check_time)
            _exhaust(neighbours, wider, turn)
            is_confirmed = wider.results.score.min() > before - _TIE
            if is_confirmed:
                break
    guarded = Archive(problem, Models.concatenate([archive.models, wider.models]))
    best = wider if _has_earned_a_pole(wider, guarded) else guarded
    return Confirmation(_without_idle_intercept(best), bool(is_confirmed))


def _without_idle_intercept(archive: Archive) -> Archive:
    """The code for approximations gives it away, so an exact formula could keep one of 1e-12."""
    problem = archive.problem
    skeleton = archive.models[archive.best]
    if not (archive.is_exact and skeleton.has_intercept and skeleton.terms):
        return archive
    bare = problem.packed([skeleton._replace(has_intercept=False)])
    bare = problem.tuned(bare, _CONVERGING_STEPS)
    results = problem.assess(bare, untimed)
    if not (results.is_exact[0] and results.score[0] < archive.results.score.min() + _TIE):
        return archive
    kept = np.flatnonzero(~(archive.results.is_exact & archive.models.has_intercept))
    return Archive(problem, Models.concatenate([archive.models.take(kept), bare]))


def _exhaust(neighbours: Neighbours, archive: Archive, turn: Turn) -> None:
    while neighbours.suits(archive):
        archive.offer(neighbours.propose(archive, turn), turn.budget.check_time)


def _restarted(problem: Problem, team: list[Proposer], turn: Turn, to_match: float) -> Archive:
    """From the constant, until it ties with the first search or stops gaining."""
    archive = Archive.of(problem)
    schedule = Schedule(team, is_lasting=True)
    n_idle = 0
    while n_idle < _PATIENCE and abs(archive.results.score.min() - to_match) > _TIE:
        before = archive.results.score.min()
        schedule.advance(archive, turn)
        n_idle = 0 if archive.results.score.min() < before - _TIE else n_idle + 1
        if archive.is_solved:
            break
    return archive


def _unguarded(problem: Problem) -> Problem:
    return replace(problem, points=replace(problem.points, engine=problem.engine.unguarded))


def _fits_most_rows(archive: Archive, share: float) -> bool:
    """Whether the best is a law that leaves under this share of the variance, by medians.

    Under heavy tails a mere spike does so by means.
    """
    if not archive.results.is_law[archive.best]:
        return False
    y = archive.problem.likelihood.objective.rows.y
    left = np.median(np.abs(y - archive.problem.values(archive.model(archive.best).sum)))
    return bool(left < share**0.5 * np.median(np.abs(y - np.median(y))))


def _has_earned_a_pole(unguarded: Archive, guarded: Archive) -> bool:
    """Only a law that is no loose fit may have one within the features' ranges, at a price."""
    gain = guarded.results.score.min() - unguarded.results.score.min()
    is_close = unguarded.unexplained < PRIOR.loose_fit
    return bool(gain > 2 * PRIOR.pole and is_close and unguarded.results.is_law[unguarded.best])
