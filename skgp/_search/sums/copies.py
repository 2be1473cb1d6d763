"""Exact copies of rows, as a bootstrap sample or a join leaves them.

A copy is no new observation. Left in, it predicts its original when that is left out, and passes
for a replicate without noise. So the search gets the row once, with the weight of all its copies.
"""

import numpy as np

from ..._engine.rows import Rows
from ..._inference.noise.replicates import replicate_groups

# Repeated rows are copies if they disagree on the target this many times less often than chance.
_AGREEMENT = 10.0


def with_copies_as_weights(rows: Rows) -> Rows:
    """The rows as they are, if those that repeat may be replicates."""
    if not (_may_repeat(rows.X) and _repeats_agree(rows)):
        return rows
    known = [] if rows.sigma is None else [rows.sigma]
    table = np.column_stack([rows.X, rows.y, *known])
    groups = replicate_groups(table)
    # Where the columns have few values, rows coincide by chance: as often as shuffled ones do.
    shuffled = replicate_groups(np.random.default_rng(0).permuted(table, axis=0))
    if 2 * _n_repeats(shuffled) > _n_repeats(groups):
        return rows
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    distinct = rows.take(firsts)
    weights = np.bincount(groups, rows.weights)[groups[firsts]]
    counts = np.bincount(groups, rows.counts)[groups[firsts]].astype(float)
    return Rows(distinct.X, distinct.y, weights, distinct.sigma, counts if np.ptp(counts) else None)


def _may_repeat(X: np.ndarray) -> bool:
    """Far quicker than sorting whole rows."""
    keys = np.einsum("rf,f->r", X, np.random.default_rng(0).random(X.shape[1]) / X.shape[1])
    return not np.diff(np.sort(keys)).all()


def _repeats_agree(rows: Rows) -> bool:
    """Whether replicate groups have one target, far more often than random rows would."""
    groups = replicate_groups(rows.X)
    sizes, n_groups = np.unique(np.bincount(groups), return_counts=True)
    shares = np.unique(rows.y, return_counts=True)[1] / len(rows)
    expected = n_groups @ [1 - (shares**size).sum() for size in sizes]
    targets = np.empty(groups.max() + 1)
    targets[groups] = rows.y
    n_mixed = len(np.unique(groups[rows.y != targets[groups]]))
    return bool(_AGREEMENT * (n_mixed + 1) < expected)


def _n_repeats(groups: np.ndarray) -> int:
    return len(groups) - int(groups.max()) - 1
