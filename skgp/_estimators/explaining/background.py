"""What stands in for the training rows, once they are gone.

Each feature's distribution is kept as a few weighted values. How features go together is kept as
invented rows, which have the local means and covariances of the real ones' ranks.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# Distributions are measured on at most this many rows, and their dependence on this many values.
MAX_ROWS, _MAX_JOINT_VALUES = 8_192, 16_384
# A value that fewer rows share is pooled with its neighbours, in at most so many pools.
_LEAST_SHARING, _MAX_POOLS = 4, 64
# The invented rows. They are shared evenly among cells, each of which has enough real ones.
N_INVENTED, _MAX_CELLS, _LEAST_CELL = 512, 32, 8


class Background(NamedTuple):
    """Plain arrays, for the features in ``columns``."""

    columns: list[int]
    # For each of those: its values, and the share of the weight at each.
    values: list[np.ndarray]
    shares: list[np.ndarray]
    # For each of those: the place in ``values`` of each invented row.
    places: np.ndarray
    weights: np.ndarray

    def of(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Rows of these features, and their weights. One feature needs no invented rows."""
        own = [self.columns.index(column) for column in columns]
        if len(own) == 1:
            return self.values[own[0]][:, None], self.shares[own[0]]
        return np.column_stack([self.values[j][self.places[j]] for j in own]), self.weights


def background_of(
    X: np.ndarray, weights: np.ndarray, columns: list[int], categories: Sequence[int]
) -> Background:
    if not columns:
        return Background([], [], [], np.empty((0, 0), np.uint16), np.empty(0))
    rng = np.random.default_rng(0)
    rows = rng.choice(len(X), min(len(X), MAX_ROWS), replace=False)
    by_column, weights = X[rows[:, None], columns].T.copy(), weights[rows] / weights[rows].sum()
    values, shares, ranks = [], [], np.empty_like(by_column)
    for j, column in enumerate(by_column):
        distinct, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        own = np.bincount(inverse, weights)
        ranks[j] = (own.cumsum() - own / 2)[inverse]
        if columns[j] not in categories:
            distinct, own = _pooled(distinct, own, counts)
        values.append(distinct)
        shares.append(own)

    n_joint = max(_MAX_JOINT_VALUES // len(columns), _MAX_CELLS * _LEAST_CELL)
    invented, weights = _invented(ranks.T[:n_joint], weights[:n_joint])
    places = np.empty((len(columns), N_INVENTED), np.uint16)
    for j, order in enumerate(np.argsort(invented.T, axis=1)):
        middles = weights[order].cumsum() - weights[order] / 2
        places[j, order] = np.searchsorted(shares[j].cumsum()[:-1], middles)
    return Background(columns, values, shares, places, weights)


def _pooled(
    values: np.ndarray, shares: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each pool of rare values by two that have its mean, variance and skewness."""
    is_kept = (counts >= max(_LEAST_SHARING, counts.sum() / (8 * _MAX_POOLS))) | np.isnan(values)
    if is_kept.all():
        return values, shares
    x, own, counts = values[~is_kept], shares[~is_kept], counts[~is_kept]
    n = int(counts.sum())
    pools = (counts.cumsum() - counts) * min(max(n // _LEAST_SHARING, 1), _MAX_POOLS) // n
    _, firsts, pools = np.unique(pools, return_index=True, return_inverse=True)
    total, low, high = np.bincount(pools, own), x[firsts], np.maximum.reduceat(x, firsts)
    # From 0 to 1 in each pool, so that no power overflows or cancels.
    width = np.where(high > low, high - low, 1.0)
    x, own = (x - low[pools]) / width[pools], own / total[pools]
    mean = np.bincount(pools, own * x)
    x -= mean[pools]
    variance = np.bincount(pools, own * x * x)
    lean = np.bincount(pools, own * x * x * x) / np.where(variance > 0, 2 * variance, 1.0)
    reach = np.sqrt(variance + lean * lean)
    tilt = lean / np.where(reach > 0, reach, 1.0)
    pairs = np.clip(low + width * (mean + lean + [-reach, reach]), low, high)
    values = np.append(pairs, values[is_kept])
    shares = np.append(total * [1 + tilt, 1 - tilt] / 2, shares[is_kept])
    order = np.argsort(values)
    return values[order], shares[order]


def _invented(ranks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that depend on each cell only through its mean and its covariance; and their weights."""
    n_cells = 1
    while 2 * n_cells <= min(_MAX_CELLS, len(ranks) // _LEAST_CELL):
        n_cells *= 2
    # Repeats of no weight make the cells equally long.
    rows = np.arange(-(-len(ranks) // n_cells) * n_cells)
    cells = ranks[rows % len(ranks)][None]
    own = np.where(rows < len(ranks), weights[rows % len(ranks)], 0.0)[None]
    while len(cells) < n_cells:
        each = np.arange(len(cells))
        order = np.argsort(cells[each, :, cells.var(axis=1).argmax(axis=1)], axis=1, kind="stable")
        cells = cells[each[:, None], order].reshape(2 * len(each), -1, ranks.shape[1])
        own = own[each[:, None], order].reshape(2 * len(each), -1)
    totals = own.sum(axis=1, keepdims=True)
    own = own / np.where(totals > 0, totals, 1.0)
    means = own[:, None] @ cells
    roots: Any = np.linalg.qr(np.sqrt(own)[:, :, None] * (cells - means), mode="r")
    invented = means + _white(n_cells, roots.shape[1]) @ roots
    shares = totals.repeat(N_INVENTED // n_cells)
    return invented.reshape(N_INVENTED, -1), shares / shares.sum()


@lru_cache(maxsize=8)
def _white(n_cells: int, width: int) -> np.ndarray:
    """For each cell, columns of mean 0 and variance 1, and as many uncorrelated as can be."""
    n = N_INVENTED // n_cells
    draws = np.random.default_rng(0).uniform(size=(n_cells, n, width))
    left, _, right = np.linalg.svd(draws - draws.mean(axis=1, keepdims=True), full_matrices=False)
    white = left[:, :, : n - 1] @ right[:, : n - 1]
    return white / white.std(axis=1, keepdims=True)
