"""The fit of a form together with the variance function of its noise, by IRLS."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from .._engine.forms import Form
from .._engine.rows import Rows
from .._losses import Loss
from .descent import Minima, converge
from .jacobian import jacobian_of, span_of
from .linearised import MARGIN
from .noise.censoring import Censored
from .noise.correlation import autocorrelation
from .noise.families import family_of
from .noise.model import NoiseModel, irls
from .noise.variance import VarianceFunction
from .tests_of_fit import LEVEL

_MAX_ROUNDS = 12


class Minimum(NamedTuple):
    # The Gaussian deviance, or else the loss.
    misfit: float
    values: np.ndarray
    noise: NoiseModel

    @property
    def is_uneven(self) -> bool:
        return bool(self.noise.variance.power)


def weighted_fit(
    form: Form,
    rows: Rows,
    values: np.ndarray,
    loss: Loss,
    variance: VarianceFunction,
    bounds: np.ndarray | None,
) -> Minima:
    """Downhill from one row of values."""
    if not (isinstance(loss, Censored) and variance.power):
        return converge(form, rows, values[None], loss, variance, bounds=bounds)
    # The loss knows censored rows by their target, so the variances go into the weights.
    (outputs,) = form.outputs(rows.X, values[None])
    for _ in range(_MAX_ROUNDS):
        weights = NoiseModel(variance=variance).weights(rows.weights, outputs)
        weighted = Rows(rows.X, rows.y, weights)
        fit = converge(form, weighted, values[None], loss, bounds=bounds, tolerance=1e-10)
        has_settled = np.allclose(fit.outputs[0], outputs, rtol=1e-4, atol=0)
        values = fit.values[0]
        outputs = fit.outputs[0]
        if has_settled or not np.isfinite(fit.losses[0]):
            break
    return fit


def reweighted(
    form: Form,
    rows: Rows,
    values: np.ndarray,
    loss: Loss,
    kind: str,
    bounds: np.ndarray | None,
    known: Sequence[Minimum] = (),
) -> list[Minimum]:
    """The minima that IRLS passes on its way from these values.

    ``kind`` is that of the parameter ``noise``. It stops where it meets a ``known`` minimum.
    """
    sides = loss.limits.sides(rows.y) if isinstance(loss, Censored) else None
    even = NoiseModel(family_of(loss))
    is_gaussian = even.family.name == "gaussian" and (sides is None or rows.sigma is None)

    def residuals(fit: Minima) -> np.ndarray:
        errors = rows.y - fit.outputs[0]
        errors = np.copysign(np.maximum(np.abs(errors), 1e3 * rows.rounding), errors)
        return errors * np.sqrt(rows.weights / rows.weights.max())

    def minimum(fit: Minima, noise: NoiseModel) -> Minimum:
        misfit = fit.losses[0]
        if is_gaussian and np.isfinite(misfit):
            misfit = noise.variance.misfit(fit.outputs[0], residuals(fit), sides)
        return Minimum(misfit, fit.values[0], noise)

    def estimate(kind: str, fit: Minima) -> list[NoiseModel]:
        return [even.reestimated(kind, rows.y, fit.outputs[0], residuals(fit), True, sides)]

    def refit(fit: Minima, noises: Sequence[NoiseModel]) -> Minima:
        return weighted_fit(form, rows, fit.values[0], loss, noises[0].variance, bounds)

    def passed(kind: str, start: Minima) -> list[Minimum]:
        return [
            minimum(fit, noise) for fit, (noise,) in irls(start, partial(estimate, kind), refit)
        ]

    start = Minima(values[None], np.empty((1, 0)), form.outputs(rows.X, values[None]), np.zeros(1))
    if kind in ("relative", "power"):
        found = passed(kind, start)
    else:
        plain = refit(start, [even])
        found = [minimum(plain, even)]
    if kind == "auto" and np.isfinite(found[0].misfit):
        # The start may lie in a valley that only uneven weights hold it in.
        is_near = loss.is_squares and np.allclose(start.outputs, plain.outputs, rtol=1e-3)
        starts = [plain] if is_near or sides is not None else [plain, start]
        if len(starts) == 1 and any(np.allclose(m.values, plain.values, rtol=1e-4) for m in known):
            return []
        for first, shape in product(starts, ("relative", "power")):
            if shape == "relative" and not rows.y.all():
                continue
            # Few rows may show no uneven noise until the small ones have had their say.
            is_tried = shape == "relative" and rows.has_one_sign and sides is None
            if is_tried or minimum(first, *estimate(shape, first)).misfit < found[0].misfit - 1:
                found += passed(shape, first)
    return [minimum for minimum in found if np.isfinite(minimum.misfit)]


def chosen(form: Form, rows: Rows, loss: Loss, minima: Sequence[Minimum]) -> Minimum:
    """The best by BIC. But plain least squares stays, unless uneven noise wins by a margin.

    What a formula misses may grow with its value too. Such residuals are autocorrelated along a
    feature, and count as ``(1 - rho)/(1 + rho)`` times as many rows.
    """
    log_n = np.log(len(rows))

    def bic(minimum: Minimum) -> float:
        return float(minimum.misfit + log_n * minimum.noise.variance.n_parameters)

    even = min((m for m in minima if not m.is_uneven), key=bic, default=None)
    uneven = min((m for m in minima if m.is_uneven), key=bic, default=None)
    if even is None or uneven is None:
        return min(minima, key=bic)
    (outputs,) = form.outputs(rows.X, uneven.values[None])
    residuals = (rows.y - outputs) * np.sqrt(uneven.noise.weights(rows.weights, outputs))
    orders = (np.argsort(rows.X[:, j], kind="stable") for j in form.formula.numeric_columns())
    rho = max((float(autocorrelation(residuals[order])) for order in orders), default=0.0)
    is_smooth = rho * np.sqrt(len(rows)) > -special.ndtri(LEVEL) and not isinstance(loss, Censored)
    share = (1 - rho) / (1 + rho) if is_smooth else 1.0
    # Much as Bartlett's correction does, for few rows.
    share *= max(1 - len(uneven.values) / len(rows), 0.0)
    penalty = log_n * max(1, uneven.noise.variance.n_parameters)
    gain = even.misfit - uneven.misfit
    if not isinstance(loss, Censored):
        gain = min(gain, _left_out(form, rows, even) - _left_out(form, rows, uneven))
    return uneven if share * gain > penalty + MARGIN else even


def _left_out(form: Form, rows: Rows, minimum: Minimum) -> float:
    """The misfit with each row predicted from the others.

    A fit passes through a row of great weight, which then says nothing for its small variance.
    """
    outputs, jacobian = jacobian_of(form, rows.X, minimum.values)
    roots = np.sqrt(minimum.noise.weights(rows.weights, outputs))
    left = np.maximum(1 - span_of(jacobian.of_fitted(form).weighted(roots), form).leverages, 1e-12)
    residuals = (rows.y - outputs) * np.sqrt(rows.weights / left)
    return minimum.noise.variance.misfit(outputs, residuals) - float(np.log(left).sum())
