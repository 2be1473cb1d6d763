"""The half-width of an interval: noise and the errors of the constants, times a calibrated factor.

The factor is a quantile of the leave-one-out residuals, each over its own deviation. See Barber,
Candès, Ramdas and Tibshirani, "Predictive inference with the jackknife+".
"""

from typing import Any

import numpy as np
from scipy import special

from ..._engine.forms import Form
from ..._search.noise import Scatter
from .linear import is_unseen, norms

_N_QUANTILES, _N_KNOTS = 200, 16
# With this many rows outside an interval, their quantile counts as much as Student's.
_TRUSTED_TAIL = 5.0


def score_quantiles(scores: np.ndarray) -> np.ndarray:
    """A row of chances that a new score is smaller, and a row of those scores."""
    sizes = np.sort(np.abs(scores))
    # Closest together in the upper tail, which intervals read.
    from_top = np.unique(np.rint(np.geomspace(1, max(len(sizes), 1), _N_QUANTILES)).astype(int))
    ranks = (len(sizes) - from_top[::-1])[: len(sizes)]
    return np.array([(ranks + 1) / (len(sizes) + 1), sizes[ranks]])


def noise_curve(outputs: np.ndarray, sigma: np.ndarray) -> dict[str, Any]:
    """Known error bars as a function of the prediction, for rows that come without one."""
    bins = np.array_split(np.argsort(outputs), min(_N_KNOTS, max(1, len(outputs) // 2)))
    sizes, logs = np.log(Scatter(1.0).sizes(outputs)), np.log(sigma)
    sizes -= sizes.mean()
    power = sizes @ (logs - logs[0]) / (sizes @ sizes) if np.ptp(sizes) > 0 else 0.0
    return {
        "outputs": np.array([outputs[rows].mean() for rows in bins]),
        "sigma": np.array([norms(sigma[rows]) / np.sqrt(len(rows)) for rows in bins]),
        "power": float(np.clip(power, 0.0, 1.0)),
    }


def half_widths(
    found: dict[str, Any], form: Form, X: np.ndarray, coverage: float, sigma: np.ndarray | None
) -> np.ndarray:
    values = found["values"]
    (outputs,), (slopes,) = form.linearised(X, values[None], range(len(values)))
    noise = _noise(found, outputs) if sigma is None else sigma
    deviations = np.hypot(noise, norms(slopes.T @ found["factor"]))
    if found["is_found"] or found["pattern"] is not None or found["is_misfit"]:
        # What a form misses within the data is taken to grow beyond it.
        deviations = np.hypot(deviations, noise * _beyond(found["box"], form, X))
    widths = _multiplier(found, coverage) * deviations
    is_open = is_unseen(slopes.T, found["lengths"], found["blind"]) | ~np.isfinite(outputs)
    return np.where(is_open | np.isnan(widths), np.inf, widths)


def _noise(found: dict[str, Any], outputs: np.ndarray) -> np.ndarray:
    if (curve := found["noise_curve"]) is None:
        return found["level"] * (np.abs(outputs) if found["noise"] == "relative" else 1.0)
    growth = np.fmax(np.abs(outputs) / np.abs(curve["outputs"]).max(), 1.0) ** curve["power"]
    return np.interp(outputs, curve["outputs"], curve["sigma"]) * growth


def _beyond(box: np.ndarray, form: Form, X: np.ndarray) -> np.ndarray:
    """How far each row is outside the training box, in quarters of its sides."""
    used, sides = X[:, form.formula.numeric_columns()], box[1] - box[0]
    excess = np.nan_to_num(used - np.clip(used, *box))
    return norms(4 * excess[:, sides > 0] / sides[sides > 0])


def _multiplier(found: dict[str, Any], coverage: float) -> float:
    def student(chance: float) -> float:
        return special.stdtrit(max(found["freedom"], 1), (1 + chance) / 2)

    is_known, (chances, scores) = found["noise"] == "known", found["scores"]
    if is_known and not found["is_misfit"]:
        return float(special.ndtri((1 + coverage) / 2))
    if not len(scores):
        return float(student(coverage))
    seen = np.interp(coverage, np.append(0.0, chances), np.append(0.0, scores))
    seen *= max(1.0, student(coverage) / student(chances[-1]))
    # Few rows can show that the tails are heavy, but hardly that they are light.
    tail = found["n_seen"] * (1 - coverage)
    expected = student(coverage) * (np.sqrt(found["chi_squared"]) if is_known else 1.0)
    blend = (tail * seen + _TRUSTED_TAIL * expected) / (tail + _TRUSTED_TAIL)
    return float(max(seen, blend) * found["optimism"])
