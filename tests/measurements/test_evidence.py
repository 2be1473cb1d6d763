"""Replicates, weights and uneven or correlated noise are weighed rightly; a verdict is earned."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from skgp import SymbolicClassifier, SymbolicRegressor
from tests.measurements.draws import fit, in_most_draws, is_constant


@pytest.mark.parametrize(("n_each", "noise"), [(100, 0.1), (5, 0.1), (100, 0.0)])
def test_two_groups_differ_by_their_means(n_each, noise):
    x = np.repeat([0.0, 1.0], n_each)
    y = 10 + 5 * x + np.random.default_rng(0).normal(0, noise, len(x))
    model = fit(x, y, generations=3)
    assert_allclose(model.predict([[0], [1]]), [10, 15], atol=0.3)
    assert model.verdict_ != "none"


@pytest.mark.slow
@pytest.mark.parametrize("cls", [SymbolicRegressor, SymbolicClassifier])
def test_counts_as_weights_equal_repeated_rows(cls):
    arms, outcomes = np.repeat([0.0, 1, 2], 2)[:, None], np.tile([0.0, 1], 3)
    counts = [900, 100, 800, 200, 700, 300]
    model = cls(generations=3, random_state=0)
    predict = getattr(model, "predict_proba", model.predict)
    model.fit(arms, outcomes, sample_weight=counts)
    weighted = predict(arms[::2]).reshape(3, -1)[:, -1]
    model.fit(np.repeat(arms, counts, axis=0), np.repeat(outcomes, counts))
    assert_allclose(weighted, [0.1, 0.2, 0.3], atol=0.025)
    assert_allclose(weighted, predict(arms[::2]).reshape(3, -1)[:, -1], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("slope", [0, 1])
@in_most_draws
def test_skewed_weights_neither_invent_an_effect_nor_hide_one(rng, slope):
    X, weights = rng.normal(size=(500, 5)), np.ceil(rng.lognormal(2, 1.5, 500))
    y = slope * X[:, 0] + rng.normal(size=500)
    model = SymbolicRegressor(generations=5, random_state=0).fit(X, y, sample_weight=weights)
    if slope:
        assert np.std(model.predict(X) - X[:, 0]) < 0.4
    else:
        assert is_constant(model, X) and model.verdict_ == "none"


@pytest.mark.slow
@in_most_draws
def test_balanced_classes_make_no_signal_of_noise(rng):
    X, y = rng.normal(size=(2000, 5)), np.arange(2000) < 20
    model = SymbolicClassifier(class_weight="balanced", random_state=0).fit(X, y)
    assert np.ptp(model.decision_function(X)) == 0


@pytest.mark.slow
@in_most_draws
def test_balanced_classes_keep_a_real_signal(rng):
    X = rng.normal(size=(22_000, 5))
    odds = 1.5 * X[:, 0] + X[:, 1] - 5.5
    y = rng.random(len(X)) < expit(odds)
    model = SymbolicClassifier(class_weight="balanced", generations=5, random_state=0)
    found = model.fit(X[:2000], y[:2000]).decision_function(X[2000:])
    assert roc_auc_score(y[2000:], found) > roc_auc_score(y[2000:], odds[2000:]) - 0.05


def test_three_repeated_points_are_not_exact():
    model = fit(np.repeat([1.0, 2, 4], 200), np.repeat([1.3, 4.1, 2.2], 200))
    assert model.verdict_ not in ("exact", "law")


@pytest.mark.slow
@pytest.mark.parametrize("period", [7, 2.2])
@in_most_draws
def test_a_wave_of_many_cycles_is_found_up_to_the_sampling_limit(rng, period):
    days = np.arange(4000.0)
    wave = 2 * np.sin(2 * np.pi * days / period)
    model = fit(days[:3650], wave[:3650] + rng.normal(0, 0.5, 3650), generations=3)
    assert_allclose(model.predict(days[3650:, None]), wave[3650:], atol=0.3)


@in_most_draws
def test_relative_noise_of_both_signs_leaves_the_ratio_alone(rng):
    X, new = 10 ** rng.uniform(-2, 2, (2, 200, 3)) * rng.choice([-1, 1], (2, 200, 3))
    model = fit(X, X[:, 0] / X[:, 1] * rng.normal(1, 0.01, 200))
    assert_allclose(model.predict(new), new[:, 0] / new[:, 1], rtol=0.01)
    assert "x2" not in str(model.expression_) and model.verdict_ == "law"


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2))])
def test_independent_random_walks_are_no_law(seed):
    model = fit(*np.random.default_rng(seed).normal(size=(2, 300)).cumsum(axis=1))
    assert model.verdict_ not in ("exact", "law")
    assert "serial correlation" in " ".join(str(model.summary()).split())


@pytest.mark.slow
@in_most_draws
def test_a_jump_between_two_lines_is_a_threshold(rng):
    def lines(x):
        return np.where(x < 3.2, 2 * x + 1, 3 - x)

    x = rng.uniform(0, 6, 60)
    model = fit(x, lines(x))
    # A steep curve in place of the step would miss here, or beyond the rows.
    new = np.array([-5, x[x < 3.2].max(), x[x > 3.2].min(), 12])
    assert_allclose(model.predict(new[:, None]), lines(new), atol=1e-6)
    assert {"<", ">"} & set(str(model.expression_))


@in_most_draws
def test_each_verdict_goes_to_its_kind_of_data_and_opens_the_summary(rng):
    x, noise = rng.uniform(0.5, 3, 80), rng.normal(0, 0.05, 80)
    for y, settings, verdict, words in [
        (3 * x**2, {}, "exact", "is exact"),
        (3 * x**2 + noise, {}, "law", "like a law"),
        (noise, {}, "none", "No relation"),
        (3 * x + np.sin(4 * x) + noise, {"max_size": 3}, "approximation", "an approximation"),
    ]:
        model = fit(x, y, generations=3, **settings)
        assert model.verdict_ == verdict
        assert words in str(model.summary()).splitlines()[0]


@pytest.fixture(scope="module")
def saturation():
    """Too few rows to tell a hyperbola from its likes."""
    x = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
    y = 210 * x / (x + 0.065) + np.random.default_rng(0).normal(0, 10, 12)
    return x, y, fit(x, y, initial_expressions=["50*sin(x0) + 90"])


def test_rivals_are_distinct_records_like_the_fronts_with_the_likeliest_first(saturation):
    *_, model = saturation
    shares = [rival.probability for rival in model.rivals_]
    assert len({str(rival.expression) for rival in model.rivals_}) == len(shares) > 2
    assert shares == sorted(shares, reverse=True) and shares[-1] >= 0
    assert sum(shares) == pytest.approx(1)
    assert all(rival.keys() == {*model.pareto_front_[0], "curve"} for rival in model.rivals_)


def test_a_given_formula_is_a_rival_however_poor(saturation):
    *_, model = saturation
    assert any("sin(" in str(r.expression) and r.probability < 0.01 for r in model.rivals_)


def test_select_takes_a_rival(saturation):
    x, y, model = saturation
    for rival in model.rivals_:
        predicted = copy.deepcopy(model).select(rival).predict(x[:, None])
        assert_allclose(predicted, rival.expression.predict(x[:, None]))
        assert_allclose(np.sqrt(np.mean((predicted - y) ** 2)), rival.loss, rtol=1e-6)
