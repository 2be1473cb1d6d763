"""What ``FitDisplay`` chooses to draw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp import FormulaRegressor
from skgp.plotting import FitDisplay

noise = np.random.default_rng(0).normal(size=60)
table = pd.DataFrame(
    {
        "s": np.tile(np.linspace(1, 10, 20), 3),
        "$i_": np.repeat([0.0, 2, 10], 20),
        "z": np.random.default_rng(1).uniform(size=60),
        "who": np.repeat([f"S{i}" for i in range(15)], 4),
    }
)
y = 2 * table["s"] + table["$i_"] + 3 * table["z"] + 0.1 * noise


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(formula, X=table, y=y, **options):
    model = FormulaRegressor(formula, noise="constant", random_state=0).fit(X, y)
    display = FitDisplay.from_estimator(model, X, y, **options)
    display.figure_.canvas.draw()
    return model, display


def legend_of(display):
    legend = display.ax_.get_legend()
    return [text.get_text() for text in (legend.get_title(), *legend.get_texts())]


def test_a_feature_of_few_values_gets_a_curve_for_each_under_its_name():
    model, display = drawn("a*s + b*'$i_'")
    assert legend_of(display) == ["$i_", "0", "2", "10", "90% interval"]
    places, curve = display.lines_[2].get_data()
    assert_allclose(curve, model.predict(pd.DataFrame({**table.iloc[-1], "s": places})))


def test_other_features_are_held_and_the_rows_keep_their_residuals():
    model, display = drawn("a*s + b*'$i_' + c*z", x="z")
    places, curve = display.line_.get_data()
    heights = display.y - np.interp(table["z"], places, curve)
    assert_allclose(heights, y - model.predict(table), atol=1e-9)
    assert display.ax_.get_ylabel() == "y, adjusted"
    standardised = display.residuals_[0].get_ydata().astype(float)
    assert_allclose(standardised, heights / np.sqrt(heights @ heights / 57))


def test_many_labels_lose_their_bands_even_from_a_column_that_is_not_used():
    _, display = drawn("a*s", by="who")
    assert len({line.get_color() for line in display.lines_}) == 15
    assert not any(band.get_visible() for band in display.bands_)
    assert legend_of(display) == ["who", "15 values"]


def test_two_features_give_contours():
    model, display = drawn("a*s + c*z", x=("s", "z"))
    first, second, heights = display.surface
    expected = model.constants_["a"] * first + model.constants_["c"] * second[:, None]
    assert_allclose(heights, expected)
    assert display.ax_.get_ylabel() == "z" and display.contours_.zmax == heights.max()


@pytest.mark.parametrize(
    ("x", "options", "scales"),
    [
        (np.geomspace(0.01, 100, 60), {}, ("log", "log")),
        (np.geomspace(0.01, 100, 60), {"xscale": "linear"}, ("linear", "log")),
        (np.append(0, np.geomspace(0.01, 100, 59)), {}, ("symlog", "linear")),
        (np.linspace(1, 500, 60), {}, ("linear", "linear")),
    ],
)
def test_the_data_decides_the_scales(x, options, scales):
    _, display = drawn("a*x0", x[:, None], x * (1 + 0.01 * noise), **options)
    assert (display.residual_ax_.get_xscale(), display.ax_.get_yscale()) == scales


def test_censored_rows_have_marks_of_their_own():
    sides = -1 * (y < 8)
    _, display = drawn("a*s", censored=sides)
    marks = next(line for line in display.ax_.lines if line.get_marker() == "v")
    assert_allclose(marks.get_ydata(), y[y < 8])
    assert len(display.data_[0].get_ydata()) == (y >= 8).sum()
    assert "at or below" in legend_of(display)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "t"}, "no feature's name"),
        ({"x": "who"}, "numeric feature"),
        ({"x": ("s", "z"), "by": "who"}, "takes no by"),
        ({"by": "z"}, "few values"),
        ({"censored": [1]}, "censored must"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        drawn("a*s", **options)
