"""Tables as a file's reader leaves them: no column is lost without a word."""

import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import StandardGPRegressor, SymbolicClassifier, SymbolicRegressor, SymbolicTransformer
from skgp._engine.rows import Rows
from skgp._estimators.inputs.data import checked_features
from skgp._estimators.inputs.grouping import choose_encoding
from skgp._losses import Squared

pytestmark = pytest.mark.filterwarnings("error")
N = 120
rng = np.random.default_rng(0)
x, DOSES, COUNTS = rng.uniform(1, 2, N), rng.uniform(1, 9, N).round(2), rng.integers(40, 230, N)
DAYS = pd.date_range("2021-03-01", periods=N, freq="37h")


def array(columns):
    return np.array(list(columns.values()), object).T


FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
every_holder = pytest.mark.parametrize("hold", [*FRAMES, array])


def table(hold, cells):
    return hold({"x": x.tolist(), "c": np.resize(np.array(cells, object), N).tolist()})


def named(hold):
    return "column 1" if hold is array else "column 'c'"


def short(cls=SymbolicRegressor, **parameters):
    return cls(**{"generations": 1, "random_state": 0} | parameters)


def categories_of(X, **parameters):
    checked_features(model := short(**parameters), X, reset=True)
    return model._categories_in_


def spoilt(values, cell):
    return [*map(str, values[:-1]), cell]


def dates(form):
    return list(DAYS.strftime(form))


MISREAD = [
    *((spoilt(DOSES, cell), cell, "na_values") for cell in ("<0.01", "?", "n/a", "below LOD", "")),
    *((spoilt(COUNTS, cell), cell, "null_values") for cell in ("?", ">250", "unknown", "NaN")),
    (spoilt(COUNTS % 10, "?"), "?", "na_values"),
    (["0.1", "1", "10", "<0.01"], "<0.01", "na_values"),
    (spoilt(COUNTS, "12,345"), "12,345", "thousands=','"),
    (spoilt(COUNTS, "12 345"), "12 345", "thousands=' '"),
    (spoilt(COUNTS, "1.234,5"), "1.234,5", "thousands='.'.*decimal"),
    (["3,7", "4", "0,25"], "3,7", "decimal_comma"),
    ([f"{d}".replace(".", ",") for d in DOSES], f"{DOSES[0]}".replace(".", ","), "decimal="),
    *(
        ([f.format(d) for d in DOSES], f.format(DOSES[0]), "str.replace")
        for f in ("${}", "{}%", "{} kg")
    ),
    *(
        (dates(form), dates(form)[0], "parse_dates.*days.*weekday")
        for form in (
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%H:%M",
        )
    ),
    (spoilt(DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), "?"), "2021-03-01T00:00:00Z", "try_parse_dates"),
]


@every_holder
def test_numbers_and_dates_left_as_text_are_refused_unless_named(hold):
    for cells, cell, advice in MISREAD:
        X = table(hold, cells)
        if hold is array and cell == "NaN":
            assert not categories_of(X)
            continue
        with pytest.raises(ValueError, match=f"{named(hold)}.*{advice}.*categorical_features") as e:
            categories_of(X)
        assert repr(cell) in str(e.value)
        assert list(categories_of(X, categorical_features=[1])) == [1]


@pytest.mark.parametrize("cls", [SymbolicRegressor, SymbolicClassifier, SymbolicTransformer])
def test_each_estimator_refuses_a_stray_cell_among_objects(cls):
    with pytest.raises(ValueError, match=r"'c'.*'<0.01'"):
        short(cls).fit(table(pd.DataFrame, [*DOSES[:-1], "<0.01"]), x > 1.5)


HONEST = [
    ["north", "south", "?"],
    ["1", "2", "3", "4+"],
    ["0", "1", "2", ">2"],
    ["2", "4", "more"],
    spoilt(COUNTS % 4, "4+"),
    ["5 mg", "10 mg", "20 mg", "placebo"],
    ["<30", "30-45", "45-60", ">60"],
    ["1st", "2nd", "3rd", *(f"{i}th" for i in range(4, 20))],
    ["2018-19", "2019-20", "2010-11"],
    ["08:00", "12:30", "18:00"],
    ["1.2.10", "1.3.0", "2.0.1"],
    ["May", "June", "July"],
    [f"{i:05}" for i in range(2100, 2140)] + ["?"],
    [str(10_000 + 731 * i) for i in range(20)] + ["other"],
    [str(3000 + i) for i in range(40)] + [f"PC {i}" for i in range(9)],
    [f"{row}{seat}" for row in range(1, 11) for seat in "ABCD"],
    [f"E{i}.9" for i in range(30)],
    [f"10.0.0.{i}" for i in range(30)],
    [f"id{i}" for i in range(N)],
]


