"""A term, or a power or an exponential in it, made to level off or to run into a pole.

Powers and exponentials are what many laws look like away from their limit. ``u/(1 + m*u)`` is ``u``
at ``m = 0``, so from there a gradual path leads to the law, which no random edit is likely to hit.
"""

from dataclasses import dataclass

import numpy as np

from .... import _operators as op
from ...._engine.budget import untimed
from ...._engine.trees import Tree, Trees
from ..algebra.tidying import Tidier
from ..archive import PLAIN_SIZE, Archive
from ..models import Models, Skeleton, subtrees_of
from ..points import ONE
from ..schedule import Proposer, Turn

_TRIES = 64
_STEPS = 12
_CURVES = op.EXP, op.POW, op.SQUARE, op.SQRT
_DIV = Tree.node(op.DIV)
_ADD = Tree.node(op.ADD)


@dataclass
class Saturations(Proposer):
    tidier: Tidier

    shares = (0.02, 0.1)
    outlay = 5.0

    def suits(self, archive: Archive) -> bool:
        is_allowed = archive.rules.allow(op.CONST, op.ADD, op.MUL, op.DIV)
        return is_allowed and not archive.is_solved and archive.best > 0

    def propose(self, archive: Archive, turn: Turn) -> Models:
        problem = archive.problem
        rng = turn.rng()
        turn.count(2.5, len(problem.rows))
        short = np.flatnonzero(archive.results.sizes <= PLAIN_SIZE + 2)
        places = [
            (skeleton, position, start, stop)
            for skeleton in map(archive.models.__getitem__, short.tolist())
            for position, term in enumerate(skeleton.terms)
            for start, stop in subtrees_of(term)
            if term.codes[stop - 1] in _CURVES or stop - start == term.size
        ]
        places = [places[i] for i in rng.permutation(len(places))[:_TRIES]]
        parts = [skeleton.terms[at].between(start, stop) for skeleton, at, start, stop in places]
        values = problem.points.outputs(Trees.pack(parts), untimed)[:, : len(problem.points.X)]
        skeletons = []
        tops = np.abs(values).max(axis=1)
        for (skeleton, at, start, stop), part, top in zip(places, parts, tops, strict=True):
            for limit in (3 * top, -3 * top) if 0 < top < np.inf else ():
                terms = list(skeleton.terms)
                before = terms[at].between(0, start)
                after = terms[at].between(stop, None)
                terms[at] = Tree.joined(before, _levelled(part, limit), after)
                skeletons.append(Skeleton(terms, skeleton.has_intercept))
        tuned = problem.tuned(problem.packed(skeletons), _STEPS, thaw=True)
        best = np.argsort(problem.screen(tuned, turn.budget.check_time)[0], kind="stable")[:4]
        return problem.packed([self.tidier.tidied(tuned[index]) for index in best])


def _levelled(u: Tree, limit: float) -> Tree:
    """In the spelling that is the shorter, and is finite wherever ``u`` is."""
    if u.codes[-1] == op.EXP:
        return Tree.joined(ONE, ONE, u, _DIV, Tree.node(op.CONST, 1 / limit), _ADD, _DIV)
    number = Tree.node(op.CONST, limit)
    return Tree.joined(u, u, number, _ADD, _DIV, number, Tree.node(op.MUL))
