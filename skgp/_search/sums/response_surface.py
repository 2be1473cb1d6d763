"""The plain quadratic, which a weak fit or a constant must survive.

The prior prices a formula as one of very many, so a few rows cannot pay for five terms. But the
second-order model of a designed experiment (Box and Wilson) is a single hypothesis.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._kernels.pricing import AS_LAW
from ..._kernels.prior import PRIOR
from .archive import Archive
from .models import Models, Skeleton
from .score import DescriptionLength

_MAX_FEATURES = 4


@dataclass(frozen=True, eq=False)
class _SurfaceScore(DescriptionLength):
    """These forms have one price each, in place of those of their nodes."""

    forms: frozenset[tuple[object, ...]] = frozenset()

    def costs(self, models: Models) -> np.ndarray:
        costs = super().costs(models)
        is_surface = np.array([skeleton.form in self.forms for skeleton in models], bool)
        costs[is_surface & np.isfinite(costs[:, AS_LAW]), AS_LAW] = PRIOR.response_surface
        return costs


def with_response_surface(archive: Archive) -> Archive:
    """If its best is weak, and the quadratic then wins: with its interactions, or without."""
    rules = archive.rules
    if not (archive.is_weak and len(rules.features) <= _MAX_FEATURES and rules.allow(op.MUL)):
        return archive
    X = archive.problem.rows.X
    times = Tree.node(op.MUL)
    lines = [Tree.node(~j) for j in rules.features]
    # At two levels, a square is the line again.
    curved = [x for x in lines if len(np.unique(X[:, ~x.codes[0]])) > 2]
    squares = [
        Tree.joined(x, Tree.node(op.SQUARE)) if rules.allow(op.SQUARE) else Tree.joined(x, x, times)
        for x in curved
    ]
    products = [Tree.joined(*pair, times) for pair in combinations(lines, 2)]
    surfaces = [Skeleton([*lines, *squares, *more], True) for more in ([], products)]
    surfaces = [surface for surface in surfaces if len(surface.terms) > len(lines)]
    forms = frozenset(surface.form for surface in surfaces)
    problem = replace(archive.problem, score=_SurfaceScore(rules, forms))
    wider = Archive(problem, Models.concatenate([archive.models, problem.packed(surfaces)]))
    return wider if wider.models[wider.best].form in forms else archive
