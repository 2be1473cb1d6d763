"""The graph of close rows, on which GBC, GBLA and the weighted fitness are counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skgp.measures._cells import Indices
from skgp.measures._distances import PointCloud
from skgp.measures._validation import Floats

MAX_PAIRS = 10_000_000  # for a numeric delta; the automatic graph is linear in the rows
_AUTO_PAIRS_PER_ROW = 5  # a pair has two ends, so this is ten neighbours a row
_MOST_AUTO_PAIRS_PER_ROW = 10
# A pair's rank holds its distance to about seven digits, and a hash in these low bits.
_HASH_BITS = 28
_SAMPLED_ROWS = 1000
_NO_BOUND = 1e100  # the points are of unit scale


@dataclass(frozen=True, eq=False)
class NeighbourGraph:
    """Each close pair of rows once, as ``(first[k], second[k])``.

    Two outputs are far if they differ, and by at least `gap`. Nothing here is validated.
    """

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    n_rows: int

    def gbc(self, y_pred: Floats, gap: float) -> float:
        return _share(self._far(y_pred, gap))

    def gbla(
        self, y_true: Floats, y_pred: Floats, gap: float, own_gap: float | None = None
    ) -> float:
        """`own_gap` holds the outputs to another gap than the target."""
        far = self._far(y_pred, gap if own_gap is None else own_gap)
        return _share(self._far(y_true, gap) != far)

    def far_counts(self, y_pred: Floats, gap: float) -> Indices:
        far = self._far(y_pred, gap)
        ends = np.concatenate([self.first[far], self.second[far]])
        return np.bincount(ends, minlength=self.n_rows)

    def _far(self, values: Floats, gap: float) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            steps = np.abs(values.take(self.first) - values.take(self.second))
        return steps >= gap if gap > 0 else steps > 0


def _share(flags: NDArray[np.bool_]) -> float:
    return int(np.count_nonzero(flags)) / len(flags) if len(flags) else float("nan")


def build_graph(
    X: Floats, delta: float | str, *, tie_breakers: Sequence[Floats] = ()
) -> NeighbourGraph:
    """Link the rows of X that are close and not equal.

    Where "auto" must sample among tied pairs, X alone cannot tell duplicate rows apart. Given
    `tie_breakers`, such as the target, the sample does not depend on the order of the rows.
    """
    varying = X.min(axis=0) < X.max(axis=0)
    if not varying.any():
        return NeighbourGraph(np.empty(0, np.int32), np.empty(0, np.int32), len(X))
    groups = _Groups(*_distinct_rows(_unit_scaled(X, varying)), tie_breakers)
    if isinstance(delta, str):
        first, second = _closest_pairs(groups)
    else:
        first, second = _pairs_below(groups, float(delta))
    return NeighbourGraph(first.astype(np.int32), second.astype(np.int32), len(X))


class _Groups:
    """The rows of X, with equal rows grouped at one point, in an order that their values fix."""

    def __init__(self, distinct: Floats, labels: Indices, tie_breakers: Sequence[Floats]) -> None:
        # This order numbers the points, and their numbers decide which tied pairs are sampled.
        order = np.argsort(distinct[:, distinct.std(axis=0).argmax()], kind="stable")

        self.points = PointCloud(distinct[order])
        self.point_of_row = np.argsort(order)[labels]
        self.n_rows = len(labels)
        self.sizes = np.bincount(self.point_of_row)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._rows = np.lexsort([*reversed(tie_breakers), self.point_of_row])

    def n_row_pairs(self, i: Indices, j: Indices) -> Indices:
        return self.sizes[i] * self.sizes[j]

    def row_pairs(self, i: Indices, j: Indices, n_sampled: int | None = None) -> Indices:
        """The pairs of rows behind these pairs of points, or a fixed sample, in two rows."""
        if n_sampled is None and len(self.sizes) == self.n_rows:
            return np.stack([self._rows[i], self._rows[j]])
        counts = self.n_row_pairs(i, j)
        ends = np.cumsum(counts)
        total = int(counts.sum())
        if n_sampled is None:
            numbers = np.arange(total)
        else:
            numbers = np.sort(np.random.default_rng(0).choice(total, n_sampled, replace=False))
        pair = ends.searchsorted(numbers, side="right")
        i = i[pair]
        j = j[pair]
        within_i, within_j = np.divmod(numbers - (ends - counts)[pair], self.sizes[j])
        return self._rows[np.stack([self._starts[i] + within_i, self._starts[j] + within_j])]


def _unit_scaled(X: Floats, columns: NDArray[np.bool_]) -> Floats:
    """These columns over a power of two, which changes no digit and keeps squares in range."""
    scaled = np.ascontiguousarray(X.compress(columns, axis=1), dtype=np.float64)
    np.ldexp(scaled, -np.frexp(max(scaled.max(), -scaled.min()))[1], out=scaled)
    scaled += 0.0  # removes -0
    return scaled


def _distinct_rows(X: Floats) -> tuple[Floats, Indices]:
    """The distinct rows in the order of their bytes, and the place of each row among them."""
    # numpy.unique gives the same, but its copies of a wide table cost more than the search.
    order = np.argsort(X.view(f"V{X[0].nbytes}").ravel())
    rows = X[order]
    is_new = np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
    labels = np.empty(len(X), np.intp)
    labels[order] = np.cumsum(is_new) - 1
    return (rows if is_new.all() else rows[is_new]), labels


def _closest_pairs(groups: _Groups) -> Indices:
    """The closest pairs, with those that tie with the last or, if too many do, a sample of them."""
    wanted = _AUTO_PAIRS_PER_ROW * groups.n_rows
    most = _MOST_AUTO_PAIRS_PER_ROW * groups.n_rows
    guess = _likely_bound(groups.points, 1.5 * wanted)
    i, j, levels = _closest_points(groups.points, most + 1, guess)
    if len(levels) < wanted and guess < _NO_BOUND:
        i, j, levels = _closest_points(groups.points, most + 1, _NO_BOUND)
    totals = np.cumsum(groups.n_row_pairs(i, j))
    if len(totals) == 0 or totals[-1] <= wanted:
        return groups.row_pairs(i, j)
    last_level = levels[totals.searchsorted(wanted)]
    start = levels.searchsorted(last_level)
    stop = levels.searchsorted(last_level, side="right")
    if totals[stop - 1] <= most:
        return groups.row_pairs(i[:stop], j[:stop])
    closer = groups.row_pairs(i[:start], j[:start])
    tied = groups.row_pairs(i[start:stop], j[start:stop], n_sampled=wanted - closer.shape[1])
    return np.hstack([closer, tied])


def _likely_bound(points: PointCloud, count: float) -> float:
    """A distance within which about `count` pairs lie. It saves time, and changes no result."""
    n_points = len(points.coordinates)
    share = count / (n_points**2 / 2)
    if share > 0.1:
        return _NO_BOUND
    n_sampled = min(_SAMPLED_ROWS, n_points // 4)
    i, j = np.random.default_rng(0).choice(n_points, (2, n_sampled), replace=False)
    distances = points.sampled_distances(i, j).ravel()
    position = int(share * len(distances)) + 10
    return abs(float(np.partition(distances, position)[position]))


def _closest_points(
    points: PointCloud, count: int, bound: float
) -> tuple[Indices, Indices, Indices]:
    """Up to `count` pairs of points within `bound`, closest first, and a level that ties share."""
    worst_rank = np.float64(bound).view(np.int64) | ((1 << _HASH_BITS) - 1)
    batches = [(np.empty(0, np.int64),) * 3]
    n_held = 0

    def reach() -> float:
        return float(np.int64(worst_rank + (1 << _HASH_BITS)).view(np.float64))

    for i, j, distances in points.pairs_within(reach):
        ranks = _ranks(i, j, distances)
        better = ranks <= worst_rank
        batches.append((i[better], j[better], ranks[better]))
        n_held += len(batches[-1][0])
        if n_held > 1.5 * count:
            i, j, ranks = map(np.concatenate, zip(*batches, strict=True))
            kept = np.argpartition(ranks, count - 1)[:count]
            batches = [(i[kept], j[kept], ranks[kept])]
            n_held = count
            worst_rank = ranks[kept[-1]]
    i, j, ranks = map(np.concatenate, zip(*batches, strict=True))
    kept = np.argsort(ranks)[:count]
    return i[kept], j[kept], ranks[kept] >> _HASH_BITS


def _ranks(i: Indices, j: Indices, distances: Floats) -> NDArray[np.int64]:
    """Integers that sort pairs by rounded distance, and tied pairs in a fixed, scattered order."""
    # The bits of non-negative floats sort as the floats do.
    levels = (distances.view(np.int64) + (1 << (_HASH_BITS - 1))) >> _HASH_BITS
    mixed = ((i << 32) | j).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return (levels << _HASH_BITS) | (mixed >> np.uint64(64 - _HASH_BITS)).view(np.int64)


def _pairs_below(groups: _Groups, delta: float) -> Indices:
    """All pairs whose distance is below `delta` times the largest."""
    # Rounding must not let in a pair that lies exactly on the radius, as many do on a grid.
    squared_share = delta**2 * (1 - 1e-9)
    # The first distance is a quick lower bound on the second, which can take long to find.
    for diameter in (groups.points.long_distance, groups.points.largest_distance):
        bound = squared_share * diameter()
        if _surely_too_many(groups, bound):
            raise _too_many_pairs(delta, groups.n_rows)
    batches = [np.empty((2, 0), np.int32)]
    n_pairs = 0
    for i, j, _ in groups.points.pairs_within(lambda: bound):
        n_pairs += int(groups.n_row_pairs(i, j).sum())
        if n_pairs > MAX_PAIRS:
            raise _too_many_pairs(delta, groups.n_rows)
        batches.append(groups.row_pairs(i, j).astype(np.int32))
    return np.hstack(batches, dtype=np.int32)


def _surely_too_many(groups: _Groups, bound: float) -> bool:
    """Judge from a sample of the rows, so that a hopeless search is never started."""
    all_pairs = groups.n_rows * (groups.n_rows - 1) // 2
    if all_pairs <= MAX_PAIRS or groups.n_rows < 4 * _SAMPLED_ROWS:
        return False
    rng = np.random.default_rng(0)
    i, j = rng.choice(np.sort(groups.point_of_row), (2, 2 * _SAMPLED_ROWS), replace=False)
    distances = groups.points.sampled_distances(i, j)
    close = (distances < bound - groups.points.largest_error) & (i[:, np.newaxis] != j)
    return bool(close.sum() >= 50 and close.mean() * all_pairs > 1.5 * MAX_PAIRS)


def _too_many_pairs(delta: float, n_rows: int) -> ValueError:
    return ValueError(
        f"With delta={delta:g}, more than {MAX_PAIRS:,} pairs of the {n_rows:,} rows are close, "
        "which is the limit. Use delta='auto', a smaller delta, or a sample of the rows."
    )