@every_holder
def test_honest_labels_and_codes_are_taken(hold):
    for cells in HONEST:
        assert list(categories_of(table(hold, cells))) == [1], cells
    if hold is not array:
        assert list(categories_of(table(hold, list(map(str, COUNTS))))) == [1]
    typed = table(pd.DataFrame, spoilt(DOSES, "?")).astype({"c": "category"})
    assert list(categories_of(typed)) == [1]


@pytest.mark.parametrize(
    ("cell", "for_pandas", "for_polars", "value"),
    [
        ("<0.01", {"na_values": ["<0.01"]}, {"null_values": ["<0.01"]}, np.nan),
        ("3,7", {"decimal": ","}, {"decimal_comma": True}, 3.7),
        ("12,345", {"thousands": ","}, None, 12345),
    ],
)
def test_the_advice_mends_the_column(cell, for_pandas, for_polars, value):
    text = "x;c\n" + "".join(f"1;{c}\n" for c in [cell, *COUNTS])
    raw = pl.read_csv(text.encode(), separator=";")
    for X in (pd.read_csv(io.StringIO(text), sep=";"), raw):
        with pytest.raises(ValueError, match=next(iter(for_pandas))):
            categories_of(X)
    mended = (
        pl.read_csv(text.encode(), separator=";", **for_polars)
        if for_polars
        else raw.with_columns(pl.col("c").str.replace_all(",", "", literal=True).cast(pl.Float64))
    )
    for X in (pd.read_csv(io.StringIO(text), sep=";", **for_pandas), mended):
        assert_array_equal(checked_features(short(), X, reset=True)[:, 1], [value, *COUNTS])


def test_the_advice_mends_dates():
    text = "c\n2021-03-01\n2021-03-04\n"
    column = pd.read_csv(io.StringIO(text), parse_dates=["c"])["c"]
    assert (column - column.min()).dt.days.tolist() == [0, 3]
    column = pl.read_csv(text.encode(), try_parse_dates=True)["c"]
    assert (column - column.min()).dt.total_days().to_list() == [0, 3]


@every_holder
@pytest.mark.parametrize("cls", [SymbolicRegressor, StandardGPRegressor])
def test_dates_are_to_become_days_and_not_dummies(cls, hold):
    for cells in (DAYS.to_pydatetime(), DAYS.date, (DAYS - DAYS[0]).to_pytimedelta()):
        with pytest.raises(ValueError, match=f"{named(hold)}.*days.*weekday, month") as error:
            short(cls).fit(table(hold, cells), x)
        assert "OneHot" not in str(error.value)


@every_holder
def test_the_notes_name_each_column_that_is_left_out(hold):
    columns = {
        "x": x.tolist(),
        "id": [f"k{i}" for i in range(N)],
        "site": ["A"] * N,
        "year": [2020.0] * N,
        "blank": [np.nan] * N,
        "arm": ["a", "b"] * (N // 2),
    }
    model = pickle.loads(pickle.dumps(short(generations=0).fit(hold(columns), x)))
    reasons = ["as with ids", "label never changes", "value never changes", "is missing"]
    for note, name, reason in zip(model._notes_, model._names()[1:5], reasons, strict=True):
        assert f"{name!r} was left out" in note and reason in note


@pytest.mark.parametrize("unit", ["Nm", "Nm/s", "pH", "1/a.u."])
def test_a_unit_that_pint_would_misread_is_refused(unit):
    with pytest.raises(ValueError, match=r"Pint reads .* Write"):
        short(X_units=[unit], y_units="m").fit(x[:, None], x)


def test_the_notes_spell_out_every_unit():
    read = {
        "N*m": "newton*meter",
        "nm": "nanometer, of dimension length",
        "C": "coulomb",
        "F": "farad",
        "G": "gauss",
        "picohenry": "picohenry",
    }
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (N, 6)), columns=list("abcdef"))
    notes = short(generations=0, X_units=list(read), y_units="m/s").fit(X, x)._notes_
    for note, name, (unit, meaning) in zip(notes, X, read.items(), strict=False):
        assert f"{unit!r} of {name!r} was read as {meaning}" in note
    assert notes[6:] == [
        "The unit 'm/s' of the target was read as meter/second, of dimension length/time."
    ]


