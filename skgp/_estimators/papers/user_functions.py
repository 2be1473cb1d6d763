"""What a user's selection and objectives see, and the checks of an objective's answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._search.gp.selection import Candidates
from ..core.results import Population

ObjectiveFunction = Callable[[Population], Any]


def name_of(function: Any) -> str:
    """A ``functools.partial`` goes by its function, and any other object by its class."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def population_of(among: Candidates, estimator: Any, scaled: bool) -> Population:
    return Population(
        among.individuals.formulas(scaled),
        among.individuals.loss,
        estimator._run.vocabulary,
        among.fitness,
        lambda: among.errors_on(among.rows),
    )


@dataclass(frozen=True)
class UserObjective:
    function: ObjectiveFunction
    estimator: Any
    scaled: bool

    def __call__(self, among: Candidates) -> np.ndarray:
        population = population_of(among, self.estimator, self.scaled)
        name = name_of(self.function)
        try:
            result = self.function(population)
        except Exception as error:
            raise ValueError(f"The objective {name} raised {error!r}.") from error
        is_ragged = isinstance(result, list | tuple) and any(map(np.ndim, result))
        values = np.asarray(None if is_ragged else result)
        if values.shape != (len(population),) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"The objective {name} must return a number for each of the {len(population)} "
                f"individuals, but returned {result!r:.80}."
            )
        return values.astype(float)
