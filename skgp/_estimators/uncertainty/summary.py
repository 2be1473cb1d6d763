"""A fit in words and tables."""

from collections.abc import Iterator, Sequence
from math import floor, isclose, isfinite, log, log10
from typing import Any

import numpy as np

from ...expression._names import spell
from .checks import PREDICTION, ROWS, alarms
from .derived import confidence_ends
from .linear import products, standard_errors
from .page import Block, Summary
from .stored import Description

REFIT = "Fit it again, or fit FormulaRegressor(formula=model.expression_) to the same rows."
VERDICTS = {
    "exact": "This formula is exact: it gives every row, but for rounding.",
    "law": "This looks like a law: it leaves only noise, and no rival of weight predicts "
    "otherwise.",
    "undecided": "The data does not decide on a formula: rivals of weight predict otherwise, or "
    "too few rows test it. The intervals of predictions span its rivals.",
    "approximation": "This is an approximation, and no law: it leaves structure, or is long.",
    "none": "No relation between the target and the features was found.",
}
# Beside the likeliest formula, a rival has weight from this share of its odds, and is listed
# from this share of all.
_OF_WEIGHT = 0.1
_RULED_OUT = 0.01
_CORRELATED = 0.99
_MAX_LISTED = 10
_MAX_CONSTANTS = 60


def summarise(found: Description, model: Any) -> Summary:
    expression = model.expression_
    left = "log-odds" if found["family"] == "binomial" else "y"
    formulas = [f"{left} = {found['text']}"]
    blocks = list[Block]()
    if found["is_found"] and found["names"]:
        formulas.append(f"{' ' * len(left)} = {expression}")
    if "factor" in found:
        errors = standard_errors(found["factor"], found["undetermined"])
        blocks += [*_constants(found, errors), _noise(found), *_goodness(found)]
        blocks += [*_on_constants(found, errors), *_on_residuals(found, expression.feature_names)]
    else:
        pairs = zip(found["names"], found["values"], strict=True)
        blocks += [[("constant", "value"), *((n, f"{v:.6g}") for n, v in pairs)]]
        blocks.append(f"An earlier skgp saved this model, with no errors for its loss. {REFIT}")
    blocks += _on_twins(found)
    if not found["is_found"]:
        used = {*expression._formula.columns(), *(own[0] for own in found["by_label"].values())}
        if unused := [spell(n) for j, n in enumerate(expression.feature_names) if j not in used]:
            blocks.append(f"Features that the formula does not use: {_listed(unused)}.")
    elif "factor" in found and found["names"]:
        blocks.append(
            "The errors take the form of the formula as given, with any number in it that has no "
            "name. The form was chosen on the same rows, and they do not say whether it is right."
        )
    return _framed(model, expression, formulas, blocks)


def summarise_classes(model: Any) -> Summary:
    pairs = zip(model.classes_.tolist(), model.expressions_, strict=True)
    formulas = [f"{label!r}: {expression}" for label, expression in pairs]
    text = (
        "The probabilities are the softmax of these formulas. Their numbers have no errors: for "
        "those, fit one class against the rest."
    )
    return _framed(model, model.expressions_, formulas, [text])


def rivals_of_weight(model: Any) -> list[Any]:
    rivals = model.rivals_
    least = _OF_WEIGHT * max(rival.probability for rival in rivals)
    return [r for r in rivals if r.probability >= least and r.expression != model.expression_]


def _framed(model: Any, own: Any, formulas: list[str], blocks: list[Block]) -> Summary:
    verdict = getattr(model, "verdict_", None)
    blocks = [*blocks, *_on_rivals(model, own), *getattr(model, "_notes_", [])]
    return Summary.of(formulas, blocks, [VERDICTS[verdict]] if verdict else [])


def _constants(found: Description, errors: np.ndarray) -> Iterator[Block]:
    if not (n := len(errors)):
        return
    places = _shown_places(found)
    printed = found["values"][places]
    best = found["best"][places]
    columns = {"constant": [found["names"][j] for j in places]}
    pairs = [_rounded(*pair) for pair in zip(best, errors[places], strict=True)]
    values = [value for value, _ in pairs]
    is_other = values != [_rounded(*pair)[0] for pair in zip(printed, errors[places], strict=True)]
    if is_other:
        columns["printed"] = [f"{value:.6g}" for value in printed]
    columns["best fit" if is_other else "value"] = values
    columns["standard error"] = [error for _, error in pairs]
    if "bounds" in found and not found["is_exact"]:
        ends = zip(confidence_ends(found, 0.95, places), errors[places], strict=True)
        columns["95% interval"] = [
            " to ".join(_to_digits(end, _digits(end, error, 4)) for end in pair)
            for pair, error in ends
        ]
    if found["dependence"]:
        columns["error if independent"] = list(map(_error, found["independent_errors"][places]))
    if "dependent_errors" in found:
        columns["error if dependent"] = list(map(_error, found["dependent_errors"][places]))
    yield [tuple(columns), *zip(*columns.values(), strict=True)]
    if len(places) < n:
        yield f"{n - len(places):,} more are in constants_ and confidence_intervals()."
    if is_other:
        yield (
            "The printed numbers are rounded, or shrunken so as to predict better. The errors and "
            "the intervals are those of the best fit."
        )
    if "bounds" in found and found["traces"] is None:
        yield "These intervals come from the standard errors, and not from the profile likelihood."


