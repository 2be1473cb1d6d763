"""GBC, GBLA and the weighted fitness."""

import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.exceptions import UndefinedMetricWarning

from skgp.measures import graph_based_complexity, graph_based_learning_ability, weighted_fitness


def measured(X, y, outputs, **options):
    return (
        graph_based_complexity(X, outputs, y_range=np.ptp(y), **options),
        graph_based_learning_ability(X, y, outputs, **options),
        weighted_fitness(X, y, outputs, **options),
    )


def close_pairs(X, delta):
    distances = {(i, j): math.dist(X[i], X[j]) for i, j in combinations(range(len(X)), 2)}
    return [pair for pair, d in distances.items() if 0 < d < delta * max(distances.values())]


def literal(X, y, outputs, delta, epsilon):
    def far(values, i, j):
        return values[i] != values[j] and abs(values[i] - values[j]) >= epsilon * (max(y) - min(y))

    close = close_pairs(X, delta)
    return (
        np.mean([far(outputs, *pair) for pair in close]),
        np.mean([far(outputs, *pair) != far(y, *pair) for pair in close]),
        sum(
            (y[row] - outputs[row]) ** 2 / (1 + sum(far(outputs, *p) for p in close if row in p))
            for row in range(len(y))
        ),
    )


def test_worked_case():
    X = [[0], [1], [2], [3], [10]]
    y = [0, 2, 2, 6, 10]
    outputs = [0, 2, 5, 5.2, 10]
    assert measured(X, y, outputs, delta=0.15, epsilon=0.05) == pytest.approx((2 / 3, 2 / 3, 5.14))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(*[st.integers(-4, 4)] * 4), min_size=5, max_size=20),
    st.sampled_from([0.2137, 0.5371, 0.9173]),
    st.sampled_from([0.05, 0.25, 1.0]),
)
def test_against_the_literal_definitions(table, delta, epsilon):
    table = np.array(table)
    X = table[:, :2]
    y = table[:, 2]
    outputs = table[:, 3]
    assume(close_pairs(X, delta))
    expected = literal(X, y, outputs, delta, epsilon)
    assert measured(X, y, outputs, delta=delta, epsilon=epsilon) == pytest.approx(expected)


@pytest.mark.parametrize("delta", ["auto", 0.25])
@pytest.mark.parametrize("on_grid", [False, True])
def test_rotation_shift_and_scale_change_nothing(delta, on_grid):
    rng = np.random.default_rng(0)
    X = np.indices((7, 7, 7)).reshape(3, -1).T if on_grid else rng.normal(size=(343, 3))
    y, outputs = rng.normal(size=(2, 343))
    expected = measured(X, y, outputs, delta=delta, epsilon=0.2)
    for seed, scale in enumerate([1, 1e25, 1e-25]):
        moved = (X @ ortho_group.rvs(3, random_state=seed) + 5) * scale
        assert measured(moved, y, outputs, delta=delta, epsilon=0.2) == expected


@pytest.mark.parametrize("delta", ["auto", 0.8])
@pytest.mark.parametrize("kind", ["continuous", "one-hot", "binary", "duplicates"])
def test_row_order_changes_nothing(kind, delta):
    rng = np.random.default_rng(0)
    X = {
        "continuous": rng.normal(size=(400, 3)),
        "one-hot": np.hstack([np.eye(6)[rng.integers(6, size=400)] for _ in range(2)]),
        "binary": rng.integers(2, size=(400, 14)),
        "duplicates": rng.integers(4, size=(400, 1)),
    }[kind]
    y = rng.integers(5, size=400)
    outputs = rng.normal(size=400)
    order = rng.permutation(400)
    assert measured(X[order], y[order], outputs[order], delta=delta) == pytest.approx(
        measured(X, y, outputs, delta=delta), rel=1e-12
    )


def test_sampled_ties_estimate_the_full_graph():
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(1500, 1))
    y, outputs = rng.normal(size=(2, 1500))
    full = measured(X, y, outputs, delta=0.4, epsilon=0.1)
    assert measured(X, y, outputs, epsilon=0.1)[:2] == pytest.approx(full[:2], abs=0.02)


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1.0])
def test_rugged_junk_loses_to_the_true_law(scale):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 300)
    y = x + rng.normal(scale=0.25, size=300)
    junk = y.mean() + scale * np.sin(10000 * x)
    assert weighted_fitness(x[:, None], y, x) < weighted_fitness(x[:, None], y, junk)


def test_y_range_sets_the_gap():
    x = np.linspace(0, 1, 200)
    ripple = 1e-9 * np.sin(10000 * x**2)
    assert graph_based_complexity(x[:, None], ripple) > 0.8
    assert graph_based_complexity(x[:, None], ripple, y_range=1) == 0


def test_constant_target_and_outputs_are_smooth():
    assert measured(np.arange(20)[:, None], np.ones(20), np.ones(20)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("X", "delta", "cause"),
    [([[0], [1], [2]], 0.1, "larger delta"), ([[1], [1], [1]], "auto", "rows are equal")],
)
def test_no_close_pair(X, delta, cause):
    with pytest.warns(UndefinedMetricWarning, match=cause) as caught:
        values = measured(X, [0, 1, 2], [0, 1, 4], delta=delta)
    assert len(caught) == 3
    np.testing.assert_equal(values, (np.nan, np.nan, 4.0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": "automatic"}, "delta must be 'auto' or"),
        ({"delta": 6}, r"delta must be .*\(0, 1\]"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": np.nan}, "epsilon must be"),
        ({"y_range": (0, 1)}, "y_range must be one finite number"),
        ({"y_pred": [1, 2]}, "X has 3 rows, but y_pred has 2"),
        ({"y_pred": [1, np.nan, 2]}, "y_pred contains NaN"),
        ({"y_pred": np.ones((3, 2))}, "one-dimensional"),
        ({"X": [[0], [np.inf], [2]]}, "X contains infinity"),
        ({"X": [0, 1, 2]}, "2D array"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        graph_based_complexity(**{"X": [[0], [1], [2]], "y_pred": [0, 1, 2], **change})


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_of_large_integers_equal_float_arrays(library):
    frames = pytest.importorskip(library)
    table = np.random.default_rng(0).integers(-(2**31), 2**31, size=(60, 4), dtype=np.int32)
    X = table[:, :2]
    y = table[:, 2]
    outputs = table[:, 3]
    value = weighted_fitness(frames.DataFrame(X), frames.Series(y), frames.Series(outputs))
    assert value == weighted_fitness(X.astype(float), y.astype(float), outputs.astype(float))
