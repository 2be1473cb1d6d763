"""Give each number of a formula the digits that the data has earned it."""

from collections.abc import Callable, Iterator
from math import isclose, log, pi

import numpy as np

from ...._engine.budget import Clock
from ...._engine.polish import constants_of, linearised, with_constants
from ...._engine.population import FITNESS
from ...._engine.trees import Tree
from ...._kernels.prior import PRIOR
from ..problem import Problem, Results

# Only an exact fit can tell these from their neighbours: a unit, and its denominators.
_FRACTIONS = (1.0, (1, 2, 3, 4, 5, 6, 8)), (pi, (1, 2, 3, 4)), (1 / pi, (1, 2, 3, 4, 6, 8))
_MAX_NUMERATOR = 16
# What rounding may add to chi-squared: for a factor of 1, which then goes unwritten; for another
# simple number; and for all the last digits together.
_FOR_ONE = 2.5
_FOR_SIMPLE = 1.0
_FOR_DIGITS = 1.0
# To come closer than this share to a simple number is a coincidence, which speaks for that number.
_BY_CHANCE = 1e-3
# With fewer, a threshold could end at the edge of the gap between two rows.
_DIGITS_OF_A_THRESHOLD = 3


def rounded(
    formula: Tree,
    groups: np.ndarray,
    problem: Problem,
    n_rows: int,
    clock: Clock,
    results: Results,
    snaps: bool = True,
) -> Tree:
    """If it ``snaps`` and fits closely, first try simple numbers, and refit the others to each."""
    likelihood = problem.likelihood
    engine = problem.engine
    is_exact = results.is_exact[0]
    objective = likelihood.weighted
    rows = likelihood.weighted.rows
    df = max(1, n_rows / len(rows) * likelihood.facts.n_rows - groups.max() - 1)
    snaps = snaps and results.unexplained[0] < PRIOR.near_a_law

    def fitness(tree: Tree) -> np.ndarray:
        return objective.judge(problem.values(tree)[None])[0, FITNESS]

    def cost(tree: Tree) -> float:
        """Chi-squared beyond the formula's. In an exact fit, any visible error is too much."""
        if is_exact:
            gaps = (problem.values(tree) - rows.y) / rows.rounding
            return 0.0 if rows.weights @ gaps**2 <= 100 else np.inf
        return df * float(np.log(likelihood.error_of(fitness(tree)) / error))

    error = likelihood.error_of(fitness(formula))
    if is_exact or (snaps and len(rows) == n_rows):
        for place, value in _suggestions(formula, groups, is_exact):
            if groups[place] < 0:
                continue
            is_member = groups == groups[place]
            others = np.where(is_member, -1, groups - (groups > groups[place]))
            trial = Tree(formula.codes, np.where(is_member, value, formula.consts))
            gap = max(abs(formula.consts[place] / value - 1), 1e-16)
            allowed = _FOR_ONE if abs(value) == 1 else _FOR_SIMPLE
            allowed += 2 * max(log(_BY_CHANCE / gap), 0.0)
            if not cost(trial) <= allowed:
                trial = problem.fitter.converged(trial, others, clock)
            if cost(trial) <= allowed:
                formula = trial
                groups = others
                error = likelihood.error_of(fitness(trial))
    if is_exact or groups.max() < 0:
        return formula

    # Each number's standard error with the others held, which is the least that it can have.
    working = problem.rows
    sums, differences, steps = linearised(formula, groups, engine, objective, clock)
    noise = np.average(((working.y - sums) / working.unit) ** 2, weights=working.weights) / df
    errors = steps * np.sqrt(
        noise / np.average((differences / working.unit) ** 2, 1, working.weights)
    )
    values = constants_of(formula, groups)
    short = shortened(
        values,
        errors,
        lambda numbers: cost(with_constants(formula, groups, numbers[None])[0]),
        np.inf if len(rows) < n_rows else _FOR_DIGITS,
    )
    return with_constants(formula, groups, short[None])[0]


def shortened(
    values: np.ndarray,
    errors: np.ndarray,
    cost: Callable[[np.ndarray], float],
    allowed: float = _FOR_DIGITS,
) -> np.ndarray:
    """To the first digit of their errors, or to more if the ``cost`` would pass what is allowed."""
    digits = np.floor(np.log10(np.abs(values))) - np.floor(np.log10(errors))
    # A threshold has no derivative. It gets the fewest digits that change nothing.
    for place in np.flatnonzero(~np.isfinite(digits)):
        digits[place] = 16
        trial = values.copy()
        for n in range(_DIGITS_OF_A_THRESHOLD - 1, 8):
            trial[place] = float(f"{values[place]:.{n}e}")
            if trial[place] == values[place] or abs(cost(trial)) <= 1e-9:
                digits[place] = n
                break
    digits = digits.clip(1, 16).astype(int)
    for more in range(2):
        short = np.array([float(f"{v:.{n + more}e}") for v, n in zip(values, digits, strict=True)])
        if allowed == np.inf or cost(short) <= allowed:
            return short
    return values


def _suggestions(formula: Tree, groups: np.ndarray, is_exact: bool) -> list[tuple[int, float]]:
    """Places and values to try there: the smallest change first, and mere rounding last."""
    values = {place: float(formula.consts[place]) for place in np.flatnonzero(groups >= 0).tolist()}
    simple = [(place, near) for place, value in values.items() for near in _near(value, is_exact)]
    simple.sort(key=lambda suggestion: abs(suggestion[1] / values[suggestion[0]] - 1))
    if not is_exact:
        return simple
    short = ((place, float(f"{value:.{n}g}")) for place, value in values.items() for n in (7, 11))
    return simple + [
        (place, near) for place, near in short if isclose(near, values[place], rel_tol=1e-9)
    ]


def _near(value: float, is_exact: bool) -> Iterator[float]:
    fractions, tolerance = (_FRACTIONS, 1e-6) if is_exact else (((1.0, (1, 2)),), 0.02)
    for unit, denominators in fractions:
        for denominator in denominators:
            numerator = np.rint(value / unit * denominator)
            near = float(numerator / denominator * unit)
            most = _MAX_NUMERATOR if is_exact else 4 * denominator
            if abs(numerator) <= most and abs(near - value) < tolerance * abs(value):
                yield near
                break