def _shown_places(found: Description) -> list[int]:
    """All, or else the first few labels of each constant."""
    seen = dict[str, int]()
    places = []
    for place, name in enumerate(found["names"]):
        symbol = name.partition("[")[0]
        seen[symbol] = seen.get(symbol, 0) + 1
        if len(found["names"]) <= _MAX_CONSTANTS or seen[symbol] <= _MAX_LISTED // 2:
            places.append(place)
    return places


def _rounded(value: float, error: float) -> tuple[str, str]:
    """The error to two digits, and the value to the same place."""
    return _to_digits(value, _digits(value, error)), _error(error)


def _digits(value: float, error: float, otherwise: int = 6) -> int:
    """Down to the second digit of the error. A negative count asks for no trailing zeros."""
    if not (isfinite(error) and isfinite(value)):
        return -otherwise
    digits = floor(log10(abs(value))) - floor(log10(error)) + 2 if error and value else 13
    return -12 if digits > 12 else max(digits, 2)


def _to_digits(value: float, digits: int) -> str:
    if digits < 0:
        return f"{value:.{-digits}g}"
    rounded = float(f"{value:.{digits}g}")
    if 10 ** (digits - 1) <= abs(rounded) < 1e6:
        return f"{rounded:.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").rstrip(".")


def _error(error: float) -> str:
    return _to_digits(error, 2 if error else -2) if isfinite(error) else "not determined"


def _noise(found: Description) -> str:
    rows = f"{found['n_rows']:,} rows and {found['freedom']:,} degrees of freedom"
    if found["n_seen"] < found["n_rows"]:
        rows += f" (judged by a sample of {found['n_seen']:,} rows)"
    if found["n_copies"]:
        rows += f" ({found['n_copies']:,} exact copies of rows are not counted)"
    if found["noise"] == "known":
        text = f"Noise: known from sigma, with {rows}."
        if found["freedom"]:
            text += f" χ² per degree of freedom is {found['chi_squared']:.3g}."
        return text
    if found["noise"] == "binomial":
        return f"Noise: that of two classes, with {rows}."
    if found["noise"] == "poisson":
        law = "Poisson's" if found["is_scale_known"] else "taken from the residuals"
        return f"Noise: {law}, with {rows}. The dispersion is {found['dispersion']:.3g}."
    if not found["freedom"]:
        return "Noise: unknown, since the constants use up all the rows. Add rows, or give sigma."
    if found["is_exact"]:
        return f"Noise: none beyond rounding, from {rows}."
    level, power, least, top = found["shown_noise"]
    if found["noise"] in ("relative", "gamma"):
        return f"Noise: {100 * level / top:.3g}% of the prediction, from {rows}."
    deviation = f"{level:.3g}"
    if found["noise"] == "power":
        growth = f"{level / top**power:.3g}*|prediction|" + f"**{power:g}" * (power != 1)
        deviation = f"{level * least:.3g} + {growth}" if least else growth
    return f"Noise: a standard deviation of {deviation}, from {rows}."


def _goodness(found: Description) -> Iterator[str]:
    sentences = []
    if isfinite(share := found.get("explained", np.nan)):
        # Two digits of what is left, so that no inexact fit shows as 1.
        places = min(12, max(3, 1 - floor(log10(1 - share)))) if share < 1 else 0
        is_deviance = found["family"] in ("poisson", "gamma", "binomial")
        name = "The share of the deviance that is explained" if is_deviance else "R²"
        sentences.append(f"{name} is {round(share, places) + 0.0:.{places}f}.")
    if "likelihood" in found and not found["is_exact"] and found["freedom"]:
        value, n = found["likelihood"]
        aic, bic = (n * price - 2 * value for price in (2, log(found["n_rows"])))
        sentences.append(f"The log-likelihood is {value:.2f}, AIC {aic:.2f} and BIC {bic:.2f}.")
    if test := found["tests"].get("replicates"):
        sentences.append(
            "Lack of fit against the replicates: F = {:.3g} on {:,} and {:,} degrees of freedom, "
            "p = {:.2g}.".format(test["ratio"], *test["freedoms"], test["gaussian_chance"])
        )
    if sentences:
        yield " ".join(sentences)


