"""A table in unusual types gives the model and the predictions of the same table in plain ones."""

import pickle
from decimal import Decimal
from enum import Enum, StrEnum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import skgp
from skgp import Expression

pytestmark = pytest.mark.filterwarnings("error")
N = 40
rng = np.random.default_rng(0)
# Eighths are exact in every type of number.
TIME = np.arange(1, N + 1) / 8
DOSE = rng.integers(8, 40, N) / 8
GROUP = np.resize(["a", "b"], N).astype(object)
y = 2 * DOSE + TIME + 5 * (GROUP == "a") + rng.integers(4, size=N) / 8
GAPPY = np.where(np.arange(N) % 7 == 3, np.nan, DOSE)

QUICK = {"generations": 0, "function_set": ("add", "sub", "mul"), "random_state": 0}
MODELS = {
    "standard": skgp.StandardGPRegressor(population_size=50, **QUICK),
    "climber": skgp.SSHCRegressor(n_neighbors=10, **QUICK),
    "regressor": skgp.SymbolicRegressor(**QUICK),
    "regressor without text": skgp.SymbolicRegressor(**QUICK),
    "classifier": skgp.SymbolicClassifier(**QUICK),
    "transformer": skgp.SymbolicTransformer(**QUICK),
    "formula": skgp.FormulaRegressor("a[group]*dose + b*time", random_state=0),
    "dynamics": skgp.DynamicsRegressor(
        equations={"y0": "k*dose"}, time="time", run="group", random_state=0
    ),
}
NUMBERS_ONLY = "standard", "climber"
WITHOUT_TEXT = *NUMBERS_ONLY, "regressor without text"
WITH_GAPS = "regressor", "regressor without text", "classifier", "transformer"
every_model = pytest.mark.parametrize("kind", MODELS)


def frame(kind, hold=pd.DataFrame, **changes):
    columns = {"time": TIME, "dose": DOSE, "group": GROUP.tolist()} | changes
    return hold({k: v for k, v in columns.items() if k != "group" or kind not in WITHOUT_TEXT})


def target(kind):
    # Classes that overlap are quicker to fit.
    return (y > np.median(y)) ^ (np.arange(N) % 9 == 0) if kind == "classifier" else y


def outputs(model, X):
    if hasattr(model, "transform"):
        return model.transform(X)
    return getattr(model, "predict_proba", model.predict)(X)


def formula_of(model):
    if isinstance(model, skgp.DynamicsRegressor):
        return model.equations_["y0"]
    return model.components_[0] if hasattr(model, "transform") else model.expression_


def assert_same_model(kind, X, plain, **parameters):
    model = clone(MODELS[kind]).set_params(**parameters)
    expected = clone(model).fit(plain, target(kind))
    model.fit(X, target(kind))
    formula = formula_of(model)
    assert formula == formula_of(expected)
    for fitted, table in (model, X), (model, plain), (expected, X):
        assert_array_equal(outputs(fitted, table), outputs(expected, plain))
    if kind != "dynamics":
        assert_array_equal(formula.predict(X), formula.predict(plain))
    return model


class Column(StrEnum):
    TIME = "time"
    DOSE = "dose"
    GROUP = "group"


# Its str() is "Mixed.TIME".
Mixed = Enum("Mixed", {column.name: column.value for column in Column}, type=str)
NAMES = {
    "StrEnum": Column,
    "Enum of str": Mixed,
    "NumPy": np.str_,
    "only one": lambda name: Column(name) if name == "dose" else name,
}


@pytest.mark.slow
@pytest.mark.parametrize("name_type", NAMES)
@every_model
def test_names_of_a_subclass_of_str_are_their_text(kind, name_type):
    plain, X = frame(kind), frame(kind)
    # As pandas holds them without pyarrow.
    X.columns = pd.Index([NAMES[name_type](name) for name in plain], dtype=object)
    model = assert_same_model(kind, X, plain)
    assert list(model.feature_names_in_) == list(plain)
    assert {*map(type, model.feature_names_in_)} == {str}
    assert type(X.columns[1]) is not str
    with pytest.raises(ValueError, match="same order"):
        outputs(model, X.iloc[:, ::-1])
    formula = Expression.parse("dose/time", X.columns)
    assert_array_equal(formula.predict(X), DOSE / TIME)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", ["standard", "regressor", "formula", "dynamics"])
