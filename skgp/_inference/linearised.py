"""A fit near its minimum, as a problem of weighted least squares, worked out step by step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._engine.forms import Form
from .._engine.rows import Rows
from .._losses import Loss
from .covariance import Covariance
from .jacobian import ColumnSpace, Jacobian, jacobian_of, norms, span_of, span_of_matrix
from .layout import layout_of
from .noise.families import Family, TweedieFamily
from .noise.model import NoiseModel
from .noise.variance import VarianceFunction, fit_variance_function, relative_to
from .residuals import Residuals, residual_variances, weight_power
from .tests_of_fit import LEVEL

# The deviance by which another model of the noise must win to replace the one at hand.
MARGIN = 4.0
# From Poisson's variance to the negative binomial's.
_COUNT_POWERS = 0.5, 0.75, 1.0
# From this leverage, a row alone sets a parameter.
_ALONE = 0.999


def is_rounding(residuals: np.ndarray, y: np.ndarray, roots: np.ndarray) -> bool:
    """Whether residuals, which come times the ``roots`` of the weights, are no more than that."""
    centre = np.average(y, weights=(roots / roots.max()) ** 2)
    return bool(norms(residuals) <= 1e-12 * norms((y - centre) * roots) + 1e-14 * norms(y * roots))


def relative_offset(span: ColumnSpace, residuals: np.ndarray, df: float) -> float:
    """Bates and Watts's criterion: the way to the minimum, in standard errors."""
    tangential = residuals - span.projected_out(residuals[:, None])[:, 0]
    return float(norms(tangential) / norms(residuals) * np.sqrt(max(df, 1)))


class Weighted(NamedTuple):
    roots: np.ndarray
    residuals: np.ndarray
    span: ColumnSpace


