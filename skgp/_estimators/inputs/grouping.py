"""Choose the columns of an encoding: what fills a gap, the tests of labels, and their offsets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from ... import _operators as op
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._losses import Loss
from ...expression._categories import Label, lookup, membership
from .encoding import Encoding
from .label_effects import AdditiveFit, Effects

# Effects and medians are measured on at most this many rows.
MAX_CHOOSING_ROWS = 50_000
# The rows that a test needs on either side, in a table that is not tiny.
_LEAST_ROWS = 5
# For each category and target: the tests of one label, and the cuts in the order of effects.
_MAX_SINGLES = 12
_MAX_CUTS = 4
# Each test of labels is a column of floats. On a large table, only the most telling are made.
_TESTS_PER_FEATURE = 2
_LEAST_ROOM = 24
_FREE_VALUES = 1 << 22
# A formula has room for about one feature in so many nodes.
_NODES_PER_FEATURE = 5
# The deviance that a category's offsets must gain to be a column.
_LEAST_GAIN = 4.0

# A category, and the indices of the labels that pass; or ``~number``, for the offsets of a target.
Test = tuple[int, tuple[int, ...]]


def choose_encoding(
    rows: Rows,
    categories: dict[int, tuple[Label, ...]],
    targets: Sequence[tuple[np.ndarray, Loss]],
    max_size: int,
) -> Encoding:
    """``targets`` has what each formula is to predict, under which loss."""
    sample = np.arange(len(rows))
    if len(rows) > MAX_CHOOSING_ROWS:
        sample = np.random.default_rng(0).choice(len(rows), MAX_CHOOSING_ROWS, replace=False)
    X = rows.X[sample]
    n_gaps = np.isnan(rows.X).sum(axis=0)
    least = least_rows(len(X))
    stand_ins = {j: _typical(X[:, j]) for j in range(X.shape[1]) if j not in categories}
    columns = [_filled(j, stand_ins, bool(n)) for j, n in enumerate(n_gaps)]
    prices = [0.0] * len(columns)
    for j in np.flatnonzero(np.minimum(n_gaps, len(rows) - n_gaps) >= least).tolist():
        columns.append(Tree.joined(Tree.node(~j), Tree.node(op.IS_MISSING)))
        prices.append(0.0)

    candidates: dict[Test, tuple[Tree, float]] = {}
    merits: dict[Test, float] = {}
    fit = AdditiveFit(X, categories, least) if categories else None
    for number, (y, loss) in enumerate(targets if fit else ()):
        assert fit is not None
        seen = Rows(X, y[sample], rows.weights[sample])
        effects = fit.effects(seen, loss, max(1, max_size // _NODES_PER_FEATURE))
        for j in categories:
            offsets = effects[j].offsets
            # Two labels need only a test.
            if np.count_nonzero(offsets.information) > 2 and offsets.gain > _LEAST_GAIN:
                key: Test = j, (~number,)
                candidates[key] = Tree(*lookup(j, 0.0, _short(offsets.effects))), offsets.optimism
                merits[key] = offsets.gain + offsets.optimism
            for labels, price in _groups(effects[j], len(X), max_size // 3):
                candidates.setdefault((j, labels), (Tree(*membership(j, labels)), price))
                merit = _gain(effects[j], labels) - price
                merits[j, labels] = max(merit, merits.get((j, labels), 0.0))
    room = max(_TESTS_PER_FEATURE * X.shape[1], _LEAST_ROOM, _FREE_VALUES // len(rows))
    for key in _best(merits, room):
        columns.append(candidates[key][0])
        prices.append(candidates[key][1])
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


def _short(values: np.ndarray) -> list[float]:
    """With three digits of the largest."""
    decimals = 2 - int(np.floor(np.log10(np.abs(values).max())))
    return [round(value, decimals) for value in values.tolist()]


def _filled(feature: int, stand_ins: dict[int, float], has_gaps: bool) -> Tree:
    if feature not in stand_ins:
        return Tree.node(op.CONST, 0.0)
    filling = [Tree.node(op.CONST, stand_ins[feature]), Tree.node(op.FILL)] * has_gaps
    return Tree.joined(Tree.node(~feature), *filling)


def _groups(
    effects: Effects, n_rows: int, most_labels: int
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Labels to test together, with the nats of having picked them."""
    labels, values, precisions, counts, _ = effects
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
