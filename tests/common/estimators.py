"""Every estimator, set up for short runs, and data for them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

import skgp
from skgp.callbacks import Measure

PUBLIC = [getattr(skgp, name) for name in skgp.__all__]
FITTABLE = [cls for cls in PUBLIC if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
# DynamicsRegressor takes trajectories. tests/dynamics has its checks.
ON_ROWS = [cls for cls in FITTABLE if cls is not skgp.DynamicsRegressor]
# Those that search for a formula. tests/measurements has the hard cases of FormulaRegressor.
ESTIMATORS = [cls for cls in ON_ROWS if "generations" in cls().get_params()]
REGRESSORS = [cls for cls in ESTIMATORS if get_tags(cls()).estimator_type == "regressor"]


def having(parameter):
    chosen = [cls for cls in REGRESSORS if parameter in cls().get_params()]
    return pytest.mark.parametrize("cls", chosen)


every_estimator = having("generations")


def models_gaps(cls):
    return get_tags(cls()).input_tags.allow_nan


def small(cls, **parameters):
    sizes = {"population_size": 40, "n_neighbors": 20, "generations": 4, "random_state": 0}
    own = cls().get_params()
    return cls(**({name: value for name, value in sizes.items() if name in own} | parameters))


def crowd(cls):
    """Settings under which finding a simple law is not a matter of luck."""
    own = cls().get_params()
    if "n_neighbors" in own:
        # A climber's later terms are logistic, so the law must be in its initial sample.
        return {"n_neighbors": 200, "mutation_depth": 1}
    # Equalisation would breed ten such crowds a generation.
    sizes = {"population_size": 300, "max_attempts": 2}
    return {name: value for name, value in sizes.items() if name in own}


def make_data(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.5, 3, (n, 3))
    return X, X[:, 0] * np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + rng.normal(0, 0.3, n)


def training_rows(model, n):
    return np.setdiff1d(np.arange(n), model.validation_indices_)


def formula(model):
    """The model's nodes and exact constants, whatever its features are called."""
    expression = model.expression_
    return [part.tolist() for part in expression._postfix(expression.feature_names, ())]


def assert_same_run(one, other):
    assert one.expression_ == other.expression_
    assert one.pareto_front_ == other.pareto_front_
    assert one.history_.keys() == other.history_.keys()
    for name in one.history_.keys() - {"seconds"}:
        assert_array_equal(one.history_[name], other.history_[name], err_msg=name)


class After(Measure):
    """Calls a function after one generation."""

    name = "after"

    def __init__(self, number, action):
        self.number, self.action = number, action

    def measure(self, generation):
        if generation.number == self.number:
            self.action()
        return 0
