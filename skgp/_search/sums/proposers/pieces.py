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
from ..models import Models, Skeleton, arguments_of
from ..points import ONE
from ..problem import Problem
from ..schedule import Proposer, Turn
from .screening import promising

# Rows to scan in one call, over all pairs of a factor and a feature; and the most factors.
_SCANNED_ROWS = 500_000
_LEAST_PAIRS = 48
_MAX_FACTORS = 24
_MAX_FACTOR_SIZE = 17
# A piece must rest on this many rows, or else a few mistyped ones could buy it.
_LEAST_ROWS = 6
# The chances that the parent is the best, the longest of those this close to it in score, any of
# those, or any leader; and that it first loses a term.
_PARENTS = (0.45, 0.2, 0.2, 0.15)
_CLOSE = 30.0
_P_REPLACING = 0.35
_MAX_SORTED = 1 << 22


class Pieces(Proposer):
    """One of the good models, with a piece more or a piece replaced."""

    shares = 0.4, 0.05

    def __init__(self, problem: Problem, n_pieces: int = 48) -> None:
        self.X = problem.rows.X
        self.n_pieces = n_pieces
        self._sorted: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        n_pieces = self.n_pieces
        turn.count(0.7, len(self.X))
        # Mostly the best grows. But a longer model may be on its way past it.
        score = archive.results.score
        best = archive.best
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
        rules = problem.rules
        rows = problem.rows
        kept = list(skeleton.terms)
        if kept and (len(kept) >= rules.max_terms or rng.random() < _P_REPLACING):
            kept.pop(rng.integers(len(kept)))
        while kept and rules.spare_nodes(rules.packed([Skeleton(kept, True)]))[0] < 6:
            kept.pop(rng.integers(len(kept)))
        base = rules.packed([Skeleton(kept, True)])
        sums = np.asarray(problem.fitter.refit(base, clock, False).sums)[0, 0]
        residuals = np.nan_to_num((rows.y - sums) / rows.unit * np.sqrt(rows.weights))
        factors = self._factors(skeleton, rules.features, rng) if rules.allow(op.MUL) else [ONE]
        outputs = problem.points.outputs(Trees.pack(factors), clock)[:, : len(rows)]
        outputs = outputs / np.abs(outputs).max(axis=1, keepdims=True) * np.sqrt(rows.weights)
        outputs = np.nan_to_num(outputs / np.sqrt((outputs**2).sum(axis=1, keepdims=True)))

        # Each feature is scanned from both ends. The constant factor meets every feature.
        most = max(_LEAST_PAIRS, _SCANNED_ROWS // len(rows)) // 2
        features = rng.permutation(rules.features)[: max(4, most // 2)]
        pairs = np.argwhere(np.ones((len(factors), len(features))))
        pairs = pairs[np.sort(np.argsort(rng.random(len(pairs)) + (pairs[:, 0] > 0))[:most])]
        orders, values = map(np.concatenate, zip(*map(self._sort, features.tolist()), strict=True))
        pairs = np.vstack([pairs * [1, 2], pairs * [1, 2] + [0, 1]])
        gains = np.zeros((len(pairs), N_KINDS))
        cuts = np.zeros((len(pairs), N_KINDS), np.int64)

        def scan(part: slice) -> None:
            scanned = pairs[part], _LEAST_ROWS, gains[part], cuts[part]
            best_cuts(outputs, residuals, orders, values, *scanned)

        problem.engine.threads.in_parts(scan, len(pairs), 8 * len(pairs) * len(rows))

        ranked = np.argsort(-gains.ravel(), kind="stable")[: np.count_nonzero(gains)]
        chosen, kinds = np.divmod(ranked[: self.n_pieces], N_KINDS)
        factor_of, scans = pairs[chosen].T
        cuts = cuts[chosen, kinds]
        low = values[scans, cuts - 1]
        high = values[scans, cuts]
        ends = values[scans[:, None], [0, -1]]
        spans = ends[:, 1] - ends[:, 0]
        is_below = scans % 2 == 0
        knots = between(low, high) * np.where(is_below, 1, -1)
        steepness = 10 ** rng.uniform(0.7, 1.5, len(knots)) / spans
        each = features[scans // 2], kinds, is_below, knots, steepness, high - low == spans
        new = []
        nodes = [list(zip(*(a.tolist() for a in t), strict=True)) for t in factors]
        for factor, *cut in zip(
            factor_of.tolist(), *(array.tolist() for array in each), strict=True
        ):
            before, after = (nodes[factor], [(op.MUL, 0.0)]) if factor else ([], [])
            for piece in _written(factor > 0, *cut):
                if rules.codes.issuperset([code for code, _ in piece[1:]]):
                    new.append(before + piece + after)
        return base.with_each(_packed(new))

    def _sort(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """The order of the rows, and their values: rising, and then those of its negative."""
        if len(self._sorted) * len(self.X) > _MAX_SORTED:
            self._sorted.clear()
        if (found := self._sorted.get(feature)) is None:
            order = np.argsort(self.X[:, feature], kind="stable")
            orders = np.array([order, order[::-1]], np.int32)
            found = self._sorted[feature] = orders, self.X[orders, feature] * [[1], [-1]]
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
    is_factor: bool,
    feature: int,
    kind: int,
    is_below: bool,
    knot: float,
    steepness: float,
    has_two_values: bool,
) -> Iterator[Nodes]:
    x = (~feature, 0.0)
    shift = (op.ADD, 0.0)
    if has_two_values:  # It is its own step.
        yield [x]
    if kind == STEP:
        yield [x, (op.CONST, knot), (op.LT if is_below else op.GT, 0.0)]
        yield [x, (op.CONST, -knot), shift, (op.CONST, steepness), (op.MUL, 0.0), (op.TANH, 0.0)]
    if kind == HINGE:
        clamp = (op.MIN if is_below else op.MAX, 0.0)
        knot = knot * (1 + 1e-9)
        yield [x, (op.CONST, knot), clamp]
        if is_factor:
            yield [x, (op.CONST, -knot), shift, (op.CONST, 0.0), clamp]


def _packed(terms: list[Nodes]) -> Trees:
    codes = np.array([code for term in terms for code, _ in term], np.int32)
    consts = np.array([value for term in terms for _, value in term], float)
    return Trees.sized(codes, consts, [len(term) for term in terms])


def _with_factors(term: Tree) -> Iterator[Tree]:
    yield term
    for factor in arguments_of(term) if term.codes[-1] == op.MUL else ():
        yield from _with_factors(factor)


def between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The shortest numbers in the middle halves."""
    middle = low / 2 + high / 2
    quarter = (high - low) / 4
    powers = np.ceil(np.log10(2 * quarter)) - [[0], [1]]
    # A division by a whole power of ten gives the float that is closest to the decimal.
    up = 10.0 ** np.maximum(-powers, 0)
    down = 10.0 ** np.maximum(powers, 0)
    coarse, fine = np.rint(middle * up / down) * down / up
    fine = np.where(np.abs(fine - middle) < quarter, fine, middle)
    return np.where(np.abs(coarse - middle) < quarter, coarse, fine)
