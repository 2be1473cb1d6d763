"""The models that a search reports: the best, the front, the rivals, and those that were given."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...._engine.budget import Budget, untimed
from ..archive import N_RIVALS, Archive
from ..models import Models
from ..problem import Problem
from .finishing import Finding, Finisher
from .referee import front_of_archive, refereed

# A rival this far behind has a thousandth of the best model's evidence.
RULED_OUT = 14.0
_STEPS = 20


def concluded(
    archive: Archive,
    given: list[Models],
    finisher_of: Callable[[Problem], Finisher],
    budget: Budget,
    kept: Any = None,
) -> tuple[Finding, list[Any]]:
    """The model, which is the likeliest unless one is ``kept``, and the others."""
    problem, models = archive.problem, archive.models
    if not budget.out_of_time:
        # Rivals are compared at their best.
        close = problem.tuned(models.take(rivals_of(archive, 2 * N_RIVALS, 2 * RULED_OUT)), _STEPS)
        archive = refereed(Archive(problem, Models.concatenate([models, close, *given])))
    # A linear part is for effects too small to name. Where a law predicts as well, there are none.
    plain = archive.lineages()[0]
    if plain.results.is_law[plain.best] and (
        plain.results.fitness[plain.best] < archive.results.fitness[archive.best]
    ):
        archive = plain
    judge, chosen = archive.problem, archive.best
    # Stray rows choose no formula, but the user's loss has them in its constants.
    final = judge if judge is problem else judge.under(strays=None, serial=None)
    finisher, best_score = finisher_of(final), archive.results.score[chosen]

    def refitted(own: Models, scores: np.ndarray) -> list[Any]:
        weights = final.assess(own, untimed).weights
        return [final.model(*each) for each in zip(own, weights, scores.tolist(), strict=True)]

    indices = np.union1d(front_of_archive(archive), rivals_of(archive, N_RIVALS, RULED_OUT))
    indices = indices[np.argsort(archive.results.score[indices], kind="stable")]
    best, *others = refitted(archive.models.take(indices), archive.results.score[indices])
    if kept is not None:
        score = judge.assess(judge.packed([kept.skeleton]), untimed).score[0]
        best, others = replace(kept, score=float(score)), [best, *others]
    finished = [finisher.finish(best, True)]
    for readings in given:
        scores = np.where(judge.admit(readings), judge.assess(readings, untimed).score, np.inf)
        model = refitted(readings.take(at := np.argsort(scores)[:1]), scores[at])[0]
        finished += [replace(finisher.finish(model, True), is_given=True)] * bool(
            scores.min() < np.inf
        )
    # The rest of the time is for scoring the front, which would otherwise lose entries.
    with budget.time_cut_to(0.95):
        for model in others:
            is_close = model.score < best_score + RULED_OUT / 2
            finished.append(model if budget.out_of_time else finisher.finish(model, is_close))
    return finished[0], finished[1:]


def rivals_of(archive: Archive, most: int, reach: float) -> np.ndarray:
    """The likeliest members that differ in more than their numbers."""
    score, firsts = archive.results.score, dict[Any, int]()
    for index in np.argsort(score, kind="stable")[: np.count_nonzero(score <= score.min() + reach)]:
        terms, has_intercept = archive.models[index]
        firsts.setdefault((has_intercept, *sorted(term.codes.tobytes() for term in terms)), index)
    return np.array(list(firsts.values())[:most], np.int64)
