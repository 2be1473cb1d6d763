"""`compare` against scikit-learn's cross-validation and SciPy's tests."""

import doctest
import pickle
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

from skgp import Expression, StandardGPRegressor, compare
from skgp.comparison import Comparison, _run
from skgp.scorers import neg_size

X, y = make_friedman1(100, n_features=5, random_state=0)
labels = np.where(y > np.quantile(y, 0.8), "high", "low")
weights = np.random.default_rng(0).integers(4, size=100)


def comparison_of(ratio=None, **scores):
    scores = {name: np.array(values, dtype=float) for name, values in scores.items()}
    ones = {name: np.ones(len(values)) for name, values in scores.items()}
    return Comparison(
        scores=scores, sizes=ones, fit_times=ones, scoring="r2", test_train_ratio=ratio
    )


def test_scores_equal_cross_validation_on_the_same_splits():
    models = {"ridge": Ridge(), "tree": ExtraTreeRegressor(random_state=3)}
    options = {"scoring": "neg_mean_absolute_error", "groups": np.arange(100) % 7}
    result = compare(models, X, y, cv=GroupKFold(4), **options)
    assert list(result.scores) == ["ridge", "tree", "mean"]
    for name, model in {**models, "mean": DummyRegressor()}.items():
        expected = cross_val_score(model, X, y, cv=GroupKFold(4), **options)
        np.testing.assert_array_equal(result.scores[name], expected)
    assert not hasattr(models["ridge"], "coef_")


def test_the_default_is_thirty_shared_splits_of_70_to_30():
    seen = []

    def record(model, X_test, y_test):
        seen.append(tuple(y_test))
        return 0.0

    assert compare({"ridge": Ridge()}, X, y, scoring=record).test_train_ratio == 30 / 70
    assert seen[::2] == seen[1::2]
    assert len(set(seen)) == 30 and {len(test) for test in seen} == {30}


@pytest.mark.slow
def test_one_seed_gives_one_result_with_any_n_jobs():
    models = {"tree": make_pipeline(StandardScaler(), ExtraTreeRegressor())}
    serial, parallel, other = (
        compare(models, X, y, cv=4, random_state=seed, n_jobs=n_jobs).scores["tree"]
        for seed, n_jobs in [(0, 1), (0, 2), (1, 1)]
    )
    assert np.array_equal(serial, parallel) and not np.array_equal(serial, other)
    assert models["tree"][-1].random_state is None


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_give_the_scores_of_arrays(library):
    frames = pytest.importorskip(library)
    table = frames.DataFrame(dict(zip("abcde", X.T, strict=True)))
    result = compare({"ridge": Ridge()}, table, frames.Series(y), cv=KFold(3).split(X))
    np.testing.assert_allclose(result.scores["ridge"], cross_val_score(Ridge(), X, y, cv=3))


def test_sizes_are_those_of_the_formulas():
    gp = make_pipeline(StandardGPRegressor(population_size=30, generations=3, random_state=0))
    fitted = cross_validate(gp, X, y, cv=3, return_estimator=True)["estimator"]
    sizes = np.array([model[-1].expression_.size for model in fitted])
    result = compare({"gp": gp}, X, y, cv=3, scoring=neg_size)
    assert np.array_equal(result.sizes["gp"], sizes)
    assert np.array_equal(result.scores["gp"], -sizes)
    assert np.isnan(result.sizes["mean"]).all() and np.isnan(result.scores["mean"]).all()
    assert "Test neg_size on 3 splits" in str(pickle.loads(pickle.dumps(result)))


def test_progress_is_shown_unless_silenced(capsys):
    compare({"ridge": Ridge()}, X, y, cv=3)
    assert "6/6" in capsys.readouterr().err
    compare({"ridge": Ridge()}, X, y, cv=3, verbose=0)
    assert capsys.readouterr() == ("", "")


def test_the_tests_are_scipys_with_bonferronis_correction():
    a, b, c = np.random.default_rng(0).normal([[0], [1], [0.01]], size=(3, 30))
    result = comparison_of(a=a, b=b, c=c, failed=np.append(a[1:], np.nan))
    assert result.kruskal_pvalue == stats.kruskal(a, b, c).pvalue
    pvalues = result.mann_whitney_pvalues
    assert pvalues["a", "b"] == pvalues["b", "a"] == 3 * stats.mannwhitneyu(a, b).pvalue < 0.05
    assert pvalues["a", "c"] == min(1, 3 * stats.mannwhitneyu(a, c).pvalue)
    assert np.isnan(pvalues["a", "failed"])
    assert result.summary["name"][-1] == "failed"


