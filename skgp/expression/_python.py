"""A formula as the source of a function that needs NumPy alone."""

from skgp.expression._categories import Label
from skgp.expression._formula import Formula
from skgp.expression._program import CodeDialect
from skgp.expression._render import ARITHMETIC, Spelling, Term, leaf

_SPELLINGS = ARITHMETIC | {
    "pow": Spelling("np.power(#0, #1)"),
    "min": Spelling("np.minimum(#0, #1)"),
    "max": Spelling("np.maximum(#0, #1)"),
    "asin": Spelling("np.arcsin(#0)"),
    "acos": Spelling("np.arccos(#0)"),
    "atan": Spelling("np.arctan(#0)"),
    "lt": Spelling("np.where(#0 < #1, 1.0, 0.0)"),
    "gt": Spelling("np.where(#0 > #1, 1.0, 0.0)"),
    "magnitude": Spelling("np.abs(#0)"),
    "clamp": Spelling("np.clip(#0, -1.0, 1.0)"),
}
_HELPERS = {
    "protected_div": ("a, b", "np.where(b == 0, 1.0, np.divide(a, b))"),
    "protected_log": ("a", "np.log(np.where(a == 0, 1.0, a))"),
    "protected_log10": ("a", "np.log10(np.where(a == 0, 1.0, a))"),
    "protected_log2": ("a", "np.log2(np.where(a == 0, 1.0, a))"),
    "erf": ("a", "np.vectorize(math.erf, otypes=[np.float64])(a)"),
    "lookup": ("a, table, typical", "np.array([table.get(label, typical) for label in a])"),
    "logistic": ("a", "1.0 / (1.0 + np.exp(-a))"),
    "fill": ("a, b", "np.where(np.isnan(a), b, a)"),
    "is_missing": ("a", "np.where(a != a, 1.0, 0.0)"),
    "is_in": ("a, *labels", "np.array([value in labels for value in a], dtype=np.float64)"),
    "call": (
        "name, *args",
        "np.array(primitives[name](*(np.full(len(X), a) for a in args)), dtype=np.float64)",
    ),
}

# pandas' NA is neither equal nor unequal to itself.
_READ_OBJECTS = [
    "X = np.array(X, dtype=object)",
    'X[np.vectorize(lambda v: v is None or str(v == v) != "True", otypes=[bool])(X)] = np.nan',
    # A bin of pandas.cut is a label by its text, and a decimal by its number.
    'for sign, read in (("closed_left", str), ("as_tuple", float)):',
    "    found = np.vectorize(hasattr, otypes=[bool])(X, sign)",
    "    X[found] = [read(v) for v in X[found]]",
]


class _Python(CodeDialect):
    spellings = _SPELLINGS
    helpers = _HELPERS

    def number_text(self, value: float) -> str:
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")

    def label_text(self, label: Label) -> str:
        return repr(label)

    def function_name(self, name: str) -> str:
        return super().function_name(name) if name in _HELPERS else f"np.{name}"

    def spell_primitive(self, name: str, *arguments: Term) -> Term:
        return self.spell("call", leaf("text", repr(name)), *arguments)


def to_python(formula: Formula, catches_overflow: bool) -> str:
    """Return the source of ``predict``, with the guards that the formula marks."""
    python = _Python(formula)
    statements = python.statements()
    used, numeric = formula.columns(), set(formula.numeric_columns())
    has_labels = bool(formula.categories) or len(numeric) < len(used)
    body = [*_READ_OBJECTS] if has_labels else ["X = np.asarray(X, dtype=np.float64)"]
    for column in used:
        dtype = ", dtype=np.float64" * (has_labels and column in numeric)
        # repr keeps a name on one line, so it cannot leave its comment.
        comment = repr(str(formula.feature_names[column]))
        body.append(f"x{column} = np.ascontiguousarray(X[:, {column}]{dtype})  # {comment}")
    for name in sorted(python.called):
        parameters, value = _HELPERS[name]
        body += ["", f"def {name}({parameters}):", f"    return {value}"]
    body += ["", 'with np.errstate(all="ignore"):']
    body += [f"    {statement}" for statement in statements]
    if catches_overflow:
        body.append(f"y = np.where(np.isfinite(y), y, {python.number_text(formula.fallback)})")
    if formula.limits:
        body.append("y = np.clip(y, {}, {})".format(*map(python.number_text, formula.limits)))
    body.append("return np.full(len(X), y)")
    header = f"import numpy as np\n\n\ndef predict(X{', primitives' * bool(formula.primitives)}):\n"
    header = "import math\n\n" * ("erf" in python.called) + header
    return header + "".join(f"    {line}\n" if line else "\n" for line in body)
