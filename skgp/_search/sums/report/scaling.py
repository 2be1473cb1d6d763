"""Move an extreme weight inside its term, where it is an ordinary number."""

from collections.abc import Callable

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ..models import arguments_of, factors_of, multiplied

# In powers of ten.
_EXTREME = 6


def with_tame_weights(total: Tree, is_spared: Callable[[Tree], bool] = lambda _: False) -> Tree:
    """``w*exp(s)`` is ``exp(s + log(w))``, and ``w*u**p`` is ``(w**(1/p)*u)**p``: as long."""
    if total.codes[-1] in (op.ADD, op.SUB, op.NEG):
        parts = (with_tame_weights(part, is_spared) for part in arguments_of(total))
        return Tree.joined(*parts, total.between(-1, None))
    if is_spared(total):
        return total
    is_quotient = total.codes[-1] == op.DIV
    weight, *factors = factors_of(arguments_of(total)[0] if is_quotient else total)
    value = weight.consts[0]
    if weight.codes[-1] != op.CONST or not value or abs(np.log10(abs(value))) < _EXTREME:
        return total
    options = [(*scaled, i) for i, f in enumerate(factors) if (scaled := _scaled(f, abs(value)))]
    if not options:
        return total
    _, factor, place = min(options, key=lambda option: option[0])
    tame = multiplied([*factors[:place], factor, *factors[place + 1 :]])
    if is_quotient:
        tame = Tree.joined(tame, arguments_of(total)[1], Tree.node(op.DIV))
    return tame if value > 0 else Tree.joined(tame, Tree.node(op.NEG))


def _scaled(factor: Tree, weight: float) -> tuple[float, Tree] | None:
    """How extreme the new number is, and the factor times a positive weight."""
    code = factor.codes[-1]
    if code == op.EXP:
        argument = factor.between(0, -1)
        shift = np.log(weight)
        if argument.codes[-1] in (op.ADD, op.SUB) and argument.codes[-2] == op.CONST:
            shift += argument.consts[-2] * (1 if argument.codes[-1] == op.ADD else -1)
            argument = argument.between(0, -2)
        after = Tree.node(op.CONST, abs(shift)), Tree.node(op.ADD if shift > 0 else op.SUB)
        return 0.0, Tree.joined(argument, *after, Tree.node(op.EXP))
    is_power = code == op.POW and factor.codes[-2] == op.CONST and abs(factor.consts[-2]) > 1
    if not (is_power or code == op.SQUARE):
        return None
    scale = weight ** (1 / (factor.consts[-2] if is_power else 2))
    base = factor.between(0, -1 - is_power)
    scaled = multiplied([Tree.node(op.CONST, scale), base])
    return abs(np.log(scale)), Tree.joined(scaled, factor.between(base.size, None))
