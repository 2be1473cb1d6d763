"""Replicates: rows with equal features."""

import numpy as np


def replicate_groups(X: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that those with equal features get one number."""
    X = np.ascontiguousarray(np.nan_to_num(X, nan=np.inf) + 0.0)
    if not X.size:
        return np.zeros(len(X), np.intp)
    return np.unique(X.view((np.void, X.strides[0])).ravel(), return_inverse=True)[1]


def pure_error(groups: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of squares within the groups, which no formula can explain."""
    anchors = np.empty(groups.max() + 1)
    anchors[groups] = values
    values = values - anchors[groups]
    means = np.bincount(groups, weights * values) / np.bincount(groups, weights)
    return float(weights @ (values - means[groups]) ** 2)
