"""The confidence band of the curve, and the prediction interval of a new observation.

The half-width of the second is noise and the errors of the parameters, times a calibrated factor.
The factor is a quantile of the leave-one-out residuals, each over its own deviation. See Barber,
Candès, Ramdas and Tibshirani, "Predictive inference with the jackknife+".
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special, stats

from .._engine.forms import Form
from ..expression import Expression
from .covariance import Covariance, student
from .jacobian import OVERLAP, Jacobian, jacobian_of, norms
from .model import FittedModel
from .tests_of_fit import rejections

# With this many rows outside an interval, their quantile counts as much as Student's.
_TRUSTED_TAIL = 5.0
_POSITIVE = "poisson", "gamma", "tweedie", "lognormal", "proportion"


def interval(
    model: FittedModel,
    expression: Expression,
    X: np.ndarray,
    coverage: float,
    of: str,
    sigma: np.ndarray | None = None,
) -> np.ndarray:
    """A row of lower ends and one of upper ends, by the delta method."""
    covariance = model.parameters.covariance
    assert model.form is not None and covariance is not None
    family = model.noise.family.name
    # Where a given formula has no value, a guard's stand-in gets no finite interval.
    form = model.form.restored(expression, is_strict=not model.is_found)
    centres = expression._predict(X)
    outputs, jacobian = jacobian_of(form, X, model.parameters.best[: len(form.names)])
    extended = _with_typical(covariance, form, model.parameters.names)
    curve_errors = np.hypot(
        norms(jacobian.times(extended.factor)),
        _of_new_labels(model, form, jacobian, coverage),
    )
    if of == "curve":
        low, high = _band(family, outputs, covariance.quantile(coverage) * curve_errors)
        ends = np.array([np.minimum(low, centres), np.maximum(high, centres)])
    elif family == "tweedie":
        ends = _amounts(model, centres, curve_errors, coverage, covariance.df)
    elif family == "poisson":
        ends = _counts(model, centres, curve_errors, coverage, covariance.df)
    elif family == "proportion":
        ends = _proportions(model, centres, curve_errors, coverage)
    else:
        beyond = _beyond(model.calibration.box, X[:, form.formula.numeric_columns()])
        ends = _observations(model, centres, curve_errors, beyond, coverage, sigma)
    scaled = jacobian.over(extended.lengths)
    is_inestimable = norms(scaled.times(extended.null_space)) > OVERLAP * norms(scaled.values)
    is_open = is_inestimable | ~np.isfinite(outputs) | np.isnan(ends).any(axis=0)
    ends = np.where(is_open, [[0.0 if family in _POSITIVE else -np.inf], [np.inf]], ends)
    if family == "proportion":
        return np.minimum(ends, 1.0)
    return special.expit(ends) if family == "binomial" else ends


def _with_typical(covariance: Covariance, form: Form, names: list[str]) -> Covariance:
    """With a row for each typical value: a random effect's mean, or that of the labels' values."""
    n = len(form.names)
    factor = covariance.factor
    lengths = covariance.lengths
    null_space = covariance.null_space
    for symbol in form.by_label:
        name = form.symbols[symbol]
        places: Any = [names.index(name, n)] if name in names[n:] else form.spans[symbol]
        length = lengths[places].mean()
        mean_factor = factor[places].mean(axis=0)
        mean_null = length * (null_space[places].T / lengths[places]).mean(axis=1)
        for mean in mean_factor, mean_null:
            mean[len(mean) - covariance.n_local :] = 0.0
        factor = np.vstack([factor, mean_factor])
        null_space = np.vstack([null_space, mean_null])
        lengths = np.append(lengths, length)
    kept = np.r_[:n, len(names) : len(factor)]
    return replace(
        covariance, factor=factor[kept], lengths=lengths[kept], null_space=null_space[kept]
    )


def _of_new_labels(
    model: FittedModel, form: Form, jacobian: Jacobian, coverage: float
) -> np.ndarray:
    """An unseen label's parameters are random effects, drawn from where the others were."""
    best = model.parameters.best
    covariance = model.parameters.covariance
    errors = np.zeros(len(jacobian.values))
    if jacobian.places is None or covariance is None:
        return errors
    random_effects = model.noise.random_effects
    variances = (random_effects and random_effects.variances) or {}
    for name, variance in variances.items():
        symbol = form.symbols.index(name)
        is_new = jacobian.places[:, symbol] >= len(form.names)
        errors = np.hypot(errors, is_new * jacobian.values[:, symbol] * np.sqrt(variance))
    fixed = {s: by.column for s, by in form.by_label.items() if form.symbols[s] not in variances}
    for column in set(fixed.values()):
        symbols = [symbol for symbol in fixed if fixed[symbol] == column]
        places = np.transpose([np.arange(len(form.names))[form.spans[s]] for s in symbols])
        values = best[places[~covariance.undetermined[places].any(axis=1)]]
        values = values if len(values) > 1 else best[places]
        is_new = jacobian.places[:, symbols[0]] >= len(form.names)
        n = len(values)
        axes = np.transpose(np.linalg.qr(values - values.mean(axis=0), "r"))
        sizes = norms(jacobian.values[is_new][:, symbols] @ axes)
        sizes *= np.sqrt(np.divide(n + 1, n * n - n))
        sizes *= student(n - 1, coverage) / student(max(covariance.df, n - 1), coverage)
        errors[is_new] = np.hypot(errors[is_new], sizes)
    return errors


