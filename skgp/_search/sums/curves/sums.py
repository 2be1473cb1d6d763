"""The known curves as weighted sums, with starting values for their inner constants."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from .... import _operators as op
from ...._curves import CURVES, Curve
from ...._engine.forms import Form
from ...._engine.rows import Rows
from ...._engine.trees import Tree
from ...._inference.periodogram import strongest_waves
from ....expression._evaluate import evaluate
from ....expression._parse import parse
from ..models import Models, Skeleton, arguments_of, summands_of
from ..multistart import Multistart
from ..points import ONE

# In a parsed curve the features come first, and then the constants.
_N_FEATURES = 2


class StartScale(NamedTuple):
    """A start is a draw of this kind from a feature, to a power."""

    kind: str
    feature: int = 0
    power: float = 1.0
    is_signed: bool = False


_SCALES = {
    "1": StartScale("number"),
    "±1": StartScale("signed number", is_signed=True),
    "x": StartScale("size"),
    "z": StartScale("size", 1),
    "±x": StartScale("shift", is_signed=True),
    "√x": StartScale("size", power=0.5),
    "1/x": StartScale("size", power=-1.0),
    "dx": StartScale("width"),
    "1/dx": StartScale("width", power=-1.0),
    "at": StartScale("place", is_signed=True),
    "at_z": StartScale("place", 1, is_signed=True),
    "frequency": StartScale("frequency"),
    "phase": StartScale("phase", is_signed=True),
}


@dataclass(frozen=True, eq=False)
class CurveSum:
    """By node of its terms, a number is ``consts * constants[holds]**powers``, or else fixed."""

    curve: Curve
    # The usual formula, over the features 0 and 1.
    form: Form
    # The inner constants, by name.
    scales: dict[str, StartScale]
    skeleton: Skeleton
    holds: np.ndarray
    powers: np.ndarray

    @classmethod
    def of(cls, curve: Curve) -> Self:
        names = curve.constants
        parsed = parse(curve.formula, ("x", "z", *names), {})
        whole = Tree(np.array(parsed.codes, np.int32), np.array(parsed.consts))
        groups = np.maximum(~whole.codes - _N_FEATURES, -1)
        formula = parsed._replace(
            codes=np.where(groups < 0, whole.codes, op.CONST).tolist(), feature_names=("x", "z")
        )
        pairs = (entry.split(":") for entry in curve.inner.split())
        scales = {name: _SCALES[scale] for name, scale in pairs}
        inner = [names.index(name) + _N_FEATURES for name in scales]
        summands = summands_of(whole)
        terms = [_folded(_without_weight(s), inner) for s in summands if _varies(s)]
        tables = [np.array(term).T for term in terms]
        trees = [Tree(codes.astype(np.int32), consts) for codes, consts, *_ in tables]
        *_, holds, powers = np.hstack(tables)
        form = Form(formula, groups.tolist(), names, is_strict=True)
        skeleton = Skeleton(trees, len(terms) < len(summands))
        return cls(curve, form, scales, skeleton, holds.astype(np.int64), powers)

    @property
    def codes(self) -> set[int]:
        """Its operators. Whoever may subtract may negate."""
        used = Tree.joined(*self.skeleton.terms).codes.tolist()
        return {op.SUB if code == op.NEG else code for code in used if code >= 0}

    def inner_constants(self, terms: Sequence[Tree]) -> np.ndarray:
        """Those that give these terms. NaN for one that would have the wrong sign."""
        nodes = [self.holds.tolist().index(place) for place in range(len(self.scales))]
        ratios = Tree.joined(*terms).consts[nodes] / Tree.joined(*self.skeleton.terms).consts[nodes]
        is_signed = np.array([scale.is_signed for scale in self.scales.values()], bool)
        return np.where(is_signed | (ratios > 0), ratios, np.nan) ** (1 / self.powers[nodes])


@cache
def curve_sums() -> tuple[CurveSum, ...]:
    """One for each distinct family of functions."""
    return tuple(CurveSum.of(curve) for curve in CURVES.values() if not curve.same_as)


class CurveBatch:
    """Some curves, each ``n_copies`` times in a row, over the features 0 and 1."""

    def __init__(self, sums: Sequence[CurveSum], n_copies: int) -> None:
        self.sums = sums
        self.n_copies = n_copies
        self.scales = [scale for curve in sums for scale in curve.scales.values()]
        # Each curve's first row among the scales.
        firsts = np.cumsum([0, *(len(curve.scales) for curve in sums)])[:-1]
        holds = np.concatenate([curve.holds for curve in sums])
        rows = holds + firsts.repeat([len(curve.holds) for curve in sums])
        self._copies = copies = Multistart([curve.skeleton for curve in sums], holds >= 0, n_copies)
        self._places = rows[copies.sources], copies.starts
        self._powers = np.concatenate([curve.powers for curve in sums])[copies.sources]

    def models(self, constants: np.ndarray, features: Sequence[int] = (0, 1)) -> Models:
        """``constants`` has a row for each of ``scales``, and a column for each copy."""
        return self._copies.filled(constants[self._places] ** self._powers, features)

    def started(self, rows: Rows, features: Sequence[int], rng: np.random.Generator) -> Models:
        """With constants that are drawn to suit the rows."""
        constants = np.empty((len(self.scales), self.n_copies))
        for scale in dict.fromkeys(self.scales):
            places = [place for place, other in enumerate(self.scales) if other == scale]
            x = rows.X[:, features[scale.feature]]
            drawn = _drawn(scale.kind, x, rows.centred, (len(places), self.n_copies), rng)
            constants[places] = drawn**scale.power
        return self.models(constants, features)


def _drawn(
    kind: str, x: np.ndarray, y: np.ndarray, shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    def factor(low: float, high: float) -> np.ndarray:
        return 10 ** rng.uniform(low, high, shape)

    def either(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
        return np.where(rng.random(shape) < 0.5, first, second)

    extent = np.ptp(x) or 1.0
    match kind:
        case "number":
            return factor(-0.5, 0.7)
        case "signed number":
            return either(-1.0, 1.0) * factor(-0.7, 0.6)
        case "size":
            return rng.choice(np.abs(x[x != 0]) if x.any() else [1.0], shape) * factor(-0.8, 0.8)
        case "width":
            return extent * factor(-1.7, 0.2)
        case "shift":  # Added or subtracted, it puts zero beside the rows.
            gap = extent * factor(-1.5, 0.7)
            return either(-1.0, 1.0) * np.where(
                rng.random(shape) < 0.8, x.min() - gap, x.max() + gap
            )
        case "place":  # Half lie where y stands out, as at a peak.
            unusual = x[np.argsort(np.abs(y - np.median(y)))[-max(len(x) // 10, 2) :]]
            places = either(rng.choice(x, shape), rng.choice(unusual, shape))
            return places + extent * rng.normal(0, 0.02, shape)
        case "frequency":
            peaks = strongest_waves(x, y, 2, len(x) // 2)
            radians = rng.choice(np.append(peaks[:1].repeat(2), [*peaks, 1.5 * np.pi]), shape)
            return radians * factor(-0.01, 0.01) / extent
    return rng.uniform(0, np.pi, shape)


def _varies(tree: Tree) -> bool:
    return bool(((tree.codes < 0) & (tree.codes >= -_N_FEATURES)).any())


def _without_weight(term: Tree) -> Tree:
    """Without the factors that hold no feature."""
    code = term.codes[-1]
    if code not in (op.MUL, op.DIV, op.NEG):
        return term
    arguments = arguments_of(term)
    kept = [_without_weight(argument) for argument in arguments if _varies(argument)]
    if code == op.DIV and not _varies(arguments[0]):
        kept.insert(0, ONE)
    return kept[0] if len(kept) == 1 else Tree.joined(*kept, Tree.node(code))


def _folded(tree: Tree, inner: list[int]) -> list[tuple[int, float, int, float]]:
    """By node: its code, its number, the inner constant that it holds, and that one's power."""
    if _varies(tree):
        below = [node for argument in arguments_of(tree) for node in _folded(argument, inner)]
        return [*below, (int(tree.codes[-1]), 0.0, -1, 0.0)]
    held = (~tree.codes[tree.codes < 0]).tolist()
    at_one, at_two = evaluate(*tree, np.outer([1.0, 2.0], np.ones(max(held, default=0) + 1)))
    return [(op.CONST, at_one, inner.index(held[0]) if held else -1, np.log2(at_two / at_one))]
