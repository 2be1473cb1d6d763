"""The terms of a fitted sum, read off its formula."""

from math import inf, log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ... import _operators as op
from ..._engine.trees import CLIPPING_NODES, Tree
from ...expression import Expression
from ..core.results import Vocabulary, formulas_in
from ..inputs.data import checked_features


class TermsMixin:
    """For the estimators whose formula is a sum, inside any link and clipping."""

    @property
    def terms_(self) -> list[Any]:
        """The weighted terms as :class:`~skgp.Expression`, with any constant last.

        With more than two classes, such a list for each class.
        """
        terms = self._terms()
        return terms if len(terms) > 1 else terms[0]

    def predict_terms(self, X: ArrayLike) -> Any:
        """Evaluate each of ``terms_``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_terms)
            A row sums to the prediction before any link, clipping and limits: its logarithm
            under a loss with a log link, and the log-odds of a classifier. A term that
            overflows is NaN. With more than two classes, a list with an array for each.

        Examples
        --------
        >>> from skgp import SymbolicRegressor
        >>> X, y = [[1], [2], [3], [4], [5]], [3, 5, 7, 9, 11]
        >>> model = SymbolicRegressor(random_state=0).fit(X, y)
        >>> model.terms_
        [<Expression 2*x0>, <Expression 1>]
        >>> model.predict_terms([[10]])
        array([[20.,  1.]])
        """
        sums = self._terms()
        features = checked_features(self, X, reset=False)
        values = [np.column_stack([term._predict(features) for term in terms]) for terms in sums]
        return values if len(values) > 1 else values[0]

    def _terms(self: Any) -> list[list[Expression]]:
        check_is_fitted(self)
        vocabulary = self.population_._vocabulary
        return [terms_of(formula, vocabulary) for formula in formulas_in(self._model)]


class Shell(NamedTuple):
    """What is around the sum of a formula."""

    # The last node of the sum, or of the mean itself if the sum is only its logarithm.
    root: int
    needs_logarithm: bool
    # Of the sum, if the formula is clipped or has limits.
    limits: tuple[float, float] | None


def shell_of(expression: Expression, vocabulary: Vocabulary) -> Shell:
    codes = expression._formula.codes
    is_logarithmic = vocabulary.is_logarithmic
    limits = None if codes == [op.CONST] else vocabulary.limits
    root = len(codes) - 1 - CLIPPING_NODES * (limits is not None)
    limits = limits or expression.limits
    if is_logarithmic and limits is not None:
        low, high = (log(limit) if limit > 0 else -inf for limit in limits)
        limits = low, high
    is_exponential = is_logarithmic and codes[root] == op.EXP
    return Shell(root - is_exponential, is_logarithmic and not is_exponential, limits)


def terms_of(expression: Expression, vocabulary: Vocabulary) -> list[Expression]:
    formula = expression._formula._replace(fallback=np.nan, limits=None)
    codes = formula.codes
    starts = subtree_starts(formula.codes)
    root, needs_logarithm, _ = shell_of(expression, vocabulary)
    is_constant = codes == [op.CONST]
    parts: list[tuple[int, int, int | None]]
    parts = [(0, root, op.LOG)] if needs_logarithm else summands(codes, starts, root)

    terms = []
    spread = [each for part in parts for each in _multiplied_out(codes, starts, part)]
    spread.sort(key=lambda each: min(codes[node] for node in each[0]) >= 0)
    for places, last, outer in spread:
        nodes: list[Any] = [[column[node] for node in places] for column in formula[:3]]
        if outer == op.LOG and is_constant:
            nodes[1][0] = float(np.log(nodes[1][0]))
        elif outer == op.NEG and _starts_with_weight(codes, starts, last):
            nodes[1][0] *= -1
        elif outer is not None:
            nodes = [[*column, added] for column, added in zip(nodes, (outer, 0.0, 0), strict=True)]
        terms.append(
            Expression._of(formula._replace(codes=nodes[0], consts=nodes[1], guards=nodes[2]))
        )
    return terms


def _multiplied_out(
    codes: list[int], starts: list[int], part: tuple[int, int, int | None]
) -> list[tuple[list[int], int, int | None]]:
    """A sum times factors by label is so many terms, each with those factors.

    Each has its nodes, the last of them before the factors, and its outer operator.
    """
    start, last, outer = part
    inner = last
    while outer != op.LOG and codes[inner] == op.MUL and codes[inner - 1] == op.LOOKUP:
        inner = starts[inner - 1] - 1
    if inner == last or codes[inner] not in (op.ADD, op.SUB):
        return [(list(range(start, last + 1)), last, outer)]
    return [
        ([*places, *range(inner + 1, last + 1)], end, None if sign == outer else op.NEG)
        for summand in summands(codes, starts, inner)
        for places, end, sign in _multiplied_out(codes, starts, summand)
    ]


def weighted_terms(total: Tree) -> list[tuple[float, Tree]]:
    """The summands, each parted from its leading number."""
    codes = total.codes.tolist()
    starts = subtree_starts(codes)
    terms = []
    for start, last, outer in summands(codes, starts, len(codes) - 1):
        nodes = list(range(start, last + 1))
        weight = 1.0
        consts = total.consts.copy()
        if start < last and _starts_with_weight(codes, starts, last):
            parent = next(node for node in nodes[1:] if starts[node] == start)
            weight = float(consts[start])
            consts[start] = 1.0
            if codes[parent] == op.MUL:
                nodes = [node for node in nodes[1:] if node != parent]
        terms.append((-weight if outer else weight, Tree(total.codes[nodes], consts[nodes])))
    return terms


def subtree_starts(codes: list[int]) -> list[int]:
    """The first node of each node's subtree."""
    starts: list[int] = []
    for node, code in enumerate(codes):
        start = node
        for _ in range(op.arity(code)):
            start = starts[start - 1]
        starts.append(start)
    return starts


def summands(codes: list[int], starts: list[int], root: int) -> list[tuple[int, int, int | None]]:
    """The first and last node of each, and ``NEG`` if it is subtracted."""
    parts = []
    pending = [(root, False)]
    while pending:
        node, is_negated = pending.pop()
        if codes[node] in (op.ADD, op.SUB):
            pending.append((node - 1, is_negated != (codes[node] == op.SUB)))
            pending.append((starts[node - 1] - 1, is_negated))
        else:
            parts.append((starts[node], node, op.NEG if is_negated else None))
    return parts


def _starts_with_weight(codes: list[int], starts: list[int], node: int) -> bool:
    while codes[node] in (op.MUL, op.DIV):
        node = starts[node - 1] - 1
    return codes[node] == op.CONST
