"""SymbolicRegressor, the project's own method."""

import re
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from ..._engine.objective import Objective
from ..._engine.rows import Rows
from ..._inference.noise.censoring import censored_loss
from ..._inference.noise.clusters import LabelColumns
from ..._inference.noise.variance import VarianceFunction
from ..._inference.verdict import verdict
from ..._losses import LINKED_LOSSES, LOSSES, Loss
from ...expression import Expression
from ..core.deferred import Late
from ..core.docstrings import estimator
from ..core.experiments import EXPERIMENT_RULES, ClusterMixin
from ..core.hooks import CALLBACKS
from ..core.inverse import InverseMixin
from ..core.parameters import FLAG, FUNCTION, NONE, Rule, check_parameters, instance, one_of
from ..core.regression import Regression
from ..core.run import Run
from ..core.uncertainty import UncertaintyMixin
from ..explaining.terms import TermsMixin
from ..inputs.data import FitArguments, Split
from ..inputs.experiment import check_combination, under_noise
from .curve_records import curve_of
from .knowledge import InformedSums
from .noise_kind import noise_kind
from .rivals import rivals_of


@estimator(
    loss=(
        '{"rmse", "mae", "canberra", "quantile", "huber", "poisson", "gamma", "binomial", '
        '"tweedie"} or callable',
        'What to minimise. "poisson", for counts and rates, and "gamma", for positive amounts, are '
        "mean deviances under a log link, so the formula is ``exp(...)``, unless it is a template. "
        '"binomial" is for proportions, with the trials as ``sample_weight``, under a logit link. '
        "A callable is ``loss(y_true, y_pred, sample_weight) -> float``, and its weights have a "
        "mean of 1.",
    ),
    power=(
        "float",
        'Under ``loss="tweedie"``, which is for amounts with exact zeros and has a log link, the '
        "variance grows as the mean to this power, between 1 and 2.",
    ),
    linear_scaling=("bool", "False allows no intercept, unless ``fit_intercept`` is True."),
    fit_intercept=(
        '"auto" or bool',
        'Whether the sum has a constant term. "auto" keeps one if the fit justifies it.',
    ),
    known_curves=(
        "bool",
        "Whether the search also tries the standard models of ``skgp.curves``, and favours them. "
        "False is for benchmarks whose laws may be among them.",
    ),
    y_units=(
        "str or None",
        "The unit of the target. ``constant_units_`` then has that of each of ``constants_``.",
    ),
    noise=(
        '{"auto", "constant", "relative", "power", "lognormal"}',
        "Whether the noise is of one size everywhere, in proportion to the prediction, or a floor "
        'plus a power of its magnitude. "auto" chooses by description length, much like BIC, '
        'and ``noise_`` says which. "relative" and "power" need the RMSE as loss and no ``sigma``, '
        'and "relative" a target without zeros. The losses "poisson" and "gamma" bring their own '
        'noise, as do "binomial" and "tweedie", and ``noise_`` is then their name. '
        'Under "lognormal", ``log(y)`` is normal about the logarithm of the formula, and the '
        "losses on record are mean squares of that difference.",
    ),
    cluster=(
        '"auto", str, int or None',
        "A column whose groups of rows may be correlated, such as the subject of repeated "
        'measures. It is read as a category. "auto" takes a category whose groups differ in their '
        "residuals, and ``cluster_`` says which. The standard errors are then cluster-robust.",
    ),
)
class SymbolicRegressor(
    UncertaintyMixin,
    InverseMixin,
    ClusterMixin,
    TermsMixin,
    RegressorMixin,
    InformedSums,
    Regression,
):
    """Find the law behind some measurements, or a short formula that predicts a table well.

    A model is a weighted sum of small trees. Its weights come from least squares, its inner
    constants from Levenberg-Marquardt, and it is chosen by description length, much like BIC.
    A ridge regression on all the features competes as one more term, and a constant may take a
    value for each label of a category.

    ``verdict_`` is "exact", "law", "undecided", "approximation" or "none", and :meth:`summary`
    gives the reason. ``rivals_`` lists formulas of distinct form that fit about as well. Its
    records, and those of ``pareto_front_``, have a ``probability`` within that list, like an Akaike
    weight. ``standard_errors_`` and ``covariance_`` assume that the found form is right.
    If the model is a known curve, ``curve_`` has its ``name``, its ``formula`` and its usual
    ``constants``; otherwise it is None. Each record of ``rivals_`` has such a ``curve``.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import SymbolicRegressor
    >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 1))
    >>> y = 3 * X[:, 0] ** 2 - 2 * X[:, 0] + 1
    >>> print(SymbolicRegressor(random_state=0).fit(X, y).expression_)
    3*x0**2 - 2*x0 + 1
    """

    fit_intercept: str | bool = "auto"
    known_curves: bool = True
    noise: str = "auto"
    y_units: str | None = None
    power: float = 1.5
    cluster: str | int | None = "auto"

    curve_ = Late()

    _rules: ClassVar[dict[str, Rule]] = InformedSums._rules | {
        "loss": one_of(LOSSES | LINKED_LOSSES) | FUNCTION,
        "fit_intercept": one_of(["auto"]) | FLAG,
        "known_curves": FLAG,
        **EXPERIMENT_RULES,
        "y_units": instance(str, "a text") | NONE,
    }

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        sigma: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        sigma_X: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Search for a formula.

        After Ctrl-C the estimator holds the best model so far. After an error it holds what it
        held before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, best left unscaled. They may have text, categories and missing values.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row: a count, a precision or a sampling weight, as the data shows.
            Rows of weight zero are dropped. Under ``loss="binomial"`` it is the number of trials.
        sigma : float or array-like of shape (n_samples,), default=None
            The standard deviation of each ``y``, or one for all. The noise is then known, and
            each row's weight is divided by its square. A loss with a link refuses it.
        censored : array-like of shape (n_samples,), default=None
            -1 where the true value is at or below ``y``, as under a limit of detection; 1 where
            it is at or above; and else 0. The loss is then the Tobit likelihood.
        sigma_X : float or array-like of shape (n_samples, n_features), default=None
            The standard deviations of the features. The search takes effective variances, and the
            last fit is an orthogonal distance regression. It needs ``sigma``.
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
        check_parameters(self, self._rules | {"callbacks": CALLBACKS})
        check_combination(self.loss, self.noise, sigma, censored, sigma_X)
        self._search(
            FitArguments(
                X, y, sample_weight, X_val, y_val, sigma, sample_weight_val, censored, sigma_X
            )
        )
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.target_tags.positive_only = self.loss in tuple(LINKED_LOSSES)
        return tags

    def _search_settings(self, split: Split) -> dict[str, Any]:
        intercept = None if self.fit_intercept == "auto" else bool(self.fit_intercept)
        if self.template is not None and (intercept is not None or not self.linear_scaling):
            raise ValueError(
                "A template says whether the formula has a constant term, so fit_intercept must "
                "stay 'auto' and linear_scaling must stay True."
            )
        if not np.ptp(split.training.limits):
            intercept = True
        elif intercept is None and not self.linear_scaling:
            intercept = False
        noise = noise_kind(self.noise, self.loss, self.weighted_fitness, split)
        settings = {"intercept": intercept, "noise": noise, "known_curves": bool(self.known_curves)}
        clusters = self._cluster_columns()
        if self.cluster == "auto":
            # Labels that the formula may read are the business of the search for lookups.
            names = self._names()
            clusters = [j for j in clusters if not _may_read(self.template, names[j])]
        return settings | {"clusters": tuple(clusters)}

    @property
    def _target_units(self) -> str | None:
        return self.y_units

    def _loss(self) -> Loss:
        """A template is the mean itself."""
        loss = under_noise(super()._loss(), self.noise)
        return loss if self.template is None else loss.unlinked

    def _objective(self, rows: Rows, split: Split, with_graph: bool = False) -> Objective:
        objective = super()._objective(rows, split, with_graph)
        if split.censoring is None:
            return objective
        return replace(objective, loss=censored_loss(objective.loss, split.censoring))

    def _cluster_columns(self) -> list[int]:
        """The categories whose labels may share an error."""
        if self.cluster is None or self.cluster == "auto":
            return list(self._categories_in_) if self.cluster else []
        return [
            self._names().index(self.cluster)
            if isinstance(self.cluster, str)
            else int(self.cluster)
        ]

    def _describe(self, model: Any, expression: Expression, run: Run) -> dict[str, Any]:
        finding = self._finding(model, run)
        if finding.is_exact and self.noise == "auto":
            # Rounding has no kind of noise.
            finding = replace(finding, noise=replace(finding.noise, variance=VarianceFunction()))
        labels = {j: run.training.X[:, j] for j in self._cluster_columns()}
        clusters = LabelColumns(labels, self.cluster != "auto", may_enter=self.template is None)
        is_chosen = expression is vars(self)["expression_"]
        found = self._inferred(finding, run, is_chosen, self.noise == "auto", clusters)
        judged = verdict(found["_fitted_"], rivals_of(finding, run))
        fitted = replace(found["_fitted_"], verdict=judged)
        found |= {"_fitted_": fitted, "noise_": fitted.weighting, "verdict_": judged.word}
        found["curve_"] = curve_of(expression, run)
        return super()._describe(model, expression, run) | found

    def _descriptions(self, run: Run) -> list[Any]:
        for _, record in run.rivals:
            record["curve"] = curve_of(record.expression, run)
        return super()._descriptions(run)


def _may_read(template: str | None, name: str) -> bool:
    return template is None or bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", template))
