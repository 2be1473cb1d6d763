"""FormulaRegressor: the constants of a formula that the user knows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._engine.deferred import settled
from .._engine.forms import Form
from .._inference.equivalents import equivalents_of
from .._inference.last_fit import fitted_model
from .._inference.noise.censoring import censored_loss
from .._losses import LINKED_LOSSES, LOSSES, Loss, LossFunction, make_loss
from .._search.formula.fit import fit_form
from .._search.formula.mixed import fit_mixed
from ..expression import Expression, Primitive
from ..expression._categories import Label
from ..expression._names import spell
from ..expression._table import Table
from .core.experiments import EXPERIMENT_RULES, ClusterMixin
from .core.fitting import _all_or_nothing, _draw_seed
from .core.idle_settings import warn_of_idle_settings
from .core.inverse import InverseMixin
from .core.parameters import FUNCTION, NONE, RULES, Rule, check_parameters, instance, one_of
from .core.storage import StorageMixin
from .core.uncertainty import UncertaintyMixin
from .inputs import data, experiment
from .inputs.categories import warn_of_spellings
from .inputs.columns import table_of
from .inputs.given_formula import checked_bounds, checked_initial, fitted_expression, read_form
from .inputs.given_rows import check_gaps, check_limits, check_origins, through_zeros, undefined_row

_BY_NAME = instance(Mapping, "a dict by the names of constants") | NONE
_RULES = {
    "formula": instance(str | Expression, "a text or an Expression") | NONE,
    "initial": _BY_NAME,
    "bounds": _BY_NAME,
    **EXPERIMENT_RULES,
    "random_effects": Rule(
        lambda v: isinstance(v, list | tuple) and all(isinstance(name, str) for name in v),
        "a list of the names of constants",
    )
    | NONE,
    "loss": one_of(LOSSES | LINKED_LOSSES) | FUNCTION,
    "quantile": RULES["quantile"],
    "power": RULES["power"],
    "primitives": Rule(
        lambda v: isinstance(v, list | tuple) and all(isinstance(p, Primitive) for p in v),
        "a list or tuple of skgp.Primitive",
    ),
    "random_state": RULES["random_state"],
}


@dataclass(eq=False, repr=False)
class FormulaRegressor(
    UncertaintyMixin, InverseMixin, ClusterMixin, RegressorMixin, StorageMixin, BaseEstimator
):
    """Fit the constants of a given formula, with no need of starting values.

    Constants that enter linearly are solved for. The others start from thousands of values drawn
    from the scales of the data, and the best of those converge by Levenberg-Marquardt.

    Parameters
    ----------
    formula : str, Expression or None, default=None
        Text as for :meth:`Expression.parse`, in which every name that is not a feature or ``pi``
        is a constant. So is ``e``, except in ``e**x``. ``a[subject]`` has a value for each label
        of the column ``subject``. The features of an array are ``x0``, ``x1``, ... In an
        ``Expression`` the numbers are the constants, ``c0``, ``c1``, ... as printed, apart from
        whole powers and thresholds. None is linear in all the features.
    initial : dict of str to float, default=None
        Values to start some or all of the constants from, beside the drawn ones. Their minimum
        is the result unless another is better. ``"a"`` is for all labels, ``"a[S1]"`` for one.
    bounds : dict of str to (low, high), default=None
        Limits of constants, by the same names, with None for an open end.
    noise : {"auto", "constant", "relative", "power", "lognormal"}, default="auto"
        Whether the standard deviation of ``y`` is the same on every row, in proportion to the
        prediction, or a floor plus a fitted power of its magnitude. "auto" chooses among these by
        description length, much like BIC. Under "lognormal", ``log(y)`` is normal about the
        logarithm of the formula. The last three need the RMSE and no ``sigma``.
    random_state : int, RandomState, Generator or None, default=None
        Draws the starting values. An int makes fits repeat to the last digit.
    loss : {"rmse", "mae", "canberra", "quantile", "huber", "poisson", "gamma", "binomial", \
            "tweedie"} or callable, default="rmse"
        What to minimise, as in :class:`SymbolicRegressor`. The formula is the prediction itself:
        no link is added, so write ``exp(...)`` for a log-linear model.
    quantile : float, default=0.5
        The quantile to predict under ``loss="quantile"``.
    power : float, default=1.5
        Under ``loss="tweedie"``, the variance grows as the mean to this power, between 1 and 2.
    primitives : list of Primitive, default=()
        Further functions that the text may call.
    cluster : "auto", str, int or None, default="auto"
        A column whose groups of rows may be correlated, such as the subject of repeated measures.
        The standard errors are then cluster-robust. "auto" takes a column of labels or whole
        numbers whose groups differ in their residuals, unless the formula reads it as a number.
    random_effects : list of str or None, default=None
        Constants by label whose values are drawn from a normal distribution each, which is
        fitted by maximum likelihood. ``constants_["a"]`` is then the mean of ``a[subject]``.

    Attributes
    ----------
    expression_ : Expression
        The formula with the fitted numbers.
    constants_ : dict of str to float
        The fitted constants, in the order of their first appearance. Those by label are
        ``"a[S1]"``, ``"a[S2]"``, ... A missing or unseen label gets their median. The means of
        random effects come last.
    standard_errors_ : dict of str to float
        Their standard errors; ``inf`` for one that the data does not determine.
    covariance_ : ndarray of shape (n_constants, n_constants)
        Their covariance, in the same order.
    noise_ : str
        "constant", "relative" or "power"; "lognormal"; or the name of a loss that brings its noise.
    cluster_ : str, int or None
        The column that defines the clusters, by its name or else its position.
    variance_components_ : dict of str to float
        The variance of each random effect between its labels.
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
    noise: str = "auto"
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    _: KW_ONLY
    loss: str | LossFunction = "rmse"
    quantile: float = 0.5
    power: float = 1.5
    primitives: Sequence[Primitive] = ()
    cluster: str | int | None = "auto"
    random_effects: Sequence[str] | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        sigma: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        sigma_X: ArrayLike | None = None,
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
            Under ``loss="binomial"`` it is the number of trials.
        sigma : float or array-like of shape (n_samples,), default=None
            The standard deviation of each ``y``, or one for all. The standard errors then come
            from it, and not from the residuals.
        censored : array-like of shape (n_samples,), default=None
            -1 where the true value is at or below ``y``, as under a limit of detection; 1 where
            it is at or above; and else 0. It needs the RMSE.
        sigma_X : float or array-like of shape (n_samples, n_features), default=None
            The standard deviations of the features, for orthogonal distance regression. It needs
            ``sigma`` and the RMSE.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_parameters(self, _RULES)
        warn_of_idle_settings(self)
        given = data.FitArguments(X, y, sample_weight, None, None, sigma, None, censored, sigma_X)
        loss, noise = self._loss_and_noise(given)
        with _all_or_nothing(self), np.errstate(all="ignore"):
            table = table_of(self, X, reset=True)
            y = data.checked_target(self, y, table.n_rows)
            weights = data.checked_weights(sample_weight, len(y))
            form = self._form(table, np.flatnonzero(weights))
            X = check_gaps(form.formula, data.checked_features(self, X, reset=False))
            clusters = experiment.cluster_candidates(self.cluster, table, X, form)
            rows, kept, censoring = data.checked_rows(self, given, X, y, weights, weights)
            if censoring is not None:
                loss = censored_loss(loss, censoring).with_sigma_of(rows)
            loss.check(rows.y, rows.weights)
            bounds = checked_bounds(self.bounds, form)
            initial = checked_initial(self.initial, form, bounds)
            rng = np.random.default_rng(_draw_seed(self.random_state))
            text = str(form)
            form = through_zeros(form, rows.X)
            symbols = experiment.random_symbols(self.random_effects, form)
            search = partial(fit_mixed, symbols=symbols) if symbols else fit_form
            if (fit := search(form, rows, loss, noise, initial, bounds, rng)) is None:
                raise _undefined(form, rows.X, kept)
            form = fit.form
            check_limits(form, rows.X, np.abs(rows.y).max() or 1.0, kept)
            check_origins(form, rows.X)
            model = fitted_model(
                form,
                rows,
                loss,
                fit.noise,
                row_numbers=kept,
                follows_residuals=self.noise == "auto",
                bounds=bounds,
                clusters=clusters.take(kept),
            )
            assert model.form is not None
            parameters = replace(
                model.parameters,
                profiles=settled(model.parameters.profiles),
                equivalents=equivalents_of(form, fit.equivalents),
            )
            # The summary has the user's formula, without what takes it through zeros.
            stored_form = model.form._replace(text=text)
            self._fitted_ = replace(model, parameters=parameters, form=stored_form)
            self.noise_ = model.weighting
            named = hasattr(self, "feature_names_in_")
            self.expression_ = fitted_expression(form, rows.X, rows.mean, named)
        if not model.diagnostics.has_converged:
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
        X = data.checked_features(self, X, reset=False)
        return self.expression_._predict(check_gaps(self.expression_._formula, X))

    @property
    def variance_components_(self) -> dict[str, float]:
        """The variance of each random effect between its labels."""
        noises = self._fitted("variance_components_").noises.values()
        effects = [noise.random_effects for noise in noises if noise.random_effects]
        return dict(effects[0].variances or {}) if effects else {}

    def _loss_and_noise(self, given: data.FitArguments) -> tuple[Loss, str]:
        """With the kind of variance function to fit beside the loss."""
        experiment.check_combination(
            self.loss, self.noise, given.sigma, given.censored, given.sigma_X
        )
        if self.random_effects and self.loss not in ["rmse", *LINKED_LOSSES]:
            raise ValueError(
                'random_effects needs the loss "rmse", "poisson", "gamma" or "binomial".'
            )
        if self.random_effects and given.censored is not None:
            raise ValueError(
                "random_effects and censored cannot be given together. Let the constants go by "
                "label as fixed effects, or share them and name the column in cluster."
            )
        loss = make_loss(self.loss, quantile=self.quantile, variance_power=self.power).unlinked
        loss = experiment.under_noise(loss, self.noise)
        return loss, self.noise if loss.is_squares and given.sigma is None else "constant"

    def _form(self, table: Table, kept: np.ndarray) -> Form:
        """Read the formula, and note the columns to read as labels. Unused text has none."""

        def labels_of(column: int) -> dict[Label, int]:
            labels = table.labels(column)
            warn_of_spellings(table, column, labels)
            indices = table.indices(column, dict(enumerate(labels)))[kept]
            counts = np.bincount(indices[indices >= 0].astype(np.intp), minlength=len(labels))
            return {label: int(n) for label, n in zip(labels, counts, strict=True) if n}

        named = hasattr(self, "feature_names_in_")
        every = range(table.n_columns)
        features = tuple(map(str, self.feature_names_in_ if named else (f"x{j}" for j in every)))
        form = read_form(
            self.formula,
            features,
            named,
            tuple(self.primitives),
            labels_of,
            self.random_effects or (),
        )
        numeric = form.formula.numeric_columns()
        labels = form.formula.categories
        self._categories_in_ = {
            j: tuple(labels.get(j, {}).values())
            for j in every
            if j in labels or (j not in numeric and table.is_categorical(j))
        }
        for name in (features[j] for j in numeric if table.has_categorical_type(j)):
            warnings.warn(
                f"The column {name!r} is categorical, but the formula reads its labels as numbers. "
                f"Convert it to numbers if that is meant. Otherwise write a[{spell(name)}].",
                stacklevel=3,
            )
        return form

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expression_")

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        # A given formula need not suit the data of scikit-learn's checks.
        tags.regressor_tags.poor_score = self.formula is not None
        return tags


def _undefined(form: Form, X: np.ndarray, row_numbers: np.ndarray) -> ValueError:
    row = undefined_row(form, X)
    where = "" if row is None else f", as in row {row_numbers[row]}"
    return ValueError(
        f"No constants were found at which {form} and the loss are finite on every row. Look for a "
        f"division by zero, an overflow, or a root, logarithm or power of a negative number{where};"
        " or give `initial` values."
    )
