"""SymbolicClassifier, for two classes and for more."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import skgp
from skgp import SymbolicClassifier, callbacks, plotting, scorers
from tests.tables.test_categories import make_table

pytestmark = pytest.mark.filterwarnings("error")


def make_classes(n_classes, n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    sums = np.column_stack([0 * X[:, 0], 2 * X[:, 0] * X[:, 1], 2 * X[:, 2] - 1])[:, :n_classes]
    return X, (sums + rng.gumbel(size=sums.shape)).argmax(axis=1), softmax(sums, axis=1)


def short(**parameters):
    return SymbolicClassifier(**{"generations": 5, "random_state": 0} | parameters)


@pytest.fixture(scope="module", params=[2, 3])
def fitted(request):
    X, y, _ = make_classes(request.param)
    return short().fit(X, y, X_val=X[:99], y_val=y[:99]), X, y


def test_the_probabilities_are_the_true_ones(fitted):
    model = fitted[0]
    X, _, truth = make_classes(len(model.classes_), seed=1)
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.03


def test_the_formulas_are_the_model(fitted):
    model, X, y = fitted
    chosen = [entry.expression for entry in model.pareto_front_].index(model._model)
    for index in [*range(len(model.pareto_front_)), chosen]:
        chances, entry = model.select(index).predict_proba(X), model.pareto_front_[index]
        assert entry.loss == pytest.approx(log_loss(y, chances))
        if len(model.classes_) == 2:
            assert_allclose(chances[:, 1], expit(model.expression_.predict(X)))
            assert_allclose(model.predict_terms(X).sum(axis=1), model.decision_function(X))
        else:
            sums = np.array([formula.predict(X) for formula in model.expressions_])
            assert_allclose(chances, softmax(sums.T, axis=1))
            assert_allclose([terms.sum(axis=1) for terms in model.predict_terms(X)], sums)
            assert entry.size == sum(formula.size for formula in model.expressions_)
            assert not hasattr(model, "expression_")


def test_the_stages_have_the_losses_of_the_history(fitted):
    model, X, y = fitted
    losses = [log_loss(y[:99], chances) for chances in model.staged_predict_proba(X[:99])]
    assert_allclose(losses[:-1], model.history_["validation_loss"][:-1])


def test_scorers_and_displays_follow_it_or_refuse(fitted):
    model, X, y = fitted
    front = plotting.ParetoFrontDisplay.from_estimator(model, X, y)
    assert_allclose(front.test_losses, front.losses)
    assert -scorers.neg_size(model, X, y) == front.chosen[0]
    assert -0.01 < scorers.neg_overfitting(model, X, y) <= 0
    target = {"target": 1} if len(model.classes_) > 2 else {}
    assert "x0*x1" in next(iter(plotting.TermsDisplay.from_estimator(model, X, **target).spreads_))
    for display, data in [(plotting.TermsDisplay, [X]), (plotting.ExpressionTreeDisplay, [])]:
        if target:
            with pytest.raises(ValueError, match="Each class has a formula"):
                display.from_estimator(model, *data)
    plt.close("all")
    with pytest.raises(TypeError, match="needs a regressor"):
        scorers.neg_gbc(model, X, y)
    with pytest.raises(TypeError, match="needs a regressor"):
        short().set_params(callbacks=[callbacks.GBC()]).fit(X, y)
    found = skgp.compare({"own": short(generations=1)}, X, y, cv=2, random_state=0)
    assert found.scores["own"].min() > found.scores["mean"].max()


def test_labels_of_any_type_give_one_model():
    X, y, _ = make_classes(2, 100)
    text, plain = np.array(["no", "yes"])[y], short(generations=1).fit(X, y)
    for labels in (
        *(y > 0, 5.0 * y - 9, y.astype(object), text, text.tolist()),
        *(pd.Series(text), pd.Categorical(text), pd.Series(y, dtype="Int64"), pl.Series(text)),
    ):
        model = short(generations=1).fit(X, labels)
        assert model.expression_ == plain.expression_
        assert_array_equal(model.predict(X), np.unique(np.asarray(labels))[plain.predict(X)])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None, "a"], "NaN"),
        (["a", "b", np.nan, "a"], "NaN"),
        (pd.array([1, 0, None, 1], "Int64"), "NaN"),
        (["a", "b", 1, 1], "mixes text and numbers"),
        ([0.5, 1.5, 2.1, 0.1], "continuous"),
        (["a"] * 4, "only one class"),
        (np.eye(4), "MultiOutputClassifier"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        short().fit(np.eye(4), y)


@pytest.mark.parametrize("n_classes", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_separable_rows_give_finite_weights(n_classes):
    y = np.arange(90) % n_classes
    X = (y + np.random.default_rng(0).uniform(-0.3, 0.3, 90))[:, None]
    model = short(generations=15, function_set=["add", "mul"]).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert np.ptp(model.decision_function(X)) < 200
    assert 0.9 < model.predict_proba(X).max(axis=1).mean() < 1 - 1e-5


def test_class_weights_are_weights_of_rows():
    X, y, _ = make_classes(2, 300)
    y = y * (X[:, 2] > 0.5)
    weighted = short(generations=2).fit(X, y, np.where(y, 4.0, 1.0))
    assert short(generations=2, class_weight={1: 4}).fit(X, y).expression_ == weighted.expression_
    balanced = short(generations=2, class_weight="balanced").fit(X, y).select(0)
    assert_allclose(balanced.predict_proba(X), 0.5, atol=0.02)


@pytest.mark.parametrize("edges", [[7.5], pytest.param([6.5, 8.5], marks=pytest.mark.slow)])
def test_categories_and_gaps_reach_the_formulas(edges):
    (X, y, _), (new, _, truth) = make_table(), make_table(seed=1)
    model = short().fit(X, np.digitize(y, edges))
    assert "region" in str(model._model) and "age" in str(model._model)
    assert model.score(new, np.digitize(truth, edges)) > 0.88


def test_many_weak_features_are_kept_and_mere_noise_is_not():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(5300, 12)), rng.logistic(size=5300)
    y = 0.35 * X.sum(axis=1) > noise
    model = short().fit(X[:300], y[:300])
    plain = LogisticRegression().fit(X[:300], y[:300])
    found, reference = (log_loss(y[300:], m.predict_proba(X[300:])) for m in (model, plain))
    assert found < reference + 0.02 and model.expression_.size <= 64
    assert short(max_size=20).fit(X[:300], y[:300]).expression_.size <= 20
    sparse = short().fit(X[:300], (2 * X[:, 0] - X[:, 1] > noise)[:300])
    assert sparse.expression_._formula.columns() == [0, 1]
    assert short().fit(X[:300], noise[:300] > 0).expression_.size == 1


@pytest.mark.slow
def test_heavy_weights_on_doubtful_rows_buy_no_idle_feature():
    n_idle = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 6))
        y = 3 * X[:, 0] + X[:, 1] > rng.logistic(size=len(X))
        weights = 1 + 20.5 * (abs(X[:, 0]) < 0.03)
        model = SymbolicClassifier(generations=12, random_state=seed).fit(X, y, weights)
        moved = X * [1, 1, -1, -1, -1, -1]
        n_idle += not np.allclose(model.decision_function(X), model.decision_function(moved))
    assert n_idle <= 2
