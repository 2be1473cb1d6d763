"""The losses, an object each. Solvers call their methods, and never ask which one they have."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Real
from statistics import NormalDist
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp, rel_entr

from ._kernels import arrays
from ._kernels.losses import ABSOLUTE, CANBERRA, SQUARED
from ._operators import EXP, LOGISTIC

LossFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
_TINY = float(np.finfo(float).tiny)


class Link(NamedTuple):
    """From predictions to the scale on which a model is a sum, and back by ``operator``."""

    to_sum: Callable[[np.ndarray], np.ndarray] = np.asarray
    to_prediction: Callable[[np.ndarray], np.ndarray] = np.asarray
    operator: int | None = None


class Working(NamedTuple):
    """The least-squares problem that stands in for a loss near some sums."""

    weights: np.ndarray
    target: np.ndarray


@dataclass(frozen=True)
class Loss:
    """Weights are positive. Predictions are a vector, or a matrix with a row for each model."""

    link: ClassVar = Link()
    kernel: ClassVar[int | None] = None
    # The value to this power grows as a squared error does.
    power: ClassVar = 2
    # The reweightings that each model of a batch can afford.
    rounds: ClassVar = 2
    # Whether least squares minimises it, and whether the papers scale by least squares under it.
    is_squares: ClassVar = False
    scales_by_squares: ClassVar = False
    # Whether it is the user's code: slow, and known only by its values.
    is_opaque: ClassVar = False
    ceiling: ClassVar = np.inf
    # Of the sums. Under a link, Newton's step may overshoot by far.
    longest_step: ClassVar = np.inf

    def __call__(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None) -> float:
        """The loss, or ``inf`` if it or a prediction is not finite."""
        weights = np.ones(len(y)) if weights is None else weights
        return float(self.of_each(y, y_pred[None], weights)[0])

    def of_each(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values = np.full(len(y_pred), np.inf)
        finite = np.isfinite(y_pred).all(axis=1)
        with np.errstate(all="ignore"):
            values[finite] = self.value(y, y_pred if finite.all() else y_pred[finite], weights)
        return np.where(np.isfinite(values), values, np.inf)

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """A kink is rounded off over ``softness`` times the typical residual."""
        raise NotImplementedError

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        """As a prediction."""
        return float(y[0] + _mean(y - y[0], weights))

    def ideal(self, y: np.ndarray) -> np.ndarray | None:
        """The sums of a model without error, if there are such."""
        sums = self.link.to_sum(y)
        return sums if np.isfinite(sums).all() else None

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        """The value from which to measure, near these sums, for ratios to weigh as evidence."""
        return 0.0

    def rounding(self, y_rounding: float) -> float:
        """The loss that rounding alone leaves, from that of the target."""
        return y_rounding

    def from_kernel(self, sums: np.ndarray, unit: float) -> np.ndarray:
        """Losses, from the kernel's sums over a target that was divided by ``unit``."""
        return sums * unit

    def without_tilt(
        self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray
    ) -> tuple["Loss", np.ndarray]:
        """A loss and weights with about the same optimum, for rows seen ``counts`` times."""
        return self, weights

    @property
    def unlinked(self) -> "Loss":
        """The same loss, for a formula that is the prediction itself."""
        return self

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        """Refuse a training target that the loss cannot take."""
        self.check_domain(y)

    def check_domain(self, y: np.ndarray) -> None:
        """Refuse values for which the loss is not defined."""

    def overall(self, y: np.ndarray, weights: np.ndarray, mean: float) -> float:
        """The prediction for a row of which nothing is known, given the target's mean."""
        return mean


