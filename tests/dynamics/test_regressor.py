"""DynamicsRegressor as users call it."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.stats import t as student
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skgp import DynamicsRegressor
from skgp.plotting import TrajectoryDisplay
from tests.dynamics.systems import SIR, epidemic, sir, solved


def given(equations, **parameters):
    return DynamicsRegressor(equations=equations, **({"random_state": 0} | parameters))


@pytest.fixture(scope="module")
def fitted():
    return given(SIR).fit(*epidemic())


def test_a_hidden_state_gets_the_optimum_errors_and_profile_of_scipy():
    X, y = epidemic(10, times=np.arange(1.0, 15))

    def residuals(constants):
        return (
            solved(lambda t, x: sir(t, x, *constants), [760, 5], X["t"].to_numpy())[:, 1] - y["I"]
        )

    best = least_squares(residuals, [0.002, 0.45], x_scale="jac", diff_step=1e-6)
    variance = 2 * best.cost / 12
    errors = np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal() * variance)
    for seed in range(2):
        model = given(SIR, start={"t": 0, "S": 760, "I": 5}, random_state=seed).fit(X, y["I"])
        assert_allclose(list(model.constants_.values()), best.x, rtol=1e-4)
        assert_allclose(list(model.standard_errors_.values()), errors, rtol=1e-2)
    for end in model.confidence_intervals()["g"]:
        rest = least_squares(lambda b, g=end: residuals([b[0], g]), [0.002], diff_step=1e-6)
        root = np.sqrt(2 * (rest.cost - best.cost) / variance)
        assert root == pytest.approx(student.ppf(0.975, 12), rel=0.02)
    assert model.estimate("1/g").standard_error == pytest.approx(errors[1] / best.x[1] ** 2, 0.01)


def test_a_hidden_state_that_the_data_does_not_determine_is_reported():
    X, y = epidemic()
    with pytest.warns(UserWarning, match="does not determine the hidden state 'R'") as caught:
        model = given(SIR | {"R": "g*I"}).fit(X, y["I"])
    assert len(caught) == 1
    assert model.start_errors_["R"] == np.inf > model.start_errors_["S"]
    assert "hidden state 'R'" in model.summary()
    assert model.summary().startswith("These equations leave only noise.")


def test_runs_inputs_gaps_and_constants_by_run():
    rng, parts = np.random.default_rng(0), []
    for label, k in {"a": 0.5, "b c": 1.2}.items():
        times = np.append(0, np.sort(rng.uniform(0, 8, 39)))
        dose = np.cos(times) ** 2

        def rates(t, x, k=k, times=times, dose=dose):
            return 2 * np.interp(t, times, dose) - k * x

        level = solved(rates, [3], times, rtol=1e-8)[:, 0] + rng.normal(0, 0.01, 40)
        parts.append(pd.DataFrame({"who": label, "t": times, "dose": dose, "c": level}))
    table = pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0)
    X, y = table[["who", "t", "dose"]], table["c"].mask(rng.random(80) < 0.2)
    model = given({"c": "v*dose - k[who]*c"}, time="t", run="who").fit(X, y)
    assert model.constants_ == pytest.approx({"v": 2, "k[a]": 0.5, "k[b c]": 1.2}, rel=0.02)
    assert model.starts_["b c"] == pytest.approx({"t": 0, "c": 3}, abs=0.05)
    assert_allclose(model.predict(X), table["c"], atol=0.05)
    assert model.score(X, y) > 0.99
    assert model.estimate("k[b c]/k[a]").value == pytest.approx(2.4, rel=0.02)
    rates = model.predict_rates(pd.DataFrame({"c": [1, 1], "dose": 0, "who": ["a", "b c"]}))
    assert_allclose(rates[:, 0], [-0.5, -1.2], rtol=0.02)
    own = parts[0]
    again = model.simulate(model.starts_["a"] | {"who": "a"}, own["t"], own[["dose"]])
    assert_allclose(again[:, 0], model.predict(own[list(X)]), rtol=1e-6)
    ahead = pd.DataFrame({"who": "a", "t": [own["t"].max(), 9], "dose": [own["dose"].iloc[-1], 0]})
    through = model.predict(pd.concat([own[list(X)], ahead]))[-1]
    assert model.predict(ahead[1:])[0] == pytest.approx(through, rel=1e-6)
    with pytest.raises(ValueError, match="gives only from the time"):
        model.predict(own[list(X)][5:])
    with pytest.raises(ValueError, match="run 'z' was not seen"):
        model.predict(X.assign(who="z"))


def test_the_order_of_rows_and_the_units_do_not_matter(fitted):
    X, y = epidemic()
    assert given(SIR).fit(X[::-1], y[::-1]).constants_ == fitted.constants_
    scaled = given(SIR).fit(X * 1e4 + 1.7e9, y * 1e-20).constants_
    assert_allclose(
        [scaled["b"] * 1e-16, scaled["g"] * 1e4], list(fitted.constants_.values()), 1e-4
    )


def test_each_state_has_its_own_noise_and_repeats_count():
    X, y = epidemic(np.array([0.5, 20]), times=np.linspace(0, 14, 60))
    other = epidemic(np.array([0.5, 20]), 1, np.linspace(0, 14, 60))[1]
    model = given(SIR).fit(pd.concat([X, X]), pd.concat([y, other]))
    widths = np.diff(model.predict_interval(X, 0.6827), axis=-1).mean(axis=(0, 2)) / 2
    assert_allclose(widths, [0.5, 20], rtol=0.2)
    known = given(SIR).fit(pd.concat([X, X]), pd.concat([y, other]), sigma={"S": 0.5, "I": 20})
    assert known.standard_errors_ == pytest.approx(model.standard_errors_, rel=0.2)


def test_relative_noise_is_recognised():
    times = np.linspace(0, 6, 80)
    y = 100 * np.exp(-times) * (1 + np.random.default_rng(0).normal(0, 0.05, 80))
    model = given({"y0": "-k*y0"}, noise="auto").fit(times[:, None], y)
    assert model.noise_ == {"y0": "relative"}
    assert model.constants_["k"] == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_a_chaotic_run_is_fitted_and_forecast():
    def lorenz(_, x):
        return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]

    times = np.linspace(0, 15, 301)
    true = pd.DataFrame(solved(lorenz, [2, 8, 12], times, rtol=1e-9), columns=list("xyz"))
    y = true + np.random.default_rng(0).normal(0, 0.2, true.shape)
    model = given({"x": "s*(y - x)", "y": "x*(r - z) - y", "z": "x*y - b*z"})
    model.fit(times[:-5, None], y[:-5])
    assert model.constants_ == pytest.approx({"s": 10, "r": 28, "b": 8 / 3}, rel=0.01)
    assert np.isfinite(list(model.standard_errors_.values())).all()
    assert_allclose(model.predict(times[-10:, None]), true[-10:], atol=1.5)


@pytest.mark.slow
def test_a_stiff_system_is_fitted_and_simulated():
    def robertson(_, x):
        a, b, c = 0.04 * x[0], 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
        return [b - a, a - b - c, c]

    times = np.geomspace(1e-4, 1e3, 40)
    true = pd.DataFrame(solved(robertson, [1, 0, 0], times), columns=list("xyz"))
    y = true + 0.01 * true.std().to_numpy() * np.random.default_rng(0).normal(size=true.shape)
    texts = {"x": "b*y*z - a*x", "y": "a*x - b*y*z - c*y**2", "z": "c*y**2"}
    model = given(texts, start={"x0": 0, "x": 1, "y": 0, "z": 0}).fit(times[:, None], y)
    assert model.constants_ == pytest.approx({"a": 0.04, "b": 1e4, "c": 3e7}, rel=0.1)
    assert model.simulate([1, 0, 0], [0, 1e8])[1] == pytest.approx([0, 0, 1], abs=1e-3)


def test_a_forecast_that_blows_up_gives_the_time():
    times = np.linspace(0, 1, 12)
    model = given({"y0": "k*y0**2"}).fit(times[:, None], 1 / (2 - times))
    assert model.verdict_ == "exact"
    assert_allclose(model.predict([[-2], [1.5]]), [0.25, 2], rtol=1e-6)
    with pytest.raises(ValueError, match=r"blows up near the time 2\b"):
        model.predict([[3]])


def test_a_wrong_form_is_an_approximation():
    X, y = epidemic()
    assert given({"S": "-k*S"}).fit(X, y["S"]).verdict_ == "approximation"


def test_a_pickle_names_only_public_classes(fitted):
    stored, X = pickle.dumps(fitted), epidemic()[0]
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert {word for word in words if word.startswith("skgp.") and "_" in word} == set()
    assert_array_equal(pickle.loads(stored).predict_interval(X), fitted.predict_interval(X))


@pytest.mark.slow
def test_a_grid_search_judges_forecasts():
    grid = {"equations": [{"S": "-b*S", "I": "b*S - g*I"}, SIR]}
    search = GridSearchCV(given(None), grid, cv=TimeSeriesSplit(2), refit=False).fit(*epidemic())
    assert search.best_params_["equations"] == SIR


def test_the_display_shows_the_fit_and_the_forecast(fitted):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    display = TrajectoryDisplay.from_estimator(fitted, *epidemic(), until=20)
    times, curve = display.lines_[1].get_data()
    assert_allclose(curve, fitted.predict(pd.DataFrame({"t": times}))[:, 1], rtol=1e-6)
    assert (times[-1], display.ax_.lines[-1].get_xdata()[-1]) == (14, 20)
    pyplot.close(display.figure_)


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({"run": "r"}, {"r": ["a"] * 42 + ["b"]}, "run 'b' has only one time"),
        ({}, {"r": "a"}, "set run='r'"),
        ({}, {"t": pd.date_range("2020-01-01", periods=43)}, "'t' holds dates"),
        ({}, {"t": np.nan}, "NaN or infinity in 't'"),
        ({"time": "day"}, {}, "time='day' is no column"),
        ({"start": {"R": 0}}, {}, "start names 'R'"),
        ({"start": {"t": 1}}, {}, "before its start"),
        ({"equations": {"s": "-b*s*I"}}, {}, "equations names 's'"),
        ({"equations": {"Sus": "-b*I"}}, {}, "equations names 'Sus'"),
        ({"equations": {"t": "1"}}, {}, "'t' is a column of X"),
        ({"equations": {"S": "f(R)"}}, {}, "As a hole it takes"),
        ({"equations": {"S": "b[t]*S"}}, {}, "takes the column that `run` names"),
        ({"equations": {"S": "b*(S"}}, {}, "equation of 'S' cannot be used"),
        ({"equations": {"S": "S**2", "I": "0"}, "start": {"S": 9}}, {}, "blow up or stall"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(parameters, change, message):
    X, y = epidemic()
    with pytest.raises(ValueError, match=message):
        DynamicsRegressor(**parameters).fit(X.assign(**change), y)


@pytest.mark.slow
def test_equations_are_found_and_share_a_constant():
    model = DynamicsRegressor(generations=5, random_state=0).fit(*epidemic(0))
    assert [str(rate) for rate in model.equations_.values()] == ["-0.002*S*I", "0.002*S*I - 0.45*I"]
    assert (len(model.constants_), model.verdict_) == (2, "exact")


@pytest.mark.slow
def test_a_hole_that_two_equations_share_is_found():
    model = given({"S": "-f(S, I)", "I": "f(S, I) - g*I"}, generations=3).fit(*epidemic())
    assert model.constants_ == pytest.approx({"g": 0.45, "c0": 0.002}, rel=0.03)


@pytest.mark.slow
def test_noise_has_no_equation():
    verdicts = []
    for y in np.random.default_rng(0).normal(5, 1, (5, 50)):
        model = DynamicsRegressor(generations=3, random_state=0).fit(np.arange(50)[:, None], y)
        assert str(model.equations_["y0"]) == "0"
        verdicts.append(model.verdict_)
    # The tests of fit reject a few samples of pure noise.
    assert verdicts.count("none") >= 4
