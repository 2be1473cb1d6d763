"""Measures that ask whether close rows have far outputs."""

import warnings
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from skgp.measures._graph import NeighbourGraph, build_graph
from skgp.measures._validation import Floats, check_graph_settings, check_rows


def graph_based_complexity(
    X: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: float | str = "auto",
    epsilon: float = 0.05,
    y_range: float | None = None,
) -> float:
    """GBC: the share of close pairs of rows whose outputs are far apart.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y_pred : array-like of shape (n_samples,)
        The model's outputs on them.
    delta : float in (0, 1] or "auto", default="auto"
        Two rows are close if they differ and their Euclidean distance is below `delta` times
        the largest one. "auto" takes the radius that gives a row ten neighbours on average.
        A number that makes more than 10,000,000 pairs close is refused.
    epsilon : float in (0, 1], default=0.05
        Two outputs are far if they differ, and by at least `epsilon` times `y_range`.
    y_range : float, default=None
        The range (maximum less minimum) of the target. If None, that of `y_pred`. Give it
        when you compare models, so that all are held to the same gap.

    Returns
    -------
    float
        Between 0 (smooth) and 1. NaN, with a warning, if no pair is close.

    Examples
    --------
    >>> from skgp.measures import graph_based_complexity
    >>> X = [[0], [1], [2], [3], [10]]
    >>> round(graph_based_complexity(X, [0, 2, 5, 5.2, 10], delta=0.15), 3)
    0.667
    """
    rows, outputs = check_rows(X, y_pred=y_pred)
    if y_range is not None and not (isinstance(y_range, Real) and 0 <= y_range < np.inf):
        raise ValueError(
            f"y_range must be one finite number >= 0, such as numpy.ptp(y), got {y_range!r}."
        )
    graph = _checked_graph(rows, [outputs], delta, epsilon, "GBC is undefined")
    return graph.gbc(outputs, _gap(outputs, epsilon) if y_range is None else epsilon * y_range)


def graph_based_learning_ability(
    X: ArrayLike,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: float | str = "auto",
    epsilon: float = 0.05,
) -> float:
    """GBLA: the share of close pairs that are far in just one of target and outputs.

    Despite its name this is a mismatch: the target itself scores 0.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y_true, y_pred : array-like of shape (n_samples,)
        The target, and the model's outputs.
    delta : float in (0, 1] or "auto", default="auto"
        Which rows are close. See :func:`graph_based_complexity`.
    epsilon : float in (0, 1], default=0.05
        Two values are far if they differ, and by at least `epsilon` times the target's range.

    Returns
    -------
    float
        Between 0 and 1. NaN, with a warning, if no pair is close.

    Examples
    --------
    >>> from skgp.measures import graph_based_learning_ability
    >>> X, y = [[0], [1], [2], [3], [10]], [0, 2, 2, 6, 10]
    >>> round(graph_based_learning_ability(X, y, [0, 2, 5, 5.2, 10], delta=0.15), 3)
    0.667
    """
    rows, target, outputs = check_rows(X, y_true=y_true, y_pred=y_pred)
    graph = _checked_graph(rows, [target, outputs], delta, epsilon, "GBLA is undefined")
    return graph.gbla(target, outputs, _gap(target, epsilon))


def weighted_fitness(
    X: ArrayLike,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: float | str = "auto",
    epsilon: float = 0.05,
) -> float:
    """Sum of squared errors that counts less where the outputs are rugged.

    Each squared error is divided by 1 plus the number of that row's close neighbours whose
    outputs are far from its own.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    y_true, y_pred : array-like of shape (n_samples,)
        The target, and the model's outputs.
    delta : float in (0, 1] or "auto", default="auto"
        Which rows are close. See :func:`graph_based_complexity`.
    epsilon : float in (0, 1], default=0.05
        Two outputs are far if they differ, and by at least `epsilon` times the target's range.

    Returns
    -------
    float
        Lower is better. If no pair is close, the plain sum of squared errors, with a warning.

    Examples
    --------
    >>> from skgp.measures import weighted_fitness
    >>> X, y = [[0], [1], [2], [3], [10]], [0, 2, 2, 6, 10]
    >>> round(weighted_fitness(X, y, [0, 2, 5, 5.2, 10], delta=0.15), 2)
    5.14
    """
    rows, target, outputs = check_rows(X, y_true=y_true, y_pred=y_pred)
    graph = _checked_graph(rows, [target, outputs], delta, epsilon, "Every error has full weight")
    far_counts = graph.far_counts(outputs, _gap(target, epsilon))
    return float(np.sum((outputs - target) ** 2 / (1 + far_counts)))


def _gap(values: Floats, epsilon: float) -> float:
    return float(epsilon * np.ptp(values))


def _checked_graph(
    X: Floats, values: list[Floats], delta: float | str, epsilon: float, consequence: str
) -> NeighbourGraph:
    check_graph_settings(delta, epsilon)
    graph = build_graph(X, delta, tie_breakers=values)
    if len(graph.first) == 0:
        cause = (
            "all the rows are equal."
            if np.all(X[0] == X)
            else f"no two rows are close at delta={delta}. Use delta='auto' or a larger delta."
        )
        warnings.warn(f"{consequence}, because {cause}", UndefinedMetricWarning, stacklevel=3)
    return graph
