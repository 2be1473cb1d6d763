"""Take the numbers of an ``Expression`` that a user gives as the constants to fit."""

from collections.abc import Hashable
from math import isclose, pi

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form, children_of, summands_of
from ..._engine.trees import CLIPPING_NODES
from ..._inference.naming import named_form, with_printed_signs
from ...expression._formula import Formula

_CLIPPING = [op.CONST, op.MAX, op.CONST, op.MIN]


def numbers_as_constants(formula: Formula) -> Form:
    """Two are one constant only where they have one place in equal subtrees, as the exponents of
    ``x**n/(x**n + k)`` do. Round ones are easily equal by chance, so they must be in one term too.
    """
    formula = with_printed_signs(formula)
    children = children_of(formula)
    starts = list(range(len(children)))
    parents = [len(children) - 1] * len(children)
    for node, below in enumerate(children):
        for child in below:
            starts[node] = min(starts[node], starts[child])
            parents[child] = node
    # Clipping wraps the sum, whose terms are still terms.
    n_inner = len(children) - CLIPPING_NODES * (formula.codes[-CLIPPING_NODES:] == _CLIPPING)
    terms = summands_of(formula._replace(codes=formula.codes[:n_inner]))
    term_of = {node: index for index, nodes in enumerate(terms) for node in nodes}
    keys = [-1] * len(children)
    seen = dict[Hashable, int]()
    for node, (code, value) in enumerate(zip(formula.codes, formula.consts, strict=True)):
        if code == op.CONST:
            around = slice(starts[parents[node]], parents[node] + 1)
            term = term_of.get(node, -node) if _is_round(value) else None
            place = term, node - around.start, *formula.codes[around], *formula.consts[around]
            keys[node] = seen.setdefault(place, len(seen))
    return named_form(formula, keys, is_strict=True)


def _is_round(value: float) -> bool:
    """Of three digits, or a simple fraction, perhaps with pi."""
    multiples = 24 * value, 12 * value / pi, 24 * value * pi
    is_fraction = any(isclose(x, np.rint(x), rel_tol=1e-13) for x in multiples)
    return float(f"{value:.3g}") == value or (abs(value) <= 16 * pi and is_fraction)
