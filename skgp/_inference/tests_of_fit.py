"""Tests of fit: whether the residuals hold anything that independent noise would not.

Each takes the variance of a row from that row's own residual, so that it keeps its level under
heteroscedastic or heavy-tailed noise. On the degrees of freedom, see Brunner, Dette and Munk,
"Box-type approximations in nonparametric factorial designs".
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .jacobian import norms
from .layout import Layout
from .noise.correlation import AR1, Correlation, Exchangeable
from .noise.replicates import pure_error
from .periodogram import resolved_cycles, strongest_waves
from .residuals import Residuals

# The level of each kind of test. They overlap and err on the safe side, so together they reject
# about 2% of right formulas.
LEVEL = 0.01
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
_MIN_DF = 8
_MIN_PILE = 4
_PILE_MARGIN = 4.0


class FitTest(NamedTuple):
    p_value: float
    along: int = ROWS
    # An F ratio, an autocorrelation, a period, chi-squared for each degree of freedom, or the
    # value that rows pile up at, with their number first in ``df``.
    statistic: float = np.nan
    # Of the test against replicates: between and within the groups; the classic p-value; and the
    # mean square within.
    df: tuple[int, int] = (0, 0)
    gaussian_p_value: float = np.nan
    pure_variance: float = np.nan


# By kind: "replicates", "smoother", "wave", "serial", "sigma", "pile" or "cluster".
FitTests = dict[str, FitTest]


def run_tests_of_fit(
    residuals: Residuals, layout: Layout, outputs: np.ndarray, used: list[int], is_thorough: bool
) -> FitTests:
    """``used`` has the columns that the formula reads."""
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
    tests = {
        "replicates": _lack_of_fit(residuals, layout.replicate_groups(used)),
        "smoother": _smoother(residuals, {along: pair[1] for along, pair in ranked.items()}),
        "wave": _wave(residuals, {j: layout.X[:, j] for j in wavy[:_MAX_WAVY_FEATURES]}),
        "serial": _autocorrelation(residuals, orders) if residuals.repeats.max() == 1 else None,
    }
    return {kind: test for kind, test in tests.items() if test}


def against_sigma(chi_squared: float, df: int) -> FitTests:
    """Pearson's test of the residuals against error bars that the user gave."""
    if df < 1:
        return {}
    return {"sigma": FitTest(float(special.chdtrc(df, chi_squared)), statistic=chi_squared / df)}


