"""Replicates: rows with equal features."""

import numpy as np


def replicate_groups(X: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that those with equal features get one number."""
    if not X.size:
        return np.zeros(len(X), np.intp)
    # Whole rows sort by their bytes, and most often those of the first feature decide.
    firsts, groups = np.unique(_comparable(X[:, 0]).view(">u8"), return_inverse=True)
    if len(firsts) == len(X):
        return groups
    X = _comparable(X)
    return np.unique(X.view((np.void, X.strides[0])).ravel(), return_inverse=True)[1]


def _comparable(values: np.ndarray) -> np.ndarray:
    """With one pattern of bits for all gaps, and one for zero."""
    return np.ascontiguousarray(np.nan_to_num(values, nan=np.inf) + 0.0, dtype=float)


def pure_error(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of squares within the groups, which no formula can explain."""
    anchors = np.empty(groups.max() + 1)
    anchors[groups] = values
    values = values - anchors[groups]
    means = np.bincount(groups, weights * values) / np.bincount(groups, weights)
    return float(weights @ (values - means[groups]) ** 2)
