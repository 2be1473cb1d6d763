"""From the parameters ``crossover`` and ``mutation`` to the operators that make children."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._engine.mixture import Mixture, VariationOperator
from ..._engine.trees import Tree
from ..._kernels.breeding import Variation
from ...expression import Expression
from ..core.parameters import FUNCTION, NOT_NEGATIVE, Rule, one_of, shares_of
from .user_functions import name_of

OperatorFunction = Callable[..., Expression]
OperatorChoice = str | OperatorFunction | Mapping[str | OperatorFunction, float]


def operator_rule(names: Collection[str]) -> Rule:
    single = one_of(names) | FUNCTION
    return single | Rule(
        lambda v: (
            isinstance(v, Mapping)
            and all(map(single.holds, v))
            and all(map(NOT_NEGATIVE.holds, v.values()))
            and any(v.values())
        ),
        "a dict from those to shares of at least 0, not all of them 0",
    )


def make_mixture(estimator: Any, variation: Variation) -> Mixture:
    operators = []
    for kind, chance in ("crossover", 1 - variation.p_mutation), ("mutation", variation.p_mutation):
        for method, share in shares_of(getattr(estimator, kind)):
            if isinstance(method, str):
                name = f"{method}_{kind}"
            else:
                name = name_of(method)
                method = _UserOperator(method, kind, estimator, variation.max_depth)
            operators.append(VariationOperator(name, method, kind == "crossover", chance * share))
    return Mixture(tuple(operators), variation)


@dataclass(frozen=True)
class _UserOperator:
    """The function sees programs, without linear scaling and clipping."""

    function: OperatorFunction
    kind: str
    estimator: Any
    max_depth: int

    def __call__(self, parent: Tree, donor: Tree, rng: np.random.Generator) -> Tree | None:
        vocabulary = self.estimator._run.vocabulary
        mates = [parent, donor] if self.kind == "crossover" else [parent]
        programs = [vocabulary.written(tree) for tree in mates]
        subject = f"The {self.kind} {name_of(self.function)}"
        try:
            result = self.function(*programs, rng)
        except Exception as error:
            raise ValueError(f"{subject} raised {error!r} on {programs[0]!r:.200}.") from error
        if not isinstance(result, Expression):
            raise ValueError(f"{subject} must return an Expression, but returned {result!r:.80}.")
        try:
            child = Tree(*result._postfix(vocabulary.feature_names, vocabulary.primitives))
        except ValueError as error:
            raise ValueError(f"{subject} returned no formula of this fit. {error}") from error
        return child if child.size <= self.max_depth or result.depth <= self.max_depth else None
