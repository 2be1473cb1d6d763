"""Inputs on which the stages of a fit could tell different stories."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from skgp import DynamicsRegressor, FormulaRegressor, SymbolicRegressor
from skgp._inference import last_fit
from tests.measurements.draws import in_most_draws

LABELS = ["x", "x]", "(0, 5]", "a[b]", "]", " x", 'say "x"', "o'clock", "x\\y", "x]+a[x", "½"]


def words(model):
    return " ".join(model.summary().split())


def subjects(rng, labels, n_times=6):
    t = np.tile(np.linspace(0, 5, n_times), len(labels))
    sizes = np.repeat(rng.uniform(5, 15, len(labels)), n_times)
    return pd.DataFrame({"t": t, "who": np.repeat(labels, n_times)}), sizes


@pytest.mark.parametrize(
    "model",
    [
        FormulaRegressor(formula="a[who]*exp(-k*t)", random_state=0),
        DynamicsRegressor(time="t", run="who", equations={"y0": "-k[who]*y0"}, random_state=0),
    ],
)
def test_every_key_gives_the_same_record_whatever_its_label_holds(model):
    rng = np.random.default_rng(0)
    X, sizes = subjects(rng, LABELS)
    model.fit(X, sizes * np.exp(-0.3 * X["t"].to_numpy()) + rng.normal(0, 0.05, len(X)))
    for key, constant in model.constants_.items():
        value, error, low, high = found = model.estimate(key)
        assert (value, error) == pytest.approx((constant, model.standard_errors_[key]))
        assert (found.value, found.standard_error, found.low, found.high) == (
            value,
            error,
            low,
            high,
        )
        assert model.estimate(f"2*{key} + 1").value == pytest.approx(2 * constant + 1)


def test_a_fit_that_is_exact_on_its_samples_alone_is_not_exact(monkeypatch):
    monkeypatch.setattr(last_fit, "_ROWS_OF_CHOSEN", 50)
    monkeypatch.setattr(last_fit, "_LARGEST_SAMPLE", 50)
    X = np.random.default_rng(0).uniform(1, 2, (12_000, 1))
    y = 2.5 * X[:, 0] + 1
    assert SymbolicRegressor(generations=2, random_state=0).fit(X, y).verdict_ == "exact"
    y[[7, 9_000]] += 1e-4
    model = SymbolicRegressor(generations=2, max_size=5, random_state=0).fit(X, y)
    assert model.verdict_ != "exact"
    # Either the two rows are noise, or they are named.
    assert "none beyond rounding" not in words(model) or "row 9000" in words(model)


def test_noise_is_no_rounding_beside_a_large_offset():
    x = np.arange(30.0)[:, None]
    y = 1.7e9 + 2 * x[:, 0] + np.random.default_rng(0).normal(0, 1e-3, 30)
    assert "standard deviation of" in words(FormulaRegressor(formula="a*x0 + b").fit(x, y))


@in_most_draws
def test_labels_are_judged_with_the_outliers_set_aside(rng):
    X, sizes = subjects(rng, list("abcdef"), 12)
    y = sizes * np.exp(-0.3 * X["t"].to_numpy()) + rng.normal(0, 0.05, len(X))
    y[[20, 57]] += 15
    model = SymbolicRegressor(noise="constant", random_state=0).fit(X, y)
    assert "row 20" in words(model) and "row 57" in words(model)
    assert any("[" in name for name in model.constants_) and model.expression_.size <= 12


def test_an_undetermined_constant_has_no_finite_error_of_any_kind():
    rng = np.random.default_rng(0)
    X, sizes = subjects(rng, list("abcdefgh"), 20)
    X["dose"] = np.repeat([0, 1], 80)
    drift = np.convolve(rng.normal(size=167), np.ones(8), "valid")
    model = FormulaRegressor(formula="(a[who] + d*dose)*exp(-k*t)", noise="constant", cluster=None)
    model.fit(X, sizes * np.exp(-0.3 * X["t"]) + 0.05 * drift)
    lines = model.summary().splitlines()
    assert any("allowing for" in line for line in lines)
    assert next(line for line in lines if line.startswith("d ")).count("not determined") == 2


@in_most_draws
def test_a_factor_by_label_leaves_no_scale_to_spare(rng):
    X, sizes = subjects(rng, list("abcdefgh"), 10)
    y = sizes * (0.7 * X["t"] ** 2 - 2.3 * X["t"] + 4) + rng.normal(0, 0.3, len(X))
    model = SymbolicRegressor(generations=10, random_state=0).fit(X, y)
    assert any("[" in name for name in model.constants_)
    assert np.isfinite(list(model.standard_errors_.values())).all()


def test_collinear_features_stay_undetermined_in_a_found_formula():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 12))
    X[:, 1] = 2 * X[:, 0]
    model = SymbolicRegressor(generations=1, random_state=0).fit(
        X, X.sum(axis=1) / 4 + rng.normal(size=200)
    )
    assert len(model.constants_) == 13
    assert np.isinf(list(model.standard_errors_.values())).sum() == 2


@pytest.mark.parametrize("power", [0.4, 0.88, 1.2])
def test_the_power_of_the_noise_is_estimated_with_its_likelihood(power):
    rng = np.random.default_rng(0)
    t = np.linspace(10, 85, 400)

    def growth(size, middle, scale):
        return size / (1 + np.exp((middle - t) / scale))

    y = growth(17, 52, 7.6) + 0.1 * growth(17, 52, 7.6) ** power * rng.normal(size=len(t))
    formula = "A/(1 + exp((middle - x0)/scale))"
    model = FormulaRegressor(formula=formula, noise="power", random_state=0).fit(t[:, None], y)
    means = model.predict(t[:, None])

    def deviance(logs):
        return -stats.norm.logpdf(y, means, np.exp(logs[0]) * means ** logs[1]).sum()

    best = optimize.minimize(deviance, [-2, 1], method="Nelder-Mead")
    assert model.noise_ == "power" and model.log_likelihood_ > -best.fun - 0.05
    assert model._fitted_.noise.variance.power == pytest.approx(best.x[1], abs=0.02)


def test_the_summary_has_the_users_formula_beside_a_control_at_zero():
    doses = pd.DataFrame({"dose": np.repeat([0, 0.1, 0.3, 1, 3, 10], 2)})
    y = 10 / (1 + doses["dose"] ** 1.5) + np.random.default_rng(0).normal(0, 0.1, 12)
    formula = "d/(1 + exp(b*(log(dose) - log(e50))))"
    model = FormulaRegressor(formula=formula, random_state=0).fit(doses, y)
    assert model.summary().splitlines()[0] == f"y = {formula}"
