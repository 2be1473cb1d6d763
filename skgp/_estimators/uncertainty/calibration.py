"""What the residuals say about new observations, kept as a few numbers and quantiles."""

from typing import Any

import numpy as np

from ..._search.noise import Scatter
from .intervals import noise_at, on_scale
from .linear import norms

_N_QUANTILES = 200
_N_KNOTS = 16
# A part of the range gets a width of its own from this many rows, at this quantile.
_ROWS_OF_A_PART = 100
_PART_QUANTILE = 0.9
# The variance of the logarithm of that quantile, for one Gaussian row.
_PART_VARIANCE = 0.8
# The deviance by which another model of the noise must win to replace the plainer one.
MARGIN = 4.0


def noise_curve(outputs: np.ndarray, sigma: np.ndarray) -> dict[str, Any]:
    """Known error bars as a function of the prediction, for rows that come without one."""
    bins = np.array_split(np.argsort(outputs), min(_N_KNOTS, max(1, len(outputs) // 2)))
    sizes = np.log(Scatter(1.0).sizes(outputs))
    logs = np.log(sigma)
    sizes -= sizes.mean()
    power = sizes @ (logs - logs[0]) / (sizes @ sizes) if np.ptp(sizes) > 0 else 0.0
    return {
        "outputs": np.array([outputs[rows].mean() for rows in bins]),
        "sigma": np.array([norms(sigma[rows]) / np.sqrt(len(rows)) for rows in bins]),
        "power": float(np.clip(power, 0.0, 1.0)),
    }


def logarithmic_scale(
    y: np.ndarray, centres: np.ndarray, outputs: np.ndarray, rival: Scatter | None, freedom: float
) -> dict[str, Any]:
    """The noise as a factor on a positive target, unless ``rival`` describes it as well."""
    least = y.min() if min(centres.min(), outputs.min()) < y.min() / 2 else 1e-300
    logs = np.log(y / np.maximum(centres, least))
    level = np.sqrt(logs.var() * len(y) / freedom)
    deviance = len(y) * np.log(logs.var()) + 2 * np.log(y).sum() + np.log(len(y))
    if not level > 0 or (rival and not deviance + MARGIN < rival.deviance(centres, y - centres)):
        return {}
    return {"least_centre": float(least), "scatter": tuple(Scatter()), "level": float(level)}


def calibrated(
    found: dict[str, Any],
    follows_residuals: bool,
    y: np.ndarray,
    centres: np.ndarray,
    outputs: np.ndarray,
    spread: np.ndarray,
    leverages: np.ndarray,
) -> dict[str, Any]:
    """``centres`` are the printed formula's values, and ``outputs`` those of the best fit."""
    scaled, spread = on_scale(found, centres, spread)
    y, outputs = (
        (np.log(y), on_scale(found, outputs, spread)[0]) if found["least_centre"] else (y, outputs)
    )
    # Each row's error, had the fit not seen it.
    left_out = y - scaled + (y - outputs) * leverages / (1 - leverages)
    scores = left_out / np.hypot(noise_at(found, centres), spread / np.sqrt(1 - leverages))
    # A row at which the formula allows no noise, and shows none, says nothing of the others.
    centres = centres[~np.isnan(scores)]
    scores = scores[~np.isnan(scores)]
    is_lopsided = found["least_centre"] or found["family"] in ("quantile", "other")
    own: dict[str, Any] = {}
    if follows_residuals and len(scores) >= 3 * _ROWS_OF_A_PART:
        own["local_factors"] = _local_factors(centres, scores)
        scores = scores / np.interp(centres, *own["local_factors"])
    if not (is_lopsided and len(scores) > 1):
        return own | {"scores": score_quantiles(scores)}
    shift = float(np.median(scores))
    halves = [scores[side] - shift for side in (scores <= shift, scores >= shift)]
    sides = tuple(float(norms(half) / np.sqrt(len(half))) or 1.0 for half in halves)
    below, above = (score_quantiles(half / size) for half, size in zip(halves, sides, strict=True))
    return own | {"shift": shift, "sides": sides, "scores": below, "upper_scores": above}


def score_quantiles(scores: np.ndarray) -> np.ndarray:
    """A row of chances that a new score is smaller, and a row of those scores."""
    sizes = np.sort(np.abs(scores))
    n = len(scores)
    # Closest together in the upper tail, which intervals read.
    from_top = np.unique(np.rint(max(n, 1) ** np.linspace(0, 1, _N_QUANTILES)).astype(int))
    ranks = (n - from_top[::-1])[:n]
    return np.array([(ranks + 1) / (n + 1), sizes[ranks]])


def _local_factors(centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How much wider each part of the range needs it, drawn towards 1 by what chance explains."""
    parts = np.array_split(np.argsort(centres), min(_N_KNOTS, len(scores) // _ROWS_OF_A_PART))
    sizes = np.abs(scores)
    ranked = [np.sort(sizes[part])[int(_PART_QUANTILE * len(part))] for part in parts]
    logs = np.log(np.maximum(ranked, 1e-3 * sizes.mean() + 1e-300))
    chance = _PART_VARIANCE / len(parts[0])
    kept = 1 - chance / max(logs.var(), chance)
    places = [centres[part[len(part) // 2]] for part in parts]
    return np.array([places, np.exp(kept * (logs - logs.mean()))])
