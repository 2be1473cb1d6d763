"""Where a formula must be finite: over the box of the features, but not in a gap around zero."""

import numpy as np

# The smallest sizes that are looked at, and the chance below which a gap is no accident.
_NEIGHBOURS = np.array([4, 8, 16])
_CHANCE = 0.01


def guarded_box(X: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A feature of both signs that keeps away from zero gets its sizes' range, the largest first.

    If values were spread evenly across zero, the smallest sizes would be too.
    """
    guarded = box.copy()
    for j in np.flatnonzero((box[:, 0] < 0) & (box[:, 1] > 0)):
        sizes = np.abs(X[:, j])
        least = np.unique(np.partition(sizes, min(len(sizes), 200) - 1)[:200])
        counts = _NEIGHBOURS[len(least) > _NEIGHBOURS]
        if ((1 - least[0] / least[counts]) ** counts < _CHANCE).any():
            guarded[j] = sizes.max(), least[0]
    return guarded
