"""Terms with a pole and no numbers: a product over a conserved total, a variable or a wave.

The interval guard rules out a pole anywhere in the box of the states. A trajectory keeps to a thin
part of that box, so these are tried without the guard too, at a price.
"""

from dataclasses import replace

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree, Trees
from ..._kernels.prior import PRIOR
from ..sums.algebra.building import call
from ..sums.archive import Archive
from ..sums.models import Skeleton, added
from ..sums.proposers.screening import promising
from ..sums.schedule import Turn
from .products import MAX_PRODUCTS, products

_WAVES = op.SIN, op.COS
_MAX_QUOTIENTS = 1_000
_N_ROUNDS = 2
_N_SHORT = 3


def with_quotients(archive: Archive, totals: np.ndarray, turn: Turn) -> Archive:
    """The archive with what they add. If a pole has earned its price, it is one without a guard."""
    problem = archive.problem
    if archive.is_solved or not problem.rules.allow(op.DIV):
        return archive
    quotients = _quotients(archive, totals)
    unguarded = replace(problem, points=replace(problem.points, engine=problem.engine.unguarded))
    wider = Archive(unguarded, archive.models)
    for _ in range(_N_ROUNDS):
        terms, has_intercept = wider.models[wider.best]
        fewer = [Skeleton([*terms[:j], *terms[j + 1 :]], has_intercept) for j in range(len(terms))]
        short = [wider.models[j] for j in [*wider.leaders[:_N_SHORT], wider.best]]
        bases = [*short, *(Skeleton(each.terms, False) for each in short), *fewer]
        variants = unguarded.packed(bases).with_each(quotients)
        turn.count(len(variants) / 400, len(problem.rows))
        before = wider.results.score.min()
        found = promising(wider, turn, variants, np.zeros(len(variants), np.int64), 24, 4)
        for each in wider, archive:
            each.offer(found, turn.budget.check_time)
        if not wider.results.score.min() < before:
            break
    # At any size, since smoothing blurs a pole, and longer sums fit that error.
    lags = archive.lag(wider.results.score, wider.results.sizes, archive.results.score)
    return wider if lags.min() < -2 * PRIOR.pole else archive


def _quotients(archive: Archive, totals: np.ndarray) -> Trees:
    """Those over the totals first."""
    rules = archive.rules
    variables = rules.features.tolist()
    plain = [Tree.node(op.CONST, 1.0), *products(variables, rules.codes, 2, MAX_PRODUCTS)]
    sums = [added([Tree.node(~j) for j in np.flatnonzero(total).tolist()]) for total in totals]
    found = [call(op.DIV, above, below) for below in sums for above in plain if rules.allow(op.ADD)]
    belows = products(variables, rules.codes, 1, MAX_PRODUCTS, _WAVES)
    for above in [plain[0], *products(variables, rules.codes, 2, MAX_PRODUCTS, _WAVES)]:
        found += [call(op.DIV, above, below) for below in belows]
    return Trees.pack(found[:_MAX_QUOTIENTS])
