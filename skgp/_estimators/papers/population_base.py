"""The parameters that the population methods share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from ... import _operators as op
from ..._engine.programs import Engine
from ..._engine.trees import Tree
from ..._engine.variation import CLASSIC_MUTATIONS, CROSSOVERS, MAX_SIZE, MUTATIONS, Breeder
from ..._kernels.breeding import Variation
from ..._search.gp.genealogy import Genealogy
from ..._search.gp.local_search import LocalSearch
from ..._search.gp.selection import Selection
from ...expression import Expression, Primitive
from ..core.docstrings import estimator
from ..core.parameters import FLAG, RULES, Rule, shares_of, whole
from ..inputs.data import Split
from .parent_selection import SelectionFunction, make_selection, make_tournament
from .revival import BaseRevivingRegressor
from .variation_operators import OperatorChoice, make_mixture, operator_rule

_MAX_LOCAL_STEPS = 1000


@estimator()
class BasePopulationRegressor(BaseRevivingRegressor):
    """A subclass passes ``_settings`` to its strategy."""

    population_size: int = 1000
    tournament_size: int = 4
    lexicographic: bool = False
    init_method: str = "half_and_half"
    init_depth: tuple[int, int] = (2, 6)
    max_depth: int | None = 17
    max_size: int | None = None
    p_reproduction: float = 0.05
    p_mutation: float = 0.25
    crossover: OperatorChoice = "subtree"
    mutation: OperatorChoice = "subtree"
    mutation_depth: int = 3
    local_search: int = 0
    optimize_constants: bool = False
    initial_expressions: Sequence[str | Expression] | None = None
    genealogy: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "crossover": operator_rule(CROSSOVERS),
        "mutation": operator_rule(MUTATIONS),
        "local_search": whole(0, _MAX_LOCAL_STEPS),
        "genealogy": FLAG,
    }

    def _settings(self, split: Split, with_graph: bool = False, **common: Any) -> dict[str, Any]:
        max_size = self._program_size_limit()
        max_depth = MAX_SIZE if self.max_depth is None else min(int(self.max_depth), MAX_SIZE)
        mutation = shares_of(self.mutation)[0][0]
        variation = Variation(
            p_reproduction=float(self.p_reproduction),
            p_mutation=float(self.p_mutation),
            mutation=CLASSIC_MUTATIONS.get(mutation, 0) if isinstance(mutation, str) else 0,
            branch_depth=int(self.mutation_depth),
            branch_size=common["breeder"].size_bound(int(self.mutation_depth), max_size),
            max_depth=max_depth,
            max_size=max_size,
        )
        low, high = (min(int(depth), max_depth) for depth in self.init_depth)
        n = int(self.population_size)
        initial_size = common["breeder"].size_bound(high, max_size)
        self._check_room("population_size", "init_depth", n * initial_size)
        self._check_room("population_size", "mutation_depth", n * variation.branch_size)
        return super()._settings(split, with_graph, **common) | {
            "selection": self._selection(split),
            "mixture": make_mixture(self, variation),
            "population_size": int(self.population_size),
            "init_method": self.init_method,
            "init_depth": (low, high),
            "seeds": self._seeds(common["engine"].primitives, variation),
            "polishing": self.optimize_constants,
            "second_chance": self._second_chance(),
            "local_search": self._local_search(
                split, common["engine"], common["breeder"], variation
            ),
            "genealogy": Genealogy(self._scales(split)) if self.genealogy else None,
        }

    def _local_search(
        self, split: Split, engine: Engine, breeder: Breeder, variation: Variation
    ) -> LocalSearch | None:
        if not self.local_search:
            return None
        # A weight is a constant and a product, which the user may have ruled out.
        may_weigh = self.const_range is not None and op.MUL in breeder.alphabet.functions
        limits = variation if may_weigh else None
        return LocalSearch(
            int(self.local_search), engine, split.training, self._scales(split), limits
        )

    def _selection(self, split: Split) -> Selection:
        return make_tournament(self)

    def _program_size_limit(self) -> int:
        return self._size_limit_under(self.max_size)

    def _seeds(self, primitives: tuple[Primitive, ...], limits: Variation) -> list[Tree]:
        given = () if self.initial_expressions is None else self.initial_expressions
        if len(given) > self.population_size:
            raise ValueError(
                f"There are {len(given)} initial_expressions, but population_size is only "
                f"{self.population_size}."
            )
        names = self._names()
        seeds = []
        for position, seed in enumerate(given):
            if isinstance(seed, str):
                seed = Expression.parse(seed, names, primitives=primitives)
            if seed.size > limits.max_size or seed.depth > limits.max_depth:
                raise ValueError(
                    f"initial_expressions[{position}] has size {seed.size} and depth {seed.depth}, "
                    f"but max_size and max_depth leave a program {limits.max_size} nodes and a "
                    f"depth of {limits.max_depth}."
                )
            seeds.append(Tree(*seed._postfix(names, primitives)))
        return seeds


@estimator()
class BaseGenerationalRegressor(BasePopulationRegressor):
    """The methods that draw all the parents of a generation at once, and so by any rule."""

    selection: str | SelectionFunction = "tournament"
    rank_pressure: float | None = None

    def _selection(self, split: Split) -> Selection:
        return make_selection(self, self._scales(split))
