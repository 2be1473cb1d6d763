"""A ridge regression on all the features, as one term that competes with the others.

Many effects can each be too small to earn a term, and together say a lot. The term's column holds
its predictions with each row left out, so that the score sees what it is worth on new rows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ... import _operators as op
from ..._engine.objective import Objective
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from ..._kernels.prior import PRIOR
from ..._losses import Loss, Working
from .constraints.rules import Rules
from .models import TERM_NODES, RidgeTerm

# Penalties to try, as shares of the total weight. The last leaves an exact sum exact.
PENALTIES = np.append(10.0 ** np.arange(2, -7, -0.25), 1e-30)
# With nearly as many free weights as rows, the least of many left-out errors is luck. So each
# costs this much chi-squared.
_PER_DF = 0.5
_ROUNDS = 8
# Features are dropped for as long as that adds less than this share to the squared error.
_NEGLIGIBLE = 0.005


class RidgeFit(NamedTuple):
    """``occam`` is -2 log of the Occam factor, less what the leave-one-out error has charged."""

    weights: np.ndarray
    fitted: np.ndarray
    left_out: np.ndarray
    penalty: float
    occam: float


class RidgeColumn(NamedTuple):
    term: RidgeTerm
    values: np.ndarray


@dataclass(frozen=True)
class Design:
    """The features that vary, as columns with a mean of 0 and a variance of 1."""

    rows: Rows
    rules: Rules
    features: np.ndarray
    columns: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, rows: Rows, rules: Rules, features: np.ndarray) -> Self | None:
        ranges = np.ptp(X := rows.X[:, features], axis=0)
        columns = (X - rows.weights @ X) / ranges
        spreads = np.sqrt(rows.weights @ columns**2)
        kept = np.isfinite(spreads) & (spreads > 0)
        if kept.sum() < 2 or len(rows) < 8 or not rules.allow(op.ADD, op.MUL):
            return None
        return cls(
            rows, rules, features[kept], (columns / spreads)[:, kept], (spreads * ranges)[kept]
        )

    def ridge(
        self, working: Working, penalties: np.ndarray = PENALTIES, is_gaussian: bool = False
    ) -> RidgeFit:
        """Ridge regression, with the penalty of the least leave-one-out error (Allen's PRESS).

        Each effective degree of freedom has a price. Under least squares the criterion is averaged
        with the marginal likelihood, which varies less by chance.
        """
        shares, design = self._weighted(working)
        target = working.target - shares @ working.target
        unit = np.abs(target).max() or 1.0
        roots = np.sqrt(shares)
        target = target / unit * roots
        # By the smaller of the two products, which is many times as fast as a decomposition.
        is_wide = design.shape[1] > len(design)
        strengths, axes = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
        strengths, axes = (a[..., strengths > 1e-11 * strengths[-1]] for a in (strengths, axes))
        basis = axes if is_wide else design @ (axes / np.sqrt(strengths))
        kept = strengths[:, None] / (strengths[:, None] + penalties)
        overlaps = target @ basis
        overlaps += (target - basis @ overlaps) @ basis
        residuals = target[:, None] - basis @ (kept * overlaps[:, None])
        leverages = basis**2 @ kept
        # The search fits the mean again, and then leaves each row out of that itself.
        left_out = residuals / np.maximum(1 - leverages / (1 - shares[:, None]), 1e-9)
        errors = np.where(kept.sum(axis=0) < len(design) - 2, (left_out**2).sum(axis=0), np.inf)
        lengths = len(design) * np.log(errors)
        if is_gaussian:
            evidence = len(design) * np.log(np.maximum(target @ residuals, 1e-300))
            lengths = (lengths + evidence + np.log1p(strengths[:, None] / penalties).sum(0)) / 2
        best = int((lengths + _PER_DF * kept.sum(axis=0)).argmin())
        residual = residuals[:, best]
        penalty = float(penalties[best])
        occam = len(design) * np.log(max(residual @ target, 1e-300) / max(errors[best], 1e-300))
        return RidgeFit(
            unit * design.T @ (basis @ (overlaps / (strengths + penalty))),
            working.target - unit * residual / roots,
            working.target - unit * left_out[:, best] / roots,
            penalty,
            float(np.clip(occam, -len(design), 0) + np.log1p(strengths / max(penalty, 1e-9)).sum()),
        )

    def column(
        self, found: RidgeFit, working: Working, loss: Loss, y: np.ndarray
    ) -> RidgeColumn | None:
        """Keep the features that matter and that fit, and let them make up for the rest."""
        rules = self.rules
        features = self.features
        shares, design = self._weighted(working)
        unit = np.abs(found.weights).max()
        order = np.argsort(-np.abs(found.weights), kind="stable")
        weights = found.weights / unit
        error = shares @ ((working.target - found.left_out) / unit) ** 2
        lost = (np.cumsum((design * weights)[:, order[::-1]], axis=1) ** 2).sum(axis=0)[::-1]
        singles = Trees.sized(~features.astype(np.int32), 0.0 * features, 1 + 0 * features)
        sizes = (
            np.cumsum(rules.tree_sizes(singles)[order] + TERM_NODES) + 1 + (rules.link is not None)
        )
        is_wanted = (lost > _NEGLIGIBLE * error + 1e-24) & (
            sizes <= rules.max_size + rules.room_for_ridge
        )
        n_kept = np.flatnonzero(is_wanted).max(initial=-1) + 1
        # Where it does not beat the mean, its left-out values can only mislead.
        spread = shares @ ((working.target - shares @ working.target) / unit) ** 2
        if n_kept < 2 or not error < spread:
            return None
        kept = np.sort(order[:n_kept])
        dropped = order[n_kept:]
        if len(dropped) and rules.directions is None:
            remaining = design[:, kept]
            missing = design[:, dropped] @ weights[dropped]
            overlaps = remaining.T @ remaining + max(found.penalty / 4, 1e-12) * np.eye(n_kept)
            weights[kept] += np.linalg.solve(overlaps, remaining.T @ missing)
        coefficients = weights[kept] * unit / self.spreads[kept]
        # It is long to read, so it has to lower the error by a share, however many the rows.
        value = loss(y, loss.link.to_prediction(found.left_out), self.rows.weights)
        share = np.float64(value) / (
            value - loss.origin(y, found.left_out, self.rows.weights, working)
        )
        reading = PRIOR.reading * len(design) * float(np.nan_to_num(share, nan=1.0).clip(0, 1))
        # A lookup has seen the target, which the left-out error does not show.
        lookups = features[kept][rules.are_lookups[features[kept]]]
        reading += rules.choice_prices[lookups].sum() / 2
        prices = max(found.occam, 0) / 2 + reading, np.log(n_kept) + reading
        term = RidgeTerm(~len(rules.box), features[kept], coefficients, prices)
        return RidgeColumn(
            term, self.rows.X[:, term.features] @ coefficients + found.left_out - found.fitted
        )

    def _weighted(self, working: Working) -> tuple[np.ndarray, np.ndarray]:
        shares = working.weights / working.weights.sum()
        return shares, (self.columns - shares @ self.columns) * np.sqrt(shares)[:, None]


def ridge_column(objective: Objective, rules: Rules, features: np.ndarray) -> RidgeColumn | None:
    """By IRLS, under the loss. A feature whose sign breaks a constraint is left out."""
    rows = objective.rows
    loss = objective.loss
    working = objective.near_constant
    if (design := Design.of(rows, rules, features)) is None:
        return None
    sums = loss.link.to_sum(np.full(len(rows), objective.constant))
    found = design.ridge(working, is_gaussian=loss.is_squares)
    for _ in range(0 if loss.is_squares or loss.is_opaque else _ROUNDS):
        steps = sums + np.outer([0, 1, 0.5, 0.2], found.fitted - sums)
        losses = loss.of_each(rows.y, loss.link.to_prediction(steps), rows.weights)
        if not losses.min() < 0.999 * losses[0]:
            break
        working = loss.working(rows.y, sums := steps[losses.argmin()], rows.weights)
        found = design.ridge(working)
    coefficients = (
        0.0 if rules.directions is None else found.weights * rules.directions[design.features]
    )
    if np.min(coefficients) < 0:
        return ridge_column(objective, rules, design.features[np.asarray(coefficients) >= 0])
    return (
        design.column(found, working, loss, rows.y) if np.isfinite(found.left_out).all() else None
    )