def _dot(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...r,r->...", values, weights)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _dot(values, weights) / weights.sum()


def _scaled_sizes(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Absolute errors over their largest, whose squares cannot overflow, and that largest."""
    sizes = np.abs(errors)
    unit = np.maximum(sizes.max(axis=-1), _TINY)
    return sizes / unit[..., None], unit


def _softened(errors: np.ndarray, softness: float) -> np.ndarray:
    sizes = np.abs(errors)
    typical = np.median(sizes, axis=-1, keepdims=True) + 1e-9 * sizes.max(axis=-1, keepdims=True)
    return np.maximum(sizes, np.maximum(softness * typical, 1e-150))


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.cumsum(weights[order])[:-1].searchsorted(share * weights.sum())]])


def reach_of(losses: Callable[[np.ndarray], np.ndarray], residuals: np.ndarray) -> float:
    """How far predictions can move, up to the typical residual, with a loss bending evenly.

    ``losses`` takes rows of shifts to the predictions.
    """
    reach = float(np.abs(residuals).mean()) or 1.0
    signs = np.where(np.arange(len(residuals)) % 3, 1.0, -1.0)
    for _ in range(60):
        here, *moved = losses(np.outer([0, 1, -1, 0.5, -0.5], reach * signs))
        far = moved[0] + moved[1] - 2 * here
        near = moved[2] + moved[3] - 2 * here
        if not np.isfinite(here) or (
            np.isfinite(far) and far <= 4.2 * abs(near) + 1e-9 * abs(here)
        ):
            break
        reach /= 2
    return reach


class Squared(Loss):
    kernel = SQUARED
    rounds = 0
    is_squares = True
    scales_by_squares = True

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sizes, unit = _scaled_sizes(y_pred - y)
        return np.sqrt(_mean(np.square(sizes, out=sizes), weights)) * unit

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        return Working(weights, y)

    def from_kernel(self, sums: np.ndarray, unit: float) -> np.ndarray:
        return np.sqrt(sums) * unit


class Absolute(Loss):
    kernel = ABSOLUTE
    scales_by_squares = True

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sizes, unit = _scaled_sizes(y_pred - y)
        return _mean(sizes, weights) * unit

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        return Working(weights / _softened(y - sums, softness), y)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        return _quantile(y, weights, 0.5)


class Canberra(Absolute):
    kernel = CANBERRA
    ceiling = 1.0

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _mean(np.abs(y_pred - y) / np.maximum(np.abs(y) + np.abs(y_pred), _TINY), weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        least = 1e-9 * (np.abs(y).max() or 1.0)
        sizes = np.maximum(np.abs(y) + np.abs(sums), least)
        pull = np.maximum(np.abs(y), least) / sizes * (least / sizes) ** 2
        return Working(weights * pull / _softened((y - sums) / sizes, softness), y)

    def rounding(self, y_rounding: float) -> float:
        return 1e-15

    def from_kernel(self, sums: np.ndarray, unit: float) -> np.ndarray:
        return sums


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss."""

    quantile: float

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _mean((y - y_pred) * (self.quantile - (y < y_pred)), weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """The majorising parabola of Hunter and Lange's MM algorithm."""
        sizes = _softened(y - sums, softness)
        return Working(weights / sizes, y + (2 * self.quantile - 1) * sizes)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        return _quantile(y, weights, self.quantile)

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        """The loss's dispersion is q (1 - q) times the sparsity, 1/density at the quantile.

        A fit crowds the few residuals of a tail, so it is taken to be no denser than a Gaussian's.
        """
        q = self.quantile
        normal = NormalDist()
        step = min(q, 1 - q) / 2
        low, high, first, third = (
            _quantile(y - sums, weights, share) for share in (q - step, q + step, 0.25, 0.75)
        )
        gaussian = (third - first) / (2 * normal.inv_cdf(0.75)) / normal.pdf(normal.inv_cdf(q))
        sparsity = max((high - low) / (2 * step), gaussian)
        return min(0.0, self(y, sums, weights) - q * (1 - q) * sparsity)


class Huber(Loss):
    """With its scale fitted too (Owen), so it has the target's units and needs no threshold."""

    # Errors beyond this many scales count in proportion, and not squared.
    _THRESHOLD = 1.35

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sizes, unit = _scaled_sizes(y_pred - y)
        scale = self._scale(sizes, weights)
        within = np.minimum(sizes, self._THRESHOLD * scale)
        return _mean(scale + within * (2 * sizes - within) / scale, weights) * unit / 2

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        sizes = _scaled_sizes(y - sums)[0]
        return Working(
            weights / np.maximum(sizes, self._THRESHOLD * self._scale(sizes, weights)), y
        )

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        constant = _quantile(y, weights, 0.5)
        for _ in range(20):
            constant = super().best_constant(y, self.working(y, 0 * y + constant, weights).weights)
        return constant

    def _scale(self, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """By Newton's method from above, which ends once no row changes sides."""
        squares = sizes**2
        before = np.array(np.inf)
        variance = _mean(squares, weights)[..., None]
        while (variance < before).any():
            within = squares <= self._THRESHOLD**2 * variance
            before = variance
            slope = 1 - self._THRESHOLD**2 * _mean(~within, weights)
            variance = np.fmin(
                (_mean(squares * within, weights) / np.abs(slope))[..., None], before
            )
        return np.maximum(np.sqrt(variance), 1e-12)


class LogSquared(Loss):
    """``mean(log(y/prediction)**2)``, for log-normal noise. The prediction is the median."""

    power = 1
    rounds = 3

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _mean(arrays.log(y_pred / y) ** 2, weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """By the secant of the logarithm. Its tangent would aim a long step below zero."""
        medians = np.where(sums > 0, sums, y)
        logs = np.clip(np.log(y / medians), -60, 60)
        secants = np.divide(logs, np.expm1(logs), out=np.ones(logs.shape), where=logs != 0)
        level = np.exp(np.log(y).mean())
        return Working(weights * secants * np.clip(level / medians, 1e-100, 1e100) ** 2, y)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(y[0] * np.exp(_mean(np.log(y / y[0]), weights)))

    def rounding(self, y_rounding: float) -> float:
        return 1e-26

    def check_domain(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError(
                f'noise="lognormal" needs a target that is positive, but it goes down to '
                f'{y.min():g}. Mark values under a limit with censored, or use noise="power".'
            )


class Deviance(Loss):
    """A mean deviance. By default the link is log, and the variance a power of the mean."""

    link = Link(np.log, np.exp, EXP)
    variance_power: ClassVar[float]
    longest_step = 2.0
    power = 1

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        """A deviance is scaled by Pearson's dispersion, which for rare events is far larger."""
        means = self.link.to_prediction(sums)
        gap = self(y, means, weights) - self.dispersion(y, means, weights)
        return min(0.0, gap) if np.isfinite(gap) else 0.0

    def dispersion(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> float:
        return float(_mean((y / means - 1) ** 2 * means ** (2 - self.variance_power), weights))

    def variances(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """But for a factor. A mean outside the domain gets that of one near the target."""
        level = _mean(y, weights)
        means = np.maximum(np.where(means > 0, means, y / 2 + level / 2) / level, 1e-30)
        return means**self.variance_power

    @property
    def unlinked(self) -> Loss:
        return _OfTheMean(self)


@dataclass(frozen=True)
class _OfTheMean(Loss):
    """A deviance without its link. Its working problem is that of Fisher's scoring."""

    deviance: Deviance
    power = 1

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values = self.deviance.value(y, y_pred, weights)
        return np.where(y_pred.min(axis=-1) < 0, np.inf, values)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        return Working(weights / self.deviance.variances(y, sums, weights), y)

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        return self.deviance.origin(y, self.deviance.link.to_sum(sums), weights, working)

    def rounding(self, y_rounding: float) -> float:
        return self.deviance.rounding(y_rounding)

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        self.deviance.check(y, weights)

    def check_domain(self, y: np.ndarray) -> None:
        self.deviance.check_domain(y)


class Poisson(Deviance):
    variance_power = 1

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        seen = y > 0
        shares = weights / weights.sum()
        gaps = _log_gap(y_pred[..., seen] / y[seen])
        return 2 * (_dot(gaps, (y * shares)[seen]) + _dot(y_pred, shares * ~seen))

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        level = _mean(y, weights) or 1.0
        means = np.clip(arrays.exp(sums) / level, 1e-30, 1e30)
        # A floor on the curvature shortens the step, and leaves the optimum where it is.
        curvature = np.maximum(means, 1e-3 * np.minimum(y / level, 1.0))
        return Working(weights * curvature, sums + (y / level - means) / curvature)

    def ideal(self, y: np.ndarray) -> np.ndarray | None:
        """With zeros there is none, but this is a start from which Newton does not overshoot."""
        return np.log(y if y.all() else y + y.mean() / 2) if y.any() else None

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        _check_some_positive(y, "poisson")

    def check_domain(self, y: np.ndarray) -> None:
        _check_not_negative(y, "poisson")


class Gamma(Deviance):
    variance_power = 2

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return 2 * _mean(_log_gap(y / y_pred), weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        ratios = np.minimum(y * np.exp(-sums), 1e30)
        curvature = np.maximum(ratios / 20, 1.0)
        return Working(weights * curvature, sums + (ratios - 1) / curvature)

    def rounding(self, y_rounding: float) -> float:
        return 1e-26

    def check_domain(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError(
                f'loss="gamma" needs a target that is positive, but it goes down to {y.min():g}. '
                'Drop those rows, or use loss="poisson", which takes zeros.'
            )


class Binomial(Deviance):
    """Of proportions, whose weights are their trials. The variance is ``mean*(1 - mean)``."""

    link = Link(logit, expit, LOGISTIC)

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return 2 * _mean(rel_entr(y, y_pred) + rel_entr(1 - y, 1 - y_pred), weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        means = expit(sums)
        # A floor on the curvature shortens the step, and leaves the optimum where it is.
        curvature = np.maximum(means * (1 - means), np.abs(y - means) / 100 + 1e-12)
        return Working(weights * curvature, sums + (y - means) / curvature)

    def dispersion(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> float:
        """Single trials have none to estimate."""
        if np.isin(y, (0, 1)).all():
            return 1.0
        return float(_mean((y - means) ** 2 / self.variances(y, means, weights), weights))

    def variances(self, y: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
        means = np.where((means >= 0) & (means <= 1), means, y / 2 + 0.25)
        return np.maximum(means * (1 - means), 1e-14)

    def ideal(self, y: np.ndarray) -> np.ndarray | None:
        """With 0 or 1 there is none, but this is a start from which Newton does not overshoot."""
        return logit(y if (y % 1).all() else 0.05 + 0.9 * y)

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        self.check_domain(y)
        if y.max() == 0 or y.min() == 1:
            raise ValueError(f'loss="binomial" needs both outcomes, but every row is {y[0]:g}.')

    def check_domain(self, y: np.ndarray) -> None:
        if y.min() < 0 or y.max() > 1:
            worst = y.max() if y.max() > 1 else y.min()
            raise ValueError(
                f'loss="binomial" needs a proportion from 0 to 1, but the target has {worst:g}. '
                "Divide the successes by the trials, and give the trials as sample_weight."
            )


@dataclass(frozen=True)
class Tweedie(Deviance):
    """Of amounts with exact zeros: the sum of a Poisson number of gamma variables.

    With p between 1 and 2, half the deviance is
    ``y**(2 - p)/((1 - p)*(2 - p)) - y*mean**(1 - p)/(1 - p) + mean**(2 - p)/(2 - p)``.
    """

    variance_power: float  # type: ignore[misc]

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _mean(self.deviances(y, y_pred), weights)

    def deviances(self, y: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Of each row, in a form that keeps its digits near a perfect fit."""
        rise = 2 - self.variance_power
        fall = 1 - self.variance_power
        seen = y > 0
        halves = np.empty(means.shape)
        halves[..., ~seen] = means[..., ~seen] ** rise / rise
        logs = np.log(means[..., seen] / y[seen])
        gaps = np.expm1(rise * logs) / rise - np.expm1(fall * logs) / fall
        halves[..., seen] = y[seen] ** rise * gaps
        return 2 * halves

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        level = _mean(y, weights) or 1.0
        means = np.clip(arrays.exp(sums) / level, 1e-30, 1e30)
        ratios = y / level / means
        # A floor on the curvature shortens the step, and leaves the optimum where it is.
        curvature = np.maximum(ratios / 20, 1.0)
        information = means ** (2 - self.variance_power) * curvature
        return Working(weights * information, sums + (ratios - 1) / curvature)

    def ideal(self, y: np.ndarray) -> np.ndarray | None:
        return Poisson().ideal(y)

    def rounding(self, y_rounding: float) -> float:
        return float(y_rounding ** (2 - self.variance_power) * 1e-13**self.variance_power)

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        _check_some_positive(y, "tweedie")

    def check_domain(self, y: np.ndarray) -> None:
        _check_not_negative(y, "tweedie")


def _check_some_positive(y: np.ndarray, loss: str) -> None:
    _check_not_negative(y, loss)
    if not y.any():
        raise ValueError(f'loss="{loss}" needs a target above zero in some row, but all are 0.')


def _check_not_negative(y: np.ndarray, loss: str) -> None:
    if y.min() < 0:
        raise ValueError(
            f'loss="{loss}" needs a target that is not negative, but it goes down to '
            f'{y.min():g}. Drop those rows, or use loss="rmse".'
        )


def _log_gap(ratio: np.ndarray) -> np.ndarray:
    return ratio - 1 - arrays.log(ratio)


@dataclass(frozen=True, eq=False)
class LogLoss(Loss):
    """Of log-odds, for a target of 0 and 1.

    Under a softmax, a class's log-odds are its sum less those of its ``rivals``, row by row.
    """

    rivals: np.ndarray | float = 0.0
    counts: np.ndarray | float = 1.0
    power = 1
    longest_step = 2.0

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _mean(arrays.softplus((y_pred - self.rivals) * (1 - 2 * y)), weights)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """Steps aim a little short of certainty (Platt), so separable rows give finite weights."""
        probabilities = 1 / (1 + arrays.exp(self.rivals - sums))
        smoothing = 0.5 / ((self.counts * np.array([1 - y, y])).sum(axis=1) + 2)
        gaps = np.where(y > 0, 1 - smoothing[1], smoothing[0]) - probabilities
        # A floor on the curvature shortens the step, and leaves the optimum where it is.
        curvature = np.maximum(probabilities * (1 - probabilities), np.abs(gaps) / 100 + 1e-12)
        return Working(weights * curvature, sums + gaps / curvature)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        share = _mean(y, weights)
        share = share if 0 < share < 1 else (share * len(y) + 0.5) / (len(y) + 1)
        constant = float(np.log(share / (1 - share)) + np.mean(self.rivals))
        for _ in range(12 * np.ndim(self.rivals)):
            probabilities = expit(constant - self.rivals)
            curvature = _mean(probabilities * (1 - probabilities), weights) + 1e-12
            constant += float(np.clip((share - _mean(probabilities, weights)) / curvature, -2, 2))
        return constant

    def overall(self, y: np.ndarray, weights: np.ndarray, mean: float) -> float:
        return self.best_constant(y, weights)

    def without_tilt(
        self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray
    ) -> tuple[Loss, np.ndarray]:
        """Weighting a class only shifts the log-odds (Prentice and Pyke), and wastes evidence."""
        if not (np.ptp(y) and np.ptp(weights)):
            return self, weights
        low, high = (weights @ (y == label) / (counts @ (y == label)) for label in (0, 1))
        return LogLoss(self.rivals + np.log(high / low), counts), weights / np.where(
            y > 0, high, low
        )

    def ideal(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        """Twice the loss is a deviance whose dispersion is 1."""
        return min(0.0, self(y, sums, weights) - 0.5)

    def rounding(self, y_rounding: float) -> float:
        return -np.inf


class SoftmaxLoss(Loss):
    """The log loss of a sum for each class, a column each. The target is the class's number."""

    def __call__(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None) -> float:
        sums = y_pred if y_pred.ndim == 2 else np.tile(y_pred[:, None], int(y.max()) + 1)
        of_true_class = sums[np.arange(len(y)), y.astype(np.intp)]
        value = np.average(logsumexp(sums, axis=1) - of_true_class, weights=weights)
        return float(value) if np.isfinite(value) else np.inf

    def overall(self, y: np.ndarray, weights: np.ndarray, mean: float) -> float:
        return 0.0

    def rounding(self, y_rounding: float) -> float:
        return -np.inf


@dataclass(frozen=True)
class UsersLoss(Loss):
    """Any function: it need be neither positive nor a distance, nor a mean over rows."""

    function: LossFunction
    power = 1
    rounds = 0
    is_opaque = True

    def value(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights = weights / weights.mean()
        return np.array([self._call(y, row, weights) for row in y_pred], float)

    def working(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, softness: float = 0.25
    ) -> Working:
        """From the values with each prediction moved up and down in turn, two calls to a row."""
        here = self(y, sums, weights)
        moved = sums.copy()
        reach = self._reach(y, sums, weights)
        changes = np.empty((2, len(y)))
        even = weights / weights.mean()
        for (side, row), _ in np.ndenumerate(changes):
            moved[row] += softness * reach * (1 - 2 * side)
            changes[side, row] = self._call(y, moved, even) - here
            moved[row] = sums[row]
        up, down = changes / weights
        curvature = np.maximum(up + down, 0)
        slope = (up - down) / 2
        if not (np.isfinite(changes).all() and slope.any()):
            return Working(weights, y)
        # Under a loss with a kink, most rows have no curvature. They share that of the others.
        typical = np.maximum(_mean(curvature, weights), 1e-2 * _mean(np.abs(slope), weights))
        straight = np.maximum(_mean(curvature < 1e-6 * typical, weights), 1e-3)
        curvature = (1 - straight) * curvature + straight * typical
        step = softness * reach
        return Working(weights * curvature / step / step, sums - step * slope / curvature)

    def best_constant(self, y: np.ndarray, weights: np.ndarray) -> float:
        def at(constant: float) -> float:
            return self(y, np.full(len(y), constant), weights)

        start = min(super().best_constant(y, weights), _quantile(y, weights, 0.5), 0.0, key=at)
        if at(start) == np.inf:
            return start
        reach = self._reach(y, np.full(len(y), start), weights)
        options = {"initial_simplex": [[0.0], [1.0]], "xatol": 1e-9, "fatol": np.inf}
        found = minimize(
            lambda x: at(start + reach * x[0]), [0.0], method="Nelder-Mead", options=options
        )
        return float(start + reach * found.x[0])

    def origin(
        self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray, working: Working
    ) -> float:
        """Where the working problem would bottom out, if every row had a number of its own."""
        gain = (np.sqrt(working.weights) * (working.target - sums)) ** 2
        ends = self(y, sums, weights) - gain.sum() / 2, self(y, y, weights)
        return min((end for end in ends if np.isfinite(end)), default=0.0)

    def rounding(self, y_rounding: float) -> float:
        return -np.inf

    def _reach(self, y: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> float:
        return reach_of(lambda shifts: self.of_each(y, sums + shifts, weights), y - sums)

    def check(self, y: np.ndarray, weights: np.ndarray) -> None:
        """It may fail on some predictions: a correlation does on constants, a log on exact ones."""
        mean = super().best_constant(y, weights)
        tries = (self(y, guess, weights) for guess in (0 * y + mean, (y + mean) / 2, y, 0 * y))
        if np.ptp(y) and not any(map(np.isfinite, tries)):
            raise ValueError(
                f"The loss {self._name} must return a finite number, but does not for the target's "
                "mean, for the target itself, halfway between them, or for zero."
            )

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))

    def _call(self, *arrays: np.ndarray) -> float:
        try:
            value = self.function(*(array.copy() for array in arrays))
        except Exception as error:
            raise ValueError(
                f"The loss {self._name}, called as loss(y_true, y_pred, sample_weight), raised "
                f"{error!r}."
            ) from error
        if not isinstance(value, Real):
            raise ValueError(
                f"The loss {self._name} must return one number, but returned {value!r:.80}."
            )
        return float(value)


LOSSES: dict[str, type[Loss]] = {
    "rmse": Squared,
    "mae": Absolute,
    "canberra": Canberra,
    "quantile": Quantile,
    "huber": Huber,
}
# A search must put these links into its formulas, which only the search for sums does.
LINKED_LOSSES: dict[str, type[Loss]] = {
    "poisson": Poisson,
    "gamma": Gamma,
    "binomial": Binomial,
    "tweedie": Tweedie,
}


def make_loss(loss: str | LossFunction, **parameters: float) -> Loss:
    """A loss takes those of the estimator's ``parameters`` that it has as fields."""
    if callable(loss):
        return UsersLoss(loss)
    kind = (LOSSES | LINKED_LOSSES)[loss]
    return kind(*(parameters[field.name] for field in fields(kind)))
