"""Repeated rows: copies count as weights, and true replicates keep their evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from skgp import SymbolicClassifier
from skgp._engine.rows import Rows
from skgp._search.sums.copies import with_copies_as_weights


def scores(rng, n):
    """Some rows have a code in every feature, and so make one large replicate group."""
    X = rng.normal(size=(n, 6))
    y = X[:, :4].sum(axis=1) / 2 > rng.logistic(size=n)
    X[rng.random(n) < 0.15] = -9
    return X, y


def test_a_bootstrap_sample_does_as_well_as_its_weights():
    rng = np.random.default_rng(0)
    X, y = scores(rng, 2000)
    new, truth = scores(rng, 3000)
    drawn = rng.integers(len(y), size=len(y))
    repeated, weighted = (
        roc_auc_score(truth, model.decision_function(new))
        for model in (
            SymbolicClassifier(generations=4, random_state=0).fit(*given)
            for given in [(X[drawn], y[drawn]), (X, y, np.bincount(drawn, minlength=len(y)))]
        )
    )
    # A hidden signal gives 0.5. Either fit varies from 0.66 to 0.72 with the seed.
    assert min(repeated, weighted) > 0.62


def test_copies_become_weights_in_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = rng.normal(size=60)
    weights = rng.uniform(1, 2, 60)
    drawn = np.append(np.arange(60), rng.integers(60, size=100))
    merged = with_copies_as_weights(Rows(X[drawn], y[drawn], weights[drawn]))
    assert_array_equal(merged.X, X)
    assert_array_equal(merged.counts, np.bincount(drawn))
    assert_allclose(merged.weights, Rows(X, y, weights * np.bincount(drawn)).weights)


@pytest.mark.parametrize("kind", ["noisy", "rare class", "truth table", "distinct"])
def test_true_replicates_stay_as_they_are(kind):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300, 3)), 1 if kind == "distinct" else 4, axis=0)
    y = rng.random(len(X))
    if kind == "rare class":
        y = 1.0 * (y < 0.03)
    if kind == "truth table":
        X = 1.0 * rng.integers(2, size=(2000, 6))
        y = X.sum(axis=1) % 2
    rows = Rows(X, y)
    assert with_copies_as_weights(rows) is rows
