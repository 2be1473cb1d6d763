"""Read times, runs, inputs and states from the tables that a user holds."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from ..._search.dynamics.runs import Runs
from ..._search.dynamics.system import System
from ...expression._names import brief
from ...expression._table import Table, plain_text, readable
from ..inputs.columns import table_of as table_of
from ..inputs.data import holds_times


class ColumnRoles(NamedTuple):
    """The columns of X. It is stored as a dict."""

    names: tuple[str, ...]
    time: int
    run: int | None
    labels: tuple[Any, ...]  # of the runs

    @property
    def inputs(self) -> list[int]:
        """The time is the last input."""
        return [j for j in range(len(self.names)) if j not in (self.time, self.run)] + [self.time]

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.inputs)

    def run_named(self, index: int) -> str:
        return "The run" + ("" if self.run is None else f" {self.labels[index]!r}")


def _names(table: Table, letter: str) -> tuple[str, ...]:
    return tuple(map(str, table.names or (f"{letter}{j}" for j in range(table.n_columns))))


def layout_of(table: Table, time: str | int, run: str | int | None) -> ColumnRoles:
    names = _names(table, "x")

    def position(parameter: str, column: str | int) -> int:
        if column in names:
            return names.index(column)
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        raise ValueError(f"{parameter}={column!r} is no column of X, which has {brief(names)}.")

    at = position("time", time)
    by = None if run is None else position("run", run)
    if at == by:
        raise ValueError(f"time and run are both the column {names[at]!r}.")
    return ColumnRoles(names, at, by, (None,) if by is None else table.labels(by))


def runs_and_inputs(table: Table, layout: ColumnRoles) -> tuple[np.ndarray, np.ndarray]:
    """Each row's run, and its inputs with the time."""
    columns = []
    for j in layout.inputs:
        name = layout.names[j]
        values = table._data[:, j]
        if holds_times(values):
            raise ValueError(
                f"The column {name!r} holds dates or times. Give a number, such as the days since "
                "the first row: rates are per unit of it."
            )
        if table.is_categorical(j):
            raise ValueError(
                f"The column {name!r} holds labels, but the time and the inputs are numbers. If it "
                f"tells runs apart, set run={name!r}."
            )
        columns.append(table.numbers(j))
        if not np.isfinite(columns[-1]).all():
            raise ValueError(f"Input X contains NaN or infinity in {name!r}. Only y may have gaps.")
    if layout.run is None:
        return np.zeros(table.n_rows, int), np.column_stack(columns)
    runs = table.indices(layout.run, dict(enumerate(layout.labels)))
    if np.isnan(runs).any():
        raise ValueError(f"The column {layout.names[layout.run]!r} leaves a row without a run.")
    known = set(layout.labels)
    if unseen := [label for label in table.labels(layout.run) if label not in known]:
        raise ValueError(
            f"The run {unseen[0]!r} was not seen in fit, so its start is unknown. The runs are "
            f"{brief(layout.labels)}. For a new start, use simulate."
        )
    return runs.astype(int), np.column_stack(columns)


def measured_states(
    y: Any, n_rows: int, may_be_empty: bool = False
) -> tuple[tuple[str, ...], np.ndarray, bool]:
    """Their names, their values with NaN for gaps, and whether y is a vector."""
    if y is None:
        raise ValueError("DynamicsRegressor requires y to be passed, but the target y is None.")
    y = readable(y, "y")
    held = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if is_vector := isinstance(held, nw.Series):
        y = held.alias(plain_text(held.name) or "y0").to_frame()
    elif not isinstance(held, nw.DataFrame):
        y = y.astype(float).filled(np.nan) if np.ma.is_masked(y) else y
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        is_vector = y.ndim == 1
        y = y.reshape(len(y), -1)
    table = Table(y)
    names = _names(table, "y")
    try:
        values = table.matrix({})
    except ValueError as error:
        raise ValueError(f"y must hold numbers. {error}") from error
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(values)}.")
    if np.isinf(values).any():
        raise ValueError("Input y contains infinity. Write a gap as NaN.")
    if np.isnan(values).all(axis=0).any() and not may_be_empty:
        name = names[np.isnan(values).all(axis=0).argmax()]
        raise ValueError(f"Input y contains NaN alone in {name!r}. Leave a hidden state out of y.")
    return names, values, is_vector


def like_fitted(y: Any, n_rows: int, states: Sequence[str]) -> np.ndarray:
    """In the order of fit's states, if y has their names."""
    names, values, _ = measured_states(y, n_rows, may_be_empty=True)
    if len(names) != len(states):
        raise ValueError(f"y has {len(names)} columns, but the states are {brief(states)}.")
    return values[:, [names.index(name) for name in states]] if {*names} == {*states} else values


def checked_deviations(sigma: Any, names: Sequence[str], y: np.ndarray) -> np.ndarray:
    """``sigma`` for each y."""
    if isinstance(sigma, Mapping) or hasattr(sigma, "columns"):
        if set(given := list(getattr(sigma, "columns", sigma))) != set(names):
            raise ValueError(f"sigma names {brief(given)}, but y has {brief(names)}.")
        sigma = np.column_stack(np.broadcast_arrays(*(np.asarray(sigma[n]) for n in names)))
    values = np.asarray(1.0 if sigma is None else sigma, float)
    values = values[:, None] if values.ndim == 1 and len(names) == 1 else values
    if values.shape not in ((), y.shape[1:], (1, y.shape[1]), y.shape):
        raise ValueError(
            f"sigma must be a number, one for each state, or of the shape of y, {y.shape}. "
            f"Its shape is {values.shape}."
        )
    values = np.where(np.isnan(y), 1.0, values)
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError("sigma must be finite and above 0 wherever y has a value.")
    return values


