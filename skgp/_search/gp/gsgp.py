"""Geometric semantic GP: a population of flat sums that inflate and deflate."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np

from ... import _operators as op
from ..._engine.budget import in_pieces, untimed
from ..._engine.population import FITNESS, LOSS, N_SCORES, Scored, front_of
from ..._engine.programs import Engine
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._kernels.semantics import mean_squares, take_steps
from ..strategy import Report
from . import flat_sums
from .base import BROOD
from .flat_sums import CROSSOVER, DEFLATE, INFLATE, OPERATORS, FlatSum, FlatSums, Step
from .genealogy import REVIVAL, Genealogy
from .second_chance import SecondChance
from .selection import Candidates, Selection
from .semantic import FRONT_GROWTH, SemanticStrategy

# These reach past the largest formula.
_N_BANDS = 100
# Up to here, each term's outputs are kept for its deflation. Past it they could fill the memory.
_FEW_ROWS = 4096


class _Moves(NamedTuple):
    """What an operator does to some parents: the numbers and the operand of each ``Step``."""

    fits: np.ndarray
    operands: np.ndarray
    trees: Sequence[Tree | None]
    places: Sequence[int]


@dataclass(kw_only=True)
class GeometricSemanticGP(SemanticStrategy):
    selection: Selection
    population_size: int
    init_method: str
    init_depth: tuple[int, int]
    p_deflate: float
    p_crossover: float
    max_size: int
    max_initial_size: int
    second_chance: SecondChance[FlatSums] | None
    genealogy: Genealogy | None

    population: FlatSums = field(init=False)
    # Of all that the run has evaluated, the lowest loss in each band of sizes.
    archive: FlatSums = field(init=False)
    _reported: FlatSum | None = field(init=False, default=None)

    def start(self) -> Report:
        setting = self.population_size, self.init_method, self.init_depth, self.max_initial_size
        parts = []
        for brood in self.ramped(*setting):
            scored = self.spend_on(brood, initial=True)
            if len(scored):
                parts.append(self._founded(scored.formulas(self.scaling)))
            if self.budget.spent:
                break
        self.adopt(FlatSums.concatenate(parts))
        return self.report()

    def restart(self, formulas: Trees) -> Report:
        self.adopt(self._founded(formulas))
        return self.report()

    def adopt(self, population: FlatSums) -> None:
        """Begin with this population."""
        if not np.isfinite(population.fitness).any():
            # No term can mend a sum that is not finite.
            constant = Tree.node(op.CONST, self.objective.rows.mean)
            population = self._founded(Trees.pack([constant] * len(population)))
        population = self._recorded(population)
        self.archive = _banded(population)
        self.population = population
        if self.second_chance:
            self.second_chance.saved = population

    def advance(self, generation: int) -> Report:
        if self.genealogy:
            self.genealogy.generation = generation
        bred = self._offspring()
        self._enter(bred)
        if self.second_chance and self.second_chance.is_due(generation):
            revived, chosen = self.second_chance.merge(bred, bred.fitness, self._revive)
            bred = FlatSums.drawn_from([bred, revived], chosen)
        self.population = bred
        return self.report()

    def _revive(self, saved: FlatSums, n: int) -> FlatSums:
        revived = saved.take(self.select(saved, n))
        return self._born(revived, [REVIVAL], parents=self._enter(revived))

    def _born(self, sums: FlatSums, *record: Any, **named: Any) -> FlatSums:
        """With records of their birth, if the run keeps a genealogy."""
        if not self.genealogy:
            return sums
        return cast(FlatSums, self.genealogy.born(cast(Scored, sums), *record, **named))

    def _recorded(self, sums: FlatSums) -> FlatSums:
        """Those without records count as initial."""
        return self._born(sums) if sums.births is None else sums

    def _enter(self, sums: FlatSums) -> np.ndarray | None:
        return self.genealogy.enter(cast(Scored, sums)) if self.genealogy else None

    def member_ids(self) -> np.ndarray | None:
        """The members' rows in the genealogy."""
        return self._enter(self.population)

    def _offspring(self) -> FlatSums:
        population = self.population
        n = self.population_size - 1
        parents = self.select(population, n)
        donors = self.select(population, n) if self.p_crossover else parents
        chosen = np.append(population.fitness.argmin(), parents)
        sources = [population]
        n_known = len(population)
        for brood in in_pieces(self.budget.affordable(n), self._batch, self.budget.check_time):
            children, places = self._children(parents[brood], donors[brood])
            if (ids := self.member_ids()) is not None:
                kinds = np.array([child.step.operator for child in children.members], int)
                mates = np.where(kinds == CROSSOVER, ids[donors[brood][places]], -1)
                children = self._born(
                    children, OPERATORS, kinds, ids[parents[brood][places]], mates
                )
            chosen[1 + brood.start + places] = n_known + np.arange(len(children))
            sources.append(children)
            n_known += len(children)
            self._remember(children)
        return FlatSums.drawn_from(sources, chosen)

    def select(self, among: FlatSums, n: int) -> np.ndarray:
        def errors(rows: Rows) -> np.ndarray:
            if rows is not self.objective.rows:
                return self.errors(among.formulas(), among.loss, rows)
            return self.errors_of(_stacked([m.outputs for m in among.members]), among.loss, rows)

        candidates = Candidates(cast(Scored, among), among.fitness, self.objective.rows, errors)
        return self.selection.draw(candidates, n, self.breeder, self.budget.check_time)

    def _children(self, parents: np.ndarray, donors: np.ndarray) -> tuple[FlatSums, np.ndarray]:
        """The children, and their places among the parents.

        A child that is not finite, is too large or has a degenerate term is left out.
        """
        members = self.population.members
        crossing, deflating, shares = self.breeder.uniform(3 * len(parents)).reshape(-1, 3).T
        lengths = np.array([len(members[i].terms) for i in parents.tolist()])
        operators = np.where((deflating < self.p_deflate) & (lengths > 1), DEFLATE, INFLATE)
        operators[crossing < self.p_crossover] = CROSSOVER
        order = operators.argsort(kind="stable")
        firsts = [members[i] for i in parents[order].tolist()]
        seconds = [members[i] for i in donors[order].tolist()]
        outputs = _stacked([parent.outputs for parent in firsts])
        steps, new_terms = self._vary(operators[order], firsts, seconds, shares[order], outputs)
        scores = self._scores(outputs)
        self.budget.charge(scores[:, LOSS])
        # A sum whose scale were 0 could take no further term.
        finite = np.isfinite(scores[:, FITNESS]).nonzero()[0].tolist()
        born = [i for i in finite if steps[i].carry * firsts[i].scale]
        children = [firsts[i].after(steps[i], outputs[i].copy(), seconds[i]) for i in born]
        if self._keeps_terms:
            for i, child in zip(born[: bisect_left(born, len(new_terms))], children, strict=False):
                child.terms[-1].outputs = new_terms[i].copy()
        sums = self._sums(children, scores[born])
        fitting = (sums.sizes <= self.max_size).nonzero()[0]
        return sums.take(fitting), order[born][fitting]

    def _vary(
        self,
        operators: np.ndarray,
        parents: list[FlatSum],
        donors: list[FlatSum],
        shares: np.ndarray,
        outputs: np.ndarray,
    ) -> tuple[list[Step], np.ndarray]:
        """Turn the parents' ``outputs`` into the children's. ``shares`` are uniform numbers.

        The operators come in order, inflation first. Returns the steps, and the outputs of the
        terms that inflation has added.
        """
        steps: list[Step] = []
        new_terms = outputs[:0]
        for operator, n in enumerate(np.bincount(operators).tolist()):
            if not n:
                continue
            group = slice(len(steps), len(steps) + n)
            mates: Iterable[Step | None] = repeat(None)
            if operator == INFLATE:
                moves = self._inflations(outputs[group])
                new_terms = moves.operands
            elif operator == DEFLATE:
                moves = self._deflations(parents[group], shares[group])
            else:
                moves = self._crossings(donors[group], shares[group])
                mates = [donor.step for donor in donors[group]]
            take_steps(moves.fits, outputs[group], moves.operands)
            origins = [parent.step for parent in parents[group]]
            fits = moves.fits.T.tolist()
            steps += map(Step, repeat(operator), *fits, moves.trees, moves.places, origins, mates)
        return steps, new_terms

    def _inflations(self, parents: np.ndarray) -> _Moves:
        terms = self.random_terms(len(parents))
        operands = self._outputs(self.engine, terms)
        # A user's loss takes two calls for each row, so all the parents share the elite's.
        is_opaque = self.objective.loss.is_opaque
        weights, target = self.working(self._elite().outputs if is_opaque else parents)
        fits = self.fitted_steps(parents, operands, target, weights)
        return _Moves(fits, operands, list(terms), [0] * len(parents))

    def _deflations(self, parents: list[FlatSum], shares: np.ndarray) -> _Moves:
        """Take a term's outputs off again. With an intercept, its mean stays."""
        rows = self.objective.rows
        lengths = np.array([len(parent.terms) for parent in parents])
        places = (1 + shares * (lengths - 1)).astype(int).clip(max=lengths - 1).tolist()
        terms = [parent.terms[place] for parent, place in zip(parents, places, strict=True)]
        kept = [term.outputs for term in terms if term.outputs is not None]
        if len(kept) == len(terms):
            operands = _stacked(kept)
        else:
            trees = Trees.pack([term.tree for term in terms])
            operands = self._outputs(self.engine.unguarded, trees)
        weights = np.multiply([parent.scale for parent in parents], [term.weight for term in terms])
        fits = np.zeros((len(terms), 3))
        fits[:, 1] = 1.0
        fits[:, 2] = -weights
        if self.scaling:
            fits[:, 0] = weights * np.einsum("tr,r->t", operands, rows.weights)
        return _Moves(fits, operands, [None] * len(parents), places)

    def _crossings(self, donors: list[FlatSum], shares: np.ndarray) -> _Moves:
        fits = np.column_stack([0 * shares, shares, 1 - shares])
        operands = _stacked([donor.outputs for donor in donors])
        return _Moves(fits, operands, [None] * len(donors), [0] * len(donors))

    @property
    def _batch(self) -> int:
        return min(BROOD, self.objective.rows.outputs_per_batch)

    @cached_property
    def _keeps_terms(self) -> bool:
        return self.p_deflate > 0 and len(self.objective.rows) <= _FEW_ROWS

    def _outputs(self, engine: Engine, trees: Trees) -> np.ndarray:
        outputs = engine.outputs(trees, self.objective.rows, self.budget.check_time)
        return np.ascontiguousarray(outputs)

    def _scores(self, outputs: np.ndarray) -> np.ndarray:
        """``objective.judge``, but plain squares take one pass."""
        objective = self.objective
        if not objective.loss.is_squares or objective.graph or objective.limits:
            return objective.judge(outputs)
        rows = objective.rows
        means = np.empty(len(outputs))
        mean_squares(outputs, np.array(rows.y), rows.weights, rows.unit, means)
        scores = np.zeros((len(outputs), N_SCORES))
        scores[:, LOSS] = means
        return objective.close(scores)

    def _founded(self, formulas: Trees) -> FlatSums:
        members: list[FlatSum] = []
        for batch in in_pieces(len(formulas), self._batch, untimed):
            trees = formulas.between(batch.start, batch.stop)
            outputs = self.engine.outputs(trees, self.objective.rows)
            members += map(FlatSum.of_tree, trees, map(np.copy, outputs))
        return self._judged(members)

    def _judged(self, members: list[FlatSum]) -> FlatSums:
        scores = [
            self._scores(_stacked([member.outputs for member in members[batch]]))
            for batch in in_pieces(len(members), self._batch, untimed)
        ]
        return self._sums(members, np.concatenate(scores))

    def _sums(self, members: list[FlatSum], scores: np.ndarray) -> FlatSums:
        lengths = np.array([len(member.terms) for member in members], np.int64)
        sizes = self.flat_size(lengths, np.array([member.n_nodes for member in members], np.int64))
        for i in (lengths == 1).nonzero()[0].tolist():
            if members[i].is_bare:
                sizes[i] = members[i].n_nodes
        return FlatSums(members, sizes, scores, self.formula)

    def _remember(self, children: FlatSums) -> None:
        to_beat = np.full(_N_BANDS, np.inf)
        to_beat[_bands(self.archive.sizes)] = self.archive.loss
        if len(hopeful := (children.loss < to_beat[_bands(children.sizes)]).nonzero()[0]):
            self.archive = _banded(FlatSums.concatenate([self.archive, children.take(hopeful)]))

    def _elite(self) -> FlatSum:
        return self.population.members[self.population.fitness.argmin()]

    def formula(self, member: FlatSum) -> Tree:
        if member.is_bare:
            return member.terms[0].tree
        weights = member.scale * np.array([term.weight for term in member.terms])
        return self.flat_sum(member.intercept, weights, Trees.pack([t.tree for t in member.terms]))

    def report(self) -> Report:
        population = self.population
        self._enter(population)
        best = population.fitness.argmin()
        elite = population.members[best]
        update, carry = self._update(self._reported, elite)
        self._reported = elite
        return Report(
            sizes=population.sizes,
            losses=population.loss,
            best_size=int(population.sizes[best]),
            best_loss=population.loss[best],
            best_fitness=population.fitness[best],
            update=update,
            carry=carry,
        )

    def _update(self, old: FlatSum | None, new: FlatSum) -> tuple[Tree | None, float]:
        """A report's ``update`` and ``carry``: the terms in which two relatives differ."""
        if new is old:
            return None, 0.0
        if old is None:
            return self.formula(new), 0.0
        differing = set(old.terms).symmetric_difference(new.terms)
        lost = [term for term in old.terms if term in differing]
        # On new rows an initial tree can be too large to be taken off again.
        if not 0 < len(differing) < len(new.terms) or any(term.is_initial for term in lost):
            return self.formula(new), 0.0
        gained = [term for term in new.terms if term in differing]
        carry = new.scale / old.scale
        weights = new.scale * np.array([*(t.weight for t in gained), *(-t.weight for t in lost)])
        trees = Trees.pack([term.tree for term in gained + lost])
        return self.flat_sum(new.intercept - carry * old.intercept, weights, trees), carry

    def model(self) -> Tree | None:
        if self._reported is None:
            return self.first_model()
        return self.formula(self._elite()) if self.population.fitness.min() < np.inf else None

    def front(self) -> list[Tree]:
        return list(self.archive.take(front_of(self.archive.sizes, self.archive.loss)).formulas())

    def members(self) -> tuple[Trees, np.ndarray]:
        return self.population.formulas(), self.population.loss

    def member_fitness(self) -> np.ndarray:
        return self.population.fitness

    def state(self) -> dict[str, Any]:
        groups = {"population": self.population, "archive": self.archive}
        if self.second_chance:
            groups["saved"] = self.second_chance.saved
        members = [member for group in groups.values() for member in group.members]
        state = flat_sums.to_arrays(members)
        state["groups"] = {name: len(group) for name, group in groups.items()}
        if self.genealogy:
            self._enter(self.population)
            births = {name: group.births for name, group in groups.items() if name != "archive"}
            state |= {"genealogy": self.genealogy.state(), "births": births}
        return state

    def resume(self, state: dict[str, Any]) -> Report:
        members = iter(flat_sums.from_arrays(state, self.outputs_of))
        groups = {
            name: self._judged([next(members) for _ in range(n)])
            for name, n in state["groups"].items()
        }
        if self.genealogy and "genealogy" in state:
            self.genealogy.resume(state["genealogy"])
            for name, births in state["births"].items():
                groups[name] = replace(groups[name], births=np.array(births))
        self.adopt(groups["population"])
        self.archive = _banded(FlatSums.concatenate([groups["archive"], self.archive]))
        if self.second_chance and "saved" in groups:
            self.second_chance.saved = self._recorded(groups["saved"])
        return self.report()


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(rows).reshape(len(rows), -1)


def _bands(sizes: np.ndarray) -> np.ndarray:
    return (np.log(sizes) / np.log(FRONT_GROWTH)).astype(int)


def _banded(sums: FlatSums) -> FlatSums:
    """The lowest loss in each band of sizes. Of equals, the first."""
    bands = _bands(sums.sizes)
    order = np.lexsort((sums.loss, bands))
    ordered = bands[order]
    return sums.take(order[np.append(True, ordered[1:] > ordered[:-1])])
