"""The slow path, for trees that may hold users' own functions."""

from collections.abc import Sequence

import numpy as np

from .. import _operators as op
from .._kernels.intervals import bound
from ..expression import Primitive
from ..expression._evaluate import apply, evaluate
from .trees import Tree


def bounded_outputs(
    tree: Tree, X: np.ndarray, box: np.ndarray | None, primitives: Sequence[Primitive]
) -> np.ndarray:
    """A tree's outputs, or NaN if it has no finite interval over ``box``."""
    if box is None:
        return evaluate(*tree, X, tuple(primitives))
    values: list[np.ndarray] = []
    bounds: list[np.ndarray] = []
    for code, const in zip(tree.codes.tolist(), tree.consts.tolist(), strict=True):
        first = len(values) - op.arity(code)
        if code < 0:
            value = X[:, ~code]
            ends = box[~code]
        elif code == op.CONST:
            value = np.full(len(X), const)
            ends = np.array([const, const])
        else:
            value = apply(code, values[first:], tuple(primitives))
            ends = np.empty(2)
            if code < op.FIRST_PRIMITIVE:
                bound(code, bounds[first], bounds[-1], ends)
            else:
                ends[:] = _interval(primitives[op.primitive_index(code)], bounds[first:], value)
        if not np.isfinite(ends).all():
            return np.full(len(X), np.nan)
        values[first:] = [value]
        bounds[first:] = [ends]
    return values[0]


def _interval(
    primitive: Primitive, arguments: list[np.ndarray], value: np.ndarray
) -> tuple[float, float]:
    if primitive.interval is None:
        return value.min(), value.max()
    try:
        low, high = primitive.interval(*map(tuple, arguments))
        return float(low), float(high)
    except OverflowError:
        return -np.inf, np.inf
    except Exception as error:
        raise ValueError(
            f"The interval of the primitive {primitive.name!r} must take a (low, high) pair per "
            f"argument and return one, but it ended in {error!r}."
        ) from error
