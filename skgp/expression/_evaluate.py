"""The value of a tree in plain NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skgp import _operators as op
from skgp.expression._categories import lookup_spans, reader_of
from skgp.expression._formula import GUARDS
from skgp.expression._primitive import Primitive

_MAX_CHUNK = 16_384
_MAX_LIVE_VALUES = 1 << 22

_OPERATORS = {code: operator.function for code, operator in op.OPERATORS.items()}


def apply(
    code: int, arguments: Sequence[np.ndarray], primitives: Sequence[Primitive] = ()
) -> np.ndarray:
    """Return the raw value of one operator node."""
    with np.errstate(all="ignore"):
        if code >= op.FIRST_PRIMITIVE:
            return primitives[op.primitive_index(code)]._call(arguments, len(arguments[0]))
        return np.asarray(_OPERATORS[code](*arguments))


def fold(code: int, arguments: Sequence[float]) -> float:
    """Return the value that `evaluate` gives a built-in operator on constants."""
    with np.errstate(all="ignore"):
        return float(_OPERATORS[code](*arguments))


def evaluate(
    codes: ArrayLike,
    consts: ArrayLike,
    X: np.ndarray,
    primitives: Sequence[Primitive] = (),
    *,
    fired: np.ndarray | None = None,
    stand_ins: Mapping[int, float] | None = None,
) -> np.ndarray:
    """Return the raw values of a tree, which may be non-finite, on a validated float64 array.

    If ``fired`` is given, the bits of the guards that act at each node are set in it.
    ``stand_ins`` has, by column, what NaN counts as outside ``fill`` and ``is_missing``.
    """
    codes, consts = np.asarray(codes), np.asarray(consts, dtype=np.float64)
    code_list, const_list = codes.tolist(), consts.tolist()
    nodes: Sequence[int] = range(len(codes))
    if op.LOOKUP in code_list:
        # The node of the typical value stands for the whole table, so no chunk visits an entry.
        for first, last in lookup_spans(codes):
            const_list[first + 1] = consts[first + 1 : last]
        nodes = np.flatnonzero(codes != op.ENTRY).tolist()
    values = np.empty(len(X))
    step = _chunk_rows(codes)
    with np.errstate(all="ignore"):
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            values[rows] = _evaluate_chunk(
                nodes, code_list, const_list, X[rows], primitives, fired, stand_ins or {}
            )
    return values


def _chunk_rows(codes: np.ndarray) -> int:
    """Return how many rows to take at once, so that the stack and the columns stay small."""
    if len(codes) * _MAX_CHUNK <= _MAX_LIVE_VALUES:
        return _MAX_CHUNK
    # Leaves less binary nodes: at least the height of the stack, whatever the primitives.
    growth = 1 - np.append(op.by_code("arity", 0), 1)[codes.clip(op.CONST, op.FIRST_PRIMITIVE)]
    live = int(np.cumsum(growth).max()) + len(np.unique(codes[codes < 0]))
    return min(max(_MAX_LIVE_VALUES // live, 64), _MAX_CHUNK)


def _evaluate_chunk(
    nodes: Sequence[int],
    codes: list[int],
    consts: list[Any],
    X: np.ndarray,
    primitives: Sequence[Primitive],
    fired: np.ndarray | None,
    stand_ins: Mapping[int, float],
) -> Any:
    columns: dict[tuple[int, bool], np.ndarray] = {}
    stack: list[Any] = []
    indices: list[float] = []
    for position in nodes:
        code = codes[position]
        if code < 0:
            fills = ~code in stand_ins and reader_of(codes, position) is None
            if (code, fills) not in columns:
                column = np.ascontiguousarray(X[:, ~code])
                columns[code, fills] = (
                    _OPERATORS[op.FILL](column, stand_ins[~code]) if fills else column
                )
            stack.append(columns[code, fills])
        elif code == op.LABEL:
            indices.append(consts[position])
        elif code == op.IN:
            stack[-1] = is_among(stack[-1], indices)
            indices.clear()
        elif code == op.CONST:
            stack.append(consts[position])
        elif code < op.FIRST_PRIMITIVE:
            if fired is not None and code in GUARDS:
                fired[position] |= _acting_guards(op.OPERATORS[code], stack)
            if op.arity(code) == 2:
                right = stack.pop()
                stack[-1] = _OPERATORS[code](stack[-1], right)
            else:
                stack[-1] = _OPERATORS[code](stack[-1])
        else:
            first = -op.arity(code)
            stack[first:] = [primitives[op.primitive_index(code)]._call(stack[first:], len(X))]
    return stack[0]


def is_among(column: np.ndarray, indices: list[float]) -> np.ndarray:
    """As the ``LABEL`` nodes and their ``IN``, at a byte for each row and label."""
    found = column == indices[0]
    for index in indices[1:]:
        found |= column == index
    return found.astype(np.float64)


def _acting_guards(operator: op.Operator, stack: list[Any]) -> int:
    first, last = stack[-operator.arity], stack[-1]
    if operator.domain == "clamp":
        outside = np.abs(first) > 1
    else:  # -0.0 counts, unless zero has its own guard: its negative powers are -inf.
        outside = first < 0 if operator.guards & op.ZERO else np.signbit(first) & (first <= 0)
    return operator.guards & (op.ZERO * bool(np.any(last == 0)) | op.DOMAIN * bool(np.any(outside)))
