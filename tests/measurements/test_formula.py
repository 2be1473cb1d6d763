"""FormulaRegressor finds what SciPy finds from the true constants, and refuses bad input."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import cos, exp, pi, sin
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit, minimize
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_validate
from sklearn.utils.estimator_checks import check_estimator

from skgp import Expression, FormulaRegressor, Primitive
from skgp._estimators.core import storage
from skgp._inference import reweighting
from skgp._losses import make_loss
from skgp._search.formula import fit as fitting
from tests.common.test_stored import modules_named_in
from tests.measurements.draws import in_most_draws

pytestmark = pytest.mark.filterwarnings("error")

DECAY = "a*exp(-x/b) + c"
x = np.linspace(0.5, 10, 40)
X = pd.DataFrame({"x": x})
noise = np.random.default_rng(0).normal(size=len(x))


def decay(x, a, b, c):
    return a * exp(-x / b) + c


y = decay(x, 120, 1.7, 8) + noise


def fit(formula=DECAY, X=X, y=y, *, sample_weight=None, sigma=None, **parameters):
    model = FormulaRegressor(formula=formula, **{"random_state": 0} | parameters)
    return model.fit(X, y, sample_weight, sigma=sigma)


def values(model):
    return np.array(list(model.constants_.values()))


def reference(law, x, y, start, **options):
    return curve_fit(law, x, y, start, xtol=1e-14, ftol=1e-14, **options)


LAWS = {
    "a*exp(-b/x)": (lambda x, a, b: a * exp(-b / x), (3e9, 7200), (280, 420)),
    "a*exp(-(x - b)**2/c**2) + d": (
        lambda x, a, b, c, d: a * exp(-((x - b) ** 2) / c**2) + d,
        (5, 656.3, 0.4, 1),
        (650, 661),
    ),
    "a*x**b/(c**b + x**b)": (
        lambda x, a, b, c: a * x**b / (c**b + x**b),
        (100, 1.8, 3e-7),
        (0, 2e-6),
    ),
    "a*sin(b*x + c)": (lambda x, a, b, c: a * sin(b * x + c), (2.3, 14.2, -0.4), (0, 10)),
    "a*exp(-b*x)*cos(2*pi*x/c)": (
        lambda x, a, b, c: a * exp(-b * x) * cos(2 * pi * x / c),
        (-0.12, 800, 5e-4),
        (0, 4e-3),
    ),
    "a*exp(-b*x) + c*exp(-d*x)": (
        lambda x, a, b, c, d: a * exp(-b * x) + c * exp(-d * x),
        (2, 0.01, 5, 0.2),
        (0, 150),
    ),
    "exp(a - b/(x + c))": (lambda x, a, b, c: exp(a - b / (x + c)), (23, 3816, -46), (275, 450)),
    "(a + b*x)/(1 + c*x + d*x**2)": (
        lambda x, a, b, c, d: (a + b * x) / (1 + c * x + d * x**2),
        (1, 0.3, -0.02, 4e-4),
        (0, 100),
    ),
}


@pytest.mark.parametrize("formula", LAWS)
def test_constants_and_covariance_are_scipys_from_the_truth(formula):
    law, truth, limits = LAWS[formula]
    x = np.linspace(*limits, 70)
    y = law(x, *truth) + np.random.default_rng(1).normal(0, 0.005 * law(x, *truth).std(), len(x))
    expected, covariance = reference(law, x, y, truth)
    model = fit(formula, pd.DataFrame({"x": x}), y)
    assert_allclose(values(model), expected, rtol=1e-5)
    assert_allclose(model.covariance_.diagonal(), covariance.diagonal(), rtol=2e-3)
    assert_allclose(model.predict(pd.DataFrame({"x": x})), law(x, *values(model)), atol=1e-9)


def test_a_fast_wave_is_found_in_a_long_uneven_series():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, 12_000)
    model = fit("a*sin(b*x0 + c)", x[:, None], 2 * sin(987 * x + 0.7) + rng.normal(size=len(x)))
    assert_allclose(values(model), [2, 987, 0.7], atol=0.05)


def test_known_sigma_is_absolute_and_weights_are_relative():
    sigma = 1 + x
    y = decay(x, 120, 1.7, 8) + np.random.default_rng(0).normal(0, sigma)
    for absolute, given in (True, {"sigma": sigma}), (False, {"sample_weight": 7 / sigma**2}):
        expected, covariance = reference(
            decay, x, y, (120, 1.7, 8), sigma=sigma, absolute_sigma=absolute
        )
        model = fit(y=y, **given)
        assert_allclose(values(model), expected, rtol=1e-6)
        assert_allclose(model.covariance_, covariance, rtol=1e-4)
        assert_allclose(list(model.standard_errors_.values()), covariance.diagonal() ** 0.5, 1e-4)


def test_weights_beside_sigma_give_the_variance_of_the_weighted_mean():
    weights = 1 + x
    model = fit("a*x", y=x + noise, sigma=2.0, sample_weight=weights)
    shares = weights * x / (weights @ x**2)
    assert_allclose(model.covariance_, [[4 * shares @ shares]])


def test_relative_noise_weighs_by_the_predictions():
    y = decay(x, 120, 1.7, 2) * (1 + 0.05 * noise)
    model = fit(y=y, noise="relative")
    expected, covariance = reference(decay, x, y, values(model), sigma=model.predict(X))
    assert_allclose(values(model), expected, rtol=1e-6)
    assert_allclose(model.covariance_, covariance, rtol=1e-4)
    assert (fit(y=y, noise="auto").noise_, fit(noise="auto").noise_) == ("relative", "constant")


@pytest.mark.parametrize("bounds", [{"b": (2, None)}, {"a": (0, 100), "c": (0, np.inf)}])
def test_bounds_hold_and_give_the_constrained_minimum(bounds):
    model = fit(bounds=bounds, noise="constant")
    pairs = [bounds.get(name, (-np.inf, np.inf)) for name in "abc"]
    limits = [low for low, _ in pairs], [high or np.inf for _, high in pairs]
    assert_allclose(values(model), reference(decay, x, y, (90, 3, 8), bounds=limits)[0], 1e-5)
    assert f"At a bound: {next(iter(bounds))}." in model.summary()


@pytest.mark.parametrize("loss", ["mae", "quantile", "huber", "canberra", "poisson", "gamma"])
@pytest.mark.slow
def test_each_loss_is_minimised_in_spite_of_a_mistyped_row(loss):
    spoiled = np.where(x == x[20], 500, y)
    model = fit(y=spoiled, loss=loss, **{"quantile": 0.8} if loss == "quantile" else {})
    measure = partial(make_loss(loss, quantile=0.8), spoiled, weights=None)
    with np.errstate(all="ignore"):
        best = minimize(lambda v: measure(decay(x, *v)), (120, 1.7, 8), method="Nelder-Mead")
    assert measure(model.predict(X)) <= best.fun * (1 + 1e-4)


def test_a_mean_that_least_squares_makes_negative_is_fitted_under_poisson():
    counts = np.round(exp(0.5 * x))
    means = fit("a + b*x", y=counts, loss="poisson").predict(X)
    assert_allclose([(counts / means - 1).mean(), (counts / means - 1) @ x], 0, atol=1e-3)


def test_noise_that_grows_as_a_root_is_recognised():
    x = np.linspace(0, 10, 400)
    counts = np.random.default_rng(0).poisson(decay(x, 9000, 1.2, 10))
    model = fit(X=pd.DataFrame({"x": x}), y=-counts, noise="auto")
    assert model.noise_ == "power"
    assert_allclose(values(model), [-9000, 1.2, -10], 0.05)


def test_primitives_can_be_called():
    model = fit("cbrt(x - b)", y=np.cbrt(x + 2), primitives=[Primitive("cbrt", np.cbrt, 1)])
    assert model.constants_["b"] == pytest.approx(-2)


@pytest.mark.parametrize("odds", ["(e/dose)**b", "exp(b*(log(e) - log(dose)))"])
def test_a_control_at_dose_zero_gets_the_limit(odds):
    doses = pd.DataFrame({"dose": np.append(0, np.geomspace(0.1, 100, 9))})
    y = 2 + 9 * doses["dose"] ** 1.5 / (doses["dose"] ** 1.5 + 4**1.5)
    model = fit(f"c + d/(1 + {odds})", doses, y)
    assert model.constants_ == pytest.approx({"c": 2, "d": 9, "e": 4, "b": 1.5})
    assert_allclose(model.predict(doses), y)


def test_a_quadratic_in_a_day_of_unix_time_is_fitted():
    time, y = 1.7e9 + 8640 * X, (x - 4) ** 2 + noise
    expected = np.polyval(np.polyfit(x, y, 2), x)
    assert_allclose(fit("a*x**2 + b*x + c", time, y).predict(time), expected, atol=1e-2)


def test_columns_that_the_formula_does_not_use_are_ignored():
    table = X.assign(note=[f"run {i}" for i in x], other=np.nan)
    assert_allclose(fit(X=table).predict(table.assign(note="new")), fit().predict(X))


def test_initial_values_choose_among_equal_minima_but_do_not_trap_the_fit():
    alias = 2 + 2 * pi / (x[1] - x[0])
    wave = sin(2 * x + 1) + 0.01 * noise
    assert_allclose(fit("sin(b*x + c)", y=wave, initial={"b": alias}).constants_["b"], alias, 1e-3)
    assert_allclose(fit("sin(b*x + c)", y=wave, initial={"b": 9}).constants_["b"], 2, 1e-2)


def test_the_numbers_of_an_expression_are_its_constants():
    cube_root = Primitive("cbrt", np.cbrt, 1)
    text = "2*(x - 3)**3 - 2*cbrt(x + 1)*(x > 4)"
    model = fit(
        Expression.parse(text, ["z", "x"], primitives=[cube_root]),
        y=0.5 * (x - 5) ** 3 - 7 * np.cbrt(x + 2) * (x > 4),
    )
    assert model.constants_ == pytest.approx({"c0": 0.5, "c1": 5, "c2": 7, "c3": 2})
    assert model.summary().startswith("y = c0*(x - c1)**3 - c2*cbrt(x + c3)*(x > 4)\n")


def test_e_is_a_constant_unless_it_is_a_base():
    assert fit("d*x + e", y=2 * x + 5).constants_ == pytest.approx({"d": 2, "e": 5})
    assert fit("e**(-k*x)", y=exp(-0.3 * x)).constants_ == pytest.approx({"k": 0.3})


def test_the_expression_keeps_the_form():
    assert str(fit("a*exp(-k*x)", y=3 * exp(-0.5 * x)).expression_) == "3*exp(-0.5*x)"


def test_no_guard_makes_a_fit_out_of_an_undefined_formula():
    assert fit("sqrt(x - b)", y=np.sqrt(abs(x - 3))).constants_["b"] <= x.min()
    assert fit("sqrt(|x - b|)", y=np.sqrt(abs(x - 3))).constants_["b"] == pytest.approx(3)
    with pytest.raises(ValueError, match="finite on every row"):
        fit("a*log(x)", X - 5)
    with pytest.raises(ValueError, match="finite on every row"):
        fit("a/x**b", X - 0.5, bounds={"b": (1, 2)})


def test_a_fit_short_of_a_minimum_warns_and_claims_no_errors(monkeypatch):
    monkeypatch.setattr(fitting, "best_constants", lambda *_: np.array([90.0, 1.0, 5.0]))
    monkeypatch.setattr(reweighting, "converge", partial(reweighting.converge, n_steps=0))
    with pytest.warns(ConvergenceWarning, match="did not reach a minimum"):
        model = fit(y=decay(x, 120, 1.7, 8) + 1e-6 * noise)
    assert "unreliable" in model.summary() and set(model.standard_errors_.values()) == {np.inf}


def test_a_term_that_few_rows_of_a_long_table_show_is_fitted():
    x = np.linspace(0, 10, 30_000)
    is_marked = (x > 5) & (x < 5.001)
    model = fit("exp(-b*x0) + a*(x0 > 5)*(x0 < 5.001)", x[:, None], exp(-x) + 3 * is_marked)
    assert model.constants_ == pytest.approx({"b": 1, "a": 3})


def test_a_misspelt_feature_does_not_pass_in_silence():
    frame = X.assign(pressure=noise)
    with pytest.warns(UserWarning, match="'presure' was taken as a constant.*'pressure'"):
        model = fit("a*x + presure", frame)
    assert "does not use: pressure." in model.summary()
    with pytest.warns(UserWarning, match=r"'age' was taken as a constant.*'age \(years\)'"):
        fit("a*x + age", X.assign(**{"age (years)": noise}))
    with pytest.warns(UserWarning, match="'x2' was taken as a constant"):
        fit("a*x0 + x2", frame.to_numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"formula": "a*exp(-t/b)"}, r"uses no feature: \['a', 't', 'b'\].*\['x'\]"),
        ({"formula": "a*x +"}, "position 5"),
        ({"formula": "open(x)"}, "unknown function 'open'"),
        ({"formula": "a*'z'"}, "unknown feature 'z'"),
        ({"formula": "a*(x < b)"}, "'b' is only in a comparison"),
        ({"formula": "x + a**0"}, "'a' has no effect"),
        ({"formula": "x" + " + x" * 30_000}, "length"),
        ({"formula": decay}, "a text or an Expression"),
        ({"initial": [1, 2, 3]}, "a dict"),
        ({"initial": {"k": 1}}, r"initial names \['k'\].*\['a', 'b', 'c'\]"),
        ({"initial": {"b": np.nan}}, "finite number"),
        ({"initial": {"b": 5}, "bounds": {"b": (0, 1)}}, "from 0 to 1"),
        ({"bounds": {"b": (1, 1)}}, "low < high"),
        ({"bounds": {"b": 3}}, "a pair"),
        ({"noise": "poisson"}, "'auto', 'constant', 'relative'"),
        ({"noise": "relative", "sigma": 1.0}, "sigma gives the noise"),
        ({"noise": "power", "loss": "mae"}, 'needs loss="rmse"'),
        ({"loss": "poisson", "sigma": 1.0}, "takes no sigma"),
        ({"loss": "gamma", "y": y - 50}, "positive"),
        ({"primitives": [np.cbrt]}, "skgp.Primitive"),
        ({"formula": "a*log(x)", "X": X - x[3]}, "in row 0"),
        ({"formula": "a*log(x)", "X": abs(X - x[3])}, "'x' is 0 in row 3"),
        ({"formula": "a*(1 - exp(-x))/x", "X": X - 0.5}, "'x' is 0 in row 0"),
        ({"formula": "a*x**2 + b*x + c", "X": 1.7e9 + 10 * X}, "Subtract an origin"),
        ({"sigma": 0.0}, "above 0"),
        ({"sample_weight": 0 * x}, "all zero"),
        ({"X": X.where(X < 9)}, "SimpleImputer"),
        ({"y": np.column_stack([y, y])}, "MultiOutputRegressor"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


def test_a_failed_fit_loses_nothing():
    model = fit()
    before = model.summary()
    with pytest.raises(ValueError, match="uses no feature"):
        model.fit(np.ones((5, 2)), np.ones(5))
    assert model.summary() == before and model.predict(X).shape == y.shape


@pytest.mark.parametrize("scale", [1e-150, 1e-25, 1e25, 1e150])
def test_the_unit_of_the_target_does_not_matter(scale):
    plain, scaled = fit(), fit(y=scale * y)
    assert_allclose(values(scaled), values(plain) * [scale, 1, scale], rtol=1e-7)
    assert_allclose(scaled.predict_interval(X), scale * plain.predict_interval(X), rtol=1e-6)


def test_a_constant_near_unix_time_keeps_its_digits():
    time = pd.DataFrame({"x": 1.7e9 + 100 * x})
    model = fit("(x - b)**2", time, (time["x"] - 1_700_000_500) ** 2)
    assert str(model.expression_) == "(x - 1700000500)**2"


def test_containers_and_types_give_one_fit():
    whole = np.arange(100_000, 100_040, dtype=np.int32)[:, None]
    expected = fit("a*x0*x0 + b", whole.astype(float)).constants_
    for table in (whole, whole.tolist(), pl.DataFrame({"x0": whole[:, 0]})):
        assert fit("a*x0*x0 + b", table).constants_ == expected


def test_degenerate_tables_give_finite_models():
    assert_allclose(fit(y=np.full(len(x), 7.0)).predict(X), 7.0)
    assert_allclose(fit(X=X[:2], y=y[:2]).predict(X[:2]), y[:2])
    wide = np.random.default_rng(0).normal(size=(3, 6)) * [1, 0, 1, 1, 1, 1]
    assert_allclose(fit(None, wide, y[:3]).predict(wide), y[:3])


def test_a_row_of_weight_zero_has_no_effect():
    spoiled = fit(y=np.append(1e9, y[1:]), sample_weight=np.arange(len(x)) > 0)
    assert spoiled.summary() == fit(X=X[1:], y=y[1:]).summary()


@pytest.mark.slow
def test_a_deep_formula_fits():
    model = fit("exp(b*x" + " + 0.001" * 1_200 + ")", X[:5], exp(0.3 * x[:5] + 1.2))
    assert model.constants_["b"] == pytest.approx(0.3)


def test_sigma_is_routed():
    with config_context(enable_metadata_routing=True):
        model = FormulaRegressor(formula="a*x", noise="constant").set_fit_request(sigma=True)
        folds = cross_validate(model, X, y, cv=2, params={"sigma": x}, return_estimator=True)
    for fitted, (rows, _) in zip(folds["estimator"], KFold(2).split(X), strict=True):
        assert fitted.standard_errors_["a"] == pytest.approx(len(rows) ** -0.5)


def test_a_pickle_is_public_numbered_and_holds_no_rows(monkeypatch):
    many = np.linspace(0.5, 10, 20_000)
    model = fit("a*x + b", pd.DataFrame({"x": many}), many + sin(many**3), sigma=1 + many)
    data = pickle.dumps(model)
    assert len(data) < 10_000
    assert {name for name in modules_named_in(data) if not name.startswith("numpy")} == {"skgp"}
    assert_array_equal(pickle.loads(data).predict_interval(X), model.predict_interval(X))
    monkeypatch.setattr(storage, "FORMAT", storage.FORMAT - 1)
    with pytest.raises(ValueError, match="Upgrade skgp"):
        pickle.loads(data)


@pytest.mark.slow
def test_scikit_learns_checks_pass_with_a_given_formula():
    model = FormulaRegressor(formula="a*exp(b*x0)")
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(model, on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@in_most_draws
def test_a_peak_that_few_rows_of_a_long_table_show_is_found(rng):
    x = rng.uniform(0, 1, 8000)
    centre = rng.uniform(0.2, 0.8)
    y = 3 + 2 / (1 + ((x - centre) / 2e-4) ** 2) + rng.normal(0, 0.05, len(x))
    model = FormulaRegressor("b + a/(1 + ((x0 - m)/s)**2)", noise="constant", random_state=0)
    assert model.fit(x[:, None], y).constants_["m"] == pytest.approx(centre, abs=1e-4)
