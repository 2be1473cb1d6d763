"""The stored form of an expression. Loading checks everything, as the kernels check nothing."""

import json
import math
import sys
from typing import Any

from skgp import _operators as op
from skgp.expression._categories import Label, is_label, is_well_placed
from skgp.expression._formula import DIGITS, EXACT_DIGITS, GUARDS, NUMBERS, Formula
from skgp.expression._names import brief
from skgp.expression._primitive import Primitive

FORMAT = 4
_NUMBER = int, float  # Other writers of JSON turn 41.0 into 41.
_NEW_IN_FORMAT_2: dict[str, Any] = {"categories": [], "labels": [], "stand_ins": [], "digits": []}


def dump(formula: Formula) -> str:
    """Return strict JSON, in which numbers that are not finite are strings."""
    labels = formula.label_indices().values()
    document = {
        "format": FORMAT,
        "feature_names": formula.feature_names,
        "named": formula.named,
        "primitives": [[primitive.name, primitive.arity] for primitive in formula.primitives],
        "codes": formula.codes,
        "constants": [_dump_number(value) for value in formula.constants()],
        "guards": [[node, bits] for node, bits in enumerate(formula.guards) if bits],
        "guards_known": formula.guards_known,
        "fallback": _dump_number(formula.fallback),
        "categories": list(formula.categories),
        "labels": [[index, formula.categories[column][index]] for column, index in labels],
        "stand_ins": [[column, value] for column, value in formula.stand_ins.items()],
        "digits": [[digits, value] for value, digits in formula.digits.items()],
        "limits": formula.limits or [],
    }
    return json.dumps(document, separators=(",", ":"))


def load(text: str | bytes, primitives: dict[str, Primitive], max_nodes: float) -> Formula:
    """Return the checked content of a stored form."""
    document = _decode(text)
    version = _field(document, "format", int)
    if version > FORMAT:
        raise ValueError(
            f"This expression was saved in format {brief(version)}, and this version of skgp "
            f"reads formats up to {FORMAT}. Upgrade skgp to load it."
        )
    if version < 1:
        raise _invalid("format", f"there is no format {brief(version)}")
    if version == 1:
        document |= _NEW_IN_FORMAT_2
    if version < 4:
        document["limits"] = []
    codes = _items(document, "codes", int)
    if version < 3:
        codes = list(map(op.from_format_2, codes))
    if len(codes) > max_nodes:
        raise _invalid("codes", f"{len(codes):,} nodes are over the limit of {max_nodes:,}")
    names = tuple(_items(document, "feature_names", str))
    if len(set(names)) < len(names):
        raise _invalid("feature_names", "a name is repeated")
    used = _load_primitives(_pairs(document, "primitives", str, int), primitives)
    _check_codes(codes, len(names), used)
    consts = _load_constants(_field(document, "constants", list), codes)
    guards = _load_guards(_pairs(document, "guards", int, int), codes)
    formula = Formula(
        *(codes, consts, guards, names, used),
        _load_number(document.get("fallback"), "fallback"),
        _field(document, "named", bool),
        _field(document, "guards_known", bool),
    )
    return formula._replace(
        categories=_load_categories(document, formula),
        stand_ins=_load_stand_ins(_pairs(document, "stand_ins", int, *_NUMBER), len(names)),
        digits=_load_digits(_pairs(document, "digits", int, *_NUMBER)),
        limits=_load_limits(_field(document, "limits", list), formula.fallback),
    ).pruned()


def _invalid(where: str, problem: str) -> ValueError:
    return ValueError(f"Invalid expression JSON at {where}: {problem}.")


