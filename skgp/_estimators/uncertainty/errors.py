"""The errors of a fit at its minimum, worked out step by step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._search.noise import Scatter, likeliest_scatter
from .calibration import MARGIN
from .checks import ALARM, Residuals
from .dependence import residual_variances, weight_power
from .families import Family
from .intervals import slopes_of
from .layout import layout_of
from .linear import Decomposition, Slopes, decomposed_by_label, norms

# Up to this many constants by label, their covariance is kept whole.
_DENSE_LABELS = 60
_COUNT_POWERS = 0.5, 0.75, 1.0


@dataclass(frozen=True)
class Linearised:
    """A form near ``values``, as a problem of weighted least squares."""

    form: Form
    rows: Rows
    family: Family
    values: np.ndarray
    # Whether the residuals may overrule the scatter that the fit assumed.
    follows_residuals: bool

    @cached_property
    def _at_values(self) -> tuple[np.ndarray, Slopes]:
        outputs, slopes = slopes_of(self.form, self.rows.X, self.values)
        values = np.where(np.isfinite(slopes.values), slopes.values, 0.0)
        places = slopes.places
        if places is not None:
            # A row without a label reads a typical value, which is not fitted.
            is_seen = places < len(self.form.names)
            firsts = [s.start for s in self.form.spans]
            values = values * is_seen
            places = np.where(is_seen, places, firsts)
        return np.where(np.isfinite(outputs), outputs, self.rows.y), Slopes(values, places)

    @property
    def outputs(self) -> np.ndarray:
        return self._at_values[0]

    @property
    def slopes(self) -> Slopes:
        return self._at_values[1]

    @cached_property
    def repeats(self) -> np.ndarray:
        """Whole weights say how often a row was seen, if its target is one of a few values."""
        rows = self.rows
        is_rate = self.family.name == "poisson" and (rows.y % 1).any()
        if rows.counts is None or is_rate or rows.sigma is not None:
            return np.ones(len(rows))
        is_discrete = self.family.name == "binomial" or layout_of(rows).is_discrete
        return rows.counts if is_discrete else np.ones(len(rows))

    @cached_property
    def weights(self) -> np.ndarray:
        """With a mean of 1 over the repeated rows; but the exposures of rates are as given."""
        return self.rows.weights * (self.exposures * self.repeats).sum()

    @cached_property
    def exposures(self) -> np.ndarray:
        counts = self.rows.counts
        is_exposure = counts is not None and self.family.name == "poisson"
        return counts / self.repeats if is_exposure else np.ones(len(self.rows))

    @cached_property
    def has_counts(self) -> bool:
        """Whether the rows are plain counts or classes, whose variance follows from their mean."""
        counts = self.rows.y * self.exposures
        own = self.exposures * self.repeats
        is_whole = np.abs(counts - np.rint(counts)).max() < 1e-6
        is_plain = np.abs(self.weights / own - 1).max() < 1e-9
        return self.family.name in ("poisson", "binomial") and bool(is_whole and is_plain)

    @cached_property
    def sizes(self) -> np.ndarray:
        """In the rows' unit where the target may have any size, so that no square overflows."""
        unit = 1.0 if self.family.knows_scatter else self.rows.unit
        return self.family.sizes(self.outputs) * unit

    @cached_property
    def _plain(self) -> tuple[np.ndarray, np.ndarray, Decomposition]:
        roots = np.sqrt(self.weights) / self.sizes
        residuals = self.family.residuals(self.rows.y, self.outputs)
        return roots, residuals * roots, self._decomposed(roots)

    @cached_property
    def _weighted(self) -> tuple[np.ndarray, np.ndarray, Decomposition]:
        if self.family.has_profile or self.is_exact:
            return self._plain
        pulls = self.family.pulls(self.rows.y, self.outputs, self.weights, self.shape)
        assert pulls is not None
        roots = pulls[0] / self.rows.unit
        return roots, pulls[1] * roots, self._decomposed(roots)

    @property
    def parts(self) -> Decomposition:
        return self._weighted[2]

    @cached_property
    def rank(self) -> int:
        return round(float(self.parts.leverages.sum()))

    @property
    def freedom(self) -> int:
        return int(self.repeats.sum()) - self.rank

    @cached_property
    def is_exact(self) -> bool:
        roots, values, _ = self._plain
        return bool(norms(values) <= 1e-12 * norms(self.rows.y * roots))

    @cached_property
    def step(self) -> np.ndarray:
        """Gauss and Newton's."""
        return self.parts.step(self._weighted[1])

    @cached_property
    def way_to_minimum(self) -> float:
        """In standard errors."""
        values = self._weighted[1]
        if self.is_exact:
            return 0.0
        taken = values - self.parts.without(values[:, None])[:, 0]
        return float(norms(taken) / norms(values) * np.sqrt(max(self.freedom, 1)))

    @cached_property
    def precisions(self) -> np.ndarray:
        """What the weights turn out to say of each row's variance."""
        each = self.weights / self.repeats
        if self.has_counts or self.rows.sigma is not None or np.ptp(each) < 1e-9:
            return each
        return each ** weight_power(self._plain[2], self._plain[1] / np.sqrt(self.repeats), each)

    @cached_property
    def scatter(self) -> Scatter:
        """Along the prediction, as the residuals show it."""
        family = self.family
        outputs = self.outputs
        top = float(np.abs(outputs).max()) or 1.0
        own = {"poisson": Scatter(0.5, 0.0, top), "gamma": Scatter(1.0, 0.0, top)}
        assumed = own.get(family.name, family.scatter)
        is_free = family.name == "poisson" or (self.follows_residuals and not family.knows_scatter)
        if not is_free or self.is_exact or self.is_scale_known or self.repeats.max() > 1:
            return assumed
        left = np.maximum(1 - self._plain[2].leverages, 0.05)
        residuals = (self.rows.y - outputs) * np.sqrt(self.precisions / left)
        if family.name == "poisson":
            options = (Scatter(power, 0.0, top) for power in _COUNT_POWERS)
            shown = min(options, key=lambda scatter: scatter.deviance(outputs, residuals))
        else:
            # A loss that is not least squares was chosen for its indifference to a few rows.
            limit = np.inf if family.has_profile else np.quantile(np.abs(residuals), 0.95)
            residuals = np.clip(residuals, -limit, limit)
            shown = likeliest_scatter("auto", self.rows.y, outputs, residuals)
        gain = assumed.deviance(outputs, residuals) - shown.deviance(outputs, residuals)
        return shown if gain > MARGIN else assumed

    @cached_property
    def shape(self) -> np.ndarray:
        """The deviation of each row's residual, but for a common factor."""
        if self.rows.sigma is not None:
            return self.rows.sigma / self.rows.unit
        is_binomial = self.family.name == "binomial"
        sizes = self.sizes if is_binomial else self.scatter.sizes(self.outputs)
        return sizes / np.sqrt(self.precisions)

    @cached_property
    def is_scale_known(self) -> bool:
        """From ``sigma``; or from the law of counts, unless their scatter refutes it."""
        if not self.has_counts or self.family.name == "binomial":
            return self.has_counts or (self.rows.sigma is not None and self.family.has_profile)
        values = self._plain[1]
        means = self.outputs * self.exposures
        freedom = self.repeats.sum() - self._plain[2].leverages.sum()
        # Pearson's statistic, as a chi-squared variable with the variance that small counts give.
        share = 1 / (1 + np.average(1 / np.maximum(means, 0.05), weights=self.repeats) / 2)
        chance = special.chdtrc(share * freedom, share * (values @ values))
        return bool(freedom < 0.5 or (1 - chance > ALARM / 10 and chance > ALARM))

    @cached_property
    def level(self) -> float:
        """The common factor of ``shape``."""
        roots, values, parts = self._weighted
        if self.is_scale_known:
            first = self.rows.sigma if self.rows.sigma is not None else None
            own = self.sizes / np.sqrt(self.precisions) if first is None else first
            return float(own[0] / self.shape[0])
        if self.freedom < 1:
            return np.inf
        deviations = roots * self.shape / np.sqrt(self.repeats)
        top = deviations.max()
        freedom = float(self.freedom)
        if np.ptp(deviations) > 1e-9 * top and self.repeats.max() == 1:
            variances = np.maximum(deviations / top, 1e-100) ** 2
            freedom = (residual_variances(parts, variances) / variances).sum()
        return float(norms(values / deviations) / np.sqrt(freedom))

    @cached_property
    def deviations(self) -> np.ndarray:
        """Of the weighted residuals, as the covariance of the constants counts them."""
        roots, values, parts = self._weighted
        if self.family.name == "other" or (self.family.name == "binomial" and not self.has_counts):
            # Nothing but its own residual tells the variance of a row whose weight follows its y.
            return np.abs(values) / np.sqrt(np.maximum(self.repeats - parts.leverages, 0.05))
        return roots * self.shape / np.sqrt(self.repeats) * max(self.level, 1e-300)

    @cached_property
    def residuals(self) -> Residuals:
        roots, values, parts = self._weighted
        deviations = roots * self.shape / np.sqrt(self.repeats)
        deviations = np.maximum(deviations / deviations.max(), 1e-100)
        own = roots / roots.max(), deviations**2, self.repeats, self.precisions * self.repeats
        return Residuals(values / self.residual_unit, parts, *own, self.freedom)

    @cached_property
    def even_residuals(self) -> Residuals:
        """As a fit would leave them that weighed each row by the variance that it shows."""
        own = self.residuals
        if np.ptp(own.variances) < 1e-9 or self.family.name == "binomial":
            return own
        roots = own.roots / np.sqrt(own.variances)
        parts = self._decomposed(roots)
        values = parts.without(own.standardised[:, None])[:, 0]
        return own._replace(values=values, parts=parts, roots=roots, variances=np.ones(len(roots)))

    @cached_property
    def residual_unit(self) -> float:
        return float(np.abs(self._weighted[1]).max()) or 1.0

    def log_likelihood(self) -> tuple[float, int] | None:
        """With the number of fitted numbers. Weights that do not repeat rows are precisions."""
        y = self.rows.y
        sigma = self.rows.sigma
        if sigma is not None and self.family.name == "gaussian":
            each = ((y - self.outputs) / sigma) ** 2 + np.log(2 * np.pi) + 2 * np.log(sigma)
            return float(each.sum() / -2), self.rank
        own: Any = self.weights / self.repeats, self.repeats
        found = self.family.log_likelihood(y, self.outputs, *own)
        return found and (found[0], found[1] + self.rank)

    def _decomposed(self, roots: np.ndarray) -> Decomposition:
        form = self.form
        slopes = self.slopes
        by_column: dict[int, list[np.ndarray]] = {}
        for symbol, own in form.by_label.items():
            span = form.spans[symbol]
            by_column.setdefault(own.column, []).append(np.arange(span.start, span.stop))
        local = max(
            map(np.transpose, by_column.values()), key=np.size, default=np.empty((0, 0), int)
        )
        local = local if local.size > _DENSE_LABELS else local[:0]
        weighted = slopes._replace(values=slopes.values * roots[:, None])
        return decomposed_by_label(weighted, len(form.names), local)
