"""Heteroscedasticity: how the standard deviation of the noise follows the mean."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from ..._kernels import arrays
from .censoring import profile_deviance

KINDS = "constant", "relative", "power"
# Noise of counts grows as the root of the mean, and that of most instruments in proportion.
_POWERS = 0.25, 0.5, 0.75, 1.0, 1.5
# A floor is tried as high as the power is at these quantiles of the means.
_FLOOR_QUANTILES = 0.02, 0.15, 0.5
# The deviance that it costs to pick each of the two from these, beside fitting it.
_FOR_A_POWER = 3.0

# As ``censored`` has them, if any row is. Its residuals must then have their signs.
Sides = np.ndarray | None


class VarianceFunction(NamedTuple):
    """``sd = scale * (floor + (|mean| / top)**power)``, as ``varConstPower`` in R's nlme."""

    power: float = 0.0
    floor: float = 0.0
    top: float = 1.0

    @property
    def kind(self) -> str:
        if not self.power:
            return "constant"
        return "relative" if (self.power, self.floor) == (1, 0) else "power"

    @property
    def n_parameters(self) -> int:
        """Those that were estimated, beside the scale."""
        return 1 + (self.floor > 0) if self.kind == "power" else 0

    def deviations(self, means: np.ndarray) -> np.ndarray:
        """Over the scale. A mean of zero counts as the smallest of the others."""
        sizes = self.floor + (np.abs(means) / self.top) ** self.power
        return np.maximum(sizes, max(sizes.min(initial=1.0, where=sizes > 0), 1e-100))

    def ratios(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The deviations at ``old`` over those at each row of ``new``, with geometric mean 1."""
        logs = np.log(self.deviations(old)) - arrays.log(_deviations(*self, new))
        return arrays.exp(logs - logs.mean(axis=1, keepdims=True))

    def penalty(self, n_rows: int) -> float:
        """BIC's, for each step away from a constant variance."""
        steps = KINDS.index(self.kind)
        return float((np.log(n_rows) + _FOR_A_POWER * (steps > 1)) * steps)

    def misfit(self, means: np.ndarray, residuals: np.ndarray, sides: Sides = None) -> float:
        """The deviance of Gaussian residuals at their best scale."""
        return float(_misfits([self], means, residuals, sides)[0])

    def deviance(self, means: np.ndarray, residuals: np.ndarray) -> float:
        """That, with the penalty for this kind."""
        return self.misfit(means, residuals) + self.penalty(len(residuals))


def relative_to(means: np.ndarray) -> VarianceFunction:
    """A deviation in proportion to these means."""
    return VarianceFunction(1.0, 0.0, float(np.abs(means).max()) or 1.0)


def lowest_level(y: np.ndarray) -> float:
    """The size of the target's small values, zeros aside."""
    return float(np.quantile(np.abs(y[y != 0]), _FLOOR_QUANTILES[0])) if y.any() else 0.0


def fit_variance_function(
    kind: str,
    y: np.ndarray,
    means: np.ndarray,
    residuals: np.ndarray,
    is_final: bool = False,
    sides: Sides = None,
) -> VarianceFunction:
    """By Carroll and Ruppert's pseudo-likelihood, with the means held.

    ``kind`` is that of the parameter ``noise``, and residuals come times the roots of weights. The
    power is taken from a grid, unless the estimate ``is_final``.

    A zero is only some value too small to record. Were its noise to vanish with its mean, a fit
    could gain without end by creeping up on the zeros, whatever became of the other rows.
    """
    sizes = np.sort(np.abs(means))
    top = float(sizes[-1]) or 1.0
    least = lowest_level(y) if means[y == 0].any() else 0.0
    options = []
    if kind in ("auto", "constant"):
        options.append(VarianceFunction())
    if kind == "relative" or (kind == "auto" and not least):
        options.append(VarianceFunction(1.0, 0.0, top))
    if kind in ("auto", "power"):
        quantiles = (float(sizes[int(q * len(sizes))]) for q in _FLOOR_QUANTILES)
        levels = [max(level, least) / top for level in (0.0, *quantiles)]
        if is_final:
            options.append(_best_power(levels, top, means, residuals, sides))
        else:
            options += [VarianceFunction(p, level**p, top) for p, level in product(_POWERS, levels)]
    return options[int(_deviances(options, means, residuals, sides).argmin())]


def _best_power(
    levels: list[float], top: float, means: np.ndarray, residuals: np.ndarray, sides: Sides
) -> VarianceFunction:
    """To two places. A floor above the lowest level must earn its parameter, as under BIC."""

    def at(power: float, level: float) -> VarianceFunction:
        return VarianceFunction(power, level**power, top)

    def misfit(power: float, level: float) -> float:
        return float(_misfits([at(power, level)], means, residuals, sides)[0])

    grid = list(product(_POWERS, levels[1:]))
    on_grid = _misfits([at(*point) for point in grid], means, residuals, sides)
    floored = grid[int(on_grid.argmin())][1]
    found = []
    for level, penalty in (levels[0], 0.0), (floored, np.log(len(means))):
        limits = min(_POWERS), max(_POWERS)
        best = minimize_scalar(misfit, bounds=limits, args=(level,), options={"xatol": 2e-3})
        found.append((best.fun + penalty, at(round(float(best.x), 2), level)))
    return min(found)[1]


def _deviations(power: Any, floor: Any, top: Any, means: np.ndarray) -> np.ndarray:
    """As ``VarianceFunction.deviations``, with a row for each of many functions or many means."""
    logs = np.maximum(arrays.log(np.abs(means)), -1e300) - np.log(top)
    sizes = floor + arrays.exp(power * logs)
    if sizes.min(initial=1.0) > 1e-100:
        return sizes
    least = sizes.min(axis=1, keepdims=True, initial=1.0, where=sizes > 0)
    return np.maximum(sizes, np.maximum(least, 1e-100))


def _misfits(
    options: list[VarianceFunction], means: np.ndarray, residuals: np.ndarray, sides: Sides
) -> np.ndarray:
    """``n*log(mean((r/sd)**2)) + 2*sum(log(sd))``: the deviance, with the scale profiled out."""
    n = len(residuals)
    powers, floors, tops = np.array(options).T[:, :, None]
    deviations = _deviations(powers, floors, tops, means)
    largest = max(np.abs(residuals).max(), 1e-300)
    errors = residuals / largest / deviations
    if sides is None:
        spread = np.log(np.maximum(np.einsum("or,or->o", errors, errors) / n, 1e-300))
        misfits = n * (spread + 2 * np.log(largest)) + 2 * arrays.log(deviations).sum(axis=1)
    else:
        of_observed = np.log(largest * deviations[:, sides == 0]).sum(axis=1)
        misfits = profile_deviance(errors, sides) + 2 * of_observed
    return np.where(np.isnan(misfits), np.inf, misfits)


def _deviances(
    options: list[VarianceFunction], means: np.ndarray, residuals: np.ndarray, sides: Sides
) -> np.ndarray:
    penalties = [option.penalty(len(residuals)) for option in options]
    return _misfits(options, means, residuals, sides) + penalties
