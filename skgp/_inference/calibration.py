"""What the residuals say about new observations, kept as a few numbers and quantiles."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .covariance import Covariance
from .jacobian import norms
from .linearised import MARGIN, LinearisedFit
from .noise.correlation import AR1
from .noise.model import NoiseModel
from .noise.variance import VarianceFunction

_N_QUANTILES = 200
_N_KNOTS = 16
_MAX_REPEATED_ROWS = 10_000
# A part of the range gets a width of its own from this many rows, at this quantile.
_ROWS_OF_A_PART = 100
_PART_QUANTILE = 0.9
# The variance of the logarithm of that quantile, for one Gaussian row.
_PART_VARIANCE = 0.8


class SigmaCurve(NamedTuple):
    """Known error bars as a function of the prediction, for rows that come without one."""

    outputs: np.ndarray
    sigma: np.ndarray
    # By which they grow beyond the largest prediction.
    power: float


class LogNormal(NamedTuple):
    """Noise as a factor on a positive target."""

    # Of the logarithm.
    deviation: float
    # The smallest prediction that an interval is put around.
    least_centre: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """A score is a leave-one-out residual over its standard deviation."""

    # The lowest and the highest value of each numeric feature in use.
    box: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    sigma_curve: SigmaCurve | None = None
    log_normal: LogNormal | None = None
    # Of Poisson counts: the step between the values of the target.
    count_unit: float = np.inf
    # For a target that is never negative: the lowest prediction, and the lowest target.
    floor: tuple[float, float] | None = None
    # As ``score_quantiles`` gives them.
    scores: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    # Of skewed noise: those above the median; the median; and the sizes below and above it.
    upper_scores: np.ndarray | None = None
    shift: float = 0.0
    sides: tuple[float, ...] = (1.0, 1.0)
    # A row of predictions, and one of the factors on the width there.
    local_factors: np.ndarray | None = None
    # On the width: outside the data, under autocorrelation; and for a form that a search chose.
    forecast_factor: float = 1.0
    optimism: float = 1.0

    def on_scale(self, centres: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both as they are; or for log-normal noise, on the scale of logarithms."""
        if self.log_normal is None:
            return centres, errors
        centres = np.maximum(centres, self.log_normal.least_centre)
        return np.log(centres), np.log1p(errors / centres)

    def deviations(self, noise: NoiseModel, outputs: np.ndarray) -> np.ndarray:
        """Of new observations, on that scale."""
        if self.log_normal is not None:
            return np.full(len(outputs), self.log_normal.deviation)
        if (curve := self.sigma_curve) is None:
            power, floor, top = noise.variance
            return noise.scale * (floor + (np.abs(outputs) / top) ** power)
        growth = np.fmax(np.abs(outputs) / np.abs(curve.outputs).max(), 1.0) ** curve.power
        return np.interp(outputs, curve.outputs, curve.sigma) * growth


def calibration_of(
    fit: LinearisedFit,
    noise: NoiseModel,
    covariance: Covariance,
    centres: np.ndarray,
    hidden_noise: float,
) -> Calibration:
    """``centres`` are the printed formula's values.

    ``hidden_noise`` is the deviation of autocorrelated noise over what the residuals show of it.
    """
    rows = fit.rows
    used = rows.X[:, fit.form.formula.numeric_columns()]
    found = Calibration(np.array([np.fmin.reduce(used), np.fmax.reduce(used)]))
    if fit.n_censored and fit.family.name == "lognormal":
        return replace(found, log_normal=LogNormal(noise.scale / noise.variance.top, 1e-300))
    if fit.n_censored:
        # Censored rows have no scores, and those of the others are a biased sample.
        return replace(
            found, sigma_curve=None if rows.sigma is None else _sigma_curve(fit.outputs, rows.sigma)
        )
    if rows.sigma is not None:
        leverages = fit.span.leverages
        scores = (rows.y - fit.outputs) / rows.sigma / np.sqrt(1 - leverages)
        curve = _sigma_curve(fit.outputs, rows.sigma)
        return replace(
            found, sigma_curve=curve, scores=score_quantiles(scores[leverages < 1 - 1e-8])
        )
    if fit.family.name == "poisson" and fit.has_counts:
        return replace(found, count_unit=1 / float(np.median(fit.precisions)))
    if not fit.family.has_scale or not 0 < noise.scale < np.inf or fit.is_exact:
        return found
    if fit.follows_residuals or noise.variance.power:
        found = replace(found, log_normal=_log_normal(fit, centres), floor=_floor(rows.y, centres))
    curve_errors = norms(fit.jacobian.times(covariance.factor))
    found = _with_scores(found, fit, noise, centres, curve_errors)
    if not (covariance.allows_for_correlation and isinstance(noise.correlation, AR1)):
        return found
    deviations = noise.scale * noise.variance.deviations(fit.outputs)
    ratio = float(norms(curve_errors / deviations) / np.sqrt(len(rows)))
    return replace(found, forecast_factor=float(np.hypot(hidden_noise, ratio)))


def optimism(codes: list[int], df: int, n_features: int) -> float:
    """How much larger errors are on new rows than leave-one-out shows, for a form chosen on these.

    Each use of a feature was picked from many, with what is done to it. The luckiest of m useless
    picks takes about 2 ln m variances off the training error, and adds as many to that of new
    rows, as in Foster and George's risk inflation. A pick that the data dictates costs nothing, so
    half of that is charged.
    """
    n_picks = sum(code < op.CONST for code in codes)
    spent = min(n_picks * np.log(2 * n_features), df / 2)
    return float(np.sqrt((df + spent) / (df - spent))) if df > 0 else 1.0


