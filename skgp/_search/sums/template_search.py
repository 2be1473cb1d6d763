"""The search for sums, when a user has given the outer form."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..._engine.forms import Form
from ..._engine.trees import Tree, Trees, renumbered
from ...expression._formula import Formula
from ...expression._names import brief
from ..formula.search import best_constants
from ..strategy import Report
from .likelihood import Likelihood
from .models import Models, SumModel
from .points import Points
from .probes import make_probes
from .problem import Problem
from .proposers.holes import Holes, put
from .proposers.team import all_proposers
from .report.finishing import Finisher
from .schedule import Proposer
from .score import DescriptionLength
from .search import SumSearch, rebases_at
from .structure import Filling, Structure
from .templated import StructuredProblem, StructureFinisher

_FIRST_STEPS = 30
_START_ROWS = 200
_START_COLUMNS = 4


@dataclass(kw_only=True)
class TemplateSearch(SumSearch):
    structure: Structure
    # Formulas to start from, each by the number of its hole.
    guesses: list[dict[int, Tree]] = field(default_factory=list)

    state_version: ClassVar[int] = 1003

    def state(self) -> dict[str, Any]:
        return super().state() | {"template": self.structure.text}

    def resume(self, state: dict[str, Any]) -> Report:
        if state["template"] != self.structure.text:
            raise ValueError(
                "A warm start needs the template of the last fit. Set warm_start=False."
            )
        return super().resume(state)

    def advance(self, generation: int) -> Report:
        # A constant that fled to infinity while a hole was wrong has no gradient to come back by.
        if self.structure.names and rebases_at(generation) and self.last_gain < generation - 1:
            parts = Filling.of(self.archive.models[self.archive.best]).parts
            afresh = self._fitted_afresh(self.archive.problem, dict(enumerate(parts)), 0)
            self.archive.offer(afresh, self.budget.check_time)
        return super().advance(generation)

    def finisher(self, problem: Problem) -> Finisher:
        return StructureFinisher(problem, self.tidier, self.training, self.budget, self.noise)

    def _problem(self) -> Problem:
        X = self.objective.rows.X
        setting = (
            Points(self.engine, X, make_probes(X)),
            Likelihood.of(self.objective),
            DescriptionLength(self.rules),
        )
        return StructuredProblem(*setting, structure=self.structure)

    def _proposers(self, problem: Problem) -> list[Proposer]:
        holes = range(len(self.structure.holes))
        return [Holes(self.structure, self.tidier, hole, all_proposers) for hole in holes]

    def _first(self, problem: Problem, formulas: Trees) -> Models:
        """With a constant in every hole, and with a straight line."""
        return Models.concatenate(
            [self._fitted_afresh(problem, {}, n) for n in (0, _START_COLUMNS)]
        )

    def _seeded(self, problem: Problem) -> list[Models]:
        return [self._fitted_afresh(problem, guess, _START_COLUMNS) for guess in self.guesses]

    def _fitted_afresh(self, problem: Problem, guess: dict[int, Tree], n_columns: int) -> Models:
        """From many starts. A hole that has no guess gets a line in so many columns."""
        assert isinstance(problem, StructuredProblem)
        structure = self.structure
        rng = np.random.default_rng(n_columns)
        parts = []
        for hole, columns in enumerate(structure.holes.values()):
            terms = [
                Tree.node(~j) for j in np.intersect1d(columns, self.rules.features)[:n_columns]
            ]
            line = SumModel(terms, rng.random(len(terms)), rng.random())
            parts.append(SumModel([guess[hole]], rng.random(1), None) if hole in guess else line)
        models = problem.packed(
            [Filling(np.ones(len(structure.names)), (*(p.sum for p in parts),)).skeleton]
        )
        wholes, origins, owners = problem.numbered(models)
        numbers = renumbered(owners)
        rows = problem.rows.take(rng.permutation(len(problem.rows))[:_START_ROWS])
        n = numbers.max() + 1
        names = tuple(map(str, range(rows.X.shape[1] + n)))
        nodes = wholes.codes.tolist(), wholes.consts.tolist(), [0] * len(numbers)
        form = Form(Formula(*nodes, names[n:], self.engine.primitives), numbers.tolist(), names[:n])
        values = best_constants(form, rows, {}, np.tile([[-np.inf], [np.inf]], n), rng)
        if values is not None:
            models.terms.consts[origins[numbers >= 0]] = values[numbers[numbers >= 0]]
        filling = Filling.of(models[0])
        for hole, part in enumerate(parts):
            filling = put(
                structure, self.tidier, filling, hole, part.with_constants(filling.parts[hole])
            )
        return problem.tuned(problem.packed([filling.skeleton]), _FIRST_STEPS, bool(guess))

    def _report(self) -> Report:
        if not np.isfinite(self.archive.results.score.min()):
            raise ValueError(
                f"The template {brief(self.structure.text)} cannot be fitted with a constant or a "
                "straight line in each hole. It needs two more samples than it has numbers to fit, "
                f"and got {len(self.training)} sample(s). It must be finite on them, and between "
                "them unless interval_guard=False"
                + ", and keep monotonic_cst" * (self.rules.directions is not None)
                + "."
            )
        return super()._report()
