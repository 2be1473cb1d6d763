"""FormulaRegressor: the constants of a formula that the user knows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._engine.forms import Form
from .._search.formula.noise import Fit, fit_under
from ..expression import Expression
from .core.fitting import _all_or_nothing, _draw_seed
from .core.parameters import NONE, RULES, check_parameters, instance, one_of
from .core.storage import StorageMixin
from .inputs import data
from .inputs.given_formula import checked_bounds, checked_initial, fitted_expression, read_form
from .uncertainty.describe import describe_given
from .uncertainty.mixin import UncertaintyMixin

_BY_NAME = instance(Mapping, "a dict by the names of constants") | NONE
_RULES = {
    "formula": instance(str | Expression, "a text or an Expression") | NONE,
    "initial": _BY_NAME,
    "bounds": _BY_NAME,
    "noise": one_of(["constant", "relative", "auto"]),
    "random_state": RULES["random_state"],
}


@dataclass(eq=False, repr=False)
class FormulaRegressor(UncertaintyMixin, RegressorMixin, StorageMixin, BaseEstimator):
    """Fit the constants of a given formula by least squares, with no need of starting values.

    Constants that enter linearly are solved for. The others start from thousands of values drawn
    from the scales of the data, and the best of those converge by Levenberg-Marquardt.

    Parameters
    ----------
    formula : str, Expression or None, default=None
        Text as for :meth:`Expression.parse`, in which every name that is not a feature or ``pi``
        is a constant. So is ``e``, except in ``e**x``. The features of an array are ``x0``,
        ``x1``, ... In an ``Expression`` the numbers are the constants, ``c0``, ``c1``, ... as
        printed, apart from whole powers and thresholds. None is linear in all the features.
    initial : dict of str to float, default=None
        Values to start some or all of the constants from, beside the drawn ones. Their minimum
        is the result unless another is better.
    bounds : dict of str to (low, high), default=None
        Limits of constants, with None for an open end.
    noise : {"constant", "relative", "auto"}, default="constant"
        Whether the standard deviation of ``y`` is the same on every row, or in proportion to the
        prediction. "auto" takes the one under which the data is likelier.
    random_state : int, RandomState, Generator or None, default=None
        Draws the starting values. An int makes fits repeat to the last digit.

    Attributes
    ----------
    expression_ : Expression
        The formula with the fitted numbers.
    constants_ : dict of str to float
        The fitted constants, in the order of their first appearance.
    standard_errors_ : dict of str to float
        Their standard errors; ``inf`` for one that the data does not determine.
    covariance_ : ndarray of shape (n_constants, n_constants)
        Their covariance, in the same order.
    noise_ : str
        "relative" if the noise was taken to follow the prediction, and otherwise "constant".
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had names that are all text.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import FormulaRegressor
    >>> t = np.linspace(0, 10, 40)
    >>> counts = 120 * np.exp(-t / 1.7) + 8 + np.random.default_rng(0).normal(0, 1, 40)
    >>> model = FormulaRegressor(formula="a*exp(-x0/tau) + c", random_state=0)
    >>> model = model.fit(t[:, None], counts, sigma=1.0)
    >>> print(f"{model.constants_['tau']:.2f} ± {model.standard_errors_['tau']:.2f}")
    1.68 ± 0.02
    """

    formula: str | Expression | None = None
    initial: Mapping[str, float] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    noise: str = "constant"
    random_state: int | np.random.RandomState | np.random.Generator | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        sigma: ArrayLike | None = None,
    ) -> Self:
        """Fit the constants. After an error the estimator holds what it held before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row, of which only the ratios count. Without ``sigma``, a row of
            twice the weight is taken to have half the variance. Rows of weight zero are dropped.
        sigma : float or array-like of shape (n_samples,), default=None
            The standard deviation of each ``y``, or one for all. The standard errors then come
            from it, and not from the residuals.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_parameters(self, _RULES)
        if sigma is not None and self.noise == "relative":
            raise ValueError('sigma gives the noise of each row, so noise cannot be "relative".')
        with _all_or_nothing(self), np.errstate(all="ignore"):
            X = data.checked_features(self, X, reset=True)
            y = data.checked_target(self, y, len(X))
            weights = data.checked_weights(sample_weight, len(X))
            sigma = data.checked_sigma(sigma, len(X))
            rows = data.split_rows(X, y, weights, sigma, None, None, 0).training
            named = hasattr(self, "feature_names_in_")
            features = self.feature_names_in_ if named else [f"x{j}" for j in range(X.shape[1])]
            form = read_form(self.formula, tuple(map(str, features)), named)
            bounds = checked_bounds(self.bounds, form)
            initial = checked_initial(self.initial, form, bounds)
            rng = np.random.default_rng(_draw_seed(self.random_state))
            noise = self.noise if sigma is None else "constant"
            fit = _checked(fit_under(noise, form, rows, initial, bounds, rng), form)
            found = describe_given(form, fit.values, bounds, rows, fit.noise, weights.nonzero()[0])
            self.expression_ = fitted_expression(form, fit.values, rows.X, rows.mean, named)
            self.noise_, self._uncertainty_ = fit.noise, found
        if not found["has_converged"]:
            message = (
                "The fit did not reach a minimum, so its constants are unreliable. The "
                "formula may have more constants than the data can determine; bounds may help."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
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
            Finite values: where the formula overflows, the training mean, with a warning.
        """
        check_is_fitted(self)
        return self.expression_._predict(data.checked_features(self, X, reset=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expression_")

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        # A given formula need not suit the data of scikit-learn's checks.
        tags.regressor_tags.poor_score = self.formula is not None
        return tags


def _checked(fit: Fit | None, form: Form) -> Fit:
    if fit is None:
        raise ValueError(
            f"No constants were found at which {form} is finite on every row. Look for a division "
            "by zero, an overflow, or a root, logarithm or power of a negative number; or give "
            "`initial` values."
        )
    return fit
