"""Linearise a fitted formula while the rows are at hand, and keep what its errors need.

The result is plain dicts and arrays, and holds no row.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from ... import _operators as op
from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._search.noise import Scatter
from ...expression import Expression
from .intervals import noise_curve, score_quantiles
from .linear import decomposed, norms
from .numbers import found_form
from .residuals import feature_with_pattern, gross_outliers

Description = dict[str, Any]
# Error bars that would leave residuals this large less often are too small.
_MISFIT_CHANCE = 0.01
_OUTLIERS_KEPT = 10
# Past these, a sample stands for the rows: for a search's own model, and for the rest of its front.
_ROWS_OF_CHOSEN, _ROWS_OF_OTHERS = 50_000, 5_000


def describe_given(
    form: Form,
    values: np.ndarray,
    bounds: np.ndarray,
    rows: Rows,
    noise: str,
    row_numbers: np.ndarray,
) -> Description:
    found = _constants(form, values) | _errors(form, values, rows, noise, row_numbers, len(rows))
    at_bound = [name for j, name in enumerate(form.names) if values[j] in bounds[:, j]]
    has_converged = bool(at_bound) or not found["way_to_minimum"] > 1
    # Short of a minimum, the slopes say nothing about the errors.
    found["undetermined"] |= not has_converged
    return found | {"is_found": False, "at_bound": at_bound, "has_converged": has_converged}


def describe_found(
    expression: Expression,
    rows: Rows,
    noise: str,
    *,
    is_chosen: bool = True,
    is_clipped: bool = False,
    is_least_squares: bool = True,
) -> Description:
    """The weights of ``rows`` leave relative noise out. ``number_outliers`` must follow."""
    n_rows, limit = len(rows), _ROWS_OF_CHOSEN if is_chosen else _ROWS_OF_OTHERS
    seen = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, limit), replace=False))
    rows = rows if n_rows <= limit else rows.take(seen)
    with np.errstate(all="ignore"):
        form = found_form(expression._formula, rows.X, rows.weights, is_clipped)
        found = _constants(form, form.values)
        found |= {"is_found": True, "at_bound": [], "has_converged": True}
        if not is_least_squares:
            return found
        found |= _errors(form, form.values, rows, noise, seen, n_rows)
        found["outlier_places"], found["outliers"] = found["outliers"], np.empty(0, np.intp)
        return found | {"optimism": _optimism(form, found["freedom"], rows.X.shape[1])}


def number_outliers(fitted: Mapping[str, Any], sample_weight: Any) -> None:
    """Turn new places among the training rows into rows of the user's table."""
    for entry in fitted.get("_checkpoint", {}).get("entries", []):
        found = entry.get("_uncertainty_", {})
        if len(places := found.pop("outlier_places", [])):
            weights = np.asarray(sample_weight)
            weightless = np.flatnonzero(weights.astype(float) == 0) if weights.ndim else places[:0]
            absent = np.union1d(weightless, fitted["validation_indices_"])
            earlier = np.searchsorted(absent - np.arange(len(absent)), places, side="right")
            found["outliers"] = places + earlier


def _constants(form: Form, values: np.ndarray) -> Description:
    formula = form.formula
    return {
        "text": str(form),
        "names": list(form.names),
        "values": np.array(values),
        "nodes": {
            "codes": np.array(formula.codes),
            "consts": np.array(formula.consts),
            "guards": np.array(formula.guards),
            "groups": np.array(form.groups),
        },
    }


