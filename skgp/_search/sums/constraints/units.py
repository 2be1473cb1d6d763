"""The units of the features and of the target, and those that a formula's constants then have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree, Trees
from ...._kernels.units import POWERS, TOLERANCE, price_units
from ....expression._evaluate import fold

_NEAR = 0.15
# More than the dust that spelling wipes off a number, and too little to change a value.
_MARK = 2e-11


class _Unit(NamedTuple):
    """Of a subtree: the power of each constant's unit, and last the rest."""

    row: np.ndarray
    # Its value, if it is made of constants.
    value: float | None = None


@dataclass(frozen=True)
class Units:
    """A unit has the exponent of each dimension, and last the logarithm of its size."""

    columns: np.ndarray
    # NaN if any will do.
    target: np.ndarray

    @property
    def has_dimension(self) -> bool:
        return bool((np.abs(self.target[:-1]) > TOLERANCE).any())

    def charge(
        self, terms: Trees, costs: np.ndarray, owners: np.ndarray, holders: np.ndarray
    ) -> None:
        stack = np.zeros((terms.sizes.max(initial=0) + 2, len(self.target) + 2))
        arrays = map(np.ascontiguousarray, (self.columns, self.target))
        price_units(*terms.to_arrays().values(), *arrays, stack, costs, owners, holders)

    def of_constants(self, formula: Tree, groups: np.ndarray | None = None) -> np.ndarray | None:
        """A unit for each node that makes the formula's units agree, or None if there is none.

        Nodes with one number in ``groups`` get one unit. Where there is a choice, the roundest
        numbers are the pure ones.
        """
        nodes = np.flatnonzero(formula.codes == op.CONST)
        unshared = -1 - nodes
        keys = unshared if groups is None else np.where(groups[nodes] < 0, unshared, groups[nodes])
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        n = len(firsts)
        unknowns = dict(zip(nodes.tolist(), places.tolist(), strict=True))
        system = _System(n)
        needed, wanted = self._equations(formula, unknowns, n)
        if not all(map(system.add, needed)):
            return None
        for equation in wanted:
            system.add(equation)
        values = formula.consts[nodes[firsts]].tolist()
        for unknown in sorted(range(n), key=lambda i: (len(repr(abs(values[i]))), -firsts[i])):
            system.add(np.eye(1, n + len(self.target), unknown)[0])
        found = np.zeros((formula.size, len(self.target)))
        for node, unknown in unknowns.items():
            found[node] = -system.rows[unknown][n:]
        return found

    def marked(self, formula: Tree) -> Tree:
        """With each 1 that has a unit a little off, so that spelling does not leave it out."""
        found = self.of_constants(formula)
        has_unit = found is not None and np.abs(found).sum(axis=1) > TOLERANCE
        is_marked = has_unit & (np.abs(formula.consts) == 1)
        return Tree(formula.codes, formula.consts * (1 + _MARK * is_marked))

    def unmarked(self, formula: Tree) -> Tree:
        is_marked = np.abs(np.abs(formula.consts) - 1) < 5 * _MARK
        return Tree(formula.codes, np.where(is_marked, np.sign(formula.consts), formula.consts))

    def converting(self, term: Tree) -> Iterator[Tree]:
        """With each constant in turn that nearly only converts a unit made to do so exactly."""
        found = replace(self, target=self.target * np.nan).of_constants(term)
        if found is None:
            return
        is_pure = np.abs(found[:, :-1]).sum(axis=1) <= TOLERANCE
        for node in np.flatnonzero(is_pure & (np.abs(found[:, -1]) > TOLERANCE)):
            value = term.consts[node]
            size = np.exp(found[node, -1])
            exact = np.rint(2 * value * size) / 2 / size
            if 0 < abs(exact / value - 1) < _NEAR:
                yield Tree(term.codes, np.where(term.consts == value, exact, term.consts))

    def _equations(
        self, formula: Tree, unknowns: dict[int, int], n: int
    ) -> tuple[list[np.ndarray], ...]:
        """Rows that must come to a pure number, and those of logarithms, which need not."""
        stack: list[_Unit] = []
        equations = []
        logarithms = []
        pure = np.zeros(n + len(self.target))
        for node, code in enumerate(formula.codes.tolist()):
            if code < 0:
                stack.append(_Unit(np.append(pure[:n], self.columns[~code])))
                continue
            if code == op.CONST:
                stack.append(_Unit(np.eye(1, len(pure), unknowns[node])[0], formula.consts[node]))
                continue
            arguments = stack[(first := len(stack) - op.arity(code)) :]
            rule = op.OPERATORS[code].unit if code < op.FIRST_PRIMITIVE else "1"
            a = arguments[0]
            b = arguments[-1]
            row = pure
            if rule in ("a = b", "a < b"):
                equations.append(a.row - b.row)
                row = a.row if rule == "a = b" else pure
            elif rule == "a**b" and b.value is not None:
                equations.append(b.row)
                row = b.value * a.row
            elif code in op.LOGARITHMS:
                logarithms.append(a.row)
            elif rule in ("1", "a**b"):
                equations += [argument.row for argument in arguments]
            else:
                row = POWERS[code, 0] * a.row + POWERS[code, 1] * b.row
            values = [argument.value for argument in arguments if argument.value is not None]
            is_number = len(values) == len(arguments) and code in op.CODES.values()
            stack[first:] = [_Unit(row, fold(code, values) if is_number else None)]
        if np.isfinite(self.target).all():
            equations.append(stack[0].row - np.append(pure[:n], self.target))
        return equations, logarithms


class _System:
    """Linear equations in reduced form, by the unknown that each gives."""

    def __init__(self, n_unknowns: int) -> None:
        self.n = n_unknowns
        self.rows = dict[int, np.ndarray]()

    def add(self, row: np.ndarray) -> bool:
        """Take an equation in, unless it contradicts the others."""
        for unknown, other in self.rows.items():
            row = row - row[unknown] * other
        if not (np.abs(row[: self.n]) > TOLERANCE).any():
            return bool((np.abs(row) <= TOLERANCE).all())
        unknown = int(np.abs(row[: self.n]).argmax())
        row = row / row[unknown]
        self.rows = {j: other - other[unknown] * row for j, other in self.rows.items()}
        self.rows[unknown] = row
        return True
