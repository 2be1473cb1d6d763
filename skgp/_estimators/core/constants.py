"""The fitted constants of an estimator, with their errors, intervals and likelihood."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..._inference.covariance import Covariance
from ..._inference.derived import Estimate, estimated
from ..._inference.model import Diagnostics, FittedModel
from ..._inference.parameters import Parameters
from ..._inference.summary import REFIT
from ...expression import Primitive


class ConstantsMixin:
    """``fit`` leaves its ``FittedModel`` in ``_fitted_``."""

    _fitted_: FittedModel

    @property
    def constants_(self) -> dict[str, float]:
        """The fitted constants, by name."""
        return self._by_name(self._fitted("constants_").parameters.values)

    @property
    def standard_errors_(self) -> dict[str, float]:
        """The standard error of each constant; ``inf`` if the data does not determine it."""
        return self._by_name(self._covariance("standard_errors_").standard_errors)

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the constants. An undetermined one has ``inf``, and NaN with others."""
        return self._covariance("covariance_").matrix[: self._n_constants, : self._n_constants]

    @property
    def log_likelihood_(self) -> float:
        """The logarithm of the likelihood, at the best fit."""
        return float(self._with_likelihood("log_likelihood_").log_likelihood or 0.0)

    @property
    def aic_(self) -> float:
        """Akaike's criterion. Of two fits to the same rows, the lower is the better."""
        return self._with_likelihood("aic_").aic

    @property
    def bic_(self) -> float:
        """Schwarz's criterion. Of two fits to the same rows, the lower is the better."""
        return self._with_likelihood("bic_").bic

    def confidence_intervals(self, coverage: float = 0.95) -> dict[str, tuple[float, float]]:
        """Give the range of each constant that the data allows, from the profile likelihood.

        Parameters
        ----------
        coverage : float, default=0.95
            The share of such intervals that hold the true value, between 0 and 1.

        Returns
        -------
        dict of str to (low, high)
            By the constants' names. An end that the data does not bound is infinite. A
            :class:`DynamicsRegressor` also has its fitted starts, as ``"start[state]"``, or
            ``"start[state][label]"`` with ``run``.

        Examples
        --------
        >>> from skgp import FormulaRegressor
        >>> model = FormulaRegressor(formula="a*x0").fit([[1], [2], [3]], [2.1, 3.9, 6])
        >>> print("{:.2f} to {:.2f}".format(*model.confidence_intervals()["a"]))
        1.88 to 2.11

        Notes
        -----
        The profiles are traced once, since a stored model has no rows. They are most exact near
        95%, and extrapolated past 99.9%. Beyond 60 constants by label, each label is profiled with
        the shared constants held, and then widened by their standard errors.
        """
        parameters = self._with_intervals("confidence_intervals", ValueError)
        places = np.flatnonzero(parameters.is_fitted).tolist()
        ends = parameters.intervals(checked_coverage(coverage), places).tolist()
        return {parameters.names[j]: tuple(pair) for j, pair in zip(places, ends, strict=True)}

    def estimate(self, formula: str, coverage: float = 0.95) -> Estimate:
        """Give a formula of the constants, with its standard error and its interval.

        Parameters
        ----------
        formula : str
            Text as for :meth:`Expression.parse`, over the names of ``constants_``, such as
            ``"log(2)/k"`` or ``"a[S1]/a[S2]"``, and of any starts, as in ``"b*start[S]/g"``. It is
            parsed, never run.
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

        Notes
        -----
        The interval joins the constants' profiles through their correlations. That is exact for one
        constant, and for linear constants, whose ratio gets Fieller's interval.
        """
        parameters = self._with_intervals("estimate", ValueError)
        with np.errstate(all="ignore"):
            return estimated(parameters, formula, checked_coverage(coverage), self._primitives)

    @property
    def _primitives(self) -> tuple[Primitive, ...]:
        return ()

    @property
    def _n_constants(self) -> int | None:
        """How many of the parameters are constants, if not all."""
        return None

    def _by_name(self, values: np.ndarray) -> dict[str, float]:
        names = self._fitted_.parameters.names[: self._n_constants]
        return dict(zip(names, values.tolist(), strict=False))

    def _fitted(self, user: str, error: type[Exception] = AttributeError) -> FittedModel:
        """``error`` is what to raise if the model is of a kind that has none."""
        check_is_fitted(self)
        if not hasattr(self, "_fitted_"):
            raise NotFittedError(
                f"{user} needs what fit records at its end, which this model lacks: it was saved "
                f"by an earlier skgp, or its fit was cut short. {REFIT}"
            )
        return self._fitted_

    def _covariance(self, user: str, error: type[Exception] = AttributeError) -> Covariance:
        if (covariance := self._fitted(user, error).parameters.covariance) is None:
            raise error(_lacks(user))
        return covariance

    def _with_intervals(self, user: str, error: type[Exception] = AttributeError) -> Parameters:
        if (parameters := self._fitted(user, error).parameters).bounds is None:
            raise error(_lacks(user))
        return parameters

    def _with_likelihood(self, user: str) -> Diagnostics:
        self._with_intervals(user)
        if self._fitted_.diagnostics.log_likelihood is None:
            raise AttributeError(
                f'There is no {user}: it needs a loss that is a likelihood, such as "rmse", "mae", '
                '"quantile", "poisson" or "gamma".'
            )
        return self._fitted_.diagnostics


def checked_coverage(coverage: Any) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a fraction between 0 and 1, not {coverage!r:.80}.")
    return float(coverage)


def _lacks(user: str) -> str:
    return f"There is no {user}: an earlier skgp saved this model. {REFIT}"
