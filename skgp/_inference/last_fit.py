"""The last fit of a formula, and its examination while the rows are at hand."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from .._engine.deferred import Deferred
from .._engine.forms import Form
from .._engine.rows import Rows
from .._losses import Loss
from .calibration import LogNormal, calibration_of, optimism
from .censored import CensoredFit
from .covariance import Covariance, sandwich
from .descent import converge
from .digest import digests_of
from .jacobian import ColumnSpace, norms
from .layout import layout_of
from .linearised import LinearisedFit, is_rounding
from .mixed import MixedFit
from .model import Diagnostics, FittedModel, StoredForm
from .naming import without_redundant
from .noise.censoring import Censored
from .noise.clusters import Clustered, LabelColumns, clusters_shown
from .noise.correlation import Correlation
from .noise.model import NoiseModel
from .noise.outliers import Outliers, find_outliers
from .noise.replicates import replicate_groups
from .orthogonal import shifted_rows, with_set_values
from .parameters import Parameters
from .profiles import Traces, profile_formula
from .reweighting import chosen, reweighted
from .tests_of_fit import (
    FitTest,
    FitTests,
    against_pile,
    against_sigma,
    correlation_shown,
    run_tests_of_fit,
)

# Past these, a sample stands for the rows: for a search's own model, and for the rest of its front.
_ROWS_OF_CHOSEN = 50_000
_ROWS_OF_OTHERS = 2_000
# A sample fixes an error to half a percent with this many, and more would only cost time.
_LARGEST_SAMPLE = 20_000
# The same for a loss that must be called twice for each row.
_OPAQUE_CHOSEN = 1_000
_OPAQUE_OTHERS = 200
# An exact formula hits a row to within so many times the rounding.
_HIT = 1e3
# A sample for constants by label has at least so many rows for each value.
_ROWS_PER_VALUE = 25
# A found formula with more parameters than these gets fewer steps, and less room for profiles.
_FEW = 4
# The most derivatives in one round of profiling, for a formula that was found and for a given one.
_FOUND_DERIVATIVES = 30_000
_GIVEN_DERIVATIVES = 20_000_000


class Provenance(NamedTuple):
    """What a search knows of a formula that it has found."""

    # The values of its parameters before they were rounded.
    unrounded: np.ndarray
    # All the numbers that the score has counted, of which some may have no name.
    n_counted: int
    # How many of the first symbols are the user's own.
    n_given: int = 0
    # One that is not the search's own choice gets no profiles, and fewer tests of fit.
    is_chosen: bool = True


def fitted_model(
    form: Form,
    rows: Rows,
    loss: Loss,
    noise: NoiseModel,
    *,
    row_numbers: np.ndarray,
    provenance: Provenance | None = None,
    follows_residuals: bool = False,
    bounds: np.ndarray | None = None,
    clusters: LabelColumns | None = None,
    on_all_rows: bool = False,
) -> FittedModel:
    """``form`` holds the printed numbers, and any link. ``noise`` weights the rows.

    A formula without a provenance was given, and is at its best fit already. ``follows_residuals``
    is for ``noise="auto"``. ``row_numbers`` are the rows' places in the user's table.
    """
    if noise.outliers is not None:
        return _exact_but_for_outliers(form, rows, loss, noise, row_numbers, provenance)
    is_found = provenance is not None
    is_chosen = provenance is None or provenance.is_chosen
    noise = replace(noise, has_sigma=rows.sigma is not None, has_sigma_X=rows.sigma_X is not None)
    n_unnamed = max(0, provenance.n_counted - len(form.symbols)) if provenance else 0
    with np.errstate(all="ignore"):
        whole = _linearised(form, rows, loss.unlinked, noise, follows_residuals)
        limit = len(rows) if on_all_rows else _row_limit(whole, provenance)
        printed, seen, share, n_copies, stands_for = _sampled(whole, limit)
        fit = _best_fit(printed, provenance, share == 1) if provenance else printed
        form = fit.form
        noise = fit.noise
        if bounds is None:
            bounds = np.tile([[-np.inf], [np.inf]], len(form.names))

        tested = fit if rows.sigma_X is None else with_set_values(fit, rows.X[seen])
        layout = layout_of(tested.rows)
        used = sorted({*form.formula.columns(), *(by.column for by in form.by_label.values())})
        labels = clusters and clusters.take(seen)
        tests, correlation = _examined(tested, used, labels, provenance, stands_for is not None)
        if correlation is not None and stands_for is not None and is_chosen:
            # A sample cannot tell how much the other rows would add.
            return fitted_model(
                whole.form,
                rows,
                loss,
                whole.noise,
                row_numbers=row_numbers,
                provenance=provenance,
                follows_residuals=follows_residuals,
                clusters=clusters,
                on_all_rows=True,
            )
        shown = fit.with_components(_noise_shown(fit, correlation))
        if shown.has_sigma:
            tests |= against_sigma(shown.dispersion * fit.df, fit.df)
        covariance, hidden_noise = _covariance(
            fit, shown.correlation, share, stands_for, may_widen=is_found or follows_residuals
        )
        covariance = fit.completed(covariance)
        if is_found and fit.df > 0:
            covariance = _with_levels_held(covariance, form)
        calibration = calibration_of(fit, shown, covariance, printed.outputs, hidden_noise)
        # The skewed noise of counts, amounts and classes has no rule for outliers.
        if not (fit.family.has_variance or fit.n_censored):
            outliers = _gross_outliers(fit, row_numbers[seen], calibration.log_normal)
            shown = replace(shown, outliers=outliers)

        means = list(fit.means.values())
        parameters = Parameters(
            [*form.names, *fit.means],
            np.append(form.values, means),
            np.append(fit.values, means),
            np.hstack([bounds, np.tile([[-np.inf], [np.inf]], len(means))]),
            None,
        )
        is_short = fit.family.has_profile and fit.relative_offset > 1
        has_converged = is_found or not is_short or parameters.at_bound.any()
        # Short of a minimum, the Jacobian says nothing about the errors.
        covariance = replace(covariance, undetermined=covariance.undetermined | (not has_converged))
        profiles = _profiles(fit, covariance, bounds, is_found, is_chosen and share == 1)
        n_rows = round(fit.repeats.sum() / share)
        n_parameters = fit.n_parameters + n_unnamed
        log_likelihood = fit.log_likelihood
        diagnostics = Diagnostics(
            n_rows=n_rows,
            n_seen=int(fit.repeats.sum()),
            n_copies=n_copies,
            df=n_rows - fit.rank,
            is_exact=fit.is_exact and fit.df > 0,
            has_converged=bool(has_converged),
            tests=tests,
            explained=_explained(fit),
            log_likelihood=None if log_likelihood is None else log_likelihood / share,
            n_parameters=n_parameters,
            n_noise_parameters=noise.n_parameters,
            n_spare=layout.n_distinct - n_parameters,
            rests_on_one_row=fit.rests_on_one_row,
            weights_read_as=fit.weights_read_as,
        )
        if is_found:
            allowance = optimism(form.formula.codes, diagnostics.df, rows.X.shape[1])
            calibration = replace(calibration, optimism=allowance)
    correlation = shown.correlation and shown.correlation.without_rows()
    return FittedModel(
        parameters=replace(parameters, covariance=covariance, profiles=profiles),
        diagnostics=diagnostics,
        noises={"y": replace(shown, correlation=correlation)},
        weightings={"y": noise.kind},
        form=StoredForm.of(form),
        calibration=calibration,
        digests=digests_of(rows),
        is_found=is_found,
        is_constant=not used,
    )


def _exact_but_for_outliers(
    form: Form,
    rows: Rows,
    loss: Loss,
    noise: NoiseModel,
    row_numbers: np.ndarray,
    provenance: Provenance | None,
) -> FittedModel:
    """A search hands over outliers only if its formula is exact on the other rows."""
    (outputs,) = form.outputs(rows.X, form.values[None])
    rounding = np.hypot(rows.rounding, 1e-12 * rows.y)
    distances = np.abs(rows.y - outputs) / rounding
    is_hit = distances <= _HIT
    missed = np.argsort(-distances, kind="stable")[: np.count_nonzero(~is_hit)]
    model = fitted_model(
        form,
        rows.take(np.flatnonzero(is_hit)),
        loss,
        noise.for_last_fit(),
        row_numbers=row_numbers[is_hit],
        provenance=provenance,
    )
    outliers = Outliers(row_numbers[missed], distances[missed]) if len(missed) else None
    shown = replace(model.noise, outliers=outliers)
    return replace(model, noises={"y": shown}, digests=digests_of(rows))


def _linearised(
    form: Form, rows: Rows, loss: Loss, noise: NoiseModel, follows_residuals: bool
) -> LinearisedFit:
    if isinstance(loss, Censored):
        loss = loss.with_sigma_of(rows)
        return CensoredFit(form, rows, loss, noise, form.values, follows_residuals)
    kind = MixedFit if noise.random_effects else LinearisedFit
    return kind(form, shifted_rows(form, rows), loss, noise, form.values, follows_residuals)


def _examined(
    fit: LinearisedFit,
    used: list[int],
    clusters: LabelColumns | None,
    provenance: Provenance | None,
    is_stratified: bool,
) -> tuple[FitTests, Correlation | None]:
    """The tests of fit, and the correlation that the residuals show."""
    if fit.df < 1 or fit.is_exact:
        return {}, None
    layout = layout_of(fit.rows)
    residuals = fit.homoscedastic_residuals
    if is_stratified:
        # The labels' values are not the sample's best, which would pass for an error of clusters.
        values = residuals.span.projected_out(residuals.values[:, None])[:, 0]
        residuals = residuals._replace(values=values)
    is_thorough = provenance is None or provenance.is_chosen
    shared = None
    if clusters and clusters.labels:
        by_symbol = fit.jacobian.values.T[: 2 * _FEW]
        shapes = np.vstack([np.ones(len(fit.rows)), fit.outputs, *by_symbol])
        shared = clusters_shown(residuals, shapes, clusters)
    is_tested = shared is not None and clusters is not None and not clusters.is_given
    # Labels that only name the replicate groups cannot tell their own error from lack of fit.
    is_within = shared is not None and not (
        is_tested and _is_same_partition(shared.correlation.clusters, layout.X[:, used])
    )
    tested = shared.within if shared and is_within else residuals
    tests = run_tests_of_fit(tested, layout, fit.outputs, used, is_thorough)
    # The F test needs independent rows, and a variance for each that a user's loss does not give.
    if is_within or fit.family.name == "other":
        tests.pop("replicates", None)
    # Tweedie's law has a pile at zero of its own.
    if fit.family.has_scale and not fit.n_censored and fit.family.name != "tweedie":
        tests |= against_pile(fit.rows.y, fit.outputs)
    if shared is None:
        return tests, correlation_shown(tests, fit.df, layout, used)
    # A search could have put these labels into the formula, so they are structure that it left.
    if clusters and clusters.may_enter and is_tested and shared.correlation.column not in used:
        tests["cluster"] = FitTest(shared.p_value, shared.correlation.column)
    return tests, shared.correlation


def _is_same_partition(clusters: np.ndarray, X: np.ndarray) -> bool:
    crossed = replicate_groups(np.column_stack([X, clusters]))
    return bool(crossed.max() == clusters.max() == replicate_groups(X).max())


def _row_limit(whole: LinearisedFit, provenance: Provenance | None) -> int:
    is_chosen = provenance is None or provenance.is_chosen
    is_opaque = whole.loss.is_opaque
    if whole.form.by_label and (provenance is None or is_opaque or whole.trusts_noise):
        return len(whole.rows)
    if is_opaque:
        return _OPAQUE_CHOSEN if is_chosen else _OPAQUE_OTHERS
    if provenance is None:
        return len(whole.rows)
    return _ROWS_OF_CHOSEN if is_chosen else _ROWS_OF_OTHERS


class _Sample(NamedTuple):
    fit: LinearisedFit
    # Its rows' places among all, and their share of all before exact copies were left out.
    seen: np.ndarray
    share: float
    n_copies: int
    # By row, the rows that it stands for, if the sample favours rare labels.
    stands_for: np.ndarray | None


def _sampled(whole: LinearisedFit, limit: int) -> _Sample:
    """A sample cannot stand for the rows if it hides all that the formula misses."""
    rows = whole.rows
    size = len(rows) if len(rows) <= limit else min(limit, _LARGEST_SAMPLE)
    columns = tuple(sorted({by.column for by in whole.form.by_label.values()}))
    # By doubling, so that the formulas of a front share few samples.
    while columns and size < _ROWS_PER_VALUE * len(whole.values):
        size *= 2
    stands_for = None
    if columns and 2 * size < len(rows):
        seen, sample, stands_for = layout_of(rows).stratified(rows, size, columns)
    else:
        seen, sample = layout_of(rows).sample(rows, len(rows) if columns else size)
    share = len(sample) / len(rows)
    n_copies = 0
    may_be_copies = not (whole.family.has_variance or whole.trusts_noise)
    if may_be_copies and (originals := layout_of(sample).originals) is not None:
        n_copies = len(sample) - len(originals)
        seen = seen[originals]
        stands_for = None if stands_for is None else stands_for[originals]
        sample = layout_of(sample).without_copies(sample)
    fit = replace(whole, rows=sample)
    if share < 1 and fit.is_exact:
        (outputs,) = whole.form.outputs(rows.X, whole.values[None])
        roots = np.sqrt(whole.noise.weights(rows.weights, outputs))
        if not is_rounding((rows.y - outputs) * roots, rows.y, roots):
            return _sampled(whole, len(rows))
    return _Sample(fit, seen, share, n_copies, stands_for if share < 1 else None)


def _best_fit(printed: LinearisedFit, provenance: Provenance, has_all_rows: bool) -> LinearisedFit:
    """The search's own optimum, unless it held a round number or shrank a ridge term."""
    fit = printed
    is_shared = ~np.isin(fit.form.symbol_of, list(fit.form.by_label))
    if fit.span.undetermined[: len(is_shared)][is_shared].any():
        form, kept = without_redundant(fit.form, provenance.n_given, fit.rows.X)
        provenance = provenance._replace(unrounded=provenance.unrounded[kept])
        fit = replace(fit, form=form, values=form.values)
    # The best fit of a sample is further from that of all the rows than the printed one is.
    if fit.is_exact or fit.df < 1 or fit.loss.is_opaque or not (has_all_rows and len(fit.values)):
        return fit
    if fit.n_censored and fit.follows_residuals and fit.rows.sigma is None:
        # The search takes such noise to be even, and under censoring no sandwich can mend that.
        kind = "constant" if fit.family.has_variance else "auto"
        if minima := reweighted(fit.form, fit.rows, provenance.unrounded, fit.loss, kind, None):
            best = chosen(fit.form, fit.rows, fit.loss, minima)
            return replace(fit, values=best.values, noise=best.noise)
    if fit.is_linear and not fit.noise.variance.power:
        return fit.at(fit.values + fit.step)
    fit = fit.at(provenance.unrounded)
    if fit.family.has_profile and fit.relative_offset < 1e-3:
        return fit
    # Many parameters leave a long, flat valley, along which nothing is gained.
    n_steps = 80 if provenance.is_chosen and len(fit.values) <= 2 * _FEW else 6
    problem = fit.form, fit.rows, fit.values[None], fit.loss, fit.noise.variance
    return fit.at(converge(*problem, n_steps=n_steps, tolerance=1e-6 / len(fit.rows)).values[0])


