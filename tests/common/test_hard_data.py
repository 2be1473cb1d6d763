"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skgp import Expression
from tests.common.estimators import (
    After,
    crowd,
    every_estimator,
    formula,
    having,
    make_data,
    models_gaps,
    small,
    training_rows,
)

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["N", "E", "I", "gamma", "lambda", "a b", "a_b", "a%", "θ", "_x", 'say "x"', "it's\nlate"]


def through_python(expression, X):
    module = {}
    exec(expression.to_python(), module)
    return module["predict"](X)


def through_sympy(expression, X):
    symbols = [sympy.Symbol(name) for name in expression.feature_names]
    function = sympy.lambdify(symbols, expression.to_sympy(), dummify=True)
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*np.asarray(X).T), len(X))


def assert_exports_match(model, X):
    expression, expected, values = model.expression_, model.predict(X), np.asarray(X)
    parsed = Expression.parse(format(expression, ".17g"), expression.feature_names)
    assert_array_equal(Expression.from_json(expression.to_json()).predict(X), expected)
    for found in (
        through_python(expression, values),
        through_sympy(expression, values),
        parsed.predict(X),
        expression.simplify().predict(X),
    ):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-7 * np.abs(expected).max())


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@every_estimator
@pytest.mark.slow
def test_every_container_gives_the_result_of_float64(cls, tmp_path):
    X = np.random.default_rng(0).integers(50_000, 100_001, (40, 3)).astype(float)
    y = np.round(X[:, 0] * X[:, 1] / 1e5 + make_data(40)[1] * 1000)

    def memory_map(array):
        np.save(path := tmp_path / f"{array.ndim}.npy", array)
        return np.load(path, mmap_mode="r")

    holders = {
        "pandas": lambda a: pd.DataFrame(a).squeeze().set_axis(range(len(a), 0, -1)),
        "nullable": lambda a: pd.DataFrame(a).squeeze().astype("Int32"),
        "polars": lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
        "pyarrow": lambda a: pa.table(pd.DataFrame(a)) if a.ndim == 2 else pa.array(a),
        "list": np.ndarray.tolist,
        "object": lambda a: a.astype(object),
        "int32": lambda a: a.astype(np.int32),
        "float32": lambda a: a.astype(np.float32),
        "big-endian": lambda a: a.astype(">f8"),
        "fortran": np.asfortranarray,
        "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        "read-only": read_only,
        "memory map": memory_map,
        "writable": np.copy,
    }
    clean = small(cls, generations=2).fit(X, y)
    for name, hold in holders.items():
        held_X, held_y = hold(X), hold(y)
        model = clone(clean).fit(held_X, held_y)
        assert formula(model) == formula(clean), name
        assert_array_equal(model.predict(held_X), clean.predict(X), err_msg=name)
        assert_array_equal(np.asarray(held_X, float), X, err_msg=name)
        assert_array_equal(np.asarray(held_y, float), y, err_msg=name)


@every_estimator
def test_booleans_are_zeros_and_ones(cls):
    X, y = make_data()
    X, y = X > 1.5, y > 3
    assert formula(small(cls).fit(X, y)) == formula(small(cls).fit(X * 1.0, y * 1.0))


@every_estimator
def test_odd_column_names_stay_names(cls):
    values = np.random.default_rng(0).uniform(1, 2, (60, len(NAMES)))
    X, y = pd.DataFrame(values, columns=NAMES), values @ np.linspace(1, 2, len(NAMES))
    model = small(cls, generations=3).fit(X, y)
    assert model.expression_.feature_names == tuple(NAMES)
    assert formula(model) == formula(clone(model).fit(values, y))
    assert_exports_match(model, X)
    latex = model.expression_.to_latex()
    assert "\n" not in latex and "%" not in latex.replace(r"\%", "")
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[NAMES[::-1]])


def gaps_and_text():
    X, y = make_data(10)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    yield np.where(X > 2.5, np.nan, X), y, "NaN.*imputer"
    yield np.ma.masked_greater(X, 2.5), y, "NaN.*imputer"
    yield frame.assign(b=pd.array([1, None] * 5, "Int64")), y, "column 'b'.*imputer"
    yield pl.DataFrame({"a": y, "b": [1, None] * 5}), y, "column 'b'.*imputer"
    yield frame.assign(c="red"), y, "'c'.*text.*OneHotEncoder"
    yield frame.assign(c=pd.Categorical(["red"] * 10)), y, "'c'.*text.*OneHotEncoder"
    yield pl.DataFrame({"a": y, "c": ["red"] * 10}), y, "'c'.*text.*OneHotEncoder"
    yield [["red", 1]] * 10, y, "text.*OneHotEncoder"
    yield frame.assign(c=pd.cut(y, 3)), y, "'c' of X holds.*intervals"


