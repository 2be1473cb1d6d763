"""What an approximation pays for, and the proposers that grow one."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgp import SymbolicRegressor
from skgp import _operators as op
from skgp._engine.budget import untimed
from skgp._engine.rows import Rows
from skgp._engine.trees import Trees
from skgp._kernels.pricing import READING
from skgp._kernels.prior import PRIOR
from skgp._kernels.regression import UNEARNED
from skgp._search.sums.archive import Archive
from skgp._search.sums.models import Skeleton
from skgp._search.sums.proposers.cuts import LINE, Scanner
from skgp._search.sums.proposers.grafts import Grafts
from skgp._search.sums.proposers.stepwise import stepwise
from skgp._search.sums.report.leverage import sets_its_own_prediction
from skgp._search.sums.report.scaling import with_tame_weights
from skgp._search.sums.score import DescriptionLength
from skgp.expression._evaluate import evaluate
from tests.engine.reference import parse
from tests.measurements.draws import in_most_draws
from tests.methods.test_sums import problem, rules_for, sums


@pytest.fixture(autouse=True)
def _overflow_quietly_as_in_a_fit():
    with np.errstate(all="ignore"):
        yield


def table(law, n_rows=300, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1, 3, (n_rows, 3))
    return Rows(X, evaluate(*parse(law)[0], X) + rng.normal(0, noise, n_rows))


def reading(term, **changes):
    rules = replace(rules_for(table("x0")), **changes)
    return DescriptionLength(rules).costs(sums([term]))[0, READING]


@pytest.mark.parametrize(
    ("plain", "odd"),
    [
        ("sqrt(x0 - 0.9)", "sqrt(x0 - 1.9)"),
        ("max(x0, 1.9)", "sqrt((x0 - 1.9)**2)"),
        ("tanh(0.3*x0)", "asin(0.3*x0)"),
        ("x0**9.1", "x0**10.1"),
        ("x0**1.3", "x0**x1"),
        ("exp(-7.1*x0)", "exp(-27.1*x0)"),
        ("sin(2.1*x0)", "sin(0.21*x0)"),
        ("1/((x0 - 1.9)**2 + 0.01)", "1/((x0 - 1.9)**2 + 1e-9)"),
    ],
)
def test_a_reader_pays_for_an_oddity(plain, odd):
    assert reading(plain) == 0 and reading(odd) >= PRIOR.unreadable


def test_a_wave_needs_two_values_to_a_period():
    assert reading("sin(21.3*x0)", n_values=np.full(3, 30.0)) == 0
    assert reading("sin(21.3*x0)", n_values=np.full(3, 10.0)) == PRIOR.unreadable


def test_a_reader_pays_for_features_depth_and_length():
    assert reading("x0*x1*x0") == 0
    assert reading("x0*x1*x2") == reading("tanh(max(x0, 1.9))") == PRIOR.involved
    long = "*".join(["x0"] * 32)
    assert reading(long) == 0
    assert reading(long, pays_for_length=True) == pytest.approx(3 * PRIOR.lengthy)


@pytest.mark.parametrize(("noise", "has_guard"), [(0.001, True), (0.2, False)])
def test_only_a_close_law_may_use_a_guard_as_its_shape(noise, has_guard):
    guard, hinge = "sqrt(x0 - 1.9)", "tanh(2.3*max(x0 - 1.9, 1.9 - x0))"
    found = problem(table(guard, 2_000, noise))
    scores = found.assess(sums([guard], [hinge]), untimed).score
    assert (scores[0] < scores[1]) == has_guard


@pytest.mark.parametrize(("n_rows", "share"), [(1, 1), (2, 1), (4, 0)])
def test_what_a_term_explains_by_two_rows_is_unearned(n_rows, share):
    rows = table("x1")
    cut = np.sort(rows.X[:, 0])[-n_rows - 1]
    rows = Rows(rows.X, rows.y + 9 * (rows.X[:, 0] > cut))
    errors = problem(rows).errors(sums(["x1"], ["x1", f"x0 > {float(cut)!r}"]))
    assert errors[1, UNEARNED] == pytest.approx(share * (errors[0, 0] - errors[1, 0]), rel=0.06)


def test_a_pole_beside_a_row_sets_that_rows_prediction():
    rows = table("x1", 40)
    pole = f"x1/({rows.X[:, 0].max() + 1e-4:.9f} - x0)"
    for terms, expected in (["x1", pole], [rows.X[:, 0].argmax()]), (["exp(0.7*x0)"], []):
        archive = Archive.of(problem(rows), [Skeleton(list(parse(*terms)), True)])
        assert np.flatnonzero(sets_its_own_prediction(archive, 1)).tolist() == expected


@pytest.mark.parametrize(
    "text",
    [
        "3e-31*x0*exp(71.3*x1 - 0.5) + x2",
        "x2 - 2.5e-40*(3300*x0 + x1)**9.5",
        "4e12*(0.0001*x0)**2*x1/x2",
    ],
)
def test_an_extreme_weight_moves_inside_its_term(text):
    (tree,) = parse(text)
    tame = with_tame_weights(tree)
    X = table("x0").X
    assert_allclose(evaluate(*tame, X), evaluate(*tree, X), rtol=1e-11)
    sizes = np.abs(tame.consts[tame.codes == op.CONST])
    assert tame.size <= tree.size and 1e-10 < sizes.min() <= sizes.max() < 1e10


def test_stepwise_takes_at_each_step_the_column_that_leaves_least():
    rows = table("2*x0 - 3*log(x2) + 0.5*x1", noise=0.02)
    found = problem(rows)
    pool = list(parse("x0", "x1", "x2", "log(x0)", "log(x1)", "log(x2)"))
    steps = stepwise(found)
    assert len(steps) >= 3
    for before, after in zip([Skeleton([], True), *steps], steps[:3], strict=False):
        tries = found.packed(
            [
                Skeleton([*before.terms, term], True)
                for term in pool
                if term.size == after.terms[-1].size
            ]
        )
        assert found.errors(found.packed([after]))[0, 0] == pytest.approx(
            found.errors(tries)[:, 0].min()
        )


def test_the_best_line_is_that_of_trying_every_one():
    rows = table("x0*x2 - 2*x0")
    factors = np.array([np.ones(len(rows)), *rows.X.T[:2]])
    found = problem(rows)
    best = Scanner(found).best(found, factors, rows.y, 3, np.random.default_rng(0))[0]

    def gain(factor, x):
        errors = [
            np.linalg.lstsq(np.transpose(A), rows.y)[1] for A in ([factor], [factor, factor * x])
        ]
        return (errors[0] - errors[1]).item()

    gains = np.array([[gain(factor, x) for x in rows.X.T] for factor in factors])
    assert (best.factor, best.column, best.kind) == (*divmod(gains.argmax(), 3), LINE)


@pytest.mark.parametrize(
    ("parent", "law"),
    [
        ("tanh(1.5*x0 - 3.1)", "tanh(1.5*x0 + 0.2*x1 - 3.5)"),
        ("max(x0, 1.9)", "max(x0, 1.9)*(x2 + 8.1)"),
    ],
)
def test_a_graft_is_the_edit_that_the_residuals_ask_for(parent, law):
    found = problem(table(law, noise=1e-4))
    start = Skeleton(list(parse(parent)), True)
    variants = Grafts(found)._variants(found, start, np.random.default_rng(0), untimed)
    tuned = found.tuned(found.packed(variants), 12)
    errors = found.errors(tuned)[:, 0]
    assert errors.min() < 1e-4 * found.errors(found.packed([start]))[0, 0]
    assert Trees.pack(tuned[errors.argmin()].terms).sizes.sum() <= parse(law)[0].size + 2


@pytest.mark.slow
@in_most_draws
def test_a_wave_of_a_product_is_found_in_standardised_features(rng):
    X = rng.uniform(0, 1.4, (400, 8))
    y = 3 * np.sin(4.3 * X[:, 2] * X[:, 5]) + 2 * X[:, 0] + rng.normal(0, 0.4, 400)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = SymbolicRegressor(random_state=0).fit(X, y)
    assert model.expression_.size <= 30 and np.std(model.predict(X) - y) < 0.44


@pytest.mark.slow
@in_most_draws
def test_no_term_rests_on_one_extreme_row(rng):
    X = rng.lognormal(0, 0.5, (2_070, 3))
    y = 3 * X[:, 0] + 2 * X[:, 1] + rng.normal(0, 1.5, len(X))
    y[X[:70, 2].argmax()] += 25
    model = SymbolicRegressor(random_state=0).fit(X[:70], y[:70])
    assert model.score(X[70:], y[70:]) > -0.5, model.expression_


@pytest.mark.slow
def test_codes_below_a_score_get_a_test_or_a_hinge():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 100, (2_000, 2)).round()
    is_code = rng.random(X.shape) < 0.12
    X[is_code] = rng.choice([-7, -8, -9], is_code.sum())
    y = np.where(is_code, 2, X / 40) @ [1, -1] + rng.normal(0, 0.7, len(X))
    model = SymbolicRegressor(random_state=0).fit(X, y)
    assert np.std(model.predict(X) - y) < 0.74
    assert not any(model.expression_._formula.guards) and "**2)" not in str(model.expression_)


@pytest.mark.slow
def test_noise_that_grows_does_not_bias_an_approximation_of_many_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (3_000, 12))
    y = np.exp(np.sin(5 * X) @ np.full(12, 0.25) + rng.normal(0, 0.3, len(X)))
    auto, constant = (
        SymbolicRegressor(noise=noise, max_size=30, generations=12, random_state=0).fit(X, y)
        for noise in ("auto", "constant")
    )
    assert auto.score(X, y) > constant.score(X, y) - 0.05
    assert np.mean(auto.predict(X) - y) == pytest.approx(0, abs=0.02 * y.std())
    widths = np.ptp(auto.predict_interval(X), axis=1)
    assert np.corrcoef(widths, auto.predict(X))[0, 1] > 0.8
