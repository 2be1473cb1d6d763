"""Least squares with the constants that enter linearly solved for at every step.

See Kaufman, "A variable projection method for solving separable nonlinear least squares problems".
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ..._engine.least_squares import (
    Fits,
    Linearisation,
    fit_linear,
    levenberg_marquardt,
    make_problems,
    padded_length,
)
from ..._engine.rows import Rows, aligned
from ..._kernels.regression import TRAINING

# A projected derivative is rounding below this share of its squared length.
_IDLE = 1e-26
_BATCH_VALUES = 1 << 19


class Trials(NamedTuple):
    """Rows of all the constants, and the mean squared error of each, in the rows' unit."""

    values: np.ndarray
    errors: np.ndarray

    def best(self, n: int, apart: float = 0.0) -> "Trials":
        """The finite ones, in order. Of errors within the share ``apart``, only the first."""
        order = np.argsort(self.errors, kind="stable")[: np.isfinite(self.errors).sum()]
        errors = self.errors[order]
        order = order[np.diff(errors, prepend=-np.inf) >= apart * errors][:n]
        return Trials(self.values[order], self.errors[order])

    def joined(self, *others: "Trials") -> "Trials":
        return Trials(*(np.concatenate(arrays) for arrays in zip(self, *others, strict=True)))


def linear_constants(form: Form) -> list[int]:
    """As many as can be solved for together. A factor goes before what its brackets hold."""
    if form.is_linear_in(everything := range(len(form.symbols))):
        return list(everything)
    sums_above = [0] * len(form.groups)
    for node in reversed(range(len(sums_above))):
        for child in form.children[node]:
            sums_above[child] = sums_above[node] + (form.formula.codes[node] in (op.ADD, op.SUB))
    depths = dict(zip(form.groups, sums_above, strict=True))
    chosen: list[int] = []
    for constant in sorted(everything, key=depths.__getitem__):
        if form.is_linear_in({*chosen, constant}):
            chosen.append(constant)
    return sorted(chosen)


@dataclass(frozen=True)
class Projection:
    """``bounds`` has a row of lows and one of highs. They do not hold the ``linear`` constants."""

    form: Form
    rows: Rows
    linear: list[int]
    bounds: np.ndarray

    @cached_property
    def nonlinear(self) -> list[int]:
        return sorted(set(range(len(self.form.symbols))).difference(self.linear))

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    def is_as_good(self, errors: np.ndarray, other: float, share: float = 1e-9) -> np.ndarray:
        """Whether the errors are at most the other, but for this share and for rounding."""
        rounding = 1e-14 * np.sqrt(self.rows.weights @ (self.rows.y / self.rows.unit) ** 2)
        return np.sqrt(errors) <= np.sqrt(other) * (1 + share) + rounding

    def solved(self, values: np.ndarray) -> Trials:
        """With the best linear constants for the others."""
        first, *rest = (self._solved(batch)[0] for batch in self._batches(values))
        return first.joined(*rest)

    def improved(self, values: np.ndarray, n_steps: int, tolerance: float) -> Trials:
        if not (self.nonlinear and len(values)):
            return self.solved(values)
        values = values.copy()
        for batch in self._batches(values):
            start = batch[:, self.nonlinear]
            batch[:, self.nonlinear] = levenberg_marquardt(self._local, start, n_steps, tolerance)
        return self.solved(values)

    def without_redundant(self, values: np.ndarray) -> Self:
        """Stop solving for each constant whose term the earlier ones make up, at all these rows."""
        _, targets, terms = self._solved(self._batches(values)[0])
        kept: list[int] = []
        for place in range(len(self.linear)):
            if len(kept) < len(self.rows):
                fits = self._fit(targets, terms[:, [*kept, place]], terms[:, :0])
                kept += [place] * bool(np.isfinite(fits.errors[:, TRAINING]).any())
        return replace(self, linear=[self.linear[place] for place in kept])

    def _batches(self, values: np.ndarray) -> list[np.ndarray]:
        size = max(1, _BATCH_VALUES // (len(self.rows) * (values.shape[1] + 1)))
        return [values[first : first + size] for first in range(0, max(1, len(values)), size)]

    def _solved(self, values: np.ndarray) -> tuple[Trials, np.ndarray, np.ndarray]:
        values = values.copy()
        values[:, self.linear] = 0.0
        rest, terms = self.form.linearised(self.rows.X, values, self.linear)
        targets = (self.rows.y - rest) / self.rows.unit
        fits = self._fit(targets, terms, terms[:, :0])
        values[:, self.linear] = fits.weights * self.rows.unit
        errors = fits.errors[:, TRAINING]
        is_sound = np.isfinite(errors) & np.isfinite(values).all(axis=1)
        return Trials(values, np.where(is_sound, errors, np.inf)), targets, terms

    def _local(self, trial: np.ndarray) -> Linearisation:
        low, high = self.bounds[:, self.nonlinear]
        # In place, so that the solver goes on from the bound and not from beyond it.
        np.clip(trial, low, high, out=trial)
        values = np.zeros((len(trial), len(self.form.symbols)))
        values[:, self.nonlinear] = trial
        (values, errors), targets, terms = self._solved(values)
        jacobian = self.form.linearised(self.rows.X, values, self.nonlinear)[1]
        sizes = np.abs(jacobian).max(axis=2)
        jacobian /= np.where(sizes > 0, sizes, 1.0)[:, :, None]
        normal = self._fit(targets, terms, jacobian).normal
        left = np.einsum("mii->mi", normal[:, :, :-1])
        downhill = normal[:, :, -1]
        is_free = left > _IDLE * (jacobian**2 @ self.rows.weights)
        is_free &= np.where(downhill > 0, trial < high, trial > low)
        normal *= is_free[:, :, None]
        normal[:, :, :-1] *= is_free[:, None, :]
        return Linearisation(errors, normal, np.where(is_free, self.rows.unit / sizes, 0.0))

    def _fit(self, targets: np.ndarray, terms: np.ndarray, jacobian: np.ndarray) -> Fits:
        n, n_terms, n_rows = terms.shape
        width = terms.shape[1] + jacobian.shape[1]
        columns = aligned(n, width, padded_length(n_rows))
        columns[:, :n_terms, :n_rows] = terms
        columns[:, n_terms:, :n_rows] = jacobian
        columns[:, :, n_rows:] = 0.0
        places = np.arange(n * width).reshape(n, width)
        return fit_linear(
            make_problems(self.rows.weights, targets),
            np.arange(n),
            columns.reshape(n * width, columns.shape[2]),
            places[:, :n_terms].copy(),
            places[:, n_terms:].copy(),
        )
