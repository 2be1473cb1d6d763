"""A formula as a C99 function."""

from collections.abc import Mapping, Sequence

from skgp.expression._categories import UNSEEN, Label, check_distinct
from skgp.expression._formula import Formula
from skgp.expression._program import CodeDialect
from skgp.expression._render import ARITHMETIC, Spelling, Term, leaf

_SPELLINGS = ARITHMETIC | {
    "abs": Spelling("fabs(#0)"),
    "magnitude": Spelling("fabs(#0)"),
    "lt": Spelling("(#0 < #1 ? 1.0 : 0.0)"),
    "gt": Spelling("(#0 > #1 ? 1.0 : 0.0)"),
    "is_missing": Spelling("(isnan(#0) ? 1.0 : 0.0)"),
    "is_in": Spelling("(#1 ? 1.0 : 0.0)"),
}
_ONE, _TWO = "double a", "double a, double b"
# fmin and fmax would drop a NaN.
_HELPERS = {
    "protected_div": (_TWO, "b == 0.0 ? 1.0 : a / b"),
    "protected_log": (_ONE, "a == 0.0 ? 0.0 : log(a)"),
    "protected_log10": (_ONE, "a == 0.0 ? 0.0 : log10(a)"),
    "protected_log2": (_ONE, "a == 0.0 ? 0.0 : log2(a)"),
    "clamp": (_ONE, "a < -1.0 ? -1.0 : a > 1.0 ? 1.0 : a"),
    "minimum": (_TWO, "a < b || isnan(a) ? a : b"),
    "maximum": (_TWO, "a > b || isnan(a) ? a : b"),
    "square": (_ONE, "a * a"),
    "logistic": (_ONE, "1.0 / (1.0 + exp(-a))"),
    "fill": (_TWO, "isnan(a) ? b : a"),
}
_LOOKUP = """\
/* Bisects a table of keys and values, which is sorted by key. */
static double lookup(double key, const double table[][2], long length, double typical)
{
    long low = 0, high = length - 1;
    while (low < high) {
        const long middle = low + (high - low) / 2;
        if (table[middle][0] < key) low = middle + 1; else high = middle;
    }
    return table[low][0] == key ? table[low][1] : typical;
}
"""
# The others could end a string or a comment, or form a trigraph.
_PLAIN = {byte for byte in range(32, 127) if chr(byte) not in '"\\?*'}


def _quoted(text: str) -> str:
    data = text.encode("utf-8", "surrogatepass")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'


def _has_text(labels: Mapping[int, Label]) -> bool:
    return any(isinstance(label, str) for label in labels.values())


class _C(CodeDialect):
    spellings = _SPELLINGS
    helpers = _HELPERS
    separator = " || "

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.tables: dict[str, str] = {}  # the name of each array, by its content

    def number_text(self, value: float) -> str:
        return repr(value).replace("inf", "INFINITY").replace("nan", "NAN")

    def label_text(self, label: Label) -> str:
        return self.number_text(float(label))

    def function_name(self, name: str) -> str:
        return super().function_name({"min": "minimum", "max": "maximum"}.get(name, name))

    def keys(self, column: int) -> dict[Label, float]:
        """Return the number that stands for each label in ``x``."""
        known = self.formula.categories[column]
        has_text = _has_text(known)
        return {label: float(index if has_text else label) for index, label in known.items()}

    def membership(self, feature: Term, labels: Sequence[Label]) -> Term:
        keys = self.keys(feature.value)
        tests = (f"{feature} == {self.label_text(keys[label])}" for label in labels)
        return self.call("is_in", feature, self.listed(tests))

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        keys = self.keys(feature.value)
        rows = sorted((keys[label], value) for label, value in table.items())
        content = "".join(f"    {{{key!r}, {self.number_text(value)}}},\n" for key, value in rows)
        name = self.tables.setdefault(content, f"table{len(self.tables)}")
        return self.call("lookup", feature, leaf("table", f"{name}, {len(rows)}"), typical)


def _encoder(column: int, labels: Mapping[int, Label]) -> list[str]:
    """Return a function from the text of a label to the number that stands for it."""
    if any("\0" in str(label) for label in labels.values()):
        raise ValueError("A label holds a NUL character, which a C string cannot.")
    tests = (f"strcmp(label, {_quoted(str(x))}) == 0) return {i}.0;" for i, x in labels.items())
    return [
        f"/* Gives x[{column}] from its label in UTF-8, or from NULL for a gap. */",
        f"double encode_x{column}(const char *label)",
        "{",
        "    if (label == NULL) return NAN;",
        *(f"    if ({test}" for test in tests),
        f"    return {UNSEEN};",
        "}",
        "",
    ]


def to_c(formula: Formula) -> str:
    """Return a translation unit that defines ``double predict(const double *x)``."""
    for labels in formula.categories.values():
        keys = map(str if _has_text(labels) else float, labels.values())
        check_distinct(labels.values(), keys, "C")
    c = _C(formula)
    statements = c.statements()
    texts = {column: labels for column, labels in formula.categories.items() if _has_text(labels)}
    lines = ["#include <math.h>", *["#include <string.h>"] * bool(texts), ""]
    for name in sorted(c.called):
        lines += ["static double {}({}) {{ return {}; }}".format(name, *_HELPERS[name]), ""]
    lines += [_LOOKUP] * bool(c.tables)
    for content, name in c.tables.items():
        lines += [f"static const double {name}[][2] = {{\n{content}}};", ""]
    for column, labels in texts.items():
        lines += _encoder(column, labels)
    body = [
        f"const double x{column} = x[{column}]; /* {_quoted(formula.feature_names[column])} */"
        for column in formula.columns()
    ] or ["(void)x;"]
    body.append(f"double {', '.join([*c.variables, 'y'])};")
    body += [f"if (isnan(x{column})) return NAN;" for column in formula.required_columns()]
    body += [f"{statement};" for statement in statements]
    if formula.limits:
        low, high = map(c.number_text, formula.limits)
        body.append(f"if (isfinite(y)) y = fmin(fmax(y, {low}), {high});")
    body.append(f"return isfinite(y) ? y : {c.number_text(formula.fallback)};")
    lines += ["double predict(const double *x)", "{", *(f"    {line}" for line in body), "}", ""]
    return "\n".join(lines)
