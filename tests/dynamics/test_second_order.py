"""Accelerations from positions alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp import DynamicsRegressor
from skgp._search.dynamics.weak import weak_form
from tests.dynamics.systems import prepared, solved

TIMES = np.linspace(0, 15, 150)


def spring(_, x):
    return [x[1], -4 * x[0] - 0.3 * x[1]]


def van_der_pol(_, x):
    return [x[1], 1.5 * (1 - x[0] ** 2) * x[1] - 0.8 * x[0]]


def positions(rates, noise=0.02, times=TIMES, seed=0):
    x = solved(rates, [3, 0], times)[:, 0]
    x += noise * np.random.default_rng(seed).normal(size=len(x))
    return pd.DataFrame({"t": times}), pd.DataFrame({"x": x})


def test_the_weak_form_of_second_order_holds_for_uneven_times():
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 300))
    weak = weak_form(prepared(*positions(spring, 0, times), order=2)[1])
    position, velocity = weak.rows
    assert not len(position.changes)
    found = velocity.integrals @ spring(0, weak.variables.T)[1]
    assert_allclose(found, velocity.changes, atol=1e-3 * np.abs(velocity.changes).max())


def test_its_rows_have_noise_of_about_unit_size():
    left = []
    for seed in range(4):
        weak = weak_form(prepared(*positions(spring, seed=seed), order=2)[1])
        rows = weak.rows[1]
        left.append(rows.target - rows.apply(spring(0, weak.variables.T)[1][:, None])[:, 0])
    assert 0.5 < np.concatenate(left).std() < 1.3


@pytest.mark.parametrize("rates", [spring, van_der_pol])
@pytest.mark.parametrize("settings", [{"order": 2}, {"equations": {"x": "v", "v": "f(x, v)"}}])
def test_an_oscillator_is_found_from_its_position(rates, settings):
    model = DynamicsRegressor(generations=1, random_state=0, **settings).fit(*positions(rates))
    points = np.array([[1.0, 0], [0, 1], [2, -1]])
    assert_allclose(model.predict_rates(points), np.transpose(rates(0, points.T)), rtol=0.05)
    assert list(model.equations_) == ["x", "x_dot" if "order" in settings else "v"]


def test_a_given_acceleration_is_fitted_and_forecast():
    X, y = positions(spring)
    model = DynamicsRegressor(
        order=2, equations={"x_dot": "-k*x - c*x_dot"}, start={"x_dot": 0}, random_state=0
    ).fit(X[:100], y[:100])
    assert model.constants_ == pytest.approx({"k": 4, "c": 0.3}, rel=0.02)
    assert_allclose(model.predict(X), positions(spring, 0)[1], atol=0.03)
    assert_allclose(model.simulate([3, 0], TIMES), solved(spring, [3, 0], TIMES), atol=0.08)


@pytest.mark.parametrize(
    ("settings", "columns", "message"),
    [
        ({"equations": {"x": "-k*x"}}, {}, "as the equation of 'x_dot'"),
        ({}, {"x_dot": 1.0}, "makes 'x_dot' a hidden state"),
        ({"equations": {"v": "-k*x"}}, {}, "equations names 'v'"),
        ({"order": 3}, {}, "order"),
    ],
)
def test_a_misplaced_equation_is_named(settings, columns, message):
    X, y = positions(spring)
    with pytest.raises(ValueError, match=message):
        DynamicsRegressor(**({"order": 2} | settings)).fit(X, y.assign(**columns))
