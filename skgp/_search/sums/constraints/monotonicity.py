"""Prove that a formula only rises or falls along some features."""

import numpy as np

from ...._engine.trees import Trees
from ...._kernels.monotonicity import Claim, judge_monotonicity

# The most times that a part of the box is halved.
_DEPTH = 32


def monotonicity_verdicts(
    terms: Trees,
    members: np.ndarray,
    weights: np.ndarray,
    box: np.ndarray,
    directions: np.ndarray,
    n_parts: int,
) -> np.ndarray:
    """Whether each weighted sum of terms follows the direction of every column, over the box."""
    scratch = np.empty(box.shape), np.empty((_DEPTH, 4)), np.empty((len(terms.codes) + 1, 4))
    claim = Claim(terms.codes, terms.consts, terms.offsets, *scratch)
    verdicts = np.empty(len(members), np.int64)
    arrays = map(np.ascontiguousarray, (members, weights, box, directions))
    judge_monotonicity(claim, *arrays, n_parts, verdicts)
    return verdicts
