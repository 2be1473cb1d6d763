"""``explain`` and ``baseline_``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..._inference.page import Block
from ..core.results import formulas_in
from ..core.run import Run
from ..inputs.data import checked_features
from .background import Background, background_of
from .listing import listing
from .parts import Cut, Part, parts_of
from .shapley import mean_of, shapley_values
from .terms import shell_of


class ExplainMixin:
    """For the estimators whose formula is a sum. A fit ends with ``_keep_background``."""

    @property
    def baseline_(self) -> Any:
        """The prediction before any link, averaged over the background of :meth:`explain`.

        With more than two classes, an array with a value for each.
        """
        background, formulas = self._games()
        with np.errstate(all="ignore"):
            means = [sum(mean_of(game, background) for game in games) for games in formulas]
        return np.array(means) if len(means) > 1 else means[0]

    def explain(self, X: ArrayLike) -> Any:
        """Give what each feature adds to the prediction of each row, as Shapley values.

        They are measured against a summary of the training rows, which the model keeps in place
        of the rows. Every subset of a term's features is tried if it has at most six, and beyond
        that orders are drawn with a fixed seed. A row's values do not depend on the other rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A row and ``baseline_`` sum to the prediction before any link: its logarithm under a
            log link, and the log-odds of a classifier. A row in which a term overflows is NaN.
            With more than two classes, a list with an array for each.

        Examples
        --------
        >>> from skgp import SymbolicRegressor
        >>> X, y = [[1], [2], [3], [4], [5]], [3, 5, 7, 9, 11]
        >>> model = SymbolicRegressor(random_state=0).fit(X, y)
        >>> round(model.baseline_, 6), model.explain([[10]]).round(6)
        (7.0, array([[14.]]))
        """
        check_is_fitted(self)
        return self._explain(checked_features(self, X, reset=False))

    def _explain(self, features: np.ndarray) -> Any:
        background, formulas = self._games()
        with np.errstate(all="ignore"):
            values = [shapley_values(games, features, background) for games in formulas]
        return values if len(values) > 1 else values[0]

    def _listing(self: Any) -> tuple[str, list[Block]] | None:
        if not hasattr(self, "_background_"):
            return None
        return listing(self._fitted_, self.expression_, Background(**self._background_))

    def _keep_background(self: Any, run: Run) -> None:
        """Only for the features of the formulas that ``select`` can put in place."""
        records = [*self.pareto_front_, *getattr(self, "rivals_", ())]
        models = [self._model, *(record.expression for record in records)]
        codes = set().union(*(f._formula.codes for model in models for f in formulas_in(model)))
        columns = sorted(~code for code in codes if code < 0)
        rows = run.training
        categories = list(getattr(self, "_categories_in_", ()))
        self._background_ = background_of(rows.X, rows.weights, columns, categories)._asdict()

    def _games(self: Any) -> tuple[Background, list[list[Part | Cut]]]:
        check_is_fitted(self)
        if not hasattr(self, "_background_"):
            raise NotFittedError(
                "explain and baseline_ need a summary of the training rows, and this model has "
                "none: it was saved by an earlier skgp, or its fit has not ended. Fit it again."
            )
        vocabulary = self.population_._vocabulary
        formulas = formulas_in(self._model)
        games = [parts_of(formula._formula, shell_of(formula, vocabulary)) for formula in formulas]
        return Background(**self._background_), games
