"""Levenberg-Marquardt for a ``Form``, under any loss, noise and pooling.

Each step solves ``(J'J + damping * D**2) step = J'r``, with the column scales D of Moré, "The
Levenberg-Marquardt algorithm: implementation and theory". The parameters of the column with the
most labels are local, and the others are the border: see ``_engine/blocks.py``.
"""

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
_LEAST_LOCAL_DAMPING = 1e-13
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


class _WorkingProblem(NamedTuple):
    """The working problem of each trial. Its rows are the data's, and then the penalty's."""

    deviations: np.ndarray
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
        for lookup in form.by_label.values():
            counts[lookup.column] += len(lookup.labels)
        column = max(counts, key=counts.__getitem__, default=-1)
        inner = [s for s, lookup in form.by_label.items() if lookup.column == column]
        n_labels = max((len(form.by_label[s].labels) for s in inner), default=0)
        inner = [s for s in inner if len(form.by_label[s].labels) == n_labels]
        inner = [s for s in inner if moves[form.spans[s]].any()]
        self.local = (
            np.array([every[form.spans[s]] for s in inner], np.intp).reshape(-1, n_labels or 1).T
        )
        self.border = np.setdiff1d(every[moves], self.local)

        # Each row's derivatives go by symbol. One more is the penalty's, by the typical value.
        places = np.full((len(form.symbols) + 1, len(rows) + len(self.pooled)), -1)
        for symbol in range(len(form.symbols)):
            places[symbol, : len(rows)] = form.places(rows.X, symbol)
        self.penalty_at = form.symbol_of[self.pooled], len(rows) + np.arange(len(self.pooled))
        places[self.penalty_at] = self.pooled
        places[-1, len(rows) :] = self.centres
        label_of = np.full(len(every) + 1, -1)
        label_of[self.local] = np.arange(len(self.local))[:, None]
        self.inner = inner
        self.is_local = (label_of[places[inner]] >= 0).T[:, None]
        self.labelling = Labelling(label_of[places].max(axis=0, initial=0), len(self.local))
        # A symbol without labels is a whole column of the border.
        self.plain = [
            symbol
            for symbol, span in enumerate(form.spans)
            if symbol not in form.by_label and moves[span.start]
        ]
        self.plain_columns = self.border.searchsorted(places[self.plain, 0])
        scattered = np.setdiff1d(np.arange(len(places)), self.plain)
        symbols, at = np.nonzero(np.isin(places[scattered], self.border))
        self.border_at = scattered[symbols], at
        self.border_columns = self.border.searchsorted(places[self.border_at])

    def run(
        self,
        values: np.ndarray,
        is_free: np.ndarray,
        penalty_roots: np.ndarray,
        n_steps: int,
        tol: float,
    ) -> Minima:
        values = np.clip(values, *self.limits)
        penalty_roots = penalty_roots[:, self.penalty_at[0]]
        outputs = self.form.outputs(self.rows.X, values)
        n = len(values)
        is_defined = np.isfinite(self.losses(outputs, self.deviations(outputs)))
        is_done, was_probed = np.zeros((2, n), bool)
        damping = np.full(n, 1e-3)
        local_damping = np.full((len(self.local), n), 1e-3)
        # The largest norm that each column has had, so that a fading one gets no wild step.
        lengths = np.zeros(values.shape)
        n_soft = len(_SOFTNESS) * any(map(self.has_kink, outputs[is_defined][:1]))
        for step in range(n_steps):
            if not len(at := np.flatnonzero(is_defined & ~is_done)):
                break
            here = values[at]
            before = outputs[at]
            working = self.working_problem(
                before, penalty_roots[at], _SOFTNESS[min(step, len(_SOFTNESS) - 1)]
            )
            residuals = self.residuals(working, here, before)
            local, border, scales = self.columns(working, here, residuals, is_free[at], lengths[at])
            lengths[at] = np.where(np.isfinite(scales), scales, 0.0)
            blocks = self.factors(local, border, scales, local_damping[:, at], damping[at])
            move = np.zeros(here.shape)
            local_steps, border_steps = blocks.steps()
            move[:, self.local] = local_steps.swapaxes(0, 1)
            move[:, self.border] = border_steps
            predicted = np.einsum("ntp,ntp->tn", local, local_steps[self.labelling.labels])
            predicted += np.einsum("ntq,tq->tn", border[..., :-1], border_steps)
            trial = np.clip(here + np.nan_to_num(move / scales), *self.limits)
            trial, after, left, has_failed = self.by_label(working, here, trial, before)

            error = (residuals**2).sum(axis=1)
            gain = ((residuals - left) * (residuals + left)).sum(axis=1)
            is_better = (gain > 0) & self.is_no_worse(working, before, after, residuals, left)
            values[at[is_better]] = trial[is_better]
            outputs[at[is_better]] = after[is_better]
            has_failed |= ~is_better
            local_damping[:, at] *= np.where(has_failed, 10.0, 0.1)
            damping[at] *= np.where(is_better, 0.1, 10.0)
            floor = tol * error + ((1e-15 * working.roots * working.target) ** 2).sum(axis=1)
            is_flat = ~((predicted * (2 * residuals - predicted)).sum(axis=1) > floor)
            # Damping can hide a narrow valley, so convergence needs one undamped step too.
            was_probed[at] &= ~(is_better & (gain > floor)) & (step >= n_soft)
            is_done[at] = is_flat & was_probed[at]
            probing = at[is_flat]
            failing = at[~is_flat & ~is_better]
            was_probed[probing] = True
            damping[probing] = 0.0
            local_damping[:, probing] = 0.0
            damping[failing] = np.maximum(damping[failing], 1e-12)
            np.clip(damping, _LEAST_DAMPING, 1e20, out=damping)
            np.clip(local_damping, _LEAST_LOCAL_DAMPING, 1e20, out=local_damping)

        flat, typical = np.split(values, [len(self.form.symbol_of)], axis=1)
        losses = self.losses(outputs, self.deviations(outputs))
        return Minima(flat, typical, outputs, losses)

    def deviations(self, outputs: np.ndarray) -> np.ndarray:
        if not self.variance.power:
            return np.ones((len(outputs), 1))
        return np.array([self.variance.deviations(row) for row in outputs])

    def losses(self, outputs: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        predictions = self.loss.link.to_prediction(outputs / deviations)
        if not self.variance.power:
            return self.loss.of_each(self.rows.y, predictions, self.weights)
        pairs = zip(self.rows.y / deviations, predictions, strict=True)
        return np.array([self.loss(y, row, self.weights) for y, row in pairs])

    def has_kink(self, outputs: np.ndarray) -> bool:
        one, other = (self.loss.working(self.rows.y, outputs, self.weights, s) for s in (1, 0.5))
        return not np.array_equal(one, other, equal_nan=True)

    def working_problem(
        self, outputs: np.ndarray, penalty_roots: np.ndarray, softness: float
    ) -> _WorkingProblem:
        """In the rows' unit, so that no square overflows."""
        deviations = self.deviations(outputs)
        y = self.rows.y
        pairs = zip(y / deviations, outputs / deviations, strict=True)
        by_row = np.array([self.loss.working(*pair, self.weights, softness) for pair in pairs])
        roots = np.hstack([np.sqrt(by_row[:, 0]) / deviations, penalty_roots]) / self.rows.unit
        return _WorkingProblem(
            deviations, roots, np.hstack([by_row[:, 1] * deviations, 0 * penalty_roots])
        )

    def residuals(
        self, working: _WorkingProblem, values: np.ndarray, outputs: np.ndarray
    ) -> np.ndarray:
        apart = values[:, self.pooled] - values[:, self.centres]
        return working.roots * (working.target - np.hstack([outputs, apart]))

    def columns(
        self,
        working: _WorkingProblem,
        values: np.ndarray,
        residuals: np.ndarray,
        is_free: np.ndarray,
        lengths: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scaled Jacobian, and the scales, which are inf for what cannot move."""
        n_symbols = len(self.form.symbols)
        n = len(self.rows)
        sums = self.labelling.sums
        jacobian = np.zeros((len(values), n_symbols + 1, residuals.shape[1]))
        jacobian[:, :-1, :n] = self.form.linearised(self.rows.X, values, range(n_symbols))[1]
        jacobian.T[self.penalty_at[::-1]] = 1.0
        jacobian[:, -1, n:] = -1.0
        jacobian *= working.roots[:, None]
        jacobian[~np.isfinite(jacobian)] = 0.0
        local = jacobian[:, self.inner].transpose(2, 0, 1) * self.is_local
        border = np.zeros((residuals.shape[1], len(values), len(self.border) + 1))
        border[..., self.plain_columns] = jacobian[:, self.plain].transpose(2, 0, 1)
        border[self.border_at[1], :, self.border_columns] = jacobian.T[self.border_at[::-1]]
        border[..., -1] = residuals = np.nan_to_num(residuals.T)
        shared = border[..., :-1]
        scales, downhill = np.zeros((2, *values.shape))
        top = np.abs(local).max(axis=0) + 1e-300
        scales[:, self.local] = (top * np.sqrt(sums((local / top) ** 2))).swapaxes(0, 1)
        sizes = np.abs(shared)
        top = sizes.max(axis=0) + 1e-300
        sizes /= top
        scales[:, self.border] = top * np.sqrt(np.square(sizes, out=sizes).sum(axis=0))
        downhill[:, self.local] = sums(local * residuals[..., None]).swapaxes(0, 1)
        downhill[:, self.border] = np.einsum("ntq,nt->tq", shared, residuals)
        can_move = is_free & np.where(
            downhill > 0, values < self.limits[1], values > self.limits[0]
        )
        scales = np.where(can_move & (scales > 0), np.maximum(scales, lengths / 2), np.inf)
        shared /= scales[:, self.border]
        return local / scales[:, self.local].swapaxes(0, 1)[self.labelling.labels], border, scales

    def factors(
        self,
        local: np.ndarray,
        border: np.ndarray,
        scales: np.ndarray,
        local_damping: np.ndarray,
        damping: np.ndarray,
    ) -> Blocks:
        is_still = np.isinf(scales)
        local_damping = np.where(
            is_still[:, self.local].swapaxes(0, 1), 1.0, local_damping[..., None]
        )
        damping = np.where(is_still[:, self.border], 1.0, damping[:, None])
        return factorised(self.labelling, local, border, local_damping, damping)

    def by_label(
        self, working: _WorkingProblem, here: np.ndarray, trial: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Accept or reject each label's step apart, so that one label cannot hold up the rest."""
        after = self.form.outputs(self.rows.X, trial)
        has_failed = np.zeros((1, len(trial)), bool)
        left = self.residuals(working, trial, after)
        if self.local.size:
            behind = trial.copy()
            behind[:, self.local] = here[:, self.local]
            unmoved = self.form.outputs(self.rows.X, behind) if len(self.border) else before
            kept = self.residuals(working, behind, unmoved)
            errors = np.nan_to_num(
                self.labelling.sums(np.stack([left.T, kept.T], -1) ** 2), nan=np.inf
            )
            has_failed = errors[..., 0] > errors[..., 1]
            trial[:, self.local] = np.where(
                has_failed.T[..., None], here[:, self.local], trial[:, self.local]
            )
            stays = has_failed[self.labelling.labels].T
            after = np.where(stays[:, : len(self.rows)], unmoved, after)
            left = np.where(stays, kept, left)
        return trial, after, left, has_failed

    def is_no_worse(
        self,
        working: _WorkingProblem,
        before: np.ndarray,
        after: np.ndarray,
        residuals: np.ndarray,
        left: np.ndarray,
    ) -> np.ndarray | bool:
        """By the loss itself, which its working problem does not follow over a long step."""
        if self.loss.is_squares:
            return True
        n = len(self.rows)
        here = self.losses(before, working.deviations)
        rise = self.losses(after, working.deviations) - here
        if not len(self.pooled):
            return rise <= 1e-15 * np.abs(here)
        # A finite difference gives the loss that a unit of the working sum of squares is.
        stepped = self.losses(before + 1e-6 * (working.target[:, :n] - before), working.deviations)
        rate = np.abs(here - stepped) / (2e-6 * (residuals[:, :n] ** 2).sum(axis=1))
        return rise <= rate * (residuals[:, n:] ** 2 - left[:, n:] ** 2).sum(axis=1)
