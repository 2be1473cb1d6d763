"""What a user of SymbolicRegressor can count on."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from skgp import Expression, SymbolicRegressor
from skgp import _operators as op
from skgp._estimators.sums import sums_base
from skgp.plotting import ParetoFrontDisplay
from tests.methods.watching import make_data, rmse


def table(n, seed=0, low=1, high=3):
    values = np.random.default_rng(seed).uniform(low, high, (n, 3))
    return pd.DataFrame(values, columns=["x", "m", "r"])


def values(law, X):
    return Expression.parse(law, X.columns).predict(X)


@pytest.mark.parametrize("law", ["3*x**2 - 2*x + 1", "2.5*x*m - 1.3*r + 0.7", "m*sin(pi*x)"])
def test_a_law_reads_as_a_person_would_write_it(law):
    X = table(100, low=-2, high=2)
    model = SymbolicRegressor(random_state=0).fit(X, values(law, X))
    assert str(model.expression_) == law
    assert model.stop_reason_ == "exact"


@pytest.mark.parametrize(
    "law", ["6.674e-11*x*m/r**2", "1e9*x/(m + r)", "x*exp(-0.37*r)", "sqrt(x**2 + m**2)"]
)
def test_a_law_holds_beyond_the_training_rows(law):
    X, far = table(200), table(200, seed=1, low=0.5, high=10)
    model = SymbolicRegressor(random_state=0).fit(X, values(law, X))
    assert_allclose(model.predict(far), values(law, far), rtol=1e-7)


def test_slight_noise_adds_no_term():
    X = table(200, low=-2, high=2)
    y = values("3*x**2 - 2*x + 1", X) + np.random.default_rng(1).normal(0, 0.04, 200)
    model = SymbolicRegressor(generations=12, random_state=0).fit(X, y)
    assert model.expression_.size <= 10
    assert rmse(values("3*x**2 - 2*x + 1", X), model.predict(X)) < 0.02


def test_rare_features_that_explain_nothing_do_not_explode_on_new_rows():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (1090, 300)) * (rng.random((1090, 300)) < 0.1)
    y = rng.normal(size=1090)
    model = SymbolicRegressor(generations=30, random_state=0).fit(X[:90], y[:90])
    assert r2_score(y[90:], model.predict(X[90:])) > -0.3


def test_model_selection_chooses_from_one_front():
    X, y = make_data()
    default, best, smallest = (
        SymbolicRegressor(generations=6, model_selection=rule, random_state=0).fit(X, y)
        for rule in ("description_length", "best", lambda front: 0)
    )
    front = default.pareto_front_
    assert front == best.pareto_front_ == smallest.pareto_front_
    assert best.expression_ == front[-1].expression
    assert smallest.expression_ == front[0].expression
    assert front[0].size < default.expression_.size < front[-1].size
    for record in front:
        assert_allclose(rmse(y, record.expression.predict(X)), record.loss)


@pytest.mark.parametrize("index", [1000, 0.5, None])
def test_a_rule_that_returns_no_index_is_named(index):
    model = SymbolicRegressor(generations=1, model_selection=lambda front: index)
    with pytest.raises(ValueError, match="model_selection must return an index"):
        model.fit(*make_data())


def test_the_absolute_error_sets_the_reported_constants():
    X = table(200)
    y = values("2*x + 1", X)
    y[::10] += 5
    model = SymbolicRegressor(loss="mae", generations=10, max_size=5, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), values("2*x + 1", X), atol=0.05)


def test_a_large_table_is_searched_on_a_sample_and_weighed_on_every_row(monkeypatch):
    monkeypatch.setattr(sums_base, "MAX_SEARCH_ROWS", 100)
    X = table(20_000)
    y = values("2*x", X) + np.random.default_rng(1).normal(0, 0.5, len(X))
    model = SymbolicRegressor(generations=5, max_size=5, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), X["x"] * (X["x"] @ y) / (X["x"] @ X["x"]), rtol=1e-3)


def test_a_sample_that_fits_is_not_called_exact_or_good_enough(monkeypatch):
    monkeypatch.setattr(sums_base, "MAX_SEARCH_ROWS", 100)
    X = table(20_000)
    y = values("2*x + 1", X)
    exact = SymbolicRegressor(generations=2, random_state=0).fit(X, y)
    assert exact.stop_reason_ == exact.verdict_ == "exact"
    y[7] += 5
    for goal in (None, 1e-3):
        model = SymbolicRegressor(generations=2, stopping_loss=goal, random_state=0).fit(X, y)
        assert model.stop_reason_ == "generations" and model.verdict_ != "exact"


def test_finishing_keeps_the_loss_that_ended_the_run():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    y = 0.5 * X[:, 0] + rng.normal(size=200)
    free = SymbolicRegressor(generations=2, random_state=0).fit(X, y)
    goal = free.history_["best_loss"][-1] * (1 + 1e-9)
    assert rmse(y, free.predict(X)) > goal
    model = SymbolicRegressor(generations=2, stopping_loss=goal, random_state=0).fit(X, y)
    assert model.stop_reason_ == "stopping_loss" and rmse(y, model.predict(X)) <= goal


@pytest.mark.parametrize("functions", [("add", "mul"), ("mul", "exp"), ("add", "div", "sqrt")])
@pytest.mark.parametrize("law", ["x*m/3 - r*r", "x/m + sqrt(r)"])
def test_every_reported_formula_keeps_to_the_function_set(functions, law):
    X = table(60)
    model = SymbolicRegressor(function_set=functions, generations=3, random_state=0)
    for entry in model.fit(X, values(law, X)).pareto_front_:
        used = {code for code in entry.expression._codes.tolist() if code > 0}
        assert used <= {op.CODES[name] for name in (*functions, "add", "mul")}, entry.expression


def log_poisson(y_true, y_pred, weights):
    return np.average(np.exp(y_pred) - y_true * y_pred, weights=weights)


def pinball(y_true, y_pred, weights):
    return np.average((y_true - y_pred) * (0.9 - (y_true < y_pred)), weights=weights)


@pytest.mark.parametrize("offset", [0, -1000])
def test_a_users_loss_need_not_be_a_distance_or_positive(offset):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (300, 1))
    y = rng.poisson(np.exp(X[:, 0] - 2))
    model = SymbolicRegressor(loss=lambda *a: log_poisson(*a) + offset, generations=8)
    assert rmse(X[:, 0] - 2, model.set_params(random_state=0).fit(X, y).predict(X)) < 0.25


def test_a_users_pinball_loss_finds_the_quantile():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 4, (400, 1))
    y = X[:, 0] * rng.normal(size=400)
    model = SymbolicRegressor(loss=pinball, generations=8, random_state=0).fit(X, y)
    assert rmse(1.2816 * X[:, 0], model.predict(X)) < 0.4


def test_the_star_is_on_the_chosen_formula():
    model = SymbolicRegressor(generations=3, model_selection=lambda front: 1, random_state=0)
    chosen = model.fit(*make_data()).pareto_front_[1]
    assert ParetoFrontDisplay.from_estimator(model).chosen == (chosen.size, chosen.loss)


def test_a_jump_is_written_with_a_threshold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, 300), "x": rng.uniform(0, 5, 300)})
    y = 2 * (X.age < 25) + X.x + rng.normal(0, 0.05, 300)
    jump = SymbolicRegressor(random_state=0).fit(X, y)
    assert "(age < 24.5)" in str(jump.expression_) and jump.expression_.size <= 9


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "error"), [("rmse", 0.3), ("mae", 0.03), ("huber", 0.03)])
def test_mistyped_rows_buy_no_term(loss, error):
    X, rng = table(150, high=5), np.random.default_rng(1)
    y = (truth := values("12/x - 3", X)) + rng.normal(0, 0.05, 150)
    y[:4] += [5.5, -3, 4, 6]
    models = (SymbolicRegressor(loss=loss, generations=12, random_state=s) for s in range(5))
    fits = (model.fit(X, y) for model in models)
    # It may be spelt as -3*(x - 4)/x.
    plain = (m for m in fits if m.expression_.size <= 7 and rmse(truth, m.predict(X)) < error)
    assert len(list(islice(plain, 2))) == 2


@pytest.mark.slow
def test_mistyped_rows_do_not_hide_which_curve_the_rest_follow():
    formulas = []
    for seed in range(12):
        X = (rng := np.random.default_rng(seed)).uniform(0.5, 5, (80, 2))
        y = 3 * np.exp(-0.7 * X[:, 0]) + 1 + rng.normal(0, 0.05, 80)
        y[:4] += rng.choice([-1, 1], 4) * rng.uniform(1, 5, 4)
        formulas.append(SymbolicRegressor(random_state=seed).fit(X, y).expression_)
    assert sum("exp" in str(own) and own.size <= 9 for own in formulas) >= 7, formulas


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["mae", "huber"])
def test_a_mistyped_row_at_the_edge_of_an_idle_column_buys_no_threshold(loss):
    X, rng = table(150, high=5), np.random.default_rng(2)
    y = values("12/x - 3", X) + rng.normal(0, 0.05, 150)
    y[X.iloc[:, 1].argmax()] += 6
    model = SymbolicRegressor(loss=loss, generations=12, random_state=0).fit(X, y)
    assert model.expression_.size <= 5


def test_a_skewed_target_gets_its_mean():
    X, rng = table(400), np.random.default_rng(1)
    y = X.x * rng.lognormal(0, 1.2, 400) * (rng.random(400) < 0.5)
    model = SymbolicRegressor(generations=6, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=2 * y.std() / 20)


@pytest.mark.slow
def test_rare_rows_reach_the_search_and_more_rows_buy_finer_terms(monkeypatch):
    monkeypatch.setattr(sums_base, "MAX_SEARCH_ROWS", 300)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=30_000), "flag": np.arange(30_000) < 12})
    X["weak"] = rng.random(30_000) < 0.1
    y = X.x + 100 * X.flag + 0.15 * X.weak + rng.normal(0, 0.5, 30_000)
    model = SymbolicRegressor(generations=4, random_state=0).fit(X, y)
    probes = pd.DataFrame({"x": 0.0, "flag": [False, True, False], "weak": [False, False, True]})
    assert_allclose(model.predict(probes), [0, 100, 0.15], rtol=0.01, atol=0.03)
