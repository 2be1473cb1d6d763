"""Search one hole of a structure at a time, on the structure made linear in that hole."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ..algebra.rewriting import Style
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..models import Models, SumModel, as_written
from ..problem import Problem
from ..schedule import Proposer, Schedule, Turn, work_of_a_generation
from ..structure import Filling, Structure

# The sums that a turn puts into the structure, and the steps that then fit all their numbers.
_OFFERS = 20
_STEPS = 8
# The chance that the structure is made linear about the best, and then about each next best.
_P_BEST = 0.5
# A row tells nothing of a hole where the derivative by it is this share of the largest.
_FLAT = 1e-6


@dataclass
class Holes(Proposer):
    structure: Structure
    tidier: Tidier
    hole: int
    # The proposers of a search for a plain sum.
    team: Callable[[Problem, Tidier], list[Proposer]]

    shares = 1.0, 1.0

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        columns = list(self.structure.holes.values())[self.hole]
        # One hole's term may only earn its price once another hole has its own.
        ranked = np.argsort(archive.results.score, kind="stable")
        index = ranked[min(rng.geometric(_P_BEST), len(ranked)) - 1]
        base = Filling.of(archive.models[index])
        problem = self._made_linear(whole, base, columns)
        places = {column: Tree.node(~place) for place, column in enumerate(columns.tolist())}
        # It goes on from what the members have in this hole.
        parts = [
            Filling.of(archive.models[i]).parts[self.hole]
            for i in np.argsort(archive.results.score)[:_OFFERS]
        ]
        found = Archive.of(problem, [as_written(part.substituted(places)) for part in parts])
        team = self.team(
            problem, Tidier(problem.rules.codes, problem.rows.X, problem.engine.primitives)
        )
        # Each proposer has its chance of a turn, since no schedule lasts from one to the next.
        schedule = Schedule(team, rng.uniform(-3, 0, (1, len(team))))
        schedule.advance(found, Turn(turn.breeder, turn.budget))
        fillings = [
            put(self.structure, self.tidier, base, self.hole, m)
            for m in _offers(found, columns, rng)
        ]
        # A generation for each hole, so that patience runs out no sooner than in a free search.
        turn.count(work_of_a_generation(archive) / len(self.structure.holes))
        return whole.tuned(
            whole.packed([filling.skeleton for filling in (base, *fillings)]), _STEPS
        )

    def _made_linear(self, whole: Problem, base: Filling, columns: np.ndarray) -> Problem:
        """A Gauss-Newton step in the hole's outputs: the target is what it would have to give."""
        rows = whole.likelihood.weighted.rows
        loss = whole.likelihood.weighted.loss
        holes = whole.engine.unguarded.outputs(Trees.pack(base.parts), rows)
        sizes = np.abs(holes[self.hole])
        stepped = holes.copy()
        steps = 1e-6 * (sizes + (np.median(sizes) or 1.0))
        stepped[self.hole] += steps
        outputs, moved = (self.structure.outputs(rows.X, base.values, h) for h in (holes, stepped))
        derivatives = np.nan_to_num((moved - outputs) / steps, posinf=0.0, neginf=0.0)
        steepest = np.abs(derivatives).max() or 1.0
        shares = np.maximum(np.abs(derivatives) / steepest, _FLAT)
        weights, target = loss.working(rows.y, outputs, rows.weights)
        wanted = holes[self.hole] + np.where(shares > _FLAT, (target - outputs) / derivatives, 0.0)
        sigma = None if rows.sigma is None else rows.sigma / (shares * steepest)
        hole_rows = Rows(rows.X[:, columns], np.nan_to_num(wanted), weights * shares**2, sigma)
        # A weight and its product may yet move into the structure.
        rules = replace(
            whole.rules.for_columns(columns),
            max_size=whole.rules.max_size - self.structure.size + 3,
        )
        rules = replace(rules, units=None) if self.structure.names else rules
        box = whole.engine.box
        return whole.derived(
            hole_rows, rules, replace(whole.engine, box=None if box is None else box[columns])
        )


def _offers(found: Archive, columns: np.ndarray, rng: np.random.Generator) -> list[SumModel]:
    """The leaders, and others by lot, which may win once the named constants are free."""
    sizes = found.results.sizes
    places = {place: Tree.node(~j) for place, j in enumerate(columns)}
    turns = rng.random(len(sizes)) * np.maximum(sizes, sizes[found.best])
    turns[found.leaders[-_OFFERS // 2 :]] = 0.0
    models = [found.model(i) for i in np.argsort(turns, kind="stable")[:_OFFERS]]
    models = [replace(m, terms=[t.substituted(places) for t in m.terms]) for m in models]
    # The rest of the structure may do the work of an intercept.
    shifted = [m for m in models[: _OFFERS // 2] if m.terms and m.intercept is not None]
    return models + [replace(m, intercept=None) for m in shifted]


def put(
    structure: Structure, tidier: Tidier, filling: Filling, hole: int, model: SumModel
) -> Filling:
    """A sum goes in as it will be read, and without a factor that would be idle."""
    scale = structure.scales[hole]
    lead, part = tidier.spelt(model.summands, Style.SIGMOID, over_lead=scale is not None)
    if part is None:
        is_scaled = scale and model.terms
        lead, part = (
            (model.weights[0], model.over_first_weight()) if is_scaled else (1.0, model.sum)
        )
    filling = filling.with_part(hole, part)
    if scale is None:
        return filling
    factor = np.float64(lead) ** scale.power
    if not scale.is_hole:
        is_taker = np.arange(len(filling.values)) == scale.taker
        return filling._replace(values=filling.values * np.where(is_taker, factor, 1.0))
    taker = SumModel([filling.parts[scale.taker]], np.array([factor]), None)
    return put(structure, tidier, filling, scale.taker, taker)
