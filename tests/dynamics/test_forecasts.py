"""Forecasts through jumps, pulses and times that differ only by rounding."""

from concurrent.futures import ThreadPoolExecutor
from time import sleep

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf

from skgp import DynamicsRegressor
from skgp._estimators.dynamics import forecast
from skgp.plotting import TrajectoryDisplay


def infused(times):
    return 10 / 0.3 * -np.expm1(-0.3 * np.minimum(times, 2)) * np.exp(-0.3 * (times - 2).clip(0))


def rows(*pairs):
    return pd.DataFrame(pairs, columns=["t", "dose"], dtype=float)


DOSES = rows((0, 10), (1, 10), (2, 10), (2, 0), (3, 0), (4, 0), (6, 0), (8, 0), (12, 0))


@pytest.fixture(scope="module")
def infusion():
    model = DynamicsRegressor(equations={"y0": "dose - k*y0"}, random_state=0)
    return model.fit(DOSES, infused(DOSES["t"].to_numpy()))


def test_two_rows_of_one_time_are_a_jump(infusion):
    assert infusion.constants_["k"] == pytest.approx(0.3, rel=1e-6)
    assert infusion.verdict_ == "exact"


@pytest.mark.parametrize(
    "beside", [[], [(2, 0)], [(2, 0), (2.5, 0), (0.5, 10)], [(2 + 1e-15, 0)], [(40, 0)]]
)
def test_the_same_input_gives_the_same_forecast(infusion, beside):
    X = rows((5, 0), (0, 10), (2, 10), (2, 0), *beside)
    assert_allclose(infusion.predict(X), infused(X["t"].to_numpy()), rtol=1e-6, atol=1e-6)


def test_a_simulation_goes_through_a_jump_both_ways(infusion):
    true = infused(DOSES["t"].to_numpy())
    for start in {"y0": 0}, {"t": 2, "y0": true[2]}, {"t": 12, "y0": true[-1]}:
        found = infusion.simulate(start, DOSES["t"], DOSES[["dose"]])
        assert_allclose(found[:, 0], true, atol=1e-4)


def test_the_display_keeps_a_jump(infusion):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    display = TrajectoryDisplay.from_estimator(infusion, DOSES, infused(DOSES["t"].to_numpy()))
    times, curve = display.lines_[0].get_data()
    assert_allclose(curve, infused(times), atol=1e-5)
    pyplot.close(display.figure_)


def test_times_that_differ_by_rounding_are_forecast(infusion):
    X = rows((0, 10), (0.3, 10), (0.1 + 0.2, 10))
    assert_allclose(infusion.predict(X), infused(X["t"].to_numpy()), atol=1e-6)
    found = infusion.simulate([1.0], [0.3, 0.1 + 0.2], {"dose": [0, 1]})
    assert_allclose(found, 1.0)


def test_a_pulse_in_time_is_not_stepped_over():
    times = np.arange(101.0)
    area = 2 * np.sqrt(np.pi)
    model = DynamicsRegressor(equations={"x": "a*exp(-(t - 60)**2)"}, random_state=0)
    model.fit(pd.DataFrame({"t": times}), pd.Series(area * (1 + erf(times - 60)) / 2, name="x"))
    assert_allclose(model.predict(pd.DataFrame({"t": [80, 1e4]})), area, rtol=1e-5)
    assert model.simulate([0], [-300, 80])[1, 0] == pytest.approx(area, rel=1e-5)


def test_threads_take_turns_with_the_solver(infusion, monkeypatch):
    expected = infusion.predict(DOSES)

    class Shared(forecast.LSODA):
        """As before SciPy 1.17, only the latest solver may step."""

        def __init__(self, *arguments, **settings):
            super().__init__(*arguments, **settings)
            Shared.latest = self
            sleep(0.002)

        def step(self):
            assert Shared.latest is self
            return super().step()

    monkeypatch.setattr(forecast, "LSODA", Shared)
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(infusion.predict, [DOSES] * 4)), [expected] * 4)
