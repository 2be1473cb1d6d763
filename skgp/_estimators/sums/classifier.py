"""SymbolicClassifier."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from ..._inference.model import FittedModel
from ..._inference.page import Summary
from ..._inference.summary import summarise
from ...expression import Expression
from ..core.docstrings import estimator
from ..core.parameters import NONE, NOT_NEGATIVE, Rule, one_of
from ..core.results import formulas_in, predictions_of
from ..core.run import Run
from ..core.uncertainty import UncertaintyMixin
from ..explaining.terms import TermsMixin
from ..inputs.data import checked_features
from .classification import BaseClassSums
from .knowledge import InformedSums
from .probabilities import probabilities_of

_WEIGHTS = Rule(
    lambda value: isinstance(value, dict) and all(map(NOT_NEGATIVE.holds, value.values())),
    "a dict from labels to weights of at least 0",
)


@estimator(
    class_weight=(
        'dict, "balanced" or None',
        'A factor on the weights of each class\'s rows. "balanced" gives every class the same '
        "total. The probabilities are then those of the reweighted rows.",
    ),
    max_size=(
        '"auto" or int',
        'The most nodes in each formula, weights included. "auto" is 64, and up to 1,000 where a '
        "ridge term in many features earns them.",
    ),
)
class SymbolicClassifier(
    UncertaintyMixin, ClassifierMixin, TermsMixin, BaseClassSums, InformedSums
):
    """Find a short formula for the log-odds of a class.

    It runs the search of :class:`SymbolicRegressor` under the log loss, in which a ridge-penalised
    logistic regression competes as one term. ``classes_`` has the sorted labels. With two,
    ``expression_`` is the log-odds of ``classes_[1]``, as is a template, and ``constants_``,
    ``standard_errors_`` and the intervals take the found form as given. With more,
    ``expressions_`` takes its place: a tuple with a formula for each class, whose softmax gives
    the probabilities. A record of ``pareto_front_`` or ``rivals_`` then has such a tuple as its
    ``expression``, and their total as its ``size``.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import SymbolicClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (500, 2))
    >>> y = np.where(3 * X[:, 0] * X[:, 1] > rng.logistic(size=500), "yes", "no")
    >>> model = SymbolicClassifier(generations=10, random_state=0).fit(X, y)
    >>> model.predict([[1, 1], [1, -1]]).tolist()
    ['yes', 'no']
    >>> model.predict_proba([[0, 1]]).round(1)
    array([[0.5, 0.5]])
    """

    class_weight: dict[Any, float] | str | None = None

    _rules: ClassVar[dict[str, Rule]] = InformedSums._rules | {
        "class_weight": one_of(["balanced"]) | _WEIGHTS | NONE
    }

    @property
    def proba_expressions_(self) -> tuple[Expression, ...]:
        """An :class:`~skgp.Expression` for the probability of each of ``classes_``.

        So every export can give the columns of :meth:`predict_proba`. Each exponent is held below
        700, so that no step overflows. Infinite log-odds give 0 or 1 here, where
        :meth:`predict_proba` warns and falls back on the training rows.
        """
        check_is_fitted(self)
        return probabilities_of(formulas_in(self._model))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Evaluate ``expression_``, or each of ``expressions_``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Finite values. Where a formula overflows there is a warning, and it gives the log-odds
            of the training rows; with more than two classes, 0.
        """
        check_is_fitted(self)
        return predictions_of(self._model, checked_features(self, X, reset=False))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Give the probability of each class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return _probabilities(self.decision_function(X))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Give the logarithm of each class's probability, which stays finite where that is 0.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        sums = self.decision_function(X)
        if sums.ndim == 2:
            return log_softmax(sums, axis=1)
        return log_expit(np.column_stack([-sums, sums]))

    def predict_interval(  # type: ignore[override]
        self, X: ArrayLike, coverage: float = 0.9, *, of: str = "curve"
    ) -> np.ndarray:
        """Give the band of the probability of ``classes_[1]``, if there are two classes.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The share of such bands that hold the true probability of a row, between 0 and 1.
        of : {"curve"}, default="curve"
            A new observation is a class, and has no range.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper end.
        """
        if of != "curve":
            raise ValueError(f'A class has no range, so of must be "curve", not {of!r:.80}.')
        return super().predict_interval(X, coverage, of=of)

    def summary(self) -> Summary:
        """Report the formula and its rivals; and for two classes, the constants with their errors.

        Returns
        -------
        str
            Text, which a notebook shows as HTML.
        """
        check_is_fitted(self)
        if self._n_classes <= 2:
            return super().summary()
        pairs = zip(self.classes_.tolist(), self._model, strict=True)
        formulas = [f"{label!r}: {expression}" for label, expression in pairs]
        remark = (
            "The probabilities are the softmax of these formulas. Their numbers have no errors: "
            "for those, fit one class against the rest."
        )
        rivals = self._listed_rivals(self._model)
        return summarise(None, formulas, (), rivals, [remark], getattr(self, "_notes_", []))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the most probable class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        sums = self.decision_function(X)
        return self.classes_[sums.argmax(axis=1) if sums.ndim == 2 else 1 * (sums > 0)]

    def staged_predict_proba(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Give the probabilities of the best model of each generation.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            One for each row of ``history_``. The last is that of :meth:`predict_proba`.
        """
        yield from map(_probabilities, self._staged(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _fitted(self, user: str, error: type[Exception] = AttributeError) -> FittedModel:
        if self._n_classes > 2:
            raise error(
                f"{user} needs two classes, but y had {self._n_classes}. Fit one class against "
                "the rest."
            )
        return super()._fitted(user, error)

    def _describe(self, model: Any, expression: Any, run: Run) -> dict[str, Any]:
        found = super()._describe(model, expression, run)
        if self._n_classes > 2:
            return found
        is_chosen = expression is vars(self)["expression_"]
        return found | self._inferred(self._finding(model, run), run, is_chosen)

    def _target(self, y: Any, weights: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        numbers = self._class_numbers(y, len(weights), name)
        places = numbers.astype(np.intp)
        if name == "y":
            self.classes_ = self._classes_in_
            self._class_weights_ = self._weights_of_classes(np.bincount(places, weights))
        weights = weights * self._class_weights_[places]
        if not weights.any():
            raise ValueError(f"With this class_weight, the weights of {name} are all zero.")
        return numbers, weights

    def _weights_of_classes(self, totals: np.ndarray) -> np.ndarray:
        if self.class_weight != "balanced":
            return compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        totals = np.pad(totals, (0, len(self.classes_) - len(totals)))
        return totals.mean() / np.where(totals > 0, totals, totals.mean())


def _probabilities(sums: np.ndarray) -> np.ndarray:
    return softmax(sums, axis=1) if sums.ndim == 2 else expit(np.column_stack([-sums, sums]))
