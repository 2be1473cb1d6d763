"""Outliers, under the variance-inflation model: a few rows have variances of their own."""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

# At most one row in so many is an outlier.
_RARITY = 8
# An outlier is gross past this many deviations, if chance would also give one this seldom.
_GROSS = 5.0
_FALSE_ALARMS = 1e-3


class Outliers(NamedTuple):
    """Rows, the worst first, with how many standard deviations of the others they are off."""

    rows: np.ndarray
    distances: np.ndarray

    def deviations(self, n_rows: int) -> np.ndarray:
        """Of each row, over that of the rows that are no outliers."""
        deviations = np.ones(n_rows)
        deviations[self.rows] = self.distances
        return deviations

    def gross(self, residuals: np.ndarray, df: int, least_scale: float = 0.0) -> Self:
        """Those that Bonferroni's test on studentised residuals confirms.

        Each is judged against the rows that fit better, so that outliers cannot mask each other.
        See Rosner, "Percentage points for a generalized ESD many-outlier procedure".
        """
        n = len(residuals)
        rows = self.rows[: max(0, df - 2)]
        sizes = np.abs(residuals[rows])
        left = df - 1 - np.arange(len(rows))
        beyond = np.cumsum(np.sort(residuals**2))[::-1][1 : len(rows) + 1] * df / n
        scales = np.maximum(np.sqrt(beyond / left), least_scale)
        limits = np.maximum(_GROSS, -special.stdtrit(left, _FALSE_ALARMS / 2 / n))
        count = np.flatnonzero(sizes > limits * scales).max(initial=-1) + 1
        return type(self)(rows[:count], sizes[:count] / scales[count - 1 : count])


def listing_prices(n_rows: int, most: int) -> np.ndarray:
    """``2*(2*k + log(comb(n, k)))``, for each k from 0 to ``most``."""
    counts = np.arange(most)
    return 2 * np.append(0, np.cumsum(2 + np.log((n_rows - counts) / (counts + 1))))


def find_outliers(residuals: np.ndarray, least_tried: int = 0) -> tuple[Outliers, float]:
    """The list that shortens the description most, and the deviance that it costs to write it.

    With the k largest residuals listed, that length is ``(n - k)*log(mean(rest**2)) +
    sum(log(listed**2)) + 2*(2*k + log(comb(n, k)))``.
    """
    n = len(residuals)
    order = np.argsort(-np.abs(residuals), kind="stable")
    # Below rounding, all are alike.
    squares = (residuals[order] / (abs(residuals[order[0]]) or 1.0)) ** 2 + 1e-30
    counts = np.arange(max(n // _RARITY, min(least_tried, n - 1)) + 1)
    rest = np.cumsum(squares[::-1])[::-1][counts] / (n - counts)
    listed = np.append(0, np.cumsum(np.log(squares[counts[:-1]])))
    prices = listing_prices(n, counts[-1])
    count = int(((n - counts) * np.log(rest) + listed + prices).argmin())
    distances = np.maximum(squares[:count] / rest[count], 1) ** 0.5
    return Outliers(order[:count], distances), float(prices[count])