def _with_levels_held(covariance: Covariance, form: Form) -> Covariance:
    """Lookups that are added, or multiplied, can trade a common level and change no prediction.

    If nothing else is open, each value gets its error with those levels held, as under contrasts.
    """
    is_open = covariance.undetermined[: len(form.symbol_of)]
    symbols = np.unique(form.symbol_of[is_open])
    is_whole = all(s in form.by_label and is_open[form.spans[s]].all() for s in symbols.tolist())
    n_directions = np.count_nonzero(norms(covariance.null_space.T))
    if not (is_whole and 0 < n_directions < len(symbols)):
        return covariance
    undetermined = np.zeros_like(covariance.undetermined)
    return replace(covariance, undetermined=undetermined, null_space=0 * covariance.null_space)


def _noise_shown(fit: LinearisedFit, correlation: Correlation | None) -> NoiseModel:
    rows = fit.rows
    noise = replace(fit.noise, correlation=correlation, is_scale_known=fit.is_scale_known)
    noise = replace(noise, n_censored=fit.n_censored)
    errors = fit.errors * np.sqrt(fit.repeats)
    if rows.sigma is not None:
        chi_squared = float(norms(errors / rows.sigma)) ** 2
        return replace(noise, dispersion=chi_squared / fit.df if fit.df > 0 else np.nan)
    if fit.family.name == "binomial":
        return noise
    if not fit.family.has_scale:
        pearson = errors / fit.assumed_deviations * np.sqrt(fit.precisions)
        noise = replace(noise, dispersion=float(norms(pearson) ** 2 / max(fit.df, 1)))
    scale = fit.scale
    if not fit.family.has_profile and fit.df > 0:
        scale = float(norms(errors / fit.shown_deviations) / np.sqrt(fit.df))
    # A new row comes without a weight, and gets the median one.
    scale = float(scale / np.sqrt(np.median(fit.precisions)))
    return replace(noise, variance=fit.shown_variance, scale=scale)


