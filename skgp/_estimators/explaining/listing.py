"""A long formula for ``summary()``: a term a line, and each lookup as a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ..._inference.model import FittedModel
from ..._inference.page import Block
from ...expression import Expression
from ...expression._categories import lookup_spans
from ...expression._names import spell, spell_label
from .background import Background
from .terms import subtree_starts, summands

# A formula of up to so many characters is read at a glance.
_ONE_LINE = 100
_MAX_LABELS = 30
_SUM = "total"


def listing(
    model: FittedModel, expression: Expression, background: Background
) -> tuple[str, list[Block]] | None:
    """The formula around its longest sum, and the tables. None if it is short."""
    if model.form is None or len(str(expression)) <= _ONE_LINE:
        return None
    form = model.form.restored(expression, is_strict=False)
    codes = form.formula.codes
    starts = subtree_starts(codes)
    sums = [node for node, code in enumerate(codes) if code in (op.ADD, op.SUB)]
    # Of nested sums the outermost has the most terms.
    root = max(sums, key=lambda node: len(summands(codes, starts, node)), default=len(codes) - 1)
    name = _SUM
    while name in (*expression.feature_names, *form.symbols):
        name += "_"

    blocks: list[Block] = [
        f"Here {name} is the sum of these terms. A term's spread is its standard deviation over "
        "the training rows, and the widest come first.",
        _terms_table(form, model.parameters.values, background, summands(codes, starts, root)),
    ]
    for symbol in form.by_label:
        blocks.append(_lookup_table(form, symbol, model.parameters.values[form.spans[symbol]]))
    return _text(_with_name_for(form, starts[root], root, name)), blocks


def abbreviated(term: Expression) -> str:
    """To three digits, with ``value[column]`` for each lookup."""
    formula = term._formula
    if not (spans := lookup_spans(formula.codes)):
        return format(term, ".3g")
    groups = [-1] * len(formula.codes)
    for symbol, (first, _) in enumerate(spans):
        groups[first + 1] = symbol
    pairs = zip(formula.codes, formula.consts, strict=True)
    consts = [float(f"{value:.3g}") if code == op.CONST else value for code, value in pairs]
    return str(Form.of(formula._replace(consts=consts), groups, ["value"] * len(spans)))


def _terms_table(
    form: Form, values: np.ndarray, background: Background, parts: list[tuple[int, int, int | None]]
) -> Block:
    lines = []
    for start, last, outer in parts:
        term = _part(form, slice(start, last + 1))
        names = dict.fromkeys(form.symbols[group] for group in term.groups if group >= 0)
        text = _signed(_text(term), outer is not None)
        lines.append(
            (_spread(term, form.with_typical(values[None]), background), ", ".join(names), text)
        )
    lines.sort(key=lambda line: -line[0])
    table = [(f"{float(f'{spread:.2g}'):g}", names, text) for spread, names, text in lines]
    return [("spread", "constants", "term"), *table]


def _spread(term: Form, constants: np.ndarray, background: Background) -> float:
    lookups = (term.by_label[group] for group in term.groups if group in term.by_label)
    columns = sorted({*term.formula.columns(), *(lookup.column for lookup in lookups)})
    if not columns:
        return 0.0
    known, weights = background.of(columns)
    rows = np.zeros((len(known), len(term.formula.feature_names)))
    rows[:, columns] = known
    with np.errstate(all="ignore"):
        values = np.ravel(term.at_nodes(rows, constants)[-1])
    # An invented row may lie where the term overflows.
    is_finite = np.isfinite(values)
    values = values[is_finite]
    if not (len(values) and (unit := np.ptp(values))):
        return 0.0
    return float(unit * np.sqrt(np.cov(values / unit, aweights=weights[is_finite], bias=True)))


def _signed(text: str, is_subtracted: bool) -> str:
    if text.startswith("-"):
        return _signed(text[1:], not is_subtracted)
    return f"{'-' if is_subtracted else '+'} {text}"


def _lookup_table(form: Form, symbol: int, values: np.ndarray) -> Block:
    """By falling value. Of many labels, those at both ends."""
    lookup = form.by_label[symbol]
    order = np.argsort(-values, kind="stable")
    lines = [(spell_label(lookup.labels[i]), f"{values[i]:.6g}") for i in order]
    if (n_hidden := len(lines) - _MAX_LABELS) > 1:
        lines[_MAX_LABELS // 2 : -_MAX_LABELS // 2] = [(f"({n_hidden:,} more)", "...")]
    column = spell(form.formula.feature_names[lookup.column])
    heading = column, f"{form.symbols[symbol]}[{column}]"
    return [heading, *lines, ("any other", f"{form.typical[symbol]:.6g}")]


def _part(form: Form, nodes: slice) -> Form:
    whole = form.formula
    formula = whole._replace(
        codes=whole.codes[nodes], consts=whole.consts[nodes], guards=whole.guards[nodes]
    )
    return replace(form, formula=formula, groups=form.groups[nodes])


def _with_name_for(form: Form, start: int, last: int, name: str) -> Form:
    """With a new feature in place of those nodes."""

    def spliced(column: Sequence[Any], new: float) -> list[Any]:
        return [*column[:start], new, *column[last + 1 :]]

    whole = form.formula
    formula = whole._replace(
        codes=spliced(whole.codes, ~len(whole.feature_names)),
        consts=spliced(whole.consts, 0.0),
        guards=spliced(whole.guards, 0),
        feature_names=(*whole.feature_names, name),
    )
    return replace(form, formula=formula, groups=spliced(form.groups, -1))


def _text(form: Form) -> str:
    """With numbers for all but the constants by label."""
    return str(replace(form, groups=[g if g in form.by_label else -1 for g in form.groups]))
