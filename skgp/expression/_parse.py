"""Formula text to a postfix tree, by the shunting-yard algorithm. Nothing is run as code."""

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from skgp import _operators as op
from skgp.expression._categories import Label, is_well_placed, lookup
from skgp.expression._digits import typed_digits
from skgp.expression._evaluate import fold
from skgp.expression._formula import GUARDS, MAX_NODES, Formula
from skgp.expression._names import ALIASES, FUNCTIONS, IDENTIFIER, PROTECTED, brief
from skgp.expression._primitive import Primitive

_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    | (?P<nonfinite>inf|nan)\(\)
    | (?P<call>(?>{IDENTIFIER}))\s*+\(
    | (?P<name>{IDENTIFIER})
    | (?P<quoted>"(?:[^"\\]|\\.)*+"|'[^']*+'|`[^`]*+`)
    | (?P<end>\Z)
    | (?P<symbol>\*\*|[<>=!]=|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_WORD = re.compile(r"""[0-9.]++[eE][-+]\w*+|[\w.]++|"(?:[^"\\]|\\.)*+"?|'[^']*+'?|`[^`]*+`?""")
_SYNONYMS = {"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/", "π": "pi"}
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
_BRACKET, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(6)
_INFIX = {
    "<": (_COMPARISON, op.LT),
    ">": (_COMPARISON, op.GT),
    "+": (_SUM, op.ADD),
    "-": (_SUM, op.SUB),
    "*": (_PRODUCT, op.MUL),
    "/": (_PRODUCT, op.DIV),
    "**": (_POWER, op.POW),
}
_TAKES = {op.IS_MISSING: "a feature", op.FILL: "a feature and a number"}
_LOOKUP_EXAMPLE = 'lookup(kind, {"a": 1.5, "b": 4}, 2)'
_MAX_COPIED_NODES = 10 * MAX_NODES  # bounds the work of expanding nested whole powers


class _Operand(NamedTuple):
    start: int  # its first node
    value: float | None = None  # known if it is made of constants
    in_bars: bool = False


class _Pending(NamedTuple):
    """An operator that waits for its right side, or an open bracket."""

    precedence: int
    text: str
    position: int
    code: int = op.CONST
    guards: int = 0
    operands_before: int = 0


def parse(text: str, feature_names: tuple[str, ...], primitives: dict[str, Primitive]) -> Formula:
    """Return the formula in a text, or raise a ValueError with the position of the fault."""
    parser = _Parser(feature_names, primitives)
    if len(text) > MAX_NODES:
        parser.check_size(_count_written_nodes(text))
    return parser.read(text)


def _count_written_nodes(text: str) -> int:
    """Count names, numbers and infix operators, many times faster than they can be parsed."""
    outline, words = _WORD.subn(")", text)
    outline = outline.replace(" ", "")
    words -= outline.count("):")  # a label and its value are one node
    return words + sum(outline.count(")" + symbol) for symbol in "+-*/") - outline.count(")**")


class _Parser:
    def __init__(self, feature_names: tuple[str, ...], primitives: dict[str, Primitive]) -> None:
        self.formula = Formula([], [], [], feature_names, tuple(primitives.values()))
        self.columns: list[list] = list(self.formula[:3])  # codes, constants and guards
        self.features = {name: ~index for index, name in enumerate(feature_names)}
        self.functions = FUNCTIONS | ALIASES | {"lookup": op.LOOKUP}
        for index, primitive in enumerate(primitives.values()):
            self.functions[primitive.name] = op.primitive_code(index, primitive.arity)
        self.operands: list[_Operand] = []
        self.pending: list[_Pending] = []
        self.position = 0
        self.copied = 0
        self.tokens: Iterator[re.Match[str]] = iter(())
        self.labels: dict[int, dict[Label, int]] = {}  # the indices, by column
        self.first_tests: dict[int, _Pending] = {}  # where each category is first compared
        # Until all labels are known, a lookup is its feature and a node that indexes this list.
        self.tables: list[tuple[dict[Label, float], float]] = []

    def read(self, text: str) -> Formula:
        self.tokens, wants_operand = _TOKEN.finditer(text), True
        while True:
            kind, token = self.next_token()
            if wants_operand:
                wants_operand = self.before_operand(kind, token)
            elif kind == "end":
                break
            else:
                wants_operand = self.after_operand(kind, token)
            self.check_size(max(len(self.formula.codes), len(self.pending)))
        self.reduce(_COMPARISON)
        self.check_size(len(self.formula.codes))
        if self.pending:
            raise self.error(f"{self.pending[-1].text[-1]!r} is never closed", self.pending[-1])
        if self.tables:
            self.write_tables()
        for column in self.formula.numeric_columns():
            if column in self.labels:
                name = brief(self.formula.feature_names[column])
                problem = f"{name} is a category here, so it cannot also be used as a number"
                raise self.error(problem, self.first_tests[column])
        categories = {column: dict(enumerate(labels)) for column, labels in self.labels.items()}
        return self.formula._replace(categories=categories, digits=typed_digits(self.formula))

    def next_token(self) -> tuple[str, str]:
        match = next(self.tokens)
        kind = str(match.lastgroup)
        token, self.position = match[kind], match.start(kind)
        return kind, _SYNONYMS.get(token, token) if kind == "symbol" else token

    def error(self, problem: str, at: _Pending | None = None) -> ValueError:
        position = self.position if at is None else at.position
        return ValueError(f"Invalid formula at position {position}: {problem}.")

    def check_size(self, n_nodes: int) -> None:
        if n_nodes > MAX_NODES or self.copied > _MAX_COPIED_NODES:
            raise self.error(f"it passes the limit of {MAX_NODES:,} nodes")

    def before_operand(self, kind: str, token: str) -> bool:
        """Take a token where an operand must start, and tell whether one is still wanted."""
        if kind in ("number", "nonfinite"):
            if kind == "number" and math.isinf(float(token)):
                raise self.error(f"{brief(token)} is too large for a float")
            self.leaf(op.CONST, float(token))
        elif kind == "name":
            constant = _CONSTANTS.get(_SYNONYMS.get(token, token))
            if constant is None or token in self.features:
                self.feature(token)
            else:
                self.leaf(op.CONST, constant)
        elif kind == "quoted":
            self.feature(self.unquote(token))
        elif token == "{" and self.pending and self.pending[-1].text == "lookup(":
            self.table(self.pending.pop())
        else:
            self.prefix(kind, token)
            return True
        return False

    def prefix(self, kind: str, token: str) -> None:
        height = len(self.operands)
        if kind == "call":
            if token not in self.functions:
                raise self.error(
                    f"unknown function {brief(token)}. The operators are {', '.join(op.CODES)}; "
                    "pass any other in `primitives=`"
                )
            code = self.functions[token]
            guards = GUARDS[code] if token in PROTECTED else 0
            self.pending.append(
                _Pending(_BRACKET, token + "(", self.position, code, guards, height)
            )
        elif token in ("(", "|"):
            self.pending.append(_Pending(_BRACKET, token, self.position))
        elif token == "-":
            self.pending.append(_Pending(_SIGN, token, self.position, op.NEG))
        elif token in ("'", '"', "`"):
            raise self.error("the quote is never closed")
        elif token != "+":
            found = "the end" if kind == "end" else brief(token)
            raise self.error(f"expected a number, a name or '(', found {found}")

    def after_operand(self, kind: str, token: str) -> bool:
        """Take a token that follows an operand, and tell whether another operand must come."""
        if self.pending and self.pending[-1].code == op.IN and token not in (",", ")", "|"):
            raise self.error("put the test of a category in parentheses")
        if token in ("<", ">", "==", "in"):
            self.reduce(_SUM)
            if self.pending and self.pending[-1].precedence == _COMPARISON:
                raise self.error("put each comparison in parentheses, as in (a < b)*(b < c)")
        if token in ("==", "in"):
            self.membership(kind, token)
            return False
        if token in ("<=", ">=", "!="):
            raise self.error(f"there is no {token!r}. Write the opposite, as in 1 - (a > b)")
        if token in _INFIX:
            precedence, code = _INFIX[token]
            # Powers group from the right, and nothing binds more tightly.
            guards = self.absorb_bars() if code == op.POW else 0
            self.reduce(precedence + (code == op.POW))
            self.pending.append(_Pending(precedence, token, self.position, code, guards))
            return True
        if token not in (",", ")", "|"):
            raise self.error(f"expected an operator, found {brief(token)}")
        self.reduce(_COMPARISON)
        opener = self.pending[-1].text if self.pending else ""
        if token == "," and len(opener) > 1:
            return True
        if opener[-1:] + token not in ("()", "||"):
            raise self.error(f"unexpected {token!r}")
        bracket = self.pending.pop()
        if token == "|":
            self.emit(op.ABS)
            self.operands[-1] = self.operands[-1]._replace(in_bars=True)
        elif bracket.code != op.CONST:
            self.call(bracket)
        return False

    def membership(self, kind: str, token: str) -> None:
        """Read the labels after ``==`` or ``in``."""
        column, test = ~self.formula.codes[-1], _Pending(_COMPARISON, token, self.position, op.IN)
        if column < 0:
            raise self.error(f"{token!r} takes a feature on its left, as in 2*(region == 'north')")
        self.first_tests.setdefault(column, test)
        if token == "in" and kind != "call" and self.next_token()[1] != "(":
            raise self.error("expected '(' and a list of labels")
        indices, closed = self.labels.setdefault(column, {}), False
        following = self.next_token()
        while not closed:
            index = indices.setdefault(self.label(*following), len(indices))
            self.append(op.LABEL, float(index), 0)
            self.check_size(len(self.formula.codes))
            separator = ")" if token == "==" else self.next_token()[1]
            if separator not in (",", ")"):
                raise self.error("expected ',' or ')' after a label")
            closed = separator == ")" or (following := self.next_token())[1] == ")"
        self.pending.append(test)

    def table(self, bracket: _Pending) -> None:
        """Read the rest of a lookup, from its opening brace on."""
        column = (
            ~self.formula.codes[-1] if len(self.operands) == bracket.operands_before + 1 else -1
        )
        if column < 0:
            raise self.error(f"lookup() takes a feature first, as in {_LOOKUP_EXAMPLE}", bracket)
        self.first_tests.setdefault(column, bracket)
        values: dict[Label, float] = {}
        following = self.next_token()
        while not values or following[1] != "}":
            if (label := self.label(*following)) in values:
                raise self.error(f"the label {brief(label)} is listed twice")
            self.expect(":")
            values[label] = self.number()
            self.check_size(len(values))
            following = self.next_token() if self.expect(",", "}") == "," else ("symbol", "}")
        self.expect(",")
        self.tables.append((values, self.number()))
        self.expect(")")
        self.append(op.LOOKUP, len(self.tables) - 1, 0)
        self.operands[-1] = _Operand(self.operands[-1].start)

    def expect(self, *symbols: str) -> str:
        if (token := self.next_token()[1]) not in symbols:
            raise self.error(f"expected {' or '.join(map(repr, symbols))}, as in {_LOOKUP_EXAMPLE}")
        return token

    def number(self) -> float:
        kind, token = self.next_token()
        sign = -1.0 if token == "-" else 1.0
        if token in ("-", "+"):
            kind, token = self.next_token()
        if kind == "nonfinite" or (kind == "number" and math.isfinite(float(token))):
            return sign * float(token)
        if token not in _CONSTANTS or token in self.features or kind != "name":
            raise self.error(f"expected a number, as in {_LOOKUP_EXAMPLE}")
        return sign * _CONSTANTS[token]

    def write_tables(self) -> None:
        """Give each lookup its entries. Their labels take the first indices, which they go by."""
        nodes = list(zip(*self.columns, strict=True))
        tested = {column: list(indices) for column, indices in self.labels.items()}
        self.labels = {}
        self.cut(0)
        for code, value, guards in nodes:
            if code != op.LOOKUP:
                self.append(code, value, guards)
                continue
            column, (values, typical) = ~self.formula.codes[-1], self.tables[value]
            indices = self.labels.setdefault(column, {})
            own = {indices.setdefault(label, len(indices)): v for label, v in values.items()}
            entries = [own.get(index, typical) for index in range(max(own) + 1)]
            codes, consts = (part[1:].tolist() for part in lookup(column, typical, entries))
            for pair in zip(codes, consts, strict=True):
                self.append(*pair, 0)
            self.check_size(len(self.formula.codes))
        for node, (column, index) in self.formula.label_indices().items():
            if self.formula.codes[node] == op.LABEL:
                indices = self.labels.setdefault(column, {})
                new = indices.setdefault(tested[column][index], len(indices))
                self.formula.consts[node] = float(new)

    def label(self, kind: str, token: str) -> Label:
        if kind == "quoted" and token[0] != "`":
            return self.unquote(token)
        if kind == "name" and token in ("True", "False"):
            return token == "True"
        sign = -1 if token == "-" else 1
        if sign < 0:
            kind, token = self.next_token()
        if kind != "number" or math.isinf(float(token)):
            raise self.error("expected a label: text in quotes, a number, True or False")
        return sign * (int(token.lstrip("0") or 0) if token.isdigit() else float(token))

    def unquote(self, token: str) -> str:
        try:
            return json.loads(token, strict=False) if token[0] == '"' else token[1:-1]
        except ValueError:
            raise self.error("the quoted name has an invalid escape") from None

    def feature(self, name: str) -> None:
        if name not in self.features:
            known = brief(self.formula.feature_names)
            raise self.error(f"unknown feature {brief(name)}. The features are {known}")
        self.leaf(self.features[name])

    def call(self, bracket: _Pending) -> None:
        if bracket.code == op.LOOKUP:
            raise self.error(f"lookup() takes a table, as in {_LOOKUP_EXAMPLE}", bracket)
        given, arity = len(self.operands) - bracket.operands_before, op.arity(bracket.code)
        if given != arity:
            raise self.error(f"{bracket.text}) takes {arity} argument(s), not {given}", bracket)
        absorbed = self.absorb_bars() if bracket.code in (op.SQRT, *op.LOGARITHMS) else 0
        self.emit(bracket.code, bracket.guards | absorbed)
        if not is_well_placed(self.formula.codes, len(self.formula.codes) - 1):
            raise self.error(f"{bracket.text}) takes {_TAKES[bracket.code]}", bracket)

    def absorb_bars(self) -> int:
        """Turn the bars of the last operand into the guard of an operator that has it built in."""
        if not self.operands[-1].in_bars:
            return 0
        self.cut(len(self.formula.codes) - 1)
        return op.DOMAIN

    def reduce(self, precedence: int) -> None:
        """Emit the waiting operators that bind at least this tightly."""
        while self.pending and self.pending[-1].precedence >= precedence:
            waiting, value = self.pending.pop(), self.operands[-1].value
            if value is None:
                self.emit(waiting.code, waiting.guards)
            elif waiting.code == op.NEG and self.formula.codes[-1] == op.CONST:
                self.cut(self.operands.pop().start)
                self.leaf(op.CONST, -value)
            elif waiting.code == op.POW and not waiting.guards and value.is_integer():
                self.cut(self.operands.pop().start)
                self.whole_power(int(value))
            else:
                self.emit(waiting.code, waiting.guards)

    def whole_power(self, exponent: int) -> None:
        """Raise the last operand by squares and products, which keep the sign that pow drops."""
        base = self.operands[-1]
        if exponent >= 2**53 or exponent <= -(2**53):  # even, so pow is right
            self.leaf(op.CONST, float(exponent))
            self.emit(op.POW)
            return
        steps = bin(abs(exponent))[3:]
        copies = steps.count("1") + (exponent < 0)
        length = len(self.formula.codes) - base.start
        self.copied += copies * length
        self.check_size(len(self.formula.codes) + steps.count("1") * length)
        nodes = [column[base.start :] for column in self.columns] if copies else []
        if exponent <= 0:
            self.cut(self.operands.pop().start)
            self.leaf(op.CONST, 1.0)
        if exponent < 0:
            self.paste(nodes, base.value)
        for step in steps:
            self.emit(op.SQUARE)
            if step == "1":
                self.paste(nodes, base.value)
                self.emit(op.MUL)
        if exponent < 0:
            self.emit(op.DIV)

    def leaf(self, code: int, value: float | None = None) -> None:
        self.operands.append(_Operand(len(self.formula.codes), value))
        self.append(code, 0.0 if value is None else value, 0)

    def emit(self, code: int, guards: int = 0) -> None:
        arguments = self.operands[-op.arity(code) :]
        values = [argument.value for argument in arguments if argument.value is not None]
        constant = len(values) == len(arguments) and code < op.FIRST_PRIMITIVE
        value = fold(code, values) if constant else None
        self.operands[-len(arguments) :] = [_Operand(arguments[0].start, value)]
        self.append(code, 0.0, guards)

    def append(self, code: int, value: float, guards: int) -> None:
        self.formula.codes.append(code)
        self.formula.consts.append(value)
        self.formula.guards.append(guards)

    def paste(self, nodes: list[list], value: float | None) -> None:
        self.operands.append(_Operand(len(self.formula.codes), value))
        for column, values in zip(self.columns, nodes, strict=True):
            column.extend(values)

    def cut(self, start: int) -> None:
        for column in self.columns:
            del column[start:]
