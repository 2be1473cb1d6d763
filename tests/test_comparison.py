"""`compare` against scikit-learn's cross-validation and SciPy's tests."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

from skgp import StandardGPRegressor, compare
from skgp.comparison import Comparison
from skgp.scorers import neg_size

X, y = make_friedman1(100, n_features=5, random_state=0)


def comparison_of(**scores):
    scores = {name: np.array(values, dtype=float) for name, values in scores.items()}
    ones = {name: np.ones(len(values)) for name, values in scores.items()}
    return Comparison(scores=scores, sizes=ones, fit_times=ones, scoring="r2")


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

    compare({"ridge": Ridge()}, X, y, scoring=record)
    assert seen[::2] == seen[1::2]
    assert len(set(seen)) == 30 and {len(test) for test in seen} == {30}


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
        ({"cv": []}, "no split"),
        ({"y": y[:50]}, "inconsistent numbers"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"estimators": {"ridge": Ridge()}, "X": X, "y": y, **change})
