"""The named parameters of a fitted model, with their confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._engine.deferred import Deferred, settled
from .covariance import Covariance
from .profiles import Traces, steps_at


class Equivalent(NamedTuple):
    """Other values that give the same curve, and the bounds that would pick them."""

    values: np.ndarray
    bounds: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Parameters:
    names: list[str]
    # As the formula has them, which may be rounded or shrunken; and at the best fit.
    values: np.ndarray
    best: np.ndarray
    # A row of lows and one of highs, which are equal for a value that the user gave.
    # Models of format 2 lack these, and under most losses the covariance too.
    bounds: np.ndarray | None
    covariance: Covariance | None
    # Empty where the profiles are straight, and None where they were not traced.
    profiles: Deferred | list[Traces] | None = None
    equivalents: list[Equivalent] = field(default_factory=list)

    @property
    def is_fitted(self) -> np.ndarray:
        return np.ones(len(self.names), bool) if self.bounds is None else np.less(*self.bounds)

    @property
    def at_bound(self) -> np.ndarray:
        bounds = np.empty((0, 1)) if self.bounds is None else self.bounds
        return (self.best == bounds).any(axis=0) & self.is_fitted

    def intervals(self, coverage: float, places: Sequence[int]) -> np.ndarray:
        """A row of two ends for each of those parameters."""
        assert self.covariance is not None
        errors = self.covariance.standard_errors
        roots = np.outer([self.covariance.quantile(coverage, [j]) for j in places], [-1, 1])
        ends = [self.on_profile(j, errors[j], pair) for j, pair in zip(places, roots, strict=True)]
        return np.reshape(ends, (-1, 2))

    def on_profile(self, place: int, error: float, roots: np.ndarray) -> np.ndarray:
        """The parameter's values at these signed roots of the added deviance."""
        assert self.bounds is not None
        with np.errstate(all="ignore"):
            steps = steps_at(settled(self.profiles) or [], place, roots)
            values = self.best[place] + np.where(roots == 0, 0.0, steps * error)
        return np.clip(values, *self.bounds[:, place])
