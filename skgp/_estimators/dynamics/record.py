"""What a fitted system keeps: its rates and its runs' checkpoints, and its ``FittedModel``."""

from dataclasses import replace
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._inference.model import FittedModel
from ..._inference.naming import constant_names
from ..._inference.summary import Listed
from ..._search.dynamics.fitting import SystemFit
from ..._search.dynamics.inference import covariance_factor, narrowed, parameter_places
from ..._search.dynamics.search import Outcome
from ...expression import Expression
from ...expression._categories import lookup
from .given_equations import GivenSystem
from .measurements import ColumnRoles
from .stored import Checkpoint, RunRecord, SystemRecord


def recorded(
    outcome: Outcome, given: GivenSystem, layout: ColumnRoles, has_time: bool, is_vector: bool
) -> SystemRecord:
    """As plain data."""
    fit = outcome.fit
    shooting = fit.shooting
    system = shooting.system
    runs = shooting.runs
    rivals = [
        _listed(probability, rival, rival is outcome.reported, given, layout)
        for probability, rival in outcome.rivals
    ]
    return {
        "layout": layout._asdict(),
        "states": given.states,
        "n_measured": int(np.count_nonzero(runs.counts)),
        "is_vector": is_vector,
        "rates": [tuple(rate) for rate in system.rates],
        "n_variables": system.n_variables,
        "is_by_run": system.is_by_run,
        "sizes": shooting.sizes,
        "magnitudes": np.append(shooting.sizes, 0.02 * shooting.magnitudes),
        "runs": _runs(outcome.reported, covariance_factor(fit), has_time),
        "duration": max(float(np.ptp(runs.times[knots])) for knots in runs.knots),
        "n_times": int(np.diff(runs.offsets).max()),
        "n_parameters": shooting.n_parameters,
        "open_states": _open_states(fit),
        "is_in_pieces": not shooting.is_opening.all(),
        "rivals": sorted(map(tuple, rivals), reverse=True),
    }


def named(outcome: Outcome, given: GivenSystem, layout: ColumnRoles) -> FittedModel:
    """With the user's names, and the constants as they are printed."""
    model = outcome.model
    system = outcome.fit.shooting.system
    taken = (*given.states, *layout.names, *given.constants)
    names = given.parameter_names(layout)
    names += constant_names(system.n_constants - len(given.constants), taken)
    suffixes = [""] if layout.run is None else [f"[{label}]" for label in layout.labels]
    names += [f"start[{state}]{suffix}" for suffix in suffixes for state in given.states]
    values = outcome.reported.trial[parameter_places(outcome.fit)]
    parameters = replace(model.parameters, names=names, values=values)
    # The constants of a found approximation are many, and their profiles mean little.
    if model.is_found and model.verdict and model.verdict.word == "approximation":
        parameters = replace(parameters, profiles=None)
    return replace(
        model,
        parameters=parameters,
        noises={given.states[int(j)]: noise for j, noise in model.noises.items()},
        weightings={given.states[int(j)]: kind for j, kind in model.weightings.items()},
    )


def _listed(
    probability: float, fit: SystemFit, is_chosen: bool, given: GivenSystem, layout: ColumnRoles
) -> Listed:
    runs = fit.shooting.runs
    rates = written(fit, given, layout).values()
    rmse = float(np.sqrt(np.nanmean((runs.y - fit.path[runs.knot_of]) ** 2)))
    size = sum(rate.size for rate in rates)
    return Listed(float(probability), size, rmse, "; ".join(map(str, rates)), is_chosen)


def written(fit: SystemFit, given: GivenSystem, layout: ColumnRoles) -> dict[str, Expression]:
    """Over the states, the inputs, and the time and the run if any rate depends on them."""
    system = fit.shooting.system
    runs = fit.shooting.runs
    n = system.n_variables - (not system.uses(system.n_variables - 1))
    names = (*given.states, *layout.input_names)[:n]
    X = np.hstack([fit.path, runs.inputs])[:, :n]
    categories = {}
    if layout.run is not None and any(system.is_by_run):
        names = (*names, layout.names[layout.run])
        categories = {n: layout.labels}
        X = np.column_stack([X, runs.run_of])
    numbers = {}
    for j, by_run in enumerate(fit.parameters[system.parameters(runs.n_runs)].T):
        nodes = (
            lookup(n, by_run.mean(), by_run)
            if system.is_by_run[j]
            else Tree.node(op.CONST, by_run[0])
        )
        numbers[system.n_variables + j] = Tree(*nodes)
    settings: dict[str, Any] = {"X": X, "named": True, "categories": categories}
    return {
        state: Expression._from_postfix(*_folded(rate.substituted(numbers)), names, **settings)
        for state, rate in zip(given.states, system.rates, strict=True)
    }


def _folded(tree: Tree) -> Tree:
    """A negated number is a negative one."""
    signs = np.flatnonzero((tree.codes[1:] == op.NEG) & (tree.codes[:-1] == op.CONST)) + 1
    consts = tree.consts.copy()
    consts[signs - 1] *= -1
    return Tree(np.delete(tree.codes, signs), np.delete(consts, signs))


def _runs(fit: SystemFit, factor: np.ndarray, has_time: bool) -> list[RunRecord]:
    shooting = fit.shooting
    runs = fit.shooting.runs
    shot = shooting.shoot(fit.trial[None], with_sensitivities=True)
    sensitivities = shot.sensitivities[0]
    n_states = runs.n_states
    found: list[RunRecord] = []
    for knots in runs.knots:
        checkpoints = []
        for piece in range(*shooting.firsts.searchsorted([knots.start, knots.stop])):
            places = shooting.places[piece]
            time = float(runs.times[shooting.firsts[piece]])
            checkpoints.append(Checkpoint(time, fit.trial[places], narrowed(factor[places])))
        ends = shot.ends[0, piece]
        last = checkpoints[-1]
        end = Checkpoint(
            float(runs.times[knots.stop - 1]),
            np.append(ends[:, 0], last.values[n_states:]),
            np.vstack([sensitivities[piece] @ last.factor, last.factor[n_states:]]),
        )
        first = runs.knot_of[runs.knot_of.searchsorted(knots.start)] if has_time else knots.start
        found.append(
            {
                "anchors": [checkpoint._asdict() for checkpoint in checkpoints],
                "end": end._asdict(),
                "first_time": float(runs.times[first]),
                "last_inputs": runs.inputs[knots.stop - 1].copy(),
            }
        )
    return found


def _open_states(fit: SystemFit) -> np.ndarray:
    """Whether each state can be moved without moving anything that was measured."""
    shooting = fit.shooting
    flat = fit.span.null_space.T / fit.span.lengths
    flat = flat[flat.any(axis=1)]
    n_runs = shooting.runs.n_runs
    n_pieces = len(shooting.firsts)
    constants = shooting.magnitudes[shooting.system.constant_of(n_runs)]
    scales = np.maximum(np.abs(fit.trial), np.append(constants, np.tile(shooting.sizes, n_pieces)))
    steps = 1e-5 * flat / np.abs(flat / scales).max(axis=1, keepdims=True, initial=0.0)
    moves = np.abs(shooting.shoot(fit.trial + steps).paths - fit.path).max(axis=(0, 1), initial=0.0)
    sizes = np.abs(fit.path).max(axis=0)
    return (moves > 1e-7 * sizes) & (shooting.runs.counts == 0)
