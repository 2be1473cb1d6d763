"""The weak form: linear equations in a rate's values, for which no noise is differentiated.

The mean of a state over one block of its measurements, less that over the block before, is the
integral of its rate times a test function that rises through the first block and falls through the
second. That is exact for any times and gaps. See Messenger and Bortz, Weak SINDy.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs
from scipy.ndimage import maximum_filter1d

from .runs import Runs
from .smoothing import DEGREE, lower_bands, smoothed

# A state's blocks grow until it has about this many rows at most.
_MAX_ROWS = 1_000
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

    variables: np.ndarray  # by node, the smoothed states (NaN if hidden) and the inputs
    node_of: np.ndarray  # by knot
    run_of: np.ndarray  # by node
    rows: tuple[WeakRows, ...]  # by state
    pace: float  # the states move by their own spread in about 1/pace
    noise: float  # the least among the states, as a share of the state's size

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
    measured = np.flatnonzero(runs.counts)
    for state in measured:
        states[:, state] = np.nanmean(runs.y[:, state])
        for run, knots in enumerate(runs.knots):
            seen = knots.start + np.flatnonzero(runs.precisions[knots, state])
            if len(seen):
                nodes = slice(node_of[knots.start], node_of[knots.stop - 1] + 1)
                known = runs.times[seen], runs.means[seen, state], runs.precisions[seen, state]
                states[nodes, state], variance, widths[run, state], roughness[nodes, state] = (
                    smoothed(*known, inputs[nodes, -1], is_close)
                )
                variances[state] += variance * len(seen) / runs.counts[state]
    spreads = np.where(np.ptp(states, axis=0) > 0, states.std(axis=0), runs.sizes)
    spreads = np.where(spreads > 0, spreads, 1.0)
    travel = np.abs(np.diff(states[:, measured], axis=0))[np.diff(run_of) == 0].sum(axis=0)
    pace = max((travel / spreads[measured]).max() / runs.n_runs, 1.0) / runs.duration
    precision = runs.precisions.sum(axis=0) / np.maximum(runs.counts, 1)
    variances = np.maximum(variances, (_LEAST_NOISE * spreads) ** 2 * precision)
    simpson = _simpson(runs, node_of, len(inputs))
    quadrature_errors = (
        _quadrature_errors(runs, node_of, (roughness / spreads).max(axis=1))[:, None] * spreads
    )
    rows = [
        _rows(
            runs,
            state,
            simpson,
            node_of,
            widths[:, state],
            variances[state],
            pace,
            quadrature_errors[:, state],
        )
        for state in range(runs.n_states)
    ]
    noise = np.sqrt(variances[measured] / precision[measured]) / (runs.sizes + spreads)[measured]
    return WeakForm(np.hstack([states, inputs]), node_of, run_of, tuple(rows), pace, noise.min())


def _simpson(runs: Runs, node_of: np.ndarray, n_nodes: int) -> sparse.csr_matrix:
    """The integral from each knot to the next of its run."""
    knots = np.flatnonzero(np.diff(runs.run_of) == 0)
    weights = np.outer(np.diff(runs.times)[knots], [1 / 6, 4 / 6, 1 / 6])
    places = np.repeat(knots, 3), (node_of[knots, None] + np.arange(3)).ravel()
    return sparse.csr_matrix((weights.ravel(), places), (len(node_of), n_nodes))


def _quadrature_errors(runs: Runs, node_of: np.ndarray, roughness: np.ndarray) -> np.ndarray:
    """By knot, a bound on the error of the integral to the next, in spreads of a state.

    Both the spline and Simpson's rule fail where the states move fast. On exact data that error is
    all there is, and a search would fit it with terms that are 0 everywhere else.
    """
    steps = np.append(np.diff(runs.times) * (np.diff(runs.run_of) == 0), 0.0)
    middles = np.minimum(node_of + 1, node_of[-1])
    return maximum_filter1d(_OF_THE_ROUGHNESS * roughness[middles] * steps**DEGREE, 3)


def _rows(
    runs: Runs,
    state: int,
    simpson: sparse.csr_matrix,
    node_of: np.ndarray,
    widths: np.ndarray,
    variance: float,
    pace: float,
    quadrature_errors: np.ndarray,
) -> WeakRows:
    precisions = runs.precisions[:, state]
    least = np.count_nonzero(precisions) / _MAX_ROWS
    supports = []
    shares = []
    for knots, width in zip(runs.knots, widths, strict=True):
        seen = knots.start + np.flatnonzero(precisions[knots])
        # Half the smoother's width loses little of what the values say.
        n_blocks = max(int(len(seen) / max(width / 2, least, 1)), min(len(seen), 16))
        blocks = np.array_split(seen, n_blocks) if n_blocks else []
        for before, after in pairwise(blocks):
            share = np.zeros(after[-1] + 1 - before[0])
            for block, sign in ((before, -1), (after, 1)):
                share[block - before[0]] = sign * precisions[block] / precisions[block].sum()
            supports.append(np.arange(before[0], after[-1] + 1))
            shares.append(share)
    if not shares:
        return WeakRows(sparse.csr_matrix((0, simpson.shape[1])), np.empty(0), np.empty((2, 0)))
    layout = np.concatenate(supports), np.append(0, np.cumsum(list(map(len, supports))))
    shape = len(shares), len(precisions)
    contrasts = sparse.csr_matrix((np.concatenate(shares), *layout), shape)
    heights = np.concatenate([np.append(-np.cumsum(share)[:-1], 0) for share in shares])
    integrals = (tests := sparse.csr_matrix((heights, *layout), shape)) @ simpson
    # Noise enters through the changes, and through the states at which the rate is evaluated.
    variances = sparse.diags(np.divide(1, precisions, out=0 * precisions, where=precisions > 0))
    passed_on = (pace * 3 * integrals[:, node_of]) / np.sqrt(precisions[precisions > 0].mean())
    covariance = variance * (contrasts @ variances @ contrasts.T + passed_on @ passed_on.T)
    covariance += sparse.diags(tests.power(2) @ quadrature_errors**2)
    factor = cholesky_banded(lower_bands(covariance, 2), lower=True)
    return WeakRows(integrals, contrasts @ runs.means[:, state], factor)
