"""Read ``monotonic_cst`` and ``interaction_cst``, in the forms that histogram boosting takes."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..._search.sums.constraints import interactions
from ...expression._names import brief
from .data import Split

Monotonic = Mapping[str, int] | Sequence[int] | np.ndarray | None
Interactions = str | Sequence[Collection[int | str]] | None

CONSTRAINT_DOCS = {
    "monotonic_cst": (
        "dict, array-like of int, or None",
        "For each feature, or by name: 1 if the formula may never fall as it rises, -1 if it may "
        "never rise, and 0 for neither. Proved within the ranges of the training features.",
    ),
    "interaction_cst": (
        '{"pairwise", "no_interactions"}, sequence of groups, or None',
        "The features that may share a term, as groups of positions or names. Those that no group "
        "lists make one more.",
    ),
}


def read_constraints(
    monotonic: Monotonic, together: Interactions, names: tuple[str, ...], split: Split
) -> dict[str, Any]:
    """The fields of the search's ``Rules``, which are about its own columns."""
    assert split.encoding is not None
    directions = _directions(monotonic, names)
    sources = split.encoding.sources
    fields = dict[str, Any]()
    if directions is not None:
        if unordered := [names[j] for j in split.encoding.categories if directions[j]]:
            raise ValueError(f"monotonic_cst cannot order the categories {brief(unordered)}.")
        # A test for a gap stays as it is while the feature moves.
        fields["directions"] = np.append(directions, np.zeros(len(sources) - len(names)))
    most = len(names)
    circles = None
    if isinstance(together, str):
        most = 1 + (together == "pairwise")
    elif together is not None:
        circles = _circles(together, names)
    # A constraint that rules nothing out is none.
    if most < len(names) or (circles is not None and not circles.all(axis=1).any()):
        fields["interactions"] = interactions.Interactions(sources, most, circles)
    return fields


def by_feature(parameter: str, given: Any, names: tuple[str, ...]) -> dict[int, Any]:
    """The values of a dict by name, or of a list with one for each feature, by position."""
    if not isinstance(given, Mapping):
        if np.asarray(given, object).shape != (len(names),):
            raise ValueError(
                f"{parameter} must have one value for each of the {len(names)} features, or be a "
                f"dict by name. Got {brief(given)}."
            )
        return dict(enumerate(given))
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{parameter} names {brief(unknown)}, but the features are {brief(list(names))}."
        )
    return {names.index(name): value for name, value in given.items()}


def _directions(given: Monotonic, names: tuple[str, ...]) -> np.ndarray | None:
    if given is None:
        return None
    directions = np.zeros(len(names))
    for feature, value in by_feature("monotonic_cst", given, names).items():
        if not (isinstance(value, Real) and value in (-1, 0, 1)):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, but is {brief(value)} for {names[feature]!r}."
            )
        directions[feature] = value
    return directions if directions.any() else None


def _circles(given: Sequence[Collection[int | str]], names: tuple[str, ...]) -> np.ndarray:
    """A row for each group, which says whether each feature is in it."""
    groups = [_positions(group, names) for group in given]
    groups.append(set(range(len(names))).difference(*groups))
    table = np.zeros((len(groups), len(names)), bool)
    for row, group in zip(table, groups, strict=True):
        row[list(group)] = True
    return table


def _positions(group: Any, names: tuple[str, ...]) -> set[int]:
    if not isinstance(group, list | tuple | set | frozenset | range | np.ndarray):
        raise ValueError(
            f"interaction_cst must list groups, such as [[0, 1], [2]], but holds {brief(group)}."
        )
    for item in group:
        is_position = isinstance(item, Integral) and not isinstance(item, bool)
        if not (0 <= item < len(names) if is_position else isinstance(item, str) and item in names):
            raise ValueError(
                f"interaction_cst holds {brief(item)}, which is neither a position from 0 to "
                f"{len(names) - 1} nor one of {brief(list(names))}."
            )
    return {names.index(item) if isinstance(item, str) else int(item) for item in group}