@pytest.mark.filterwarnings("error")
def test_equal_and_infinite_scores():
    same = comparison_of(a=[1, 1, 1], b=[1, 1, 1])
    assert same.kruskal_pvalue == same.mann_whitney_pvalues["a", "b"] == 1
    summary = comparison_of(a=[-np.inf, 1, 2]).summary
    assert [summary[key][0] for key in ("lower_quartile", "median")] == [-np.inf, 1]


def test_the_table_ranks_by_median():
    result = comparison_of(low=[0, 1, 2, 3, 100], high=[-5e20, 6, 7, 8, 9])
    lines = [line.split() for line in str(result).splitlines()]
    assert lines[1][:6] == ["median", "25%", "75%", "worst", "size", "seconds"]
    assert lines[2] == ["high", "7.000", "6.000", "8.000", "-5.000e+20", "1", "1.000", "-"]
    assert lines[3][:5] == ["low", "2.000", "1.000", "3.000", "0.000"]
    assert float(lines[3][-1]) == pytest.approx(result.mann_whitney_pvalues["low", "high"], 0.05)


def test_the_paired_test_is_students_with_a_wider_error_and_holms_correction():
    a, b, c = np.random.default_rng(0).normal([[3], [1.5], [0]], size=(3, 12))
    scores = {"a": a, "b": b, "c": c}
    result = comparison_of(0.25, **scores, failed=np.append(a[1:], np.nan) - 9)
    widening = np.sqrt(1 + 12 * 0.25)
    raw = {
        (p, q): 2 * stats.t.sf(abs(stats.ttest_rel(scores[p], scores[q])[0]) / widening, 11)
        for p, q in ["ab", "ac", "bc"]
    }
    expected = 0
    for factor, (p, q) in zip([3, 2, 1], sorted(raw, key=raw.get), strict=True):
        expected = max(expected, min(1, factor * raw[p, q]))
        assert result.paired_pvalues[p, q] == result.paired_pvalues[q, p] == pytest.approx(expected)
    assert result.paired_pvalues.keys() == result.mann_whitney_pvalues.keys()
    assert np.isnan(result.paired_pvalues["a", "failed"])

    interval = stats.t.interval(0.95, 11, np.mean(b - a), widening * stats.sem(b - a))
    keys = ["difference", "difference_low", "difference_high", "pvalue"]
    row = [np.mean(b - a), *interval, result.paired_pvalues["a", "b"]]
    assert [result.summary[key][1] for key in keys] == pytest.approx(row)
    lines = str(result).splitlines()
    assert lines[2].split()[-3:] == lines[5].split()[-3:] == ["-"] * 3
    printed = [float(cell.strip("[],")) for cell in lines[3].split()[-4:]]
    assert printed == pytest.approx(row, rel=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("a", "b", "pvalue"),
    [
        ([1, 2, 3], [1, 2, 3], 1),
        ([0.1 + 0.2] * 3, [0.3] * 3, 1),
        ([1, 2, 3], [2, 3, 4], 0),
        ([-1e300, 0, 0], [0, 0, 0], 2 * stats.t.sf(0.5, 2)),
        ([-np.inf, 0, 0], [1, 2, 3], np.nan),
        ([1], [2], np.nan),
    ],
)
def test_the_paired_test_on_degenerate_scores(a, b, pvalue):
    result = comparison_of(1, a=a, b=b)
    assert result.paired_pvalues["a", "b"] == pytest.approx(pvalue, nan_ok=True)
    assert "nan" not in str(result)


