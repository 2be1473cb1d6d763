"""Exact copies of rows, as a bootstrap sample or a join leaves them.

A copy is no new observation. Left in, it predicts its original when that is left out, and passes
for a replicate without noise. So the search gets the row once, with the weight of all its copies.
"""

import numpy as np

from ..._engine.rows import Rows
from ..._inference.noise.replicates import replicate_groups


def with_copies_as_weights(rows: Rows) -> Rows:
    """A group with several targets keeps its rows. So do all, if they may be true replicates."""
    if not _may_repeat(rows.X):
        return rows
    groups = replicate_groups(rows.X)
    firsts = np.unique(groups, return_index=True)[1][groups]
    differs = rows.y != rows.y[firsts]
    for known in rows.sigma, rows.sigma_X:
        if known is not None:
            differs |= (known != known[firsts]).reshape(len(rows), -1).any(axis=1)
    is_mixed = np.bincount(groups, differs) > 0
    if not _agree_beyond_chance(rows.y, groups, is_mixed) or _coincide_by_chance(rows):
        return rows
    kept, places = np.unique(
        np.where(is_mixed[groups], np.arange(len(rows)), firsts), return_inverse=True
    )
    distinct = rows.take(kept)
    counts = np.bincount(places, rows.counts).astype(float)
    weights = np.bincount(places, rows.weights)
    return Rows(
        distinct.X,
        distinct.y,
        weights,
        distinct.sigma,
        counts if np.ptp(counts) else None,
        sigma_X=distinct.sigma_X,
    )


def _may_repeat(X: np.ndarray) -> bool:
    """Far quicker than sorting whole rows."""
    keys = np.einsum("rf,f->r", X, np.random.default_rng(0).random(X.shape[1]) / X.shape[1])
    return not np.diff(np.sort(keys)).all()


def _agree_beyond_chance(y: np.ndarray, groups: np.ndarray, is_mixed: np.ndarray) -> bool:
    """Whether groups have mixed targets under half as often as random rows would.

    True replicates do that only where the features explain most of the target, which then has
    evidence to spare. The count is about Poisson's, and must fall short by two deviations.
    """
    sizes, n_groups = np.unique(np.bincount(groups), return_counts=True)
    shares = np.unique(y, return_counts=True)[1] / len(y)
    half = max(n_groups @ [1 - (shares**size).sum() for size in sizes], 0.0) / 2
    return bool(is_mixed.sum() < half - 2 * np.sqrt(half))


def _coincide_by_chance(rows: Rows) -> bool:
    """Where the columns have few values, rows repeat even once each column is shuffled."""
    table = np.column_stack([rows.X, rows.y])
    shuffled = np.random.default_rng(0).permuted(table, axis=0)
    seen, by_chance = (len(rows) - replicate_groups(t).max() - 1 for t in (table, shuffled))
    return bool(2 * by_chance > seen)
