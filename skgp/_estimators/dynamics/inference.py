"""Errors, intervals and the summary, from a fitted model's record."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.stats import norm, t
from sklearn.utils import Bunch

from ..._engine.trees import Tree
from ..._search.dynamics.system import System
from ..._search.noise import Scatter
from ...expression import Expression
from ...expression._names import spell
from ..core.deferred import settled
from ..uncertainty.page import Block, Summary
from ..uncertainty.summary import _rounded
from .forecast import Record

_VERDICTS = {
    "exact": "These equations follow the data exactly.",
    "law": "These equations leave only noise.",
    "undecided": "These equations leave only noise, but the data does not rule out others.",
    "approximation": "These equations are an approximation: they leave a pattern, or are long.",
    "none": "No change of the states was found.",
}


def quantile(record: Record, coverage: float) -> float:
    """The half-width of an interval, in standard errors."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a fraction between 0 and 1, not {coverage!r:.80}.")
    level = (1 + coverage) / 2
    n_spare = record["n_values"] - record["n_fitted"]
    if record["is_noise_known"]:
        return float(norm.ppf(level))
    return float(t.ppf(level, n_spare)) if n_spare > 0 else np.inf


def standard_errors(record: Record) -> np.ndarray:
    errors = np.linalg.norm(record["factor"], axis=1)
    errors[record["undetermined"] | np.isnan(errors)] = np.inf
    return np.where(record["is_known"], 0.0, errors)


def intervals(record: Record, coverage: float) -> dict[str, tuple[float, float]]:
    reach = quantile(record, coverage)
    found = {}
    for j, error in enumerate(standard_errors(record)):
        if not record["is_known"][j]:
            sides = [_distance(trace, reach) for trace in settled(record["profiles"]).get(j, ())]
            below, above = sides or [reach * error] * 2
            centre = record["optimum"][j]
            found[record["names"][j]] = float(centre - below), float(centre + above)
    return found


def _distance(trace: np.ndarray, reach: float) -> float:
    roots, distances = trace[:, np.isfinite(trace[1])]
    if reach <= roots[-1]:
        return float(PchipInterpolator(roots, distances)(reach))
    if np.isinf(trace[1, -1]):
        return np.inf
    slope = (distances[-1] - distances[-2]) / (roots[-1] - roots[-2])
    return float(distances[-1] + slope * (reach - roots[-1]))


def estimated(record: Record, text: str, coverage: float) -> Bunch:
    names = tuple(record["names"])
    values = record["values"]
    for name in sorted((name for name in names if "[" in name), key=len, reverse=True):
        if name in text:
            stand_in = f"_{names.index(name)}_"
            text = text.replace(name, stand_in)
            names = tuple(stand_in if other == name else other for other in names)
    formula = System((Tree(*Expression.parse(text, names)._postfix(names, ())),), len(names), ())
    nudges = 1e-5 * np.where(values == 0, 1.0, np.abs(values))
    copies = values[:, None] + np.hstack([np.diag(nudges), -np.diag(nudges), 0 * nudges[:, None]])
    results = formula.rates_at(copies, ())[0] + np.zeros(copies.shape[1])
    slopes = (results[: len(names)] - results[len(names) : -1]) / (2 * nudges)
    value = float(results[-1])
    error = float(np.linalg.norm(slopes @ record["factor"]))
    if np.isnan(error) or slopes[record["undetermined"]].any():
        error = np.inf
    width = quantile(record, coverage) * error
    return Bunch(value=value, standard_error=error, low=value - width, high=value + width)


def noise_at(record: Record, states: np.ndarray) -> np.ndarray:
    """The standard deviation of a measurement of each of these states."""
    sizes = [Scatter(*own).sizes(x) for own, x in zip(record["scatters"], states.T, strict=False)]
    return np.column_stack(sizes) * record["deviations"][: states.shape[1]]


def summarised(record: Record, equations: dict[str, Expression], verdict: str) -> Summary:
    time = spell(record["layout"]["names"][record["layout"]["time"]])
    lines = [f"d({spell(state)})/d({time}) = {rate}" for state, rate in equations.items()]
    rows = zip(record["names"], record["values"], standard_errors(record), strict=True)
    table = [(name, *_rounded(value, error)) for name, value, error in rows if error]
    tables: list[Block] = [[("constant", "value", "standard error"), *table]] * bool(table)
    return Summary.of(lines, [*tables, *_notes(record), *doubts(record)], [_VERDICTS[verdict]])


def doubts(record: Record) -> Iterator[str]:
    if not record["has_converged"]:
        yield (
            "The fit did not reach a minimum, so its constants are unreliable. The equations may "
            "have more constants than the data can determine."
        )
    for state, is_open in zip(record["states"], record["open_states"], strict=True):
        if is_open:
            yield (
                f"The data does not determine the hidden state {state!r}: other values of it fit "
                "as well. Give its value in start, or fix a constant that trades against it."
            )


def _notes(record: Record) -> Iterator[str]:
    n_spare = record["n_values"] - record["n_fitted"]
    counts = f"{record['n_values']:,} values and {n_spare:,} degrees of freedom"
    if record["is_noise_known"]:
        yield f"Noise: as given in sigma, with {counts}."
    else:
        levels = []
        for j, state in enumerate(record["states"][: record["n_measured"]]):
            scatter = Scatter(*record["scatters"][j])
            deviation = record["deviations"][j]
            level = {
                "constant": f"{deviation:.3g}",
                "relative": f"{100 * deviation / scatter.top:.3g}%",
                "power": f"up to {deviation * (1 + scatter.floor):.3g}",
            }
            levels.append(f"{level[scatter.kind]} for {spell(state)}")
        yield f"Noise: a standard deviation of {'; '.join(levels)}, from {counts}."
    if record["is_found"]:
        yield "The errors take the form of the equations as known."
    if record["is_in_pieces"]:
        yield (
            "The system magnifies a change of its start over 10,000 times, so each run is followed "
            "in pieces that join. A forecast goes on from the last."
        )
