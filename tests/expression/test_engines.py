"""SQL, spreadsheets and C give the values of predict, in the real programs."""

import re
import sqlite3

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Expression, Primitive
from skgp import _operators as op
from skgp.expression._names import spell_label
from tests.expression import engines
from tests.expression.trees import (
    EVERYTHING,
    HOSTILE,
    NAMES,
    random_postfix,
    random_table_models,
    run_python,
    run_sympy,
    table_rows,
)

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite")
AB = ("a", "b")
DIALECTS = ("sqlite", "duckdb", "postgresql")
EXPORTS = [Expression.to_c, Expression.to_excel, lambda model: model.to_sql("duckdb")]
DATABASES = [
    engines.in_sqlite,
    engines.in_duckdb,
    pytest.param(engines.in_postgresql, marks=pytest.mark.programs),
]


@pytest.fixture(
    params=[
        *DATABASES,
        pytest.param(engines.in_spreadsheet, marks=pytest.mark.programs),
        pytest.param(engines.in_c, marks=pytest.mark.programs),
    ]
)
def engine(request):
    return request.param


@pytest.fixture
def check(engine, tmp_path):
    def check(models, rows, rtol=1e-12, atol=1e-300):
        for model, found in zip(models, engine(models, rows, tmp_path), strict=True):
            assert_allclose(found, model.predict(rows), rtol, atol, err_msg=f"{model:.17g}")

    return check


def with_mean(text, names=AB):
    tree = Expression.parse(text, names)._postfix(names, (), {})
    return Expression._from_postfix(*tree, names, fallback=7.5)


def test_random_models(check):
    models = [model for model, *_ in random_table_models(1, 150)]
    check(models, table_rows(), 1e-7, 1e-7)


def test_integers_signs_and_guards(check):
    texts = [
        "a/b",
        "a*a",
        "1/2 + 0.1 + a",
        "-a**2",
        "a - -b",
        "-(-a)",
        "a*-2",
        "2**-b",
        "log(a)",
        "3",
    ]
    texts += [
        "(a < b)/((a > 0) + (b > 0))",
        "pow(b, b)",
        "pow(b, 0)",
        "asin(b)/asin(a)",
        "a/logistic(b)",
    ]
    rows = [[1, 2], [100_000, 3], [-3, 0], [0, 0], [7, -2]]
    check([Expression.parse(text, AB) for text in texts], rows)


def test_booleans_as_numbers_and_as_labels(engine, check):
    texts = ["(b == True)", "(b == False)", "is_missing(b)"]
    if engine is not engines.in_postgresql:  # It refuses to cast a boolean to a float.
        texts += ["a", "(a < 0.5)", "min(a, 3)", "2/a"]
    check(
        [Expression.parse(text, AB) for text in texts], [[True, True], [False, False], [True, None]]
    )


def test_a_result_that_overflows_or_underflows(check):
    texts = ["exp(a)", "-3*exp(a)", "exp(-a**2)", "0.001*exp(a)", "logistic(a)", "pow(b, a)"]
    texts += ["exp(a)*exp(a + b)", "exp(a)**2", "pow(b, -1.5)", "exp(a) - exp(a + 1)"]
    rows = [[a, b] for a in (1000.0, -1000.0, 400.0, -400.0, -744.0, 1.0) for b in (0.0, 10.0)]
    models = [make(text, AB) for text in texts for make in (Expression.parse, with_mean)]
    check(models, rows)


def test_an_infinity_on_the_way_to_the_result(engine, check, tmp_path):
    texts = ["1/(1 + exp(a))", "min(exp(a), 5)", "tanh(exp(a))", "sin(exp(a))", "log(exp(a))"]
    models, rows = list(map(with_mean, texts)), [[1000.0, 0.0]]
    if engine is engines.in_spreadsheet:  # It has no infinity.
        assert_array_equal(engine(models, rows, tmp_path), 7.5)
    else:
        check(models, rows)


def test_python_and_sympy_give_what_predict_does_on_overflow():
    for model in Expression.parse("exp(a)", AB), with_mean("exp(a)"):
        for run in run_python, run_sympy:
            X = [[1000, 0], [0, 0]]
            assert_array_equal(run(model, X, guards="all"), model.predict(X))
    assert float(with_mean("exp(a)").to_sympy(guards="all").subs("a", 1000)) == 7.5


def test_a_gap_without_a_stand_in_gives_no_number(engine, tmp_path):
    models = list(map(with_mean, ["a + b", "b/a", "max(a, b)", "(a < b)", "log(a)", "pow(a, 0)"]))
    assert np.isnan(engine(models, [[None, 1.0], [None, 0.0]], tmp_path)).all()


