"""The global fit of constants by label.

With the shared constants held, the labels of a column are separate problems. So one trial holds a
start for every label, and each label keeps the best that any trial gave it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..._engine.blocks import Labelling
from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._inference.descent import converge
from .projection import linear_constants
from .search import best_constants
from .starts import Starts, sweeps

_N_DRAWN = 40
_N_BORROWED = 16
_MAX_ROUNDS = 8
# How many trials go on, and for how many steps.
_HEATS = (12, 5), (4, 15)
# The labels that are also fitted alone, in case the pooled rows blur what each one shows.
_N_ALONE = 2


class LabelColumn:
    """The constants that go by the labels of one column."""

    def __init__(self, form: Form, rows: Rows, column: int) -> None:
        self.form = form
        self.rows = rows
        self.symbols = [s for s, by in form.by_label.items() if by.column == column]
        # By label and symbol.
        self.places = np.array([np.flatnonzero(form.symbol_of == s) for s in self.symbols]).T
        self.labelling = Labelling(rows.X[:, column].astype(np.intp), len(self.places))
        self.others = ~np.isin(form.symbol_of, self.symbols)

    @classmethod
    def all_of(cls, form: Form, rows: Rows) -> list["LabelColumn"]:
        """Every row must have its labels."""
        return [cls(form, rows, j) for j in sorted({by.column for by in form.by_label.values()})]

    def members(self) -> list[np.ndarray]:
        labels = self.labelling.labels
        ends = np.bincount(labels, minlength=len(self.places)).cumsum()
        return np.split(np.argsort(labels, kind="stable"), ends[:-1])

    def errors(self, trials: np.ndarray) -> np.ndarray:
        """By label and trial."""
        residuals = (self.form.outputs(self.rows.X, trials) - self.rows.y) / self.rows.unit
        errors = self.labelling.sums((residuals**2 * self.rows.weights).T)
        return np.where(np.isnan(errors), np.inf, errors)

    def picked(self, trials: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """``choices`` has, by label, the trial from which each new trial takes its values."""
        new = np.tile(trials[0], (choices.shape[1], 1))
        new[:, self.places] = trials[choices.T[:, :, None], self.places]
        return new

    def defined(self, trials: np.ndarray) -> np.ndarray:
        """A label takes the first trial's values in the place of undefined ones."""
        return self.picked(trials, np.isfinite(self.errors(trials)) * np.arange(len(trials)))


def best_by_label(
    form: Form,
    rows: Rows,
    initial: Mapping[int, float],
    bounds: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """As ``best_constants``, for rows that all have their labels."""
    pooled = replace(form, by_label={})
    columns = LabelColumn.all_of(form, rows)
    widest = np.array([[bounds[0, span].min(), bounds[1, span].max()] for span in form.spans]).T
    linear = np.isin(form.symbol_of, linear_constants(pooled))
    guesses = {int(form.symbol_of[j]): value for j, value in initial.items()}
    anchors = []
    # What one column's labels can each find for themselves needs no second anchor.
    is_settled = any(linear[column.others].all() for column in columns)
    for some in _subsets(rows, columns, len(form.symbols), rng):
        if (found := best_constants(pooled, some, guesses, widest, rng)) is not None:
            anchors.append(found[form.symbol_of])
            if is_settled:
                break
    if not anchors:
        return None
    if initial:
        anchors.insert(0, anchors[0].copy())
        anchors[0][list(initial)] = list(initial.values())
    searches = [
        _Search(column, widest, bounds, linear, rng)
        for column in columns
        if not linear[column.places].all()
    ]
    best = None
    least = np.inf
    for values in np.clip(anchors, *bounds):
        error = np.inf
        for _ in range(_MAX_ROUNDS):
            for search in searches:
                values = search.improved(values)
            fit = converge(form, rows, values[None], bounds=bounds, n_steps=60, tolerance=1e-9)
            values = fit.values[0]
            before = error
            error = fit.losses[0]
            if not (searches and error < (1 - 1e-5) * min(before, least) - rows.rounding):
                break
        if error < (1 - 1e-7) * least:
            best = values
            least = error
    return best


def _subsets(
    rows: Rows, columns: list[LabelColumn], n_symbols: int, rng: np.random.Generator
) -> Iterator[Rows]:
    yield rows
    members = [
        member for column in columns for member in column.members() if len(member) > n_symbols
    ]
    for label in rng.permutation(len(members))[:_N_ALONE]:
        yield rows.take(members[label])


class _Search:
    def __init__(
        self,
        column: LabelColumn,
        widest: np.ndarray,
        bounds: np.ndarray,
        linear: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.column = column
        self.bounds = bounds
        self.linear = linear
        self.rng = rng
        pooled = replace(column.form, by_label={})
        self.starts = [
            Starts(pooled, column.rows.take(member), widest, rng) for member in column.members()
        ]

    def improved(self, values: np.ndarray) -> np.ndarray:
        """Each label starts afresh, from draws that suit its rows and from other labels' values."""
        column = self.column
        form = self.column.form
        places = self.column.places
        trials = np.tile(values, (1 + _N_BORROWED + _N_DRAWN, 1))
        lenders = self.rng.integers(len(places), size=(_N_BORROWED, len(places)))
        trials[1:-_N_DRAWN, places] = values[places[lenders]]
        typical = np.tile([np.median(values[span]) for span in form.spans], (_N_DRAWN, 1))
        for of_label, starts in zip(places, self.starts, strict=True):
            trials[-_N_DRAWN:, of_label] = starts.draw(typical, column.symbols)[:, column.symbols]
        trials = np.clip(trials, *self.bounds)
        if self.linear[places].any():
            trials = self.stepped(column.defined(trials), column.others | ~self.linear, 2)
        for n_trials, n_steps in _HEATS:
            trials = self.stepped(self.best(values, trials, n_trials), column.others, n_steps)
        return self.best(values, trials, 1)[0]

    def stepped(self, trials: np.ndarray, held: np.ndarray, n_steps: int) -> np.ndarray:
        form = self.column.form
        rows = self.column.rows
        return converge(form, rows, trials, held=held, bounds=self.bounds, n_steps=n_steps).values

    def best(self, values: np.ndarray, trials: np.ndarray, n: int) -> np.ndarray:
        """A label keeps its values in a tie, and takes no wave too fast for its rows."""
        column = self.column
        trials = np.vstack([values, trials])
        errors = column.errors(trials)
        errors[:, 0] *= 1 - 1e-9
        radians = sweeps(column.form, column.rows.X, trials, column.labelling.labels)
        fastest = np.array([starts.fastest for starts in self.starts])
        errors[(radians > fastest).any(axis=0).T] = np.inf
        order = np.argsort(errors, axis=1, kind="stable")[:, :n]
        is_defined = np.isfinite(np.take_along_axis(errors, order, axis=1))
        return column.picked(trials, np.where(is_defined, order, order[:, :1]))
