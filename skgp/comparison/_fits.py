"""Fits of the same rows, compared by their likelihood."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skgp._inference.digest import are_same_rows
from skgp._inference.model import FittedModel
from skgp._inference.summary import REFIT
from skgp.comparison._table import aligned_lines

# By heading, the key in ``summary()`` and the format.
_COLUMNS = {
    "constants": ("n_constants", "d"),
    "log-likelihood": ("log_likelihood", ".2f"),
    "AICc": ("aicc", ".2f"),
    "BIC": ("bic", ".2f"),
    "weight": ("weight", ".3f"),
}
# By so much log-likelihood, a fuller fit may fall short through rounding.
_SLACK = 0.5


class NestedTest(NamedTuple):
    """An F test, whose ``df`` is a pair; or a likelihood-ratio test, whose ``df`` is a number."""

    statistic: float
    df: Any
    p_value: float


class FitComparison:
    """What :func:`skgp.compare_fits` returns. It prints as a table, with the likeliest fit first.

    Examples
    --------
    >>> from skgp import FormulaRegressor, compare_fits
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [2.1, 3.9, 6.2, 7.9, 10.1, 11.8]
    >>> fits = {text: FormulaRegressor(text).fit(X, y) for text in ("a*x0 + b", "a*x0")}
    >>> compare_fits(fits).summary()["name"]
    ['a*x0', 'a*x0 + b']
    """

    def __init__(self, models: dict[str, FittedModel], noises: dict[str, str]) -> None:
        self._models = models
        # Each estimator's parameter ``noise``.
        self._noises = noises

    def summary(self) -> dict[str, list[Any]]:
        """Give the table as columns, ready for ``pandas.DataFrame``.

        Returns
        -------
        dict of str to list
            ``name``, ``n_constants``, ``log_likelihood``, ``aicc``, ``bic`` and Akaike's
            ``weight``, by rising ``aicc``. The criteria also count the parameters of the noise.
        """
        names = sorted(self._models, key=lambda name: _aicc(self._models[name]))
        fits = [self._models[name].diagnostics for name in names]
        aicc = [_aicc(self._models[name]) for name in names]
        with np.errstate(invalid="ignore"):
            weights = special.softmax(np.divide(aicc, -2))
        return {
            "name": names,
            "n_constants": [fit.n_parameters for fit in fits],
            "log_likelihood": [fit.log_likelihood for fit in fits],
            "aicc": aicc,
            "bic": [fit.bic for fit in fits],
            "weight": weights.tolist(),
        }

    def test(self, simpler: str, fuller: str) -> NestedTest:
        """Test whether a fit gains more than chance over one that is a special case of it.

        It is the F test where the size of the noise is estimated, and otherwise the likelihood
        ratio. That one formula is a special case of the other is not checked.

        Parameters
        ----------
        simpler, fuller : str
            The names of the two fits.

        Returns
        -------
        named tuple
            ``statistic``, ``df`` and ``p_value``. Under F, ``df`` is a pair.
        """
        small, large = self._nested(simpler, fuller)
        before = small.diagnostics
        after = large.diagnostics
        df = after.n_parameters - before.n_parameters
        df += max(after.n_noise_parameters - before.n_noise_parameters, 0)
        if df < 1:
            raise ValueError(
                f"{fuller!r} must have more constants than {simpler!r}, but they have "
                f"{after.n_parameters} and {before.n_parameters}. Name the simpler fit first. If "
                "neither is a special case of the other, compare their weights."
            )
        assert before.log_likelihood is not None and after.log_likelihood is not None
        gain = after.log_likelihood - before.log_likelihood
        # Reweighting by a variance function comes near the top of the likelihood, but not to it.
        if gain < -_SLACK and not {small.weighting, large.weighting} & {"relative", "power"}:
            raise ValueError(
                f"{fuller!r} fits worse than {simpler!r}, so that is no special case of it, or "
                "its fit has missed the minimum. Compare their weights."
            )
        return _tested(small, large, 2 * max(gain, 0.0), df)

    def __repr__(self) -> str:
        table = self.summary()
        columns = [["", *(" ".join(name.splitlines()) for name in table["name"])]]
        for heading, (key, style) in _COLUMNS.items():
            columns.append([heading, *(format(value, style) for value in table[key])])
        lines = aligned_lines(columns)
        if all(_design_effects(model) for model in self._models.values()):
            lines.append(
                "The rows share errors, so the weights are too sure. test() allows for it."
            )
        return "\n".join(lines)

    def _nested(self, *names: str) -> tuple[FittedModel, FittedModel]:
        for name in names:
            if name not in self._models:
                raise ValueError(f"No fit is named {name!r}. The names are {list(self._models)}.")
        small, large = (self._models[name] for name in names)
        is_chosen = all(self._noises[name] == "auto" for name in names)
        is_alike = small.noise.family == large.noise.family
        is_alike &= small.noise.has_sigma == large.noise.has_sigma
        if not (is_alike and (is_chosen or large.weighting in (small.weighting, "power"))):
            raise ValueError(
                "{!r} and {!r} differ in their loss, noise or sigma, ".format(*names)
                + "so neither is a special case of the other. Fit them alike, or compare their "
                "weights."
            )
        if not large.noise.family.has_profile:
            raise ValueError("Under this loss there is no such test. Compare the weights.")
        return small, large


def compare_fits(fits: Mapping[str, Any]) -> FitComparison:
    """Compare fits of the same rows by their likelihood.

    Parameters
    ----------
    fits : dict of str to estimator
        Two or more fitted :class:`FormulaRegressor` or :class:`SymbolicRegressor`, or classifiers
        of two classes. They may use different features, but the target must be the same.

    Returns
    -------
    :class:`~skgp.comparison.FitComparison`
        The table of constants, log-likelihood, AICc, BIC and Akaike weight. Its ``test`` is for
        two fits of which one is a special case of the other.

    Examples
    --------
    >>> from skgp import FormulaRegressor, compare_fits
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [3.1, 4.9, 7.2, 8.9, 11.1, 12.8]
    >>> ratio, line = (FormulaRegressor(text).fit(X, y) for text in ("a*x0", "a*x0 + b"))
    >>> compared = compare_fits({"ratio": ratio, "line": line})
    >>> print(f"{compared.test('ratio', 'line').p_value:.4f}")
    0.0016

    Notes
    -----
    The fits must have the same target in the same order, or the same whole rows in any order. To
    check that, a model keeps two digests of 32 bits, which are too few to recover a row from.

    Under "mae" and "quantile" the likelihood is the asymmetric Laplace distribution's. For
    overdispersed counts, F is the deviance over the dispersion. For correlated rows, it is divided
    by the largest factor by which the correlation widens the variance of an added constant.
    """
    if not (isinstance(fits, Mapping) and len(fits) > 1 and all(isinstance(n, str) for n in fits)):
        raise ValueError(
            'compare_fits takes a dict of two or more fits by name, as {"line": a, "curve": b}.'
        )
    models = {name: _fitted_model(name, estimator) for name, estimator in fits.items()}
    (first, reference), *others = models.items()
    for name, model in others:
        sizes = reference.diagnostics.n_rows, model.diagnostics.n_rows
        if sizes[0] != sizes[1] or not are_same_rows(reference.digests, model.digests):
            difference = "they count {:,} and {:,}".format(*sizes)
            raise ValueError(
                f"{first!r} and {name!r} were fitted to different rows: "
                f"{'their targets differ' if sizes[0] == sizes[1] else difference}. Likelihoods "
                "compare only on the same rows, with the target on the same scale."
            )
        if reference.noise.n_censored != model.noise.n_censored:
            raise ValueError(f"{first!r} and {name!r} were fitted to different censored rows.")
        if reference.noise.family.has_scale != model.noise.family.has_scale:
            raise ValueError(
                f"Of {first!r} and {name!r}, one gives the probability of counts and the other a "
                "density, so their likelihoods do not compare. Fit them under the same loss."
            )
    return FitComparison(models, {name: getattr(fit, "noise", "") for name, fit in fits.items()})


def _fitted_model(name: str, estimator: Any) -> FittedModel:
    if not hasattr(estimator, "predict_interval"):
        raise TypeError(
            f"compare_fits needs a FormulaRegressor or a Symbolic estimator, but {name!r} is a "
            f"{type(estimator).__name__}. Of a pipeline, pass the last step."
        )
    model: FittedModel = estimator._fitted("compare_fits", ValueError)
    if not model.digests:
        raise ValueError(f"An earlier skgp saved {name!r}, with no record of its rows. {REFIT}")
    if model.diagnostics.log_likelihood is None:
        raise ValueError(f"compare_fits needs a likelihood, and the loss of {name!r} is none.")
    if model.diagnostics.is_exact and model.noise.family.has_scale and not model.noise.has_sigma:
        raise ValueError(f"{name!r} gives every row exactly, so its likelihood has no bound.")
    return model


def _aicc(model: FittedModel) -> float:
    """Hurvich and Tsai's correction for few rows."""
    fit = model.diagnostics
    k = fit.n_parameters + fit.n_noise_parameters
    spare = fit.n_rows - k - 1
    return fit.aic + 2 * k * (k + 1) / spare if spare > 0 else np.inf


