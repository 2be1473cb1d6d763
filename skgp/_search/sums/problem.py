"""Rows, a likelihood and constraints: all that it takes to fit and to score a sum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..._engine.budget import Clock, untimed
from ..._engine.objective import Objective
from ..._engine.population import FITNESS, LOSS
from ..._engine.programs import Engine
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..._inference.noise.model import NoiseModel
from ..._kernels.evidence import SPARE_IF_EXACT
from ..._kernels.pricing import PARAMETERS
from ..._kernels.prior import PRIOR
from ..._kernels.regression import LEFT_OUT, TRAINING
from ..._kernels.tuning import MAX_CONSTANTS
from ..._losses import Squared
from .constraints.rules import Rules
from .fitter import Fitter, SumFit
from .likelihood import Likelihood
from .models import Models, Skeleton, SumModel
from .points import Points
from .score import DescriptionLength

_ROUGHLY = 1e3
# A heat of a race has from so many rows, and there are at most so many heats.
_HEAT_ROWS = 160
_MAX_HEATS = 12


class Results(NamedTuple):
    """A row per model. ``score`` ranks them; ``screen`` is the same under the working problem."""

    sizes: np.ndarray
    weights: np.ndarray
    # The share of the best constant's error that is left.
    unexplained: np.ndarray
    is_exact: np.ndarray
    is_law: np.ndarray
    # The user's own: on the training rows, and with each row left out.
    loss: np.ndarray
    fitness: np.ndarray
    score: np.ndarray
    screen: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """Candidates are screened and tuned on the working problem, and the few that pass assessed."""

    points: Points
    likelihood: Likelihood
    score: DescriptionLength
    # Whether its target is the user's, or one that a proposer has derived.
    is_derived: bool = False

    @property
    def rules(self) -> Rules:
        return self.score.rules

    @property
    def engine(self) -> Engine:
        return self.points.engine

    @property
    def noise(self) -> NoiseModel:
        return self.likelihood.noise

    @property
    def rows(self) -> Rows:
        """Of the working problem."""
        return self.likelihood.rows

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.points, self.likelihood)

    @cached_property
    def heats(self) -> list["Problem"]:
        """Disjoint parts of the working problem, if it has enough rows for three."""
        n = min(len(self.rows) // _HEAT_ROWS, _MAX_HEATS)
        if n < 3 or self.points.mixing is not None:
            return []
        parts = np.array_split(np.random.default_rng(0).permutation(len(self.rows)), n)
        return [self.derived(self.rows.take(part), self.rules) for part in parts]

    @cached_property
    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """The features' columns, centred and of range 1; and their squares."""
        X = self.rows.X[:, self.rules.features]
        columns = np.nan_to_num((X - X.mean(axis=0)) / np.ptp(X, axis=0))
        return columns, columns**2

    def under(self, **changes: Any) -> Self:
        """With another likelihood."""
        return replace(self, likelihood=replace(self.likelihood, **changes))

    def with_objective(self, objective: Objective) -> Self:
        """With another target on the same rows."""
        likelihood = replace(Likelihood.of(objective, False), groups=self.likelihood.groups)
        return replace(self, likelihood=likelihood, is_derived=True)

    def derived(self, rows: Rows, rules: Rules, engine: Engine | None = None) -> "Problem":
        """Plain least squares on other rows, for a search whose findings come back here."""
        points = Points(engine or self.engine, rows.X, rows.X[:0])
        return Problem(
            points, Likelihood.of(Objective(rows), False), DescriptionLength(rules), True
        )

    def values(self, formula: Tree) -> np.ndarray:
        """On the rows; NaN if it fails the interval guard."""
        return self.points.outputs(Trees.pack([formula]), untimed)[0, : len(self.likelihood.near)]

    def packed(self, skeletons: Sequence[Skeleton]) -> Models:
        return self.rules.packed(skeletons)

    def sizes(self, models: Models) -> np.ndarray:
        return self.rules.sizes(models)

    def admit(self, models: Models) -> np.ndarray:
        return self.rules.admit(models)

    def model(self, skeleton: Skeleton, weights: np.ndarray, score: float) -> Any:
        intercept = float(weights[0]) if skeleton.has_intercept else None
        n = len(skeleton.terms)
        setting = self.rules.link, self.rules.ridge, score
        return SumModel(skeleton.terms, weights[1 : n + 1], intercept, *setting)

    def tuned(
        self, models: Models, n_steps: int, thaw: bool = False, most: int = MAX_CONSTANTS
    ) -> Models:
        """The models may share no term. ``thaw`` also frees their simple numbers."""
        return self.fitter.tuned(models, self.score.owners(models.terms, thaw), n_steps, most)

    def with_tuned(self, skeletons: Sequence[Skeleton], n_steps: int, thaw: bool = False) -> Models:
        """As they are, and with their numbers fitted here."""
        models = self.packed(skeletons)
        return Models.concatenate([models, self.tuned(models, n_steps, thaw)])

    def sums(self, models: Models) -> np.ndarray:
        """For each model, before the link: as fitted, and with each row left out."""
        return np.asarray(self._fit(models, untimed, True).sums)

    def errors(self, models: Models) -> np.ndarray:
        """On the working problem, as the score reads them."""
        return self._fit(models, untimed, False).errors

    def screen(self, models: Models, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
        """The score under the working problem, and its RMSE."""
        errors, weights, _ = self.fitter.fit(models, clock)
        costs = self.costs(models)
        rmse = np.sqrt(errors[:, TRAINING]) * self.rows.unit
        score = self.score(self.likelihood.screening, errors, costs, models.has_intercept)[0]
        return np.where(self._keep(models, weights, True), score, np.inf), rmse

    def assess(self, models: Models, clock: Clock) -> Results:
        likelihood = self.likelihood
        facts = self.likelihood.facts
        objective = self.likelihood.objective
        is_plain = (
            likelihood.is_squares and likelihood.weighted is objective and not likelihood.inflates
        )
        errors, weights, sums = self._fit(models, clock, not is_plain)
        costs = self.costs(models)
        has_intercept = models.has_intercept
        screen, is_law = self.score(likelihood.screening, errors, costs, has_intercept)
        score = screen
        is_exact = errors[:, LEFT_OUT] <= facts.floor
        if sums is None:
            loss, fitness = np.sqrt(errors[:, [TRAINING, LEFT_OUT]].T) * self.rows.unit
        elif likelihood.is_squares:
            loss, fitness = (
                Squared()
                .of_each(
                    objective.rows.y, sums.reshape(-1, len(objective.rows)), objective.rows.weights
                )
                .reshape(-1, 2)
                .T
            )
            # A variance function can weigh rows down to nothing, but exact must hold on all.
            is_exact &= loss <= _ROUGHLY * objective.rows.rounding
        else:
            predictions = objective.loss.link.to_prediction(sums)
            fitted, left_out = (likelihood.weighted.judge(predictions[:, kind]) for kind in (0, 1))
            loss = (
                fitted if likelihood.weighted is objective else objective.judge(predictions[:, 0])
            )[:, LOSS]
            fitness = left_out[:, FITNESS]
            errors = errors * (facts.variance / likelihood.screening.variance)
            errors[:, TRAINING] = likelihood.error_of(fitted[:, FITNESS])
            errors[:, LEFT_OUT] = likelihood.error_of(fitness)
            score, is_law = self.score(facts, errors, costs, has_intercept)
            is_exact = errors[:, TRAINING] < PRIOR.near_a_law * facts.variance
            unseen = predictions[is_exact, LEFT_OUT]
            rmse = Squared().of_each(objective.rows.y, unseen, objective.rows.weights)
            is_exact[is_exact] = rmse <= 3 * objective.rows.rounding
        is_exact &= facts.n_groups - costs[:, PARAMETERS] >= SPARE_IF_EXACT
        unexplained = np.maximum(errors[:, TRAINING], facts.floor) / facts.variance
        if likelihood.inflates and sums is not None:
            factors = likelihood.inflation(sums[:, TRAINING])
            errors[:, [TRAINING, LEFT_OUT]] *= np.where(is_exact, 1.0, factors)[:, None]
            score, is_law = self.score(facts, errors, costs, has_intercept)
        score = np.where(np.isfinite(screen) & self._keep(models, weights), score, np.inf)
        is_law &= self.rules.in_ridge_term(models) == 0
        sizes = self.sizes(models)
        return Results(sizes, weights, unexplained, is_exact, is_law, loss, fitness, score, screen)

    def _fit(self, models: Models, clock: Clock, with_sums: bool) -> SumFit:
        return (self.fitter.refit if with_sums else self.fitter.fit)(models, clock)

    def costs(self, models: Models) -> np.ndarray:
        return self.score.costs(models)

    def _keep(self, models: Models, weights: np.ndarray, is_screen: bool = False) -> np.ndarray:
        """Whether each model keeps the constraints that its numbers have a say in."""
        kept = self.rules.are_monotonic(models, weights, is_screen)
        if self.rules.ridge is None:
            return kept
        # A negative weight on the ridge term's leave-one-out values would leak the target.
        if len(with_ridge := self.rules.in_ridge_term(models).nonzero()[0]):
            members = models.members[with_ridge]
            terms = models.terms
            is_ridge = terms.codes[terms.offsets[np.maximum(members, 0)]] == self.rules.ridge.code
            kept[with_ridge] &= (
                weights[with_ridge, 1 + (is_ridge & (members >= 0)).argmax(axis=1)] > 0
            )
        return kept
