"""Errors, intervals, the summary and the display of a given formula."""

import pickle
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skgp import Expression, FormulaRegressor
from skgp import _operators as op
from skgp._estimators.inputs.given_numbers import numbers_as_constants
from skgp.plotting import FitDisplay

pytestmark = pytest.mark.filterwarnings("error")

x = np.linspace(1, 10, 30)
X, noise = x[:, None], np.random.default_rng(0).normal(size=len(x))
y = 2 * x + 1 + 0.1 * noise


def fit(formula="a*x0 + b", X=X, y=y, noise="constant", **given):
    return FormulaRegressor(formula=formula, noise=noise, random_state=0).fit(X, y, **given)


def half_widths(model, X, *arguments, **options):
    return np.diff(model.predict_interval(X, *arguments, **options))[:, 0] / 2


def covered(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return (low <= y) & (y <= high)


def words(model):
    return " ".join(model.summary().split())


@pytest.mark.parametrize("name", sorted(set(op.CODES) - {"lt", "gt"}))
def test_slopes_are_those_of_finite_differences(name):
    arguments = ["0.31*x - 0.52", "x*0.43"][: op.arity(op.CODES[name])]
    form = numbers_as_constants(
        Expression.parse(f"1.7*{name}({', '.join(arguments)})", ["x"])._formula
    )
    form = replace(form, is_strict=False)
    nudges = 1e-7 * np.eye(len(form.names))
    up, down = form.outputs(X, form.values + nudges), form.outputs(X, form.values - nudges)
    slopes = form.linearised(X, form.values[None], range(len(form.names)))[1][0]
    assert_allclose(slopes, (up - down) / 2e-7, rtol=1e-5, atol=1e-6)


def test_constants_that_cannot_be_told_apart_have_no_error_and_the_rest_keep_theirs():
    line = fit()
    for formula in ("p*q*x0 + b", "p*x0 + q*x0 + b"):
        model = fit(formula)
        expected = {"p": np.inf, "q": np.inf, "b": line.standard_errors_["b"]}
        assert model.standard_errors_ == pytest.approx(expected)
        assert_allclose(model.covariance_.diagonal(), np.square(list(expected.values())))
        assert_allclose(model.predict_interval(X), line.predict_interval(X))
        assert "does not determine p, q:" in words(model)


def test_an_interval_is_infinite_where_the_data_says_nothing():
    twins = fit("a*x0 + b*x1", np.column_stack([x, x]))
    assert np.isinf(half_widths(twins, [[2, 2], [2, 3]])).tolist() == [False, True]
    assert np.isinf(half_widths(fit("a*sqrt(x0)"), [[4], [-4]])).tolist() == [False, True]
    no_freedom = fit(X=X[:2], y=y[:2])
    assert np.isinf([*no_freedom.standard_errors_.values(), *half_widths(no_freedom, X)]).all()
    assert np.isfinite(half_widths(fit(X=X[:2], y=y[:2], sigma=0.1), X)).all()


def test_the_interval_of_a_line_has_the_textbook_shape():
    new, model = np.array([5.5, 10, 30, -100]), fit()
    leverage = 1 / len(x) + (new - x.mean()) ** 2 / (len(x) * x.var())
    deviation = np.sqrt(((y - model.predict(X)) ** 2).sum() / 28 * (1 + leverage))
    ratios = half_widths(model, new[:, None]) / (stats.t.ppf(0.95, 28) * deviation)
    assert_allclose(ratios, ratios[0])
    assert 0.9 < ratios[0] < 1.15
    widths = [half_widths(model, X[:1], coverage)[0] for coverage in np.linspace(0.01, 0.999, 200)]
    assert (np.diff(widths) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [6, 40])
def test_intervals_cover_what_they_promise_on_average(n_rows):
    rng, shares = np.random.default_rng(1), []
    for _ in range(150):
        X = rng.uniform(0, 1, (n_rows + 200, 1))
        y = X[:, 0] + rng.normal(size=len(X))
        shares.append(covered(fit(X=X[:n_rows], y=y[:n_rows]), X[n_rows:], y[n_rows:]).mean())
    assert 0.875 < np.mean(shares) < 0.925


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_hold_for_a_wrong_formula_and_heavy_tails(coverage):
    rng = np.random.default_rng(2)
    X = rng.uniform(0, 3, (12_000, 1))
    y = X[:, 0] ** 2 + rng.standard_t(2, len(X))
    model = fit(X=X[:4_000], y=y[:4_000])
    share = covered(model, X[4_000:], y[4_000:], coverage).mean()
    assert share == pytest.approx(coverage, abs=0.06 * (coverage * (1 - coverage)) ** 0.5)


def test_a_wrong_formula_is_named_and_its_interval_grows_faster_outside():
    right, wrong = fit(), fit(y=y + 0.1 * x**2)
    assert "pattern along x0" in words(wrong) and "pattern" not in words(right)
    growth = [np.divide(*half_widths(model, [[20], [5]])) for model in (right, wrong)]
    assert growth[1] > 2 * growth[0] > 2


@pytest.mark.parametrize("is_known", [False, True])
def test_intervals_follow_noise_that_grows_with_the_prediction(is_known):
    rng = np.random.default_rng(3)
    X = 10 ** rng.uniform(0, 3, (6_000, 1))
    X[3_000:] *= 30
    y = 5 * X[:, 0] * rng.normal(1, 0.05, len(X))
    given = {"sigma": 0.25 * X[:1_000, 0]} if is_known else {"noise": "relative"}
    inside = covered(fit("a*x0", X[:1_000], y[:1_000], **given), X, y)
    for part in np.array_split(np.argsort(X[:, 0]), 4):
        assert inside[part].mean() == pytest.approx(0.9, abs=0.035)


def test_known_sigma_sets_the_interval_unless_the_residuals_refute_it():
    model = fit("a*x0 + 1", sigma=0.5)
    expected = stats.norm.ppf(0.95) * np.hypot(3.0, x * model.standard_errors_["a"])
    assert_allclose(half_widths(model, X, sigma=3.0), expected)
    refuted = fit(sigma=0.01)
    assert "times as large as sigma says" in words(refuted) and "as large" not in words(model)
    assert covered(refuted, X, y).mean() >= 0.85


def test_a_nearly_weightless_row_does_not_widen_the_interval():
    slight, none = (fit(sample_weight=np.append(w, np.ones(len(x) - 1))) for w in (1e-12, 0))
    assert_allclose(half_widths(slight, X), half_widths(none, X), rtol=0.1)


def test_gross_outliers_are_named_by_their_rows_in_the_users_table():
    spoiled, weights = y.copy(), np.arange(len(x)) > 2
    spoiled[[9, 20]] += 3, -2.5
    assert "off: row 9 (" in (text := words(fit(y=spoiled, sample_weight=weights)))
    assert "row 20 (" in text and text.count("row ") == 2
    assert "outlier" not in words(fit()) + words(fit(y=2 * x + 1))


def test_names_stay_text_in_html():
    name = '<b>"$x$" & y'
    model = FormulaRegressor().fit(pd.DataFrame({name: x, "c0": noise**2}), y + x**2)
    summary = model.summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert page.find(".//b") is None and '<b>\\"$x$\\" & y' in page.find("pre").text
    assert [row[0].text for row in page.find(".//tbody")] == list(model.constants_)
    assert repr(summary) == summary == pickle.loads(pickle.dumps(summary))


def test_misuse_is_refused():
    for coverage in (0, 1, 90, "high"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            fit().predict_interval(X, coverage)
    with pytest.raises(ValueError, match="only if fit was given sigma"):
        fit().predict_interval(X, sigma=1.0)
    with pytest.raises(NotFittedError):
        FormulaRegressor().summary()
    assert not hasattr(FormulaRegressor(), "constants_")
    with pytest.raises(TypeError, match="Ridge"):
        FitDisplay.from_estimator(Ridge().fit(X, y), X, y)


def test_the_display_shows_the_models_own_curve_band_and_residuals():
    frame = pd.DataFrame({"other": noise, "$t_": x})
    model = fit("a*'$t_' + b", frame)
    display = FitDisplay.from_estimator(model, frame, y, sigma=0.1, coverage=0.8, color="red")
    display.figure_.canvas.draw()
    places, curve = display.line_.get_data()
    grid = pd.DataFrame({"other": 0.0, "$t_": places})
    assert_allclose(curve, model.predict(grid))
    band = display.band_.get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(model.predict_interval(grid, 0.8)))
    residuals = display.residuals_[0].get_ydata().astype(float)
    assert_allclose(residuals, (y - model.predict(frame)) / 0.1)
    assert display.residual_ax_.get_xlabel() == "$t_" and display.data_.has_yerr

    both = fit(None, frame)
    display = FitDisplay.from_estimator(both, frame, y, ax=plt.subplots(2)[1])
    assert_allclose(display.data_[0].get_xdata().astype(float), both.predict(frame))
    plt.close("all")
