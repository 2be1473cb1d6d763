import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgp import ACASSHCRegressor, Expression, SSHCRegressor, measures
from skgp._search.gp import semantic
from skgp._search.gp.semantic import MUTATIONS, fit_steps
from skgp.callbacks import EarlyStopping
from tests.engine.reference import evaluate
from tests.methods.watching import CLIMBERS, make_data, record, rmse, small, started


def lstsq(columns, target, weights):
    roots = np.sqrt(weights)
    return np.linalg.lstsq(np.column_stack(columns) * roots[:, None], target * roots)[0]


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize("method", CLIMBERS)
def test_the_training_loss_never_rises(method, mutation, scaling):
    X, y = make_data()
    model = small(method, mutation=mutation, linear_scaling=scaling, generations=25)
    model.set_params(mutation_depth=2).fit(X, y)
    losses = np.array([rmse(y, y_pred) for y_pred in model.staged_predict(X)])
    assert (np.diff(losses) < 1e-12).all()
    assert losses[-1] < 0.95 * losses[0]
    assert list(model.history_["evaluations"]) == list(range(20, 521, 20))


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_each_step_has_the_least_squares_weights(mutation, scaling):
    X, y = make_data()
    weights = np.random.default_rng(0).uniform(0.2, 3, 60)
    step = {"mutation_step": 0.3} if mutation == "bm" else {}
    model = small(SSHCRegressor, mutation=mutation, linear_scaling=scaling, **step)
    strategy = started(model, X, y, weights)
    n_steps = 0
    for generation in range(1, 11):
        parent = evaluate(strategy.formula(), X)
        if strategy.advance(generation).update is None:
            continue
        n_steps = n_steps + 1
        step = strategy.steps[-1]
        term = evaluate(step.term, X)
        ones = [np.ones(60)] * scaling
        assert np.abs(term).max() <= 1
        if mutation == "dabm":
            expected = lstsq([parent, term, *ones], y, weights)
        elif mutation == "abm":
            expected = [1, *lstsq([term, *ones], y - parent, weights)]
        else:
            expected = [1, 0.3, np.average(y - parent - 0.3 * term, weights=weights) * scaling]
        expected = np.r_[expected, 0][:3]
        assert_allclose([step.carry, step.weight, step.intercept], expected, rtol=1e-6, atol=1e-9)
        child = expected[0] * parent + expected[1] * term + expected[2]
        assert_allclose(evaluate(strategy.formula(), X), child, atol=1e-6)
    assert n_steps >= 5


def test_a_step_keeps_the_best_neighbour():
    strategy = started(small(SSHCRegressor))
    tried = record(strategy, "_neighbours")
    for generation in range(1, 6):
        report = strategy.advance(generation)
        _, outputs, _ = tried[-1]
        losses = [rmse(make_data()[1], y_pred) for y_pred in outputs]
        assert report.best_loss == pytest.approx(np.nanmin(losses))


def test_a_degenerate_term_is_skipped():
    parent, target, useful = np.random.default_rng(0).normal(size=(3, 30))
    terms = np.array([0 * parent, 0 * parent + 0.5, 0.1 * parent, np.nan * parent, useful])
    fits = fit_steps(parent, terms, target, np.full(30, 1 / 30), "dabm", 1.0, intercept=True)
    assert list(np.isfinite(fits).all(axis=1)) == [False, False, False, False, True]


@pytest.mark.parametrize("method", CLIMBERS)
def test_unscaled_features_need_no_scaler(method):
    X, y = make_data(100)
    model = method(random_state=0).fit(X * [1e4, 1e-3, 50] + [1e6, 0, -3000], y)
    assert model.history_["best_loss"][-1] < 0.6 * model.history_["best_loss"][0]


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("k", [1.1, -1.1, 3.0])
def test_the_alignment_and_its_bound(k, scaling):
    X, y = make_data()
    model = small(ACASSHCRegressor, k=k, linear_scaling=scaling, generations=40).fit(X, y)
    a, *_ = stages = list(model.staged_predict(X))
    for y_pred, cosine in zip(stages, model.history_["alignment"], strict=True):
        b = (a - (1 - k) * y_pred) / k
        assert cosine == pytest.approx(measures.alignment(a - y, b - y), abs=1e-9)
        assert np.sqrt(1 - cosine**2) <= abs(1 - k) * rmse(y, y_pred) / rmse(y, a) + 1e-7
    assert model.history_["alignment"].min() < model.history_["alignment"][0] == pytest.approx(1)


