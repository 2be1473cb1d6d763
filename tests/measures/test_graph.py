"""The neighbour graph against the full distance matrix."""

import tracemalloc
from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from skgp.measures import _graph
from skgp.measures._cells import nearby_points
from skgp.measures._graph import build_graph


def pair_set(graph):
    pairs = {
        (min(p), max(p)) for p in zip(graph.first.tolist(), graph.second.tolist(), strict=True)
    }
    assert len(pairs) == len(graph.first)
    assert graph.first.dtype == graph.second.dtype == np.int32
    return pairs


def pairs_where(flags, n_rows):
    first, second = np.triu_indices(n_rows, 1)
    return set(zip(first[flags].tolist(), second[flags].tolist(), strict=True))


def one_hot(rng, n_rows, *levels):
    return np.hstack([np.eye(n)[rng.integers(n, size=n_rows)] for n in levels])


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


TABLES = {
    "line": lambda rng: rng.standard_cauchy(size=(400, 1)),
    "several tiles": lambda rng: rng.uniform(size=(1300, 6)),
    "wide": lambda rng: rng.lognormal(size=(164, 626)) * rng.lognormal(0, 4, size=626),
    "huge": lambda rng: 1e200 * rng.normal(size=(200, 3)),
    "tiny": lambda rng: 1e-200 * rng.normal(size=(200, 3)),
    "offset": lambda rng: 1e9 + rng.normal(size=(200, 3)),
    "far clusters": lambda rng: rng.normal(size=(300, 2)) + 1e10 * rng.integers(3, size=(300, 1)),
    "outlier": lambda rng: np.vstack([rng.normal(size=(300, 2)), [1e25, 0]]),
    "some duplicates": lambda rng: rng.normal(size=(200, 2))[rng.integers(200, size=300)],
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("delta", ["auto", 0.01, 0.2])
def test_graph_equals_brute_force(table, delta):
    X = TABLES[table](np.random.default_rng(0))
    distances = pdist(np.ldexp(X, -np.frexp(np.abs(X).max())[1]))
    if delta == "auto":
        close = distances <= np.sort(distances[distances > 0])[5 * len(X) - 1]
    else:
        close = distances / distances.max() < delta
    assert pair_set(build_graph(X, delta)) == pairs_where(close & (distances > 0), len(X))


@pytest.mark.parametrize("table", ["line", "several tiles", "far clusters", "outlier", "grid"])
def test_small_cells_offer_every_close_pair_once(table):
    rng = np.random.default_rng(0)
    X = 0.1 * rng.integers(6, size=(300, 3)) if table == "grid" else TABLES[table](rng)[:300]
    distances = pdist(X, "sqeuclidean")
    bound = np.sort(distances)[5 * len(X)]
    offered = []
    for cell, nearby in nearby_points(X, lambda: bound, cell_size=4):
        offered += map(sorted, [*combinations(cell, 2), *product(cell, nearby)])
    distinct = set(map(tuple, offered))
    assert len(distinct) == len(offered)
    assert distinct >= pairs_where(distances <= bound, len(X))


def test_the_pairs_to_examine_grow_like_the_rows_in_few_dimensions():
    def n_offered(n_rows):
        X = np.random.default_rng(0).uniform(size=(n_rows, 3))
        bound = (2.4 / n_rows) ** (2 / 3)  # about ten neighbours
        return sum(len(a) * (len(a) + len(b)) for a, b in nearby_points(X, lambda: bound, 128))

    assert n_offered(40_000) < 15 * n_offered(4_000)


def test_the_graph_leaves_its_input_alone():
    X = np.random.default_rng(0).normal(size=(30, 3))
    X.flags.writeable = False
    assert pair_set(build_graph(X, "auto")) == pair_set(build_graph(np.asfortranarray(X), "auto"))


def test_a_pair_on_the_radius_is_not_close():
    graph = build_graph(np.linspace(0, 1, 101)[:, None], 0.06)
    assert np.abs(graph.first - graph.second).max() == 5


def test_auto_keeps_all_the_ties_of_a_grid():
    X = np.indices((20, 20)).reshape(2, -1).T * 0.1
    assert pair_set(build_graph(X, "auto")) == pairs_where(pdist(X) < 0.201, len(X))


def test_negative_zero_is_a_duplicate_of_zero():
    assert pair_set(build_graph(np.array([[0.0], [-0.0], [1.0]]), "auto")) == {(0, 2), (1, 2)}


@pytest.mark.parametrize("levels", [(2,), (5,), (300,), (40, 40), (3, 4, 5)])
@pytest.mark.parametrize("n_rows", [500, 4000])
def test_auto_is_linear_on_one_hot_rows(levels, n_rows):
    X = one_hot(np.random.default_rng(0), n_rows, *levels)
    graph = build_graph(X, "auto")
    assert 5 * n_rows <= len(pair_set(graph)) <= 10 * n_rows
    # Only the closest rows are linked, and nearly every row has a share.
    assert np.all(np.abs(X[graph.first] - X[graph.second]).sum(axis=1) == 2)
    assert len(np.union1d(graph.first, graph.second)) > 0.98 * n_rows


def test_auto_keeps_closer_pairs_when_it_samples_ties():
    X = np.append(np.repeat([0.0, 1.0], 200), [5.0, 5.5])[:, None]
    pairs = pair_set(build_graph(X, "auto"))
    assert len(pairs) == 5 * len(X)
    assert (400, 401) in pairs


@pytest.mark.parametrize("kind", ["uniform", "one-hot", "duplicates"])
def test_memory_is_far_below_a_square_matrix(kind):
    rng = np.random.default_rng(0)
    n_rows = 12_000
    X = {
        "uniform": lambda: rng.uniform(size=(n_rows, 10)),
        "one-hot": lambda: one_hot(rng, n_rows, 10, 10, 10),
        "duplicates": lambda: rng.integers(3, size=(n_rows, 1)).astype(float),
    }[kind]()
    assert peak_bytes(lambda: build_graph(X, "auto")) < n_rows**2 / 4


def test_a_hopeless_delta_is_refused_without_a_search(monkeypatch):
    monkeypatch.setattr(_graph.PointCloud, "pairs_within", None)
    monkeypatch.setattr(_graph.PointCloud, "largest_distance", None)
    X = np.random.default_rng(0).uniform(size=(50_000, 3))
    with pytest.raises(ValueError, match=r"more than 10,000,000 pairs.*delta='auto'"):
        build_graph(X, 0.5)


def test_the_limit_on_pairs_is_exact(monkeypatch):
    X = np.repeat(np.arange(50.0), 2)[:, None]
    n_pairs = len(build_graph(X, 0.1).first)
    monkeypatch.setattr(_graph, "MAX_PAIRS", n_pairs)
    assert len(build_graph(X, 0.1).first) == n_pairs
    monkeypatch.setattr(_graph, "MAX_PAIRS", n_pairs - 1)
    with pytest.raises(ValueError, match="smaller delta"):
        build_graph(X, 0.1)


@pytest.mark.filterwarnings("error")
def test_an_empty_graph_and_infinite_outputs_are_silent():
    y = np.array([1.0, np.inf, np.inf])
    empty = build_graph(np.ones((3, 2)), "auto")
    assert np.isnan(empty.gbc(y, 0.1)) and np.isnan(empty.gbla(y, y, 0.1))
    assert empty.far_counts(y, 0.1).tolist() == [0, 0, 0]
    assert build_graph(np.eye(3), "auto").far_counts(y, 0.1).tolist() == [2, 1, 1]


@pytest.mark.parametrize("guess", [0.0, 0.5, 1e100])
def test_the_guess_of_the_radius_changes_nothing(monkeypatch, guess):
    X = one_hot(np.random.default_rng(0), 1000, 30, 30)
    expected = pair_set(build_graph(X, "auto"))
    monkeypatch.setattr(_graph, "_likely_bound", lambda points, count: guess)
    assert pair_set(build_graph(X, "auto")) == expected
