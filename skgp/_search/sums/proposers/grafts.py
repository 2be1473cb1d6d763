"""A piece grafted into a term, where the gradient shows that it would gain most.

A term that is added repeats whatever it shares with the others, and a graft does not. To first
order, adding a piece to a subtree adds that piece times the model's derivative by the subtree. So
the derivatives are the factors of a scan for pieces.
"""

from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.budget import Clock
from ...._engine.trees import Tree, Trees
from ...._kernels.knots import STEP
from ..algebra.spelling import Nodes
from ..archive import Archive
from ..models import Models, Skeleton, subtrees_of
from ..problem import Problem
from ..schedule import Proposer, Turn
from .cuts import Scanner, nodes_of, packed_nodes, residuals_and_weights
from .screening import promising

_MAX_SITES = 20
_N_PIECES = 24
_N_TUNED = 4
# The nodes of the smallest graft.
_ROOM = 4
# The finite-difference step, in ranges of the subtree.
_DELTA = 1e-4
# A graft below these would be no sum's own, or have no derivative.
_NOT_BELOW = op.ADD, op.SUB, op.LT, op.GT
_PLUS = (op.ADD, 0.0)
_TIMES = (op.MUL, 0.0)


class _Site(NamedTuple):
    """A subtree to add to. A whole term is multiplied instead."""

    place: int
    term: Tree
    start: int
    stop: int

    @property
    def is_whole(self) -> bool:
        return self.stop == self.term.size

    def with_nodes(self, nodes: Nodes, shift: float) -> Nodes:
        """The term, with these nodes and then a shift after the subtree."""
        old = nodes_of(self.term)
        before = old[: self.stop]
        if [code for code, _ in before[-2:]] == [op.CONST, op.ADD]:
            shift += before[-2][1]
            before = before[:-2]
        return [*before, *nodes, *[(op.CONST, shift), _PLUS] * bool(shift), *old[self.stop :]]

    def grafted(self, piece: Nodes, weight: float, shift: float) -> Nodes:
        if self.is_whole:
            return [*nodes_of(self.term), *piece, (op.CONST, (1 + shift) / weight), _PLUS, _TIMES]
        return self.with_nodes([*piece, (op.CONST, weight), _TIMES, _PLUS], shift)


class Grafts(Proposer):
    shares = 0.25, 0.0

    def __init__(self, problem: Problem) -> None:
        self.scanner = Scanner(problem)

    def suits(self, archive: Archive) -> bool:
        return (
            archive.best > 0
            and not archive.is_solved
            and archive.problem.points.mixing is None
            and archive.rules.allow(op.CONST, op.ADD, op.MUL)
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        problem = archive.problem
        rng = turn.rng()
        turn.count(0.7, len(problem.rows))
        # The less room is asked for, the fewer grafts fit; the more, the poorer the parent.
        room = _ROOM * rng.geometric(0.5)
        parent = archive.models[
            archive.ahead(rng, archive.rules.spare_nodes(archive.models) >= room)
        ]
        skeletons = self._variants(problem, parent, rng, turn.budget.check_time)
        variants = problem.packed(skeletons)
        return promising(archive, turn, variants, np.zeros(len(variants)), 1, _N_TUNED)

    def _variants(
        self, problem: Problem, parent: Skeleton, rng: np.random.Generator, clock: Clock
    ) -> list[Skeleton]:
        sites = _sites(problem, parent)
        if not (sites := [sites[i] for i in rng.permutation(len(sites))[:_MAX_SITES]]):
            return []
        rows = problem.rows
        residuals, weights = residuals_and_weights(problem, problem.packed([parent]), clock)
        derivatives = _derivatives(problem, sites, clock)
        derivatives *= weights[[1 + site.place for site in sites], None]
        pieces = self.scanner.best(problem, derivatives, residuals, _N_PIECES, rng)
        # A test or a step reads well only as a factor.
        are_numbers = np.isin([piece.column for piece in pieces], problem.rules.numbers)
        spelt = [
            (piece, next(piece.spellings()))
            for piece, is_number in zip(pieces, are_numbers, strict=True)
            if sites[piece.factor].is_whole or (is_number and piece.kind != STEP)
        ]
        spelt = [
            (p, nodes) for p, nodes in spelt if problem.rules.allow(*[c for c, _ in nodes[1:]])
        ]
        if not spelt:
            return []
        values = _values(problem, packed_nodes([nodes for _, nodes in spelt]), clock)
        # The least squares of the residuals on derivative*piece and the derivative.
        factors = derivatives[[piece.factor for piece, _ in spelt]]
        masses = factors**2 * rows.weights
        pulls = factors * (residuals * rows.weights)
        means = np.einsum("pr,pr->p", masses, values) / masses.sum(axis=1)
        values = values - means[:, None]
        slopes = np.einsum("pr,pr->p", pulls, values) / np.einsum("pr,pr->p", masses, values**2)
        shifts = pulls.sum(axis=1) / masses.sum(axis=1) - slopes * means
        terms = []
        places = []
        for (piece, nodes), slope, shift in zip(spelt, slopes, shifts, strict=True):
            site = sites[piece.factor]
            if slope and np.isfinite([slope, shift]).all():
                terms.append(site.grafted(nodes, slope, shift))
                places.append(site.place)
        kept = list(parent.terms)
        return [
            parent._replace(terms=[*kept[:place], *kept[place + 1 :], term])
            for place, term in zip(places, packed_nodes(terms), strict=True)
        ]


def _sites(problem: Problem, parent: Skeleton) -> list[_Site]:
    rules = problem.rules
    is_number = np.isin(np.arange(len(rules.box)), rules.numbers)
    sites = []
    for place, term in enumerate(parent.terms):
        if rules.ridge and rules.ridge.code in term.codes:
            continue
        codes = term.codes.tolist()
        spans = list(subtrees_of(term))
        above = {}
        for node, code in enumerate(codes):
            child = node - 1
            for _ in range(op.arity(code)):
                above[child] = code
                child = spans[child][0] - 1
        for node, (start, stop) in enumerate(spans):
            leaves = [~code for code in codes[start:stop] if code < 0]
            is_inner = leaves and is_number[leaves].all() and above.get(node) not in _NOT_BELOW
            if stop == term.size or (is_inner and codes[node] not in (op.LT, op.GT)):
                sites.append(_Site(place, term, start, stop))
    return sites


def _derivatives(problem: Problem, sites: list[_Site], clock: Clock) -> np.ndarray:
    """Of each term, by a shift of the site; or by a factor on it, if it is the whole."""
    trees = [site.term for site in sites] + [s.term.between(s.start, s.stop) for s in sites]
    terms, subtrees = np.split(_values(problem, Trees.pack(trees), clock), 2)
    steps = np.nan_to_num(_DELTA * np.ptp(subtrees, axis=1))
    moved = [site.with_nodes([], step) for site, step in zip(sites, steps.tolist(), strict=True)]
    differences = (_values(problem, packed_nodes(moved), clock) - terms) / steps[:, None]
    return np.where([[site.is_whole] for site in sites], terms, differences)


def _values(problem: Problem, trees: Trees, clock: Clock) -> np.ndarray:
    return problem.points.outputs(trees, clock)[:, : len(problem.rows)]
