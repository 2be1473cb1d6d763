"""Targets as real tables have them: mostly zero, skewed, or with a weak or a perfect signal."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

from skgp import SymbolicClassifier, SymbolicRegressor
from tests.measurements.draws import fit, in_most_draws, is_constant


@in_most_draws
def test_counts_with_many_zeros_keep_their_relation_under_least_squares(rng):
    X = rng.uniform(0, 3, (1300, 3))
    X[:, 2] = rng.lognormal(size=1300) * (rng.random(1300) < 0.6)
    means = np.exp(1.5 * X[:, 0] - 3) * X[:, 2]
    model = fit(X[:300], rng.poisson(means[:300]))
    assert r2_score(means[300:], model.predict(X[300:])) > 0.5


@in_most_draws
def test_rare_events_that_the_features_foresee_are_no_strays(rng):
    X = rng.normal(size=(3000, 3))
    chances = expit(1.5 * X[:, 0] - 3.3)
    model = fit(X[:1000], 1.0 * (rng.random(1000) < chances[:1000]), generations=8)
    assert r2_score(chances[1000:], model.predict(X[1000:])) > 0.4


@in_most_draws
def test_a_control_that_is_exactly_zero_has_finite_intervals_beside_it(rng):
    x = np.append([0, 0], np.geomspace(0.1, 50, 38))
    model = fit(x, 3 * x * rng.normal(1, 0.1, 40))
    assert model.noise_ == "relative"
    low, high = np.reshape(model.predict_interval([[10.0]]), 2)
    assert 20 < low < 30 < high < 40


@pytest.mark.parametrize("kind", ["label", "threshold"])
def test_a_feature_that_parts_two_classes_is_no_drift(kind):
    for seed in range(3):
        X = np.random.default_rng(seed).integers(0, 2 if kind == "label" else 16, (60, 3))
        y = X[:, 1] > X[:, 1].mean()
        assert SymbolicClassifier(generations=5, random_state=0).fit(X, y).score(X, y) == 1


@in_most_draws
def test_a_high_quantile_of_few_rows_follows_a_strong_feature(rng):
    X = rng.normal(size=(24, 4))
    X[:, 0] = np.append(rng.uniform(1, 2, 20), [4, 6, 9, 14])
    model = fit(X, X[:, 0] + rng.normal(5, 0.3, 24), loss="quantile", quantile=0.9)
    assert "x0" in str(model.expression_)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["rmse", "mae", "huber", "quantile"])
def test_noise_gives_a_constant_under_every_loss(loss):
    settings = {"loss": loss, "quantile": 0.9} if loss == "quantile" else {"loss": loss}
    draws = [np.random.default_rng(seed).normal(size=(4, 200)) for seed in range(12)]
    assert sum(is_constant(fit(own[1:].T, own[0], **settings), own[1:].T) for own in draws) >= 9


def test_a_slope_that_a_t_test_finds_at_one_percent_is_kept():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    x = (x - x.mean()) / x.std()
    noise -= np.polyval(np.polyfit(x, noise, 1), x)
    t = 2.75
    model = fit(x, 10 + t / np.sqrt(58) * x + noise / noise.std(), noise="constant")
    assert not is_constant(model, x[:, None]) and model.verdict_ != "law"


@pytest.mark.parametrize(("noise", "is_written"), [(1e-7, False), (1e-2, True)])
def test_a_weight_three_errors_from_one_is_one_only_if_it_agrees_to_many_digits(noise, is_written):
    x, errors = np.random.default_rng(0).uniform(-1, 1, (2, 60))
    errors = (errors - x * (errors @ x) / (x @ x)) / errors.std()
    y = x + noise * (errors + 3 * x / np.linalg.norm(x))
    assert (fit(x, y, noise="constant").expression_.size > 1) == is_written


@in_most_draws
def test_a_number_that_one_row_alone_sets_makes_no_law(rng):
    x = np.arange(1.0, 13)
    y = 2 * x + rng.normal(0, 0.02, 12)
    assert fit(x, y).verdict_ == "law"
    model = SymbolicRegressor(template="f(x0) + b*(x0 > 11.5)", generations=3, random_state=0)
    assert model.fit(x[:, None], y + 5 * (x == 12)).verdict_ == "undecided"


@pytest.mark.parametrize(("n_rows_above", "verdict"), [(2, "undecided"), (4, "exact")])
def test_a_term_with_a_number_for_each_of_its_rows_is_not_exact(n_rows_above, verdict):
    x = np.arange(1.0, 21)
    is_above = x > 20.5 - n_rows_above
    X, y = np.column_stack([x, is_above]), x + is_above * 0.37 * x**1.41
    assert fit(X, y, initial_expressions=["x0 + 0.4*x1*x0**1.4"]).verdict_ == verdict


def test_an_exact_law_over_many_decades_does_not_rest_on_its_largest_row():
    x = np.geomspace(1e-20, 1e20, 6)
    assert fit(x, 3.7 * x**2).verdict_ == "exact"


@in_most_draws
def test_a_change_of_units_in_single_precision_holds_where_most_rows_are_zero(rng):
    counts = rng.integers(1, 40, 800) * (rng.random(800) < 0.15)
    X = np.column_stack([(counts / 20).astype(np.float32), rng.normal(size=800)])
    assert str(fit(X, counts).expression_) == "20*x0"


@in_most_draws
def test_a_product_of_two_columns_is_not_spread_over_columns_derived_from_them(rng):
    days, rate, *others = rng.uniform(1, 9, (5, 80))
    X = np.column_stack([days, rate, *others, *(others / days)])
    assert fit(X, days * rate).expression_.size == 3


@pytest.mark.parametrize("n_parts", [2, 9])
@in_most_draws
def test_an_exact_total_has_no_intercept_of_mere_rounding(rng, n_parts):
    X = rng.uniform(0, 50, (300, n_parts + 2)).round(2)
    model = fit(X, X[:, :n_parts].sum(axis=1))
    assert model.verdict_ == "exact" and model.expression_.size == 2 * n_parts - 1


def test_a_formula_that_the_archive_turns_away_does_not_keep_the_search_going():
    X = np.random.default_rng(0).uniform(1, 2, (60, 14))
    exact = fit(X, X @ np.linspace(1, 2, 14))
    noisy = fit(X, X @ np.linspace(1, 2, 14) + np.sin(np.arange(60)), generations=20, patience=None)
    assert exact.verdict_ == "exact"
    assert exact.history_["evaluations"][-1] < noisy.history_["evaluations"][-1]


@pytest.mark.slow
def test_a_series_that_wanders_with_time_is_followed_but_is_no_law():
    t, walks = np.arange(1.0, 101), np.random.default_rng(0).normal(size=(8, 100)).cumsum(axis=1)
    assert sum(fit(t, y, generations=10).verdict_ == "approximation" for y in walks) >= 7


@in_most_draws
def test_a_rival_in_a_curved_valley_does_not_blow_up_the_intervals(rng):
    year = np.arange(1990.0, 2020)
    y = 50 * (year / 2000) ** 30 + rng.normal(0, 3, 30)
    model = fit(year, y, initial_expressions=["1e-97*x0**30"])
    low, high = np.reshape(model.predict_interval([[2005.0]]), 2)
    assert high - low < 25
