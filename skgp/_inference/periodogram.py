"""The peaks of the periodogram of unevenly spaced values, by binning and a zero-padded FFT."""

import numpy as np

_OVERSAMPLING = 8
_MAX_CYCLES = 1 << 14


def resolved_cycles(x: np.ndarray) -> int:
    """A Nyquist limit, in cycles over the range of x, from the first decile of its gaps."""
    gaps = np.sort(np.diff(np.unique(x)))
    return int(min(gaps.sum() / gaps[len(gaps) // 10] / 2, _MAX_CYCLES)) + 1 if len(gaps) else 1


def strongest_waves(
    x: np.ndarray, values: np.ndarray, n_peaks: int, most_cycles: int = _MAX_CYCLES
) -> np.ndarray:
    """Their angular frequencies, in radians over the range of x, the strongest first."""
    n_cycles = min(resolved_cycles(x), most_cycles)
    if n_cycles < 2:
        return np.empty(0)
    position = (x - x.min()) / np.ptp(x)
    centred = position - position.mean()
    detrended = values - values.mean() - centred * (centred @ values) / (centred @ centred)
    n_bins = _OVERSAMPLING << (n_cycles - 1).bit_length()
    binned = np.bincount(np.rint(position * n_bins).astype(np.intp), detrended)
    power = np.abs(np.fft.rfft(binned, _OVERSAMPLING * n_bins)[: _OVERSAMPLING * n_cycles])
    peaks = 1 + np.flatnonzero(power[1:] >= np.maximum(power[:-1], np.append(power[2:], 0.0)))
    return 2 * np.pi * peaks[np.argsort(-power[peaks], kind="stable")[:n_peaks]] / _OVERSAMPLING
