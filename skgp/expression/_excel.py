"""A formula as one cell of a spreadsheet."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral

from skgp.expression._categories import Label, check_distinct
from skgp.expression._formula import Formula
from skgp.expression._lower import lower, within_limits
from skgp.expression._names import brief
from skgp.expression._render import ANY, ARITHMETIC, ATOM, PRODUCT, Dialect, Spelling, Term, leaf

# Excel's limits.
_MAX_CHARACTERS, _MAX_NESTING, _MAX_TEXT = 8192, 64, 255
_MAX_ROWS, _MAX_COLUMNS = 1_048_576, 16_384
_SMALLEST, _LARGEST = 2.2251e-308, 9.99999999999999e307  # of the numbers that can be typed
_MAX_MILD_EXPONENT = 8

_REFERENCE = r"((\w+|'([^']|'')+')!)?\$?[A-Za-z]{1,3}\$?[1-9][0-9]{0,6}"
# There is no ^ here, since Excel takes -x^2 for (-x)^2.
_SPELLINGS = ARITHMETIC | {
    "pow": Spelling("POWER(#0, #1)"),
    "square": Spelling("POWER(#0, 2)"),
    # POWER(0, 0) is an error, and so in LibreOffice is a power that underflows.
    "extreme_pow": Spelling(
        "IF(#1 = 0, 1, IF(LN(MAX(#0, 1E-307)) * #1 < -708, 0, POWER(#0, #1)))", ATOM, (ANY, ATOM)
    ),
    "extreme_square": Spelling("SUMSQ(#0)"),
    "logistic": Spelling("1 / (1 + EXP(MIN(-#0, 700)))", PRODUCT, (ATOM,)),
    "lt": Spelling("IF(#0 < #1, 1, 0)"),
    "gt": Spelling("IF(#0 > #1, 1, 0)"),
    "magnitude": Spelling("ABS(#0)"),
    "clamp": Spelling("MIN(MAX(#0, -1), 1)"),
    "protected_div": Spelling("IF(#1 = 0, 1, #0 / #1)", ATOM, (PRODUCT, ATOM)),
    "protected_log": Spelling("IF(#0 = 0, 0, LN(#0))"),
    "protected_log10": Spelling("IF(#0 = 0, 0, LOG10(#0))"),
    "protected_log2": Spelling("IF(#0 = 0, 0, LOG(#0, 2))"),
    "lookup": Spelling("IF(ISBLANK(#0), #2, #1)"),
    "is_missing": Spelling("IF(ISBLANK(#0), 1, 0)"),
    "fill": Spelling("IF(ISBLANK(#0), #1, #0)"),
    "is_in": Spelling("IF(ISBLANK(#0), 0, IF(#1, 1, 0))"),
}
# Unlike arithmetic, these do not take TRUE for 1.
_BLIND_TO_BOOLEANS = ("lt", "gt", "min", "max", "clamp", "protected_div", "extreme_pow", "erf")


class _Excel(Dialect):
    spellings = _SPELLINGS
    separator = " + "

    def __init__(self, formula: Formula, cells: Mapping[int, str]) -> None:
        super().__init__(formula)
        self.cells = cells
        self.extreme: set[Term] = set()  # terms that may near the ends of the floats' range

    def feature_text(self, column: int) -> str:
        return self.cells[column]

    def number_text(self, value: float) -> str:
        if not math.isfinite(value):
            raise ValueError(f"The formula has the constant {value}, which a spreadsheet lacks.")
        if abs(value) > _LARGEST:  # A cell can compute more than it can read.
            return f"({self.number_text(value / 2)} * 2)"
        return "0" if abs(value) < _SMALLEST else repr(value).removesuffix(".0").upper()

    def label_text(self, label: Label) -> str:
        if not isinstance(label, str):
            return self.number_text(float(label))
        if len(label.encode("utf-16-le", "surrogatepass")) > 2 * _MAX_TEXT or "\0" in label:
            raise ValueError(
                f"Excel takes text of up to {_MAX_TEXT} characters and no NUL in a formula, so not "
                f"the label {brief(label)}."
            )
        return '"' + label.replace('"', '""') + '"'

    def function_name(self, name: str) -> str:
        return name.upper()

    def membership(self, feature: Term, labels: Sequence[Label]) -> Term:
        tests = (self.test(feature, [label], self.label_text(label)) for label in labels)
        return self.call("is_in", feature, self.listed(tests))

    def test(self, feature: Term, labels: Sequence[Label], written: str) -> str:
        """Compare a cell with one label or an array of them, either all text or all numbers."""
        if isinstance(labels[0], str):
            return f"EXACT({feature}, {written})"  # On text, = would ignore case.
        if {0, 1}.isdisjoint(labels):
            return f"({feature} = {written})"
        return f"(IF(ISLOGICAL({feature}), N({feature}), {feature}) = {written})"

    def lookup(self, feature: Term, table: Mapping[Label, float], typical: Term) -> Term:
        # MATCH and VLOOKUP would ignore case, and take * and ? in a label for wildcards.
        places, positions = {label: place for place, label in enumerate(table, 1)}, []
        for is_text in True, False:
            if labels := [label for label in table if isinstance(label, str) == is_text]:
                found = self.test(feature, labels, self.array(labels))
                positions.append(f"SUMPRODUCT({found} * {self.array([places[x] for x in labels])})")
        # A number that is shown like a label of text must not be found twice.
        position = f"MAX({', '.join(positions)})" if positions[1:] else positions[0]
        chosen = f"INDEX({self.array([typical.value, *table.values()])}, 1, 1 + {position})"
        if len(chosen) > _MAX_CHARACTERS:
            name = self.formula.feature_names[feature.value]
            raise ValueError(
                f"The lookup of the {len(table):,} labels of {brief(name)} passes Excel's limit of "
                f"{_MAX_CHARACTERS:,} characters in a cell. Use to_sql, to_c or to_python."
            )
        return self.call("lookup", feature, leaf("table", chosen), typical)

    def array(self, items: Sequence[Label]) -> str:
        written = list(map(self.label_text, items))
        if any(not isinstance(item, str) and abs(item) > _LARGEST for item in items):
            raise ValueError(f"Excel takes no number above {_LARGEST} in the table of a lookup.")
        return "{" + ",".join(written) + "}"

    def is_extreme(self, name: str, *arguments: Term) -> bool:
        if name in ("exp", "logistic", "sinh", "cosh") or not self.extreme.isdisjoint(arguments):
            return True
        last = arguments[-1]
        is_mild = last.name == "number" and 0 < abs(last.value) <= _MAX_MILD_EXPONENT
        return name == "pow" and not is_mild

    def spell(self, name: str, *arguments: Term) -> Term:
        if f"extreme_{name}" in _SPELLINGS and self.is_extreme(name, *arguments):
            name = f"extreme_{name}"
        if name in _BLIND_TO_BOOLEANS:
            arguments = tuple(map(self.as_number, arguments))
        return super().spell(name, *arguments)

    def finish(self, term: Term) -> Term:
        _check_length(term.length)  # before the text is joined: it doubles with each nested guard
        if self.is_extreme(term.name, *term.arguments):
            self.extreme.add(term)
        return term

    def as_number(self, term: Term) -> Term:
        return self.function("N", term) if term.name in ("feature", "fill") else term


def to_excel(formula: Formula, cells: Mapping[str, str] | None, row: int) -> str:
    """Return the formula, with its equals sign."""
    for labels in formula.categories.values():
        keys = (x if isinstance(x, str) else f"{x:.15g}" for x in labels.values())
        check_distinct(labels.values(), keys, "Excel")
    excel = _Excel(formula, _references(formula, cells, row))
    root = excel.as_number(lower(formula, excel))
    text = str(within_limits(root, formula, excel))
    faults = [f"ISBLANK({excel.cells[column]})" for column in formula.required_columns()]
    if not math.isnan(formula.fallback):
        text = f"IFERROR({text}, {excel.number_text(formula.fallback)})"
    # Text or an error in a cell must not pass for an overflow, or for 0.
    if numeric := [excel.cells[column] for column in formula.numeric_columns()]:
        faults += [f"ISTEXT({cell})" for cell in numeric]
        faults.append(f"ISERROR({' + '.join(numeric)} + 0)")
    others = sorted(set(formula.columns()) - set(formula.numeric_columns()))
    if faults := faults + [f"ISERROR({excel.cells[column]})" for column in others]:
        text = f"IF({' + '.join(faults)}, NA(), {text})"
    _check_length(len(text) + 1)
    _check_nesting(text)
    return "=" + text


def _references(formula: Formula, cells: Mapping[str, str] | None, row: int) -> dict[int, str]:
    if isinstance(row, bool) or not isinstance(row, Integral) or not 1 <= row <= _MAX_ROWS:
        raise ValueError(f"`row` must be an integer from 1 to {_MAX_ROWS:,}, not {row!r}.")
    if cells is None:
        return {column: f"{_letters(column)}{row}" for column in formula.columns()}
    if not isinstance(cells, Mapping):
        raise TypeError(f"`cells` must be a dict from feature names to cells, not {brief(cells)}.")
    references = {}
    for column in formula.columns():
        name = formula.feature_names[column]
        cell = cells.get(name)
        if not isinstance(cell, str) or not re.fullmatch(_REFERENCE, cell):
            raise ValueError(
                f"`cells` must give {name!r} a cell such as 'C2' or 'Data!$C2', not {brief(cell)}."
            )
        references[column] = cell
    return references


def _letters(column: int) -> str:
    if column >= _MAX_COLUMNS:
        raise ValueError(f"A sheet has {_MAX_COLUMNS:,} columns. Place the features with `cells`.")
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _check_length(length: int) -> None:
    if length > _MAX_CHARACTERS:
        raise _too_large(f"{_MAX_CHARACTERS:,} characters")


def _check_nesting(text: str) -> None:
    is_call: list[bool] = []
    for token in re.findall(r"""\"[^"]*"|'[^']*'|[A-Z0-9]?\(|\)""", text):
        if token == ")":
            is_call.pop()
        elif token.endswith("("):
            is_call.append(token != "(")
        if sum(is_call) > _MAX_NESTING:
            raise _too_large(f"{_MAX_NESTING} nested functions")


def _too_large(limit: str) -> ValueError:
    return ValueError(
        f"This formula passes Excel's limit of {limit} in a cell. Export a smaller member of "
        "pareto_front_, or fit with a smaller max_size."
    )
