"""Copies of a term in a batch of sums are fitted once."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgp import Expression
from skgp._engine.budget import untimed
from skgp._engine.rows import Rows
from skgp._engine.trees import Tree
from skgp._search.sums.models import Skeleton
from tests.methods.test_sums import problem

NAMES = [f"x{j}" for j in range(3)]
TEXTS = "x0", "x1", "x0*x2", "sin(1.5*x1)", "sin(1.6*x1)", "exp(x2)"


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, (900, 3))
    whole = problem(Rows(X, X[:, 0] * X[:, 2] + rng.normal(size=len(X))))
    parsed = (Expression.parse(text, NAMES) for text in TEXTS)
    terms = [Tree(expression._codes, expression._consts) for expression in parsed]
    drawn = (rng.integers(len(terms), size=rng.integers(5)) for _ in range(40))
    skeletons = [Skeleton([terms[i] for i in some], rng.random() < 0.7) for some in drawn]
    return whole.fitter, whole.packed(skeletons)


def test_merged_models_hold_each_term_once(batch):
    _, models = batch
    merged, places = models.merged()
    assert len(merged.terms) == len(TEXTS) < len(models.terms)
    for before, after in zip(models, merged.only(places), strict=True):
        assert before.has_intercept == after.has_intercept
        assert all(a.equals(b) for a, b in zip(before.terms, after.terms, strict=True))


@pytest.mark.parametrize("method", ["fit", "refit"])
def test_a_model_is_fitted_in_a_batch_as_it_is_alone(batch, method):
    fitter, models = batch
    fit = getattr(fitter, method)
    together = fit(models, untimed)
    for index in range(len(models)):
        alone = fit(models.take(np.array([index])), untimed)
        for of_all, own in zip(together, alone, strict=True):
            if own is not None:
                assert_array_equal(of_all[index], own[0])
