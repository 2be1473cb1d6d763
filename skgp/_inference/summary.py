"""A fitted model in words and tables."""

from collections.abc import Iterator, Sequence
from math import floor, isclose, isfinite, log10
from typing import NamedTuple

import numpy as np

from ..expression._names import spell
from .digits import error_text, interval_text, value_text
from .model import Diagnostics, FittedModel
from .noise.clusters import Clustered
from .noise.correlation import AR1
from .noise.model import NoiseModel
from .page import Block, Summary
from .parameters import Parameters
from .tests_of_fit import PREDICTION, ROWS, FitTest, rejections

REFIT = "Fit it again, or fit FormulaRegressor(formula=model.expression_) to the same rows."
_UNDECIDED = (
    "The data does not decide on a formula: ",
    "The data does not decide on the equations: ",
)
_ROUGH = "This is an approximation, not a law: ", "These equations are an approximation: "
# By the verdict's reason: the opening for a formula, that for equations, and the rest.
_VERDICTS = {
    "exact": (
        "This formula is exact: it reproduces every row, ",
        "These equations follow the data exactly, ",
        "up to rounding.",
    ),
    "law": (
        "This looks like a law: the residuals are only noise, and the other plausible formulas "
        "that the search found make the same predictions",
        "These equations leave only noise",
        ".",
    ),
    "none": (
        "No relation between the target and the features ",
        "No change of the states ",
        "was found.",
    ),
    "rivals": (*_UNDECIDED, "an alternative fits about as well, but predicts differently."),
    "pattern": (*_UNDECIDED, "no relation was found, but the residuals show a pattern."),
    "idle": (*_UNDECIDED, "the fit is no closer than that of a constant."),
    "untested": (*_UNDECIDED, "there are too few rows to test the fit."),
    "unconfirmed": (*_UNDECIDED, "the search ended before it could confirm its choice."),
    "unvaried": (*_UNDECIDED, "the runs are too few or too alike to single out these terms."),
    "structure": (*_ROUGH, "the residuals are not just noise."),
    "long": (*_ROUGH, "too many terms or numbers are needed."),
    # A model of format 3 kept no reason.
    "undecided": (*_UNDECIDED, "an alternative predicts differently, or there are too few rows."),
    "approximation": (*_ROUGH, "the residuals are not just noise, or many terms are needed."),
}
_WEIGHTS = {
    "trials": "the trials of each proportion",
    "counts": "counts of repeated rows",
    "exposures": "the exposure of each rate",
    "equal": "no weights, since all are equal",
    "precisions": "precisions: a row of twice the weight has half the variance",
    "sampling": "sampling weights, since heavy rows scatter as much as light ones",
    "between": "partly precisions and partly sampling weights, as the scatter shows",
}
_CORRELATED = 0.99
_MAX_LISTED = 10
_MAX_CONSTANTS = 60


class Listed(NamedTuple):
    """A row of the table of rivals."""

    probability: float
    size: int
    loss: float
    text: str
    is_the_model: bool


def summarise(
    model: FittedModel | None,
    formulas: Sequence[str],
    features: Sequence[str] = (),
    rivals: Sequence[Listed] = (),
    remarks: Sequence[str] = (),
    notes: Sequence[str] = (),
    tables: Sequence[Block] = (),
) -> Summary:
    """``tables`` follow the formulas, ``remarks`` what the model says, and ``notes`` the rivals."""
    blocks = [*(_on_model(model, features) if model else ()), *remarks, *_on_rivals(rivals), *notes]
    blocks = [*tables, *blocks]
    if model is None or model.verdict is None:
        return Summary.of(formulas, blocks)
    *openings, rest = _VERDICTS[model.verdict.reason]
    opening = openings[model.form is None] + rest
    is_spanning = model.form and model.verdict.reason in ("rivals", "untested", "unconfirmed")
    if is_spanning and not all(rival.is_the_model for rival in rivals):
        opening += " Prediction intervals are widened to span its rivals, listed below."
    return Summary.of(formulas, blocks, [opening])


