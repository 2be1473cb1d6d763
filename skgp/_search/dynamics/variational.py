"""How the trajectories of a fit would change with any term of any rate, to first order."""

import numpy as np

from ..._inference.jacobian import span_of_information
from .equations import Shape, values_of
from .fitting import SystemFit
from .reactions import WeakSystem
from .shooting import RELATIVE_STEP

# The trajectories are started afresh where they have magnified a change so many times.
_MAX_GROWTH = 100.0
_KNOTS_AT_ONCE = 100


def linearised(fit: SystemFit, sought: list[int], shapes: list[Shape]) -> WeakSystem:
    """The measurements, as a linear function of all the rates' weights, about a fit.

    The variational equations ``S' = J S + monomials`` are solved by the trapezoidal rule. The
    first columns of S are by the starts, which are profiled out. The last one is the effect of
    the fit's own rates, less its jumps, which is given back to the residuals.
    """
    shooting = fit.shooting
    runs = shooting.runs
    n = runs.n_states
    variables = np.hstack([fit.path, runs.inputs])
    rates, jacobians = _with_jacobians(fit, variables)
    monomials = values_of(shapes, variables)
    width = len(sought) * monomials.shape[1]
    cells = np.repeat(sought, monomials.shape[1]), n + np.arange(width)
    halves = np.diff(runs.times)[:, None] / 2
    forcings = halves * (monomials[1:] + monomials[:-1])
    fitted = halves * (rates[1:] + rates[:-1]) * np.isin(np.arange(n), sought)
    jumps = np.zeros_like(fit.path)
    jumps[shooting.firsts[1:]] = shooting.jumps(fit.trial[None], fit.shot)[0, :-1]
    implicit = np.linalg.pinv(np.eye(n) - halves[..., None] * jacobians[1:])
    explicit = np.eye(n) + halves[..., None] * jacobians[:-1]
    weights = np.sqrt(shooting.weights(fit.squares))
    roots = np.sqrt(runs.precisions) * weights
    ratios = shooting.sizes / shooting.sizes[:, None]

    normal = np.zeros((width + 1, width + 1))
    knot = 0
    while knot < len(runs.times):
        run = runs.knots[runs.run_of[knot]]
        is_free = np.isnan(runs.known_start) | (knot > run.start)
        sensitivities = np.eye(n, n + width + 1)
        of_starts = np.zeros((n, n + width + 1))
        rows = []
        while True:
            row = roots[knot, :, None] * sensitivities
            row[:, -1] += weights * fit.residuals[knot]
            rows.append(row)
            knot += 1
            growth = np.abs(sensitivities[:, :n] * ratios).max()
            is_last = knot == run.stop or not growth < _MAX_GROWTH
            if is_last or len(rows) == _KNOTS_AT_ONCE:
                design = np.vstack(rows)
                normal += design[:, n:].T @ design[:, n:]
                of_starts += design[:, :n].T @ design
                rows = []
            if is_last:
                break
            sensitivities = explicit[knot - 1] @ sensitivities
            sensitivities[cells] += np.tile(forcings[knot - 1], len(sought))
            sensitivities[:, -1] += fitted[knot - 1]
            sensitivities = implicit[knot - 1] @ sensitivities
            sensitivities[:, -1] += jumps[knot]
        shared = span_of_information(of_starts[:, :n], is_free).to_basis.T @ of_starts[:, n:]
        normal -= shared.T @ shared
    return WeakSystem(normal[:-1, :-1], normal[:-1, -1], normal[-1, -1], int(runs.counts.sum()))


def _with_jacobians(fit: SystemFit, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By knot, the rates and their Jacobian by the states."""
    n = fit.path.shape[1]
    increments = RELATIVE_STEP * fit.shooting.sizes
    copies = variables.T[:, :, None] + np.eye(variables.shape[1], n + 1)[:, None] * np.append(
        increments, 0.0
    )
    rates = fit.shooting.system.rates_at(copies, fit.parameters)
    values = np.stack([np.broadcast_to(rate, copies.shape[1:]) for rate in rates], axis=1)
    jacobians = (values[..., :n] - values[..., n:]) / increments
    return values[..., n], np.nan_to_num(jacobians, posinf=0.0, neginf=0.0)
