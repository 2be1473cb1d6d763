"""Shapley values, against their definition."""

import pickle
from itertools import product
from math import comb
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from skgp import Expression, SymbolicClassifier, SymbolicRegressor, SymbolicTransformer
from skgp._estimators.explaining import shapley
from skgp._estimators.explaining.background import background_of
from skgp._estimators.explaining.parts import parts_of
from skgp._estimators.explaining.shapley import mean_of, shapley_values
from skgp._estimators.explaining.terms import Shell
from skgp.expression._table import Table
from skgp.plotting import EffectsDisplay
from tests.tables.test_categories import make_table

pytestmark = pytest.mark.filterwarnings("error")
TABLE, y, _ = make_table()


def skewed(n=400, width=8):
    """The first four columns depend on each other, and not linearly."""
    z = np.random.default_rng(0).normal(size=(n, width))
    X = np.exp(0.4 * z)
    X[:, 1] = X[:, 0] ** (1 / 3) * np.exp(0.03 * z[:, 1])
    X[:, 2] = z[:, 0] ** 2 + 0.2 * z[:, 2]
    X[:, 3] = z[:, 0] + z[:, 3] > 0
    return X


def by_definition(function, row, rows, weights=None):
    n = len(row)
    worth = {
        present: np.average(function(np.where(present, row, rows)), weights=weights)
        for present in product([0, 1], repeat=n)
    }
    values = np.zeros(n)
    for present, j in product(worth, range(n)):
        if not present[j]:
            gain = worth[(*present[:j], 1, *present[j + 1 :])] - worth[present]
            values[j] += gain / n / comb(n - 1, sum(present))
    return values


def explained(text, X, rows, limits=None, weights=None):
    """The function, its Shapley values and its baseline."""
    n = X.shape[1]
    formula = Expression.parse(text, [f"x{j}" for j in range(n)])
    weights = np.ones(len(X)) if weights is None else weights
    background = background_of(X, weights, list(range(n)), [])
    games = parts_of(formula._formula, Shell(len(formula._codes) - 1, False, limits))
    return (
        lambda X: formula._predict(X).clip(*limits or (-np.inf, np.inf)),
        shapley_values(games, rows, background),
        sum(mean_of(game, background) for game in games),
    )


def short(cls=SymbolicRegressor, **parameters):
    return cls(**{"generations": 3, "random_state": 0} | parameters)


@pytest.fixture(scope="module")
def model():
    return short().fit(TABLE, y)


# The tolerance is a share of the standard deviation of the predictions.
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("text", "limits", "tolerance"),
    [
        ("2*(x0 - x1**3)/3 - -x3 + x2**2 + 5", None, 1e-9),
        ("log(x0) + sin(x2) + (x4 > 1.1)", None, 0.01),
        ("x0*x2 + x4/x5", None, 0.05),
        ("x0*x1*x3/x4", None, 0.1),
        ("x0*x1*x3*sqrt(x4*x5*x6*x7)", None, 0.1),
        ("x0 + x1*x4", (1.5, 2.5), 0.1),
        ("x0*x1 + x2 + x3 + x4 + x5 + x6 + x7", (5, 9), 0.1),
    ],
)
def test_the_values_are_those_against_the_training_rows(text, limits, tolerance, is_weighted):
    X = skewed()
    weights = X[:, 0] if is_weighted else None
    function, values, baseline = explained(text, X, X[:2], limits, weights)
    assert_allclose(values.sum(axis=1) + baseline, function(X[:2]), atol=1e-12)
    allowed = tolerance * function(X).std()
    assert abs(baseline - np.average(function(X), weights=weights)) < allowed
    assert_allclose(
        values, [by_definition(function, row, X, weights) for row in X[:2]], atol=allowed
    )
    assert not values[:, [f"x{j}" not in text for j in range(8)]].any()
    assert_array_equal(explained(text, X, X[[5, 1, 7]], limits, weights)[1][1], values[1])


@pytest.mark.parametrize("rest", ["", " + x4 - x5 + x6*x7"])
def test_the_rows_that_no_limit_can_reach_lose_nothing_by_being_passed_over(rest, monkeypatch):
    X = np.random.default_rng(0).uniform(0, 1, (200, 8))
    rows = X[:12] * np.geomspace(0.5, 8, 12)[:, None]
    problem = f"x0*x1 - x0*x1**2 + x2 - x2**2 + x3 + 1{rest}", X, rows
    values = explained(*problem, (-3, 7))[1]
    is_cut = np.abs(values - explained(*problem)[1]).max(axis=1) > 1e-9
    assert is_cut.any() and not is_cut.all()
    monkeypatch.setattr(shapley, "_within_reach", lambda *_: slice(None))
    assert_allclose(values, explained(*problem, (-3, 7))[1], atol=1e-12)


