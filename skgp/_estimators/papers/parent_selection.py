"""From the parameter ``selection`` to the object that draws parents."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._engine.budget import Clock
from ..._engine.variation import Breeder
from ..._search.gp import selection as built_in
from ..._search.gp.selection import Candidates, Selection
from ..core.parameters import NONE, check_value, number
from ..core.results import Population
from .user_functions import name_of, population_of

SelectionFunction = Callable[[Population, int, np.random.Generator], Any]
_PRESSURES = {
    "rank": number(lambda v: 1 <= v <= 2, 'from 1 to 2 under selection="rank"'),
    "exponential_rank": number(
        lambda v: 0 < v < 1, 'between 0 and 1 under selection="exponential_rank"'
    ),
}


def make_selection(estimator: Any, scaled: bool) -> Selection:
    method = estimator.selection
    pressure = estimator.rank_pressure
    if callable(method):
        return _UserSelection(method, estimator, scaled)
    if method in _PRESSURES:
        check_value("rank_pressure", pressure, _PRESSURES[method] | NONE, estimator)
    selections: dict[str, Selection] = {
        "tournament": make_tournament(estimator),
        "rank": built_in.LinearRank(pressure),
        "exponential_rank": built_in.ExponentialRank(pressure),
        "proportional": built_in.Proportional(),
        "lexicase": built_in.Lexicase(),
    }
    return selections[method]


def make_tournament(estimator: Any) -> built_in.Tournament:
    return built_in.Tournament(int(estimator.tournament_size), bool(estimator.lexicographic))


@dataclass(frozen=True)
class _UserSelection:
    function: SelectionFunction
    estimator: Any
    scaled: bool

    def draw(self, among: Candidates, n: int, breeder: Breeder, clock: Clock) -> np.ndarray:
        if not n:
            return np.empty(0, np.int64)
        population = population_of(among, self.estimator, self.scaled)
        result = self.function(population, n, breeder.generator())
        chosen = np.asarray(result)
        are_indices = chosen.shape == (n,) and chosen.dtype.kind in "iu"
        if not (are_indices and chosen.min() >= 0 and chosen.max() < len(population)):
            raise ValueError(
                f"The selection {name_of(self.function)} must return "
                f"{n} whole numbers from 0 to {len(population) - 1}, but returned {result!r:.80}."
            )
        return chosen.astype(np.int64)
