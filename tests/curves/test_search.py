"""Known curves in the search, in the prior, and as the names of models."""

import pickle

import numpy as np
import pandas as pd
import pytest

from skgp import Expression, FormulaRegressor, SymbolicClassifier, SymbolicRegressor, curves
from skgp._curves import CURVES
from skgp._engine.rows import Rows
from skgp._kernels.pricing import AS_LAW, FITTED
from skgp._kernels.trees import Alphabet
from skgp._search.sums.constraints.rules import Rules
from skgp._search.sums.curves.recognition import recognised
from skgp._search.sums.curves.score import CurveScore, price_of
from skgp._search.sums.curves.sums import CurveBatch, curve_sums
from skgp._search.sums.models import Skeleton
from skgp._search.sums.score import DescriptionLength

NO_ALPHABET = Alphabet(*[None] * len(Alphabet._fields))
X = np.random.default_rng(0).uniform(0.3, 6, (25, 2))
# Well apart, so that no two terms of a curve are nearly one.
VALUES = 2.3, 0.37, 1.3, 1.9, 3.1, 0.7, 0.11
# Where those would give another curve, or a pole among the rows.
OTHER_VALUES = {
    "curie_weiss": (2.3, 0.13),
    "q10": (2.3, 2.1),
    "vogel_fulcher": (2.3, 1.3, -0.7),
    "two_gaussians": (2.3, 1.3, 0.4, 1.9, 4.1, 0.7),
    "triexponential": (2.3, 4.1, 1.3, 0.9, 3.1, 0.11),
    "hinge": (2.3, 0.37, 2.9),
    "linear_plateau": (2.3, 0.37, 2.9),
}


def parsed(text):
    return Expression.parse(text, ["x0", "x1"])


def curve_of(text):
    with np.errstate(all="ignore"):
        return recognised(parsed(text)._formula, X, {}, NO_ALPHABET)


def example(curve):
    values = dict(
        zip(curve.constants, map(str, OTHER_VALUES.get(curve.name, VALUES)), strict=False)
    )
    return curve.written(
        ["x0", "x1"][: len(curve.features)], {n: f"({v})" for n, v in values.items()}
    )


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_is_recognised_with_constants_that_give_it(name):
    text = example(CURVES[name])
    found = curve_of(text)
    assert found.name == (CURVES[name].same_as or name)
    names = ["x0", "x1", *found.constants]
    rows = np.column_stack([X, np.tile(list(found.constants.values()), (len(X), 1))])
    again = Expression.parse(found.formula, names).predict(rows)
    assert again == pytest.approx(parsed(text).predict(X), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1/(0.2/x0 + 0.5)", "michaelis_menten"),
        ("3 - 6/(x1 + 2)", "michaelis_menten"),
        ("2*tanh(0.7*x0 - 2) + 2", "logistic"),
        ("exp(1.3*log(x0) + 2)", "power_law"),
        ("exp(2*x0 - 0.4*x0**2)", "gaussian"),
        ("2*sin(3*x0) + cos(3*x0)", "sine"),
        ("5*x1/(x1 + 0.8*x0 + 2.5)", "competitive_inhibition"),
        ("2*x0*sqrt(x0)", "power_law"),
        ("4*x0**2/(x0**2 + 5)", "hill"),
        ("3*0.8**x0", "exponential_decay"),
        ("x0/(x0 - 0.1)", None),
        ("x0**3 + 2*x0", None),
        ("x0/(1 + 0.5*x1)", None),
        ("3*exp(-0.4*x0) + 1e-4*x0**2", None),
    ],
)
def test_the_spelling_does_not_matter_but_the_function_does(text, name):
    assert getattr(curve_of(text), "name", None) == name


@pytest.mark.slow
def test_a_curve_fits_those_that_it_nests():
    for curve in CURVES.values():
        for name in curve.nests.split():
            y = parsed(example(CURVES[name])).predict(X)
            model = FormulaRegressor(formula=curves.formula(curve.name), noise="constant")
            assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.999, (
                curve.name,
                name,
            )


