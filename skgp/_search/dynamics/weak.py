"""The weak form: linear equations in a rate's values, for which no noise is differentiated.

The mean of a state over one block of its measurements, less that over the block before, is the
integral of its rate times a test function that rises through the first block and falls through the
second. That is exact for any times and gaps. See Messenger and Bortz, Weak SINDy.

For a hidden velocity, the second divided difference of three blocks of its position is the integral
of its rate times the Peano kernel of that difference, which is a rounded hat.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.ndimage import maximum_filter1d

from .runs import Runs
from .smoothing import DEGREE, lower_bands, smoothed
from .totals import conserved

# A state's blocks grow until it has about this many rows at most.
_MAX_ROWS = 10_000
# Simpson's rule on smoothed states is not trusted beyond this share of a state's spread.
_LEAST_NOISE = 1e-5
# Nor beyond this share of the last term of the spline's Taylor series over a step.
_OF_THE_ROUGHNESS = 0.1


class WeakRows(NamedTuple):
    """``integrals @ rate`` is ``changes``, but for noise whose covariance has the factor given."""

    integrals: sparse.csr_matrix  # rows by nodes, banded
    changes: np.ndarray
    factor: np.ndarray  # Cholesky's, as LAPACK stores lower bands

    @property
    def target(self) -> np.ndarray:
        return self.whitened(self.changes[:, None])[:, 0]

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """From nodes by columns to rows by columns, with noise of about unit variance."""
        return self.whitened(self.integrals @ columns)

    def whitened(self, columns: np.ndarray) -> np.ndarray:
        return dtbtrs(self.factor, columns, uplo="L")[0] if columns.size else columns


@dataclass(frozen=True)
class WeakForm:
    """The nodes are the knots, and the times halfway between them."""

    variables: np.ndarray  # by node, the smoothed states (NaN if not shown) and the inputs
    node_of: np.ndarray  # by knot
    run_of: np.ndarray  # by node
    rows: tuple[WeakRows, ...]  # by state
    pace: float  # the states move by their own spread in about 1/pace
    noise: float  # the least among the states, as a share of the state's size
    totals: np.ndarray  # by conserved total and state, whether it holds that

    @property
    def states(self) -> np.ndarray:
        """Smoothed, by knot."""
        return self.variables[self.node_of, : len(self.rows)]


def at_nodes(runs: Runs, by_knot: np.ndarray) -> np.ndarray:
    """Linear between the knots."""
    both = np.repeat(by_knot, 2, axis=0)
    both[1:-1:2] = (by_knot[:-1] + by_knot[1:]) / 2
    return np.delete(both, 2 * runs.offsets[1:] - 1, axis=0)


def weak_form(runs: Runs, is_close: bool = False) -> WeakForm:
    inputs = at_nodes(runs, runs.inputs)
    node_of = 2 * np.arange(len(runs.times)) - runs.run_of
    run_of = np.repeat(np.arange(runs.n_runs), 2 * np.diff(runs.offsets) - 1)
    states = np.full((len(inputs), runs.n_states), np.nan)
    roughness = np.zeros_like(states)
    widths = np.ones((runs.n_runs, runs.n_states))
    variances = np.zeros(runs.n_states)
    derivatives = np.zeros_like(states)
    measured = np.flatnonzero(runs.counts)
    for state in measured.tolist():
        states[:, state] = np.nanmean(runs.y[:, state])
        for run, knots in enumerate(runs.knots):
            seen = knots.start + np.flatnonzero(runs.precisions[knots, state])
            if len(seen):
                nodes = slice(node_of[knots.start], node_of[knots.stop - 1] + 1)
                known = runs.times[seen], runs.means[seen, state], runs.precisions[seen, state]
                smooth = smoothed(*known, inputs[nodes, -1], is_close)
                states[nodes, state] = smooth.values
                derivatives[nodes, state] = smooth.derivatives
                roughness[nodes, state] = smooth.roughness
                widths[run, state] = smooth.width
                variances[state] += smooth.variance * len(seen) / runs.counts[state]
    positions = runs.shown_by[runs.velocities]
    states[:, runs.velocities] = derivatives[:, positions]
    spreads = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), runs.sizes)
    spreads = np.where(spreads > 0, spreads, 1.0)
    travel = np.abs(np.diff(states[:, measured], axis=0))[np.diff(run_of) == 0].sum(axis=0)
    pace = max((travel / spreads[measured]).max() / runs.n_runs, 1.0) / runs.duration
    precision = runs.precisions.sum(axis=0) / np.maximum(runs.counts, 1)
    variances = np.maximum(variances, (_LEAST_NOISE * spreads) ** 2 * precision)
    simpson = _Simpson.of(runs, node_of, len(inputs))
    errors = _quadrature_errors(runs, node_of, (roughness / spreads).max(axis=1))[:, None] * spreads
    rows = []
    for state, shown in enumerate(runs.shown_by.tolist()):
        order = 1 if shown == state else 2
        # That a position's rate is its velocity says nothing.
        precisions = runs.precisions[:, shown] * (state not in positions)
        contrasts = _contrasts(runs, precisions, widths[:, shown], order)
        rows.append(
            _rows(runs, shown, contrasts, simpson, variances[shown], pace, errors[:, shown], order)
        )
    deviations = np.sqrt(variances / np.where(precision > 0, precision, 1.0))
    noise = (deviations / (runs.sizes + spreads))[measured].min()
    totals = conserved(runs, states[node_of], deviations)
    return WeakForm(np.hstack([states, inputs]), node_of, run_of, tuple(rows), pace, noise, totals)


class _Simpson(NamedTuple):
    """The integral from each knot to the next of its run, of a rate times a linear function.

    That function falls from 1 to 0 in the first matrix, and rises in the second.
    """

    falling: sparse.csr_matrix
    rising: sparse.csr_matrix
    node_of: np.ndarray

    @classmethod
    def of(cls, runs: Runs, node_of: np.ndarray, n_nodes: int) -> "_Simpson":
        knots = np.flatnonzero(np.diff(runs.run_of) == 0)
        places = np.repeat(knots, 3), (node_of[knots, None] + np.arange(3)).ravel()

        def matrix(*weights: float) -> sparse.csr_matrix:
            entries = np.outer(np.diff(runs.times)[knots], weights).ravel()
            return sparse.csr_matrix((entries, places), (len(node_of), n_nodes))

        return cls(matrix(1 / 6, 2 / 6, 0), matrix(0, 2 / 6, 1 / 6), node_of)


def _quadrature_errors(runs: Runs, node_of: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """By knot, a bound on the error of the integral to the next, in spreads of a state.

    Both the spline and Simpson's rule fail where the states move fast. On exact data that error is
    all there is, and a search would fit it with terms that are 0 everywhere else.
    """
    steps = np.append(np.diff(runs.times) * (np.diff(runs.run_of) == 0), 0.0)
    middles = np.minimum(node_of + 1, node_of[-1])
    return maximum_filter1d(_OF_THE_ROUGHNESS * roughness[middles] * steps**DEGREE, 3)


def _contrasts(
    runs: Runs, precisions: np.ndarray, widths: np.ndarray, order: int
) -> sparse.csr_matrix:
    """Rows by knots: differences of that order between the means of neighbouring blocks.

    A row stores every knot of its support, with its zeros.
    """
    least = np.count_nonzero(precisions) / _MAX_ROWS
    supports = [np.empty(0, int)]
    shares = [np.empty(0)]
    for knots, width in zip(runs.knots, widths, strict=True):
        seen = knots.start + np.flatnonzero(precisions[knots])
        # Half the smoother's width loses little of what the values say.
        n_blocks = max(int(len(seen) / max(width / 2, least, 1)), min(len(seen), 16))
        blocks = np.array_split(seen, n_blocks) if n_blocks else []
        weights = [precisions[block] / precisions[block].sum() for block in blocks]
        for first in range(n_blocks - order):
            members = range(first, first + order + 1)
            support = np.arange(blocks[first][0], blocks[first + order][-1] + 1)
            factors = np.array([-1.0, 1.0])
            if order == 2:
                times = runs.times[support] - runs.times[support[0]]
                gaps = np.diff([weights[j] @ times[blocks[j] - support[0]] for j in members])
                factors = np.diff(np.pad([1, -1] / gaps, 1))
            share = np.zeros(len(support))
            for j, factor in zip(members, factors, strict=True):
                share[blocks[j] - support[0]] = factor * weights[j]
            supports.append(support)
            shares.append(share)
    ends = np.cumsum(list(map(len, supports)))
    entries = np.concatenate(shares), np.concatenate(supports), ends
    return sparse.csr_matrix(entries, (len(ends) - 1, len(precisions)))


def _summed(rows: sparse.csr_matrix, factors: np.ndarray | float) -> sparse.csr_matrix:
    """Summation by parts: minus the running sum of each row, whose total is 0."""
    parts = np.split(rows.data * factors, rows.indptr[1:-1])
    sums = np.concatenate([np.append(-np.cumsum(part)[:-1], 0) for part in parts])
    return sparse.csr_matrix((sums, rows.indices.copy(), rows.indptr.copy()), rows.shape)


def _rows(
    runs: Runs,
    state: int,
    contrasts: sparse.csr_matrix,
    simpson: _Simpson,
    variance: float,
    pace: float,
    quadrature_errors: np.ndarray,
    order: int,
) -> WeakRows:
    if not contrasts.shape[0]:
        nothing = sparse.csr_matrix((0, simpson.rising.shape[1]))
        return WeakRows(nothing, np.empty(0), np.empty((2, 0)))
    precisions = runs.precisions[:, state]
    # The test function of the first derivative is level from each knot to the next.
    tests = _summed(contrasts, 1.0)
    by_order = [tests @ (simpson.falling + simpson.rising)]
    if order == 2:
        at_ends = _summed(tests, np.append(np.diff(runs.times), 0.0)[tests.indices])
        at_starts = at_ends @ sparse.eye(len(precisions), k=1)
        by_order.append(at_starts @ simpson.falling + at_ends @ simpson.rising)
    # Noise enters through the changes, and through the states at which the rate is evaluated.
    variances = sparse.diags(np.divide(1, precisions, out=0 * precisions, where=precisions > 0))
    covariance = contrasts @ variances @ contrasts.T
    repeats = runs.counts[state] / np.count_nonzero(precisions)
    nearby = sparse.diags(1 / (repeats * runs.local_precisions[:, state]))
    for power, integrals in enumerate(by_order, 1):
        passed_on = pace**power * 3 * integrals[:, simpson.node_of]
        covariance += passed_on @ nearby @ passed_on.T
    covariance = variance * covariance + sparse.diags(tests.power(2) @ quadrature_errors**2)
    factor = cholesky_banded(lower_bands(covariance, order + 1), lower=True)
    return WeakRows(by_order[-1], contrasts @ runs.means[:, state], factor)
