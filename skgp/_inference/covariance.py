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
    # Where parameters rest on clusters or labels of their own, the degrees of freedom of each.
    parameter_df: np.ndarray | None = None
    # Maximum likelihood gives a variance of ``df/(df + lost_df)`` times the true one. The standard
    # errors are left so, as other programs report them, and the intervals make up for it.
    lost_df: int = 0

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

    def quantile(self, coverage: float, places: Any = None, effects: Any = 1.0) -> float:
        """The half-width of an interval, in standard errors.

        For a function of those parameters, each of which has that effect on its error, the degrees
        of freedom are Satterthwaite's.
        """
        df = self.df
        if self.parameter_df is not None and places is not None and np.any(effects):
            dfs = self.parameter_df[places]
            shares = np.square(effects) / np.square(effects).sum()
            df = min(1 / max((shares**2 / dfs).sum(), 1e-12), max(self.df, dfs.max()))
        return float(student(df, coverage) * np.sqrt(1 + self.lost_df / max(df, 1)))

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


def sandwich(
    span: ColumnSpace, left: np.ndarray, right: np.ndarray, prior: float = 0.0
) -> np.ndarray:
    """The factor of the sandwich estimator, whose meat on the basis is ``left.T @ right``.

    Among the parameters of many labels only the diagonal is taken, which keeps them in blocks.
    ``prior`` is the variance of the rows of a penalty, which the span's basis leaves out.
    """
    n = span.n_shared
    meat = np.nan_to_num(left[:, :n].T @ right[:, :n], posinf=0.0, neginf=0.0)
    if prior:
        meat += prior * (np.eye(n) - span.basis[:, :n].T @ span.basis[:, :n])
    variances, axes = np.linalg.eigh(meat)
    shared = span.to_basis[:, :n] @ (axes * np.sqrt(np.maximum(variances, 0.0)))
    if not span.n_local:
        return shared
    by_block = np.abs(span.block_sums(left[:, n:] * right[:, n:]))
    if prior:
        by_block += prior * np.maximum(1 - span.block_sums(span.basis[:, n:] ** 2), 0.0)
    return np.column_stack([shared, span.to_basis[:, n:] * np.sqrt(by_block)[span.blocks]])