def against_pile(y: np.ndarray, means: np.ndarray) -> FitTests:
    """Whether far more rows have the lowest or highest value than noise and rounding would give.

    Then they stand for a limit of detection. The noise is that of the rows next to the pile.
    """
    values, counts = np.unique(y, return_counts=True)
    if len(values) < _MIN_PILE or max(counts[0], counts[-1]) < _MIN_PILE:
        return {}
    # Both the gaps between rounded values and their differences are multiples of the last digit.
    gaps = np.sort(np.diff(values))
    steps = np.append(gaps[0], np.diff(gaps))
    step = steps.min(where=steps > 1e-9 * np.abs(values).max(), initial=gaps[0])
    tests = []
    for value, count in (values[0], counts[0]), (values[-1], counts[-1]):
        others = np.flatnonzero(y != value)
        near = others[np.argsort(np.abs(means[others] - value))[: max(_MIN_PILE, count // 2)]]
        deviation = max(float(norms(y[near] - means[near])) / np.sqrt(len(near)), step / 2)
        edges = (value + np.array([[-step], [step]]) / 2 - means) / deviation
        # One row has the value by definition, and the deviation is only rough.
        expected = _PILE_MARGIN * np.diff(special.ndtr(edges), axis=0).sum() + 0.1
        p_value = special.gammainc(count - 1, expected) if count >= _MIN_PILE else 1.0
        tests.append(FitTest(float(p_value), statistic=float(value), df=(int(count), 0)))
    return {"pile": min(tests)}


def rejections(tests: FitTests) -> FitTests:
    return {kind: test for kind, test in tests.items() if test.p_value < LEVEL}


def correlation_shown(
    tests: FitTests, df: float, layout: Layout, used: list[int]
) -> Correlation | None:
    """Replicates are alike in any order, so they come first if they are many."""
    replicates = rejections(tests).get("replicates")
    serial = rejections(tests).get("serial")
    if replicates and (not serial or 4 * replicates.df[1] >= df):
        clusters = layout.replicate_groups(used)
        return Exchangeable(
            replicates.pure_variance, replicates.statistic, replicates.df[0], clusters
        )
    if not serial:
        return None
    order = np.arange(len(layout.y)) if serial.along == ROWS else layout.ranked(serial.along)[0]
    return AR1(serial.statistic, order)


def bonferroni(tests: list[FitTest]) -> FitTest | None:
    """The most significant, allowing for how many were tried."""
    if not tests:
        return None
    best = min(tests, key=lambda test: test.p_value)
    return best._replace(p_value=float(min(1.0, best.p_value * len(tests))))


def _lack_of_fit(residuals: Residuals, groups: np.ndarray) -> FitTest | None:
    """The F test of the groups' means against the pure error."""
    within = residuals.repeats.sum() - groups.max() - 1
    between = residuals.df - within
    if within < 1 or between < 1:
        return None
    scores = residuals.standardised
    total = scores @ scores
    pure = pure_error(groups, scores / np.sqrt(residuals.precisions), residuals.precisions)
    if not pure > 1e-20 * total:
        return None
    ratio = max(total - pure, 0) / between / (pure / within)
    # Uneven noise rests the test on fewer rows, and shows as a kurtosis above the Gaussian's.
    kurtosis = (scores**4 / residuals.repeats).sum() * residuals.repeats.sum() / total**2
    share = min(1.0, 3 / kurtosis)
    return FitTest(
        p_value=float(special.fdtrc(max(1, share * between), max(1, share * within), ratio)),
        statistic=float(ratio),
        df=(int(between), int(within)),
        gaussian_p_value=float(special.fdtrc(between, within, ratio)),
        pure_variance=float(pure / within),
    )


def _smoother(residuals: Residuals, ranks: dict[int, np.ndarray]) -> FitTest | None:
    """Neyman's smooth test, along each ranking."""
    degrees = [degree for degree, spare in _SMOOTHERS if residuals.df >= degree + spare]
    if not (ranks and degrees):
        return None
    places = np.array(list(ranks.values()))
    p_values = []
    size = max(1, _BATCH_VALUES // (places.shape[1] * degrees[-1]))
    for first in range(0, len(places), size):
        terms = [1.0, 2 * places[first : first + size] - 1]
        while len(terms) <= degrees[-1]:
            terms.append(2 * terms[1] * terms[-1] - terms[-2])
        shapes = np.stack(terms[1:], axis=1)
        p_values.append(np.min([_p_values(residuals, shapes[:, :k]) for k in degrees], axis=0))
    return bonferroni(list(map(FitTest, np.concatenate(p_values) * len(degrees), ranks)))


def _wave(residuals: Residuals, features: dict[int, np.ndarray]) -> FitTest | None:
    """Fisher's test of the periodogram's peak."""
    tests = []
    for column, x in features.items():
        if residuals.df < _MIN_DF or not np.isfinite(np.ptp(x)):
            continue
        for radians in strongest_waves(x, residuals.values * residuals.roots, 1):
            angles = radians * ((x - x.min()) / np.ptp(x))
            (p_value,) = _p_values(residuals, np.array([[np.sin(angles), np.cos(angles)]]))
            period = float(2 * np.pi * np.ptp(x) / radians)
            # The peak is the best of about two independent tries to a cycle.
            tests.append(FitTest(p_value * 2 * resolved_cycles(x), column, period))
    return bonferroni(tests)


def _autocorrelation(residuals: Residuals, orders: dict[int, np.ndarray]) -> FitTest | None:
    """As Durbin and Watson's test, one-sided, by a normal approximation."""
    if residuals.df < _MIN_DF:
        return None
    values = residuals.values
    span = residuals.span
    total = values @ values
    squares = np.minimum(values**2 / np.maximum(1 - span.leverages, 1e-8), total)
    tests = []
    for along, order in orders.items():
        before = order[:-1]
        after = order[1:]
        pairs = values[before] * values[after]
        # Fitting makes neighbours unlike, by as much as each pulls the curve at the other.
        overlaps = span.basis[before] * span.basis[after]
        if span.n_local:
            overlaps[span.row_blocks[before] != span.row_blocks[after], span.n_shared :] = 0.0
        excess = pairs.sum() + overlaps.sum(axis=1) @ (squares[before] + squares[after]) / 2
        deviation = np.sqrt(max(pairs @ pairs, total**2 / (len(values) + 2)))
        tests.append(FitTest(special.ndtr(-excess / deviation), along, float(pairs.sum() / total)))
    return bonferroni(tests)


def _p_values(residuals: Residuals, shapes: np.ndarray) -> np.ndarray:
    """Of the F test for adding each set of shapes, which come as (sets, shapes, rows)."""
    values = residuals.values
    repeats = residuals.repeats
    shapes = shapes * residuals.roots
    lengths = np.einsum("skn,skn->s", shapes, shapes)[:, None]
    left = residuals.span.projected_out(shapes.reshape(-1, len(values)).T).T.reshape(shapes.shape)
    sizes, axes = np.linalg.eigh(left @ left.transpose(0, 2, 1))
    is_new = sizes > 1e-10 * lengths
    basis = (axes / np.sqrt(np.where(is_new, sizes, np.inf))[:, None]).transpose(0, 2, 1) @ left
    n_added = is_new.sum(axis=1)
    effects = basis @ values
    leverages = np.einsum("skn,skn->sn", basis, basis)
    rest = (values - (effects[:, None] @ basis)[:, 0]) ** 2
    df_left = residuals.df - n_added
    squares = rest / np.maximum(repeats - residuals.span.leverages - leverages, 0.05)
    shares = leverages * squares
    expected = np.maximum(shares.sum(axis=1), rest.sum(axis=1) / df_left * n_added)
    meat = (basis * squares[:, None]) @ basis.transpose(0, 2, 1)
    df_above = shares.sum(axis=1) ** 2 / (meat**2).sum(axis=(1, 2))
    df_below = np.minimum(3 * shares.sum(axis=1) ** 2 / (shares**2 / repeats).sum(axis=1), df_left)
    p_values = special.fdtrc(df_above, df_below, (effects**2).sum(axis=1) / expected)
    return np.where(np.isnan(p_values), 1.0, p_values)
