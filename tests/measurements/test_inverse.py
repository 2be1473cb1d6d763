"""``inverse_predict``, against the textbook's formulas and by its defining properties."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError

from skgp import FormulaRegressor, SymbolicRegressor

x = np.linspace(0, 10, 15)
noise = np.random.default_rng(0).normal(size=15)
y = 1 + 2 * x + 0.4 * noise
assay = pd.DataFrame({"drug": np.repeat(["A", "B"], 15), "dose": np.tile(x, 2), "idle": 1.0})
response = np.repeat([2, 3], 15) * assay["dose"] + 0.1 * np.tile(noise, 2)


def fit(formula, X=x[:, None], y=y, noise="constant", **data):
    return FormulaRegressor(formula, noise=noise, random_state=0).fit(X, y, **data)


@pytest.mark.parametrize("m", [1, 4, np.inf])
def test_a_line_has_the_textbooks_error_and_fiellers_interval(m):
    b, a = np.polyfit(x, y, 1)
    s2 = np.sum((y - a - b * x) ** 2) / 13
    sxx = 15 * x.var()
    d = (13.5 - a) / b - x.mean()
    bound = stats.t.ppf(0.95, 13) ** 2 * s2 / b**2
    ends = np.roots([1 - bound / sxx, -2 * d, d * d - bound * (1 / m + 1 / 15)]) + x.mean()
    error = np.sqrt(s2 * (1 / m + 1 / 15 + d * d / sxx)) / b
    found = fit("a + b*x0").inverse_predict(13.5, replicates=m, coverage=0.9)
    assert_allclose(found, [d + x.mean(), error, *np.sort(ends)], rtol=1e-6)
    assert isinstance(found.value, float)


def test_sigma_is_that_of_fit_unless_the_reading_has_its_own():
    model = fit("a + b*x0", sigma=0.4)
    of_curve = model.estimate("(13.5 - a)/b").standard_error
    for given, sigma in (None, 0.4), (2.0, 2.0):
        expected = np.hypot(of_curve, sigma / model.constants_["b"])
        assert_allclose(model.inverse_predict(13.5, sigma=given).standard_error, expected, 1e-6)


def test_a_readings_noise_follows_its_size():
    decay = 100 * np.exp(-0.4 * x) * (1 + 0.05 * noise)
    model = fit("a*exp(-k*x0)", y=decay, noise="relative")
    found = pickle.loads(pickle.dumps(model)).inverse_predict([60, 4])
    assert_allclose(model.predict(found.value[:, None]), [60, 4])
    assert_allclose(*found.standard_error, rtol=0.05)
    assert (found.low < found.value).all() and (found.value < found.high).all()


def test_an_end_is_open_on_a_plateau_and_stops_where_the_formula_does():
    plateau = fit("a*(1 - exp(-k*x0))", y=10 * (1 - np.exp(-0.5 * x)) + 0.3 * noise)
    assert plateau.inverse_predict(plateau.predict([[9.0]])[0]).high == np.inf
    root = fit("a*sqrt(x0)", y=np.sqrt(x) + 0.3 * noise)
    assert_allclose(root.inverse_predict(0.1).low, 0, atol=1e-12)


@pytest.mark.parametrize(
    "others",
    [
        pd.DataFrame({"drug": ["A", "B"]}),
        pl.DataFrame({"dose": [None, None], "drug": ["A", "B"]}),
        [["A", 0], ["B", 0]],
        [["A", 0, 0], ["B", 0, 0]],
    ],
)
def test_the_other_features_come_in_any_table(others):
    found = fit("a[drug]*dose", assay, response).inverse_predict(12, others)
    assert_allclose(found.value, [6, 4], rtol=0.01)


def test_a_found_formula_is_read_backwards_and_an_exact_one_exactly():
    model = SymbolicRegressor(generations=3, noise="constant", random_state=0)
    assert_allclose(
        model.fit(x[:, None], 2 * x + 1).inverse_predict(21), [10, 0, 10, 10], atol=1e-8
    )
    found = model.fit(x[:, None], y).inverse_predict(np.linspace(3, 19, 5))
    assert_allclose(model.predict(found.value[:, None]), np.linspace(3, 19, 5))
    assert_allclose(found.standard_error, 0.2, rtol=0.5)


def test_no_solution_or_two_are_an_error_and_a_jump_is_no_solution():
    with pytest.raises(ValueError, match=r"No value of 'x0'.* 0 to 10.* 99"):
        fit("a + b*x0").inverse_predict([5, 99])
    with pytest.raises(ValueError, match=r"2 values of 'x0'.*such as 2.* and [78]"):
        fit("a*(x0 - b)**2", y=(x - 5) ** 2 + 0.1 * noise).inverse_predict(8.5)
    with pytest.raises(ValueError, match="No value"):
        fit("a*(x0 > 5) + b*x0", y=y + 50 * (x > 5)).inverse_predict(30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": None}, "lacks.*drug"),
        ({"feature": "drug"}, "does not use 'drug' as a number"),
        ({"feature": "time"}, "no feature's name"),
        ({"y": [1, 2, 3]}, "3 readings, but X has 2"),
        ({"y": np.nan}, "NaN"),
        ({"replicates": 0}, "replicates"),
        ({"coverage": 95}, "coverage"),
        ({"sigma": 1}, "only if fit"),
        ({"X": [["A"]]}, "1 columns"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    model = fit("a[drug]*dose", assay, response)
    with pytest.raises(ValueError, match=message):
        model.inverse_predict(**{"y": 5, "X": assay[:2]} | arguments)


def test_it_needs_a_fit_and_one_feature_to_solve_for():
    with pytest.raises(NotFittedError):
        FormulaRegressor().inverse_predict(1)
    plane = fit("a*x0 + b*x1", np.column_stack([x, noise]))
    with pytest.raises(ValueError, match="Set feature"):
        plane.inverse_predict(5, [[0]])
    value = plane.inverse_predict(5, [[0.5]], feature=0).value
    assert_allclose(plane.predict([[value, 0.5]]), 5)


def test_a_binomial_ed50_has_the_error_of_its_constant():
    """Finney's insects, of which a GLM gives 4.83 ± 0.25."""
    dose = np.array([[10.2], [7.7], [5.1], [3.8], [2.6]])
    trials = np.array([50, 49, 46, 48, 50])
    dead = np.array([44, 42, 24, 16, 6]) / trials
    model = FormulaRegressor("1/(1 + (m/x0)**b)", loss="binomial", random_state=0)
    ed50 = model.fit(dose, dead, trials).inverse_predict(0.5)
    assert_allclose(ed50[:2], [4.83, 0.25], atol=0.005)
    assert_allclose(ed50[:2], model.estimate("m")[:2], rtol=5e-3)
    of_trials = np.sqrt(0.25 / 40) / (model.constants_["b"] / 4 / ed50.value)
    found = model.inverse_predict(0.5, replicates=40)
    assert_allclose(found.standard_error, np.hypot(ed50.standard_error, of_trials), rtol=1e-3)


def test_censored_standards_are_read_below_their_limit_too():
    found = fit("a + b*x0", y=np.maximum(y, 6), censored=-1 * (y < 6)).inverse_predict([4, 13])
    assert_allclose(found.value, [1.5, 6], atol=0.3)
    assert_allclose(found.standard_error, 0.2, rtol=0.4)


def test_a_new_label_adds_the_variance_of_its_random_effect():
    rng = np.random.default_rng(0)
    plates = pd.DataFrame({"dose": np.tile(x, 8), "plate": np.repeat(list("ABCDEFGH"), 15)})
    signal = 2 * plates["dose"] + rng.normal(size=8).repeat(15) + rng.normal(0, 0.1, 120)
    model = FormulaRegressor("a[plate] + b*dose", random_effects=["a"], random_state=0)
    found = model.fit(plates, signal).inverse_predict(10, pd.DataFrame({"plate": ["A", "new"]}))
    assert_allclose(found.standard_error, [0.05, model.variance_components_["a"] ** 0.5 / 2], 0.25)
