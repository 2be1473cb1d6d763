"""Weighted sums of terms: one with its weights, and many at a time without."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree, Trees
from ..._kernels.members import TERM_NODES, add_up, copy_models

_PLUS = Tree.node(op.ADD)
_TIMES = Tree.node(op.MUL)
_NOWHERE = np.empty(0, np.int32), np.empty(0), np.empty(0, np.int64), np.empty((0, 0), np.int64)
_TIMES_PLUS = Tree.joined(_TIMES, _PLUS)
_CONST = Tree.node(op.CONST).codes


class Skeleton(NamedTuple):
    """A sum whose weights are yet to be fitted."""

    terms: Sequence[Tree]
    has_intercept: bool

    @property
    def form(self) -> tuple[object, ...]:
        """Equal for sums that differ only in their numbers, or in the order of their terms."""
        return self.has_intercept, *sorted(term.codes.tobytes() for term in self.terms)


class RidgeTerm(NamedTuple):
    """A shrunken sum of many features, which a model holds as one term: the column ``~code``."""

    code: int
    features: np.ndarray
    weights: np.ndarray
    # Its nats as a law, and as an approximation.
    prices: tuple[float, float]

    @property
    def sum(self) -> Tree:
        return SumModel([Tree.node(~j) for j in self.features], self.weights, None).sum


@dataclass(frozen=True)
class SumModel:
    """``link(weights[0] * terms[0] + ... + intercept)``, where the link is an operator's code."""

    terms: Sequence[Tree]
    weights: np.ndarray
    intercept: float | None
    link: int | None = None
    ridge: RidgeTerm | None = None
    # Its description length.
    score: float = 0.0

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.terms, self.intercept is not None)

    @cached_property
    def summands(self) -> list[Tree]:
        pairs = zip(self.weights, self.terms, strict=True)
        summands = [Tree.joined(Tree.node(op.CONST, w), term, _TIMES) for w, term in pairs]
        if self.intercept is not None or not summands:
            summands.append(Tree.node(op.CONST, self.intercept or 0.0))
        return summands

    @cached_property
    def sum(self) -> Tree:
        """Before the link."""
        if not self.terms:
            return self.summands[0]
        numbers = np.append(self.weights, self.intercept or 0.0)[:, None]
        parts = list[Tree]()
        for number, term in zip(numbers, self.terms, strict=False):
            parts += Tree(_CONST, number), term, _TIMES_PLUS if parts else _TIMES
        last = () if self.intercept is None else (Tree(_CONST, numbers[-1]), _PLUS)
        return Tree.joined(*parts, *last)

    @cached_property
    def tree(self) -> Tree:
        if self.link is not None and not self.terms:
            return Tree.node(op.CONST, op.OPERATORS[self.link].function(self.intercept or 0.0))
        return linked(self.spelt_out.sum, self.link)

    @property
    def ridge_place(self) -> int | None:
        codes = [term.codes[-1] for term in self.terms]
        return codes.index(self.ridge.code) if self.ridge and self.ridge.code in codes else None

    @property
    def spelt_out(self) -> "SumModel":
        """With a term for each feature of its ridge term."""
        if (place := self.ridge_place) is None or self.ridge is None:
            return self
        terms = [*self.terms[:place], *self.terms[place + 1 :]]
        terms += [Tree.node(~j) for j in self.ridge.features.tolist()]
        weights = np.delete(self.weights, place), self.weights[place] * self.ridge.weights
        return replace(self, terms=terms, weights=np.concatenate(weights), ridge=None)

    def with_constants(self, tree: Tree) -> Self:
        """With the numbers of a tree that has the shape of ``sum``."""
        terms = []
        weights = []
        at = 0
        for position, term in enumerate(self.terms):
            weights.append(tree.consts[at])
            terms.append(Tree(term.codes, tree.consts[at + 1 : at + 1 + term.size]))
            at += term.size + TERM_NODES - (position == 0)
        intercept = None if self.intercept is None else float(tree.consts[at])
        return replace(self, terms=terms, weights=np.array(weights), intercept=intercept)

    def over_first_weight(self) -> Tree:
        """The sum divided by its first weight, which then needs no node."""
        intercept = self.intercept and self.intercept / self.weights[0]
        shares = replace(self, weights=self.weights / self.weights[0], intercept=intercept)
        return added([self.terms[0], *shares.summands[1:]])


