"""Experiments as they are run, against the textbook's formulas written out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import config_context
from sklearn.model_selection import KFold, cross_validate

from skgp import FormulaRegressor, SymbolicRegressor

from .draws import in_most_draws

t = np.linspace(0, 10, 45)
TIMES = pd.DataFrame({"t": t})
DECAY = "a*exp(-k*t)"
decay = 10 * np.exp(-0.4 * t)

# Pearson's points, with York's weights.
PEARSON = np.array([[0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]]).T
PEARSON_Y = np.array([5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5])
YORK = {
    "sigma": np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5,
    "sigma_X": np.array([[1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]]).T ** -0.5,
}


def given(formula=DECAY, **settings):
    return FormulaRegressor(formula=formula, random_state=0, **settings)


def values(model, names=None):
    return np.array([model.constants_[name] for name in names or model.constants_])


def errors(model, names=None):
    return np.array([model.standard_errors_[name] for name in names or model.constants_])


def words(model):
    return " ".join(model.summary().split())


def likeliest(minus_log_likelihood, start):
    """The optimum, its errors by the observed information, and the log-likelihood."""
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 20_000}
    best = optimize.minimize(minus_log_likelihood, start, method="Nelder-Mead", options=options)
    steps = 1e-4 * np.eye(len(start))
    hessian = [
        [
            sum(
                i * j * minus_log_likelihood(best.x + i * a + j * b)
                for i in (-1, 1)
                for j in (-1, 1)
            )
            for a in steps
        ]
        for b in steps
    ]
    return best.x, np.sqrt(np.linalg.inv(np.array(hessian) / 4e-8).diagonal()), -best.fun


def subjects(rng, n_subjects=12):
    """Half of them get a treatment that does nothing."""
    subject = np.arange(n_subjects).repeat(6)
    times = np.tile([0.5, 1, 2, 4, 6, 9], n_subjects)
    X = pd.DataFrame({"t": times, "subject": [f"S{i}" for i in subject], "treated": subject % 2})
    heights = rng.normal(10, 1.5, n_subjects)[subject]
    return X, heights * (1 - np.exp(-0.5 * times)) + rng.normal(0, 0.3, len(times))


@in_most_draws
def test_even_scatter_keeps_the_numbers_of_plain_least_squares(rng):
    y = decay + 2 + rng.normal(0, 0.2, len(t))
    default, plain = (given(f"{DECAY} + c", **s).fit(TIMES, y) for s in ({}, {"noise": "constant"}))
    assert default.noise_ == "constant" and default.cluster_ is None
    assert_allclose([values(default), errors(default)], [values(plain), errors(plain)], rtol=1e-6)


@in_most_draws
def test_scatter_that_grows_with_the_value_is_seen_by_default(rng):
    y = decay * rng.normal(1, 0.1, len(t))
    default, told = (given(**s).fit(TIMES, y) for s in ({}, {"noise": "relative"}))
    assert default.noise_ in ("relative", "power")
    assert_allclose(errors(default), errors(told), rtol=0.3)


def test_lognormal_noise_is_least_squares_on_the_logarithms():
    y = decay * np.random.default_rng(0).lognormal(0, 0.5, len(t))
    model = given(noise="lognormal").fit(TIMES, y)
    line = given("log(a) - k*t", noise="constant").fit(TIMES, np.log(y))
    assert model.noise_ == "lognormal"
    assert_allclose([values(model), errors(model)], [values(line), errors(line)], rtol=1e-5)
    assert model.log_likelihood_ == pytest.approx(line.log_likelihood_ - np.log(y).sum())
    assert_allclose(*(m.confidence_intervals()["a"] for m in (model, line)), rtol=1e-3)
    assert (model.predict_interval(TIMES, 0.999) > 0).all()


def test_cluster_errors_are_those_of_bell_and_mccaffrey():
    rng = np.random.default_rng(0)
    subject = rng.integers(15, size=90)
    x = rng.normal(size=90) + rng.normal(size=15)[subject]
    y = rng.normal(1, 2, 15)[subject] + rng.normal(2, 1, 15)[subject] * x + rng.normal(0, 0.3, 90)
    model = given("a + b*x0", noise="constant", cluster=1).fit(np.column_stack([x, subject]), y)
    design = np.column_stack([np.ones(90), x])
    bread = np.linalg.inv(design.T @ design)
    residuals = y - design @ bread @ design.T @ y
    meat = np.zeros((2, 2))
    for rows in (subject == label for label in set(subject)):
        sizes, axes = np.linalg.eigh(np.eye(rows.sum()) - design[rows] @ bread @ design[rows].T)
        score = design[rows].T @ (axes / np.sqrt(sizes)) @ axes.T @ residuals[rows]
        meat += np.outer(score, score)
    assert model.cluster_ == 1
    assert_allclose(model.covariance_, bread @ meat @ bread, rtol=1e-6)


@pytest.mark.parametrize("subject_as", [str, lambda label: int(label[1:])])
def test_subjects_share_an_error_in_any_order_of_the_rows(subject_as):
    rng = np.random.default_rng(1)
    X, y = subjects(rng)
    X["subject"] = X["subject"].map(subject_as)
    order = rng.permutation(len(y))
    formula = "A[treated]*(1 - exp(-k*t))"
    model = given(formula).fit(X, y)
    shuffled = given(formula).fit(X.iloc[order], y[order])
    alone = given(formula, cluster=None).fit(X.iloc[order], y[order])
    assert (model.cluster_, shuffled.cluster_, alone.cluster_) == ("subject", "subject", None)
    gap, same, naive = (m.estimate("A[1] - A[0]") for m in (model, shuffled, alone))
    assert_allclose(gap, same, rtol=1e-3)
    assert gap.standard_error > 1.5 * naive.standard_error
    assert "cluster-robust, from 12 clusters" in words(model)


@in_most_draws
def test_labels_that_share_nothing_are_no_clusters(rng):
    X = TIMES.assign(day=rng.permutation(list("abcdefghi") * 5))
    assert given().fit(X, decay + rng.normal(0, 0.2, len(t))).cluster_ is None


@pytest.mark.parametrize("n_subjects", [10, 70])
def test_random_effects_have_the_marginal_likelihood_and_the_errors_of_gls(n_subjects):
    rng = np.random.default_rng(0)
    subject = np.append(np.arange(n_subjects), rng.integers(n_subjects, size=3 * n_subjects))
    x = rng.normal(size=len(subject))
    y = rng.normal(3, 2, n_subjects)[subject] + rng.normal(1, 1, n_subjects)[subject] * x
    y += 0.5 * (subject % 2) + rng.normal(0, 0.5, len(y))
    X = pd.DataFrame({"x": x, "subject": subject, "treated": subject % 2})
    formula = "a[subject] + b[subject]*x + d*treated"
    model = given(formula, random_effects=["a", "b"], noise="constant", cluster=None).fit(X, y)
    design = np.column_stack([np.ones(len(y)), x, subject % 2])

    def gls(log_variances):
        of_a, of_b, of_noise = np.exp(log_variances)
        V = (subject[:, None] == subject) * (of_a + of_b * np.outer(x, x)) + of_noise * np.eye(
            len(y)
        )
        weighted = np.linalg.solve(V, design)
        covariance = np.linalg.inv(design.T @ weighted)
        left = y - design @ (best := covariance @ weighted.T @ y)
        deviance = np.linalg.slogdet(2 * np.pi * V)[1] + left @ np.linalg.solve(V, left)
        return deviance / 2, best, covariance

    optimum = optimize.minimize(lambda logs: gls(logs)[0], np.zeros(3))
    _, best, covariance = gls(optimum.x)
    assert_allclose(values(model, "abd"), best, rtol=1e-3)
    assert_allclose(errors(model, "abd"), np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert_allclose(list(model.variance_components_.values()), np.exp(optimum.x[:2]), rtol=1e-2)
    assert model.aic_ == pytest.approx(2 * optimum.fun + 12, abs=1e-3)


def test_a_new_subject_gets_the_mean_and_a_wider_band():
    X, y = subjects(np.random.default_rng(0))
    model = given("a[subject]*(1 - exp(-k*t))", random_effects=["a"]).fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    rows = pd.DataFrame({"t": 1e3, "subject": ["S0", "new"], "treated": 0})
    assert_allclose(model.predict(rows), values(model, ["a[S0]", "a"]))
    known, new = np.diff(model.predict_interval(rows, 0.95, of="curve"))[:, 0] / 2
    spread = np.sqrt(model.variance_components_["a"] + model.standard_errors_["a"] ** 2)
    assert 1.96 < new / spread < 2.5 and 1.96 < known / model.standard_errors_["a[S0]"] < 2.5


@in_most_draws
def test_random_effects_serve_counts(rng):
    X, _ = subjects(rng, 30)
    levels = rng.normal(3, 0.5, 30)
    y = rng.poisson(np.exp(levels.repeat(6) - 0.2 * X["t"]))
    model = given("exp(a[subject] - k*t)", loss="poisson", random_effects=["a"]).fit(X, y)
    assert model.variance_components_["a"] == pytest.approx(levels.var(), rel=0.35)
    assert model.standard_errors_["a"] == pytest.approx(levels.std() / np.sqrt(30), rel=0.25)


def test_insects_dead_of_so_many_get_the_binomial_glm():
    """The rotenone assay of Finney, "Probit Analysis"."""
    X = pd.DataFrame({"dose": [10.2, 7.7, 5.1, 3.8, 2.6, 0]})
    total = np.array([50, 49, 46, 48, 50, 49])
    dead = np.array([44, 42, 24, 16, 6, 0])
    model = given("1/(1 + (e/dose)**b)", loss="binomial").fit(X, dead / total, total)
    assert_allclose([model.constants_["e"], model.standard_errors_["e"]], [4.83, 0.25], atol=0.005)
    expected = stats.binom.logpmf(dead, total, model.predict(X)).sum()
    assert model.noise_ == "binomial" and model.log_likelihood_ == pytest.approx(expected)
    for of in "curve", "observation":
        ends = model.predict_interval(X, 0.99, of=of)
        assert ends.min() >= 0 and ends.max() <= 1


@pytest.mark.parametrize(("trials", "spread"), [(1, 0), (20, 0), (20, 1)])
def test_proportions_get_logistic_regression_with_any_overdispersion(trials, spread):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.binomial(trials, special.expit(rng.normal(0.7 + 1.5 * x, spread))) / trials
    weights = np.full(len(y), trials)
    model = given("logistic(a*x0 + b)", loss="binomial").fit(x[:, None], y, weights)
    best, expected, _ = likeliest(
        lambda v: (
            -stats.binom.logpmf(np.rint(y * trials), trials, special.expit(v[0] * x + v[1])).sum()
        ),
        [1.0, 1.0],
    )
    means = model.predict(x[:, None])
    dispersion = trials * ((y - means) ** 2 / (means * (1 - means))).sum() / 198 if spread else 1
    assert_allclose([values(model), errors(model)], [best, expected * dispersion**0.5], rtol=1e-4)


@in_most_draws
def test_a_found_proportion_has_a_logit_link(rng):
    x = np.linspace(-3, 3, 25)[:, None]
    y = rng.binomial(40, special.expit(1.5 * x[:, 0] + 0.7)) / 40
    found = SymbolicRegressor(loss="binomial", generations=5, random_state=0).fit(x, y, 0 * y + 40)
    model = given("logistic(a*x0 + b)", loss="binomial").fit(x, y, 0 * y + 40)
    assert str(found.expression_).startswith("logistic(")
    assert found.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-2)


@pytest.mark.parametrize("noise", ["constant", "lognormal", "known"])
def test_censored_rows_get_the_tobit_likelihood(noise):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 60)
    z = np.clip(1 + 2 * x + rng.normal(0, 0.5, 60), 1.7, 2.9)
    sides = 1 * (z == 2.9) - (z == 1.7)
    # A row that was measured may have the value of a limit.
    sides[sides.argmin()] = 0

    def minus_log_likelihood(v):
        scale = 0.5 if noise == "known" else np.exp(v[2])
        law = stats.norm(v[0] + v[1] * x, scale)
        return -np.choose(sides + 1, [law.logcdf(z), law.logpdf(z), law.logsf(z)]).sum()

    best, expected, top = likeliest(
        minus_log_likelihood, [1.0, 2.0, -1.0][: 3 - (noise == "known")]
    )
    if noise == "lognormal":
        model = given("exp(a + b*x0)", noise=noise).fit(x[:, None], np.exp(z), censored=sides)
        top -= z[sides == 0].sum()
    else:
        sigma = 0.5 if noise == "known" else None
        model = given("a + b*x0", noise="constant").fit(x[:, None], z, censored=sides, sigma=sigma)
    assert_allclose([values(model), errors(model)], [best[:2], expected[:2]], rtol=1e-4)
    assert model.log_likelihood_ == pytest.approx(top)


@in_most_draws
def test_a_decay_under_a_limit_is_found_if_marked_and_no_law_if_not(rng):
    y = np.maximum(decay + rng.normal(0, 0.25, len(t)), 0.7)
    model = SymbolicRegressor(generations=8, random_state=0)
    model.fit(TIMES, y, censored=-1 * (y == 0.7))
    assert_allclose(model.predict(TIMES)[-10:], decay[-10:], atol=0.12)
    model.fit(TIMES, y)
    assert model.verdict_ != "law"
    assert f"{(y == 0.7).sum()} rows have the same target, 0.7" in words(model)


@in_most_draws
def test_censored_rows_do_not_hide_uneven_noise(rng):
    y = np.maximum(decay * rng.normal(1, 0.15, len(t)), 0.5)
    assert given().fit(TIMES, y, censored=-1 * (y == 0.5)).noise_ in ("relative", "power")


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_rounding_makes_no_pile(noise):
    y = np.round(decay * np.random.default_rng(0).normal(1, noise, len(t)))
    assert (y == 0).sum() > 8 and "the same target" not in words(given().fit(TIMES, y))


def test_errors_in_x_give_yorks_line():
    model = given("a + b*x0").fit(PEARSON, PEARSON_Y, **YORK)
    assert_allclose([values(model), errors(model)], [[5.4799, -0.4805], [0.295, 0.058]], atol=1e-4)
    found = SymbolicRegressor(generations=3, function_set=("add", "mul"), random_state=0)
    found.fit(PEARSON, PEARSON_Y, **YORK)
    assert_allclose(found.predict(PEARSON), model.predict(PEARSON), atol=0.02)


def test_errors_in_x_minimise_the_orthogonal_distances_to_a_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(t, 0.2)
    y = rng.normal(decay, 0.1)
    model = given("a*exp(-k*x0)").fit(x[:, None], y, sigma=0.1, sigma_X=0.2)

    def distances(v):
        return np.append((y - v[0] * np.exp(-v[1] * v[2:])) / 0.1, (x - v[2:]) / 0.2)

    best = optimize.least_squares(distances, [10, 0.4, *x], xtol=1e-14, ftol=1e-14)
    covariance = np.linalg.inv(best.jac.T @ best.jac)[:2, :2]
    assert_allclose(values(model), best.x[:2], rtol=1e-5)
    assert_allclose(model.covariance_, covariance, rtol=1e-3)


@pytest.mark.parametrize(
    "data", [{"censored": -1 * (t > 8)}, {"sigma": 1 + t, "sigma_X": TIMES / 9}]
)
def test_what_is_known_of_each_row_is_routed(data):
    y = decay + np.random.default_rng(0).normal(0, 0.2, len(t))
    splits = list(KFold(2, shuffle=True, random_state=0).split(t))
    with config_context(enable_metadata_routing=True):
        model = given().set_fit_request(**dict.fromkeys(data, True))
        folds = cross_validate(model, TIMES, y, cv=splits, params=data, return_estimator=True)
    rows = splits[0][0]
    part = {name: np.asarray(column)[rows] for name, column in data.items()}
    assert_allclose(
        errors(folds["estimator"][0]), errors(given().fit(TIMES.iloc[rows], y[rows], **part))
    )


def test_a_users_log_loss_gets_no_test_that_does_not_hold_for_it():
    def log_loss(y, p, weights):
        return -np.average(np.log(np.where(y > 0, p, 1 - p)), weights=weights)

    x = np.linspace(-3, 3, 6).repeat(8)
    # At each dose, as many successes as the curve says, spread evenly over its rows.
    y = np.tile([3, 7, 0, 4, 6, 1, 5, 2], 6) + 0.5 < 8 * special.expit(x)
    text = words(given("logistic(a*x0)", loss=log_loss).fit(x[:, None], y))
    assert "Lack of fit" not in text and "approximation" not in text


def test_the_summary_says_how_weights_were_read():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (300, 1))
    weights = rng.integers(1, 40, 300)
    line = 5 + 3 * x[:, 0]
    cases = {
        "precisions:": ("rmse", rng.normal(line, weights**-0.5)),
        "sampling weights": ("rmse", rng.normal(line)),
        "counts": ("rmse", rng.normal(line).round()),
        "the exposure": ("poisson", rng.poisson(line * weights) / weights),
        "the trials": ("binomial", rng.binomial(weights, line / 10) / weights),
    }
    for reading, (loss, y) in cases.items():
        model = given("a + b*x0", loss=loss)
        assert f"sample_weight was read as {reading}" in words(model.fit(x, y, weights))
    assert "sample_weight" not in words(model.fit(x, y))


BAD_DATA = [
    ({"loss": "binomial"}, {}, "a proportion from 0 to 1, but the target has 10"),
    ({"noise": "lognormal"}, {"y": decay - 1}, "needs a target that is positive"),
    ({"noise": "lognormal", "loss": "mae"}, {}, 'needs loss="rmse"'),
    ({"cluster": "nurse"}, {}, "'nurse' is no column of X"),
    ({"cluster": "site"}, {}, "needs two labels or more"),
    ({}, {"censored": np.ones(45)}, "Every row is censored"),
    ({}, {"censored": t > 5}, "do not say on which side"),
    ({}, {"censored": 2 * (t > 5)}, "but is 2 in row 23"),
    ({}, {"censored": [0, 1]}, r"has shape \(2,\)"),
    ({"loss": "huber"}, {"censored": 0 * t}, 'censored needs loss="rmse"'),
    ({}, {"sigma_X": 0.1}, "sigma_X needs sigma"),
    ({}, {"sigma": 1, "sigma_X": t}, "must have that of X"),
    ({}, {"sigma": 1, "sigma_X": -1}, "not negative"),
]


@pytest.mark.parametrize("estimator", [given, SymbolicRegressor])
@pytest.mark.parametrize(("settings", "data", "message"), BAD_DATA)
def test_bad_input_is_named(estimator, settings, data, message):
    with pytest.raises(ValueError, match=message):
        estimator(**settings).fit(**{"X": TIMES.assign(site="A"), "y": decay} | data)


@pytest.mark.parametrize(
    ("name", "message"),
    [("k", "does not go by label"), ("a", "has one label"), ("z", "no constant of the formula")],
)
def test_a_bad_random_effect_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        given("a[site]*exp(-k*t)", random_effects=[name]).fit(TIMES.assign(site="A"), decay)


@in_most_draws
def test_a_search_counts_subjects_and_not_their_rows(rng):
    X, y = subjects(rng)
    X["age"] = rng.uniform(20, 60, 12).repeat(6)
    order = rng.permutation(len(y))
    template = "(1 - exp(-k*t))*f(treated, age)"
    model = SymbolicRegressor(template=template, generations=3, random_state=0)
    model.fit(X.iloc[order], y[order])
    assert model.cluster_ == "subject" and model.parts_["f"].size == 1


def test_a_row_that_the_line_passes_through_by_chance_does_not_shrink_the_errors():
    X = np.arange(5.0)[:, None]
    y = [0.1, 2.1, 3.9, 6.2, 7.9]
    default, plain = (given("a*x0 + b", **s).fit(X, y) for s in ({}, {"noise": "constant"}))
    assert_allclose(errors(default), errors(plain))


@in_most_draws
def test_errors_in_x_put_no_pattern_into_replicates(rng):
    x = np.arange(6.0).repeat(10)
    y = rng.normal(1 + 2 * rng.normal(x, 0.1), 0.2)
    model = given("a + b*x0").fit(x[:, None], y, sigma=0.2, sigma_X=0.1)
    assert "approximation" not in words(model)


def test_random_effects_without_noise_have_the_variance_of_their_values():
    X, _ = subjects(np.random.default_rng(0))
    heights = np.arange(5.0, 17)
    model = given("a[subject]*exp(-k*t)", random_effects=["a"])
    model.fit(X, heights.repeat(6) * np.exp(-0.3 * X["t"]))
    assert model.variance_components_["a"] == pytest.approx(heights.var(), rel=1e-3)
