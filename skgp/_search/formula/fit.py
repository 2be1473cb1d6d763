"""The whole fit of a given formula: global searches by least squares lead to any loss and noise."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._losses import Loss
from ..noise import Scatter, likeliest_scatter
from .fitter import converge
from .labels import best_by_label
from .search import best_constants
from .twins import plainest

_MAX_SCATTERS = 6


class Fitted(NamedTuple):
    # It holds the fitted values, and their medians as the typical ones.
    form: Form
    scatter: Scatter
    twins: list[np.ndarray]


class _Minimum(NamedTuple):
    score: float
    values: np.ndarray
    scatter: Scatter


def fit_form(
    form: Form,
    rows: Rows,
    loss: Loss,
    noise: str,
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
    for weighted in _stand_ins(form, labelled, loss, noise, minima):
        if (values := search(form, weighted, initial, bounds, rng)) is not None:
            minima += _minima(form, labelled, values, loss, noise, bounds)
    if not minima:
        return None
    _, values, scatter = min(minima, key=lambda minimum: minimum.score)
    values, twins = plainest(form, labelled, values, initial, bounds, rng)
    typical = [np.median(values[form.spans[symbol]]) for symbol in form.by_label]
    form = form.with_values(np.append(values, typical))
    values = converge(form, rows, values[None], loss, scatter, bounds=bounds).values[0]
    return Fitted(form.with_values(values), scatter, twins)


def _stand_ins(
    form: Form, rows: Rows, loss: Loss, noise: str, minima: list[_Minimum]
) -> Iterator[Rows]:
    """Rows whose least squares lie near the best fit. ``minima`` grows as they are searched."""

    def near(outputs: np.ndarray) -> Iterator[Rows]:
        weights, target = loss.working(rows.y, outputs, rows.weights)
        if np.isfinite([weights, target]).all() and weights.max() > 0:
            yield Rows(rows.X, target, weights + 1e-30 * weights.max())

    if noise != "relative":
        yield rows
    if noise == "relative" or (noise != "constant" and np.prod(np.sign(rows.limits)) > 0):
        sizes = Scatter(1.0, 0.0, np.abs(rows.y).max() or 1.0).sizes(rows.y)
        yield Rows(rows.X, rows.y, rows.weights * (sizes.min() / sizes) ** 2)
    if not loss.is_squares:
        # Near a constant, a robust loss discounts the rows that led least squares astray.
        yield from near(np.full(len(rows), loss.best_constant(rows.y, rows.weights)))
        for best in sorted(minima, key=lambda minimum: minimum.score)[:1]:
            yield from near(form.outputs(rows.X, best.values[None])[0])


def _minima(
    form: Form, rows: Rows, values: np.ndarray, loss: Loss, noise: str, bounds: np.ndarray
) -> Iterator[_Minimum]:
    """Alternate between the constants and the scatter of what they leave."""
    outputs = form.outputs(rows.X, values[None])[0]
    # A deviance needs means above zero, which a fit to a flatter target comes to have.
    for share in 0.9, 0.5, 0.1, 0.0:
        if np.isfinite(loss(rows.y, outputs, rows.weights)):
            break
        flatter = Rows(rows.X, rows.mean + share * (rows.y - rows.mean), rows.weights)
        (values,), _, (outputs,), *_ = converge(form, flatter, values[None], bounds=bounds)

    def residuals() -> np.ndarray:
        sizes = np.maximum(np.abs(rows.y - outputs), 1e3 * rows.rounding)
        return sizes * np.sqrt(rows.weights / rows.weights.max())

    tried: list[tuple[float, float]] = []
    for _ in range(_MAX_SCATTERS):
        scatter = likeliest_scatter(noise, rows.y, outputs, residuals())
        if (shape := (scatter.power, round(scatter.floor, 3))) in tried:
            return
        tried.append(shape)
        fit = converge(form, rows, values[None], loss, scatter, bounds=bounds)
        values = fit.values[0]
        outputs = fit.outputs[0]
        if not np.isfinite(fit.losses[0]):
            return
        score = scatter.deviance(outputs, residuals()) if loss.is_squares else fit.losses[0]
        yield _Minimum(score, values, scatter)
