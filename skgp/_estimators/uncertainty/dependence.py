"""How the rows' errors vary and move together, and what that does to the errors of constants."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, special

from .checks import ROWS, Residuals
from .layout import Layout
from .linear import Decomposition

# A row's variance is its weight to minus one of these: as for a precision, as for a sampling
# weight, or in between. Leaving the first costs as much deviance as a fitted number.
_WEIGHT_POWERS = np.array([1.0, 0.5, 0.0])
_PRICE = np.array([0.0, 2.0, 2.0])
_N_BANDS = 48
_N_MEMORIES = 12
# The shares of the variance that may be correlated. The rest is independent.
_SHARES = special.expit(np.linspace(-3, 7, 7))


class Dependence(NamedTuple):
    """The covariance of the standardised residuals, as what it does to columns."""

    kind: str
    times: Callable[[np.ndarray], np.ndarray]
    # That of one row, and the degrees of freedom that the estimate has.
    variance: float
    freedom: float


def sandwiched(parts: Decomposition, pulls: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The factor of the constants' covariance, where that of the basis is ``pulls.T @ spread``.

    Among the constants of many labels only the diagonal is taken, which keeps them in blocks.
    """
    n = parts.n_shared
    sizes, axes = np.linalg.eigh(
        np.nan_to_num(pulls[:, :n].T @ spread[:, :n], posinf=0.0, neginf=0.0)
    )
    shared = parts.to_basis[:, :n] @ (axes * np.sqrt(np.maximum(sizes, 0.0)))
    if not parts.n_local:
        return shared
    own = np.abs(parts.block_sums(pulls[:, n:] * spread[:, n:]))
    return np.column_stack([shared, parts.to_basis[:, n:] * np.sqrt(own)[parts.blocks]])


def residual_variances(parts: Decomposition, variances: np.ndarray) -> np.ndarray:
    """What the fit leaves of independent errors with these variances."""
    shared, local = np.split(parts.basis, [parts.n_shared], axis=1)
    of_curve = np.einsum("ij,ij->i", shared @ (shared.T * variances @ shared), shared)
    if parts.n_local:
        own = parts.block_sums(local**2 * variances[:, None])
        of_curve += (local**2 * own[parts.row_blocks]).sum(axis=1)
    return np.maximum(variances * (1 - 2 * parts.leverages) + of_curve, 1e-8 * variances)


def weight_power(parts: Decomposition, values: np.ndarray, weights: np.ndarray) -> float:
    """The power of its weight by which a row's variance falls, as the residuals show it."""
    is_free = parts.leverages < 1 - 1e-6
    if not (np.ptp(weights) and values[is_free].any()):
        return 1.0
    left = np.array([residual_variances(parts, weights ** (1 - p)) for p in _WEIGHT_POWERS])
    left = left[:, is_free]
    squares = (values[is_free] / np.abs(values).max()) ** 2
    deviances = np.log(left).sum(axis=1) + len(squares) * np.log((squares / left).mean(axis=1))
    return float(_WEIGHT_POWERS[(deviances + _PRICE).argmin()])


def dependence_of(
    residuals: Residuals, objections: dict[str, dict[str, Any]], layout: Layout, used: list[int]
) -> Dependence | None:
    """What the tests of fit found, as a covariance. Replicates are alike in any order."""
    found = []
    if test := objections.get("replicates"):
        found.append(_within_cells(residuals, layout.cells(used), test))
        if 4 * test["freedoms"][1] >= residuals.freedom:
            return found[0]
    if test := objections.get("serial"):
        along = test["along"]
        order = np.arange(len(layout.y)) if along == ROWS else layout.ranked(along)[0]
        found.append(_along(residuals, order))
    return found[-1] if found else None


def _within_cells(residuals: Residuals, cells: np.ndarray, test: dict[str, Any]) -> Dependence:
    """Replicates share an error, whose variance is what their means show beyond their own."""
    roots = np.sqrt(residuals.precisions)
    freedom, _ = test["freedoms"]
    own = test["pure_variance"]
    spare = np.maximum(1 - np.bincount(cells, residuals.parts.leverages), 0)
    common = (test["ratio"] - 1) * own * freedom / (np.bincount(cells, roots**2) @ spare)

    def times(columns: np.ndarray) -> np.ndarray:
        sums = np.array([np.bincount(cells, roots * c)[cells] for c in columns.T])
        return own * columns + common * (roots * sums.reshape(-1, len(cells))).T

    return Dependence("replicates", times, own + common, freedom)


def _along(residuals: Residuals, order: np.ndarray) -> Dependence:
    """Independent noise plus noise with a fading memory, averaged over what the residuals allow.

    Cosines make such rows independent, with a variance for each frequency. The likelihood is the
    restricted one, since a fit takes slow drifts for its own and so hides them.
    """
    n = len(order)
    deviations = np.sqrt(residuals.variances)[:, None]
    basis = residuals.parts.basis[:, : residuals.parts.n_shared]
    table = np.column_stack([basis, residuals.values]) / deviations
    waves, pulls = (fft.dct(t[order], norm="ortho", axis=0) for t in (table, basis * deviations))
    edges = np.unique(np.rint(np.geomspace(1, n + 1, _N_BANDS)).astype(int)) - 1
    grams = np.array([band.T @ band for band in np.split(waves, edges[1:-1])])
    counts = np.diff(edges)
    angles = np.pi * (edges[:-1] + edges[1:] - 1) / (2 * n)

    kept = np.exp(-1 / np.geomspace(0.7, n, _N_MEMORIES))[:, None]
    fading = (1 - kept**2) / (1 - 2 * kept * np.cos(angles) + kept**2)
    fading /= (fading @ counts / n)[:, None]
    spectra = (1 - _SHARES[:, None, None] * (1 - fading)).reshape(-1, len(counts))
    normal = np.tensordot(1 / spectra, grams, 1)
    of_basis = np.linalg.slogdet(normal[:, :-1, :-1])[1]
    of_all = np.linalg.slogdet(normal)[1]
    scales = of_all - of_basis - np.log(residuals.freedom)
    odds = special.softmax(-(residuals.freedom * scales + of_basis + np.log(spectra) @ counts) / 2)

    logs = np.log(spectra) + scales[:, None]
    spectrum = np.repeat(np.exp(odds @ logs), counts)
    # The doubt about the variance of the constants, as the degrees of freedom that would give it.
    felt = np.log(np.exp(logs) @ (np.add.reduceat((pulls**2).sum(axis=1), edges[:-1]) + 1e-300))
    doubt = odds @ (felt - odds @ felt) ** 2 + 2 / residuals.freedom

    def times(columns: np.ndarray) -> np.ndarray:
        found = np.empty_like(columns)
        weighed = fft.dct(columns[order], norm="ortho", axis=0)
        found[order] = fft.idct(weighed * spectrum[:, None], norm="ortho", axis=0)
        return found

    return Dependence("serial", times, float(spectrum.mean()), max(2 / doubt, 2.0))
