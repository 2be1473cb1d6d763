"""The constants, errors and intervals of a formula that a search found."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from skgp import Expression, FormulaRegressor, SymbolicRegressor
from skgp._engine.rows import Rows
from skgp._engine.trees import Tree
from skgp._inference import last_fit
from skgp._inference.last_fit import Provenance, fitted_model
from skgp._inference.naming import named_form
from skgp._inference.noise.clusters import LabelColumns
from skgp._inference.noise.model import NoiseModel
from skgp._losses import Squared
from tests.common.test_stored import FIXTURES
from tests.methods.test_sums import problem

x = np.linspace(1, 10, 40)
X, noise = x[:, None], np.random.default_rng(0).normal(size=len(x))
y = 2.37 * x**2 - 41.3 + noise


def search(X=X, y=y, *, sigma=None, sample_weight=None, **parameters):
    model = SymbolicRegressor(**{"generations": 5, "random_state": 0} | parameters)
    return model.fit(X, y, sample_weight, sigma=sigma)


def words(model):
    return " ".join(model.summary().split())


@pytest.fixture(scope="module")
def model():
    return search()


def described(text, X=X, parameters=None):
    """As if a search had found it. By default, its parameters are those that the score counts."""
    expression = Expression.parse(text, ["x", "kind"][: X.shape[1]])
    formula = expression._formula
    rows = Rows(X, expression._predict(X) + 0.01 * noise)
    if parameters is None:
        tree = Tree(np.array(formula.codes, np.int32), np.array(formula.consts))
        keys = problem(Rows(np.tile(X, 3), rows.y)).score.parameters(tree).tolist()
    else:
        keys = [node if value in parameters else -1 for node, value in enumerate(formula.consts)]
    form = named_form(formula, keys)
    settings = {"row_numbers": np.arange(len(X)), "provenance": Provenance(form.values, 0)}
    return fitted_model(form, rows, Squared(), NoiseModel(), **settings)


@pytest.mark.parametrize(
    ("text", "named", "values"),
    [
        ("3*x**2 + -2*x + 1", "c0*x**2 - c1*x + c2", [3, 2, 1]),
        ("365.2*x**1.5", "c0*x**1.5", [365.2]),
        ("3.4*x**0.75", "c0*x**c1", [3.4, 0.75]),
        ("2.1*x/(1 + 0.3*x)", "c0*x/(1 + c1*x)", [2.1, 0.3]),
        ("2.1*x/(2 + 0.3*x)", "c0*x/(2 + c1*x)", [2.1, 0.3]),
        ("3*(1 - exp(-0.5*x))", "c0*(1 - exp(c1*x))", [3, -0.5]),
        ("2*sin(2*x)", "c0*sin(c1*x)", [2, 2]),
        ("1.7*(x - 3)**3", "c0*(x - c1)**3", [1.7, 3]),
        ("exp(-0.6123*x)/(x + 4.217)*4.217 + 4.217", "exp(c0*x)/(x + c1)*c2 + c3", None),
        ("0.61*(x < 4.5) + 0.2*x", "c0*(x < 4.5) + c1*x", [0.61, 0.2]),
    ],
)
def test_which_numbers_are_constants(text, named, values):
    found = described(text)
    assert found.form.text == named and not found.parameters.covariance.undetermined.any()
    assert values is None or found.parameters.values.tolist() == values


def by_two_labels(shared_error=0.0, **settings):
    """Labels of very unequal counts, under uneven weights."""
    rng = np.random.default_rng(0)
    n = 9_000
    shares = 1 / np.arange(1, 21) ** 2
    shop = rng.choice(20, n, p=shares / shares.sum())
    X = np.column_stack([rng.uniform(5, 6, n), shop, rng.integers(3, size=n), np.arange(n) % 50])
    shops = ", ".join(f"{i}: {i / 10}" for i in range(20))
    text = f"x*lookup(plan, {{0: 1, 1: 2, 2: 3}}, 2.5) + lookup(shop, {{{shops}}}, 0.55)"
    expression = Expression.parse(text, ["x", "shop", "plan", "day"])
    formula = expression._formula
    is_typical = np.isin(formula.consts, [2.5, 0.55])
    form = named_form(formula, np.where(is_typical, np.arange(len(is_typical)), -1).tolist())
    weights = rng.uniform(0.5, 2, n)
    errors = rng.normal(size=n) / np.sqrt(weights)
    errors += shared_error * np.resize(rng.normal(size=50), n)
    return fitted_model(
        form,
        Rows(X, expression._predict(X) + errors, weights),
        Squared(),
        NoiseModel(),
        row_numbers=np.arange(n),
        provenance=Provenance(form.values, 0),
        clusters=LabelColumns({3: X[:, 3]}) if shared_error else None,
        **settings,
    )


def test_a_sample_gives_rare_and_common_labels_the_errors_of_the_whole_table(monkeypatch):
    monkeypatch.setattr(last_fit, "_ROWS_OF_CHOSEN", 2_000)
    sampled = by_two_labels()
    whole = by_two_labels(on_all_rows=True)
    assert sampled.diagnostics.n_seen < whole.diagnostics.n_seen / 3
    assert sampled.diagnostics.n_rows == whole.diagnostics.n_rows
    errors = [fit.parameters.covariance.standard_errors for fit in (sampled, whole)]
    assert np.isfinite(errors).all()
    assert_allclose(*errors, rtol=0.08)
    assert by_two_labels(shared_error=1.0).diagnostics.n_seen == whole.diagnostics.n_seen


def test_the_limits_of_clipping_are_no_constants():
    model = search(y=1.31 * x + 0.01 * noise, clip=True, max_size=7)
    assert model.expression_.size == 7 and list(model.constants_) == ["c0"]


def test_categories_and_filled_gaps_have_the_errors_of_least_squares():
    is_gap, kind = noise > 1, np.arange(len(x)) % 2
    table = np.column_stack([np.where(is_gap, np.nan, x), kind])
    found = described(
        '1.31*fill(x, 4.27) + 5.6*is_missing(x) + 0.43*(kind == "a")', table, [1.31, 5.6, 0.43]
    )
    slopes = np.column_stack([np.where(is_gap, 4.27, x), is_gap, kind == 0])
    squares = np.linalg.lstsq(slopes, 0.01 * noise, rcond=None)[1][0]
    variances = np.linalg.inv(slopes.T @ slopes).diagonal() * squares / (len(x) - 3)
    assert_allclose(found.parameters.covariance.standard_errors**2, variances, 0.01)


@pytest.mark.parametrize("sigma", [None, 1 + x / 10])
def test_errors_are_those_of_the_found_form(sigma):
    model = search(sigma=sigma)
    assert "y = c0*x0**2 - c1" in model.summary().splitlines()
    expected, covariance = curve_fit(
        lambda x, a, b: a * x**2 - b, x, y, sigma=sigma, absolute_sigma=sigma is not None
    )
    assert_allclose(list(model.constants_.values()), expected, rtol=0.01)
    assert_allclose(model.covariance_, covariance, rtol=0.1)
    assert "take the form of the formula as given" in words(model)


def test_relative_noise_reaches_errors_and_intervals():
    x = np.geomspace(1, 1_000, 40)[:, None]
    y = 7.31 * x[:, 0] * (1 + 0.03 * noise)
    model, given = search(x, y), FormulaRegressor("c0*x0", noise="relative").fit(x, y)
    assert model.standard_errors_ == pytest.approx(given.standard_errors_, rel=0.05)
    shares = np.diff(model.predict_interval(x))[:, 0] / model.predict(x)
    assert_allclose(shares, shares[0])


def test_intervals_are_wider_than_for_a_given_form_and_widen_away_from_the_data(model):
    new = [[5], [10], [15], [30]]
    given = FormulaRegressor(model.expression_, random_state=0).fit(X, y)
    found, known = (np.diff(fitted.predict_interval(new))[:, 0] for fitted in (model, given))
    assert (found > known).all() and (np.diff(found / known)[1:] > 0).all()


def test_select_switches_everything(model):
    other = pickle.loads(pickle.dumps(model)).select(0)
    assert other.constants_ != model.constants_
    assert other.covariance_.shape == (len(other.constants_),) * 2
    assert_allclose(other.predict_interval(X[:20]).mean(axis=1), other.predict(X[:20]))
    assert np.ptp(other.predict_interval(X[:1])) > 10 * np.ptp(model.predict_interval(X[:1]))
    assert str(model.expression_) in other.summary().partition("cannot rule out")[2]


def test_outliers_keep_their_numbers_when_rows_are_left_out():
    settings = {"validation_fraction": 0.2, "sample_weight": np.arange(len(x)) > 2}
    row = np.setdiff1d(np.arange(25, 40), search(**settings).validation_indices_)[0]
    spoiled = y + 25 * (np.arange(len(x)) == row)
    assert f"off: row {row} (" in words(search(y=spoiled, max_size=7, **settings))


def test_a_sample_gives_the_errors_of_a_long_table():
    rng = np.random.default_rng(1)
    X = rng.uniform(1, 3, (120_000, 1))
    model = search(X, 2.37 * X[:, 0] + rng.normal(size=len(X)), generations=1, max_size=3)
    assert model.standard_errors_["c0"] == pytest.approx((X**2).sum() ** -0.5, rel=0.05)
    assert "a sample of" in words(model)


@pytest.mark.parametrize(
    "loss", ["mae", "quantile", "huber", "canberra", lambda y, p, w: np.mean(w * (y - p) ** 2)]
)
def test_every_loss_has_errors_and_intervals(loss):
    own = {"quantile": 0.8} if loss == "quantile" else {}
    model = search(y=2.37 * x + 0.1 * noise, loss=loss, generations=1, max_size=3, **own)
    assert 0.5 < model.standard_errors_["c0"] / (0.1 * (x @ x) ** -0.5) < 4
    low, high = model.predict_interval(X).T
    assert np.mean((low < 2.37 * x + 0.1 * noise) & (2.37 * x + 0.1 * noise < high)) >= 0.85
    assert np.median(high - low) < 1 and "95% interval" in words(model)


def test_a_model_of_the_first_release_says_what_to_do():
    model = pickle.loads((FIXTURES / "format_1" / "SymbolicRegressor.pickle").read_bytes())
    assert not hasattr(model, "constants_")
    for use in (model.summary, lambda: model.predict_interval(X), lambda: model.covariance_):
        with pytest.raises(ValueError, match=r"earlier skgp.*Fit it again"):
            use()
