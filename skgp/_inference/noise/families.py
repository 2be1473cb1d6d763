"""The distribution that each loss stands for: its deviance, its likelihood and its IRLS step."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from ... import _losses as losses
from ..jacobian import norms
from .censoring import Censored
from .variance import VarianceFunction, relative_to

# The roots of the working weights, and the working residuals.
WorkingResiduals = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Family:
    """Outputs are the formula's own: the mean, or else the log-odds.

    In ``log_likelihood``, ``weights`` are those of one of a row's ``repeats``.
    """

    name: ClassVar[str]
    # Whether a deviance is smooth and follows a chi-squared law, so that it can be profiled.
    has_profile: ClassVar[bool] = True
    # Whether it has a variance function of its own.
    has_variance: ClassVar[bool] = False
    # Whether its likelihood has a scale to estimate.
    has_scale: ClassVar[bool] = True

    @property
    def kind(self) -> str:
        """As ``noise_`` names it, if it ``has_variance``."""
        return self.name

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        """Of ``residuals``, over the scale, if it ``has_variance``."""
        raise NotImplementedError

    def residuals(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return y - outputs

    def working(
        self,
        loss: losses.Loss,
        y: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        deviations: np.ndarray,
    ) -> WorkingResiduals:
        """Of the least squares that moves as an M-estimator does, if it lacks a profile."""
        raise NotImplementedError

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return ((y - outputs) / deviations) ** 2

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float | None:
        return None


class Gaussian(Family):
    name = "gaussian"

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        """At the likeliest scale."""
        roots = np.sqrt(weights)
        n = repeats.sum()
        scale = norms((y - outputs) * roots * np.sqrt(repeats / n))
        return float(repeats @ np.log(roots) - n * (np.log(scale) + (1 + np.log(2 * np.pi)) / 2))


class PoissonFamily(Family):
    name = "poisson"
    has_variance = True
    has_scale = False

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return np.sqrt(VarianceFunction(1.0).deviations(outputs))

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(y, outputs)

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        """The weights are exposures."""
        counts = y * weights
        means = outputs * weights
        terms = special.xlogy(counts, means) - means - special.gammaln(counts + 1)
        return float(repeats @ terms)


class GammaFamily(Family):
    name = "gamma"
    has_variance = True

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(outputs), 1e-300)

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        excess = (y - outputs) / outputs
        return 2 * (excess - np.log1p(excess))

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        """As in R, the shape comes from the mean deviance."""
        shape = 1 / np.average(self.deviances(y, outputs, outputs), weights=weights * repeats)
        ratios = shape * y / outputs
        terms = shape * np.log(ratios) - ratios - np.log(y) - special.gammaln(shape)
        return float(weights * repeats @ terms)


class LogNormalFamily(Family):
    """``log(y)`` is Gaussian about ``log(outputs)``. Residuals are the working ones."""

    name = "lognormal"
    has_variance = True

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(outputs), 1e-300)

    def residuals(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.where(outputs > 0, outputs * np.log(y / outputs), y - outputs)

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return np.log(y / outputs) ** 2

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        of_logs = Gaussian().log_likelihood(np.log(y), np.log(outputs), weights, repeats)
        return float(of_logs - repeats @ np.log(y))


class ProportionFamily(Family):
    """The binomial law of successes over trials. Outputs are the probability itself."""

    name = "proportion"
    has_variance = True
    has_scale = False

    @property
    def kind(self) -> str:
        return "binomial"

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(outputs, 1e-100) * np.maximum(1 - outputs, 1e-16))

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return 2 * (special.rel_entr(y, outputs) + special.rel_entr(1 - y, 1 - outputs))

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        """The weights are trials."""
        successes = y * weights
        failures = weights - successes
        ways = -np.log1p(weights) - special.betaln(successes + 1, failures + 1)
        terms = ways + special.xlogy(successes, outputs) + special.xlog1py(failures, -outputs)
        return float(repeats @ terms)


@dataclass(frozen=True)
class TweedieFamily(Family):
    """The variance is the mean to ``power``. Its density has no closed form, and is left out."""

    power: float = 1.5

    name = "tweedie"
    has_variance = True

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return VarianceFunction(1.0).deviations(outputs) ** (self.power / 2)

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return losses.Tweedie(self.power).deviances(y, outputs)


class BinomialFamily(Family):
    """Residuals are the working ones of logistic regression, on the scale of the log-odds."""

    name = "binomial"
    has_variance = True
    has_scale = False

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return special.expit(outputs)

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        return 2 * np.cosh(np.clip(outputs, -200, 200) / 2)

    def residuals(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        signs = 2 * y - 1
        return signs * (1 + np.exp(np.clip(-signs * outputs, -200, 200)))

    def deviances(self, y: np.ndarray, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return 2 * np.logaddexp(0, (1 - 2 * y) * outputs)

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float:
        return float(weights * repeats @ self.deviances(y, outputs, outputs)) / -2


@dataclass(frozen=True)
class AsymmetricLaplace(Family):
    """See Koenker, "Quantile Regression", on the sparsity and on Hall and Sheather's bandwidth."""

    quantile: float = 0.5

    name = "quantile"
    has_profile = False

    def working(
        self,
        loss: losses.Loss,
        y: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        deviations: np.ndarray,
    ) -> WorkingResiduals:
        q = self.quantile
        scores = (y - outputs) / deviations
        # The fit passes through some rows, which say nothing about the density there.
        is_through = np.abs(scores) <= 1e-4 * np.abs(scores).mean()
        others = scores if is_through.mean() > 0.5 else scores[~is_through]
        z = special.ndtri(q)
        cubed = 1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1)) / len(y)
        bandwidth = cubed ** (1 / 3)
        ends = np.clip([q - bandwidth, q + bandwidth], 0, 1)
        sparsity = np.ptp(np.quantile(others, ends)) / np.ptp(ends) or np.abs(scores).mean()
        sides = np.where(is_through, 0.0, q - (scores < 0))
        return np.sqrt(weights / deviations), sides * sparsity * deviations

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> float | None:
        q = self.quantile
        scale = losses.Quantile(q)(y, outputs, weights * repeats)
        return float(repeats.sum() * (np.log(q * (1 - q)) - np.log(scale) - 1))


