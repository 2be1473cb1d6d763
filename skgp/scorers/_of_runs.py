"""Scorers that read the run or the formula of an skgp estimator."""

from typing import Any

from numpy.typing import ArrayLike

from skgp import measures
from skgp._estimators.core.results import formulas_in, size_of
from skgp.scorers._wrappers import unwrap


def neg_overfitting(
    estimator: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Negated :func:`~skgp.measures.overfitting` at the end of the run.

    The best model of each generation is replayed on `X` and `y`, under the estimator's loss.

    Parameters
    ----------
    estimator : regressor
        A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
    X, y : array-like
        Rows that the estimator was not fitted on, and their target.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row.

    Returns
    -------
    float
        In the units of the target that the skgp estimator received.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skgp import StandardGPRegressor, scorers
    >>> gp = StandardGPRegressor(generations=3, random_state=0)
    >>> cross_val_score(gp, *load_diabetes(return_X_y=True), scoring=scorers.neg_overfitting).shape
    (5,)
    """
    gp, X, y = unwrap(estimator, "neg_overfitting", X, y)
    target, weights = gp._test_target(y, sample_weight)
    test_loss = [gp._loss()(target, outputs, weights) for outputs in gp._staged(X)]
    return -float(measures.overfitting(gp.history_["best_loss"], test_loss)[-1])


def neg_bloat(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Negated :func:`~skgp.measures.bloat` at the end of the run.

    Parameters
    ----------
    estimator : regressor
        A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
    X, y : array-like
        Not used.

    Returns
    -------
    float
        NaN if the mean loss ended where it began.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skgp import StandardGPRegressor, scorers
    >>> gp = StandardGPRegressor(generations=3, random_state=0)
    >>> cross_val_score(gp, *load_diabetes(return_X_y=True), scoring=scorers.neg_bloat).shape
    (5,)
    """
    history = unwrap(estimator, "neg_bloat").estimator.history_
    return -float(measures.bloat(history["mean_size"], history["mean_loss"])[-1])


def entropy(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """The :func:`~skgp.measures.entropy` of the last population.

    Parameters
    ----------
    estimator : regressor
        A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
    X, y : array-like
        Not used.

    Returns
    -------
    float
        Greater for a more diverse population.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skgp import StandardGPRegressor, scorers
    >>> gp = StandardGPRegressor(generations=3, random_state=0)
    >>> cross_val_score(gp, *load_diabetes(return_X_y=True), scoring=scorers.entropy).shape
    (5,)
    """
    return measures.entropy(unwrap(estimator, "entropy").estimator.population_.losses)


def neg_redundancy(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Negated :func:`~skgp.measures.redundancy` of the fitted formula.

    Parameters
    ----------
    estimator : estimator
        A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
    X : array-like
        The rows on which outputs are compared.
    y : array-like
        Not used.

    Returns
    -------
    float
        Minus the share of the nodes of ``expression_``, or of all of ``expressions_``, that do
        not affect the outputs.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skgp import StandardGPRegressor, scorers
    >>> gp = StandardGPRegressor(generations=3, random_state=0)
    >>> cross_val_score(gp, *load_diabetes(return_X_y=True), scoring=scorers.neg_redundancy).shape
    (5,)
    """
    gp, X, _ = unwrap(estimator, "neg_redundancy", X)
    return -measures.redundancy(formulas_in(gp._model), X)


def neg_size(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Negated size of the fitted formula.

    Parameters
    ----------
    estimator : regressor
        A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
    X, y : array-like
        Not used.

    Returns
    -------
    float
        Minus the number of nodes in ``expression_``, or in all of ``expressions_``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from skgp import StandardGPRegressor, scorers
    >>> gp = StandardGPRegressor(generations=3, random_state=0)
    >>> cross_val_score(gp, *load_diabetes(return_X_y=True), scoring=scorers.neg_size).shape
    (5,)
    """
    return -float(size_of(unwrap(estimator, "neg_size").estimator._model))
