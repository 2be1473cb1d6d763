"""The way from a pipeline, a target transformer or a search to the skgp estimator inside."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skgp._estimators.core.base import BaseSearch


class ForeignModelError(TypeError):
    """A model has no formula and no history, because no skgp estimator is inside it."""


class Unwrapped(NamedTuple):
    """An skgp estimator, and data as it would receive them from its wrappers."""

    estimator: Any
    X: Any
    y: Any


def unwrap(model: Any, user: str, X: Any = None, y: Any = None) -> Unwrapped:
    """Find the fitted skgp estimator in `model`. `user` names the caller in errors."""
    while not isinstance(model, BaseSearch):
        if isinstance(model, Pipeline):
            if X is not None and len(model) > 1:
                X = model[:-1].transform(X)
            model = model[-1]
        elif isinstance(model, TransformedTargetRegressor):
            check_is_fitted(model)
            if y is not None:
                column = np.asarray(y, dtype=np.float64).reshape(-1, 1)
                y = np.asarray(model.transformer_.transform(column)).ravel()
            model = model.regressor_
        elif isinstance(model, FrozenEstimator):
            model = model.estimator
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            raise ForeignModelError(
                f"{user} needs an skgp estimator, but got {type(model).__name__}. It may be "
                "inside a Pipeline, a TransformedTargetRegressor or a fitted search that refits."
            )
    check_is_fitted(model)
    return Unwrapped(model, X, y)
