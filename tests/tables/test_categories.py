"""Categories and gaps inside the formula."""

import pickle
import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgp import Expression, SymbolicRegressor
from skgp import _operators as op
from tests.common.estimators import assert_same_run
from tests.common.test_stored import modules_named_in

pytestmark = pytest.mark.filterwarnings("error")
REGIONS = ["north", "east", "south", "west", "o'hare", "hills"]


def make_table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    age, size, region = rng.uniform(20, 60, n), rng.uniform(1, 3, n), rng.choice(REGIONS, n)
    is_gap = rng.random(n) < 0.2
    truth = np.where(is_gap, 7, 0.1 * age) + size + 2 * np.isin(region, ["north", "o'hare"])
    X = pd.DataFrame({"age": np.where(is_gap, np.nan, age), "size": size, "region": region})
    return X, truth + rng.normal(0, 0.2, n), truth


def short(**parameters):
    return SymbolicRegressor(**{"generations": 8, "random_state": 0} | parameters)


X, y, TRUTH = make_table()


@pytest.fixture(scope="module")
def model():
    return short(generations=30).fit(X, y)


def test_the_formula_names_the_group_and_the_gap(model):
    text = str(model.expression_)
    assert '(region in ("north", "o\'hare"))' in text
    assert "is_missing(age)" in text and "fill(age, " in text
    new, _, truth = make_table(seed=1)
    assert np.abs(model.predict(new) - truth).mean() < 0.05
    assert_allclose(model.predict_terms(new).sum(axis=1), model.predict(new))


def test_text_json_and_sql_give_the_predictions(model):
    expression, expected = model.expression_, model.predict(X)
    assert_allclose(Expression.parse(format(expression, ".17g"), X.columns).predict(X), expected)
    assert_array_equal(Expression.from_json(expression.to_json()).predict(X), expected)
    assert_array_equal(list(model.staged_predict(X))[-1], expected)
    connection = sqlite3.connect(":memory:")
    X.to_sql("t", connection)
    found = connection.execute(f"SELECT {expression.to_sql('sqlite')} FROM t").fetchall()
    connection.close()
    assert_allclose(np.ravel(found), expected)


@pytest.mark.slow
def test_every_container_gives_one_result():
    polars = pl.from_pandas(X)
    tables = [
        X.astype({"region": object}),
        X.astype({"region": "string", "age": "Float64"}),
        X.assign(region=pd.Categorical(X.region, [*REGIONS, "unused"])),
        polars,
        polars.with_columns(pl.col("region").cast(pl.Categorical)),
        polars.with_columns(pl.col("region").cast(pl.Enum(REGIONS))),
        pa.table(X),
        X.to_numpy(),
        X.to_numpy().tolist(),
    ]
    plain = short(generations=1).fit(X, y)
    for table in tables:
        assert_array_equal(clone(plain).fit(table, y).predict(table), plain.predict(X))


@pytest.mark.slow
def test_numeric_labels_are_never_arithmetic():
    codes = np.arange(300) % 6
    frame, target = pd.DataFrame({"a": X["size"][:300], "zone": codes}), codes + y[:300] / 10
    ways = [["zone"], [1], [False, True], np.array([1])]
    models = [short(generations=3, categorical_features=way).fit(frame, target) for way in ways]
    models.append(short(generations=3).fit(frame.astype({"zone": "category"}), target))
    assert len({model.expression_ for model in models}) == 1
    assert all(1 not in member._formula.numeric_columns() for member in models[0].population_)
    assert "zone" in str(models[0].expression_)


def test_a_test_is_only_ever_a_factor(model):
    uses = set()
    for member in model.population_:
        stack = []
        for code in member._codes.tolist():
            first = len(stack) - op.arity(code)
            tests = (i for i, below in enumerate(stack[first:]) if below in (op.IN, op.IS_MISSING))
            uses |= {(code, place) for place in tests}
            stack[first:] = [code]
    assert uses and uses <= {(op.MUL, 0), (op.MUL, 1), (op.DIV, 0)}


def test_an_unseen_label_fails_every_test_and_a_new_gap_is_the_median(model):
    row = pd.DataFrame({"age": [30.0], "size": [2.0], "region": ["west"]})
    others = pd.concat([row, row.assign(region="mars"), row.assign(region=None)])
    tested = Expression.parse('size + 2*(region in ("north", "hills"))', list(X))
    assert_array_equal(tested.predict(others), [2, 2, 2])
    assert np.ptp(model.predict(others)[1:]) == 0
    at_median = model.predict(row.assign(size=X["size"].median()))
    assert model.predict(row.assign(size=np.nan)) == pytest.approx(at_median, abs=0.01)


@pytest.mark.slow
def test_ids_and_labels_of_noise_earn_nothing():
    rng = np.random.default_rng(0)
    table, target, _ = make_table(2000)
    table = table.assign(id=[f"k{i}" for i in range(2000)], shop=rng.integers(100, size=2000))
    model = short(generations=5, categorical_features=["region", "id", "shop"]).fit(table, target)
    assert model.expression_._formula.columns() == [0, 1, 2]
    assert b"k1999" not in pickle.dumps(model)


@pytest.mark.parametrize("max_size", [5, 9, 16])
def test_max_size_counts_labels_and_fills(max_size):
    model = short(generations=3, max_size=max_size).fit(X, y)
    assert_array_equal(model.population_.sizes, [member.size for member in model.population_])
    assert 1 < model.population_.sizes.max() <= max_size
    assert max(entry.size for entry in model.pareto_front_) <= max_size


@pytest.mark.slow
def test_a_warm_start_and_a_pickle_keep_the_encoding():
    stored = pickle.dumps(short(generations=3, warm_start=True).fit(X, y))
    assert {name for name in modules_named_in(stored) if "numpy" not in name} == {"skgp"}
    resumed = pickle.loads(stored).set_params(generations=8).fit(X, y)
    assert_same_run(resumed, short().fit(X, y))
    other = X.assign(region=X.region.replace("east", "mars"), size=X["size"].mask(X.index < 5))
    assert resumed.set_params(generations=9).fit(other, y).score(X, y) > 0.95


def test_measurements_as_text_stay_numbers():
    numbers = X[["size"]].round(2)
    expected = short(generations=1).fit(numbers, y).expression_
    assert short(generations=1).fit(numbers.astype(str), y).expression_ == expected


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (["colour"], "'colour', which is neither"),
        ([3], "from 0 to 2"),
        ([True], "needs 3 values"),
        (None, "'region' of X must hold numbers"),
    ],
)
def test_a_wrong_list_of_categories_is_refused(wanted, message):
    with pytest.raises(ValueError, match=message):
        short(categorical_features=wanted).fit(X, y)
