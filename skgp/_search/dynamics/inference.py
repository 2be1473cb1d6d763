"""A fitted system as a ``FittedModel``, whose parameters are its constants and its runs' starts."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ..._engine.deferred import Deferred
from ..._inference.covariance import Covariance
from ..._inference.model import Diagnostics, FittedModel
from ..._inference.parameters import Parameters
from ..._inference.profiles import Surface, Traces, traced
from ..._inference.tests_of_fit import FitTest, FitTests, against_sigma, bonferroni
from .fitting import SystemFit

# More shared parameters than this get intervals from their standard errors.
_MAX_PROFILED = 30
# No leverages are at hand, but up to so many spare values, one alone may set a constant.
_FEW_SPARE = 2
_TREND_DEGREE = 3


def parameter_places(fit: SystemFit) -> np.ndarray:
    """In a trial, which also has the starts of later pieces."""
    shooting = fit.shooting
    n_states = shooting.runs.n_states
    starts = n_states * np.flatnonzero(shooting.is_opening)[:, None] + np.arange(n_states)
    return np.append(np.arange(shooting.n_parameters), shooting.n_parameters + starts.ravel())


def degrees_of_freedom(fit: SystemFit) -> int:
    n_unknown = np.count_nonzero(~fit.shooting.is_known[parameter_places(fit)])
    return int(fit.shooting.runs.counts.sum() - n_unknown + fit.n_undetermined)


def covariance_factor(fit: SystemFit) -> np.ndarray:
    """Of all the values of a trial. An estimated variance is made unbiased."""
    runs = fit.shooting.runs
    return fit.span.to_basis * (1.0 if runs.is_noise_known else np.sqrt(_unbiasing(fit)))


def narrowed(factor: np.ndarray) -> np.ndarray:
    """A factor of the same covariance with no more columns than rows, by QR."""
    return np.linalg.qr(factor.T)[1].T if factor.shape[1] > len(factor) else factor


def fitted_model(fit: SystemFit) -> FittedModel:
    """Its parameters and its states have numbers for names."""
    runs = fit.shooting.runs
    places = parameter_places(fit)
    best = fit.trial[places]
    n_values = int(runs.counts.sum())
    df = degrees_of_freedom(fit)
    factor = covariance_factor(fit)[places]
    factor = factor if fit.span.n_local else narrowed(factor)
    is_known = fit.shooting.is_known[places]
    covariance = Covariance(
        factor=np.nan_to_num(factor, posinf=0.0, neginf=0.0),
        undetermined=(fit.span.undetermined[places] | ~np.isfinite(factor).all(axis=1)) & ~is_known,
        df=np.inf if runs.is_noise_known else df,
        lengths=fit.span.lengths[places],
        # It is too rough to show that a combination of undetermined values can be estimated.
        null_space=np.empty((len(places), 0)),
        n_local=fit.span.n_local,
        blocks=fit.span.blocks,
    )
    bounds = np.where(is_known, best, fit.shooting.bounds[:, places])
    is_wanted = ~is_known & ~covariance.undetermined
    profiles: Deferred | list[Traces] | None = [] if fit.is_exact else None
    if fit.shooting.is_opening.all() and df > 0 and is_wanted.any() and not fit.is_exact:
        profiles = Deferred(partial(_profiles, fit, is_wanted, covariance.quantile(0.95)))

    scales = np.sqrt(fit.squares * _unbiasing(fit) / np.maximum(runs.counts, 1))
    dispersion = fit.error / df if runs.is_noise_known and df > 0 else np.nan
    noises = {
        str(state): replace(
            noise, scale=float(scales[state]), dispersion=dispersion, has_sigma=runs.is_noise_known
        )
        for state, noise in enumerate(fit.noises)
        if runs.counts[state]
    }
    diagnostics = Diagnostics(
        n_rows=n_values,
        n_seen=n_values,
        n_copies=0,
        df=df,
        is_exact=fit.is_exact and df > 0,
        has_converged=fit.is_exact or df <= 0 or fit.predicted_reduction < 1,
        tests={} if fit.is_exact else _tests_of_fit(fit, df),
        log_likelihood=_log_likelihood(fit),
        n_parameters=n_values - df,
        n_noise_parameters=sum(noise.n_parameters for noise in noises.values()),
        n_spare=df,
        rests_on_one_row=df <= _FEW_SPARE,
    )
    names = list(map(str, range(len(places))))
    parameters = Parameters(names, best, best, bounds, covariance, profiles)
    weightings = {state: noise.kind for state, noise in noises.items()}
    return FittedModel(parameters, diagnostics, noises, weightings)


def _unbiasing(fit: SystemFit) -> float:
    return np.float64(fit.shooting.runs.counts.sum()) / max(degrees_of_freedom(fit), 0)


def _tests_of_fit(fit: SystemFit, df: int) -> FitTests:
    """Without autocorrelation, that of n residuals at lag 1 is Gaussian, of variance 1/n."""
    runs = fit.shooting.runs
    pairs = zip(fit.autocorrelations[runs.counts > 0], runs.counts[runs.counts > 0], strict=True)
    serial = bonferroni([FitTest(special.ndtr(-rho * n**0.5), statistic=rho) for rho, n in pairs])
    trends = [_trend(fit, state, df) for state in np.flatnonzero(runs.counts).tolist()]
    smoother = bonferroni([test for test in trends if test])
    tests = {kind: test for kind, test in (("serial", serial), ("smoother", smoother)) if test}
    return tests | against_sigma(fit.error, df) if runs.is_noise_known else tests


def _trend(fit: SystemFit, state: int, df: int) -> FitTest | None:
    """The F test of a cubic in time through each run's residuals, as in Neyman's smooth test.

    A short series cannot show an autocorrelation, even if the fit leaves all of its signal.
    """
    runs = fit.shooting.runs
    explained = 0.0
    n_terms = 0
    for knots in runs.knots:
        seen = knots.start + np.flatnonzero(runs.precisions[knots, state])
        if degree := min(_TREND_DEGREE, len(seen) // 3):
            basis = np.linalg.qr(np.vander(np.linspace(-1, 1, len(seen)), degree + 1))[0]
            explained += float(np.sum((fit.residuals[seen, state] @ basis) ** 2))
            n_terms += degree + 1
    spare = runs.counts[state] * df / runs.counts.sum() - n_terms
    if not n_terms or spare < 1:
        return None
    ratio = explained / n_terms / ((fit.squares[state] - explained) / spare)
    return FitTest(float(special.fdtrc(n_terms, spare, ratio)), statistic=ratio)


def _log_likelihood(fit: SystemFit) -> float:
    runs = fit.shooting.runs
    n = runs.counts.sum()
    seen = runs.counts > 0
    total = n * np.log(2 * np.pi) + 2 * np.log(runs.deviations[np.isfinite(runs.y)]).sum()
    if runs.is_noise_known:
        return float(-(total + fit.error) / 2)
    return float(-(total + n + runs.counts[seen] @ np.log(fit.squares / runs.counts)[seen]) / 2)


def _profiles(fit: SystemFit, is_wanted: np.ndarray, root: float) -> list[Traces]:
    """Each run is in one piece, so a trial has nothing but the parameters.

    If the runs are many, those of all of them move at once, while the shared ones stay.
    """
    shooting = fit.shooting
    span = fit.span
    factor = covariance_factor(fit)
    n_values = shooting.runs.counts.sum()
    per_error = 1.0 if shooting.runs.is_noise_known else n_values / fit.error

    def by_run(trials: np.ndarray) -> np.ndarray:
        deviances = shooting.shoot(trials).products[..., 0, 0] @ shooting.weights(fit.squares)
        return np.nan_to_num(deviances, nan=np.inf, posinf=np.inf)

    surface = Surface(
        best=fit.trial,
        bounds=shooting.bounds,
        blocks=np.zeros(len(fit.trial), np.intp),
        deviances=lambda trials: per_error * shooting.errors(trials)[:, None],
        minimised=lambda trials, held: shooting.improved(trials, 12, 1e-3 / n_values, held),
    )
    found = []
    shared = np.setdiff1d(np.flatnonzero(is_wanted), fit.local_places)[:_MAX_PROFILED]
    if len(shared):
        found.append(traced(surface, shared[:, None], span.to_basis, factor, root))
    if len(local := fit.local_places.T[is_wanted[fit.local_places].any(axis=0)]):
        surface = surface._replace(blocks=span.blocks, deviances=by_run)
        within = (factor * is_wanted[:, None])[:, span.n_shared :]
        found.append(traced(surface, local, span.to_basis[:, span.n_shared :], within, root))
    return found
