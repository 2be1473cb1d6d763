"""The prediction intervals and the summary of an estimator whose model is a formula."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._inference.intervals import interval
from ..._inference.model import FittedModel
from ..._inference.page import Summary
from ..._inference.summary import Listed, listed, summarise
from ..._inference.verdict import credible_set
from ...expression import Expression, Primitive
from ...expression._names import spell
from ..inputs import data
from .constants import ConstantsMixin, checked_coverage
from .results import formulas_in


class UncertaintyMixin(ConstantsMixin):
    expression_: Expression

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
        self._covariance("predict_interval", ValueError)
        coverage = checked_coverage(coverage)
        if not (isinstance(of, str) and of in ("observation", "curve")):
            raise ValueError(f'of must be "observation" or "curve", not {of!r:.80}.')
        if sigma is not None and (not self._fitted_.noise.has_sigma or of == "curve"):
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
        model = self._fitted("summary")
        assert model.form is not None
        expression = self.expression_
        is_binomial = any(noise.family.name == "binomial" for noise in model.noises.values())
        left = "log-odds" if is_binomial else "y"
        formulas = [f"{left} = {model.form.text}"]
        tables = []
        if model.is_found and (listing := self._listing()):  # type: ignore[attr-defined]
            frame, tables = listing
            formulas = [f"{left} = {frame}"]
        elif model.is_found and model.parameters.names:
            formulas.append(f"{' ' * len(left)} = {expression}")
        rivals = self._listed_rivals(expression)
        remarks = [*_on_curve(getattr(self, "curve_", None)), *_remarks(model, expression)]
        notes = getattr(self, "_notes_", [])
        return summarise(model, formulas, expression.feature_names, rivals, remarks, notes, tables)

    @property
    def _primitives(self) -> tuple[Primitive, ...]:
        return self.expression_._formula.primitives

    def _interval(
        self, X: np.ndarray, coverage: float, of: str, sigma: np.ndarray | None = None
    ) -> np.ndarray:
        verdict = self._fitted("predict_interval").verdict
        estimators: list[Any] = [self]
        if verdict is not None and verdict.word == "undecided":
            others = (self._rivals[place] for place in verdict.rivals)
            estimators += [
                copy(estimators[0]).select(rival)
                for rival in others
                if rival.expression != self.expression_
            ]
        with np.errstate(all="ignore"):
            ends = [interval(e._fitted_, e.expression_, X, coverage, of, sigma) for e in estimators]
        return np.column_stack([np.min(ends, axis=0)[0], np.max(ends, axis=0)[1]])

    @property
    def _rivals(self) -> Sequence[Any]:
        """A model of format 2 has only its front."""
        records = getattr(self, "rivals_", None) or getattr(self, "pareto_front_", [])
        return [record for record in records if "probability" in record]

    def _listed_rivals(self, model: Any) -> list[Listed]:
        """Those that matter, and the model itself if it is a rival."""
        rivals = self._rivals
        places = credible_set([rival.probability for rival in rivals])
        rows = [
            Listed(r.probability, r.size, r.loss, _text(r.expression), r.expression == model)
            for place, r in enumerate(rivals)
            if place in places or r.expression == model
        ]
        return sorted(rows, key=lambda row: -row.probability)


def _text(model: Any) -> str:
    return "; ".join(map(str, formulas_in(model)))


def _on_curve(curve: Any) -> Iterator[str]:
    if curve:
        values = [f"{name} = {value:.4g}" for name, value in curve.constants.items()]
        yield f'This is the known curve "{curve.name}": {curve.formula}, with {listed(values)}.'


def _remarks(model: FittedModel, expression: Expression) -> Iterator[str]:
    assert model.form is not None
    if expression.limits:
        yield (
            'Under clip="auto", predictions are held within the limits {:g} and {:g}, since this '
            "formula may not extrapolate safely.".format(*expression.limits)
        )
    used = {*expression._formula.columns(), *(by[0] for by in model.form.by_label.values())}
    unused = [spell(name) for j, name in enumerate(expression.feature_names) if j not in used]
    if unused and not model.is_found:
        yield f"Features that the formula does not use: {listed(unused)}."
