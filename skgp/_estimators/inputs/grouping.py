"""Choose the columns of an encoding: what fills a gap, and which labels are tested together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ... import _operators as op
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._losses import Loss
from ...expression._categories import Label, membership
from .encoding import Encoding

# Effects and medians are measured on at most this many rows.
_MAX_ROWS = 50_000
# The rows that a test needs on either side, in a table that is not tiny.
_LEAST_ROWS = 5
# For each category and target: the tests of one label, and the cuts in the order of effects.
_MAX_SINGLES = 12
_MAX_CUTS = 4
# The quick additive fit: its bins for a number, its passes, and the rows of doubt in an effect.
_BINS = 8
_PASSES = 4
_PRIOR_ROWS = 3.0
# Each test of labels is a column of floats. On a large table, only the most telling are made.
_TESTS_PER_FEATURE = 2
_LEAST_ROOM = 24
_FREE_VALUES = 1 << 22

# A category, and the indices of the labels that pass.
Test = tuple[int, tuple[int, ...]]


class Effects(NamedTuple):
    """Of each label that has enough rows: its index, its effect, and one over that's variance."""

    labels: np.ndarray
    values: np.ndarray
    precisions: np.ndarray


def choose_encoding(
    rows: Rows,
    categories: dict[int, tuple[Label, ...]],
    targets: Sequence[tuple[np.ndarray, Loss]],
    max_size: int,
) -> Encoding:
    """``targets`` has what each formula is to predict, under which loss."""
    sample = np.arange(len(rows))
    if len(rows) > _MAX_ROWS:
        sample = np.random.default_rng(0).choice(len(rows), _MAX_ROWS, replace=False)
    X = rows.X[sample]
    n_gaps = np.isnan(rows.X).sum(axis=0)
    least = least_rows(len(X))
    stand_ins = {j: _typical(X[:, j]) for j in range(X.shape[1]) if j not in categories}
    columns = [_filled(j, stand_ins, bool(n)) for j, n in enumerate(n_gaps)]
    prices = [0.0] * len(columns)
    for j in np.flatnonzero(np.minimum(n_gaps, len(rows) - n_gaps) >= least).tolist():
        columns.append(Tree.joined(Tree.node(~j), Tree.node(op.IS_MISSING)))
        prices.append(0.0)

    groups: dict[Test, float] = {}
    merits: dict[Test, float] = {}
    levels = [_levels(x, j in categories, least) for j, x in enumerate(X.T)] if categories else []
    for y, loss in targets if categories else ():
        effects = _additive_effects(levels, y[sample], rows.weights[sample], loss, categories)
        for j in categories:
            counts = np.bincount(levels[j])
            for labels, price in _groups(effects[j], counts[_FIRST_LABEL:], len(X), max_size // 3):
                groups.setdefault((j, labels), price)
                merit = _gain(effects[j], labels) - price
                merits[j, labels] = max(merit, merits.get((j, labels), 0.0))
    room = max(_TESTS_PER_FEATURE * X.shape[1], _LEAST_ROOM, _FREE_VALUES // len(rows))
    tests = _best(merits, room)
    columns += [Tree(*membership(*test)) for test in tests]
    prices += [groups[test] for test in tests]
    return Encoding(categories, stand_ins, Trees.pack(columns), np.array(prices))


def least_rows(n_rows: int) -> int:
    """The rows that a test needs on either side."""
    return int(np.clip(n_rows // 20, 2, _LEAST_ROWS))


def _gain(effects: Effects, labels: tuple[int, ...]) -> float:
    """The chi-squared of these labels against the others."""
    is_inside = np.isin(effects.labels, labels)
    precisions = effects.precisions
    inside = precisions[is_inside].sum()
    outside = precisions[~is_inside].sum()
    if not outside:
        return float((precisions @ effects.values) ** 2 / inside)
    gaps = effects.values - np.average(effects.values, weights=precisions)
    return float((precisions * gaps)[is_inside].sum() ** 2 * (1 / inside + 1 / outside))


def _best(merits: dict[Test, float], room: int) -> list[Test]:
    """In their order. The tests of one feature overlap, so each further one counts for less."""
    ahead: Counter[int] = Counter()
    worth = {}
    for test in sorted(merits, key=lambda test: -merits[test]):
        ahead[test[0]] += 1
        worth[test] = merits[test] / ahead[test[0]]
    kept = set(sorted(worth, key=lambda test: -worth[test])[:room])
    return [test for test in merits if test in kept]


def _typical(values: np.ndarray) -> float:
    """The median, without the digits that are small beside the spread."""
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], method="lower")
    if not (median and 0 < high - low < np.inf):
        return float(median)
    digits = np.floor(np.log10(abs(median))) - np.floor(np.log10(high - low)) + 1
    return float(np.clip(float(f"{median:.{int(np.clip(digits, 1, 16))}e}"), low, high))


def _filled(feature: int, stand_ins: dict[int, float], has_gaps: bool) -> Tree:
    if feature not in stand_ins:
        return Tree.node(op.CONST, 0.0)
    filling = [Tree.node(op.CONST, stand_ins[feature]), Tree.node(op.FILL)] * has_gaps
    return Tree.joined(Tree.node(~feature), *filling)


# Level 0 is a gap, and level 1 any rare label.
_FIRST_LABEL = 2


def _levels(values: np.ndarray, is_category: bool, least: int) -> np.ndarray:
    gaps = np.isnan(values)
    if is_category:
        levels = np.where(gaps, 0, values + _FIRST_LABEL).astype(np.intp)
        return np.where((np.bincount(levels)[levels] < least) & ~gaps, 1, levels)
    edges = np.quantile(values[~gaps], np.arange(1, _BINS) / _BINS) if not gaps.all() else []
    return np.where(gaps, 0, 1 + np.searchsorted(edges, values))


def _additive_effects(
    levels: list[np.ndarray],
    y: np.ndarray,
    weights: np.ndarray,
    loss: Loss,
    categories: dict[int, tuple[Label, ...]],
) -> dict[int, Effects]:
    """By backfitting, so that a label is not credited with what other features explain."""
    sums = loss.link.to_sum(np.full(len(y), loss.best_constant(y, weights)))
    effects = [np.zeros(level.max() + 1) for level in levels]
    found = {}
    for _ in range(_PASSES):
        working, target = loss.working(y, sums, weights)
        working = working / working.mean()
        residuals = target - sums
        for j, level in enumerate(levels):
            residuals += effects[j][level]
            totals = np.bincount(level, working)
            effects[j] = np.bincount(level, working * residuals) / (totals + _PRIOR_ROWS)
            residuals -= effects[j][level]
            if j in categories:
                noise = np.mean(working * residuals**2) or 1.0
                labels = np.flatnonzero(totals[_FIRST_LABEL:])
                places = labels + _FIRST_LABEL
                found[j] = Effects(labels, effects[j][places], totals[places] / noise)
        # Under a link, a whole step from a constant can overshoot.
        steps = sums + np.outer([1, 0.5, 0.2], target - residuals - sums)
        best = loss.of_each(y, loss.link.to_prediction(steps), weights).argmin()
        sums = steps[best]
    return found


def _groups(
    effects: Effects, counts: np.ndarray, n_rows: int, most_labels: int
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Labels to test together, with the nats of having picked them."""
    labels, values, precisions = effects
    n = len(labels)
    if not n or counts.max() == n_rows:
        return
    # If these labels cover every row, a test says the same as that of all the others.
    covers = counts[labels].sum() == n_rows
    if covers and n == 2:
        yield (int(labels[counts[labels].argmin()]),), 0.0
        return
    gaps = values - np.average(values, weights=precisions)
    for i in np.sort(np.argsort(-precisions * gaps**2, kind="stable")[:_MAX_SINGLES]):
        yield (int(labels[i]),), 2 * float(np.log(max(n / _MAX_SINGLES, 1)))

    order = np.argsort(values, kind="stable")
    cuts = _cuts(values[order], precisions[order])
    runs = [order[a:b] for a, b in pairwise([0, *cuts, n])] if len(cuts) > 1 else []
    for cut in cuts:
        low = order[:cut]
        high = order[cut:]
        runs += [min(low, high, key=lambda run: (len(run), counts[labels[run]].sum()))]
        runs += [] if covers else [low, high]
    for run in runs:
        run = np.setdiff1d(order, run) if covers and 2 * len(run) > n else run
        run = run[np.argsort(-(precisions * gaps**2)[run], kind="stable")[:most_labels]]
        if (k := len(run)) > 1:
            # The code for approximations charges half of a column's price.
            choices = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
            yield tuple(sorted(labels[run].tolist())), 2 * float(choices)


def _cuts(values: np.ndarray, precisions: np.ndarray) -> list[int]:
    """Split ordered effects into runs that are alike, for as long as a cut is more than chance."""

    def best_cut(start: int, stop: int) -> tuple[float, int]:
        in_run = precisions[start:stop]
        pull = np.cumsum(
            in_run * (values[start:stop] - np.average(values[start:stop], weights=in_run))
        )
        below = np.cumsum(in_run)[:-1]
        above = np.cumsum(in_run[::-1])[-2::-1]
        gains = np.append(0.0, pull[:-1] ** 2 * (1 / below + 1 / above))
        # Cutting mere noise, once it is ordered, gains about two thirds for each label.
        return gains.max() - 0.7 * (stop - start) - 2, start + int(gains.argmax())

    cuts: list[int] = []
    for _ in range(_MAX_CUTS):
        gain, cut = max(best_cut(a, b) for a, b in pairwise([0, *cuts, len(values)]))
        if not gain > 0:
            break
        cuts = sorted([*cuts, cut])
    return cuts
