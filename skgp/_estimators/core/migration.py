"""From what formats 2 and 3 kept of a fit, which were dicts, to a ``FittedModel``."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from ..._inference.calibration import Calibration, LogNormal, SigmaCurve
from ..._inference.covariance import Covariance
from ..._inference.model import Diagnostics, FittedModel, StoredForm, Verdict
from ..._inference.noise.correlation import AR1, Correlation, Exchangeable
from ..._inference.noise.model import NoiseModel
from ..._inference.noise.outliers import Outliers
from ..._inference.noise.variance import VarianceFunction
from ..._inference.parameters import Equivalent, Parameters
from ..._inference.profiles import Traces
from ..._inference.stored import family_named
from ..._inference.tests_of_fit import ROWS, FitTest, FitTests

State = Any

_CORRELATIONS: dict[str, Correlation] = {"serial": AR1(np.nan), "replicates": Exchangeable()}
_CALIBRATION = {"box", "count_unit", "floor", "scores", "upper_scores", "shift", "sides"}
_CALIBRATION |= {"local_factors", "forecast_factor", "optimism"}
_FORECAST = {"layout", "states", "n_measured", "rates", "n_variables", "is_by_run", "sizes"}
_FORECAST |= {"magnitudes", "runs", "n_parameters", "open_states", "is_in_pieces", "is_vector"}
# A profile of a system is drawn again through so many points, which keeps its intervals.
_N_POINTS = 2_000


def with_fitted_models(state: State) -> State:
    """For the estimator itself, and for each entry that ``select`` can take."""
    if "_record_" in state:
        return _of_system(state)
    probabilities = np.array([rival["probability"] for rival in state.get("rivals_", [])])

    def migrated(attributes: State) -> State:
        if "_uncertainty_" not in attributes:
            return attributes
        attributes = dict(attributes)
        model = _of_formula(attributes.pop("_uncertainty_"), attributes.get("noise_"))
        if word := attributes.get("verdict_"):
            # The rivals that its intervals span, if it is undecided.
            rivals = tuple(np.flatnonzero(probabilities >= probabilities.max() / 10).tolist())
            model = replace(model, verdict=Verdict(word, word, rivals))
        return attributes | {"_fitted_": model}

    if "entries" in (checkpoint := state.get("_checkpoint", {})):
        entries = list(map(migrated, checkpoint["entries"]))
        state = state | {"_checkpoint": checkpoint | {"entries": entries}}
    return migrated(state)


def _of_formula(old: State, weighting: str | None) -> FittedModel:
    """Format 2 knew least squares alone, and kept neither profiles nor likelihoods."""
    form = StoredForm(
        old["text"], old.get("symbols", old["names"]), old.get("by_label", {}), old["nodes"]
    )
    pairs = zip(old.get("twins", []), old.get("twin_bounds", []), strict=True)
    parameters = Parameters(
        names=old["names"],
        values=old["values"],
        best=old.get("best", old["values"]),
        bounds=old.get("bounds"),
        covariance=_covariance(old) if "factor" in old else None,
        profiles=old.get("traces") and [Traces(**traces) for traces in old["traces"]],
        equivalents=[Equivalent(np.array([*twin.values()]), bounds) for twin, bounds in pairs],
    )
    if "factor" not in old:
        unknown = Diagnostics(0, 0, 0, 0, False, True, {})
        return FittedModel(parameters, unknown, {}, {}, form, is_found=old["is_found"])
    log_likelihood, n_parameters = old.get("likelihood", (None, 0))
    diagnostics = Diagnostics(
        n_rows=old["n_rows"],
        n_seen=old["n_seen"],
        n_copies=old.get("n_copies", 0),
        df=old["freedom"],
        is_exact=old["is_exact"],
        has_converged=old["has_converged"],
        tests=_tests(old),
        explained=old.get("explained", np.nan),
        log_likelihood=log_likelihood,
        n_parameters=n_parameters,
    )
    curve = old.get("noise_curve")
    least = old.get("least_centre")
    calibration = Calibration(
        sigma_curve=curve and SigmaCurve(**curve),
        log_normal=None if least is None else LogNormal(old["level"], least),
        **{name: old[name] for name in _CALIBRATION & old.keys()},
    )
    noise = _noise(old)
    weightings = {"y": weighting or noise.kind}
    return FittedModel(
        parameters, diagnostics, {"y": noise}, weightings, form, calibration, old["is_found"]
    )


def _covariance(old: State) -> Covariance:
    return Covariance(
        factor=old["factor"],
        undetermined=old["undetermined"],
        df=old.get("t_freedom", np.inf if old["noise"] == "known" else old["freedom"]),
        lengths=old["lengths"],
        null_space=old["blind"],
        n_local=old.get("n_local", 0),
        blocks=old.get("blocks", np.empty(0, np.intp)),
        other_errors=old.get("independent_errors", old.get("dependent_errors")),
        allows_for_correlation=bool(old.get("dependence")),
    )


def _noise(old: State) -> NoiseModel:
    of_format_2 = old.get("level", np.nan), float(old["noise"] == "relative")
    scale, *variance = old.get("shown_noise", of_format_2)
    # Only the first few were kept, and only those are shown.
    unseen = 0, old["n_outliers"] - len(old["outliers"])
    outliers = Outliers(np.pad(old["outliers"], unseen), np.pad(old["distances"], unseen))
    return NoiseModel(
        family=family_named(old.get("family", "gaussian")),
        variance=VarianceFunction(*variance),
        correlation=_CORRELATIONS.get(old.get("dependence", "")),
        outliers=outliers if old["n_outliers"] else None,
        scale=scale,
        has_sigma=old["noise"] == "known",
        is_scale_known=old.get("is_scale_known", old["noise"] == "known"),
        dispersion=old.get("chi_squared", old.get("dispersion", np.nan)),
    )


def _tests(old: State) -> FitTests:
    of_format_2 = {"smoother": {"chance": 0.0, "along": old["pattern"]}}
    tests = {
        kind: FitTest(
            p_value=test["chance"],
            along=test.get("along", ROWS),
            statistic=test.get("ratio", test.get("correlation", test.get("period", np.nan))),
            df=test.get("freedoms", (0, 0)),
            gaussian_p_value=test.get("gaussian_chance", np.nan),
        )
        for kind, test in old.get("tests", {} if old["pattern"] is None else of_format_2).items()
    }
    if old.get("is_misfit"):
        tests["sigma"] = FitTest(0.0, statistic=old["chi_squared"])
    return tests


def _of_system(state: State) -> State:
    old = state["_record_"]
    df = old["n_values"] - old["n_fitted"]
    is_known = old["is_noise_known"]
    factor = np.nan_to_num(old["factor"], posinf=0.0, neginf=0.0)
    covariance = Covariance(
        factor=factor,
        undetermined=old["undetermined"] | ~np.isfinite(old["factor"]).all(1) & ~old["is_known"],
        df=np.inf if is_known else df,
        lengths=np.ones(len(factor)),
        null_space=np.empty((len(factor), 0)),
        n_local=0,
        blocks=np.empty(0, np.intp),
    )
    profiles = [
        _traces(place, sides, covariance.standard_errors[place])
        for place, sides in old["profiles"].items()
    ]
    bounds = np.where(old["is_known"], old["optimum"], [[-np.inf], [np.inf]])
    measured = old["states"][: old["n_measured"]]
    noises = {
        name: NoiseModel(variance=VarianceFunction(*variance), scale=scale, has_sigma=is_known)
        for name, variance, scale in zip(measured, old["scatters"], old["deviations"], strict=False)
    }
    of_noise = sum(1 + 2 * (noise.kind == "power") for noise in noises.values())
    diagnostics = Diagnostics(
        n_rows=old["n_values"],
        n_seen=old["n_values"],
        n_copies=0,
        df=df,
        is_exact=state["verdict_"] == "exact",
        has_converged=old["has_converged"],
        tests={},
        log_likelihood=old["log_likelihood"],
        n_parameters=old["n_fitted"],
        n_noise_parameters=0 if is_known else of_noise,
    )
    model = FittedModel(
        Parameters(
            old["names"], old["values"], old["optimum"], bounds, covariance, profiles or None
        ),
        diagnostics,
        noises,
        {name: noise.kind for name, noise in noises.items()},
        is_found=old["is_found"],
        verdict=Verdict(state["verdict_"], state["verdict_"], ()),
    )
    record: State = {name: old[name] for name in _FORECAST} | {"rivals": []}
    record["duration"] = max(run["end"]["time"] - run["anchors"][0]["time"] for run in old["runs"])
    record["n_times"] = old["n_values"] // (old["n_measured"] * len(old["runs"]))
    return state | {"_record_": record, "_fitted_": model}


def _traces(place: int, sides: list[np.ndarray], error: float) -> Traces:
    """A side was a row of roots and one of distances, of which the last was infinite if open."""
    steps, roots = np.zeros((2, 1, 2, _N_POINTS))
    for side, trace in enumerate(sides):
        known_roots, distances = trace[:, np.isfinite(trace[1])]
        if len(distances) > 1:
            roots[0, side] = np.linspace(0, known_roots[-1], _N_POINTS)
            steps[0, side] = PchipInterpolator(known_roots, distances)(roots[0, side]) / error
    is_open = np.array([[np.isinf(trace[1, -1]) for trace in sides]])
    return Traces(np.array([place]), steps, roots, is_open)
