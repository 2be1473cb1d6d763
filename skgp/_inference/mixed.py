"""A mixed-effects model near its minimum: some constants by label are random effects.

The values of such a constant are ``mean + b``, with ``b ~ N(0, tau**2)`` for each label. In the
linearised formula, with the weighted derivatives Z by the b and ``L = diag(tau/sigma)``,

    -2 log-likelihood = log|L Z'Z L + I| + n*log(2*pi*sigma**2) + (|r|**2 + |b/L|**2)/sigma**2

See Bates, Mächler, Bolker and Walker, "Fitting linear mixed-effects models using lme4". The errors
come from Henderson's equations, in which the b's own distribution adds a row for each of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import splu

from .covariance import Covariance
from .jacobian import ColumnSpace, Jacobian, norms, span_of
from .linearised import LinearisedFit, relative_offset
from .noise.model import NoiseModel, RandomEffects

# Of log(1 + tau**2/v), where v is the variance of a typical label's own estimate.
_RANGE = 1e-8, 25.0
# On columns of unit length. It lets a formula have parameters that the data does not determine.
_RIDGE = 1e-11
# A parameter varies only between labels if a random effect leaves less than this of its column.
_BETWEEN = 0.01


class _LinearMixedModel:
    """The random effects' columns come first, so one factorisation gives their determinant."""

    def __init__(self, fit: "MixedFit") -> None:
        roots, residuals = fit.weighted_residuals
        values, places = fit.jacobian.weighted(roots)
        assert places is not None
        n, width = values.shape
        starts = width * np.arange(n + 1)
        whole = sparse.csr_matrix((values.ravel(), places.ravel(), starts), (n, len(fit.values)))
        self.owners = fit.owners
        random = whole[:, fit.random_places]
        of_means = random @ sparse.csr_matrix(np.eye(len(fit.symbols))[self.owners])
        design = sparse.hstack([random, whole[:, fit.fixed_places], of_means]).tocsc()
        squares = np.asarray(design.multiply(design).sum(axis=0)).ravel()
        n_random = len(self.owners)
        typical = np.bincount(self.owners, squares[:n_random]) / np.bincount(self.owners)
        self.units = 1 / np.sqrt(np.where(typical > 0, typical, 1.0))
        others = 1 / np.sqrt(np.where(squares > 0, squares, 1.0))[n_random:]
        self.design = design @ sparse.diags(np.append(self.units[self.owners], others))
        self.target = residuals + random @ fit.effects
        self.gram = (self.design.T @ self.design + sparse.identity(len(squares))).tocsc()
        columns = np.repeat(np.arange(len(squares)), np.diff(self.gram.indptr))
        self._diagonal = np.flatnonzero(self.gram.indices == columns)
        self._squares = self.gram.data[self._diagonal] - 1
        self._right = self.design.T @ self.target

    def solved(self, ratios: np.ndarray) -> tuple[float, float]:
        """The penalised sum of squares, and the logarithm of the determinant."""
        n_random = len(self.owners)
        precisions = (self.units / ratios)[self.owners] ** 2
        penalties = np.append(precisions, np.full(len(self._squares) - n_random, _RIDGE))
        self.gram.data[self._diagonal] = self._squares + penalties
        factors = splu(self.gram, permc_spec="NATURAL", diag_pivot_thresh=0.0)
        solution = factors.solve(self._right)
        left = self.target - self.design @ solution
        pivots = np.abs(factors.U.diagonal()[factors.perm_c[:n_random]])
        squares = left @ left + precisions @ solution[:n_random] ** 2
        return max(float(squares), 1e-300), float(np.log(pivots / precisions).sum())

    def deviance(self, ratios: np.ndarray, scale: float | None) -> float:
        """At the likeliest scale of the weighted residuals, unless that is known."""
        n = len(self.target)
        squares, log_determinant = self.solved(ratios)
        variance = squares / n if scale is None else scale**2
        return float(log_determinant + n * np.log(2 * np.pi * variance) + squares / variance)

    def best_ratios(self, start: np.ndarray | None, scale: float | None) -> np.ndarray:
        def ratios(logs: np.ndarray) -> np.ndarray:
            return self.units * np.sqrt(np.expm1(logs))

        first = 2 + 0 * self.units if start is None else np.log1p((start / self.units) ** 2)
        best = minimize(
            lambda logs: self.deviance(ratios(logs), scale),
            np.clip(first, *_RANGE),
            method="L-BFGS-B",
            bounds=[_RANGE] * len(first),
            options={"eps": 1e-5, "ftol": 1e-11, "gtol": 1e-4, "maxfun": 60 * (len(first) + 1)},
        )
        return ratios(best.x)

    def are_between(self) -> np.ndarray:
        """By random effect, the fixed parameters and means whose columns it could make up."""
        n_random = len(self.owners)
        squares = np.maximum(self._squares[:n_random], 1e-300)
        overlaps = self.gram[:n_random, n_random:].power(2)
        members = np.eye(len(self.units))[self.owners] / squares[:, None]
        return (overlaps.T @ members).T > 1 - _BETWEEN


