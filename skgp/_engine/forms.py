"""A formula as a function of its named constants, with exact derivatives by them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _operators as op
from ..expression._categories import Label, lookup, lookup_spans, reader_of
from ..expression._evaluate import is_among
from ..expression._formula import Formula
from ..expression._names import spell, spell_label
from ..expression._parse import parse
from ..expression._render import Term
from ..expression._text import Text

# The values that a node holds at once. More would fall out of the cache.
_CHUNK = 1 << 15
_DIFFERENCE_STEP = 1e-6


class _NamedText(Text):
    def feature_text(self, column: int) -> str:
        return self.formula.feature_names[column]

    def _needs_bars(self, base: Term, exponent: Term) -> bool:
        # A named exponent is a number that is not whole, unless by chance.
        return exponent.name != "feature" and super()._needs_bars(base, exponent)


class ByLabel(NamedTuple):
    """A constant with a value for each label. In ``X``, the column holds the labels' indices."""

    column: int
    labels: tuple[Label, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Form:
    """A formula, with the table of its parameters.

    ``groups`` has each node's index in ``symbols``, or -1. So a ``CONST`` node is fixed (-1), free,
    or shared with the other nodes of its symbol. A symbol in ``by_label`` is a lookup, but is still
    one ``CONST`` node, which holds the typical value, for gaps and unseen labels.

    ``names`` and ``values`` are flat: ``k``, ``a[S1]``, ``a[S2]``. Methods take flat values, with a
    row for each trial. After them may come a typical value for each symbol of ``by_label``.

    A row of data reads one value of each symbol, so derivatives go by symbol, and ``places`` says
    which value each belongs to.
    """

    formula: Formula
    groups: Sequence[int]
    symbols: tuple[str, ...]
    # Whether a guard that the formula does not mark gives NaN, as in ordinary mathematics.
    is_strict: bool = False
    by_label: Mapping[int, ByLabel] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        formula: Formula,
        groups: Sequence[int],
        symbols: Sequence[str],
        is_strict: bool = False,
    ) -> Self:
        """From a formula that may hold lookups. ``groups`` marks one at its typical value.

        Each marked lookup becomes one node, so the form's nodes are not those of ``formula``.
        """
        by_label = {}
        is_kept = np.ones(len(groups), bool)
        for first, last in lookup_spans(formula.codes):
            if (symbol := groups[first + 1]) >= 0:
                column = ~formula.codes[first]
                values = tuple(formula.consts[first + 2 : last])
                known = formula.categories.get(column, {})
                labels = tuple(known.get(index, index) for index in range(len(values)))
                by_label[symbol] = ByLabel(column, labels, values)
                is_kept[first] = is_kept[first + 2 : last + 1] = False
        codes, consts, guards, kept = (
            np.array(per_node)[is_kept].tolist() for per_node in (*formula[:3], groups)
        )
        formula = formula._replace(codes=codes, consts=consts, guards=guards)
        return cls(formula, kept, tuple(symbols), is_strict, dict(sorted(by_label.items())))

    def with_lookups(self) -> Formula:
        """The reverse of ``of``: the formula with its lookups written out."""
        nodes: list[tuple[Any, ...]] = []
        categories = {column: dict(known) for column, known in self.formula.categories.items()}
        for code, const, guard, group in zip(*self.formula[:3], self.groups, strict=True):
            if (by := self.by_label.get(group)) is None:
                nodes.append((code, const, guard))
                continue
            table = (part.tolist() for part in lookup(by.column, const, by.values))
            nodes += [(*node, 0) for node in zip(*table, strict=True)]
            categories.setdefault(by.column, {}).update(enumerate(by.labels))
        codes, consts, guards = map(list, zip(*nodes, strict=True))
        return self.formula._replace(
            codes=codes, consts=consts, guards=guards, categories=categories
        )

    @cached_property
    def children(self) -> list[list[int]]:
        return children_of(self.formula)

    @cached_property
    def constants_in(self) -> list[frozenset[int]]:
        """By node, the symbols at or below it."""
        return self._gathered(self.groups)

    @cached_property
    def features_in(self) -> list[frozenset[int]]:
        return self._gathered([~code for code in self.formula.codes])

    @cached_property
    def symbol_of(self) -> np.ndarray:
        """By flat value."""
        counts = np.ones(len(self.symbols), np.intp)
        counts[list(self.by_label)] = [len(by.labels) for by in self.by_label.values()]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def spans(self) -> list[slice]:
        """By symbol, where its flat values are."""
        ends = self.symbol_of.searchsorted(np.arange(len(self.symbols) + 1)).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for index, symbol in enumerate(self.symbols):
            labels = self.by_label[index].labels if index in self.by_label else ()
            # The text "1" and the number 1 are two labels.
            text = str if len(set(map(str, labels))) == len(labels) else spell_label
            names += [f"{symbol}[{text(label)}]" for label in labels] or [symbol]
        return tuple(names)

    @cached_property
    def typical(self) -> np.ndarray:
        """By symbol, the number in its node."""
        by_group = dict(zip(self.groups, self.formula.consts, strict=True))
        return np.array([by_group[group] for group in range(len(self.symbols))], float)

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers that the form itself holds."""
        values = self.typical[self.symbol_of]
        for symbol, by in self.by_label.items():
            values[self.spans[symbol]] = by.values
        return values

    def with_values(self, values: np.ndarray) -> Self:
        """Holding this one row of values."""
        values = self.with_typical(values)
        by_label = dict(self.by_label)
        typical = values[[span.start for span in self.spans]]
        for place, (symbol, by) in enumerate(self.by_label.items(), len(self.symbol_of)):
            by_label[symbol] = by._replace(values=tuple(values[self.spans[symbol]].tolist()))
            typical[symbol] = values[place]
        nodes = zip(self.groups, self.formula.consts, strict=True)
        consts = [const if group < 0 else float(typical[group]) for group, const in nodes]
        return replace(self, formula=self.formula._replace(consts=consts), by_label=by_label)

    def with_typical(self, values: np.ndarray) -> np.ndarray:
        """Followed by the form's own typical values, if they have none yet."""
        if values.shape[-1] > len(self.symbol_of) or not self.by_label:
            return values
        typical = np.tile(self.typical[list(self.by_label)], (*values.shape[:-1], 1))
        return np.concatenate([values, typical], axis=-1)

    def __str__(self) -> str:
        features = tuple(map(spell, self.formula.feature_names))
        symbols = list(self.symbols)
        for symbol, by in self.by_label.items():
            symbols[symbol] += f"[{features[by.column]}]"
        codes = [
            code if group < 0 else ~(len(features) + group)
            for code, group in zip(self.formula.codes, self.groups, strict=True)
        ]
        spelled = self.formula._replace(codes=codes, feature_names=(*features, *symbols))
        return str(_NamedText(spelled))

    def places(self, X: np.ndarray, symbol: int) -> np.ndarray:
        """The flat value that each row reads. A typical one lies beyond ``names``."""
        span = self.spans[symbol]
        if symbol not in self.by_label:
            return np.full(len(X), span.start)
        places = span.start + X[:, self.by_label[symbol].column]
        typical = len(self.symbol_of) + list(self.by_label).index(symbol)
        is_seen = (span.start <= places) & (places < span.stop)
        return np.where(is_seen, places, typical).astype(np.intp)

    def outputs(self, X: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self.linearised(X, values, ())[0]

    def linearised(
        self, X: np.ndarray, values: np.ndarray, by: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs, as (trials, rows), and Jacobian ``by`` symbols, as (trials, by, rows)."""
        outputs = np.empty((len(values), len(X)))
        jacobian = np.zeros((len(values), len(by), len(X)))
        n_trials = max(1, _CHUNK // len(X))
        for first_trial in range(0, len(values), n_trials):
            for first_row in range(0, len(X), _CHUNK):
                trials = slice(first_trial, first_trial + n_trials)
                rows = slice(first_row, first_row + _CHUNK)
                at_nodes = self.at_nodes(X[rows], values[trials])
                outputs[trials, rows] = at_nodes[-1]
                self._add_derivatives(at_nodes, by, jacobian[trials, :, rows])
        # Where a part overflows and the whole does not, the whole has levelled off.
        jacobian[np.isnan(jacobian)] = 0.0
        return outputs, jacobian

    def at_nodes(self, X: np.ndarray, values: np.ndarray) -> list[Any]:
        """Each node's values, in a shape that broadcasts to (trials, rows)."""
        found: list[Any] = []
        for node, children in enumerate(self.children):
            found.append(self.at_node(node, [found[child] for child in children], X, values))
        return found

    def at_node(self, node: int, arguments: list[Any], X: np.ndarray, values: np.ndarray) -> Any:
        formula = self.formula
        code = self.formula.codes[node]
        if code < 0:
            column = np.ascontiguousarray(X[None, :, ~code])
            if ~code in formula.stand_ins and reader_of(formula.codes, node) is None:
                return np.where(np.isnan(column), formula.stand_ins[~code], column)
            return column
        if code == op.CONST:
            group = self.groups[node]
            if group in self.by_label:
                return self.with_typical(values)[:, self.places(X, group)]
            return np.float64(formula.consts[node]) if group < 0 else values[:, self.spans[group]]
        if code >= op.FIRST_PRIMITIVE:
            return self._call(code, arguments)
        if code == op.LABEL:
            return arguments[0]
        if code == op.IN:
            labels = takewhile(lambda at: formula.codes[at] == op.LABEL, reversed(range(node)))
            return is_among(arguments[0], [formula.consts[at] for at in labels])
        operator = op.OPERATORS[code]
        result = operator.function(*arguments, *[formula.consts[node]] * (code == op.ENTRY))
        if self.is_strict and (unmarked := operator.guards & ~formula.guards[node]):
            undefined = _where_guards_act(operator, unmarked, arguments)
            return np.where(undefined, np.nan, result) if np.any(undefined) else result
        return result

    def is_linear_in(self, constants: Collection[int]) -> bool:
        """Whether the formula is a sum of these constants times parts that hold none of them."""

        def degree(node: int, below: list[int]) -> int:
            code = self.formula.codes[node]
            if not any(below):
                return int(self.groups[node] in constants)
            if code in (op.ADD, op.SUB, op.NEG):
                return max(below)
            return sum(below) if code == op.MUL or (code == op.DIV and not below[1]) else 2

        return self.formula.walk(degree) < 2

    def _gathered(self, of_node: Sequence[int]) -> list[frozenset[int]]:
        found: list[frozenset[int]] = []
        for index, children in zip(of_node, self.children, strict=True):
            found.append(frozenset([index] * (index >= 0)).union(*(found[c] for c in children)))
        return found

    def _add_derivatives(
        self, at_nodes: list[Any], by: Sequence[int], jacobian: np.ndarray
    ) -> None:
        """Reverse-mode automatic differentiation: the chain rule, from the root down."""
        places = {constant: place for place, constant in enumerate(by)}
        wanted = frozenset(by)
        pending = [(len(at_nodes) - 1, 1.0)]
        while pending:
            node, outer = pending.pop()
            if self.groups[node] in places:
                jacobian[:, places[self.groups[node]]] += outer
            arguments = [at_nodes[child] for child in self.children[node]]
            for position, child in enumerate(self.children[node]):
                if not wanted.isdisjoint(self.constants_in[child]):
                    pending.append((child, outer * self._partial(node, position, arguments)))

    def _partial(self, node: int, position: int, arguments: list[Any]) -> Any:
        code = self.formula.codes[node]
        if code >= op.FIRST_PRIMITIVE:
            step = _DIFFERENCE_STEP * np.where(
                arguments[position] == 0, 1.0, np.abs(arguments[position])
            )
            up = list(arguments)
            down = list(arguments)
            up[position] = up[position] + step
            down[position] = down[position] - step
            return (self._call(code, up) - self._call(code, down)) / (2 * step)
        rule = _parsed(op.OPERATORS[code].derivatives[position])

        def visit(at: int, below: list[Any]) -> Any:
            if below:
                return op.OPERATORS[rule.codes[at]].function(*below)
            return arguments[~rule.codes[at]] if rule.codes[at] else rule.consts[at]

        if self.formula.guards[node] & op.ZERO:
            return np.where(arguments[-1] == 0, 0.0, rule.walk(visit))
        return rule.walk(visit)

    def _call(self, code: int, arguments: list[Any]) -> np.ndarray:
        primitive = self.formula.primitives[op.primitive_index(code)]
        full = np.broadcast_arrays(*arguments)
        values = primitive._call([argument.flatten() for argument in full], full[0].size)
        return np.reshape(values, full[0].shape)


def children_of(formula: Formula) -> list[list[int]]:
    children: list[list[int]] = []

    def visit(node: int, below: list[int]) -> int:
        children.append(below)
        return node

    formula.walk(visit)
    return children


def summands_of(formula: Formula) -> list[range]:
    """The nodes of each term of the outermost sum, from left to right."""
    children = children_of(formula)
    terms = []
    pending = [range(len(children))]
    while pending:
        nodes = pending.pop()
        if formula.codes[nodes[-1]] in (op.ADD, op.SUB):
            left, right = children[nodes[-1]]
            pending += [range(left + 1, right + 1), range(nodes.start, left + 1)]
        else:
            terms.append(nodes)
    return terms


@cache
def _parsed(derivative: str) -> Formula:
    return parse(derivative, ("a", "b"), {})


def _where_guards_act(operator: op.Operator, guards: int, arguments: list[Any]) -> Any:
    acts = arguments[-1] == 0 if guards & op.ZERO else False
    if guards & op.DOMAIN:
        first = arguments[0]
        acts = acts | (np.abs(first) > 1 if operator.domain == "clamp" else first < 0)
    return acts
