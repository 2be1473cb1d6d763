"""Clusters: the rows of one label, such as a subject, may share an error of any shape."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..jacobian import by_block
from ..residuals import NoiseCovariance, Residuals

# A false alarm only widens intervals a little, so the test is more lenient than those of fit.
_LEVEL = 0.05
# Unless the user names the column. Fewer labels are an effect that the formula lacks.
_LEAST_LABELS = 4
_MAX_SHAPES = 3
_NO_ROWS = np.empty(0, np.intp)


class LabelColumns(NamedTuple):
    """By column, each row's label as a number from 0, or NaN or -1 for a row without one."""

    labels: dict[int, np.ndarray]
    # Whether the user has named the one column, which then needs no test.
    is_given: bool = False
    # Whether a search was free to put the labels into the formula.
    may_enter: bool = False

    def take(self, chosen: np.ndarray) -> "LabelColumns":
        return self._replace(labels={j: labels[chosen] for j, labels in self.labels.items()})


def numbered(labels: np.ndarray) -> np.ndarray:
    """From 0, without holes. A row without a label is a cluster of its own."""
    alone = -1.0 - np.arange(len(labels))
    return np.unique(np.where(labels >= 0, labels, alone), return_inverse=True)[1]


class SharedError(NamedTuple):
    """Each cluster's residuals hold a random multiple of one shape. A search judges by it."""

    clusters: np.ndarray
    shape: np.ndarray
    # Of that multiple, over that of the rest.
    variance: float

    def whiten(self, residuals: np.ndarray) -> np.ndarray:
        """Of each row, as generalised least squares does: by taking off a part of the shape."""
        information = np.bincount(self.clusters, self.shape**2) + 1e-300
        shares = 1 - 1 / np.sqrt(1 + self.variance * information)
        scores = np.array([np.bincount(self.clusters, self.shape * row) for row in residuals])
        return residuals - self.shape * (scores * shares / information)[:, self.clusters]


class Clustered(NamedTuple):
    """Any covariance within a cluster, and none between them."""

    column: int
    n_clusters: int
    # The variance of what the rows of a cluster do not share, and the ``df`` between clusters.
    within: float
    df: float
    clusters: np.ndarray = _NO_ROWS

    def without_rows(self) -> "Clustered":
        return self._replace(clusters=_NO_ROWS)

    def covariance(self, residuals: Residuals) -> NoiseCovariance:
        """The cluster-robust sandwich CR2, but in no direction below the variance within.

        See Bell and McCaffrey, "Bias reduction in standard errors for linear regression with
        multi-stage samples". The floor serves a parameter that one cluster sets alone.
        """
        span = residuals.span
        basis = span.basis[:, : span.n_shared]
        to_basis = span.to_basis[:, : span.n_shared]
        to_basis = to_basis / np.maximum(np.abs(to_basis).max(axis=1, initial=0.0), 1e-300)[:, None]
        scores = np.zeros((self.n_clusters, basis.shape[1]))
        shares, squared_shares = np.zeros((2, len(to_basis)))
        ends = np.bincount(self.clusters).cumsum()[:-1]
        for cluster, rows in enumerate(np.split(np.argsort(self.clusters, kind="stable"), ends)):
            left, sizes, axes = np.linalg.svd(basis[rows], full_matrices=False)
            spare = 1 - sizes**2
            sizes = np.where(spare > 1e-6, sizes, 0.0)
            along = residuals.values[rows] @ left * sizes / np.sqrt(np.maximum(spare, 1e-6))
            scores[cluster] = along @ axes
            share = ((to_basis @ axes.T * sizes) ** 2).sum(axis=1)
            shares += share
            squared_shares += share**2
        # Satterthwaite's: the clusters that count for a parameter, less one.
        dfs = np.where(shares > 1e-12, shares**2 / np.maximum(squared_shares, 1e-300) - 1, self.df)

        influences = basis * np.sqrt(residuals.variances)[:, None]
        axes, sizes, turn = np.linalg.svd(influences, full_matrices=False)
        whitened = scores @ turn.T / np.maximum(sizes, 1e-12)
        variances, turn = np.linalg.eigh(whitened.T @ whitened)
        excess = axes @ turn * np.sqrt(np.maximum(variances - self.within, 0.0))

        def times(columns: np.ndarray) -> np.ndarray:
            return self.within * columns + excess @ (excess.T @ columns)

        total = float(np.mean(residuals.standardised**2))
        return NoiseCovariance(times, total, self.df, np.clip(dfs, 1.0, max(self.df, 1.0)))


