"""A formula as a SymPy expression, built node by node: no text reaches SymPy's parser."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from skgp import _operators as op
from skgp._optional import require
from skgp.expression._categories import Label
from skgp.expression._evaluate import fold
from skgp.expression._formula import Formula
from skgp.expression._lower import lower, within_limits
from skgp.expression._names import FUNCTIONS
from skgp.expression._primitive import Primitive

MAX_SYMPY_NODES = 200_000
MAX_SYMPY_DEPTH = 100
_MAX_EXACT = 10**9
_EXACT_ON_NUMBERS = ("mul", "div", "protected_div", "sqrt", "neg")


def to_sympy(formula: Formula, *, catches_overflow: bool, real: bool) -> Any:
    """Return the formula with the guards that it marks."""
    builder = _Builder(formula, real)
    _check_extent(formula)
    try:
        root = builder.total(lower(formula, builder))
        if catches_overflow and {op.EXP, op.POW, op.SINH, op.COSH} & set(formula.codes):
            root = builder.functions.finite_or(root, builder.number(formula.fallback))
        return within_limits(root, formula, builder)
    except RecursionError:
        raise _too_large("is nested too deeply") from None


def _too_large(problem: str) -> ValueError:
    return ValueError(
        f"This formula {problem} for SymPy (the limits are {MAX_SYMPY_NODES:,} nodes, guards "
        f"written out, and {MAX_SYMPY_DEPTH} levels). Use to_python, to_latex or str instead."
    )


def _check_extent(formula: Formula) -> None:
    """Refuse what SymPy, which recurses, could not build or print. A flat sum is one level."""

    def measure(node: int, arguments: list[tuple[bool, int, int]]) -> tuple[bool, int, int]:
        if formula.codes[node] == op.ENTRY:
            return False, arguments[0][1] + 1, 0
        is_sum = formula.codes[node] in (op.ADD, op.SUB)
        size = 1 + sum(size for _, size, _ in arguments)
        if formula.guards[node] & op.ZERO:
            size += 3 * arguments[-1][1]
        depth = max((below + (not (is_sum and adds)) for adds, _, below in arguments), default=0)
        if size > MAX_SYMPY_NODES:
            raise _too_large("is too large")
        if depth > MAX_SYMPY_DEPTH:
            raise _too_large("is nested too deeply")
        return is_sum, size, depth

    formula.walk(measure)


class _Sum(NamedTuple):
    """A sum that waits for its other terms, since SymPy's ``+`` sorts them all every time."""

    left: Any
    right: Any
    subtracts: bool


