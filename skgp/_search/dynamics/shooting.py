"""Fit a system's constants and starts to measured trajectories, by multiple shooting.

A run is cut into pieces, each with a start of its own. The jump from one piece to the next counts
as a residual, ``tightness`` times as precise as a measurement. With one piece a run there is none.
See Bock, Recent Advances in Parameter Identification Techniques for O.D.E.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..._kernels.trajectories import MAX_ORDER, Course, Work, integrate
from .normal import Assembly
from .runs import Runs
from .system import System

# The finite-difference step, as a share of the value. Terms that nearly cancel need it small.
RELATIVE_STEP = 3e-8
# Residuals below this share of a state's size are the integrator's, not the system's.
EXACT = 1e-7
FINE_TOLERANCE = 1e-9
# The starts of extra pieces stop at this many, since their covariance is dense.
_MAX_STARTS = 1_500
# The values of all the paths that are integrated in one call.
_MAX_VALUES = 1 << 22
_STEPS_PER_TIME = 20
_SPARE_STEPS = 500


class Shot(NamedTuple):
    """By trial. ``products`` is by piece and state: see the kernel."""

    paths: np.ndarray
    products: np.ndarray
    ends: np.ndarray
    increments: np.ndarray  # the finite-difference steps

    @property
    def sensitivities(self) -> np.ndarray:
        """By trial and piece, the Jacobian of its last states by its starts and constants."""
        return (self.ends[..., 1:] - self.ends[..., :1]) / self.increments[:, :, None]


@dataclass(frozen=True)
class Shooting:
    """A trial is a row of values: the parameters, and then the start of each piece."""

    system: System
    runs: Runs
    firsts: np.ndarray  # the first knot of each piece
    sizes: np.ndarray  # of the states
    magnitudes: np.ndarray  # of the constants, for the finite-difference step of one near zero
    tolerance: float = FINE_TOLERANCE
    tightness: float = 3.0

    @cached_property
    def n_parameters(self) -> int:
        return len(self.system.constant_of(self.runs.n_runs))

    @cached_property
    def is_opening(self) -> np.ndarray:
        """Whether each piece is the first of its run."""
        return np.isin(self.firsts, self.runs.offsets)

    @cached_property
    def is_known(self) -> np.ndarray:
        """Whether each value is one that the user gave."""
        starts = self.is_opening[:, None] & np.isfinite(self.runs.known_start)
        return np.append(np.zeros(self.n_parameters, bool), starts)

    @cached_property
    def floors(self) -> np.ndarray:
        """By state, the squares that an exact fit counts as. Below, terms would fit the steps."""
        least = max(EXACT, 10 * self.tolerance) * self.sizes
        return least**2 * self.runs.precisions.sum(axis=0)

    @cached_property
    def bounds(self) -> np.ndarray:
        """A row of lows and one of highs, for the values of a trial."""
        bounds = np.tile([[-np.inf], [np.inf]], len(self.is_known))
        given = self.system.parameters(self.runs.n_runs)[:, : self.runs.initial.shape[1]]
        bounds[:, given] = self.runs.bounds
        return bounds

    def whole(self) -> Self:
        return replace(self, firsts=self.runs.offsets[:-1])

    def trial(self, parameters: np.ndarray, states: np.ndarray) -> np.ndarray:
        """With starts from ``states``, which is by knot."""
        starts = states[self.firsts]
        known = self.runs.known_start
        starts = np.where(self.is_opening[:, None] & np.isfinite(known), known, starts)
        return np.append(parameters, starts)

    def shoot(self, trials: np.ndarray, with_sensitivities: bool = False) -> Shot:
        code = self.system.code
        values = np.ascontiguousarray(trials[:, self.places])
        increments = RELATIVE_STEP * np.maximum(
            np.abs(values), np.append(self.sizes, 0.02 * self.magnitudes)
        )
        n_states = self.runs.n_states
        n_lanes = 1 + with_sensitivities * values.shape[2]
        n_registers = self.system.n_variables + self.system.n_constants + len(code.numbers)
        work = Work(
            np.zeros((n_registers + len(code.steps), n_lanes)),
            np.zeros((MAX_ORDER + 4, n_states, n_lanes)),
            np.zeros((2, n_states, n_states)),
        )
        paths = np.full((len(trials), len(self.runs.times), n_states), np.nan)
        ends = np.zeros((*values.shape[:2], n_states, n_lanes))
        products = np.zeros((*ends.shape, n_lanes))
        integrate(code, self._course, work, values, increments, paths, products, ends)
        return Shot(paths, products, ends, increments)

    def squares(self, trials: np.ndarray, shot: Shot) -> np.ndarray:
        """By trial and state: the weighted squares of the residuals and the jumps."""
        jumps = (self.jumps(trials, shot) ** 2 * self._jump_precisions).sum(axis=1)
        jumps = jumps @ np.eye(self.runs.n_states)[self.runs.shown_by]
        squares = shot.products[..., 0, 0].sum(axis=1) + jumps + self.runs.pure_error + self.floors
        return np.where(np.isfinite(squares).all(axis=1, keepdims=True), squares, np.inf)

    def errors(self, trials: np.ndarray) -> np.ndarray:
        n_parts = 1 + len(trials) * self.runs.precisions.size // _MAX_VALUES
        parts = np.array_split(trials, max(1, min(n_parts, len(trials))))
        return np.concatenate([self.error_of(self.squares(p, self.shoot(p))) for p in parts])

    def deviance(self, errors: np.ndarray) -> np.ndarray:
        """Twice the negative log-likelihood, but for a constant."""
        return errors if self.runs.is_noise_known else self.runs.counts.sum() * np.log(errors)

    def weights(self, squares: np.ndarray) -> np.ndarray:
        """By state, the reciprocal of the variance that these squares show."""
        if self.runs.is_noise_known:
            return np.ones_like(squares)
        weights = np.where(self.runs.counts > 0, self.runs.counts / squares, 0.0)
        return weights[..., self.runs.shown_by]

    def linearise(self, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors, and the blocks of the Fisher information: see ``Assembly``."""
        shot = self.shoot(trials, with_sensitivities=True)
        squares = self.squares(trials, shot)
        weights = self.weights(squares)
        n_states, n_lanes = shot.ends.shape[2:]
        # A jump's Jacobian is by the values of its piece, and by the next piece's start.
        jumps = np.zeros((*shot.ends.shape[:3], n_lanes + n_states))
        jumps[..., :n_lanes] = (shot.ends - shot.ends[..., :1]) * self._goes_on[:, None, None]
        jumps[..., 0] = self.jumps(trials, shot)
        jumps[:, self._goes_on, :, n_lanes:] = -np.eye(n_states)
        jumps *= np.sqrt(weights[:, None] * self._jump_precisions)[..., None]
        local = jumps.swapaxes(2, 3) @ jumps
        local[..., :n_lanes, :n_lanes] += np.einsum("tpsab,ts->tpab", shot.products, weights)
        units = np.ones(local.shape[:3])
        units[..., 1:n_lanes] = shot.increments
        local /= units[..., None] * units[..., None, :]
        return self.error_of(squares), local

    def held(self, trials: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """Whether each value is given, or is at a bound that it would cross."""
        gradients = self.assembly.gradients(blocks)
        is_low = (trials <= self.bounds[0]) & (gradients < 0)
        return self.is_known | is_low | ((trials >= self.bounds[1]) & (gradients > 0))

    def improved(
        self,
        trials: np.ndarray,
        n_steps: int,
        precision: float = 1e-4,
        is_fixed: np.ndarray | bool = False,
    ) -> np.ndarray:
        """By Levenberg-Marquardt, projected onto the bounds.

        A trial stops once its error changes by less than the share ``precision``.
        """
        values = np.clip(trials, *self.bounds)
        is_fixed = np.broadcast_to(is_fixed, values.shape)
        errors, blocks = self.linearise(values)
        damping = np.full(len(values), 5e-6)
        going = np.flatnonzero(np.isfinite(errors))
        for step in range(1, n_steps):
            if not len(going):
                break
            is_held = is_fixed[going] | self.held(values[going], blocks[going])
            steps = self.assembly.steps(blocks[going], damping[going], is_held)
            tried = np.clip(values[going] + steps, *self.bounds)
            reached, new_blocks = self.linearise(tried)
            is_better = reached < errors[going]
            is_level = np.abs(errors[going] - reached) <= precision * errors[going]
            last = damping[going]
            values[going[is_better]] = tried[is_better]
            errors[going[is_better]] = reached[is_better]
            blocks[going[is_better]] = new_blocks[is_better]
            # An early failure means a poor start, and a late one a long step along a valley.
            raised = last * 30 + 0.3 if step < 3 else last * 10 + 1e-7
            damping[going] = np.where(is_better, np.maximum(last / 20, 1e-14), raised)
            going = going[~((is_level & (last < 1e-3)) | (last > 1e5))]
        return values

    def growth(self, trial: np.ndarray) -> float:
        """The most by which a run magnifies a change of its start."""
        shot = self.shoot(trial[None], with_sensitivities=True)
        n = self.runs.n_states
        most = 0.0
        product = np.eye(n)
        for jacobian, is_opening in zip(shot.sensitivities[0], self.is_opening, strict=True):
            scaled = jacobian[:, :n] * self.sizes / self.sizes[:, None]
            product = scaled if is_opening else scaled @ product
            most = max(most, np.abs(product).max())
        return most

    def error_of(self, squares: np.ndarray) -> np.ndarray:
        """With each state's variance profiled out, it is the geometric mean of their squares."""
        if self.runs.is_noise_known:
            return squares.sum(axis=1)
        counts = self.runs.counts
        return np.exp(np.log(squares[:, counts > 0]) @ counts[counts > 0] / counts.sum())

    def jumps(self, trials: np.ndarray, shot: Shot) -> np.ndarray:
        """By trial and piece, the start of the next piece less the end of this one."""
        starts = trials[:, self.n_parameters :].reshape(shot.ends.shape[:3])
        return (np.roll(starts, -1, axis=1) - shot.ends[..., 0]) * self._goes_on[:, None]

    @cached_property
    def _goes_on(self) -> np.ndarray:
        return ~np.roll(self.is_opening, -1)

    @cached_property
    def _jump_precisions(self) -> np.ndarray:
        """By piece and state, as at the start of the next piece."""
        shown_by = self.runs.shown_by
        local = self.runs.local_precisions[np.roll(self.firsts, -1)][:, shown_by]
        return local * (self.tightness * self.sizes[shown_by] / self.sizes) ** 2

    @cached_property
    def places(self) -> np.ndarray:
        """By piece, where a trial has its starts and constants."""
        runs = self.runs
        starts = np.arange(len(self.firsts) * runs.n_states).reshape(-1, runs.n_states)
        constants = self.system.parameters(runs.n_runs)[runs.run_of[self.firsts]]
        return np.hstack([self.n_parameters + starts, constants])

    @cached_property
    def assembly(self) -> Assembly:
        width = len(self.is_known)
        n_states = self.runs.n_states
        following = np.roll(self.places[:, :n_states], -1, axis=0)
        # The last piece of a run has no jump, and must not link it to the next run.
        following = np.where(self._goes_on[:, None], following, width)
        residual = np.full((len(self.firsts), 1), width)
        return Assembly(np.hstack([residual, self.places, following]), width)

    @cached_property
    def _course(self) -> Course:
        runs = self.runs
        stops = np.append(self.firsts[1:], len(self.runs.times))
        pieces = np.column_stack([self.firsts, stops - ~self._goes_on, stops]).astype(np.int64)
        known = runs.times, np.ascontiguousarray(runs.inputs), runs.means, runs.precisions
        limits = float(self.tolerance), _STEPS_PER_TIME, _SPARE_STEPS
        return Course(*known, pieces, 0.1 * self.sizes, *limits)


def piece_firsts(runs: Runs, pace: float) -> np.ndarray:
    """Pieces in which the states move by about their range, of three knots at least."""
    if not runs.is_shown.all():
        # Nothing says where a hidden state would start a piece.
        return runs.offsets[:-1]
    most = _MAX_STARTS // (runs.n_states * runs.n_runs)
    firsts = []
    for knots in runs.knots:
        wanted = max(4, int(pace * np.ptp(runs.times[knots]) / 3))
        n = max(1, min(wanted, most, (knots.stop - knots.start) // 3))
        n = n if runs.precisions[knots][:, runs.shown_by].any(axis=0).all() else 1
        firsts.append(np.linspace(knots.start, knots.stop - 1, n, endpoint=False).astype(int))
    return np.concatenate(firsts)
