"""Values from which to fit a given system, when the user has none."""

from dataclasses import replace

import numpy as np

from ... import _operators as op
from ..._engine.least_squares import Linearisation, levenberg_marquardt
from .runs import Runs
from .shooting import RELATIVE_STEP, Shooting
from .system import System
from .weak import WeakForm

_N_DRAWS = 600
_N_WEAK_DRAWS = 40
# The share of each run that is fitted, and the trials that go on to it.
_HORIZONS = (0.15, 40), (0.3, 30), (0.55, 16), (1.0, 10)


def magnitudes(system: System, runs: Runs, pace: float) -> tuple[np.ndarray, np.ndarray]:
    """The sizes of the states and of the constants at which all parts of the system matter.

    The sides of a sum are then alike, a function's argument is near 1, and a rate moves its state
    at the pace of the data. In logarithms those are linear equations.
    """
    n_states = runs.n_states
    n = system.n_variables + system.n_constants
    known = np.zeros(n)
    known[: system.n_variables] = np.append(runs.sizes, np.sqrt((runs.inputs**2).mean(axis=0)))
    known[runs.velocities] = pace * runs.sizes[runs.shown_by[runs.velocities]]
    # A size is its powers of the unknown sizes, and then the logarithm of a factor.
    unit = np.eye(n + 1)
    sizes = [unit[-1] * np.log(size) if size else unit[j] for j, size in enumerate(known)]
    sizes += [unit[-1] * np.log(abs(number) or 1.0) for number in system.code.numbers]
    zeros = []
    for code, first, second in system.code.steps:
        a = sizes[first]
        b = sizes[second]
        rule = op.OPERATORS[code].unit
        if rule in ("a = b", "a < b"):
            zeros.append(a - b)
        elif rule == "1":
            zeros.append(a)
        elif rule == "a**b":
            zeros.append(3 * b)
        power = system.code.numbers[second - n] if 0 <= second - n < len(system.code.numbers) else 1
        by_rule = {"a = b": (a + b) / 2, "a*b": a + b, "a/b": a - b, "a**b": power * a, "a": a}
        sizes.append((by_rule | {"a**2": 2 * a, "a**0.5": a / 2}).get(rule, 0 * a))
    for state, rate in enumerate(system.code.rates):
        # A hidden state, such as a large pool, may move far more slowly than the data.
        weight = 1.0 if runs.is_shown[state] else 0.03
        zeros.append(weight * (sizes[rate] - sizes[state] - unit[-1] * np.log(pace)))
    # What nothing else settles, a hidden state takes from the measured ones.
    typical = np.log(known[:n_states][known[:n_states] > 0]).mean() if runs.sizes.any() else 0.0
    zeros += [1e-3 * (sizes[state] - typical * unit[-1]) for state in range(n_states)]
    equations = np.array(zeros)
    solved = np.exp(np.linalg.lstsq(equations[:, :-1], -equations[:, -1], rcond=None)[0])
    found = np.where(known > 0, known, solved)
    return found[:n_states], found[system.n_variables :]


