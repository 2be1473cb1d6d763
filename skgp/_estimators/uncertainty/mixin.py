"""The attributes and methods by which an estimator says how sure it is."""

from copy import copy
from math import log
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ...expression import Expression
from ..inputs import data
from .derived import Estimate, confidence_ends, estimated
from .intervals import interval
from .linear import products, standard_errors
from .page import Summary
from .stored import Description, form_of, migrated
from .summary import REFIT, rivals_of_weight, summarise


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
        found = self._with("factor", "standard_errors_")
        errors = standard_errors(found["factor"], found["undetermined"])
        return dict(zip(found["names"], errors.tolist(), strict=True))

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the constants. An undetermined one has ``inf``, and NaN with others."""
        found = self._with("factor", "covariance_")
        with np.errstate(all="ignore"):
            covariance = products(found["factor"], found["n_local"], found["blocks"])
        is_open = found["undetermined"]
        covariance[is_open] = covariance[:, is_open] = np.nan
        covariance[is_open, is_open] = np.inf
        return covariance

    @property
    def log_likelihood_(self) -> float:
        """The logarithm of the likelihood, at the best fit of the formula."""
        return float(self._likelihood("log_likelihood_")[0])

    @property
    def aic_(self) -> float:
        """Akaike's criterion. Of two fits to the same rows, the lower is the better."""
        value, n_numbers = self._likelihood("aic_")
        return -2 * value + 2 * n_numbers

    @property
    def bic_(self) -> float:
        """Schwarz's criterion. Of two fits to the same rows, the lower is the better."""
        value, n_numbers = self._likelihood("bic_")
        return -2 * value + log(self._uncertainty_["n_rows"]) * n_numbers

    def confidence_intervals(self, coverage: float = 0.95) -> dict[str, tuple[float, float]]:
        """Give the range of each constant that the data allows, from the profile likelihood.

        Parameters
        ----------
        coverage : float, default=0.95
            The share of such intervals that hold the true value, between 0 and 1.

        Returns
        -------
        dict of str to (low, high)
            By the constants' names. An end that the data does not bound is infinite.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> model = FormulaRegressor(formula="a*x0").fit([[1], [2], [3]], [2.1, 3.9, 6])
        >>> print("{:.2f} to {:.2f}".format(*model.confidence_intervals()["a"]))
        1.88 to 2.11
        """
        found = self._with("bounds", "confidence_intervals", ValueError)
        ends = confidence_ends(found, _checked_coverage(coverage)).tolist()
        return {name: (low, high) for name, (low, high) in zip(found["names"], ends, strict=True)}

    def estimate(self, formula: str, coverage: float = 0.95) -> Estimate:
        """Give a formula of the constants, with its standard error and its interval.

        Parameters
        ----------
        formula : str
            Text as for :meth:`Expression.parse`, over the names of ``constants_``, such as
            ``"log(2)/k"`` or ``"a[S1]/a[S2]"``. It is parsed, never run.
        coverage : float, default=0.95
            The share of such intervals that hold the true value, between 0 and 1.

        Returns
        -------
        named tuple
            ``value`` at the best fit, ``standard_error``, ``low`` and ``high``.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> model = FormulaRegressor(formula="a*x0").fit([[1], [2], [3]], [2.1, 3.9, 6])
        >>> print("{:.3f} ± {:.3f}, from {:.3f} to {:.3f}".format(*model.estimate("1/a")))
        0.502 ± 0.007, from 0.475 to 0.532
        """
        found = self._with("bounds", "estimate", ValueError)
        coverage = _checked_coverage(coverage)
        with np.errstate(all="ignore"):
            return estimated(found, formula, coverage, self.expression_._formula.primitives)

    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.9,
        *,
        of: str = "observation",
        sigma: ArrayLike | None = None,
    ) -> np.ndarray:
        """Give the range in which a new observation falls, or the band of the curve.

        The first allows for the noise and for the errors of the constants, and is calibrated on
        the leave-one-out residuals. The second allows for those errors alone.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        coverage : float, default=0.9
            The share to cover, between 0 and 1.
        of : {"observation", "curve"}, default="observation"
            What to cover. The band holds at each row, and not at all of them at once.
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
        >>> model.predict_interval([[2]], of="curve").round(1)
        array([[3.9, 4.1]])
        """
        found = self._with("factor", "predict_interval", ValueError)
        coverage = _checked_coverage(coverage)
        if not (isinstance(of, str) and of in ("observation", "curve")):
            raise ValueError(f'of must be "observation" or "curve", not {of!r:.80}.')
        if sigma is not None and (found["noise"] != "known" or of == "curve"):
            raise ValueError(
                'predict_interval takes sigma only if fit was given sigma, and of="observation".'
            )
        features = data.checked_features(self, X, reset=False)
        return self._interval(features, coverage, of, data.checked_sigma(sigma, len(features)))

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
        constant  value  standard error  95% interval
        a         1.993  0.026           1.880 to 2.106
        <BLANKLINE>
        Noise: a standard deviation of 0.0982, from 3 rows and 2 degrees of freedom.
        <BLANKLINE>
        R² is 0.9975. The log-likelihood is 3.31, AIC -2.63 and BIC -4.43.
        """
        return summarise(self._description("summary"), self)

    def _interval(
        self, X: np.ndarray, coverage: float, of: str, sigma: np.ndarray | None = None
    ) -> np.ndarray:
        ends = []
        models = [self]
        if getattr(self, "verdict_", None) == "undecided":
            models += [copy(self).select(r) for r in rivals_of_weight(self)]  # type: ignore[attr-defined]
        for model in models:
            found = model._description("predict_interval")
            expression = model.expression_
            form = form_of(found, expression)
            centres = expression._predict(X)
            with np.errstate(all="ignore"):
                ends.append(interval(found, form, X, centres, coverage, of, sigma))
        return np.column_stack([np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]])

    def _description(self, user: str, error: type[Exception] = AttributeError) -> Description:
        """``error`` is what to raise if the model is of a kind that has none."""
        check_is_fitted(self)
        if not hasattr(self, "_uncertainty_"):
            raise NotFittedError(
                f"{user} needs what fit records at its end, which this model lacks: it was saved "
                f"by an earlier skgp, or its fit was cut short. {REFIT}"
            )
        return migrated(self._uncertainty_)

    def _with(self, key: str, user: str, error: type[Exception] = AttributeError) -> Description:
        if key not in (found := self._description(user, error)):
            raise error(f"There is no {user}: an earlier skgp saved this model. {REFIT}")
        return found

    def _likelihood(self, user: str) -> tuple[float, int]:
        if "likelihood" not in (found := self._with("bounds", user)):
            raise AttributeError(
                f'There is no {user}: it needs a loss that is a likelihood, such as "rmse", "mae", '
                '"quantile", "poisson" or "gamma".'
            )
        return found["likelihood"]


def _checked_coverage(coverage: Any) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a fraction between 0 and 1, not {coverage!r:.80}.")
    return float(coverage)