def listed(items: Sequence[str] | np.ndarray) -> str:
    more = len(items) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _on_model(model: FittedModel, features: Sequence[str]) -> Iterator[Block]:
    parameters = model.parameters
    if parameters.covariance is None:
        pairs = zip(parameters.names, parameters.values, strict=True)
        yield [("constant", "value"), *((name, f"{value:.6g}") for name, value in pairs)]
        yield f"An earlier skgp saved this model, with no errors for its loss. {REFIT}"
        return
    yield from _table(model)
    yield _on_noise(model)
    yield from _on_experiment(model, features)
    yield from _on_goodness(model)
    yield from _on_parameters(parameters, model.diagnostics)
    yield from _on_residuals(model, features)
    yield from _on_equivalents(parameters)
    if model.is_found and parameters.names:
        yield (
            "The standard errors and intervals take the form of the "
            f"{'formula' if model.form else 'equations'} as given, and treat its unnamed numbers "
            "as fixed. That form was chosen on the same rows, so they do not show that it is right."
        )


def _table(model: FittedModel) -> Iterator[Block]:
    parameters = model.parameters
    covariance = parameters.covariance
    assert covariance is not None
    if not (places := _shown_places(parameters)):
        return
    errors = covariance.standard_errors[places]
    printed = parameters.values[places]
    best = list(map(value_text, parameters.best[places], errors))
    differs = best != list(map(value_text, printed, errors))
    columns = {"constant": [parameters.names[j] for j in places]}
    if differs:
        columns["printed"] = [f"{value:.6g}" for value in printed]
    columns["best fit" if differs else "value"] = best
    columns["standard error"] = list(map(error_text, errors))
    if parameters.bounds is not None and not model.diagnostics.is_exact:
        ends = parameters.intervals(0.95, places)
        columns["95% interval"] = list(map(interval_text, ends, errors))
    if covariance.other_errors is not None:
        others = np.where(covariance.undetermined, np.inf, covariance.other_errors)[places]
        is_serial = any(isinstance(noise.correlation, AR1) for noise in model.noises.values())
        allowing = f"error, allowing for {'autocorrelation' if is_serial else 'clusters'}"
        heading = "error if independent" if covariance.allows_for_correlation else allowing
        columns[heading] = list(map(error_text, others))
    yield [tuple(columns), *zip(*columns.values(), strict=True)]
    if n_more := parameters.is_fitted.sum() - len(places):
        yield f"{n_more:,} more are in constants_ and confidence_intervals()."
    if differs:
        yield (
            "The printed numbers are rounded, or shrunk by a ridge penalty. The standard errors "
            "and intervals belong to the best fit."
        )
    if parameters.bounds is not None and parameters.profiles is None:
        yield "These are Wald intervals, from the standard errors, not from the profile likelihood."


def _shown_places(parameters: Parameters) -> list[int]:
    """All that were fitted, or else the first few labels of each symbol."""
    fitted = np.flatnonzero(parameters.is_fitted).tolist()
    counts = dict[str, int]()
    places = []
    for place in fitted:
        symbol = parameters.names[place].partition("[")[0]
        counts[symbol] = counts.get(symbol, 0) + 1
        is_shared = symbol == parameters.names[place]
        if len(fitted) <= _MAX_CONSTANTS or is_shared or counts[symbol] <= _MAX_LISTED // 2:
            places.append(place)
    return places


def _on_noise(model: FittedModel) -> str:
    fit = model.diagnostics
    noise = next(iter(model.noises.values()))
    rows = f"{fit.n_rows:,} {'rows' if model.form else 'values'} and {fit.df:,} degrees of freedom"
    if fit.n_seen < fit.n_rows:
        rows += f" (judged by a sample of {fit.n_seen:,} rows)"
    if fit.n_copies:
        rows += f" ({fit.n_copies:,} exact copies of rows are not counted)"
    if noise.has_sigma:
        text = f"Noise: known from sigma, with {rows}."
        is_measured = isfinite(noise.dispersion)
        return text + f" χ² per degree of freedom is {noise.dispersion:.3g}." * is_measured
    if noise.family.name == "binomial":
        return f"Noise: Bernoulli, with {rows}."
    if not noise.family.has_scale:
        law = "Poisson" if noise.family.name == "poisson" else "binomial"
        law = law if noise.is_scale_known else f"quasi-{law}"
        return f"Noise: {law}, with {rows}. The dispersion is {noise.dispersion:.3g}."
    if fit.df < 1:
        return "Noise: unknown, since the constants use up all the rows. Add rows, or give sigma."
    if fit.is_exact:
        return f"Noise: none beyond rounding, from {rows}."
    if model.form is None:
        sizes = [f"{_size(noise)} for {spell(state)}" for state, noise in model.noises.items()]
        return f"Noise: {'; '.join(sizes)}, from {rows}."
    text = f"Noise: {_size(noise)}, from {rows}."
    if noise.kind != model.weighting:
        text += (
            f" The fit weighted the rows as for {model.weighting} noise, and the errors allow for "
            "the difference."
        )
    return text