def test_the_names_of_every_frame_are_checked(kind, hold):
    columns = frame(kind, dict)
    model = clone(MODELS[kind]).fit(hold(columns), y)
    assert list(model.feature_names_in_) == list(columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(hold(dict(reversed(columns.items()))))
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- TIME\n.*missing:\n- time\n"):
        model.predict(hold({name.replace("time", "TIME"): v for name, v in columns.items()}))
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        model.predict(frame(kind).to_numpy())
    with pytest.raises(TypeError, match="all input features have string names"):
        model.fit(frame(kind).rename(columns={"dose": 1}), y)


def test_the_states_of_a_system_can_be_named_so():
    states = pd.DataFrame({"group": y}).set_axis(pd.Index([Mixed.GROUP], dtype=object), axis=1)
    model = skgp.DynamicsRegressor(equations={"group": "k"}, random_state=0)
    for held in states, states.iloc[:, 0]:
        assert list(model.fit(TIME[:, None], held).equations_) == ["group"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind not in WITHOUT_TEXT])
def test_labels_of_a_subclass_of_str_are_their_text(kind):
    Group = Enum("Group", {"A": "a", "B": "b"}, type=str)
    X = frame(kind, group=pd.Series(map(Group, GROUP), dtype=object))
    # A local class cannot be pickled.
    assert pickle.dumps(assert_same_model(kind, X, frame(kind)))


def decimals(values):
    return [None if np.isnan(value) else Decimal(str(value)) for value in values]


def arrow_decimals(values):
    return pa.array(decimals(values), pa.decimal128(9, 3))


NUMBERS = {
    "longdouble": (pd.DataFrame, lambda v: v.astype(np.longdouble)),
    "longdouble objects": (
        pd.DataFrame,
        lambda v: pd.Series(list(v.astype(np.longdouble)), dtype=object),
    ),
    "float16": (pd.DataFrame, lambda v: v.astype(np.float16)),
    "pandas decimal": (pd.DataFrame, lambda v: pd.arrays.ArrowExtensionArray(arrow_decimals(v))),
    "pyarrow decimal": (pa.table, arrow_decimals),
    "polars decimal": (pl.DataFrame, lambda v: pl.Series(arrow_decimals(v))),
}


@pytest.mark.parametrize("number_type", NUMBERS)
@every_model
def test_any_type_of_number_is_a_float_and_its_null_a_gap(kind, number_type):
    hold, convert = NUMBERS[number_type]
    gappy = frame(kind, hold, dose=convert(GAPPY))
    if kind in WITH_GAPS:
        assert_same_model(kind, gappy, frame(kind, dose=GAPPY))
        return
    model = assert_same_model(kind, frame(kind, hold, dose=convert(DOSE)), frame(kind))
    for action in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match=r"NaN.*'dose'|'dose'.*NaN"):
            action(gappy)


@pytest.mark.parametrize("number_type", NUMBERS)
@pytest.mark.parametrize("kind", ["standard", "regressor", "transformer", "formula", "dynamics"])
def test_the_target_can_have_those_types(kind, number_type):
    hold, convert = NUMBERS[number_type]
    X, model = frame(kind), clone(MODELS[kind])
    expected = formula_of(model.fit(X, y))
    assert formula_of(model.fit(X, hold({"y0": convert(y)})["y0"])) == expected
    gappy = hold({"y0": convert(y + 0 * GAPPY)})["y0"]
    if kind == "dynamics":
        assert formula_of(model.fit(X, gappy)) == formula_of(model.fit(X, y + 0 * GAPPY))
    else:
        with pytest.raises(ValueError, match=r"y (contains NaN|holds missing values)"):
            model.fit(X, gappy)


def test_classes_can_be_long_doubles():
    model, X = clone(MODELS["classifier"]), frame("classifier")
    expected = model.fit(X, target("classifier")).predict(X)
    assert_array_equal(
        model.fit(X, target("classifier").astype(np.longdouble)).predict(X), expected
    )


