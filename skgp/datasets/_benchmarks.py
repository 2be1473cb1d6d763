"""The eleven test functions of Castelli (2012), section 7.4."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class _Axis(NamedTuple):
    """A feature's range and the step of its grid, in hundredths, so that breaks are hit exactly."""

    start: int
    step: int
    stop: int

    def grid(self) -> Floats:
        return np.arange(self.start, self.stop + 1, self.step) / 100


class _Benchmark(NamedTuple):
    formula: Callable[..., Floats]
    axes: list[_Axis]
    n_train: int
    evenly_spaced: bool = False


def _nc1(x: Floats) -> Floats:
    return np.where(x < 0, np.exp(x + 5), 1 - np.log(x**2 + x + 1))


def _nc2(x: Floats) -> Floats:
    return np.where(x < 0, x + 6, 3 / (x**2 + 1))


def _nc3(x: Floats) -> Floats:
    return np.select([x < 0, x < 1], [x + np.sin(x - 1), 6 * np.sin(x) * np.cos(x)], np.sqrt(x))


def _nc4(x: Floats) -> Floats:
    pieces = [30 * x / ((x - 2) * x), (x - 2) * x / (x + 2), x / 5]
    return np.select([x <= -1, x < 0, x < 1], pieces, x**3 * np.exp(x) * np.cos(x))


def _nc5(x: Floats) -> Floats:
    return np.select([x < -2, x <= 0], [8 / ((2 + x**2 + 2 * x**4) * x), x**3 / 5], x / 2)


_BENCHMARKS = {
    "F7": _Benchmark(np.log, [_Axis(100, 10, 10_000)], 100, evenly_spaced=True),
    "C1": _Benchmark(
        lambda x1, x2: np.exp(-((x1 - 1) ** 2)) / (1.2 + (x2 - 2.5) ** 2),
        [_Axis(30, 10, 400)] * 2,
        100,
    ),
    "C2": _Benchmark(
        lambda x1, x2, x3: 30 * x1 * x3 / ((x1 - 10) * x2**2),
        [_Axis(-100, 10, 100), _Axis(100, 10, 200), _Axis(-100, 10, 100)],
        1000,
    ),
    "C3": _Benchmark(lambda x1, x2: 6 * np.sin(x1) * np.cos(x2), [_Axis(10, 10, 590)] * 2, 30),
    "C4": _Benchmark(
        lambda x1, x2, x3: 30 * (x1 - 1) * (x3 - 1) / (x2**2 * (x1 - 10)),
        [_Axis(5, 5, 200), _Axis(100, 5, 200), _Axis(5, 5, 200)],
        300,
    ),
    "C5": _Benchmark(
        lambda x1, x2: ((x1 - 3) ** 4 + (x2 - 3) ** 3 - (x2 - 3)) / ((x2 - 2) ** 4 + 10),
        [_Axis(5, 1, 605)] * 2,
        50,
    ),
    "NC1": _Benchmark(_nc1, [_Axis(-200, 5, 200)], 100),
    "NC2": _Benchmark(_nc2, [_Axis(-200, 5, 200)], 100),
    "NC3": _Benchmark(_nc3, [_Axis(-200, 5, 200)], 100),
    "NC4": _Benchmark(_nc4, [_Axis(-200, 5, 200)], 100),
    "NC5": _Benchmark(_nc5, [_Axis(-400, 5, 200)], 100),
}


def make_benchmark(
    name: str, *, random_state: int | np.random.RandomState | np.random.Generator | None = None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Generate the training rows and the test grid of a test function, without noise.

    The functions are those of Castelli, *Measures and Methods for Robust Genetic Programming*
    (2012). NC1 to NC5 are reconstructed from a damaged copy of its table, NC4 least surely.

    Parameters
    ----------
    name : str
        "F7" (the logarithm), "C1" to "C5" (continuous) or "NC1" to "NC5" (piecewise).
    random_state : int, RandomState, Generator or None, default=None
        Draws the training rows. Those of "F7", and all test rows, are fixed.

    Returns
    -------
    X_train, X_test, y_train, y_test : ndarray
        In the order of :func:`~sklearn.model_selection.train_test_split`.

    Examples
    --------
    >>> from skgp.datasets import make_benchmark
    >>> X_train, X_test, y_train, y_test = make_benchmark("C1", random_state=0)
    >>> X_train.shape, X_test.shape
    ((100, 2), (1444, 2))
    """
    if not isinstance(name, str) or name not in _BENCHMARKS:
        raise ValueError(f"name must be one of {list(_BENCHMARKS)}, got {name!r}.")
    formula, axes, n_train, evenly_spaced = _BENCHMARKS[name]
    grids = [axis.grid() for axis in axes]
    low, high = [grid[0] for grid in grids], [grid[-1] for grid in grids]
    if evenly_spaced:
        X_train = np.linspace(low, high, n_train)
    else:
        X_train = np.random.default_rng(random_state).uniform(low, high, (n_train, len(axes)))
    X_test = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1).reshape(-1, len(axes))
    with np.errstate(divide="ignore", invalid="ignore"):  # in the pieces that are not chosen
        return X_train, X_test, formula(*X_train.T), formula(*X_test.T)
