"""The search gives a constant a value for each label where the evidence pays for it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp._engine.forms import ByLabel
from skgp._engine.rows import Rows
from skgp._search.sums.labels.mixed_model import MixedModel
from tests.engine.reference import parse
from tests.measurements.draws import fit, in_most_draws
from tests.methods.test_sums import problem

HEIGHTS = pd.Series([3, 5, 8, 4.2, 6.5], index=list("ABCDE"))
TABLE = pd.DataFrame({"t": np.tile(np.linspace(0, 8, 12), 5), "g": np.repeat(HEIGHTS.index, 12)})
DECAYS = HEIGHTS[TABLE["g"]].to_numpy() * np.exp(-0.45 * TABLE["t"].to_numpy())


@pytest.mark.slow
@in_most_draws
def test_five_decays_share_one_rate(rng):
    model = fit(TABLE, DECAYS + rng.normal(0, 0.08, 60))
    assert_allclose(model.predict(TABLE), DECAYS, atol=0.25)
    by_label = [value for name, value in model.constants_.items() if "[" in name]
    assert len(by_label) == 5 and len(model.constants_) == 6
    curves = model.predict(TABLE).reshape(5, 12)
    assert_allclose(curves / curves[:, :1], np.tile(curves[0] / curves[0, 0], (5, 1)))
    with pytest.warns(UserWarning, match="unseen label"):
        unseen = model.predict(pd.DataFrame({"t": [0.0], "g": ["F"]}))
    assert 4 < unseen[0] < 6.5


@pytest.mark.slow
@pytest.mark.parametrize("n_labels", [30, 60])
@in_most_draws
def test_ids_earn_no_constants(rng, n_labels):
    table = TABLE.assign(g=[f"S{label}" for label in rng.permutation(60) % n_labels])
    y = 5 * np.exp(-0.45 * table["t"]) + rng.normal(0, 0.08, 60)
    model = fit(table, y, generations=5)
    assert_allclose(model.predict(table.assign(g="S0")), model.predict(table))
    assert model.score(table, y) > 0.98


@pytest.mark.slow
@in_most_draws
def test_a_template_takes_constants_by_label(rng):
    table = TABLE.assign(g=np.repeat(range(5), 12))
    model = fit(table, DECAYS + rng.normal(0, 0.08, 60), template="a[g]*f(t)", generations=2)
    heights = np.array([model.constants_[f"a[{label}]"] for label in range(5)])
    # The hole may hold any share of the common factor.
    assert_allclose(heights / heights.mean(), HEIGHTS / HEIGHTS.mean(), rtol=0.1)
    assert_allclose(model.predict(table), np.repeat(heights, 12) * model.parts_["f"].predict(table))
    assert_allclose(model.predict(table), DECAYS, atol=0.25)


@in_most_draws
def test_a_threshold_keeps_its_digits_beside_constants_by_label(rng):
    table = TABLE.assign(t=TABLE["t"].rank(method="dense") + 1987)
    truth = HEIGHTS[table["g"]].to_numpy() * (1 + (table["t"] > 1993.5))
    y = truth + rng.normal(0, 0.05, 60)
    model = fit(table, y, initial_expressions=["5*(t > 1993.5) + 5"], generations=3)
    assert any("[" in name for name in model.constants_)
    assert_allclose(model.predict(table), truth, atol=0.2)


@pytest.mark.slow
def test_a_scale_by_label_multiplies_a_whole_sum():
    n = np.tile(np.arange(1, 25), 4)
    y = np.round((0.08 * n**2 + 3.6 * n + 26) * np.repeat([1, 2.2, 1.4, 1.9], 24))
    table = pd.DataFrame({"n": n, "kind": np.repeat([*"abcd"], 24)})
    model = fit(table, y, generations=4)
    assert str(model.expression_).count("lookup") == 1
    assert model.curve_.name == "quadratic"


def test_the_errors_left_out_are_those_of_fits_without_each_row():
    rng = np.random.default_rng(0)
    labels = np.arange(4).repeat(5)
    x = rng.uniform(1, 5, 20)
    y = rng.normal(2, 0.3, 4)[labels] * x + rng.normal(0, 1, 4)[labels] + rng.normal(0, 0.3, 20)
    whole = problem(Rows(np.column_stack([x, labels]), y))
    (tree,) = parse("2.1*x0 + 0.2")
    line = MixedModel.of(whole, tree, whole.score.numbered(tree), np.zeros(5), np.zeros(5))
    precisions = {0: 3.0, 1: 0.7}
    by_label = {s: ByLabel(1, (0, 1, 2, 3), (line.form.typical[s],) * 4) for s in precisions}
    mixed = replace(line, form=replace(line.form, by_label=by_label), precisions=precisions)
    mixed = mixed.fitted(tolerance=1e-13)
    basis = np.column_stack([x, np.ones(20)])
    left = y - basis @ [mixed.form.typical[s] for s in precisions]
    for row in range(20):
        mates = (labels == labels[row]) & (np.arange(20) != row)
        normal = basis[mates].T @ basis[mates] + np.diag([*precisions.values()])
        effects = np.linalg.solve(normal, basis[mates].T @ left[mates])
        assert mixed.left_out[row] == pytest.approx(left[row] - basis[row] @ effects, abs=1e-4)
