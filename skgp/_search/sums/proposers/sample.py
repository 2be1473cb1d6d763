"""A few rows and features, on which a law can be sought by linear algebra."""

from typing import NamedTuple, Self

import numpy as np

from ..algebra.relations import HOPELESS
from ..archive import Archive


def has_law(archive: Archive, n_features: int) -> bool:
    """Whether each row has a value that the sum should hit, and it has not hit them yet.

    Classes have none, and nor has a weak form, whose rows are integrals. Of more than
    ``n_features``, only a fair fit shows which ones matter.
    """
    problem = archive.problem
    objective = problem.likelihood.objective
    has_values = objective.loss.ideal(objective.rows.y) is not None
    is_narrow = len(archive.rules.features) <= n_features or archive.unexplained < HOPELESS
    return has_values and is_narrow and problem.points.mixing is None and not archive.is_solved


class Sample(NamedTuple):
    # The indices of its rows, and of its features.
    rows: np.ndarray
    features: np.ndarray
    X: np.ndarray
    y: np.ndarray
    # Under the noise that is believed, and under errors in proportion to the target.
    weights: np.ndarray
    relative_weights: np.ndarray

    @classmethod
    def of(cls, archive: Archive, n_rows: int, n_features: int, rng: np.random.Generator) -> Self:
        """Of too many features, those of the best model come first."""
        likelihood = archive.problem.likelihood
        rows = likelihood.objective.rows
        chosen = rng.permutation(len(rows))[:n_rows]
        features = rng.permutation(archive.rules.features)
        codes = archive.model(archive.best).sum.codes
        order = np.argsort(~np.isin(features, ~codes), kind="stable")
        features = np.sort(features[order[:n_features]])
        y = np.asarray(likelihood.objective.loss.ideal(rows.y))[chosen]
        sizes = np.abs(y) / (np.abs(y).max() or 1.0)
        # Near a change of sign, a relative error means nothing.
        floor = np.quantile(sizes, 0.1) if y.min() <= 0 <= y.max() else 0.0
        relative = rows.weights[chosen] / (sizes**2 + floor**2 + 1e-60)
        X = rows.X[np.ix_(chosen, features)]
        return cls(chosen, features, X, y, archive.problem.rows.weights[chosen], relative)