@pytest.fixture(scope="module")
def effects():
    return x + np.resize([0, 5], N)


@every_holder
@pytest.mark.parametrize(
    "kinds",
    [
        (["102", "205"], [102, 205]),
        (["007", "010"], [7.0, 10.0]),
        (["True", "False"], [True, False]),
    ],
)
def test_codes_must_keep_their_type(hold, kinds, effects):
    for fitted, asked in (kinds, kinds[::-1]):
        model = short(categorical_features=[1]).fit(table(hold, fitted), effects)
        for predict in (model.predict, model.expression_.predict):
            with pytest.raises(ValueError, match=f"{named(hold)}.*Text never equals a number"):
                predict(table(hold, asked))


def test_a_column_cannot_have_one_code_in_two_types():
    with pytest.raises(ValueError, match=r"'c'.*both '102' and 102"):
        categories_of(table(pd.DataFrame, ["102", 102, "A", "B"]))


@every_holder
def test_labels_that_are_all_unseen_get_a_warning(hold, effects):
    model = short().fit(table(hold, ["North", "South"]), effects)
    with pytest.warns(UserWarning, match=f"{named(hold)}.*'south'.*'South'"):
        model.predict(table(hold, ["south", "north", None]))
    assert np.isfinite(model.predict(table(hold, ["South", "mars"]))).all()
    unused = short().fit(table(hold, ["North", "South"]), x)
    assert_allclose(unused.predict(table(hold, ["mars"])), x)


@every_holder
def test_labels_that_differ_only_by_case_or_spaces_get_a_warning(hold, effects):
    model = short().fit(table(hold, ["North", "South"]), effects)
    with pytest.warns(UserWarning, match=f"{named(hold)}.*'South '.*case or spaces.*'South'"):
        model.predict(table(hold, ["North", "mars", "South "]))
    with pytest.warns(UserWarning, match=f"{named(hold)}.*'North' and 'north'"):
        short().fit(table(hold, ["North", "South", "north", "South"]), effects)


def test_bins_and_decimals_are_labels(effects):
    bins = pd.cut(np.resize([1, 5], N), [0, 2.5, 9], right=False)
    prices = np.resize(np.array([Decimal("0.10"), Decimal(2)]), N)
    for cells, same in ((bins, bins.astype(str)), (pd.Categorical(prices), prices.astype(float))):
        X, plain = (pd.DataFrame({"x": x, "c": pd.Categorical(c)}) for c in (cells, same))
        model = short().fit(X, effects)
        assert_allclose(model.predict(X), effects)
        exec(model.expression_.to_python(), module := {})
        assert_allclose(module["predict"](X), effects)
        for other in (plain, pa.table(X)):
            assert categories_of(other) == model._categories_in_
            assert_array_equal(model.expression_.predict(other), model.predict(X))
    for hold in (*FRAMES, array):
        assert categories_of(table(hold, prices), categorical_features=[1]) == {1: (0.1, 2)}
        assert categories_of(table(hold, prices)) == {}


def test_many_categories_take_memory_like_the_table_and_keep_the_tests_that_matter():
    X = np.random.default_rng(0).integers(20, size=(75_000, 50)).astype(float, order="F")
    truth = (X[:, :25] == 3) @ np.linspace(0.3, 3, 25) + np.isin(X[:, 40], [1, 2, 7, 9])
    rows = Rows(X, truth + np.random.default_rng(1).normal(size=len(X)))
    labels = dict.fromkeys(range(50), tuple(range(20)))
    tracemalloc.start()
    encoded = choose_encoding(rows, labels, [(rows.y, Squared())], 64).rows(rows).X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes
    assert encoded[:, 50:].mean(axis=0).max() < 0.55, (
        "A group of most labels only mirrors the others."
    )
    weights = np.linalg.lstsq(encoded[:3000], truth[:3000], rcond=None)[0]
    assert_allclose(encoded @ weights, truth, atol=1e-8)
