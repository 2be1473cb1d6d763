"""What the displays draw."""

import subprocess
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import Bunch

from skgp import Expression, StandardGPRegressor
from skgp.plotting import (
    ExpressionTreeDisplay,
    HistoryDisplay,
    LossSizeDisplay,
    ParetoFrontDisplay,
)

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_friedman1(80, n_features=5, random_state=0)


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def new_gp(seed=0):
    return StandardGPRegressor(population_size=50, generations=8, max_size=40, random_state=seed)


@pytest.fixture(scope="module")
def runs():
    return [new_gp(seed).fit(X, y) for seed in range(5)]


def test_one_run_is_drawn_as_it_is(runs):
    display = HistoryDisplay.from_estimator(runs[0], y="mean_size", x="evaluations", color="red")
    (line,) = display.lines_.values()
    assert np.array_equal(line.get_xdata(), runs[0].history_["evaluations"])
    assert np.array_equal(line.get_ydata(), runs[0].history_["mean_size"])
    assert line.get_color() == "red" and display.ax_.get_ylabel() == "mean size"
    assert display.bands_ == {} and display.ax_.get_legend() is None


def test_many_runs_are_drawn_as_quartiles_under_plain_names(runs):
    _, ax = plt.subplots()
    named = {"_many": runs, r"$\oops$": make_pipeline(runs[0])}
    display = HistoryDisplay.from_estimator(named, ax=ax)
    display.figure_.draw_without_rendering()
    lower, median, upper = np.sort([run.history_["best_loss"] for run in runs], axis=0)[1:4]
    assert display.ax_ is ax and list(display.bands_) == ["_many"]
    assert np.array_equal(display.lines_["_many"].get_ydata(), median)
    assert set(display.bands_["_many"].get_paths()[0].vertices[:, 1]) == {*lower, *upper}
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(named)


def test_runs_on_different_grids_keep_their_last_value():
    short = {"evaluations": [10, 20], "best_loss": [8, 2]}
    long = {"evaluations": [5, 25, 40], "best_loss": [10, 6, 4]}
    line = HistoryDisplay({"gp": [short, long]}, x="evaluations").plot().lines_["gp"]
    assert line.get_xydata().tolist() == [[10, 9], [20, 6], [25, 4], [40, 3]]


def test_values_that_are_not_finite_are_left_out():
    histories = [{"generation": [0, 1], "bloat": [np.nan, value]} for value in (1, 3, np.inf)]
    line = HistoryDisplay({"gp": histories}, y="bloat").plot().lines_["gp"]
    np.testing.assert_equal(line.get_ydata(), [np.nan, 2])


def test_loss_against_size_follows_the_medians(runs):
    display = LossSizeDisplay.from_estimator({"gp": runs})
    display.figure_.draw_without_rendering()
    paths = [[run.history_["mean_size"], run.history_["best_loss"]] for run in runs]
    assert np.array_equal(display.lines_["gp"].get_xydata(), np.median(paths, axis=0).T)


def test_the_front_is_scored_on_rows_that_pass_through_the_pipeline():
    model = make_pipeline(MinMaxScaler((1, 2)), new_gp()).fit(X, y)
    lines = ParetoFrontDisplay.from_estimator(model, X, y).lines_
    front = [[entry.size, entry.loss] for entry in model[-1].pareto_front_]
    assert lines["training"].get_xydata().tolist() == front
    np.testing.assert_allclose(lines["test"].get_xydata(), front)
    rmse = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    np.testing.assert_allclose(lines["chosen"].get_xydata(), [[model[-1].expression_.size, rmse]])


@pytest.mark.parametrize("own_axes", [False, True])
def test_the_nodes_of_a_tree_fit_and_never_overlap(runs, own_axes):
    for run in runs:
        ax = plt.subplots(figsize=(4, 3))[1] if own_axes else None
        display = ExpressionTreeDisplay.from_estimator(run, ax=ax)
        display.figure_.draw_without_rendering()
        boxes = [text.get_bbox_patch().get_window_extent() for text in display.texts_]
        assert len(boxes) == len(display.edges_) + 1 == run.expression_.size
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(display.figure_.bbox.contains(*p) for box in boxes for p in box.corners())


def test_a_tree_keeps_the_order_of_operands_and_names_as_text():
    formula = Expression.parse("a - b", ["a", "b"]).to_json().replace('"b"', r'"$\\oops$"')
    display = ExpressionTreeDisplay(Expression.from_json(formula)).plot()
    display.figure_.draw_without_rendering()
    assert [text.get_text() for text in display.texts_[:2]] == ["a", r"$\oops$"]
    left, right, root = (text.get_position() for text in display.texts_)
    assert left[0] < root[0] < right[0] and left[1] == right[1] == root[1] + 1


def test_mistakes_are_named_before_a_figure_opens(runs):
    with pytest.raises(ValueError, match=r"no column 'gbc'.*callbacks"):
        HistoryDisplay.from_estimator(runs, y="gbc")
    with pytest.raises(ValueError, match="never falls"):
        HistoryDisplay.from_estimator(runs, x="best_loss")
    with pytest.raises(ValueError, match="no run"):
        LossSizeDisplay.from_estimator([])
    with pytest.raises(ValueError, match="both X and y"):
        ParetoFrontDisplay.from_estimator(runs[0], X)
    with pytest.raises(TypeError, match="ExpressionTreeDisplay needs an skgp estimator"):
        ExpressionTreeDisplay.from_estimator(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="599 nodes"):
        ExpressionTreeDisplay(Expression.parse("+".join("a" * 300), ["a"])).plot()
    assert plt.get_fignums() == []


@pytest.mark.slow
def test_only_drawing_needs_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from skgp.plotting import ParetoFrontDisplay\n"
        "ParetoFrontDisplay([1], [1.0]).plot()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'plot' extra" in run.stderr.splitlines()[-1]


def test_the_front_names_its_loss_its_model_and_the_rivals(runs):
    def legend(model):
        display = ParetoFrontDisplay.from_estimator(model)
        display.figure_.draw_without_rendering()
        return display, [text.get_text() for text in display.ax_.get_legend().get_texts()]

    display, texts = legend(runs[0])
    assert display.ax_.get_ylabel() == "RMSE" and display.rival_lines_ == []
    assert texts[1].startswith(f"chosen: {str(runs[0].expression_)[:40]}")

    model = new_gp().set_params(loss="quantile", quantile=0.9).fit(X, y)
    rival = Bunch(size=3, loss=2.0, expression=Expression.parse('2*"$_"', ["$_"]), probability=0.3)
    own = Bunch(size=9, loss=1.0, expression=model.expression_, probability=0.7)
    model.rivals_ = [own, rival]
    display, texts = legend(model)
    assert display.ax_.get_ylabel() == "pinball loss at 0.9"
    assert texts[1].endswith("(70%)") and texts[2:] == ['rival: 2*"$_" (30%)']
    assert display.rival_lines_[0].get_xydata().tolist() == [[3, 2]]
