"""Tests of a search on simulated data, which no single draw decides."""

import functools
import inspect

import numpy as np

from skgp import SymbolicRegressor


def in_most_draws(test):
    """Call ``test`` with a generator ``rng`` on up to three draws, of which two must pass."""

    @functools.wraps(test)
    def repeated(**arguments):
        passes = 0
        for seed in range(3):
            try:
                test(np.random.default_rng(seed), **arguments)
                passes += 1
            except AssertionError:
                if seed > passes:
                    raise
            if passes == 2:
                return

    # pytest takes every parameter for a fixture.
    repeated.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values()][1:])
    return repeated


def fit(X, y, **settings):
    return SymbolicRegressor(random_state=0, **settings).fit(X[:, None] if X.ndim == 1 else X, y)


def is_constant(model, X):
    return np.ptp(model.predict(X)) == 0
