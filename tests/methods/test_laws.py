"""On a few noisy rows, SymbolicRegressor finds the law, and claims no more than they show."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from skgp import Expression, SymbolicRegressor


def fit(X, y, generations=12, **more):
    extra = {name: more.pop(name) for name in ("sigma", "sample_weight") if name in more}
    return SymbolicRegressor(generations=generations, random_state=0, **more).fit(X, y, **extra)


def measured(law, x, level, relative=False, seed=0):
    X = pd.DataFrame({"x": x})
    truth = Expression.parse(law, ["x"]).predict(X)
    noise = level * (truth if relative else truth.std())
    return X, truth + noise * np.random.default_rng(seed).normal(size=len(x))


def form(model):
    """The formula with c for each number, other than an exponent."""
    return re.sub(r"(?<![\w.])(?<!\*\*)\d[\d.]*(e[-+]\d+)?", "c", str(model.expression_))


@pytest.mark.parametrize(
    ("law", "x", "level", "relative", "written"),
    [
        ("245*x", np.linspace(0.002, 0.05, 7), 0.02, False, "c*x"),
        ("3.16*x", np.linspace(1, 5, 20), 0.05, False, "c*x"),
        ("71*x**1.5", np.geomspace(0.3, 40, 9), 0.002, True, "c*x**1.5"),
        ("80*x/(x + 0.3)", np.geomspace(0.05, 4, 16), 0.02, False, "c*x/(x + c)"),
        ("3e5*exp(-2e-11*x)", np.linspace(0, 4e11, 14), 0.03, True, "c*exp(-c*x)"),
        (
            "7*exp(-3.3*(x - 589.1)**2)",
            np.linspace(586, 592, 50),
            0.03,
            False,
            "c*exp(-c*(x - c)**2)",
        ),
        ("1.7*sin(19.3*x + 0.6)", np.linspace(0, 6, 100), 0.05, False, "c*sin(c*x + c)"),
    ],
)
def test_the_very_form_is_found(law, x, level, relative, written):
    model = fit(*measured(law, x, level, relative), generations=20)
    assert form(model) == written, model.expression_
    assert model.noise_ == "relative" or not relative


def test_a_real_power_is_right_at_zero():
    model = fit(*measured("x**2.6/(x**2.6 + 26)", np.linspace(0, 12, 25), 0.005), generations=30)
    assert abs(model.predict(pd.DataFrame({"x": [0.0]}))) < 0.005 and model.expression_.size <= 13


@pytest.mark.parametrize("shape", [(10, 3), (30, 100), (200, 3)])
def test_pure_noise_gives_a_constant(shape):
    rng = np.random.default_rng(0)
    assert fit(rng.normal(size=shape), rng.normal(size=shape[0])).expression_.size == 1


def test_exact_needs_rows_to_spare():
    x = np.array([[0.3], [1.1], [2.9], [3.4], [5.2]])
    five, four = (fit(x[:n], 2.7 * x[:n, 0] + 1.3, generations=4) for n in (5, 4))
    assert str(five.expression_) == "2.7*x0 + 1.3"
    assert (five.stop_reason_, four.stop_reason_) == ("exact", "generations")
    assert_allclose(four.predict(x), five.predict(x))


def test_the_scale_of_the_weights_does_not_matter_and_uneven_ones_are_not_few_rows():
    X, y = measured("0.4*x + 0.03*x**2", np.geomspace(1, 300, 15), 0.02, relative=True)
    weights = 1 / y**2
    one, other = (fit(X, y, sample_weight=s * weights, noise="constant") for s in (1, 2.0**70))
    assert one.expression_ == other.expression_ and form(one) == "c*x**2 + c*x"


def test_known_error_bars_decide_what_is_worth_a_term():
    X, y = measured("2.3*x + 0.11*x**2", np.linspace(1, 5, 12), 0.002)
    precise, vague = (fit(X, y, sigma=sigma).expression_.size for sigma in (0.007, 0.7))
    assert vague == 3 < precise
    with config_context(enable_metadata_routing=True):
        routed = SymbolicRegressor(generations=12, random_state=0).set_fit_request(sigma=True)
        assert make_pipeline(routed).fit(X, y, sigma=np.full(12, 0.7))[0].expression_.size == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sigma": 0.0}, "above 0"),
        ({"sigma": [1.0, 2.0]}, "shape"),
        ({"sigma": 1.0, "noise": "relative"}, "without sigma"),
        ({"loss": "mae", "noise": "relative"}, "rmse"),
    ],
)
def test_noise_settings_that_cannot_hold_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(*measured("x", np.linspace(1, 5, 12), 0.01), **settings)


def test_the_intercept_can_be_forced_or_barred():
    x = np.linspace(1, 5, 20)
    assert form(fit(*measured("3.3*x", x, 0.02), fit_intercept=True)) in ("c*x + c", "c*x - c")
    barred = fit(*measured("3.3*x + 9", x, 0.02), fit_intercept=False, max_size=3)
    assert form(barred) == "c*x"


def test_probabilities_share_the_evidence_and_select_switches_the_model():
    X, y = measured("2*x + 0.25", np.linspace(1, 5, 8), 0.03)
    model = fit(X, y)
    front, evaluations = model.pareto_front_, model.n_evaluations_
    shares = [entry.probability for entry in front]
    assert sum(shares) == pytest.approx(1) and 0.01 < sorted(shares)[-2] < max(shares) < 0.99
    assert model.expression_ == front[np.argmax(shares)].expression
    assert model.select(-1) is model and model.n_evaluations_ == evaluations
    assert_array_equal(model.predict(X), front[-1].expression.predict(X))
    with pytest.raises(ValueError, match="select must be given an index"):
        model.select(len(front))


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [200, 400])
def test_the_error_of_a_finite_difference_buys_no_term(n_rows):
    t = np.linspace(0, 20, n_rows)
    states = odeint(
        lambda s, _: [1.1 * s[0] - 0.4 * s[0] * s[1], 0.1 * s[0] * s[1] - 0.4 * s[1]], [10, 5], t
    )
    X = pd.DataFrame(states, columns=["u", "v"])
    model = fit(X, np.gradient(states[:, 0], t), generations=20)
    assert model.expression_.size <= 9
    assert_allclose(model.predict(X), 1.1 * X.u - 0.4 * X.u * X.v, atol=0.1)


def test_a_function_of_one_product_of_many_features_is_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 3, (200, 6)), columns=list("abcdef"))
    y = X.a / X.b * np.exp(-0.7 * X.c * X.d / (X.e * X.f))
    model = fit(X, y, generations=4)
    assert str(model.expression_) == "a*exp(-0.7*c*d/(e*f))/b"
