"""Integrate a fitted system with SciPy."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import LSODA

from ..._engine.trees import Tree
from ..._search.dynamics.system import System
from .measurements import by_time, is_later
from .stored import Checkpoint, RunRecord, SystemRecord

_TOLERANCE = 1e-10
# Of the finite differences that give the bands.
_RELATIVE_STEP = 1e-6
# From one time that is asked for to the next.
_MAX_STEPS = 200_000
# Over the duration of a run, if a rate depends on the time.
_FEWEST_STEPS = 500
# Before SciPy 1.17, LSODA keeps its state in global memory.
_ONE_AT_A_TIME = Lock()


class _Leg(NamedTuple):
    """A stretch over which the inputs are linear. Its times count from the start."""

    end: float
    rates: Callable[[float, np.ndarray], np.ndarray]
    longest_step: float


def system_of(record: SystemRecord) -> System:
    rates = tuple(Tree(np.array(codes), np.array(consts)) for codes, consts in record["rates"])
    return System(rates, record["n_variables"], tuple(record["is_by_run"]))


def used_inputs(system: System) -> list[int]:
    """Among the inputs, and but for the time."""
    n_states = len(system.rates)
    return [j - n_states for j in range(n_states, system.n_variables - 1) if system.uses(j)]


def of_run(
    record: SystemRecord, run: RunRecord, inputs: np.ndarray, with_variances: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The states of a fitted run at the rows of ``inputs``, and their variances if wanted."""
    system = system_of(record)
    course, places = by_time(inputs)
    checkpoints = [Checkpoint(**stored) for stored in run["anchors"]]
    times = course[:, -1]
    end = Checkpoint(**run["end"])
    is_driven = bool(used_inputs(system))
    if not is_driven:
        checkpoints.append(end)
    elif not is_later(end.time, times[0]):
        checkpoints = [end]
        course = np.vstack([run["last_inputs"], course]) if times[0] > end.time else course
    elif is_later(times[0], run["first_time"]):
        raise ValueError(
            f"The equations depend on inputs, which X gives only from the time {times[0]:g}. Give "
            f"the run's rows from its first time, {run['first_time']:g}, or from its last on."
        )
    n_states = len(system.rates)
    sizes = record["sizes"]
    states, variances = np.empty((2, len(times), n_states))
    edges = [
        0,
        *np.searchsorted(times, [checkpoint.time for checkpoint in checkpoints[1:]]),
        len(times),
    ]
    for j, checkpoint in enumerate(checkpoints):
        rows = slice(edges[j], edges[j + 1])
        following = checkpoints[j + 1 : j + 2] * is_driven
        increments = _RELATIVE_STEP * np.maximum(np.abs(checkpoint.values), record["magnitudes"])
        copies = checkpoint.values[:, None] + increments[:, None] * np.eye(
            len(increments), len(increments) + 1, 1
        )
        copies = copies if with_variances else copies[:, :1]
        if following:
            wanted = [following[0].time]
            reached = solved(record, system, copies[:, :1], checkpoint.time, wanted, course)
            # Other inputs than those of training lead away from the fitted points.
            if (np.abs(reached[0, :, 0] - following[0].values[:n_states]) > 1e-2 * sizes).any():
                rows = slice(rows.start, len(times))
        path = solved(record, system, copies, checkpoint.time, times[rows], course)
        states[rows] = path[..., 0]
        if with_variances:
            sensitivities = (path[..., 1:] - path[..., :1]) / increments
            variances[rows] = ((sensitivities @ checkpoint.factor) ** 2).sum(axis=-1)
        if rows.stop == len(times):
            break
    return states[places], variances[places]


