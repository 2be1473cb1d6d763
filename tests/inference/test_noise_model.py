"""The model of the noise and its parts, against obvious references."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats

from skgp import _losses as losses
from skgp._inference.noise.correlation import AR1, autocorrelation
from skgp._inference.noise.families import family_of
from skgp._inference.noise.model import NoiseModel, irls
from skgp._inference.noise.outliers import Outliers, find_outliers
from skgp._inference.noise.variance import VarianceFunction

SEEDS = st.integers(0, 2**32 - 1)
MEANS = np.geomspace(0.1, 100, 2_000)


def shown(kind, deviations, seed=0, means=MEANS):
    residuals = deviations * np.random.default_rng(seed).normal(size=len(means))
    noise = NoiseModel().reestimated(kind, means + residuals, means, residuals, is_final=True)
    return noise, residuals


@given(SEEDS)
def test_a_weight_is_the_rows_own_over_its_variance(seed):
    rng = np.random.default_rng(seed)
    means, weights = rng.normal(size=6), rng.uniform(0.5, 2, 6)
    power, floor = rng.uniform(0.25, 1.5), rng.uniform(0, 1)
    outliers = Outliers(np.array([4, 1]), np.array([30.0, 7.0]))
    noise = NoiseModel(variance=VarianceFunction(power, floor, 2.0), outliers=outliers)
    variances = ((floor + np.abs(means / 2) ** power) * [1, 7, 1, 1, 30, 1]) ** 2
    products = noise.weights(weights, means) * variances / weights
    assert_allclose(products, products[0])


def test_the_default_is_independent_noise_of_one_size():
    noise, values = NoiseModel(), np.arange(1.0, 5)
    assert (noise.kind, noise.n_parameters, noise.is_homoscedastic) == ("constant", 1, True)
    assert_allclose(noise.weights(values, values), values)
    assert_allclose(noise.whiten(values), values)


@pytest.mark.parametrize(
    ("deviations", "kind", "n_parameters"),
    [(0 * MEANS + 1e-3, "constant", 1), (0.01 * MEANS, "relative", 1), (MEANS**0.6, "power", 2)],
)
def test_the_variance_function_is_the_plainest_that_fits(deviations, kind, n_parameters):
    noises = [shown("auto", deviations, seed)[0] for seed in range(10)]
    assert sum((n.kind, n.n_parameters) == (kind, n_parameters) for n in noises) >= 9


def test_the_power_is_that_of_the_highest_likelihood():
    noise, residuals = shown("power", 0.01 * MEANS**0.88)

    def deviance(logs):
        return -stats.norm.logpdf(residuals, scale=np.exp(logs[0]) * MEANS ** logs[1]).sum()

    best = optimize.minimize(deviance, [-4, 1], method="Nelder-Mead").x[1]
    assert noise.variance[:2] == pytest.approx((best, 0), abs=0.006)


def test_a_floor_is_counted_where_it_is_earned():
    noise, _ = shown("power", 0.01 * (MEANS + 3))
    assert noise.variance.floor > 0 and noise.n_parameters == 3


@pytest.mark.parametrize(
    ("loss", "has_sigma", "kind", "n_parameters"),
    [
        (losses.Squared(), True, "constant", 0),
        (losses.Poisson(), False, "poisson", 0),
        (losses.Gamma(), False, "gamma", 1),
        (losses.Quantile(0.8), False, "constant", 1),
    ],
)
def test_only_a_scale_that_is_estimated_is_counted(loss, has_sigma, kind, n_parameters):
    noise = NoiseModel(family_of(loss), has_sigma=has_sigma)
    assert (noise.kind, noise.n_parameters) == (kind, n_parameters)


@given(SEEDS, st.floats(0.01, 0.99))
def test_whitening_leaves_the_identity_for_a_covariance(seed, rho):
    order = np.random.default_rng(seed).permutation(7)
    covariance = np.empty((7, 7))
    covariance[np.ix_(order, order)] = linalg.toeplitz(rho ** np.arange(7))
    transform = NoiseModel(correlation=AR1(rho, order)).whiten(np.eye(7))
    assert_allclose(transform.T @ covariance @ transform, np.eye(7), atol=1e-9)


def test_autocorrelation_is_one_less_half_of_durbin_and_watsons_statistic():
    values = np.random.default_rng(0).normal(size=50).cumsum()
    values -= values.mean()
    assert autocorrelation(values) == pytest.approx(
        1 - (np.diff(values) ** 2).sum() / (values @ values) / 2
    )


@given(SEEDS)
def test_the_outliers_are_the_subset_of_the_shortest_description(seed):
    residuals = np.random.default_rng(seed).standard_cauchy(16)

    def length(rows):
        k, squares = len(rows), residuals**2
        rest = np.delete(squares, rows).mean()
        return (
            (16 - k) * np.log(rest)
            + np.log(squares[[*rows]]).sum()
            + 4 * k
            + 2 * np.log(comb(16, k))
        )

    subsets = (rows for k in range(3) for rows in combinations(range(16), k))
    # A residual of nearly zero is no outlier, however cheap it is to write.
    large = set(np.argsort(-np.abs(residuals))[:2].tolist())
    best = min((rows for rows in subsets if large.issuperset(rows)), key=length)
    assert sorted(find_outliers(residuals)[0].rows) == list(best)


def test_gross_outliers_cannot_mask_each_other_and_gaussian_noise_has_none():
    def gross(residuals):
        return find_outliers(residuals)[0].gross(residuals, len(residuals) - 2)

    draws = np.random.default_rng(0).normal(size=(200, 60))
    assert sum(len(gross(residuals).rows) for residuals in draws) <= 1
    found = gross(np.append(draws[0], [40, 41, 42]))
    assert found.rows.tolist() == [62, 61, 60]
    assert_allclose(found.distances, np.array([42, 41, 40]) / draws[0].std(), rtol=0.05)


def test_the_last_fit_keeps_the_variance_function_alone():
    judged = NoiseModel(
        variance=VarianceFunction(1.0),
        correlation=AR1(0.5, np.arange(3)),
        outliers=Outliers(np.array([0]), np.array([9.0])),
    )
    last = judged.for_last_fit()
    assert (last.variance, last.correlation, last.outliers) == (judged.variance, None, None)


def test_irls_ends_where_the_fit_and_its_weights_agree():
    y = 3 * MEANS + MEANS**0.7 * np.random.default_rng(0).normal(size=len(MEANS)) / 10

    def estimate(slope):
        means = slope * MEANS
        return [NoiseModel().reestimated("power", y, means, y - means, is_final=True)]

    def refit(slope, noises):
        weights = noises[0].weights(np.ones(len(y)), slope * MEANS)
        return (weights * MEANS) @ y / ((weights * MEANS) @ MEANS)

    *earlier, (slope, (noise,)) = irls(1.0, estimate, refit)
    assert earlier and slope == pytest.approx(3, rel=0.01)
    assert estimate(slope)[0].variance[:2] == noise.variance[:2]
    assert replace(noise, variance=estimate(1.0)[0].variance).variance != noise.variance
