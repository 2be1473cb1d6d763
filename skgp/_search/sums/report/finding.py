"""What a search hands over for each formula that it reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...._engine.trees import Tree
from ...._inference.noise.model import NoiseModel
from ..score import DescriptionLength


@dataclass(frozen=True)
class Finding:
    """All that ``_inference`` needs to make its ``FittedModel``, if and when that is asked for."""

    tree: Tree
    score: float
    # Under which it was fitted last.
    noise: NoiseModel
    # The formula with its parameters, and each node's key or -1. Unlike ``tree``, it keeps the
    # signs of a template's own constants apart from their numbers.
    numbered: tuple[Tree, np.ndarray]
    # How many parameters the score has counted. Rounding may leave fewer.
    n_parameters: int = 0
    # The numbers of that formula at the optimum, unless rounding has changed its form.
    unrounded: np.ndarray | None = None
    # Whether it is exact on the rows that were searched; and whether it is short enough for a law.
    is_exact: bool = False
    is_concise: bool = False
    # Whether the search had the time to finish it.
    is_confirmed: bool = True
    # What is in the holes of a template.
    parts: tuple[Tree, ...] = ()
    # Whether the user gave its form.
    is_given: bool = False


def as_finding(model: Any, score: DescriptionLength, noise: NoiseModel) -> Finding:
    """A run that was cut short reports its models as they are."""
    if isinstance(model, Finding):
        return model
    numbered = getattr(model, "numbered", None) or (model.tree, score.parameters(model.tree))
    parts = tuple(getattr(model, "parts", ()))
    return Finding(
        model.tree, np.nan, noise, numbered, is_concise=True, is_confirmed=False, parts=parts
    )
