"""The one local fit of a form, against dense and obvious references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor, QuantileRegressor

from skgp._engine.forms import ByLabel, Form
from skgp._engine.rows import Rows
from skgp._estimators.inputs.given_formula import read_form
from skgp._inference.descent import converge
from skgp._inference.jacobian import jacobian_of
from skgp._inference.noise.variance import VarianceFunction
from skgp._losses import LogLoss, Poisson, Quantile, Squared
from skgp._operators import CONST
from skgp.expression._evaluate import evaluate


def crossed(text):
    """The first constant goes by g, and the last by h. Some rows have no label."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 3, 90), np.arange(90) % 6, rng.integers(3, size=90)])
    y = (3 + X[:, 1]) * np.exp(-0.7 * X[:, 0]) + X[:, 2] + rng.normal(0, 0.1, 90)
    X[:2, 1] = np.nan, -1
    form = read_form(text, ("t", "g", "h"), True).with_values(np.ones(3))
    by_label = {0: ByLabel(1, tuple("uvwxyz"), (1.0,) * 6), 2: ByLabel(2, (1, 2, 3), (1.0,) * 3)}
    return replace(form, by_label=by_label), Rows(X, y)


def test_names_and_derivatives_go_by_label():
    form, rows = crossed("a*exp(-k*t) + c")
    assert str(form) == "a[g]*exp(-k*t) + c[h]"
    assert form.names[4:8] == ("a[y]", "a[z]", "k", "c[1]")
    values = np.linspace(1, 2, 10)
    outputs, jacobian = jacobian_of(form, rows.X, values)
    nudged = form.outputs(rows.X, values + 1e-7 * np.eye(10))
    np.testing.assert_allclose(
        jacobian.of_fitted(form).times(np.eye(10)), (nudged - outputs).T / 1e-7, atol=1e-5
    )


@pytest.mark.parametrize("precisions", [{}, {0: 0.5, 2: 2.0}])
def test_crossed_and_pooled_labels_match_a_dense_solver(precisions):
    form, rows = crossed("a*exp(-k*t) + c")

    def residuals(v):
        full = v if precisions else form.with_typical(v)
        pulls = [p**0.5 * (v[form.spans[s]] - v[10 + s // 2]) for s, p in precisions.items()]
        return np.concatenate([form.outputs(rows.X, full[None])[0] - rows.y, *pulls])

    dense = least_squares(residuals, np.ones(10 + len(precisions)), xtol=1e-14, ftol=1e-14)
    fit = converge(form, rows, np.array([form.values, 2 * form.values]), precisions=precisions)
    np.testing.assert_allclose(fit.values, [dense.x[:10]] * 2, atol=1e-5)
    if precisions:
        np.testing.assert_allclose(fit.typical[0], dense.x[10:], atol=1e-5)


def test_held_and_bounded_values_stay():
    form, rows = crossed("a*exp(-k*t) + c")
    held, bounds = np.eye(10, dtype=bool)[[0, 6]], np.tile([[-np.inf], [5.0]], 10)
    fit = converge(form, rows, np.ones((2, 10)), held=held, bounds=bounds)
    assert (fit.values[held] == 1).all()
    for values, mask in zip(fit.values, held, strict=True):
        dense = least_squares(
            lambda v, m=mask: form.outputs(rows.X, np.where(m, 1, v)[None])[0] - rows.y,
            np.ones(10),
            bounds=(-np.inf, 5),
            ftol=1e-14,
        )
        np.testing.assert_allclose(values[~mask], dense.x[~mask], atol=1e-4)


def test_other_losses_and_variance_functions_match_their_linear_models():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (300, 1))
    x, line, curve = X[:, 0], *(read_form(f, ("x",), True) for f in ("a*x + b", "exp(a*x + b)"))
    counts, classes = rng.poisson(np.exp(x)) * 1.0, 1.0 * (rng.random(300) < expit(2 * x - 2))
    noisy = np.exp(x) + rng.normal(size=300)
    poisson = PoissonRegressor(alpha=0, tol=1e-10)
    for form, y, how, reference, within in [
        (line, counts, [Poisson()], poisson, 1e-6),
        (curve, counts, [Poisson().unlinked], poisson, 1e-6),
        (curve, counts, [Squared(), VarianceFunction(0.5)], poisson, 1e-6),
        (line, classes, [LogLoss()], LogisticRegression(C=1e12), 0.03),
        (line, noisy, [Quantile(0.8)], QuantileRegressor(quantile=0.8, alpha=0), 2e-3),
    ]:
        fit = converge(form, Rows(X, y), np.ones((1, 2)), *how)
        reference.fit(X, y)
        expected = np.append(reference.coef_, reference.intercept_)
        np.testing.assert_allclose(fit.values[0], expected, atol=within)


def test_lookups_become_one_node_and_come_back():
    form, rows = crossed("a*exp(-k*t) + c")
    form = form.with_values(np.linspace(1, 2, 12))
    formula = form.with_lookups()
    expected = evaluate(formula.codes, formula.consts, rows.X)
    numbers = np.array(formula.codes) == CONST
    again = Form.of(formula, np.where(numbers, numbers.cumsum() - 1, -1).tolist(), form.symbols)
    assert again.names == form.names
    for own in again, Form.of(formula, [-1] * len(numbers), ()):
        np.testing.assert_allclose(own.outputs(rows.X, own.values[None])[0], expected)