def checked_start(
    start: Mapping[str, Any], states: Sequence[str], time: str
) -> tuple[np.ndarray, float | None]:
    """The value of each state or NaN, and the time if it is given."""
    for name, value in start.items():
        if name not in (*states, time):
            raise ValueError(
                f"start names {name!r}, but the states are {brief(states)} and the time is "
                f"{time!r}. A hidden state needs an equation."
            )
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise ValueError(f"start[{name!r}] must be a finite number, not {brief(value)}.")
    values = np.array([start.get(name, np.nan) for name in states], float)
    return values, float(start[time]) if time in start else None


def simulated_inputs(inputs: Any, times: Any, layout: ColumnRoles, used: list[int]) -> np.ndarray:
    """By time, the inputs and the time. Those that no equation uses are 0."""
    if holds_times(times):
        raise ValueError("times holds dates or times. Give numbers, in the unit of fit.")
    names = layout.input_names[:-1]
    times = np.asarray(times, float)
    if times.ndim != 1 or not len(times):
        raise ValueError(f"times must be a list of numbers, but has the shape {times.shape}.")
    rows = np.column_stack([np.zeros((len(times), len(names))), times])
    if inputs is None or isinstance(inputs, Mapping) or hasattr(inputs, "columns"):
        given = {} if inputs is None else inputs
        for j in used:
            if names[j] not in getattr(given, "columns", given):
                raise ValueError(f"The equations use {names[j]!r}, so inputs must give it.")
            rows[:, j] = np.asarray(given[names[j]], float)
    elif np.size(inputs) == len(times) * len(names) and len(inputs) == len(times):
        rows[:, :-1] = np.reshape(inputs, (len(times), len(names)))
    else:
        raise ValueError(f"inputs needs a row for each time, with the columns {brief(names)}.")
    if not np.isfinite(rows).all():
        raise ValueError("times and inputs must be finite.")
    return rows


def by_time(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inputs at each distinct time, and each row's place among them.

    If the first and the last row of a time differ, the inputs jump, and that time comes twice.
    """
    times = inputs[:, -1]
    _, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    lasts = len(times) - 1 - np.unique(times[::-1], return_index=True)[1]
    is_jump = (inputs[firsts] != inputs[lasts]).any(axis=1)
    is_kept = np.column_stack([np.ones_like(is_jump), is_jump])
    rows = np.column_stack([firsts, lasts])[is_kept]
    return inputs[rows], places + (np.cumsum(is_jump) - is_jump)[places]


def rows_by_run(run_of: np.ndarray) -> dict[int, np.ndarray]:
    """In their order, for each run that has some."""
    order = np.argsort(run_of, kind="stable")
    runs, firsts = np.unique(run_of[order], return_index=True)
    return dict(zip(runs.tolist(), np.split(order, firsts[1:]), strict=True))


def is_later(time: float, other: float) -> bool:
    """By more than rounding, which parts 0.1 + 0.2 from 0.3."""
    return bool(time - other > 8 * np.spacing(max(abs(time), abs(other))))


def assembled(
    layout: ColumnRoles,
    run_of: np.ndarray,
    inputs: np.ndarray,
    y: np.ndarray,
    deviations: np.ndarray,
    is_noise_known: bool,
    start: tuple[np.ndarray, float | None],
    outer: System,
    bounds: np.ndarray,
    initial: np.ndarray,
) -> Runs:
    """``y`` lacks the hidden states, which come last. One may be the rate of a measured state."""
    known, opening = start
    parts = list[np.ndarray]()
    knot_of = np.empty(len(y), int)
    offsets = [0]
    for run, rows in rows_by_run(run_of).items():
        run_inputs, places = by_time(inputs[rows])
        if opening is not None and is_later(opening, run_inputs[0, -1]):
            raise ValueError(
                f"{layout.run_named(run)} has a row at the time {run_inputs[0, -1]:g}, before "
                f"its start at {opening:g}."
            )
        if opening is not None and is_later(run_inputs[0, -1], opening):
            run_inputs = np.vstack([[*run_inputs[0, :-1], opening], run_inputs])
            places = places + 1
        if not is_later(run_inputs[-1, -1], run_inputs[0, -1]):
            raise ValueError(
                f"{layout.run_named(run)} has only one time, and 1 sample shows no change. Each "
                "run needs two times at least."
            )
        if np.isnan(y[rows]).all():
            raise ValueError(f"{layout.run_named(run)} has no value in y.")
        knot_of[rows] = offsets[-1] + places
        parts.append(run_inputs)
        offsets.append(offsets[-1] + len(run_inputs))
    # One order of the rows, so that theirs has no say in the rounding.
    order = np.lexsort((*y.T, knot_of))
    knots = np.vstack(parts)
    n_measured = y.shape[1]
    hidden = (0, 0), (0, len(known) - n_measured)
    y = np.pad(y[order], hidden, constant_values=np.nan)
    deviations = np.pad(deviations[order], hidden, constant_values=1.0)
    course = knots[:, -1].copy(), np.array(offsets), knots, knot_of[order]
    shown_by = np.arange(len(known))
    for position, rate in enumerate(outer.rates[:n_measured]):
        if rate.size == 1 and n_measured <= ~rate.codes[0] < len(known):
            shown_by[~rate.codes[0]] = position
    return Runs(*course, y, deviations, is_noise_known, known, shown_by, bounds, initial)
