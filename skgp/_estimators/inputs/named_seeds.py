"""A formula of ``initial_expressions`` that names its constants, and numbers for those."""

from dataclasses import replace

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ..._engine.trees import Tree, renumbered
from ..._search.formula.search import best_constants
from ..._search.sums.likelihood import Likelihood
from ..._search.sums.search import SumSearch
from ...expression import Expression, Primitive
from ...expression._formula import Formula
from .encoding import Encoding
from .given_formula import MAX_LENGTH, read_form

# Until it is fitted, the i-th constant is this plus i/1024: a number that no one types.
_PLACEHOLDER = 0.8414709848078965


def read_seed(
    text: str,
    names: tuple[str, ...],
    is_named: bool,
    primitives: tuple[Primitive, ...],
    encoding: Encoding,
) -> Expression:
    """With a placeholder for each named constant."""
    try:
        return Expression.parse(text, names, primitives=primitives)
    except ValueError:
        # Where the fault is no unknown name, this raises it again.
        form = read_form(
            text,
            names,
            is_named,
            primitives,
            lambda column: dict.fromkeys(encoding.categories.get(column, [0]), MAX_LENGTH),
        )
    # The search finds for itself which constants go by label.
    form = replace(form, by_label={})
    return Expression._of(form.with_values(_placeholders(len(form.symbols))).formula)


def with_fitted_constants(tree: Tree, search: SumSearch) -> Tree:
    """By the global search of ``FormulaRegressor``. A tree without placeholders stays as it is."""
    is_free = (tree.codes == op.CONST) & np.isin(tree.consts, _placeholders(tree.size))
    if not is_free.any():
        return tree
    groups = renumbered(np.where(is_free, np.rint(1024 * tree.consts), -1))
    symbols = tuple(map(str, range(groups.max() + 1)))
    objective = search.objective
    # Under the log link a seed is the mean; for classes it is the log-odds.
    rows = objective.rows if search.rules.link else Likelihood.of(objective).rows
    names = ("",) * rows.X.shape[1]
    nodes = tree.codes.tolist(), tree.consts.tolist(), [0] * tree.size
    form = Form(Formula(*nodes, names, search.engine.primitives), groups.tolist(), symbols, True)
    bounds = np.tile([[-np.inf], [np.inf]], len(symbols))
    values = best_constants(form, rows, {}, bounds, np.random.default_rng(0))
    return (
        tree if values is None else Tree(tree.codes, np.where(is_free, values[groups], tree.consts))
    )


def _placeholders(n: int) -> np.ndarray:
    return _PLACEHOLDER + np.arange(n) / 1024
