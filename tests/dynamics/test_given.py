"""The optimum of given equations, their bounds and starting values, and the kinds of noise."""

import numpy as np
import pandas as pd
import pytest

from skgp import DynamicsRegressor
from tests.dynamics.systems import SIR, epidemic, solved

DAYS = np.arange(12.0)[:, None]
CASES = pd.Series([45, 62, 121, 198, 291, 440, 571, 830, 1287, 1975, 2744, 4515], name="I")


@pytest.mark.parametrize("seed", range(4))
def test_a_vast_hidden_pool_gets_one_optimum_on_every_seed(seed):
    model = DynamicsRegressor(
        equations=SIR, start={"S": 1.4e9}, noise="constant", random_state=seed
    )
    squares = ((model.fit(DAYS, CASES).predict(DAYS) - CASES) ** 2).sum()
    assert squares == pytest.approx(51_829, rel=1e-3)


def test_so_it_does_under_the_weights_that_its_noise_shows():
    models = [
        DynamicsRegressor(equations=SIR, start={"S": 1.4e9}, random_state=seed).fit(DAYS, CASES)
        for seed in range(3)
    ]
    assert {model.noise_["I"] for model in models} == {"relative"}
    assert np.ptp([model.log_likelihood_ for model in models]) < 0.1
    plain = DynamicsRegressor(equations=SIR, start={"S": 1.4e9}, noise="constant", random_state=0)
    assert models[0].aic_ < plain.fit(DAYS, CASES).aic_ - 4


def test_a_short_fit_that_leaves_the_signal_is_no_law():
    model = DynamicsRegressor(equations={"I": "k*I"}, start={"I": 0}, random_state=0)
    assert model.fit(DAYS, CASES).verdict_ == "approximation"
    assert "follow a pattern" in model.summary()


def test_a_constant_at_its_bound_gives_the_fit_with_that_number():
    X, y = epidemic()
    model = DynamicsRegressor(equations=SIR, bounds={"g": (None, 0.44)}, random_state=0).fit(X, y)
    fixed = DynamicsRegressor(equations=SIR | {"I": "b*S*I - 0.44*I"}, random_state=0).fit(X, y)
    assert model.constants_ == pytest.approx({"g": 0.44} | fixed.constants_, rel=1e-5)
    assert model.confidence_intervals()["g"][1] == 0.44
    assert "At a bound: g" in model.summary()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("fast", "slow"), ["ak", "ka"])
def test_bounds_and_initial_pick_one_of_two_equal_minima(seed, fast, slow):
    times = np.linspace(0.5, 12, 24)
    y = np.exp(-0.3 * times) - np.exp(-2 * times) + np.random.default_rng(0).normal(0, 0.005, 24)
    equations = {"y0": "gut - k*y0", "gut": "-a*gut"}
    for settings in {"bounds": {fast: (1, 9)}}, {"initial": {fast: 2.5, slow: 0.2}}:
        model = DynamicsRegressor(
            equations=equations, start={"x0": 0, "y0": 0}, random_state=seed, **settings
        )
        found = model.fit(times[:, None], y).constants_
        assert found == pytest.approx({fast: 2, slow: 0.3}, rel=0.05)


def test_a_bound_may_be_for_one_run():
    X = pd.DataFrame({"t": [0, 1, 2, 3] * 2, "p": [*"aaaabbbb"]})
    y = np.exp(-X["t"].to_numpy()) + np.random.default_rng(0).normal(0, 0.001, 8)
    bounds = {"k": (0, 5), "k[b]": (1.01, 2)}
    model = DynamicsRegressor(run="p", equations={"y0": "-k[p]*y0"}, bounds=bounds, random_state=0)
    assert model.fit(X, y).constants_ == {"k[a]": pytest.approx(1, abs=0.008), "k[b]": 1.01}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": {"k": (0, 1)}}, "the constants of the equations are"),
        ({"bounds": {"g": (1, 0)}}, "low < high"),
        ({"bounds": {"g": (0, 1)}, "initial": {"g": 2}}, "from 0 to 1"),
    ],
)
def test_bad_bounds_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        DynamicsRegressor(equations=SIR, **settings).fit(*epidemic())


@pytest.mark.parametrize("equations", [SIR, {"S": "-k*S", "I": "k*S - g*I"}])
def test_even_scatter_and_misfit_get_plain_least_squares(equations):
    auto, constant = (
        DynamicsRegressor(equations=equations, random_state=0, **settings).fit(*epidemic())
        for settings in ({}, {"noise": "constant"})
    )
    assert auto.constants_ == constant.constants_
    assert auto.noise_ == {"S": "constant", "I": "constant"}


@pytest.mark.parametrize(("noise", "is_seen"), [("constant", 0), ("relative", 1), ("auto", 1)])
def test_the_terms_are_chosen_under_the_noise(noise, is_seen):
    """Only the small values show the source, which keeps the state from 0."""
    times = np.linspace(0, 16, 80)
    y = solved(lambda _, x: 0.01 - 0.8 * x, [100], times)[:, 0]
    y *= 1 + np.random.default_rng(0).normal(0, 0.03, 80)
    model = DynamicsRegressor(noise=noise, generations=1, random_state=0).fit(times[:, None], y)
    rates = model.predict_rates([[0.0125], [0.0]])[:, 0]
    assert np.allclose(rates, [0, 0.01], atol=1e-3) == is_seen
