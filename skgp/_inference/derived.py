"""A formula of the parameters, with its standard error and its interval."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _operators as op
from .._engine.forms import Form
from ..expression import Expression, Primitive
from ..expression._names import IDENTIFIER, brief
from .jacobian import norms
from .parameters import Parameters

MAX_LENGTH = 10_000
MAX_CONSTANTS = 200
_ROOM_FOR_QUOTES = 20
_N_RADII = 48
_N_TURNS = 24
# In standard errors: what stands for no limit while a formula is evaluated.
_FAR = 1e150
_NAME = re.compile(
    rf"""[0-9.]++(?:[eE][-+]?[0-9]++)?|"(?:[^"\\]|\\.)*+"
    |(?P<name>(?>{IDENTIFIER}))(?:(?P<bracket>\s*+\[)|(?P<call>\s*+\())?""",
    re.VERBOSE,
)


class Estimate(NamedTuple):
    """A formula of the constants at the best fit, with its standard error and its interval."""

    value: float
    standard_error: float
    low: float
    high: float


def estimated(
    parameters: Parameters, text: str, coverage: float, primitives: tuple[Primitive, ...] = ()
) -> Estimate:
    """The error is the delta method's, and the interval follows the parameters' profiles."""
    covariance = parameters.covariance
    assert covariance is not None
    form, places = _read(text, parameters.names, primitives)
    best = parameters.best[places]
    ((value,),), (gradient,) = form.linearised(np.zeros((1, 0)), best[None], range(len(places)))
    gradient = gradient[:, 0]
    if not np.isfinite(value):
        raise ValueError(f"{brief(text)} has no finite value at the fitted constants.")
    if not covariance.is_estimable(gradient, places):
        return Estimate(float(value), np.inf, -np.inf, np.inf)

    errors = norms(covariance.factor[places])
    correlations = covariance.correlations(places)
    effects = gradient * errors
    unit = float(norms(effects)) or 1.0
    error = unit * np.sqrt(max(effects / unit @ correlations @ effects / unit, 0.0))
    root = covariance.quantile(coverage, places, np.nan_to_num(effects / unit))
    if covariance.undetermined[places].any() or not errors.any():
        # Such as the product of two constants of which neither is known.
        return Estimate(float(value), float(error), value - root * error, value + root * error)

    def at_roots(roots: np.ndarray) -> np.ndarray:
        columns = zip(places, errors, roots.T, strict=True)
        values = np.column_stack([parameters.on_profile(*column) for column in columns])
        return np.clip(values, best - _FAR * errors, best + _FAR * errors)

    low, high = _extremes(form, at_roots, correlations, root)
    low, high = (
        end if abs(end - value) < 1e-3 * _FAR**0.1 * error or not error else np.inf * (end - value)
        for end in (low, high)
    )
    return Estimate(float(value), float(error), float(low), float(high))


def _extremes(
    form: Form, at_roots: Callable[[np.ndarray], np.ndarray], correlations: np.ndarray, root: float
) -> tuple[float, float]:
    """The range of a formula over the constants that the data allows.

    Measured by the root of its profile, each constant is Gaussian, so those make an ellipsoid. Rays
    run from its centre, and turn to where the formula changes most. For linear constants this is
    the profile interval itself, and for their ratio Fieller's.
    """
    X = np.zeros((1, 0))
    n = len(correlations)
    offsets = 1e-4 * np.vstack([np.eye(n), -np.eye(n)])
    ends = np.array([np.inf, -np.inf])
    tips = np.zeros((2, n))

    def follow(rays: np.ndarray) -> np.ndarray:
        """Up to where the formula has no value, or a pole. Returns the last good points."""
        points = np.linspace(0, 1, _N_RADII)[:, None] * rays[:, None]
        values = at_roots(points.reshape(-1, n))
        nodes = [
            np.broadcast_to(node, (len(values), 1)).reshape(len(rays), -1)
            for node in form.at_nodes(X, values)
        ]
        is_past = np.zeros(nodes[-1].shape, bool)
        for code, children in zip(form.formula.codes, form.children, strict=True):
            if code in (op.DIV, op.LOG):
                is_past |= np.sign(nodes[children[-1]]) != np.sign(nodes[children[-1]][:, :1])
        n_good = np.logical_and.accumulate(~is_past & ~np.isnan(nodes[-1]), axis=1).sum(axis=1)
        for ray, (outputs, count) in enumerate(zip(nodes[-1], n_good, strict=True)):
            reached = outputs[:count]
            if count < _N_RADII:
                reached = np.append(
                    reached, _at_edge(form, *values[ray * _N_RADII + count - 1 :][:2])
                )
            ends[:] = min(ends[0], reached.min()), max(ends[1], reached.max())
        return points[np.arange(len(rays)), n_good - 1]

    follow(root * np.vstack([correlations, -correlations]))
    for turn in range(_N_TURNS * (n > 1)):
        around = at_roots((tips[:, None] + offsets).reshape(-1, n))
        up, down = form.outputs(X, around).reshape(2, 2, n).swapaxes(0, 1)
        gradients = np.nan_to_num(up - down) * [[-1], [1]]
        gradients /= np.maximum(norms(gradients), 1e-300)[:, None]
        gradients /= np.sqrt(np.maximum((gradients @ correlations * gradients).sum(axis=1), 1e-30))[
            :, None
        ]
        # Turning only part of the way keeps a ray from swinging to and fro.
        aims = gradients if not turn else aims + (gradients - aims) * 2 / (turn + 3)  # type: ignore[has-type] # noqa: F821
        aims /= np.sqrt(np.maximum((aims @ correlations * aims).sum(axis=1), 1e-30))[:, None]
        before = tips
        tips = follow(root * aims @ correlations)
        if np.abs(tips - before).max() < 1e-4:
            break
    return ends[0], ends[1]


def _at_edge(form: Form, inside: np.ndarray, outside: np.ndarray) -> float:
    """The formula's limit where it ends between two points: infinite if it does not settle."""
    X = np.zeros((1, 0))
    outputs = []
    watched = [
        children[-1]
        for code, children in zip(form.formula.codes, form.children, strict=True)
        if code in (op.DIV, op.LOG)
    ]
    for _ in range(4):
        values = inside + np.linspace(0, 1, 257)[:, None] * (outside - inside)
        nodes = [np.broadcast_to(node, (257, 1))[:, 0] for node in form.at_nodes(X, values)]
        is_good = ~np.isnan(nodes[-1])
        for node in watched:
            is_good &= np.sign(nodes[node]) == np.sign(nodes[node][0])
        last = min(np.logical_and.accumulate(is_good).sum(), 256) - 1
        inside, outside = values[last : last + 2]
        outputs.append(nodes[-1][max(last - 1, 0)])
    earlier = outputs[1] - outputs[0]
    later = outputs[3] - outputs[2]
    return np.inf * later if abs(later) > abs(earlier) / 4 else outputs[-1]


def _read(
    text: str, names: list[str], primitives: tuple[Primitive, ...]
) -> tuple[Form, np.ndarray]:
    """The text as a form without features, and the places of its constants among ``names``."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise ValueError(
            f"estimate takes a formula of the constants, as text of up to {MAX_LENGTH:,} "
            f"characters. Got {brief(text)}."
        )
    known = {name: j for j, name in enumerate(names)}
    pieces = []
    used = dict[str, int]()
    end = 0
    while match := _NAME.search(text, end):
        name = match["name"]
        stop = match.end()
        if match["bracket"]:
            name, stop = _with_label(text, name, stop, known)
        if not name or match["call"] or (name not in known and name in ("pi", "π", "e")):
            pieces.append(text[end:stop])
        elif name in known:
            used[name] = known[name]
            pieces += [text[end : match.start()], json.dumps(name) if match["bracket"] else name]
        else:
            alike = [other for other in names if other.startswith(name.partition("[")[0] + "[")]
            raise ValueError(
                f"estimate does not know the constant {brief(name)}. "
                f"{'By label, it is' if alike else 'The constants are'} {brief(alike or names)}."
            )
        end = stop
    if not 0 < len(used) <= MAX_CONSTANTS:
        raise ValueError(
            f"estimate needs a formula of 1 to {MAX_CONSTANTS} of the constants {brief(names)}, "
            f"but {brief(text)} has {len(used)}."
        )
    parsed = Expression.parse("".join([*pieces, text[end:]]), list(used), primitives=primitives)
    codes = parsed._postfix(tuple(used), parsed._formula.primitives)[0].tolist()
    formula = parsed._formula._replace(codes=[max(c, op.CONST) for c in codes], feature_names=())
    form = Form(formula, [max(~code, -1) for code in codes], tuple(used), is_strict=True)
    return form, np.array(list(used.values()))


def _with_label(text: str, symbol: str, start: int, known: dict[str, int]) -> tuple[str, int]:
    """The longest name that fits, and where it ends. A label may be in quotes, or hold brackets."""
    reach = start + max(map(len, known), default=0) + _ROOM_FOR_QUOTES
    stops = [found.end() for found in re.compile("]").finditer(text, start, reach)]
    for stop in reversed(stops):
        label = text[start : stop - 1]
        for spelling in (label, label.strip(), label.strip()[1:-1] * (label.strip()[:1] in "'\"")):
            if f"{symbol}[{spelling}]" in known:
                return f"{symbol}[{spelling}]", stop
    stop = stops[0] if stops else len(text)
    return f"{symbol}[{text[start:stop]}", stop
