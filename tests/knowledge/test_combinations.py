"""Every loss, and the classifier, goes with every kind of knowledge."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_iris

from skgp import SymbolicClassifier, SymbolicRegressor

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0.5, 3, (120, 2)), columns=["t", "x"])
mean = 20 * X["x"] * np.exp(-0.6 * X["t"])
counts = rng.poisson(mean) + 1.0
classes = rng.random(120) < expit(mean / 2 - 6)


def own_loss(y, y_pred, weights):
    return np.average(np.abs(y - y_pred) ** 1.5, weights=weights)


LOSSES = ["rmse", "mae", "canberra", "quantile", "huber", "poisson", "gamma", own_loss, "classes"]
KNOWLEDGE = {
    "template": {"template": "exp(-b*t)*f(x) + c"},
    "units": {"X_units": ["s", "m"], "y_units": "m"},
    "seeds": {"initial_expressions": ["3*x*exp(-0.5*t)"]},
    "monotonic": {"monotonic_cst": {"t": -1}},
    "interactions": {"interaction_cst": "no_interactions"},
}
EVERYTHING = {name: value for own in KNOWLEDGE.values() for name, value in own.items()}
EVERYTHING["initial_expressions"] = {"f": "2*x"}


def fitted(loss, settings):
    settings = {"generations": 1, "random_state": 0} | settings
    if loss != "classes":
        return SymbolicRegressor(loss=loss, **settings).fit(X, counts)
    settings.pop("y_units", None)
    return SymbolicClassifier(**settings).fit(X, classes)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("settings", [*KNOWLEDGE.values(), EVERYTHING], ids=[*KNOWLEDGE, "all"])
@pytest.mark.slow
def test_each_loss_keeps_each_kind_of_knowledge(loss, settings):
    model = fitted(loss, settings)
    values = model.expression_.predict(X)
    assert np.corrcoef(values, mean)[0, 1] > 0.8
    if "template" in settings:
        # Under a link the template is the mean itself, and for classes the log-odds.
        b, c = model.constants_["b"], model.constants_["c"]
        assert_allclose(values, np.exp(-b * X["t"]) * model.parts_["f"].predict(X) + c, atol=1e-9)
    elif "interaction_cst" in settings:
        assert max(len(term._formula.columns()) for term in model.terms_) == 1
    elif "initial_expressions" in settings:
        assert any(
            re.search(r"exp\(-[\d.]+\*t\)|[\d.]+\*t\b", str(r.expression)) for r in model.rivals_
        )
    if "monotonic_cst" in settings:
        along = pd.DataFrame({"t": np.linspace(X["t"].min(), X["t"].max(), 50), "x": 2.0})
        assert np.diff(model.expression_.predict(along)).max() <= 1e-12
    if "X_units" in settings:
        assert model.constant_units_.keys() == model.constants_.keys()
        assert model.constant_units_.get("b", "1/s") == "1/s"


def test_a_template_keeps_its_names_and_its_fixed_numbers():
    y = mean / (1 + X["x"]) + 9.81 * X["t"] + rng.normal(0, 0.02, 120)
    model = SymbolicRegressor(template="a*exp(-b*t)*f(x) + 9.81*t", random_state=0).fit(X, y)
    assert list(model.constants_)[:2] == ["a", "b"] and 9.81 not in model.constants_.values()
    assert abs(model.constants_["b"] - 0.6) < 4 * model.standard_errors_["b"] < 0.01
    assert "9.81*t" in str(model.summary())


def test_a_start_for_a_hole_is_fitted_and_listed():
    y = np.exp(-0.6 * X["t"]) * np.sin(11 * X["x"] ** 2)
    settings = {"template": "exp(-b*t)*f(x)", "generations": 0}
    for start in ({"f": "sin(10.9*x**2)"}, ["sin(10.9*x**2)"]):
        model = SymbolicRegressor(initial_expressions=start, **settings).fit(X, y)
        assert_allclose(model.predict(X), y, atol=1e-6)
    with pytest.raises(ValueError, match="suits none of the holes"):
        SymbolicRegressor(initial_expressions=["t"], **settings).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("neutral", [{"monotonic_cst": [0] * 4}, {"interaction_cst": [range(4)]}])
def test_a_setting_that_rules_nothing_out_changes_nothing(neutral, n_classes):
    features, species = load_iris(return_X_y=True)
    plain = SymbolicClassifier(generations=1, random_state=0)
    models = plain, clone(plain).set_params(**neutral)
    one, other = (m.fit(features, species % n_classes).decision_function(features) for m in models)
    assert_allclose(one, other, rtol=0)


@pytest.mark.parametrize("settings", [{"template": "a*f(x0)"}, {"monotonic_cst": [1, 0, 0, 0]}])
def test_what_has_no_meaning_for_a_softmax_is_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} needs two classes"):
        SymbolicClassifier(**settings).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_loss_with_its_own_noise_takes_no_sigma(loss):
    with pytest.raises(ValueError, match="takes no sigma"):
        SymbolicRegressor(loss=loss).fit(X, counts, sigma=np.sqrt(counts))


@pytest.mark.parametrize("label", ["treated", "control"])
def test_a_given_formula_may_test_any_label(label):
    table = X.assign(state=np.where(np.arange(120) % 3, "treated", "control"))
    y = X["x"] * (table["state"] == label)
    model = SymbolicRegressor(initial_expressions=[f'x*(state == "{label}")'], generations=0)
    assert_allclose(model.fit(table, y).predict(table), y, atol=1e-9)


def test_pairwise_interactions_need_no_table_of_all_pairs():
    wide = rng.normal(size=(30, 2_000))
    model = SymbolicRegressor(interaction_cst="pairwise", generations=1, random_state=0)
    tracemalloc.start()
    model.fit(wide, wide[:, 0] * wide[:, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
