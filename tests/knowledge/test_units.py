"""Units shape the search, and the constants' units make every formula agree, as Pint sees it."""

import pickle

import numpy as np
import pandas as pd
import pint
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgp import SymbolicRegressor
from skgp._search.sums.proposers.dimensions import cancelling_powers
from tests.common.estimators import assert_same_run

pytestmark = pytest.mark.filterwarnings("error")
rng, registry = np.random.default_rng(0), pint.UnitRegistry()
X = pd.DataFrame(rng.uniform(1, 4, (20, 4)), columns=["v", "t", "L", "U"])
UNITS = {"v": "m/s", "t": "s", "L": "m", "U": "V"}
law = X["U"] / (1 + X["v"] * X["t"] / X["L"])
y = law * rng.normal(1, 0.02, 20)


def searching(**settings):
    defaults = {"X_units": UNITS, "y_units": "V", "generations": 6, "random_state": 0}
    return SymbolicRegressor(**defaults | settings)


def test_the_groups_are_the_smallest_sets_whose_dimensions_cancel():
    # Density, speed, length, viscosity and an angle, in mass, length and time.
    dimensions = np.array([[1, -3, 0], [0, 1, -1], [0, 1, 0], [1, -1, -1], [0, 0, 0]], float)
    found = [(p * np.sign(p[p != 0][0])).tolist() for p in cancelling_powers(dimensions)]
    assert found == [[0, 0, 0, 0, 1], [1, 1, 1, -1, 0]]


@pytest.mark.slow
def test_feet_give_the_law_that_metres_give():
    far = 3 * X**2
    metres = searching().fit(X, y)
    assert_allclose(metres.predict(far), far["U"] / (1 + far["v"] * far["t"] / far["L"]), rtol=0.02)
    for feet in ({"L": "ft"}, {"L": "ft", "v": "ft/s"}):
        factors = pd.Series({name: 1 / 0.3048 if name in feet else 1 for name in X})
        model = searching(X_units=UNITS | feet).fit(X * factors, y)
        assert_allclose(model.predict(far * factors), metres.predict(far), rtol=0.01)


def test_every_formula_follows_a_change_of_units_with_its_constants():
    """With seconds and metres redefined, each number changes as its unit says it must."""
    target = (X["U"] * np.exp(-0.7 * X["t"]) + 0.3 * X["L"]) * rng.normal(1, 0.01, 20)
    model = searching(function_set=["add", "sub", "mul", "div", "exp", "sqrt"]).fit(X, target)

    def factor(unit):
        powers = registry.parse_units(unit).dimensionality
        return 3.0 ** powers["[length]"] * 7.0 ** powers["[time]"] * 2.0 ** powers["[mass]"]

    assert len(model.pareto_front_) > 3
    for index in range(len(model.pareto_front_)):
        units = model.select(index).constant_units_
        assert units.keys() == model.constants_.keys()
        columns = {name: X[name] * factor(UNITS[name]) for name in X}
        columns |= {name: model.constants_[name] * factor(units[name]) for name in units}
        text = model._fitted_.form.text
        changed = type(model.expression_).parse(text, list(columns)).predict(pd.DataFrame(columns))
        assert_allclose(changed, model.predict(X) * factor("V"), rtol=1e-5, err_msg=text)


@pytest.mark.parametrize(
    ("target", "y_units", "text", "unit"),
    [
        (np.exp(-X["t"]) * X["U"], "V", "U*exp(-1*t)", "1/s"),
        (1000 * X["v"] * X["t"], "mm", "1000*v*t", "mm/m"),
        (2.7 * X["L"] / X["v"], "s", "2.7*L/v", "dimensionless"),
    ],
)
def test_a_constant_with_a_unit_is_written(target, y_units, text, unit):
    model = searching(y_units=y_units, generations=20).fit(X, target)
    assert (str(model.expression_), model.constant_units_) == (text, {"c0": unit})


def test_degrees_and_kilometres_are_converted():
    units = {"X_units": ["degree", "m", "km"], "y_units": "m", "generations": 0}
    angle, radius, distance = (table := X.to_numpy()[:, :3] * [20, 1, 1e-3]).T
    model = searching(initial_expressions=["x1*sin(0.02*x0) + 900*x2"], **units)
    model.fit(table, radius * np.sin(np.radians(angle)) + 1000 * distance)
    assert model.constant_units_ == {"c0": "1/deg", "c1": "m/km"}


@pytest.mark.slow
def test_a_warm_start_goes_on_exactly_and_pickles_hold_nothing_of_pint():
    model = searching(generations=3, warm_start=True).fit(X, y)
    stored = pickle.dumps(model)
    assert b"pint" not in stored
    model = pickle.loads(stored).set_params(generations=5)
    assert_same_run(model.fit(X, y), clone(model).fit(X, y))


def test_a_category_needs_no_unit():
    table = X.assign(kind=np.resize(["p", "q"], 20))
    model = searching().fit(table, X["U"] * np.where(table["kind"] == "p", 2.7, 5.1))
    assert model.stop_reason_ == "exact" and {*model.constant_units_.values()} == {"dimensionless"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"X_units": UNITS | {"U": "°C"}}, "X_units for 'U'.*\"K\".*delta_degC"),
        ({"y_units": "degF"}, "y_units.*zero is arbitrary"),
        ({"y_units": "dB"}, "y_units.*logarithmic"),
        ({"y_units": "blorp"}, "y_units is 'blorp'"),
        ({"y_units": "m/("}, "y_units is 'm/\\('"),
        ({"y_units": None}, "together"),
        ({"X_units": {"v": "m/s"}}, r"no unit for \['t', 'L', 'U'\]"),
        ({"X_units": ["m", "s"]}, "each of the 4 features"),
        ({"X_units": ["m", "s", 1, "V"]}, "for 'L' must be text"),
        ({"initial_expressions": ["exp(t)"]}, "does not agree with X_units"),
    ],
)
def test_a_unit_that_cannot_be_used_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        searching(**settings).fit(X, y)
