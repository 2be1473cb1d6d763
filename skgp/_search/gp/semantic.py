"""Geometric semantic mutation, and the flat weighted sums that it grows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.budget import in_pieces, untimed
from ..._engine.least_squares import fit_linear, make_problems, padded_length
from ..._engine.trees import Tree, Trees
from ..._kernels.interpreter import SUM_MOMENTS
from ..._kernels.regression import NOVELTY, Problems
from .base import PaperStrategy

MUTATIONS = ("dabm", "abm", "bm")
# The weight, the product and the addition that join a term to a sum.
JOINING_NODES = 3
# Almost every step is on the front, so it keeps one model for each growth by this factor.
FRONT_GROWTH = 1.25
# R lies within [-1, 1]. If less than this of it is new, its step would be huge.
_DEGENERATE = 1e-7
# Past this many rows, the solver's copies of them would outweigh the table.
_MAX_SOLVED_ROWS = 1 << 17
_ROWS_AT_ONCE = 1 << 13


def _least_squares(
    parents: np.ndarray, terms: np.ndarray, target: np.ndarray, weights: np.ndarray, unit: float
) -> tuple[np.ndarray, Problems]:
    """The columns (terms, ones, parents), and the problem of fitting what each parent leaves.

    Under one parent, many rows give way to their triangular factor, whose few rows have the same
    solutions.
    """

    def table(rows: slice) -> np.ndarray:
        outputs = parents[:, rows]
        residuals = target[..., rows] - outputs
        return np.vstack(
            [terms[:, rows], np.ones(outputs.shape[1]), outputs / unit, residuals / unit]
        )

    n_parents, n_rows = parents.shape
    if n_rows <= _MAX_SOLVED_ROWS or n_parents > 1:
        whole = table(slice(None))
    else:
        # A column that is not finite would spoil the others. As zeros it is skipped too.
        failed = np.flatnonzero(~np.isfinite(terms).all(axis=1))
        factors = []
        for rows in in_pieces(n_rows, _ROWS_AT_ONCE, untimed):
            part = table(rows) * np.sqrt(weights[..., rows])
            part[failed] = 0.0
            factors.append(np.linalg.qr(part.T, mode="r"))
        whole = np.transpose(np.linalg.qr(np.vstack(factors), mode="r"))
        n_rows = whole.shape[1]
        whole = whole * np.sqrt(n_rows / weights.sum())
        weights = np.ones(n_rows)
    columns = np.zeros((len(whole) - n_parents, padded_length(n_rows)))
    columns[:, :n_rows] = whole[:-n_parents]
    return columns, make_problems(weights, whole[-n_parents:])


def fit_steps(
    parents: np.ndarray,
    terms: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    mutation: str,
    fixed_step: float,
    intercept: bool,
) -> np.ndarray:
    """The intercept, the parent's weight and the step for each row of ``terms``; NaN to skip it.

    The free ones are the weighted least-squares solution. ``parents``, ``target`` and ``weights``
    are each one vector, or a row for each term.
    """
    n = len(terms)
    parents = np.atleast_2d(parents)
    unit = np.abs(target).max() or 1.0
    columns, problems = _least_squares(parents, terms, target, weights, unit)
    parent_of = np.arange(n) % len(parents)
    members = np.full((n, 3), -1)
    members[:, 0] = n if intercept else -1
    members[:, 2] = np.arange(n)
    if mutation == "dabm":
        largest = np.abs(parents).max(axis=1)
        varies = np.ptp(parents, axis=1) > 1e-10 * largest if intercept else largest > 0
        members[:, 1] = np.where(varies[parent_of], n + 1 + parent_of, -1)
    fits = fit_linear(problems, parent_of, columns, members)
    shift, stretch, step = (fits.weights * [unit, 1, unit]).T
    if mutation == "bm":
        if intercept:
            shift += (step - fixed_step) * ((terms * weights).sum(axis=1) / weights.sum(axis=-1))
        step[:] = fixed_step
    is_new = fits.errors[:, [NOVELTY]] > _DEGENERATE**2
    return np.where(is_new, np.column_stack([shift, 1 + stretch, step]), np.nan)


@dataclass(kw_only=True)
class SemanticStrategy(PaperStrategy):
    """A mutant is ``intercept + carry * parent + weight * term``."""

    mutation: str
    mutation_step: float
    mutation_depth: int

    def random_terms(self, n: int) -> Trees:
        """``logistic(T1) - logistic(T2)``, for fresh random trees.

        On raw features the logistic would saturate, so linear scaling standardises each T.
        """
        depths = np.full(2 * n, self.mutation_depth)
        branches = self.breeder.random_trees(0 * depths, depths)
        if self.scaling:
            sums = self.engine.run(
                branches, self.objective.rows, SUM_MOMENTS, self.budget.check_time
            )
            varies = sums.variance > (1e-9 * sums.mean) ** 2
            centre = np.where(varies, sums.mean, 0.0)
            scale = np.where(varies, 1 / np.sqrt(sums.variance), 1.0)
            branches = Trees.compose(scale, branches, centre, op.SUB, op.MUL)
        evens = np.arange(0, len(branches), 2)
        first = branches.take(evens)
        second = branches.take(evens + 1)
        return Trees.compose(first, op.LOGISTIC, second, op.LOGISTIC, op.SUB)

    def working(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the target of the least squares that stand in for the loss near these."""
        rows = self.objective.rows
        loss = self.objective.loss
        if loss.scales_by_squares:
            return rows.weights, rows.y
        return loss.working(rows.y, predictions, rows.weights)

    def fitted_steps(
        self, parents: np.ndarray, terms: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        setting = self.mutation, self.mutation_step, self.scaling
        return fit_steps(parents, terms, target, weights, *setting)

    def outputs_of(self, tree: Tree) -> np.ndarray:
        return self.engine.unguarded.outputs(Trees.pack([tree]), self.objective.rows)[0]

    def flat_sum(self, intercept: float, weights: np.ndarray, terms: Trees) -> Tree:
        """``sum(weights * terms)``, and under linear scaling the intercept."""
        joined = Trees.compose(weights, terms, op.MUL, op.ADD)
        whole = Tree(joined.codes, joined.consts)
        # The first term is added to nothing.
        second = joined.offsets[1]
        parts = [whole.between(0, second - 1), whole.between(second, None)]
        if self.scaling:
            parts += [Tree.node(op.CONST, intercept), Tree.node(op.ADD)]
        return Tree.joined(*parts)

    def flat_size(self, n_terms: Any, n_nodes: Any) -> Any:
        """The size of a ``flat_sum`` whose terms have ``n_nodes`` in all."""
        return n_nodes + JOINING_NODES * n_terms - 1 + 2 * self.scaling
