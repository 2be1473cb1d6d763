"""Tests of a search on simulated data, which no single draw decides."""

import functools
import inspect
import itertools

import numpy as np
import pytest

from skgp import SymbolicRegressor


def in_most_draws(test):
    """Call ``test`` with a generator ``rng`` on draw after draw, as Wald's sequential test.

    A pass counts 1 and a failure -3, until the total reaches 4 or -7. What works half the time then
    passes in 9% of such runs, and what works 19 times in 20 fails in 0.2%.
    """

    @functools.wraps(test)
    def repeated(**arguments):
        total = 0
        for seed in itertools.count():
            try:
                test(np.random.default_rng(seed), **arguments)
                total += 1
            except AssertionError:
                total -= 3
                if total <= -7:
                    raise
            if total == 4:
                return

    # pytest takes every parameter for a fixture.
    repeated.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values()][1:])
    return pytest.mark.slow(repeated)


def fit(X, y, **settings):
    return SymbolicRegressor(random_state=0, **settings).fit(X[:, None] if X.ndim == 1 else X, y)


def is_constant(model, X):
    return np.ptp(model.predict(X)) == 0