def bad_inputs():
    X, y = make_data(10)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    yield np.where(X > 2.5, np.inf, X), y, "infinity.*imputer"
    yield frame.assign(c=pd.Timestamp("2020-01-01")), y, "'c'.*dates"
    days = pd.Series(pd.date_range("2020-01-01", periods=10))
    gappy, spans = days.mask(y > 3), days - days[0]
    for times in (days, gappy, spans, days.dt.tz_localize("UTC"), days.dt.date, days.dt.time):
        for hold in (pd.Series, pd.Categorical, pa.array, pl.Series, np.asarray, list):
            yield X, hold(times), "^y holds dates.*convert"
        for hold in (pd.DataFrame, pa.table, pl.DataFrame):
            yield hold(frame.assign(c=times)), y, "'c' of X holds dates"
    for odd in (
        days.astype("category"),
        days.dt.to_period(),
        pd.interval_range(0, 10),
    ):
        yield frame.assign(c=odd), y, "'c' of X holds dates"
    yield pa.table({"a": y, "c": pa.array(days).dictionary_encode()}), y, "'c' of X holds dates"
    yield [[day] for day in days.to_numpy()], y, "X holds dates"
    yield X, pd.Series([1.0, pd.NA] * 5, dtype=object), "y.*(missing|NaN).*Drop"
    yield X, [1.0, pd.NA] * 5, "y holds missing.*Drop"
    yield sparse.csr_array(X), y, "Sparse.*toarray"
    yield X[:0], y[:0], "0 sample"
    yield X[:, :0], y, "0 feature"
    yield X[:, 0], y, "Reshape your data"
    yield X, np.where(y > 3, np.nan, y), "y contains NaN.*Drop"
    yield X, ["high"] * 10, "y holds text"
    yield X, X[:, :2], "MultiOutputRegressor"
    yield X, y[:-1], "inconsistent numbers of samples"


@every_estimator
def test_bad_data_is_refused_before_any_search(cls):
    model = small(cls, callbacks=[After(0, lambda: pytest.fail("The search began."))])
    for X, y, message in [*bad_inputs(), *(() if models_gaps(cls) else gaps_and_text())]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(X, y)
        with pytest.raises(NotFittedError):
            model.predict(X)


@every_estimator
def test_gaps_and_categories_are_modelled_or_pointed_out(cls):
    X, y = make_data()
    frame = pd.DataFrame({"a": X[:, 0], "zone": pd.Categorical(np.arange(60) % 3)})
    if models_gaps(cls):
        for X, y, _ in gaps_and_text():
            assert np.isfinite(small(cls, generations=1).fit(X, y).predict(X)).all()
    else:
        with pytest.warns(UserWarning, match="'zone' is categorical.*labels as numbers"):
            model = small(cls).fit(frame, y)
        assert model.expression_ == clone(model).fit(frame.astype(float), y).expression_


@pytest.mark.parametrize("scaling", [True, False])
@every_estimator
def test_a_constant_target_gives_that_constant(cls, scaling):
    X, _ = make_data()
    for value in (0.0, 0.1, -3e30):
        model = small(cls, linear_scaling=scaling).fit(X, np.full(len(X), value))
        assert (model.expression_.size, model.stop_reason_) == (1, "exact")
        assert_array_equal(model.predict(10 * X), value)


@every_estimator
def test_degenerate_tables_give_a_finite_model(cls):
    X, y = make_data()
    tables = {
        "zeros": (0 * X, y),
        "a zero column": (X * [0, 1, 1], y),
        "duplicates": (X[:, [2, 2, 2]], y),
        "one feature": (X[:, :1], y),
        "two rows": (X[:2], y[:2]),
        "wide": (np.random.default_rng(0).normal(size=(5, 200)), y[:5]),
    }
    for name, (features, target) in tables.items():
        model = small(cls).fit(features, target)
        rows = training_rows(model, len(target))
        errors = (model.predict(features) - target)[rows]
        assert np.sqrt(np.mean(errors**2)) <= target[rows].std() + 1e-9, name


@every_estimator
def test_the_scale_of_the_target_does_not_matter(cls):
    X, _ = make_data()
    product = X[:, 0] * X[:, 1]

    def score(y):
        return small(cls, **crowd(cls)).fit(X, y).score(X, y)

    assert score(product) > 0.8
    assert score(1e25 * product) == pytest.approx(score(product), abs=0.01)
    assert score(1e-25 * product) == pytest.approx(score(product), abs=0.01)
    assert score(1e9 + X[:, 0]) > 0.999999


@every_estimator
def test_no_threshold_hides_a_small_denominator(cls):
    X = np.random.default_rng(0).uniform(1e-4, 7e-4, (60, 2))
    y, settings = X[:, 0] / X[:, 1], {"function_set": ["div"], "const_range": None} | crowd(cls)
    model = small(cls, **settings).fit(X, y)
    assert model.predict([[6e-4, 2e-4]]) == pytest.approx([3], rel=1e-9)