@dataclass(frozen=True)
class LinearisedFit:
    """The formula gives the mean, or the log-odds. ``noise`` is what weights the fit.

    ``CensoredFit`` and ``MixedFit`` replace the steps that censoring and random effects change.
    """

    form: Form
    rows: Rows
    loss: Loss
    noise: NoiseModel
    values: np.ndarray
    # Whether the residuals may overrule the variance function of ``noise``.
    follows_residuals: bool

    @property
    def family(self) -> Family:
        return self.noise.family

    @property
    def trusts_noise(self) -> bool:
        """Whether the fit is right only if ``noise`` is, so that no sandwich could mend it."""
        return False

    @property
    def has_profile(self) -> bool:
        return self.family.has_profile

    @property
    def profiled_loss(self) -> Loss:
        """The loss that ``deviances`` has its minimum with."""
        return self.loss

    @property
    def n_censored(self) -> int:
        return 0

    @property
    def means(self) -> dict[str, float]:
        """Those of the random effects, which are parameters beyond the form's flat values."""
        return {}

    @property
    def prior_deviation(self) -> float:
        """Of the weighted rows that the random effects' own distribution adds."""
        return 0.0

    @property
    def n_parameters(self) -> int:
        return self.rank

    @property
    def errors(self) -> np.ndarray:
        return self.rows.y - self.family.means(self.outputs)

    def deviances(self, outputs: np.ndarray) -> np.ndarray:
        """By row, in the unit of the squared weighted residuals."""
        return self.weights * self.family.deviances(self.rows.y, outputs, self.assumed_deviations)

    def completed(self, covariance: Covariance) -> Covariance:
        return covariance

    def with_components(self, noise: NoiseModel) -> NoiseModel:
        """With the variances of the random effects."""
        return noise

    @cached_property
    def _at_values(self) -> tuple[np.ndarray, Jacobian]:
        outputs, jacobian = jacobian_of(self.form, self.rows.X, self.values)
        return np.where(np.isfinite(outputs), outputs, self.rows.y), jacobian.of_fitted(self.form)

    @property
    def outputs(self) -> np.ndarray:
        return self._at_values[0]

    @property
    def jacobian(self) -> Jacobian:
        return self._at_values[1]

    @property
    def is_linear(self) -> bool:
        """Whether it is linear least squares, for weights that are held."""
        symbols = range(len(self.form.symbols))
        return self.loss.is_squares and self.form.is_linear_in(symbols)

    @cached_property
    def repeats(self) -> np.ndarray:
        """Frequency weights: whole ones count rows, if the target is one of a few values."""
        rows = self.rows
        is_rate = self.family.name == "poisson" and (rows.y % 1).any()
        is_rate = is_rate or self.family.name == "proportion"
        is_precision = rows.sigma is not None or (
            self.trusts_noise and not self.family.has_variance
        )
        if rows.counts is None or is_rate or is_precision or self.n_censored:
            return np.ones(len(rows))
        is_discrete = self.family.name == "binomial" or layout_of(rows).is_discrete
        return rows.counts if is_discrete else np.ones(len(rows))

    @cached_property
    def weights(self) -> np.ndarray:
        """With a mean of 1 over the repeated rows; but the exposures of rates are as given."""
        return self.rows.weights * (self.exposures * self.repeats).sum()

    @cached_property
    def exposures(self) -> np.ndarray:
        """Of a Poisson rate; or the trials of a proportion."""
        if self.family.name == "proportion" and self.rows.given_weights is not None:
            return self.rows.given_weights
        counts = self.rows.counts
        is_exposure = counts is not None and self.family.name == "poisson"
        return counts / self.repeats if is_exposure else np.ones(len(self.rows))

    @cached_property
    def has_counts(self) -> bool:
        """Whether the rows are plain counts or classes, whose variance follows from their mean."""
        counts = self.rows.y * self.exposures
        is_whole = np.abs(counts - np.rint(counts)).max() < 1e-6
        is_plain = np.abs(self.weights / (self.exposures * self.repeats) - 1).max() < 1e-9
        return (
            self.family.has_variance and not self.family.has_scale and bool(is_whole and is_plain)
        )

    @cached_property
    def assumed_deviations(self) -> np.ndarray:
        """In the rows' unit where the target may have any size, so that no square overflows."""
        unit = 1.0 if self.family.has_variance else self.rows.unit
        return self.noise.deviations(self.outputs) * unit

    @cached_property
    def _pearson(self) -> Weighted:
        roots = np.sqrt(self.weights) / self.assumed_deviations
        residuals = self.family.residuals(self.rows.y, self.outputs)
        return Weighted(roots, residuals * roots, self._span(roots))

    @cached_property
    def _working(self) -> Weighted:
        if self.family.has_profile or self.is_exact:
            return self._pearson
        roots, residuals = self.family.working(
            self.loss, self.rows.y, self.outputs, self.weights, self.shown_deviations
        )
        roots = roots / self.rows.unit
        return Weighted(roots, residuals * roots, self._span(roots))

    @property
    def span(self) -> ColumnSpace:
        return self._working.span

    @cached_property
    def rank(self) -> int:
        return round(float(self.span.leverages.sum()))

    @property
    def df(self) -> int:
        """Of the residuals."""
        return int(self.repeats.sum()) - self.rank

    @cached_property
    def is_exact(self) -> bool:
        return is_rounding(self._pearson.residuals, self.rows.y, self._pearson.roots)

    @cached_property
    def step(self) -> np.ndarray:
        """The Gauss-Newton step."""
        return self.span.step(self._working.residuals)

    @cached_property
    def relative_offset(self) -> float:
        if self.is_exact:
            return 0.0
        return relative_offset(self.span, self._working.residuals, self.df)

    @property
    def rests_on_one_row(self) -> bool:
        # A label may well have one row, and takes no part in the shape of the formula.
        if self.form.by_label:
            return False
        if not self.is_exact:
            return bool((self.span.leverages / self.repeats).max() > _ALONE)
        # Without noise, a row tests a number however slightly it depends on it.
        scaled = self.jacobian.values / self.span.lengths
        return bool(span_of_matrix(scaled / norms(scaled)[:, None]).leverages.max() > 1 - 1e-9)

    @cached_property
    def precisions(self) -> np.ndarray:
        """What the weights turn out to say of each row's variance."""
        weights = self.weights / self.repeats
        is_settled = self.has_counts or self.rows.sigma is not None or self.trusts_noise
        if is_settled or np.ptp(weights) < 1e-9:
            return weights
        residuals = self._pearson.residuals / np.sqrt(self.repeats)
        return weights ** weight_power(self._pearson.span, residuals, weights)

    @property
    def weights_read_as(self) -> str:
        """What the user's weights were taken for, if there are any."""
        if self.rows.given_weights is None:
            return ""
        if self.family.name == "proportion":
            return "trials"
        if self.repeats.max() > 1:
            return "counts"
        if self.exposures.max() > 1:
            return "exposures"
        if not np.ptp(self.rows.given_weights):
            return "equal"
        if np.ptp(self.precisions) < 1e-9:
            return "sampling"
        return "precisions" if np.allclose(self.precisions, self.weights) else "between"

    @cached_property
    def shown_variance(self) -> VarianceFunction:
        """As the residuals show it. Where the fit assumed another, the errors are a sandwich."""
        family = self.family
        outputs = self.outputs
        relative = relative_to(outputs)
        by_family = {"poisson": relative._replace(power=0.5), "gamma": relative}
        by_family["lognormal"] = relative
        if isinstance(family, TweedieFamily):
            return relative._replace(power=family.power / 2)
        assumed = by_family.get(family.name, self.noise.variance)
        is_free = family.name == "poisson" or (self.follows_residuals and not family.has_variance)
        is_free = is_free and not self.trusts_noise
        if not is_free or self.is_exact or self.is_scale_known or self.repeats.max() > 1:
            return assumed
        left = np.maximum(1 - self._pearson.span.leverages, 0.05)
        residuals = (self.rows.y - outputs) * np.sqrt(self.precisions / left)
        if family.name == "poisson":
            options = (relative._replace(power=power) for power in _COUNT_POWERS)
            shown = min(options, key=lambda option: option.deviance(outputs, residuals))
        else:
            # A loss that is not least squares was chosen for its indifference to a few rows.
            limit = np.inf if family.has_profile else np.quantile(np.abs(residuals), 0.95)
            residuals = np.clip(residuals, -limit, limit)
            shown = fit_variance_function("auto", self.rows.y, outputs, residuals)
        # What the fit has assumed is paid for already.
        price = max(shown.penalty(len(outputs)) - assumed.penalty(len(outputs)), 0.0)
        gain = assumed.misfit(outputs, residuals) - shown.misfit(outputs, residuals) - price
        if gain > MARGIN and self.loss.is_squares:
            gain = self._misfit_as_fitted(assumed) - self._misfit_as_fitted(shown)
        return shown if gain > MARGIN else assumed

    def _misfit_as_fitted(self, variance: VarianceFunction) -> float:
        """Of the residuals of this fit, in which a precise row has the others' errors too."""
        roots, residuals, span = self._pearson
        deviations = roots * variance.deviations(self.outputs) / np.sqrt(self.precisions)
        left = residual_variances(span, np.maximum(deviations / deviations.max(), 1e-100) ** 2)
        is_free = span.leverages < _ALONE
        scores = residuals[is_free] / np.sqrt(left[is_free])
        return float(np.log(left[is_free]).sum() + 2 * len(scores) * np.log(norms(scores)))

    @cached_property
    def shown_deviations(self) -> np.ndarray:
        """Of each row's residual, over ``scale``."""
        if self.rows.sigma is not None:
            return self.rows.sigma / self.rows.unit
        if self.family.kind == "binomial":
            return self.assumed_deviations / np.sqrt(self.precisions)
        return self.shown_variance.deviations(self.outputs) / np.sqrt(self.precisions)

    @cached_property
    def is_scale_known(self) -> bool:
        """From ``sigma``; or from the law of counts, unless their dispersion refutes it."""
        if not self.has_counts or self.family.name == "binomial":
            return self.has_counts or (self.rows.sigma is not None and self.family.has_profile)
        if self.family.name == "proportion" and self.exposures.max() == 1:
            return True
        _, residuals, span = self._pearson
        variances = self.assumed_deviations**2 * self.exposures
        df = self.repeats.sum() - span.leverages.sum()
        # Pearson's statistic, as a chi-squared variable with the variance that small counts give.
        share = 1 / (1 + np.average(1 / np.maximum(variances, 0.05), weights=self.repeats) / 2)
        p_value = special.chdtrc(share * df, share * (residuals @ residuals))
        return bool(df < 0.5 or (1 - p_value > LEVEL / 10 and p_value > LEVEL))

    @cached_property
    def scale(self) -> float:
        if self.is_scale_known:
            known = self.rows.sigma
            known = self.assumed_deviations / np.sqrt(self.precisions) if known is None else known
            return float(known[0] / self.shown_deviations[0])
        if self.df < 1:
            return np.inf
        deviations = self._working_deviations
        top = deviations.max()
        if np.ptp(deviations) > 1e-9 * top and self.repeats.max() == 1:
            # Each residual counts over the deviation that the fit leaves it, by what it is free.
            left = residual_variances(self.span, np.maximum(deviations / top, 1e-100) ** 2)
            free = np.maximum(1 - self.span.leverages, 0.0)
            deviations = top * np.sqrt(left / free)
        return float(norms(self._working.residuals / deviations) / np.sqrt(self.df))

    @cached_property
    def meat_deviations(self) -> np.ndarray:
        """Of the weighted residuals, as the sandwich estimator counts them."""
        if self.family.name == "other" or (self.family.name == "binomial" and not self.has_counts):
            # HC2. Nothing but its residual tells the variance of a row whose weight follows its y.
            left = np.maximum(self.repeats - self.span.leverages, 0.05)
            return np.abs(self._working.residuals) / np.sqrt(left)
        return self._working_deviations * max(self.scale, 1e-300)

    @cached_property
    def residuals(self) -> Residuals:
        roots, values, span = self._working
        deviations = self._working_deviations
        return Residuals(
            values=values / self.residual_unit,
            span=span,
            roots=roots / roots.max(),
            variances=np.maximum(deviations / deviations.max(), 1e-100) ** 2,
            repeats=self.repeats,
            precisions=self.precisions * self.repeats,
            df=self.df,
        )

    @cached_property
    def homoscedastic_residuals(self) -> Residuals:
        """As a fit would leave them that weighed each row by the variance that it shows."""
        residuals = self.residuals
        if self.family.name == "other":
            # Its weights may follow the target, and then only the scores have a mean of zero.
            ones = np.ones(len(self.rows))
            span = self._span(ones)
            scores = span.projected_out((residuals.values * residuals.roots)[:, None])[:, 0]
            return residuals._replace(values=scores, span=span, roots=ones, variances=ones)
        if np.ptp(residuals.variances) < 1e-9 or self.family.name == "binomial":
            return residuals
        roots = residuals.roots / np.sqrt(residuals.variances)
        span = self._span(roots)
        values = span.projected_out(residuals.standardised[:, None])[:, 0]
        return residuals._replace(
            values=values, span=span, roots=roots, variances=np.ones(len(roots))
        )

    @cached_property
    def residual_unit(self) -> float:
        return float(np.abs(self._working.residuals).max()) or 1.0

    @property
    def log_likelihood(self) -> float | None:
        """Weights that do not repeat rows are precisions."""
        y = self.rows.y
        sigma = self.rows.sigma
        weights = self.weights / self.repeats
        if self.family.name == "gaussian":
            if sigma is not None:
                terms = ((y - self.outputs) / sigma) ** 2 + np.log(2 * np.pi) + 2 * np.log(sigma)
                return float(terms.sum() / -2)
            weights = self.noise.weights(weights, self.outputs)
        return self.family.log_likelihood(y, self.outputs, weights, self.repeats)

    def span_standing_for(self, n_rows: np.ndarray) -> ColumnSpace:
        """That of a table which has each row so many times."""
        return self._span(self._working.roots * np.sqrt(n_rows))

    def at(self, values: np.ndarray) -> "LinearisedFit":
        return replace(self, values=values)

    @cached_property
    def _working_deviations(self) -> np.ndarray:
        """Of the working residuals, over ``scale``."""
        return self._working.roots * self.shown_deviations / np.sqrt(self.repeats)

    def _span(self, roots: np.ndarray) -> ColumnSpace:
        return span_of(self.jacobian.weighted(roots), self.form)
