"""clip="auto" holds the formulas that are not meant to extrapolate, and changes no search."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skgp
from skgp import Expression, FormulaRegressor, StandardGPRegressor, SymbolicRegressor
from skgp._estimators.core.deferred import WAITING

pytestmark = pytest.mark.filterwarnings("ignore:The formula leaves its limits")
CLASSES = (getattr(skgp, name) for name in skgp.__all__ if name.endswith("Regressor"))
REGRESSORS = [cls for cls in CLASSES if "clip" in cls().get_params()]


def table(n=200, seed=0):
    """Many small effects, and so no law."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 2, (n, 12))
    return X, X @ rng.uniform(1, 2, 12) + 3 * X[:, 0] * X[:, 1] + rng.normal(0, 0.5, n)


X, Y = table()
FAR = np.vstack([X[:5], 40 * X[:5], -40 * X[:5], X[:12] + 1e4 * np.eye(12)])


def small(cls, **settings):
    sizes = {"population_size": 40} if "population_size" in cls().get_params() else {}
    return cls(generations=4, random_state=0, **sizes | settings)


def given(text, x, y, **settings):
    """A fit whose model is that very formula."""
    model = StandardGPRegressor(
        initial_expressions=[text],
        population_size=1,
        generations=0,
        linear_scaling=False,
        interval_guard=False,
        **settings,
    )
    return model.fit(np.reshape(x, (len(y), -1)), y)


def noisy(text, x):
    values = Expression.parse(text, ["x0"]).predict(x[:, None])
    return values + 0.2 * values.std() * np.resize([1, -1], len(x))


@pytest.fixture(scope="module")
def symbolic():
    model = small(SymbolicRegressor).fit(X, Y)
    assert model.expression_.limits
    return model


@pytest.mark.parametrize("cls", REGRESSORS)
def test_the_search_and_its_losses_are_those_without_limits(cls):
    auto = small(cls).fit(X, Y)
    free = small(cls, clip=False).fit(X, Y)
    assert auto.expression_.without_limits() == free.expression_
    assert_array_equal(auto.history_["best_loss"], free.history_["best_loss"])
    rows = np.delete(X, auto.validation_indices_ if cls().validation_fraction else [], axis=0)
    for one, other in zip(auto.pareto_front_, free.pareto_front_, strict=True):
        assert (one.size, one.loss) == (other.size, other.loss)
        assert_array_equal(one.expression.predict(rows), other.expression.predict(rows))
    for one, other in zip(auto.staged_predict(rows), free.staged_predict(rows), strict=True):
        assert_allclose(one, other, 1e-9)


@pytest.mark.parametrize("cls", REGRESSORS)
def test_every_stage_of_a_held_model_is_held(cls):
    model = small(cls).fit(X, Y)
    model.expression_ = model.expression_._with_limits(model.expression_.limits or (0.0, 50.0))
    stages = list(pickle.loads(pickle.dumps(model)).staged_predict(FAR))
    assert len(stages) == len(model.history_["best_loss"])
    assert_array_equal(stages[-1], model.predict(FAR))
    assert 0 <= np.min(stages) <= np.max(stages) <= 2 * Y.max()


@pytest.mark.parametrize(
    ("low", "high", "limits"),
    [(4, 6, (3, 7)), (1, 9, (0, 13)), (0, 8, (0, 12)), (-9, -1, (-13, 0)), (-1, 3, (-3, 5))],
)
def test_the_range_is_widened_by_half_and_keeps_its_sign(low, high, limits):
    x = np.linspace(0, 1, 40)
    model = given(f"{low} + {high - low}*x0**9", x, low + (high - low) * x)
    assert model.expression_.limits == limits
    with pytest.warns(RuntimeWarning, match="leaves its limits"):
        assert_array_equal(model.predict([[-50], [50]]), limits)


def test_the_limits_include_the_training_predictions():
    x = np.linspace(0, 1, 40)
    assert given("10*x0**9 - 2", x, x).expression_.limits == (-2, 8)


def test_a_target_near_the_end_of_the_floats_gets_finite_limits():
    x = np.linspace(0, 1, 40)
    expression = given("1.5e308*x0**9", x, 1.5e308 * x).expression_
    assert expression.limits == (0, np.finfo(float).max)
    assert Expression.from_json(expression.to_json()) == expression


@pytest.mark.parametrize("cls", [SymbolicRegressor, StandardGPRegressor, skgp.NSGA2Regressor])
def test_a_square_extrapolates(cls):
    x = np.linspace(1, 2, 30)[:, None]
    assert_allclose(cls(random_state=0).fit(x, x[:, 0] ** 2).predict([[5]]), 25)