class _Builder:
    def __init__(self, formula: Formula, real: bool) -> None:
        self.formula = formula
        self.real_columns = set(formula.numeric_columns() if real else ())
        self.sympy = sympy = require("sympy", "sympy")
        from skgp.expression import _sympy_functions

        self.functions = _sympy_functions
        # Any other operation is SymPy's function of its name.
        self.spellings: dict[str, Callable[..., Any]] = {
            "mul": lambda a, b: a * b,
            "div": lambda a, b: sympy.S.One if b.is_number and b.is_zero else a / b,
            "pow": self.power,
            "square": lambda a: self.power(a, sympy.Integer(2)),
            "neg": lambda a: -a,
            "abs": self.magnitude,
            "min": lambda a, b: self.extreme(sympy.Min, a, b),
            "max": lambda a, b: self.extreme(sympy.Max, a, b),
            "logistic": lambda a: 1 / (1 + sympy.exp(-a)),
            "lt": self.less,
            "gt": lambda a, b: self.less(b, a),
            "is_missing": self.functions.is_missing,
            "fill": self.functions.fill,
            "magnitude": self.magnitude,
            "clamp": lambda a: self.call("min", self.call("max", a, -sympy.S.One), sympy.S.One),
            "protected_div": self.protected_div,
            "log10": lambda a: sympy.log(a, 10),
            "log2": lambda a: sympy.log(a, 2),
            "protected_log": self.protected_log,
            "protected_log10": lambda a: self.protected_log(a) / sympy.log(10),
            "protected_log2": lambda a: self.protected_log(a) / sympy.log(2),
        }

    def feature(self, column: int) -> Any:
        assumptions = {"real": True} if column in self.real_columns else {}
        return self.sympy.Symbol(str(self.formula.feature_names[column]), **assumptions)

    def number(self, value: float) -> Any:
        if abs(value) == math.pi and "pi" not in self.formula.feature_names:
            return self.sympy.pi if value > 0 else -self.sympy.pi
        if value.is_integer() and abs(value) < _MAX_EXACT:
            return self.sympy.Integer(int(value))
        return self.sympy.Float(value, 17)

    def label(self, label: Label) -> Any:
        if isinstance(label, str):
            return self.functions.TextLabel(label)
        return self.sympy.Integer(label) if isinstance(label, int) else self.number(label)

    def membership(self, feature: Any, labels: Sequence[Label]) -> Any:
        return self.functions.is_in(feature, *map(self.label, labels))

    def lookup(self, feature: Any, table: Mapping[Label, float], typical: Any) -> Any:
        entries = (part for x, v in table.items() for part in (self.label(x), self.number(v)))
        return self.functions.lookup(feature, typical, *entries)

    def call(self, name: str, *operands: Any) -> Any:
        if name in ("add", "sub"):
            return _Sum(operands[0], operands[1], name == "sub")
        arguments = list(map(self.total, operands))
        if name in FUNCTIONS and all(argument.is_number for argument in arguments):
            # 1/3 and sqrt(2) stay exact. SymPy would never finish a tower of exponentials.
            values = [complex(argument).real for argument in arguments]
            if name not in _EXACT_ON_NUMBERS or not all(1e-9 < v < _MAX_EXACT for v in values):
                return self.number(fold(FUNCTIONS[name], values))
        return (self.spellings.get(name) or getattr(self.sympy, name))(*arguments)

    def primitive(self, primitive: Primitive, *operands: Any) -> Any:
        arguments = list(map(self.total, operands))
        if primitive.sympy is None:
            implement = require("sympy.utilities.lambdify", "sympy").implemented_function
            return implement(primitive.name, primitive.function)(*arguments, evaluate=False)
        try:
            return self.sympy.sympify(primitive.sympy(*arguments), strict=True)
        except Exception as error:
            raise ValueError(f"`sympy` of primitive {primitive.name!r} failed: {error}") from error

    def total(self, value: Any) -> Any:
        terms, pending = [], [(value, False)]
        while pending:
            term, negative = pending.pop()
            if isinstance(term, _Sum):
                pending += [(term.right, negative != term.subtracts), (term.left, negative)]
            else:
                terms.append(-term if negative else term)
        return self.sympy.Add(*terms)

    def magnitude(self, a: Any) -> Any:
        return abs(a) if a.is_number else self.sympy.Abs(a, evaluate=False)

    def extreme(self, function: Any, a: Any, b: Any) -> Any:
        return self.sympy.nan if self.sympy.nan in (a, b) else function(a, b, evaluate=False)

    def power(self, base: Any, exponent: Any) -> Any:
        # Exact powers of a coefficient can run to billions of digits.
        factor = base.as_coeff_Mul()[0]
        large_factor = factor.is_Rational and max(abs(factor.p), factor.q) > _MAX_EXACT
        if exponent.is_Rational and (large_factor or abs(exponent.p) > 64):
            exponent = self.sympy.Float(exponent, 17)
        return base**exponent

    def less(self, a: Any, b: Any) -> Any:
        sympy = self.sympy
        if sympy.nan in (a, b):
            return sympy.S.Zero
        if (a - b).has(sympy.Piecewise):  # as in is_zero
            return self.extreme(sympy.Max, sympy.sign(b - a, evaluate=False), 0)
        return sympy.Piecewise((1, sympy.Lt(a, b, evaluate=False)), (0, True), evaluate=False)

    def protected_log(self, a: Any) -> Any:
        tested = a.args[0] if isinstance(a, self.sympy.Abs) else a
        if a.has(self.sympy.Piecewise):
            return self.sympy.log(a + self.is_zero(tested))
        return self.unless_zero(tested, 0, self.sympy.log(a))

    def protected_div(self, a: Any, b: Any) -> Any:
        if b.is_number:
            return self.spellings["div"](a, b)
        if b.has(self.sympy.Piecewise):
            zero = self.is_zero(b)
            return (a * (1 - zero) + zero) / (b + zero)
        return self.unless_zero(b, 1, a / b)

    def unless_zero(self, tested: Any, at_zero: int, otherwise: Any) -> Any:
        condition = self.sympy.Eq(tested, 0, evaluate=False)
        return self.sympy.Piecewise((at_zero, condition), (otherwise, True), evaluate=False)

    def is_zero(self, tested: Any) -> Any:
        """Return 1 at zero, else 0: SymPy takes exponential time on a Piecewise in a condition."""
        # The outer square keeps the 1 from being added to the terms around it.
        return (1 - self.sympy.sign(tested, evaluate=False) ** 2) ** 2
