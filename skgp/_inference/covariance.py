"""The covariance of the parameters, as a factor that keeps the blocks of many labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .jacobian import OVERLAP, ColumnSpace, norms


@dataclass(frozen=True, eq=False)
class Covariance:
    """It is ``factor @ factor.T``, where the last ``n_local`` columns count within a block only."""

    factor: np.ndarray
    undetermined: np.ndarray
    # Of Student's t. They are infinite where the scale of the noise is known.
    df: float
    # As in ``ColumnSpace``.
    lengths: np.ndarray
    null_space: np.ndarray
    n_local: int
    blocks: np.ndarray
    # If the noise is correlated: the standard errors under the assumption that this one lacks.
    other_errors: np.ndarray | None = None
    allows_for_correlation: bool = False

    @classmethod
    def of(cls, span: ColumnSpace, factor: np.ndarray, df: float) -> "Covariance":
        undetermined = span.undetermined | (df < 1)
        return cls(
            factor, undetermined, df, span.lengths, span.null_space, span.n_local, span.blocks
        )

    @property
    def standard_errors(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self.undetermined, np.inf, norms(self.factor))

    @property
    def matrix(self) -> np.ndarray:
        """An undetermined parameter has ``inf``, and NaN with the others."""
        with np.errstate(all="ignore"):
            matrix = self._products(self.factor, slice(None))
        matrix[self.undetermined] = np.nan
        matrix[:, self.undetermined] = np.nan
        matrix[self.undetermined, self.undetermined] = np.inf
        return matrix

    def quantile(self, coverage: float) -> float:
        """The half-width of an interval, in standard errors."""
        return float(student(self.df, coverage))

    def correlations(self, places: Any) -> np.ndarray:
        errors = norms(self.factor[places])
        return self._products(self.factor[places] / np.where(errors, errors, 1.0)[:, None], places)

    def is_estimable(self, gradient: np.ndarray, places: np.ndarray) -> bool:
        """Whether a combination of those parameters keeps clear of the null space."""
        if not norms(self.null_space[places[self.undetermined[places]]]).all():
            return False
        scaled = gradient / self.lengths[places]
        scaled = scaled / (norms(scaled) or 1.0)
        return not scaled @ self._products(self.null_space[places], places) @ scaled > OVERLAP**2

    def _products(self, rows: np.ndarray, places: Any) -> np.ndarray:
        """Of the rows of a factor that belong to those parameters."""
        shared, local = np.split(rows, [rows.shape[1] - self.n_local], axis=1)
        if not self.n_local:
            return shared @ shared.T
        blocks = self.blocks[places]
        return shared @ shared.T + (blocks[:, None] == blocks) * (local @ local.T)


def student(df: float, coverage: Any) -> Any:
    """The two-sided quantile of Student's t. Infinite ``df`` gives the Gaussian's."""
    return special.stdtrit(np.clip(df, 1, 1e12), (1 + coverage) / 2)


def sandwich(span: ColumnSpace, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The factor of the sandwich estimator, whose meat on the basis is ``left.T @ right``.

    Among the parameters of many labels only the diagonal is taken, which keeps them in blocks.
    """
    n = span.n_shared
    meat = np.nan_to_num(left[:, :n].T @ right[:, :n], posinf=0.0, neginf=0.0)
    variances, axes = np.linalg.eigh(meat)
    shared = span.to_basis[:, :n] @ (axes * np.sqrt(np.maximum(variances, 0.0)))
    if not span.n_local:
        return shared
    by_block = np.abs(span.block_sums(left[:, n:] * right[:, n:]))
    return np.column_stack([shared, span.to_basis[:, n:] * np.sqrt(by_block)[span.blocks]])
