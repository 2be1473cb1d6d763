"""What residuals say about the noise: how it scatters, which rows stray, and which rows repeat."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .._kernels import arrays

# Noise of counts grows as the root of the mean, and that of most instruments in proportion.
_POWERS = 0.25, 0.5, 0.75, 1.0, 1.5
# A floor is tried as high as the power is at these quantiles of the predictions.
_FLOOR_QUANTILES = 0.02, 0.15, 0.5
# Each of the two is picked from these, beside being fitted.
_FOR_A_POWER = 3.0


class Scatter(NamedTuple):
    """The deviation is in proportion to ``floor + (|prediction| / top)**power``."""

    power: float = 0.0
    floor: float = 0.0
    top: float = 1.0

    @property
    def kind(self) -> str:
        if not self.power:
            return "constant"
        return "relative" if self[:2] == (1, 0) else "power"

    @property
    def n_numbers(self) -> int:
        return ("constant", "relative", "power").index(self.kind)

    def sizes(self, predictions: np.ndarray) -> np.ndarray:
        """A prediction of zero counts as the smallest of the others."""
        sizes = self.floor + (np.abs(predictions) / self.top) ** self.power
        return np.maximum(sizes, max(sizes.min(initial=1.0, where=sizes > 0), 1e-100))

    def shifts(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The old sizes over those of each row of ``new``, scaled to a geometric mean of 1."""
        logs = np.log(self.sizes(old)) - arrays.log(_sizes(*self, new))
        return arrays.exp(logs - logs.mean(axis=1, keepdims=True))

    def deviance(self, predictions: np.ndarray, residuals: np.ndarray) -> float:
        """Of Gaussian residuals at their best common scale, with the price of its own numbers."""
        return float(_deviances([self], predictions, residuals)[0])


def lowest_level(y: np.ndarray) -> float:
    """The size of the target's small values, zeros aside."""
    return float(np.quantile(np.abs(y[y != 0]), _FLOOR_QUANTILES[0])) if y.any() else 0.0


def likeliest_scatter(
    kind: str, y: np.ndarray, predictions: np.ndarray, residuals: np.ndarray
) -> Scatter:
    """``kind`` is that of the parameter ``noise``. Residuals come times the roots of weights.

    A zero is only some value too small to record. Were its noise to vanish with its prediction,
    a fit could gain without end by creeping up on the zeros, whatever became of the other rows.
    """
    sizes = np.sort(np.abs(predictions))
    top = float(sizes[-1]) or 1.0
    least = lowest_level(y) if predictions[y == 0].any() else 0.0
    options = [Scatter()] * (kind in ("auto", "constant"))
    options += [Scatter(1.0, 0.0, top)] * (kind != "constant" and not least)
    if kind in ("auto", "power"):
        levels = [0.0, *(float(sizes[int(q * len(sizes))]) for q in _FLOOR_QUANTILES)]
        floors = product(_POWERS, (max(level, least) / top for level in levels))
        options += [Scatter(p, level**p, top) for p, level in floors]
    return options[
        int(np.nan_to_num(_deviances(options, predictions, residuals), nan=np.inf).argmin())
    ]


def _sizes(power: Any, floor: Any, top: Any, predictions: np.ndarray) -> np.ndarray:
    """As ``Scatter.sizes``, with a row for each of many scatters or of many predictions."""
    logs = np.maximum(arrays.log(np.abs(predictions)), -1e300) - np.log(top)
    sizes = floor + arrays.exp(power * logs)
    if sizes.min(initial=1.0) > 1e-100:
        return sizes
    least = sizes.min(axis=1, keepdims=True, initial=1.0, where=sizes > 0)
    return np.maximum(sizes, np.maximum(least, 1e-100))


def _deviances(
    options: list[Scatter], predictions: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    numbers = np.array([own.n_numbers for own in options])
    n = len(residuals)
    powers, floors, tops = np.array(options).T[:, :, None]
    sizes = _sizes(powers, floors, tops, predictions)
    largest = max(np.abs(residuals).max(), 1e-300)
    errors = residuals / largest / sizes
    spread = np.log(np.maximum(np.einsum("or,or->o", errors, errors) / n, 1e-300))
    price = (np.log(n) + _FOR_A_POWER * (numbers > 1)) * numbers
    return n * (spread + 2 * np.log(largest)) + 2 * arrays.log(sizes).sum(axis=1) + price


class Serial(NamedTuple):
    """In this order of the rows, each error is ``alike`` times the one before, and some news."""

    order: np.ndarray
    alike: float

    def news(self, residuals: np.ndarray) -> np.ndarray:
        """Of a vector or of each row, scaled so that such noise keeps its variance."""
        ordered = residuals[..., self.order]
        later = (ordered[..., 1:] - self.alike * ordered[..., :-1]) / np.sqrt(1 - self.alike**2)
        return np.concatenate([ordered[..., :1], later], axis=-1)


def stray_variances(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """A heavy tail, as a list of exceptions: each row's variance over the rest's, and the price.

    A row is listed if naming it and giving it a variance of its own shortens the description.
    """
    n = len(residuals)
    order = np.argsort(-np.abs(residuals), kind="stable")
    # Below rounding, all are alike.
    squares = (residuals[order] / (abs(residuals[order[0]]) or 1.0)) ** 2 + 1e-30
    counts = np.arange(n // 8 + 1)
    rest = np.cumsum(squares[::-1])[::-1][counts] / (n - counts)
    own = np.append(0, np.cumsum(np.log(squares[counts[:-1]])))
    # Two for each row's variance, and the choice of so many rows among all.
    prices = 2 * np.append(0, np.cumsum(2 + np.log((n - counts[:-1]) / counts[1:])))
    count = int(((n - counts) * np.log(rest) + own + prices).argmin())
    variances = np.ones(n)
    variances[order[:count]] = np.maximum(squares[:count] / rest[count], 1)
    return variances, float(prices[count])


def cells_of(X: np.ndarray) -> np.ndarray:
    """Number the rows from 0, so that those with equal features get one number."""
    X = np.ascontiguousarray(np.nan_to_num(X, nan=np.inf) + 0.0)
    if not X.size:
        return np.zeros(len(X), np.intp)
    return np.unique(X.view((np.void, X.strides[0])).ravel(), return_inverse=True)[1]


def pure_error(cells: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of squares within the cells, which no formula can explain."""
    anchors = np.empty(cells.max() + 1)
    anchors[cells] = values
    values = values - anchors[cells]
    means = np.bincount(cells, weights * values) / np.bincount(cells, weights)
    return float(weights @ (values - means[cells]) ** 2)


def likeness(values: np.ndarray) -> np.ndarray:
    """The correlation of each row with the next, for a vector or for each column of a table."""
    values = values - values.mean(axis=0)
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    steps = (np.diff(values, axis=0) ** 2).sum(axis=0)
    spread = (values**2).sum(axis=0)
    return np.where(spread > 0, 1 - steps / np.maximum(2 * spread, 1e-300), 0.0)