def score_quantiles(scores: np.ndarray) -> np.ndarray:
    """A row of probabilities that a new score is smaller in size, and a row of those sizes."""
    sizes = np.sort(np.abs(scores))
    n = len(scores)
    # Closest together in the upper tail, which intervals read.
    from_top = np.unique(np.rint(max(n, 1) ** np.linspace(0, 1, _N_QUANTILES)).astype(int))
    ranks = (n - from_top[::-1])[:n]
    return np.array([(ranks + 1) / (n + 1), sizes[ranks]])


def _sigma_curve(outputs: np.ndarray, sigma: np.ndarray) -> SigmaCurve:
    bins = np.array_split(np.argsort(outputs), min(_N_KNOTS, max(1, len(outputs) // 2)))
    sizes = np.log(VarianceFunction(1.0).deviations(outputs))
    sizes -= sizes.mean()
    logs = np.log(sigma)
    power = sizes @ (logs - logs[0]) / (sizes @ sizes) if np.ptp(sizes) > 0 else 0.0
    return SigmaCurve(
        np.array([outputs[rows].mean() for rows in bins]),
        np.array([norms(sigma[rows]) / np.sqrt(len(rows)) for rows in bins]),
        float(np.clip(power, 0.0, 1.0)),
    )


def _log_normal(fit: LinearisedFit, centres: np.ndarray) -> LogNormal | None:
    """Unless Gaussian noise of the variance that the residuals show describes them as well."""
    y = fit.rows.y
    if y.min() <= 0 or fit.repeats.max() > 1:
        return None
    least = y.min() if min(centres.min(), fit.outputs.min()) < y.min() / 2 else 1e-300
    variance = np.log(y / np.maximum(centres, least)).var()
    deviance = len(y) * np.log(variance) + 2 * np.log(y).sum() + np.log(len(y))
    if not fit.shown_variance.power:
        # A small value is no better known than the curve is there, however near it lies.
        of_curve = fit.span.leverages * np.mean((y - centres) ** 2) / np.maximum(y, centres) ** 2
        deviance += np.log1p(of_curve / variance).sum() - fit.span.leverages.sum()
    is_better = fit.family.name in ("gamma", "lognormal") or (
        deviance + MARGIN < fit.shown_variance.deviance(centres, y - centres)
    )
    deviation = float(np.sqrt(variance * len(y) / fit.df))
    return LogNormal(deviation, float(least)) if deviation > 0 and is_better else None


def _floor(y: np.ndarray, centres: np.ndarray) -> tuple[float, float] | None:
    lowest = float(centres.min()) if centres.min() > 0 else -np.inf
    return (lowest, float(y.min())) if y.min() >= 0 else None


def _with_scores(
    found: Calibration,
    fit: LinearisedFit,
    noise: NoiseModel,
    centres: np.ndarray,
    curve_errors: np.ndarray,
) -> Calibration:
    leverages = fit.span.leverages / fit.repeats
    kept = np.arange(len(leverages))
    if fit.repeats.max() > 1:
        ends = np.cumsum(fit.repeats)
        n_drawn = int(min(ends[-1], _MAX_REPEATED_ROWS))
        kept = ends.searchsorted(np.linspace(0.5, ends[-1] - 0.5, n_drawn))
    kept = kept[leverages[kept] < 1 - 1e-8]
    by_row = np.array([fit.rows.y, centres, fit.outputs, curve_errors, leverages])
    y, centres, outputs, curve_errors, leverages = by_row[:, kept]
    scaled, curve_errors = found.on_scale(centres, curve_errors)
    if found.log_normal:
        y = np.log(y)
        outputs = found.on_scale(outputs, curve_errors)[0]
    # Each row's error, had the fit not seen it: the PRESS residual.
    left_out = y - scaled + (y - outputs) * leverages / (1 - leverages)
    deviations = found.deviations(noise, centres)
    scores = left_out / np.hypot(deviations, curve_errors / np.sqrt(1 - leverages))
    # A row at which the formula allows no noise, and shows none, says nothing of the others.
    centres = centres[~np.isnan(scores)]
    scores = scores[~np.isnan(scores)]
    if fit.follows_residuals and len(scores) >= 3 * _ROWS_OF_A_PART:
        factors = _local_factors(centres, scores)
        found = replace(found, local_factors=factors)
        scores = scores / np.interp(centres, *factors)
    is_skewed = found.log_normal or fit.family.name in ("quantile", "other")
    if not (is_skewed and len(scores) > 1):
        return replace(found, scores=score_quantiles(scores))
    shift = float(np.median(scores))
    halves = [scores[side] - shift for side in (scores <= shift, scores >= shift)]
    sides = tuple(float(norms(half) / np.sqrt(len(half))) or 1.0 for half in halves)
    below, above = (score_quantiles(half / size) for half, size in zip(halves, sides, strict=True))
    return replace(found, scores=below, upper_scores=above, shift=shift, sides=sides)


def _local_factors(centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How much wider each part of the range needs it, shrunken towards 1 by empirical Bayes."""
    parts = np.array_split(np.argsort(centres), min(_N_KNOTS, len(scores) // _ROWS_OF_A_PART))
    sizes = np.abs(scores)
    ranked = [np.sort(sizes[part])[int(_PART_QUANTILE * len(part))] for part in parts]
    logs = np.log(np.maximum(ranked, 1e-3 * sizes.mean() + 1e-300))
    sampling_variance = _PART_VARIANCE / len(parts[0])
    kept = 1 - sampling_variance / max(logs.var(), sampling_variance)
    places = [centres[part[len(part) // 2]] for part in parts]
    return np.array([places, np.exp(kept * (logs - logs.mean()))])