def arrow_backed(columns):
    return pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize(
    ("hold", "dtype"), [(pa.table, np.int64), (arrow_backed, np.uint64), (pl.DataFrame, np.int64)]
)
@every_model
def test_integers_past_the_precision_of_a_float_are_rounded(kind, hold, dtype):
    huge = (DOSE * 2**55).astype(dtype) + dtype(1)
    assert_same_model(kind, frame(kind, hold, dose=huge), frame(kind, dose=huge.astype(float)))


@pytest.mark.parametrize("hold", [pa.table, arrow_backed, pl.DataFrame])
def test_such_integers_can_have_gaps(hold):
    huge = pa.array((DOSE * 2**55).astype(np.int64) + 1, mask=np.isnan(GAPPY))
    X = frame("regressor", hold, dose=huge)
    assert_same_model("regressor", X, frame("regressor", dose=GAPPY * 2**55))


@pytest.mark.parametrize("number_type", [name for name in NUMBERS if "decimal" in name])
def test_a_decimal_is_the_float_that_its_text_would_be(number_type):
    hold, convert = NUMBERS[number_type]
    values = np.arange(-999, 999) / 1000
    X = hold({"dose": convert(values)})
    assert_array_equal(Expression.parse("dose", ["dose"]).predict(X), values)


@pytest.mark.parametrize("hold", [pa.table, arrow_backed])
def test_as_labels_such_integers_stay_distinct(hold):
    X = frame("formula", hold, group=2**60 + (GROUP == "b"))
    expected = clone(MODELS["formula"]).fit(frame("formula"), y).predict(frame("formula"))
    assert_array_equal(clone(MODELS["formula"]).fit(X, y).predict(X), expected)


needs_string_dtype = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="StringDType came with NumPy 2"
)
BY_POSITION = {
    "formula": {"formula": "a[x2]*x1 + b*x0"},
    "dynamics": {"equations": {"y0": "k*x1"}, "time": 0, "run": 2},
}


@pytest.mark.slow
@needs_string_dtype
@every_model
def test_numpys_strings_of_any_length_are_text(kind):
    plain = frame(kind).to_numpy().astype(str)
    X = plain.astype(np.dtypes.StringDType())
    if kind != "dynamics":
        assert_same_model(kind, X, plain, **BY_POSITION.get(kind, {}))
    if kind in (*NUMBERS_ONLY, "dynamics"):
        model = clone(MODELS[kind]).set_params(**BY_POSITION.get(kind, {}))
        with pytest.raises(ValueError, match=r"holds (text|labels)"):
            model.fit(frame("formula").to_numpy().astype(X.dtype), y)


@needs_string_dtype
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_their_missing_value_is_a_gap(gap):
    plain = frame("regressor").to_numpy().astype(str).astype(object)
    plain[::7, 1:] = gap
    assert_same_model("regressor", plain.astype(np.dtypes.StringDType(na_object=gap)), plain)


@needs_string_dtype
@pytest.mark.parametrize("kind", ["classifier", "transformer"])
def test_they_can_be_classes(kind):
    X, model = frame(kind), clone(MODELS[kind])
    classes = np.where(target("classifier"), "high", "low")
    expected = outputs(model.fit(X, classes), X)
    assert_array_equal(outputs(model.fit(X, classes.astype(np.dtypes.StringDType())), X), expected)


@every_model
def test_a_lazy_frame_must_be_collected(kind):
    X = frame(kind, pl.DataFrame)
    model = clone(MODELS[kind]).fit(X, target(kind))
    for name, action in (
        ("X", lambda: model.fit(X.lazy(), target(kind))),
        ("y", lambda: model.fit(X, pl.LazyFrame({"y0": target(kind)}))),
        ("X", lambda: outputs(model, X.lazy())),
        ("X", lambda: formula_of(model).predict(X.lazy())),
    ):
        with pytest.raises(TypeError, match=rf"^{name} is a lazy frame.*{name}\.collect\(\)"):
            action()