def test_names_and_labels_stay_text(check):
    # An xlsx file cannot hold control characters, and its empty text is an empty cell.
    texts = [text for text in HOSTILE if text and "\0" not in text and text != "e"]
    texts += ["x'); DROP TABLE t; --", "`", "*/ ??/", "#0 #1", "%s ?", "\\'", "N ", "^N.*"]
    indices = range(0, len(texts), 2)
    names = [text for text in texts if text != "X"]
    models = [
        Expression.parse(
            f"kind in ({', '.join(spell_label(texts[i]) for i in indices)})", ["kind", *names]
        ),
        *(Expression.parse(f"2*{spell_label(name)}", ["kind", *names]) for name in names),
    ]
    check(models, [[label, *np.arange(len(names)).tolist()] for label in [*texts, "n", "E"]])


def test_nested_guards_do_not_double_the_text(engine, check):
    levels = 6 if engine is engines.in_spreadsheet else 25
    deep = Expression.parse("1/(a + exp(-" * levels + "b" + "))" * levels, AB)
    check([deep], [[0.0, 1.0], [2.0, -1.0], [-1.0, 0.0]])
    deep = Expression.parse("1/(a + log(" * 40 + "b" + "))" * 40, AB)
    assert max(len(deep.to_c()), *(len(deep.to_sql(name)) for name in DIALECTS)) < 20_000


def test_a_sum_at_the_limit_of_sql(engine, check):
    check([with_mean("a" + " + b" * (800 if engine is engines.in_spreadsheet else 895))], [[1, 2]])


@pytest.mark.parametrize(
    ("opening", "closing", "levels"),
    [("1/(", ")", 150), ("log(2 + ", ")", 120), ("asin(", ")", 170), ("(", " + 1)*v", 140)],
)
@pytest.mark.parametrize("database", DATABASES)
def test_a_formula_near_the_depth_limit_of_sql(database, opening, closing, levels, tmp_path):
    model, rows = (
        with_mean(opening * levels + "a" + closing * levels, ["a", "v"]),
        [[0.01, 0.5], [0.0, 1.0]],
    )
    assert_allclose(database([model], rows, tmp_path)[0], model.predict(rows), 1e-9)


def test_sqlite_does_not_take_an_absent_column_for_text():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        sqlite3.connect(":memory:").execute("SELECT " + with_mean("a").to_sql("sqlite"))


def test_the_cells_of_a_spreadsheet():
    wide = Expression.parse("x25 + x26 + x702", [f"x{j}" for j in range(703)])
    assert wide.to_excel(row=7).endswith("Z7 + AA7 + AAA7)")
    model = Expression.parse("a - b", AB)
    assert model.to_excel({"a": "'My (data'!$C$1", "b": "D9"}).endswith("'My (data'!$C$1 - D9)")
    for cells in {"a": "C1"}, {"a": "C1", "b": "SUM(D:D)"}:
        with pytest.raises(ValueError, match="must give 'b' a cell"):
            model.to_excel(cells)
    with pytest.raises(ValueError, match="`row` must be"):
        model.to_excel(row=0)


