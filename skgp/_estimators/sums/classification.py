"""The base of the estimators whose target may be classes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._engine.rows import Rows
from ..._losses import LogLoss, Loss, SoftmaxLoss, Squared
from ..._search.strategy import Strategy
from ..._search.sums.classes import ClassSearch
from ..._search.sums.search import SumSearch
from ..core.docstrings import estimator
from ..inputs.data import FitArguments, Split
from ..inputs.labels import checked_labels, class_numbers
from .sums_base import BaseSums

# Each class has a search of its own, and all their weights are fitted together.
MAX_CLASSES = 100


@estimator()
class BaseClassSums(BaseSums):
    """The target is classes once ``_class_numbers`` has seen it, and otherwise numbers."""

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
        """Search for a formula, or for one to a class if there are more than two.

        After Ctrl-C the estimator holds the best model so far. After an error it holds what it
        held before.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features, best left unscaled. They may have gaps, text and categories.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Whole numbers may be counts. Rows of weight zero are dropped.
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
            FitArguments(X, y, sample_weight, X_val, y_val, sample_weight_val=sample_weight_val)
        )
        return self

    @property
    def _n_classes(self) -> int:
        return len(getattr(self, "_classes_in_", ()))

    def _class_numbers(self, y: Any, n_rows: int, name: str) -> np.ndarray:
        """The first target of a fit from the start decides the classes."""
        labels = checked_labels(self, y, n_rows, name)
        if not self._n_classes:
            self._classes_in_ = classes = np.unique(labels)
            if not 2 <= len(classes) <= MAX_CLASSES:
                raise ValueError(
                    f"{type(self).__name__} needs from 2 to {MAX_CLASSES} classes, but y has "
                    f"{'only one class' if len(classes) == 1 else len(classes)}."
                )
        return class_numbers(labels, self._classes_in_, name)

    def _loss(self) -> Loss:
        return {0: Squared, 2: LogLoss}.get(self._n_classes, SoftmaxLoss)()

    def _targets(self, rows: Rows) -> list[tuple[np.ndarray, Loss]]:
        if self._n_classes <= 2:
            return super()._targets(rows)
        return [(1.0 * (rows.y == number), LogLoss()) for number in range(self._n_classes)]

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        search = super()._strategy(split, **common)
        assert isinstance(search, SumSearch)
        if self._n_classes <= 2:
            return search
        # A softmax has no one formula that could rise, or that a template could be.
        if search.rules.directions is not None or type(search) is not SumSearch:
            name = "monotonic_cst" if type(search) is SumSearch else "template"
            raise ValueError(f"{name} needs two classes, but y has {self._n_classes}.")
        return ClassSearch(
            objective=search.objective, pattern=search, n_classes=self._n_classes, **common
        )
