"""A formula as a scalar SQL expression, for SQLite, DuckDB and PostgreSQL."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np

from skgp import _operators as op
from skgp.expression._categories import Label, check_distinct
from skgp.expression._evaluate import fold
from skgp.expression._formula import Formula
from skgp.expression._lower import lower, within_limits
from skgp.expression._magnitudes import Magnitudes
from skgp.expression._names import FUNCTIONS, brief
from skgp.expression._render import ARITHMETIC, ATOM, PRODUCT, Dialect, Spelling, Term, leaf

# SQLite and DuckDB take 1,000 levels. A function with its guards takes up to five.
MAX_SQL_DEPTH = 900
_FUNCTION_LEVELS = 5
_LEVELS = {op.ADD: 1, op.SUB: 1, op.LABEL: 0, op.ENTRY: 0, op.ERF: 35, op.LOG10: 20, op.LOG2: 20}
# A longer argument is bound to a name and not repeated, or nested guards would double the text.
_MAX_REPEATED = 60
# SQLite's parser may have a stack of just 100 tokens, which eight nested divisions overflow.
_MAX_SQLITE_NESTING = 6
_SQLITE_EXTRA_NESTING = {
    "erf": 3,
    "fill": 1,
    "is_missing": 1,
    "protected_log10": 5,
    "protected_log2": 5,
}

_COMMON = ARITHMETIC | {
    "pow": Spelling("POWER(#0, #1)"),
    "square": Spelling("POWER(#0, 2)"),
    "min": Spelling("LEAST(#0, #1)"),
    "max": Spelling("GREATEST(#0, #1)"),
    "logistic": Spelling("1 / (1 + EXP(-#0))", PRODUCT, (ATOM,)),
    "magnitude": Spelling("ABS(#0)"),
    "clamp": Spelling("LEAST(GREATEST(#0, -1), 1)"),
    "protected_div": Spelling("COALESCE(#0 / NULLIF(#1, 0), 1.0)", ATOM, (PRODUCT,)),
    "protected_log": Spelling("COALESCE(LN(NULLIF(#0, 0)), 0.0)"),
    "protected_log10": Spelling("COALESCE(LOG10(NULLIF(#0, 0)), 0.0)"),
    "fill": Spelling("COALESCE(#0, #1)"),
    "lookup": Spelling("CASE #0 #1 ELSE #2 END"),
}
_CONDITIONS = {"lt": "#0 < #1", "gt": "#0 > #1", "is_missing": "#0 IS NULL", "is_in": "#0 IN (#1)"}


def _indicators(template: str) -> dict[str, Spelling]:
    return {name: Spelling(template.format(test)) for name, test in _CONDITIONS.items()}


def _erf(infinity: str) -> Spelling:
    """Write out erf, which SQLite, DuckDB and PostgreSQL before 16 lack.

    This is the trapezoid rule on 2/pi times the integral of exp(-t**2)*sin(2*x*t)/t over t > 0.
    With a step of h its error is about erfc(pi/h - |x|), and from 6 on erf is 1 to the last bit.
    """
    step = 0.25
    terms = [f"{2 * step / math.pi:.17e} * #0"]
    for n in range(1, round(6 / step) + 1):
        weight = 2 / math.pi * math.exp(-((n * step) ** 2)) / n
        terms.append(f"{weight:.17e} * SIN({2 * n * step} * #0)")
    return Spelling(
        f"CASE WHEN ABS(#0) < 1e-8 THEN {2 / math.sqrt(math.pi):.17e} * #0 "
        f"WHEN ABS(#0) < 6 THEN {' + '.join(reversed(terms))} "
        f"WHEN ABS(#0) <= {infinity} THEN SIGN(#0) * 1e0 ELSE #0 END",
        needs=(ATOM,),
    )


def _logarithm(base: int, clamp: str) -> Spelling:
    """Write a logarithm that is exact at the powers of its base, as LN(x)/LN(base) is not.

    This is range reduction: n + log(x/base**n), where n is the nearest whole exponent. ``clamp``
    keeps base**n within the range of floats.
    """
    n = clamp.format(f"ROUND(LN(NULLIF(#0, 0)) / {math.log(base)})")
    rest = f"LN(NULLIF(#0, 0) / POWER({base}, {n})) / {math.log(base)}"
    return Spelling(f"COALESCE({n} + {rest}, 0.0)")


def _rounded_labels(labels: Iterable[Label]) -> dict[float, float]:
    """Return the float labels by what a column of 4-byte floats holds. The nearest label wins."""
    with np.errstate(all="ignore"):
        pairs = [(float(np.float32(x)), x) for x in labels if isinstance(x, float)]
    pairs.sort(key=lambda pair: abs(pair[0] - pair[1]), reverse=True)
    return {held: x for held, x in dict(pairs).items() if held != x and 0 < abs(held) < math.inf}


class _Sql(Dialect):
    real: ClassVar[str]  # the type of a float64
    infinity: ClassVar[str]
    nan: ClassVar[str]
    binary: ClassVar[str]  # the collation that compares text byte by byte
    is_float32: ClassVar[str]  # the test of a column's type
    # Evaluates each argument once, under the names a and b, for a body that repeats them.
    bindings: ClassVar[tuple[str, ...]] = ()
    quote = '"'
    ignores_case = True

    def column_name(self, column: int) -> str:
        name = self.formula.feature_names[column]
        if not name or "\0" in name:
            raise ValueError(f"SQL has no column of the name {brief(name)}.")
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def feature_text(self, column: int) -> str:
        return f"CAST({self.column_name(column)} AS {self.real})"  # lest integers divide as such

    def number_text(self, value: float) -> str:
        if math.isinf(value):
            return "-" * (value < 0) + self.infinity
        return self.nan if math.isnan(value) else repr(value)

    def label_text(self, label: Label) -> str:
        if not isinstance(label, str):
            return self.number_text(label) if isinstance(label, float) else str(int(label))
        if "\0" in label:
            raise ValueError(f"SQL text cannot hold the NUL in the label {brief(label)}.")
        return "'" + label.replace("'", "''") + "'"

    def function_name(self, name: str) -> str:
        return name.upper()

    def gap_test(self, column: int) -> str:
        return f"{self.column_name(column)} IS NULL"

    def nullable(self, column: int) -> Term:
        """Return a column as ``fill`` and ``is_missing`` read it, with NULL for every gap."""
        return leaf("column", self.column_name(column))

    def compared(self, column: int, labels: Sequence[Label]) -> tuple[str, Sequence[Label]]:
        """Return a column and labels that the database can compare."""
        if not any(isinstance(label, str) for label in labels):
            return self.numeric_label(column), labels
        # An enum would refuse a label that it lacks, and a column's collation may ignore case.
        text = f"CAST({self.column_name(column)} AS TEXT) COLLATE {self.binary}"
        return text, list(map(str, labels))

    def numeric_label(self, column: int) -> str:
        """Return a column as it is compared with numbers. As a 4-byte float, 0.1 is not 0.1."""
        name = self.column_name(column)
        rounded = _rounded_labels(self.formula.categories[column].values())
        if not rounded:
            return name
        value = self.feature_text(column)
        cases = " ".join(
            f"WHEN {self.number_text(held)} THEN {self.number_text(label)}"
            for held, label in rounded.items()
        )
        restored = f"CASE {value} {cases} ELSE {value} END"
        return f"CASE WHEN {self.is_float32.format(name)} THEN {restored} ELSE {value} END"

    def membership(self, feature: Term, labels: Sequence[Label]) -> Term:
        column, keys = self.compared(feature.value, labels)
        return super().membership(leaf("column", column), keys)

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        column, keys = self.compared(feature.value, list(table))
        cases = (
            f"WHEN {self.label_text(key)} THEN {self.number_text(value)}"
            for key, value in zip(keys, table.values(), strict=True)
        )
        return self.call(
            "lookup", leaf("column", column), self.enclosed("", cases, "", " "), typical
        )

    def call(self, name: str, *arguments: Term) -> Term:
        if name == "is_missing":
            arguments = (self.nullable(arguments[0].value),)
        # Literals are decimals, so their arithmetic would not round as that of floats.
        if all(argument.name == "number" for argument in arguments):
            values = [argument.value for argument in arguments]
            if name in FUNCTIONS:
                return self.number(fold(FUNCTIONS[name], values))
            return self.number(
                abs(values[0]) if name == "magnitude" else max(min(*values, 1.0), -1.0)
            )
        return super().call(name, *arguments)

    def spell(self, name: str, *arguments: Term) -> Term:
        template = self.spellings[name].template if name in self.spellings else ""
        repeated = (a for index, a in enumerate(arguments) if template.count(f"#{index}") > 1)
        if name != "erf" and all(map(self.may_repeat, repeated)):
            return super().spell(name, *arguments)
        bound = [argument for argument in arguments if argument.name != "number"]
        variables = iter("ab")
        names = (leaf("variable", next(variables)) if a in bound else a for a in arguments)
        body = super().spell(name, *names)
        return self.fill(Spelling(self.bindings[len(bound) - 1]), body, *bound) if bound else body

    def may_repeat(self, argument: Term) -> bool:
        return argument.length <= _MAX_REPEATED

    def completed(self, text: str) -> str:
        return text


class _Sqlite(_Sql):
    real, infinity, nan = "REAL", "9e999", "NULL"
    binary = "BINARY"
    bindings = ("(SELECT #0 FROM (SELECT #1 AS a))",)
    quote = "`"  # In double quotes, the name of an absent column would pass for text.
    spellings = (
        _COMMON
        | _indicators("CASE WHEN {} THEN 1.0 ELSE 0.0 END")
        | {
            "min": Spelling("MIN(#0, #1)"),
            "max": Spelling("MAX(#0, #1)"),
            "clamp": Spelling("MIN(MAX(#0, -1.0), 1.0)"),
            "erf": _erf("9e999"),
            # SQLite 3.40 has LOG10 and LOG2, but takes them as quotients.
            "protected_log10": _logarithm(10, "MIN(MAX({}, -307), 308)"),
            "protected_log2": _logarithm(2, "MIN({}, 1023)"),
            "finite": Spelling("NULLIF(NULLIF(#0, 9e999), -9e999)"),
        }
    )

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.nesting: dict[Term, int] = {}
        self.steps: list[str] = []  # common table expressions, which keep the text flat
        self.numeric = set(formula.numeric_columns())
        for column, labels in formula.categories.items():
            if labels and not any(isinstance(label, str) for label in labels.values()):
                self.numeric.add(column)
        if formula.guards_known or not math.isnan(formula.fallback):  # A fit lists all categories.
            self.numeric |= set(formula.columns(op.IS_MISSING)) - set(formula.categories)

    def holds_number(self, column: int) -> str:
        # Any column may hold text, such as 'NA', which CAST alone would make 0. Beside a number,
        # text that is a number as a whole compares as that number, and other text as unequal.
        return "CAST({0} AS NUMERIC) = {0}".format(self.column_name(column))

    def gap_test(self, column: int) -> str:
        return f"({self.holds_number(column)}) IS NOT 1"

    def nullable(self, column: int) -> Term:
        if column not in self.numeric:
            return super().nullable(column)
        number = self.feature_text(column)
        return leaf("column", f"CASE WHEN {self.holds_number(column)} THEN {number} END")

    def numeric_label(self, column: int) -> str:
        number = f"CAST({self.column_name(column)} AS NUMERIC)"  # The text '2' is not 2.0.
        return f"CASE WHEN {self.holds_number(column)} THEN {number} END"

    def spell(self, name: str, *arguments: Term) -> Term:
        if name == "fill" and arguments[0].name == "feature":
            arguments = self.nullable(arguments[0].value), arguments[1]
        if name == "erf" and arguments[0] in self.nesting:
            arguments = (self.step(arguments[0]),)
        return super().spell(name, *arguments)

    def may_repeat(self, argument: Term) -> bool:
        # SQLite copies a step, with all those before it, at each mention.
        return super().may_repeat(argument) and not self.steps

    def finish(self, term: Term) -> Term:
        levels = [self.nesting.get(argument, 0) + 1 for argument in term.arguments]
        if term.precedence < ATOM and term.parts[0] is term.arguments[0]:
            levels[0] -= 1  # The parser is done with the left side of a chain before it goes on.
        self.nesting[term] = max(levels) + _SQLITE_EXTRA_NESTING.get(term.name, 0)
        return term if self.nesting[term] < _MAX_SQLITE_NESTING else self.step(term)

    def step(self, term: Term) -> Term:
        self.steps.append(f"step{len(self.steps)} AS (SELECT {term} AS v)")
        return leaf("variable", f"(SELECT v FROM step{len(self.steps) - 1})")

    def completed(self, text: str) -> str:
        return f"(WITH {', '.join(self.steps)} SELECT {text})" if self.steps else text


class _DuckDB(_Sql):
    real, infinity, nan = "DOUBLE", "'inf'::DOUBLE", "'nan'::DOUBLE"
    binary = '"binary"'
    is_float32 = "typeof({}) = 'FLOAT'"
    bindings = "list_transform([#1], lambda a: #0)[1]", "list_reduce([#1, #2], lambda a, b: #0)"
    # DuckDB's NULLIF evaluates its argument twice. TRY is for the sine of infinity.
    spellings = (
        _COMMON
        | _indicators("CASE WHEN {} THEN 1e0 ELSE 0e0 END")
        | {name: Spelling(f"TRY({name.upper()}(#0))") for name in ("sin", "cos", "tan")}
        | {
            "protected_div": Spelling("IF(#1 = 0, 1, #0 / #1)", ATOM, (PRODUCT, ATOM)),
            "protected_log": Spelling("LN(IF(#0 = 0, 1, #0))"),
            "protected_log10": Spelling("LOG10(IF(#0 = 0, 1, #0))"),
            "protected_log2": Spelling("LOG2(IF(#0 = 0, 1, #0))"),
            "erf": _erf(infinity),
            "finite": Spelling("IF(isfinite(#0), #0, NULL)"),
        }
    )

    def number_text(self, value: float) -> str:
        # Without an exponent it is a decimal, which is not always cast to the nearest float.
        text = super().number_text(value)
        return text + "e0" if math.isfinite(value) and "e" not in text else text


_INFINITY = "'Infinity'::float8"
_LN_A, _LN_B = "LN(NULLIF(ABS(#0), 0))", "LN(NULLIF(ABS(#1), 0))"


def _in_range(logarithm: str, value: str, sign: str = "") -> str:
    """Give infinity or 0 by a result's logarithm, where PostgreSQL would raise an error."""
    return (
        f"CASE WHEN {logarithm} > 709.78 THEN {sign}{_INFINITY} "
        f"WHEN {logarithm} < -708.39 THEN 0 ELSE {value} END"
    )


