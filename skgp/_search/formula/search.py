"""Multi-start least squares by successive halving; then the same around the best so far."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..._engine.forms import Form, summands_of
from ..._engine.rows import Rows
from .projection import Projection, Trials, linear_constants
from .starts import Starts, sweeps

# The search sees the first number of rows, and its finalists the second before they see all.
_SAMPLES = 400, 10_000
_N_DRAWS = 6
_STARTS_PER_DRAW = 128
# How many trials go on, and for how many steps.
_HEATS = (64, 6), (20, 12), (6, 40)
_N_FINALISTS = 4
_FINAL_STEPS = 600
_MAX_ROUNDS = 12
# Errors within this share of each other are taken for the same minimum.
_SAME = 1e-6
# A sample must know the squared error by so many rows. Under Gaussian noise a third of it counts.
_LEAST_EFFECTIVE_ROWS = 20


def best_constants(
    form: Form,
    rows: Rows,
    initial: Mapping[int, float],
    bounds: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """The least-squares constants, or None if none were found at which the formula is finite."""
    starts = Starts(form, rows, bounds, rng)
    free = Projection(form, rows, linear_constants(form), bounds)
    values = _search(free, starts, initial, free)
    if values is None or ((bounds[0] <= values) & (values <= bounds[1])).all():
        return values
    unbounded = [j for j in free.linear if np.isinf(bounds[:, j]).all()]
    return _search(replace(free, linear=unbounded), starts, initial, free)


def _search(
    problem: Projection, starts: Starts, initial: Mapping[int, float], free: Projection
) -> np.ndarray | None:
    """On an even sample; and again, if the error lies in rows too rare for that to show them."""
    rows = problem.rows
    few, more = (sample(rows, size, starts.rng) for size in _SAMPLES)
    values = _search_on(few, more, problem, starts, initial, free)
    if values is None or few is rows or not problem.nonlinear:
        return values
    errors = _squared_errors(problem, values)
    # Kish's effective size. An exact fit gives NaN.
    if not errors.sum() ** 2 / (errors @ errors) * len(few) / len(rows) < _LEAST_EFFECTIVE_ROWS:
        return values
    few, more = (_stratified(rows, errors, size, starts.rng) for size in _SAMPLES)
    again = _search_on(few, more, problem, starts, initial, free)
    if again is None or problem.is_as_good(errors.sum(), _squared_errors(problem, again).sum()):
        return values
    return again


def _squared_errors(problem: Projection, values: np.ndarray) -> np.ndarray:
    rows = problem.rows
    (outputs,) = problem.form.outputs(rows.X, values[None])
    return rows.weights * ((rows.y - outputs) / rows.unit) ** 2


def _stratified(rows: Rows, errors: np.ndarray, size: int, rng: np.random.Generator) -> Rows:
    """Half are the worst rows. The others are drawn, and weigh for all the rest."""
    if len(rows) <= size:
        return rows
    half = size // 2
    worst, rest = np.split(np.argpartition(-errors, half), [half])
    drawn = rng.choice(rest, half, replace=False)
    weights = np.append(rows.weights[worst], rows.weights[drawn] * len(rest) / half)
    chosen = np.append(worst, drawn)
    return Rows(rows.X[chosen], rows.y[chosen], weights)


def _search_on(
    few: Rows,
    more: Rows,
    problem: Projection,
    starts: Starts,
    initial: Mapping[int, float],
    free: Projection,
) -> np.ndarray | None:
    """``free`` also solves for the linear constants that ``problem`` holds within bounds."""
    rows = problem.rows
    rng = starts.rng
    everything = set(range(len(problem.form.symbols)))
    held = sorted(set(free.linear) - set(problem.linear))

    def draw(values: np.ndarray, unknown: set[int]) -> np.ndarray:
        values = starts.draw(values, unknown | {*free.linear})
        values[:, free.linear] = 0.0
        if held:
            values[:, held] = np.nan_to_num(free.on(few).solved(values).values[:, held])
        return np.clip(values, *problem.bounds)

    blank = np.zeros((_STARTS_PER_DRAW if problem.nonlinear else 1, len(everything)))
    first = draw(blank, everything)
    if not np.isfinite(problem.on(few).solved(first).errors).any():
        problem = problem.on(few).without_redundant(first)
    near = problem.on(few)
    elite = near.solved(first).best(1)
    groups = _redrawn_together(problem)
    n_idle = 0
    patience = min(2 * len(free.nonlinear) + len(held), 6)
    for number in range(_MAX_ROUNDS * 2 * bool(patience)):
        if number % 2 and len(elite.values):
            parents = elite.values[(len(elite.values) * rng.random(len(blank)) ** 3).astype(int)]
            drawn = [draw(parents, groups[i]) for i in rng.permutation(len(groups))[:_N_DRAWS]]
        else:
            drawn = [draw(blank, everything) for _ in range(_N_DRAWS)]
        before = elite.errors.min(initial=np.inf)
        elite = elite.joined(_race(near, np.concatenate(drawn), starts.fastest)).best(
            _N_FINALISTS, _SAME
        )
        has_gained = not near.is_as_good(before, elite.errors.min(initial=np.inf), 1e-4)
        n_idle = 0 if has_gained or not len(elite.values) else n_idle + 1
        if n_idle >= patience:
            break

    near = problem.on(more)
    whole = problem.on(rows)
    elite = near.improved(elite.values, _FINAL_STEPS, 1e-14).best(_N_FINALISTS)
    if initial:
        guessed = blank.copy()
        guessed[:, list(initial)] = list(initial.values())
        guessed = draw(guessed, everything - {*initial})
        from_initial = near.improved(_race(near, guessed).values[:1], _FINAL_STEPS, 1e-14).best(1)
        if near.is_as_good(from_initial.errors, elite.errors.min(initial=np.inf)).any():
            return _on_all_rows(whole, from_initial.joined(elite).values)
    return _on_all_rows(whole, elite.values)


def _race(problem: Projection, values: np.ndarray, fastest: float = np.inf) -> Trials:
    trials = problem.solved(values)
    for n_trials, n_steps in _HEATS:
        trials = problem.improved(trials.best(n_trials, _SAME).values, n_steps, _SAME / 100)
        # A long step can land on a wave that the rows cannot follow, and that fits by aliasing.
        is_slow = (sweeps(problem.form, problem.rows.X, trials.values) <= fastest).all(axis=0)
        if np.isfinite(trials.errors[is_slow]).any():
            trials = Trials(trials.values[is_slow], trials.errors[is_slow])
    return trials.best(_N_FINALISTS)


def _on_all_rows(problem: Projection, ranked: np.ndarray) -> np.ndarray | None:
    """Converge from the first of the values at which the formula is finite on every row."""
    for values in ranked[:, None]:
        if np.isfinite(problem.solved(values).errors[0]):
            return problem.improved(values, _FINAL_STEPS, 1e-14).values[0]
    return None


def _redrawn_together(problem: Projection) -> list[set[int]]:
    """Each constant alone, and those of each term."""
    form = problem.form
    nonlinear = frozenset(problem.nonlinear)
    terms = [form.constants_in[nodes[-1]] & nonlinear for nodes in summands_of(form.formula)]
    singles = [frozenset([constant]) for constant in problem.nonlinear]
    return [set(group) for group in dict.fromkeys(terms + singles) if group]


def sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    if len(rows) <= size:
        return rows
    # With the edges of the data, where a formula is likeliest to be undefined.
    edges = np.append(rows.X.argmin(axis=0), rows.X.argmax(axis=0))[:size]
    return rows.take(np.union1d(rng.choice(len(rows), size, replace=False), edges))
