"""The pieces that, times one of some factors, explain most of a residual.

A piece is a column as it is, or a step or a hinge of one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.budget import Clock
from ...._engine.trees import Tree, Trees
from ...._kernels.knots import HINGE, N_KINDS, STEP, best_cuts
from ..algebra.spelling import Nodes
from ..models import Models
from ..problem import Problem

# Rows to scan in one call, over all pairs of a factor and a feature.
_SCANNED_ROWS = 500_000
_LEAST_PAIRS = 48
# A piece must rest on this many rows, or else a few mistyped ones could buy it.
_LEAST_ROWS = 6
_MAX_SORTED = 1 << 22
# Of the pieces, at most this share are columns as they are.
_PLAIN = 1 / 3
LINE = N_KINDS


class Piece(NamedTuple):
    factor: int
    column: int
    kind: int
    # Whether it acts on the rows below the knot.
    is_below: bool = False
    knot: float = 0.0
    # Of a smooth step in its place.
    steepness: float = 0.0

    def spellings(self) -> Iterator[Nodes]:
        """The plainest first. A hinge's second one is 0 on the other side, as a factor may need."""
        x = (~self.column, 0.0)
        shifted = [x, (op.CONST, -self.knot), (op.ADD, 0.0)]
        if self.kind == STEP:
            yield [x, (op.CONST, self.knot), (op.LT if self.is_below else op.GT, 0.0)]
            yield [*shifted, (op.CONST, self.steepness), (op.MUL, 0.0), (op.TANH, 0.0)]
        elif self.kind == HINGE:
            clamp = (op.MIN if self.is_below else op.MAX, 0.0)
            yield [x, (op.CONST, self.knot), clamp]
            yield from [[*shifted, (op.CONST, 0.0), clamp]] * (self.factor > 0)
        else:
            yield [x]


class Scanner:
    """It keeps the rows' orders, which no change of the likelihood touches."""

    def __init__(self, problem: Problem) -> None:
        self.X = problem.rows.X
        self._sorted: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def best(
        self,
        problem: Problem,
        factors: np.ndarray,
        residuals: np.ndarray,
        n_pieces: int,
        rng: np.random.Generator,
    ) -> list[Piece]:
        """``factors`` has a row of values for each. The first meets every feature."""
        roots = np.sqrt(problem.rows.weights)
        factors = factors / np.abs(factors).max(axis=1, keepdims=True) * roots
        factors = np.nan_to_num(factors / np.linalg.norm(factors, axis=1, keepdims=True))
        residuals = np.nan_to_num(residuals * roots)
        lines = self._lines(problem, factors, residuals, round(_PLAIN * n_pieces))
        return lines + self._cuts(problem, factors, residuals, n_pieces - len(lines), rng)

    def _lines(
        self, problem: Problem, factors: np.ndarray, residuals: np.ndarray, n_pieces: int
    ) -> list[Piece]:
        """The gain is the fall in the squared error, with the factor itself fitted too."""
        columns, squares = problem.standardised
        masses = factors**2
        pulls = (factors * residuals - masses * (factors @ residuals)[:, None]) @ columns
        spreads = masses @ squares - (masses @ columns) ** 2
        gains = np.where(spreads > 1e-9, pulls**2 / spreads, 0.0)
        ranked = np.argsort(-gains.ravel(), kind="stable")[: np.count_nonzero(gains > 0)]
        chosen, places = np.divmod(ranked[:n_pieces], columns.shape[1])
        features = problem.rules.features[places]
        return [Piece(*pair, LINE) for pair in zip(chosen.tolist(), features.tolist(), strict=True)]

    def _cuts(
        self,
        problem: Problem,
        factors: np.ndarray,
        residuals: np.ndarray,
        n_pieces: int,
        rng: np.random.Generator,
    ) -> list[Piece]:
        """Each feature is scanned from both ends."""
        n_rows = len(residuals)
        most = max(_LEAST_PAIRS, _SCANNED_ROWS // n_rows) // 2
        features = rng.permutation(problem.rules.numbers)[: max(4, most // 2)]
        if not len(features):
            return []
        pairs = np.argwhere(np.ones((len(factors), len(features))))
        pairs = pairs[np.sort(np.argsort(rng.random(len(pairs)) + (pairs[:, 0] > 0))[:most])]
        orders, values = map(np.concatenate, zip(*map(self._sort, features.tolist()), strict=True))
        pairs = np.vstack([pairs * [1, 2], pairs * [1, 2] + [0, 1]])
        gains = np.zeros((len(pairs), N_KINDS))
        cuts = np.zeros((len(pairs), N_KINDS), np.int64)

        def scan(part: slice) -> None:
            scanned = pairs[part], _LEAST_ROWS, gains[part], cuts[part]
            best_cuts(factors, residuals, orders, values, *scanned)

        problem.engine.threads.in_parts(scan, len(pairs), 8 * len(pairs) * n_rows)

        ranked = np.argsort(-gains.ravel(), kind="stable")[: np.count_nonzero(gains)]
        chosen, kinds = np.divmod(ranked[:n_pieces], N_KINDS)
        factor_of, scans = pairs[chosen].T
        cuts = cuts[chosen, kinds]
        is_below = scans % 2 == 0
        knots = between(values[scans, cuts - 1], values[scans, cuts]) * np.where(is_below, 1, -1)
        # A round knot would pass for a simple number, which is not fitted.
        knots *= 1 + 1e-9 * (kinds == HINGE)
        spans = values[scans, -1] - values[scans, 0]
        steepness = 10 ** rng.uniform(0.7, 1.5, len(knots)) / spans
        fields = factor_of, features[scans // 2], kinds, is_below, knots, steepness
        return [Piece(*each) for each in zip(*(array.tolist() for array in fields), strict=True)]

    def _sort(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """The order of the rows, and their values: rising, and then those of its negative."""
        if len(self._sorted) * len(self.X) > _MAX_SORTED:
            self._sorted.clear()
        if (found := self._sorted.get(feature)) is None:
            order = np.argsort(self.X[:, feature], kind="stable")
            orders = np.array([order, order[::-1]], np.int32)
            found = self._sorted[feature] = orders, self.X[orders, feature] * [[1], [-1]]
        return found


def residuals_and_weights(
    problem: Problem, model: Models, clock: Clock
) -> tuple[np.ndarray, np.ndarray]:
    """Of one model on the working problem, in the unit of its rows. The intercept comes first."""
    fit = problem.fitter.refit(model, clock, False)
    rows = problem.rows
    return (rows.y - np.asarray(fit.sums)[0, 0]) / rows.unit, fit.weights[0] / rows.unit


def packed_nodes(terms: list[Nodes]) -> Trees:
    codes = np.array([code for term in terms for code, _ in term], np.int32)
    consts = np.array([value for term in terms for _, value in term], float)
    return Trees.sized(codes, consts, [len(term) for term in terms])


def nodes_of(tree: Tree) -> Nodes:
    return list(zip(tree.codes.tolist(), tree.consts.tolist(), strict=True))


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