def added(summands: Sequence[Tree]) -> Tree:
    return Tree.joined(summands[0], *(part for s in summands[1:] for part in (s, _PLUS)))


def multiplied(factors: Sequence[Tree]) -> Tree:
    first, *others = factors or [Tree.node(op.CONST, 1.0)]
    return Tree.joined(first, *(part for factor in others for part in (factor, _TIMES)))


def arguments_of(tree: Tree) -> list[Tree]:
    arguments = list[Tree]()
    codes = tree.codes.tolist()
    start = stop = len(codes) - 1
    while stop:
        missing = 1
        while missing:
            start -= 1
            missing += op.arity(codes[start]) - 1
        arguments.insert(0, tree.between(start, stop))
        stop = start
    return arguments


def subtrees_of(tree: Tree) -> Iterator[tuple[int, int]]:
    """For each node, where its subtree starts and stops."""
    starts: list[int] = []
    for node, code in enumerate(tree.codes.tolist()):
        first = len(starts) - op.arity(code)
        starts[first:] = [*starts[first:], node][:1]
        yield starts[-1], node + 1


def summands_of(total: Tree) -> list[Tree]:
    """Of the outermost sum, each with its sign."""
    summands = []
    pending = [(total, False)]
    while pending:
        tree, is_negated = pending.pop()
        if tree.codes[-1] in (op.ADD, op.SUB):
            left, right = arguments_of(tree)
            pending += [(right, is_negated != (tree.codes[-1] == op.SUB)), (left, is_negated)]
        else:
            summands.append(Tree.joined(tree, Tree.node(op.NEG)) if is_negated else tree)
    return summands


def factors_of(product: Tree) -> list[Tree]:
    """Of the outermost product. A change of sign is a factor of -1."""
    if product.codes[-1] not in (op.MUL, op.NEG):
        return [product]
    sign = [Tree.node(op.CONST, -1.0)] * int(product.codes[-1] == op.NEG)
    return sign + [factor for each in arguments_of(product) for factor in factors_of(each)]


def weights_in(total: Tree) -> list[int]:
    """The nodes of the numbers that lead the summands of the outermost sum."""
    codes = total.codes.tolist()
    starts = [start for start, _ in subtrees_of(total)]
    weights = []
    pending = [len(codes) - 1]
    while pending:
        node = pending.pop()
        if codes[node] in (op.ADD, op.SUB):
            pending += [node - 1, starts[node - 1] - 1]
            continue
        while codes[node] in (op.MUL, op.DIV, op.NEG):
            node = node - 1 if codes[node] == op.NEG else starts[node - 1] - 1
        if codes[node] == op.CONST:
            weights.append(node)
    return weights


def as_written(formula: Tree) -> Skeleton:
    """The terms of the outermost sum, each without a leading number."""
    terms = []
    summands = summands_of(formula)
    for term in (summand for summand in summands if summand.codes.min() < 0):
        while term.codes[-1] in (op.MUL, op.NEG):
            *factor, rest = arguments_of(term)
            if factor and factor[0].codes.min() < 0:
                break
            term = rest
        terms.append(term)
    return Skeleton(terms, len(terms) < len(summands))


def linked(tree: Tree, link: int | None) -> Tree:
    return tree if link is None else Tree.joined(tree, Tree.node(link))


