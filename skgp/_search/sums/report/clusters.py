"""The evidence for a formula, where the rows of a cluster share an error."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ...._inference.noise.clusters import SharedError, numbered
from ...._kernels.prior import PRIOR
from ..archive import Archive
from ..problem import Problem

# The variance between clusters to try, over that of a typical cluster's own estimate.
_RATIOS = 10.0 ** np.arange(-0.5, 6, 0.25)


def shared_error(archive: Archive, columns: Sequence[int]) -> SharedError | None:
    """A shift or a factor for each label, if the leader that is then best gains by it.

    As in a textbook test, its variance is that of the fuller model: the best of the longer leaders.
    The longest would not do, since it may have a number for nearly every cluster.
    """
    problem = archive.problem
    leaders = archive.leaders[np.argsort(archive.results.sizes[archive.leaders], kind="stable")]
    sums = problem.sums(archive.models.take(leaders))[:, 0]
    changes, errors = zip(*(_likeliest(problem, row, columns) for row in sums), strict=True)
    scores = archive.results.score[leaders] + np.minimum(changes, 0.0)
    best = int(scores.argmin())
    if not changes[best] < 0:
        return None
    longer = scores[best + 1 :]
    return errors[best + 1 + int(longer.argmin()) if len(longer) else best]


def _likeliest(
    problem: Problem, sums: np.ndarray, columns: Sequence[int]
) -> tuple[float, SharedError]:
    """With what it adds to the score.

    For each cluster's information m and score s, a random effect of the relative variance v adds
    ``n*log(1 - sum(s**2/(m + 1/v))/RSS) + sum(log(1 + v*m))``.
    """
    roots = np.sqrt(problem.rows.weights)
    residuals = np.nan_to_num(problem.likelihood.residuals(sums))
    options = []
    for column, shape in product(columns, (roots, roots * sums / np.abs(sums).max())):
        clusters = numbered(problem.rows.X[:, column])
        information = np.bincount(clusters, shape**2)
        scores = np.bincount(clusters, shape * residuals)
        variances = _RATIOS[:, None] / information.mean()
        explained = (scores**2 / (information + 1 / variances)).sum(axis=1)
        changes = len(roots) * np.log(1 - explained / (residuals @ residuals))
        changes += np.log1p(variances * information).sum(axis=1) + 2 * PRIOR.shared_error
        changes = np.where(np.isfinite(changes), changes, np.inf)
        error = SharedError(clusters, shape, float(variances[changes.argmin(), 0]))
        options.append((float(changes.min()), error))
    return min(options, key=lambda option: option[0])
