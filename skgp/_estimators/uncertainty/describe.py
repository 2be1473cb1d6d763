"""Examine a fitted formula while the rows are at hand, and keep what its errors need.

The result is plain dicts and arrays, and holds no row.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ... import _operators as op
from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._losses import Loss
from ..._search.formula.fitter import converge
from ..._search.noise import Scatter
from ..core.deferred import Deferred
from .calibration import calibrated, logarithmic_scale, noise_curve, score_quantiles
from .checks import ROWS, alarms, tests_of_fit
from .dependence import Dependence, dependence_of, sandwiched
from .errors import Linearised
from .families import family_of
from .intervals import student
from .layout import layout_of
from .linear import decomposed, norms
from .profiles import Profiler, Traces
from .residuals import gross_outliers
from .stored import PLAIN, Description, plain_form

# Error bars that would leave residuals this large less often are too small.
_MISFIT_CHANCE = 0.01
_OUTLIERS_KEPT = 10
# Past these, a sample stands for the rows: for a search's own model, and for the rest of its front.
_ROWS_OF_CHOSEN = 50_000
_ROWS_OF_OTHERS = 2_000
# A sample fixes an error to half a percent with this many, and more would only cost time.
_LARGEST_SAMPLE = 20_000
# The same for a loss that must be called twice for each row.
_OPAQUE_CHOSEN = 1_000
_OPAQUE_OTHERS = 200
# A found formula with more constants than these gets fewer steps, and fewer slopes for profiles.
_FEW = 4
# From this leverage, a row alone sets a number.
_ALONE = 0.999
# The most slopes in one round of profiling, for a formula that was found and for a given one.
_FOUND_SLOPES = 30_000
_GIVEN_SLOPES = 20_000_000


def describe(
    form: Form,
    rows: Rows,
    loss: Loss,
    scatter: Scatter,
    *,
    row_numbers: np.ndarray,
    is_found: bool,
    is_chosen: bool = True,
    follows_residuals: bool = False,
    bounds: np.ndarray | None = None,
) -> Description:
    """``form`` holds the printed numbers, and any link. The weights leave ``scatter`` out.

    A found form is fitted again, since its numbers may be rounded, or shrunken. One that is not
    chosen gets no profiles, no periodogram, and tests along its own features only.
    ``follows_residuals`` is for ``noise="auto"``. ``row_numbers`` are the rows' places in the
    user's table. The profiles are deferred.
    """
    limit = _row_limit(loss, is_chosen) if is_found or loss.is_opaque else len(rows)
    size = len(rows) if form.by_label or len(rows) <= limit else min(limit, _LARGEST_SAMPLE)
    seen, sample = layout_of(rows).sample(rows, size)
    share = len(sample) / len(rows)
    n_copies = 0
    family = family_of(loss, scatter)
    layout = layout_of(sample)
    if not family.knows_scatter and (originals := layout.originals) is not None:
        n_copies = len(sample) - len(originals)
        seen = seen[originals]
        sample = layout.without_copies(sample)
    bounds = np.tile([[-np.inf], [np.inf]], len(form.names)) if bounds is None else bounds
    with np.errstate(all="ignore"):
        fit = printed = Linearised(form, sample, family, form.values, follows_residuals)
        # The best fit of a sample is further from that of all the rows than the printed one is.
        if is_found and share == 1 and len(form.values):
            fit = _best_fit(printed, is_chosen)
        found = PLAIN | plain_form(form) | {"is_found": is_found, "n_copies": n_copies}
        found |= {"best": fit.values, "bounds": bounds} | _errors(
            fit, is_chosen, share, is_found or follows_residuals
        )
        found |= _for_new_rows(found, fit, printed.outputs)
        found |= _goodness(fit, share)
        found |= _on_rows(found, fit, row_numbers[seen])
        at_bound = np.flatnonzero((fit.values == bounds).any(axis=0))
        found["at_bound"] = [form.names[j] for j in at_bound]
        is_short = family.has_profile and fit.way_to_minimum > 1 and not found["at_bound"]
        found["has_converged"] = is_found or not is_short
        # Short of a minimum, the slopes say nothing about the errors.
        found["undetermined"] |= not found["has_converged"]
        found["optimism"] = _optimism(form, found["freedom"], rows.X.shape[1]) if is_found else 1.0
        found["traces"] = _traces(found, fit, is_chosen and share == 1)
    return found


def _row_limit(loss: Loss, is_chosen: bool) -> int:
    if loss.is_opaque:
        return _OPAQUE_CHOSEN if is_chosen else _OPAQUE_OTHERS
    return _ROWS_OF_CHOSEN if is_chosen else _ROWS_OF_OTHERS


def _best_fit(fit: Linearised, is_chosen: bool) -> Linearised:
    form = fit.form
    family = fit.family
    if fit.is_exact or fit.freedom < 1 or family.loss.is_opaque:
        return fit
    if _is_linear(fit) and not family.scatter.power:
        values = fit.values + fit.step
    elif family.has_profile and fit.way_to_minimum < 1e-3:
        return fit
    else:
        # Many constants leave a long, flat valley, along which nothing is gained.
        n_steps = 80 if is_chosen and len(fit.values) <= 2 * _FEW else 6
        own = form, fit.rows, fit.values[None], family.loss, family.scatter
        values = converge(*own, n_steps=n_steps, tolerance=1e-6 / len(fit.rows)).values[0]
    return replace(fit, values=values)


def _is_linear(fit: Linearised) -> bool:
    return fit.family.name == "gaussian" and fit.form.is_linear_in(range(len(fit.form.symbols)))


def _rests_on_one_row(fit: Linearised) -> bool:
    # A label may well have one row, and takes no part in the shape of the formula.
    if fit.form.by_label:
        return False
    if not fit.is_exact:
        return bool((fit.parts.leverages / fit.repeats).max() > _ALONE)
    # Without noise, a row tests a number however slightly it depends on it.
    slopes = fit.slopes.values / fit.parts.lengths
    return bool(decomposed(slopes / norms(slopes)[:, None]).leverages.max() > 1 - 1e-9)


def _errors(fit: Linearised, is_thorough: bool, share: float, may_widen: bool) -> Description:
    """``share`` is that of the rows in the sample."""
    parts = fit.parts
    layout = layout_of(fit.rows)
    freedom = fit.freedom
    used = sorted(
        {*fit.form.formula.columns(), *(own.column for own in fit.form.by_label.values())}
    )
    tests = {}
    if freedom > 0 and not fit.is_exact:
        tests = tests_of_fit(fit.even_residuals, layout, fit.outputs, used, is_thorough)
    objections = alarms(tests)
    pulls = parts.basis * np.nan_to_num(fit.deviations / fit.residual_unit, posinf=0.0)[:, None]
    top = float(np.abs(pulls).max(initial=0.0)) or 1.0
    factor = sandwiched(parts, pulls / top, pulls / top) * (top * fit.residual_unit)
    found = {"t_freedom": np.inf if fit.is_scale_known else freedom, "share": share}
    if dependence := dependence_of(fit.residuals, objections, layout, used):
        widened = _widened(fit, factor, dependence)
        if widened and not may_widen:
            # The user's own model of the noise stands, and the summary shows what it costs.
            widened = {"dependent_errors": norms(widened["factor"])}
        found |= widened
    # More rows help less, or not at all, if they share their errors.
    found["factor"] = found.get("factor", factor * np.sqrt(share))
    n_rows = round(fit.repeats.sum() / share)
    along = [
        objections[kind]["along"] for kind in ("smoother", "wave", "serial") if kind in objections
    ]
    return found | {
        "family": fit.family.name,
        "tests": tests,
        "leaves_structure": bool(objections),
        "rests_on_one_row": _rests_on_one_row(fit),
        "pattern": next(iter(along), ROWS if objections else None),
        "n_rows": n_rows,
        "n_seen": int(fit.repeats.sum()),
        "freedom": n_rows - fit.rank,
        "is_exact": fit.is_exact and freedom > 0,
        "is_scale_known": fit.is_scale_known,
        "lengths": parts.lengths,
        "blind": parts.blind,
        "n_local": parts.n_local,
        "blocks": parts.blocks,
        "undetermined": parts.undetermined | (freedom < 1 and not fit.is_scale_known),
    }


def _widened(fit: Linearised, independent: np.ndarray, dependence: Dependence) -> Description:
    """No error gets narrower, since the pattern may be the formula's fault and not the noise's."""
    pulls = fit.parts.basis * np.sqrt(fit.residuals.variances)[:, None]
    factor = sandwiched(fit.parts, pulls, dependence.times(pulls)) * fit.residual_unit
    ratios = (norms(factor) / norms(independent))[~fit.parts.undetermined]
    if not (np.isfinite(factor).all() and ratios.max(initial=0.0) > 1):
        return {}
    scores = fit.residuals.standardised
    return {
        "factor": factor / min(1.0, ratios.min()),
        "independent_errors": norms(independent),
        "dependence": dependence.kind,
        "t_freedom": float(dependence.freedom),
        "hidden_noise": float(np.sqrt(max(1.0, dependence.variance / np.mean(scores**2)))),
    }


def _for_new_rows(found: Description, fit: Linearised, centres: np.ndarray) -> Description:
    """The noise, as ``summary`` names it and as intervals need it."""
    rows = fit.rows
    family = fit.family
    y = fit.rows.y
    outputs = fit.outputs
    used = rows.X[:, fit.form.formula.numeric_columns()]
    own: Description = {"box": np.array([np.fmin.reduce(used), np.fmax.reduce(used)])}
    scores = (y - family.means(outputs)) / fit.shape * np.sqrt(fit.repeats)
    level = float(norms(scores) / np.sqrt(fit.freedom)) if fit.freedom > 0 else np.inf
    if rows.sigma is not None:
        chi_squared = float(norms(scores / rows.unit)) ** 2
        is_misfit = special.chdtrc(fit.freedom, chi_squared) < _MISFIT_CHANCE
        is_free = fit.parts.leverages < 1 - 1e-8
        return own | {
            "noise": "known",
            "noise_curve": noise_curve(outputs, rows.sigma),
            "chi_squared": chi_squared / fit.freedom if fit.freedom > 0 else np.nan,
            "is_misfit": bool(is_misfit),
            "scores": score_quantiles(
                (scores / rows.unit / np.sqrt(1 - fit.parts.leverages))[is_free]
            ),
        }
    if family.name == "binomial":
        return own | {"noise": family.name}
    # A new row comes without a weight, and gets the median one.
    typical = float(np.median(fit.precisions))
    level = (fit.level if family.has_profile else level) / np.sqrt(typical)
    own |= {"noise": family.name if family.knows_scatter else fit.scatter.kind}
    own |= {"level": float(level), "scatter": tuple(fit.scatter)}
    own["shown_noise"] = own["level"], *own["scatter"]
    if family.name == "poisson":
        own["dispersion"] = float(
            norms(scores * fit.shape / fit.sizes * np.sqrt(fit.precisions)) ** 2
            / max(fit.freedom, 1)
        )
        return own | {"count_unit": 1 / typical if fit.has_counts else np.inf}
    if not 0 < level < np.inf or fit.is_exact:
        return own
    may_be_skewed = fit.follows_residuals or fit.scatter.power
    if y.min() > 0 and may_be_skewed and fit.repeats.max() == 1:
        rival = None if family.name == "gamma" else fit.scatter
        own |= logarithmic_scale(y, centres, outputs, rival, fit.freedom)
    if y.min() >= 0 and may_be_skewed:
        own["floor"] = float(centres.min()) if centres.min() > 0 else -np.inf, float(y.min())
    spread = norms(fit.slopes.times(found["factor"]))
    leverages = fit.parts.leverages / fit.repeats
    kept = np.flatnonzero(leverages < 1 - 1e-8)
    if fit.repeats.max() > 1:
        ends = np.cumsum(fit.repeats)
        kept = ends.searchsorted(np.linspace(0.5, ends[-1] - 0.5, int(min(ends[-1], 10_000))))
        kept = kept[leverages[kept] < 1 - 1e-8]
    by_row = np.array([y, centres, outputs, spread, leverages])[:, kept]
    own |= calibrated(found | own, fit.follows_residuals, *by_row)
    if found["dependence"] == "serial":
        noise = own["shown_noise"][0] * fit.scatter.sizes(outputs)
        ratio = float(norms(spread / noise) / np.sqrt(len(y)))
        own["forecast_factor"] = float(np.hypot(found["hidden_noise"], ratio))
    return own


def _goodness(fit: Linearised, share: float) -> Description:
    """R², or under a deviance the share of it that is explained; and the likelihood."""
    rows = fit.rows
    family = fit.family
    if family.knows_scatter:
        mean = special.logit(rows.mean) if family.name == "binomial" else rows.mean
        both = np.array([fit.outputs, np.full(len(rows), mean)])
        left, total = family.deviances(rows.y, both, fit.sizes) @ rows.weights
    else:
        left = rows.weights @ ((rows.y - fit.outputs) / rows.unit) ** 2
        total = rows.variance
    found: Description = {"explained": float(1 - left / total) if total else np.nan}
    if likelihood := fit.log_likelihood():
        found["likelihood"] = likelihood[0] / share, likelihood[1]
    return found


def _on_rows(found: Description, fit: Linearised, row_numbers: np.ndarray) -> Description:
    """Gross outliers. The skewed noise of counts, amounts and classes has no such rule."""
    rows = fit.rows
    places = np.empty(0, np.intp)
    distances = np.empty(0)
    is_symmetric = not fit.family.knows_scatter and found["least_centre"] is None
    if is_symmetric and not fit.is_exact and fit.repeats.max() == 1:
        # Not the scatter that the residuals show: an outlier would make room for itself there.
        own = fit.sizes / np.sqrt(fit.precisions) if rows.sigma is None else rows.sigma
        shown = own if fit.scatter == fit.family.scatter or rows.sigma is not None else fit.shape
        scores = (rows.y - fit.outputs) / shown / np.sqrt(np.maximum(1 - fit.parts.leverages, 1e-8))
        unit = np.abs(scores).max() if rows.sigma is None else 1.0
        places, distances = gross_outliers(
            scores / unit, fit.freedom, 1.0 * (rows.sigma is not None)
        )
    return {
        "n_outliers": len(places),
        "outliers": row_numbers[places[:_OUTLIERS_KEPT]],
        "distances": distances[:_OUTLIERS_KEPT],
    }


def _traces(found: Description, fit: Linearised, is_wanted: bool) -> Deferred | list[Traces] | None:
    """Empty where the profiles are straight, and None where they were not followed."""
    form = fit.form
    rows = fit.rows
    parts = fit.parts
    if _is_linear(fit) or fit.is_exact or found["undetermined"].all():
        return []
    n_trials = 2 * (parts.n_shared + parts.n_local)
    n_slopes = n_trials * len(rows) * (parts.n_shared + parts.n_local)
    is_cheap = n_slopes * max(1, len(form.symbols) // _FEW * found["is_found"]) <= (
        _FOUND_SLOPES if found["is_found"] else _GIVEN_SLOPES
    )
    if not (is_wanted and is_cheap and fit.family.has_profile):
        return None
    if not fit.family.knows_scatter and fit.family.scatter.power:
        rows = Rows(rows.X, rows.y, rows.weights * (fit.sizes.min() / fit.sizes) ** 2)
    profiler = Profiler(form, rows, fit.family, fit.values, found["bounds"], fit.weights, fit.sizes)
    reach = float(student(found["t_freedom"], 0.95))
    return Deferred(partial(profiler.traces, parts, found["factor"], reach))


def _optimism(form: Form, freedom: int, n_features: int) -> float:
    """How much larger errors are on new rows than leave-one-out shows, for a form chosen on these.

    Each use of a feature was picked from many, with what is done to it. The luckiest of m useless
    picks takes about 2 ln m variances off the training error, and adds as many to that of new
    rows. A pick that the data dictates costs nothing, so half of that is charged.
    """
    n_picks = sum(code < op.CONST for code in form.formula.codes)
    spent = min(n_picks * np.log(2 * n_features), freedom / 2)
    return float(np.sqrt((freedom + spent) / (freedom - spent))) if freedom > 0 else 1.0