def _errors(
    form: Form, values: np.ndarray, rows: Rows, noise: str, row_numbers: np.ndarray, n_rows: int
) -> Description:
    outputs, by_value = form.jacobian(rows.X, values)
    slopes = by_value.toarray().T
    slopes = np.nan_to_num(slopes.T, copy=False, posinf=0.0, neginf=0.0)
    n, residuals = len(rows), np.nan_to_num(rows.y - outputs)
    sizes = Scatter(1.0).sizes(np.nan_to_num(outputs)) if noise == "relative" else np.ones(n)
    roots = np.sqrt(rows.weights * n) / sizes
    parts = decomposed(slopes * roots[:, None])
    rank, share = parts.basis.shape[1], np.sqrt(n / n_rows)
    freedom, leverages = n - rank, (parts.basis**2).sum(axis=1)

    # The standard deviation of each row, as the user knows it or as the residuals show it.
    level = float(norms(residuals * roots)) / np.sqrt(freedom) if freedom else np.inf
    rounding = 1e-12 * float(norms(rows.y * roots)) / np.sqrt(n)
    deviations = np.maximum(level, 1e-300) / roots if rows.sigma is None else rows.sigma
    if rows.sigma is None:
        factor = parts.to_basis * level
    else:
        # Weights that are not just 1/sigma**2 cost precision, which this product allows for.
        pulls = parts.basis * (roots * deviations)[:, None]
        factor = parts.to_basis @ np.transpose(np.linalg.qr(pulls, "r"))
    # A row's leave-one-out residual, over the deviation that its own interval would have.
    scores = residuals / deviations / np.sqrt(np.maximum(1 - leverages, 1e-8))
    chi_squared = float(norms(residuals / deviations)) ** 2
    is_misfit = rows.sigma is not None and special.chdtrc(freedom, chi_squared) < _MISFIT_CHANCE
    floor = 1.0 if rows.sigma is not None else rounding / max(level, 1e-300)
    outliers, distances = gross_outliers(scores, freedom, floor)
    columns, is_exact = form.formula.numeric_columns(), level <= rounding
    shown = np.delete(np.arange(n), outliers)
    pattern = None if is_exact else feature_with_pattern(scores[shown], rows.X[shown], columns)
    # A new row comes without a weight, and gets the median one.
    new_level = level / np.sqrt(np.median(rows.weights) * n)
    if rows.sigma is None and 0 < level < np.inf:
        spread = norms(slopes @ factor) / np.sqrt(np.maximum(1 - leverages, 1e-8))
        left_out = residuals / np.maximum(1 - leverages, 1e-8)
        scores = left_out / np.hypot(new_level * sizes, spread)
    used = rows.X[:, columns]
    return {
        "noise": noise if rows.sigma is None else "known",
        "level": float(new_level),
        "noise_curve": None if rows.sigma is None else noise_curve(outputs, rows.sigma),
        "n_rows": n_rows,
        "n_seen": n,
        "freedom": n_rows - rank,
        "chi_squared": chi_squared / freedom if freedom else np.nan,
        "is_misfit": bool(is_misfit),
        "is_exact": bool(is_exact),
        "factor": factor * share,
        "lengths": parts.lengths,
        "blind": parts.blind,
        "undetermined": parts.undetermined | (rows.sigma is None and not freedom),
        "scores": score_quantiles(scores[leverages < 1 - 1e-8]),
        "optimism": 1.0,
        "box": np.array([np.nanmin(used, axis=0), np.nanmax(used, axis=0)]),
        "pattern": pattern,
        "n_outliers": len(outliers),
        "outliers": row_numbers[outliers[:_OUTLIERS_KEPT]],
        "distances": distances[:_OUTLIERS_KEPT],
        # In standard errors.
        "way_to_minimum": 0.0
        if is_exact
        else float(norms(residuals * roots @ parts.basis) / level),
    }


def _optimism(form: Form, freedom: int, n_features: int) -> float:
    """How much larger errors are on new rows than leave-one-out shows, for a form chosen on these.

    Each use of a feature was picked from many, with what is done to it. The luckiest of m useless
    picks takes about 2 ln m variances off the training error, and adds as many to that of new
    rows. A pick that the data dictates costs nothing, so half of that is charged.
    """
    n_picks = sum(code < op.CONST for code in form.formula.codes)
    spent = min(n_picks * np.log(2 * n_features), freedom / 2)
    return float(np.sqrt((freedom + spent) / (freedom - spent))) if freedom else 1.0