def _band(family: str, outputs: np.ndarray, widths: np.ndarray) -> np.ndarray:
    sides = np.array([-widths, widths])
    if family == "proportion":
        spread = outputs * (1 - outputs)
        by_odds = special.expit(special.logit(outputs) + sides / spread)
        return np.where(spread > 0, by_odds, np.clip(outputs + sides, 0.0, 1.0))
    if family in _POSITIVE:
        return np.where(outputs > 0, outputs * np.exp(sides / outputs), np.maximum(sides, 0.0))
    return outputs + sides


def _counts(
    model: FittedModel, centres: np.ndarray, curve_errors: np.ndarray, coverage: float, df: float
) -> np.ndarray:
    """From the negative binomial law that has the variance of the noise and of the curve."""
    means = np.maximum(centres, 1e-300)
    variances = model.calibration.deviations(model.noise, means) ** 2 + curve_errors**2
    variances *= (student(df, coverage) / student(np.inf, coverage)) ** 2
    # Underdispersed counts are those of a smaller unit.
    units = np.minimum(model.calibration.count_unit, variances / means)
    share = np.minimum(units * means / variances, 1 - 1e-9)
    tails = np.array([[1 - coverage], [1 + coverage]]) / 2
    shape = means / units * share / (1 - share)
    ends = special.gammaincinv(means**2 / variances, tails) * variances / means
    is_few = (means / units < 1e4) & (variances / units**2 < 1e10)
    ends[:, is_few] = units[is_few] * stats.nbinom.ppf(tails, shape[is_few], share[is_few])
    return np.where(centres > 0, ends, [[0.0], [np.nan]])


def _proportions(
    model: FittedModel, centres: np.ndarray, curve_errors: np.ndarray, coverage: float
) -> np.ndarray:
    """From the binomial law with as few trials as give the variance of the noise and the curve."""
    means = np.clip(centres, 1e-12, 1 - 1e-12)
    shares = model.noise.scale**2 + curve_errors**2 / (means * (1 - means))
    trials = np.clip(np.rint(1 / shares), 1, 1e9)
    return stats.binom.ppf(np.array([[1 - coverage], [1 + coverage]]) / 2, trials, means) / trials


