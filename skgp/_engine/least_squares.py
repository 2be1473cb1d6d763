"""The linear solver and the nonlinear one. Both take many small problems at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.regression import N_ERRORS, Problems, fit_sums, solve_damped
from .programs import Engine
from .rows import aligned

# The kernel's sums take two vectors at a time.
_ROW_MULTIPLE = 16


class Fits(NamedTuple):
    """A row per model. The kernel says what each holds."""

    errors: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    normal: np.ndarray


class Linearisation(NamedTuple):
    """Each model's error, its normal equations, and what a step of 1 moves each constant by."""

    error: np.ndarray
    normal: np.ndarray
    per_step: np.ndarray


def padded_length(n_rows: int) -> int:
    return -(-n_rows // _ROW_MULTIPLE) * _ROW_MULTIPLE


def make_problems(
    weights: np.ndarray,
    targets: np.ndarray,
    n_probes: int = 0,
    band: tuple[float, float] = (0.0, 0.0),
    counts: np.ndarray | float = 1.0,
) -> Problems:
    """One for each row of ``targets``.

    Columns then hold the padded rows, and after them the padded probes.
    """
    n, n_rows = targets.shape
    n_fit = padded_length(targets.shape[1])
    roots, weighted = aligned(2, n, n_fit + padded_length(n_probes))
    roots[:, :n_rows] = np.sqrt(weights / weights.sum(axis=-1, keepdims=True))
    roots[:, n_rows:n_fit] = 0.0
    roots[:, n_fit:] = 1.0
    weighted[:, n_rows:] = 0.0
    weighted[:, :n_rows] = roots[:, :n_rows] * targets
    observations = np.ones(n_fit)
    observations[:n_rows] = counts
    return Problems(roots, weighted, n_fit, np.full((n, 2), band), observations)


def fit_linear(
    problems: Problems,
    problem_of: np.ndarray,
    columns: np.ndarray,
    members: np.ndarray,
    derivatives: np.ndarray | None = None,
    residuals: bool = False,
    engine: Engine | None = None,
) -> Fits:
    """Fit the ``columns`` that each row of ``members`` lists, with -1 for none, to its problem."""
    derivatives = np.empty((len(members), 0), np.int64) if derivatives is None else derivatives
    n, width = derivatives.shape
    depth = members.shape[1] + width + 1
    length = problems.roots.shape[1]
    engine = engine or Engine()
    fits = Fits(
        np.zeros((n, N_ERRORS)),
        np.zeros(members.shape),
        np.zeros((n if residuals else 0, 2, problems.n_training)),
        np.zeros((n, width, width + 1)),
    )

    def fit_part(part: slice) -> None:
        inputs = problem_of[part], columns, members[part], derivatives[part]
        with engine.buffers.lend(_room_to_fit, depth, fixed=(length,)) as scratch:
            fit_sums(problems, *inputs, *scratch, *[array[part] for array in fits])

    # A model's result does not depend on those before it, only its cost does.
    engine.threads.in_parts(fit_part, n, n * depth * (1 + width) * length)
    return fits


def _room_to_fit(depth: int, length: int) -> tuple[np.ndarray, ...]:
    return aligned(3, depth, length), np.empty((depth + 4, depth)), np.empty(depth, np.int64)


def levenberg_marquardt(
    linearise: Callable[[np.ndarray], Linearisation],
    start: np.ndarray,
    n_steps: int,
    tolerance: float | None = None,
    first_damping: float = 1e-3,
) -> np.ndarray:
    """Improve each row of constants.

    With a ``tolerance``, stop once no error falls by that share any more, and return the best
    constants seen. Without, also take a last, untried step wherever the one before it helped.
    """
    values = start.copy()
    trial = start
    n, width = start.shape
    error = np.full(n, np.inf)
    normal = np.zeros((n, width, width + 1))
    per_step = 0 * start
    damping = np.full(n, first_damping)
    settled = np.zeros(n, bool)
    for step in range(n_steps):
        local = linearise(trial)
        better = local.error < error
        if tolerance is not None:
            is_level = np.abs(error - local.error) <= tolerance * np.abs(local.error)
            settled |= (is_level & (damping < 1e-3)) | (damping > 1e5)
        for kept, new in zip((error, normal, per_step, values), (*local, trial), strict=True):
            np.copyto(kept.T, new.T, where=better)
        if tolerance is not None and settled.all():
            break
        # An early failure means a poor start, and a late one only too long a step along a valley.
        raised = damping * 30 + 0.3 if step < 3 else damping * 10 + 1e-7
        damping = np.where(better, np.maximum(damping / 20, 1e-14), raised)
        trial = values + _finite(damped_steps(normal, damping) * per_step)
    return np.where(better[:, None], trial, values) if tolerance is None else values


def damped_steps(normal: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """Solve each model's damped normal equations, scaled to a unit diagonal."""
    n, _, width = normal.shape
    steps = np.empty((n, width - 1))
    solve_damped(np.ascontiguousarray(normal), damping, np.empty((width, width)), steps)
    return steps


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)