def _covariance(
    fit: LinearisedFit,
    correlation: Correlation | None,
    share: float,
    stands_for: np.ndarray | None,
    may_widen: bool,
) -> tuple[Covariance, float]:
    """With the deviation of correlated noise over what the residuals show of it.

    Correlation makes no error narrower, since the pattern may be the formula's fault. But clusters
    do: a comparison within subjects is free of what their rows share.
    """
    span = fit.span
    deviations = np.nan_to_num(fit.meat_deviations / fit.residual_unit, posinf=0.0)
    prior = fit.prior_deviation / fit.residual_unit

    def factor_of(span: ColumnSpace) -> np.ndarray:
        influences = span.basis * deviations[:, None]
        top = float(np.abs(influences).max(initial=0.0)) or 1.0
        influences /= top
        factor = sandwich(span, influences, influences, (prior / top) ** 2)
        return factor * (top * fit.residual_unit)

    df = np.inf if fit.is_scale_known else fit.df
    factor = factor_of(span)
    if stands_for is None:
        independent = Covariance.of(span, factor * np.sqrt(share), df)
    else:
        of_table = fit.span_standing_for(stands_for)
        independent = Covariance.of(of_table, factor_of(of_table), df)
    if correlation is None:
        return independent, 1.0

    of_noise = correlation.covariance(fit.residuals)
    influences = span.basis * np.sqrt(fit.residuals.variances)[:, None]
    widened = sandwich(span, influences, of_noise.times(influences), prior**2) * fit.residual_unit
    if isinstance(correlation, Clustered):
        if not np.isfinite(widened).all():
            return independent, 1.0
        return replace(
            Covariance.of(span, widened, of_noise.df),
            parameter_df=of_noise.parameter_df,
            other_errors=independent.standard_errors,
            allows_for_correlation=True,
        ), 1.0
    ratios = (norms(widened) / norms(factor))[~span.undetermined]
    if not (np.isfinite(widened).all() and ratios.max(initial=0.0) > 1):
        return independent, 1.0
    # More rows help less, or not at all, if they share their errors: so ``share`` is left out.
    correlated = Covariance.of(span, widened / min(1.0, ratios.min()), float(of_noise.df))
    if not may_widen:
        # The user's own model of the noise stands, and the summary shows what it costs.
        return replace(independent, other_errors=correlated.standard_errors), 1.0
    hidden = np.sqrt(max(1.0, of_noise.variance / np.mean(fit.residuals.standardised**2)))
    other_errors = independent.standard_errors
    return replace(correlated, other_errors=other_errors, allows_for_correlation=True), hidden


