"""A sample of a long record, so that the cost of a search does not grow with the rows."""

from typing import NamedTuple

import numpy as np

from .runs import Runs

_MAX_TIMES = 1_000
# Runs are left out rather than cut shorter than this.
_FEWEST_TIMES = 100
# From one time that is kept to the next, a state may move by this share of its spread.
_LONGEST_MOVE = 0.2


class RunSample(NamedTuple):
    runs: Runs
    # The runs that it has, and the least share of one's knots that it spans.
    chosen: np.ndarray
    share: float


def sampled(runs: Runs, may_cut: bool) -> RunSample | None:
    """Thin the times as far as the states allow. None if all would be kept.

    If it ``may_cut``, and they are still too many, only the first parts of some runs are kept.
    """
    is_seen = runs.precisions > 0
    if np.count_nonzero(is_seen.any(axis=1)) <= _MAX_TIMES:
        return None
    place = np.arange(len(runs.times)) - runs.offsets[runs.run_of]
    bins = runs.offsets[runs.run_of] + place // _stride(runs)
    is_measured = np.zeros(len(runs.times), bool)
    for seen in map(np.flatnonzero, is_seen.T):
        is_measured[seen[np.unique(bins[seen], return_index=True)[1]]] = True
    counts = np.bincount(runs.run_of[is_measured], minlength=runs.n_runs)
    chosen = np.arange(runs.n_runs)
    is_spanned = np.ones(len(runs.times), bool)
    if may_cut:
        n_runs = int(_MAX_TIMES / np.minimum(counts, _FEWEST_TIMES).mean())
        chosen = np.unique(np.linspace(0, runs.n_runs - 1, n_runs).round().astype(int))
        before = np.cumsum(is_measured) - is_measured - (np.cumsum(counts) - counts)[runs.run_of]
        part = max(_FEWEST_TIMES, _MAX_TIMES // len(chosen))
        is_spanned = (before < part) & np.isin(runs.run_of, chosen)
    is_kept = is_spanned & (is_measured | (place == 0) | _is_corner(runs))
    sample = runs.at(is_kept, is_measured)
    is_whole = len(sample.y) == len(runs.y)
    if is_whole or (np.minimum(runs.counts, _FEWEST_TIMES // 10) > sample.counts).any():
        return None
    spans = np.bincount(runs.run_of[is_spanned], minlength=runs.n_runs) / np.diff(runs.offsets)
    return RunSample(sample, chosen, float(spans[chosen].min()))


def _stride(runs: Runs) -> int:
    """By the variogram: noise adds the same to the squared change over every lag."""
    values = np.where(runs.precisions > 0, runs.means, np.nan)

    def variogram(lag: int) -> np.ndarray:
        squares = (values[lag:] - values[:-lag])[runs.run_of[lag:] == runs.run_of[:-lag]] ** 2
        return np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0)

    nugget = np.nan_to_num(variogram(1))
    signal = np.ma.masked_invalid(values).var(axis=0).filled(0.0) - nugget / 2
    # Runs that differ in their level have more spread than movement.
    most = min(-(-len(values) // _MAX_TIMES), np.diff(runs.offsets).min() // (_FEWEST_TIMES // 4))
    # A state that is level but for its noise sets no limit.
    allowed = _LONGEST_MOVE**2 * np.maximum(signal, nugget)
    stride = 1
    while stride < most:
        longer = min(most, max(stride + 1, stride * 5 // 4))
        if (variogram(longer) - nugget > allowed).any():
            break
        stride = longer
    return int(stride)


def _is_corner(runs: Runs) -> np.ndarray:
    """By knot, whether an input bends or jumps there by more than rounding."""
    ramps = np.diff(runs.inputs[:, :-1], axis=0) / np.diff(runs.times)[:, None]
    is_straight = np.isclose(ramps[1:], ramps[:-1], rtol=1e-9, atol=0.0).all(axis=1)
    return np.pad(~is_straight, 1)
