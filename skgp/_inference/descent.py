"""Levenberg-Marquardt for a ``Form``, under any loss, noise and pooling."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from .._engine.blocks import Blocks, Labelling, factorised
from .._engine.forms import Form
from .._engine.rows import Rows
from .._losses import Loss, Squared
from .noise.variance import VarianceFunction

# With columns of unit length. A label's normal equations lose twice the digits that QR does.
_LEAST_DAMPING = 1e-26
_LEAST_OWN_DAMPING = 1e-13
# A kink in the loss is rounded off less at each step.
_SOFTNESS = np.geomspace(0.25, 1e-5, 60)
_BATCH_VALUES = 1 << 21
_SQUARED = Squared()
_EVEN = VarianceFunction()


class Minima(NamedTuple):
    """A row or a number for each trial."""

    # Flat, as ``form.names``; and the typical values, as ``form.by_label``.
    values: np.ndarray
    typical: np.ndarray
    outputs: np.ndarray
    # Of the target and the outputs over their deviations, without the penalty; inf if undefined.
    losses: np.ndarray


def converge(
    form: Form,
    rows: Rows,
    values: np.ndarray,
    loss: Loss = _SQUARED,
    variance: VarianceFunction = _EVEN,
    *,
    held: np.ndarray | None = None,
    bounds: np.ndarray | None = None,
    precisions: Mapping[int, float | np.ndarray] | None = None,
    centred: Collection[int] = (),
    n_steps: int = 300,
    tolerance: float = 1e-13,
) -> Minima:
    """Go downhill from each row of ``values``, which is flat, to the nearest minimum.

    The formula gives the loss's sums: pass ``loss.unlinked`` if it is the mean itself. Each step
    solves ``loss.working`` for the target and the outputs over ``variance.deviations(outputs)``,
    which is IRLS for the quasi-likelihood. A trial that starts undefined stays where it is.

    ``held`` is a mask of values that stay, for all trials or for each. ``bounds`` has a row of
    lows and one of highs.

    ``precisions`` pools symbols of ``form.by_label``, with one number or one for each trial. It
    adds ``precision * sum((a[label] - typical)**2)`` to the working sum of squares, in which the
    rows' weights have a mean of 1. Under least squares a precision is therefore the variance of
    the noise over that of the labels. A pooled symbol's typical value is fitted too, starting
    from the form's own, unless it is among the ``centred``. The others are held.

    Time and memory are linear in the labels of the column that has the most constants. Each
    constant of another label column costs as much as a shared one.
    """
    start = form.with_typical(np.array(values, float))
    n_flat = len(form.symbol_of)
    limits = np.tile([[-np.inf], [np.inf]], start.shape[1])
    limits[:, :n_flat] = limits[:, :n_flat] if bounds is None else bounds
    is_free = np.ones(start.shape, bool)
    is_free[:, :n_flat] = True if held is None else ~held
    is_free[:, n_flat:] = [s in (precisions or {}) and s not in centred for s in form.by_label]
    roots = np.zeros((len(start), len(form.symbols)))
    for symbol, precision in (precisions or {}).items():
        roots[:, symbol] = np.sqrt(precision)
    with np.errstate(all="ignore"):
        descent = _Descent(form, rows, loss, variance, limits, list(precisions or {}), is_free)
        size = max(1, _BATCH_VALUES // (len(rows) * (len(descent.border) + len(form.symbols) + 1)))
        cuts = (slice(first, first + size) for first in range(0, len(start), size))
        fits = [descent.run(start[c], is_free[c], roots[c], n_steps, tolerance) for c in cuts]
    return Minima(*map(np.concatenate, zip(*fits, strict=True)))


class _Local(NamedTuple):
    """The working problem of each trial. Its rows are the data's, and then the penalty's."""

    sizes: np.ndarray
    roots: np.ndarray
    target: np.ndarray


class _Descent:
    def __init__(
        self,
        form: Form,
        rows: Rows,
        loss: Loss,
        variance: VarianceFunction,
        limits: np.ndarray,
        pooled: list[int],
        is_free: np.ndarray,
    ) -> None:
        self.form = form
        self.rows = rows
        self.loss = loss
        self.variance = variance
        self.limits = limits
        self.weights = rows.weights * len(rows)
        n_flat = len(form.symbol_of)
        every = np.arange(limits.shape[1])
        moves = np.sum(is_free, axis=0) > 0
        # The penalty has a row for each pooled value.
        self.pooled = np.flatnonzero(np.isin(form.symbol_of, pooled))
        typical = np.zeros(len(form.symbols), np.intp)
        typical[list(form.by_label)] = every[n_flat:]
        self.centres = typical[form.symbol_of[self.pooled]]

        counts = Counter[int]()
        for own in form.by_label.values():
            counts[own.column] += len(own.labels)
        column = max(counts, key=counts.__getitem__, default=-1)
        inner = [s for s, own in form.by_label.items() if own.column == column]
        n_labels = max((len(form.by_label[s].labels) for s in inner), default=0)
        inner = [s for s in inner if len(form.by_label[s].labels) == n_labels]
        inner = [s for s in inner if moves[form.spans[s]].any()]
        self.own = (
            np.array([every[form.spans[s]] for s in inner], np.intp).reshape(-1, n_labels or 1).T
        )
        self.border = np.setdiff1d(every[moves], self.own)

        # Each row's slopes go by symbol. One more slope is the penalty's, by the typical value.
        places = np.full((len(form.symbols) + 1, len(rows) + len(self.pooled)), -1)
        for symbol in range(len(form.symbols)):
            places[symbol, : len(rows)] = form.places(rows.X, symbol)
        self.penalty_at = form.symbol_of[self.pooled], len(rows) + np.arange(len(self.pooled))
        places[self.penalty_at] = self.pooled
        places[-1, len(rows) :] = self.centres
        label_of = np.full(len(every) + 1, -1)
        label_of[self.own] = np.arange(len(self.own))[:, None]
        self.inner = inner
        self.is_own = (label_of[places[inner]] >= 0).T[:, None]
        self.labelling = Labelling(label_of[places].max(axis=0, initial=0), len(self.own))
        self.border_at = np.nonzero(np.isin(places, self.border))
        self.border_columns = self.border.searchsorted(places[self.border_at])

    def run(
        self, values: np.ndarray, is_free: np.ndarray, pulls: np.ndarray, n_steps: int, tol: float
    ) -> Minima:
        values = np.clip(values, *self.limits)
        pulls = pulls[:, self.penalty_at[0]]
        outputs = self.form.outputs(self.rows.X, values)
        n = len(values)
        is_defined = np.isfinite(self.losses(outputs, self.sizes(outputs)))
        is_done, was_probed = np.zeros((2, n), bool)
        damping = np.full(n, 1e-3)
        own_damping = np.full((len(self.own), n), 1e-3)
        # The longest that each column has been, so that a fading slope gets no wild step.
        lengths = np.zeros(values.shape)
        n_soft = len(_SOFTNESS) * any(map(self.has_kink, outputs[is_defined][:1]))
        for step in range(n_steps):
            if not len(at := np.flatnonzero(is_defined & ~is_done)):
                break
            here = values[at]
            before = outputs[at]
            local = self.local(before, pulls[at], _SOFTNESS[min(step, len(_SOFTNESS) - 1)])
            residuals = self.residuals(local, here, before)
            own, border, scales = self.columns(local, here, residuals, is_free[at], lengths[at])
            lengths[at] = np.where(np.isfinite(scales), scales, 0.0)
            blocks = self.factors(own, border, scales, own_damping[:, at], damping[at])
            move = np.zeros(here.shape)
            own_steps, border_steps = blocks.steps()
            move[:, self.own] = own_steps.swapaxes(0, 1)
            move[:, self.border] = border_steps
            foreseen = np.einsum("ntp,ntp->tn", own, own_steps[self.labelling.labels])
            foreseen += np.einsum("ntq,tq->tn", border[..., :-1], border_steps)
            trial = np.clip(here + np.nan_to_num(move / scales), *self.limits)
            trial, after, left, has_failed = self.by_label(local, here, trial, before)

            error = (residuals**2).sum(axis=1)
            gain = ((residuals - left) * (residuals + left)).sum(axis=1)
            is_better = (gain > 0) & self.is_no_worse(local, before, after, residuals, left)
            values[at[is_better]] = trial[is_better]
            outputs[at[is_better]] = after[is_better]
            has_failed |= ~is_better
            own_damping[:, at] *= np.where(has_failed, 10.0, 0.1)
            damping[at] *= np.where(is_better, 0.1, 10.0)
            floor = tol * error + ((1e-15 * local.roots * local.target) ** 2).sum(axis=1)
            is_flat = ~((foreseen * (2 * residuals - foreseen)).sum(axis=1) > floor)
            # Damping hides a narrow valley, so one step without it comes before the end.
            was_probed[at] &= ~(is_better & (gain > floor)) & (step >= n_soft)
            is_done[at] = is_flat & was_probed[at]
            probing = at[is_flat]
            failing = at[~is_flat & ~is_better]
            was_probed[probing] = True
            damping[probing] = 0.0
            own_damping[:, probing] = 0.0
            damping[failing] = np.maximum(damping[failing], 1e-12)
            np.clip(damping, _LEAST_DAMPING, 1e20, out=damping)
            np.clip(own_damping, _LEAST_OWN_DAMPING, 1e20, out=own_damping)

        flat, typical = np.split(values, [len(self.form.symbol_of)], axis=1)
        losses = self.losses(outputs, self.sizes(outputs))
        return Minima(flat, typical, outputs, losses)

    def sizes(self, outputs: np.ndarray) -> np.ndarray:
        if not self.variance.power:
            return np.ones((len(outputs), 1))
        return np.array([self.variance.deviations(row) for row in outputs])

    def losses(self, outputs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        predictions = self.loss.link.to_prediction(outputs / sizes)
        if not self.variance.power:
            return self.loss.of_each(self.rows.y, predictions, self.weights)
        pairs = zip(self.rows.y / sizes, predictions, strict=True)
        return np.array([self.loss(y, row, self.weights) for y, row in pairs])

    def has_kink(self, outputs: np.ndarray) -> bool:
        one, other = (self.loss.working(self.rows.y, outputs, self.weights, s) for s in (1, 0.5))
        return not np.array_equal(one, other, equal_nan=True)

    def local(self, outputs: np.ndarray, pulls: np.ndarray, softness: float) -> _Local:
        """In the rows' unit, so that no square overflows."""
        sizes = self.sizes(outputs)
        y = self.rows.y
        pairs = zip(y / sizes, outputs / sizes, strict=True)
        working = np.array([self.loss.working(*pair, self.weights, softness) for pair in pairs])
        roots = np.hstack([np.sqrt(working[:, 0]) / sizes, pulls]) / self.rows.unit
        return _Local(sizes, roots, np.hstack([working[:, 1] * sizes, 0 * pulls]))

    def residuals(self, local: _Local, values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        apart = values[:, self.pooled] - values[:, self.centres]
        return local.roots * (local.target - np.hstack([outputs, apart]))

    def columns(
        self,
        local: _Local,
        values: np.ndarray,
        residuals: np.ndarray,
        is_free: np.ndarray,
        lengths: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes over their scales, and the scales, which are inf for what cannot move."""
        n_symbols = len(self.form.symbols)
        n = len(self.rows)
        sums = self.labelling.sums
        slopes = np.zeros((len(values), n_symbols + 1, residuals.shape[1]))
        slopes[:, :-1, :n] = self.form.linearised(self.rows.X, values, range(n_symbols))[1]
        slopes.T[self.penalty_at[::-1]] = 1.0
        slopes[:, -1, n:] = -1.0
        slopes *= local.roots[:, None]
        slopes[~np.isfinite(slopes)] = 0.0
        own = slopes[:, self.inner].transpose(2, 0, 1) * self.is_own
        border = np.zeros((residuals.shape[1], len(values), len(self.border) + 1))
        border[self.border_at[1], :, self.border_columns] = slopes.T[self.border_at[::-1]]
        border[..., -1] = residuals = np.nan_to_num(residuals.T)
        shared = border[..., :-1]
        scales, pull = np.zeros((2, *values.shape))
        top = np.abs(own).max(axis=0) + 1e-300
        scales[:, self.own] = (top * np.sqrt(sums((own / top) ** 2))).swapaxes(0, 1)
        top = np.abs(shared).max(axis=0) + 1e-300
        scales[:, self.border] = top * np.sqrt(((shared / top) ** 2).sum(axis=0))
        pull[:, self.own] = sums(own * residuals[..., None]).swapaxes(0, 1)
        pull[:, self.border] = np.einsum("ntq,nt->tq", shared, residuals)
        can_move = is_free & np.where(pull > 0, values < self.limits[1], values > self.limits[0])
        scales = np.where(can_move & (scales > 0), np.maximum(scales, lengths / 2), np.inf)
        shared /= scales[:, self.border]
        return own / scales[:, self.own].swapaxes(0, 1)[self.labelling.labels], border, scales

    def factors(
        self,
        own: np.ndarray,
        border: np.ndarray,
        scales: np.ndarray,
        own_damping: np.ndarray,
        damping: np.ndarray,
    ) -> Blocks:
        is_still = np.isinf(scales)
        own_damping = np.where(is_still[:, self.own].swapaxes(0, 1), 1.0, own_damping[..., None])
        damping = np.where(is_still[:, self.border], 1.0, damping[:, None])
        return factorised(self.labelling, own, border, own_damping, damping)

    def by_label(
        self, local: _Local, here: np.ndarray, trial: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A label that its step harms stays behind, or one in a thousand would hold up the rest."""
        after = self.form.outputs(self.rows.X, trial)
        has_failed = np.zeros((1, len(trial)), bool)
        left = self.residuals(local, trial, after)
        if self.own.size:
            behind = trial.copy()
            behind[:, self.own] = here[:, self.own]
            unmoved = self.form.outputs(self.rows.X, behind) if len(self.border) else before
            kept = self.residuals(local, behind, unmoved)
            errors = np.nan_to_num(
                self.labelling.sums(np.stack([left.T, kept.T], -1) ** 2), nan=np.inf
            )
            has_failed = errors[..., 0] > errors[..., 1]
            trial[:, self.own] = np.where(
                has_failed.T[..., None], here[:, self.own], trial[:, self.own]
            )
            stays = has_failed[self.labelling.labels].T
            after = np.where(stays[:, : len(self.rows)], unmoved, after)
            left = np.where(stays, kept, left)
        return trial, after, left, has_failed

    def is_no_worse(
        self,
        local: _Local,
        before: np.ndarray,
        after: np.ndarray,
        residuals: np.ndarray,
        left: np.ndarray,
    ) -> np.ndarray | bool:
        """By the loss itself, from which its working problem strays over a long step."""
        if self.loss.is_squares:
            return True
        n = len(self.rows)
        here = self.losses(before, local.sizes)
        rise = self.losses(after, local.sizes) - here
        if not len(self.pooled):
            return rise <= 1e-15 * np.abs(here)
        # A nudge towards the working target shows how much of the loss a working square is.
        nudged = self.losses(before + 1e-6 * (local.target[:, :n] - before), local.sizes)
        rate = np.abs(here - nudged) / (2e-6 * (residuals[:, :n] ** 2).sum(axis=1))
        return rise <= rate * (residuals[:, n:] ** 2 - left[:, n:] ** 2).sum(axis=1)