def _decode(text: str | bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise _invalid(f"position {error.pos}", error.msg) from None
    except RecursionError:
        raise _invalid("the top level", "it is nested too deeply") from None
    except ValueError as error:  # bytes that are not text, or an integer of thousands of digits
        raise _invalid("the top level", str(error)) from None
    if not isinstance(document, dict):
        raise _invalid("the top level", f"expected an object, found {type(document).__name__}")
    return document


def _field(document: dict[str, Any], key: str, kind: type) -> Any:
    if key not in document:
        raise _invalid(key, "the field is missing")
    if type(document[key]) is not kind:
        raise _invalid(key, f"expected {kind.__name__}, found {type(document[key]).__name__}")
    return document[key]


def _items(document: dict[str, Any], key: str, kind: type) -> list[Any]:
    items: list[Any] = _field(document, key, list)
    for index, item in enumerate(items):
        if type(item) is not kind:
            found = type(item).__name__
            raise _invalid(f"{key}[{index}]", f"expected {kind.__name__}, found {found}")
    return items


def _pairs(document: dict[str, Any], key: str, first: type, *seconds: type) -> list[Any]:
    pairs = _items(document, key, list)
    for index, pair in enumerate(pairs):
        if len(pair) != 2 or type(pair[0]) is not first or type(pair[1]) not in seconds:
            kinds = f"{first.__name__} and {' or '.join(kind.__name__ for kind in seconds)}"
            raise _invalid(f"{key}[{index}]", f"expected a pair of {kinds}")
    return pairs


def _dump_number(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def _load_number(value: Any, where: str) -> float:
    fits = type(value) is int and abs(value) <= sys.float_info.max
    if fits or type(value) is float or value in ("inf", "-inf", "nan"):
        return float(value)
    raise _invalid(where, "expected a number in the range of a float")


def _load_primitives(pairs: list[Any], given: dict[str, Primitive]) -> tuple[Primitive, ...]:
    used: list[Primitive] = []
    for index, (name, arity) in enumerate(pairs):
        where = f"primitives[{index}]"
        if name not in given:
            raise ValueError(
                f"This expression uses the primitive {brief(name)}: pass it in `primitives=`."
            )
        if given[name].arity != arity:
            problem = f"{name!r} has arity {brief(arity)} here, but {given[name].arity} as passed"
            raise _invalid(where, problem)
        if given[name] in used:
            raise _invalid(where, f"{name!r} is listed twice")
        used.append(given[name])
    return tuple(used)


def _check_codes(codes: list[int], n_features: int, primitives: tuple[Primitive, ...]) -> None:
    arities = {code: op.arity(code) for code in op.OPERATORS}
    arities |= {op.primitive_code(i, p.arity): p.arity for i, p in enumerate(primitives)}
    height = 0
    for node, code in enumerate(codes):
        arity = 0 if -n_features <= code <= op.CONST else arities.get(code)
        if arity is None:
            raise _invalid(f"codes[{node}]", f"{brief(code)} is no feature or operator")
        if arity > height:
            raise _invalid(f"codes[{node}]", "the operator lacks an argument")
        if not is_well_placed(codes, node):
            raise _invalid(f"codes[{node}]", "the operator has an argument of the wrong kind")
        height += 1 - arity
    if height != 1:
        raise _invalid("codes", f"expected one tree, found {height}")


def _load_constants(values: list[Any], codes: list[int]) -> list[float]:
    nodes = [node for node, code in enumerate(codes) if code in NUMBERS]
    if len(values) != len(nodes):
        raise _invalid("constants", f"expected {len(nodes)} numbers, found {len(values)}")
    consts = [0.0] * len(codes)
    for index, node in enumerate(nodes):
        consts[node] = _load_number(values[index], f"constants[{index}]")
    return consts


def _load_guards(pairs: list[Any], codes: list[int]) -> list[int]:
    guards = [0] * len(codes)
    for index, (node, bits) in enumerate(pairs):
        if not 0 <= node < len(codes) or bits & ~GUARDS.get(codes[node], 0):
            raise _invalid(f"guards[{index}]", "there is no such guard")
        guards[node] = bits
    return guards


def _load_categories(document: dict[str, Any], formula: Formula) -> dict[int, dict[int, Label]]:
    """Return the labels by column and index, and put each index into its ``LABEL`` node."""
    categories: dict[int, dict[int, Label]] = {j: {} for j in _items(document, "categories", int)}
    allowed = set(range(len(formula.feature_names))) - set(formula.numeric_columns())
    if not set(formula.columns(op.LABEL, op.LOOKUP)) <= set(categories) <= allowed:
        raise _invalid("categories", "expected the features that have labels, and no numeric one")
    pairs, nodes = _pairs(document, "labels", int, str, bool, *_NUMBER), formula.label_indices()
    if len(pairs) != len(nodes):
        raise _invalid("labels", f"expected {len(nodes)} labels, found {len(pairs)}")
    indices: dict[tuple[int, Label], int] = {}
    for position, (node, (index, label)) in enumerate(zip(nodes, pairs, strict=True)):
        column, is_entry = nodes[node][0], formula.codes[node] == op.ENTRY
        if is_entry and index != nodes[node][1]:
            raise _invalid(f"labels[{position}]", "a lookup lists the indices from 0 on, in order")
        if not (0 <= index < 2**53 and is_label(label)) or (index, label) != (
            indices.setdefault((column, label), index),
            categories[column].setdefault(index, label),
        ):
            raise _invalid(f"labels[{position}]", "a label needs one index, and an index one label")
        if not is_entry:
            formula.consts[node] = float(index)
    return categories


def _load_stand_ins(pairs: list[Any], n_features: int) -> dict[int, float]:
    for index, (column, value) in enumerate(pairs):
        if not (0 <= column < n_features and abs(value) <= sys.float_info.max):
            raise _invalid(f"stand_ins[{index}]", "expected a feature and a finite number")
    return {column: float(value) for column, value in pairs}


def _load_limits(values: list[Any], fallback: float) -> tuple[float, float] | None:
    if not values:
        return None
    ends = [_load_number(value, "limits") for value in values]
    if len(ends) != 2 or not -math.inf < ends[0] <= fallback <= ends[1] < math.inf:
        raise _invalid("limits", "expected two finite numbers, with the fallback between them")
    return ends[0], ends[1]


def _load_digits(pairs: list[Any]) -> dict[float, int]:
    for index, (digits, value) in enumerate(pairs):
        if not (DIGITS <= digits <= EXACT_DIGITS and 0 <= value <= sys.float_info.max):
            raise _invalid(
                f"digits[{index}]", f"expected {DIGITS} to {EXACT_DIGITS} digits of a number"
            )
    return {float(value): digits for digits, value in pairs}
