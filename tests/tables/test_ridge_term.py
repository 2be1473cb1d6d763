"""A shrunken ridge term competes with the terms, and so does the log link."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

from skgp._engine.rows import Rows
from skgp._losses import Working
from skgp._search.sums.ridge import Design
from tests.measurements.draws import fit, in_most_draws


def ridge_problem(shape, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = 3 + X @ rng.normal(0, 0.5, shape[1]) + rng.normal(size=len(X))
    rows = Rows(X, y, rng.uniform(0.3, 3, len(X)) if is_weighted else None)
    design = Design(rows, None, np.arange(shape[1]), X, np.ones(shape[1]))
    return design, Working(rows.weights, y)


def slow_ridge(X, y, shares, penalty):
    """The intercept, which is not penalised, and then the weights."""
    columns = np.column_stack([np.ones(len(X)), X])
    penalties = penalty * np.diag(np.arange(columns.shape[1]) > 0)
    return np.linalg.solve((columns.T * shares) @ columns + penalties, (columns.T * shares) @ y)


def slow_left_out(X, y, shares, penalty):
    """Each row's value from weights that never saw it, as the search sees it.

    The search leaves each row out of the mean itself, which divides its residual by 1 - share.
    """
    fits = np.array([slow_ridge(X, y, shares * kept, penalty) for kept in 1 - np.eye(len(y))])
    return y - (y - fits[:, 0] - (fits[:, 1:] * X).sum(axis=1)) * (1 - shares)


@pytest.mark.parametrize("penalty", [0.05, 1.0, 30.0])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(30, 4), (30, 25), (40, 60)])
def test_the_ridge_equals_a_refit_without_each_row(shape, is_weighted, penalty):
    design, working = ridge_problem(shape, is_weighted)
    found = design.ridge(working, np.array([penalty]))
    problem = design.columns, working.target, working.weights, penalty
    intercept, *weights = slow_ridge(*problem)
    assert_allclose(found.weights, weights, atol=1e-9)
    assert_allclose(found.fitted, intercept + design.columns @ weights, atol=1e-9)
    assert_allclose(found.left_out, slow_left_out(*problem), atol=1e-8)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_penalty_is_that_of_the_least_error_on_left_out_rows(is_weighted):
    design, (shares, y) = ridge_problem((40, 20), is_weighted)
    penalties = 10.0 ** np.arange(2, -4, -0.5)
    errors = [shares @ (y - slow_left_out(design.columns, y, shares, p)) ** 2 for p in penalties]
    assert design.ridge(Working(shares, y), penalties).penalty == penalties[np.argmin(errors)]


@pytest.mark.slow
@in_most_draws
def test_many_small_effects_predict_nearly_as_well_as_a_ridge(rng):
    X = rng.normal(size=(2200, 40))
    y = X @ rng.normal(0, 0.15, 40) + rng.normal(size=2200)
    ridge = RidgeCV(np.logspace(-2, 4, 25)).fit(X[:200], y[:200])
    model = fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > ridge.score(X[200:], y[200:]) - 0.07


def test_twenty_exact_linear_features_are_fitted_exactly():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    y = 2 + X @ rng.normal(size=20)
    model = fit(X[:200], y[:200])
    assert_allclose(model.predict(X[200:]), y[200:], atol=1e-6)
    assert model.verdict_ == "exact"


@in_most_draws
def test_a_law_among_idle_features_is_reported_alone(rng):
    X = rng.uniform(1, 3, (150, 12))
    model = fit(X, 2 * X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 150), generations=5)
    assert set(re.findall(r"x\d+", str(model.expression_))) == {"x0", "x1"}


@pytest.mark.slow
@in_most_draws
def test_a_positive_skewed_target_stays_positive_under_the_quantile_loss(rng):
    X = rng.normal(size=(2400, 6))
    median = np.exp(5 + X @ [0.9, 0.5, -0.4, 0.3, 0.2, -0.15])
    y = median * rng.lognormal(0, 0.2, 2400)
    predicted = fit(X[:400], y[:400], loss="quantile", generations=5).predict(X[400:])
    assert predicted.min() > 0
    assert np.mean(np.abs(predicted / median[400:] - 1)) < 0.15
