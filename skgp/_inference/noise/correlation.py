"""Correlation structures: autocorrelation along an order, and an error that replicates share."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..residuals import NoiseCovariance, Residuals
from .clusters import Clustered

_NO_ROWS = np.empty(0, np.intp)
_N_BANDS = 48
_N_MEMORIES = 12
# The shares of the variance that may be autocorrelated. The rest is independent: the nugget.
_SHARES = special.expit(np.linspace(-3, 7, 7))


def autocorrelation(values: np.ndarray) -> np.ndarray:
    """At lag 1, as one less half the Durbin-Watson statistic; of a vector or of each column."""
    values = values - values.mean(axis=0)
    values /= np.maximum(np.maximum(values.max(axis=0), -values.min(axis=0)), 1e-300)
    differences = np.diff(values, axis=0)
    steps = np.square(differences, out=differences).sum(axis=0)
    spread = np.square(values, out=values).sum(axis=0)
    return np.where(spread > 0, 1 - steps / np.maximum(2 * spread, 1e-300), 0.0)


class AR1(NamedTuple):
    """In this order of the rows, each error is ``rho`` times the one before, plus an innovation."""

    rho: float
    order: np.ndarray = _NO_ROWS

    def without_rows(self) -> "AR1":
        return AR1(self.rho)

    def whiten(self, residuals: np.ndarray) -> np.ndarray:
        """The Prais-Winsten transform of a vector or of each row, which keeps the variance."""
        ordered = residuals[..., self.order]
        innovations = ordered[..., 1:] - self.rho * ordered[..., :-1]
        return np.concatenate([ordered[..., :1], innovations / np.sqrt(1 - self.rho**2)], axis=-1)

    def covariance(self, residuals: Residuals) -> NoiseCovariance:
        """With a nugget, averaged over the values of both that the residuals allow.

        The cosine transform makes such rows independent, with a variance for each frequency, as in
        Whittle's likelihood. It is the restricted one (REML), since a fit absorbs slow drifts
        and so hides them.
        """
        order = self.order
        n = len(order)
        deviations = np.sqrt(residuals.variances)[:, None]
        basis = residuals.span.basis[:, : residuals.span.n_shared]
        table = np.column_stack([basis, residuals.values]) / deviations
        waves = fft.dct(table[order], norm="ortho", axis=0)
        influences = fft.dct((basis * deviations)[order], norm="ortho", axis=0)
        edges = np.unique(np.rint(np.geomspace(1, n + 1, _N_BANDS)).astype(int)) - 1
        grams = np.array([band.T @ band for band in np.split(waves, edges[1:-1])])
        counts = np.diff(edges)
        angles = np.pi * (edges[:-1] + edges[1:] - 1) / (2 * n)

        rhos = np.exp(-1 / np.geomspace(0.7, n, _N_MEMORIES))[:, None]
        pure = (1 - rhos**2) / (1 - 2 * rhos * np.cos(angles) + rhos**2)
        pure /= (pure @ counts / n)[:, None]
        spectra = (1 - _SHARES[:, None, None] * (1 - pure)).reshape(-1, len(counts))
        normal = np.tensordot(1 / spectra, grams, 1)
        of_basis = np.linalg.slogdet(normal[:, :-1, :-1])[1]
        log_scales = np.linalg.slogdet(normal)[1] - of_basis - np.log(residuals.df)
        deviances = residuals.df * log_scales + of_basis + np.log(spectra) @ counts
        posterior = special.softmax(-deviances / 2)

        logs = np.log(spectra) + log_scales[:, None]
        spectrum = np.repeat(np.exp(posterior @ logs), counts)
        # Satterthwaite's degrees of freedom, from the doubt about the variance of the parameters.
        by_band = np.add.reduceat((influences**2).sum(axis=1), edges[:-1]) + 1e-300
        log_variances = np.log(np.exp(logs) @ by_band)
        doubt = posterior @ (log_variances - posterior @ log_variances) ** 2 + 2 / residuals.df

        def times(columns: np.ndarray) -> np.ndarray:
            product = np.empty_like(columns)
            transformed = fft.dct(columns[order], norm="ortho", axis=0)
            product[order] = fft.idct(transformed * spectrum[:, None], norm="ortho", axis=0)
            return product

        return NoiseCovariance(times, float(spectrum.mean()), max(2 / doubt, 2.0))


class Exchangeable(NamedTuple):
    """The rows of a cluster share an error: a random intercept, by the one-way ANOVA estimator."""

    # The mean square within the clusters; that between them over it; and the latter's ``df``.
    within: float = np.nan
    f_ratio: float = np.nan
    df: float = np.nan
    clusters: np.ndarray = _NO_ROWS

    def without_rows(self) -> "Exchangeable":
        return self._replace(clusters=_NO_ROWS)

    def covariance(self, residuals: Residuals) -> NoiseCovariance:
        clusters = self.clusters
        roots = np.sqrt(residuals.precisions)
        spare = np.maximum(1 - np.bincount(clusters, residuals.span.leverages), 0)
        excess = (self.f_ratio - 1) * self.within * self.df
        between = excess / (np.bincount(clusters, roots**2) @ spare)

        def times(columns: np.ndarray) -> np.ndarray:
            sums = np.array([np.bincount(clusters, roots * c)[clusters] for c in columns.T])
            return self.within * columns + between * (roots * sums.reshape(-1, len(clusters))).T

        return NoiseCovariance(times, float(self.within + between), self.df)


Correlation = AR1 | Exchangeable | Clustered
