"""Before a formula may be called a law: all its neighbours, and a second search from scratch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..._engine.budget import OutOfTime
from ..._kernels.prior import PRIOR
from .algebra.tidying import Tidier
from .archive import Archive
from .models import Models
from .problem import Problem
from .proposers.neighbours import Neighbours
from .schedule import Proposer, Schedule, Turn

_RESTARTS = 3
# Up to this size the neighbours and the small forms leave little to chance, so none is needed.
_SHORT = 8
# A restart ends after so many generations without a gain. Scores this close are a tie.
_PATIENCE = 4
_TIE = 2.0


class Confirmation(NamedTuple):
    archive: Archive
    # False if the last restart still overturned the best formula.
    is_confirmed: bool


def confirmed(
    archive: Archive, tidier: Tidier, team: Callable[[Problem], list[Proposer]], turn: Turn
) -> Confirmation:
    """Iterated local search with restarts, until one of them finds nothing better.

    It runs without the interval guard, which also forbids poles that no row comes near.
    """
    if not archive.is_among_laws:
        return Confirmation(archive, True)
    problem = archive.problem
    unguarded = replace(problem, points=replace(problem.points, engine=problem.engine.unguarded))
    wider = Archive(unguarded, archive.models)
    neighbours = Neighbours(tidier)
    is_confirmed = True
    with suppress(OutOfTime):
        _exhaust(neighbours, wider, turn)
        for _ in range(_RESTARTS):
            if wider.is_solved or wider.is_weak or wider.results.sizes[wider.best] <= _SHORT:
                is_confirmed = True
                break
            before = wider.results.score.min()
            second = _restarted(unguarded, team(unguarded), turn, before)
            wider.offer(second.models, turn.budget.check_time)
            _exhaust(neighbours, wider, turn)
            is_confirmed = wider.results.score.min() > before - _TIE
            if is_confirmed:
                break
    guarded = Archive(problem, Models.concatenate([archive.models, wider.models]))
    return Confirmation(
        wider if _has_earned_a_pole(wider, guarded) else guarded, bool(is_confirmed)
    )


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


def _has_earned_a_pole(unguarded: Archive, guarded: Archive) -> bool:
    """Only a close law may have one within the features' ranges, and at a price."""
    gain = guarded.results.score.min() - unguarded.results.score.min()
    is_close = unguarded.unexplained < PRIOR.near_a_law
    return bool(gain > 2 * PRIOR.pole and is_close and unguarded.results.is_law[unguarded.best])
