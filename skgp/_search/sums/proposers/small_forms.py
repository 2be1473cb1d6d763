"""Fit every small form of one or two features afresh. No gradual path leads to most of them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .... import _operators as op
from ...._kernels.prior import PRIOR
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..models import Models, Skeleton
from ..schedule import Proposer, Turn
from .enumeration import MAX_STEPS, FormBatch, enumeration
from .halving import best_starts, halved, on_few_rows, without_limits
from .known_curves import features_in_play

_STARTS = 12
_DRAW_ROWS = 12
# So many forms are fitted at once, and take about so many steps of mutation.
_BATCH = 400
_WORK = 4.0
_HEAT = (_BATCH, 3), (60, 5), (15, 12)
_FINAL = ((16, 10),)


@dataclass
class SmallForms(Proposer):
    """A turn for the smaller forms, which may show the kind of noise; then one for the largest.

    That is too much work for the many short searches of derived problems, which draw ``Shapes``.
    """

    tidier: Tidier

    shares = 0.15, 0.2

    def suits(self, archive: Archive) -> bool:
        is_allowed = archive.rules.allow(op.CONST, op.ADD, op.MUL)
        is_open = not (archive.is_solved or archive.problem.is_derived)
        return is_allowed and is_open and len(_features(archive)) in MAX_STEPS

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        problem = on_few_rows(whole, rng)
        features = _features(archive).tolist()
        setting = whole.rules.codes, len(features)
        X = problem.rows.X[:, features]
        # With the edges, and the rows that stand out, where a peak would be.
        unusual = np.argsort(np.abs(problem.rows.centred))[-_DRAW_ROWS // 4 :]
        drawn = [*rng.integers(len(X), size=_DRAW_ROWS), *unusual, *X.argmin(0), *X.argmax(0)]
        constants = enumeration(*setting).drawn(X[drawn], _STARTS, rng)
        found = list[Skeleton]()
        for batch in _batches(*setting, are_largest=turn.number % 2 == 1):
            models = whole.rules.with_due_intercepts(batch.models(constants, features))
            turn.count(_WORK * len(models) / (_BATCH * _STARTS), len(problem.rows))
            starts = models.take(best_starts(problem, models, _STARTS, 1, turn.budget))
            found += halved(problem, starts, _HEAT, turn.budget)
        found = list(halved(problem, problem.packed(found), _FINAL, turn.budget))
        found = [self.tidier.tidied(skeleton) for skeleton in found]
        found += [skeleton._replace(has_intercept=False) for skeleton in found]
        models = without_limits(whole, whole.tuned(whole.packed(found), 8))
        turn.found.append(models)
        return models


def _features(archive: Archive) -> np.ndarray:
    """All; or of more than two, those that a close fit needs."""
    features = archive.rules.numbers
    is_close = archive.unexplained < PRIOR.near_a_law
    return features_in_play(archive) if is_close and len(features) > 2 else features


@lru_cache(8)
def _batches(codes: frozenset[int], n_features: int, are_largest: bool) -> list[FormBatch]:
    forms = enumeration(codes, n_features)
    largest = MAX_STEPS[n_features]
    indices = [i for i in forms.outermost if (forms.forms[i].size == largest) == are_largest]
    parts = (indices[start : start + _BATCH] for start in range(0, len(indices), _BATCH))
    return [FormBatch(forms, part, _STARTS) for part in parts]
