"""The parts of SymbolicRegressor's search, against slow and obvious versions."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.linear_model import QuantileRegressor

from skgp import Expression, Primitive, SymbolicRegressor
from skgp import _operators as op
from skgp._engine.budget import Budget, untimed
from skgp._engine.objective import Objective
from skgp._engine.programs import Engine
from skgp._engine.rows import Rows
from skgp._engine.trees import Tree
from skgp._inference.noise.model import NoiseModel
from skgp._inference.noise.variance import VarianceFunction, fit_variance_function
from skgp._kernels.knots import best_cuts
from skgp._kernels.members import N_RIVALS
from skgp._kernels.pricing import AS_LAW, FITTED
from skgp._kernels.regression import EXCESS, LEFT_OUT, TRAINING, solve_damped
from skgp._losses import make_loss
from skgp._search.sums.algebra.tidying import Tidier
from skgp._search.sums.archive import Archive
from skgp._search.sums.constraints.rules import Rules
from skgp._search.sums.likelihood import Likelihood
from skgp._search.sums.models import Skeleton, SumModel, as_written, summands_of
from skgp._search.sums.points import Points
from skgp._search.sums.probes import make_probes
from skgp._search.sums.problem import Problem
from skgp._search.sums.proposers.mutation import Effort, Mutation
from skgp._search.sums.report.finishing import Finisher
from skgp._search.sums.report.weighing import refitted
from skgp._search.sums.sampling import telling_sample
from skgp._search.sums.schedule import Proposer, Schedule, Turn
from skgp._search.sums.score import DescriptionLength
from tests.engine.reference import ARITHMETIC, breeder, parse, random_rows
from tests.methods.watching import make_data, watch

NAMES = ["x0", "x1", "x2"]
TERMS = ["x0*x1", "sqrt(x2)", "sin(x0)", "x1/x2", "x0"]


def rules_for(rows, source=None):
    return Rules((source or breeder()).alphabet, rows.box, len(rows), 200, None, most_terms=6)


def sums(*models, intercept=True):
    return rules_for(random_rows(9)).packed([Skeleton(list(parse(*t)), intercept) for t in models])


def problem(rows, loss="rmse", near=None, probes=None, source=None, engine=None):
    likelihood = Likelihood.of(Objective(rows, make_loss(loss, quantile=0.8)))
    points = Points(engine or Engine(), rows.X, rows.X[:0] if probes is None else probes)
    found = Problem(points, likelihood, DescriptionLength(rules_for(rows, source)))
    return found if near is None else found.under(near=near)


def fitter(rows, probes=None):
    return problem(rows, probes=probes).fitter


def costs(rows, models):
    return DescriptionLength(rules_for(rows)).costs(models)


def expression(tree):
    return Expression._from_postfix(*tree, tuple(NAMES))


def design(terms, X, intercept=True):
    columns = [Expression.parse(term, NAMES).predict(X) for term in terms]
    return np.column_stack(columns + [np.ones(len(X))] * intercept)


def least_squares(A, y, weights):
    return np.linalg.lstsq(A * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [17, 48])
def test_weights_and_errors_equal_those_of_refitting_without_each_row(n_rows, intercept):
    rows = random_rows(n_rows)
    # Neighbours that share their first terms also share work in the kernel.
    models = [TERMS[:1], TERMS[:3], [*TERMS[:2], TERMS[4]], TERMS, TERMS[::-1], TERMS[1:2]]
    fitting, packed = fitter(rows), sums(*models, intercept=intercept)
    fits, (_, weights, predicted) = fitting.fit(packed, untimed), fitting.refit(packed, untimed)
    assert_allclose(weights, fits.weights)
    for i, terms in enumerate(models):
        A, y, w = design(terms, rows.X, intercept), rows.y, rows.weights
        expected = least_squares(A, y, w)
        offset, *weights = fits.weights[i]
        assert_allclose([*weights[: len(terms)], *[offset] * intercept], expected, rtol=1e-8)
        without = (least_squares(A, y, w * (np.arange(n_rows) != r)) for r in range(n_rows))
        left_out = np.array([row @ solution for row, solution in zip(A, without, strict=True)])
        for kind, predictions in [(TRAINING, A @ expected), (LEFT_OUT, left_out)]:
            assert_allclose(predicted[i, kind], predictions, atol=1e-8)
            assert_allclose(fits.errors[i, kind] * rows.unit**2, w @ (y - predictions) ** 2)


@pytest.mark.parametrize("loss", ["mae", "huber", "quantile", "canberra"])
def test_the_sums_of_a_reweighted_batch_are_those_of_its_weights(loss):
    rows, models = random_rows(48), [TERMS[:1], TERMS[:3], TERMS[1:2], TERMS]
    _, weights, predicted = problem(rows, loss).fitter.refit(sums(*models), untimed)
    for terms, (offset, *own), (fitted, _) in zip(models, weights, predicted, strict=True):
        assert_allclose(fitted, design(terms, rows.X) @ [*own[: len(terms)], offset], atol=1e-8)


def test_noise_that_follows_the_prediction_cannot_vanish_on_zeros():
    y = np.append(np.zeros(20), np.arange(1.0, 21))
    errors = np.append(np.ones(20), 0.1 * (-1) ** np.arange(20))
    deviances = []
    for dust in 1e-4, 1e-12:
        predictions = np.where(y == 0, dust, y)
        variance = fit_variance_function("auto", y, predictions, errors * predictions)
        deviances.append(variance.deviance(predictions, errors * predictions))
    assert deviances[0] == pytest.approx(deviances[1], abs=1)


def test_a_model_is_not_excused_by_the_noise_that_another_foresees():
    x = np.geomspace(1e-3, 1, 40)
    rows = Rows(np.column_stack([x] * 3), x * np.random.default_rng(0).lognormal(0, 1, 40))
    likelihood = (
        problem(rows).under(near=x, noise=NoiseModel(variance=VarianceFunction(1.0))).likelihood
    )
    of_itself, of_a_constant = likelihood.inflation(np.array([x, 0 * x + 1e-3]))
    assert of_itself == pytest.approx(1) and of_a_constant > 10


def test_a_sum_with_a_redundant_term_ranks_last():
    errors = (
        fitter(random_rows(40)).fit(sums(["x0", "x1"], ["x0", "x1", "x0 - 2*x1"]), untimed).errors
    )
    assert np.isfinite(errors[0]).all() and errors[1, LEFT_OUT] == np.inf


def test_a_term_that_fits_one_row_alone_gains_nothing_on_left_out_rows():
    rows = random_rows(40, weighted=False)
    spike = f"exp(-1e9*(x0 - {rows.X[0, 0]:.17g})**2)"
    plain, spiked = fitter(rows).fit(sums(["x0*x1"], ["x0*x1", spike]), untimed).errors
    assert spiked[TRAINING] < plain[TRAINING] and spiked[LEFT_OUT] > plain[LEFT_OUT]


def test_probes_stretch_only_tails_and_expose_a_formula_that_explodes():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=80), rng.integers(0, 2, 80), rng.uniform(1, 2, 80)])
    probes = make_probes(X)
    assert probes[:, 0].max() > 1.2 * X[:, 0].max() and probes[:, 0].min() > 0
    assert set(probes[:, 1]) <= {0, 1}
    fitting = fitter(Rows(X, np.tanh(X[:, 0])), probes=probes)
    tame, wild = fitting.fit(sums(["tanh(x0)"], ["x0", "exp(2*x0)"]), untimed).errors[:, EXCESS]
    assert tame == 0 and wild > 1


def test_tuning_finds_the_inner_constants_of_each_model():
    X = random_rows(64).X
    rows = Rows(X, 3 * np.sin(1.3 * X[:, 0]) - 2 / (X[:, 1] + 0.7) + 1)
    starts = [["sin(1.1*x0)", "1/(x1 + 0.4)"], ["x2"], ["x2", "sin(1.5*x0)", "1/(x1 + 1)"]]
    tuned = problem(rows).tuned(sums(*starts), 12, thaw=True)
    errors = fitter(rows).fit(tuned, untimed).errors[:, TRAINING]
    assert errors[0] < 1e-20 and errors[2] < 1e-20
    assert_allclose(tuned[0].terms[0].consts.max(), 1.3, rtol=1e-8)
    assert tuned[1].terms[0].equals(parse("x2")[0])


@pytest.mark.parametrize("const_range", [(-2.0, 2.0), None])
@pytest.mark.parametrize("functions", [("mul",), ("sin",), ARITHMETIC, ("add", "exp", "max")])
def test_variants_are_valid_and_keep_to_the_function_set(functions, const_range):
    source = breeder(functions, const_range=const_range)
    rows = random_rows(30)
    mutator = Mutation(problem(rows, source=source), Effort(n_variants=40))
    parents, seen = sums([], ["x0"], ["x1", "x2"]), set()
    for _ in range(6):
        variants = mutator.variants_of(parents, source)
        assert len(variants) == 41 * len(parents)
        for term in variants.terms:
            heights = np.cumsum([1 - op.arity(code) for code in term.codes.tolist()])
            assert heights.min() == heights[-1] == 1 and np.isfinite(term.consts).all()
            seen |= set(term.codes.tolist())
        small = np.flatnonzero((variants.members >= 0).sum(axis=1) < 5)
        parents = variants.take(small[:: len(small) // 5])
    needed = {op.CODES[name] for name in functions} | {~0, ~1, ~2}
    assert needed <= seen <= needed | ({op.CONST} if const_range else set())


def test_numbers_in_equal_subtrees_are_tuned_as_one_and_simple_ones_not_at_all():
    X = random_rows(64).X
    rows = Rows(X, 5 * X[:, 2] ** 1.8 / (X[:, 2] ** 1.8 + 4.2) + X[:, 1] ** 0.52)
    start = sums(["x2**1.6/(x2**1.6 + 3.3)", "x1**0.5"], intercept=False)
    assert costs(rows, start)[0, FITTED] == 4
    first, second = problem(rows).tuned(start, 20)[0].terms
    assert first.consts[1] == first.consts[4] == pytest.approx(1.8, rel=0.1)
    assert second.consts[1] == 0.5


def test_a_shift_far_from_zero_is_tuned():
    X = 1.7e9 + np.linspace(0, 1000, 40)[:, None] * np.ones(3)
    rows = Rows(X, np.exp(-(((X[:, 0] - 1_700_000_480) / 90) ** 2)))
    tuned = problem(rows).tuned(sums(["exp(-1e-4*(x0 - 1700000440.1)**2)"]), 25)
    assert tuned[0].terms[0].consts.max() == pytest.approx(1_700_000_480, abs=1e-3)


@pytest.mark.parametrize(
    ("plain", "dearer"),
    [
        ("sin(1.3*x2)", "sin(351768.3*x2)"),
        ("x2**1.5", "exp(sqrt(x2))"),
        ("x1*x2", "max(x1, x2)"),
        ("sqrt(x2 + 0.01)", "sqrt(x2 - 1.91)"),
        ("exp(-0.7*x2)", "0.5**x2"),
    ],
)
def test_an_odd_term_costs_more(plain, dearer):
    cheap, dear = costs(random_rows(30), sums([plain], [dearer]))[:, AS_LAW]
    assert cheap < dear


@pytest.mark.parametrize(
    ("term", "n_numbers"),
    [
        ("sin(0.5061*x0 + 0.5061)", 2),
        ("0.7*x0/(x1 + 0.7)", 2),
        ("exp(0.7*x0)*exp(0.7*x1)", 2),
        ("(x0 + 0.7)/(x1 + (x0 + 0.7))", 1),
        ("exp(0.7*x0)/(1 + exp(0.7*x0))", 1),
    ],
)
def test_two_numbers_are_one_only_where_the_form_says_so(term, n_numbers):
    assert costs(random_rows(30), sums([term], intercept=False))[0, FITTED] == n_numbers + 1


@pytest.mark.parametrize(("origin", "is_charged"), [(0, True), (1e6, False)])
def test_a_cancelling_intercept_costs_digits_unless_a_feature_needs_it(origin, is_charged):
    rows = random_rows(200)
    rows = Rows(rows.X + np.array([0, origin, 0]), 2 * rows.X[:, 0] + rows.centred)
    models = sums(["x0 + 1.3"], ["x0 + 100000.3"])
    near, far = problem(rows).assess(models, untimed).score
    assert far > near + 10 if is_charged else far == pytest.approx(near, abs=0.1)


def test_a_formula_needs_rows_to_spare():
    rows = random_rows(6)
    scores = problem(rows).assess(sums(TERMS[:3], TERMS[:4]), untimed).score
    assert np.isfinite(scores[0]) and scores[1] == np.inf


def test_copies_of_the_rows_are_no_further_evidence():
    rows, models = random_rows(30, weighted=False), sums(TERMS[:1], TERMS[:2], TERMS[:3])
    once, often = (
        problem(rows.take(np.arange(n) % 30)).assess(models, untimed) for n in (30, 3000)
    )
    assert_allclose(np.diff(often.score), np.diff(once.score), atol=4)


def test_weights_follow_the_loss_as_the_working_problem_follows_the_model():
    rows, near = random_rows(300), None
    for _ in range(6):
        model = Archive.of(problem(rows, "quantile", near), sums(TERMS[:2])).model(1)
        near = expression(model.tree).predict(rows.X)
    A, loss = design(TERMS[:2], rows.X, False), make_loss("quantile", quantile=0.8)
    best = QuantileRegressor(quantile=0.8, alpha=0).fit(A, rows.y, rows.weights).predict(A)
    assert loss(rows.y, near, rows.weights) < 1.005 * loss(rows.y, best, rows.weights)


@pytest.mark.parametrize("intercept", [None, 4.0])
def test_a_sum_takes_the_numbers_of_its_own_tree(intercept):
    model = SumModel(list(parse("x0 + 2", "x1", "sin(3*x2)")), np.array([1.5, -2, 3]), intercept)
    doubled = model.tree._replace(consts=2 * model.tree.consts)
    assert model.with_constants(doubled).tree.equals(doubled)


def test_the_weights_are_refitted_on_every_row():
    rows, terms = random_rows(40_000), TERMS[:2]
    model = refitted(SumModel(list(parse(*terms)), np.ones(2) / 2, 3.0), Objective(rows), Engine())
    expected = least_squares(design(terms, rows.X), rows.y, rows.weights)
    assert_allclose([*model.weights, model.intercept], expected, rtol=1e-8)


def test_the_archive_holds_a_few_of_each_size_and_its_best_score_never_rises():
    model = SymbolicRegressor(
        generations=15, max_size=30, noise="constant", patience=None, random_state=0
    )
    X, y = make_data()
    archives = watch(model, lambda search: (search.archive.results, search.members()[0]), X, y)
    for results, formulas in archives:
        assert np.bincount(results.sizes).max() <= 2 * 3 + N_RIVALS and results.sizes.max() <= 30
        assert_array_equal(results.sizes, formulas.sizes)
    best = [results.score.min() for results, _ in archives]
    assert np.diff(best).max() <= 0 and best[-1] < best[0]
    results, formulas = archives[-1]
    errors = [np.sqrt(np.mean((expression(f).predict(X) - y) ** 2)) for f in formulas]
    # A member with a ridge term is judged with rows left out, which can only look worse.
    is_same = np.isclose(results.loss, errors, rtol=1e-6)
    assert is_same.mean() > 0.5 and (is_same | (results.loss > errors)).all()


def test_the_best_cuts_are_those_of_trying_every_one():
    rng = np.random.default_rng(0)
    x, factor, residuals = rng.integers(0, 25, 60) / 3, *rng.normal(size=(2, 60))
    factor, order = factor / np.linalg.norm(factor), np.argsort(x).astype(np.int32)
    gains, cuts = np.zeros((1, 2)), np.zeros((1, 2), np.int64)
    pairs = np.zeros((1, 2), np.int64)
    best_cuts(factor[None], residuals, order[None], x[order][None], pairs, 6, gains, cuts)

    def gain(column):
        explained = [np.column_stack(c) for c in ([factor], [factor, factor * column])]
        return -np.diff([np.linalg.lstsq(A, residuals, rcond=None)[1][0] for A in explained])[0]

    knots = [t for t in np.unique(x) if 6 <= (x < t).sum() <= 54]
    for kind, shape in enumerate([lambda t: x < t, lambda t: np.minimum(x - t, 0)]):
        best = max(knots, key=lambda t, shape=shape: gain(shape(t)))
        assert (cuts[0, kind], gains[0, kind]) == (
            (x < best).sum(),
            pytest.approx(gain(shape(best))),
        )


def test_a_telling_sample_keeps_rare_rows_and_is_unbiased():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=20_000), np.arange(20_000) < 5])
    rows = Rows(X, rng.lognormal(0, 1.5, 20_000), rng.uniform(0.5, 2, 20_000))
    samples = [telling_sample(rows, rows.centred, 500, rng) for _ in range(60)]
    assert all(s.X[:, 1].sum() == 5 and s.y.max() == rows.y.max() for s in samples)
    assert np.mean([len(s) for s in samples]) == pytest.approx(500, rel=0.05)
    assert np.mean([s.mean for s in samples]) == pytest.approx(rows.mean, rel=0.02)


def test_damped_steps_solve_the_normal_equations():
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(3, 20, 5)) * [1e-6, 1, 1e4, 3, 1]
    normal = np.ascontiguousarray(np.einsum("mri,mrj->mij", slopes, slopes)[:, :4])
    damping, steps = np.array([0, 1e-3, 10]), np.empty((3, 4))
    solve_damped(normal, damping, np.empty((5, 5)), steps)
    for equations, factor, step in zip(normal, damping, steps, strict=True):
        matrix = equations[:, :4] + factor * np.diag(np.diag(equations))
        assert_allclose(step, np.linalg.solve(matrix, equations[:, 4]), rtol=1e-8)


@pytest.mark.slow
def test_a_threshold_is_printed_with_the_digits_that_the_rows_decide():
    formulas = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.uniform(0, 10, (200, 1))
        y = X[:, 0] + 5 * (X[:, 0] > 4.3217) + rng.normal(0, 0.2, 200)
        formulas.append(
            str(SymbolicRegressor(generations=10, random_state=0).fit(X, y).expression_)
        )
    assert sum(bool(re.search(r"x0 [<>] 4\.\d{1,3}\)", own)) for own in formulas) >= 2, formulas


def test_the_prior_does_not_depend_on_max_size():
    rules, models = rules_for(random_rows(2000)), sums(TERMS[:4])
    assert_array_equal(
        *(DescriptionLength(replace(rules, max_size=n)).costs(models) for n in (64, 512))
    )


def test_tuning_reaches_the_minimum_that_scipy_finds():
    rows = random_rows(80)
    rows = Rows(rows.X, 2 * np.exp(-0.8 * rows.X[:, 2]) + 0.05 * rows.X[:, 0] ** 3, rows.weights)
    tuned = problem(rows).tuned(sums(["x1", "exp(-0.6*x2)"]), 30)[0].terms[1].consts[0]

    def error(rate):
        A = design(["x1", f"exp({rate:.17g}*x2)"], rows.X)
        return rows.weights @ (rows.y - A @ least_squares(A, rows.y, rows.weights)) ** 2

    assert error(tuned) <= minimize_scalar(error, (-1, -0.6)).fun * (1 + 1e-8)


def test_tuning_runs_a_users_primitive_and_passes_on_its_error():
    X = random_rows(40).X
    rows, code = Rows(X, np.hypot(X[:, 0], 1.7 * X[:, 1])), op.primitive_code(0, 2)
    term = Tree(np.array([~0, op.CONST, ~1, op.MUL, code], np.int32), np.array([0, 1.3, 0, 0, 0]))
    models = rules_for(rows).packed([Skeleton([term], False)])
    tuned = problem(rows, engine=Engine((Primitive("hypot", np.hypot, 2),))).tuned(models, 20)
    assert tuned.terms.consts[1] == pytest.approx(1.7)

    def fails_on_many(a, b):
        if len(a) > 32:
            raise KeyboardInterrupt
        return a + b

    with pytest.raises(KeyboardInterrupt):
        problem(rows, engine=Engine((Primitive("f", fails_on_many, 2),))).tuned(models, 5)


def test_rows_that_average_over_points_are_fitted_and_tuned_as_those_averages():
    X, rng = random_rows(90).X, np.random.default_rng(0)
    band, starts = rng.random((20, 7)), np.arange(20) * 4
    matrix = np.zeros((20, 90))
    for row, start in enumerate(starts):
        matrix[row, start : start + 7] = band[row]
    rows = Rows(X[starts], matrix @ (3 * np.exp(-0.8 * X[:, 2]) + 2))
    averaged = replace(problem(rows), points=Points(Engine(), X, X[:0], matrix))
    fit = averaged.fitter.fit(
        averaged.tuned(sums(["exp(-0.6*x2)", "x0/x0"], intercept=False), 20), untimed
    )
    assert_allclose(fit.weights[0, 1:3], [3, 2])


@pytest.mark.parametrize("term", ["sqrt(x0 - x1)**2", "x2*((1e-15*x0 + 1) - 1)"])
def test_finishing_never_trades_the_fit_for_a_shorter_spelling(term):
    X = random_rows(60).X
    rows = Rows(X, design([term], X, False)[:, 0])
    whole = problem(rows, source=breeder((*ARITHMETIC, "sqrt", "square")))
    model = Archive.of(whole, sums([term], intercept=False)).model(1)
    found = Finisher(whole, Tidier(whole.rules.codes, X, ()), rows, Budget(), "constant").finish(
        model, True
    )
    assert found.is_exact
    assert_allclose(expression(found.tree).predict(X), rows.y, rtol=1e-9)


def test_a_sum_is_parted_as_it_is_written():
    total = parse("2*x0 - (x1*x2 - 3*sin(x0)) + 4")[0]
    X = random_rows(9).X
    assert_allclose(
        sum(expression(s).predict(X) for s in summands_of(total)), expression(total).predict(X)
    )
    terms, has_intercept = as_written(total)
    assert [str(expression(term)) for term in terms] == ["x0", "x1*x2", "sin(x0)"] and has_intercept


class Offering(Proposer):
    """Offers one term after another, at a given cost."""

    shares = 1.0, 1.0

    def __init__(self, terms, work):
        self.terms, self.work, self.n_turns = terms, work, 0

    def propose(self, archive, turn):
        turn.count(self.work)
        self.n_turns += 1
        return sums([self.terms(self.n_turns)])


def test_turns_go_by_work_and_by_gain():
    X = random_rows(50).X
    archive = Archive.of(problem(Rows(X, X[:, 2] ** 3.3)))
    idle, dear = Offering(lambda _: "x0", 1), Offering(lambda _: "x1", 4)
    gaining = Offering(lambda turn: f"x2**{3.3 - 0.9**turn}", 1)
    schedule, turn = Schedule([idle, dear, gaining]), Turn(breeder(), Budget())
    gains = [schedule.advance(archive, turn) for _ in range(30)]
    assert min(gains) > 0 and gaining.n_turns > 2.5 * idle.n_turns
    assert idle.n_turns == pytest.approx(4 * dear.n_turns, rel=0.25)
