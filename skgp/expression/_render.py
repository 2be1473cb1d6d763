"""The renderer of every text. A dialect is a table of spellings over it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from skgp.expression._categories import Label
from skgp.expression._formula import Formula
from skgp.expression._primitive import Primitive

ANY, SUM, PRODUCT, SIGNED, POWER, ATOM = range(6)


class Spelling(NamedTuple):
    template: str  # with #0, #1, ... for the arguments
    precedence: int = ATOM
    needs: tuple[int, ...] = ()  # an argument that binds less tightly gets parentheses


def infix(symbol: str, precedence: int) -> Spelling:
    return Spelling(f"#0{symbol}#1", precedence, (precedence, precedence + 1))


# As most programming languages have it.
ARITHMETIC = {
    "add": infix(" + ", SUM),
    "sub": infix(" - ", SUM),
    "mul": infix(" * ", PRODUCT),
    "div": infix(" / ", PRODUCT),
    "neg": Spelling("-#0", SIGNED, (ATOM,)),
}


@dataclass(slots=True, eq=False, repr=False)
class Term:
    """The text of a subtree. It is joined once, at the end, which keeps the work linear."""

    parts: Sequence["str | Term"]
    length: int
    signed: bool  # whether it starts with a minus sign
    precedence: int = ATOM
    name: str = ""
    arguments: tuple["Term", ...] = ()
    value: Any = None

    def __str__(self) -> str:
        text: list[str] = []
        pending: list[str | Term] = [self]
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                text.append(part)
            else:
                pending += reversed(part.parts)
        return "".join(text)

    def subterms(self) -> Iterator["Term"]:
        pending = [self]
        while pending:
            yield pending[-1]
            pending += reversed(pending.pop().arguments)


def leaf(name: str, text: str, value: Any = None) -> Term:
    signed = text[0] == "-"
    return Term([text], len(text), signed, SIGNED if signed else ATOM, name, (), value)


class Dialect(ABC):
    """An operation that the table lacks is written as a call of the function of its name."""

    spellings: ClassVar[dict[str, Spelling]]
    parentheses = Spelling("(#0)")
    separator = ", "  # between labels
    encloses_minus = True  # a*(-b), and not a*-b

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @abstractmethod
    def feature_text(self, column: int) -> str: ...

    @abstractmethod
    def number_text(self, value: float) -> str: ...

    @abstractmethod
    def label_text(self, label: Label) -> str: ...

    def function_name(self, name: str) -> str:
        return name

    def feature(self, column: int) -> Term:
        return leaf("feature", self.feature_text(column), column)

    def number(self, value: float) -> Term:
        return leaf("number", self.number_text(value), value)

    def membership(self, feature: Term, labels: Sequence[Label]) -> Term:
        listed = self.listed(map(self.label_text, labels))
        is_single = len(labels) == 1 and "equals" in self.spellings
        return self.call("equals" if is_single else "is_in", feature, listed)

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        entries = (f"{self.label_text(x)}: {self.number_text(v)}" for x, v in table.items())
        return self.call("lookup", feature, self.enclosed("{", entries, "}"), typical)

    def enclosed(
        self, opening: str, items: Iterable[str], closing: str, between: str = ", "
    ) -> Term:
        text = opening + between.join(items) + closing
        return leaf("table", text, text)

    def listed(self, items: Iterable[str]) -> Term:
        text = self.separator.join(items)
        return leaf("labels", text, text)

    def call(self, name: str, *arguments: Term) -> Term:
        term = self.spell(name, *arguments)
        term.name, term.arguments = name, arguments
        return self.finish(term)

    def primitive(self, primitive: Primitive, *arguments: Term) -> Term:
        term = self.spell_primitive(primitive.name, *arguments)
        term.name, term.arguments, term.value = "primitive", arguments, primitive.name
        return self.finish(term)

    def finish(self, term: Term) -> Term:
        """Return the term, or a variable that holds it."""
        return term

    def spell(self, name: str, *arguments: Term) -> Term:
        if name in self.spellings:
            return self.fill(self.spellings[name], *arguments)
        return self.function(self.function_name(name), *arguments)

    def spell_primitive(self, name: str, *arguments: Term) -> Term:
        raise ValueError(
            f"The formula uses the primitive {name!r}, a Python function, so it has no such "
            "export. Use to_python, or fit without it."
        )

    def function(self, name: str, *arguments: Term) -> Term:
        slots = ", ".join(f"#{index}" for index in range(len(arguments)))
        return self.fill(
            Spelling(name + self.parentheses.template.replace("#0", slots)), *arguments
        )

    def fill(self, spelling: Spelling, *arguments: Term) -> Term:
        parts: list[str | Term] = []
        length = 0
        for index, piece in enumerate(re.split(r"#([0-9]+)", spelling.template)):
            if index % 2:
                term, need = arguments[int(piece)], (*spelling.needs[int(piece) :], ANY)[0]
                stray_minus = self.encloses_minus and need and parts and term.signed
                enclosed = stray_minus or term.precedence < need
                term = self.fill(self.parentheses, term) if enclosed else term
                parts.append(term)
                length += term.length
            elif piece:
                parts.append(piece)
                length += len(piece)
        signed = spelling.precedence == SIGNED or (isinstance(parts[0], Term) and parts[0].signed)
        return Term(parts, length, signed, spelling.precedence)
