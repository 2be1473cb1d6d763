"""Find the law that the labels share, and the constants in which they differ.

The two are found in turn. Constants go by label where the evidence pays. With what the labels add
taken off the target, the noise is smaller, and the search for sums can see a finer shape.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ...._engine.budget import OutOfTime, untimed
from ...._engine.forms import Form
from ...._engine.objective import Objective
from ...._engine.rows import Rows
from ...._engine.trees import Tree, renumbered
from ...._kernels.pricing import PARAMETERS
from ..archive import RULED_OUT, Archive
from ..models import Models, Skeleton, linked
from ..problem import Problem
from ..report.finding import Finding
from ..report.finishing import Finisher
from ..schedule import Proposer, Schedule, Turn
from ..structure import Structure, with_signs_folded
from .pooling import Pooled, tree_of

_N_BASES = 5
_PASSES = 2
_GENERATIONS = 5
# Fewer formulas are tried where their rows times their nodes would come to more than this.
_WORK = 200_000
# The precision of a constant that the user has freed, as a share of the one that the data suggests.
_UNPOOLED = 1e-9


@dataclass
class LabelSearch:
    # A template, which says what goes by label.
    structure: Structure | None
    noise: str
    finisher_of: Callable[[Problem], Finisher]
    proposers_of: Callable[[Problem], list[Proposer]]
    turn: Turn

    @property
    def given(self) -> Mapping[int, int]:
        return self.structure.by_label if self.structure else {}

    def findings(self, archive: Archive) -> list[Finding]:
        """Each has for its score how far it is behind the archive's best."""
        problem = archive.problem
        shapes = self._without_tests(archive)
        size = archive.results.sizes[archive.best]
        n_bases = int(np.clip(_WORK // (len(problem.rows) * size), 1, _N_BASES))
        found = self._pooled(problem, n_bases, shapes, archive)
        if not (
            found and (self.given or found[0].judged[0] < archive.results.score.min() + RULED_OUT)
        ):
            return []
        with suppress(OutOfTime):
            for _ in range(min(_PASSES, n_bases - (not self.given))):
                problem = self._with_noise_of(found[0])
                found = [replace(own, problem=problem).fitted() for own in found[:n_bases]]
                shapes = self._searched_again(found[0], shapes)
                found = _distinct(found + self._pooled(problem, n_bases, shapes))
        # A better shape is no merit of the labels.
        unlabelled = Models.concatenate([archive.models, shapes.models.take(shapes.leaders)])
        to_beat = found[0].problem.assess(unlabelled, untimed).score.min()
        close = [own for own in found[:n_bases] if own.judged[0] <= found[0].judged[0] + RULED_OUT]
        return [self._finished(own, own.judged[0] - to_beat) for own in close]

    def _without_tests(self, archive: Archive) -> Archive:
        """The members without the terms that read labels, which a lookup does better."""
        rules = archive.rules
        problem = archive.problem
        if self.given:
            return archive
        n_features = (
            len(rules.box)
            - (rules.linear is not None)
            - (0 if rules.tests is None else rules.tests.sum())
        )
        stripped = (
            Skeleton([term for term in terms if ~term.codes.min() < n_features], has_intercept)
            for terms, has_intercept in archive.models
        )
        return Archive(problem, problem.with_tuned(list(stripped), 4))

    def _pooled(self, problem: Problem, n_bases: int, *archives: Archive) -> list[Pooled]:
        """The best of each archive, and some shorter ones, with constants freed one by one."""
        found = []
        for archive, most in zip(archives, (n_bases, 1), strict=False):
            shorter = archive.leaders[-2::-1][: most // 2]
            for index in dict.fromkeys([*archive.rivals(most, 2 * RULED_OUT), *shorter]):
                if not archive.rules.in_linear_part(archive.models)[index]:
                    found.append(self._freed(self._base(problem, archive, index)))
        return _distinct([own for own in found if own.precisions])

    def _base(self, problem: Problem, archive: Archive, index: int) -> Pooled:
        model = archive.model(index)
        own = archive.models.take(np.array([index]))
        written = self.finisher_of(archive.problem).finish(model, faithfully=True)
        tree = written.tree if (written.tree.codes < 0).any() else model.sum
        tree = Tree(
            *(a[: len(a) - (problem.rules.link is not None and tree.size > 1)] for a in tree)
        )
        tree, numbers = written.numbered if self.structure else (tree, problem.score.numbered(tree))
        numbers = renumbered(numbers)
        numbers = np.zeros(1, np.int64) if tree.size == 1 else numbers
        return Pooled.of(problem, tree, numbers, problem.costs(own)[0], problem.errors(own)[0])

    def _freed(self, pooled: Pooled) -> Pooled:
        for symbol, column in self.given.items():
            pooled = pooled.freed(pooled.freeing(symbol, column))
        if self.given:
            return pooled.fitted().repooled().fitted()
        while not self.turn.budget.out_of_time:
            freeing = max(pooled.freeings())
            trial = (
                pooled.freed(freeing).fitted()
                if freeing.gain > -RULED_OUT * (not pooled.precisions)
                else pooled
            )
            if trial is pooled or not (trial := trial.repooled().fitted()).judged[0] < (
                pooled.judged[0] if pooled.precisions else np.inf
            ):
                break
            pooled = trial
        return pooled

    def _with_noise_of(self, pooled: Pooled) -> Problem:
        """Labels that differ in scale look like noise that grows with the prediction."""
        problem = pooled.problem
        outputs, *_ = pooled.local
        rows = problem.likelihood.objective.rows
        errors = (rows.y - outputs) / rows.unit * np.sqrt(rows.weights)
        noise = problem.noise.reestimated(self.noise, rows.y, outputs, errors, is_final=True)
        return problem.under(near=outputs, noise=noise)

    def _searched_again(self, pooled: Pooled, shapes: Archive) -> Archive:
        problem = pooled.problem
        form = pooled.form
        _, weights, residuals, _ = pooled.local
        typical = problem.values(tree_of(form.formula))
        rows = Rows(problem.rows.X, typical + residuals * pooled.rows.unit, weights)
        problem = problem.with_objective(Objective(rows))
        room = problem.rules.max_size - 4 * len(pooled.precisions) * (not self.given)
        problem = replace(
            problem,
            score=replace(problem.score, rules=replace(problem.rules, max_size=max(room, 3))),
        )
        models = problem.packed(list(shapes.models))
        leaders = problem.tuned(models.take(shapes.leaders), 8)
        archive = Archive(problem, Models.concatenate([models, leaders]))
        schedule = Schedule(self.proposers_of(problem))
        for _ in range(_GENERATIONS):
            schedule.advance(archive, self.turn)
        return self._without_tests(archive)

    def _finished(self, pooled: Pooled, lag: float) -> Finding:
        problem = pooled.problem
        finisher = self.finisher_of(pooled.problem)
        is_law = pooled.judged[1]
        whole = None
        if self.given:
            pooled = replace(
                pooled, precisions={s: _UNPOOLED * p for s, p in pooled.precisions.items()}
            )
        if len(pooled.rows) < len(finisher.training) or problem.noise.outliers is not None:
            whole = finisher.weighted_rows(tree_of(pooled.form.formula), problem.noise)
        final = pooled.fitted(whole, 100, 1e-10)
        final = final if final.judged[0] < np.inf else pooled
        form = final.rounded(len(finisher.training))
        link = problem.rules.link
        tree = linked(tree_of(form.with_lookups()), link)
        is_exact = bool(np.abs(final.local[0] - pooled.rows.y).max() <= 1e3 * pooled.rows.rounding)
        finding = Finding(
            tree,
            lag,
            problem.noise.for_last_fit(),
            (tree, self._keys(form, problem, tree.size)),
            int(pooled.costs[PARAMETERS]) + len(pooled.added),
            linked(tree_of(final.form.with_lookups()), link).consts,
            is_exact=is_exact,
            is_concise=is_law or is_exact,
        )
        if self.structure is None:
            return finding
        parts = self.structure.parts_of(tree_of(form.formula))
        return replace(finding, tree=with_signs_folded(tree), parts=parts)

    def _keys(self, form: Form, problem: Problem, size: int) -> np.ndarray:
        """Of the parameters, by node of the whole formula. A lookup's is at its typical value."""
        shared = form.groups
        if self.structure is None:
            shared = problem.score.parameters(tree_of(form.formula)).tolist()
        keys = []
        for symbol, key in zip(form.groups, shared, strict=True):
            if symbol in form.by_label:
                marker = key if self.structure else len(shared) + symbol
                keys += [-1, marker, *[-1] * (len(form.by_label[symbol].values) + 1)]
            else:
                keys.append(key)
        return np.pad(keys, (0, size - len(keys)), constant_values=-1)


def _distinct(found: list[Pooled]) -> list[Pooled]:
    """The likeliest first, and one of each form."""
    forms: dict[object, Pooled] = {}
    for pooled in sorted(found, key=lambda own: own.judged[0]):
        if pooled.judged[0] < np.inf:
            forms.setdefault((*pooled.form.formula.codes, *pooled.precisions), pooled)
    return list(forms.values())
