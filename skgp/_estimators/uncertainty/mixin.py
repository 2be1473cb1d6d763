"""The attributes and methods by which an estimator says how sure it is."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..._engine.forms import Form
from ...expression import Expression
from ..inputs import data
from .describe import Description
from .intervals import half_widths
from .linear import standard_errors
from .summary import NO_ERRORS, Summary, summarise


class UncertaintyMixin:
    """``fit`` leaves the ``Description`` of ``expression_`` in ``_uncertainty_``."""

    expression_: Expression
    _uncertainty_: Description

    @property
    def constants_(self) -> dict[str, float]:
        """The fitted constants, by name."""
        found = self._description("constants_")
        return dict(zip(found["names"], found["values"].tolist(), strict=True))

    @property
    def standard_errors_(self) -> dict[str, float]:
        """The standard error of each constant; ``inf`` if the data does not determine it."""
        found = self._with_errors("standard_errors_")
        errors = standard_errors(found["factor"], found["undetermined"])
        return dict(zip(found["names"], errors.tolist(), strict=True))

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the constants. An undetermined one has ``inf``, and NaN with others."""
        found = self._with_errors("covariance_")
        with np.errstate(all="ignore"):
            covariance, is_open = found["factor"] @ found["factor"].T, found["undetermined"]
        covariance[is_open] = covariance[:, is_open] = np.nan
        covariance[is_open, is_open] = np.inf
        return covariance

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, *, sigma: ArrayLike | None = None
    ) -> np.ndarray:
        """Give the range in which a new observation falls.

        It allows for the noise and for the errors of the constants, and is calibrated on the
        leave-one-out residuals. The coverage is an average over rows like those of training.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The share of new observations to cover, between 0 and 1.
        sigma : float or array-like of shape (n_samples,), default=None
            The standard deviations of the new observations, if ``fit`` got ``sigma``. By default,
            those of the training rows with similar predictions.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper end, which are infinite where the data says nothing.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> model = FormulaRegressor(formula="a*x0").fit([[1], [2], [3]], [2.1, 3.9, 6], sigma=0.1)
        >>> model.predict_interval([[2], [20]]).round(1)
        array([[ 3.8,  4.2],
               [39. , 40.8]])
        """
        found = self._with_errors("predict_interval", ValueError)
        if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
            raise ValueError(f"coverage must be a fraction between 0 and 1, not {coverage!r:.80}.")
        if sigma is not None and found["noise"] != "known":
            raise ValueError("predict_interval takes sigma only if fit was given sigma.")
        features = data.checked_features(self, X, reset=False)
        return self._interval(features, float(coverage), data.checked_sigma(sigma, len(features)))

    def summary(self) -> Summary:
        """Report the constants with their errors, the noise, and any reason for doubt.

        Returns
        -------
        str
            Text, which a notebook shows as HTML.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> model = FormulaRegressor(formula="a*x0").fit([[1], [2], [3]], [2.1, 3.9, 6])
        >>> print(model.summary())
        y = a*x0
        <BLANKLINE>
        constant  value  standard error
        a         1.993  0.026
        <BLANKLINE>
        Noise: a standard deviation of 0.0982, from 3 rows and 2 degrees of freedom.
        """
        found = self._description("summary")
        return summarise(found, self.expression_, getattr(self, "pareto_front_", []))

    def _interval(
        self, X: np.ndarray, coverage: float, sigma: np.ndarray | None = None
    ) -> np.ndarray:
        found, nodes = self._uncertainty_, self._uncertainty_["nodes"]
        lists: dict[str, Any] = {key: nodes[key].tolist() for key in ("codes", "consts", "guards")}
        formula = self.expression_._formula._replace(**lists)
        # Where a given formula has no value, a guard's stand-in gets no finite interval.
        form = Form(formula, nodes["groups"].tolist(), tuple(found["names"]), not found["is_found"])
        centres = self.expression_._predict(X)
        with np.errstate(all="ignore"):
            widths = half_widths(found, form, X, coverage, sigma)
            return np.column_stack([centres - widths, centres + widths])

    def _description(self, user: str) -> Description:
        check_is_fitted(self)
        if "_uncertainty_" not in vars(self):
            raise NotFittedError(
                f"{user} needs what fit records at its end, which this model lacks: it was saved "
                "by an earlier skgp, or its fit was cut short. Fit it again, or fit "
                "FormulaRegressor(formula=model.expression_) to the same rows."
            )
        return self._uncertainty_

    def _with_errors(self, user: str, error: type[Exception] = AttributeError) -> Description:
        if "factor" not in (found := self._description(user)):
            raise error(f"There is no {user}. {NO_ERRORS}")
        return found
