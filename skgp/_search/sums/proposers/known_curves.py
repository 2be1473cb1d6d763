"""Fit every known curve afresh, from starts that suit the rows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..archive import Archive
from ..curves.score import CurveScore
from ..curves.sums import CurveBatch, curve_sums
from ..models import Models
from ..schedule import Proposer, Turn
from .halving import best_starts, halved, on_few_rows, without_limits

_STARTS = 16
_ROUNDS = (400, 4), (60, 8), (24, 12)


class KnownCurves(Proposer):
    """It suits the problems whose score knows them, and so no view, hole or weak form."""

    shares = 0.02, 0.06

    def suits(self, archive: Archive) -> bool:
        is_known = isinstance(archive.problem.score, CurveScore)
        return is_known and not archive.is_solved and len(features_in_play(archive)) <= 2

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        problem = replace(on_few_rows(whole, rng), score=whole.score)
        # Those of the best model, and others by lot.
        drawn = rng.permutation(whole.rules.numbers)
        pair = list(dict.fromkeys([*features_in_play(archive).tolist(), *drawn.tolist()]))[:2]
        if (batch := _batch(whole.rules.codes, len(pair))) is None:
            return whole.packed([])
        starts = []
        for features in (pair, pair[::-1])[: len(pair)]:
            turn.count(3, len(problem.rows))
            models = whole.rules.with_due_intercepts(batch.started(problem.rows, features, rng))
            starts.append((models, best_starts(problem, models, _STARTS, 2, turn.budget)))
        found = halved(problem, Models.gathered(starts), _ROUNDS, turn.budget)
        models = without_limits(whole, whole.tuned(whole.packed(list(found)), 5))
        turn.found.append(models)
        return models


def features_in_play(archive: Archive) -> np.ndarray:
    """The numeric features of the best model."""
    used = [~term.codes for term in archive.models[archive.best].terms]
    return np.intersect1d(archive.rules.numbers, np.concatenate([[-1], *used]))


@lru_cache(8)
def _batch(codes: frozenset[int], n_features: int) -> CurveBatch | None:
    sums = [c for c in curve_sums() if c.codes <= codes and len(c.curve.features) <= n_features]
    return CurveBatch(sums, _STARTS) if sums else None