class ClusterTest(NamedTuple):
    p_value: float
    correlation: Clustered
    # Without what the rows of each cluster share.
    within: Residuals


def clusters_shown(
    residuals: Residuals, shapes: np.ndarray, candidates: LabelColumns
) -> ClusterTest | None:
    """The column whose labels explain the residuals best, if that is more than chance.

    ``residuals`` are homoscedastic. ``shapes`` has a row for each way in which the clusters may
    differ: by a shift, by a factor, or in a parameter.
    """
    shapes = shapes * residuals.roots
    tests = []
    for column, labels in candidates.labels.items():
        clusters = numbered(labels)
        n_labels = len(np.unique(labels[labels >= 0]))
        if candidates.is_given or (n_labels >= _LEAST_LABELS and clusters.max() + 1 < len(labels)):
            tests.append(_anova(residuals, shapes, column, clusters))
    if not tests:
        return None
    best = min(tests, key=lambda test: (test.p_value, test.correlation.within))
    best = best._replace(p_value=min(1.0, best.p_value * len(tests)))
    return best if candidates.is_given or best.p_value < _LEVEL else None


def _anova(
    residuals: Residuals, shapes: np.ndarray, column: int, clusters: np.ndarray
) -> ClusterTest:
    """F tests for a copy of a shape in each cluster, which take up the best shapes one by one."""
    n_clusters = int(clusters.max()) + 1
    values = residuals.values
    df = residuals.df - (residuals.repeats - 1).sum()
    shapes = shapes / np.maximum(np.abs(shapes).max(axis=1), 1e-300)[:, None]
    p_values = []
    between_dfs = []

    def sums(table: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(clusters, row, n_clusters) for row in table])

    least = 1e-12 * sums(shapes**2)
    for _ in range(_MAX_SHAPES):
        squares = sums(shapes**2)
        is_new = squares > least
        units = shapes / np.sqrt(np.where(is_new, squares, np.inf))[:, clusters]
        effects = sums(units * values)
        # What the formula's own parameters can do is no degree of freedom of the clusters.
        absorbed = residuals.span.overlaps(by_block(units.T, clusters)).reshape(n_clusters, -1)
        between = is_new.sum(axis=1) - absorbed.sum(axis=0)
        gains = (effects**2).sum(axis=1)
        ratios = gains / between / (np.maximum(values @ values - gains, 1e-300) / (df - between))
        is_testable = (between > 0.5) & (df - between > 0.5)
        by_shape = np.where(is_testable, special.fdtrc(between, df - between, ratios), 1.0)
        best = np.lexsort([-np.nan_to_num(ratios), by_shape])[0]
        p_values.append(float(by_shape[best] * max(1, is_testable.sum())))
        between_dfs.append(float(between[best]) if is_testable[best] else n_clusters - 1.0)
        if not p_values[-1] < _LEVEL:
            break
        values = values - units[best] * effects[best, clusters]
        shapes = shapes - units[best] * sums(shapes * units[best])[:, clusters]
        df -= between[best]
    variance = float(values @ values / (df + (residuals.repeats - 1).sum()))
    correlation = Clustered(column, n_clusters, variance, max(between_dfs[0], 1.0), clusters)
    within = residuals._replace(values=values, df=df + (residuals.repeats - 1).sum())
    return ClusterTest(min(1.0, p_values[0]), correlation, within)
