"""Terms proposed from a model's residuals: a factor times a step or a hinge of one feature.

Hinges and their products are those of Friedman's *Multivariate Adaptive Regression Splines*.
"""

from collections.abc import Iterator

import numpy as np

from .... import _operators as op
from ...._engine.budget import Clock
from ...._engine.trees import Tree, Trees
from ...._kernels.knots import HINGE, N_KINDS, STEP, best_cuts
from ..algebra.spelling import Nodes
from ..archive import Archive
from ..models import Models, Skeleton
from ..points import ONE
from ..problem import Problem
from ..schedule import Proposer, Turn
from .screening import promising

# Rows to scan in one call, over all pairs of a factor and a feature; and the most factors.
_SCANNED_ROWS, _LEAST_PAIRS, _MAX_FACTORS, _MAX_FACTOR_SIZE = 500_000, 48, 24, 17
# A piece must rest on this many rows, or else a few mistyped ones could buy it.
_LEAST_ROWS = 6
# The chances that the parent is the best, the longest of those this close to it in score, any of
# those, or any leader; and that it first loses a term.
_PARENTS, _CLOSE, _P_REPLACING = (0.45, 0.2, 0.2, 0.15), 30.0, 0.35
_MAX_SORTED = 1 << 23


class Pieces(Proposer):
    """One of the good models, with a piece more or a piece replaced."""

    shares = 0.4, 0.05

    def __init__(self, problem: Problem, n_pieces: int = 48) -> None:
        self.X, self.n_pieces = problem.rows.X, n_pieces
        self._sorted: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng, n_pieces = turn.rng(), self.n_pieces
        turn.count(0.7, len(self.X))
        # Mostly the best grows. But a longer model may be on its way past it.
        score, best = archive.results.score, archive.best
        close = np.flatnonzero(score < score[best] + _CLOSE)
        parent = rng.choice(
            [best, close[-1], rng.choice(close), rng.choice(archive.leaders)], p=_PARENTS
        )
        family = self._family(archive.problem, archive.models[parent], rng, turn.budget.check_time)
        alike = np.zeros(len(family))
        return promising(archive, turn, family, alike, n_pieces // 8 + 1, n_pieces // 12)

    def _family(
        self, problem: Problem, skeleton: Skeleton, rng: np.random.Generator, clock: Clock
    ) -> Models:
        """Part of the model as it is, and then with each of the most promising pieces."""
        rules, rows, kept = problem.rules, problem.rows, list(skeleton.terms)
        if kept and (len(kept) >= rules.max_terms or rng.random() < _P_REPLACING):
            kept.pop(rng.integers(len(kept)))
        while kept and rules.spare_nodes(rules.packed([Skeleton(kept, True)]))[0] < 6:
            kept.pop(rng.integers(len(kept)))
        base = rules.packed([Skeleton(kept, True)])
        sums = np.asarray(problem.fitter.refit(base, clock, False).sums)[0, 0]
        residuals = np.nan_to_num((rows.y - sums) / rows.unit * np.sqrt(rows.weights))
        factors = self._factors(skeleton, rules.features, rng) if rules.allow(op.MUL) else [ONE]
        outputs = problem.points.outputs(Trees.pack(factors), clock)[:-1, : len(rows)]
        outputs = outputs / np.abs(outputs).max(axis=1, keepdims=True) * np.sqrt(rows.weights)
        outputs = np.nan_to_num(outputs / np.sqrt((outputs**2).sum(axis=1, keepdims=True)))

        # Each feature is scanned from both ends. The constant factor meets every feature.
        most = max(_LEAST_PAIRS, _SCANNED_ROWS // len(rows)) // 2
        features = rng.permutation(rules.features)[: max(4, most // 2)]
        pairs = np.argwhere(np.ones((len(factors), len(features))))
        pairs = pairs[np.argsort(rng.random(len(pairs)) + (pairs[:, 0] > 0))[:most]]
        orders, values = (
            np.array(arrays) for arrays in zip(*map(self._sort, features), strict=True)
        )
        orders, values = np.vstack([orders, orders[:, ::-1]]), np.vstack([values, -values[:, ::-1]])
        pairs = np.vstack([pairs, pairs + np.array([0, len(features)])])
        gains, cuts = np.zeros((len(pairs), N_KINDS)), np.zeros((len(pairs), N_KINDS), np.int64)
        best_cuts(outputs, residuals, orders, values, pairs, _LEAST_ROWS, gains, cuts)

        new, nodes = [], [list(zip(*(a.tolist() for a in t), strict=True)) for t in factors]
        ranked = np.argsort(-gains.ravel(), kind="stable")[: np.count_nonzero(gains)]
        for place in ranked[: self.n_pieces].tolist():
            pair, kind = divmod(place, N_KINDS)
            (factor, scan), cut = pairs[pair].tolist(), int(cuts[pair, kind])
            is_below, feature = scan < len(features), int(features[scan % len(features)])
            around = sorted(x if is_below else -x for x in values[scan, cut - 1 : cut + 1].tolist())
            before, after = (nodes[factor], [(op.MUL, 0.0)]) if factor else ([], [])
            for piece in self._written(feature, kind, is_below, around, factor > 0, rng):
                if rules.allow(*(code for code, _ in piece if code >= 0)):
                    new.append(before + piece + after)
        return Models.concatenate([base, base.with_each(_packed(new))])

    def _sort(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        if len(self._sorted) * len(self.X) > _MAX_SORTED:
            self._sorted.clear()
        if (found := self._sorted.get(feature)) is None:
            order = np.argsort(self.X[:, feature], kind="stable")
            found = self._sorted[feature] = order.astype(np.int32), self.X[order, feature]
        return found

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

    def _written(
        self,
        feature: int,
        kind: int,
        is_below: bool,
        around: list[float],
        is_factor: bool,
        rng: np.random.Generator,
    ) -> Iterator[Nodes]:
        """``around`` has the values on either side of the cut."""
        x, knot, values = (~feature, 0.0), _between(*around), self._sort(feature)[1]
        ends = [float(values[0]), float(values[-1])]
        if around == ends:  # It has two values, so it is its own step.
            yield _nodes(x)
        if kind == STEP:
            yield _nodes(x, knot, op.LT if is_below else op.GT)
            steepness = 10 ** rng.uniform(0.7, 1.5) / (ends[1] - ends[0])
            yield _nodes(x, -knot, op.ADD, steepness, op.MUL, op.TANH)
        if kind == HINGE:
            clamp, knot = op.MIN if is_below else op.MAX, knot * (1 + 1e-9)
            yield _nodes(x, knot, clamp)
            if is_factor:
                yield _nodes(x, -knot, op.ADD, 0.0, clamp)


def _nodes(*nodes: tuple[int, float] | int | float) -> Nodes:
    """From features, operators' codes and constants."""
    return [
        n if isinstance(n, tuple) else (n, 0.0) if isinstance(n, int) else (op.CONST, n)
        for n in nodes
    ]


def _packed(terms: list[Nodes]) -> Trees:
    codes = np.array([code for term in terms for code, _ in term], np.int32)
    consts = np.array([value for term in terms for _, value in term], float)
    return Trees.sized(codes, consts, [len(term) for term in terms])


def _with_factors(term: Tree) -> Iterator[Tree]:
    yield term
    if term.codes[-1] == op.MUL:
        heights = np.cumsum([1 - op.arity(code) for code in term.codes[:-1].tolist()])
        middle = np.flatnonzero(heights == 1)[-1] + 1
        for nodes in (slice(middle), slice(middle, -1)):
            yield from _with_factors(Tree(term.codes[nodes], term.consts[nodes]))


def _between(low: float, high: float) -> float:
    """A short number near the middle."""
    shorter = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    quarter = (high - low) / 4
    return next((x for x in shorter if low + quarter < x < high - quarter), float(low + high) / 2)
