"""A fit to censored rows near its minimum, from the observed information of the Tobit model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._losses import Loss
from .covariance import Covariance
from .linearised import LinearisedFit, Weighted, is_rounding
from .noise.censoring import Censored, deviances_of, scores_of


@dataclass(frozen=True)
class CensoredFit(LinearisedFit):
    """A row weighs by the curvature of its likelihood, and its residual is the expected one."""

    loss: Censored

    @property
    def trusts_noise(self) -> bool:
        return True

    @cached_property
    def sides(self) -> np.ndarray:
        return self.loss.limits.sides(self.rows.y)

    @property
    def n_censored(self) -> int:
        return int(np.count_nonzero(self.sides))

    @cached_property
    def is_exact(self) -> bool:
        errors = self.rows.y - self.outputs
        misses = np.where(self.sides * errors < 0, 0.0, errors)
        return is_rounding(misses * self._roots, self.rows.y, self._roots)

    @property
    def errors(self) -> np.ndarray:
        """For a censored row, the root of the expected square."""
        scores, _ = scores_of(self._z, self.sides)
        expected = np.sqrt(np.maximum(1 + self._z * scores, 0)) * self._deviations
        return np.where(self.sides, expected, self.rows.y - self.outputs)

    @cached_property
    def scale(self) -> float:
        return float(self._weighted_scale / self._working_deviations[0])

    @property
    def log_likelihood(self) -> float:
        of_density = np.log(2 * np.pi) + 2 * np.log(self._deviations)
        if self.family.name == "lognormal":
            of_density += 2 * np.log(self.rows.y / self.outputs)
        total = deviances_of(self._z, self.sides).sum() + of_density[self.sides == 0].sum()
        return float(total / -2)

    @property
    def profiled_loss(self) -> Loss:
        return replace(self.loss, scale=float(self.loss.scale_at(*self._at_fit)[0]))

    def deviances(self, outputs: np.ndarray) -> np.ndarray:
        squares = super().deviances(outputs)
        z = np.sign(self.rows.y - outputs) * np.sqrt(squares) / self._weighted_scale
        return deviances_of(z, self.sides) * self._weighted_scale**2

    def completed(self, covariance: Covariance) -> Covariance:
        """With the error of the scale, which under censoring moves the parameters."""
        if self.is_scale_known or self.is_exact:
            return covariance
        scores, curvatures = scores_of(self._z, self.sides)
        in_play = np.where(np.abs(scores) > 1e-8, self._z, 0.0)
        crossed = (scores + curvatures * in_play) / np.sqrt(curvatures)
        absorbed = crossed @ (crossed - self.span.projected_out(crossed[:, None])[:, 0])
        information = scores @ in_play + curvatures @ in_play**2 - absorbed
        column = self.span.step(crossed) * self._weighted_scale / np.sqrt(max(information, 1.0))
        df = min(covariance.df, len(self.rows) - self.n_censored - self.rank)
        return replace(
            covariance,
            factor=np.column_stack([column, covariance.factor]),
            undetermined=covariance.undetermined | (df < 1),
            df=df,
            lost_df=0 if covariance.allows_for_correlation else self.rank,
        )

    @property
    def _at_fit(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows.y, self.outputs, self.noise.weights(self.rows.weights, self.outputs)

    @cached_property
    def _deviations(self) -> np.ndarray:
        deviations = self.loss.deviations(*self._at_fit)
        return deviations * self.outputs if self.family.name == "lognormal" else deviations

    @cached_property
    def _z(self) -> np.ndarray:
        return self.family.residuals(self.rows.y, self.outputs) / self._deviations

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.sqrt(self.weights) / self.assumed_deviations

    @cached_property
    def _weighted_scale(self) -> float:
        return float(self._roots[0] * self._deviations[0])

    @cached_property
    def _pearson(self) -> Weighted:
        scores, curvatures = scores_of(self._z, self.sides)
        roots = self._roots * np.sqrt(curvatures)
        residuals = self._weighted_scale * scores / np.sqrt(curvatures)
        return Weighted(roots, residuals, self._span(roots))

    @cached_property
    def _working_deviations(self) -> np.ndarray:
        return self._roots * self.shown_deviations
