"""SymbolicTransformer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from skgp import Expression, SymbolicTransformer
from tests.common.estimators import make_data
from tests.tables.test_categories import make_table
from tests.tables.test_classifier import make_classes

pytestmark = pytest.mark.filterwarnings("error")


def short(**parameters):
    return SymbolicTransformer(**{"generations": 5, "random_state": 0} | parameters)


@pytest.mark.parametrize("n_components", [1, 2, 6])
def test_the_columns_are_distinct_and_span_the_formula(n_components):
    X, y = make_data(200)
    X = np.column_stack([X, X[:, 0], 1.01 * X[:, 2] + 1e-3 * X[:, 1]])
    model = short(n_components=n_components).fit(X, y)
    columns, found = model.transform(X), model.expression_.predict(X)
    assert columns.shape == (200, n_components)
    assert np.abs(np.triu(np.atleast_2d(np.corrcoef(columns.T)), 1)).max() <= 0.95
    assert_allclose(LinearRegression().fit(columns, found).predict(columns), found, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_each_column_is_named_by_its_formula(output, kind):
    X, y, _ = make_table()
    frame = short().set_output(transform=output).fit_transform(X, y)
    assert isinstance(frame, kind) and any("region in" in name for name in frame.columns)
    for name in frame.columns:
        assert_allclose(frame[name], Expression.parse(name, X.columns).predict(X), rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_ridge_gains_whatever_the_units(scale):
    X = scale * np.random.default_rng(0).uniform(-2, 2, (200, 3))
    y = X[:, 0] * X[:, 1]
    assert make_pipeline(short(), Ridge()).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.99


@pytest.mark.parametrize("n_classes", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_target_of_classes(n_classes):
    X, y, _ = make_classes(n_classes)
    by_number, by_text = (short(n_components=3).fit(X, labels) for labels in (y, y.astype(str)))
    assert by_number.components_ == by_text.components_
    plain, columns = LogisticRegression().fit(X, y).score(X, y), by_text.transform(X)
    assert LogisticRegression().fit(columns, y).score(columns, y) > plain + 0.1
    assert hasattr(short(generations=0, target_type="number").fit(X, y), "expression_")


def test_a_table_that_says_nothing_still_gives_a_column():
    assert short().fit_transform(np.ones((9, 2)), np.arange(9.0)).shape == (9, 1)


def test_a_boolean_target_is_two_classes():
    X = np.random.default_rng(0).normal(size=(80, 2))
    flags, codes = (
        SymbolicTransformer(generations=1, random_state=0).fit(X, y).components_
        for y in (X[:, 0] > 0, np.where(X[:, 0] > 0, "yes", "no"))
    )
    assert flags == codes
