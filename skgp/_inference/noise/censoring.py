"""Censoring: of some rows it is only known that the true value lies beyond ``y``.

That is the Tobit model. With ``z = (y - mean)/sd``, a row that was observed has the Gaussian
density, and one censored on the side s (-1 for "at or below") has the probability ``Phi(-s*z)``.
See Tobin, "Estimation of relationships for limited dependent variables".
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ..._engine.rows import Rows
from ..._losses import LogSquared, Loss, Squared, Working

_NEWTON_STEPS = 30
# A row far beyond its limit keeps this much weight, which shortens a step and moves no optimum.
_LEAST_CURVATURE = 1e-8
# The least scale, as a share of the target's range. Exact rows would leave the likelihood no top.
_LEAST_SCALE = 1e-9


class Limits(NamedTuple):
    """The values of the target that stand for "at or below", and for "at or above"."""

    below: np.ndarray
    above: np.ndarray

    def sides(self, y: np.ndarray) -> np.ndarray:
        return np.isin(y, self.above) * 1.0 - np.isin(y, self.below)


def marked(y: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, Limits]:
    """A target whose values alone tell the censored rows, in any sample of the rows.

    A limit that another kind of row shares is moved outward by its last bit.
    """
    y = y.copy()
    for side in -1, 1:
        while (is_shared := (sides == side) & np.isin(y, y[sides != side])).any():
            y[is_shared] = np.nextafter(y[is_shared], side * np.inf)
    return y, Limits(np.unique(y[sides < 0]), np.unique(y[sides > 0]))


def scores_of(z: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and second derivatives of minus the log-likelihood by z.

    The first is the expected true z, which for a censored row is the inverse Mills ratio.
    """
    at = np.flatnonzero(sides)
    margins = -sides[at] * z[..., at]
    mills = np.sqrt(2 / np.pi) / special.erfcx(-margins / np.sqrt(2))
    scores = z.copy()
    scores[..., at] = sides[at] * mills
    curvatures = np.ones(z.shape)
    curvatures[..., at] = np.clip(mills * (mills + margins), _LEAST_CURVATURE, 1.0)
    return scores, curvatures


def deviances_of(z: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Minus twice the log-likelihood, without the observed rows' ``log(2*pi*sd**2)``."""
    at = np.flatnonzero(sides)
    deviances = z**2
    deviances[..., at] = -2 * special.log_ndtr(-sides[at] * z[..., at])
    return deviances


def best_scale(residuals: np.ndarray, sides: np.ndarray, least: float = 1e-150) -> np.ndarray:
    """Of each row of residuals, by Newton's method on 1/scale, in which it is concave (Olsen)."""
    n_observed = max(1, int(np.count_nonzero(sides == 0)))
    squares = (residuals[..., sides == 0] ** 2).sum(axis=-1, keepdims=True) + n_observed * least**2
    censored = residuals[..., sides != 0]
    sides = sides[sides != 0]
    misses = (np.maximum(sides * censored, 0) ** 2).sum(axis=-1, keepdims=True)
    scale = np.sqrt((squares + misses) / n_observed)
    for _ in range(_NEWTON_STEPS):
        z = censored / scale
        scores, curvatures = scores_of(z, sides)
        gradient = n_observed - squares / scale**2 - (scores * z).sum(axis=-1, keepdims=True)
        in_play = np.where(curvatures > _LEAST_CURVATURE, curvatures * z**2, 0.0)
        step = gradient / (n_observed + squares / scale**2 + in_play.sum(axis=-1, keepdims=True))
        scale = scale / (1 + np.maximum(step, -0.9))
        if not (np.abs(step) > 1e-7).any():
            break
    return scale


def profile_deviance(residuals: np.ndarray, sides: np.ndarray, least: float = 1e-150) -> np.ndarray:
    """At the best scale. Without censored rows it is ``n*log(mean(residuals**2))``."""
    scale = best_scale(residuals, sides, least)
    deviances = deviances_of(residuals / scale, sides).sum(axis=-1)
    return deviances + np.count_nonzero(sides == 0) * (2 * np.log(scale[..., 0]) - 1)


@dataclass(frozen=True, eq=False)
class Censored(Loss):
    """The Tobit likelihood, of the target or of its logarithm. Weights are precisions.

    Its value is ``exp(deviance/n)``, which the score reads as it does a mean square.
    """

    limits: Limits
    uncensored: Squared | LogSquared = field(default_factory=Squared)
    # That of a row of the mean weight, in ``_residuals``' unit. None is for the likeliest.
    scale: float | None = None
    power = 1

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        residuals = self._residuals(y, y_pred, weights)
        sides = self.limits.sides(y)
        if self.scale is not None:
            return deviances_of(residuals / self.scale, sides).mean(axis=-1)
        return np.exp(profile_deviance(residuals, sides, _LEAST_SCALE) / len(y))

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """Newton's step on the means, with the scale held."""
        if self._is_logarithmic:
            sums = np.where(sums > 0, sums, y)
        scale = self.scale_at(y, sums, weights)
        z = self._residuals(y, sums, weights) / scale
        scores, curvatures = scores_of(z, self.limits.sides(y))
        steps = scores / curvatures * scale * self._unit(y) / np.sqrt(weights / weights.mean())
        target = sums * np.exp(steps) if self._is_logarithmic else sums + steps
        return self.uncensored.working(target, sums, weights * curvatures)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        constant = self.uncensored.best_constant(y, weights)
        for _ in range(_NEWTON_STEPS):
            working = self.working(y, np.full(len(y), constant), weights)
            constant = float(np.average(working.target, weights=working.weights))
        return constant

    def rounding(self, y_rounding: float) -> float:
        return -np.inf

    def check_domain(self, y: np.ndarray) -> None:
        self.uncensored.check_domain(y)

    def scale_at(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.scale is not None:
            return np.full(1, self.scale)
        return best_scale(self._residuals(y, means, weights), self.limits.sides(y), _LEAST_SCALE)

    def deviations(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each row's target, or of its logarithm."""
        return self.scale_at(y, means, weights) * self._unit(y) / np.sqrt(weights / weights.mean())

    def with_sigma_of(self, rows: Rows) -> Self:
        if rows.sigma is None:
            return self
        sigma = rows.sigma / self._unit(rows.y)
        return replace(self, scale=float(np.sqrt(rows.weights @ sigma**2)))

    @property
    def _is_logarithmic(self) -> bool:
        return isinstance(self.uncensored, LogSquared)

    def _unit(self, y: np.ndarray) -> float:
        return 1.0 if self._is_logarithmic else float(np.ptp(y)) or 1.0

    def _residuals(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        errors = np.log(y / means) if self._is_logarithmic else (y - means) / self._unit(y)
        return errors * np.sqrt(weights / weights.mean())


def censored_loss(loss: Loss, limits: Limits) -> Censored:
    assert isinstance(loss, Squared | LogSquared)
    return Censored(limits, loss)