def _design_effects(model: FittedModel) -> dict[str, float]:
    """By constant, the factor on its variance for the errors that rows share."""
    covariance = model.parameters.covariance
    if covariance is None or covariance.other_errors is None:
        return {}
    if not covariance.allows_for_correlation:
        return {}
    with np.errstate(all="ignore"):
        effects = (covariance.standard_errors / covariance.other_errors) ** 2
    return {n: e for n, e in zip(model.parameters.names, effects, strict=True) if np.isfinite(e)}


def _tested(small: FittedModel, large: FittedModel, deviance: float, df: int) -> NestedTest:
    noise = large.noise
    fit = large.diagnostics
    effects = _design_effects(large)
    if noise.is_scale_known and not effects:
        return NestedTest(deviance, df, float(special.chdtrc(df, deviance)))
    if fit.df < 1:
        raise ValueError("The fuller fit uses up all the rows, so nothing is left to test it.")
    residual_df: float = fit.df
    if noise.family.has_scale and not noise.has_sigma:
        n: float = fit.n_rows
        if (covariance := large.parameters.covariance) and covariance.lost_df:
            # What counts is the labels of a random effect, or the rows that are not censored.
            residual_df = covariance.df
            n = covariance.df + covariance.lost_df
        # The likelihood ratio is the ratio of the sums of squares, to the power n/2.
        statistic = np.expm1(deviance / n) * residual_df / df
    else:
        statistic = deviance / df / np.nan_to_num(noise.dispersion, nan=1.0)
    if effects:
        # As Rao and Scott do, but by the largest effect among the added constants.
        added = [effect for name, effect in effects.items() if name not in small.parameters.names]
        statistic /= max(added or effects.values())
        assert large.parameters.covariance is not None
        residual_df = min(residual_df, large.parameters.covariance.df)
    p_value = special.fdtrc(df, residual_df, statistic)
    return NestedTest(float(statistic), (df, residual_df), float(p_value))
