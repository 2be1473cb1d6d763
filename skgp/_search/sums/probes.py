"""Made-up rows just outside the data, on which a formula that would explode gives itself away."""

import numpy as np

from ..._engine.rows import Rows

MAX_PROBES = 96
# A tail is what lies beyond this many rows from the end, and probes make it this much longer.
_TAIL_ROWS = 4
_STRETCH = 2.0
# A prediction is wild from this share of the target's range beyond that range.
_MARGIN = 0.25


def tame_band(rows: Rows) -> tuple[float, float]:
    low, high = rows.limits
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def make_probes(X: np.ndarray) -> np.ndarray:
    """The most outlying rows, with their tails stretched.

    A feature with a hard limit hardly moves, while a rare or heavy-tailed one goes far, as
    it will on new rows. A feature of one sign keeps that sign.
    """
    ordered = np.sort(X, axis=0)
    depth = min(_TAIL_ROWS, (len(X) - 1) // 2)
    inner = np.clip(X, ordered[depth], ordered[-1 - depth])
    tails = X - inner
    towards_zero = (np.abs(X) < np.abs(inner)) & ((ordered[0] >= 0) | (ordered[-1] <= 0))
    stretched = np.where(towards_zero, X * (X / inner) ** _STRETCH, X + _STRETCH * tails)
    shares = np.abs(tails) / np.maximum(ordered[-1] - ordered[0], np.finfo(float).tiny)
    reach = shares.max(axis=1)
    return stretched[np.argsort(-reach, kind="stable")[: min(MAX_PROBES, np.count_nonzero(reach))]]