def test_a_noisy_law_extrapolates_however_steep():
    x = np.linspace(0, 3, 60)
    y = np.exp(2 * x) * np.random.default_rng(0).normal(1, 0.02, 60)
    model = SymbolicRegressor(random_state=0).fit(x[:, None], y)
    assert_allclose(model.predict([[4]]), np.exp(8), 0.2)


EVEN = np.linspace(1, 2, 50)


@pytest.mark.parametrize(
    ("text", "x", "is_held"),
    [
        *((text, EVEN, False) for text in ("3*x0 + 1", "x0**2", "1/x0", "log(x0)", "sin(3*x0)")),
        ("3*x0 + 1", EVEN[::7], False),
        ("sqrt(x0)", EVEN - 1, False),
        *((text, EVEN, True) for text in ("1/(2.05 - x0)", "1/(x0 - 1.5)", "tan(x0)")),
        ("1/x0", EVEN - 0.98, True),
        ("exp(8*x0)", EVEN, True),
        ("3*x0 + 1", np.append(EVEN, 30), True),
        ("max(x0, 1.5)", EVEN, True),
        ("x0" + " + x0" * 7, EVEN, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_loose_fit_is_free_only_if_short_and_smooth(text, x, is_held):
    assert bool(given(text, x, noisy(text, x)).expression_.limits) == is_held


def test_a_close_fit_is_free_unless_it_may_have_memorised_the_rows():
    text = " + ".join(f"{1 / k}*x0**{k}" for k in range(1, 7))
    truth = Expression.parse(text, ["x0"])
    for x, is_held in (EVEN, False), (EVEN[::9], True), (np.tile(EVEN[::9], 20), True):
        y = truth.predict(x[:, None]) + np.resize([1e-5, -1e-5, 0], len(x))
        assert bool(given(text, x, y).expression_.limits) == is_held


def test_meeting_one_outlier_is_no_close_fit():
    x = np.append(EVEN, 40)
    y = np.append(np.random.default_rng(0).normal(8, 9, 50), 40**5)
    model = given("x0**5", x, y)
    assert model.score(x[:, None], y) > 0.999999
    assert model.expression_.limits


def test_true_false_and_the_papers_give_no_limits():
    clipped = small(StandardGPRegressor, clip=True).fit(X, Y)
    assert clipped.expression_.limits is None
    assert Y.min() <= clipped.predict(FAR).min() <= clipped.predict(FAR).max() <= Y.max()
    assert StandardGPRegressor.from_paper("measures").clip is False
    assert skgp.SSHCRegressor.from_paper("alignment").clip is False


def test_select_brings_the_limits_of_its_entry(symbolic):
    model = pickle.loads(pickle.dumps(symbolic))
    assert model.pareto_front_[0].expression.limits is None
    for record in [*model.pareto_front_, *model.rivals_]:
        assert model.select(record).expression_.limits == record.expression.limits
        assert_array_equal(list(model.staged_predict(FAR))[-1], record.expression.predict(FAR))


@pytest.mark.parametrize(("loss", "link"), [("rmse", np.asarray), ("gamma", np.log)])
def test_explanations_sum_to_the_held_prediction_and_terms_to_the_formula(loss, link):
    model = small(SymbolicRegressor, loss=loss).fit(X, Y)
    rows = np.vstack([X[:3], 3 * X[:3]])
    y_pred = model.predict(rows)
    assert y_pred.max() == model.expression_.limits[1]
    assert_allclose(model.explain(rows).sum(axis=1) + model.baseline_, link(y_pred))
    free = model.expression_.without_limits().predict(rows)
    assert_allclose(model.predict_terms(rows).sum(axis=1), link(free))


def test_the_front_still_waits():
    model = small(SymbolicRegressor).fit(X, Y)
    model.predict(FAR)
    list(model.staged_predict(FAR))
    assert WAITING in vars(model)


@pytest.mark.parametrize("cls", [SymbolicRegressor, StandardGPRegressor])
def test_a_warm_start_takes_its_limits_from_the_new_rows(cls):
    model = small(cls, warm_start=True).fit(X, Y)
    model.set_params(generations=8).fit(X, Y + 1000)
    assert model.expression_.limits[0] > 900
    assert model.set_params(clip=False, generations=9).fit(X, Y).expression_.limits is None


def test_a_held_expression_is_given_as_its_formula_alone(symbolic):
    held = symbolic.expression_
    for cls in SymbolicRegressor, StandardGPRegressor:
        one, other = (
            small(cls, initial_expressions=[seed], max_size=200).fit(X, Y + 1000).expression_
            for seed in (held, held.without_limits())
        )
        assert one == other
    refitted = FormulaRegressor(formula=held).fit(X, 1000 * Y)
    assert refitted.expression_.limits is None
    assert refitted.score(X, 1000 * Y) > 0.8
