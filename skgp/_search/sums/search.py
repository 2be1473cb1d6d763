"""The strategy: a main archive on the training rows, fed by scouts that look for exact laws."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._kernels.regression import TRAINING
from ..budget import OutOfTime
from ..evaluation import Evaluator
from ..polish import polish
from ..population import front_of
from ..rows import Rows
from ..strategy import Report, Strategy
from ..trees import Tree, Trees
from ..variation import Breeder
from .archive import Archive, Effort
from .fitting import Fitter
from .grammar import make_grammar
from .models import Models
from .probes import make_probes
from .scouts import S, Scout, send_scout
from .tidying import snapped, tidied

M = dict(parents=12, variants=48, tuned=12, per_size=3, nest=0.03, close=0.03, rare=5)
_MAX_TERMS = 40


@dataclass(kw_only=True)
class SumSearch(Strategy):
    evaluator: Evaluator
    breeder: Breeder
    training: Rows
    max_size: int

    def __post_init__(self) -> None:
        evaluator, rows = replace(self.evaluator, scaling=False), self.evaluator.rows
        max_terms = min(_MAX_TERMS, max(1, self.max_size // 4))
        self.width = max_terms + 1
        self.main = Archive(
            fitter=Fitter(self.evaluator, rows, self.training.box, make_probes(rows.X)),
            evaluator=evaluator,
            breeder=self.breeder,
            grammar=make_grammar(self.breeder.alphabet, rows.X, for_laws=False),
            effort=Effort(M["parents"], M["variants"], M["tuned"], M["per_size"], max_terms, self.max_size, M["nest"]),
            judged=evaluator.loss != "rmse" or evaluator.weighted,
        )
        self.scout_steps = 0

    def start(self) -> Report:
        self.main.begin(Models.of([[]], self.width))
        self.evaluator.count(np.array([self.evaluator.rows.spread]))
        return self._report()

    def advance(self, generation: int) -> Report:
        close = self.main.unexplained < M["close"]
        self._step(self.main)
        for _ in range(M.get("burst", 2) if close else generation % M["rare"] == 0):
            self._scout()
        if self.main.exact:
            for _ in range(10):
                self._step(self.main)
        return self._report()

    def _step(self, archive: Archive) -> None:
        errors = archive.step(self.evaluator.budget.affordable(10**9))
        self.evaluator.count(np.sqrt(errors) * self.evaluator.rows.unit)

    def _scout(self) -> None:
        number, age = divmod(self.scout_steps, S["life"])
        if age == 0:
            self.scout = send_scout(number, 0, self.evaluator, self.breeder, self.training.box, self.max_size)
            self.scout.archive.begin(Models.of([[]], S["terms"] + 1))
        self._step(self.scout.archive)
        self.scout_steps += 1
        if self.scout.archive.exact:
            for _ in range(4):
                self._step(self.scout.archive)
            self.scout_steps = (number + 1) * S["life"]
        if self.scout_steps % S["life"] == 0:
            found = self.scout.findings(self.width)
            self.main.offer(Models.concatenate([found, self.main.fitter.tuned(found, 5)]))

    def _report(self) -> Report:
        ranked, best = self.main.ranked, self.main.best
        losses = np.sqrt(ranked.errors[:, TRAINING]) * self.evaluator.rows.unit
        return Report(
            sizes=ranked.sizes,
            losses=losses,
            best_size=ranked.sizes[best],
            best_loss=0.0 if self.main.exact else losses[best],
            best_fitness=ranked.fitness[best],
            update=self.formula(),
        )

    def formula(self) -> Tree:
        return self.main.formula(self.main.best)

    def front(self) -> list[Tree]:
        ranked = self.main.ranked
        leaders = np.flatnonzero(np.diff(ranked.sizes, prepend=0))
        return [self.main.formula(i) for i in leaders[front_of(ranked.sizes[leaders], ranked.fitness[leaders])]]

    def members(self) -> tuple[Trees, np.ndarray]:
        ranked = self.main.ranked
        return Trees.pack([self.main.formula(i) for i in range(len(ranked.sizes))]), ranked.fitness

    def state(self) -> dict[str, Any]:
        return {}

    def resume(self, state: dict[str, Any]) -> Report:
        raise NotImplementedError

    def conclude(self, formula: Tree, front: list[Tree]) -> tuple[Tree, list[Tree]]:
        formula = tidied(snapped(tidied(formula, self.evaluator), self.evaluator), self.evaluator)
        return formula, front
