"""The band of the curve, and the range of a new observation.

The half-width of the second is noise and the errors of the constants, times a calibrated factor.
The factor is a quantile of the leave-one-out residuals, each over its own deviation. See Barber,
Candès, Ramdas and Tibshirani, "Predictive inference with the jackknife+".
"""

from typing import Any

import numpy as np
from scipy import special, stats

from ..._engine.forms import Form
from .linear import Slopes, is_unseen, norms

# With this many rows outside an interval, their quantile counts as much as Student's.
_TRUSTED_TAIL = 5.0


def slopes_of(form: Form, X: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Slopes]:
    symbols = range(len(form.symbols))
    (outputs,), (slopes,) = form.linearised(X, values[None], symbols)
    places = np.column_stack([form.places(X, s) for s in symbols]) if form.by_label else None
    return outputs, Slopes(slopes.T, places)


def student(freedom: float, coverage: Any) -> Any:
    """Infinite freedom gives the Gaussian's quantile."""
    return special.stdtrit(np.clip(freedom, 1, 1e12), (1 + coverage) / 2)


def interval(
    found: dict[str, Any],
    form: Form,
    X: np.ndarray,
    centres: np.ndarray,
    coverage: float,
    of: str,
    sigma: np.ndarray | None = None,
) -> np.ndarray:
    """A row of lower ends and one of upper ends. ``centres`` are the printed formula's values."""
    outputs, slopes = slopes_of(form, X, found["best"])
    factor, lengths, blind = _with_typical(found, form)
    spread = np.hypot(norms(slopes.times(factor)), _of_new_labels(found, form, slopes, coverage))
    is_open = is_unseen(slopes, lengths, blind) | ~np.isfinite(outputs)
    if of == "curve":
        low, high = _band(found, outputs, student(found["t_freedom"], coverage) * spread)
        ends = np.array([np.minimum(low, centres), np.maximum(high, centres)])
    elif found["family"] == "poisson":
        ends = _counts(found, centres, spread, coverage)
    else:
        ends = _observations(found, centres, spread, _beyond(found, form, X), coverage, sigma)
    least = 0.0 if found["family"] in ("poisson", "gamma") else -np.inf
    ends = np.where(is_open | np.isnan(ends).any(axis=0), [[least], [np.inf]], ends)
    return special.expit(ends) if found["family"] == "binomial" else ends


def _with_typical(found: dict[str, Any], form: Form) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With a row for each typical value, as the mean of its labels' values."""
    factor = found["factor"]
    lengths = found["lengths"]
    blind = found["blind"]
    for span in (form.spans[symbol] for symbol in form.by_label):
        length = lengths[span].mean()
        means = factor[span].mean(axis=0), length * (blind[span].T / lengths[span]).mean(axis=1)
        for mean in means:
            mean[len(mean) - found["n_local"] :] = 0.0
        factor = np.vstack([factor, means[0]])
        blind = np.vstack([blind, means[1]])
        lengths = np.append(lengths, length)
    return factor, lengths, blind


def _of_new_labels(found: dict[str, Any], form: Form, slopes: Slopes, coverage: float) -> Any:
    """An unseen label's constants are taken as drawn from where the others were."""
    spread = np.zeros(len(slopes.values))
    for column in {own.column for own in form.by_label.values()}:
        assert slopes.places is not None
        symbols = [symbol for symbol, own in form.by_label.items() if own.column == column]
        places = np.transpose([np.arange(len(form.names))[form.spans[s]] for s in symbols])
        values = found["best"][places[~found["undetermined"][places].any(axis=1)]]
        values = values if len(values) > 1 else found["best"][places]
        is_new = slopes.places[:, symbols[0]] >= len(form.names)
        n = len(values)
        axes = np.transpose(np.linalg.qr(values - values.mean(axis=0), "r"))
        sizes = norms(slopes.values[is_new][:, symbols] @ axes) * np.sqrt(
            np.divide(n + 1, n * n - n)
        )
        sizes *= student(n - 1, coverage) / student(max(found["t_freedom"], n - 1), coverage)
        spread[is_new] = np.hypot(spread[is_new], sizes)
    return spread


def _band(found: dict[str, Any], outputs: np.ndarray, widths: np.ndarray) -> np.ndarray:
    sides = np.array([-widths, widths])
    if found["family"] in ("poisson", "gamma"):
        return np.where(outputs > 0, outputs * np.exp(sides / outputs), np.maximum(sides, 0.0))
    return outputs + sides


