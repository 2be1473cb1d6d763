"""Measured trajectories."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._inference.noise.model import NoiseModel


@dataclass(frozen=True)
class Runs:
    """A knot is a distinct time of a run. Knots are in order, run after run.

    Where an input jumps, a second knot of that time has its new value, and no measurement.

    ``y`` has a row for each row of the user's and a column for each state, with NaN for a gap. So a
    hidden state is a column of gaps.
    """

    times: np.ndarray
    offsets: np.ndarray  # the first knot of each run, and the number of knots
    inputs: np.ndarray  # by knot; the time is the last of them
    knot_of: np.ndarray
    y: np.ndarray
    deviations: np.ndarray  # of each y; only their ratios within a state, unless is_noise_known
    is_noise_known: bool
    known_start: np.ndarray  # by state, or NaN
    # By state, that whose measurements show it: itself, or for a hidden velocity its position.
    shown_by: np.ndarray
    # By run and given constant: the user's lows and highs, and starting values or NaN.
    bounds: np.ndarray
    initial: np.ndarray
    # By state, where the deviations came from, if not from sigma.
    noises: tuple[NoiseModel, ...] = ()

    @property
    def n_states(self) -> int:
        return self.y.shape[1]

    @property
    def n_runs(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def knots(self) -> list[slice]:
        return list(map(slice, self.offsets[:-1], self.offsets[1:]))

    @cached_property
    def run_of(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_runs), np.diff(self.offsets))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.isfinite(self.y).sum(axis=0)

    @cached_property
    def is_shown(self) -> np.ndarray:
        """Whether a smoother can give each state."""
        return self.counts[self.shown_by] > 0

    @cached_property
    def velocities(self) -> np.ndarray:
        """The hidden states that are the rates of measured ones."""
        return np.flatnonzero(self.shown_by != np.arange(self.n_states))

    @cached_property
    def precisions(self) -> np.ndarray:
        return self._by_knot(np.ones_like(self.y))

    @cached_property
    def local_precisions(self) -> np.ndarray:
        """By knot and state, that of one measurement there or nearby. It is 0 if there is none."""
        repeats = self._by_knot(self.deviations**2)
        local = np.zeros_like(repeats)
        for state in np.flatnonzero(self.counts):
            seen = np.flatnonzero(repeats[:, state])
            logs = np.log(self.precisions[seen, state] / repeats[seen, state])
            local[:, state] = np.exp(np.interp(np.arange(len(local)), seen, logs))
        return local

    @cached_property
    def means(self) -> np.ndarray:
        return self._by_knot(self.y) / np.where(self.precisions > 0, self.precisions, 1.0)

    @cached_property
    def pure_error(self) -> np.ndarray:
        """By state, the weighted squares among repeated measurements."""
        return self._by_knot((self.y - self.means[self.knot_of]) ** 2).sum(axis=0)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The typical magnitude of each state, or 0 if nothing shows it."""
        sizes = np.sqrt(np.nansum(self.y**2, axis=0) / np.maximum(self.counts, 1))
        return np.where(sizes > 0, sizes, np.abs(np.nan_to_num(self.known_start)))

    @cached_property
    def duration(self) -> float:
        return float(np.mean([np.ptp(self.times[knots]) for knots in self.knots]))

    def early(self, share: float) -> Self:
        """Only the first part of each run."""
        lengths = np.diff(self.offsets)
        lengths = np.minimum(lengths, np.maximum(np.ceil(share * lengths).astype(int), 4))
        return self.at(np.arange(len(self.times)) < (self.offsets[:-1] + lengths)[self.run_of])

    def at(self, is_kept: np.ndarray, is_measured: np.ndarray | bool = True) -> Self:
        """Only these knots, and the measurements of only those. A run without any is dropped."""
        lengths = np.bincount(self.run_of[is_kept], minlength=self.n_runs)
        rows = (is_kept & is_measured)[self.knot_of]
        return replace(
            self,
            times=self.times[is_kept],
            offsets=np.append(0, np.cumsum(lengths[lengths > 0])),
            inputs=self.inputs[is_kept],
            knot_of=(np.cumsum(is_kept) - 1)[self.knot_of[rows]],
            y=self.y[rows],
            deviations=self.deviations[rows],
            bounds=self.bounds[:, lengths > 0],
            initial=self.initial[lengths > 0],
        )

    def _by_knot(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.times), self.n_states))
        np.add.at(sums, self.knot_of, np.where(np.isnan(self.y), 0.0, values / self.deviations**2))
        return sums
