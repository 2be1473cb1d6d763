"""Small runs, and a look inside them."""

import numpy as np

import skgp
from skgp.callbacks import Measure

POPULATION_METHODS = [
    skgp.StandardGPRegressor,
    skgp.SteadyStateGPRegressor,
    skgp.DynOpEqRegressor,
    skgp.NSGA2Regressor,
    skgp.SecondChanceRegressor,
    skgp.PrototypeNichingRegressor,
    skgp.ParsimonyGPRegressor,
]
CLIMBERS = [skgp.SSHCRegressor, skgp.ACASSHCRegressor]
METHODS = POPULATION_METHODS + CLIMBERS


def make_data(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.5, 3, (n, 3))
    return X, X[:, 0] * np.sin(2 * X[:, 1]) + X[:, 2] ** 2 + rng.normal(0, 0.3, n)


def small(method, **parameters):
    size = {"n_neighbors": 20} if method in CLIMBERS else {"population_size": 40}
    return method(**(size | {"generations": 12, "random_state": 0} | parameters))


def rmse(y_true, y_pred, weights=None):
    return np.sqrt(np.average((y_true - y_pred) ** 2, weights=weights))


def keys(individuals):
    """Something to compare and count each tree by."""
    return [(tuple(tree.codes), tuple(tree.consts)) for tree in individuals.trees]


def watch(model, look, *data):
    """Fit, and return what ``look`` makes of the strategy after each generation."""
    seen = []

    class Watcher(Measure):
        name = "watched"

        def measure(self, generation):
            seen.append(look(generation._run.strategy))
            return 0

    model.set_params(callbacks=[Watcher()]).fit(*(data or make_data()))
    return seen


def started(model, *data):
    """The strategy at generation 0, to be advanced by hand."""
    return watch(model.set_params(generations=0), lambda strategy: strategy, *data)[0]


def record(strategy, method):
    """A list that gains the result of each call of a method of the strategy."""
    results, original = [], getattr(strategy, method)

    def recording(*arguments, **keywords):
        results.append(original(*arguments, **keywords))
        return results[-1]

    setattr(strategy, method, recording)
    return results
