"""Find the law that the labels share, and the constants in which they differ.

The two are found in turn. Constants go by label where the evidence pays. With what the labels add
taken off the target, the noise is smaller, and the search for sums can see a finer shape.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...._engine.budget import OutOfTime, untimed
from ...._engine.forms import Form
from ...._engine.objective import Objective
from ...._engine.rows import Rows
from ...._engine.trees import Tree, renumbered
from ...._inference.noise.variance import VarianceFunction
from ...._kernels.pricing import PARAMETERS
from ..archive import RULED_OUT, Archive
from ..models import Models, Skeleton, linked
from ..problem import Problem
from ..report.finding import Finding
from ..report.finishing import Finisher
from ..reweighing import predicts_worse
from ..schedule import Proposer, Schedule, Turn
from ..structure import Structure, with_signs_folded
from .lookups import without_lookups
from .mixed_model import MixedModel, tree_of

_N_BASES = 5
_PASSES = 2
_GENERATIONS = 5
# Fewer formulas are tried where their rows times their nodes would come to more than this.
_WORK = 200_000
# The precision of a constant that the template has by label, as a share of the estimated one.
_UNPOOLED = 1e-9


class _Close(NamedTuple):
    mixed: MixedModel
    # How far its score is behind that of the best formula without lookups.
    lag: float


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
        close = self._close(archive)
        noise = close[0].mixed.problem.noise if close else archive.problem.noise
        if self.noise == "auto" and noise.variance.power and close and close[0].lag < 0:
            # The noise was read from one formula, and then favours the constants that it has.
            even = archive.problem.under(noise=replace(noise, variance=VarianceFunction()))
            plain = replace(self, noise="constant")._close(Archive(even, archive.models))
            if plain and _needs_no_weights(plain[0].mixed, close[0].mixed):
                close = plain
        return [self._finished(*each) for each in close]

    def _close(self, archive: Archive) -> list[_Close]:
        """The likeliest mixed models, the best first."""
        problem = archive.problem
        shapes = self._without_tests(archive)
        score = shapes.results.score
        # The lookups of an approximation have been in the search from its start.
        if not (self.given or score[shapes.results.is_law].min() < score.min() + 2 * RULED_OUT):
            return []
        size = archive.results.sizes[archive.best]
        n_bases = int(np.clip(_WORK // (len(problem.rows) * size), 1, _N_BASES))
        found = self._mixed_models(problem, n_bases, shapes, archive)
        if not (
            found and (self.given or found[0].judged[0] < archive.results.score.min() + RULED_OUT)
        ):
            return []
        with suppress(OutOfTime):
            n_searches = min(_PASSES, n_bases - (not self.given))
            for _ in range(n_searches or bool(problem.noise.variance.power)):
                problem = self._with_noise_of(found[0])
                found = [replace(mixed, problem=problem).fitted() for mixed in found[:n_bases]]
                shapes = self._searched_again(found[0], shapes) if n_searches else shapes
                found = _distinct(found + self._mixed_models(problem, n_bases, shapes))
        # A better shape is no merit of the labels.
        unlabelled = Models.concatenate([archive.models, shapes.models.take(shapes.leaders)])
        to_beat = found[0].problem.assess(unlabelled, untimed).score.min()
        close = [
            mixed for mixed in found[:n_bases] if mixed.judged[0] <= found[0].judged[0] + RULED_OUT
        ]
        laws = (mixed for mixed in close if self.given or mixed.judged[1])
        return [_Close(mixed, mixed.judged[0] - to_beat) for mixed in laws]

    def _without_tests(self, archive: Archive) -> Archive:
        """The members without the terms that read labels, which a lookup does better."""
        rules = archive.rules
        problem = archive.problem
        if self.given:
            return archive
        n_features = (
            len(rules.box)
            - (rules.ridge is not None)
            - (0 if rules.tests is None else rules.tests.sum())
        )
        bare = (without_lookups(skeleton, rules) for skeleton in archive.models)
        stripped = (
            Skeleton([term for term in terms if ~term.codes.min() < n_features], has_intercept)
            for terms, has_intercept in bare
        )
        return Archive(problem, problem.with_tuned(list(stripped), 4))

    def _mixed_models(self, problem: Problem, n_bases: int, *archives: Archive) -> list[MixedModel]:
        """The best of each archive, and some shorter ones, with random effects added one by one."""
        found = []
        for archive, most in zip(archives, (n_bases, 1), strict=False):
            shorter = archive.leaders[-2::-1][: most // 2]
            for index in dict.fromkeys([*archive.rivals(most, 2 * RULED_OUT), *shorter]):
                is_fixed = any(map(archive.rules.has_lookups, archive.models[index].terms))
                if not (is_fixed or archive.rules.in_ridge_term(archive.models)[index]):
                    found.append(self._with_random_effects(self._base(problem, archive, index)))
        return _distinct([mixed for mixed in found if mixed.precisions])

    def _base(self, problem: Problem, archive: Archive, index: int) -> MixedModel:
        model = archive.model(index)
        alone = archive.models.take(np.array([index]))
        written = self.finisher_of(archive.problem).finish(model, faithfully=True)
        tree = written.tree if (written.tree.codes < 0).any() else model.sum
        tree = Tree(
            *(a[: len(a) - (problem.rules.link is not None and tree.size > 1)] for a in tree)
        )
        tree, numbers = written.numbered if self.structure else (tree, problem.score.numbered(tree))
        numbers = renumbered(numbers)
        numbers = np.zeros(1, np.int64) if tree.size == 1 else numbers
        mixed = MixedModel.of(
            problem, tree, numbers, problem.costs(alone)[0], problem.errors(alone)[0]
        )
        return replace(mixed, has_intercept=bool(self.structure or alone.has_intercept[0]))

    def _with_random_effects(self, mixed: MixedModel) -> MixedModel:
        for symbol, column in self.given.items():
            mixed = mixed.add_random_effect(mixed.random_effect(symbol, column))
        if self.given:
            return mixed.fitted().with_variances_updated().fitted()
        while not self.turn.budget.out_of_time:
            effect = max(mixed.candidate_effects())
            trial = (
                mixed.add_random_effect(effect).fitted()
                if effect.gain > -RULED_OUT * (not mixed.precisions)
                else mixed
            )
            if trial is mixed or not (trial := trial.with_variances_updated().fitted()).judged[
                0
            ] < (mixed.judged[0] if mixed.precisions else np.inf):
                break
            mixed = trial
        return mixed

    def _with_noise_of(self, mixed: MixedModel) -> Problem:
        """Labels that differ in scale look like noise that grows with the prediction."""
        problem = mixed.problem
        outputs, *_ = mixed.local
        rows = problem.likelihood.objective.rows
        errors = (rows.y - outputs) / rows.unit * np.sqrt(rows.weights)
        noise = problem.noise.reestimated(self.noise, rows.y, outputs, errors, is_final=True)
        return problem.under(near=outputs, noise=noise)

    def _searched_again(self, mixed: MixedModel, shapes: Archive) -> Archive:
        problem = mixed.problem
        form = mixed.form
        _, weights, residuals, _ = mixed.local
        typical = problem.values(tree_of(form.formula))
        rows = Rows(problem.rows.X, typical + residuals * mixed.rows.unit, weights)
        problem = problem.with_objective(Objective(rows))
        room = problem.rules.max_size - 4 * len(mixed.precisions) * (not self.given)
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

    def _finished(self, mixed: MixedModel, lag: float) -> Finding:
        problem = mixed.problem
        finisher = self.finisher_of(mixed.problem)
        is_law = mixed.judged[1]
        whole = None
        if self.given:
            mixed = replace(
                mixed, precisions={s: _UNPOOLED * p for s, p in mixed.precisions.items()}
            )
        if len(mixed.rows) < len(finisher.training) or problem.noise.outliers is not None:
            whole = finisher.weighted_rows(tree_of(mixed.form.formula), problem.noise)
        final = mixed.fitted(whole, 100, 1e-10)
        final = final if final.judged[0] < np.inf else mixed
        form = final.rounded(len(finisher.training))
        link = problem.rules.link
        tree = linked(tree_of(form.with_lookups()), link)
        is_exact = bool(np.abs(final.local[0] - mixed.rows.y).max() <= 1e3 * mixed.rows.rounding)
        finding = Finding(
            tree,
            lag,
            problem.noise.for_last_fit(),
            (tree, self._keys(form, problem, tree.size)),
            int(mixed.costs[PARAMETERS]) + len(mixed.added),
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


def _needs_no_weights(plain: MixedModel, weighted: MixedModel) -> bool:
    """As in ``reweighed``: if it is the likelier with its noise, or predicts clearly better."""
    rows = plain.problem.likelihood.objective.rows
    squares = (np.array([weighted.left_out, plain.left_out]) / rows.unit) ** 2
    is_likelier = _with_its_noise(plain) < _with_its_noise(weighted)
    return is_likelier or predicts_worse(squares[0], squares[1], rows)


def _with_its_noise(mixed: MixedModel) -> float:
    """The score, with the deviance of its variance function for that of the weighted errors."""
    noise = mixed.problem.noise
    rows = mixed.problem.likelihood.objective.rows
    outputs, *_ = mixed.local
    errors = (rows.y - outputs) / rows.unit
    assumed = mixed.rows.weights @ errors**2 * (rows.unit / mixed.rows.unit) ** 2
    weights = replace(noise, variance=VarianceFunction()).weights(rows.weights, outputs)
    deviance = noise.variance.deviance(outputs, errors * np.sqrt(weights))
    return float(mixed.judged[0] - len(rows) * np.log(assumed) + deviance)


def _distinct(found: list[MixedModel]) -> list[MixedModel]:
    """The likeliest first, and one of each form."""
    forms: dict[object, MixedModel] = {}
    for mixed in sorted(found, key=lambda candidate: candidate.judged[0]):
        if mixed.judged[0] < np.inf:
            forms.setdefault((*mixed.form.formula.codes, *mixed.precisions), mixed)
    return list(forms.values())
