"""Sentences for ``summary()`` on the columns that the search could not use."""

from collections.abc import Collection, Sequence

import numpy as np

from ...expression._categories import UNSEEN
from .encoding import Encoding
from .grouping import least_rows

_MAX_LISTED = 10


def column_notes(
    X: np.ndarray, encoding: Encoding, names: Sequence[str], used: Collection[int] = ()
) -> list[str]:
    """``X`` has the training rows, as they were before the encoding. A lookup ``used`` some."""
    tested = set(encoding.sources[encoding.n_features :].tolist()).union(used)
    lows = np.fmin.reduce(X)
    highs = np.fmax.reduce(X)
    left_out: dict[str, list[str]] = {}
    for j, name in enumerate(names):
        if j in tested or (j not in encoding.categories and lows[j] < highs[j]):
            continue
        if np.isnan(lows[j]):
            reason = "every value is missing"
        elif j in encoding.categories:
            reason = _why_untested(X[:, j])
        else:
            reason = "the value never changes"
        left_out.setdefault(reason, []).append(repr(name))
    return [
        f"The column{'s' * (len(columns) > 1)} {listed(columns)} "
        f"{'were' if len(columns) > 1 else 'was'} left "
        f"out: {reason}."
        for reason, columns in left_out.items()
    ]


def listed(items: Sequence[str]) -> str:
    if len(items) > _MAX_LISTED + 1:
        items = [*items[:_MAX_LISTED], f"{len(items) - _MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _why_untested(indices: np.ndarray) -> str:
    counts = np.bincount(indices[indices > UNSEEN].astype(np.intp), minlength=1)
    if counts.max() == np.isfinite(indices).sum():
        return "the label never changes"
    if counts.max() < (least := least_rows(len(indices))):
        return f"no label has the {least} rows that it needs to enter a formula, as with ids"
    return "only so many labels of a large table are tried, and other columns' matter more"