def test_aca_climbs_b_towards_the_aligned_target():
    X, y = make_data()
    k = 1.1
    strategy = started(small(ACASSHCRegressor, k=k, linear_scaling=False))
    a = b = evaluate(strategy.formula(), X)
    for generation in range(1, 6):
        strategy.advance(generation)
        columns = [b, evaluate(strategy.steps[generation - 1].term, X)]
        b = lstsq(columns, y + (a - y) / k, np.ones(60)) @ columns
        assert_allclose(evaluate(strategy.formula(), X), (a - k * b) / (1 - k), atol=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("mutation", MUTATIONS)
def test_the_steps_of_a_large_table_are_those_of_its_rows(mutation, intercept, monkeypatch):
    rng = np.random.default_rng(0)
    parent, target, *terms = rng.normal(3, 1, (7, 100))
    weights = rng.uniform(0.1, 1, 100)
    terms = np.array([np.full(100, np.nan), *terms, np.zeros(100), np.full(100, 0.5)])
    problem = parent, terms, target, weights, mutation, 0.3, intercept
    expected = fit_steps(*problem)
    monkeypatch.setattr(semantic, "_MAX_SOLVED_ROWS", 0)
    monkeypatch.setattr(semantic, "_ROWS_AT_ONCE", 32)
    assert_allclose(fit_steps(*problem), expected, atol=1e-12)
    assert np.isfinite(expected[1:6]).all() and np.isnan(expected[[0, 6]]).all()


@pytest.mark.slow
def test_acas_formula_is_its_model_after_1000_steps():
    X, y = make_data(300)
    new, y_new = make_data(40, seed=1)
    model = ACASSHCRegressor(generations=1000, n_neighbors=5, mutation_depth=2, random_state=0)
    history = model.fit(X, y, X_val=new, y_val=y_new).history_
    assert (np.diff(history["best_size"]) > 0).sum() > 950
    assert model.expression_.size == history["best_size"][-1]
    # These two come from outputs updated step by step, and not from the formula.
    assert rmse(y, model.predict(X)) == pytest.approx(history["best_loss"][-1], rel=1e-8)
    assert rmse(y_new, model.predict(new)) == pytest.approx(history["validation_loss"][-1])
    parsed = Expression.parse(format(model.expression_, ".17g"), model.expression_.feature_names)
    assert_allclose(parsed.predict(new), model.predict(new), rtol=1e-8)


def test_acas_stopping_rule_looks_at_the_combined_model():
    X, y = make_data()
    model = small(ACASSHCRegressor, generations=None, stopping_loss=0.4).fit(X, y)
    assert model.stop_reason_ == "stopping_loss"
    assert rmse(y, model.predict(X)) <= 0.4 < model.history_["best_loss"][-2]


@pytest.mark.parametrize("k", [0, 1])
def test_k_may_not_be_0_or_1(k):
    with pytest.raises(ValueError, match="other than 0 and 1"):
        ACASSHCRegressor(k=k).fit(*make_data())


@pytest.mark.parametrize("method", CLIMBERS)
def test_the_front_is_thinned_and_ends_with_the_model(method):
    model = small(method, generations=100).fit(*make_data())
    *earlier, last = model.pareto_front_
    assert len(earlier) > 5
    assert all(b.size >= 1.2 * a.size for a, b in pairwise(earlier))
    assert last.expression == model.expression_


@pytest.mark.parametrize("generations", [0, 15])
@pytest.mark.parametrize("scaling", [False, True])
def test_aca_exposes_its_aligned_models(scaling, generations):
    X, y = make_data()
    model = small(ACASSHCRegressor, k=-1.1, linear_scaling=scaling, generations=generations)
    model = pickle.loads(pickle.dumps(model.set_params(clip=False).fit(X, y)))
    a, b = (expression.predict(X) for expression in model.aligned_expressions_)
    assert_allclose(a, next(model.staged_predict(X)))
    assert_allclose((a + 1.1 * b) / 2.1, model.predict(X))
    assert measures.alignment(a - y, b - y) == pytest.approx(model.history_["alignment"][-1])


def test_the_aligned_models_are_those_of_the_generation_that_is_restored():
    X, y = make_data()
    model = small(ACASSHCRegressor, callbacks=[EarlyStopping("best_loss", min_delta=0.05)])
    model.set_params(generations=100, clip=False).fit(X, y)
    assert model.expression_.size < model.history_["best_size"][-1]
    a, b = (expression.predict(X) for expression in model.aligned_expressions_)
    assert_allclose((a - 1.1 * b) / (1 - 1.1), model.predict(X))
