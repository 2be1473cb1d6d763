"""Every formula that a search with a template reports is that template, filled."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skgp import Primitive, SymbolicRegressor
from tests.common.estimators import After, assert_same_run

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0.3, 4, (30, 3)), columns=["t", "x", "z"])
t, x, z = X.to_numpy().T
DECAY, law = "a*exp(-b*t)*f(x)", 4 * np.exp(-0.6 * t) * x / (1 + x)
y = law * rng.normal(1, 0.02, 30)


def searching(template=DECAY, **settings):
    return SymbolicRegressor(template=template, **{"generations": 3, "random_state": 0} | settings)


def assert_is_a_decay(model):
    """What is left beside f(x) is an exponential of t alone."""
    assert set(model.parts_) == {"f"}
    part = model.parts_["f"].predict(X)
    assert_allclose(model.parts_["f"].predict(X.assign(t=1.0, z=1.0)), part)
    logs = np.log(np.abs(model.predict(X) / part))
    assert_allclose(np.polyval(np.polyfit(t, logs, 1), t), logs, atol=1e-9)


def test_the_whole_front_has_the_form_and_select_brings_its_parts():
    model = searching(generations=6).fit(X, y)
    assert_allclose(model.predict(X), law, rtol=0.04)
    assert model.noise_ == "relative"
    assert sum(entry.probability for entry in model.pareto_front_) == pytest.approx(1)
    model = pickle.loads(pickle.dumps(model))
    assert len(model.pareto_front_) > 2
    for index in range(len(model.pareto_front_)):
        assert_is_a_decay(model.select(index))


@pytest.mark.parametrize(
    ("template", "target", "parts"),
    [
        (DECAY, law, {"f": "x/(x + 1)"}),
        ("t/(9.81 + f(x, z))", t / (9.81 + 0.7 * x * z), {"f": "0.7*x*z"}),
        ("c + exp(-f(x)*t)", 0.3 + np.exp(-0.2 * x**2 * t), {"f": "0.2*x**2"}),
        ("f(x)*t + g(z)/t", 3 * x**2 * t + np.log(z) / t, {"f": "3*x**2", "g": "log(z)"}),
        ("f(x)*g(z)", 5 * x**2 / z, {"f": "5*x**2", "g": "1/z"}),
        ("f(x)*t + k*f(x)/(k + z)", x**2 * (t + 2.2 / (2.2 + z)), {"f": "x**2"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_holes_are_filled_wherever_they_are(template, target, parts):
    model = searching(template, generations=20).fit(X, target)
    assert model.stop_reason_ == "exact"
    assert {name: str(part) for name, part in model.parts_.items()} == parts


@pytest.mark.slow
def test_a_target_of_zeros_and_a_loss_of_ones_own_are_fitted():
    assert not searching().fit(X, 0 * y).predict(X).any()
    model = searching(loss=lambda y, y_pred, weights: np.abs(y - y_pred).mean(), generations=1)
    assert model.fit(X, y).score(X, y) > 0.95


def test_written_numbers_stay_as_they_are():
    model = searching("1.2345*t + f(x)", generations=1).fit(X, t + x + y)
    for entry in model.pareto_front_:
        later = entry.expression.predict(X.assign(t=t + 1))
        assert_allclose(later - entry.expression.predict(X), 1.2345)


def test_a_warm_start_goes_on_exactly_and_needs_the_same_template():
    model = searching("a*f(t)*g(x)", generations=2, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(generations=4)
    assert_same_run(model.fit(X, y), clone(model).fit(X, y))
    with pytest.raises(ValueError, match="template of the last fit"):
        model.set_params(template=DECAY).fit(X, y)


@pytest.mark.slow
def test_budgets_and_ctrl_c_leave_a_filled_template():
    def interrupt():
        raise KeyboardInterrupt

    assert_is_a_decay(model := searching(max_evaluations=500, max_size=11).fit(X, y))
    assert model.n_evaluations_ == 500 and max(model.population_.sizes) <= 11
    assert_is_a_decay(searching(max_time=1e-9).fit(X, y))
    model = searching(generations=50, stopping_loss=0.1).fit(X, y)
    assert model.stop_reason_ == "stopping_loss" and np.std(model.predict(X) - y) <= 0.1
    with pytest.raises(KeyboardInterrupt):
        (model := searching().set_params(callbacks=[After(1, interrupt)])).fit(X, y)
    assert_is_a_decay(model)
    assert {"a", "b"} <= set(model.constants_)


@pytest.mark.slow
def test_a_template_works_with_other_losses_constraints_and_units():
    outlying = y + 5 * (np.arange(30) == 3)
    robust = searching(loss="mae", model_selection="best").fit(X, outlying)
    assert np.median(np.abs(robust.predict(X) / law - 1)) < 0.03
    falling = searching(monotonic_cst={"x": -1}).fit(X, np.exp(-t) * (1 + (x - 3) ** 2))
    for entry in falling.pareto_front_:
        assert np.diff(entry.expression.predict(X.assign(t=1.0).sort_values("x"))).max() < 1e-12
    model = searching(X_units=["s", "mm", ""], y_units="V")
    model.fit(X, 4 * np.exp(-0.6 * t) * x / (x + 0.3))
    assert model.constant_units_ == {"a": "V", "b": "1/s", "c0": "mm"}


@pytest.mark.slow
def test_a_hole_takes_categories_and_a_template_takes_primitives():
    table, cube = X.assign(kind=np.resize(["p", "q"], 30)), Primitive("cube", lambda a: a**3, 1)
    target = np.exp(-0.6 * t) * np.where(table["kind"] == "p", 2, 5)
    assert searching("exp(-b*t)*f(kind)").fit(table, target).stop_reason_ == "exact"
    with pytest.raises(ValueError, match="category 'kind'"):
        searching("kind*f(x)").fit(table, target)
    model = searching("cube(t)*f(x)", function_set=["add", "mul", cube]).fit(X, t**3 * (2 * x + 1))
    assert str(model.parts_["f"]) == "2*x + 1"


@pytest.mark.parametrize(
    ("template", "settings", "message"),
    [
        ("a*x", {}, "FormulaRegressor"),
        ("f(x) +* 2", {}, "position 6"),
        ("f(w)", {}, "takes 'w'"),
        ("f(2*x)", {}, "list of features"),
        ("f(", {}, "list of features"),
        ("f(x) - f(z)", {}, "different features"),
        ("t(x)", {}, r"Is a \* missing"),
        ("__import__('os').getcwd()", {}, "unknown feature"),
        ("f(x)/(t - 2)", {}, "must be finite"),
        (DECAY, {"max_size": 7}, "8 nodes.*max_size"),
        (DECAY, {"fit_intercept": True}, "fit_intercept"),
        ("-t + f(x)", {"monotonic_cst": {"t": 1}}, "monotonic_cst"),
        ("exp(-t)*f(x)", {"X_units": ["s", "m", ""], "y_units": "V"}, "cannot agree"),
    ],
)
def test_a_template_that_cannot_be_used_is_named(template, settings, message):
    with pytest.raises(ValueError, match=f"template.*{message}"):
        searching(template, **settings).fit(X, y)


def test_a_function_that_is_taken_for_a_hole_gets_a_warning():
    with pytest.warns(UserWarning, match="'asinh' is not a known function"):
        searching("asinh(t)*f(x)", generations=0).fit(X, y)