def test_every_subset_is_tried_for_a_term_of_few_features():
    X = np.array(list(product([1.0, 2.0], repeat=4))).repeat(32, axis=0)
    function, values, _ = explained("x0*x1**2/(x2 + x0*x3)", X, np.array([[3.0, 1, 2, 5]]))
    assert_allclose(values[0], by_definition(function, [3.0, 1, 2, 5], X), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_250_linear_terms_are_exact_at_any_scale(scale):
    X, weights = skewed(100, 250) * scale, np.linspace(-2, 3, 250)
    text = " + ".join(f"{weight}*x{j}" for j, weight in enumerate(weights))
    assert_allclose(explained(text, X, X)[1] / scale, weights * (X - X.mean(0)) / scale, atol=1e-10)
    function, values, baseline = explained(text, X, X[:3], (130 * scale, 140 * scale))
    assert_allclose(values.sum(axis=1) + baseline, function(X[:3]))


def test_a_lookup_is_explained_with_its_unseen_labels_and_gaps():
    frame = pd.DataFrame({"k": ["a", "b", "b", None, "z", "a"] * 8, "x": [1.0, 2.0] * 24})
    formula = Expression.parse('lookup(k, {"a": 1, "b": 5}, 2)*x', ["k", "x"])
    X = Table(frame).matrix_for(formula._formula)
    games = parts_of(formula._formula, Shell(len(formula._codes) - 1, False, None))
    values = shapley_values(games, X[:6], background_of(X, np.ones(48), [0, 1], [0]))
    assert_allclose(values, [by_definition(formula._predict, row, X) for row in X[:6]], atol=0.15)


def test_an_overflow_spoils_only_its_own_row():
    X = skewed()
    with np.errstate(all="ignore"):
        values = explained("exp(x0*x1) + x2", X, np.vstack([X[0], X[1] * 1e9]))[1]
    assert np.isfinite(values[0]).all() and np.isnan(values[1]).all()


def test_categories_and_gaps_follow_select_and_survive_pickling(model):
    loaded, rows = pickle.loads(pickle.dumps(model)), TABLE.iloc[:20].copy()
    rows.loc[0, "region"], rows.loc[1, "region"], rows.loc[2, "size"] = "mars", None, np.nan
    assert_array_equal(loaded.explain(rows), model.explain(rows))
    for index in range(len(loaded.pareto_front_)):
        values = loaded.select(index).explain(rows)
        assert_allclose(values.sum(axis=1) + loaded.baseline_, loaded.predict(rows))
        assert loaded.baseline_ == pytest.approx(loaded.predict(TABLE).mean(), abs=0.1 * y.std())
        assert np.flatnonzero(values.any(axis=0)).tolist() == loaded.expression_._formula.columns()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "link"),
    [
        ({"clip": True}, np.positive),
        ({"loss": "poisson", "clip": False}, np.log),
        ({"loss": "gamma", "clip": True}, np.log),
        ({"template": "a*size*f(age) + b", "generations": 1}, np.positive),
    ],
)
def test_a_row_sums_to_the_prediction_before_the_link(settings, link):
    model = short(**settings).fit(TABLE, y)
    rows = pd.concat([TABLE[:9], TABLE[:9].assign(size=9.0)])
    for entry in (model, pickle.loads(pickle.dumps(model)).select(0)):
        assert_allclose(
            entry.explain(rows).sum(axis=1) + entry.baseline_, link(entry.predict(rows))
        )


@pytest.mark.slow
def test_each_class_has_its_array_and_the_transformer_explains_its_formula():
    two = short(SymbolicClassifier, generations=1).fit(TABLE, y > 7)
    assert_allclose(two.explain(TABLE).sum(axis=1) + two.baseline_, two.decision_function(TABLE))
    three = short(SymbolicClassifier, generations=1).fit(TABLE, np.digitize(y, [6, 8]))
    sums = np.sum(three.explain(TABLE), axis=2).T + three.baseline_
    assert_allclose(sums, three.decision_function(TABLE), atol=1e-9)
    maker = short(SymbolicTransformer, generations=1).fit(TABLE, y)
    sums = maker.explain(TABLE).sum(axis=1) + maker.baseline_
    assert_allclose(sums, maker.expression_.predict(TABLE))


@pytest.mark.parametrize("n", [8, 50, 10_000])
def test_the_background_has_no_value_of_a_single_row(n):
    X = skewed(n)[:, [0, 1, 2, 4]]
    background = background_of(X, np.ones(n), [0, 1, 2, 3], [])
    assert not np.isin(np.concatenate(background.values), X).any()
    assert len(pickle.dumps(background._asdict())) < 20_000


def test_a_model_of_an_earlier_release_says_to_fit_again():
    path = Path(__file__).parent.parent / "fixtures/format_2/SymbolicRegressor.pickle"
    old = pickle.loads(path.read_bytes())
    rows = pd.DataFrame(1.0, [0], old.feature_names_in_)
    for ask in (lambda: old.explain(rows), lambda: old.baseline_):
        with pytest.raises(NotFittedError, match=r"earlier skgp.*Fit it again"):
            ask()
    assert not hasattr(SymbolicRegressor(), "baseline_")


def test_the_display_draws_each_effect_along_its_feature(model):
    plt.switch_backend("agg")
    display, effects = EffectsDisplay.from_estimator(model, TABLE), model.explain(TABLE)
    display.figure_.draw_without_rendering()
    assert [axes.get_xlabel() for axes in display.axes_] == list(display.importances_)
    assert display.importances_ == pytest.approx(
        dict(zip(TABLE, abs(effects).mean(0), strict=True))
    )
    assert_allclose(display.dots_["size"].get_offsets(), np.c_[TABLE["size"], effects[:, 1]])
    assert display.gap_lines_["age"].get_ydata()[0] == effects[TABLE.age.isna(), 0].mean()
    means, line = pd.Series(effects[:, 2]).groupby(TABLE.region).mean(), display.lines_["region"]
    means = means.sort_values(kind="stable", key=lambda values: values.round(6))
    assert [text.get_text() for text in line.axes.get_xticklabels()] == list(means.index)
    assert_allclose(line.get_ydata(), means)

    odd = TABLE[:3].assign(region=["north", "mars", None])
    (axes,) = EffectsDisplay.from_estimator(model, odd, features=["region"]).axes_
    assert [text.get_text() for text in axes.get_xticklabels()] == ["north", "(other)", "(a gap)"]
    with pytest.raises(ValueError, match="'colour', which is no feature"):
        EffectsDisplay.from_estimator(model, TABLE, features=["colour"])
    plt.close("all")
