"""Damped least squares in which most unknowns belong to one label each.

The Jacobian is bordered block-diagonal. Each label's local unknowns are eliminated apart (a Schur
complement), so the work grows in proportion to the labels. What is left, the border, is solved by
QR. Arrays go by row or label, then by trial, then by unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Labelling:
    """The label of each row, from 0."""

    def __init__(self, labels: np.ndarray, n_labels: int) -> None:
        self.labels = labels
        n = len(labels)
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
        """Of the local unknowns, and of the border's."""
        border = np.linalg.solve(self.triangle[:, :-1, :-1], self.triangle[:, :-1, -1:])
        return self.fitted[..., -1] - (self.fitted[..., :-1] @ border)[..., 0], border[..., 0]


def factorised(
    labelling: Labelling,
    local: np.ndarray,
    border: np.ndarray,
    local_damping: np.ndarray,
    border_damping: np.ndarray,
) -> Blocks:
    """The target is the last column of ``border``. Dampings are positive, one for each unknown."""
    n_labels, n_trials, n_local = local_damping.shape
    width = border.shape[2]
    normal = local_damping[..., None] * np.eye(n_local)
    crossed = np.empty((n_labels, n_trials, n_local, width))
    for j in range(n_local):
        normal[:, :, j] += labelling.sums(local[:, :, j, None] * local)
        crossed[:, :, j] = labelling.sums(local[:, :, j, None] * border)
    fitted = np.linalg.solve(normal, crossed) if n_local else crossed
    damped = (np.sqrt(local_damping)[..., None] * fitted).swapaxes(0, 1)
    unexplained = border - _through(local, fitted, labelling.labels) if n_local else border
    left = [
        unexplained.swapaxes(0, 1),
        damped.reshape(n_trials, n_labels * n_local, width),
        np.sqrt(border_damping)[..., None] * np.eye(width - 1, width),
    ]
    return Blocks(normal, fitted, np.asarray(np.linalg.qr(np.hstack(left), "r")))


def _through(local: np.ndarray, fitted: np.ndarray, labels: np.ndarray) -> np.ndarray | float:
    return sum(local[:, :, j, None] * fitted[labels, :, j] for j in range(local.shape[2]))