@pytest.mark.parametrize(
    ("text", "export", "message"),
    [
        ("1/(a + " * 60 + "b" + ")" * 60, Expression.to_excel, "8,192 characters"),
        ("sin(" * 64 + "b" + ")" * 64, Expression.to_excel, "64 nested functions"),
        ("min(a, inf)", Expression.to_excel, "constant inf"),
        (f"a == '{'x' * 256}'", Expression.to_excel, "255 characters"),
        ("sin(" * 5000 + "b" + ")" * 5000, EXPORTS[2], "too deeply for SQL"),
        ("B", EXPORTS[2], "ignores the case"),
        ('""', EXPORTS[2], "no column of the name"),
        ("a", lambda model: model.to_sql("mysql"), "one of .'sqlite', 'duckdb', 'postgresql'"),
        *(('a == "\\u0000"', export, "NUL") for export in EXPORTS),
        *(("own(a)", export, "primitive 'own'") for export in EXPORTS),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_exported_is_refused(text, export, message):
    names = [*AB, "", *["B"] * (text == "B")]
    model = Expression.parse(text, names, primitives=[Primitive("own", np.sin, 1)])
    with pytest.raises(ValueError, match=message):
        export(model)


def test_the_functions_of_a_laboratory_over_their_whole_range(check):
    names = ["log10", "log2", "sinh", "cosh", "acos", "erf"]
    sizes = [0.0, 1e-300, 9e-9, 2e-8, 1e-3, 1.0, 5.999, 6.0, 8.0, 700.0, 720.0, 1e300]
    values = [*sizes, *np.random.default_rng(0).uniform(0, 7, 40).round(3).tolist()]
    rows = [[sign * value, 0.0] for value in values for sign in (1, -1)]
    check([with_mean(f"{name}(a)") for name in names], rows, 1e-12)


@pytest.mark.parametrize("database", DATABASES)
def test_the_expansion_of_erf_is_exact_and_nests(database, tmp_path):
    models = [with_mean("erf(a)"), with_mean("erf(b - " * 20 + "a" + ")" * 20)]
    rows = [[a, 0.4] for a in np.linspace(-6.5, 6.5, 201).tolist()]
    found = database(models, rows, tmp_path)
    assert_allclose(found[0], models[0].predict(rows), 2e-15)
    assert_allclose(found[1], models[1].predict(rows), 1e-12)
    assert len(models[1].to_sql("sqlite")) < 25 * len(models[0].to_sql("sqlite"))


def lookup_of(values, typical=-1.5, text="{}"):
    table = ", ".join(f"{spell_label(label)}: {value}" for label, value in values.items())
    return Expression.parse(text.format(f"lookup(a, {{{table}}}, {typical})"), AB)


@pytest.mark.parametrize(
    "labels",
    [
        [text for text in HOSTILE if text and "\0" not in text]
        + ["x'); DROP TABLE t; --", "*", "?", "*/ ??/", "#0 #1", "%s", "\\'", "n", "1.0", "a,b;c}"],
        [7, -3, 0, 1, 100_000, 2, 5],
        [0.1, 1e-7, -2.5, 3.0, 0.0, 1e22, 0.7],
        [True, False],
    ],
    ids=["text", "integers", "floats", "booleans"],
)
def test_a_lookup_of_any_labels(labels, check):
    models = [
        lookup_of({label: k / 3 for k, label in enumerate(part, 1)}, text=text)
        for part in (labels[::2], labels[1::2], labels)
        for text in ("{}", "b/(1 - {})")
    ]
    check(models, [[label, 2.0] for label in [*labels, None]])


@pytest.mark.parametrize("label", ["S{}".format, int], ids=["text", "numbers"])
def test_a_lookup_of_thousands_of_labels(label, engine, check):
    model = lookup_of({label(k): k / 8 for k in range(3000)})
    if engine is engines.in_spreadsheet:
        with pytest.raises(ValueError, match=r"3,000 labels of 'a'.*8,192 characters"):
            model.to_excel()
        model = lookup_of({label(k): k / 8 for k in range(400)})
    check([model], [[label(k), 0.0] for k in (0, 399, 1500, 2999, 3000)])


def uses_of(labels):
    """A lookup of them all, and tests for one label and for several."""
    lookup = lookup_of({label: k for k, label in enumerate(labels, 1)})
    sets = [*([label] for label in labels), labels[::2], labels[1:]]
    texts = (f"a in ({', '.join(map(spell_label, chosen))})" for chosen in sets)
    return [lookup, *(Expression.parse(text, AB) for text in texts)]


@pytest.mark.parametrize("kind", ["REAL", "DOUBLE PRECISION", "NUMERIC(18, 3)"])
@pytest.mark.parametrize("database", DATABASES)
def test_float_labels_match_in_a_column_of_any_precision(database, kind, tmp_path):
    labels = [0.1, 0.2, 0.3, -2.7, 0.5, 0.0, 1.0]
    if kind != "NUMERIC(18, 3)":
        labels += [1 / 3, 1e-7, 1e22, 16_777_217.0, float(np.float32(0.7))]
    models = uses_of(labels)
    rows = [[value, 0] for value in [*labels, 0.4, None]]
    found = database(models, rows, tmp_path, {float: kind})
    assert_array_equal(found, [model.predict(rows) for model in models])


@pytest.mark.parametrize("database", DATABASES)
def test_a_column_of_doubles_tells_a_label_from_its_rounded_value(database, tmp_path):
    models = uses_of([0.1, 0.1 + 1e-12, 0.3, 1e-60, 1e60])
    values = [0.1, 0.1 + 1e-12, float(np.float32(0.1)), float(np.float32(0.3)), 0.0, 1e-60, 1e60]
    rows = [[value, 0] for value in values]
    assert_array_equal(database(models, rows, tmp_path), [model.predict(rows) for model in models])


@pytest.mark.parametrize(
    ("database", "kind"),
    [
        (engines.in_sqlite, "TEXT COLLATE NOCASE"),
        (engines.in_sqlite, "TEXT COLLATE RTRIM"),
        (engines.in_duckdb, "TEXT COLLATE NOCASE"),
        (engines.in_duckdb, "TEXT COLLATE NOCASE.NOACCENT"),
        pytest.param(engines.in_postgresql, "TEXT COLLATE nocase", marks=pytest.mark.programs),
    ],
)
def test_labels_match_exactly_under_any_collation(database, kind, tmp_path):
    models = uses_of(["a", "A", "a ", "á", "b"])
    rows = [[label, 0] for label in ("a", "A", "a ", "á", "Á", "b", "B", "b ", None)]
    found = database(models, rows, tmp_path, {str: kind})
    assert_array_equal(found, [model.predict(rows) for model in models])


@pytest.mark.parametrize("database", DATABASES)
def test_a_logarithm_is_whole_at_every_power_of_its_base(database, tmp_path):
    tens = np.resize(np.arange(-307, 309), 700)
    twos = np.r_[-1074, -1022, 1023, np.arange(-60, 61), np.linspace(-1020, 1020, 576).round()]
    rows = [[float(f"1e{m}"), -(2.0**n)] for m, n in zip(tens, twos.tolist(), strict=True)]
    texts = ["log10(a)", "log2(b)", "(log10(a) < 3)", "(log2(b) > 29)"]
    found = database(list(map(with_mean, texts)), rows, tmp_path)
    assert_array_equal(found, [tens, twos, tens < 3, twos > 29])


@pytest.mark.parametrize("database", DATABASES)
def test_logarithms_nest_and_reach_the_ends_of_the_floats(database, tmp_path):
    texts = ["log2(a)", "log10(a)", "1/log2(exp(b))", "log2(3 + log10(2 + " * 21 + "b" + "))" * 21]
    texts.append("log10(" * 44 + "b" + ")" * 44)
    texts += ["1/(1 + " * n + "log10(1/(1/b))" + ")" * n for n in range(8)]
    texts += ["log10(" + "1/(1 + " * n + "b" + ")" * (n + 1) for n in range(8)]
    models = list(map(with_mean, texts))
    rows = [[np.finfo(float).max.item(), 1000.0], [5e-324, 0.0], [1 + 1e-15, 2.0]]
    found = database(models, rows, tmp_path)
    assert_allclose(found, [model.predict(rows) for model in models], 1e-7)


@pytest.mark.filterwarnings("ignore:The formula leaves its limits")
def test_limits_hold_in_every_program(check):
    texts = ["a", "a/b - 1", "exp(a)", "-exp(a)", "(a < b)*20", "3", "30", "fill(b, 50)"]
    texts.append("1/(a + " * 5 + "b" + ")" * 5)
    ends = (-0.1, 9.25), (0.0, 1e300), (7.5, 7.5)
    models = [with_mean(text)._with_limits(limits) for text in texts for limits in ends]
    check(models, [[a, b] for a in (-1000.0, -3.0, 0.0, 2.0, 50.0, 1000.0) for b in (0.0, 0.5)])


def test_limits_do_not_turn_a_gap_into_a_number(engine, tmp_path):
    model = with_mean("a + b")._with_limits((0.0, 9.0))
    assert_array_equal(engine([model], [[None, 1.0], [20.0, 1.0]], tmp_path), [[np.nan, 9.0]])


def test_true_and_one_are_one_label(check):
    texts = ["(a == True)", "(a == 1)", "(a == 0.0)", "(a in (False, 2))", "(a in (1, 5))"]
    models = [Expression.parse(text, AB) for text in texts]
    models += [lookup_of({True: 2, False: 3}), lookup_of({0: 2, 1: 3, 2: 4})]
    for values in [True, False], [0, 1, 2], [0.0, 1.0, 0.5, 1e20]:
        check(models, [[value, 0.0] for value in [*values, None]])


@pytest.mark.parametrize(
    ("labels", "export"),
    [
        ((1, "1"), Expression.to_c),
        ((1, "1"), EXPORTS[2]),
        ((2**60, 2**60 + 1), Expression.to_c),
        ((10**15, 10**15 + 1), Expression.to_excel),
    ],
)
def test_labels_that_an_export_cannot_tell_apart_are_refused(labels, export):
    with pytest.raises(ValueError, match=f"cannot tell the label {labels[0]} from"):
        export(lookup_of(dict(zip(labels, (2, 3), strict=True))))


@pytest.mark.parametrize("database", DATABASES)
def test_one_extreme_side_is_enough_to_leave_the_floats(database, tmp_path):
    texts = ["100/(1 + 500*exp(-a))", "exp(-a)*1e-20 + 1", "1/(exp(a)*b)", "1 + exp(-a)/b"]
    texts += ["1/(exp(a) + exp(a))", "1/(-exp(a) - exp(a))", "1 + b*logistic(-a)", "1/b**16"]
    texts += ["1/(1 + 1e300*b)", "1 + 1e-300/b", "1/(b*cosh(a))", "1/(1 + pow(b, exp(a)))"]
    texts += ["1 + 1e-30*tanh(exp(-a))", "log(logistic(a))"]
    models = list(map(with_mean, texts))
    rows = [[a, b] for a in (-705.0, 705.0, 709.5, 1.0) for b in (1e-30, 3.0, 1e30)]
    for model, found in zip(models, database(models, rows, tmp_path), strict=True):
        assert_allclose(found, model.predict(rows), 1e-12, 1e-300, err_msg=str(model))


@pytest.mark.programs
def test_no_formula_aborts_a_query_in_postgresql(tmp_path):
    rng = np.random.default_rng(0)
    operators = [*EVERYTHING, *[op.EXP, op.MUL, op.DIV, op.SQUARE] * 4]
    trees = (zip(*random_postfix(rng, operators, 4), strict=True) for _ in range(600))
    models = [Expression._from_postfix(*tree, NAMES, fallback=7.5) for tree in trees]
    sizes = [0.0, 1e-30, 1e30, 1.0, 26.6, 354.0, 700.0, 708.0, 709.7, 740.0]
    rows = (rng.choice(sizes, (80, 3)) * rng.choice([-1, 1], (80, 3))).tolist()
    assert np.isfinite(engines.in_postgresql(models, rows, tmp_path)).all()


@pytest.mark.parametrize("kind", ["REAL", "INTEGER", "TEXT", ""])
def test_text_in_a_numeric_column_of_sqlite_is_a_gap(kind):
    cells = {"": None, "NA": None, "12 kg": None, "3,7": None, None: None}
    cells |= {"2": 2, "1.5e1": 15.0, "0": 0, 2.5: 2.5, 2**60 + 1: 2**60 + 1}
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE t (a {kind})")
    database.executemany("INSERT INTO t VALUES (?)", [[cell] for cell in cells])

    def run(model):
        query = f"SELECT {model.to_sql('sqlite')} FROM t ORDER BY rowid"
        return np.array(database.execute(query).fetchall(), float).ravel()

    texts = ["fill(a, 7)", "is_missing(a)", "a + is_missing(a)"]
    models = [
        Expression._from_postfix(*tree, AB, fallback=7.5, stand_ins={0: 4.0})
        for tree in (Expression.parse(text, AB)._postfix(AB, (), {}) for text in texts)
    ]
    models += [lookup_of({0.0: 3, 2.0: 4}, text="{} + is_missing(a)")]
    rows = [[value, 0] for value in cells.values()]
    for model in models:
        assert_array_equal(run(model), model.predict(rows), str(model))
    assert_array_equal(run(with_mean("a + 1")), np.array([*cells.values()], float) + 1)


@pytest.mark.programs
def test_text_or_an_error_in_a_spreadsheet_gives_no_number(tmp_path):
    models = list(map(with_mean, ["a + 1", "(a < 9)", "min(a, 9)", "a", "b/a"]))
    models.append(Expression.parse("fill(a, 2)", AB))
    rows = [[cell, 1.0] for cell in ("5", "1e3", "five", " ", "=NA()")]
    assert np.isnan(engines.in_spreadsheet(models, rows, tmp_path)).all()
    tests = Expression.parse("(a == 'x')", AB), lookup_of({"x": 1})
    tests = [Expression._of(model._formula._replace(fallback=7.5)) for model in tests]
    assert np.isnan(engines.in_spreadsheet(tests, [["=NA()", 1.0]], tmp_path)).all()


def test_a_spreadsheet_gets_no_number_that_cannot_be_typed(check):
    models = list(
        map(with_mean, ["1.5e308*a", "1e20*a/-1e308", "min(a, 1e308)", "a + 2.22508e-308"])
    )
    models += [
        Expression.parse("(a == 1.5e308)", AB),
        Expression._from_postfix([-1], [0], AB, fallback=-1.7e308),
    ]
    for model in models:
        for number in re.findall(r"[0-9.]+E[-+][0-9]+", model.to_excel()):
            assert 2.2251e-308 <= float(number) <= 9.99999999999999e307
    with pytest.raises(ValueError, match="no number above"):
        lookup_of({"x": 1e308}).to_excel()
    check(models, [[0.5, 0.0], [-0.25, 0.0]])
