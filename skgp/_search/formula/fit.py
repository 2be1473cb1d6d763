"""The whole fit of a given formula: global searches by least squares lead to any loss and noise."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._inference.descent import Minima, converge
from ..._inference.noise.families import family_of
from ..._inference.noise.model import NoiseModel, irls
from ..._inference.noise.variance import relative_to
from ..._losses import Loss
from .equivalents import plainest
from .labels import best_by_label
from .search import best_constants


class Fitted(NamedTuple):
    # It holds the fitted values, and their medians as the typical ones.
    form: Form
    noise: NoiseModel
    equivalents: list[np.ndarray]


class _Minimum(NamedTuple):
    score: float
    values: np.ndarray
    noise: NoiseModel


def fit_form(
    form: Form,
    rows: Rows,
    loss: Loss,
    noise_kind: str,
    initial: Mapping[int, float],
    bounds: np.ndarray,
    rng: np.random.Generator,
) -> Fitted | None:
    """None if no constants were found at which the loss is finite. The formula is the mean."""
    places = [form.places(rows.X, symbol) for symbol in form.by_label]
    has_labels = np.max([np.zeros(len(rows)), *places], axis=0) < max(len(form.names), 1)
    labelled = rows if has_labels.all() else rows.take(has_labels)
    search = best_by_label if form.by_label else best_constants
    minima = list[_Minimum]()
    for weighted in _stand_ins(form, labelled, loss, noise_kind, minima):
        if (values := search(form, weighted, initial, bounds, rng)) is not None:
            minima += _minima(form, labelled, values, loss, noise_kind, bounds)
    if not minima:
        return None
    _, values, noise = min(minima, key=lambda minimum: minimum.score)
    values, equivalents = plainest(form, labelled, values, initial, bounds, rng)
    typical = [np.median(values[form.spans[symbol]]) for symbol in form.by_label]
    form = form.with_values(np.append(values, typical))
    values = converge(form, rows, values[None], loss, noise.variance, bounds=bounds).values[0]
    return Fitted(form.with_values(values), noise, equivalents)


def _stand_ins(
    form: Form, rows: Rows, loss: Loss, kind: str, minima: list[_Minimum]
) -> Iterator[Rows]:
    """Rows whose least squares lie near the best fit. ``minima`` grows as they are searched."""

    def near(outputs: np.ndarray) -> Iterator[Rows]:
        weights, target = loss.working(rows.y, outputs, rows.weights)
        if np.isfinite([weights, target]).all() and weights.max() > 0:
            yield Rows(rows.X, target, weights + 1e-30 * weights.max())

    if kind != "relative":
        yield rows
    if kind == "relative" or (kind != "constant" and np.prod(np.sign(rows.limits)) > 0):
        relative = NoiseModel(variance=relative_to(rows.y))
        yield Rows(rows.X, rows.y, relative.weights(rows.weights, rows.y))
    if not loss.is_squares:
        # Near a constant, a robust loss discounts the rows that led least squares astray.
        yield from near(np.full(len(rows), loss.best_constant(rows.y, rows.weights)))
        for best in sorted(minima, key=lambda minimum: minimum.score)[:1]:
            yield from near(form.outputs(rows.X, best.values[None])[0])


def _minima(
    form: Form, rows: Rows, values: np.ndarray, loss: Loss, kind: str, bounds: np.ndarray
) -> Iterator[_Minimum]:
    """Those that IRLS passes on its way from these values."""
    outputs = form.outputs(rows.X, values[None])
    start = Minima(values[None], np.empty((1, 0)), outputs, np.zeros(1))
    # A deviance needs means above zero, which a fit to a flatter target comes to have.
    for share in 0.9, 0.5, 0.1, 0.0:
        if np.isfinite(loss(rows.y, start.outputs[0], rows.weights)):
            break
        flatter = Rows(rows.X, rows.mean + share * (rows.y - rows.mean), rows.weights)
        start = converge(form, flatter, start.values, bounds=bounds)

    def residuals(fit: Minima) -> np.ndarray:
        sizes = np.maximum(np.abs(rows.y - fit.outputs[0]), 1e3 * rows.rounding)
        return sizes * np.sqrt(rows.weights / rows.weights.max())

    def estimate(fit: Minima) -> list[NoiseModel]:
        noise = NoiseModel(family_of(loss))
        return [noise.reestimated(kind, rows.y, fit.outputs[0], residuals(fit), is_final=True)]

    def refit(fit: Minima, noises: Sequence[NoiseModel]) -> Minima:
        return converge(form, rows, fit.values, loss, noises[0].variance, bounds=bounds)

    for fit, (noise,) in irls(start, estimate, refit):
        if not np.isfinite(fit.losses[0]):
            return
        deviance = noise.variance.deviance(fit.outputs[0], residuals(fit))
        yield _Minimum(deviance if loss.is_squares else fit.losses[0], fit.values[0], noise)
