"""FormulaRegressor with constants by label, and with twin solutions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import exp, sin
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from skgp import Expression
from tests.measurements.test_formula import fit, values

pytestmark = pytest.mark.filterwarnings("error")

codes, t = np.repeat(np.arange(4), 12), np.tile(np.geomspace(0.2, 20, 12), 4)
names = np.array(["S1", "S2", "S3", "S4"])
X = pd.DataFrame({"t": t, "s": names[codes]})
noise = np.random.default_rng(0).normal(0, 0.02, len(t))
LINE, line = "a[s] + b*t", np.array([1.0, 2, 3, 9])[codes] + 0.5 * t


def test_shared_and_own_constants_are_scipys_from_the_truth():
    def law(v):
        return v[codes] * exp(-v[4 + codes] * t) + v[8]

    truth = np.array([5, 50, -3, 8, 0.05, 2, 0.3, 0.7, 1])
    y = law(truth) + noise
    model = fit("a[s]*exp(-k[s]*t) + c", X, y)
    assert list(model.constants_) == [f"{c}[{name}]" for c in "ak" for name in names] + ["c"]
    assert_allclose(values(model), least_squares(lambda v: law(v) - y, truth).x, 1e-5)
    assert_allclose(model.predict(X), law(values(model)))


@pytest.mark.slow
def test_each_label_finds_its_own_wave_with_the_plainest_signs():
    x, own = np.tile(np.linspace(0, 6, 40), 3), np.repeat(np.arange(3), 40)
    truth = np.array([[1, 2, 3], [2, 11, 5.5], [0.3, -2, 2.9]])
    a, b, c = truth[:, own]
    model = fit("a[x1]*sin(b[x1]*x0 + c[x1])", np.column_stack([x, own]), a * sin(b * x + c))
    assert_allclose(values(model), truth.ravel(), 1e-6)


@pytest.mark.slow
def test_a_shared_wave_is_plainest_whatever_the_phases():
    phases, x = np.array([0.3, -2, 2.9, 1]), np.tile(np.linspace(0, 6, 12), 4)
    model = fit("a*sin(w*t + p[s])", X.assign(t=x), 2 * sin(3.3 * x + phases[codes]))
    assert_allclose(values(model), [2, 3.3, *phases], 1e-6)


def test_crossed_labels():
    day = np.arange(len(t)) % 3
    y = np.array([1, 2, 3, 9])[codes] * exp(-np.array([0.1, 1, 0.4])[day] * t)
    model = fit("a[s]*exp(-k['the day']*t)", X.assign(**{"the day": day}), y)
    assert_allclose(values(model), [1, 2, 3, 9, 0.1, 1, 0.4], 1e-6)


def test_gaps_and_unseen_labels_get_the_median():
    table = X.assign(s=X["s"].where(np.arange(len(t)) > 0))
    model = pickle.loads(pickle.dumps(fit(LINE, table, np.append(2.6, line[1:]))))
    new = pd.DataFrame({"t": 0.0, "s": ["S4", "S9", None]})
    assert_allclose(model.predict(new), [9, 2.5, 2.5])
    assert_allclose(
        Expression.parse(str(model.expression_), ["t", "s"]).predict(new), [9, 2.5, 2.5]
    )


@pytest.mark.parametrize("labels", [["a", "b"], [3, 10], [0.5, 1.5], [False, True]])
def test_labels_of_any_type_in_any_container(labels):
    columns = {"x0": [1.0, 2.0, 3.0], "x1": [labels[1], labels[1], labels[0]]}
    expected = {f"a[{labels[0]}]": 4, f"a[{labels[1]}]": 1, "b": 2}
    rows = list(map(list, zip(*columns.values(), strict=True)))
    for table in pd.DataFrame(columns), pl.DataFrame(columns), np.array(rows, object), rows:
        assert fit("a[x1] + b*x0", table, [3, 5, 10]).constants_ == pytest.approx(expected)


def test_bounds_go_by_constant_or_by_label():
    model = fit(LINE, X, line, bounds={"a": (1.5, 5), "a[S4]": (None, 7)}, initial={"a[S2]": 2})
    assert (model.constants_["a[S1]"], model.constants_["a[S4]"]) == (1.5, 7)


def test_a_label_of_weight_zero_is_unseen():
    assert "a[S1]" not in fit(LINE, X, line, sample_weight=codes > 0).constants_


def test_an_expression_with_lookups_tests_and_gaps_is_refitted():
    table = X.assign(
        kind=np.where(t > 2, "late", "early"), z=np.where(t > 9, np.nan, noise), id="x"
    )
    text = 'lookup(s, {"S3": 1, "S1": 2, "S7": 0}, 3) + 4*t + 5*(kind == "late") + 6*is_missing(z)'
    y = line + 2 * (t > 2) - (t > 9)
    model = fit(Expression.parse(text, ["z", "kind", "s", "t"]), table, y)
    assert_allclose(values(model), [1, 2, 3, 9, 0.5, 2, -1])
    assert_allclose(fit(model.expression_, table, y).predict(table), y)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("a[subject]*t", {}, "'a' goes by 'subject', which is no column"),
        ("a[s*t", {}, "position 1"),
        ("t[s]", {}, "brackets follow a constant"),
        ("a[s]*t + a", {}, "'a' must have the same brackets"),
        ("a[t]*t", {}, "use a copy"),
        ("a*t + b*(s == 's1')", {}, "'s1', which 's' lacks"),
        ("a[s] + b[s]*t", {"X": X[11:], "y": line[11:]}, "'S1' of 's' has 1 row"),
        (LINE, {"X": X.assign(s=None)}, "only gaps"),
        (LINE, {"initial": {"a[S5]": 1}}, r"a\[S5\]"),
        ("a*s", {}, "'s' of X must hold numbers"),
    ],
)
def test_bad_input_is_named(formula, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, **{"X": X, "y": line} | arguments)


def absorbed(volume, ke, ka):
    return 100 * ka / (volume * (ka - ke)) * (exp(-ke * t) - exp(-ka * t))


@pytest.mark.parametrize("seed", range(2))
def test_an_equivalent_solution_that_is_no_swap_is_shown_with_the_bound_that_picks_it(seed):
    formula, y = "100*ka/(V*(ka - ke))*(exp(-ke*t) - exp(-ka*t))", absorbed(20, 0.1, 1.5) + noise
    model = fit(formula, X, y, random_state=seed)
    assert_allclose(values(model), [1.5, 20, 0.1], 0.02)
    ((other, bounds),) = model._fitted_.parameters.equivalents
    assert_allclose(other, [0.1, 20 / 15, 1.5], 0.02)
    assert f"bounds={bounds}" in model.summary()
    choice = {"bounds": bounds} if seed else {"initial": {"ke": 2}}
    assert values(fit(formula, X, y, **choice)) == pytest.approx(other)


@pytest.mark.slow
def test_every_label_takes_the_same_solution():
    truth = np.array([[1.5, 0.4, 3, 0.9], [20, 30, 10, 25], [0.1, 0.05, 0.5, 0.2]])
    formula = "100*ka[s]/(V[s]*(ka[s] - ke[s]))*(exp(-ke[s]*t) - exp(-ka[s]*t))"
    model = fit(formula, X, absorbed(*truth[[1, 2, 0]][:, codes]))
    assert_allclose(values(model), truth.ravel(), 1e-6)
    ((other, _),) = model._fitted_.parameters.equivalents
    assert_allclose(other[:4], truth[2], 1e-6)


def test_signs_and_redundant_constants_make_no_equivalent_solutions():
    for formula in "a*exp(-(t/b)**2)", "a*b*exp(-c*t)":
        assert fit(formula, X, exp(-t) + noise)._fitted_.parameters.equivalents == []