@dataclass(slots=True)
class Models:
    """Each row of ``members`` lists a model's terms, with -1 for none."""

    terms: Trees
    members: np.ndarray
    has_intercept: np.ndarray
    # What has been worked out about them, and depends on no constant.
    memory: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, skeletons: Sequence[Skeleton], width: int) -> Self:
        terms = list[Tree]()
        members = np.full((len(skeletons), width), -1)
        for row, skeleton in zip(members, skeletons, strict=True):
            row[: len(skeleton.terms)] = range(len(terms), len(terms) + len(skeleton.terms))
            terms += skeleton.terms
        intercepts = np.array([skeleton.has_intercept for skeleton in skeletons], bool)
        return cls(Trees.pack(terms), members, intercepts)

    @classmethod
    def concatenate(cls, parts: Sequence["Models"]) -> Self:
        return cls.gathered([(part, np.arange(len(part))) for part in parts])

    @classmethod
    def gathered(cls, parts: Sequence[tuple["Models", np.ndarray]]) -> Self:
        """The chosen models of each part, each with copies of its terms, listed without gaps."""
        sources = [
            (
                models.terms.codes,
                models.terms.consts,
                models.terms.offsets,
                models.members,
                chosen.astype(np.int64),
            )
            for models, chosen in parts
        ]
        needed = np.zeros(3, np.int64)
        ends = np.zeros(3, np.int64)
        for source in sources:
            copy_models(*source, *_NOWHERE, needed)
        n, n_terms, n_nodes = needed.tolist()
        terms = np.empty(n_nodes, np.int32), np.empty(n_nodes), np.zeros(n_terms + 1, np.int64)
        members = np.empty((n, parts[0][0].members.shape[1]), np.int64)
        for source in sources:
            copy_models(*source, *terms, members, ends)
        intercepts = np.concatenate([models.has_intercept[chosen] for models, chosen in parts])
        return cls(Trees(*terms), members, intercepts)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        columns = (np.array(arrays[name]) for name in ("members", "has_intercept"))
        return cls(Trees.from_arrays(arrays), *columns)

    def to_arrays(self) -> dict[str, Any]:
        columns = {"members": self.members, "has_intercept": self.has_intercept}
        return self.terms.to_arrays() | columns

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> Skeleton:
        terms = [self.terms[term] for term in self.members[index].tolist() if term >= 0]
        return Skeleton(terms, bool(self.has_intercept[index]))

    def __iter__(self) -> Iterator[Skeleton]:
        return (self[i] for i in range(len(self)))

    @property
    def n_terms(self) -> np.ndarray:
        return np.add.reduce(self.members >= 0, axis=1)

    def only(self, chosen: np.ndarray) -> "Models":
        """The chosen models, which go on sharing their terms."""
        return Models(self.terms, self.members[chosen], self.has_intercept[chosen])

    def with_each(self, new: Trees) -> "Models":
        """Each model in turn: as it is, and with each of these terms in its free last place."""
        members = self.members[:, None].repeat(len(new) + 1, axis=1)
        members[:, 1:, -1] = np.arange(len(self.terms), len(self.terms) + len(new))
        terms = Trees.concatenate([self.terms, new])
        intercepts = self.has_intercept
        return Models(terms, members.reshape(-1, members.shape[2]), intercepts.repeat(len(new) + 1))

    def shared(self, chosen: np.ndarray) -> "Models":
        """As ``only``, without the terms that none of them has."""
        members = self.members[chosen]
        is_used = np.zeros(len(self.terms) + 1, bool)
        is_used[members] = True
        used = np.flatnonzero(is_used[:-1])
        places = np.full(len(is_used), -1)
        places[used] = np.arange(len(used))
        return Models(self.terms.take(used), places[members], self.has_intercept[chosen])

    def merged(self) -> tuple["Models", np.ndarray]:
        """With one copy of each term, and sorted so that those which begin alike are neighbours.

        Also the new place of each model.
        """
        terms = self.terms
        nodes = np.column_stack([terms.codes, terms.consts])
        text = nodes.tobytes()
        spans = enumerate(pairwise((terms.offsets * 2 * nodes.itemsize).tolist()))
        firsts: dict[bytes, int] = {}
        originals = [firsts.setdefault(text[start:stop], i) for i, (start, stop) in spans]
        members = np.array([*originals, -1])[self.members]
        columns = members.T[(members >= 0).any(axis=0)]
        order = np.lexsort([*columns[::-1], self.has_intercept])
        return Models(terms, members, self.has_intercept).shared(order), order.argsort()

    def take(self, chosen: np.ndarray) -> "Models":
        return Models.gathered([(self, chosen)])

    def total(self, per_term: np.ndarray) -> np.ndarray:
        """For each model, the sum over its terms of a count or a row of numbers."""
        if per_term.ndim == 1:
            return self.total(per_term.astype(float)[:, None])[:, 0].astype(np.int64)
        totals = np.zeros((len(self), per_term.shape[1]))
        add_up(self.members, per_term, totals)
        return totals