def _counts(
    found: dict[str, Any], centres: np.ndarray, spread: np.ndarray, coverage: float
) -> np.ndarray:
    """From the negative binomial law that has the variance of the noise and of the curve."""
    unit = found["count_unit"]
    means = np.maximum(centres, 1e-300)
    variances = noise_at(found, means) ** 2 + spread**2
    variances *= (student(found["t_freedom"], coverage) / student(np.inf, coverage)) ** 2
    # Counts that scatter less than Poisson's are those of a smaller unit.
    units = np.minimum(unit, variances / means)
    share = np.minimum(units * means / variances, 1 - 1e-9)
    tails = np.array([[1 - coverage], [1 + coverage]]) / 2
    shape = means / units * share / (1 - share)
    is_few = means / units < 1e4
    ends = special.gammaincinv(means**2 / variances, tails) * variances / means
    is_few &= variances / units**2 < 1e10
    ends[:, is_few] = units[is_few] * stats.nbinom.ppf(tails, shape[is_few], share[is_few])
    return np.where(centres > 0, ends, [[0.0], [np.nan]])


def _observations(
    found: dict[str, Any],
    centres: np.ndarray,
    spread: np.ndarray,
    beyond: np.ndarray,
    coverage: float,
    sigma: np.ndarray | None,
) -> np.ndarray:
    noise = noise_at(found, centres) if sigma is None else sigma
    scaled, spread = on_scale(found, centres, spread)
    deviations = np.hypot(noise, spread)
    if found["is_found"] or found["pattern"] is not None or found["is_misfit"]:
        # What a form misses within the data is taken to grow beyond it.
        deviations = np.hypot(deviations, noise * beyond)
    if (local := found["local_factors"]) is not None:
        deviations = deviations * np.interp(centres, *local)
    # A fit takes part of correlated noise for its own, which helps only among its rows.
    deviations = deviations * (1 + (found["forecast_factor"] - 1) * np.minimum(4 * beyond, 1))
    tables = found["scores"], found.get("upper_scores", found["scores"])
    below, above = np.multiply([_multiplier(found, t, coverage) for t in tables], found["sides"])
    ends = scaled + np.outer([found["shift"] - below, found["shift"] + above], deviations)
    if found["least_centre"] is not None:
        return np.exp(ends)
    if (floor := found["floor"]) is not None:
        lowest, level = floor
        least = np.where(centres > 0, np.minimum(centres, level), level) / 2
        is_held = (beyond == 0) | (centres >= lowest) | ((centres > 0) & (found["scatter"][0] > 0))
        ends = np.where(is_held, np.maximum(ends, [least, 0 * least + level]), ends)
    return ends


def on_scale(found: dict[str, Any], centres: np.ndarray, spread: np.ndarray) -> tuple[Any, Any]:
    """Both as they are; or for noise that multiplies, on the scale of logarithms."""
    if found["least_centre"] is None:
        return centres, spread
    centres = np.maximum(centres, found["least_centre"])
    return np.log(centres), np.log1p(spread / centres)


def noise_at(found: dict[str, Any], outputs: np.ndarray) -> np.ndarray:
    if (curve := found["noise_curve"]) is None:
        power, floor, top = found["scatter"]
        return found["level"] * (floor + (np.abs(outputs) / top) ** power)
    growth = np.fmax(np.abs(outputs) / np.abs(curve["outputs"]).max(), 1.0) ** curve["power"]
    return np.interp(outputs, curve["outputs"], curve["sigma"]) * growth


def _beyond(found: dict[str, Any], form: Form, X: np.ndarray) -> np.ndarray:
    """How far each row is outside the training box, in quarters of its sides."""
    box = found["box"]
    used = X[:, form.formula.numeric_columns()]
    sides = box[1] - box[0]
    excess = np.nan_to_num(used - np.clip(used, *box))
    return norms(4 * excess[:, sides > 0] / sides[sides > 0])


def _multiplier(found: dict[str, Any], table: np.ndarray, coverage: float) -> float:
    is_known = found["noise"] == "known"
    chances, scores = table
    if is_known and not found["is_misfit"]:
        return float(special.ndtri((1 + coverage) / 2))
    expected = student(found["freedom"], coverage)
    if not len(scores):
        return float(expected)
    seen = np.interp(coverage, np.append(0.0, chances), np.append(0.0, scores))
    seen *= max(1.0, expected / student(found["freedom"], chances[-1]))
    # Few rows can show that the tails are heavy, but hardly that they are light.
    tail = found["n_seen"] * (1 - coverage)
    expected *= np.sqrt(found["chi_squared"]) if is_known else 1.0
    blend = (tail * seen + _TRUSTED_TAIL * expected) / (tail + _TRUSTED_TAIL)
    return float(max(seen, blend) * found["optimism"])