def twin_tables(n_tables):
    """Tables whose two features are equally useful, so that a model of either is as good."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(n_tables, 2, 100))
    return features, features.sum(axis=1, keepdims=True) + rng.normal(size=(n_tables, 1, 100))


def line(x, target, x_test):
    centre = x.mean(axis=-1, keepdims=True)
    slope = np.sum((x - centre) * target, axis=-1) / np.sum((x - centre) ** 2, axis=-1)
    return target.mean(axis=-1, keepdims=True) + slope[..., None] * (x_test - centre)


def nearest_neighbour(x, target, x_test):
    nearest = np.abs(x_test[..., None] - x[..., None, :]).argmin(axis=-1)
    return np.take_along_axis(target, nearest, axis=-1)


@pytest.mark.parametrize("learner", [line, nearest_neighbour])
@pytest.mark.parametrize(
    "cv", [ShuffleSplit(30, test_size=0.3, random_state=0), KFold(5), KFold(10)], ids=str
)
def test_equally_good_models_are_seldom_told_apart(learner, cv):
    features, target = twin_tables(400)
    scores = []
    for train, test in cv.split(X):
        errors = learner(features[..., train], target[..., train], features[..., test])
        errors -= target[..., test]
        scores.append(1 - np.mean(errors**2, axis=-1) / target[..., test].var(axis=-1))
    pvalues = [
        comparison_of(len(test) / len(train), a=a, b=b).paired_pvalues["a", "b"]
        for a, b in np.stack(scores, axis=-1)
    ]
    assert np.isfinite(pvalues).all() and np.mean(np.less(pvalues, 0.05)) <= 0.07


@pytest.mark.slow
def test_compare_seldom_tells_equally_good_pipelines_apart():
    models = {
        name: make_pipeline(make_column_transformer(("passthrough", [column])), Ridge())
        for column, name in enumerate("ab")
    }
    pvalues = [
        compare(models, table.T, target[0], random_state=seed, verbose=0).paired_pvalues["a", "b"]
        for seed, (table, target) in enumerate(zip(*twin_tables(100), strict=True))
    ]
    assert np.isfinite(pvalues).all() and np.mean(np.less(pvalues, 0.05)) <= 0.07


def test_a_small_steady_lead_is_found_and_shown_to_be_small():
    models = {"weaker": Ridge(0.6), "better": Ridge(0.5)}
    result = compare(models, *load_diabetes(return_X_y=True), random_state=0)
    assert np.all(result.scores["better"] > result.scores["weaker"])
    assert result.paired_pvalues["better", "weaker"] < 0.001
    assert -0.02 < result.summary["difference_low"][1] < result.summary["difference_high"][1] < 0


def test_a_comparison_stored_without_the_sizes_of_its_splits_still_works():
    stored = comparison_of(a=[4, 5, 6], b=[1, 2, 3])
    del vars(stored)["test_train_ratio"]
    data = pickle.dumps(stored, protocol=0)
    assert b"skgp.comparison\nComparison" in data
    result = pickle.loads(data.replace(b"skgp.comparison", b"skgp.comparison._result"))
    assert "Mann-Whitney" in str(result) and result.summary["median"] == [5, 2]
    assert np.isnan(result.paired_pvalues["a", "b"])
    with pytest.raises(ValueError, match="test_train_ratio"):
        comparison_of(-1, a=[1, 2])


def test_the_example_of_the_class_runs():
    example = doctest.DocTestParser().get_doctest(Comparison.__doc__, {}, "Comparison", None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def test_masks_serve_as_splits():
    train = np.arange(100) < 80
    masked = compare({"ridge": Ridge()}, X, y, cv=[(train, ~train)])
    assert masked.test_train_ratio == 0.25
    assert masked.scores["ridge"][0] == Ridge().fit(X[:80], y[:80]).score(X[80:], y[80:])


@pytest.mark.parametrize("routing", [False, True])
def test_weights_equal_repeated_rows(routing):
    splits = list(KFold(3).split(X))
    repeated = [[np.repeat(rows, weights[rows]) for rows in split] for split in splits]
    with config_context(enable_metadata_routing=routing):
        scaler, ridge = StandardScaler(), Ridge(30)
        if routing:
            scaler.set_fit_request(sample_weight=True)
            ridge.set_fit_request(sample_weight=True)
        models = {
            "plain": ridge,
            "pipeline": make_pipeline(scaler, "passthrough", ridge),
            "nested": make_pipeline(make_pipeline(scaler), make_pipeline(ridge)),
            "target": TransformedTargetRegressor(
                make_pipeline(scaler, ridge), func=np.log, inverse_func=np.exp
            ),
        }
        result = compare(models, X, y, cv=splits, sample_weight=list(weights))
    for name, model in {**models, "mean": DummyRegressor()}.items():
        np.testing.assert_allclose(result.scores[name], cross_val_score(model, X, y, cv=repeated))


def test_with_routing_a_model_may_decline_the_weights_but_not_ignore_them():
    expected = [
        r2_score(
            y[test], Ridge().fit(X[train], y[train]).predict(X[test]), sample_weight=weights[test]
        )
        for train, test in KFold(3).split(X)
    ]
    with config_context(enable_metadata_routing=True):
        declining = Ridge().set_fit_request(sample_weight=False)
        result = compare({"ridge": declining}, X, y, cv=3, sample_weight=weights)
        undecided = Ridge().set_fit_request(sample_weight=None)
        with pytest.raises(ValueError, match="set_fit_request"):
            compare({"ridge": undecided}, X, y, cv=3, sample_weight=weights)
    np.testing.assert_allclose(result.scores["ridge"], expected)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (KNeighborsRegressor(), None),
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), None),
        (TransformedTargetRegressor(), lambda model, X, y: 0.0),
    ],
)
def test_weights_are_never_dropped_in_silence(model, scoring):
    with pytest.raises(TypeError, match=r"(?s)sample_weight.*the estimator 'model'"):
        compare({"model": model}, X, y, scoring=scoring, sample_weight=weights)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc"])
def test_classifiers_get_stratified_folds_and_their_own_baseline(scoring):
    bayes = make_pipeline(StandardScaler(), GaussianNB())
    result = compare({"bayes": bayes}, X, labels, cv=3, scoring=scoring)
    assert result.scoring == (scoring or "accuracy")
    for name, model in {"bayes": bayes, "mean": DummyClassifier()}.items():
        expected = cross_val_score(model, X, labels, cv=3, scoring=scoring)
        np.testing.assert_array_equal(result.scores[name], expected)


def test_the_default_splits_of_classifiers_keep_the_shares_of_the_classes():
    assert compare({"bayes": GaussianNB()}, X, labels).scores["mean"].tolist() == [0.8] * 30


def test_a_model_with_a_formula_for_each_class_has_their_total_size(monkeypatch):
    formulas = [Expression.parse(text, ["x0", "x1"]) for text in ("x0", "x0 + x1", "sin(x1)")]
    found = SimpleNamespace(estimator=SimpleNamespace(expressions_=formulas))
    monkeypatch.setattr(_run, "unwrap", lambda *_: found)
    assert compare({"bayes": GaussianNB()}, X, labels, cv=2).sizes["bayes"].tolist() == [6, 6]


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_other_backends_give_the_same_scores(backend):
    options = {"cv": 3, "sample_weight": weights, "random_state": 0}
    serial = compare({"tree": ExtraTreeRegressor()}, X, y, **options)
    with joblib.parallel_config(backend=backend):
        parallel = compare({"tree": ExtraTreeRegressor()}, X, y, n_jobs=2, **options)
    np.testing.assert_equal(parallel.scores, serial.scores)


def test_the_box_plot_has_the_best_on_top_and_plain_names():
    result = comparison_of(**{r"$\oops$": [4, 5, 6], "low": [1, 2, 3]})
    ax = result.plot(Figure().subplots(), medianprops={"gid": "median"})
    ax.figure.draw_without_rendering()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["low", r"$\oops$"]
    assert [line.get_xdata()[0] for line in ax.lines if line.get_gid() == "median"] == [2, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimators": [Ridge()]}, "must be a dict"),
        ({"estimators": {}}, "at least one"),
        ({"estimators": {1: Ridge()}}, "must be strings"),
        ({"estimators": {"mean": Ridge()}}, "kept for the baseline"),
        ({"estimators": {"broken": Ridge(alpha=-1)}}, "(?s)alpha.*the estimator 'broken'"),
        ({"scoring": ["r2"]}, "one scorer"),
        ({"scoring": "rmse"}, "rmse"),
        ({"scoring": lambda *_: {"a": 1.0}}, "one number"),
        ({"groups": np.arange(100)}, "splits by group"),
        ({"sample_weight": weights[:50]}, "sample_weight has 50"),
        ({"sample_weight": -weights}, "no negative"),
        ({"sample_weight": 0 * weights}, "only zeros"),
        ({"sample_weight": weights * np.nan}, "sample_weight contains NaN"),
        ({"y": None}, "target of each row"),
        ({"cv": []}, "no split"),
        ({"y": y[:50]}, "inconsistent numbers"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"estimators": {"ridge": Ridge()}, "X": X, "y": y, **change})
