"""A description as it is stored: its form in plain data, and what older ones lack."""

from typing import Any

import numpy as np

from ..._engine.forms import ByLabel, Form
from ...expression import Expression

Description = dict[str, Any]

# What holds for least squares on independent rows, unless a description says otherwise.
PLAIN: Description = {
    "family": "gaussian",
    "by_label": {},
    "n_local": 0,
    "blocks": np.empty(0, np.intp),
    "n_copies": 0,
    "tests": {},
    "dependence": None,
    "traces": None,
    "is_misfit": False,
    "noise_curve": None,
    "scores": np.empty((2, 0)),
    # Of lopsided noise: the median score, and the size of those below and above it.
    "shift": 0.0,
    "sides": (1.0, 1.0),
    "local_factors": None,
    "forecast_factor": 1.0,
    # Under noise that multiplies, the smallest prediction that an interval is put around.
    "least_centre": None,
    # For a target that is never negative: the lowest prediction, and the lowest target.
    "floor": None,
}


def plain_form(form: Form) -> Description:
    # In the order that an expression has them.
    primitives = sorted(form.formula.called_primitives().values(), key=lambda own: own.name)
    formula = form.formula.with_primitives(primitives)
    return {
        "text": str(form),
        "names": list(form.names),
        "symbols": list(form.symbols),
        "by_label": {symbol: tuple(own[:2]) for symbol, own in form.by_label.items()},
        "values": np.array(form.values),
        "nodes": {
            "codes": np.array(formula.codes),
            "consts": np.array(formula.consts),
            "guards": np.array(formula.guards),
            "groups": np.array(form.groups),
        },
    }


def form_of(found: Description, expression: Expression) -> Form:
    """It is for use with explicit values, and holds none by label."""
    lists: dict[str, Any] = {key: nodes.tolist() for key, nodes in found["nodes"].items()}
    groups = lists.pop("groups")
    by_label = {symbol: ByLabel(*own, ()) for symbol, own in found["by_label"].items()}  # type: ignore[call-arg]
    # Where a given formula has no value, a guard's stand-in gets no finite interval.
    is_strict = not found["is_found"]
    formula = expression._formula._replace(**lists)
    return Form(formula, groups, tuple(found["symbols"]), is_strict, by_label)


def migrated(found: Description) -> Description:
    """Format 2 knew least squares alone, and kept neither profiles nor likelihoods."""
    if "family" in found:
        return found
    new = PLAIN | found | {"symbols": found["names"], "best": found["values"], "is_old": True}
    if "factor" in found:
        is_known = found["noise"] == "known"
        scatter = (1.0 * (found["noise"] == "relative"), 0.0, 1.0)
        new |= {"scatter": scatter, "shown_noise": (found["level"], *scatter)}
        new |= {"t_freedom": np.inf if is_known else found["freedom"]}
        if found["pattern"] is not None:
            new["tests"] = {"smoother": {"chance": 0.0, "along": found["pattern"]}}
    return new
