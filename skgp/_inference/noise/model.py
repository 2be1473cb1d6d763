"""The one model of the noise, which the search, the last fit and the intervals share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from .clusters import SharedError
from .correlation import AR1, Correlation
from .families import Family, Gaussian
from .outliers import Outliers
from .variance import Sides, VarianceFunction, fit_variance_function

_MAX_REWEIGHTINGS = 6

Fit = TypeVar("Fit")


class RandomEffects(NamedTuple):
    """Symbols whose values by label are drawn from a Gaussian each. See ``mixed.py``."""

    symbols: tuple[int, ...]
    # The deviation of each, over that of the weighted residuals.
    ratios: np.ndarray | None = None
    # By name, once the last fit has them.
    variances: dict[str, float] | None = None


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """``sd[i] = scale * variance.deviations(mean[i]) * outlier[i] / sqrt(weight[i])``.

    Each part is absent by default, which leaves independent Gaussian noise of one size.
    """

    family: Family = field(default_factory=Gaussian)
    variance: VarianceFunction = field(default_factory=VarianceFunction)
    correlation: Correlation | None = None
    outliers: Outliers | None = None
    random_effects: RandomEffects | None = None

    # The last fit estimates it, for a row of the median weight.
    scale: float = np.nan
    # Whether the user gave each row's deviation; and whether that, or the family, sets the scale.
    has_sigma: bool = False
    is_scale_known: bool = False
    # Whether the features had deviations too; and how many rows were censored.
    has_sigma_X: bool = False
    n_censored: int = 0
    # Pearson's chi-squared for each degree of freedom, where the scale could be known.
    dispersion: float = np.nan

    # Allowances that only the judgement of a search makes: see ``report/judgement.py``.
    # The effective sample size, as a share of the rows.
    effective_share: float = 1.0
    # An error that no formula gets credit for shrinking, as a share of the target's variance.
    extra_variance: float = 0.0
    # The outputs of a formula that leaves a few rows far out. Gains over it count as a robust
    # score statistic.
    baseline: np.ndarray | None = None
    shared_error: SharedError | None = None

    @property
    def kind(self) -> str:
        """As ``noise_`` names it."""
        return self.family.kind if self.family.has_variance else self.variance.kind

    @property
    def n_parameters(self) -> int:
        """Those that an information criterion counts."""
        n_components = len(self.random_effects.symbols) if self.random_effects else 0
        if self.has_sigma and self.family.has_profile:
            return n_components
        of_variance = self.variance.n_parameters * (not self.family.has_variance)
        return self.family.has_scale + of_variance + n_components

    @property
    def is_homoscedastic(self) -> bool:
        """Beyond what the family says."""
        return not self.variance.power and self.outliers is None

    def weights(self, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The weights of IRLS: each row's own over its variance, beyond what the family says."""
        deviations = self.variance.deviations(means)
        if self.outliers is not None:
            deviations = deviations * self.outliers.deviations(len(means))
        return weights * (deviations.min() / deviations) ** 2

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        """Of an ordinary row of weight 1, over the scale."""
        source = self.family if self.family.has_variance else self.variance
        return source.deviations(outputs)

    def whiten(self, residuals: np.ndarray) -> np.ndarray:
        """What is left of weighted residuals once any correlation is taken out."""
        if self.shared_error is not None:
            return self.shared_error.whiten(residuals)
        is_serial = isinstance(self.correlation, AR1)
        return self.correlation.whiten(residuals) if is_serial else residuals  # type: ignore[union-attr]

    def reestimated(
        self,
        kind: str,
        y: np.ndarray,
        means: np.ndarray,
        residuals: np.ndarray,
        is_final: bool = False,
        sides: Sides = None,
    ) -> Self:
        """With the variance function of that ``kind`` which the residuals show."""
        variance = fit_variance_function(kind, y, means, residuals, is_final, sides)
        return replace(self, variance=variance)

    def for_last_fit(self) -> "NoiseModel":
        """Outliers and correlation choose the formula, but the user's loss sets its numbers."""
        return replace(self, correlation=None, outliers=None, shared_error=None)


def irls(
    fit: Fit,
    estimate: Callable[[Fit], Sequence[NoiseModel]],
    refit: Callable[[Fit, Sequence[NoiseModel]], Fit],
) -> Iterator[tuple[Fit, Sequence[NoiseModel]]]:
    """Iteratively reweighted least squares: each fit, with the noise of each of its responses.

    It ends when the residuals show variance functions that have been tried. See Carroll and
    Ruppert, "Transformation and Weighting in Regression", on generalised least squares.
    """
    tried = []
    for _ in range(_MAX_REWEIGHTINGS):
        noises = estimate(fit)
        shapes = [(noise.variance.power, round(noise.variance.floor, 3)) for noise in noises]
        if shapes in tried:
            return
        tried.append(shapes)
        fit = refit(fit, noises)
        yield fit, noises