def test_the_prior_counts_the_usual_constants_and_charges_at_most_the_name():
    rows = Rows(X, X[:, 0])
    rules = Rules(NO_ALPHABET, np.array([[1.0, 2.0]] * 2), len(X), 64, None)
    sums = curve_sums()
    with np.errstate(all="ignore"):
        models = CurveBatch(sums, 1).started(rows, [1, 0], np.random.default_rng(0))
    plain = DescriptionLength(rules).costs(models)
    known = CurveScore(rules).costs(models)
    assert plain[:, FITTED].tolist() == [len(curve.curve.constants) for curve in sums]
    prices = np.array([price_of(curve.curve) for curve in sums])
    assert np.exp(-prices).sum() < 0.2
    assert (known[:, AS_LAW] <= plain[:, AS_LAW]).all()
    assert (known[:, AS_LAW] >= np.minimum(plain[:, AS_LAW], prices) - 0.2).all()
    assert (known[:, AS_LAW] < plain[:, AS_LAW])[plain[:, AS_LAW] > prices + 9].all()

    # With a further term, none is a known curve.
    further = CurveBatch(sums[-1:], 1).started(rows, [0, 1], np.random.default_rng(0))[0].terms
    longer = rules.packed([Skeleton([*terms, *further], has) for terms, has in models])
    assert np.array_equal(CurveScore(rules).costs(longer), DescriptionLength(rules).costs(longer))


def inhibition(seed):
    table = pd.DataFrame(
        [(s, i) for s in (0.5, 1, 2, 4, 8, 16) for i in (0, 2, 6)] * 2, columns=["S", "I"]
    )
    y = table.eval("100*S/(2*(1 + I/3) + S*(1 + I/12))")
    return table, y + np.random.default_rng(seed).normal(0, 1, len(y))


def test_the_search_finds_and_names_a_curve_of_two_features():
    model = SymbolicRegressor(random_state=0).fit(*inhibition(0))
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert fitted.curve_.name == fitted.rivals_[0].curve.name == "mixed_inhibition"
        truth = {"Vmax": 100, "Km": 2, "Kic": 3, "Kiu": 12}
        assert fitted.curve_.constants == pytest.approx(truth, rel=0.2)
        assert '"mixed_inhibition"' in fitted.summary()
    assert model.select(0).curve_ is None


@pytest.mark.slow
def test_constants_go_by_label():
    table = pd.DataFrame({"t": np.tile(np.linspace(0, 10, 12), 3), "pot": np.repeat([*"abc"], 12)})
    y = np.repeat([20, 31, 45], 12) / (1 + np.exp(0.9 * (4 - table["t"])))
    y += np.random.default_rng(0).normal(0, 0.2, len(y))
    curve = SymbolicRegressor(random_state=0).fit(table, y).curve_
    assert curve.formula == "K[pot]/(1 + exp(r*(xmid - t)))"
    truth = {"K[a]": 20, "K[b]": 31, "K[c]": 45, "r": 0.9, "xmid": 4}
    assert curve.constants == pytest.approx(truth, rel=0.05)
    refitted = FormulaRegressor(formula=curve.formula, random_state=0).fit(table, y)
    assert refitted.constants_ == pytest.approx(curve.constants, rel=0.02)


def test_a_curve_is_named_without_known_curves_and_keeps_to_the_function_set():
    y = 3 * np.exp(-0.4 * X[:, 0])
    model = SymbolicRegressor(known_curves=False, random_state=0).fit(X[:, :1], y)
    assert model.curve_.constants == pytest.approx({"A": 3, "k": 0.4})
    model = SymbolicRegressor(function_set=["add", "mul", "div"], generations=5, random_state=0)
    assert not any("exp" in str(entry.expression) for entry in model.fit(X, y).pareto_front_)


def test_a_seed_may_name_constants():
    table, y = inhibition(1)
    seed = curves.formula("uncompetitive_inhibition", "S", "I")
    model = SymbolicRegressor(initial_expressions=[seed], known_curves=False, generations=1)
    losses = [
        rival.loss
        for rival in model.set_params(noise="constant", random_state=0).fit(table, y).rivals_
    ]
    best = FormulaRegressor(formula=seed, noise="constant", random_state=0).fit(table, y)
    assert min(abs(np.array(losses) / (y - best.predict(table)).pow(2).mean() ** 0.5 - 1)) < 0.1


def test_a_seed_of_a_classifier_may_name_constants():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (400, 1))
    y = rng.logistic(size=400) < 4 * np.sin(3.7 * x[:, 0])
    model = SymbolicClassifier(initial_expressions=["a*sin(w*x0)"], generations=0, random_state=0)
    assert model.fit(x, y).score(x, y) > 0.8
