"""The models that a search reports: the best, the front, the rivals, and those that were given."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...._engine.budget import Budget, untimed
from ...._kernels.members import N_RIVALS
from ...strategy import Others
from ..archive import RULED_OUT, Archive
from ..models import Models
from ..problem import Problem
from .finishing import Finding, Finisher
from .referee import front_of_archive, refereed
from .runaways import without_runaways

_STEPS = 20


def concluded(
    archive: Archive,
    given: list[Models],
    finisher_of: Callable[[Problem], Finisher],
    budget: Budget,
    kept: Any = None,
) -> tuple[Finding, Others]:
    """The model, which is the likeliest unless one is ``kept``, and the others."""
    problem = archive.problem
    models = archive.models
    if not budget.out_of_time:
        # Rivals are compared at their best.
        close = problem.tuned(models.take(rivals_of(archive, 2 * N_RIVALS, 2 * RULED_OUT)), _STEPS)
        archive = refereed(Archive(problem, Models.concatenate([models, close, *given])))
        archive = without_runaways(archive, RULED_OUT)
    # A linear part is for effects too small to name. Where a law predicts as well, there are none.
    plain = archive.lineages()[0]
    if plain.results.is_law[plain.best] and (
        plain.results.fitness[plain.best] < archive.results.fitness[archive.best]
    ):
        archive = plain
    judge = archive.problem
    # Stray rows choose no formula, but the user's loss has them in its constants.
    is_plain = judge.likelihood.strays is None and judge.likelihood.serial is None
    final = judge if is_plain else judge.under(strays=None, serial=None)
    finisher = finisher_of(final)

    def refitted(own: Models, scores: np.ndarray) -> list[Any]:
        if not len(own):
            return []
        results = final.assess(own, untimed)
        weights = results.weights
        is_barred = ~np.isfinite(results.score)
        # The constraints were proved for the judge's weights, and these may break them.
        if final is not judge and is_barred.any():
            weights[is_barred] = judge.assess(own, untimed).weights[is_barred]
        return [final.model(*each) for each in zip(own, weights, scores.tolist(), strict=True)]

    def others() -> list[Any]:
        finished = []
        scores = archive.results.score
        for readings in given:
            own = np.where(judge.admit(readings), judge.assess(readings, untimed).score, np.inf)
            if own.min() < np.inf:
                (model,) = refitted(readings.take(at := np.argsort(own)[:1]), own[at])
                finished.append(replace(finisher.finish(model, True), is_given=True))
        indices = np.union1d(front_of_archive(archive), rivals_of(archive, N_RIVALS, RULED_OUT))
        indices = indices[np.argsort(scores[indices], kind="stable")][kept is None :]
        # The rest of the time is for scoring the front, which would otherwise lose entries.
        with budget.time_cut_to(0.95):
            for model in refitted(archive.models.take(indices), scores[indices]):
                is_close = model.score < scores.min() + RULED_OUT / 2
                finished.append(model if budget.out_of_time else finisher.finish(model, is_close))
        return finished

    if kept is None:
        at = np.array([archive.best])
        (best,) = refitted(archive.models.take(at), archive.results.score[at])
    else:
        score = judge.assess(judge.packed([kept.skeleton]), untimed).score[0]
        best = replace(kept, score=float(score))
    return finisher.finish(best, True), others


def rivals_of(archive: Archive, most: int, reach: float) -> np.ndarray:
    """The likeliest members that differ in more than their numbers."""
    score = archive.results.score
    firsts = dict[Any, int]()
    for index in np.argsort(score, kind="stable")[: np.count_nonzero(score <= score.min() + reach)]:
        terms, has_intercept = archive.models[index]
        firsts.setdefault((has_intercept, *sorted(term.codes.tobytes() for term in terms)), index)
    return np.array(list(firsts.values())[:most], np.int64)
