"""A formula as the nodes that a drawing shows."""

from skgp import _operators as op
from skgp.expression._formula import Formula
from skgp.expression._names import spell_label

_SHOWN_DIGITS = 4
_SYMBOLS = {op.LT: "<", op.GT: ">"}


def outline(formula: Formula) -> list[tuple[str, tuple[int, ...]]]:
    """Return each node's text and children. Labels are leaves, beside their feature.

    A lookup's table is one leaf.
    """
    nodes: list[tuple[str, tuple[int, ...]]] = []
    labels, tables = formula.labels(), formula.tables()

    def text_of(code: int, value: float, n_children: int) -> str:
        if code < 0:
            return formula.feature_names[~code]
        if code == op.CONST:
            return format(value, f".{formula.digits.get(abs(value), _SHOWN_DIGITS)}g")
        if code >= op.FIRST_PRIMITIVE:
            return formula.primitives[op.primitive_index(code)].name
        if code == op.IN and n_children == 2:
            return "=="
        return _SYMBOLS.get(code, op.OPERATORS[code].name)

    def visit(node: int, arguments: list[list[int]]) -> list[int]:
        children = [child for argument in arguments for child in argument]
        if formula.codes[node] == op.ENTRY:
            return children
        if node in labels:
            nodes.append((spell_label(labels[node]), ()))
            return [*children, len(nodes) - 1]
        if node in tables:
            count = len(tables[node])
            nodes[-1] = f"{count:,} value{'s' * (count > 1)}, else {nodes[-1][0]}", ()
        text = text_of(formula.codes[node], formula.consts[node], len(children))
        nodes.append((text, tuple(children)))
        return [len(nodes) - 1]

    formula.walk(visit)
    return nodes
