"""Over random fits of all three kinds, whatever a model says of itself agrees with the rest."""

import pickle
import re
from copy import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skgp import DynamicsRegressor, FormulaRegressor, SymbolicRegressor
from skgp._search.sums import search
from skgp._search.sums.report.finishing import Finisher

pytestmark = pytest.mark.filterwarnings("ignore:The formula leaves its limits")

SEEDS = st.integers(0, 10_000)
LAWS = {
    "a*t + b": lambda t, a, b: a * t + b,
    "a*exp(-b*t)": lambda t, a, b: a * np.exp(-b * t / 4),
    "a*t/(b + t)": lambda t, a, b: a * t / (b + t),
    "a*sqrt(t) + b": lambda t, a, b: a * np.sqrt(t) + b + 3 * (t > 4),
}
CASES = given(
    seed=SEEDS,
    law=st.sampled_from(sorted(LAWS)),
    n=st.sampled_from([7, 15, 60]),
    level=st.sampled_from([0.0, 0.02, 0.3]),
)
OPENINGS = {
    "exact": "exact",
    "law": "only noise",
    "undecided": "does not decide",
    "approximation": "approximation",
    "none": "was found",
}


def measured(seed, law, n, level):
    rng = np.random.default_rng(seed)
    t = np.linspace(0.5, 8, n)
    # Round numbers too, which the search may write and not fit.
    a, b = rng.choice([1, 2, 3, *rng.uniform(1, 5, 3)], 2)
    y = LAWS[law](t, a, b)
    return pd.DataFrame({"t": t}), y + level * y.std() * rng.normal(size=n)


def words(model):
    return " ".join(model.summary().split())


def check_constants(model, X):
    """The table, the attributes, ``estimate`` and the criteria, also after a round trip."""
    text, fit = words(model), model._fitted_.diagnostics
    errors, intervals = model.standard_errors_, model.confidence_intervals()
    assert_allclose(np.sqrt(model.covariance_.diagonal()), list(errors.values()), atol=1e-150)
    for name, error in errors.items():
        value, again, low, high = model.estimate(name)
        assert again == pytest.approx(error) and low <= value <= high
        if np.isfinite([low, high]).all():
            assert_allclose([low, high], intervals[name], atol=1e-6 * (high - low))
        row = next(line for line in model.summary().splitlines() if line.startswith(name + " "))
        assert ("not determined" in row) == np.isinf(error)
    if not fit.is_exact:
        assert f"AIC {model.aic_:.2f} and BIC {model.bic_:.2f}" in text
    assert ("none beyond rounding" in text) == fit.is_exact
    band, whole = model.predict_interval(X, of="curve"), model.predict_interval(X)
    assert (band[:, 0] <= model.predict(X)).all() and (model.predict(X) <= band[:, 1]).all()
    stored = pickle.loads(pickle.dumps(model))
    assert stored.summary() == model.summary()
    assert_allclose(stored.predict_interval(X), whole)


def check_verdict(model):
    text, verdict = words(model), model.verdict_
    assert OPENINGS[verdict] in " ".join(model.summary().split("\n\n")[0].split())
    if verdict in ("law", "exact"):
        assert "only an approximation" not in text and "sigma is wrong" not in text
    assert verdict != "exact" or "none beyond rounding" in text
    if "predicts differently" in text and verdict == "undecided":
        assert "cannot rule out" in text
    assert not ("span its rivals" in text and "comes close" in text)


@settings(max_examples=15)
@CASES
def test_a_given_formula(seed, law, n, level):
    X, y = measured(seed, law, n, level)
    model = FormulaRegressor(formula=law, noise="auto", random_state=0).fit(X, y)
    check_constants(model, X)
    if not model._fitted_.diagnostics.is_exact:
        n_counted = model.aic_ / 2 + model.log_likelihood_
        assert n_counted == pytest.approx(2 + model._fitted_.diagnostics.n_noise_parameters)


@pytest.mark.slow
@settings(max_examples=20)
@CASES
@example(seed=0, law="a*t/(b + t)", n=7, level=0.3)
def test_a_found_formula(seed, law, n, level):
    X, y = measured(seed, law, n, level)
    model = SymbolicRegressor(generations=3, random_state=seed).fit(X, y)
    for entry in model, copy(model).select(model.rivals_[-1]):
        check_constants(entry, X)
        check_verdict(entry)
    table = model.summary().partition("cannot rule out")[2]
    lines = [re.split(r"\s{2,}", line) for line in table.splitlines()]
    listed = {line[3] for line in lines if len(line) > 3}
    low, high = model.predict_interval(X, of="curve").T
    for place, rival in enumerate(model.rivals_):
        matters = place in model._fitted_.verdict.rivals
        if rival.expression != model.expression_:
            assert (str(rival.expression) in listed) == matters
        if matters and model.verdict_ == "undecided":
            theirs = rival.expression.predict(X)
            assert ((low <= theirs) & (theirs <= high)).all()


@pytest.mark.slow
@settings(max_examples=20)
@CASES
def test_the_score_and_aic_count_the_same_parameters(seed, law, n, level):
    """The count is read off the scoring kernel's own costs, for the model that is handed over."""
    X, y = measured(seed, law, n, level or 0.1)
    counts = []

    class Spy(Finisher):
        def n_parameters(self, model):
            counts.append(super().n_parameters(model))
            return counts[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "Finisher", Spy)
        model = SymbolicRegressor(generations=3, noise="constant", random_state=seed).fit(X, y)
    # A constant has one parameter, and so has the noise.
    of_score = counts[0] if counts else 1
    assert model.aic_ / 2 + model.log_likelihood_ == pytest.approx(of_score + 1)


@settings(max_examples=6)
@given(SEEDS, st.booleans(), st.sampled_from([0.0, 0.02, 0.2]))
def test_differential_equations(seed, is_given, level):
    X, y = measured(seed, "a*exp(-b*t)", 25, level)
    equations = {"y0": "-k*y0"} if is_given else None
    model = DynamicsRegressor(equations=equations, generations=2, random_state=seed).fit(X, y)
    check_constants(model, X)
    check_verdict(model)
    if not model._fitted_.diagnostics.is_exact:
        of_noise = model._fitted_.diagnostics.n_noise_parameters
        n_counted = model.aic_ / 2 + model.log_likelihood_
        assert n_counted == pytest.approx(len(model.confidence_intervals()) + of_noise)
