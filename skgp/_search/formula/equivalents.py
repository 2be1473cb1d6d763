"""Equivalent solutions: other constants that give the same curve, and which a person would write.

Those have the slowest waves, the fewest minus signs, phases between -pi and pi, and constants that
rise in the order in which functions hold them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form, summands_of
from ..._engine.rows import Rows
from ..._inference.descent import converge
from ..._inference.noise.replicates import replicate_groups
from .labels import LabelColumn
from .projection import Projection, linear_constants
from .search import sample
from .starts import WAVES, Starts, sweeps

_N_DRAWN = 768
_N_TRIED = 48
_MAX_MOVES = 8
_MAX_EQUIVALENTS = 5
_ARITHMETIC = op.ADD, op.SUB, op.MUL, op.DIV, op.NEG


def plainest(
    form: Form,
    rows: Rows,
    values: np.ndarray,
    initial: Mapping[int, float],
    bounds: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The plainest equivalent solution, or the nearest to ``initial``; and the others.

    One that differs only in signs and phases is not listed. Every row must have its labels.
    """
    if form.is_linear_in(range(len(form.symbols))):
        return values, []
    curve = _Curve(form, rows, values, initial, bounds, rng)
    for _ in range(_MAX_MOVES):
        found = curve.ranked(np.vstack([values, curve.equivalents(values)]))
        if _are_close(found[0], values):
            break
        values = found[0]
    solutions = [values]
    for other in found[1:] if curve.is_isolated else ():
        if not any(curve.looks_alike(other, known) for known in solutions):
            solutions.append(other)
    return values, solutions[1 : 1 + _MAX_EQUIVALENTS]


def independence(form: Form, X: np.ndarray, values: np.ndarray) -> float:
    """The least singular value of the Jacobian by symbol, with columns of unit length."""
    jacobian = np.nan_to_num(form.linearised(X, values[None], range(len(form.symbols)))[1][0])
    jacobian /= np.abs(jacobian).max(axis=1, keepdims=True) + 1e-300
    jacobian /= np.linalg.norm(jacobian, axis=1, keepdims=True) + 1e-300
    sizes = np.linalg.svd(jacobian, compute_uv=False)
    return float(sizes.min(initial=1.0)) if len(sizes) == len(jacobian) else 0.0


