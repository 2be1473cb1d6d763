"""The variance function of each state: first about a smoother, and last about the trajectories."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._inference.noise.model import NoiseModel, irls
from ..._inference.noise.variance import VarianceFunction, lowest_level
from .fitting import SystemFit
from .runs import Runs
from .weak import weak_form


def weighted_for_search(runs: Runs, kind: str) -> Runs:
    """So that the noise has a say in the terms. ``kind`` is that of the parameter ``noise``."""
    if kind == "constant":
        return runs
    if kind != "auto":
        # An unweighted smoother would miss the small values by more than their size.
        runs = _weighted(runs, [_relative(y[np.isfinite(y)]) for y in runs.y.T], runs.y)
    means = weak_form(runs).states[runs.knot_of]
    return _weighted(runs, _shown(runs, kind, means, is_final=False), means)


def reweighted(fit: SystemFit, kind: str) -> SystemFit:
    """The last fit, by IRLS. Rounding has no kind of noise."""
    if kind == "constant" or fit.is_exact or not np.isfinite(fit.error):
        return fit
    runs = fit.shooting.runs

    def estimate(fit: SystemFit) -> list[NoiseModel]:
        return _shown(runs, kind, fit.path[runs.knot_of], is_final=True)

    def refit(fit: SystemFit, noises: Sequence[NoiseModel]) -> SystemFit:
        # The weights follow the trajectories, which follow the weights.
        for _ in range(3):
            weighted = _weighted(runs, noises, fit.path[runs.knot_of])
            fit = SystemFit(replace(fit.shooting, runs=weighted), fit.trial).improved(30, 1e-9)
        return fit

    return deque(irls(fit, estimate, refit), 1)[0][0]


def _relative(y: np.ndarray) -> NoiseModel:
    top = float(np.abs(y).max(initial=0.0))
    return (
        NoiseModel(variance=VarianceFunction(1.0, lowest_level(y) / top, top))
        if top
        else NoiseModel()
    )


def _shown(runs: Runs, kind: str, means: np.ndarray, is_final: bool) -> list[NoiseModel]:
    noises = []
    for y, fitted in zip(runs.y.T, means.T, strict=True):
        seen = np.isfinite(y)
        observed = y[seen], fitted[seen], (y - fitted)[seen]
        noises.append(
            NoiseModel().reestimated(kind, *observed, is_final) if seen.any() else NoiseModel()
        )
    return noises


def _weighted(runs: Runs, noises: Sequence[NoiseModel], means: np.ndarray) -> Runs:
    deviations = np.ones_like(runs.y)
    for state, noise in enumerate(noises):
        seen = np.isfinite(runs.y[:, state])
        deviations[seen, state] = noise.deviations(means[seen, state])
    return replace(runs, deviations=deviations, noises=tuple(noises))
