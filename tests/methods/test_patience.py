"""A search that has stopped gaining ends, unless the user asked for more."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgp import SymbolicClassifier, SymbolicRegressor, SymbolicTransformer

rng = np.random.default_rng(0)
X = rng.uniform(0.5, 3, (40, 1))
y = 3 * X[:, 0] + rng.normal(0, 0.05, 40)


def fitted(**settings):
    return SymbolicRegressor(max_size=7, random_state=0, **settings).fit(X, y)


def test_a_settled_search_ends_early_with_the_model_of_a_full_one():
    model, full = fitted(generations=30), fitted(generations=30, patience=None)
    assert model.stop_reason_ == "converged" and model.n_generations_ < 25
    assert (full.stop_reason_, full.n_generations_) == ("generations", 30)
    assert_allclose(model.predict(X), full.predict(X), atol=0.05)


@pytest.mark.parametrize("cls", [SymbolicRegressor, SymbolicClassifier, SymbolicTransformer])
@pytest.mark.slow
def test_a_number_is_the_generations_to_wait(cls):
    target = y + np.random.default_rng(1).normal(0, 2, 40) > 5 if cls is SymbolicClassifier else y
    short, long = (cls(patience=wait, max_size=7, random_state=0).fit(X, target) for wait in (1, 4))
    assert short.stop_reason_ == long.stop_reason_ == "converged"
    assert short.n_generations_ + 3 <= long.n_generations_ < 50


@pytest.mark.slow
def test_more_generations_wait_longer():
    model, longer = fitted(), fitted(generations=250)
    assert model.stop_reason_ == longer.stop_reason_ == "converged"
    assert longer.n_generations_ >= 25 > model.n_generations_


@pytest.mark.parametrize("budget", [{"max_time": 3600}, {"max_evaluations": 10**12}])
@pytest.mark.slow
def test_a_budget_of_the_users_is_not_cut_short(budget):
    assert fitted(generations=20, **budget).stop_reason_ == "generations"


def test_a_warm_start_goes_on():
    model = fitted(patience=2, warm_start=True)
    before = model.n_generations_
    assert model.fit(X, y).n_generations_ >= before + 2


def test_patience_alone_may_end_a_run():
    assert fitted(generations=None, patience=2).stop_reason_ == "converged"
