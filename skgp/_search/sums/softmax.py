"""A sum for each class, and the weights of all of them at once under a softmax."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from ..._engine.budget import Budget
from ..._engine.rows import Rows
from ..._engine.trees import Tree
from ..._losses import LogLoss, SoftmaxLoss
from .models import SumModel
from .ridge import Design, RidgeColumn

_STEPS = 25
_HALVINGS = 10
_TOLERANCE = 1e-6
# What all the sums share does not matter to a softmax. This keeps a step from wandering there.
_DAMPING = 1e-7
# Penalties on standardised weights to try, as against the loss of one row.
_PENALTIES = 10.0 ** np.arange(2, -2.1, -0.5)


@dataclass(frozen=True)
class ClassModel:
    sums: Sequence[SumModel]
    score: float = 0.0

    @property
    def tree(self) -> Tree:
        return Tree.joined(*(model.tree for model in self.sums))


def loss_of(number: int, outputs: np.ndarray) -> LogLoss:
    """That of one class against the others, which have these sums, a row each."""
    return LogLoss(logsumexp(np.delete(outputs, number, axis=0), axis=0))


def ridge_columns(design: Design, n_classes: int, budget: Budget) -> list[RidgeColumn | None]:
    """A multinomial ridge regression, whose penalty falls for as long as left-out rows gain."""
    rows = design.rows
    smoothed = _smoothed_labels(design.rows, n_classes)
    columns = np.column_stack([design.columns, np.ones(len(rows))])
    targets = np.eye(n_classes)[:, rows.y.astype(int)]
    is_penalised = np.arange(columns.shape[1]) < design.columns.shape[1]
    weights = np.zeros((n_classes, columns.shape[1]))
    best = []
    lowest = np.inf

    def judged(values: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        values = values.reshape(weights.shape)
        logs = log_softmax(values @ columns.T, axis=0)
        pull = penalty * values * is_penalised
        gradient = ((np.exp(logs) - smoothed) * rows.weights) @ columns + pull
        return (pull * values).sum() / 2 - (smoothed * logs).sum(
            axis=0
        ) @ rows.weights, gradient.ravel()

    for penalty in _PENALTIES / len(rows):
        found = minimize(
            judged, weights.ravel(), (penalty,), "L-BFGS-B", True, options={"maxiter": 4 * _STEPS}
        )
        outputs = (weights := found.x.reshape(weights.shape)) @ columns.T
        fits = []
        for number, y in enumerate(targets):
            working = (loss := loss_of(number, outputs)).working(y, outputs[number], rows.weights)
            fits.append(
                (
                    design.ridge(working, np.array([penalty / working.weights.sum()])),
                    working,
                    loss,
                    y,
                )
            )
        value = SoftmaxLoss()(rows.y, np.array([fit[0].left_out for fit in fits]).T, rows.weights)
        if not value < lowest:
            break
        best = fits
        lowest = value
        if budget.seconds > budget.max_time / 2:
            break
    return [design.column(*fit) for fit in best] or [None] * n_classes


def fitted_together(
    sums: Sequence[SumModel], terms: list[np.ndarray], rows: Rows
) -> list[SumModel]:
    """By Newton's method, from the values of each sum's terms."""
    if not all(np.isfinite(values).all() for values in terms):
        return list(sums)
    centres = [values @ rows.weights for values in terms]
    scales = [np.maximum(np.ptp(values, axis=1), np.finfo(float).tiny) for values in terms]
    designs = [
        np.vstack([(values - centre[:, None]) / scale[:, None], np.ones(len(rows))])
        for values, centre, scale in zip(terms, centres, scales, strict=True)
    ]
    start = [
        np.append(model.weights * scale, (model.intercept or 0.0) + model.weights @ centre)
        for model, centre, scale in zip(sums, centres, scales, strict=True)
    ]
    fitted = []
    for model, found, centre, scale in zip(
        sums, _newton(designs, start, rows), centres, scales, strict=True
    ):
        weights = found[:-1] / scale
        fitted.append(
            replace(model, weights=weights, intercept=float(found[-1] - weights @ centre))
        )
    return fitted


def _smoothed_labels(rows: Rows, n_classes: int) -> np.ndarray:
    """Smoothed labels, as for two classes: the targets stop a little short of 0 and 1."""
    is_member = rows.y == np.arange(n_classes)[:, None]
    doubts = (
        0.5 / ((is_member * (1 if rows.counts is None else rows.counts)).sum(axis=1) + 2)
    ) @ is_member
    return np.where(is_member, 1 - doubts, doubts / (n_classes - 1))


def _newton(designs: list[np.ndarray], start: list[np.ndarray], rows: Rows) -> list[np.ndarray]:
    n_classes = len(designs)
    ends = np.cumsum([len(design) for design in designs])
    smoothed = _smoothed_labels(rows, n_classes)
    columns = np.vstack(designs)
    owners = ends.searchsorted(np.arange(ends[-1]), side="right")

    def judged(values: np.ndarray) -> tuple[float, np.ndarray]:
        parts = zip(np.split(values, ends[:-1]), designs, strict=True)
        logs = log_softmax([weights @ design for weights, design in parts], axis=0)
        return -(smoothed * logs).sum(axis=0) @ rows.weights, np.exp(logs)

    values = np.concatenate(start)
    loss, probabilities = judged(values)
    if not loss < np.log(n_classes):
        values = 0 * values
        loss, probabilities = judged(values)
    for _ in range(_STEPS):
        gradient = (columns * (smoothed - probabilities)[owners]) @ rows.weights
        pulls = columns * probabilities[owners]
        hessian = -(pulls * rows.weights) @ pulls.T
        for design, end, probability in zip(designs, ends, probabilities, strict=True):
            block = slice(end - len(design), end)
            hessian[block, block] += (design * probability * rows.weights) @ design.T
        step = np.linalg.solve(hessian + _DAMPING * np.eye(len(hessian)), gradient)
        if not step @ gradient > _TOLERANCE:
            break
        for share in 0.5 ** np.arange(_HALVINGS):
            trial_loss, trial_probabilities = judged(values + share * step)
            if trial_loss < loss:
                values = values + share * step
                loss = trial_loss
                probabilities = trial_probabilities
                break
        else:
            break
    return np.split(values, ends[:-1])
