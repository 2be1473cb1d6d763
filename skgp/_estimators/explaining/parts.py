"""A formula before its link, as a sum of functions of few features."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ... import _operators as op
from ...expression._evaluate import evaluate
from ...expression._formula import Formula
from .terms import Shell, subtree_starts


class Part:
    """A summand. It takes rows that have its ``columns`` along the last axis."""

    def __init__(self, formula: Formula, nodes: slice, weight: float, is_log: bool = False) -> None:
        self.columns = sorted({~code for code in formula.codes[nodes] if code < 0})
        places = {column: place for place, column in enumerate(self.columns)}
        self._codes = [~places[~code] if code < 0 else code for code in formula.codes[nodes]]
        self._stand_ins = {
            places[j]: formula.stand_ins[j] for j in places.keys() & formula.stand_ins
        }
        self._consts = formula.consts[nodes]
        self._primitives = formula.primitives
        self._weight = weight
        self._is_log = is_log

    def __call__(self, X: np.ndarray) -> np.ndarray:
        rows = X.reshape(prod(X.shape[:-1]), len(self.columns))
        values = evaluate(
            self._codes, self._consts, rows, self._primitives, stand_ins=self._stand_ins
        )
        return self._weight * (np.log(values) if self._is_log else values).reshape(X.shape[:-1])

    def along(self, X: np.ndarray, others: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The values as each of ``others`` becomes each row of ``X``: (rows, others, steps + 1).

        ``turns`` has, for each of ``others``, the step at which each feature changes.
        """
        steps = range(len(self.columns) + 1)
        return np.stack([self(np.where(turns < step, X[:, None], others)) for step in steps], -1)


class Group(NamedTuple):
    """The sum of the parts that have the same features."""

    columns: list[int]
    parts: list[Part]

    def __call__(self, X: np.ndarray) -> Any:
        return sum(part(X) for part in self.parts)


class Cut:
    """What clipping adds to a sum of parts."""

    def __init__(self, parts: list[Part], limits: tuple[float, float]) -> None:
        self.columns = sorted({column for part in parts for column in part.columns})
        self.limits = limits
        groups: dict[tuple[int, ...], Group] = {}
        for part in parts:
            groups.setdefault(tuple(part.columns), Group(part.columns, [])).parts.append(part)
        # Each with the places of its features among ``columns``.
        self.groups = [(g, np.searchsorted(self.columns, g.columns)) for g in groups.values()]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self._cut(sum(group(X[..., places]) for group, places in self.groups))

    def along(self, X: np.ndarray, others: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """As for a part. A step changes few parts, so each is followed through its own steps."""
        # A function of one feature has two values: that of the row, and that of the other.
        after = np.zeros(X.shape)
        before = np.zeros(others.shape)
        for group, places in self.groups:
            if len(places) == 1:
                after[:, places[0]] = group(X[:, places])
                before[:, places[0]] = group(others[:, places])
        order = turns.argsort(axis=1)
        changes = np.empty((len(X), len(others), len(self.columns) + 1))
        changes[..., 0] = sum(group(others[:, places]) for group, places in self.groups)
        np.subtract(after[:, order], np.take_along_axis(before, order, 1), out=changes[..., 1:])
        each = np.arange(len(others))[:, None]
        for group, places in self.groups:
            if len(places) > 1:
                own = X[:, places], others[:, places], turns[:, places].argsort().argsort()
                values = sum(part.along(*own) for part in group.parts)
                changes[:, each, np.sort(turns[:, places]) + 1] += np.diff(values)
        cut = self._cut(changes.cumsum(axis=-1, out=changes))
        # An overflow on the way must not reach the end.
        cut[..., -1] = self(X)[:, None]
        return cut

    def _cut(self, total: Any) -> np.ndarray:
        return np.clip(total, *self.limits) - total


def parts_of(formula: Formula, shell: Shell) -> list[Part | Cut]:
    if shell.needs_logarithm:
        parts = [Part(formula, slice(shell.root + 1), 1.0, is_log=True)]
    else:
        parts = _summands(formula, shell.root)
    return [*parts] if shell.limits is None else [*parts, Cut(parts, shell.limits)]


def _summands(formula: Formula, root: int) -> list[Part]:
    """A constant factor on a sum is multiplied out."""
    codes = formula.codes
    consts = formula.consts
    starts = subtree_starts(formula.codes)
    parts = []
    pending = [(root, 1.0)]
    while pending:
        node, weight = pending.pop()
        code = codes[node]
        right = node - 1
        left = starts[node - 1] - 1
        if code in (op.ADD, op.SUB):
            pending += [(right, -weight if code == op.SUB else weight), (left, weight)]
        elif code == op.NEG:
            pending.append((right, -weight))
        elif code == op.MUL and codes[left] == op.CONST:
            pending.append((right, weight * consts[left]))
        elif code in (op.MUL, op.DIV) and codes[right] == op.CONST and consts[right]:
            pending.append(
                (left, weight * consts[right] if code == op.MUL else weight / consts[right])
            )
        else:
            parts.append(Part(formula, slice(starts[node], node + 1), weight))
    return parts