@dataclass(frozen=True)
class MixedFit(LinearisedFit):
    """The form's typical values are the means, which follow its flat values as parameters."""

    @property
    def trusts_noise(self) -> bool:
        return True

    @property
    def symbols(self) -> list[int]:
        return list(self._random_effects.symbols)

    @cached_property
    def random_places(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.form.symbol_of, self.symbols))

    @cached_property
    def fixed_places(self) -> np.ndarray:
        return np.flatnonzero(~np.isin(self.form.symbol_of, self.symbols))

    @cached_property
    def owners(self) -> np.ndarray:
        """Of each random value, its place among ``symbols``."""
        return np.searchsorted(self.symbols, self.form.symbol_of[self.random_places])

    @property
    def means(self) -> dict[str, float]:
        return {self.form.symbols[s]: float(self.form.typical[s]) for s in self.symbols}

    @property
    def effects(self) -> np.ndarray:
        return self.values[self.random_places] - self.form.typical[self.symbols][self.owners]

    @cached_property
    def weighted_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """With the roots of the weights first."""
        roots = np.sqrt(self.weights) / self.assumed_deviations
        return roots, self.family.residuals(self.rows.y, self.outputs) * roots

    def with_best_variances(self) -> "MixedFit":
        """By maximum likelihood in the linearised model."""
        start = self._random_effects.ratios
        scale = self._known_scale if start is not None or self.rows.sigma is not None else None
        ratios = self._linear.best_ratios(start, scale)
        random_effects = self._random_effects._replace(ratios=ratios)
        return replace(self, noise=replace(self.noise, random_effects=random_effects))

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def has_profile(self) -> bool:
        return False

    @property
    def n_parameters(self) -> int:
        return len(self.fixed_places) + len(self.symbols)

    @cached_property
    def relative_offset(self) -> float:
        roots, residuals = self.weighted_residuals
        residuals = np.append(residuals, -self.effects / self._ratios[self.owners])
        span = self._penalised_span(roots)
        return 0.0 if self.is_exact else relative_offset(span, residuals, self.df)

    @cached_property
    def scale(self) -> float:
        return float(self._weighted_scale / self._working_deviations.mean())

    @property
    def prior_deviation(self) -> float:
        return self._weighted_scale

    @property
    def log_likelihood(self) -> float | None:
        """For other than Gaussian noise, by Laplace's approximation."""
        roots, _ = self.weighted_residuals
        if self.family.name in ("gaussian", "lognormal"):
            stretch = self.outputs / self.rows.y if self.family.name == "lognormal" else 1.0
            deviance = self._linear.deviance(self._ratios, self._known_scale)
            return float(np.log(roots * stretch).sum() - deviance / 2)
        penalty = norms(self.effects / self._ratios[self.owners] / self._weighted_scale) ** 2
        conditional = super().log_likelihood
        assert conditional is not None
        return float(conditional - (penalty + self._linear.solved(self._ratios)[1]) / 2)

    def completed(self, covariance: Covariance) -> Covariance:
        """What varies only between labels has their degrees of freedom, as in R's nlme."""
        are_between = self._linear.are_between()
        n_between = are_between.sum(axis=1)
        between_df = np.maximum(np.bincount(self.owners) - n_between, 1)
        dfs = np.full(len(covariance.factor), float(covariance.df))
        fixed = np.append(self.fixed_places, len(self.values) + np.arange(len(self.symbols)))
        dfs[fixed] = np.where(are_between, between_df[:, None], covariance.df).min(axis=0)
        df = float(min(between_df.min(), covariance.df))
        return replace(covariance, df=df, parameter_df=dfs, lost_df=int(n_between.max()))

    def with_components(self, noise: NoiseModel) -> NoiseModel:
        variances = (self._ratios * self._weighted_scale) ** 2
        components = dict(zip(self.means, variances.tolist(), strict=True))
        return replace(noise, random_effects=self._random_effects._replace(variances=components))

    @property
    def _random_effects(self) -> RandomEffects:
        assert self.noise.random_effects is not None
        return self.noise.random_effects

    @property
    def _ratios(self) -> np.ndarray:
        assert self._random_effects.ratios is not None
        return self._random_effects.ratios

    @cached_property
    def _linear(self) -> _LinearMixedModel:
        return _LinearMixedModel(self)

    @cached_property
    def _known_scale(self) -> float | None:
        if self.rows.sigma is not None:
            return float(np.sqrt(np.mean((self.weighted_residuals[0] * self.rows.sigma) ** 2)))
        return 1.0 if self.has_counts and self.is_scale_known else None

    @cached_property
    def _weighted_scale(self) -> float:
        """The deviation of the weighted residuals."""
        is_capped = self._ratios > 0.999 * self._linear.units * np.sqrt(np.expm1(_RANGE[1]))
        if self._known_scale is None and is_capped.any():
            # The rows have next to no noise, so the labels' values show their variance as they are.
            shrunken = (self.effects / self._ratios[self.owners])[is_capped[self.owners]]
            return float(norms(shrunken) / np.sqrt(len(shrunken)))
        return self._known_scale or np.sqrt(self._linear.solved(self._ratios)[0] / len(self.rows))

    def _penalised_span(self, roots: np.ndarray) -> ColumnSpace:
        """After the data's rows come those of ``(value - mean)/ratio``."""
        values, places = self.jacobian.weighted(roots)
        assert places is not None
        form = self.form
        n, width = values.shape
        symbols = form.symbol_of[self.random_places]
        each = np.arange(len(symbols))
        # A penalty's row lies in the block of its label, as the label's own rows do.
        firsts = np.array([span.start for span in form.spans])
        columns = np.array(
            [form.by_label[s].column if s in form.by_label else -1 for s in range(width)]
        )
        labels = self.random_places - firsts[symbols]
        penalty_places = firsts + labels[:, None] * (columns == columns[symbols, None])
        penalties = np.zeros((len(each), width + len(self.symbols)))
        penalties[each, symbols] = 1 / self._ratios[self.owners]
        penalties[each, width + self.owners] = -1 / self._ratios[self.owners]
        of_means = np.tile(len(form.names) + np.arange(len(self.symbols)), (n + len(each), 1))
        jacobian = Jacobian(
            np.vstack([np.pad(values, ((0, 0), (0, len(self.symbols)))), penalties]),
            np.hstack([np.vstack([places, penalty_places]), of_means]),
        )
        return span_of(jacobian, form, len(self.symbols))

    def _span(self, roots: np.ndarray) -> ColumnSpace:
        """On the data's rows alone, where its hat matrix is that of a smoother."""
        span = self._penalised_span(roots)
        return span._replace(
            basis=span.basis[: len(roots)], row_blocks=span.row_blocks[: len(roots)]
        )
