"""What an expression holds: a postfix tree, with its names and what training showed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self, TypeVar

from skgp import _operators as op
from skgp.expression._categories import Label, lookup_spans, plain, reader_of
from skgp.expression._primitive import Primitive

MAX_NODES = 2_000_000
MAX_CHARACTERS = 100_000_000
DIGITS, EXACT_DIGITS = 6, 17

GUARDS = {code: operator.guards for code, operator in op.OPERATORS.items() if operator.guards}
NUMBERS = op.CONST, op.ENTRY

T = TypeVar("T")


class Formula(NamedTuple):
    """In plain lists, which Python walks faster than arrays. They never change once built."""

    codes: list[int]
    consts: list[float]
    guards: list[int]  # per node, the guards seen to fire or written in parsed text
    feature_names: tuple[str, ...]
    primitives: tuple[Primitive, ...]
    fallback: float = math.nan  # the prediction where the formula overflows
    named: bool = False  # whether the feature names are the user's own
    guards_known: bool = False  # whether the other guards are known not to have fired
    categories: Mapping[int, Mapping[int, Label]] = {}  # by column, the labels in use by index
    stand_ins: Mapping[int, float] = {}  # by column, what a gap counts as in arithmetic
    digits: Mapping[float, int] = {}  # by magnitude, for constants that need more than DIGITS
    limits: tuple[float, float] | None = None  # of the predictions; finite, and around the fallback

    def walk(self, visit: Callable[[int, list[T]], T]) -> T:
        """Call ``visit(node, results of its arguments)`` from the leaves up, without recursion."""
        stack: list[T] = []
        for node, code in enumerate(self.codes):
            first = len(stack) - op.arity(code)
            stack[first:] = [visit(node, stack[first:])]
        return stack[0]

    @property
    def size(self) -> int:
        return len(self.codes) - self.codes.count(op.ENTRY)

    def constants(self) -> list[float]:
        """Return the numbers, with those of the lookups."""
        return [self.consts[node] for node, code in enumerate(self.codes) if code in NUMBERS]

    def columns(self, *readers: int | None) -> list[int]:
        """Return the features in use, or those that one of these operators reads. See reader_of."""
        nodes = (node for node, code in enumerate(self.codes) if code < 0)
        return sorted(
            {~self.codes[n] for n in nodes if not readers or reader_of(self.codes, n) in readers}
        )

    def numeric_columns(self) -> list[int]:
        return self.columns(None, op.FILL)

    def required_columns(self) -> list[int]:
        """Return the features in which a gap leaves the formula without a value."""
        return [column for column in self.columns(None) if column not in self.stand_ins]

    def label_indices(self) -> dict[int, tuple[int, int]]:
        """Return the column and the index of each ``LABEL`` and ``ENTRY`` node."""
        found: dict[int, tuple[int, int]] = {}
        for node, code in enumerate(self.codes):
            if code == op.LABEL:
                column = found[node - 1][0] if node - 1 in found else ~self.codes[node - 1]
                found[node] = column, int(self.consts[node])
            elif code == op.ENTRY:
                column, index = found.get(node - 1, (~self.codes[node - 2], -1))
                found[node] = column, index + 1
        return found

    def labels(self) -> dict[int, Label]:
        """Return the label of each ``LABEL`` and ``ENTRY`` node."""
        return {node: self.categories[j][i] for node, (j, i) in self.label_indices().items()}

    def tables(self) -> dict[int, dict[Label, float]]:
        """Return the values by label of each ``LOOKUP`` node."""
        tables = {}
        for first, last in lookup_spans(self.codes):
            labels, values = self.categories[~self.codes[first]], self.consts[first + 2 : last]
            tables[last] = {labels[index]: value for index, value in enumerate(values)}
        return tables

    def pruned(self) -> Self:
        """Return the formula without the primitives, labels and stand-ins that it does not use."""
        categories: dict[int, dict[int, Label]] = {column: {} for column in sorted(self.categories)}
        for column, index in sorted(self.label_indices().values()):
            categories[column][index] = self.categories[column][index]
        stand_ins = {j: self.stand_ins[j] for j in self.columns(None) if j in self.stand_ins}
        used = sorted(self.called_primitives().values(), key=lambda primitive: primitive.name)
        return self.with_primitives(used)._replace(categories=categories, stand_ins=stand_ins)

    def with_categories(self, categories: Mapping[int, Sequence[Label]]) -> Self:
        """Return the formula with the labels that it uses, out of each column's full list."""
        used: dict[int, dict[int, Label]] = {int(column): {} for column in categories}
        for column, index in self.label_indices().values():
            used[column][index] = plain(categories[column][index])
        return self._replace(categories=used)

    def with_primitives(self, primitives: Sequence[Primitive]) -> Self:
        """Return the formula with codes that index ``primitives``, matched by name and arity."""
        new = {(p.name, p.arity): op.primitive_code(i, p.arity) for i, p in enumerate(primitives)}
        recoded = {}
        for code, primitive in self.called_primitives().items():
            if (primitive.name, primitive.arity) not in new:
                raise ValueError(
                    f"The expression uses the primitive {primitive.name!r} of arity "
                    f"{primitive.arity}, which is not in the function set."
                )
            recoded[code] = new[primitive.name, primitive.arity]
        codes = [recoded.get(code, code) for code in self.codes]
        return self._replace(codes=codes, primitives=tuple(primitives))

    def called_primitives(self) -> dict[int, Primitive]:
        calls = (code for code in set(self.codes) if code >= op.FIRST_PRIMITIVE)
        return {code: self.primitives[op.primitive_index(code)] for code in calls}

    def with_guards(self, guards: str) -> Self:
        """Return the formula, marked with the guards that an export must write out."""
        if guards not in ("auto", "all", "none"):
            raise ValueError(f"`guards` must be 'auto', 'all' or 'none', not {guards!r}.")
        if guards == "none":
            return self._replace(guards=[0] * len(self.codes), stand_ins={})
        if guards == "all" or not self.guards_known:
            return self._replace(guards=[GUARDS.get(code, 0) for code in self.codes])
        # Without its guard, a whole power of a negative number would be defined, and wrong.
        marks = list(self.guards)
        for node, code in enumerate(self.codes):
            if code == op.POW and (self.codes[node - 1] or self.consts[node - 1] % 2 == 1):
                marks[node] = GUARDS[op.POW]
        return self._replace(guards=marks)
