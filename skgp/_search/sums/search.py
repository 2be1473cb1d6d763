"""The strategy: proposers feed one archive, under the noise that its best models show."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..._engine.budget import untimed
from ..._engine.population import LOSS
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._engine.variation import Breeder
from ..._inference.noise.variance import VarianceFunction
from ..._kernels.prior import PRIOR
from ..._losses import Loss, Squared
from ..strategy import IslandStrategy, Others, Report
from .algebra.tidying import Tidier
from .archive import Archive
from .constraints.rules import Rules
from .curves.score import CurveScore
from .ending import Ending
from .errors_in_x import under_effective_variances
from .likelihood import Likelihood
from .models import TERM_NODES, Models, Skeleton, SumModel, as_written
from .points import Points
from .probes import make_probes
from .problem import Problem
from .proposers.starts import monomials
from .proposers.stepwise import stepwise
from .proposers.team import all_proposers
from .report.conclusion import concluded
from .report.finishing import Finisher
from .report.judgement import judged
from .reweighing import Anchor, first_anchor, reweighed
from .ridge import RidgeColumn, ridge_column
from .sampling import second_look
from .schedule import PROGRESS, Proposer, Schedule, Turn
from .score import DescriptionLength
from .structure import Structure

# Idle generations after which an exact archive stops looking for a shorter way to say it.
_SHORTENING = 2
# The likelihood is taken anew each time the run is this much older.
_REBASING = 1.7
# Progress also takes this share of all the score that was gained.
_OF_THE_WHOLE = 0.01
_SEED_STEPS = 30
# A loose fit hides no short law, so so many of its nodes earn the patience of one.
_LOOSE = 3
# Under a deadline, the passes over a long table to keep time for: at the end; for a second look.
_PASSES_TO_FINISH = 1.0
_PASSES_TO_LOOK = 10.0


def rebases_at(generation: int) -> bool:
    return bool(np.diff(np.log([max(generation - 1, 0.5), generation]) // np.log(_REBASING))[0])


@dataclass(kw_only=True)
class SumSearch(IslandStrategy):
    rules: Rules
    # The objective's rows are a sample of these if they are many.
    training: Rows
    # The variance functions to consider, as the parameter ``noise`` names them.
    noise: str = "constant"
    known_curves: bool = False
    # The categories whose labels may share an error that no lookup takes up.
    clusters: tuple[int, ...] = ()
    seeds: list[Tree] = field(default_factory=list)
    structure: Structure | None = None
    # A ridge term that is ready; or whether to fit one.
    ridge: RidgeColumn | bool = True

    state_version: ClassVar[int] = 3
    weighs_evidence: ClassVar[bool] = True
    archive: Archive = field(init=False)
    anchor: Anchor = field(init=False)
    schedule: Schedule = field(init=False)
    # What the best score has gained since the last progress.
    _gained: float = field(init=False, default=0.0)
    _known_losses: dict[float, float] = field(init=False, default_factory=dict)
    _first_report: Report | None = field(init=False, default=None)
    _reported: Any = field(init=False, default=None)
    _confirmed: tuple[Any, np.ndarray] = field(init=False, default=(None, np.empty(0)))

    @property
    def search_share(self) -> float:
        for_passes = _PASSES_TO_FINISH * self._pass_seconds / self.budget.max_time
        return max((0.6 if self.rules.labelled else 0.9) - for_passes, 0.3)

    @property
    def is_cramped(self) -> bool:
        """Whether the best model has no room for another term."""
        if not hasattr(self, "archive") or self.archive.is_exact:
            return False
        archive = self.archive
        rules = self.archive.rules
        best = self.archive.best
        room = min(rules.in_ridge_term(archive.models)[best], rules.room_for_ridge)
        return bool(rules.max_size + room - archive.results.sizes[best] <= TERM_NODES)

    @property
    def free_size(self) -> int:
        plain = self.archive.lineages()[0]
        is_close = plain.unexplained < PRIOR.near_a_law
        return int(plain.results.sizes[plain.best]) // (1 if is_close else _LOOSE)

    def start(self) -> Report:
        report = self.restart(Trees.pack([]))
        self.budget.charge(report.losses[: max(1, self.budget.affordable(len(report.losses)))])
        return report

    def restart(self, formulas: Trees) -> Report:
        problem = self._set_up()
        self.archive = Archive(
            problem, Models.concatenate([self._first(problem, formulas), *self._seeded(problem)])
        )
        if self.noise != "constant":
            self._reweigh([])
        self._first_report = self._report()
        return self._first_report

    def resume(self, state: dict[str, Any]) -> Report:
        problem = self._set_up()
        variance = VarianceFunction(*state["scatter"])
        near = state["near"] and Trees.from_arrays(state["near"])[0]
        if self.noise in ("auto", variance.kind) or (self.noise == "power" and variance.power):
            self.anchor = Anchor(near if near and _suits(problem, near) else None, variance)
        self.archive = Archive(self.anchor.problem(problem), _stored(problem, state))
        self.schedule = Schedule(self.schedule.proposers, state["record"], is_lasting=True)
        self._gained = state["gained"]
        self.last_gain = state["last_gain"]
        return self._report()

    def state(self) -> dict[str, Any]:
        near, variance = self.anchor
        return self.archive.models.to_arrays() | {
            "near": near and Trees.pack([near]).to_arrays(),
            "scatter": tuple(variance),
            "leaders": self.archive.leaders,
            "record": self.schedule.record.copy(),
            "gained": self._gained,
            "last_gain": self.last_gain,
        }

    def advance(self, generation: int) -> Report:
        turn = Turn(self.breeder, self.budget)
        noise = self.anchor.variance.kind
        self._gained += self.schedule.advance(self.archive, turn)
        if (ridge := self.archive.rules.ridge) and rebases_at(generation):
            self._stack(Tree.node(ridge.code))
        if self.archive.is_exact and self._is_exact_on_all(self.archive.model(self.archive.best)):
            n_idle = 0
            while n_idle < _SHORTENING * (1 if self.archive.is_solved else 3):
                # Not the schedule's gain, which also counts that of formulas behind a ridge term.
                before = self.archive.results.score.min()
                self.schedule.advance(self.archive, turn)
                n_idle = 0 if self.archive.results.score.min() < before - PROGRESS else n_idle + 1
        elif (
            turn.found
            or self._gained > PROGRESS * (1 + generation)
            or (rebases_at(generation) and not self.objective.loss.is_squares)
        ):
            self._reweigh(turn.found, rebases_at(generation))
        if self.objective.rows.sigma_X is not None and rebases_at(generation):
            self.archive = under_effective_variances(self.archive, self.objective.rows)
        score = self.archive.results.score
        whole = min(2 * len(self.objective.rows), score[0] - score.min())
        if (
            self._gained > max(PROGRESS, _OF_THE_WHOLE * whole)
            or self.anchor.variance.kind != noise
        ):
            self._gained = 0.0
            self.last_gain = generation
        return self._report()

    def pattern_for(self, n_threads: int) -> Self:
        engine = replace(self.engine, n_threads=n_threads)
        return replace(self, engine=engine, training=self.objective.rows)

    def adopt(self, states: list[dict[str, Any]], leaders_only: bool = False) -> Report:
        problem = self.archive.problem
        leaders = [_stored(problem, state, state["leaders"]) for state in states]
        guests = leaders if leaders_only else [_stored(problem, state) for state in states]
        self.archive.offer(Models.concatenate(guests), untimed)
        kinds = {VarianceFunction(*state["scatter"]).kind for state in states}
        if not leaders_only or kinds != {self.anchor.variance.kind}:
            self._reweigh(leaders)
        return self._report()

    def rebase(self, loss: Loss) -> None:
        """Go on under this loss."""
        archive = self.archive
        self.objective = replace(self.objective, loss=loss)
        problem = archive.problem.under(
            objective=replace(archive.problem.likelihood.objective, loss=loss)
        )
        self.anchor = Anchor(archive.model(archive.best).sum)
        self.archive = Archive(self.anchor.problem(problem), archive.worth_judging_again())

    def model(self) -> Any:
        return self._reported if self._reported and np.isfinite(self._reported.score) else None

    def front(self) -> list[Any]:
        return [self.archive.model(index) for index in self.archive.front]

    def members(self) -> tuple[Trees, np.ndarray]:
        losses = self._losses()
        return Trees.pack([self.archive.model(i).tree for i in range(len(losses))]), losses

    def is_exact(self, report: Report) -> bool:
        """A first guess that is exact still gets a generation, in which it may be shortened."""
        is_raw = report is self._first_report
        return not is_raw and self.archive.is_exact and self._is_exact_on_all(self._reported)

    def reaches(self, report: Report, loss: float) -> bool:
        return report.best_loss <= loss and self.loss_on_all(self._reported) <= loss

    def conclude(self, model: Any, front: list[Any], ceiling: float) -> tuple[Any, Others]:
        if isinstance(model, Tree):
            return model, list
        kept = model if model is not self._reported or ceiling < np.inf else None
        # On copies, which leave the random state and the count of evaluations as they are.
        breeder = Breeder(self.breeder.state.copy(), self.breeder.alphabet)
        archive = self.archive
        objective = self.objective
        turn = Turn(breeder, self.budget.for_time_alone())
        is_quick = not (objective.loss.is_opaque or objective.graph or self.budget.out_of_time)
        has_time = self.budget.seconds_left > _PASSES_TO_LOOK * self._pass_seconds
        is_sample = objective.rows is not self.training
        ending = Ending(
            self.structure,
            self.noise,
            self.training,
            self.budget,
            self.tidier,
            self.finisher,
            self._proposers,
            turn,
        )
        if is_quick and not kept:
            archive = ending.settled(archive)
        if is_sample and is_quick and has_time and not (kept or archive.is_exact):
            archive = second_look(archive, self.training, turn)
        given = self._seeded(archive.problem)
        self.engine.buffers.clear()
        is_confirmed = True
        if is_quick and not kept:
            archive, is_confirmed = ending.challenged(archive)
        if not self.budget.out_of_time:
            archive = judged(archive, given, self.clusters)
        chosen, others = concluded(archive, given, self.finisher, self.budget, kept)
        chosen = replace(chosen, is_confirmed=chosen.is_confirmed and is_confirmed)
        if self.rules.labelled and not (self.structure or ceiling < np.inf):
            chosen, others = ending.with_lookups(archive.problem, chosen, others)
        if self.rules.labelled and (is_quick or self.structure) and not (kept or archive.is_exact):
            chosen, others = ending.with_labels(archive, chosen, others)
        if self.training.sigma_X is not None:
            chosen, others = ending.orthogonal(archive.problem, chosen, others)
        if ceiling < np.inf and not self.loss_on_all(chosen) <= ceiling:
            chosen = self.finisher(self.archive.problem).finish(model, faithfully=True)
        return chosen, others

    def finisher(self, problem: Problem) -> Finisher:
        return Finisher(problem, self.tidier, self.training, self.budget, self.noise)

    def skeletons_of(self, formula: Tree) -> list[Skeleton]:
        """The ways to take a whole formula as a sum."""
        whole = SumModel([formula], np.ones(1), None)
        return [whole.skeleton, *self.tidier.rewrites(whole), as_written(formula)]

    def loss_on_all(self, model: Any) -> float:
        return self.objective.loss(self.training.y, self._on_all(model), self.training.weights)

    def __post_init__(self) -> None:
        # Checking and sampling a long table shows how long any pass over it takes.
        self._pass_seconds = self.budget.seconds * (self.training is not self.objective.rows)

    @cached_property
    def tidier(self) -> Tidier:
        return Tidier(self.rules.codes, self.objective.rows.X, self.engine.primitives)

    def _set_up(self) -> Problem:
        problem = self._problem()
        self.tidier = Tidier(self.rules.codes, problem.points.X, self.engine.primitives)
        self.anchor = first_anchor(problem, self.noise)
        self.last_gain = 0
        self.schedule = Schedule(self._proposers(problem), is_lasting=True)
        return self.anchor.problem(problem)

    def _problem(self) -> Problem:
        objective = self.objective
        rules = self.rules
        engine = self.engine
        X = self.objective.rows.X
        likelihood = Likelihood.of(objective)
        probes = make_probes(X)
        column = (
            ridge_column(likelihood.untilted, rules, rules.ridge_features)
            if self.ridge is True
            else self.ridge
        )
        if column:
            X = np.column_stack([X, column.values])
            coefficients = column.term.weights
            probes = np.column_stack([probes, probes[:, column.term.features] @ coefficients])
            rules = rules.with_ridge_term(
                column.term, np.array([column.values.min(), column.values.max()])
            )
            engine = replace(
                engine, box=None if engine.box is None else np.vstack([engine.box, rules.box[-1]])
            )
            rows = Rows(
                X,
                objective.rows.y,
                objective.rows.weights,
                objective.rows.sigma,
                objective.rows.counts,
            )
            likelihood = replace(likelihood, objective=replace(objective, rows=rows))
        score = (
            CurveScore(rules)
            if self.known_curves and CurveScore.suits(rules)
            else DescriptionLength(rules)
        )
        return Problem(Points(engine, X, probes), likelihood, score)

    def _proposers(self, problem: Problem) -> list[Proposer]:
        return all_proposers(problem, self.tidier)

    def _first(self, problem: Problem, formulas: Trees) -> Models:
        """The constant, earlier formulas, the ridge term and its chief terms, and quick fits."""
        rules = problem.rules
        rows = problem.likelihood.objective.rows
        skeletons = [
            Skeleton([], True),
            *(s for formula in formulas for s in self.skeletons_of(formula)),
        ]
        if ridge := rules.ridge:
            skeletons.append(Skeleton([Tree.node(ridge.code)], True))
            effects = np.abs(ridge.weights) * rows.X[:, ridge.features].std(axis=0)
            terms = [Tree.node(~j) for j in ridge.features[np.argsort(-effects)][: rules.max_terms]]
            skeletons += [Skeleton(terms[: n + 1], True) for n in range(len(terms))]
        skeletons += stepwise(problem)
        if rules.link is None and len(rules.features) < len(rows) / 4:
            skeletons += [
                Skeleton([term], False) for term in monomials(rows, rules.features, rules)
            ]
        return problem.packed(skeletons)

    def _seeded(self, problem: Problem) -> list[Models]:
        """For each seed, its readings. The numbers that a user types are guesses, round or not."""
        return [
            problem.with_tuned(self.skeletons_of(seed), _SEED_STEPS, True) for seed in self.seeds
        ]

    def _stack(self, ridge: Tree) -> None:
        """Offer the best formulas that lack the ridge term, with it."""
        plain = self.archive.lineages()[0]
        stacked = [Skeleton([ridge, *plain.models[i].terms], True) for i in plain.leaders[-4:]]
        self.archive.offer(self.archive.problem.packed(stacked), self.budget.check_time)

    def _reweigh(self, found: list[Models], rebases: bool = True) -> None:
        if self.noise == "constant" and (self.objective.loss.is_squares or not rebases):
            return
        anchor, archive = reweighed(self.archive, self.noise, found)
        if archive is not self.archive:
            self.archive = archive
            self.anchor = anchor

    def _losses(self) -> np.ndarray:
        """Of the members as they predict. The search sees a ridge term with rows left out."""
        archive = self.archive
        ridge = self.archive.rules.ridge
        losses = archive.results.loss.copy()
        known = self._known_losses
        members = np.flatnonzero(archive.rules.in_ridge_term(archive.models))
        # The search's own loss tells a member from the others, for as long as it stays.
        keys = losses[members].tolist()
        if ridge and len(new := members[[key not in known for key in keys]]):
            models = archive.models.take(new)
            objective = archive.problem.likelihood.objective
            X = objective.rows.X
            weights = archive.results.weights[new]
            outputs = archive.problem.points.outputs(models.terms, untimed)[:, : len(X)]
            is_ridge = models.terms.codes[models.terms.offsets[:-1]] == ridge.code
            outputs[is_ridge] = X[:, ridge.features] @ ridge.weights
            outputs *= weights[:, 1:][models.members >= 0, None]
            sums = np.add.reduceat(outputs, models.members[:, 0]) + weights[:, :1]
            found = objective.judge(objective.loss.link.to_prediction(sums))[:, LOSS]
            known |= zip(losses[new].tolist(), found.tolist(), strict=True)
        self._known_losses = {key: known[key] for key in keys}
        losses[members] = [known[key] for key in keys]
        return losses

    def _on_all(self, model: Any) -> np.ndarray:
        if self._confirmed[0] is not model:
            trees = Trees.pack([model.tree.clipped(self.objective.limits)])
            self._confirmed = model, self.engine.outputs(trees, self.training)[0]
        return self._confirmed[1]

    def _is_exact_on_all(self, model: Any) -> bool:
        rows = self.training
        return (
            rows is self.objective.rows
            or Squared()(rows.y, self._on_all(model), None) <= 10 * rows.rounding
        )

    def _report(self) -> Report:
        results = self.archive.results
        best = self.archive.best
        before = self._reported
        model = self.archive.model(best)
        losses = self._losses()
        self._reported = model
        return Report(
            sizes=results.sizes,
            losses=losses,
            best_size=int(results.sizes[best]),
            best_loss=losses[best],
            best_fitness=results.fitness[best],
            update=None if before and before.tree.equals(model.tree) else model.tree,
        )


def _stored(problem: Problem, state: dict[str, Any], chosen: Any = slice(None)) -> Models:
    models = Models.from_arrays(state).only(chosen)
    return problem.packed(
        [skeleton for skeleton in models if all(_suits(problem, t) for t in skeleton.terms)]
    )


def _suits(problem: Problem, tree: Tree) -> bool:
    """Other rows than before may give no ridge term."""
    return bool(~tree.codes.min() < len(problem.rules.box))