def _amounts(
    model: FittedModel, centres: np.ndarray, curve_errors: np.ndarray, coverage: float, df: float
) -> np.ndarray:
    """From Tweedie's chance of a zero, and the gamma law that has the moments of the rest."""
    noise = model.noise
    means = np.maximum(centres, 1e-300)
    # Variances are over the squared mean.
    variances = (
        np.hypot(noise.scale * noise.variance.deviations(means), curve_errors) / means
    ) ** 2
    variances *= (student(df, coverage) / student(np.inf, coverage)) ** 2
    variances = np.maximum(variances, 1e-24)
    chances = -np.expm1(-1 / (variances * (2 - 2 * noise.variance.power)))
    shapes = 1 / (chances * variances + (chances - 1))
    beyond = np.minimum(np.array([[1 + coverage], [1 - coverage]]) / 2 / chances, 1.0)
    return special.gammainccinv(shapes, beyond) / shapes * means / chances


def _observations(
    model: FittedModel,
    centres: np.ndarray,
    curve_errors: np.ndarray,
    beyond: np.ndarray,
    coverage: float,
    sigma: np.ndarray | None,
) -> np.ndarray:
    calibration = model.calibration
    noise = calibration.deviations(model.noise, centres) if sigma is None else sigma
    scaled, curve_errors = calibration.on_scale(centres, curve_errors)
    deviations = np.hypot(noise, curve_errors)
    if model.is_found or model.diagnostics.leaves_structure:
        # What a form misses within the data is taken to grow beyond it.
        deviations = np.hypot(deviations, noise * beyond)
    if calibration.local_factors is not None:
        deviations = deviations * np.interp(centres, *calibration.local_factors)
    # A fit takes part of autocorrelated noise for its own, which helps only among its rows.
    deviations = deviations * (1 + (calibration.forecast_factor - 1) * np.minimum(4 * beyond, 1))
    upper = calibration.scores if calibration.upper_scores is None else calibration.upper_scores
    multipliers = [_multiplier(model, table, coverage) for table in (calibration.scores, upper)]
    below, above = np.multiply(multipliers, calibration.sides)
    ends = scaled + np.outer([calibration.shift - below, calibration.shift + above], deviations)
    if calibration.log_normal is not None:
        return np.exp(ends)
    if calibration.floor is None:
        return ends
    lowest_centre, lowest_y = calibration.floor
    least = np.where(centres > 0, np.minimum(centres, lowest_y), lowest_y) / 2
    fades = (centres > 0) & (model.noise.variance.power > 0)
    is_held = (beyond == 0) | (centres >= lowest_centre) | fades
    return np.where(is_held, np.maximum(ends, [least, 0 * least + lowest_y]), ends)


def _beyond(box: np.ndarray, used: np.ndarray) -> np.ndarray:
    """How far each row is outside the training box, in quarters of its sides."""
    sides = box[1] - box[0]
    excess = np.nan_to_num(used - np.clip(used, *box))
    return norms(4 * excess[:, sides > 0] / sides[sides > 0])


def _multiplier(model: FittedModel, table: np.ndarray, coverage: float) -> float:
    fit = model.diagnostics
    noise = model.noise
    probabilities, scores = table
    if noise.has_sigma and "sigma" not in rejections(fit.tests):
        return float(special.ndtri((1 + coverage) / 2))
    expected = student(fit.df, coverage)
    if not len(scores):
        covariance = model.parameters.covariance
        return covariance.quantile(coverage) if covariance and noise.n_censored else float(expected)
    seen = np.interp(coverage, np.append(0.0, probabilities), np.append(0.0, scores))
    seen *= max(1.0, expected / student(fit.df, probabilities[-1]))
    # Few rows can show that the tails are heavy, but hardly that they are light.
    tail = fit.n_seen * (1 - coverage)
    expected *= np.sqrt(noise.dispersion) if noise.has_sigma else 1.0
    blend = (tail * seen + _TRUSTED_TAIL * expected) / (tail + _TRUSTED_TAIL)
    return float(max(seen, blend) * model.calibration.optimism)
