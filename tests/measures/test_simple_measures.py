"""The measures that need no graph."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import distance
from sklearn.exceptions import UndefinedMetricWarning

from skgp.measures import (
    alignment,
    bloat,
    canberra,
    cross_correlation,
    entropy,
    multi_slope_complexity,
    overfitting,
)

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(derandomize=True, deadline=None, max_examples=60)


def tables(n_columns, low=-5):
    rows = st.tuples(*[st.integers(low, 5)] * n_columns)
    return st.lists(rows, min_size=1, max_size=15).map(np.array)


def test_worked_values():
    assert bloat([10, 15, 30], [8, 4, 2]) == pytest.approx([0, 1, 8 / 3])
    assert overfitting([10, 8, 6, 5, 4], [11, 7, 9, 10, 12]).tolist() == [0, 0, 0, 2, 5]
    x = np.array([0, 0.5, 1.5, 2]) * np.pi
    assert multi_slope_complexity(x[:, None], np.sin(x)) == pytest.approx(8 / np.pi)


@quick
@given(tables(2, low=1))
def test_bloat_against_its_formula(table):
    size_0, loss_0 = table[0]
    later = table[1:]
    expected = [
        ((size - size_0) / size_0) / ((loss_0 - loss) / loss_0) if loss != loss_0 else np.nan
        for size, loss in later
    ]
    np.testing.assert_allclose(bloat(*table.T), [0, *expected])


def test_bloat_is_nan_without_a_relative_fall():
    np.testing.assert_equal(bloat([1, 2, 3], [4, np.inf, np.nan]), [0, np.nan, np.nan])
    np.testing.assert_equal(bloat([1, 2, 3], [0, 0, 1]), [0, np.nan, np.nan])


@quick
@given(tables(2, low=0))
def test_overfitting_against_a_search_of_the_past(table):
    train, test = table.T
    expected = [0]
    for now in range(1, len(table)):
        eligible = [g for g in range(now) if g == 0 or train[g] <= test[g]]
        best = min(eligible, key=lambda g: test[g])
        fine = train[now] > test[now] or test[now] < test[best]
        expected.append(0 if fine else test[now] - train[now] - abs(test[best] - train[best]))
    assert overfitting(train, test).tolist() == expected


def test_overfitting_can_be_negative_and_recovers_from_nan():
    assert overfitting([1, 4], [5, 5]).tolist() == [0, -3]
    assert overfitting([3, 2, 1], [np.nan, 3, 4]).tolist() == [0, 0, 2]


@quick
@given(tables(4), st.randoms(use_true_random=False))
def test_multi_slope_against_a_loop_and_in_any_order(table, random):
    X = table[:, :3]
    outputs = table[:, 3]
    total = 0
    for column in X.T:
        points = [(x, outputs[column == x].mean()) for x in sorted(set(column))]
        slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(points)]
        total += sum(abs(b - a) for a, b in pairwise(slopes))
    order = random.sample(range(len(X)), len(X))
    assert multi_slope_complexity(X[order], outputs[order]) == pytest.approx(total / 3)


def test_a_line_and_a_constant_have_no_multi_slope_complexity():
    x = np.random.default_rng(0).integers(50, size=200) / 7
    assert multi_slope_complexity(x[:, None], 3 * x - 2) == pytest.approx(0, abs=1e-9)
    assert multi_slope_complexity(x[:, None], np.full(200, 1e9 + 0.1)) == 0


@pytest.mark.parametrize("scale", [1, 1e25, 1e-25])
def test_multi_slope_merges_values_that_differ_by_rounding(scale):
    X = np.array([[0], [0.3], [0.1 + 0.2], [0.6]]) * scale
    assert multi_slope_complexity(X, [0, 2, 4, 0]) * scale == pytest.approx(20)


@quick
@given(st.lists(st.floats(), min_size=1, max_size=8), st.lists(st.integers(0, 7), min_size=1))
def test_entropy_against_printed_digits(pool, picks):
    losses = [pool[pick % len(pool)] for pick in picks]
    classes = Counter(f"{v + 0.0:.11e}" if math.isfinite(v) else "other" for v in losses)
    shares = [count / len(losses) for count in classes.values()]
    assert entropy(losses) == pytest.approx(-sum(p * math.log(p) for p in shares))
    assert entropy(losses[::-1]) == entropy(losses)


@pytest.mark.parametrize("scale", [1, 1e25, 1e-25, 1e-305])
def test_entropy_tells_twelve_digits_apart(scale):
    assert entropy(scale * np.array([1, 1 + 1e-13, 1 - 1e-13])) == 0
    assert entropy(scale * np.array([1, 1 + 1e-11, 10, -1])) == pytest.approx(np.log(4))


def test_non_finite_losses_are_one_class():
    assert entropy([np.nan, np.inf, -np.inf]) == 0


@quick
@given(tables(2), st.sampled_from([1, 3e307, 1e-300]))
def test_canberra_and_alignment_against_scipy(table, scale):
    a, b = table.T.astype(float)
    with np.errstate(all="ignore"):  # scikit-learn's finiteness check sums the values
        assert canberra(a * scale, b * scale) == pytest.approx(distance.canberra(a, b) / len(a))
        if a.any() and b.any():
            assert alignment(a * scale, b * scale) == pytest.approx(abs(1 - distance.cosine(a, b)))


def test_alignment_with_a_perfect_model_is_undefined():
    with pytest.warns(UndefinedMetricWarning, match="all zeros"):
        assert np.isnan(alignment([0, 0], [1, 2]))


@pytest.mark.parametrize(
    ("measure", "arguments", "message"),
    [
        (bloat, ([1, 2], [1]), "mean_size and mean_loss must have the same length"),
        (bloat, ([0, 2], [2, 1]), "mean_size must hold positive"),
        (overfitting, ([], []), "0 sample"),
        (overfitting, (1.0, 2.0), "train_loss must be a sequence"),
        (entropy, (["low"],), "convert string"),
        (canberra, ([1, np.inf], [1, 2]), "infinity"),
        (multi_slope_complexity, ([[1], [2]], [1]), "X has 2 rows"),
    ],
)
def test_bad_arguments_are_named(measure, arguments, message):
    with pytest.raises(ValueError, match=message):
        measure(*arguments)


@pytest.mark.parametrize("delay", [-7, -1, 0, 1, np.int64(7)])
@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_cross_correlation_is_pearsons_on_the_finite_overlap(delay, scale):
    a, b = np.random.default_rng(0).normal(size=(2, 20)).cumsum(axis=1)
    a[3] = np.nan
    b[11] = np.inf
    pairs = [(a[i], b[i - delay]) for i in range(20) if 0 <= i - delay < 20]
    expected = stats.pearsonr(*zip(*(p for p in pairs if np.isfinite(p).all()), strict=True))[0]
    assert cross_correlation(scale * a, b, delay) == pytest.approx(expected)
    assert cross_correlation(b, -scale * a, -delay) == pytest.approx(-expected)


@pytest.mark.parametrize(
    ("a", "delay"), [([0.1, 0.1, 0.1], 0), ([5, 1, 1], 1), ([1, 2, 3], 2), ([np.nan] * 3, 0)]
)
def test_cross_correlation_with_a_constant_is_undefined(a, delay):
    with pytest.warns(UndefinedMetricWarning, match="fewer than two values"):
        assert math.isnan(cross_correlation(a, [1, 2, 4], delay))


@pytest.mark.parametrize("delay", [3, -3, 0.5, True, None])
def test_cross_correlation_refuses_a_bad_delay(delay):
    with pytest.raises(ValueError, match="delay must be an integer from -2 to 2"):
        cross_correlation([1, 2, 3], [1, 2, 4], delay)
