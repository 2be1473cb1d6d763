"""The whole fit of a given formula: global searches by least squares lead to any loss and noise."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._inference.descent import converge
from ..._inference.noise.censoring import Censored
from ..._inference.noise.model import NoiseModel
from ..._inference.noise.variance import relative_to
from ..._inference.orthogonal import orthogonal_fit
from ..._inference.reweighting import Minimum, chosen, reweighted, weighted_fit
from ..._losses import LogSquared, Loss
from .equivalents import plainest
from .labels import best_by_label
from .search import best_constants


class Fitted(NamedTuple):
    # It holds the fitted values, and their medians as the typical ones.
    form: Form
    noise: NoiseModel
    equivalents: list[np.ndarray]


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
    minima = list[Minimum]()
    for weighted in _stand_ins(form, labelled, loss, noise_kind, minima):
        if (values := search(form, weighted, initial, bounds, rng)) is not None:
            values = _in_domain(form, labelled, values, loss, bounds)
            minima += reweighted(form, labelled, values, loss, noise_kind, bounds, minima)
    if not minima:
        return None
    _, values, noise = chosen(form, labelled, loss, minima)
    values, equivalents = plainest(form, labelled, values, initial, bounds, rng)
    typical = [np.median(values[form.spans[symbol]]) for symbol in form.by_label]
    form = form.with_values(np.append(values, typical))
    form = form.with_values(
        weighted_fit(form, rows, values, loss, noise.variance, bounds).values[0]
    )
    if rows.sigma_X is not None:
        # Those were equivalents of another curve.
        return Fitted(orthogonal_fit(form, rows, bounds, is_given=True), noise, [])
    return Fitted(form, noise, equivalents)


def _stand_ins(
    form: Form, rows: Rows, loss: Loss, kind: str, minima: list[Minimum]
) -> Iterator[Rows]:
    """Rows whose least squares lie near the best fit. ``minima`` grows as they are searched."""

    def near(outputs: np.ndarray) -> Iterator[Rows]:
        weights, target = loss.working(rows.y, outputs, rows.weights)
        if np.isfinite([weights, target]).all() and weights.max() > 0:
            yield Rows(rows.X, target, weights + 1e-30 * weights.max())

    if kind != "relative":
        yield rows
    is_even = kind == "constant" or (minima and not chosen(form, rows, loss, minima).is_uneven)
    if kind == "relative" or (rows.has_one_sign and not is_even):
        relative = NoiseModel(variance=relative_to(rows.y))
        yield Rows(rows.X, rows.y, relative.weights(rows.weights, rows.y))
    if isinstance(getattr(loss, "uncensored", loss), LogSquared):
        yield from near(rows.y)
    elif not (loss.is_squares or isinstance(loss, Censored)):
        # Near a constant, a robust loss discounts the rows that led least squares astray.
        yield from near(np.full(len(rows), loss.best_constant(rows.y, rows.weights)))
    if minima and not loss.is_squares:
        yield from near(form.outputs(rows.X, chosen(form, rows, loss, minima).values[None])[0])


def _in_domain(
    form: Form, rows: Rows, values: np.ndarray, loss: Loss, bounds: np.ndarray
) -> np.ndarray:
    """A deviance needs means above zero, which a fit to a flatter target comes to have."""
    for share in 0.9, 0.5, 0.1, 0.0:
        if np.isfinite(loss(rows.y, form.outputs(rows.X, values[None])[0], rows.weights)):
            break
        flatter = Rows(rows.X, rows.mean + share * (rows.y - rows.mean), rows.weights)
        values = converge(form, flatter, values[None], bounds=bounds).values[0]
    return values
