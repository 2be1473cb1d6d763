"""Integrate a fitted system with SciPy."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import LSODA

from ..._engine.trees import Tree
from ..._search.dynamics.shooting import RELATIVE_STEP
from ..._search.dynamics.system import System
from .measurements import by_time
from .stored import Checkpoint, RunRecord, SystemRecord

_TOLERANCE = 1e-10
# From one time that is asked for to the next.
_MAX_STEPS = 200_000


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
    elif times[0] >= end.time:
        checkpoints = [end]
        course = np.vstack([run["last_inputs"], course]) if times[0] > end.time else course
    elif times[0] > run["first_time"]:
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
        increments = RELATIVE_STEP * np.maximum(np.abs(checkpoint.values), record["magnitudes"])
        copies = checkpoint.values[:, None] + increments[:, None] * np.eye(
            len(increments), len(increments) + 1, 1
        )
        copies = copies if with_variances else copies[:, :1]
        if following:
            reached = solved(
                system, copies[:, :1], checkpoint.time, [following[0].time], course, sizes
            )
            # Other inputs than those of training lead away from the fitted points.
            if (np.abs(reached[0, :, 0] - following[0].values[:n_states]) > 1e-2 * sizes).any():
                rows = slice(rows.start, len(times))
        path = solved(system, copies, checkpoint.time, times[rows], course, sizes)
        states[rows] = path[..., 0]
        if with_variances:
            sensitivities = (path[..., 1:] - path[..., :1]) / increments
            variances[rows] = ((sensitivities @ checkpoint.factor) ** 2).sum(axis=-1)
        if rows.stop == len(times):
            break
    return states[places], variances[places]


def solved(
    system: System,
    copies: np.ndarray,
    start: float,
    times: Any,
    course: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """By time, state and copy. A copy is a column of starting states and constants.

    ``course`` has the inputs at some times, with the time last. ``times`` are in order.
    """
    n_states = len(system.rates)
    used = used_inputs(system)
    times = np.asarray(times, float)
    first = copies[:n_states]
    constants = list(copies[n_states:].squeeze(1) if copies.shape[1] == 1 else copies[n_states:])
    knots = course[:, -1] - start
    inputs = [0.0] * course.shape[1]
    columns = np.ascontiguousarray(course.T)

    def rates(elapsed: float, flat: np.ndarray) -> np.ndarray:
        for j in used:
            inputs[j] = np.interp(elapsed, knots, columns[j])
        inputs[-1] = start + elapsed
        states = flat if copies.shape[1] == 1 else flat.reshape(first.shape)
        found = np.empty(first.shape)
        for state, rate in enumerate(system.rates_at([*states, *inputs], constants)):
            found[state] = rate
        return found.ravel()

    # A step must not pass over a corner of an input, or it could miss a pulse.
    ramps = np.diff(course[:, used], axis=0) / np.diff(knots)[:, None]
    corners = knots[np.diff(ramps, axis=0, prepend=0, append=0).any(axis=1)] if used else knots[:0]
    floors = np.repeat(1e-3 * _TOLERANCE * sizes, first.shape[1])
    path = np.tile(first.ravel(), (len(times), 1))
    for sign in (1, -1):
        rows = np.flatnonzero(sign * (times - start) > 0)[::sign]
        if len(rows):
            wanted = times[rows] - start
            stops = corners[(sign * corners > 0) & (sign * corners < abs(wanted[-1]))][::sign]
            path[rows] = _stepped(rates, first.ravel(), wanted, stops, floors, start)
    return path.reshape(len(times), *first.shape)


def _stepped(
    rates: Callable[[float, np.ndarray], np.ndarray],
    states: np.ndarray,
    wanted: np.ndarray,
    stops: np.ndarray,
    floors: np.ndarray,
    start: float,
) -> np.ndarray:
    path = np.empty((len(wanted), len(states)))
    at = 0.0
    done = 0
    n_steps = 0
    distances = np.abs(wanted)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "lsoda")
        for stop in (*stops, wanted[-1]):
            solver = LSODA(rates, at, states, stop, rtol=_TOLERANCE, atol=floors)
            while solver.status == "running":
                solver.step()
                is_stuck = solver.status == "running" and abs(solver.t - at) <= 1e-15 * abs(at)
                if solver.status == "failed" or is_stuck or not np.isfinite(solver.y).all():
                    raise ValueError(
                        f"The trajectory blows up near the time {start + at:.6g}, so it has no "
                        f"value at {start + wanted[done]:.6g}."
                    )
                at = solver.t
                states = solver.y
                n_steps = n_steps + 1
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
