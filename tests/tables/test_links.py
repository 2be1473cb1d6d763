"""Counts and amounts under a log link, and the terms of a sum."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

from skgp import FormulaRegressor, SymbolicRegressor

pytestmark = pytest.mark.filterwarnings("error")
POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
rng = np.random.default_rng(0)
X, WEIGHTS = rng.uniform(0, 2, (400, 3)), rng.uniform(0.5, 2, 400)
MEAN = np.exp(1.2 * X[:, 0] - 0.8 * X[:, 1] + 1.5)
TARGETS = {"poisson": rng.poisson(MEAN * WEIGHTS) / WEIGHTS, "gamma": rng.gamma(4, MEAN / 4)}
# Sums of a Poisson number of exponential amounts, with a variance of 2*mean**1.5.
TARGETS["tweedie"] = rng.gamma(rng.poisson(np.sqrt(MEAN)), np.sqrt(MEAN))
each_loss = pytest.mark.parametrize("loss", POWERS)


def short(**parameters):
    return SymbolicRegressor(**{"generations": 4, "random_state": 0} | parameters)


@each_loss
def test_the_fit_is_that_of_a_glm_and_reports_its_deviance(loss):
    y, model = TARGETS[loss], short(loss=loss).fit(X, TARGETS[loss], WEIGHTS)
    glm = TweedieRegressor(power=POWERS[loss], alpha=0).fit(X[:, :2], y, WEIGHTS)
    assert np.abs(np.log(model.predict(X) / glm.predict(X[:, :2]))).mean() < 0.05
    assert str(model.expression_).startswith("exp(") and model.noise_ == loss
    for entry in model.pareto_front_:
        found = entry.expression.predict(X)
        deviance = mean_tweedie_deviance(y, found, sample_weight=WEIGHTS, power=POWERS[loss])
        assert entry.loss == pytest.approx(deviance)
    assert model.select(0).expression_.size == 1
    assert_allclose(model.predict(X), np.average(y, weights=WEIGHTS))
    assert_allclose(np.exp(model.predict_terms(X)[:, 0]), model.predict(X))


@each_loss
def test_stages_clipping_and_overflow_are_on_the_scale_of_the_target(loss):
    y, power = TARGETS[loss], POWERS[loss]
    model = short(loss=loss).fit(X, y, X_val=X[:50], y_val=y[:50])
    stages = [mean_tweedie_deviance(y[:50], p, power=power) for p in model.staged_predict(X[:50])]
    assert_allclose(stages[:-1], model.history_["validation_loss"][:-1])
    with pytest.warns(RuntimeWarning, match="training mean"):
        assert model.predict([[1e300, 0, 0]]) == pytest.approx(y.mean())
    clipped = short(loss=loss, clip=True).fit(X, y)
    assert clipped.predict([[50, 0, 0]]) == y.max()
    assert_allclose(np.exp(clipped.predict_terms(X).sum(axis=1)), clipped.predict(X))


@pytest.mark.slow
@each_loss
def test_the_scale_of_the_target_only_moves_the_intercept(loss):
    for scale in (1e-25, 1e25):
        model = short(loss=loss, fit_intercept=True).fit(X, scale * TARGETS[loss])
        assert np.abs(np.log(model.predict(X) / scale / MEAN)).mean() < 0.12
    assert_allclose(short(loss=loss).fit(X, np.full(400, 3.0)).predict(X), 3)


def test_a_rare_group_with_a_far_higher_rate_is_found():
    is_rare = np.arange(1000) < 20
    y = np.random.default_rng(0).poisson(np.where(is_rare, 5, 0.05))
    found = short(loss="poisson").fit(is_rare[:, None], y).predict([[0], [1]])
    assert_allclose(found, [y[20:].mean(), y[:20].mean()], rtol=0.1)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("poisson", X[:, 0] - 1, "not negative"),
        ("poisson", 0 * MEAN, "all are 0"),
        ("gamma", np.floor(MEAN / 9), "positive.*down to 0"),
    ],
)
def test_a_target_outside_the_domain_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        short(loss=loss).fit(X, y)
    with pytest.raises(ValueError, match=f'loss="{loss}" needs'):
        short(loss=loss).fit(X, MEAN, X_val=X, y_val=y - 1)


def test_terms_sum_to_the_prediction_of_every_entry_of_the_front():
    model = short(generations=20).fit(X, 3 * X[:, 0] - 2 * X[:, 1] * X[:, 2] - 5)
    assert sorted(map(str, model.terms_[:-1])) == ["-2*x1*x2", "3*x0"]
    assert str(model.terms_[-1]) == "-5"
    for index in range(len(model.pareto_front_)):
        values = model.select(index).predict_terms(X)
        assert_allclose(values.T, [term.predict(X) for term in model.terms_])
        assert_allclose(values.sum(axis=1), model.predict(X))


@pytest.mark.parametrize("power", [1.2, 1.5, 1.9])
def test_a_given_tweedie_formula_has_the_estimates_and_errors_of_a_glm(power):
    y = TARGETS["tweedie"]
    model = FormulaRegressor("exp(a*x0 + b*x1 + c)", loss="tweedie", power=power, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    glm = TweedieRegressor(power=power, alpha=0, tol=1e-10).fit(X[:, :2], y)
    assert_allclose(list(model.constants_.values()), [*glm.coef_, glm.intercept_], rtol=1e-4)
    means = glm.predict(X[:, :2])
    design = np.column_stack([X[:, :2], np.ones(len(y))])
    dispersion = np.sum((y - means) ** 2 / means**power) / (len(y) - 3)
    covariance = dispersion * np.linalg.inv(design.T * means ** (2 - power) @ design)
    assert_allclose(model.covariance_, covariance, rtol=1e-2)
    assert f"**{power / 2:g}" in model.summary() and "censored" not in model.summary()


def test_tweedie_intervals_start_at_zero_where_zeros_are_common():
    model = short(loss="tweedie").fit(X, TARGETS["tweedie"])
    low, high = model.predict_interval(X, 0.9).T
    draws = np.random.default_rng(1)
    new = draws.gamma(draws.poisson(np.sqrt(MEAN), (50, len(MEAN))), np.sqrt(MEAN))
    assert 0.03 < np.mean(new > high) < 0.08 and np.mean(new < low) < 0.05
    assert not low[MEAN < 4].any() and low[MEAN > 20].all()


def test_tweedie_refuses_what_it_cannot_take():
    y = TARGETS["tweedie"]
    for power, target, message in (2, y, "between 1 and 2"), (1.5, -y, "neg"), (1.5, 0 * y, "all"):
        with pytest.raises(ValueError, match=message):
            short(loss="tweedie", power=power).fit(X, target)
    with pytest.warns(UserWarning, match="power=1.2 has no effect"):
        short(power=1.2).fit(X, y)