def _explained(fit: LinearisedFit) -> float:
    """R², or under a deviance the share of it that is explained."""
    rows = fit.rows
    if fit.n_censored or fit.noise.has_sigma_X:
        return np.nan
    if fit.family.has_variance:
        mean = special.logit(rows.mean) if fit.family.name == "binomial" else rows.mean
        if fit.family.name == "lognormal":
            mean = fit.loss.best_constant(rows.y, rows.weights)
        both = np.array([fit.outputs, np.full(len(rows), mean)])
        left, total = fit.family.deviances(rows.y, both, fit.assumed_deviations) @ rows.weights
    else:
        left = rows.weights @ ((rows.y - fit.outputs) / rows.unit) ** 2
        total = rows.variance
    return float(1 - left / total) if total else np.nan


def _gross_outliers(
    fit: LinearisedFit, row_numbers: np.ndarray, log_normal: LogNormal | None
) -> Outliers | None:
    """By their places in the user's table. Log-normal noise is judged in logarithms."""
    if fit.is_exact or fit.repeats.max() > 1:
        return None
    sigma = fit.rows.sigma
    deviations = fit.shown_deviations if sigma is None else sigma
    left = np.sqrt(np.maximum(1 - fit.span.leverages, 1e-8))
    errors = fit.rows.y - fit.outputs
    # Leverage has shrunk only the part of a residual that no further step of the fit would remove.
    roots = fit.residuals.roots
    lasting = np.nan_to_num(fit.span.projected_out((errors * roots)[:, None])[:, 0] / roots)
    hidden = lasting * (1 / left - 1)
    studentised = (errors + hidden) / deviations
    if log_normal is not None:
        centres = np.maximum(fit.outputs, log_normal.least_centre)
        logs = np.log(fit.rows.y / centres)
        studentised = logs - logs.mean() + hidden / np.maximum(centres, fit.rows.y)
    if sigma is None:
        studentised /= np.abs(studentised).max()
    suspects, _ = find_outliers(studentised, least_tried=1)
    gross = suspects.gross(studentised, fit.df, least_scale=float(sigma is not None))
    return gross._replace(rows=row_numbers[gross.rows]) if len(gross.rows) else None


def _profiles(
    fit: LinearisedFit, covariance: Covariance, bounds: np.ndarray, is_found: bool, is_wanted: bool
) -> Deferred | list[Traces] | None:
    """As ``Parameters`` holds them."""
    if fit.is_linear or fit.is_exact or covariance.undetermined.all():
        return []
    width = fit.span.n_shared + fit.span.n_local
    work = 2 * width**2 * len(fit.rows) * max(1, len(fit.form.symbols) // _FEW * is_found)
    is_cheap = work <= (_FOUND_DERIVATIVES if is_found else _GIVEN_DERIVATIVES)
    if not (is_wanted and is_cheap and fit.has_profile):
        return None
    return Deferred(partial(profile_formula, fit, covariance, bounds))