def solved(
    record: SystemRecord,
    system: System,
    copies: np.ndarray,
    start: float,
    times: Any,
    course: np.ndarray,
) -> np.ndarray:
    """By time, state and copy. A copy is a column of starting states and constants.

    ``course`` has the inputs at some times, with the time last. ``times`` are in order.
    """
    n_states = len(system.rates)
    elapsed = np.asarray(times, float) - start
    first = copies[:n_states]
    constants = list(copies[n_states:].squeeze(1) if copies.shape[1] == 1 else copies[n_states:])
    knots = course[:, -1] - start
    corners = _corners(knots, course[:, used_inputs(system)])
    is_timed = system.uses(system.n_variables - 1)
    doublings = record["duration"] * 2.0 ** np.arange(64) if is_timed else np.empty(0)

    def rates(knot: float, level: Any, ramp: Any, at: float, flat: np.ndarray) -> np.ndarray:
        inputs = level + (at - knot) * ramp
        states = flat if copies.shape[1] == 1 else flat.reshape(first.shape)
        found = np.empty(first.shape)
        for state, rate in enumerate(system.rates_at([*states, *inputs, start + at], constants)):
            found[state] = rate
        return found.ravel()

    def legs(last: float) -> Iterator[_Leg]:
        sign = np.sign(last)
        stops = np.unique(np.concatenate([sign * corners, doublings]))
        begin = 0.0
        for end in sign * np.append(stops[(stops > 0) & (stops < abs(last))], abs(last)):
            line = _line(knots, course[:, :-1], (begin + end) / 2)
            longest = _longest_step(record, begin) if is_timed else np.inf
            yield _Leg(end, partial(rates, *line), longest)
            begin = end

    floors = np.repeat(1e-3 * _TOLERANCE * record["sizes"], first.shape[1])
    path = np.tile(first.ravel(), (len(elapsed), 1))
    for sign in (1, -1):
        rows = np.flatnonzero(sign * elapsed > 0)[::sign]
        if len(rows):
            wanted = elapsed[rows]
            path[rows] = _stepped(legs(wanted[-1]), first.ravel(), wanted, floors, start)
    return path.reshape(len(elapsed), *first.shape)


def _longest_step(record: SystemRecord, elapsed: float) -> float:
    """A rate that depends on the time can hide a pulse.

    So steps are as short as the fit's were, and grow only beyond the duration that it covered.
    """
    return max(record["duration"], abs(elapsed)) / max(record["n_times"], _FEWEST_STEPS)


def _corners(knots: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Where an input bends or jumps. A step over one could miss a pulse."""
    with np.errstate(all="ignore"):
        ramps = np.diff(inputs, axis=0) / np.diff(knots)[:, None]
        return knots[np.diff(ramps, axis=0, prepend=0, append=0).any(axis=1)]


def _line(knots: np.ndarray, inputs: np.ndarray, at: float) -> tuple[float, np.ndarray, Any]:
    """A knot, its inputs and their rate of change, which hold around a time. Outside it is 0."""
    after = int(np.searchsorted(knots, at, "right"))
    before = max(after - 1, 0)
    if after in (0, len(knots)):
        return knots[before], inputs[before], 0.0
    ramp = (inputs[after] - inputs[before]) / (knots[after] - knots[before])
    return knots[before], inputs[before], ramp


def _stepped(
    legs: Iterator[_Leg], states: np.ndarray, wanted: np.ndarray, floors: np.ndarray, start: float
) -> np.ndarray:
    path = np.empty((len(wanted), len(states)))
    at = 0.0
    done = 0
    n_steps = 0
    distances = np.abs(wanted)
    with _ONE_AT_A_TIME, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "lsoda")
        for end, rates, longest_step in legs:
            if not is_later(abs(end), abs(at)):
                # LSODA cannot take so short a step, and nothing happens in it.
                reached = int(np.searchsorted(distances, abs(end), "right"))
                path[done:reached] = states
                done = max(done, reached)
                continue
            solver = LSODA(
                rates, at, states, end, max_step=longest_step, rtol=_TOLERANCE, atol=floors
            )
            while solver.status == "running":
                solver.step()
                is_stuck = solver.status == "running" and abs(solver.t - at) <= 1e-15 * abs(at)
                if solver.status == "failed" or is_stuck or not np.isfinite(solver.y).all():
                    raise ValueError(
                        f"The trajectory blows up near the time {start + at:.6g}, so it has no "
                        f"value at {start + wanted[done]:.6g}."
                    )
                # Steps that are held short are no sign of a stall.
                n_steps += abs(solver.t - at) < longest_step / 2
                at = solver.t
                states = solver.y
                if (reached := int(np.searchsorted(distances, abs(at), "right"))) > done:
                    path[done:reached] = solver.dense_output()(wanted[done:reached]).T
                    done = reached
                    n_steps = 0
                if n_steps > _MAX_STEPS:
                    raise ValueError(
                        f"The trajectory stalls near the time {start + at:.6g}, after "
                        f"{_MAX_STEPS:,} steps towards {start + wanted[done]:.6g}."
                    )
    return path
