"""Rough values of a rate at some points, for the proposers that cannot work on integrals."""

from dataclasses import dataclass, replace

import numpy as np

from ..._engine.rows import Rows
from ..sums.algebra.tidying import Tidier
from ..sums.archive import Archive
from ..sums.models import Models
from ..sums.proposers.ratios import Ratios
from ..sums.proposers.shapes import Shapes
from ..sums.schedule import Proposer, Turn
from .equations import Shape, values_of
from .holes import WeakProblem

_LEAST_ROWS = 5
# The turns of ``Ratios``. The first starts from a product of powers, and the others at random.
_RATIO_TURNS = 0, *[3] * 7
# Of the rates' spread.
_DITHER = 1e-4


@dataclass
class LocalShapes(Proposer):
    weak: WeakProblem
    tidier: Tidier

    shares = 0.3, 0.3

    def suits(self, archive: Archive) -> bool:
        return Shapes().suits(archive)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        if (local := _on_mean_rates(archive, self.weak, turn.rng())) is None:
            return whole.packed([])
        return whole.tuned(Shapes(self.tidier).propose(local, turn), 6)


def offer_ratios(archive: Archive, weak: WeakProblem, tidier: Tidier, turn: Turn) -> None:
    """Polynomials and their ratios. They need the close values that only a good model gives."""
    ratios = Ratios(tidier)
    local = None if archive.is_solved else _on_mean_rates(archive, weak, turn.rng())
    if local is None or not ratios.suits(local):
        return
    for number in _RATIO_TURNS:
        found = ratios.propose(local, replace(turn, number=number))
        if len(found):
            archive.offer(archive.problem.tuned(found, 20), turn.budget.check_time)


def _on_mean_rates(archive: Archive, weak: WeakProblem, rng: np.random.Generator) -> Archive | None:
    """The archive's leaders on those values. None if too few test functions keep one sign.

    A row's change over the area of its test function is the rate near that function's centre. The
    error from a bend within the row is taken off as the best model shows it: deferred correction.
    """
    ones = np.ones(len(weak.X))
    areas = weak.integrals @ ones
    best = [Shape(archive.model(archive.best).sum)]
    changes = np.concatenate([part.changes for part in weak.parts])
    left = changes - weak.integrals @ values_of(best, weak.X)[:, 0]
    rates = values_of(best, weak.centres)[:, 0] + left / areas
    is_clear = (np.abs(areas) > abs(weak.integrals) @ ones / 2) & np.isfinite(rates)
    if len(rates := rates[is_clear]) < _LEAST_ROWS:
        return None
    # What error is left is smooth, and would get terms of its own unless noise hid it.
    rates += _DITHER * rates.std() * rng.normal(size=len(rates))
    whole = archive.problem
    local = whole.derived(Rows(weak.centres[is_clear], rates), whole.rules)
    return Archive(local, archive.models.take(np.append(0, archive.leaders)))