def _checked_power(exponent: str) -> Spelling:
    power = _in_range(f"{exponent} * LN(NULLIF(#0, 0))", "POWER(#0, #1)")
    return Spelling(
        f"CASE WHEN #0 = 0 AND #1 < 0 THEN {_INFINITY} ELSE {power} END", needs=(ATOM, ATOM)
    )


def _is_small_and_whole(label: Label) -> bool:
    """Tell whether a column of any numeric type would print it exactly."""
    return not isinstance(label, str) and abs(label) < 2**24 and label == int(label)


class _PostgreSQL(_Sql):
    """Leaving the range of floats aborts a query, so a term that may do so is checked first."""

    real, infinity, nan = "float8", _INFINITY, "'NaN'::float8"
    binary = '"C"'
    is_float32 = "pg_typeof({}) = 'real'::regtype"
    ignores_case = False
    # OFFSET keeps the planner from copying the arguments into the body.
    bindings = (
        "(SELECT #0 FROM (SELECT #1 AS a OFFSET 0) AS t)",
        "(SELECT #0 FROM (SELECT #1 AS a, #2 AS b OFFSET 0) AS t)",
    )
    spellings = (
        _COMMON
        | _indicators("CASE WHEN {} THEN 1 ELSE 0 END::float8")
        | {
            f"extreme_{name}": Spelling(f"{name.upper()}(#0 + 0 * #0)")  # infinity becomes NaN
            for name in ("sin", "cos", "tan")
        }
        | {
            # Half of each side cannot overflow.
            f"extreme_{name}": Spelling(
                f"CASE WHEN ABS(#0 / 2 {sign} #1 / 2) > 8.988e307 "
                f"THEN (#0 / 2 {sign} #1 / 2) * {_INFINITY} ELSE #0 {sign} #1 END",
                needs=(ATOM, ATOM),
            )
            for name, sign in (("add", "+"), ("sub", "-"))
        }
        | {
            "lookup": Spelling("CASE #0 #1 ELSE #2 END::float8"),
            "erf": _erf(_INFINITY),
            "protected_log2": _logarithm(2, "LEAST({}, 1023)"),
            "exp": Spelling(_in_range("#0", "EXP(#0)")),
            "pow": _checked_power("#1"),
            # The check itself must stay in range.
            "extreme_pow": _checked_power("(LEAST(GREATEST(#1, -1e30), 1e30) + 1e-30)"),
            "logistic": Spelling(f"(1 / (1 + {_in_range('-#0', 'EXP(-#0)')}))", needs=(ATOM,)),
            "extreme_square": Spelling(_in_range(f"2 * {_LN_A}", "POWER(#0, 2)")),
            "extreme_mul": Spelling(
                _in_range(f"{_LN_A} + {_LN_B}", "#0 * #1", "SIGN(#0) * SIGN(#1) * "),
                needs=(ATOM, ATOM),
            ),
            "extreme_protected_div": Spelling(
                "CASE WHEN #1 = 0 THEN 1 ELSE "
                f"{_in_range(f'{_LN_A} - {_LN_B}', '#0 / #1', 'SIGN(#0) * SIGN(#1) * ')} END",
                needs=(ATOM, ATOM),
            ),
            "finite": Spelling(f"NULLIF(NULLIF(NULLIF(#0, {_INFINITY}), -{_INFINITY}), 'NaN')"),
        }
    )

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.magnitudes = Magnitudes()

    def compared(self, column: int, labels: Sequence[Label]) -> tuple[str, Sequence[Label]]:
        text, keys = super().compared(column, labels)
        if {0, 1}.isdisjoint(keys) or not all(map(_is_small_and_whole, keys)):
            return text, keys
        # The column may be boolean or numeric, and text is the one type to which both can be cast.
        text = f"CAST({text} AS TEXT)"
        number = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
        return f"CAST({number} AS numeric)", keys

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        term = super().lookup(feature, table, typical)
        self.magnitudes.note_numbers(term, [*table.values(), typical.value])
        return term

    def finish(self, term: Term) -> Term:
        self.magnitudes.note(term)
        return term

    def label_text(self, label: Label) -> str:
        text = super().label_text(label)
        # A plain string would depend on the setting standard_conforming_strings.
        return "E" + text.replace("\\", "\\\\") if "\\" in text else text

    def spell(self, name: str, *arguments: Term) -> Term:
        key = f"extreme_{name}"
        is_checked = key in self.spellings and self.magnitudes.may_leave_range(name, *arguments)
        return super().spell(key if is_checked else name, *arguments)


