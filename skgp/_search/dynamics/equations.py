"""Equations with holes, and the sums of terms that fill them.

A state that is searched for has a rate that is one hole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from .system import System

ONE = Tree.node(op.CONST, 1.0)


class Shape:
    """A term without its weight. Shapes are equal if they differ only in their free numbers."""

    def __init__(self, tree: Tree) -> None:
        self.tree = codes, consts = tree
        following = np.append(codes[1:], 0)
        is_root = (following == op.POW) & np.isclose(6 * consts, np.rint(6 * consts), atol=1e-12)
        depths = tree.heights
        compared = np.zeros(len(codes), bool)
        for node in np.flatnonzero(np.isin(codes, (op.LT, op.GT))):
            earlier = np.flatnonzero(depths[:node] < depths[node])
            compared[earlier[-1] + 1 if len(earlier) else 0 : node] = True
        self.free = np.flatnonzero((codes == op.CONST) & (consts != 1) & ~is_root & ~compared)

    def holding(self, numbers: np.ndarray) -> "Shape":
        copy = object.__new__(Shape)
        vars(copy).update(vars(self), tree=Tree(self.tree.codes, self.tree.consts.copy()))
        copy.tree.consts[self.free] = numbers
        return copy

    @property
    def identity(self) -> bytes:
        """With its numbers. Terms in which it is the same share them, whatever their weights."""
        return self.tree.codes.tobytes() + self.tree.consts[self.free].tobytes()

    @cached_property
    def columns(self) -> set[int]:
        return {~code for code in self.tree.codes.tolist() if code < 0}

    @cached_property
    def is_monomial(self) -> bool:
        return {code for code in self.tree.codes.tolist() if code > op.CONST} <= {op.MUL, op.SQUARE}

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Its values at two arbitrary points, so that the spelling does not matter."""
        n = max(self.columns, default=0) + 1
        points = 0.3 + np.sin(np.arange(1, n + 1)[:, None] ** 2 * np.array([1.0, 1.7])) ** 2
        tree = self.holding(np.full(len(self.free), 0.7381)).tree
        values = System((tree,), n, ()).rates_at(points, ())[0] + np.zeros(2)
        return tuple(f"{value:.10g}" for value in values)


def values_of(shapes: Sequence[Shape], variables: np.ndarray) -> np.ndarray:
    """A column for each, at the rows of ``variables``."""
    system = System(tuple(shape.tree for shape in shapes), variables.shape[1], ())
    values = np.empty((len(variables), len(shapes)))
    for column, value in zip(values.T, system.rates_at(variables.T, ()), strict=True):
        column[:] = value
    return values


class RateTerm(NamedTuple):
    hole: int
    weight: float
    shape: Shape
    tie: int | None = None  # terms of one tie have the same shape and weight, but for its sign
    is_bare: bool = False  # its weight is 1 or -1, and no constant


Filling = tuple[RateTerm, ...]


@dataclass(frozen=True)
class Equations:
    """The last constants of ``outer`` stand for the holes."""

    outer: System
    holes: tuple[np.ndarray, ...]  # the variables that each may use

    @property
    def n_given(self) -> int:
        return self.outer.n_constants - len(self.holes)

    @cached_property
    def is_plain(self) -> bool:
        """Whether nothing is given."""
        first = ~(self.outer.n_variables + self.n_given)
        codes = [rate.codes.tolist() for rate in self.outer.rates]
        return codes == [[first - hole] for hole in range(len(codes))]

    @cached_property
    def sought(self) -> list[int]:
        """The state of each hole. Empty unless each is a whole rate, and all else is known."""
        rates = [rate.codes.tolist() for rate in self.outer.rates]
        holes = [~(self.outer.n_variables + j) for j in range(self.outer.n_constants)]
        users = [[state for state, codes in enumerate(rates) if hole in codes] for hole in holes]
        is_whole = all(len(states) == 1 and len(rates[states[0]]) == 1 for states in users)
        return [states[0] for states in users] if is_whole and not self.n_given else []

    def filled(self, terms: Filling) -> "FilledSystem":
        values: list[float] = []
        places: list[list[int]] = []
        shared: dict[object, list[int]] = {}
        sums: list[Tree | None] = [None] * len(self.holes)
        base = self.outer.n_variables + self.n_given

        def places_of(owner: object, numbers: list[float]) -> list[int]:
            if owner not in shared:
                shared[owner] = [*range(len(values), len(values) + len(numbers))]
                values.extend(numbers)
            return shared[owner]

        for j, term in enumerate(terms):
            shape = term.shape
            owner = ~j if term.tie is None else term.tie
            weight = places_of(owner, [abs(term.weight)] * (not term.is_bare))
            inner = places_of(shape.identity, shape.tree.consts[shape.free].tolist())
            places.append(weight + inner)
            codes = shape.tree.codes.copy()
            codes[shape.free] = ~(base + np.array(inner, int))
            tree = Tree(codes, shape.tree.consts)
            tree = tree if term.is_bare else _weighted(Tree.node(~(base + weight[0])), tree)
            sums[term.hole] = _plus(sums[term.hole], tree, term.weight < 0)
        zero = Tree.node(op.CONST, 0.0)
        by_feature = {base + hole: total or zero for hole, total in enumerate(sums)}
        rates = tuple(rate.substituted(by_feature) for rate in self.outer.rates)
        by_run = self.outer.is_by_run[: self.n_given] + (False,) * len(values)
        system = System(rates, self.outer.n_variables, by_run)
        return FilledSystem(terms, system, np.array(values), places)


@dataclass(frozen=True)
class FilledSystem:
    """The constants of the terms follow the given ones."""

    terms: Filling
    system: System
    values: np.ndarray
    places: list[list[int]]  # by term, where ``values`` has any weight, and then its free numbers

    @property
    def is_polynomial(self) -> bool:
        return all(term.shape.is_monomial for term in self.terms)

    def holding(self, values: np.ndarray) -> Self:
        return replace(self, terms=tuple(self._terms_at(values)), values=values)

    def _terms_at(self, values: np.ndarray) -> Iterator[RateTerm]:
        for term, places in zip(self.terms, self.places, strict=True):
            inner = values[places[not term.is_bare :]]
            size = 1.0 if term.is_bare else values[places[0]]
            weight = -size if term.weight < 0 else size
            yield term._replace(weight=weight, shape=term.shape.holding(inner))


def _weighted(weight: Tree, tree: Tree) -> Tree:
    """The weight joins the first factor, so that the product needs no brackets."""
    end = _end_of_first_factor(tree)
    first, rest = (Tree(tree.codes[at], tree.consts[at]) for at in (slice(end), slice(end, None)))
    if first.equals(ONE):
        return Tree.joined(weight, rest)
    return Tree.joined(weight, first, Tree.node(op.MUL), rest)


def _plus(total: Tree | None, tree: Tree, is_negative: bool) -> Tree:
    if total is not None:
        return Tree.joined(total, tree, Tree.node(op.SUB if is_negative else op.ADD))
    if not is_negative:
        return tree
    end = _end_of_first_factor(tree)
    return Tree(np.insert(tree.codes, end, op.NEG), np.insert(tree.consts, end, 0.0))


def _end_of_first_factor(tree: Tree) -> int:
    end = tree.size
    heights = tree.heights
    while tree.codes[end - 1] in (op.MUL, op.DIV):
        # A whole power is a product too, and stays in one piece.
        if op.SQUARE in tree.codes[:end] and len({*tree.codes[:end]} - {op.MUL, op.SQUARE}) == 1:
            break
        end = np.flatnonzero(heights[: end - 1] == 1)[-1] + 1
    return end
