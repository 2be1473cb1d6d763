"""A formula as LaTeX maths, for both LaTeX with amsmath and MathJax."""

import math
import re
from collections.abc import Mapping
from itertools import islice

from skgp.expression._categories import Label
from skgp.expression._notation import Notation, unguarded
from skgp.expression._render import POWER, PRODUCT, SIGNED, SUM, Spelling, Term, infix

_BARS = Spelling(r"\left|#0\right|")
_CASES = r"\left.\begin{cases}%d & #0 = 0 \\ #1 & \text{otherwise}\end{cases}\right\}"
_SPELLINGS = {
    "add": infix(" + ", SUM),
    "sub": infix(" - ", SUM),
    "mul": Spelling(r"#0 \, #1", PRODUCT, (PRODUCT, PRODUCT)),
    "mul_by_number": Spelling(r"#0 \cdot #1", PRODUCT, (PRODUCT, PRODUCT)),
    "div": Spelling(r"\frac{#0}{#1}"),
    "pow": Spelling("#0^{#1}", POWER),
    "neg": Spelling("-#0", SIGNED, (PRODUCT,)),
    "sqrt": Spelling(r"\sqrt{#0}"),
    "lookup": Spelling(r"\left.\begin{cases}#1 \\ #2 & \text{otherwise}\end{cases}\right\}"),
    "lt": Spelling(r"\left[#0 < #1\right]"),
    "gt": Spelling(r"\left[#0 > #1\right]"),
    "equals": Spelling(r"\left[#0 = #1\right]"),
    "is_in": Spelling(r"\left[#0 \in \left\{#1\right\}\right]"),
    "abs": _BARS,
    "magnitude": _BARS,
    "clamp": Spelling(r"\min\left(\max\left(#0, -1\right), 1\right)"),
    "protected_div": Spelling(_CASES % 1),
}
_LOGARITHMS = {"log": r"\log", "log10": r"\log_{10}", "log2": r"\log_{2}"}
_SPELLINGS |= {f"protected_{name}": Spelling(_CASES % 0) for name in _LOGARITHMS}
_COMMANDS = "(arc)?(sin|cos|tan)|(sin|cos|tan|cot)h|cot|sec|csc|exp|min|max"
_ESCAPES = {character: "\\" + character for character in "_%#&${} "} | {
    "\\": r"\backslash{}",
    "^": r"\hat{\ }",
    "~": r"{\sim}",
    "-": r"\text{-}",
    "'": r"\text{'}",
}
# Writing a guard as cases repeats its argument, so nested guards would double at each level.
_MAX_REPEATED_NODES = 7


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if not character.isprintable():
        return r"\ "
    if not character.isascii():
        return rf"\text{{{character}}}"
    return character if character.isalnum() else f"{{{character}}}"


def upright(name: str) -> str:
    return rf"\mathrm{{{''.join(map(_escape, name))}}}"


def _starts_with_number(term: Term) -> bool:
    """Tell whether a factor needs a dot before it, lest 2 and 3 or 2 and 1/2 run together."""
    while term.name in ("mul", "pow", "square", "magnitude"):
        term = term.arguments[0]
    return term.name in ("number", "div", "protected_div")


class Latex(Notation):
    spellings = _SPELLINGS
    parentheses = Spelling(r"\left(#0\right)")

    def feature_text(self, column: int) -> str:
        name = self.formula.feature_names[column]
        if match := re.fullmatch("([A-Za-z])([0-9]*)", name):
            return f"{match[1]}_{{{match[2]}}}" if match[2] else name
        return upright(name)

    def number_text(self, value: float) -> str:
        if math.isnan(value):
            return upright("NaN")
        if symbol := {math.pi: r"\pi", math.inf: r"\infty"}.get(abs(value)):
            return symbol if value > 0 else "-" + symbol
        digits, _, exponent = self.rounded(value).partition("e")
        return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits

    def label_text(self, label: Label) -> str:
        return upright(str(label))

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        cases = (
            f"{self.number_text(v)} & {feature} = {self.label_text(x)}" for x, v in table.items()
        )
        return self.call("lookup", feature, self.enclosed("", cases, "", r" \\ "), typical)

    def function_name(self, name: str) -> str:
        if name in _LOGARITHMS:
            return _LOGARITHMS[name]
        command = re.sub("^a(?=sin|cos|tan)", "arc", name)
        return "\\" + command if re.fullmatch(_COMMANDS, command) else upright(name)

    def spell_primitive(self, name: str, *arguments: Term) -> Term:
        return self.function(upright(name), *arguments)

    def spell(self, name: str, *arguments: Term) -> Term:
        first, last = arguments[0], arguments[-1]
        if name.startswith("protected_"):
            nodes = (term for term in last.subterms() if term is unguarded(term))
            if any(islice(nodes, _MAX_REPEATED_NODES, None)):
                return self.function(upright(name), *map(unguarded, arguments))
            arguments = unguarded(last), self.spell(name.removeprefix("protected_"), *arguments)
        elif name in ("pow", "whole_power"):
            is_plain_number = first.name == "number" and not re.search(r"^-|\^", str(first))
            if not is_plain_number and first.name not in ("feature", "abs", "magnitude"):
                first = self.fill(self.parentheses, first)
            name, arguments = "pow", (first, last)
        elif name == "mul" and _starts_with_number(last):
            name = "mul_by_number"
        elif name in _LOGARITHMS and first.name == "magnitude":
            return self.fill(Spelling(_LOGARITHMS[name] + "#0"), first)
        return super().spell(name, *arguments)
