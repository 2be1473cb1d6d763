"""The fit of a given formula with random effects.

It alternates between the variance components of the linearised model and penalised least squares,
from the fit in which all labels share their values. See Lindstrom and Bates, "Nonlinear mixed
effects models for repeated measures data".
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._inference.descent import converge
from ..._inference.linearised import MARGIN
from ..._inference.mixed import MixedFit
from ..._inference.noise.model import NoiseModel, RandomEffects, irls
from ..._inference.noise.variance import VarianceFunction
from ..._inference.orthogonal import shifted_rows
from ..._losses import Loss
from .fit import Fitted, fit_form

_MAX_ROUNDS = 40
# The fit has settled once a round moves it by less than this many standard errors.
_SETTLED = 1e-3


def fit_mixed(
    form: Form,
    rows: Rows,
    loss: Loss,
    noise_kind: str,
    initial: Mapping[int, float],
    bounds: np.ndarray,
    rng: np.random.Generator,
    symbols: Sequence[int],
) -> Fitted | None:
    """As ``fit_form``. The typical value of each of the ``symbols`` is its mean."""
    by_label = {s: lookup for s, lookup in form.by_label.items() if s not in symbols}
    pooled = replace(form, by_label=by_label)
    # For each flat value, the one that stands for it in the pooled form.
    sources = np.concatenate(
        [
            np.resize(np.arange(new.start, new.stop), old.stop - old.start)
            for old, new in zip(form.spans, pooled.spans, strict=True)
        ]
    )
    widest = np.tile([[np.inf], [-np.inf]], len(pooled.names))
    np.minimum.at(widest[0], sources, bounds[0])
    np.maximum.at(widest[1], sources, bounds[1])
    guesses = {int(sources[place]): value for place, value in initial.items()}
    # Labels that differ in scale would pass for noise that grows with the prediction.
    first_kind = "constant" if noise_kind == "auto" else noise_kind
    if (start := fit_form(pooled, rows, loss, first_kind, guesses, widest, rng)) is None:
        return None
    values = np.clip(start.form.values[sources], *bounds)
    form = form.with_values(np.append(values, start.form.typical[list(form.by_label)]))
    noise = replace(start.noise, random_effects=RandomEffects(tuple(sorted(symbols))))
    first = _alternated(MixedFit(form, rows, loss, noise, form.values, False), rows, bounds)

    def estimate(fit: MixedFit) -> list[NoiseModel]:
        left = np.maximum(1 - fit.span.leverages, 0.05)
        residuals = (rows.y - fit.outputs) * np.sqrt(fit.weights / left)
        return [fit.noise.reestimated(noise_kind, rows.y, fit.outputs, residuals, is_final=True)]

    def refit(fit: MixedFit, noises: Sequence[NoiseModel]) -> MixedFit:
        if noises[0].variance == fit.noise.variance == VarianceFunction():
            return fit
        return _alternated(replace(fit, noise=noises[0]), rows, bounds)

    fits = [first]
    if noise_kind != "constant" and not first.is_exact:
        fits += [fit for fit, _ in irls(first, estimate, refit)]
    best = min(fits, key=_deviance)
    return Fitted(best.form, best.noise, [])


def _deviance(fit: MixedFit) -> float:
    """With the penalty for its variance function."""
    variance = fit.noise.variance
    penalty = variance.penalty(len(fit.rows)) + MARGIN * bool(variance.power)
    deviance = penalty - 2 * (fit.log_likelihood or 0.0)
    return np.inf if np.isnan(deviance) else deviance


def _alternated(fit: MixedFit, rows: Rows, bounds: np.ndarray) -> MixedFit:
    for _ in range(_MAX_ROUNDS):
        fit = replace(fit, rows=shifted_rows(fit.form, rows)).with_best_variances()
        found = converge(
            fit.form,
            fit.rows,
            fit.values[None],
            fit.loss,
            fit.noise.variance,
            bounds=bounds,
            precisions=_precisions(fit),
            n_steps=50,
            tolerance=1e-11,
        )
        roots, residuals = fit.weighted_residuals
        moved = np.linalg.norm((found.outputs[0] - fit.outputs) * roots)
        form = fit.form.with_values(np.append(found.values, found.typical))
        fit = replace(fit, form=form, values=form.values)
        if not moved > _SETTLED * np.sqrt(np.mean(residuals**2)):
            break
    return fit


def _precisions(fit: MixedFit) -> dict[int, float]:
    """In the unit of the loss's working problem, which has the same gradient but for a factor."""
    rows = fit.rows
    deviations = fit.noise.variance.deviations(fit.outputs)
    means = fit.outputs / deviations
    weights, target = fit.loss.working(rows.y / deviations, means, rows.weights * len(rows))
    roots, residuals = fit.weighted_residuals
    gradient = np.abs(weights * (target - means) / deviations).sum()
    factor = gradient / np.abs(roots * residuals).sum() if gradient else rows.unit**2
    assert fit.noise.random_effects and fit.noise.random_effects.ratios is not None
    return dict(zip(fit.symbols, factor / fit.noise.random_effects.ratios**2, strict=True))
