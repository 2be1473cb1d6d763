"""Profile likelihood: how much worse the best fit gets while one parameter is held aside.

A trace has steps, in standard errors, and the root of the deviance that each adds, which is the
step itself if the formula is linear. See Bates and Watts, "Nonlinear Regression Analysis and Its
Applications".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from .._engine.rows import Rows
from .covariance import Covariance
from .descent import converge
from .jacobian import norms
from .linearised import LinearisedFit

_MAX_ROUNDS = 16
_MAX_GROWTH = 6.0
_SHORTEST = 0.03
# Beside the root for 95%, a bent trace gets points at these multiples of it, and this near.
_GOALS = np.array([1.0, 1.7, 0.5])
_NEAR = np.array([0.05, 0.2, 0.3])
# A trace is straight, or hardly bent, if the root and the step differ by less than these shares.
_STRAIGHT = 0.003
_BENT = 0.05
# A trace has levelled off if a long step adds less than this share to the root.
_LEVEL = 0.003
_STEEP = 1.5


class Traces(NamedTuple):
    """Of some parameters. The others go by parameter, then down and up, then by point."""

    places: np.ndarray
    steps: np.ndarray
    roots: np.ndarray
    # Whether nothing bounds the parameter on that side.
    is_open: np.ndarray


class Surface(NamedTuple):
    """The deviance as a function of all the values. It goes by trial, and then by block."""

    best: np.ndarray
    bounds: np.ndarray
    # The block of each value, or -1 for one that stays.
    blocks: np.ndarray
    deviances: Callable[[np.ndarray], np.ndarray]
    # From starts and a mask of the values to hold, to the values at the minimum.
    minimised: Callable[[np.ndarray, np.ndarray], np.ndarray]


def profile_formula(fit: LinearisedFit, covariance: Covariance, bounds: np.ndarray) -> list[Traces]:
    """The weights are held. The parameters of many labels move at once, while shared ones stay."""
    form = fit.form
    span = fit.span
    rows = fit.rows
    if fit.noise.variance.power:
        rows = Rows(rows.X, rows.y, fit.noise.weights(rows.weights, fit.outputs))
    tolerance = 1e-6 * 20 / max(20, len(rows))

    def minimised(starts: np.ndarray, held: np.ndarray) -> np.ndarray:
        settings = {"held": held, "bounds": bounds, "tolerance": tolerance}
        return converge(form, rows, starts, fit.profiled_loss, n_steps=40, **settings).values  # type: ignore[arg-type]

    def surface(row_blocks: np.ndarray, blocks: np.ndarray) -> Surface:
        def deviances(values: np.ndarray) -> np.ndarray:
            outputs = form.outputs(rows.X, values)
            terms = fit.deviances(outputs)
            sums = np.array([np.bincount(row_blocks, row, blocks.max() + 1) for row in terms])
            return np.where(np.isnan(sums), np.inf, sums)

        return Surface(fit.values, bounds, blocks, deviances, minimised)

    root = covariance.quantile(0.95)
    is_open = span.undetermined
    is_local = span.blocks >= 0 if span.n_local else np.zeros(len(is_open), bool)
    found = []
    if len(places := np.flatnonzero(~is_local & ~is_open)):
        whole = surface(np.zeros(len(rows), np.intp), np.zeros(len(is_open), np.intp))
        found.append(traced(whole, places[:, None], span.to_basis, covariance.factor, root))
    if span.n_local:
        by_block = surface(span.row_blocks, span.blocks)
        local = np.flatnonzero(is_local).reshape(span.n_local, -1)
        factor = np.where(is_open[:, None], 0.0, covariance.factor[:, -span.n_local :])
        found.append(traced(by_block, local, span.to_basis[:, span.n_shared :], factor, root))
    return found


def traced(
    surface: Surface, places: np.ndarray, to_basis: np.ndarray, factor: np.ndarray, root: float
) -> Traces:
    """Each row of ``places`` has a parameter of each block. A trial takes it down, or up.

    ``to_basis`` is a factor of the inverse of the surface's curvature, and ``factor`` one of the
    covariance. The traces are most exact near ``root``.
    """
    best, bounds, blocks, deviances, minimised = surface
    signs = np.tile([[-1.0], [1.0]], (len(places), 1))
    places = np.repeat(places, 2, axis=0)
    errors = signs * norms(factor)[places]
    plain = norms(to_basis)
    axes = to_basis / np.where(plain > 0, plain, 1.0)[:, None]
    # A sandwich widens an error, and the profile's scale with it.
    scales = np.abs(errors) / plain[places]
    paths = np.array([(to_basis * axes[moved[blocks]]).sum(axis=1) for moved in places])
    paths = np.nan_to_num(paths * (signs * scales)[:, blocks])
    held = np.tile(blocks < 0, (len(places), 1))
    np.put_along_axis(held, places, True, axis=1)
    room = (bounds[1 * (signs > 0), places] - best[places]) / errors

    least = deviances(best[None])
    trace = _Trace(room, np.abs(errors) > 0)
    anchors = np.tile(best, (len(places), 1))
    # Beyond zero may lie a pole and another valley, so a first step goes only halfway there.
    halfway = -best[places] / errors / 2
    longest = np.where(halfway > 0, np.maximum(halfway, _SHORTEST), np.inf)
    for _ in range(_MAX_ROUNDS):
        steps, goals = trace.next_steps(root)
        steps = np.minimum(steps, longest)
        longest = longest + np.inf
        if not len(at := np.flatnonzero(np.isfinite(steps).any(axis=1))):
            break
        ahead = best + np.nan_to_num(steps)[at][:, blocks] * paths[at]
        starts = np.clip([ahead, np.where(held[at], ahead, anchors[at])], *bounds)
        reached, from_anchors = map(deviances, starts)
        values = np.where((from_anchors < reached)[:, blocks], *starts[::-1])
        is_straight = np.abs(np.sqrt(reached - least) / scales[at] / steps[at] - 1) < _STRAIGHT
        if (is_bent := (~is_straight & np.isfinite(steps[at])).any(axis=1)).any():
            values[is_bent] = minimised(values[is_bent], held[at[is_bent]])
            reached[is_bent] = deviances(values[is_bent])
        roots = np.full(steps.shape, np.nan)
        roots[at] = np.sqrt(np.maximum(reached - least, 0.0)) / scales[at]
        trace.add(steps, roots)
        is_inside = ((roots < goals * (1 + _NEAR[0])) & (steps > 0))[at][:, blocks]
        anchors[at] = np.where(is_inside, values, anchors[at])
        paths[at] = np.where(is_inside, (values - best) / steps[at][:, blocks], paths[at])

    def by_parameter(table: np.ndarray) -> np.ndarray:
        paired = table.reshape(-1, 2, *table.shape[1:]).swapaxes(1, 2)
        return paired.reshape(-1, *paired.shape[2:])

    return Traces(
        places[::2].ravel(), *map(by_parameter, (trace.steps, trace.roots, trace.is_open))
    )


class _Trace:
    """Points so far, as (trials, blocks, points). A root is inf where the formula is undefined."""

    def __init__(self, room: np.ndarray, is_wanted: np.ndarray) -> None:
        self.room = room
        self.is_wanted = is_wanted
        self.is_open = ~(room > 0)
        self.steps, self.roots = np.zeros((2, *room.shape, 1))
        self._goals = np.zeros(room.shape)

    def add(self, steps: np.ndarray, roots: np.ndarray) -> None:
        last, reached = self._pick(np.nan_to_num(self.steps).argmax(axis=-1))
        is_level = (steps > 2 * last) & (np.abs(roots - reached) < _LEVEL * roots + 1e-6)
        is_far = (steps >= self.room) | (steps > 1e6) | (is_level & (last > 0))
        self.is_open |= is_far & (roots < self._goals)
        # A fit from afar may have missed the valley. A point far above a nearer one is tried anew.
        is_inside = (roots < self._goals)[..., None] & (steps[..., None] < self.steps)
        is_steep = self.roots / self.steps > _STEEP * (roots / steps)[..., None]
        is_doubted = is_inside & is_steep & np.isfinite(self.roots)
        self.steps[is_doubted] = self.roots[is_doubted] = np.nan
        self.steps = np.dstack([self.steps, steps])
        self.roots = np.dstack([self.roots, np.where(np.isnan(steps), np.nan, roots)])

    def next_steps(self, root: float) -> tuple[np.ndarray, np.ndarray]:
        """NaN where a trace is complete; and the roots that the steps aim at."""
        is_met = (np.abs(self.roots[..., None] / (root * _GOALS) - 1) < _NEAR).any(axis=-2)
        highest = np.nanmax(self.roots, axis=-1, keepdims=True)
        is_bent = (np.abs(self.roots / self.steps - 1) > _BENT).any(axis=-1, keepdims=True)
        is_met |= ~is_bent & (highest > (1 - _BENT) * root)
        is_met |= self.is_open[..., None] & (root * _GOALS > highest)
        self._goals = goals = root * _GOALS[is_met.argmin(axis=-1)]

        beyond = np.where(self.roots >= goals[..., None], self.steps, np.inf)
        wall = beyond.min(axis=-1)
        low, under = self._pick(np.where(self.steps < wall[..., None], self.steps, -1).argmax(-1))
        over = self._pick(beyond.argmin(axis=-1))[1]
        # The root over the step is nearly linear in the root, even where the trace levels off.
        ratio = np.where(low > 0, under / low, 1.0)
        between = goals / (ratio + (over / wall - ratio) * (goals - under) / (over - under))
        between = np.where(np.isfinite(between), between, (low + wall) / 2)
        between = np.clip(between, low + (wall - low) / 10, wall - (wall - low) / 10)
        onward = goals / np.fmax(1 + (ratio - 1) * goals / under, 1e-9)
        onward = np.where(
            low > 0, np.clip(onward, 1.05 * low, np.fmax(_MAX_GROWTH * low, goals)), goals
        )
        steps = np.minimum(np.where(np.isfinite(wall), between, onward), self.room)
        is_done = is_met.all(axis=-1) | ~self.is_wanted | (wall - low < 1e-3 * low)
        return np.where(is_done, np.nan, steps), goals

    def _pick(self, points: np.ndarray) -> list[np.ndarray]:
        both = self.steps, self.roots
        return [np.take_along_axis(table, points[..., None], -1)[..., 0] for table in both]


def steps_at(traces: list[Traces], place: int, roots: np.ndarray) -> np.ndarray:
    """A parameter's steps at these signed roots, which are infinite where nothing bounds it."""
    for places, *tables in traces:
        if len(at := np.flatnonzero(places == place)):
            down, up = zip(*(table[at[0]] for table in tables), strict=True)
            return np.where(roots < 0, -_side(np.abs(roots), *down), _side(np.abs(roots), *up))
    return roots


def _side(wanted: np.ndarray, steps: np.ndarray, roots: np.ndarray, is_open: bool) -> np.ndarray:
    order = np.argsort(steps)[: np.isfinite(steps).sum()]
    steps = steps[order]
    roots = roots[order]
    wall = steps[np.isinf(roots)].min(initial=np.inf)
    is_rising = np.append(True, roots[1:] > np.maximum.accumulate(roots)[:-1]) & (steps < wall)
    steps = steps[is_rising]
    roots = roots[is_rising]
    if len(steps) == 1:
        return np.where(wanted > 0, np.inf if is_open else np.minimum(wanted, wall), 0.0)
    ratios = np.append(1.0, roots[1:] / steps[1:])
    rate = (ratios[-1] - ratios[-2]) / (roots[-1] - roots[-2])
    near = np.minimum(wanted, roots[-1])
    within = PchipInterpolator(roots, ratios)(near) if len(roots) > 2 else 1 + rate * near
    beyond = np.maximum(wanted / np.maximum(ratios[-1] + rate * (wanted - near), 0.0), steps[-1])
    beyond = np.inf if is_open else np.minimum(beyond, wall)
    return np.where(wanted > roots[-1], beyond, wanted / within)