def _size(noise: NoiseModel) -> str:
    power, least, top = noise.variance
    if noise.family.name == "lognormal":
        return f"log-normal, with a standard deviation of {noise.scale / top:.3g} in the logarithm"
    if noise.variance.kind == "relative":
        return f"{100 * noise.scale / top:.3g}% of the prediction"
    if noise.variance.kind == "constant":
        return f"a standard deviation of {noise.scale:.3g}"
    growth = f"{noise.scale / top**power:.3g}*|prediction|" + f"**{power:g}" * (power != 1)
    return "a standard deviation of " + (f"{noise.scale * least:.3g} + " if least else "") + growth


def _on_experiment(model: FittedModel, features: Sequence[str]) -> Iterator[str]:
    noise = next(iter(model.noises.values()))
    sentences = []
    if reading := model.diagnostics.weights_read_as:
        sentences.append(f"sample_weight was read as {_WEIGHTS[reading]}.")
    if noise.has_sigma_X:
        sentences.append("With sigma_X, this is an orthogonal distance regression.")
    if noise.n_censored:
        sentences.append(f"Censored rows, fitted by the Tobit likelihood: {noise.n_censored:,}.")
    if noise.random_effects and noise.random_effects.variances:
        sizes = [f"{name} {v**0.5:.3g}" for name, v in noise.random_effects.variances.items()]
        sentences.append(
            f"Random effects, with their standard deviations between labels: {listed(sizes)}."
        )
    if isinstance(shared := noise.correlation, Clustered):
        sentences.append(
            f"Rows with the same {spell(features[shared.column])} may be correlated, so the "
            f"standard errors are cluster-robust, from {shared.n_clusters:,} clusters."
        )
    if sentences:
        yield " ".join(sentences)


def _on_goodness(model: FittedModel) -> Iterator[str]:
    fit = model.diagnostics
    sentences = []
    if isfinite(share := fit.explained):
        # Two digits of what is left, so that no inexact fit shows as 1.
        places = min(12, max(3, 1 - floor(log10(1 - share)))) if share < 1 else 0
        is_deviance = model.noise.family.has_variance
        name = "The share of the deviance that is explained" if is_deviance else "R²"
        sentences.append(f"{name} is {round(share, places) + 0.0:.{places}f}.")
    if fit.log_likelihood is not None and not fit.is_exact and fit.df > 0:
        sentences.append(
            f"The log-likelihood is {fit.log_likelihood:.2f}, AIC {fit.aic:.2f} and BIC "
            f"{fit.bic:.2f}."
        )
    if test := fit.tests.get("replicates"):
        sentences.append(
            f"Lack of fit against the replicates: F = {test.statistic:.3g} on {test.df[0]:,} and "
            f"{test.df[1]:,} degrees of freedom, p = {test.gaussian_p_value:.2g}."
        )
    if sentences:
        yield " ".join(sentences)


def _on_parameters(parameters: Parameters, fit: Diagnostics) -> Iterator[str]:
    covariance = parameters.covariance
    assert covariance is not None
    names = np.array(parameters.names, object)
    errors = covariance.standard_errors
    if not fit.has_converged:
        yield "The fit did not reach a minimum, so these values are unreliable."
    elif covariance.undetermined.any() and fit.df > 0:
        yield (
            f"The data does not determine {listed(names[covariance.undetermined])}: other values "
            "fit just as well."
        )
    if (at_bound := parameters.at_bound).any():
        yield f"At a bound: {listed(names[at_bound])}. The standard errors ignore bounds."
    is_measured = np.isfinite(errors) & (errors > 0) & (not fit.is_exact)
    if (is_vague := is_measured & (np.abs(parameters.best) < 2 * errors)).any():
        yield f"Within two standard errors of zero: {listed(names[is_vague])}."
    shown = [place for place in _shown_places(parameters) if is_measured[place]]
    correlations = np.triu(covariance.correlations(shown), 1)
    close = [
        f"{names[shown[i]]} with {names[shown[j]]} ({correlations[i, j]:.4f})"
        for i, j in np.argwhere(np.abs(correlations) > _CORRELATED)
    ]
    if close:
        yield f"Strongly correlated, so use estimate() to combine them: {listed(close)}."


