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


def weighted_for_search(runs: Runs, kinds: Sequence[str]) -> Runs:
    """So that the noise has a say in the terms. ``kinds`` are by state, and none is "auto"."""
    if set(kinds) == {"constant"}:
        return runs
    # An unweighted smoother would miss the small values by more than their size.
    first = [
        NoiseModel() if kind == "constant" else _relative(y[np.isfinite(y)])
        for kind, y in zip(kinds, runs.y.T, strict=True)
    ]
    runs = _weighted(runs, first, runs.y)
    means = weak_form(runs).states[runs.knot_of]
    return _weighted(runs, _shown(runs, kinds, means, is_final=False), means)


def kinds_shown(fit: SystemFit) -> list[str]:
    """By state, the kind of noise that the residuals show."""
    runs = fit.shooting.runs
    noises = _shown(runs, _considered(fit, "auto"), fit.path[runs.knot_of], is_final=False)
    return [noise.kind for noise in noises]


def reweighted(fit: SystemFit, kind: str) -> SystemFit:
    """The last fit, by IRLS. ``kind`` is that of the parameter ``noise``."""
    if kind == "constant" or fit.is_exact or not np.isfinite(fit.error):
        return fit
    runs = fit.shooting.runs
    kinds = _considered(fit, kind)

    def estimate(fit: SystemFit) -> list[NoiseModel]:
        return _shown(runs, kinds, fit.path[runs.knot_of], is_final=True)

    def refit(fit: SystemFit, noises: Sequence[NoiseModel]) -> SystemFit:
        if all(noise.is_homoscedastic for noise in (*noises, *fit.noises)):
            return fit
        # The weights follow the trajectories, which follow the weights.
        for _ in range(3):
            weighted = _weighted(runs, noises, fit.path[runs.knot_of])
            fit = SystemFit(replace(fit.shooting, runs=weighted), fit.trial).improved(100, 1e-9)
        return fit

    return deque(irls(fit, estimate, refit), 1)[0][0]


def _considered(fit: SystemFit, kind: str) -> list[str]:
    """Rounding has no kind of noise, and neither has misfit."""
    is_noise = ~fit.is_misfit & (not fit.is_exact)
    return [kind if kind != "auto" or shows else "constant" for shows in is_noise]


def _relative(y: np.ndarray) -> NoiseModel:
    top = float(np.abs(y).max(initial=0.0))
    return (
        NoiseModel(variance=VarianceFunction(1.0, lowest_level(y) / top, top))
        if top
        else NoiseModel()
    )


def _shown(runs: Runs, kinds: Sequence[str], means: np.ndarray, is_final: bool) -> list[NoiseModel]:
    noises = []
    for kind, y, fitted in zip(kinds, runs.y.T, means.T, strict=True):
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
