"""``compare_fits``, against the textbook's formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import Ridge

from skgp import FormulaRegressor, SymbolicRegressor, compare_fits

X = np.linspace(1, 10, 20)[:, None]
y = 1 + 2 * X[:, 0] + 0.04 * X[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.5, 20)
counts = np.random.default_rng(0).poisson(y)
LINE = "a + b*x0"
CUBIC = "a + b*x0 + c*x0**2 + d*x0**3"


def fit(formula, X=X, y=y, sigma=None, noise="constant", **parameters):
    model = FormulaRegressor(formula, noise=noise, random_state=0, **parameters)
    return model.fit(X, y, sigma=sigma)


def both(**settings):
    fits = {"line": fit(LINE, **settings), "cubic": fit(CUBIC, **settings)}
    return compare_fits(fits), *fits.values()


def squares(model):
    return np.sum((y - model.predict(X)) ** 2)


def test_the_table_has_akaikes_weights_with_the_likeliest_first():
    compared, line, cubic = both()
    aicc = {"line": line.aic_ + 2 * 3 * 4 / 16, "cubic": cubic.aic_ + 2 * 5 * 6 / 14}
    table = pickle.loads(pickle.dumps(compared)).summary()
    assert table["name"] == sorted(aicc, key=aicc.get)
    assert_allclose(table["aicc"], sorted(aicc.values()))
    assert_allclose(table["weight"], special.softmax(np.divide(table["aicc"], -2)))
    assert sorted(table["n_constants"]) == [2, 4] and line.bic_ in table["bic"]
    assert f"{line.log_likelihood_:.2f}" in str(compared)


def test_an_estimated_scale_gives_the_extra_sum_of_squares():
    compared, line, cubic = both()
    f = (squares(line) / squares(cubic) - 1) * 16 / 2
    statistic, df, p_value = compared.test("line", "cubic")
    assert df == (2, 16)
    assert_allclose([statistic, p_value], [f, stats.f.sf(f, 2, 16)])


def test_a_known_scale_gives_the_likelihood_ratio():
    compared, line, cubic = both(sigma=0.5)
    gain = (squares(line) - squares(cubic)) / 0.25
    assert_allclose(compared.test("line", "cubic"), [gain, 2, stats.chi2.sf(gain, 2)])
    compared, line, cubic = both(y=counts, loss="poisson")
    logs = [stats.poisson.logpmf(counts, model.predict(X)).sum() for model in (line, cubic)]
    assert_allclose(compared.test("line", "cubic")[:2], [2 * (logs[1] - logs[0]), 2])


def test_overdispersed_counts_are_no_more_evidence_in_a_smaller_unit():
    tests = [both(y=k * counts, loss="poisson")[0].test("line", "cubic") for k in (20, 200)]
    assert tests[0].df == (2, 16)
    assert_allclose(tests[0].p_value, tests[1].p_value, rtol=1e-4)


def test_errors_that_replicates_share_invent_no_effect():
    rng = np.random.default_rng(0)
    doses = np.repeat(np.linspace(1, 10, 12), 6)[:, None]
    p_values = []
    for _ in range(8):
        levels = doses[:, 0] + np.repeat(rng.normal(size=12), 6) + rng.normal(0, 0.1, 72)
        p_values.append(both(X=doses, y=levels, noise="auto")[0].test("line", "cubic").p_value)
    assert np.median(p_values) > 0.1


def test_the_same_rows_may_be_in_another_order_or_have_other_features():
    fits = {
        "line": fit(LINE),
        "reversed": fit(LINE, X[::-1], y[::-1]),
        "found": SymbolicRegressor(generations=2, random_state=0).fit(X, y),
        "logarithm": fit(LINE, np.log(X)),
    }
    assert compare_fits(fits).summary()["name"][-1] == "logarithm"


@pytest.mark.parametrize("rows", [(X[1:], y[1:]), (X, np.log(y)), (X, y[::-1])])
def test_different_rows_are_an_error(rows):
    with pytest.raises(ValueError, match="'a' and 'b' were fitted to different rows"):
        compare_fits({"a": fit(LINE), "b": fit(LINE, *rows)})


def test_what_cannot_be_compared_is_named():
    line = fit(LINE, y=counts)
    for other, message in [
        (fit(LINE, y=counts, loss="poisson"), "counts"),
        (fit(LINE, y=counts, loss="huber"), "needs a likelihood"),
        (fit(LINE, y=X[:, 0]), "exactly"),
        (FormulaRegressor(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare_fits({"a": line, "b": other})
    with pytest.raises(TypeError, match="'b' is a Ridge"):
        compare_fits({"a": line, "b": Ridge()})
    with pytest.raises(ValueError, match="two or more"):
        compare_fits([line, line])


def test_what_cannot_be_tested_is_named():
    fits = {"line": fit(LINE), "cubic": fit(CUBIC), "relative": fit(CUBIC, noise="relative")}
    compared = compare_fits(fits | {"poor": fit("a + b/x0 + c/x0**2")})
    for names, message in [
        (("cubic", "line"), "simpler fit first"),
        (("line", "other"), "No fit is named 'other'"),
        (("line", "relative"), "differ in their"),
        (("line", "poor"), "fits worse"),
    ]:
        with pytest.raises(ValueError, match=message):
            compared.test(*names)
