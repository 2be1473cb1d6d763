"""Tables as analysts bring them, and their models as a committee reads them."""

import sqlite3

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skgp import Expression, SymbolicClassifier, SymbolicRegressor
from skgp._engine.forms import Form
from skgp._engine.rows import Rows
from skgp._estimators.inputs.totals import without_totals
from skgp._inference.last_fit import fitted_model
from skgp._inference.noise.model import NoiseModel
from skgp._losses import Squared
from skgp.plotting import EffectsDisplay, TermsDisplay

N = 400
GRADES = ["poor", "fair", "good", "excellent"]
DISTRICTS = [f"a district with the long name {i}" for i in range(16)]
rng = np.random.default_rng(0)
district = rng.integers(len(DISTRICTS), size=N)
grade = rng.integers(len(GRADES), size=N)
houses = pd.DataFrame(
    {
        "area": rng.uniform(50, 200, N),
        "total": rng.uniform(0, 10, N),
        "district": np.take(DISTRICTS, district),
        "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
    }
)
factors = rng.uniform(0.7, 1.3, len(DISTRICTS))
price = (2 * houses["area"] + 5 * houses["total"]) * factors[district] + rng.normal(0, 2, N)


def short(cls=SymbolicRegressor, **parameters):
    return cls(generations=4, random_state=0, **parameters)


@pytest.fixture(scope="module")
def model():
    return short(template="(a*area + f(total))*k[district]").fit(houses, price)


def test_the_summary_has_a_term_a_line_and_a_table_for_a_lookup(model):
    lines = [line.split() for line in model.summary().splitlines()]
    assert ["y", "=", "total_*k[district]"] in lines
    first = lines.index(["spread", "constants", "term"]) + 1
    total = np.zeros(N)
    for (spread, *_, sign, term), feature in zip(lines[first:], ["area", "total"], strict=False):
        values = Expression.parse(sign + term, [feature]).predict(houses[[feature]])
        total += values
        assert_allclose(float(spread), values.std(), rtol=0.06)
    by_row = [model.constants_[f"k[{label}]"] for label in houses["district"]]
    assert_allclose(total * by_row, model.predict(houses), rtol=1e-5)
    first = lines.index(["district", "k[district]"]) + 1
    shown = [float(line[-1]) for line in lines[first : first + len(DISTRICTS)]]
    fitted = [model.constants_[f"k[{label}]"] for label in DISTRICTS]
    assert_allclose(shown, sorted(fitted, reverse=True), rtol=1e-5)


def test_a_factor_by_label_goes_into_each_term(model):
    assert len(model.terms_) == 2
    assert_allclose(model.predict_terms(houses).sum(axis=1), model.predict(houses))


def are_apart_and_whole(labels, figure):
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in labels]
    is_whole = all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    return is_whole and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_long_labels_are_neither_cut_off_nor_on_each_other(model):
    terms = TermsDisplay.from_estimator(model, houses)
    assert are_apart_and_whole(terms.ax_.get_yticklabels(), terms.figure_)
    assert all(name.endswith("*value[district]") for name in terms.spreads_)
    effects = EffectsDisplay.from_estimator(model, houses)
    line = effects.lines_["district"]
    assert are_apart_and_whole(line.axes.get_xticklabels(), effects.figure_)
    assert (np.diff(line.get_ydata()) >= 0).all()
    plt.close("all")


def test_an_ordered_category_is_drawn_in_its_order(model):
    columns = {name: column.tolist() for name, column in houses.items()}
    for X in houses, pl.DataFrame(columns, schema_overrides={"grade": pl.Enum(GRADES)}):
        (axes,) = EffectsDisplay.from_estimator(model, X, features=["grade"]).axes_
        assert [label.get_text() for label in axes.get_xticklabels()] == GRADES
    plt.close("all")


def test_an_unseen_label_gets_a_value_among_the_real_ones():
    offsets = np.linspace(240, 410, len(DISTRICTS))
    y = 2 * houses["area"] + offsets[district] + np.random.default_rng(1).normal(0, 2, N)
    # The formula has no room for a constant term, so the offsets hold the level too.
    cramped = {"max_size": 7, "function_set": ["mul"], "interaction_cst": "no_interactions"}
    X = houses[["area", "district"]]
    fitted = short(fit_intercept=False, const_range=None, **cramped).fit(X, y)
    rows = X.iloc[[0] * (len(DISTRICTS) + 1)].assign(district=[*DISTRICTS, "new"])
    *known, unseen = fitted.predict(rows)
    assert np.quantile(known, 0.2) < unseen < np.quantile(known, 0.8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cells", [{"district": "Total"}, houses[["area", "total"]].sum().to_dict()]
)
def test_a_row_of_totals_is_named_and_sets_no_term(cells):
    X = pd.concat([houses, houses[:1].assign(**cells)], ignore_index=True)
    with pytest.warns(UserWarning, match=f"Row {N}, .* totals"):
        fitted = short().fit(X, np.append(price, price.sum().round()))
    assert_allclose(fitted.predict(houses), price, rtol=0.1)


def test_a_doubling_series_and_a_mere_outlier_have_no_totals():
    doubling = 2.0 ** np.arange(30)
    outlying = np.append(np.ones(29), 29)
    for X, y in (doubling, 3 * doubling), (np.arange(30.0), outlying):
        assert without_totals(X[:, None], y, np.ones(30)).all()


def test_a_row_that_sets_a_constant_alone_is_no_outlier_for_being_shrunken():
    X = np.column_stack([np.linspace(0, 1, 60), np.arange(60) == 7])
    y = 5 * X[:, 0] + 3 * X[:, 1] + np.random.default_rng(0).normal(size=60)
    formula = Expression.parse("5*x0 + 0.01*x1", ["x0", "x1"])._formula
    form = Form(formula, [0, -1, -1, 1, -1, -1, -1], ("a", "b"))
    fitted = fitted_model(form, Rows(X, y), Squared(), NoiseModel(), row_numbers=np.arange(60))
    assert fitted.noise.outliers is None


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_probability_is_an_expression_that_exports(n_classes):
    classifier = short(SymbolicClassifier).fit(houses, pd.qcut(price, n_classes, labels=False))
    X = houses[:20].assign(area=[np.nan, 1e5, -1e5, *houses["area"][3:20]])
    with sqlite3.connect(":memory:") as database:
        X.to_sql("houses", database)
        pairs = zip(classifier.proba_expressions_, classifier.predict_proba(X).T, strict=True)
        for expression, expected in pairs:
            stored = Expression.from_json(expression.to_json())
            assert_allclose(stored.predict(X), expected, atol=1e-300)
            found = database.execute(f"SELECT {expression.to_sql('sqlite')} FROM houses").fetchall()
            assert_allclose(np.ravel(found), expected, atol=1e-300)
    database.close()
