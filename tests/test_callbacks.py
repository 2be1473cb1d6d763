import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline

from skgp import (
    SecondChanceRegressor,
    SSHCRegressor,
    StandardGPRegressor,
    SymbolicClassifier,
    measures,
)
from skgp.callbacks import (
    GBC,
    GBLA,
    Bloat,
    EarlyStopping,
    Entropy,
    FitnessHistogram,
    Measure,
    MultiSlope,
    Overfitting,
    Score,
)
from skgp.scorers import neg_gbc, neg_overfitting, neg_size
from tests.fixtures.users import OfScikitLearn
from tests.methods.watching import METHODS, make_data, rmse, small

X, y = make_data()
X_val, y_val = make_data(30, seed=1)
COLUMNS = {"bloat", "overfitting", "multi_slope", "gbc", "gbla", "entropy"}


def all_measures():
    return Bloat(), Overfitting(), MultiSlope(), GBC(), GBLA(), Entropy(), FitnessHistogram()


def fit(*callbacks, method=StandardGPRegressor, **parameters):
    model = small(method, callbacks=callbacks, **parameters)
    return model.fit(X, y, X_val=X_val, y_val=y_val)


def assert_same_history(first, second, names=None):
    assert names or first.history_.keys() == second.history_.keys()
    for name in set(names or first.history_) - {"seconds"}:
        assert_array_equal(first.history_[name], second.history_[name], err_msg=name)


class Snapshots(Measure):
    name = "snapshots"

    def __init__(self):
        self.seen = []

    def measure(self, generation):
        self.seen.append(generation.estimator)
        return 0


class Custom(Measure):
    def __init__(self, function, name="custom"):
        self.function, self.name = function, name

    def measure(self, generation):
        return self.function(generation)


def scripted(values):
    return Custom(lambda generation: values[generation.number])


@pytest.mark.parametrize("method", METHODS)
def test_each_column_is_its_measure_and_the_search_is_unchanged(method):
    snapshots = Snapshots()
    model, bare = fit(*all_measures(), snapshots, method=method), fit(method=method)
    history, stages = model.history_, list(model.staged_predict(X))
    expected = {
        "bloat": measures.bloat(history["mean_size"], history["mean_loss"]),
        "overfitting": measures.overfitting(history["best_loss"], history["validation_loss"]),
        "multi_slope": [measures.multi_slope_complexity(X, stage) for stage in stages],
        "gbc": [measures.graph_based_complexity(X, stage, y_range=np.ptp(y)) for stage in stages],
        "gbla": [measures.graph_based_learning_ability(X, y, stage) for stage in stages],
        "entropy": [measures.entropy(seen.population_.losses) for seen in snapshots.seen],
    }
    for name in COLUMNS:
        assert_allclose(history[name], expected[name], atol=1e-9, err_msg=name)
    assert_allclose([seen.predict(X) for seen in snapshots.seen], stages)
    assert len(pd.DataFrame(history)) == 13
    assert model.expression_ == bare.expression_
    assert_same_history(model, bare, list(bare.history_))


@pytest.mark.parametrize("seed", range(4))
def test_overfitting_in_runs_that_do_overfit(seed):
    model = small(SSHCRegressor, generations=30, validation_fraction=0.3, random_state=seed)
    history = model.set_params(callbacks=[Overfitting()]).fit(*make_data(40, seed)).history_
    expected = measures.overfitting(history["best_loss"], history["validation_loss"])
    assert expected.any()
    assert_allclose(history["overfitting"], expected)


def test_bloat_by_the_median():
    snapshots = Snapshots()
    history = fit(Bloat(average="median"), snapshots).history_
    losses = [seen.population_.losses for seen in snapshots.seen]
    medians = [np.median(row[np.isfinite(row)]) for row in losses]
    assert_allclose(history["median_loss"], medians)
    assert_allclose(history["bloat"], measures.bloat(history["mean_size"], medians))


def test_graph_settings_come_from_the_callback_or_else_the_estimator():
    own = GBC(delta=0.4, epsilon=0.2)
    own.name = "own"
    model = fit(GBC(), own, gbc_delta=0.2, gbc_epsilon=0.1)
    for name, delta, epsilon in ("gbc", 0.2, 0.1), ("own", 0.4, 0.2):
        settings = {"delta": delta, "epsilon": epsilon, "y_range": np.ptp(y)}
        expected = measures.graph_based_complexity(X, model.predict(X), **settings)
        assert model.history_[name][-1] == pytest.approx(expected)