def _on_equivalents(parameters: Parameters) -> Iterator[str]:
    for values, bounds in parameters.equivalents:
        others = [
            f"{name} = {value:.4g}"
            for name, value, fitted in zip(parameters.names, values, parameters.values, strict=True)
            if not isclose(value, fitted, rel_tol=1e-4)
        ]
        yield (
            f"Other constants give the same curve, so the data cannot choose: {listed(others)}. "
            f"To get those, fit with bounds={bounds}."
        )


def _on_residuals(model: FittedModel, features: Sequence[str]) -> Iterator[str]:
    covariance = model.parameters.covariance
    assert covariance is not None
    noise = next(iter(model.noises.values()))
    subject = "formula" if model.form else "model"
    rejected = rejections(model.diagnostics.tests)
    if test := rejected.pop("sigma", None):
        yield (
            f"The residuals are {test.statistic**0.5:.3g} times as large as sigma says, so the "
            f"{subject} or sigma is wrong."
            + " The standard errors trust sigma, and are too small."
            * (not covariance.allows_for_correlation)
        )
    if test := rejected.pop("pile", None):
        yield (
            f"{test.df[0]:,} rows have the same target, {test.statistic:.6g}, which noise would "
            "not give. If that is a limit of detection, mark them with fit(..., censored=)."
        )
    if rejected:
        if not covariance.allows_for_correlation:
            effect = "The standard errors are likely too small."
            effect += ' With noise="auto" they allow for it.' * (
                covariance.other_errors is not None
            )
        elif isinstance(noise.correlation, AR1):
            effect = "The standard errors allow for the serial correlation."
        elif isinstance(noise.correlation, Clustered):
            effect = "The standard errors allow for the correlation within clusters."
        else:
            effect = "The standard errors allow for the correlation among replicates."
        findings = [_finding(kind, test, features) for kind, test in rejected.items()]
        yield (
            f"The residuals {'; they '.join(findings)}. So the {subject} is only an approximation, "
            f"or the noise is not independent. {effect}"
        )
    if noise.outliers is not None:
        rows = [f"row {row} ({far:.3g})" for row, far in zip(*noise.outliers, strict=True)]
        yield (
            "Gross outliers, counted from 0, with how many standard deviations they are off: "
            f"{listed(rows)}."
        )


def _finding(kind: str, test: FitTest, features: Sequence[str]) -> str:
    if kind == "replicates":
        return "are larger than the replicates explain"
    along = {ROWS: "the rows", PREDICTION: "the prediction"}.get(test.along)
    along = along or spell(features[test.along])
    if kind == "cluster":
        return f"differ between the labels of {along}"
    if kind == "serial":
        return f"have a serial correlation of {test.statistic:.2f} along {along}"
    if kind == "wave":
        return f"hold a wave along {along}, with a period near {test.statistic:.3g}"
    return f"follow a pattern along {along}"


def _on_rivals(rivals: Sequence[Listed]) -> list[Block]:
    if not rivals:
        return []
    if all(rival.is_the_model for rival in rivals):
        return [
            "No other formula that the search tried comes close, though it cannot try them all."
        ]
    table = [
        (_share(probability), str(size), f"{loss:.4g}", text + "  (this one)" * is_the_model)
        for probability, size, loss, text, is_the_model in rivals
    ]
    return [
        "Formulas that the data cannot rule out. Like Akaike weights, the weights compare only the "
        "formulas that were tried, and are not the chance of being right:",
        [("weight", "size", "loss", "formula"), *table],
    ]


def _share(probability: float) -> str:
    if probability < 0.01:
        return "< 0.01"
    return "> 0.99" if probability > 0.99 else f"{probability:.2f}"
