"""The models that a search reports: the best, the front, the rivals, and those that were given."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...._engine.budget import Budget, untimed
from ...._kernels.members import N_RIVALS
from ...strategy import Others
from ..archive import PLAIN_SIZE, RULED_OUT, Archive
from ..models import Models
from ..problem import Problem
from .finishing import Finding, Finisher
from .outliers import where_exact

# Two spellings of one form converge to errors within this share.
_ALIKE = 1e-3
# The share of the variance that a formula leaves if it has half of the target's digits.
_HALF_THE_DIGITS = float(np.finfo(float).eps)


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

    def finished(model: Any, thoroughly: bool) -> Finding:
        finding = finisher.finish(model, thoroughly)
        is_series = _is_a_series(archive, judge.sizes(judge.packed([model.skeleton]))[0])
        return replace(finding, is_concise=False) if is_series else finding

    def others() -> list[Any]:
        listed = []
        for readings in given:
            lengths = _scores_as_given(judge, readings)
            if lengths.min() < np.inf:
                (model,) = weighted(readings.take(at := np.argsort(lengths)[:1]), lengths[at])
                listed.append(replace(finisher.finish(model, True), is_given=True))
        indices = np.union1d(archive.front, archive.rivals(N_RIVALS, RULED_OUT))
        indices = indices[np.argsort(scores[indices], kind="stable")][kept is None :]
        # The rest of the time is for scoring the front, which would otherwise lose entries.
        with budget.time_cut_to(0.95):
            for model in weighted(archive.models.take(indices), scores[indices]):
                is_close = model.score < scores.min() + RULED_OUT / 2
                listed.append(model if budget.out_of_time else finished(model, is_close))
        return listed

    if kept is None and (clean := where_exact(archive)):
        # Without noise there is no mean to estimate, so the outliers get no pull at all.
        model = replace(clean.model(clean.best), score=float(scores.min()))
        on_clean = replace(finisher_of(clean.problem), training=clean.problem.rows)
        finding = on_clean.finish(model, True)
        noise = replace(finding.noise, outliers=judge.noise.outliers)
        return replace(finding, noise=noise, is_exact=False), others
    if kept is None:
        at = np.array([archive.best])
        (best,) = weighted(archive.models.take(at), scores[at])
    else:
        score = judge.assess(judge.packed([kept.skeleton]), untimed).score[0]
        best = replace(kept, score=float(score))
    return finished(best, True), others


def _is_a_series(archive: Archive, size: int) -> bool:
    """Whether a long formula spends a third of its nodes on the last half of the digits.

    Any function that starts as that part does would reach rounding too, so it shows no law.
    """
    results = archive.results
    is_shorter = (3 * results.sizes <= 2 * size) & ~results.is_exact
    least = results.unexplained.min(initial=1.0, where=is_shorter)
    return bool(size > PLAIN_SIZE and least < _HALF_THE_DIGITS)


def _scores_as_given(judge: Problem, readings: Models) -> np.ndarray:
    """The last reading is as the user wrote it. One that fits better is a more general form."""
    results = judge.assess(readings, untimed)
    scores = np.where(judge.admit(readings), results.score, np.inf)
    is_general = results.unexplained < (1 - _ALIKE) * results.unexplained[-1]
    as_given = np.where(is_general, np.inf, scores)
    return as_given if as_given.min() < np.inf else scores
