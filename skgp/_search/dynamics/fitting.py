"""A system fitted to its runs, and the last steps to it: whole trajectories, and the noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..noise import Scatter, likeliest_scatter
from .shooting import EXACT, FINE_TOLERANCE, Shooting, Shot

# A run that magnifies its start by more cannot be followed in one piece.
_CHAOTIC = 1e4
# Slopes by nudging have about six digits, and the information holds their squares.
_FLAT = 1e-10


class Spread(NamedTuple):
    """Over the values of a trial. The covariance is ``factor @ factor.T``."""

    factor: np.ndarray
    flat: np.ndarray  # columns: the directions in which nothing measured changes
    undetermined: np.ndarray


@dataclass(frozen=True)
class Fit:
    shooting: Shooting
    trial: np.ndarray
    scatters: tuple[Scatter, ...] = ()

    @cached_property
    def path(self) -> np.ndarray:
        """By knot and state."""
        return self._shot.paths[0]

    @cached_property
    def squares(self) -> np.ndarray:
        return self.shooting.squares(self.trial[None], self._shot)[0]

    @cached_property
    def error(self) -> float:
        return float(self.shooting.error_of(self.squares[None])[0])

    @cached_property
    def normal(self) -> np.ndarray:
        return self.shooting.linearise(self.trial[None]).normal[0]

    @property
    def parameters(self) -> np.ndarray:
        return self.trial[: self.shooting.n_parameters]

    @cached_property
    def likeness(self) -> np.ndarray:
        """By state, the correlation of each residual with the next of its run."""
        runs = self.shooting.runs
        found = []
        residuals = (runs.means - self.path) * np.sqrt(runs.precisions)
        for state, floor in enumerate(self.shooting.floors):
            seen = np.flatnonzero(runs.precisions[:, state])
            own = residuals[seen, state]
            follows = np.diff(runs.run_of[seen]) == 0
            found.append((own[1:] * own[:-1]) @ follows / (own @ own + floor) if len(own) else 0.0)
        return np.array(found)

    @property
    def is_exact(self) -> bool:
        return bool((self.squares <= self.shooting.floors * (1e-6 / EXACT) ** 2).all())

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.normal[:, :-1], ~self.shooting.is_known)

    @property
    def fall(self) -> float:
        """What a full step would still take off the weighted squares."""
        return float(np.sum((self.normal[:, -1] @ self.spread.factor) ** 2))

    def improved(self, n_steps: int, precision: float, is_fixed: np.ndarray | bool = False) -> Self:
        trial = self.shooting.improved(self.trial[None], n_steps, precision, is_fixed)[0]
        return replace(self, trial=trial)

    def under(self, shooting: Shooting) -> Self:
        return replace(self, shooting=shooting, trial=shooting.trial(self.parameters, self.path))

    @cached_property
    def _shot(self) -> Shot:
        return self.shooting.shoot(self.trial[None])


def spread_of(information: np.ndarray, is_free: np.ndarray) -> Spread:
    scales = np.sqrt(np.nan_to_num(information.diagonal()[is_free], posinf=0.0))
    scales = np.where(scales > 0, scales, 1.0)
    scaled = information[np.ix_(is_free, is_free)] / scales / scales[:, None]
    curvatures, directions = np.linalg.eigh(np.nan_to_num(scaled, posinf=0.0, neginf=0.0))
    is_flat = curvatures <= _FLAT
    full = np.zeros((len(is_free), len(scales)))
    undetermined = np.zeros(len(is_free), bool)
    full[is_free] = directions / scales[:, None]
    undetermined[is_free] = np.linalg.norm(directions[:, is_flat], axis=1) > 1e-3
    return Spread(full[:, ~is_flat] / np.sqrt(curvatures[~is_flat]), full[:, is_flat], undetermined)


def joined(fit: Fit) -> Fit:
    """Close the jumps, and then do without pieces unless the system is chaotic."""
    fit = Fit(replace(fit.shooting, tolerance=FINE_TOLERANCE), fit.trial)
    if not fit.shooting.is_opening.all():
        for tightness in (15.0, 100.0):
            fit = Fit(replace(fit.shooting, tightness=tightness), fit.trial).improved(20, 1e-6)
        if fit.shooting.growth(fit.trial) > _CHAOTIC:
            return fit
        fit = fit.under(fit.shooting.whole())
    return fit.improved(100, 1e-11)


def with_noise(fit: Fit, kind: str) -> Fit:
    """Weigh the rows by the scatter that their residuals show, until the two agree."""
    runs = fit.shooting.runs
    for _ in range(0 if kind == "constant" or fit.is_exact or not np.isfinite(fit.error) else 5):
        deviations = np.ones_like(runs.y)
        scatters = []
        for state, (y, fitted) in enumerate(zip(runs.y.T, fit.path[runs.knot_of].T, strict=True)):
            seen = np.isfinite(y)
            scatter = Scatter()
            if seen.any():
                scatter = likeliest_scatter(kind, y[seen], fitted[seen], (y - fitted)[seen])
                deviations[seen, state] = scatter.sizes(fitted[seen])
            scatters.append(scatter)
        shooting = replace(fit.shooting, runs=replace(runs, deviations=deviations))
        fit = Fit(shooting, fit.trial, tuple(scatters)).improved(30, 1e-9)
    return fit
