"""Pick the few of many variants that are worth a full assessment."""

import numpy as np

from .... import _operators as op
from ..archive import Archive, occurrences
from ..models import Models
from ..schedule import Turn

_STEPS, _MOST_CONSTANTS = 3, 16


def promising(
    archive: Archive,
    turn: Turn,
    variants: Models,
    families: np.ndarray,
    n_kept: int,
    n_tuned: int,
    thaw: bool = False,
) -> Models:
    """Those least behind the members of their size, and some with their numbers tuned."""
    problem, budget = archive.problem, turn.budget
    tried = np.flatnonzero(problem.admit(variants))
    variants = variants.only(tried := tried[: budget.affordable(len(tried))])
    if not len(variants):
        return variants
    screen, rmse = problem.screen(variants, budget.check_time)
    are_losses = problem.rows is problem.likelihood.objective.rows and not problem.is_derived
    budget.charge(rmse if are_losses else rmse * np.nan)
    lag = archive.lag(screen, problem.sizes(variants), archive.results.screen)
    order = np.argsort(lag, kind="stable")
    order = order[np.diff(lag[order], prepend=-np.inf) > 1e-6]
    order = order[np.isfinite(lag[order])]

    terms = variants.terms
    is_number = (terms.codes == op.CONST) & (thaw | (2 * terms.consts % 1 != 0))
    numbers = np.diff(np.append(0, np.cumsum(is_number))[terms.offsets])
    tunable = order[variants.total(numbers)[order] > 0]
    # The best of each family in turn, so that one parent cannot take every place.
    tunable = tunable[np.argsort(occurrences(families[tried[tunable]]), kind="stable")[:n_tuned]]
    tuned = problem.tuned(variants.take(tunable), _STEPS, thaw, _MOST_CONSTANTS)
    return Models.concatenate([variants.take(np.sort(order[:n_kept])), tuned])