class RelativeMedian(AsymmetricLaplace):
    """Near its minimum the Canberra distance is the absolute error over the prediction."""

    log_likelihood = Family.log_likelihood

    def working(
        self,
        loss: losses.Loss,
        y: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        deviations: np.ndarray,
    ) -> WorkingResiduals:
        weights = weights / relative_to(outputs).deviations(outputs)
        return super().working(loss, y, outputs, weights, deviations)


class MEstimation(Family):
    """A loss that is known only by its working problem, which takes Newton's step."""

    name = "other"
    has_profile = False

    def working(
        self,
        loss: losses.Loss,
        y: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        deviations: np.ndarray,
    ) -> WorkingResiduals:
        working = loss.working(y, outputs, weights, 0.5)
        return np.sqrt(working.weights / working.weights.mean()), working.target - outputs


class HuberFamily(MEstimation):
    """Only the rows in the quadratic part of Huber's loss give it curvature."""

    name = "huber"

    def working(
        self,
        loss: losses.Loss,
        y: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        deviations: np.ndarray,
    ) -> WorkingResiduals:
        kept = loss.working(y, outputs, np.ones(len(y))).weights
        kept /= kept.max()
        return np.sqrt(weights), (y - outputs) * kept / np.mean(kept == 1)


FAMILIES: dict[type, Family] = {
    losses.Squared: Gaussian(),
    losses.Poisson: PoissonFamily(),
    losses.Gamma: GammaFamily(),
    losses.LogSquared: LogNormalFamily(),
    losses.Binomial: ProportionFamily(),
    losses.LogLoss: BinomialFamily(),
    losses.Absolute: AsymmetricLaplace(),
    losses.Canberra: RelativeMedian(),
    losses.Huber: HuberFamily(),
}


def family_of(loss: losses.Loss) -> Family:
    """A link is part of the formula, so a loss means the same with and without it."""
    if isinstance(loss, Censored):
        return family_of(loss.uncensored)
    if type(loss) is losses.Quantile:
        return AsymmetricLaplace(loss.quantile)
    deviance = getattr(loss, "deviance", loss)
    if isinstance(deviance, losses.Tweedie):
        return TweedieFamily(deviance.variance_power)
    return FAMILIES.get(type(deviance), MEstimation())
