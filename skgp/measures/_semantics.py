"""Measures that compare outputs: the diversity of a population, and the redundancy of programs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skgp import _operators as op
from skgp.expression import Expression, Primitive
from skgp.expression._evaluate import apply, evaluate
from skgp.expression._table import Table

# Outputs are compared without these bits, which leaves 30. With many more left, rounding errors
# would carry one of a table's rows across a boundary.
_DROPPED_BITS = 22
_VALUES_AT_ONCE = 1 << 21
_FEWEST_ROWS_AT_ONCE = 16
# These read labels or gaps. Each counts as one piece with its arguments.
_READERS = {op.IS_MISSING, op.FILL, op.IN, op.LOOKUP}


def diversity(outputs: ArrayLike) -> float:
    """The share of distinct output vectors in a population.

    Two are equal if they agree on every row to 30 bits, or about nine significant digits. Those
    that are not finite throughout form one class.

    Parameters
    ----------
    outputs : array-like of shape (n_individuals, n_rows)
        The predictions of each individual.

    Returns
    -------
    float
        From ``1 / n_individuals``, if all are equal, to 1.

    Examples
    --------
    >>> from skgp.measures import diversity
    >>> diversity([[1, 2], [1, 2], [2, 1], [0, 0]])
    0.75
    """
    table = check_array(outputs, dtype=np.float64, ensure_all_finite=False, input_name="outputs")
    return diversity_of([table])


def diversity_of(batches: Iterable[np.ndarray]) -> float:
    """`diversity` without validation, of a population that comes some individuals at a time."""
    classes = []
    for outputs in batches:
        digests = _rounded(outputs) @ _multipliers(outputs.shape[1])
        classes.append(np.where(np.isfinite(outputs).all(axis=1), digests, -1))
    everyone = np.concatenate(classes)
    return len(np.unique(everyone)) / len(everyone)


def redundancy(expressions: Expression | Sequence[Expression], X: ArrayLike) -> float:
    """The share of a formula's nodes that do not affect its outputs on some rows.

    They are the nodes that go when each subtree that is constant on `X` becomes a number, and
    each node whose outputs equal a descendant's gives way to it. Outputs are equal as in
    :func:`diversity`.

    Parameters
    ----------
    expressions : Expression or sequence of Expression
        A formula, or several, such as a ``population_``. Their nodes are then counted together.
    X : array-like of shape (n_samples, n_features)
        The rows, as ``predict`` takes them.

    Returns
    -------
    float
        From 0 to below 1.

    Examples
    --------
    >>> from skgp import Expression
    >>> from skgp.measures import redundancy
    >>> redundancy(Expression.parse("a + (b - b)", ["a", "b"]), [[1, 2], [3, 5], [4, 1]])
    0.8
    """
    several = [expressions] if isinstance(expressions, Expression) else expressions
    several = list(several) if isinstance(several, Iterable) else []
    if not several or not all(isinstance(expression, Expression) for expression in several):
        raise ValueError(
            f"expressions must be an Expression or a sequence of them, got {expressions!r:.80}."
        )
    table = Table(X)
    counts = np.zeros(2)
    for expression in several:
        formula = expression._formula
        rows = table.matrix_for(formula)
        if not len(rows):
            raise ValueError("X must have at least one row.")
        trees = [(expression._codes, expression._consts)]
        counts += count_nodes(trees, rows, formula.primitives, formula.stand_ins)
    return float(counts[0] / counts[1])


def count_nodes(
    trees: Iterable[tuple[np.ndarray, np.ndarray]],
    X: np.ndarray,
    primitives: Sequence[Primitive],
    stand_ins: Mapping[int, float] | None,
) -> tuple[int, int]:
    """The redundant nodes of some postfix trees, and all their nodes."""
    subtrees = _Subtrees()
    roots = [subtrees.add(*tree) for tree in trees]
    digests, is_constant = subtrees.digests(X, primitives, stand_ins)
    needed = subtrees.needed_sizes(digests, is_constant)
    n_nodes = sum(subtrees.sizes[root] for root in roots)
    return n_nodes - int(needed[roots].sum()), n_nodes


def _rounded(values: np.ndarray) -> np.ndarray:
    """As whole numbers. Adding zero turns -0.0 into 0.0."""
    bits = (values + 0.0).view(np.int64)
    bits += 1 << (_DROPPED_BITS - 1)
    bits >>= _DROPPED_BITS
    return bits


def _multipliers(n_rows: int) -> np.ndarray:
    """Of a multilinear hash, modulo 2**64."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, n_rows) | 1


