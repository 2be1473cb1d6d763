"""Trees from their parts."""

from .... import _operators as op
from ...._engine.trees import Tree

# The argument of a pattern, which ``Tree.substituted`` fills.
U = Tree.node(~0)


def call(code: int, *arguments: Tree | float) -> Tree:
    trees = (a if isinstance(a, Tree) else Tree.node(op.CONST, a) for a in arguments)
    return Tree.joined(*trees, Tree.node(code))


def operators_of(tree: Tree) -> list[int]:
    return [code for code in tree.codes.tolist() if code >= 0]
