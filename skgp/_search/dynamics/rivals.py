"""Which systems are rivals of the best, and whether one of them puts it in doubt."""

import numpy as np
from scipy.optimize import least_squares

from .fitting import SystemFit
from .judging import Judge, Judged, score_of

# Shares of a rate's spread: from which two systems differ, and below which they are the same.
_DIFFERENT = 0.1
_SAME = 0.01
_INEXACT = 1e-4
_N_POINTS = 200


def occams_window(judge: Judge, best: Judged) -> list[Judged]:
    """The best first, and then the likeliest that the judge has seen.

    As in Madigan and Raftery's Occam's window, a system that holds all the terms of a likelier one
    is no distinct rival. Only the likeliest that adds a term to the best stays, since that term may
    be real.
    """
    others = [other for other in judge.seen.values() if np.isfinite(other.score)]
    kept = [best]
    held = [_terms_held(best)]
    is_extended = False
    for other in sorted(others, key=score_of):
        terms = _terms_held(other)
        extends = not is_extended and held[0] < terms
        if extends or not any(likelier <= terms for likelier in held):
            is_extended |= extends
            kept.append(other)
            held.append(terms)
    return kept


def contests(rival: Judged, best: Judged) -> bool:
    """Whether it does without one of the terms, or has other rates.

    A term is in doubt however little it changes the rates, since a slow one can rule a forecast.
    """
    terms = _terms_held(best)
    others = _terms_held(rival)
    if others < terms or differ(best.fit, rival.fit):
        return True
    return not (terms <= others or _can_say(best.fit, rival.fit))


def differ(one: SystemFit, other: SystemFit) -> bool:
    """Whether a rate differs by a tenth of its spread, in or a little beyond the data's box.

    A system that is exact claims more digits than that.
    """
    share = _INEXACT if one.is_exact else _DIFFERENT
    points = _points(one)
    rates = _rates(one, points)
    gaps = _rates(other, points) - rates
    return not np.all(np.mean(gaps**2, axis=1) <= share**2 * rates.var(axis=1))


def _can_say(one: SystemFit, other: SystemFit) -> bool:
    """Whether other constants give the other's rates.

    ``x/(x + K)`` can say ``1 - K/(x + K)``, which is no other claim.
    """
    points = _points(one)
    rates = _rates(other, points)
    sizes = np.maximum(rates.std(axis=1, keepdims=True), 1e-100)

    def gaps(factors: np.ndarray) -> np.ndarray:
        return ((_rates(one, points, factors * _constants(one)) - rates) / sizes).ravel()

    left = gaps(ones := np.ones(len(_constants(one))))
    if len(ones) and np.isfinite(left).all():
        left = least_squares(gaps, ones, max_nfev=6).fun
    return bool(np.mean(left.reshape(rates.shape) ** 2, axis=1).max() <= _SAME**2)


def _terms_held(judged: Judged) -> frozenset[object]:
    return frozenset((term.hole, term.shape.key) for term in judged.filled.terms)


def _points(fit: SystemFit) -> np.ndarray:
    """By variable, in the data's box with its upper ends a quarter further out."""
    seen = np.hstack([fit.path, fit.shooting.runs.inputs])
    shares = np.random.default_rng(0).uniform(0, 1.25, (_N_POINTS, seen.shape[1]))
    return (seen.min(axis=0) + shares * np.ptp(seen, axis=0)).T


def _constants(fit: SystemFit) -> np.ndarray:
    """Those of the first run."""
    return fit.parameters[fit.shooting.system.parameters(fit.shooting.runs.n_runs)[0]]


def _rates(fit: SystemFit, points: np.ndarray, constants: np.ndarray | None = None) -> np.ndarray:
    """By state and point."""
    constants = _constants(fit) if constants is None else constants
    rates = fit.shooting.system.rates_at(points, constants)
    return np.array([rate + np.zeros(_N_POINTS) for rate in rates])
