"""How far a model's errors count as evidence: the loss, its link, the weights and the noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._engine.objective import Objective
from ..._engine.population import FITNESS
from ..._engine.rows import Rows
from ..._inference.noise.families import family_of
from ..._inference.noise.model import NoiseModel
from ..._inference.noise.replicates import pure_error, replicate_groups
from ..._kernels.evidence import Facts
from ..._kernels.prior import PRIOR
from ..._losses import Working

_GROUP_STEPS = 10


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The loss is made quadratic near the sums of one model, as in a step of IRLS.

    Whatever the noise, solvers see only a weight for each row: one weighted least-squares problem,
    the working problem. The rest of the noise goes into the score.
    """

    objective: Objective
    near: np.ndarray
    # The replicate group of each row.
    groups: np.ndarray
    noise: NoiseModel

    @classmethod
    def of(cls, objective: Objective, has_replicates: bool = True) -> Self:
        """Near the best constant."""
        rows = objective.rows
        near = objective.loss.link.to_sum(np.full(len(rows), objective.constant))
        groups = replicate_groups(rows.X) if has_replicates else np.arange(len(rows))
        return cls(objective, near, groups, NoiseModel(family_of(objective.loss)))

    @property
    def is_squares(self) -> bool:
        """Whether the working problem is the problem itself."""
        objective = self.objective
        return objective.loss.is_squares and not objective.is_weighted and objective.limits is None

    @cached_property
    def untilted(self) -> Objective:
        """The objective, without weights that only favour a class."""
        objective = self.objective
        rows = self.objective.rows
        loss, weights = objective.loss.without_tilt(rows.y, rows.weights, self.counts)
        if loss is objective.loss:
            return objective
        return replace(objective, rows=Rows(rows.X, rows.y, weights), loss=loss)

    @cached_property
    def weighted(self) -> Objective:
        """That, with each row's weight divided by its variance."""
        rows = self.untilted.rows
        if self.noise.is_homoscedastic:
            return self.untilted
        weights = self.noise.weights(rows.weights, self.near)
        return replace(self.untilted, rows=Rows(rows.X, rows.y, weights, rows.sigma))

    @cached_property
    def working(self) -> Working:
        rows = self.weighted.rows
        return self.weighted.loss.working(rows.y, self.near, rows.weights)

    @cached_property
    def rows(self) -> Rows:
        """Of the working problem."""
        if self.objective.loss.is_squares:
            return self.weighted.rows
        return Rows(self.objective.rows.X, self.working.target, self.working.weights)

    @cached_property
    def counts(self) -> np.ndarray:
        """The observations in each row. A weight can count them only where outcomes recur."""
        rows = self.objective.rows
        if rows.counts is None or 2 * len(np.unique(rows.y)) > len(rows):
            return np.ones(len(rows))
        # A group with one outcome may hold mere copies.
        ones = np.empty(len(rows))
        ones[self.groups] = rows.y
        is_mixed = np.bincount(self.groups, rows.y != ones[self.groups]) > 0
        return np.where(is_mixed[self.groups], rows.counts, 1.0)

    @cached_property
    def facts(self) -> Facts:
        """For errors as ``error_of`` gives them."""
        if self.objective.loss.is_squares:
            return self.screening
        rows = self.weighted.rows
        loss = self.weighted.loss
        sums = self.near
        facts = self._facts_of(rows)
        if facts.n_groups == len(rows):
            return facts
        # The pure error is that of the best constant for each group.
        for _ in range(1 if loss.is_opaque else _GROUP_STEPS):
            weights, target = loss.working(rows.y, sums, rows.weights)
            steps = np.bincount(self.groups, weights * (target - sums)) / np.bincount(
                self.groups, weights
            )
            sums = sums + steps.clip(-loss.longest_step, loss.longest_step)[self.groups]
        least = self.weighted.judge(loss.link.to_prediction(sums)[None])[0, FITNESS]
        return facts._replace(pure_error=float(np.nan_to_num(self._shares(least) * facts.variance)))

    @cached_property
    def screening(self) -> Facts:
        """For errors on the working problem."""
        return self._facts_of(self.rows)

    def error_of(self, fitness: np.ndarray) -> np.ndarray:
        """The mean square that would be as strong evidence."""
        return self._shares(fitness) * self.facts.variance

    def residuals(self, sums: np.ndarray) -> np.ndarray:
        """Scaled so that all would have one variance, were the weights precisions."""
        rows = self.weighted.rows
        loss = self.weighted.loss
        if loss.power == 2 or loss.is_opaque:
            return (rows.y - sums) / rows.unit * np.sqrt(rows.weights)
        weights, target = loss.working(rows.y, sums, rows.weights)
        return (target - sums) * np.sqrt(weights / weights.sum(axis=-1, keepdims=True))

    def rescaling(self, sums: np.ndarray) -> np.ndarray:
        """For each row of sums, the factors that put its residuals under its own noise.

        The weights come from another model, and under them it is cheap to predict little where
        that predicts much. So each is judged by whichever of the two noises suits it less.
        """
        if not self.noise.variance.power:
            return np.ones((len(sums), 1))
        residuals = self.residuals(sums)
        factors = self.noise.variance.ratios(self.near, sums)
        factors[_squares(residuals * factors) < _squares(residuals)] = 1.0
        return factors

    @property
    def inflates(self) -> bool:
        noise = self.noise
        is_correlated = noise.correlation or noise.shared_error
        return bool(is_correlated or noise.variance.power or noise.baseline is not None)

    def inflation(self, sums: np.ndarray) -> np.ndarray:
        """For each row of sums, the factor on its error for what fixed weights cannot show."""
        residuals = self.residuals(sums)
        rescaled = residuals * self.rescaling(sums)
        factors = _squares(self.noise.whiten(rescaled)) / _squares(residuals)
        if self.noise.baseline is None:
            return factors
        return factors * np.exp(self.overstatement(self.noise.baseline, sums) / len(self.near))

    def overstatement(self, baseline: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """How much of each model's gain in chi-squared the rows do not show.

        What they show is a robust score statistic, ``sum(s)**2 / sum(s**2)``, which k rows cannot
        push above k.
        """
        both = np.vstack([baseline, sums])
        residuals = self.residuals(both)
        squares = _squares(residuals * self.rescaling(both))
        scores = residuals[0] * (residuals[0] - residuals[1:])
        shown = np.nan_to_num(scores.sum(axis=1).clip(0) ** 2 / _squares(scores))
        return np.maximum(len(baseline) * np.log(squares[0] / squares[1:]) - shown, 0)

    @cached_property
    def origin(self) -> float:
        rows = self.weighted.rows
        return self.weighted.loss.origin(rows.y, self.near, rows.weights, self.working)

    @property
    def fitness_near(self) -> float:
        return self._fitness[0]

    @cached_property
    def _fitness(self) -> np.ndarray:
        """Of the model that it is near, and of the best constant."""
        weighted = self.weighted
        guesses = weighted.loss.link.to_prediction(self.near), 0 * self.near + weighted.constant
        return weighted.judge(np.array(guesses))[:, FITNESS]

    def _shares(self, fitness: np.ndarray) -> np.ndarray:
        whole = next((x for x in self._fitness[::-1] - self.origin if 0 < x < np.inf), 1.0)
        return (np.maximum(fitness - self.origin, 0) / whole) ** self.objective.loss.power

    def _facts_of(self, rows: Rows) -> Facts:
        level = (rows.mean / rows.unit) ** 2
        n_groups = self.groups.max() + 1.0
        floor = 1e-25 * rows.variance + 1e-30 * level + 1e-300
        known = 0.0 if rows.sigma is None else float(rows.weights @ (rows.sigma / rows.unit) ** 2)
        spread = (self.untilted.rows if self.objective.loss.is_squares else rows).spread
        return Facts(
            n_rows=float(self.counts.sum()),
            n_groups=float(n_groups),
            effective_share=self.noise.effective_share,
            variance=rows.variance or 1.0,
            level=level,
            remoteness=_remoteness(self.objective.rows.box),
            extent=(spread / rows.unit) ** 2 or 1.0,
            floor=floor,
            resolution=max(floor, (0.01 * _last_digit(rows.y) / rows.unit) ** 2),
            pure_error=pure_error(self.groups, rows.centred, rows.weights)
            if n_groups < len(rows)
            else 0.0,
            known_variance=known,
            extra_variance=self.noise.extra_variance * rows.variance,
            rows_to_spare=float(np.clip(n_groups / PRIOR.sparse_rows - 1, 0, 1)),
        )


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("mr,mr->m", rows, rows)


def _remoteness(box: np.ndarray) -> float:
    """As if each feature were spread evenly over its range."""
    low, high = box[box[:, 0] < box[:, 1]].T
    return float(1 + 3 * np.square((high + low) / (high - low)).max(initial=0.0))


def _last_digit(y: np.ndarray) -> float:
    """The step of a target that has at most four digits, or else 0."""
    steps = 10.0 ** (np.floor(np.log10(np.ptp(y) or 1.0)) - np.arange(4))
    is_whole = np.abs(np.rint(multiples := y / steps[:, None]) - multiples).max(axis=1) < 1e-6
    return float(steps[is_whole].max(initial=0.0))
