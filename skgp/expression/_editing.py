"""Taking a formula apart, putting one together, and drawing one at random."""

from collections.abc import Iterable
from operator import index as as_index

import numpy as np

from skgp import _operators as op
from skgp.expression._formula import MAX_NODES, Formula
from skgp.expression._primitive import Primitive, by_name
from skgp.expression._recode import recoded

# The share of random leaves that are constants, as in a search.
_P_CONSTANT = 0.25


def subtree(formula: Formula, index: int) -> Formula:
    nodes = _nodes_of_subtree(formula, index)
    return _with_nodes(formula, formula.codes[nodes], formula.consts[nodes])


def replaced(formula: Formula, index: int, graft: Formula) -> Formula:
    nodes = _nodes_of_subtree(formula, index)
    added = [primitive for primitive in graft.primitives if primitive not in formula.primitives]
    primitives = tuple(by_name([*formula.primitives, *added]).values())
    new_codes, new_consts = recoded(graft, formula.feature_names, primitives, None)
    codes = formula.codes.copy()
    consts = formula.consts.copy()
    codes[nodes] = new_codes.tolist()
    consts[nodes] = new_consts.tolist()
    return _with_nodes(formula._replace(primitives=primitives), codes, consts)


def random_formula(
    feature_names: tuple[str, ...],
    function_set: Iterable[str | Primitive],
    max_depth: int,
    const_range: tuple[float, float] | None,
    rng: np.random.Generator,
) -> Formula:
    """Koza's grow method."""
    items = list(function_set)
    primitives = tuple(by_name(item for item in items if isinstance(item, Primitive)).values())
    names = [item for item in items if not isinstance(item, Primitive)]
    if not items or not all(name in op.CODES for name in names):
        raise ValueError(
            f"`function_set` must list primitives, or some of {', '.join(op.CODES)}. "
            f"Got {function_set!r:.200}."
        )
    if as_index(max_depth) < 0 or not feature_names:
        raise ValueError("A random formula needs a feature, and a `max_depth` of at least 0.")
    functions = [op.CODES[name] for name in names]
    functions += [op.primitive_code(i, primitive.arity) for i, primitive in enumerate(primitives)]
    codes: list[int] = []
    consts: list[float] = []
    depths = [0]
    while depths:
        depth = depths.pop()
        value = 0.0
        if depth < max_depth and rng.random() < 0.5:
            code = functions[rng.integers(len(functions))]
            depths += [depth + 1] * op.arity(code)
        elif const_range is not None and rng.random() < _P_CONSTANT:
            code = op.CONST
            value = float(rng.uniform(*const_range))
        else:
            code = ~int(rng.integers(len(feature_names)))
        codes.append(code)
        consts.append(value)
        if len(codes) > MAX_NODES:
            raise ValueError(f"The random formula passed {MAX_NODES:,} nodes. Lower `max_depth`.")
    return Formula(codes[::-1], consts[::-1], [0] * len(codes), feature_names, primitives)


def _nodes_of_subtree(formula: Formula, index: int) -> slice:
    codes = formula.codes
    if not {op.LABEL, op.IS_MISSING, op.FILL, op.LOOKUP}.isdisjoint(codes):
        raise ValueError("A formula with categories or gaps cannot be taken apart.")
    if not -len(codes) <= as_index(index) < len(codes):
        raise IndexError(f"There is no node {index} in a formula of {len(codes)} nodes.")
    start = root = as_index(index) % len(codes)
    missing = op.arity(codes[root])
    while missing:
        start -= 1
        missing += op.arity(codes[start]) - 1
    return slice(start, root + 1)


def _with_nodes(formula: Formula, codes: list[int], consts: list[float]) -> Formula:
    """What training showed of the guards and the limits does not hold for another tree."""
    return formula._replace(
        codes=codes, consts=consts, guards=[0] * len(codes), guards_known=False, limits=None
    )
