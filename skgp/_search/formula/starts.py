"""Starting values, drawn from the scales of the data.

A walk from the root tells each subtree what size would make it matter: about 1 inside ``exp``,
about that of the other side in a sum, and so on. A constant takes the size that reaches it.
"""

from collections.abc import Collection, Generator
from typing import Any, NamedTuple

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._inference.periodogram import resolved_cycles, strongest_waves

WAVES = op.SIN, op.COS, op.TAN
_GAUGE_ROWS = 48
_N_PEAKS = 8


class _Wish(NamedTuple):
    """For each start, a subtree's value on the start's own row, or else its range over all rows."""

    size: np.ndarray
    is_range: np.ndarray


_Walk = Generator[tuple[int, _Wish | None], Any, Any]


def sweeps(
    form: Form, X: np.ndarray, values: np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """The radians that each wave with constants covers, as (waves, trials), and then by label."""
    codes = enumerate(form.formula.codes)
    waves = [node for node, code in codes if code in WAVES and form.constants_in[node]]
    at_nodes = form.at_nodes(X, values) if waves else []
    angles = np.empty((len(waves), len(values), len(X)))
    for place, node in enumerate(waves):
        angles[place] = at_nodes[node - 1]
    if labels is None:
        return np.ptp(angles, axis=2)
    order = np.argsort(labels, kind="stable")
    by_label = angles[..., order], np.flatnonzero(np.diff(labels[order], prepend=-1))
    return np.maximum.reduceat(*by_label, axis=2) - np.minimum.reduceat(*by_label, axis=2)


class Starts:
    def __init__(
        self, form: Form, rows: Rows, bounds: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.form = form
        self.rows = rows
        self.bounds = bounds
        self.rng = rng
        codes = enumerate(form.formula.codes)
        waving = {j for node, code in codes if code in WAVES for j in form.features_in[node]}
        filled = {
            j: np.nan_to_num(rows.X[:, j], nan=form.formula.stand_ins.get(j, 0)) for j in waving
        }
        peaks = {j: strongest_waves(x, rows.centred, _N_PEAKS) for j, x in filled.items()}
        self.peaks = {j: found if len(found) else np.array([np.pi]) for j, found in peaks.items()}
        self.fastest = 2 * np.pi * sum(map(resolved_cycles, filled.values()))
        used = rows.X[:, form.formula.columns()]
        self.extremes = np.union1d(used.argmin(axis=0), used.argmax(axis=0))
        # Half of the gauge rows lie where y stands out, which is where a peak or a step is.
        unusual = np.abs(rows.centred - np.median(rows.centred))
        self.cumulative_weights = np.cumsum(unusual + (unusual.mean() or 1.0))

    def draw(self, values: np.ndarray, unknown: Collection[int]) -> np.ndarray:
        """Copy the rows of values, with the ``unknown`` constants drawn to suit the others."""
        spots = self.rng.uniform(0, self.cumulative_weights[-1], _GAUGE_ROWS)
        gauge = np.append(self.cumulative_weights.searchsorted(spots), self.extremes)
        return _Draw(self, values.copy(), set(unknown), gauge).run()


class _Draw:
    def __init__(
        self, starts: Starts, values: np.ndarray, unknown: set[int], gauge: np.ndarray
    ) -> None:
        self.starts = starts
        self.form = starts.form
        self.rng = starts.rng
        self.values = values
        self.unknown = unknown
        self.shape = (len(values), 1)
        self.X = starts.rows.X[gauge]
        self.y = starts.rows.y[gauge]
        self.start_rows = self.any_rows()

    def run(self) -> np.ndarray:
        # Generators in place of recursion, which a deep formula would exhaust.
        walks = [self.settle(len(self.form.groups) - 1, self.level(self.y[self.start_rows]))]
        result = None
        while walks:
            try:
                walks.append(self.settle(*walks[-1].send(result)))
                result = None
            except StopIteration as finished:
                walks.pop()
                result = finished.value
        return self.values

    def settle(self, node: int, wish: _Wish | None) -> _Walk:
        """Give values to the unknown constants of a subtree, and return its outputs."""
        code = self.form.formula.codes[node]
        children = self.form.children[node]
        arguments: list[Any] = []
        if (constant := self.form.groups[node]) in self.unknown:
            self.unknown.remove(constant)
            size = self.signed(1.5) if wish is None else wish.size
            self.values[:, constant] = self.within_bounds(size, constant)[:, 0]
        elif not self.is_open(node):
            for child in children:
                arguments.append((yield child, None))
        elif code == op.POW:
            exponent = yield children[1], self.level(self.signed(0.9, positive=0.6))
            size = self.spread(1.5) if wish is None else np.abs(wish.size)
            base = yield children[0], self.level(size ** (1 / self.at(exponent, self.start_rows)))
            arguments = [base, exponent]
        elif len(children) == 2 and code < op.FIRST_PRIMITIVE:
            arguments = yield from self.settle_pair(code, children, wish)
        else:
            for child in children:
                arguments.append((yield child, self.inside(code, child, wish)))
        return self.form.at_node(node, arguments, self.X, self.values)

    def settle_pair(self, code: int, children: list[int], wish: _Wish | None) -> _Walk:
        """First the side that is known, or else has features. The other is made to suit it."""
        first, second = sorted(
            children,
            key=lambda c: (self.is_open(c), not self.form.features_in[c], self.rng.random()),
        )
        in_order = first == children[0]
        if code in (op.MUL, op.DIV):
            one = yield first, None
            other = yield second, self.factor(code, in_order, one, wish)
        else:
            share = wish and wish._replace(
                size=wish.size * np.where(wish.is_range, 1.0, self.signed(1.5) / 2)
            )
            one = yield first, share
            other = yield second, self.summand(code, in_order, one, second, wish)
        return [one, other] if in_order else [other, one]

    def factor(self, code: int, in_order: bool, known: Any, wish: _Wish | None) -> _Wish | None:
        if wish is None:
            return None
        known = 1 / known if code == op.DIV and not in_order else known
        extent = np.ptp(self.full(known), axis=1, keepdims=True)
        by_range = wish.is_range & (extent > 0) & np.isfinite(extent)
        size = wish.size / np.where(by_range, extent, self.at(known, self.start_rows))
        return _Wish(1 / size if code == op.DIV and in_order else size, wish.is_range & ~by_range)

    def summand(
        self, code: int, in_order: bool, known: Any, node: int, wish: _Wish | None
    ) -> _Wish:
        known = self.full(known)
        against = -1.0 if code == op.ADD else 1.0
        low = known.min(axis=1, keepdims=True)
        high = known.max(axis=1, keepdims=True)
        size = np.abs(self.at(known, self.any_rows())) * self.signed(2.0)
        # A place in the range of the other side, as a peak has, or beyond it, as a pole has.
        within = self.at(known, self.any_rows()) + (high - low) * self.rng.normal(
            0, 0.02, low.shape
        )
        gap = (high - low) * self.spread(2.0) / 2
        place = np.where(self.coin(0.6), within, np.where(self.coin(0.6), low - gap, high + gap))
        is_placed = self.coin(0.2 if self.form.features_in[node] else 0.7) & (high > low)
        size = np.where(is_placed, against * place, size)
        if wish is not None and code in (op.ADD, op.SUB):
            here = self.at(known, self.start_rows)
            rest = against * (here - wish.size) if in_order else wish.size + against * here
            size = np.where(self.coin(0.4) & ~wish.is_range, rest, size)
        return self.level(size)

    def inside(self, code: int, child: int, wish: _Wish | None) -> _Wish | None:
        """The wish for the argument of a function."""
        if code in (op.NEG, op.ABS):
            return wish and wish._replace(size=-wish.size if code == op.NEG else wish.size)
        if code in (op.SQUARE, op.SQRT):
            power = 0.5 if code == op.SQUARE else 2.0
            return wish and wish._replace(size=np.abs(wish.size) ** power)
        size = 2 * self.signed(2.0, positive=0.5)
        is_range = self.coin(0.5)
        if code in WAVES and self.form.features_in[child]:
            peaks = self.starts.peaks[self.rng.choice(sorted(self.form.features_in[child]))]
            ranks = (len(peaks) * self.rng.random(self.shape) ** 2).astype(np.intp)
            radians = peaks[ranks] + self.rng.normal(0, 1.0, self.shape)
            size = np.where(self.coin(0.7), radians, np.abs(size))
            is_range = self.coin(1.0)
        elif code in (op.EXP, op.LOG) and wish is not None:
            inverse = np.log(np.abs(wish.size)) if code == op.EXP else np.exp(wish.size)
            is_inverted = self.coin(0.5) & np.isfinite(inverse)
            size = np.where(is_inverted, inverse, size)
            is_range = is_range & ~is_inverted
        return _Wish(size, is_range)

    def within_bounds(self, size: np.ndarray, constant: int) -> np.ndarray:
        low, high = self.starts.bounds[:, constant]
        size = np.where(np.isfinite(size) & (size != 0), size, self.signed(1.5))
        if np.isfinite(high - low):
            inside = self.rng.uniform(low, high, self.shape)
        else:
            inside = low + np.abs(size) if np.isfinite(low) else high - np.abs(size)
        for option in (-size, size):
            inside = np.where((low <= option) & (option <= high), option, inside)
        return inside

    def is_open(self, node: int) -> bool:
        return not self.unknown.isdisjoint(self.form.constants_in[node])

    def level(self, size: np.ndarray) -> _Wish:
        return _Wish(size, np.zeros(self.shape, bool))

    def full(self, outputs: Any) -> np.ndarray:
        return np.broadcast_to(outputs, (len(self.values), len(self.y)))

    def at(self, outputs: Any, rows: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.full(outputs), rows, axis=1)

    def any_rows(self) -> np.ndarray:
        return self.rng.integers(len(self.y), size=self.shape)

    def coin(self, probability: float) -> np.ndarray:
        return self.rng.random(self.shape) < probability

    def spread(self, log_deviation: float) -> np.ndarray:
        return self.rng.lognormal(0.0, log_deviation, self.shape)

    def signed(self, log_deviation: float, positive: float = 0.75) -> np.ndarray:
        return self.spread(log_deviation) * np.where(self.coin(positive), 1.0, -1.0)
