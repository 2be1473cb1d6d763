"""Random parameters, changed between warm starts. CI runs this with bounds checks too."""

import numpy as np
import pytest

from skgp import Primitive
from skgp import _operators as op
from tests.common.estimators import every_estimator, make_data, small

EXTRAS = [Primitive("cbrt", np.cbrt, 1), Primitive("pick", lambda a, b, c: a * b + c, 3)]
CHOICES = {
    "const_range": [None, (-1.0, 1.0), (3.0, 3.0)],
    "loss": ["rmse", "rmse", "mae", "canberra", "quantile", "huber"],
    "linear_scaling": [True, False],
    "interval_guard": [True, False],
    "weighted_fitness": [False, False, True],
    "mutation_depth": [0, 1, 4],
    "init_depth": [(0, 0), (0, 3), (5, 6)],
    "max_depth": [None, 1, 17],
    "p_mutation": [0.0, 0.5, 1.0],
    "population_size": [1, 2, 30],
    "n_neighbors": [1, 9],
    "fit_intercept": ["auto", True, False],
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
@every_estimator
def test_any_settings_can_follow_any_others(cls, seed):
    rng, (X, y) = np.random.default_rng(seed), make_data(30 + seed)
    model, extras = small(cls, warm_start=True), EXTRAS * (seed == 3)
    unary = [name for name, code in op.CODES.items() if op.arity(code) == 1]
    for generations, names in enumerate([list(op.CODES), unary, list(op.CODES)], start=1):
        functions = rng.choice(names, rng.integers(1, len(names)), replace=False).tolist()
        drawn = {name: options[rng.integers(len(options))] for name, options in CHOICES.items()}
        model.set_params(**{name: drawn[name] for name in drawn.keys() & model.get_params()})
        model.set_params(function_set=functions + extras, generations=generations).fit(X, y)
        assert np.isfinite(model.predict(X)).all()
