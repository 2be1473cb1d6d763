"""Tests of fit: whether the residuals hold anything that independent noise would not.

Each takes the variance of a row from that row's own residual, so that it keeps its level under
uneven or heavy-tailed noise. On the degrees of freedom, see Brunner, Dette and Munk, "Box-type
approximations in nonparametric factorial designs".
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._search.noise import pure_error
from ..._search.periodogram import resolved_cycles, strongest_waves
from .layout import Layout
from .linear import Decomposition

# Each of the four kinds of test objects below this chance. They overlap and err on the safe side,
# so together they object to about 2% of right formulas.
ALARM = 0.01
# What residuals can run along, besides a column.
ROWS = -1
PREDICTION = -2
# Chebyshev polynomials in the ranks: the degrees of a broad smoother and of a fine one, each
# with the spare rows that it needs.
_SMOOTHERS = (3, 2), (12, 48)
_MAX_FEATURES = 50
_MAX_WAVY_FEATURES = 3
_BATCH_VALUES = 1 << 20
_MAX_TIES = 4
_MIN_WAVE_VALUES = 10


class Residuals(NamedTuple):
    """Weighted as in the fit, and of a size near 1."""

    values: np.ndarray
    parts: Decomposition
    # What a shift of the outputs is multiplied by, and the variances of ``values``, by row.
    roots: np.ndarray
    variances: np.ndarray
    # How many equal rows each stands for, and how much it weighs among its replicates.
    repeats: np.ndarray
    precisions: np.ndarray
    freedom: float

    @property
    def standardised(self) -> np.ndarray:
        return self.values / np.sqrt(self.variances)


def tests_of_fit(
    residuals: Residuals, layout: Layout, outputs: np.ndarray, used: list[int], is_thorough: bool
) -> dict[str, dict[str, Any]]:
    """By kind, the chance of such residuals under a right formula, and where they were seen."""
    unused = [j for j in range(layout.X.shape[1]) if j not in used] if is_thorough else []
    columns = (used + unused)[: _MAX_FEATURES if is_thorough else _MAX_WAVY_FEATURES]
    ranked = {column: layout.ranked(column) for column in columns}
    if len(used) > 1:
        ranked[PREDICTION] = layout.ranking(outputs)
    ranked = {along: pair for along, pair in ranked.items() if pair[1].min() < pair[1].max()}
    # Among the many rows of a category or a coarse scale, none is the neighbour of another.
    orders = {
        j: ranked[j][0]
        for j in columns
        if _MAX_TIES * layout.n_values(j) >= len(outputs) and j in ranked
    }
    if not layout.is_sorted_by_target:
        orders[ROWS] = np.arange(len(outputs))
    wavy = [j for j in columns if is_thorough and layout.n_values(j) >= _MIN_WAVE_VALUES]
    found = {
        "replicates": _lack_of_fit(residuals, layout.cells(used)),
        "smoother": _smoother(residuals, {along: pair[1] for along, pair in ranked.items()}),
        "wave": _wave(residuals, {j: layout.X[:, j] for j in wavy[:_MAX_WAVY_FEATURES]}),
        "serial": _serial(residuals, orders) if residuals.repeats.max() == 1 else None,
    }
    return {kind: test for kind, test in found.items() if test}


def alarms(tests: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {kind: test for kind, test in tests.items() if test["chance"] < ALARM}


def _lack_of_fit(residuals: Residuals, cells: np.ndarray) -> dict[str, Any] | None:
    within = residuals.repeats.sum() - cells.max() - 1
    between = residuals.freedom - within
    if within < 1 or between < 1:
        return None
    scores = residuals.standardised
    precisions = residuals.precisions
    total = scores @ scores
    pure = pure_error(cells, scores / np.sqrt(precisions), precisions)
    if not pure > 1e-20 * total:
        return None
    ratio = max(total - pure, 0) / between / (pure / within)
    # Uneven noise rests the test on fewer rows, and shows as a kurtosis above the Gaussian's.
    kurtosis = (scores**4 / residuals.repeats).sum() * residuals.repeats.sum() / total**2
    share = min(1.0, 3 / kurtosis)
    return {
        "chance": float(special.fdtrc(max(1, share * between), max(1, share * within), ratio)),
        "ratio": float(ratio),
        "freedoms": (int(between), int(within)),
        "gaussian_chance": float(special.fdtrc(between, within, ratio)),
        "pure_variance": float(pure / within),
    }


def _smoother(residuals: Residuals, ranks: dict[int, np.ndarray]) -> dict[str, Any] | None:
    widths = [width for width, spare in _SMOOTHERS if residuals.freedom >= width + spare]
    if not (ranks and widths):
        return None
    places = np.array(list(ranks.values()))
    chances = []
    size = max(1, _BATCH_VALUES // (places.shape[1] * widths[-1]))
    for first in range(0, len(places), size):
        terms = [1.0, 2 * places[first : first + size] - 1]
        while len(terms) <= widths[-1]:
            terms.append(2 * terms[1] * terms[-1] - terms[-2])
        shapes = np.stack(terms[1:], axis=1)
        chances.append(np.min([_chances(residuals, shapes[:, :k]) for k in widths], axis=0))
    return _least(dict(zip(ranks, np.concatenate(chances) * len(widths), strict=True)))


def _wave(residuals: Residuals, features: dict[int, np.ndarray]) -> dict[str, Any] | None:
    chances = {}
    periods = {}
    for column, x in features.items():
        if residuals.freedom < 8 or not np.isfinite(np.ptp(x)):
            continue
        for radians in strongest_waves(x, residuals.values * residuals.roots, 1):
            angles = radians * ((x - x.min()) / np.ptp(x))
            (chance,) = _chances(residuals, np.array([[np.sin(angles), np.cos(angles)]]))
            # The peak is the best of about two independent tries to a cycle.
            chances[column] = chance * 2 * resolved_cycles(x)
            periods[column] = float(2 * np.pi * np.ptp(x) / radians)
    test = _least(chances)
    return test and test | {"period": periods[test["along"]]}


def _serial(residuals: Residuals, orders: dict[int, np.ndarray]) -> dict[str, Any] | None:
    values = residuals.values
    parts = residuals.parts
    chances = {}
    correlations = {}
    n_shared = parts.n_shared
    squares = values**2 / np.maximum(1 - parts.leverages, 1e-8)
    squares = np.minimum(squares, values @ values)
    for along, order in orders.items() if residuals.freedom >= 8 else ():
        before = order[:-1]
        after = order[1:]
        pairs = values[before] * values[after]
        # Fitting makes neighbours unlike, by as much as each pulls the curve at the other.
        overlaps = parts.basis[before] * parts.basis[after]
        if parts.n_local:
            overlaps[parts.row_blocks[before] != parts.row_blocks[after], n_shared:] = 0.0
        excess = pairs.sum() + overlaps.sum(axis=1) @ (squares[before] + squares[after]) / 2
        spread = np.sqrt(max(pairs @ pairs, (values @ values) ** 2 / (len(values) + 2)))
        chances[along] = special.ndtr(-excess / spread)
        correlations[along] = float(pairs.sum() / (values @ values))
    test = _least(chances)
    return test and test | {"correlation": correlations[test["along"]]}


def _chances(residuals: Residuals, shapes: np.ndarray) -> np.ndarray:
    """For each set of shapes, as (sets, shapes, rows), of its taking so much off the residuals."""
    values = residuals.values
    repeats = residuals.repeats
    shapes = shapes * residuals.roots
    lengths = np.einsum("skn,skn->s", shapes, shapes)[:, None]
    left = residuals.parts.without(shapes.reshape(-1, len(values)).T).T.reshape(shapes.shape)
    sizes, axes = np.linalg.eigh(left @ left.transpose(0, 2, 1))
    is_new = sizes > 1e-10 * lengths
    basis = (axes / np.sqrt(np.where(is_new, sizes, np.inf))[:, None]).transpose(0, 2, 1) @ left
    width = is_new.sum(axis=1)
    pulls = basis @ values
    leverages = np.einsum("skn,skn->sn", basis, basis)
    rest = (values - (pulls[:, None] @ basis)[:, 0]) ** 2
    spare = residuals.freedom - width
    squares = rest / np.maximum(repeats - residuals.parts.leverages - leverages, 0.05)
    shares = leverages * squares
    expected = np.maximum(shares.sum(axis=1), rest.sum(axis=1) / spare * width)
    spread = (basis * squares[:, None]) @ basis.transpose(0, 2, 1)
    above = shares.sum(axis=1) ** 2 / (spread**2).sum(axis=(1, 2))
    below = np.minimum(3 * shares.sum(axis=1) ** 2 / (shares**2 / repeats).sum(axis=1), spare)
    chances = special.fdtrc(above, below, (pulls**2).sum(axis=1) / expected)
    return np.where(np.isnan(chances), 1.0, chances)


def _least(chances: dict[int, Any]) -> dict[str, Any] | None:
    """The smallest chance, allowing for how many were tried."""
    if not chances:
        return None
    along = min(chances, key=chances.__getitem__)
    return {"chance": float(min(1.0, chances[along] * len(chances))), "along": along}
