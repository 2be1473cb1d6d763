"""Profiles, derived values, likelihoods and tests of fit, against obvious references."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from skgp import FormulaRegressor, SymbolicClassifier
from skgp._engine.rows import Rows
from skgp._estimators.inputs.given_formula import read_form
from skgp._inference import jacobian
from skgp._inference.last_fit import Provenance, fitted_model
from skgp._inference.noise.model import NoiseModel
from skgp._losses import Squared
from skgp.plotting import FitDisplay
from tests.common.test_stored import FIXTURES

pytestmark = pytest.mark.filterwarnings("error")

x = np.linspace(0.5, 8, 12)
X, noise = x[:, None], np.random.default_rng(0).normal(size=len(x))
y = 10 * x / (3 + x) + 0.5 * noise
LINE = read_form("a*x + b", ("x",), True)


def fit(formula, X=X, y=y, sample_weight=None, **parameters):
    return FormulaRegressor(formula=formula, random_state=0, **parameters).fit(X, y, sample_weight)


def words(model):
    return " ".join(model.summary().split())


def line(x, y, weights=None, counts=None):
    """Described as a search would, from printed numbers that are off."""
    form, rows = LINE.with_values(np.ones(2)), Rows(x[:, None], y, weights, None, counts)
    settings = {"row_numbers": np.arange(len(x)), "provenance": Provenance(form.values, 2)}
    return fitted_model(form, rows, Squared(), NoiseModel(), **settings)


def errors(model):
    return model.parameters.covariance.standard_errors


@pytest.fixture(scope="module")
def saturation():
    return fit("v*x0/(k + x0)")


@pytest.mark.parametrize("coverage", [0.5, 0.95, 0.99])
def test_an_end_of_an_interval_is_where_the_f_test_objects(saturation, coverage):
    def squares(k):
        return np.linalg.lstsq((x / (k + x))[:, None], y, rcond=None)[1][0]

    least = squares(saturation.constants_["k"])
    roots = [
        np.sqrt(10 * (squares(k) / least - 1))
        for k in saturation.confidence_intervals(coverage)["k"]
    ]
    assert_allclose(roots, stats.t.ppf((1 + coverage) / 2, 10), rtol=0.01)


def test_an_end_is_infinite_where_nothing_bounds_it_and_stops_at_a_bound():
    nearly_straight = 10 * x / (40 + x) + 0.15 * (-1) ** np.arange(12)
    low, high = fit("v*x0/(k + x0)", y=nearly_straight).confidence_intervals()["k"]
    assert 0 < low < 40 and high == np.inf
    bounded = fit("v*x0/(k + x0)", y=nearly_straight, bounds={"k": (0, 1e4)})
    assert bounded.confidence_intervals()["k"] == pytest.approx((low, 1e4), rel=0.01)


def test_a_derived_value_has_the_interval_of_a_formula_written_in_it(saturation):
    direct = fit("slope*k*x0/(k + x0)")
    found = saturation.estimate("v/k")
    expected = direct.constants_["slope"], direct.standard_errors_["slope"]
    assert_allclose(found[:2], expected, rtol=1e-5)
    assert_allclose(found[2:], direct.confidence_intervals()["slope"], rtol=0.02)
    ends = np.log(2) / np.array(saturation.confidence_intervals()["k"])
    assert_allclose(saturation.estimate("log(2)/k")[2:], ends[::-1])


def test_a_ratio_of_linear_constants_has_fiellers_interval():
    model, t = fit("a*x0 + b", y=0.4 * x + 3 + noise), stats.t.ppf(0.975, 10)
    (a, b), v = model.constants_.values(), t**2 * model.covariance_
    ends = np.sort(np.roots([a * a - v[0, 0], -2 * (a * b - v[0, 1]), b * b - v[1, 1]]))
    assert_allclose(model.estimate("b/a")[2:], ends, rtol=1e-3)
    flat = fit("a*x0 + b", y=0.05 * x + 3 + noise - np.polyval(np.polyfit(x, noise, 1), x))
    assert flat.estimate("b/a").high == np.inf and flat.estimate("log(a)").low == -np.inf
    assert flat.estimate("sqrt(a)").low == pytest.approx(0, abs=1e-3)


def test_a_product_may_be_known_where_its_factors_are_not():
    twins, plain = fit("p*q*x0 + b"), fit("a*x0 + b")
    assert_allclose(twins.estimate("p*q"), plain.estimate("a"), rtol=1e-6)
    assert twins.estimate("p")[1:] == (np.inf, -np.inf, np.inf)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v/K", "constant 'K'"),
        ("v[S1]", r"constant 'v\[S1\]'"),
        ("x0*v", "constant 'x0'"),
        ("__import__('os')", "constant 'os'"),
        ("2*pi", "has 0"),
        ("log(-v)", "no finite value"),
        ("v +", "position|end"),
        (3, "as text"),
    ],
)
def test_estimate_refuses_what_it_cannot_read(saturation, text, message):
    with pytest.raises(ValueError, match=message):
        saturation.estimate(text)


def test_the_band_of_a_line_and_its_likelihood_are_the_textbook_ones():
    model = fit("a*x0 + b", noise="constant")
    residuals = y - model.predict(X)
    leverages = 1 / 12 + (x - x.mean()) ** 2 / (12 * x.var())
    widths = stats.t.ppf(0.95, 10) * np.sqrt(residuals @ residuals / 10 * leverages)
    assert_allclose(np.diff(model.predict_interval(X, of="curve"))[:, 0], 2 * widths)
    value = stats.norm.logpdf(residuals, scale=residuals.std()).sum()
    expected = value, 6 - 2 * value, 3 * np.log(12) - 2 * value
    assert_allclose([model.log_likelihood_, model.aic_, model.bic_], expected)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "exposure"])
def test_deviances_have_fishers_errors_and_stay_in_range(loss):
    rng, x = np.random.default_rng(1), np.linspace(0, 3, 80)
    means, design = np.exp(x - 1), np.column_stack([x, np.ones(80)])
    weights = rng.integers(1, 30, 80) if loss == "exposure" else np.ones(80)
    y = rng.gamma(2, means / 2) if loss == "gamma" else rng.poisson(means * weights) / weights
    model = fit("exp(a*x0 + b)", x[:, None], y, weights, loss=loss.replace("exposure", "poisson"))
    fitted = model.predict(x[:, None])
    if loss == "gamma":
        information = design.T @ design / (((y / fitted - 1) ** 2).sum() / 78)
    else:
        information = design.T * fitted * weights @ design
        expected = stats.poisson.logpmf(np.rint(y * weights), fitted * weights).sum()
        assert model.log_likelihood_ == pytest.approx(expected)
    assert_allclose(model.covariance_, np.linalg.inv(information), rtol=1e-5)
    low, high = model.predict_interval(x[:, None]).T
    assert low.min() >= 0 and model.predict_interval([[-30]], of="curve").min() > 0
    assert np.mean((low <= y) & (y <= high)) > 0.8


def test_the_classifier_has_the_errors_of_logistic_regression():
    rng = np.random.default_rng(2)
    X = rng.uniform(-2, 2, (300, 1))
    y, counts = 1.7 * X[:, 0] + 1.3 > rng.logistic(size=300), rng.integers(1, 4, 300)
    settings = {"generations": 1, "max_size": 5, "function_set": ("add", "mul"), "random_state": 0}
    model = SymbolicClassifier(**settings).fit(X, y, counts)

    def best_at(slope):
        signs = 1 - 2 * y
        return optimize.minimize_scalar(
            lambda b: counts @ np.logaddexp(0, (slope * X[:, 0] + b) * signs)
        )

    best, design = optimize.minimize_scalar(lambda a: best_at(a).fun), np.insert(X, 1, 1, axis=1)
    chances = special.expit(design @ [best.x, best_at(best.x).x])
    covariance = np.linalg.inv(design.T * counts * chances * (1 - chances) @ design)
    assert_allclose(model.estimate("c0")[:2], [best.x, covariance[0, 0] ** 0.5], rtol=0.02)
    added = [2 * (best_at(end).fun - best.fun) for end in model.confidence_intervals()["c0"]]
    assert_allclose(added, stats.chi2.ppf(0.95, 1), rtol=0.03)
    low, high = model.predict_interval(X).T
    assert ((low > 0) & (low < chances) & (chances < high) & (high < 1)).all()
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert np.isfinite(model.predict_log_proba([[1e4]])).all() and "log-odds = " in words(model)
    weighed = SymbolicClassifier(class_weight={False: 9, True: 9}, **settings).fit(X, y, counts)
    assert weighed.standard_errors_ == pytest.approx(model.standard_errors_)

    three = SymbolicClassifier(**settings).fit(X, np.digitize(X[:, 0], [-1, 1]))
    assert "softmax" in words(three) and not hasattr(three, "standard_errors_")
    with pytest.raises(ValueError, match="needs two classes"):
        three.confidence_intervals()


def subjects(n):
    rng, names = np.random.default_rng(3), np.repeat([f"S{i} [x]" for i in range(n)], 8)
    table = pd.DataFrame({"t": np.tile(np.linspace(0, 6, 8), n), "who": names})
    a, c = np.repeat(rng.normal([[10], [2]], [[2], [0.5]], (2, n)), 8, axis=1)
    return table, a * np.exp(-0.6 * table["t"]) + c + rng.normal(0, 0.2, 8 * n)


def test_blocks_by_label_answer_as_the_whole_matrix_does(monkeypatch):
    table, y = subjects(5)
    whole = fit("a[who]*exp(-k*t) + c[who]", table, y)
    monkeypatch.setattr(jacobian, "_DENSE_LABELS", 0)
    blocks = pickle.loads(pickle.dumps(fit("a[who]*exp(-k*t) + c[who]", table, y)))
    assert blocks._fitted_.parameters.covariance.factor.shape == (11, 3)
    assert_allclose(blocks.covariance_, whole.covariance_, rtol=1e-6, atol=1e-12)
    ends = [list(model.confidence_intervals().values()) for model in (blocks, whole)]
    assert_allclose(*ends, rtol=5e-3)
    text = "a[S1 [x]]/a['S2 [x]']"
    assert_allclose(blocks.estimate(text), whole.estimate(text), rtol=1e-3)
    new = pd.DataFrame({"t": 0.5, "who": ["S1 [x]", "new"]})
    for of in ("curve", "observation"):
        seen, unseen = np.diff(whole.predict_interval(new, of=of))[:, 0]
        assert 4 * seen < unseen < np.inf
        assert_allclose(
            blocks.predict_interval(new, of=of), whole.predict_interval(new, of=of), 1e-3
        )

    display = FitDisplay.from_estimator(whole, table, y, of="curve")
    display.figure_.canvas.draw()
    assert [own.get_label() for own in display.lines_] == sorted(set(table["who"]))
    places, curve = display.lines_[3].get_data()
    grid = pd.DataFrame({"t": places, "who": "S3 [x]"})
    assert_allclose(curve, whole.predict(grid))
    band = display.bands_[3].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(whole.predict_interval(grid, of="curve")))
    plt.close("all")


def test_counts_repeat_rows_and_copies_add_nothing():
    x, y, counts = (
        np.repeat([0.0, 1, 2], 2),
        np.tile([0.0, 1], 3),
        np.array([90, 10, 80, 20, 70, 30]),
    )
    short, long = line(x, y, counts * 1.0, counts * 1.0), line(x.repeat(counts), y.repeat(counts))
    covariance = long.parameters.covariance
    independent = covariance.other_errors if covariance.allows_for_correlation else errors(long)
    assert_allclose(errors(short), independent)
    assert short.diagnostics.aic == pytest.approx(long.diagnostics.aic)
    x = X[:, 0]
    assert_allclose(errors(line(x.repeat(50), noise.repeat(50))), errors(line(x, noise)))


def test_lack_of_fit_is_the_f_test_against_the_replicates():
    doses = x[::3].repeat(3)
    model = fit("a*x0 + b", doses[:, None], y := 0.5 * doses**2 + 0.2 * noise, noise="constant")
    pure = 3 * y.reshape(4, 3).var(axis=1).sum()
    ratio = (((y - model.predict(doses[:, None])) ** 2).sum() - pure) / 2 / (pure / 8)
    assert f"F = {ratio:.3g} on 2 and 8 degrees of freedom" in words(model)
    assert "larger than the replicates explain" in words(model) and "R² is 0.9" in words(model)


def test_a_wave_and_a_drift_are_named():
    rng, t = np.random.default_rng(4), np.arange(400.0)
    wavy = fit("a*x0", t[:, None], t + 0.6 * np.sin(2 * np.pi * t / 3.3) + rng.normal(size=400))
    assert "wave along x0, with a period near 3.3" in words(wavy)
    one, other = rng.normal(size=(2, 400)).cumsum(axis=1)
    stated, auto = (fit("a*x0 + b", one[:, None], other, noise=n) for n in ("constant", "auto"))
    assert "serial correlation of 0.9" in words(auto) and "along the rows" in words(auto)
    assert auto.standard_errors_["b"] > 3 * stated.standard_errors_["b"]
    assert 'With noise="auto" they allow for it' in words(stated)


def simulated(kind, rng, n=100):
    x, weights, noise = np.linspace(0, 1, n), None, rng.normal(size=n)
    if kind in ("precisions", "sampling"):
        weights = rng.lognormal(0, 1.5, n)
        noise /= np.sqrt(weights) if kind == "precisions" else 1
    elif kind == "replicates":
        x, noise = x[::5].repeat(5), noise + 2 * rng.normal(size=n // 5).repeat(5)
    elif kind == "serial":
        noise = np.convolve(rng.normal(size=n + 39), 0.8 ** np.arange(40), "valid")
    elif kind == "uneven":
        noise *= 0.2 + x
    elif kind == "heavy":
        noise = rng.standard_t(3, n)
    return line(x, 2 * x + noise, weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["precisions", "sampling", "replicates", "serial", "uneven", "heavy"]
)
def test_intervals_cover_and_tests_of_fit_keep_their_level(kind):
    rng = np.random.default_rng(5)
    fits = [simulated(kind, rng) for _ in range(200)]
    low, high = np.transpose([found.parameters.intervals(0.95, [0])[0] for found in fits])
    # A short series cannot rule out a long memory, so its intervals err on the wide side.
    assert 0.9 < np.mean((low < 2) & (high > 2)) < (1 if kind == "serial" else 0.99)
    objected = np.mean([found.diagnostics.leaves_structure for found in fits])
    assert objected > 0.95 if kind in ("replicates", "serial") else objected < 0.06


def test_intervals_follow_a_scatter_that_the_fit_did_not_weigh_by():
    rng = np.random.default_rng(6)
    X = rng.uniform(0.2, 3, (4_000, 1))
    y = 5 * X[:, 0] * rng.lognormal(0, 0.7, len(X))
    model = fit("a*x0", X[:1_000], y[:1_000], loss="huber", noise="auto")
    low, high = model.predict_interval(X).T
    assert low.min() > 0
    for part in np.array_split(np.argsort(X[:, 0]), 4):
        assert np.mean(((low < y) & (y < high))[part]) == pytest.approx(0.9, abs=0.05)


def test_a_released_model_answers_what_it_can_and_says_what_it_cannot():
    models = pickle.loads((FIXTURES / "format_2" / "special.pickle").read_bytes())
    model = models["formula"]
    assert "standard error" in words(model) and "Fit it again" in words(models["counts"])
    table = pd.DataFrame(np.ones((1, 3)), columns=model.feature_names_in_)
    assert np.ptp(model.predict_interval(table, of="curve")) < np.ptp(model.predict_interval(table))
    for use in (model.confidence_intervals, lambda: model.estimate("p")):
        with pytest.raises(ValueError, match="earlier skgp"):
            use()
    assert not hasattr(model, "aic_")
