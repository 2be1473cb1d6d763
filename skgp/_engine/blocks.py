"""Damped least squares in which most unknowns belong to one label each.

Each label's own unknowns are eliminated apart, so the work grows in proportion to the labels. What
is left, the border, is solved by QR. Arrays go by row or label, then by trial, then by unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Labelling:
    """The label of each row, from 0."""

    def __init__(self, labels: np.ndarray, n_labels: int) -> None:
        self.labels, n = labels, len(labels)
        self._members = sparse.csr_matrix((np.ones(n), (labels, np.arange(n))), (n_labels, n))

    def sums(self, values: np.ndarray) -> np.ndarray:
        sums = self._members @ values.reshape(len(values), -1)
        return sums.reshape(len(sums), *values.shape[1:])


class Blocks(NamedTuple):
    """The factors of a problem."""

    # Each label's normal matrix, and how its unknowns fit each border column and the target.
    normal: np.ndarray
    fitted: np.ndarray
    # By trial, the R of what they leave of those.
    triangle: np.ndarray

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the labels' own unknowns, and of the border's."""
        border = np.linalg.solve(self.triangle[:, :-1, :-1], self.triangle[:, :-1, -1:])
        return self.fitted[..., -1] - (self.fitted[..., :-1] @ border)[..., 0], border[..., 0]


def factorised(
    labelling: Labelling,
    own: np.ndarray,
    border: np.ndarray,
    own_damping: np.ndarray,
    border_damping: np.ndarray,
) -> Blocks:
    """The target is the last column of ``border``. Dampings are positive, one for each unknown."""
    (n_labels, n_trials, n_own), width = own_damping.shape, border.shape[2]
    normal = own_damping[..., None] * np.eye(n_own)
    crossed = np.empty((n_labels, n_trials, n_own, width))
    for j in range(n_own):
        normal[:, :, j] += labelling.sums(own[:, :, j, None] * own)
        crossed[:, :, j] = labelling.sums(own[:, :, j, None] * border)
    fitted = np.linalg.solve(normal, crossed) if n_own else crossed
    damped = (np.sqrt(own_damping)[..., None] * fitted).swapaxes(0, 1)
    left = [
        (border - _through(own, fitted, labelling.labels)).swapaxes(0, 1),
        damped.reshape(n_trials, n_labels * n_own, width),
        np.sqrt(border_damping)[..., None] * np.eye(width - 1, width),
    ]
    return Blocks(normal, fitted, np.asarray(np.linalg.qr(np.hstack(left), "r")))


def _through(own: np.ndarray, fitted: np.ndarray, labels: np.ndarray) -> np.ndarray | float:
    return sum(own[:, :, j, None] * fitted[labels, :, j] for j in range(own.shape[2]))
