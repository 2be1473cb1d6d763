"""The effects of labels, shrunk towards 0 as far as their own spread warrants.

Each is the best linear unbiased predictor of a random effect, at the variance between labels that
maximises the marginal likelihood.
"""

from typing import NamedTuple

import numpy as np

# The variance between labels to try, over that of a typical label's own estimate.
_VARIANCES = 10.0 ** np.arange(-1, 16, 0.25)


class Pooled(NamedTuple):
    effects: np.ndarray
    # Of each effect, in units of the noise's: that of the prior, and what its rows add.
    precision: float
    information: np.ndarray
    # In deviance: the gain in marginal likelihood; and how much more a multiple of the effects
    # seems to gain on these same rows.
    gain: float
    optimism: float


def pooled(
    labels: np.ndarray,
    n_labels: int,
    weights: np.ndarray,
    residuals: np.ndarray,
    derivative: np.ndarray | float = 1.0,
) -> Pooled:
    """``labels`` has each row's index, or -1. A row's effect is multiplied by ``derivative``."""
    weighted = weights * derivative
    pulls = np.bincount(labels + 1, weighted * residuals, n_labels + 1)[1:]
    information = np.bincount(labels + 1, weighted * derivative, n_labels + 1)[1:]
    if not 0 < information.sum() < np.inf:
        return Pooled(np.zeros(n_labels), 1.0, information, -np.inf, 0.0)
    precisions = information[information > 0].mean() / _VARIANCES[:, None]
    squares = weights @ residuals**2 + 1e-300
    explained = (pulls**2 / (information + precisions)).sum(axis=1) / squares
    left = np.maximum(1 - explained, 1e-12)
    occam = np.log1p(information / precisions).sum(axis=1)
    gains = -len(weights) * np.log(left) - occam
    best = gains.argmax()
    precision = float(precisions[best, 0])
    effects = pulls / (information + precision)
    rescaled = (effects @ pulls) ** 2 / (effects**2 @ information + 1e-300) / squares
    apparent = -len(weights) * np.log(max(1 - rescaled, 1e-12))
    return Pooled(
        effects, precision, information, float(gains[best]), float(apparent - gains[best])
    )