@dataclass
class _Subtrees:
    """The distinct subtrees of some trees, numbered with children first. Relatives share most."""

    numbers: dict[tuple[object, ...], int] = field(default_factory=dict)
    children: list[tuple[int, ...]] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    # Where each first stands: the numbers of its tree's nodes, and the span of its descendants.
    places: list[tuple[list[int], int, int]] = field(default_factory=list)
    constants: dict[int, float] = field(default_factory=dict)
    # Features and readers, as trees.
    pieces: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # The other nodes, by depth and code.
    groups: dict[tuple[int, int], list[int]] = field(default_factory=lambda: defaultdict(list))
    _lengths: list[int] = field(default_factory=list)

    def add(self, codes: np.ndarray, consts: np.ndarray) -> int:
        """Return the number of the root."""
        arities = {code: op.arity(code) for code in set(codes.tolist())}
        numbers = self.numbers
        nodes: list[int] = []
        stack: list[int] = []
        for code, const in zip(codes.tolist(), consts.tolist(), strict=True):
            first = len(stack) - arities[code]
            key = code, const, *stack[first:]
            number = numbers.get(key)
            if number is None:
                number = numbers[key] = self._enter(codes, consts, nodes, tuple(stack[first:]))
            stack[first:] = (number,)
            nodes.append(number)
        return stack[0]

    def _enter(
        self, codes: np.ndarray, consts: np.ndarray, before: list[int], children: tuple[int, ...]
    ) -> int:
        number = len(self.sizes)
        end = len(before)
        code = codes.item(end)
        size = int(code != op.ENTRY)
        length = 1
        depth = 0
        for child in children:
            size += self.sizes[child]
            length += self._lengths[child]
            depth = max(depth, self.depths[child] + 1)
        start = end + 1 - length
        if code == op.CONST:
            self.constants[number] = consts.item(end)
        elif code < 0 or code in _READERS:
            self.pieces[number] = codes[start : end + 1], consts[start : end + 1]
            children = ()
            start = end
        elif code not in (op.LABEL, op.ENTRY):
            self.groups[depth, code].append(number)
        self.children.append(children)
        self.sizes.append(size)
        self._lengths.append(length)
        self.depths.append(depth)
        self.places.append((before, start, end))
        return number

    def digests(
        self, X: np.ndarray, primitives: Sequence[Primitive], stand_ins: Mapping[int, float] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A hash of each subtree's outputs, and whether they are constant."""
        n = len(self.sizes)
        steps = [
            (code, np.array(group), np.array([self.children[number] for number in group]).T)
            for (_, code), group in sorted(self.groups.items())
        ]
        multipliers = _multipliers(len(X))
        digests = np.zeros(n, np.int64)
        length = min(len(X), max(_FEWEST_ROWS_AT_ONCE, _VALUES_AT_ONCE // n))
        table = np.zeros((n, length))
        table[list(self.constants)] = np.array([*self.constants.values()])[:, None]
        for start in range(0, len(X), length):
            rows = X[start : start + length]
            values = table[:, : len(rows)]
            for number, piece in self.pieces.items():
                values[number] = evaluate(*piece, rows, stand_ins=stand_ins)
            for code, group, children in steps:
                arguments = [values[side].ravel() for side in children]
                values[group] = apply(code, arguments, primitives).reshape(len(group), -1)
            if not start:
                of_constants = _rounded(values[:, 0]) * multipliers.sum()
            digests += _rounded(values) @ multipliers[start : start + length]
        return digests, digests == of_constants

    def needed_sizes(self, digests: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
        """The nodes that are left of each subtree."""
        _, firsts, classes = np.unique(digests, return_index=True, return_inverse=True)
        kinds = firsts[classes].tolist()
        needed: list[int] = []
        for number, constant in enumerate(is_constant.tolist()):
            children = self.children[number]
            if constant or not children:
                needed.append(1 if constant else self.sizes[number])
                continue
            size = 1 + sum([needed[child] for child in children])
            if (kind := kinds[number]) < number:
                nodes, start, end = self.places[number]
                size = min([size, *[needed[d] for d in nodes[start:end] if kinds[d] == kind]])
            needed.append(size)
        return np.array(needed)