def test_without_close_rows_gbc_is_nan_with_one_warning():
    with pytest.warns(UserWarning, match="No two rows are close") as caught:
        assert np.isnan(fit(GBC(delta=1e-9)).history_["gbc"]).all()
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_measures_survive_a_population_with_no_finite_loss():
    seeds = {"initial_expressions": ["1 / (x0 - 1)"], "population_size": 1}
    history = fit(*all_measures(), EarlyStopping("best_loss", patience=3), **seeds).history_
    assert list(history["loss[other]"]) == [1, 0, 0, 0]
    assert list(history["entropy"]) == list(history["gbc"]) == [0, 0, 0, 0]


@pytest.mark.parametrize("method", METHODS)
def test_the_histogram_counts_every_evaluation_once(method):
    history = fit(FitnessHistogram(), method=method).history_
    counts = [column for name, column in history.items() if name.startswith("loss[")]
    assert len(counts) == 11
    assert_array_equal(np.sum(counts, axis=0).cumsum(), history["evaluations"])


def test_the_histograms_intervals():
    model = fit(FitnessHistogram([1, 2, 2.5]), generations=0)
    counts, _ = np.histogram(model.population_.losses, [1, 2, 2.5])
    found = [model.history_[f"loss[{name}"][0] for name in ("1, 2)", "2, 2.5)", "other]")]
    assert found == [*counts, 40 - counts.sum()]
    assert min(found) > 0
    assert "loss[0.75, 1)" in fit(FitnessHistogram(4), loss="canberra").history_


def test_a_users_measure_sees_the_training_rows_and_the_population():
    def check(generation):
        assert_allclose(generation.expression.predict(generation.X), generation.y_pred)
        assert (len(generation.X), len(generation.losses), len(generation.sizes)) == (45, 40, 40)
        for name in "X", "y", "y_pred", "sizes", "losses":
            assert not getattr(generation, name).flags.writeable
        return rmse(generation.y, generation.y_pred)

    model = small(StandardGPRegressor, validation_fraction=0.25, clip=True)
    history = model.set_params(callbacks=[Custom(check)]).fit(X, y).history_
    assert_allclose(history["custom"], history["best_loss"])


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        ([Overfitting()], "validation_fraction.*X_val"),
        ([EarlyStopping()], "validation_fraction.*X_val"),
        ([Score("r2")], "validation_fraction.*X_val"),
        ([Score("r3", on="training")], "r3"),
        ([Bloat(), Bloat()], "Two measures write the column 'bloat'"),
        ([Custom(id, name=None)], "'name'"),
    ],
)
def test_a_misuse_fails_before_the_search(callbacks, message):
    snapshots = Snapshots()
    with pytest.raises(ValueError, match=message):
        small(StandardGPRegressor, callbacks=[snapshots, *callbacks]).fit(X, y)
    assert not snapshots.seen


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (Custom(lambda generation: generation.sizes), "Custom.measure must return a number"),
        (Custom(id, name="best_loss"), "best_loss"),
        (EarlyStopping("gcb"), "cannot monitor 'gcb'.*best_loss"),
    ],
)
def test_a_misuse_that_shows_in_the_first_generations(callback, message):
    with pytest.raises(ValueError, match=message):
        fit(callback)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Bloat, "average", "mode"),
        (GBC, "delta", 0),
        (GBC, "delta", 1.5),
        (GBLA, "epsilon", -1),
        (FitnessHistogram, "bins", 0),
        (FitnessHistogram, "bins", [2, 1]),
        (Score, "on", "test"),
        (Score, "scoring", ["r2"]),
        (EarlyStopping, "patience", 0),
        (EarlyStopping, "mode", "lowest"),
    ],
)
def test_a_bad_parameter_is_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value})


@pytest.mark.parametrize("value", [Bloat(), Bloat, [Bloat], [OfScikitLearn()], [print], "bloat"])
def test_anything_but_a_list_of_our_callbacks_is_refused(value):
    with pytest.raises(ValueError, match=r"'callbacks' of StandardGPRegressor.*list of instances"):
        small(StandardGPRegressor, callbacks=value).fit(X, y)


