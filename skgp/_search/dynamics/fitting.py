"""A system fitted to its runs, and the step from pieces to whole trajectories."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._inference.jacobian import ColumnSpace, span_of_information
from ..._inference.noise.model import NoiseModel
from .normal import LEAST_DAMPING
from .shooting import EXACT, FINE_TOLERANCE, Shooting, Shot

# A run that magnifies its start by more cannot be followed in one piece.
_CHAOTIC = 1e4
# Up to so many starts and constants by run, their covariance is kept whole.
_MAX_DENSE = 60
# Residuals with more autocorrelation are mostly misfit.
_MOSTLY_MISFIT = 0.5


@dataclass(frozen=True)
class SystemFit:
    shooting: Shooting
    trial: np.ndarray

    @property
    def noises(self) -> tuple[NoiseModel, ...]:
        """By state, what weights its rows."""
        return self.shooting.runs.noises or (NoiseModel(),) * self.shooting.runs.n_states

    @cached_property
    def path(self) -> np.ndarray:
        """By knot and state."""
        return self.shot.paths[0]

    @cached_property
    def squares(self) -> np.ndarray:
        return self.shooting.squares(self.trial[None], self.shot)[0]

    @cached_property
    def error(self) -> float:
        return float(self.shooting.error_of(self.squares[None])[0])

    @cached_property
    def blocks(self) -> np.ndarray:
        """Of the normal equations, by piece."""
        return self.shooting.linearise(self.trial[None])[1][0]

    @cached_property
    def residuals(self) -> np.ndarray:
        """Weighted, by knot and state."""
        runs = self.shooting.runs
        return (runs.means - self.path) * np.sqrt(runs.precisions)

    @property
    def parameters(self) -> np.ndarray:
        return self.trial[: self.shooting.n_parameters]

    @cached_property
    def autocorrelations(self) -> np.ndarray:
        """By state, the autocorrelation of the residuals at lag 1, within runs."""
        runs = self.shooting.runs
        found = []
        for state, floor in enumerate(self.shooting.floors):
            seen = np.flatnonzero(runs.precisions[:, state])
            series = self.residuals[seen, state]
            follows = np.diff(runs.run_of[seen]) == 0
            lagged = (series[1:] * series[:-1]) @ follows
            found.append(lagged / (series @ series + floor) if len(series) else 0.0)
        return np.array(found)

    @property
    def is_misfit(self) -> np.ndarray:
        """By state, whether the residuals are mostly the equations' error, and not noise."""
        return (self.autocorrelations >= _MOSTLY_MISFIT) & (not self.is_exact)

    @property
    def is_exact(self) -> bool:
        return bool((self.squares <= self.shooting.floors * (1e-6 / EXACT) ** 2).all())

    @cached_property
    def local_places(self) -> np.ndarray:
        """By run, where the trial has what is its alone. Empty unless the runs are many."""
        shooting = self.shooting
        is_local = np.append(np.ones(shooting.runs.n_states, bool), shooting.system.is_by_run)
        local = shooting.places[:, is_local.astype(bool)]
        return local if shooting.is_opening.all() and local.size > _MAX_DENSE else local[:0]

    @cached_property
    def span(self) -> ColumnSpace:
        assembly = self.shooting.assembly
        is_free = ~self.shooting.is_known
        if len(self.local_places):
            return assembly.span_by_run(self.blocks, is_free, self.local_places)
        return span_of_information(assembly.dense(self.blocks[None])[0, :, :-1], is_free)

    @property
    def n_undetermined(self) -> int:
        """The dimension of the null space."""
        flat = self.span.null_space
        n_shared = flat.shape[1] - self.span.n_local
        return n_shared + int(flat[self.local_places, n_shared:].any(axis=1).sum())

    @cached_property
    def is_held(self) -> np.ndarray:
        return self.shooting.held(self.trial[None], self.blocks[None])[0]

    @cached_property
    def predicted_reduction(self) -> float:
        """What a Gauss-Newton step would take off the weighted sum of squares."""
        assembly = self.shooting.assembly
        steps = assembly.steps(self.blocks[None], np.array([LEAST_DAMPING]), self.is_held[None])
        return float(steps[0] @ assembly.gradients(self.blocks[None])[0])

    def improved(self, n_steps: int, precision: float, is_fixed: np.ndarray | bool = False) -> Self:
        trial = self.shooting.improved(self.trial[None], n_steps, precision, is_fixed)[0]
        return replace(self, trial=trial)

    def under(self, shooting: Shooting) -> Self:
        return replace(self, shooting=shooting, trial=shooting.trial(self.parameters, self.path))

    @cached_property
    def shot(self) -> Shot:
        return self.shooting.shoot(self.trial[None])


def joined(fit: SystemFit) -> SystemFit:
    """Close the jumps by a rising penalty, and go on to single shooting unless it is chaotic."""
    fit = SystemFit(replace(fit.shooting, tolerance=FINE_TOLERANCE), fit.trial)
    # Enough to compare systems. The one that is reported is fitted further.
    precision = 0.1 / fit.shooting.runs.counts.sum()
    if not fit.shooting.is_opening.all():
        for tightness in (15.0, 100.0):
            tighter = SystemFit(replace(fit.shooting, tightness=tightness), fit.trial)
            fit = tighter.improved(20, precision)
        if fit.shooting.growth(fit.trial) > _CHAOTIC:
            return fit
        fit = fit.under(fit.shooting.whole())
    return fit.improved(40, precision)
