"""Each class's probability as a formula of its own."""

from collections.abc import Sequence

from scipy.special import softmax

from ... import _operators as op
from ...expression import Expression
from ...expression._formula import Formula

# Below where ``exp`` overflows, which a spreadsheet would take for a failure.
_MAX_EXPONENT = 700.0

# A code, a constant and the guards that have fired.
Node = tuple[int, float, int]


def probabilities_of(expressions: Sequence[Expression]) -> tuple[Expression, ...]:
    """The softmax, as ``1/(1 + exp(other - this) + ...)``. One formula is log-odds against 0."""
    formulas = [expression._formula for expression in expressions]
    shared = _merged(formulas)
    sums = [list(zip(*f.with_primitives(shared.primitives)[:3], strict=True)) for f in formulas]
    fallbacks = [formula.fallback for formula in formulas]
    if len(sums) == 1:
        sums = [[], *sums]
        fallbacks = [0.0, *fallbacks]
    probabilities = []
    for this, fallback in zip(sums, softmax(fallbacks).tolist(), strict=True):
        nodes = [_node(op.CONST, 1.0), _node(op.CONST, 1.0)]
        for other in (other for other in sums if other is not this):
            nodes += [*other, *this, _node(op.SUB if other else op.NEG)] if this else other
            nodes += [_node(op.CONST, _MAX_EXPONENT), *map(_node, (op.MIN, op.EXP, op.ADD))]
        codes, consts, guards = map(list, zip(*nodes, _node(op.DIV), strict=True))
        formula = shared._replace(codes=codes, consts=consts, guards=guards, fallback=fallback)
        probabilities.append(Expression._of(formula))
    return tuple(probabilities)


def _node(code: int, value: float = 0.0) -> Node:
    return code, value, 0


def _merged(formulas: Sequence[Formula]) -> Formula:
    """The first, with the primitives, labels, stand-ins and digits of all."""
    return formulas[0]._replace(
        primitives=tuple({p.name: p for f in formulas for p in f.primitives}.values()),
        categories={
            column: {i: label for f in formulas for i, label in f.categories[column].items()}
            for column in formulas[0].categories
        },
        stand_ins={column: value for f in formulas for column, value in f.stand_ins.items()},
        # Sorted, so that the most digits win.
        digits=dict(sorted(item for f in formulas for item in f.digits.items())),
    )
