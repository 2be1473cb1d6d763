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

# Two spellings of one form converge to errors within this share.
_ALIKE = 1e-3


def concluded(
    archive: Archive,
    given: list[Models],
    finisher_of: Callable[[Problem], Finisher],
    budget: Budget,
    kept: Any = None,
) -> tuple[Finding, Others]:
    """Of a judged archive: the model, which is its best unless one is ``kept``, and the others."""
    judge = archive.problem
    scores = archive.results.score
    is_plain = not (judge.noise.outliers or judge.noise.correlation or judge.noise.shared_error)
    final = judge if is_plain else judge.under(noise=judge.noise.for_last_fit())
    finisher = finisher_of(final)

    def weighted(models: Models, scores: np.ndarray) -> list[Any]:
        """With the weights of the user's own loss."""
        if not len(models):
            return []
        results = final.assess(models, untimed)
        weights = results.weights
        is_barred = ~np.isfinite(results.score)
        # The constraints were proved for the judge's weights, and these may break them.
        if final is not judge and is_barred.any():
            weights[is_barred] = judge.assess(models, untimed).weights[is_barred]
        return [final.model(*each) for each in zip(models, weights, scores.tolist(), strict=True)]

    def others() -> list[Any]:
        finished = []
        for readings in given:
            lengths = _scores_as_given(judge, readings)
            if lengths.min() < np.inf:
                (model,) = weighted(readings.take(at := np.argsort(lengths)[:1]), lengths[at])
                finished.append(replace(finisher.finish(model, True), is_given=True))
        indices = np.union1d(archive.front, archive.rivals(N_RIVALS, RULED_OUT))
        indices = indices[np.argsort(scores[indices], kind="stable")][kept is None :]
        # The rest of the time is for scoring the front, which would otherwise lose entries.
        with budget.time_cut_to(0.95):
            for model in weighted(archive.models.take(indices), scores[indices]):
                is_close = model.score < scores.min() + RULED_OUT / 2
                finished.append(model if budget.out_of_time else finisher.finish(model, is_close))
        return finished

    if kept is None:
        at = np.array([archive.best])
        (best,) = weighted(archive.models.take(at), scores[at])
    else:
        score = judge.assess(judge.packed([kept.skeleton]), untimed).score[0]
        best = replace(kept, score=float(score))
    return finisher.finish(best, True), others


def _scores_as_given(judge: Problem, readings: Models) -> np.ndarray:
    """The last reading is as the user wrote it. One that fits better is a more general form."""
    results = judge.assess(readings, untimed)
    scores = np.where(judge.admit(readings), results.score, np.inf)
    is_general = results.unexplained < (1 - _ALIKE) * results.unexplained[-1]
    as_given = np.where(is_general, np.inf, scores)
    return as_given if as_given.min() < np.inf else scores