@pytest.mark.parametrize("guard", [True, False])
@every_estimator
def test_overflowing_operators_give_finite_models_and_no_warning(cls, guard):
    X = np.arange(100.0)[:, None]
    model = small(cls, function_set=["exp", "pow", "log", "mul", "add"], interval_guard=guard)
    model.fit(X, X[:, 0] ** 1.5 + make_data(100)[1])
    X = X[training_rows(model, 100)]
    for expression in [model.expression_, *(entry.expression for entry in model.pareto_front_)]:
        assert np.isfinite(through_python(expression, X)).all()


@every_estimator
def test_predictions_far_from_the_training_rows_are_finite_and_row_wise(cls):
    X = np.linspace(1, 2, 40)[:, None]
    model = small(cls, function_set=["mul", "div", "log", "exp", "sqrt", "add"])
    model.fit(X, np.exp(X[:, 0] ** 2) + 1 / X[:, 0])
    asked = np.array([[0], [-1], [1e300], [1.5]])
    warnings.filterwarnings("ignore", "The formula (is not finite|leaves its limits)")
    together = model.predict(asked)
    assert np.isfinite(together).all()
    assert np.isfinite(list(model.staged_predict(asked))).all()
    assert_array_equal(together, [model.predict([row])[0] for row in asked])


LOSSES = {
    "rmse": lambda y, p, w: np.sqrt(np.average((y - p) ** 2, weights=w)),
    "mae": lambda y, p, w: np.average(np.abs(y - p), weights=w),
    "canberra": lambda y, p, w: np.average(np.abs(y - p) / (np.abs(y) + np.abs(p)), weights=w),
    "own": lambda y, p, w: np.average(np.abs(y - p) ** 3, weights=w),
}


@pytest.mark.parametrize("loss", LOSSES)
@every_estimator
def test_the_front_reports_the_weighted_losses_of_its_expressions(cls, loss):
    (X, y), weights = make_data(), np.random.default_rng(0).uniform(0.1, 3, 60)
    model = small(cls, loss=LOSSES[loss] if loss == "own" else loss).fit(X, y, weights)
    rows, front = training_rows(model, 60), model.pareto_front_
    assert (np.diff([(entry.size, -entry.loss) for entry in front], axis=0) > 0).all()
    for entry in front:
        found = LOSSES[loss](y[rows], entry.expression.predict(X[rows]), weights[rows])
        assert (entry.size, entry.loss) == (entry.expression.size, pytest.approx(found))


@every_estimator
def test_exports_keep_the_guards_that_fired(cls):
    X = np.random.default_rng(0).integers(-3, 4, (80, 2)).astype(float)
    y = Expression.parse("sqrt(x0) + log(x1) + x1/x0", ["x0", "x1"]).predict(X)
    model = small(cls, function_set=["div", "log", "sqrt", "add"], interval_guard=False).fit(X, y)
    assert model.expression_.to_python() != model.expression_.to_python(guards="none")
    assert_exports_match(model, X)


@every_estimator
def test_weights_decide_which_rows_the_model_follows(cls):
    X, _ = make_data(120)
    heavy = np.arange(120) % 2 == 0
    y, weights = np.where(heavy, 2 * X[:, 0], 10 - 3 * X[:, 1]), np.where(heavy, 1e6, 1.0)
    settings = {"optimize_constants": True} if "optimize_constants" in cls().get_params() else {}
    settings |= crowd(cls)
    pipeline = Pipeline([("same", FunctionTransformer()), ("gp", small(cls, **settings))])
    assert pipeline.fit(X, y, gp__sample_weight=weights).score(X[heavy], y[heavy]) > 0.999
    assert formula(pipeline[-1]) == formula(small(cls, **settings).fit(X, y, weights))


@every_estimator
def test_a_row_of_weight_zero_has_no_effect(cls):
    X, y = make_data()
    with_outlier = np.vstack([[0, -1e9, 1e9], X]), np.append(1e12, y), np.append(0, np.ones(60))
    model = small(cls, clip=True)
    assert clone(model).fit(*with_outlier).expression_ == model.fit(X, y).expression_
    for weights, message in [(0 * y, "all zero"), (-np.ones(60), "Negative"), (y[1:], "shape")]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, weights)


@having("max_depth")
def test_a_chain_5000_deep(cls):
    X, _ = make_data(20)
    chain = Expression.parse("sin(" * 5000 + "x0" + ")" * 5000, ["x0", "x1", "x2"])
    settings = {"initial_expressions": [chain], "max_depth": None, "population_size": 4}
    model = pickle.loads(pickle.dumps(small(cls, **settings).fit(X, y := chain.predict(X))))
    assert model.expression_.depth >= 5000
    assert_allclose(model.expression_.without_limits().predict(X), y)
    parsed = Expression.parse(format(model.expression_, ".17g"), ["x0", "x1", "x2"])
    assert_allclose(parsed.predict(X), y)
    with pytest.raises(ValueError, match="100"):
        model.expression_.to_sympy()
