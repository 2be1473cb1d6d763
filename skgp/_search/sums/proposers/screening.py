"""Pick the few of many variants that are worth a full assessment."""

import numpy as np

from .... import _operators as op
from ..archive import Archive, is_first_of_run, occurrences
from ..models import Models
from ..problem import Problem
from ..schedule import Turn

_STEPS = 3
_MOST_CONSTANTS = 16
# So many of each family go on from a heat to all the rows.
_FINALISTS = 10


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
    problem = archive.problem
    budget = turn.budget
    variants, families = _tried(problem, turn, variants, families)
    if not len(variants):
        return variants
    screen, rmse = problem.screen(variants, budget.check_time)
    are_losses = problem.rows is problem.likelihood.objective.rows and not problem.is_derived
    budget.charge(rmse if are_losses else rmse * np.nan)
    lag = archive.lag(screen, problem.sizes(variants), archive.results.screen)
    order = np.argsort(lag, kind="stable")
    order = order[np.isfinite(lag[order]) & is_first_of_run(lag[order], 1e-6)]

    terms = variants.terms
    is_number = terms.codes == op.CONST if thaw else np.rint(2 * terms.consts) != 2 * terms.consts
    numbers = np.logical_or.reduceat(is_number, terms.offsets[:-1])
    tunable = order[variants.total(numbers)[order] > 0]
    # The best of each family in turn, so that one parent cannot take every place.
    tunable = tunable[np.argsort(occurrences(families[tunable]), kind="stable")[:n_tuned]]
    tuned = problem.tuned(variants.take(tunable), _STEPS, thaw, _MOST_CONSTANTS)
    return Models.gathered([(variants, np.sort(order[:n_kept])), (tuned, np.arange(len(tuned)))])


def _tried(
    problem: Problem, turn: Turn, variants: Models, families: np.ndarray
) -> tuple[Models, np.ndarray]:
    """Those that keep the rules, as far as the budget goes."""
    tried = problem.admit(variants).nonzero()[0]
    tried = tried[: turn.budget.affordable(len(tried))]
    return variants if len(tried) == len(variants) else variants.only(tried), families[tried]


def raced(
    problem: Problem, turn: Turn, variants: Models, families: np.ndarray
) -> tuple[Models, np.ndarray]:
    """The best of each family on a few rows, whose luck a family shares. They keep their order."""
    if not problem.heats:
        return variants, families
    variants, families = _tried(problem, turn, variants, families)
    heat = problem.heats[int(turn.breeder.uniform(1)[0] * len(problem.heats))]
    errors = heat.fitter.fit(variants, turn.budget.check_time).errors
    # Judged as if all the rows had these errors, so that a term's price weighs as it will.
    errors *= (heat.rows.unit / problem.rows.unit) ** 2
    facts = problem.likelihood.screening._replace(pure_error=0.0)
    costs = problem.costs(variants)
    score = problem.score(facts, errors, costs, variants.has_intercept)[0]
    order = np.argsort(score, kind="stable")
    order = order[is_first_of_run(score[order], 1e-6)]
    ahead = np.sort(order[occurrences(families[order]) < _FINALISTS])
    turn.budget.charge(np.full(len(variants) - len(ahead), np.nan))
    return variants.shared(ahead), families[ahead]