def test_callbacks_are_searched_over_through_a_pipeline():
    pipeline = Pipeline([("gp", small(StandardGPRegressor, generations=2))])
    grid = {"gp__callbacks": [[Entropy()], [Entropy(), Bloat()], None, []]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert np.ptp(search.cv_results_["mean_test_score"]) == 0
    assert "entropy" in search.best_estimator_[-1].history_
    assert "callbacks=[Entropy()]" in repr(search.best_estimator_[-1])


@pytest.mark.slow
def test_a_grid_search_on_two_processes_keeps_the_histories_apart():
    gp = small(SecondChanceRegressor, weighted_fitness=True, validation_fraction=0.2)
    pipeline = Pipeline(
        [("impute", SimpleImputer()), ("gp", gp.set_params(callbacks=[*all_measures()]))]
    )
    grid = {"gp__refresh_rate": [2, 5], "gp__replacement_pressure": [0.25, 0.75]}
    scoring = {"r2": "r2", "gbc": neg_gbc, "overfit": neg_overfitting}
    settings = {"scoring": scoring, "refit": "r2", "cv": 3, "error_score": "raise"}
    parallel, serial = (
        GridSearchCV(pipeline, grid, n_jobs=n, **settings).fit(X, y) for n in (2, 1)
    )
    for name in scoring:
        scores = parallel.cv_results_[f"mean_test_{name}"]
        assert np.isfinite(scores).all()
        assert_array_equal(scores, serial.cv_results_[f"mean_test_{name}"])
    alone = clone(pipeline).set_params(**parallel.best_params_).fit(X, y)
    assert_same_history(parallel.best_estimator_[-1], alone[-1])

    folds = cross_validate(
        pipeline, X, y, cv=3, n_jobs=2, return_estimator=True, return_indices=True
    )
    for fitted, train in zip(folds["estimator"], folds["indices"]["train"], strict=True):
        assert all(np.isfinite(fitted[-1].history_[name]).sum() == 13 for name in COLUMNS)
        assert_same_history(fitted[-1], clone(pipeline).fit(X[train], y[train])[-1])
    assert len({tuple(fitted[-1].history_["gbc"]) for fitted in folds["estimator"]}) == 3


def test_callbacks_keep_nothing_of_a_fit():
    callbacks = (*all_measures(), Score(), EarlyStopping())
    before = pickle.dumps(callbacks)
    assert_same_history(fit(*callbacks), fit(*callbacks))
    assert pickle.dumps(callbacks) == before


def test_what_a_users_measure_sets_on_itself_lasts_for_one_fit():
    class Counter(Measure):
        name = "count"
        count = 0

        def measure(self, generation):
            self.count += 1
            return self.count

    counter = Counter()
    for _ in range(2):
        assert list(fit(counter, generations=2).history_["count"]) == [1, 2, 3]
    assert vars(counter) == {}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
def test_score_takes_the_rows_and_weights_of_its_part(form):
    table, weights = form(X), np.arange(60) % 4
    scores = [Score("r2"), Score(on="training"), Score(neg_size)]
    model = small(StandardGPRegressor, validation_fraction=0.3, callbacks=scores)
    history = model.fit(table, pd.Series(y, np.arange(60)[::-1]), weights).history_
    is_held = np.isin(np.arange(60), model.validation_indices_)
    for name, rows in ("validation_r2", is_held), ("training_score", ~is_held):
        stages = model.staged_predict(table)
        expected = [r2_score(y, stage, sample_weight=weights * rows) for stage in stages]
        assert_allclose(history[name], expected)
    assert_array_equal(-history["validation_neg_size"], history["best_size"])


def test_score_on_given_validation_rows_can_stop_a_run():
    score = Score("neg_root_mean_squared_error", name="score")
    model = fit(score, EarlyStopping("score", mode="max", patience=2), generations=99)
    assert model.stop_reason_ == "callback"
    assert_allclose(-model.history_["score"], model.history_["validation_loss"])
    assert model.expression_ == fit(EarlyStopping(patience=2), generations=99).expression_


def test_a_scorer_returns_a_number_or_a_dict_of_them():
    history = fit(Score(lambda *_: {"a": 1, "b": 2}), generations=0).history_
    assert (history["validation_score_a"], history["validation_score_b"]) == (1, 2)
    with pytest.raises(ValueError, match="must return a number"):
        fit(Score(lambda *_: "high"))


@pytest.mark.parametrize("cuts", [[4], [3, 6]])
def test_score_sees_a_classifiers_labels_and_raw_columns(cuts):
    table = pd.DataFrame(X, columns=list("abc")).assign(kind=np.where(y > 5, "up", "down"))
    labels = np.array(["low", "middle", "high"])[np.digitize(y, cuts)]
    scores = [Score("accuracy"), Score("neg_log_loss", name="score")]
    model = SymbolicClassifier(generations=1, validation_fraction=0.3, random_state=0)
    history = model.set_params(callbacks=scores).fit(table, labels).history_
    assert history["validation_accuracy"].min() > 0.6
    assert_allclose(-history["score"], history["validation_loss"], atol=1e-6)


@pytest.mark.parametrize(
    ("values", "settings", "best", "last"),
    [
        ([5, 4, 4, 3, 9, 3, 9, 0], {}, 3, 6),
        ([5, 4, 3.9, 3.8, 3.7, 0], {"min_delta": 0.5}, 1, 4),
        ([1, 0, 2, 1, 2, 0, 9], {"mode": "max"}, 2, 5),
        ([np.nan, 2, np.nan, 1, np.nan, 4, 4, 0], {}, 3, 6),
    ],
)
@pytest.mark.parametrize("method", [StandardGPRegressor, SSHCRegressor])
def test_early_stopping(method, values, settings, best, last):
    def run(**more):
        stopper = EarlyStopping("custom", patience=3, **settings, **more)
        return fit(scripted(values), stopper, method=method)

    restored, not_restored = run(), run(restore_best=False)
    assert (restored.stop_reason_, restored.n_generations_) == ("callback", last)
    assert restored.expression_ == fit(generations=best, method=method).expression_
    assert not_restored.expression_ == fit(generations=last, method=method).expression_
    assert restored.expression_ != not_restored.expression_
    assert_array_equal(list(restored.staged_predict(X))[-1], restored.predict(X))


def test_early_stopping_before_its_measure_is_a_generation_late_with_the_same_model():
    values = [5, 4, 3, 9, 9, 9, 9]
    model = fit(EarlyStopping("custom", patience=2), scripted(values), method=SSHCRegressor)
    assert model.n_generations_ == 5
    assert model.expression_ == fit(generations=2, method=SSHCRegressor).expression_


@pytest.mark.parametrize(("patience", "reason"), [(5, "callback"), (1000, "generations")])
def test_the_lowest_validation_loss_is_returned_however_the_run_ends(patience, reason):
    model = fit(EarlyStopping(patience=patience), method=SSHCRegressor, generations=80)
    losses = model.history_["validation_loss"]
    assert model.stop_reason_ == reason
    assert rmse(y_val, model.predict(X_val)) == pytest.approx(losses.min())
    assert losses.min() < losses[-1]
    assert model.pareto_front_[-1].size == model.history_["best_size"][-1]


@pytest.mark.parametrize("method", [StandardGPRegressor, SSHCRegressor])
def test_a_pickled_model_keeps_its_callbacks_and_a_warm_start_completes_their_columns(method):
    first = fit(*all_measures(), method=method, generations=5, warm_start=True)
    stored = pickle.dumps(first)
    assert b"skgp.callbacks" in stored
    assert b"skgp.callbacks._" not in stored
    loaded = pickle.loads(stored)
    assert_same_history(loaded, first)
    loaded.set_params(generations=12).fit(X, y, X_val=X_val, y_val=y_val)
    whole = fit(*all_measures(), method=method).history_
    for name in whole.keys() - {"seconds"}:
        assert_allclose(loaded.history_[name], whole[name], rtol=1e-10, err_msg=name)


def test_a_column_is_nan_where_its_callback_was_not_attached():
    model = fit(Entropy(), generations=3, warm_start=True).set_params(generations=6)
    model.set_params(callbacks=[Bloat(), GBC(), Overfitting(), EarlyStopping("gbc")])
    history = model.fit(X, y, X_val=X_val, y_val=y_val).history_
    assert list(np.isnan(history["entropy"])) == [False] * 4 + [True] * 3
    whole = fit(*all_measures(), generations=6).history_
    for name in "bloat", "gbc", "overfitting":
        assert_array_equal(history[name], [np.nan] * 4 + list(whole[name][4:]))


def test_a_warm_start_that_brings_the_first_validation_data_or_medians():
    model = small(StandardGPRegressor, generations=3, warm_start=True).fit(X[:20], y[:20])
    model.set_params(generations=20, callbacks=[Overfitting(), Bloat(average="median")])
    history = model.fit(X[:20], y[:20], X_val=X_val, y_val=y_val).history_
    expected = measures.overfitting(history["best_loss"][4:], history["validation_loss"][4:])
    assert expected.any()
    assert_allclose(history["overfitting"][4:], expected)
    assert np.isnan(history["bloat"]).all()
