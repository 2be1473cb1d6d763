"""What each loss says about the noise: the pull of a row on the fit, and the likelihood."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from ... import _losses as losses
from ..._search.noise import Scatter
from .linear import norms


@dataclass(frozen=True)
class Family:
    """Least squares. Outputs are the formula's own: the mean, or else the log-odds."""

    loss: losses.Loss
    scatter: Scatter

    name: ClassVar = "gaussian"
    # Whether a deviance is smooth and follows a chi-squared law, so that it can be profiled.
    has_profile: ClassVar = True
    # Whether the loss itself says how the noise varies from row to row.
    knows_scatter: ClassVar = False

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def sizes(self, outputs: np.ndarray) -> np.ndarray:
        """The deviation of each row that the fit assumed, but for a common factor."""
        return self.scatter.sizes(outputs)

    def residuals(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return y - outputs

    def pulls(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The roots of weights and the residuals of least squares that moves as this fit does.

        None if the fit is such itself. ``shown`` is in proportion to the residuals' deviations.
        """
        return None

    def deviances(self, y: np.ndarray, outputs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return ((y - outputs) / sizes) ** 2

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> tuple[float, int] | None:
        """With how many numbers of the noise were fitted. ``weights`` are of a single repeat."""
        roots = np.sqrt(weights) / self.sizes(outputs)
        n = repeats.sum()
        level = norms((y - outputs) * roots * np.sqrt(repeats / n))
        value = repeats @ np.log(roots) - n * (np.log(level) + (1 + np.log(2 * np.pi)) / 2)
        return float(value), 1 + 2 * (self.scatter.kind == "power")


class Counts(Family):
    name = "poisson"
    knows_scatter = True

    def sizes(self, outputs: np.ndarray) -> np.ndarray:
        return np.sqrt(Scatter(1.0).sizes(outputs))

    def deviances(self, y: np.ndarray, outputs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(y, outputs)

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> tuple[float, int]:
        counts = y * weights
        means = outputs * weights
        each = special.xlogy(counts, means) - means - special.gammaln(counts + 1)
        return float(repeats @ each), 0


class Amounts(Family):
    name = "gamma"
    knows_scatter = True

    def sizes(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(outputs), 1e-300)

    def deviances(self, y: np.ndarray, outputs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        excess = (y - outputs) / outputs
        return 2 * (excess - np.log1p(excess))

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> tuple[float, int]:
        """As in R, the shape comes from the mean deviance."""
        shape = 1 / np.average(self.deviances(y, outputs, outputs), weights=weights * repeats)
        ratios = shape * y / outputs
        each = shape * np.log(ratios) - ratios - np.log(y) - special.gammaln(shape)
        return float(weights * repeats @ each), 1


class Classes(Family):
    name = "binomial"
    knows_scatter = True

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return special.expit(outputs)

    def sizes(self, outputs: np.ndarray) -> np.ndarray:
        return 2 * np.cosh(np.clip(outputs, -200, 200) / 2)

    def residuals(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        signs = 2 * y - 1
        return signs * (1 + np.exp(np.clip(-signs * outputs, -200, 200)))

    def deviances(self, y: np.ndarray, outputs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return 2 * np.logaddexp(0, (1 - 2 * y) * outputs)

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> tuple[float, int]:
        return float(weights * repeats @ self.deviances(y, outputs, outputs)) / -2, 0


class Quantiles(Family):
    """See Koenker, "Quantile Regression", on the sparsity and on Hall and Sheather's window."""

    name = "quantile"
    has_profile = False

    @property
    def share(self) -> float:
        return getattr(self.loss, "quantile", 0.5)

    def pulls(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        q = self.share
        scores = (y - outputs) / shown
        # The fit passes through some rows, which say nothing about the density there.
        is_through = np.abs(scores) <= 1e-4 * np.abs(scores).mean()
        others = scores if is_through.mean() > 0.5 else scores[~is_through]
        z = special.ndtri(q)
        window = (1.96**2 * 1.5 * np.exp(-z * z) / (2 * np.pi * (2 * z * z + 1)) / len(y)) ** (
            1 / 3
        )
        ends = np.clip([q - window, q + window], 0, 1)
        sparsity = np.ptp(np.quantile(others, ends)) / np.ptp(ends) or np.abs(scores).mean()
        sides = np.where(is_through, 0.0, q - (scores < 0))
        return np.sqrt(weights / shown), sides * sparsity * shown

    def log_likelihood(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, repeats: np.ndarray
    ) -> tuple[float, int] | None:
        """Of the asymmetric Laplace law, under which this loss is the likeliest fit."""
        q = self.share
        scale = losses.Quantile(q)(y, outputs, weights * repeats)
        return float(repeats.sum() * (np.log(q * (1 - q)) - np.log(scale) - 1)), 1


class RelativeMedian(Quantiles):
    """Near its minimum the Canberra distance is the absolute error over the prediction."""

    def pulls(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes = Scatter(1.0, 0.0, float(np.abs(outputs).max()) or 1.0).sizes(outputs)
        return super().pulls(y, outputs, weights / sizes, shown)

    def log_likelihood(self, *arrays: np.ndarray, **named: np.ndarray) -> None:
        return None


class AnyLoss(Family):
    """A loss that is known by its working problem, which takes Newton's step."""

    name = "other"
    has_profile = False

    def pulls(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        working = self.loss.working(y, outputs, weights, 0.5)
        return np.sqrt(working.weights / working.weights.mean()), working.target - outputs

    def log_likelihood(self, *arrays: np.ndarray, **named: np.ndarray) -> None:
        return None


class Bent(AnyLoss):
    """Huber's loss. Only the rows within its bend give it curvature."""

    name = "huber"

    def pulls(
        self, y: np.ndarray, outputs: np.ndarray, weights: np.ndarray, shown: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        kept = self.loss.working(y, outputs, np.ones(len(y))).weights
        kept /= kept.max()
        return np.sqrt(weights), (y - outputs) * kept / np.mean(kept == 1)


_FAMILIES: dict[type, type[Family]] = {
    losses.Squared: Family,
    losses.Poisson: Counts,
    losses.Gamma: Amounts,
    losses.LogLoss: Classes,
    losses.Absolute: Quantiles,
    losses.Quantile: Quantiles,
    losses.Canberra: RelativeMedian,
    losses.Huber: Bent,
}


def family_of(loss: losses.Loss, scatter: Scatter) -> Family:
    """A link is part of the formula, so a loss means the same with and without it."""
    kind = _FAMILIES.get(type(getattr(loss, "deviance", loss)), AnyLoss)
    return kind(loss.unlinked, scatter)
