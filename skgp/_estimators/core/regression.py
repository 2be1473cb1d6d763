"""The task of regression: its parameters, ``fit`` and ``predict``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..._engine.budget import Budget
from ..._engine.neighbourhood import Neighbourhood
from ..._engine.objective import Objective
from ..._engine.rows import Rows
from ..._losses import Loss, LossFunction, make_loss
from ..inputs import data
from .base import BaseSearch
from .docstrings import estimator
from .run import Run


@estimator()
class Regression(BaseSearch):
    loss: str | LossFunction = "rmse"
    quantile: float = 0.5
    weighted_fitness: bool = False
    gbc_delta: float | str = "auto"
    gbc_epsilon: float = 0.05
    linear_scaling: bool = True
    clip: bool | str = "auto"

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Search for a formula.

        After Ctrl-C the estimator holds the best model so far. After an error it holds what it
        held before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, finite and best left unscaled.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of weight zero are dropped.
        X_val, y_val : array-like, default=None
            Validation data, in place of ``validation_fraction``. In a pipeline ``X_val`` needs
            ``transform_input=["X_val"]``, or it skips the earlier steps.
        sample_weight_val : array-like, default=None
            The weight of each row of ``X_val``.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._search(
            data.FitArguments(
                X, y, sample_weight, X_val, y_val, sample_weight_val=sample_weight_val
            )
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Evaluate ``expression_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Finite values: where the formula overflows, the training mean, with a warning. Where
            it passes ``expression_.limits``, the nearer of them, with a warning too.
        """
        check_is_fitted(self)
        return self.expression_._predict(data.checked_features(self, X, reset=False))

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Predict with the best model of each generation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Yields
        ------
        ndarray of shape (n_samples,)
            One for each row of ``history_``. The last is that of ``expression_``. If that has
            limits, so has each of the others.
        """
        check_is_fitted(self)
        limits = self._checkpoint.get("stage_limits", ()) if self.expression_.limits else ()
        for generation, y_pred in enumerate(self._staged(X)):
            yield y_pred.clip(*limits[generation]) if generation < len(limits) else y_pred

    @property
    def _clips_in_search(self) -> bool:
        return self.clip != "auto" and bool(self.clip)

    def _assemble(self, split: data.Split, budget: Budget, random: np.ndarray) -> Run:
        run = super()._assemble(split, budget, random)
        run.vocabulary = replace(run.vocabulary, has_auto_limits=self.clip == "auto")
        return run

    def _loss(self) -> Loss:
        power = getattr(self, "power", np.nan)
        return make_loss(self.loss, quantile=self.quantile, variance_power=power)

    def _objective(self, rows: Rows, split: data.Split, with_graph: bool = False) -> Objective:
        graph, weighs = None, bool(self.weighted_fitness)
        if with_graph or weighs:
            graph = self._neighbourhood(rows, weighs)
        limits = split.training.limits if self._clips_in_search else None
        return Objective(rows, self._loss(), limits, graph)

    def _neighbourhood(self, rows: Rows, weighs: bool) -> Neighbourhood:
        return Neighbourhood(rows, self.gbc_delta, self.gbc_epsilon, weighs)

    def _scales(self, split: data.Split) -> bool:
        # Scaling turns any program into a constant target's value.
        return bool(self.linear_scaling) or not np.ptp(split.training.limits)
