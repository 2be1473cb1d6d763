"""Trees with their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import _operators as op
from .._kernels.scoring import FITNESS, GBC, INTERCEPT, LOSS, N_SCORES, SLOPE, VARIANCE
from .._kernels.trees import gather_share
from .trees import SCALING_NODES, Tree, Trees

__all__ = [
    "FITNESS",
    "GBC",
    "INTERCEPT",
    "LOSS",
    "N_SCORES",
    "SLOPE",
    "VARIANCE",
    "Scored",
    "front_of",
    "unscaled",
]

_LINE_CODES = np.array([op.CONST, op.CONST, op.MUL, op.ADD], np.int32)


@dataclass(frozen=True)
class Scored:
    """A row of ``scores`` per tree. A loss or fitness that is not finite is ``inf``."""

    trees: Trees
    scores: np.ndarray
    # A row each, in a run that keeps a genealogy.
    births: np.ndarray | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["Scored"]) -> Self:
        trees = Trees.concatenate([part.trees for part in parts])
        return cls(trees, np.concatenate([part.scores for part in parts]), _births_of(parts))

    @classmethod
    def drawn_from(cls, parts: Sequence["Scored"], chosen: np.ndarray) -> Self:
        """``concatenate(parts).take(chosen)``, with each node copied once."""
        sizes = np.concatenate([part.trees.sizes for part in parts]).take(chosen)
        n_nodes = sizes.sum()
        first = 0
        trees = Trees.sized(np.empty(n_nodes, np.int32), np.empty(n_nodes), sizes)
        for part in parts:
            arrays = part.trees.codes, part.trees.consts, part.trees.offsets
            gather_share(*arrays, first, chosen, trees.codes, trees.consts, trees.offsets)
            first += len(part)
        scores = np.concatenate([part.scores for part in parts]).take(chosen, axis=0)
        births = _births_of(parts)
        return cls(trees, scores, None if births is None else births[chosen])

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def loss(self) -> np.ndarray:
        return self.scores[:, LOSS]

    @property
    def fitness(self) -> np.ndarray:
        return self.scores[:, FITNESS]

    def take(self, chosen: np.ndarray) -> "Scored":
        births = None if self.births is None else self.births[chosen]
        return Scored(self.trees.take(chosen), self.scores[chosen], births)

    def alone(self, position: int) -> "Scored":
        tree = self.trees[position]
        births = None if self.births is None else self.births[[position]]
        return Scored(Trees(*tree, np.array([0, tree.size])), self.scores[[position]], births)

    def position_of_fittest(self) -> int:
        """Of equals the smallest, and then the first."""
        fitness = self.fitness
        tied = (fitness == fitness[fitness.argmin()]).nonzero()[0]
        return int(tied[self.trees.sizes[tied].argmin()])

    def fittest(self) -> "Scored":
        return self.alone(self.position_of_fittest())

    def formula(self, position: int, scaled: bool) -> Tree:
        """``formulas(scaled)[position]``."""
        tree = self.trees[position]
        line = self.scores[position, INTERCEPT : SLOPE + 1]
        if not scaled:
            return tree
        if line[1] == 0:
            return Tree.node(op.CONST, line[0])
        return Tree.joined(Tree(_LINE_CODES[:2], line), tree, Tree(_LINE_CODES[2:], np.zeros(2)))

    def formula_sizes(self, scaled: bool) -> np.ndarray:
        if not scaled:
            return self.trees.sizes
        sizes = self.trees.sizes + SCALING_NODES
        sizes[self.scores[:, SLOPE] == 0.0] = 1
        return sizes

    def formulas(self, scaled: bool) -> Trees:
        """The trees with their scaling written in. With a slope of 0 only the intercept is left."""
        if not scaled or not len(self):
            return self.trees
        intercept = self.scores[:, INTERCEPT]
        slope = self.scores[:, SLOPE]
        lines = Trees.compose(intercept, slope, self.trees, op.MUL, op.ADD)
        if slope.all():
            return lines
        either = Trees.concatenate([lines, Trees.compose(intercept)])
        return either.take(np.arange(len(self)) + len(self) * (slope == 0))


def _births_of(parts: Sequence[Scored]) -> np.ndarray | None:
    births = [part.births for part in parts if part.births is not None]
    return np.concatenate(births) if len(births) == len(parts) else None


def unscaled(formula: Tree) -> Tree:
    """Undo the scaling of ``Scored.formulas``."""
    ends = formula.codes[:2].tolist(), formula.codes[-2:].tolist()
    heights = np.cumsum([1 - op.arity(code) for code in formula.codes[2:-2].tolist()])
    if ends != ([op.CONST] * 2, [op.MUL, op.ADD]) or not len(heights) or heights.min() < 1:
        return formula
    return Tree(formula.codes[2:-2], formula.consts[2:-2])


def front_of(sizes: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The positions, by rising size, of the finite losses that nothing as small matches."""
    order = np.lexsort((losses, sizes))
    to_beat = np.minimum.accumulate(np.concatenate([[np.inf], losses[order]]))[:-1]
    return order[losses[order] < to_beat]
