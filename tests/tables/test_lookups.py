"""The offsets of a category's labels, as a column of the search and in the finished formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from skgp import SymbolicClassifier, SymbolicRegressor
from skgp._search.sums.labels.pooling import pooled
from tests.engine.reference import parse, random_rows
from tests.methods.test_sums import rules_for


def shops(n_rows, seed=0):
    """With each row's effects of the shop and of the region. The shop goes with the area."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(20, size=n_rows)
    region = rng.integers(6, size=n_rows)
    X = pd.DataFrame(rng.uniform(1, 3, (n_rows, 4)), columns=["area", "age", "c", "d"])
    X["area"] += shop / 20
    X = X.assign(shop=[f"s{i}" for i in shop], region=[f"r{i}" for i in region])
    return X, rng.normal(0, 1, 20)[shop], rng.normal(0, 1, 6)[region]


def test_pooled_effects_are_those_of_the_dense_mixed_model():
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 7, 60)
    weights, slopes = rng.uniform(0.5, 2, (2, 60))
    Z = (labels[:, None] == np.arange(7)) * slopes[:, None]
    y = Z @ rng.normal(0, 1, 7) + rng.normal(0, 1, 60) / np.sqrt(weights)
    found = pooled(labels, 7, weights, y, slopes)

    def deviance(precision):
        V = np.diag(1 / weights) + Z @ Z.T / precision
        return -2 * multivariate_normal(cov=V * (y @ np.linalg.solve(V, y)) / 60).logpdf(y)

    normal = Z.T * weights @ Z + found.precision * np.eye(7)
    assert_allclose(found.effects, np.linalg.solve(normal, Z.T * weights @ y))
    assert found.gain == pytest.approx(deviance(np.inf) - deviance(found.precision))
    assert deviance(found.precision) < min(deviance(found.precision * f) for f in (0.5, 2))


@pytest.mark.parametrize(
    ("term", "is_allowed"),
    [
        ("x2", True),
        ("x0*(x2 + 1.3)*exp(x1)", True),
        ("x2*x2", True),
        ("x0**x2", False),
        ("exp(x0*x2)", False),
        ("(x2 + x0)*x1", False),
        ("x0/x2", False),
        ("max(x2 + 1.3, 0)", False),
    ],
)
def test_a_lookup_is_an_offset_or_a_factor(term, is_allowed):
    is_last = np.array([False, False, True])
    rules = replace(rules_for(random_rows(9)), tests=is_last, lookups=is_last)
    assert (rules.faults(parse("x0", term, "x2")) == 0).tolist() == [True, is_allowed, True]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"monotonic_cst": {"area": 1}}, {"loss": "mae"}])
def test_a_long_loose_table_gets_the_offsets_of_least_squares(settings):
    X, by_shop, by_region = shops(3_000)
    signal = 2 * X["area"] - X["age"] + by_shop + by_region
    y = signal + np.random.default_rng(1).normal(0, 1, len(X))
    model = SymbolicRegressor(generations=4, random_state=0, **settings).fit(X, y)
    assert str(model.expression_).count("lookup") == 2 and model.expression_.size <= 30
    assert np.std(model.predict(X) - signal) < 0.17
    assert "shop" in model.summary() and any("[s3]" in name for name in model.constants_)
    errors = model.standard_errors_
    assert np.isfinite(list(errors.values())).all()
    assert 0.05 < next(error for name, error in errors.items() if "[s3]" in name) < 0.13
    unseen = model.predict(X[:1].assign(shop="new"))
    seen = model.predict(X.iloc[[0] * 20].assign(shop=[f"s{i}" for i in range(20)]))
    assert np.quantile(seen, 0.2) < unseen < np.quantile(seen, 0.8)


@pytest.mark.slow
def test_prices_get_a_factor_for_each_category():
    X, by_shop, by_region = shops(3_000)
    signal = 50 * X["area"] ** 1.4 * np.exp(0.3 * by_shop + 0.3 * by_region - 0.2 * X["age"])
    y = signal * np.random.default_rng(1).lognormal(0, 0.2, len(X))
    model = SymbolicRegressor(random_state=0).fit(X, y)
    assert np.std(model.predict(X) - signal) < 0.1 * signal.std(), model.expression_


@pytest.mark.slow
def test_lookups_are_there_from_the_first_generation_and_for_many_classes():
    X, by_shop, _ = shops(5_000)
    y = X["age"] + 2 * by_shop + np.random.default_rng(1).normal(0, 1, len(X))
    model = SymbolicRegressor(generations=1, random_state=0).fit(X, y)
    assert np.std(next(model.staged_predict(X)) - y) < 1.15
    classes = SymbolicClassifier(generations=2, random_state=0).fit(X, pd.qcut(y, 3, labels=False))
    assert any("lookup(shop" in str(formula) for formula in classes.expressions_)


def test_labels_that_say_nothing_get_no_lookup():
    X, *_ = shops(300)
    y = X["age"] + np.random.default_rng(1).normal(0, 1, len(X))
    assert "lookup" not in str(
        SymbolicRegressor(generations=1, random_state=0).fit(X, y).expression_
    )


@pytest.mark.slow
def test_many_tests_of_a_category_are_written_as_one_lookup():
    X, _, by_region = shops(2_000)
    signal = np.sin(2 * X.iloc[:, :4]).sum(axis=1) + 10 * by_region
    y = signal + np.random.default_rng(1).normal(0, 5, len(X))
    text = str(SymbolicRegressor(random_state=0).fit(X, y).expression_)
    assert text.count("(region") <= 2 and "lookup(region" in text
