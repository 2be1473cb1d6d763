"""Standard generational GP, on which the other population methods build."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._engine.budget import Clock, in_pieces
from ..._engine.mixture import Mixture
from ..._engine.nursery import NO_CONTEST, Contest, Nursery
from ..._engine.polish import polish
from ..._engine.population import Scored, unscaled
from ..._engine.trees import Tree, Trees
from ..strategy import Others, Report
from .base import BROOD, PaperStrategy
from .front import Front
from .genealogy import REVIVAL, Genealogy
from .local_search import LocalSearch
from .second_chance import SecondChance
from .selection import Candidates, Selection, Tournament

# About what it takes, for each individual, to put a generation together and to report it.
_WRAPPING_UP_SECONDS = 1e-6


@dataclass(kw_only=True)
class StandardGP(PaperStrategy):
    selection: Selection
    mixture: Mixture
    population_size: int
    init_method: str
    init_depth: tuple[int, int]
    seeds: list[Tree]
    polishing: bool
    second_chance: SecondChance[Scored] | None
    local_search: LocalSearch | None
    genealogy: Genealogy | None

    population: Scored = field(init=False)
    # The fittest individual and the front, over everything that the run has evaluated.
    best: Scored = field(init=False)
    archive: Front = field(init=False)
    _reported: Scored | None = field(init=False, default=None)

    @property
    def search_share(self) -> float:
        wrapping_up = self.population_size * _WRAPPING_UP_SECONDS / self.budget.max_time
        return (0.85 if self.polishing else 1.0) * max(0.5, 1 - wrapping_up)

    @cached_property
    def _nursery(self) -> Nursery | None:
        setting = self.engine, self.objective, self.scaling
        return Nursery(*setting, self.breeder) if Nursery.suits(*setting) else None

    def start(self) -> Report:
        self.adopt(self._as_founders(self.first_generation(self.initial_trees())))
        return self.report()

    def restart(self, formulas: Trees) -> Report:
        trees = [unscaled(tree) if self.scaling else tree for tree in formulas]
        self.adopt(self._as_founders(self.score(Trees.pack(trees))))
        return self.report()

    def advance(self, generation: int) -> Report:
        if self.genealogy:
            self.genealogy.generation = generation
        bred = self.next_population(generation)
        if self.genealogy:
            self.genealogy.enter(bred)
        if self.second_chance and self.second_chance.is_due(generation):
            revived, chosen = self.second_chance.merge(bred, self.ranking(bred), self._revive)
            if len(revived):
                bred = Scored.drawn_from([bred, revived], chosen)
                self.after_merge(bred)
        self.population = bred
        return self.report()

    def ranking(self, individuals: Scored) -> np.ndarray:
        """What the method judges survival by, lower being better."""
        return individuals.fitness

    def selection_fitness(self, individuals: Scored) -> np.ndarray:
        """What the method draws parents by, lower being better."""
        return individuals.fitness

    def after_merge(self, population: Scored) -> None:
        """Take note of a population that second chance has changed."""

    def _revive(self, saved: Scored, n: int) -> Scored:
        revived = saved.take(self.select(saved, n, self.selection_fitness(saved)))
        if not self.genealogy:
            return revived
        return self.genealogy.born(revived, [REVIVAL], parents=self.genealogy.enter(revived))

    def initial_trees(self) -> Iterator[Trees]:
        if self.seeds:
            yield Trees.pack(self.seeds)
        yield from self.random_trees(self.population_size - len(self.seeds))

    def random_trees(self, n: int) -> Iterator[Trees]:
        return self.ramped(n, self.init_method, self.init_depth, self.mixture.variation.max_size)

    def next_population(self, generation: int) -> Scored:
        return self.offspring(self.population_size - 1, elite=self.best)

    def select(self, among: Scored, n: int, fitness: np.ndarray | None = None) -> np.ndarray:
        candidates = self.candidates(among, fitness)
        return self.selection.draw(candidates, n, self.breeder, self.budget.check_time)

    def candidates(self, among: Scored, fitness: np.ndarray | None = None) -> Candidates:
        return Candidates(
            among,
            among.fitness if fitness is None else fitness,
            self.objective.rows,
            lambda rows: self.errors(among.formulas(self.scaling), among.loss, rows),
        )

    def offspring(
        self, n: int, fitness: np.ndarray | None = None, elite: Scored | None = None
    ) -> Scored:
        """``n`` children of the population, after the ``elite`` if there is one."""
        population = self.population
        sources, chosen = self._breed_winners(n, fitness) or self.breed(
            population, *self.select(population, 2 * n, fitness).reshape(2, n)
        )
        if elite is not None:
            sources = [elite, *sources]
            chosen = np.concatenate([[0], chosen + 1])
        return Scored.drawn_from(sources, chosen)

    def breed(
        self, population: Scored, parents: np.ndarray, donors: np.ndarray
    ) -> tuple[list[Scored], np.ndarray]:
        """Groups of individuals, and the position among them of each parent's child.

        A copy, or a child past the budget, is its parent, unevaluated.
        """
        sources = [population]
        chosen = parents.copy()
        n_known = len(population)
        for piece in in_pieces(len(parents), BROOD, self.budget.check_time):
            mates = np.concatenate([parents[piece], donors[piece]])
            brood = self._brood_in_one_call(population, NO_CONTEST, mates)
            children, places = self._rear(
                population, mates, *(brood or self._brood_in_steps(population, mates))
            )
            sources.append(children)
            chosen[piece][places] = np.arange(n_known, n_known + len(children))
            n_known += len(children)
        return sources, chosen

    def _breed_winners(
        self, n: int, fitness: np.ndarray | None
    ) -> tuple[list[Scored], np.ndarray] | None:
        """``breed`` with the tournaments in the same call, where that can be done."""
        population = self.population
        selection = self.selection
        if not (isinstance(selection, Tournament) and n <= BROOD and selection.is_quick(2 * n)):
            return None
        contest = selection.contest(population, population.fitness if fitness is None else fitness)
        mates = np.empty(2 * n, np.int64)
        if not (brood := self._brood_in_one_call(population, contest, mates)):
            return None
        children, places = self._rear(population, mates, *brood)
        mates[places] = np.arange(len(population), len(population) + len(children))
        return [population, children], mates[:n]

    def _brood_in_one_call(
        self, population: Scored, contest: Contest, mates: np.ndarray
    ) -> tuple[Scored, np.ndarray] | None:
        nursery = self._nursery
        if not (nursery and self.mixture.is_classic and len(mates)) or self.budget.out_of_time:
            return None
        most = self.budget.affordable(len(mates))
        if brood := nursery.brood(population.trees, contest, mates, self.mixture.variation, most):
            self.budget.charge(brood[0].loss)
        return brood

    def _brood_in_steps(self, population: Scored, mates: np.ndarray) -> tuple[Scored, np.ndarray]:
        parents, donors = mates.reshape(2, -1)
        trees, made_by = self.mixture.children(
            self.breeder, population.trees, parents, donors, self.budget.check_time
        )
        return self.spend_on(trees), made_by

    def _rear(
        self, population: Scored, mates: np.ndarray, children: Scored, made_by: np.ndarray
    ) -> tuple[Scored, np.ndarray]:
        """Tune and record a scored brood. Returns it, and its parents' places among the mates."""
        places = made_by.nonzero()[0][: len(children)]
        if self.local_search:
            children = self.local_search.improve(children, self.spend_on, self.budget)
        if self.genealogy:
            operators = self.mixture.operators
            kinds = made_by[places] - 1
            parents, donors = self.genealogy.enter(population)[mates.reshape(2, -1)[:, places]]
            donors[~np.array([operator.is_crossover for operator in operators])[kinds]] = -1
            names = [operator.name for operator in operators]
            children = self.genealogy.born(children, names, kinds, parents, donors)
        self._remember(children)
        return children, places

    def _score_batch(self, batch: Trees, clock: Clock) -> Scored:
        if not self._nursery:
            return super()._score_batch(batch, clock)
        clock()
        return self._nursery.score(batch)

    def champion(self) -> Scored:
        """The individual to return if the run ended now."""
        return self.best

    def columns(self) -> dict[str, float]:
        """The method's own entries in the history."""
        return {}

    def report(self) -> Report:
        if self.genealogy:
            self.genealogy.enter(self.population)
        champion = self.champion()
        is_new = champion is not self._reported
        self._reported = champion
        return Report(
            sizes=self.sizes(self.population),
            losses=self.population.loss,
            best_size=int(self.sizes(champion)[0]),
            best_loss=champion.loss[0],
            best_fitness=champion.fitness[0],
            update=self.formula_of(champion) if is_new else None,
            columns=self.columns(),
        )

    def sizes(self, individuals: Scored) -> np.ndarray:
        return individuals.formula_sizes(self.scaling)

    def model(self) -> Tree | None:
        if self._reported is None:
            return self.first_model()
        champion = self.champion()
        return self.formula_of(champion) if np.isfinite(champion.fitness[0]) else None

    def front(self) -> list[Tree]:
        return list(self.archive.members().formulas(self.scaling))

    def members(self) -> tuple[Trees, np.ndarray]:
        return self.population.formulas(self.scaling), self.population.loss

    def member_fitness(self) -> np.ndarray:
        return self.population.fitness

    def member_ids(self) -> np.ndarray | None:
        """The members' rows in the genealogy."""
        return self.genealogy.enter(self.population) if self.genealogy else None

    def conclude(self, model: Tree, front: list[Tree], ceiling: float) -> tuple[Tree, Others]:
        if not self.polishing:
            return model, front.copy
        setting = self.engine, self.objective, self.budget.check_time
        polished, *front = (polish(tree, *setting) for tree in (model, *reversed(front)))
        # A better weighted fitness can come with a worse loss.
        loss = self.objective.score(self.engine, Trees.pack([polished])).loss[0]
        return polished if loss <= ceiling else model, front.copy

    def state(self) -> dict[str, Any]:
        groups = {
            "population": self.population,
            "best": self.best,
            "archive": self.archive.members(),
        }
        if self.second_chance:
            groups["saved"] = self.second_chance.saved
        state: dict[str, Any] = {name: group.trees.to_arrays() for name, group in groups.items()}
        if self.genealogy:
            self.genealogy.enter(self.population)
            births = {name: group.births for name, group in groups.items() if name != "archive"}
            state |= {"genealogy": self.genealogy.state(), "births": births}
        return state

    def resume(self, state: dict[str, Any]) -> Report:
        if self.genealogy and "genealogy" in state:
            self.genealogy.resume(state["genealogy"])
        StandardGP.adopt(self, self._restored(state, "best"))
        self.population = self._restored(state, "population")
        self._remember(self._as_founders(self.rescore(state["archive"])))
        self._remember(self.population)
        if self.second_chance:
            saved = self._restored(state, "saved") if "saved" in state else self.population
            self.second_chance.saved = saved
        return self.report()

    def _restored(self, state: dict[str, Any], name: str) -> Scored:
        group = self.rescore(state[name])
        if self.genealogy and "births" in state:
            return replace(group, births=np.array(state["births"][name]))
        return self._as_founders(group)

    def _as_founders(self, individuals: Scored) -> Scored:
        return self.genealogy.born(individuals) if self.genealogy else individuals

    def rescore(self, arrays: dict[str, np.ndarray]) -> Scored:
        return self.score(Trees.from_arrays(arrays))

    def adopt(self, population: Scored) -> None:
        """Begin with this population."""
        self.population = population
        self.best = population.fittest()
        self.archive = Front(population, self.scaling)
        if self.second_chance:
            self.second_chance.saved = population

    def _remember(self, children: Scored) -> None:
        if not len(children):
            return
        fitness = children.fitness
        best = self.best
        if fitness[fitness.argmin()] <= best.fitness[0]:
            rival = children.position_of_fittest()
            if (fitness[rival], children.trees.sizes[rival]) < (
                best.fitness[0],
                best.trees.sizes[0],
            ):
                self.best = children.alone(rival)
        self.archive.offer(children)