def weak_fit(
    system: System, weak: WeakForm, trials: np.ndarray, scales: np.ndarray, n_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Improve rows of constants on the weak form, alike for all runs. Also return their errors."""
    k = system.n_constants
    n_rows = sum(len(rows.changes) for rows in weak.rows)
    targets = [rows.target for rows in weak.rows]

    def linearise(values: np.ndarray) -> Linearisation:
        increments = RELATIVE_STEP * np.maximum(np.abs(values), 0.02 * scales)
        copies = values[:, None] + increments[:, None] * np.eye(k + 1, k)
        rates = system.rates_at(weak.variables.T[:, :, None], copies.reshape(-1, k).T)
        error = np.zeros(len(values))
        normal = np.zeros((len(values), k, k + 1))
        for rows, target, rate in zip(weak.rows, targets, rates, strict=True):
            if len(target):
                rate = np.broadcast_to(rate, (len(weak.variables), len(values) * (k + 1)))
                lanes = rows.apply(rate).T.reshape(len(values), k + 1, -1)
                lanes[:, :k] = (lanes[:, :k] - lanes[:, k:]) / increments[..., None]
                lanes[:, k] = target - lanes[:, k]
                squares = (lanes[:, k] ** 2).sum(axis=1) + 1e-3 * len(target)
                normal += (
                    lanes[:, :k] @ lanes.swapaxes(1, 2) * (len(target) / squares)[:, None, None]
                )
                error += len(target) / n_rows * np.log(squares)
        return Linearisation(np.exp(np.nan_to_num(error, nan=np.inf)), normal, np.ones_like(values))

    if not k:
        return trials, np.zeros(len(trials))
    # Few trials at once, so that memory follows the data.
    n_parts = min(len(trials), 1 + len(trials) * (k + 1) * len(weak.variables) // 200_000)
    parts = np.array_split(trials, n_parts)
    parts = [levenberg_marquardt(linearise, part, n_steps, 1e-4) for part in parts]
    return np.vstack(parts), np.concatenate([linearise(part).error for part in parts])


def best_trial(shooting: Shooting, weak: WeakForm, rng: np.random.Generator) -> np.ndarray:
    """A multistart: draw many trials, and improve the best few.

    The minimum near the user's starting values is the result, unless another is better.
    """
    runs = shooting.runs
    constants = _drawn(shooting.magnitudes, rng)
    given = slice(runs.initial.shape[1])
    widest = runs.bounds[0].min(axis=0), runs.bounds[1].max(axis=0)
    constants[:, given] = _within(constants[:, given], *widest, rng)
    search = _from_weak_form if runs.is_shown.all() else _over_horizons
    trials = search(shooting, weak, constants, rng)
    errors = shooting.errors(trials)
    if np.isfinite(runs.initial).any():
        initial = np.full(trials.shape[1], np.nan)
        initial[shooting.system.parameters(runs.n_runs)[:, given]] = runs.initial
        constant_of = shooting.system.constant_of(runs.n_runs)
        others = np.tile(trials[errors.argmin()], (_N_WEAK_DRAWS, 1))
        others[:, : len(constant_of)] = constants[:_N_WEAK_DRAWS, constant_of]
        started = np.where(np.isfinite(initial), initial, np.vstack([trials, others]))
        started = started[_best_distinct(shooting.errors(started), 3)]
        # The other values settle first, or they would pull these out of their valley.
        started = shooting.improved(started, 20, is_fixed=np.isfinite(initial))
        started = shooting.improved(started, 100, 1e-9)
        trials = np.vstack([trials, started])
        # Equal minima differ by the integrator's error, which is far below 0.1 of deviance.
        errors = np.append(errors * (1 + 0.1 / runs.counts.sum()), shooting.errors(started))
    return trials[errors.argmin()]


def _from_weak_form(
    shooting: Shooting, weak: WeakForm, constants: np.ndarray, _: np.random.Generator
) -> np.ndarray:
    system = shooting.system
    scales = shooting.magnitudes
    errors = weak_fit(system, weak, constants[: 4 * _N_WEAK_DRAWS], scales, 0)[1]
    # The best at first sight are often those at which a term vanishes, so half go unjudged.
    half = _N_WEAK_DRAWS // 2
    tried = np.vstack([constants[np.argsort(errors)[:half]], constants[-half:]])
    fitted, errors = weak_fit(system, weak, tried, scales, 30)
    constants = np.vstack([fitted[_best_distinct(errors, 4)], constants[:100]])
    constant_of = system.constant_of(shooting.runs.n_runs)
    trials = np.array([shooting.trial(row[constant_of], weak.states) for row in constants])
    trials = np.clip(trials, *shooting.bounds)
    return shooting.improved(trials[_best_distinct(shooting.errors(trials), 5)], 30)


def _over_horizons(
    shooting: Shooting, weak: WeakForm, constants: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A short stretch has fewer false minima, but may say too little. So each takes fresh draws."""
    runs = shooting.runs
    hidden = _drawn(shooting.sizes, rng) * (rng.random((_N_DRAWS, runs.n_states)) < 0.8)
    states = np.where(runs.is_shown, weak.states[shooting.firsts], hidden[:, None])
    states = np.where(np.isfinite(runs.known_start), runs.known_start, states)
    constant_of = shooting.system.constant_of(runs.n_runs)
    drawn = np.hstack([constants[:, constant_of], states.reshape(_N_DRAWS, -1)])
    drawn = np.clip(drawn, *shooting.bounds)
    trials = drawn[:0]
    for share, n in _HORIZONS:
        early = runs.early(share)
        part = replace(shooting, runs=early, firsts=early.offsets[:-1])
        kept = [pool[_best_distinct(part.errors(pool), n // 2)] for pool in (trials, drawn)]
        trials = part.improved(np.vstack(kept), 25 if share < 1 else 60)
    return trials


def _within(
    draws: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws beyond a bound are mirrored in it, and those then beyond the other drawn evenly."""
    if np.isinf([low, high]).all():
        return draws
    mirrored = np.where(draws < low, 2 * low - draws, np.minimum(draws, 2 * high - draws))
    is_inside = (low <= mirrored) & (mirrored <= high)
    return np.where(is_inside, mirrored, low + rng.random(draws.shape) * (high - low))


def _drawn(scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """People write equations so that most constants are positive."""
    shape = _N_DRAWS, len(scales)
    signs = np.where(rng.random(shape) < rng.choice([0, 0.4], (_N_DRAWS, 1)), -1, 1)
    return scales * signs * 10 ** (rng.normal(size=shape) * rng.uniform(0.2, 1.2, (_N_DRAWS, 1)))


def _best_distinct(errors: np.ndarray, n: int) -> np.ndarray:
    return np.unique(np.log(errors).round(3), return_index=True)[1][:n]
