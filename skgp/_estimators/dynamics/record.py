"""What a fitted model keeps, as plain data: its system, its runs' anchors, and its errors."""

from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._search.dynamics.fitting import Fit
from ..._search.dynamics.profiles import profiles
from ..._search.dynamics.search import Outcome
from ..._search.noise import Scatter
from ...expression import Expression
from ...expression._categories import lookup
from ..core.deferred import Deferred
from ..uncertainty.numbers import constant_names
from .forecast import Anchor, Record
from .given_equations import Given
from .measurements import Layout

# More values than this get intervals from their standard errors.
_MAX_PROFILED = 30


def recorded(outcome: Outcome, given: Given, layout: Layout, has_time: bool) -> Record:
    fit = outcome.fit
    shooting = outcome.fit.shooting
    runs = shooting.runs
    system = shooting.system
    spread = outcome.fit.spread
    n_states = runs.n_states
    n_parameters = shooting.n_parameters
    taken = (*given.states, *layout.names, *given.constants)
    symbols = given.constants + constant_names(system.n_constants - len(given.constants), taken)
    names = [
        f"{symbol}[{label}]" if is_by_run else symbol
        for symbol, is_by_run in zip(symbols, system.is_by_run, strict=True)
        for label in (layout.labels if is_by_run else [None])
    ]
    openings = np.flatnonzero(shooting.is_opening)
    starts = n_parameters + (n_states * openings[:, None] + np.arange(n_states)).ravel()
    suffixes = [""] if layout.run is None else [f"[{label}]" for label in layout.labels]
    names += [f"start[{state}]{suffix}" for suffix in suffixes for state in given.states]
    kept = np.append(np.arange(n_parameters), starts)
    is_known = shooting.is_known[kept]
    undetermined = spread.undetermined[kept]
    n_fitted = int(np.sum(~is_known)) - spread.flat.shape[1]
    n_spare = int(runs.counts.sum()) - n_fitted
    share = np.float64(runs.counts.sum()) / max(n_spare, 0)
    factor = spread.factor * (1.0 if runs.is_noise_known else np.sqrt(share))
    is_traced = shooting.is_opening.all() and n_spare > 0 and not fit.is_exact
    # The constants of a found approximation are many, and their intervals mean little.
    is_traced &= outcome.verdict != "approximation" or not given.equations.holes
    traced = np.flatnonzero(~is_known & ~undetermined & is_traced)[:_MAX_PROFILED]

    def followed() -> dict[int, list[np.ndarray]]:
        traces = profiles(fit, kept[traced], n_spare) if len(traced) else []
        return dict(zip(traced.tolist(), traces, strict=True))

    scatters = fit.scatters or (Scatter(),) * n_states
    return {
        "layout": layout._asdict(),
        "states": given.states,
        "n_measured": int(np.count_nonzero(runs.counts)),
        "rates": [tuple(rate) for rate in system.rates],
        "n_variables": system.n_variables,
        "is_by_run": system.is_by_run,
        "symbols": symbols,
        "sizes": shooting.sizes,
        "magnitudes": np.append(shooting.sizes, 0.02 * shooting.magnitudes),
        "runs": _runs(outcome.reported, factor, has_time),
        "names": names,
        "n_parameters": n_parameters,
        "values": outcome.reported.trial[kept],
        "optimum": fit.trial[kept],
        "is_known": is_known,
        "factor": _narrowed(factor[kept]),
        "undetermined": undetermined,
        "open_states": _open_states(fit),
        "profiles": Deferred(followed),
        "n_values": int(runs.counts.sum()),
        "n_fitted": n_fitted,
        "is_noise_known": runs.is_noise_known,
        "deviations": np.sqrt(fit.squares * share / np.maximum(runs.counts, 1)),
        "scatters": [tuple(scatter) for scatter in scatters],
        "log_likelihood": _log_likelihood(fit),
        "is_in_pieces": not shooting.is_opening.all(),
        "has_converged": fit.is_exact or n_spare <= 0 or fit.fall < 1,
        "is_found": bool(given.equations.holes),
    }


def written(fit: Fit, given: Given, layout: Layout) -> dict[str, Expression]:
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
    for j, own in enumerate(fit.parameters[system.parameters(runs.n_runs)].T):
        nodes = lookup(n, own.mean(), own) if system.is_by_run[j] else Tree.node(op.CONST, own[0])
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


def _runs(fit: Fit, factor: np.ndarray, has_time: bool) -> list[Record]:
    shooting = fit.shooting
    runs = fit.shooting.runs
    shot = shooting.shoot(fit.trial[None], has_slopes=True)
    n_states = runs.n_states
    found = []
    for run, knots in enumerate(runs.knots):
        anchors = []
        for piece in np.flatnonzero(runs.run_of[shooting.firsts] == run):
            places = shooting.places[piece]
            time = float(runs.times[shooting.firsts[piece]])
            anchors.append(Anchor(time, fit.trial[places], _narrowed(factor[places])))
        ends = shot.ends[0, piece]
        last = anchors[-1]
        slopes = (ends[:, 1:] - ends[:, :1]) / shot.nudges[0, piece]
        end = Anchor(
            float(runs.times[knots.stop - 1]),
            np.append(ends[:, 0], last.values[n_states:]),
            np.vstack([slopes @ last.factor, last.factor[n_states:]]),
        )
        first = runs.knot_of[runs.knot_of >= knots.start].min() if has_time else knots.start
        found.append(
            {
                "anchors": [anchor._asdict() for anchor in anchors],
                "end": end._asdict(),
                "first_time": float(runs.times[first]),
                "last_inputs": runs.inputs[knots.stop - 1].copy(),
            }
        )
    return found


def _narrowed(factor: np.ndarray) -> np.ndarray:
    """Of the same covariance, and no wider than it is tall."""
    return np.linalg.qr(factor.T)[1].T if factor.shape[1] > len(factor) else factor


def _open_states(fit: Fit) -> np.ndarray:
    """Whether each state can be moved without moving anything that was measured."""
    shooting = fit.shooting
    flat = fit.spread.flat.T
    n_runs = shooting.runs.n_runs
    n_pieces = len(shooting.firsts)
    constants = shooting.magnitudes[shooting.system.constant_of(n_runs)]
    scales = np.maximum(np.abs(fit.trial), np.append(constants, np.tile(shooting.sizes, n_pieces)))
    steps = 1e-5 * flat / np.abs(flat / scales).max(axis=1, keepdims=True, initial=0.0)
    moves = np.abs(shooting.shoot(fit.trial + steps).paths - fit.path).max(axis=(0, 1), initial=0.0)
    sizes = np.abs(fit.path).max(axis=0)
    return (moves > 1e-7 * sizes) & (shooting.runs.counts == 0)


def _log_likelihood(fit: Fit) -> float:
    runs = fit.shooting.runs
    n = runs.counts.sum()
    seen = runs.counts > 0
    total = n * np.log(2 * np.pi) + 2 * np.log(runs.deviations[np.isfinite(runs.y)]).sum()
    if runs.is_noise_known:
        return float(-(total + fit.error) / 2)
    return float(-(total + n + runs.counts[seen] @ np.log(fit.squares / runs.counts)[seen]) / 2)