class _Curve:
    """Equivalents are found for one label's values, and then tried on the other labels."""

    def __init__(
        self,
        form: Form,
        rows: Rows,
        values: np.ndarray,
        initial: Mapping[int, float],
        bounds: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.form = form
        self.bounds = bounds
        self.rng = rng
        n = len(form.symbols)
        self.initial = np.array([initial.get(j, np.nan) for j in range(len(values))])
        self.rows = Rows(rows.X, form.outputs(rows.X, values[None])[0])
        self.columns = LabelColumn.all_of(form, self.rows)
        pooled = replace(form, by_label={})
        # The row whose constants are the most ordinary.
        read = np.array([form.places(rows.X, symbol) for symbol in range(n)]).T
        ranks = np.abs(values[read] - np.median(values[read], axis=0)).argsort(0).argsort(0)
        self.example = read[ranks.max(axis=1).argmin()]
        example = values[self.example]
        X = sample(rows, 200, rng).X
        outputs = pooled.outputs(X, example[None])[0]
        few = Rows(X[np.isfinite(outputs)], outputs[np.isfinite(outputs)])
        unbounded = np.tile([[-np.inf], [np.inf]], n)
        self.problem = Projection(pooled, few, linear_constants(pooled), unbounded)
        self.is_isolated = independence(pooled, few.X, example) > 1e-9
        self.starts = Starts(pooled, few, unbounded, rng)
        self.replicate_groups = replicate_groups(
            rows.X[:, [by.column for by in form.by_label.values()]]
        )
        self.fastest = self.radians(values[None]).max(initial=0) * (1 + 1e-6)
        turned = pooled.outputs(few.X, example + 2 * np.pi * np.eye(n))
        self.phases = self.is_same(((turned - few.y) ** 2).mean(axis=1) / few.unit**2, few)
        self.phases &= any(code in WAVES for code in form.formula.codes)

    @staticmethod
    def is_same(errors: np.ndarray, rows: Rows) -> np.ndarray:
        return np.sqrt(errors) <= 1e-10 * np.abs(rows.y).max() / rows.unit

    def radians(self, trials: np.ndarray) -> np.ndarray:
        """By wave and trial. A phase that differs between labels adds nothing."""
        return sweeps(self.form, self.rows.X, trials, self.replicate_groups).sum(axis=2)

    def equivalents(self, values: np.ndarray) -> np.ndarray:
        problem = self.problem
        example = values[self.example]
        found = problem.solved(np.array(list(self.moves(example))))
        # Where constants can slide along each other, a solver would bring back any of them.
        if self.is_isolated:
            drawn = self.starts.draw(np.zeros((_N_DRAWN, len(example))), range(len(example)))
            tried = found.best(_N_TRIED).joined(problem.solved(drawn).best(_N_TRIED))
            found = found.joined(problem.improved(tried.values, 40, 1e-6))
        others = self.distinct(found.values[self.is_same(found.errors, problem.rows)], self.phases)
        if not self.columns or not len(others):
            return others.reshape(-1, len(values))
        trials = np.array([new for other in others for new in self.moved_as(values, other)])
        wholes = [self.settled(trials, np.zeros(len(values), bool))]
        for column in self.columns:
            # What the labels can do each for itself is done below, so that all do alike.
            has_moved = ~np.isclose(wholes[0], values, rtol=1e-3, atol=0)
            wholes[0] = wholes[0][(has_moved & column.others).any(axis=1)]
            apart = np.where(column.others, values, trials)
            apart = self.settled(column.defined(np.vstack([values, apart])), column.others)
            apart[0] = values
            is_equal = self.is_same(column.errors(apart), self.rows)
            radians = sweeps(self.form, self.rows.X, apart, column.labelling.labels)
            order = self.order(apart, column.places, is_equal, radians.swapaxes(1, 2))
            # A label with fewer solutions than the others repeats its last.
            ranks = np.minimum(np.arange(len(apart)), is_equal.sum(axis=1, keepdims=True) - 1)
            wholes.append(
                column.picked(apart, np.take_along_axis(order, ranks, axis=1)[:, [0, -1]])
            )
        found_all = np.vstack(wholes)
        return found_all[self.is_same(self.columns[0].errors(found_all).sum(axis=0), self.rows)]

    def settled(self, trials: np.ndarray, held: np.ndarray) -> np.ndarray:
        fit = converge(self.form, self.rows, trials, held=held, n_steps=30 * self.is_isolated)
        return _wrapped(fit.values, self.phases[self.form.symbol_of])

    def moves(self, values: np.ndarray) -> Iterator[np.ndarray]:
        nonlinear = self.problem.nonlinear
        changed = [values]
        for flipped in *combinations(nonlinear, 1), *combinations(nonlinear, 2):
            changed.append(np.where(np.isin(np.arange(len(values)), flipped), -values, values))
        for one, other in *_like_terms(self.form), *combinations([[j] for j in nonlinear], 2):
            changed.append(values.copy())
            changed[-1][one + other] = values[other + one]
        for move in changed:
            yield move
            yield from move + np.pi * np.eye(len(move))[self.phases]

    def moved_as(self, values: np.ndarray, other: np.ndarray) -> Iterator[np.ndarray]:
        """Starts for all labels, from what became of the example's values."""
        example = values[self.example]
        spans = self.form.spans
        symbol_of = self.form.symbol_of
        scaled = values * (other / example)[symbol_of]
        shifted = values + (other - example)[symbol_of]
        for new in scaled, shifted, (other + example)[symbol_of] - values:
            for to, source in np.argwhere(np.isclose(abs(other[:, None] / example), 1, atol=1e-6)):
                if len(values[spans[to]]) == len(values[spans[source]]):
                    new[spans[to]] = values[spans[source]] * np.sign(other[to] / example[source])
            yield new

    def order(
        self, trials: np.ndarray, places: np.ndarray, is_allowed: np.ndarray, radians: np.ndarray
    ) -> np.ndarray:
        """For each row of ``places``, the trials from the plainest on."""
        values = trials[:, places].swapaxes(0, 1)
        symbols = self.form.symbol_of[places[0]]
        low, high = self.bounds[:, places, None].swapaxes(2, 3)
        initial = self.initial[places]
        slack = 1e-9 * np.abs(values)
        keys = [
            ~is_allowed | ((values < low - slack) | (values > high + slack)).any(axis=2),
            np.nansum(np.abs(values - initial[:, None]) / (np.abs(initial[:, None]) + 1e-300), 2),
            *radians,
            ((values < 0) & ~self.phases[symbols]).sum(axis=2),
            *(values[..., j] for j in np.argsort(_first_held(self.form)[symbols], kind="stable")),
        ]
        return np.lexsort(_rounded(np.array(keys[::-1], float)))

    def ranked(self, found: np.ndarray) -> np.ndarray:
        low, high = self.bounds
        found = self.distinct(found, self.phases[self.form.symbol_of] & np.isinf(high - low))
        is_allowed = np.isclose(np.clip(found, low, high), found, rtol=1e-9, atol=0).all(axis=1)
        found = found[is_allowed & (self.radians(found) <= self.fastest).all(axis=0)]
        every = np.arange(found.shape[1])[None]
        radians = self.radians(found)[:, None]
        return found[self.order(found, every, np.ones((1, len(found)), bool), radians)[0]]

    @staticmethod
    def distinct(found: np.ndarray, phases: np.ndarray) -> np.ndarray:
        found = _wrapped(found, phases)
        return found[np.sort(np.unique(_rounded(found), axis=0, return_index=True)[1])]

    def looks_alike(self, one: np.ndarray, other: np.ndarray) -> bool:
        sizes = np.abs([one, other])[:, ~self.phases[self.form.symbol_of]]
        radians = np.sort(self.radians(np.array([one, other])), axis=0).T
        return _are_close(*sizes) or not _are_close(*radians)


def _are_close(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=1e-3, atol=0)


def _wrapped(values: np.ndarray, phases: np.ndarray) -> np.ndarray:
    return np.where(
        phases & (np.abs(values) > np.pi), (values + np.pi) % (2 * np.pi) - np.pi, values
    )


def _rounded(values: np.ndarray) -> np.ndarray:
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions, 4), exponents)


def _first_held(form: Form) -> np.ndarray:
    """By symbol, its first node inside a function, such as a rate's. The others come after."""
    places = np.full(len(form.symbols), 2 * len(form.groups))
    nonlinear = set(range(len(places))).difference(linear_constants(form))
    for node, code in enumerate(form.formula.codes):
        held = list(form.constants_in[node] & nonlinear)
        is_function = code > op.CONST and code not in _ARITHMETIC
        places[held] = np.minimum(places[held], node + (not is_function) * len(form.groups))
    return places


def _like_terms(form: Form) -> Iterator[tuple[list[int], list[int]]]:
    """The constants of each pair of terms that have the same nodes."""
    shapes: dict[tuple[int, ...], list[list[int]]] = {}
    for nodes in summands_of(form.formula):
        constants = [form.groups[node] for node in nodes if form.groups[node] >= 0]
        shape = len(constants), *(form.formula.codes[node] for node in nodes)
        shapes.setdefault(shape, []).append(constants)
    for terms in shapes.values():
        yield from combinations(terms, 2)