_DIALECTS = {"sqlite": _Sqlite, "duckdb": _DuckDB, "postgresql": _PostgreSQL}


def to_sql(formula: Formula, dialect: str) -> str:
    """Return an expression over the columns of the features' names."""
    if not isinstance(dialect, str) or dialect not in _DIALECTS:
        raise ValueError(f"`dialect` must be one of {list(_DIALECTS)}, not {brief(dialect)}.")
    sql = _DIALECTS[dialect](formula)
    _check_depth(formula)
    for labels in formula.categories.values():
        check_distinct(labels.values(), map(str, labels.values()), "SQL")
    if sql.ignores_case:
        _check_case(formula, dialect)
    root = sql.spell("finite", lower(formula, sql))
    if not math.isnan(formula.fallback):
        root = sql.spell("fill", root, sql.number(formula.fallback))
    root = within_limits(root, formula, sql)
    # The guards, LEAST and GREATEST would turn a NULL into a number.
    gaps = " OR ".join(map(sql.gap_test, formula.required_columns()))
    return sql.completed(f"CASE WHEN {gaps} THEN NULL ELSE {root} END" if gaps else str(root))


def _check_depth(formula: Formula) -> None:
    def depth(node: int, below: list[int]) -> int:
        return max(below, default=0) + _LEVELS.get(formula.codes[node], _FUNCTION_LEVELS)

    if formula.walk(depth) > MAX_SQL_DEPTH:
        raise ValueError(
            f"This formula is nested too deeply for SQL: the limit is {MAX_SQL_DEPTH} levels, "
            f"where + and - count as one, erf as {_LEVELS[op.ERF]}, log10 and log2 as "
            f"{_LEVELS[op.LOG2]}, and any other operator as {_FUNCTION_LEVELS}. Use to_c or "
            "to_python, or export a smaller member of pareto_front_."
        )


def _check_case(formula: Formula, dialect: str) -> None:
    folded = [name.encode("utf-8", "surrogatepass").lower() for name in formula.feature_names]
    counts = Counter(folded)
    for column in formula.columns():
        if counts[folded[column]] > 1:
            raise ValueError(
                f"{dialect} ignores the case of names, so it cannot tell the column "
                f"{formula.feature_names[column]!r} from another feature. Rename one of them."
            )
