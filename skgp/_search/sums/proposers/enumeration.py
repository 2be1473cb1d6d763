"""Every form of a few steps from one or two features, with starting numbers drawn from the data.

The idea is that of Bartlett, Desmond and Ferreira's *Exhaustive Symbolic Regression*. Here each
step brings the constants that make it free of units, so that far fewer forms are distinct.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ..models import Models, Skeleton
from ..multistart import Multistart

# The most steps, by the number of features; and the most inner constants.
MAX_STEPS = {1: 4, 2: 3}
MAX_CONSTANTS = 3
_POWERS = "power", "reciprocal", "square", "root"


class Extension(NamedTuple):
    # In postfix. The arguments are u and v, and the constants c and d.
    words: str
    # The steps after which it would say nothing that another form does not, with no more steps.
    not_after: tuple[str, ...] = ()
    size: int = 1

    @property
    def n_constants(self) -> int:
        return sum(word in ("c", "d") for word in self.words.split())


# A shift may put zero among the rows for some steps that follow it, and must not for the others.
_SHIFTS = "centre", "margin"
STEPS = {
    "centre": Extension("u c add", _SHIFTS),
    "margin": Extension("u c add", _SHIFTS),
    "power": Extension("u c pow", (*_POWERS, "exp", "centre")),
    "reciprocal": Extension("1 u div", ("power", "reciprocal", "quotient", "exp", "centre")),
    "square": Extension("u square", ("power", "reciprocal", "root", "exp", "margin")),
    "root": Extension("u sqrt", ("power", "reciprocal", "square", "exp", "centre")),
    "log": Extension("u log", (*_POWERS, "exp", "centre")),
    "exp": Extension("c u mul exp", ("log", *_SHIFTS)),
    "wave": Extension("c u mul d add sin", _SHIFTS, size=2),
    "sum": Extension("u c v mul add", _SHIFTS),
    "product": Extension("u v mul", ("reciprocal", "margin")),
    "quotient": Extension("u v div", ("reciprocal",)),
}


class SmallForm(NamedTuple):
    """A step, on earlier forms of the list. A feature has its number for an argument."""

    step: str
    arguments: tuple[int, ...]
    size: int
    n_constants: int


class Enumeration:
    """The forms go by size, and within a size by step."""

    def __init__(self, codes: frozenset[int], n_features: int) -> None:
        self.n_features = n_features
        self.forms = [SmallForm("feature", (j,), 0, 0) for j in range(n_features)]
        # Values at arbitrary points and constants, which tell forms of one constant or none apart.
        values = list(np.random.default_rng(0).uniform(1.1, 1.9, (n_features, 4)))
        seen = {(False, 0, *np.round(row / row[0], 9)) for row in values}
        steps = [name for name, step in STEPS.items() if _operators(step) <= codes]
        for size, name in product(range(1, MAX_STEPS[n_features] + 1), steps):
            for form in list(self._made_by(name, size)):
                row = _applied(name, [values[a] for a in form.arguments], 0.7310586, 0.0)
                key = name == "margin", form.n_constants, *np.round(row / row[0], 9)
                if form.n_constants > 1 or not (key in seen or set(key[2:]) == {1.0}):
                    seen.add(key)
                    values.append(row)
                    self.forms.append(form)

    def _made_by(self, name: str, size: int) -> Iterator[SmallForm]:
        step = STEPS[name]
        forms = self.forms
        by_size: dict[int, list[int]] = {}
        for index, form in enumerate(forms):
            if form.step not in step.not_after:
                by_size.setdefault(form.size, []).append(index)
        left = size - step.size
        choices: list[tuple[int, ...]] = [(u,) for u in by_size.get(left, ())]
        if "v" in step.words.split():
            halves = ((by_size.get(n, ()), by_size.get(left - n, ())) for n in range(left + 1))
            choices = [
                (u, v) for us, vs in halves for u in us for v in vs if self._join(name, u, v)
            ]
        for arguments in choices:
            n_constants = step.n_constants + sum(forms[a].n_constants for a in arguments)
            # The weights of the outermost sum are no inner constants.
            if n_constants - (name == "sum") <= MAX_CONSTANTS:
                yield SmallForm(name, arguments, size, n_constants)

    def _join(self, name: str, u: int, v: int) -> bool:
        """Whether no other form says the same."""
        first = self.forms[u]
        second = self.forms[v]
        if name == "quotient":
            is_a_product = second.step in ("power", "exp", "quotient") or first.step == "quotient"
            return not is_a_product and first.step != "margin" and second.step != "centre"
        if name == "product" and (
            "quotient" in (first.step, second.step) or first.step == second.step == "exp"
        ):
            return False
        return u < v or (u == v and first.n_constants > 0)

    def drawn(self, X: np.ndarray, n_starts: int, rng: np.random.Generator) -> np.ndarray:
        """For each form, the two constants of its last step at each start. They suit these rows."""
        forms = self.forms
        n_inner = sum(form.size < forms[-1].size for form in forms)
        values = np.empty((max(n_inner, self.n_features), n_starts, len(X)))
        values[: self.n_features] = X.T[:, None]
        constants = np.zeros((len(forms), 2, n_starts))
        stop = self.n_features
        for (name, _), group in groupby(forms[stop:], lambda form: (form.step, form.size)):
            places = np.array([form.arguments for form in group]).T
            start = stop
            stop += places.shape[1]
            if stop > n_inner and (name in _SHIFTS or not STEPS[name].n_constants):
                continue
            # A second argument is at its next start, or it would equal a first of the same form.
            arguments = [np.roll(values[a], -place, axis=1) for place, a in enumerate(places)]
            c = constants[start:stop, 0] = _constant(name, arguments, rng)
            d = constants[start:stop, 1] = rng.uniform(0, np.pi, c.shape)
            if stop <= n_inner:
                values[start:stop] = _applied(name, arguments, c[..., None], d[..., None])
        return np.where(np.isfinite(constants), constants, 1.0)

    def terms(self, index: int, lag: int = 0) -> list[list[tuple[int, float, int, int]]]:
        """The summands. A node has its code, its number, and the row and lag of its constant."""
        form = self.forms[index]
        if form.step != "sum":
            return [self._nodes(index, lag)]
        return [term for at, a in enumerate(form.arguments) for term in self.terms(a, lag + at)]

    def _nodes(self, index: int, lag: int) -> list[tuple[int, float, int, int]]:
        step, arguments, *_ = self.forms[index]
        if step == "feature":
            return [(~arguments[0], 0.0, -1, 0)]
        nodes = []
        for word in STEPS[step].words.split():
            if word in ("u", "v"):
                nodes += self._nodes(arguments[word == "v"], lag + (word == "v"))
            elif word in ("c", "d"):
                nodes.append((op.CONST, 1.0, 2 * index + (word == "d"), lag))
            else:
                nodes.append((op.CODES.get(word, op.CONST), float(word == "1"), -1, 0))
        return nodes

    @property
    def outermost(self) -> list[int]:
        """A last shift is the work of the intercept."""
        return [index for index, form in enumerate(self.forms) if form.step not in _SHIFTS]


class FormBatch:
    """Some forms as sums with an intercept, each ``n_starts`` times in a row."""

    def __init__(self, enumeration: Enumeration, indices: Sequence[int], n_starts: int) -> None:
        tables = [[np.array(term).T for term in enumeration.terms(index)] for index in indices]
        skeletons = [
            Skeleton([Tree(codes.astype(np.int32), consts) for codes, consts, *_ in terms], True)
            for terms in tables
        ]
        *_, rows, lags = np.hstack([term for terms in tables for term in terms]).astype(np.int32)
        self._copies = copies = Multistart(skeletons, rows >= 0, n_starts)
        starts = (copies.starts + lags[copies.sources]) % n_starts
        self._places = rows[copies.sources] * n_starts + starts

    def models(self, constants: np.ndarray, features: Sequence[int]) -> Models:
        return self._copies.filled(constants.take(self._places), features)


@lru_cache(8)
def enumeration(codes: frozenset[int], n_features: int) -> Enumeration:
    with np.errstate(all="ignore"):
        return Enumeration(codes, n_features)


def _operators(step: Extension) -> set[int]:
    return {op.CODES.get(word, op.CONST) for word in step.words.split() if word not in ("u", "v")}


def _applied(
    name: str, arguments: list[np.ndarray], c: np.ndarray | float, d: np.ndarray | float
) -> np.ndarray:
    leaves = {"u": arguments[0], "v": arguments[-1], "c": c, "d": d, "1": 1.0}
    stack = []
    for word in STEPS[name].words.split():
        if word in leaves:
            stack.append(leaves[word])
        else:
            operator = op.OPERATORS[op.CODES[word]]
            stack[-operator.arity :] = [operator.function(*stack[-operator.arity :])]
    return np.asarray(stack[0])


def _constant(name: str, arguments: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """For each form and start. The arguments have their values on some rows along the last axis."""
    u = arguments[0]
    shape = u.shape[:2]

    def factor(low: float, high: float) -> np.ndarray:
        return 10 ** rng.uniform(low, high, shape)

    def sign(p_positive: float) -> np.ndarray:
        return np.where(rng.random(shape) < p_positive, 1.0, -1.0)

    def on_a_row(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, rng.integers(u.shape[2], size=(*shape, 1)), 2)[..., 0]

    match name:
        case "power":
            return sign(0.6) * factor(-0.7, 0.6)
        case "exp":  # Of the order of one over the gap between two rows.
            gap = np.abs(on_a_row(u) - on_a_row(u)) + 0.03 * np.ptp(u, axis=2)
            return sign(0.35) * factor(-0.6, 0.6) / gap
        case "wave":
            return factor(0.3, 1.3) / np.ptp(u, axis=2)
        case "sum":
            return sign(0.75) * factor(-0.7, 0.7) * np.abs(on_a_row(u) / on_a_row(arguments[1]))
        case "centre":
            among = -on_a_row(u) * factor(-1e-3, 1e-3)
            return np.where(sign(0.65) > 0, among, _constant("margin", arguments, rng))
        case "margin":
            low = u.min(axis=2)
            high = u.max(axis=2)
            gap = (high - low) * factor(-2.0, 0.7)
            beside = np.where(sign(0.7) > 0, gap - low, -gap - high)
            return np.where(
                (low * high >= 0) & (sign(0.5) > 0), on_a_row(u) * factor(-1, 1), beside
            )
    return np.zeros(shape)
