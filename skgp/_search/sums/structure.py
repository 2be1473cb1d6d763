"""An outer form with named constants, and a sum in each of its holes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree, Trees
from ...expression import Primitive
from ...expression._evaluate import evaluate
from .models import Models, Skeleton, arguments_of


class Filling(NamedTuple):
    """A value for each named constant, and a formula for each hole."""

    values: np.ndarray
    parts: tuple[Tree, ...]

    @classmethod
    def of(cls, skeleton: Skeleton) -> "Filling":
        return cls(skeleton.terms[0].consts[1:], tuple(skeleton.terms[1:]))

    @property
    def skeleton(self) -> Skeleton:
        """As an archive holds it. The values are a row of leaves, after one that is idle."""
        values = Tree(np.zeros(len(self.values) + 1, np.int32), np.append(0.0, self.values))
        return Skeleton([values, *self.parts], True)

    def with_part(self, hole: int, part: Tree) -> "Filling":
        return self._replace(parts=(*self.parts[:hole], part, *self.parts[hole + 1 :]))


class Scale(NamedTuple):
    """A factor of a hole can move, to this power, into a constant or into an earlier hole."""

    taker: int
    is_hole: bool
    power: float


@dataclass(frozen=True, eq=False)
class Structure:
    """In ``tree`` the holes are further columns. A number in it is fixed, unless it has a name."""

    text: str
    tree: Tree
    # For each node, its constant's place in ``names``, or -1.
    named: np.ndarray
    names: tuple[str, ...]
    n_columns: int
    # The columns that each may use, by its name.
    holes: dict[str, np.ndarray]
    primitives: tuple[Primitive, ...]
    # For each constant that has a value for each label: the feature that holds the labels.
    by_label: Mapping[int, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """With one node in each hole."""
        return self.tree.size - len(negated_numbers(self.tree))

    @cached_property
    def hole_at(self) -> np.ndarray:
        """For each node, the hole that it is, or -1."""
        return np.maximum(~self.tree.codes - self.n_columns, -1)

    def wholes(self, models: Models) -> tuple[Trees, np.ndarray]:
        """The formulas, and for each of their nodes its place in ``models.terms``, or -1."""
        terms = models.terms
        n = self.tree.size
        outer = Trees.sized(self.tree.codes, -1.0 - np.arange(n), np.ones(n, np.int64))
        pool = Trees.concatenate(
            [replace(terms, consts=np.arange(len(terms.codes), dtype=float)), outer]
        )
        pieces = np.where(
            self.hole_at < 0, len(terms) + np.arange(n), models.members[:, 1 + self.hole_at]
        )
        taken = pool.take(pieces.ravel())
        offsets = taken.offsets[::n].copy()
        origins = taken.consts.astype(np.int64)
        nodes = np.maximum(~origins, 0)
        values = terms.offsets[models.members[:, 0]].repeat(np.diff(offsets))
        named = np.where(self.named[nodes] < 0, -1, values + 1 + self.named[nodes])
        origins = np.where(origins < 0, named, origins)
        consts = np.where(origins < 0, self.tree.consts[nodes], terms.consts[origins])
        return Trees(taken.codes, consts, offsets), origins

    def parts_of(self, whole: Tree) -> tuple[Tree, ...]:
        """What is in each hole of a formula of this structure."""
        parts = {}
        pending = [(self.tree, whole)]
        while pending:
            outer, inner = pending.pop()
            if (hole := ~outer.codes[-1] - self.n_columns) >= 0:
                parts[hole] = inner
            elif outer.size > 1:
                pending += zip(arguments_of(outer), arguments_of(inner), strict=True)
        return tuple(parts[hole] for hole in range(len(self.holes)))

    def outputs(self, X: np.ndarray, values: np.ndarray, holes: np.ndarray) -> np.ndarray:
        """With a row of ``holes`` for the outputs of each."""
        consts = np.where(self.named < 0, self.tree.consts, np.append(values, 0)[self.named])
        return evaluate(self.tree.codes, consts, np.column_stack([X, *holes]), self.primitives)

    @cached_property
    def scales(self) -> list[Scale | None]:
        """For each hole, what makes a factor of its own idle: ``a`` does in ``a*f(x)``."""
        rng = np.random.default_rng(0)
        n = len(self.names)
        X = rng.uniform(0.4, 0.9, (8, self.n_columns))
        values = rng.uniform(0.4, 0.9, n)
        holes = rng.uniform(0.4, 0.9, (len(self.holes), 8))
        before = self.outputs(X, values, holes)

        def is_idle(hole: int, scale: Scale) -> bool:
            moved = values.copy(), holes.copy()
            moved[1][hole] /= -1.7
            moved[scale.is_hole][scale.taker] *= (-1.7) ** scale.power
            return np.allclose(self.outputs(X, *moved), before, rtol=1e-11, atol=0)

        def first_for(hole: int) -> Scale | None:
            takers = [*product(range(n), [False]), *product(range(hole), [True])]
            scales = (Scale(*taker, power) for taker in takers for power in (1.0, -1.0))
            return next((scale for scale in scales if is_idle(hole, scale)), None)

        return [first_for(hole) for hole in range(len(self.holes))]


def negated_numbers(tree: Tree) -> np.ndarray:
    return np.flatnonzero((tree.codes[:-1] == op.CONST) & (tree.codes[1:] == op.NEG))


def with_signs_folded(tree: Tree) -> Tree:
    """``-b`` with its number put in is one node."""
    negated = negated_numbers(tree)
    consts = tree.consts.copy()
    consts[negated] *= -1
    return Tree(np.delete(tree.codes, negated + 1), np.delete(consts, negated + 1))