def _on_constants(found: Description, errors: np.ndarray) -> Iterator[str]:
    names = np.array(found["names"], object)
    if not found["has_converged"]:
        yield "The fit did not reach a minimum, so these values are unreliable."
    elif found["undetermined"].any() and found["freedom"]:
        yield (
            f"The data does not determine {_listed(names[found['undetermined']])}: other values "
            "fit just as well."
        )
    if found["at_bound"]:
        yield f"At a bound: {_listed(found['at_bound'])}. The errors take no account of bounds."
    is_measured = np.isfinite(errors) & (errors > 0) & (not found["is_exact"])
    if (is_vague := is_measured & (np.abs(found["best"]) < 2 * errors)).any():
        yield f"Within two standard errors of zero: {_listed(names[is_vague])}."
    shown = [place for place in _shown_places(found) if is_measured[place]]
    blocks = found["blocks"][shown] if found["n_local"] else found["blocks"]
    directions = found["factor"][shown] / errors[shown, None]
    names = names[shown]
    correlations = np.triu(products(directions, found["n_local"], blocks), 1)
    pairs = zip(*np.nonzero(np.abs(correlations) > _CORRELATED), strict=True)
    if close := [f"{names[i]} with {names[j]} ({correlations[i, j]:.4f})" for i, j in pairs]:
        yield f"Strongly correlated, so use estimate() to combine them: {_listed(close)}."


def _on_twins(found: Description) -> Iterator[str]:
    for twin, bounds in zip(found.get("twins", []), found.get("twin_bounds", []), strict=True):
        pairs = zip(twin.items(), found["values"], strict=True)
        others = [
            f"{name} = {value:.4g}"
            for (name, value), own in pairs
            if not isclose(value, own, rel_tol=1e-4)
        ]
        yield (
            f"Other constants give the same curve, so the data cannot choose: {_listed(others)}. "
            f"To get those, fit with bounds={bounds}."
        )


def _on_residuals(found: Description, features: Sequence[str]) -> Iterator[str]:
    if found["is_misfit"]:
        yield (
            f"The residuals are {found['chi_squared'] ** 0.5:.3g} times as large as sigma says, so "
            "the formula or sigma is wrong."
            + " The standard errors trust sigma, and are too small."
            * (not found["dependence"])
        )
    if objections := alarms(found["tests"]):
        findings = [_finding(kind, test, features) for kind, test in objections.items()]
        yield (
            f"The residuals {'; they '.join(findings)}. So the formula is only an approximation, "
            "or the noise is not independent. "
            + {
                "serial": "The errors allow for the serial correlation.",
                "replicates": "The errors allow for what the replicates share.",
                None: "The standard errors are likely too small."
                + ' With noise="auto" they allow for it.' * ("dependent_errors" in found),
            }[found["dependence"]]
        )
    if found["n_outliers"]:
        pairs = zip(found["outliers"], found["distances"], strict=True)
        rows = [f"row {row} ({distance:.3g})" for row, distance in pairs]
        yield (
            "Gross outliers, counted from 0, with how many standard deviations they are off: "
            f"{_listed(rows, found['n_outliers'])}."
        )


def _finding(kind: str, test: dict[str, Any], features: Sequence[str]) -> str:
    if kind == "replicates":
        return "are larger than the replicates explain"
    along = {ROWS: "the rows", PREDICTION: "the prediction"}.get(test["along"])
    along = along or spell(features[test["along"]])
    if kind == "serial":
        return f"have a serial correlation of {test['correlation']:.2f} along {along}"
    if kind == "wave":
        return f"hold a wave along {along}, with a period near {test['period']:.3g}"
    return f"follow a pattern along {along}"


def _on_rivals(model: Any, own: Any) -> list[Block]:
    records = getattr(model, "rivals_", None) or getattr(model, "pareto_front_", [])
    records = [record for record in records if "probability" in record]
    listed = [r for r in records if r.probability >= _RULED_OUT or r.expression == own]
    if not records:
        return []
    if all(record.expression == own for record in listed):
        return ["No other formula that the search met comes close. It cannot meet them all."]
    listed.sort(key=lambda record: -record.probability)
    table = [
        (_share(r.probability), str(r.size), f"{r.loss:.4g}", _text(r.expression, own))
        for r in listed
    ]
    return [
        "Formulas that the data cannot rule out. The weights compare only those that the search "
        "met, and are not the chance of being right:",
        [("weight", "size", "loss", "formula"), *table],
    ]


def _share(probability: float) -> str:
    return (
        "< 0.01" if probability < 0.01 else "> 0.99" if probability > 0.99 else f"{probability:.2f}"
    )


def _text(model: Any, own: Any) -> str:
    text = "; ".join(map(str, model)) if isinstance(model, tuple) else str(model)
    return f"{text}  (this one)" if model == own else text


def _listed(items: Any, total: int | None = None) -> str:
    more = (total or len(items)) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + (f" and {more:,} more" if more > 0 else "")
