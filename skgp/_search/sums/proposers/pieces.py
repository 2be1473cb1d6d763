"""Terms proposed from a model's residuals: a factor times a feature, or a step or a hinge of one.

Hinges and their products are those of Friedman's *Multivariate Adaptive Regression Splines*.
"""

from collections.abc import Iterator

import numpy as np

from .... import _operators as op
from ...._engine.budget import Clock
from ...._engine.trees import Tree, Trees
from ..archive import Archive
from ..models import Models, Skeleton, arguments_of
from ..points import ONE
from ..problem import Problem
from ..schedule import Proposer, Turn
from .cuts import Scanner, nodes_of, packed_nodes, residuals_and_weights
from .screening import promising

_MAX_FACTORS = 24
_MAX_FACTOR_SIZE = 17
# The chances that the parent is the best, a longer one, or any leader; and that it first loses a
# term.
_PARENTS = (0.3, 0.55, 0.15)
_P_REPLACING = 0.35


class Pieces(Proposer):
    """One of the good models, with a piece more or a piece replaced."""

    shares = 0.3, 0.05

    def __init__(self, problem: Problem, n_pieces: int = 48) -> None:
        self.scanner = Scanner(problem)
        self.n_pieces = n_pieces

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        n_pieces = self.n_pieces
        turn.count(0.7, len(archive.problem.rows))
        # Mostly the best grows. But a longer model may be on its way past it.
        parent = rng.choice(
            [archive.best, archive.ahead(rng), rng.choice(archive.leaders)], p=_PARENTS
        )
        family = self._family(archive.problem, archive.models[parent], rng, turn.budget.check_time)
        alike = np.zeros(len(family))
        return promising(archive, turn, family, alike, n_pieces // 8 + 1, n_pieces // 12)

    def _family(
        self, problem: Problem, skeleton: Skeleton, rng: np.random.Generator, clock: Clock
    ) -> Models:
        """Part of the model as it is, and then with each of the most promising pieces."""
        rules = problem.rules
        kept = list(skeleton.terms)
        if kept and (len(kept) >= rules.max_terms or rng.random() < _P_REPLACING):
            kept.pop(rng.integers(len(kept)))
        while kept and rules.spare_nodes(rules.packed([Skeleton(kept, True)]))[0] < 6:
            kept.pop(rng.integers(len(kept)))
        base = rules.packed([Skeleton(kept, True)])
        residuals, _ = residuals_and_weights(problem, base, clock)
        factors = self._factors(skeleton, rules.features, rng) if rules.allow(op.MUL) else [ONE]
        outputs = problem.points.outputs(Trees.pack(factors), clock)[:, : len(problem.rows)]
        nodes = [nodes_of(factor) for factor in factors]
        new = [
            [*nodes[piece.factor], *spelt, (op.MUL, 0.0)] if piece.factor else spelt
            for piece in self.scanner.best(problem, outputs, residuals, self.n_pieces, rng)
            for spelt in piece.spellings()
            if rules.codes.issuperset([code for code, _ in spelt[1:]])
        ]
        return base.with_each(packed_nodes(new))

    def _factors(
        self, skeleton: Skeleton, features: np.ndarray, rng: np.random.Generator
    ) -> list[Tree]:
        """The constant first. Then some of the model's terms, of their factors, and of features."""
        parts = [part for term in skeleton.terms for part in _with_factors(term)]
        parts += [Tree.node(~j) for j in rng.choice(features, 4)]
        distinct = {(t.codes.tobytes(), t.consts.tobytes()): t for t in parts}
        short = [t for t in distinct.values() if t.size <= _MAX_FACTOR_SIZE and t.codes.min() < 0]
        short = [t for t in short if ~t.codes.min() <= features.max()]
        return [ONE, *(short[i] for i in rng.permutation(len(short))[:_MAX_FACTORS])]


def _with_factors(term: Tree) -> Iterator[Tree]:
    yield term
    for factor in arguments_of(term) if term.codes[-1] == op.MUL else ():
        yield from _with_factors(factor)
